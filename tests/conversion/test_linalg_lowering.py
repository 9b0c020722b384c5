"""Structured ops, lowered to loops and run, against NumPy."""

import functools

import numpy as np
import pytest

import pymlir
from tests.support import opt

pytest.importorskip("llvmlite")

rng = np.random.default_rng(2)
a, b, v, image, kernel = [
    rng.integers(-9, 10, shape).astype(np.float32)
    for shape in [(3, 4), (4, 5), (4,), (1, 7, 6, 2), (2, 2, 2, 3)]
]
windows = np.lib.stride_tricks.sliding_window_view(image, (2, 3), (1, 2))[:, ::2, :, :, :, ::2]
STEPS = "{strides = dense<[2, 1]> : tensor<2xi64>, dilations = dense<[1, 2]> : tensor<2xi64>}"
TRANSPOSED = ", ".join(f"affine_map<(m, n, k) -> ({e})>" for e in ("k, m", "k, n", "m, n"))
INDEXED = """{indexing_maps = [affine_map<(i, j) -> (j)>, affine_map<(i, j) -> (i, j)>],
  iterator_types = ["parallel", "parallel"]} OPERANDS {
^bb0(%x: f32, %old: f32):
  %i = linalg.index 0 : index
  %n = arith.index_cast %i : index to i32
  %f = arith.sitofp %n : i32 to f32
  %y = arith.mulf %x, %f : f32
  linalg.yield %y : f32
}"""

# Each has the op, its inputs, and what it makes of an output of zeros.
CASES = {
    "matmul": ("matmul OPERANDS", [a, b], a @ b),
    "transposed": (f"matmul indexing_maps = [{TRANSPOSED}] OPERANDS", [a.T.copy(), b], a @ b),
    "contract": (f"contract indexing_maps = [{TRANSPOSED}] OPERANDS", [a.T.copy(), b], a @ b),
    "vecmat": ("vecmat OPERANDS", [v, b], v @ b),
    "dot": ("dot OPERANDS", [v, v], np.array(v @ v)),
    "conv": (
        f"conv_2d_nhwc_hwcf {STEPS} OPERANDS",
        [image, kernel],
        np.einsum("nhwcij,ijcf->nhwf", windows, kernel),
    ),
    "pool": (
        f"pooling_nhwc_max {STEPS} OPERANDS",
        [image, a[:2, :2].copy()],
        windows.max((4, 5)).clip(0),
    ),
    "abs": ("abs OPERANDS", [a], abs(a)),
    "map": ("map { arith.mulf } OPERANDS", [a, a], a * a),
    "reduce": ("reduce { arith.addf } OPERANDS dimensions = [0]", [a], a.sum(0)),
    "transpose": (
        "transpose OPERANDS permutation = [2, 0, 3, 1]",
        [image],
        image.transpose(2, 0, 3, 1),
    ),
    "broadcast": ("broadcast OPERANDS dimensions = [1]", [v], np.stack([v, v], 1)),
    "generic": (f"generic {INDEXED}", [v], np.outer(np.arange(3, dtype=np.float32), v)),
}


def function(name, op, inputs, output):
    types = [f"memref<{'?x' * each.ndim}f32>" for each in [*inputs, output]]
    names = [f"%a{number}" for number in range(len(types))]
    operands = (
        f"ins({', '.join(names[:-1])} : {', '.join(types[:-1])}) outs({names[-1]} : {types[-1]})"
    )
    arguments = ", ".join(f"{n}: {t}" for n, t in zip(names, types, strict=True))
    return (
        f"func.func @{name}({arguments}) {{\nlinalg.{op.replace('OPERANDS', operands)}\nreturn\n}}"
    )


@functools.cache
def program(lowering):
    text = opt("\n".join(function(name, *each) for name, each in CASES.items()), lowering)
    assert "linalg." not in text and ("scf.parallel" in text) == ("parallel" in lowering)
    return pymlir.compile(text, target="cpu")


@pytest.mark.parametrize(
    "lowering", ["convert-linalg-to-loops", "convert-linalg-to-parallel-loops"]
)
@pytest.mark.parametrize("name", CASES)
def test_matches_numpy(lowering, name):
    _, inputs, expected = CASES[name]
    found = np.zeros(expected.shape, np.float32)
    getattr(program(lowering), name)(*inputs, found)
    np.testing.assert_array_equal(found, expected)
