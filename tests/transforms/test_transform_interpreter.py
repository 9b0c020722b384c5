"""Scripts of the transform dialect keep what the payload computes, and fail with located errors."""

# ruff: noqa: E501

import re
import subprocess

import numpy as np
import pytest

import pymlir
from pymlir.chips import find_chip
from pymlir.driver import flow
from pymlir.driver.options import Options
from pymlir.ir import handle_diagnostics
from tests.support import needs, opt, refused, upstream_opt


def with_script(payload, script, sequences=""):
    """`H` is a handle, `: 3` the signature of an op that gives 3, and `%all("name")` a match."""
    names = dict.fromkeys(re.findall(r'%all\("(\w+)\.(\w+)"\)', script))
    matches = [
        f'%{op} = transform.structured.match ops{{["{d}.{op}"]}} in %root : 1' for d, op in names
    ]
    script = "\n".join([*matches, re.sub(r'%all\("\w+\.(\w+)"\)', r"%\1", script)])
    text = f"""{sequences}
    transform.named_sequence @__transform_main(%root: H {{transform.consumed}}) {{
      {script}
      transform.yield
    }}"""
    text = re.sub(
        r": (\d)$", lambda m: f": (H) -> ({', '.join('H' * int(m[1]))})", text, flags=re.M
    )
    text = re.sub(r"\bH\b", "!transform.any_op", text)
    return f"{payload}\nmodule attributes {{transform.with_named_sequence}} {{ {text} }}"


def transformed(payload, script):
    module = pymlir.parse(with_script(payload, script))
    module.run("transform-interpreter", "test-transform-dialect-erase-schedule")
    assert str(module.clone().run("canonicalize")) != opt(
        with_script(payload, ""), "test-transform-dialect-erase-schedule", "canonicalize"
    )
    return module


def run(module, *arrays):
    """Linalg ops become plain loops first, so that only the script's work is under test."""
    flow.bufferize(module, Options(find_chip("cpu")))
    module.run("convert-linalg-to-loops")
    return pymlir.compile(module, target="cpu").f(*arrays)


def numbers(*shape):
    return np.random.default_rng(sum(shape)).integers(-9, 9, shape).astype(np.float32)


