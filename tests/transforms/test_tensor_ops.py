"""Each tensor and linalg op that is not one loop nest, run against NumPy."""

import numpy as np
import pytest

import pymlir
from pymlir.dialects import arith, memref
from pymlir.ods import (
    Bufferizable,
    Dialect,
    OpValue,
    Pure,
    SameOperandsAndResultType,
    TensorUse,
    operand,
    result,
)

X = np.arange(24, dtype=np.float32).reshape(4, 6) / 7


def run(signature, body, *arrays):
    constants = "".join(f"%c{n} = arith.constant {n} : index\n" for n in range(5))
    text = f"""func.func @f{signature} {{ {constants} %zero = arith.constant 0.0 : f32
      {body}
      return %r : {signature.rpartition("-> ")[2]} }}"""
    return pymlir.compile(pymlir.parse(text)).f(*arrays)


def softmax(x, axis):
    powers = np.exp(x - x.max(axis, keepdims=True))
    return powers / powers.sum(axis, keepdims=True)


PACKED = np.pad(X, [(0, 2), (0, 2)]).reshape(2, 3, 2, 4).transpose(2, 0, 3, 1)
TILING = "outer_dims_perm = [1, 0] inner_dims_pos = [1, 0] inner_tiles = [4, 3]"
CASES = {
    "pad": (
        "?x?",
        """%r = tensor.pad %x low[1, %c2] high[0, 3] { ^bb0(%i: index, %j: index):
          %n = arith.index_cast %j : index to i32
          %v = arith.sitofp %n : i32 to f32
          tensor.yield %v : f32 } : $X to $R""",
        np.where(np.pad(np.ones_like(X), [(1, 0), (2, 3)]), np.pad(X, [(1, 0), (2, 3)]), range(11)),
    ),
    "concat and splat": (
        "?x?",
        """%s = tensor.splat %zero[%c4] : tensor<?x2xf32>
        %r = tensor.concat dim(1) %x, %s, %x : ($X, tensor<?x2xf32>, $X) -> $R""",
        np.hstack([X, np.zeros((4, 2)), X]),
    ),
    "reshape of a slice": (
        "?x?",
        """%s = tensor.extract_slice %x[0, 1] [4, 3] [1, 2] : $X to tensor<4x3xf32>
        %shape = tensor.from_elements %c3, %c4 : tensor<2xindex>
        %r = tensor.reshape %s(%shape) : (tensor<4x3xf32>, tensor<2xindex>) -> $R""",
        X[:, 1::2].reshape(3, 4),
    ),
    "collapse of a slice": (
        "12",
        """%s = tensor.extract_slice %x[0, 1] [4, 3] [1, 1] : $X to tensor<4x3xf32>
        %r = tensor.collapse_shape %s [[0, 1]] : tensor<4x3xf32> into $R""",
        X[:, 1:4].ravel(),
    ),
    "gather": (
        "2x?",
        """%at = arith.constant dense<[[3], [0]]> : tensor<2x1xi64>
        %r = tensor.gather %x[%at] gather_dims([1]) : ($X, tensor<2x1xi64>) -> $R""",
        X[:, [3, 0]].T,
    ),
    "scatter": (
        "?x?",
        """%at = arith.constant dense<[[3], [0]]> : tensor<2x1xi64>
        %six = tensor.dim %x, %c1 : $X
        %rows = tensor.splat %zero[%six] : tensor<2x1x?xf32>
        %r = tensor.scatter %rows into %x[%at] scatter_dims([0]) unique
          : (tensor<2x1x?xf32>, $X, tensor<2x1xi64>) -> $R""",
        X * [[0], [1], [1], [0]],
    ),
    "bitcast": (
        "?x?",
        """%bits = tensor.bitcast %x : $X to tensor<?x?xui32>
        %signless = tensor.bitcast %bits : tensor<?x?xui32> to tensor<?x?xi32>
        %half = arith.addi %signless, %signless : tensor<?x?xi32>
        %r = tensor.bitcast %half : tensor<?x?xi32> to $R""",
        (X.view(np.int32) * 2).view(np.float32),
    ),
    "softmax": (
        "?x?",
        "%r = linalg.softmax dimension(0) ins(%x : $X) outs(%x : $X) -> $R",
        softmax(X, 0),
    ),
    "pack": (
        "?x?x4x3",
        f"""%e = tensor.empty(%c2, %c2) : $R
        %r = linalg.pack %x padding_value(%zero : f32) {TILING} into %e : $X -> $R""",
        PACKED,
    ),
    "unpack": (
        "?x?",
        f"""%e = tensor.empty() : tensor<2x2x4x3xf32>
        %p = linalg.pack %x padding_value(%zero : f32) {TILING} into %e : $X -> tensor<2x2x4x3xf32>
        %n = arith.negf %p : tensor<2x2x4x3xf32>
        %r = linalg.unpack %n {TILING} into %x : tensor<2x2x4x3xf32> -> $X""",
        -X,
    ),
    "vector transfers": (
        "?x?",
        """%v = vector.transfer_read %x[%c0, %c0], %zero : $X, vector<6xf32>
        %r = vector.transfer_write %v, %x[%c3, %c0] : vector<6xf32>, $X""",
        X[[0, 1, 2, 0]],
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_op(name):
    shape, body, wanted = CASES[name]
    source, result = "tensor<?x?xf32>", f"tensor<{shape}xf32>"
    body = body.replace("$X", source).replace("$R", result)
    np.testing.assert_allclose(run(f"(%x: {source}) -> {result}", body, X), wanted, rtol=1e-6)


def test_softmax_on_memrefs():
    found = X.copy()
    text = """func.func @f(%x: memref<4x6xf32>) {
      linalg.softmax dimension(1) ins(%x : memref<4x6xf32>) outs(%x : memref<4x6xf32>)
      return }"""
    pymlir.compile(pymlir.parse(text)).f(found)
    np.testing.assert_allclose(found, softmax(X, 1), rtol=1e-6)


@pytest.mark.parametrize(("tile", "size"), [(2, 3), (4, 3), (2, 5)])
def test_winograd_steps_make_a_convolution(tile, size):
    side, wide, fmr = 2 * tile + size - 1, tile + size - 1, f"fmr(F_{tile}_{size})"
    random = np.random.default_rng(0)
    image, filter = random.normal(size=(1, side, side, 1)), random.normal(size=(1, size, size, 1))
    x, w, r = (f"tensor<1x{n}x{n}x1xf64>" for n in (side, size, 2 * tile))
    u, v = f"tensor<{wide}x{wide}x1x1xf64>", f"tensor<{wide}x{wide}x2x2x1x1xf64>"
    maps = ", ".join(
        f"affine_map<(a, b, c, d, e, f) -> ({each})>" for each in ("a, b, e, f", "a, b, c, d, e, f")
    )
    kinds = ", ".join(['"parallel"'] * 6)
    body = f"""
    %eu = tensor.empty() : {u}
    %ev = tensor.empty() : {v}
    %start = arith.constant dense<1.0> : {r}
    %u = linalg.winograd_filter_transform {fmr} ins(%w : {w}) outs(%eu : {u}) -> {u}
    %v = linalg.winograd_input_transform {fmr} ins(%x : {x}) outs(%ev : {v}) -> {v}
    %m = linalg.generic {{indexing_maps = [{maps}], iterator_types = [{kinds}]}}
      ins(%u : {u}) outs(%v : {v}) {{ ^bb0(%a: f64, %b: f64):
        %p = arith.mulf %a, %b : f64
        linalg.yield %p : f64 }} -> {v}
    %r = linalg.winograd_output_transform {fmr} ins(%m : {v}) outs(%start : {r}) -> {r}"""
    windows = np.lib.stride_tricks.sliding_window_view(image[0, ..., 0], (size, size))
    found = run(f"(%x: {x}, %w: {w}) -> {r}", body, image, filter)
    np.testing.assert_allclose(
        found[0, ..., 0], 1 + np.tensordot(windows, filter[0, ..., 0]), atol=1e-12
    )


Dialect("corner")


class Clear(OpValue, Bufferizable, name="corner.clear"):
    """Zeroes the first element of a matrix."""

    traits = [Pure, SameOperandsAndResultType]
    format = "$input attr-dict `:` type($input)"

    input = operand()
    output = result()

    def tensor_use(self, number):
        return TensorUse(writes=True, result=0)

    def bufferize(self, operands, allocate):
        origin = [arith.Constant(0, pymlir.ir.index)] * 2
        memref.Store(arith.Constant(0.0, pymlir.ir.f32), operands[0], origin)
        return operands


def test_a_users_op_joins_through_the_interface():
    type, given = "tensor<4x6xf32>", X + 1
    body = f"%c = corner.clear %x : {type}\n%r = arith.subf %x, %c : {type}"
    np.testing.assert_array_equal(run(f"(%x: {type}) -> {type}", body, given), X == 0)
    assert given[0, 0] == 1
