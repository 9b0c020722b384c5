import numpy as np
import pytest

import pymlir
from pymlir.ir import ComplexType, IndexType, TupleType, i32, verify
from pymlir.rewrite import TypeConverter, convert
from pymlir.transforms.scf import type_conversion as scf_types
from tests.support import refused, same_as_upstream

LOOPS = """
func.func @loops(%m: memref<5x6xi32>, %n: index) -> (i32, i32, index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c5 = arith.constant 5 : index
  %zero = arith.constant 0 : i32
  scf.forall (%i, %j) = (1, 0) to (5, %n) step (2, 1) {
    %v = memref.load %m[%i, %j] : memref<5x6xi32>
    %negative = arith.cmpi slt, %v, %zero : i32
    scf.if %negative { memref.store %zero, %m[%i, %j] : memref<5x6xi32> }
  }
  %r:2 = scf.parallel (%i, %j) = (%c0, %c1) to (%c5, %n) step (%c1, %c2) init (%zero, %zero) -> (i32, i32) {
    %v = memref.load %m[%i, %j] : memref<5x6xi32>
    scf.reduce(%v, %v : i32, i32) {
      ^bb0(%a: i32, %b: i32): %s = arith.addi %a, %b : i32  scf.reduce.return %s : i32
    }, {
      ^bb0(%a: i32, %b: i32): %s = arith.maxsi %a, %b : i32  scf.reduce.return %s : i32
    }
  }
  %power = scf.while (%p = %c1) : (index) -> index {
    %more = arith.cmpi slt, %p, %n : index
    scf.condition(%more) %p : index
  } do {
  ^bb0(%p: index):
    %next = scf.execute_region -> index { %d = arith.muli %p, %c2 : index  scf.yield %d : index }
    scf.yield %next : index
  }
  return %r#0, %r#1, %power : i32, i32, index
}"""


def test_the_blocks_are_upstreams():
    same_as_upstream(LOOPS, "convert-scf-to-cf")


@pytest.mark.parametrize("n, power", [(0, 1), (3, 4), (6, 8)])
def test_loops_compute_what_numpy_does(n, power):
    data = np.random.default_rng(n).integers(-50, 50, (5, 6), np.int32)
    expected = data.copy()
    expected[1::2, :n] = expected[1::2, :n].clip(0)
    reduced = expected[:, 1:n:2]
    found = pymlir.compile(pymlir.parse(LOOPS).run("convert-scf-to-cf")).loops(data, n)
    assert found == (reduced.sum(), reduced.max(initial=0), power)
    np.testing.assert_array_equal(data, expected)


def test_a_switch_compares_its_whole_selector():
    program = pymlir.compile("""
    func.func @pick(%n: index, %a: i32, %b: i32, %c: i32) -> i32 {
      %r = scf.index_switch %n -> i32
      case 1 { scf.yield %a : i32 } case 8589934592 { scf.yield %b : i32 } default { scf.yield %c : i32 }
      return %r : i32
    }""")
    assert [program.pick(n, 10, 20, 30) for n in (1, 2**33, 0, 2**32 + 1)] == [10, 20, 30, 30]


def test_an_unsigned_loop_passes_the_sign_bit():
    program = pymlir.compile("""
    func.func @last(%from: i8, %to: i8, %by: i8) -> i8 {
      %r = scf.for unsigned %i = %from to %to step %by iter_args(%l = %from) -> i8 : i8 { scf.yield %i : i8 }
      return %r : i8
    }""")
    assert program.last(120, -120, 5) == -121


def test_what_cannot_become_branches_is_refused():
    inside = 'func.func @f(%p: i1) { affine.for %i = 0 to 2 { scf.if %p { "x.use"() : () -> () } } return }'
    refused(inside, "inside 'affine.for'", "convert-scf-to-cf")
    shared = """func.func @f(%t: tensor<f32>) {
      %r = scf.forall (%i) in (2) shared_outs(%o = %t) -> tensor<f32> {}
      return }"""
    refused(shared, "needs bufferizing", "convert-scf-to-cf")


def test_structural_patterns_carry_one_type_as_several_or_none():
    module = pymlir.parse(
        """
    func.func @f(%z: complex<f32>, %t: tuple<>, %n: index, %p: i1) -> complex<f32> {
      %r:2 = scf.for %i = %n to %n step %n iter_args(%u = %t, %w = %z) -> (tuple<>, complex<f32>) {
        %v = scf.index_switch %i -> complex<f32> default {
          %s = scf.while (%y = %w) : (complex<f32>) -> complex<f32> { scf.condition(%p) %y : complex<f32> }
               do { ^bb0(%y: complex<f32>): scf.yield %z : complex<f32> }
          scf.yield %s : complex<f32>
        }
        scf.yield %u, %v : tuple<>, complex<f32>
      }
      return %r#1 : complex<f32>
    }"""
    )
    types = TypeConverter()

    @types.rule
    def parts(type: ComplexType | TupleType | IndexType):
        return {ComplexType: lambda: [type.element] * 2, TupleType: list, IndexType: lambda: i32}[
            type.__class__
        ]()

    convert(module, scf_types.patterns(), types=types)
    verify(module)
    loop = str(module).partition("scf.for")[2].rpartition("scf.yield")[0]
    assert "-> (f32, f32)  : i32" in loop and "(f32, f32) -> (f32, f32)" in loop
    assert "complex" not in loop and "tuple" not in loop