LAYER = """
func.func @f(%a: tensor<7x10xf32>, %b: tensor<10x6xf32>) -> tensor<7x6xf32> {
  %one = arith.constant 1.0 : f32
  %e = tensor.empty() : tensor<7x6xf32>
  %c = linalg.fill ins(%one : f32) outs(%e : tensor<7x6xf32>) -> tensor<7x6xf32>
  %m = linalg.matmul ins(%a, %b : tensor<7x10xf32>, tensor<10x6xf32>) outs(%c : tensor<7x6xf32>) -> tensor<7x6xf32>
  %r = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>], iterator_types = ["parallel", "parallel"]} outs(%m : tensor<7x6xf32>) {
  ^bb0(%x: f32):
    %i = linalg.index 0 : index
    %n = arith.index_cast %i : index to i32
    %y = arith.sitofp %n : i32 to f32
    %z = arith.subf %x, %y : f32
    linalg.yield %z : f32
  } -> tensor<7x6xf32>
  return %r : tensor<7x6xf32>
}"""
MATMUL, LAST = '%all("linalg.matmul")', '%all("linalg.generic")'
S = "transform.structured"
TILED = f"%t, %l:3 = {S}.tile_using_for {MATMUL} tile_sizes [4, 4, 3] interchange = [2, 0, 1] : 4\n"
SCRIPTS = {
    "tile and unroll": TILED + "transform.loop.unroll %l#2 {factor = 2} : H",
    "tile and peel": TILED + '%c = transform.cast %l#0 : H to !transform.op<"scf.for">\n%p:2 = transform.loop.peel %c : (!transform.op<"scf.for">) -> (H, H)',
    "pad a tile": TILED + f"%p:3 = {S}.pad %t {{padding_dimensions = [0, 1, 2]}} : 3",
    "vectorize a tile": TILED + f"{S}.vectorize %t vector_sizes [4, 4, 3] : H",
    "follow canonicalization": TILED + 'transform.apply_patterns to %all("func.func") { transform.apply_patterns.canonicalization } : H\n' + f"{S}.vectorize %t vector_sizes [4, 4, 4] : H",
    "vectorize all": f'%v = {S}.vectorize_children_and_apply_patterns %all("func.func") : 1',
    "fuse": f"%t, %l:2 = {S}.fuse {LAST} tile_sizes [3, 4] : 3",
    "fuse into a reduction": f"%t, %l:2 = {S}.fuse {MATMUL} tile_sizes [2, 0, 4] : 3",
    "fuse into threads": f"%t:2 = {S}.tile_using_forall {LAST} num_threads [5, 2] : 2\n%x:2 = {S}.fuse_into_containing_op {MATMUL} into %t#1 : (H, H) -> (H, H)",
    "fuse a fill": f'%t:2 = {S}.tile_using_forall {MATMUL} tile_sizes [3, 2] : 2\n%x:2 = {S}.fuse_into_containing_op %all("linalg.fill") into %t#1 : (H, H) -> (H, H)',
    "partial sums": f"%t:4 = {S}.tile_reduction_using_for {MATMUL} by tile_sizes = [0, 0, 4] : 4",
    "partial sums in threads": f"%t:4 = {S}.tile_reduction_using_forall {MATMUL} by num_threads = [0, 0, 4] : 4",
    "split and interchange": f"%s = {S}.split {LAST} after 3 {{dimension = 0}} : H\n%i = {S}.interchange %s iterator_interchange = [1, 0] : 1",
    "split the reduction": f"%t:4 = {S}.split_reduction {MATMUL} {{split_factor = 5, insert_split_dimension = 1}} : 4",
    "pack, transpose and lower": f"%g = {S}.pack_greedily {MATMUL} matmul_packed_sizes = [4, 3, 4] matmul_inner_dims_order = [1, 2, 0] : 1\n%c = transform.get_producer_of_operand %g[2] : 1\n%x:3 = {S}.pack_transpose %c with_compute_op(%g) outer_perm = [1, 0] inner_perm = [1, 0] : (H, H) -> (H, H, H)\n%p:3 = {S}.lower_pack %x#1 : 3\n%u:4 = {S}.lower_unpack %x#2 : 4",
    "two tile sizes": f"%n:3 = {S}.multitile_sizes {MATMUL} {{dimension = 0, target_size = 3}} : (H) -> !transform.param<i64>\n%s = {S}.split {MATMUL} after %n#2 {{dimension = 0}} : H, !transform.param<i64>",
    "hoist the accumulator": f"%t, %l = {S}.tile_using_for {MATMUL} tile_sizes [0, 0, 5] : 2\n{S}.vectorize %t : H\n" + 'transform.apply_patterns to %all("func.func") { transform.apply_patterns.tensor.fold_tensor_subset_ops } : H\ntransform.apply_licm to %l : H\ntransform.loop.hoist_loop_invariant_subsets %l : H',
    "a buffer of its own": f"%b:2 = {S}.bufferize_to_allocation {MATMUL} : H",
    "a buffer filled by a copy": f'%b:2 = {S}.bufferize_to_allocation {MATMUL} {{memcpy_op = "linalg.copy"}} : H',
    "outline": TILED + '%o:2 = transform.loop.outline %l#0 {func_name = "tiles"} : 2',
}  # fmt: skip


@pytest.mark.parametrize("name", SCRIPTS)
def test_a_layer_keeps_its_result(name):
    a, b = numbers(7, 10), numbers(10, 6)
    assert (run(transformed(LAYER, SCRIPTS[name]), a, b) == 1 + a @ b - np.arange(7)[:, None]).all()


