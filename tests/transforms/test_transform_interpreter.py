"""Scripts of the transform dialect keep what the payload computes, and fail with located errors."""

# ruff: noqa: E501

import re

import numpy as np
import pytest

import pymlir
from pymlir.ir import handle_diagnostics
from tests.support import opt, refused, upstream_opt


def with_script(payload, script, sequences=""):
    """`H` is a handle, `: 3` the signature of an op that gives 3, and `%all("name")` a match."""
    names = dict.fromkeys(re.findall(r'%all\("(\w+)\.(\w+)"\)', script))
    matches = [
        f'%{op} = transform.structured.match ops{{["{d}.{op}"]}} in %root : 1' for d, op in names
    ]
    script = "\n".join([*matches, re.sub(r'%all\("\w+\.(\w+)"\)', r"%\1", script)])
    text = f"""{sequences}
    transform.named_sequence @__transform_main(%root: H) {{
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
    module.run("linalg-generalize-named-ops")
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
    "outline": TILED + '%o:2 = transform.loop.outline %l#0 {func_name = "tiles"} : 2',
}  # fmt: skip


@pytest.mark.parametrize("name", SCRIPTS)
def test_a_layer_keeps_its_result(name):
    a, b = numbers(7, 10), numbers(10, 6)
    assert (run(transformed(LAYER, SCRIPTS[name]), a, b) == 1 + a @ b - np.arange(7)[:, None]).all()


def test_a_fill_is_fused_where_the_tiles_cover_it():
    module = transformed(LAYER, SCRIPTS["fuse a fill"]).run("canonicalize")
    assert [op.parent_op.name for op in module.walk() if op.name == "linalg.fill"] == ["scf.forall"]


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
        (f"%t = {S}.specialize {LAST} : 1", "not supported by the transform interpreter"),
        ("transform.include @__transform_main failures(propagate) (%root) : 0", "recursion"),
    ],
)
def test_a_script_that_cannot_apply_is_refused(script, message):
    refused(with_script(LAYER, script), message, "transform-interpreter")
