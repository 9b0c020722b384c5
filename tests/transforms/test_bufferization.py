import ctypes
import os
import re

import numpy as np
import pytest

import pymlir
from pymlir.dialects import arith, memref
from pymlir.driver import flow
from pymlir.driver.options import Options
from pymlir.ir import MemRefType, before, i64
from tests.support import opt, refused, same_as_upstream, upstream_opt, upstream_run
from tests.transforms.random_tensors import SIZE, Program

SEEDS = int(os.environ.get("PYMLIR_TENSOR_SEEDS", 8))
FIRST, SECOND = np.arange(SIZE, dtype=np.int32) + 100, np.arange(SIZE, dtype=np.int32) * 7 + 1
COUNTER = """
memref.global "private" @count : memref<i64> = dense<0>
func.func @live() -> i64 {
  %count = memref.get_global @count : memref<i64>
  %live = memref.load %count[] : memref<i64>
  return %live : i64
}"""


def counting(text, *passes):
    """Compiled so that `live()` gives the allocations less the frees. By default, as the driver."""
    module = pymlir.parse(text + COUNTER)
    if passes:
        module.run(*passes)
    else:
        flow.bufferize(module, Options())
    for op in module.walk(memref.Alloc | memref.Dealloc):
        with before(op):
            count = memref.GetGlobal("count", type=MemRefType((), i64))
            memref.AtomicRMW("addi", arith.Constant(1 if op.results else -1, i64), count)
    return pymlir.compile(module)


def bufferized(text):
    module = pymlir.parse(text)
    flow.bufferize(module, Options())
    return str(module)


def by_upstream(program):
    """The results for both flags, from upstream's bufferization under mlir-runner."""
    static, whole = f"tensor<{SIZE}xi32>", program.type(SIZE)
    lines = ["func.func private @printMemrefI32(tensor<*xi32>)", "func.func @main() {"]
    for flag in ("false", "true"):
        for name, array in (("a", FIRST), ("b", SECOND)):
            lines.append(f"%{name}{flag}0 = arith.constant dense<{array.tolist()}> : {static}")
            lines.append(f"%{name}{flag} = tensor.cast %{name}{flag}0 : {static} to {whole}")
        lines.append(f"%{flag} = arith.constant {flag}")
        lines.append(
            f"%r{flag}:2 = call @f(%a{flag}, %b{flag}, %{flag})"
            f" : ({whole}, {whole}, i1) -> ({whole}, {whole})"
        )
        for n in (0, 1):
            lines.append(f"%u{flag}{n} = tensor.cast %r{flag}#{n} : {whole} to tensor<*xi32>")
            lines.append(f"call @printMemrefI32(%u{flag}{n}) : (tensor<*xi32>) -> ()")
    lowered = upstream_opt(
        "\n".join([program.text, *lines, "return }"]),
        "--one-shot-bufferize=bufferize-function-boundaries allow-return-allocs-from-loops",
        "--scf-forall-to-for", "--convert-linalg-to-loops", "--expand-strided-metadata",
        "--lower-affine", "--convert-scf-to-cf", "--convert-to-llvm", "--reconcile-unrealized-casts",
    )  # fmt: skip
    try:
        printed = upstream_run(lowered, "void", "runner_utils", "c_runner_utils")
    except AssertionError as error:
        if "Stack dump" not in str(error):
            raise
        pytest.skip("upstream's own code for this program crashes")
    rows = re.findall(r"data = \s*\[(.*?)\]", printed)
    return np.array([row.split(",") for row in rows], np.int32).reshape(2, 2, SIZE)


@pytest.mark.parametrize("seed", range(SEEDS))
def test_random_programs_are_right_write_no_argument_and_leak_nothing(seed):
    program = Program(seed, dynamic=seed % 2 == 1)
    compiled = counting(program.text)
    for flag in (False, True):
        a, b = FIRST.copy(), SECOND.copy()
        found = compiled.f(a, b, flag)
        np.testing.assert_array_equal(found, program.run(FIRST, SECOND, flag))
        np.testing.assert_array_equal([a, b], [FIRST, SECOND])
        assert not any(np.shares_memory(found[0], each) for each in (a, b, found[1]))
    assert compiled.live() == 4  # The results.