def test_a_fill_is_fused_where_the_tiles_cover_it():
    module = transformed(LAYER, SCRIPTS["fuse a fill"]).run("canonicalize")
    assert [op.parent_op.name for op in module.walk() if op.name == "linalg.fill"] == ["scf.forall"]


def test_an_accumulator_is_carried_as_a_vector():
    (loop,) = (
        transformed(LAYER, SCRIPTS["hoist the accumulator"]).run("canonicalize").walk("scf.for")
    )
    assert list(map(str, loop.result_types)) == ["vector<7x6xf32>"]


def test_tiling_gives_upstreams_ir():
    text = with_script(LAYER, TILED)
    payload = [
        each.split("module attributes")[0]
        for each in (
            opt(text, "transform-interpreter"),
            upstream_opt(text, "--transform-interpreter"),
        )
    ]
    assert payload[0] == payload[1]


def test_promoted_tiles_are_copied_in_and_out():
    payload = """
    func.func @f(%a: memref<7x10xf32>, %b: memref<10x6xf32>, %c: memref<7x6xf32>) {
      linalg.matmul ins(%a, %b : memref<7x10xf32>, memref<10x6xf32>) outs(%c : memref<7x6xf32>)
      return
    }"""
    module = transformed(payload, TILED + f"%p = {S}.promote %t {{use_full_tiles_by_default}} : 1")
    assert "memref.alloc() : memref<4x3xf32>" in str(module)
    a, b, c = numbers(7, 10), numbers(10, 6), numbers(7, 6)
    wanted = c + a @ b
    run(module, a, b, c)
    assert (c == wanted).all()


CONVOLUTION = """
func.func @f(%x: tensor<1x5x6x2xf32>, %w: tensor<3x2x2x4xf32>, %y: tensor<1x3x4x4xf32>) -> tensor<1x3x4x4xf32> {
  %zero = arith.constant 0.0 : f32
  %p = tensor.pad %x low[0, 1, 0, 0] high[0, 1, 2, 0] {
  ^bb0(%i: index, %j: index, %k: index, %l: index):
    tensor.yield %zero : f32
  } : tensor<1x5x6x2xf32> to tensor<1x7x8x2xf32>
  %r = linalg.conv_2d_nhwc_hwcf {strides = dense<2> : tensor<2xi64>} ins(%p, %w : tensor<1x7x8x2xf32>, tensor<3x2x2x4xf32>) outs(%y : tensor<1x3x4x4xf32>) -> tensor<1x3x4x4xf32>
  return %r : tensor<1x3x4x4xf32>
}"""


@pytest.mark.parametrize(
    "script",
    [
        f"%t, %l:2 = {S}.fuse CONV tile_sizes [0, 2, 1] : 3",
        f"%t:2 = {S}.convert_conv2d_to_img2col CONV : 2",
        f"%p:3 = {S}.pad CONV pad_to_multiple_of [4, 3] {{padding_dimensions = [1, 3]}} : 3",
    ],
)
def test_a_padded_convolution_keeps_its_result(script):
    x, w, y = numbers(1, 5, 6, 2), numbers(3, 2, 2, 4), numbers(1, 3, 4, 4)
    padded = np.pad(x, [(0, 0), (1, 1), (0, 2), (0, 0)])
    wanted = y + sum(
        padded[:, i : i + 5 : 2, j : j + 7 : 2] @ w[i, j] for i in range(3) for j in range(2)
    )
    module = transformed(CONVOLUTION, script.replace("CONV", '%all("linalg.conv_2d_nhwc_hwcf")'))
    assert (run(module, x, w, y) == wanted).all()


