import itertools

import numpy as np
import pytest

import pymlir
from tests.support import refused, same_as_upstream

ARITHMETIC = """
func.func @arithmetic(%a: index, %b: index) -> (index, index, index, index, index, index, index, index) {
  %floor = affine.apply affine_map<(d0)[s0] -> (-(d0 floordiv s0))>(%a)[%b]
  %ceil = affine.apply affine_map<(d0)[s0] -> ((d0 - 1) ceildiv s0)>(%a)[%b]
  %mod = affine.apply affine_map<(d0)[s0] -> ((d0 * 3) mod s0)>(%a)[%b]
  %least = affine.min affine_map<(d0)[s0] -> (d0, s0 - 4, 2)>(%a)[%b]
  %d:3 = affine.delinearize_index %a into (%b, 4) : index, index, index
  %whole = affine.linearize_index [%d#2, %d#0, %d#1] by (5, %b) : index
  return %floor, %ceil, %mod, %least, %d#0, %d#1, %d#2, %whole : index, index, index, index, index, index, index, index
}"""

NEST = """
func.func @nest(%m: memref<?x8xf32>, %n: index) -> (f32, f32) {
  affine.for %i = 1 to %n {
    affine.for %j = max affine_map<(d0) -> (d0 - 2, 0)>(%i) to min affine_map<(d0) -> (d0 * 2, 8)>(%i) step 2 {
      affine.if affine_set<(d0, d1) : ((d0 + d1) mod 3 == 0, d1 - 1 >= 0)>(%i, %j) {
        %v = affine.load %m[%i - 1, 7 - %j] : memref<?x8xf32>
        affine.store %v, %m[%i, %j] : memref<?x8xf32>
      }
    }
  }
  %row = affine.vector_load %m[0, 4] : memref<?x8xf32>, vector<4xf32>
  affine.vector_store %row, %m[0, 0] : memref<?x8xf32>, vector<4xf32>
  %r:2 = affine.parallel (%i, %j) = (0, 0) to (symbol(%n), 8) step (1, 3) reduce ("addf", "minimumf") -> (f32, f32) {
    %v = affine.load %m[%i, %j] : memref<?x8xf32>
    affine.yield %v, %v : f32, f32
  }
  return %r#0, %r#1 : f32, f32
}"""


@pytest.mark.parametrize("text", [ARITHMETIC, NEST], ids=["arithmetic", "nest"])
def test_the_result_is_upstreams(text):
    same_as_upstream(text, "lower-affine")


def test_division_rounds_as_python_does():
    program = pymlir.compile(pymlir.parse(ARITHMETIC).run("lower-affine"))
    for a, b in itertools.product([-25, -6, -1, 0, 1, 6, 49], [1, 3, 6]):
        digits = a // (4 * b), a // 4 % b, a % 4
        whole = (digits[2] * 5 + digits[0]) * b + digits[1]
        expected = -(a // b), -((1 - a) // b), a * 3 % b, min(a, b - 4, 2), *digits, whole
        assert program.arithmetic(a, b) == expected


def test_a_loop_nest_computes_what_numpy_does():
    data = np.random.default_rng(0).integers(1, 99, (7, 8)).astype(np.float32)
    expected = data.copy()
    for i in range(1, 7):
        for j in range(max(i - 2, 0), min(2 * i, 8), 2):
            if (i + j) % 3 == 0 and j >= 1:
                expected[i, j] = expected[i - 1, 7 - j]
    expected[0, :4] = expected[0, 4:]
    found = pymlir.compile(pymlir.parse(NEST).run("lower-affine")).nest(data, 7)
    assert found == (expected[:, ::3].sum(), expected[:, ::3].min())
    np.testing.assert_array_equal(data, expected)


def test_a_negative_divisor_is_refused():
    text = (
        "func.func @f(%a: index) { %r = affine.apply affine_map<(d0) -> (d0 mod -2)>(%a)  return }"
    )
    refused(text, "non-positive", "lower-affine")
