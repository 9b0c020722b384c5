"""The smaller passes that upstream's pipelines name: each does its job, and keeps the results."""

import re

import numpy as np
import pytest

import pymlir
from tests.support import opt, same_as_upstream, upstream_opt

BUFFERS = """
func.func @f(%n: index, %c: i1) -> i32 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %one = arith.constant 1 : i32
  %small = memref.alloc() : memref<2xi32>
  memref.store %one, %small[%c1] : memref<2xi32>
  %sum = scf.for %i = %c0 to %n step %c1 iter_args(%s = %one) -> i32 {
    %t = memref.alloc() : memref<4xi32>
    memref.store %s, %t[%c1] : memref<4xi32>
    %x = memref.load %t[%c1] : memref<4xi32>
    %y = arith.addi %x, %x : i32
    scf.yield %y : i32
  }
  %chosen = scf.if %c -> memref<2xi32> {
    %a = memref.alloc() : memref<2xi32>
    memref.store %sum, %a[%c1] : memref<2xi32>
    scf.yield %a : memref<2xi32>
  } else {
    %b = memref.alloc() : memref<2xi32>
    memref.store %one, %b[%c1] : memref<2xi32>
    scf.yield %b : memref<2xi32>
  }
  %first = memref.alloc() : memref<2xi32>
  memref.copy %chosen, %first : memref<2xi32> to memref<2xi32>
  %size = arith.addi %n, %c1 : index
  %grown = memref.realloc %first(%size) : memref<2xi32> to memref<?xi32>
  %p = memref.load %grown[%c1] : memref<?xi32>
  %q = memref.load %small[%c1] : memref<2xi32>
  %r = arith.addi %p, %q : i32
  return %r : i32
}"""


def allocations(module):
    return [(op.name[7:], op.parent_op.name) for op in module.walk() if ".alloc" in op.name]


def test_buffers_move_and_are_freed():
    module = pymlir.parse(BUFFERS)
    module.run("buffer-hoisting", "promote-buffers-to-stack", "buffer-loop-hoisting")
    assert allocations(module) == [("alloca", "func.func"), *[("alloc", "func.func")] * 4]
    module.run(
        "expand-realloc{emit-deallocs=false}",
        "ownership-based-buffer-deallocation",
        "buffer-deallocation-simplification",
        "bufferization-lower-deallocations",
        "optimize-allocation-liveness",
    )
    assert "realloc" not in str(module) and str(module).count("memref.dealloc") >= 5
    assert next(module.walk("scf.for")).next_op.name == "memref.dealloc"
    f = pymlir.compile(module, target="cpu", check=True).f
    assert [f(1, True), f(5, True), f(5, False)] == [3, 33, 2]


def test_a_buffer_that_the_next_iteration_sees_stays_in_its_loop():
    text = """func.func @f(%i: index, %m: memref<2xi32>) {
      scf.for %j = %i to %i step %i iter_args(%old = %m) -> memref<2xi32> {
        %new = memref.alloc() : memref<2xi32>
        memref.copy %old, %new : memref<2xi32> to memref<2xi32>
        scf.yield %new : memref<2xi32>
      }
      return
    }"""
    assert opt(text, "buffer-loop-hoisting", "promote-buffers-to-stack") == opt(text)


SCALARS = """
func.func private @twice(%x: i32) -> i32 { %y = arith.addi %x, %x : i32  return %y : i32 }
func.func private @double(%a: i32) -> i32 { %b = arith.addi %a, %a : i32  return %b : i32 }
func.func @f(%n: index, %x: i32, %h: f32) -> (i32, f32) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %three = arith.constant 3 : i32
  %cube = math.ipowi %x, %three : i32
  %end = affine.min affine_map<(d0) -> (4, d0)>(%n)
  %sum = scf.for %i = %c0 to %end step %c1 iter_args(%s = %x) -> i32 {
    %row, %column = affine.delinearize_index %i into (2, 2) : index, index
    %k = arith.index_cast %row : index to i32
    %t = func.call @double(%s) : (i32) -> i32
    %u = arith.addi %t, %k : i32
    scf.yield %u : i32
  }
  %low = arith.andi %x, %three : i32
  %natural = arith.divsi %low, %three : i32
  %any = arith.divsi %x, %three : i32
  %is = arith.cmpi slt, %x, %three : i32
  %r = scf.if %is -> i32 { %v = arith.addi %cube, %any : i32  scf.yield %v : i32 }
    else { %v = func.call @twice(%natural) : (i32) -> i32  scf.yield %v : i32 }
  %total = arith.addi %r, %sum : i32
  %half = arith.truncf %h : f32 to f16
  %square = arith.mulf %half, %half : f16
  %root = math.sqrt %square : f16
  %wide = arith.extf %root : f16 to f32
  return %total, %wide : i32, f32
}"""
EFFECTS = {
    "duplicate-function-elimination": r"\A(?!.*@double)",
    "arith-unsigned-when-equivalent": r"divui.*divsi.*cmpi slt",
    "control-flow-sink": r"scf.if.*math.ipowi",
    "scf-for-loop-specialization": r"scf.for .* to %c4 .*scf.for",
    "scf-for-to-while": r"\A(?!.*scf.for).*scf.while",
    "affine-expand-index-ops": r"\A(?!.*delinearize)",
    "convert-math-to-funcs": r"\A(?!.*ipowi).*math.sqrt",
    "arith-emulate-unsupported-floats{source-types=f16}": r"mulf %\w+, %\w+ : f32",
    "math-extend-to-supported-types": r"sqrt %\w+ : f32",
    "symbol-privatize{exclude=f}": r"func.func @f",
}


def test_passes_on_scalar_code_keep_its_results():
    module = pymlir.parse(SCALARS)
    for name, effect in EFFECTS.items():
        assert re.search(effect, str(module.run(name)), re.S), name
    old, new = [pymlir.compile(each, target="cpu").f for each in (SCALARS, module)]
    for arguments in [(0, -7, 0.1), (3, 7, 3.3), (9, 2, -300.0), (4, 11, 1e-3)]:
        np.testing.assert_array_equal(new(*arguments), old(*arguments))


@pytest.mark.parametrize("name", ["scf-for-to-while", "symbol-privatize"])
def test_the_same_ir_as_upstream(name):
    same_as_upstream(SCALARS, name)


def test_op_statistics(capsys):
    opt(SCALARS, "print-op-stats{json}", "print-ir{label=here}")
    shown = capsys.readouterr().err
    assert '"func.func": 3' in shown and "IR Dump here" in shown and "math.ipowi" in shown


def test_the_nvvm_pipeline_leaves_ptx_that_upstream_reads():
    text = """func.func @f(%m: memref<4xf32>, %x: f32, %n: index) {
      gpu.launch blocks(%a, %b, %c) in (%d = %n, %e = %n, %f = %n)
                 threads(%i, %j, %k) in (%p = %n, %q = %n, %r = %n) {
        memref.store %x, %m[%i] : memref<4xf32>
        gpu.terminator
      }
      return
    }"""
    lowered = upstream_opt(opt(text, "gpu-lower-to-nvvm-pipeline{cubin-chip=sm_80 opt-level=3}"))
    assert ".target sm_80" in lowered and "llvm.func @f" in lowered