def test_tiles_of_a_pack_and_an_unpack_undo_one_another():
    payload = """
    func.func @f(%x: tensor<7x10xf32>, %pad: f32) -> tensor<7x10xf32> {
      %e = tensor.empty() : tensor<3x3x3x4xf32>
      %p = linalg.pack %x padding_value(%pad : f32) outer_dims_perm = [1, 0] inner_dims_pos = [0, 1] inner_tiles = [3, 4] into %e : tensor<7x10xf32> -> tensor<3x3x3x4xf32>
      %o = tensor.empty() : tensor<7x10xf32>
      %r = linalg.unpack %p outer_dims_perm = [1, 0] inner_dims_pos = [0, 1] inner_tiles = [3, 4] into %o : tensor<3x3x3x4xf32> -> tensor<7x10xf32>
      return %r : tensor<7x10xf32>
    }"""
    module = transformed(
        payload, f'%t, %l:2 = {S}.fuse %all("linalg.unpack") tile_sizes [2, 8] : 3'
    )
    assert (run(module, x := numbers(7, 10), 0.5) == x).all()


def test_matchers_pick_the_ops_for_actions():
    sequences = """
    transform.named_sequence @is_matmul(%op: H {transform.readonly}) -> (H, !transform.param<i64>) {
      %k = transform.match.structured %op : (H) -> !transform.param<i64> {
      ^bb0(%it: H):
        transform.match.structured.body %it {contraction = ["arith.mulf", "arith.addf"]} : H
        %size = transform.match.structured.dim %it[-1] {reduction} : (H) -> !transform.param<i64>
        transform.match.structured.yield %size : !transform.param<i64>
      }
      transform.yield %op, %k : H, !transform.param<i64>
    }
    transform.named_sequence @show(%op: H {transform.readonly}, %k: !transform.param<i64> {transform.readonly}) {
      transform.debug.emit_param_as_remark %k, "depth" at %op : !transform.param<i64>, H
      transform.yield
    }"""
    script = 'transform.foreach_match in %all("func.func") @is_matmul -> @show : 1'
    remarks = []
    with handle_diagnostics(remarks.append):
        opt(with_script(LAYER, script, sequences), "transform-interpreter")
    assert [each.message for each in remarks] == ["depth 10 : i64"]


def test_a_failed_alternative_leaves_no_trace():
    script = f"""
    transform.alternatives %all("func.func") : H {{
    ^bb0(%f: H):
      %v = {S}.vectorize_children_and_apply_patterns %f : 1
      transform.match.operation_empty %v : H
    }}, {{
    ^bb0(%f: H):
      %g = transform.apply_registered_pass "canonicalize" with options = {{"top-down" = false}} to %f : 1
      transform.annotate %g "second" : H
    }}"""
    text = str(transformed(LAYER, script))
    assert "second" in text and "vector" not in text


@pytest.mark.parametrize(
    ("script", "message"),
    [
        (TILED + f"%g = {S}.generalize {MATMUL} : 1", "an earlier transform has invalidated"),
        (f"%t:2 = {S}.tile_using_forall {MATMUL} tile_sizes [0, 0, 2] : 2", "which is 'reduction'"),
        (f"%t:2 = {S}.tile_using_for {MATMUL} tile_sizes [-2] : 2", "negative size"),
        (f"transform.loop.unroll {MATMUL} {{factor = 2}} : H", "does not apply to 'linalg.matmul'"),
        (f"{S}.vectorize {MATMUL} vector_sizes [4, 4, 4] : H", "none less than the loop's"),
        (f"%t = {S}.decompose {LAST} : 1", "not supported by the transform interpreter"),
        (f"%t = {S}.specialize {LAST} : 1", "no named op does the same"),
        (f"%t:4 = {S}.split_reduction {MATMUL} {{split_factor = 3}} : 4", "whose size 3 divides"),
        ("transform.include @__transform_main failures(propagate) (%root) : 0", "recursion"),
    ],
)
def test_a_script_that_cannot_apply_is_refused(script, message):
    refused(with_script(LAYER, script), message, "transform-interpreter")


BUFFERS = """
func.func @f(%a: memref<7x10xf32>, %b: memref<10x6xf32>, %c: memref<7x6xf32> {llvm.noalias}) {
  linalg.matmul ins(%a, %b : memref<7x10xf32>, memref<10x6xf32>) outs(%c : memref<7x6xf32>)
  return
}"""
FUNCTION = '%all("func.func")'


