"""What torch-mlir writes for attention, scans, scatters and embeddings, against NumPy."""

import os

import numpy as np
import pytest

import pymlir
from pymlir.chips import find_chip
from pymlir.driver import flow
from pymlir.driver.options import Options
from pymlir.ir.diagnostics import handle_diagnostics

TARGET = os.environ.get("PYMLIR_TARGET", "cpu")
ADD = "{ ^bb0(%a: f32, %b: f32): %c = arith.addf %a, %b : f32 tm_tensor.yield %c : f32 }"
M, V = "tensor<?x3xf32>", "tensor<3xf32>"
SCATTER = f"""
func.func @f(%x: {M}, %at: tensor<4x1xi32>, %new: tensor<4x3xf32>) -> {M} {{
  %r = tm_tensor.scatter {{dimension_map = array<i64: 0>}} unique_indices(false)
    ins(%new, %at : tensor<4x3xf32>, tensor<4x1xi32>) outs(%x : {M}) {ADD} -> {M}
  return %r : {M}
}}"""
EMBEDDING = """
func.func @f(%table: tensor<9x3xf32>, %ids: tensor<4xi64>) -> tensor<4x3xf32> {
  %c0 = arith.constant 0 : index
  %c9 = arith.constant 9 : index
  %e = tensor.empty() : tensor<4x3xf32>
  %r = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i)>, affine_map<(i, j) -> (i, j)>],
      iterator_types = ["parallel", "parallel"]} ins(%ids : tensor<4xi64>) outs(%e : tensor<4x3xf32>) {
  ^bb0(%id: i64, %out: f32):
    %row = arith.index_cast %id : i64 to index
    %below = arith.cmpi slt, %row, %c9 : index
    cf.assert %below, "too large"
    %above = arith.cmpi sge, %row, %c0 : index
    cf.assert %above, "negative"
    %j = linalg.index 1 : index
    %v = tensor.extract %table[%row, %j] : tensor<9x3xf32>
    linalg.yield %v : f32
  } -> tensor<4x3xf32>
  return %r : tensor<4x3xf32>
}"""
X = np.arange(27, dtype=np.float32).reshape(9, 3)


@pytest.mark.parametrize("inclusive", [True, False])
def test_scan(inclusive):
    text = f"""func.func @f(%x: {M}, %start: {V}) -> ({M}, {V}) {{
      %r:2 = tm_tensor.scan dimension(0) inclusive({str(inclusive).lower()})
        ins(%x : {M}) outs(%x, %start : {M}, {V}) {ADD} -> {M}, {V}
      return %r#0, %r#1 : {M}, {V}
    }}"""
    totals, last = pymlir.compile(text, TARGET).f(X, X[1])
    expected = (X if inclusive else np.r_[X[1:2], X[:-1]]).cumsum(0)
    assert (totals == expected).all() and (last == expected[-1]).all()


@pytest.mark.parametrize("passes", ["", "tm-tensor-to-linalg{for-gpu}"])
def test_scatter(passes):
    f = pymlir.compile(pymlir.parse(SCATTER).run(passes), TARGET).f
    at, expected = np.array([[8], [0], [8], [3]], np.int32), X.copy()
    np.add.at(expected, at[:, 0], X[:4])
    assert (f(X, at, X[:4]) == expected).all()
    with pytest.raises(pymlir.MLIRError, match="out of range"):
        f(X[:8], at, X[:4])


def test_an_op_that_asserts_is_still_a_kernel():
    f = pymlir.compile(EMBEDDING, TARGET).f
    assert (f(X, ids := np.array([8, 0, 3, 3])) == X[ids]).all()
    for wrong, message in (9, ":11:5: error: too large"), (-(2**40), ":13:5: error: negative"):
        with pytest.raises(pymlir.MLIRError, match=message):
            f(X, np.array([1, 2, wrong, 3]))
    with handle_diagnostics((remarks := []).append):
        flow.outline_kernels(pymlir.parse(EMBEDDING), Options(find_chip("sm_90"), verbose=True))
    assert remarks and not [each for each in remarks if "stays on the host" in each.message]


ATTENTION = """
func.func @f(%q: {Q}, %k: {K}, %v: {K}, %mask: {M}) -> {Q} {{
  %r = tm_tensor.attention ins(%q, %k, %v, %mask : {Q}, {K}, {K}, {M}) outs(%q : {Q}) -> {Q}
  return %r : {Q}
}}"""


def attention(mask):
    return ATTENTION.format(Q="tensor<2x5x16xf16>", K="tensor<2x7x16xf16>", M=f"tensor<{mask}>")


@pytest.mark.parametrize("is_boolean", [True, False])
def test_attention_gives_zeros_for_a_masked_row(is_boolean):
    random, kept = np.random.default_rng(0), np.tri(5, 7, -1, bool)[None]
    q, k, v = [random.normal(size=(2, n, 16)).astype("f2") for n in (5, 7, 7)]
    added = np.where(kept, 0 if is_boolean else random.normal(size=kept.shape), -np.inf)
    text, added = attention("1x5x7x" + ("i1" if is_boolean else "f16")), added.astype("f2")
    found = pymlir.compile(text, TARGET).f(q, k, v, kept if is_boolean else added)
    powers = np.exp(q.astype(float) @ k.swapaxes(1, 2) / 4 + added)
    assert np.allclose(found, powers @ v / powers.sum(2)[..., None].clip(1e-9), atol=3e-3)

    module = pymlir.parse(text)
    flow.outline_kernels(module, Options(chip=find_chip("sm_90a")))
    assert str(module).count("gpu.launch_func") == 1


@pytest.mark.parametrize("mask", ["2x5x6xi1", "5x7xi1", "2x5x7xi32"])
def test_attention_refuses_a_mask_that_does_not_fit(mask):
    with pytest.raises(pymlir.MLIRError, match="do not fit|needs a mask"):
        pymlir.parse(attention(mask))
