"""The small passes that pipelines name."""

# ruff: noqa: E501

import numpy as np

import pymlir
from pymlir.syntax import print_op
from tests.support import opt, refused, same_as_upstream

VIEWS = """
func.func @f(%m: memref<6x8xi32>, %shape: memref<2xindex>, %i: index) -> (i32, i32, i32, vector<2xi32>) {
  %c1 = arith.constant 1 : index
  %rows = memref.subview %m[1, 0] [4, 8] [1, 1] : memref<6x8xi32> to memref<4x8xi32, strided<[8, 1], offset: 8>>
  %column = memref.subview %rows[0, 3] [4, 1] [1, 1] : memref<4x8xi32, strided<[8, 1], offset: 8>> to memref<4xi32, strided<[8], offset: 11>>
  %pad = arith.constant -1 : i32
  %down = vector.transfer_read %column[%i], %pad : memref<4xi32, strided<[8], offset: 11>>, vector<2xi32>
  %a = memref.load %column[%i] : memref<4xi32, strided<[8], offset: 11>>
  %split = memref.expand_shape %m [[0], [1, 2]] output_shape [6, 2, 4] : memref<6x8xi32> into memref<6x2x4xi32>
  %flat = memref.collapse_shape %split [[0, 1], [2]] : memref<6x2x4xi32> into memref<12x4xi32>
  %b = memref.load %flat[%i, %c1] : memref<12x4xi32>
  %other = memref.reshape %m(%shape) : (memref<6x8xi32>, memref<2xindex>) -> memref<?x?xi32>
  %c = memref.load %other[%c1, %i] : memref<?x?xi32>
  return %a, %b, %c, %down : i32, i32, i32, vector<2xi32>
}"""


def test_accesses_through_views_find_the_same_elements():
    module = pymlir.parse(VIEWS).run("memref-expand", "fold-memref-alias-ops")
    assert "_shape" not in str(module) and "memref.reshape" not in str(module)
    numbers = np.arange(48, dtype=np.int32).reshape(6, 8)
    *scalars, down = pymlir.compile(module, target="cpu").f(numbers, np.array([3, 16]), 3)
    # The transfer runs past the end of its view, though not of the buffer.
    assert (scalars, down.tolist()) == ([35, 13, 19], [35, -1])


def test_ranges_decide_comparisons_and_remainders():
    text = opt("""
    func.func @f(%m: memref<?xi1>) {
      %c0 = arith.constant 0 : index
      %c64 = arith.constant 64 : index
      %n = memref.dim %m, %c0 : memref<?xi1>
      affine.for %i = 0 to 8 {
        %j = affine.apply affine_map<(i) -> (i * 8 + 7)>(%i)
        %k = arith.remui %j, %c64 : index
        %natural = arith.cmpi sge, %n, %c0 : index
        memref.store %natural, %m[%k] : memref<?xi1>
      }
      return
    }""", "int-range-optimizations")  # fmt: skip
    assert "memref.store %true, %arg0[%0]" in text and "remui" not in text


def test_dead_values_go_from_loops_and_private_functions():
    text = opt("""
    func.func private @count(%n: index, %idle: f32) -> (f32, index) {
      %c1 = arith.constant 1 : index
      %r:2 = scf.for %i = %c1 to %n step %c1 iter_args(%x = %idle, %sum = %n) -> (f32, index) {
        %y = arith.mulf %x, %x : f32
        %next = arith.addi %sum, %i : index
        scf.yield %y, %next : f32, index
      }
      return %r#0, %r#1 : f32, index
    }
    func.func @f(%n: index, %x: f32) -> index {
      %r:2 = call @count(%n, %x) : (index, f32) -> (f32, index)
      return %r#1 : index
    }""", "remove-dead-values")  # fmt: skip
    assert "@count(%arg0: index) -> index" in text and "mulf" not in text
    assert pymlir.compile(text, target="cpu").f(5, 0.0) == 15


def test_named_ops_are_generalized_and_wrappers_requested():
    same_as_upstream("""
    func.func @f(%a: tensor<4x?xf32>, %b: tensor<?xf32>, %c: tensor<4xf32>) -> tensor<4xf32> {
      %r = linalg.matvec ins(%a, %b : tensor<4x?xf32>, tensor<?xf32>) outs(%c : tensor<4xf32>) -> tensor<4xf32>
      return %r : tensor<4xf32>
    }""", "linalg-generalize-named-ops", "llvm-request-c-wrappers")  # fmt: skip


def test_locations_are_stripped():
    module = pymlir.parse('func.func @f(%x: i1 loc("a":1:2)) { return loc("b":3:4) }')
    assert '"a"' in print_op(module, debuginfo=True)
    text = print_op(module.run("strip-debuginfo"), debuginfo=True)
    assert '"a"' not in text and '"b"' not in text


def test_the_openmp_lowering_takes_only_modules_without_openmp():
    assert "llvm.func @f" in opt("func.func @f() { return }", "convert-openmp-to-llvm")
    refused('"omp.barrier"() : () -> ()', "omp dialect is not supported", "convert-openmp-to-llvm")