def product_by(module):
    a, b, c = numbers(7, 10), numbers(10, 6), numbers(7, 6)
    wanted = c + a @ b
    run(module, a, b, c)
    return (c == wanted).all()


def test_transfers_leave_the_loop_of_a_reduction():
    module = transformed(BUFFERS, f"""
    %t, %l = {S}.tile_using_for {MATMUL} tile_sizes [0, 0, 2] : 2
    {S}.vectorize %t : H
    %h = {S}.hoist_redundant_vector_transfers {FUNCTION} : 1
    transform.apply_patterns to %h {{
      transform.apply_patterns.vector.transfer_permutation_patterns
      transform.apply_patterns.vector.lower_transpose
      transform.apply_patterns.vector.lower_broadcast
    }} : H""")  # fmt: skip
    assert [op.parent_op.name for op in module.walk("vector.transfer_write")] == ["func.func"]
    assert product_by(module)


def test_transfers_stay_where_an_argument_may_overlap_them():
    script = f"""
    %t, %l = {S}.tile_using_for {MATMUL} tile_sizes [0, 0, 2] : 2
    {S}.vectorize %t : H
    %h = {S}.hoist_redundant_vector_transfers {FUNCTION} : 1"""
    module = transformed(BUFFERS.replace("{llvm.noalias}", ""), script)
    assert [op.parent_op.name for op in module.walk("vector.transfer_write")] == ["scf.for"]


def test_tiles_are_mapped_to_blocks_and_threads():
    module = transformed(BUFFERS, f"""
    %t:2 = {S}.tile_using_forall {MATMUL} num_threads [2, 3] (mapping = [#gpu.block<y>, #gpu.block<x>]) : 2
    %u:2 = {S}.tile_using_forall %t#0 num_threads [3, 2] (mapping = [#gpu.thread<linear_dim_1>, #gpu.thread<linear_dim_0>]) : 2
    %k = transform.gpu.map_forall_to_blocks {FUNCTION} generate_gpu_launch : 1
    %m = transform.gpu.map_nested_forall_to_threads %k block_dims = [4, 2, 1] : 1""")  # fmt: skip
    assert "gpu.launch" in str(module) and "scf.forall" not in str(module)
    assert product_by(module)


def test_padding_that_would_change_a_maximum_is_refused():
    payload = """
    func.func @f(%x: tensor<7xf32>, %top: tensor<f32>) -> tensor<f32> {
      %r = linalg.reduce { arith.maximumf } ins(%x : tensor<7xf32>) outs(%top : tensor<f32>) dimensions = [0]
      return %r : tensor<f32>
    }"""
    script = f'%p = {S}.pack %all("linalg.reduce") packed_sizes = [4] : 1'
    refused(with_script(payload, script), "would compute something else", "transform-interpreter")


def test_overhanging_transfers_take_a_slow_path_through_rotating_buffers():
    payload = """
    func.func @f(%x: memref<?xf32>, %y: memref<?xf32>) {
      %pad = arith.constant 0.0 : f32
      %spare = memref.alloc() : memref<4xf32>
      affine.for %i = 0 to 12 step 4 {
        %zero = arith.constant 0 : index
        %v = vector.transfer_read %x[%i], %pad : memref<?xf32>, vector<4xf32>
        vector.store %v, %spare[%zero] : memref<4xf32>, vector<4xf32>
        %w = vector.load %spare[%zero] : memref<4xf32>, vector<4xf32>
        vector.transfer_write %w, %y[%i] : vector<4xf32>, memref<?xf32>
      }
      memref.dealloc %spare : memref<4xf32>
      return
    }"""
    module = transformed(payload, f"""
    %m = transform.memref.multibuffer %all("memref.alloc") {{factor = 2, skip_analysis}} : 1
    transform.apply_patterns to {FUNCTION} {{ transform.apply_patterns.vector.split_transfer_full_partial }} : H""")  # fmt: skip
    assert "memref<2x4xf32>" in str(module) and str(module).count("scf.if") == 3
    x, y = numbers(9), np.full(12, 77, np.float32)
    run(module, x, y[:11])
    assert y.tolist() == [*x, 0, 0, 77]