@pytest.mark.parametrize("seed", range(SEEDS // 2))
def test_random_programs_give_upstreams_values(seed):
    program = Program(seed, dynamic=seed % 2 == 1)
    compiled = pymlir.compile(pymlir.parse(program.text))
    found = [compiled.f(FIRST, SECOND, flag) for flag in (False, True)]
    np.testing.assert_array_equal(found, by_upstream(program))


@pytest.mark.parametrize("seed", range(SEEDS // 2))
def test_the_passes_by_name_are_right_and_leak_nothing(seed):
    program = Program(1000 + seed, dynamic=seed % 2 == 1)
    compiled = counting(
        program.text,
        "eliminate-empty-tensors,empty-tensor-to-alloc-tensor",
        "one-shot-bufferize{bufferize-function-boundaries}",
        "buffer-deallocation-pipeline",
    )
    for flag in (False, True):
        found = compiled.f(FIRST.copy(), SECOND.copy(), flag)
        np.testing.assert_array_equal(found, program.run(FIRST, SECOND, flag))
    assert compiled.live() == 4


TILED = """
func.func @f(%x: tensor<64xf32>, %flag: i1) -> tensor<64xf32> {
  %c0 = arith.constant 0 : index
  %c8 = arith.constant 8 : index
  %c64 = arith.constant 64 : index
  %one = arith.constant 1.0 : f32
  %start = arith.mulf %x, %x : tensor<64xf32>
  %r:2 = scf.for %i = %c0 to %c64 step %c8 iter_args(%t = %start, %w = %x)
      -> (tensor<64xf32>, tensor<64xf32>) {
    %tile = tensor.extract_slice %t[%i] [8] [1] : tensor<64xf32> to tensor<8xf32>
    %other = tensor.extract_slice %w[%i] [8] [1] : tensor<64xf32> to tensor<8xf32>
    %sum = arith.addf %tile, %other : tensor<8xf32>
    %back = tensor.insert_slice %sum into %t[%i] [8] [1] : tensor<8xf32> into tensor<64xf32>
    %next = scf.if %flag -> tensor<64xf32> {
      %set = tensor.insert %one into %back[%i] : tensor<64xf32>
      scf.yield %set : tensor<64xf32>
    } else {
      scf.yield %back : tensor<64xf32>
    }
    scf.yield %next, %w : tensor<64xf32>, tensor<64xf32>
  }
  return %r#0 : tensor<64xf32>
}"""


def test_tiles_loops_and_branches_work_in_one_buffer():
    text = bufferized(TILED)
    assert (text.count("memref.alloc"), text.count("memref.copy")) == (1, 0)
    x = np.arange(64, dtype=np.float32)
    found = pymlir.compile(pymlir.parse(TILED)).f(x, True)
    np.testing.assert_array_equal(found, np.where(x % 8 == 0, 1, x * x + x))


def test_temporaries_share_memory():
    type = "tensor<32x32xf32>"
    steps = "\n".join(
        f"%t{n + 1} = linalg.matmul ins(%t{n}, %t0 : {type}, {type}) outs(%zero : {type}) -> {type}"
        for n in range(9)
    )
    zero = f"%zero = arith.constant dense<0.0> : {type}"
    text = f"func.func @f(%t0: {type}) -> {type} {{ {zero}\n{steps}\nreturn %t9 : {type} }}"
    assert re.findall(
        r"memref.alloc.*: memref<(\d+)xi8>", opt(bufferized(text), "buffer-plan-memory")
    ) == ["8192"]
    x = np.eye(32, k=1, dtype=np.float32)
    np.testing.assert_array_equal(pymlir.compile(pymlir.parse(text)).f(x), np.eye(32, k=10))


def test_branches_between_blocks_and_recursion():
    compiled = counting("""
    func.func private @power(%t: tensor<?xi32>, %n: i32) -> tensor<?xi32> {
      %one = arith.constant 1 : i32
      %more = arith.cmpi sgt, %n, %one : i32
      %r = scf.if %more -> tensor<?xi32> {
        %m = arith.subi %n, %one : i32
        %p = func.call @power(%t, %m) : (tensor<?xi32>, i32) -> tensor<?xi32>
        %q = arith.muli %p, %t : tensor<?xi32>
        scf.yield %q : tensor<?xi32>
      } else {
        scf.yield %t : tensor<?xi32>
      }
      return %r : tensor<?xi32>
    }
    func.func @f(%x: tensor<?xi32>, %n: i32) -> tensor<?xi32> {
      %zero = arith.constant 0 : i32
      %one = arith.constant 1 : i32
      %p = call @power(%x, %n) : (tensor<?xi32>, i32) -> tensor<?xi32>
      cf.br ^head(%x, %n : tensor<?xi32>, i32)
    ^head(%t: tensor<?xi32>, %left: i32):
      %go = arith.cmpi sgt, %left, %zero : i32
      cf.cond_br %go, ^body, ^done
    ^body:
      %sum = arith.addi %t, %p : tensor<?xi32>
      %fewer = arith.subi %left, %one : i32
      cf.br ^head(%sum, %fewer : tensor<?xi32>, i32)
    ^done:
      return %t : tensor<?xi32>
    }""")
    for n in (0, 1, 3):
        np.testing.assert_array_equal(compiled.f(SECOND, n), SECOND + n * SECOND**n)
    assert compiled.live() == 3


def test_a_loop_may_grow_its_tensor():
    compiled = counting("""
    func.func @f(%x: tensor<?xi32>, %n: index) -> tensor<?xi32> {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %r = scf.for %i = %c0 to %n step %c1 iter_args(%t = %x) -> tensor<?xi32> {
        %more = tensor.concat dim(0) %t, %x : (tensor<?xi32>, tensor<?xi32>) -> tensor<?xi32>
        scf.yield %more : tensor<?xi32>
      }
      return %r : tensor<?xi32>
    }""")
    for n in (0, 3):
        np.testing.assert_array_equal(compiled.f(FIRST, n), np.tile(FIRST, n + 1))
    assert compiled.live() == 2


def test_memrefs_and_globals_meet_tensors():
    compiled = pymlir.compile(
        pymlir.parse("""
        ml_program.global private mutable @total(dense<1> : tensor<8xi32>) : tensor<8xi32>
        func.func @f(%m: memref<8xi32>) -> tensor<8xi32> {
          %t = bufferization.to_tensor %m : memref<8xi32> to tensor<8xi32>
          %old = ml_program.global_load @total : tensor<8xi32>
          bufferization.materialize_in_destination %old in writable %m
            : (tensor<8xi32>, memref<8xi32>) -> ()
          %new = arith.addi %old, %t : tensor<8xi32>
          ml_program.global_store @total = %new : tensor<8xi32>
          return %t : tensor<8xi32>
        }""")
    )
    for total in (1, FIRST + 1):
        given = FIRST.copy()
        np.testing.assert_array_equal(compiled.f(given), FIRST)
        np.testing.assert_array_equal(given, total)


def test_sizes_that_disagree_raise():
    compiled = pymlir.compile(
        pymlir.parse("""
        func.func @f(%a: tensor<?xi32>, %b: tensor<?xi32>) -> tensor<?xi32> {
          %sum = arith.addi %a, %b : tensor<?xi32>
          return %sum : tensor<?xi32>
        }""")
    )
    with pytest.raises(pymlir.MLIRError, match=r"3:18: .*they are 3 and 8"):
        compiled.f(FIRST, SECOND[:3].copy())
    np.testing.assert_array_equal(compiled.f(FIRST, SECOND), FIRST + SECOND)


UNKNOWN = """
func.func @f(%t: tensor<4xf32>, %x: f32, %i: index) -> tensor<4xf32> {
  %u = "my.op"(%t) : (tensor<4xf32>) -> tensor<4xf32>
  %v = tensor.insert %x into %u[%i] : tensor<4xf32>
  return %v : tensor<4xf32>
}"""


def test_unknown_ops_are_refused_or_bridged():
    refused(UNKNOWN, "'my.op' op was not bufferized", "one-shot-bufferize")
    text = opt(UNKNOWN, "one-shot-bufferize{allow-unknown-ops}")
    order = ["my.op", "to_buffer", "memref.alloc", "memref.copy", "memref.store", "to_tensor"]
    assert re.findall("|".join(order), text) == order


def test_results_become_arguments():
    text = """
    func.func @f(%x: tensor<8xi32>) -> tensor<8xi32> {
      %square = arith.muli %x, %x : tensor<8xi32>
      %e = tensor.empty() : tensor<8xi32>
      %r = linalg.add ins(%square, %square : tensor<8xi32>, tensor<8xi32>) outs(%e : tensor<8xi32>) -> tensor<8xi32>
      return %r : tensor<8xi32>
    }"""
    module = pymlir.parse(text).run(
        "convert-elementwise-to-linalg,one-shot-bufferize{bufferize-function-boundaries}",
        "buffer-results-to-out-params{modify-public-functions hoist-static-allocs}",
    )
    assert "memref.alloc" not in str(module)
    out = np.zeros(SIZE, np.int32)
    pymlir.compile(module).f(SECOND.copy(), out)
    np.testing.assert_array_equal(out, 2 * SECOND**2)


SEAMS = """
func.func @f(%keep: i1) -> i1 {
  %a = memref.alloc() : memref<2xf32>
  %b = bufferization.clone %a : memref<2xf32> to memref<2xf32>
  %kept = arith.select %keep, %a, %b : memref<2xf32>
  %true = arith.constant true
  %owns = bufferization.dealloc (%a, %a, %b : memref<2xf32>, memref<2xf32>, memref<2xf32>)
    if (%true, %true, %keep) retain (%kept : memref<2xf32>)
  return %owns : i1
}"""


def test_dealloc_frees_once_what_is_not_retained():
    compiled = counting(SEAMS, "convert-bufferization-to-memref")
    assert (compiled.f(True), compiled.live()) == (True, 1)
    assert (compiled.f(False), compiled.live()) == (False, 2)


def test_syntax_is_upstreams():
    same_as_upstream(SEAMS)
    same_as_upstream("""
    func.func @f(%m: memref<?xf32>, %n: index) {
      %t = bufferization.to_tensor %m restrict writable : memref<?xf32> to tensor<?xf32>
      %a = bufferization.alloc_tensor(%n) size_hint=%n {memory_space = 1} : tensor<?xf32>
      %b = bufferization.alloc_tensor() copy(%t) : tensor<?xf32>
      %c = bufferization.materialize_in_destination %a in %b
        : (tensor<?xf32>, tensor<?xf32>) -> tensor<?xf32>
      %d = bufferization.to_buffer %c read_only : tensor<?xf32> to memref<?xf32>
      bufferization.dealloc_tensor %a : tensor<?xf32>
      bufferization.dealloc
      return
    }""")


def test_a_call_that_fails_frees_its_buffers():
    class Heap(ctypes.Structure):
        _fields_ = [(f"field{n}", ctypes.c_size_t) for n in range(10)]

    def in_use():
        heap = mallinfo()
        return heap.field4 + heap.field7  # Mapped by themselves, and in the arena.

    mallinfo = getattr(ctypes.CDLL(None), "mallinfo2", None) or pytest.skip("needs glibc")
    mallinfo.restype = Heap
    compiled = pymlir.compile("""
    func.func @f(%x: tensor<?xi32>, %i: index) -> (tensor<?xi32>, i32, memref<?xi32>) {
      %zero = arith.constant 0 : i32
      %c0 = arith.constant 0 : index
      %t = tensor.insert %zero into %x[%c0] : tensor<?xi32>
      %n = tensor.dim %x, %c0 : tensor<?xi32>
      %m = memref.alloc(%n) : memref<?xi32>
      memref.store %zero, %m[%c0] : memref<?xi32>
      %v = tensor.extract %t[%i] : tensor<?xi32>
      return %t, %v, %m : tensor<?xi32>, i32, memref<?xi32>
    }""")
    x = np.ones(1 << 20, np.int32)
    assert compiled.f(x, 1)[0].sum() == len(x) - 1
    start = in_use()
    for _ in range(10):
        with pytest.raises(pymlir.MLIRError):
            compiled.f(x, len(x))
    assert in_use() - start < x.nbytes


def test_masked_transfers_and_tensors_in_kernels():
    compiled = pymlir.compile("""
    func.func @masked(%x: tensor<8xi32>, %n: index) -> tensor<8xi32> {
      %c0 = arith.constant 0 : index
      %zeros = arith.constant dense<0> : vector<8xi32>
      %mask = vector.create_mask %n : vector<8xi1>
      %r = vector.mask %mask { vector.transfer_write %zeros, %x[%c0] : vector<8xi32>, tensor<8xi32> }
        : vector<8xi1> -> tensor<8xi32>
      return %r : tensor<8xi32>
    }
    func.func @kernel(%m: memref<8xi32>) {
      %c1 = arith.constant 1 : index
      %c8 = arith.constant 8 : index
      gpu.launch blocks(%a, %b, %c) in (%d = %c1, %e = %c1, %f = %c1)
          threads(%i, %j, %k) in (%g = %c8, %h = %c1, %l = %c1) {
        %x = memref.load %m[%i] : memref<8xi32>
        %zeros = arith.constant dense<0> : tensor<8xi32>
        %t = tensor.insert %x into %zeros[%i] : tensor<8xi32>
        %y = tensor.extract %t[%c1] : tensor<8xi32>
        memref.store %y, %m[%i] : memref<8xi32>
        gpu.terminator
      }
      return
    }""")
    np.testing.assert_array_equal(compiled.masked(FIRST, 3), FIRST * (FIRST > 102))
    compiled.kernel(found := FIRST.copy())
    np.testing.assert_array_equal(found, FIRST * (FIRST == 101))