def test_a_producer_is_fused_through_reshapes():
    payload = """
    func.func @f(%x: tensor<2x1x12xf32>) -> tensor<2x3x4xf32> {
      %e = tensor.empty() : tensor<2x1x12xf32>
      %a = linalg.abs ins(%x : tensor<2x1x12xf32>) outs(%e : tensor<2x1x12xf32>) -> tensor<2x1x12xf32>
      %flat = tensor.collapse_shape %a [[0, 1], [2]] : tensor<2x1x12xf32> into tensor<2x12xf32>
      %cut = tensor.expand_shape %flat [[0], [1, 2]] output_shape [2, 3, 4] : tensor<2x12xf32> into tensor<2x3x4xf32>
      %o = tensor.empty() : tensor<2x3x4xf32>
      %r = linalg.negf ins(%cut : tensor<2x3x4xf32>) outs(%o : tensor<2x3x4xf32>) -> tensor<2x3x4xf32>
      return %r : tensor<2x3x4xf32>
    }"""
    script = f'%t, %l:2 = {S}.fuse %all("linalg.negf") tile_sizes [1, 2] {{apply_cleanup}} : 3'
    module = transformed(payload, script).run("canonicalize")
    assert [op.parent_op.name for op in module.walk("linalg.abs")] == ["scf.for"]
    assert (run(module, x := numbers(2, 1, 12)) == -abs(x).reshape(2, 3, 4)).all()


def test_a_set_of_patterns_that_is_lacking_is_a_warning():
    script = (
        f"transform.apply_patterns to {FUNCTION} {{ transform.apply_patterns.vector.sink_ops }} : H"
    )
    with handle_diagnostics((warnings := []).append):
        opt(with_script(LAYER, script), "transform-interpreter")
    assert [(each.severity, "sink_ops" in each.message) for each in warnings] == [("warning", True)]


def test_specializing_undoes_generalizing():
    named = opt(LAYER, "canonicalize")
    assert opt(named, "linalg-generalize-named-ops", "linalg-specialize-generic-ops") == named


def test_a_script_may_stand_in_a_file_of_its_own(tmp_path):
    (tmp_path / "schedule.mlir").write_text(with_script("", TILED))
    load = f"transform-preload-library{{transform-library-paths={tmp_path}}}"
    tiled = opt(LAYER, load, "transform-interpreter")
    assert tiled.count("scf.for") == 3 and "transform" not in tiled


def test_an_op_becomes_loops_that_a_later_step_unrolls():
    script = f"""
    %l = {S}.convert_to_loops {MATMUL} : 1
    %each:3 = transform.split_handle %l : 3
    transform.loop.unroll %each#2 {{factor = 5}} : H"""
    module = transformed(BUFFERS, script)
    assert str(module).count("arith.mulf") == 5 and product_by(module)


MATCHER = """transform.named_sequence @has_producer(%op: H {transform.readonly}) -> H {
  %unused = transform.get_producer_of_operand %op[0] : 1
  transform.yield %op : H
}"""


@pytest.mark.parametrize("step", ["cse", "canonicalize"])
def test_an_unused_query_is_dead_unless_its_failure_steers_the_script(step):
    script = """%parent = transform.get_parent_op %root : 1
    %found = transform.collect_matching @has_producer in %root : 1
    transform.annotate %found "seen" : H"""
    cleaned = opt(with_script("", script, MATCHER), step)
    assert "get_parent_op" not in cleaned
    assert "get_producer_of_operand" in cleaned


def sequence(marks, body=""):
    return f"transform.named_sequence @s(%op: H {{{marks}}}) {{ {body}\n transform.yield }}"


UNROLL = "transform.loop.unroll %op {factor = 2} : H\n"
INCLUDE = "transform.include @s failures(propagate) (%root) : (H) -> ()"
ILL_FORMED = {
    "consumed in the body": ("", sequence("transform.readonly", UNROLL)),
    "both readonly and consumed": ("", sequence("transform.readonly, transform.consumed")),
    "must provide consumed/readonly": (INCLUDE, sequence("")),
    "more than one potential consumer": (
        f"transform.sequence %root : H failures(propagate) {{ ^bb0(%op: H): {UNROLL * 2} }}",
        "",
    ),
    "types of its operands": (
        "transform.foreach %root : H { ^bb0(%op: !transform.any_value): }",
        "",
    ),
    "do not take or give": (
        "%r = transform.foreach_match in %root @has_producer -> @has_producer : 1",
        MATCHER,
    ),
}


@pytest.mark.parametrize("message", ILL_FORMED)
def test_a_script_that_misstates_its_handles_is_refused(message):
    text = with_script("", *ILL_FORMED[message])
    refused(text, message)
    assert subprocess.run(
        [needs("mlir-opt-22")], input=text.encode(), capture_output=True
    ).returncode


MASKED = """func.func @f(%m: memref<?x?xf32>, %n: index, %v: vector<2x3xf32>, %k: vector<2x3xi1>, %a: vector<2xf32>, %b: vector<3xf32>, %x: vector<2x3xindex>, %j: vector<3xi1>, %s: f32) -> (vector<3x2xf32>, vector<2xf32>, vector<2xf32>, vector<2x3xf32>, vector<2x3xf32>, f32) {
  %0 = vector.mask %k { vector.transfer_read %m[%n, %n], %s {permutation_map = affine_map<(i, j) -> (j, i)>} : memref<?x?xf32>, vector<3x2xf32> } : vector<2x3xi1> -> vector<3x2xf32>
  vector.mask %k { vector.transfer_write %v, %m[%n, %n] : vector<2x3xf32>, memref<?x?xf32> } : vector<2x3xi1>
  %1 = vector.mask %k { vector.multi_reduction <add>, %v, %a [1] : vector<2x3xf32> to vector<2xf32> } : vector<2x3xi1> -> vector<2xf32>
  %2 = vector.mask %k { vector.contract {indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (j)>, affine_map<(i, j) -> (i)>], iterator_types = ["parallel", "reduction"]} %v, %b, %a : vector<2x3xf32>, vector<3xf32> into vector<2xf32> } : vector<2x3xi1> -> vector<2xf32>
  %3 = vector.mask %k { vector.outerproduct %a, %b, %v : vector<2xf32>, vector<3xf32> } : vector<2x3xi1> -> vector<2x3xf32>
  %4 = vector.mask %k { vector.gather %m[%n, %n][%x], %k, %v : memref<?x?xf32>, vector<2x3xindex>, vector<2x3xi1>, vector<2x3xf32> into vector<2x3xf32> } : vector<2x3xi1> -> vector<2x3xf32>
  %5 = vector.mask %j { vector.reduction <maximumf>, %b, %s : vector<3xf32> into f32 } : vector<3xi1> -> f32
  return %0, %1, %2, %3, %4, %5 : vector<3x2xf32>, vector<2xf32>, vector<2xf32>, vector<2x3xf32>, vector<2x3xf32>, f32
}"""


@pytest.mark.parametrize(
    ("patterns", "lowered"),
    [
        ("lower_contraction", "vector.contract"),
        ("lower_multi_reduction", "vector.multi_reduction"),
        ("lower_outerproduct", "vector.outerproduct"),
        ("lower_transfer", "(d1, d0)"),
    ],
)
def test_an_op_under_a_mask_is_lowered_with_its_mask(patterns, lowered):
    script = f'transform.apply_patterns to %all("func.func") {{ transform.apply_patterns.vector.{patterns} }} : H'
    assert lowered in opt(MASKED)
    assert lowered not in str(transformed(MASKED, script))
