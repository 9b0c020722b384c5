"""Canonical forms that join vector, tensor and linalg ops: they match upstream's, and NumPy."""

# ruff: noqa: E501

import numpy as np
import pytest

import pymlir
from tests.support import opt, same_as_upstream

T, V = "tensor<4x6xf32>", "vector<4x2xf32>"
READ = f"%v = vector.transfer_read %a[%c0, %c1], %zero {{in_bounds = [true, true]}} : {T}, {V}\n"
WRITE = f"%w = vector.transfer_write %v, %b[%c0, %c0] {{in_bounds = [true, true]}} : {V}, {T}\n"
PAD = "{ ^bb0(%i: index, %j: index): tensor.yield %one : f32 }"


def stored(shape):
    """Makes the result of the vector %s."""
    type, origin = "x".join(map(str, shape)) + "xf32", ", ".join(["%c0"] * len(shape))
    return f"""%e = tensor.empty() : tensor<{type}>
    %r = vector.transfer_write %s, %e[{origin}] : vector<{type}>, tensor<{type}>"""


def placed(whole, where, part):
    whole = whole.copy()
    whole[where] = part
    return whole


# Each is a body, the op that it should lose, and its result from %a and %b, with %n = 3.
CASES = {
    "a read that broadcasts and transposes a write": (
        READ + WRITE
        + f"%s = vector.transfer_read %w[%c0, %c0], %zero {{in_bounds = [true, true, true], permutation_map = affine_map<(i, j) -> (j, 0, i)>}} : {T}, vector<2x3x4xf32>\n"
        + stored([2, 3, 4]),
        "permutation_map",
        lambda a, b: np.broadcast_to(a[:, 1:3].T[:, None], (2, 3, 4)),
    ),
    "a write that reaches a slice through a tensor": (
        READ + f"""%e = tensor.empty() : tensor<4x2xf32>
        %w = vector.transfer_write %v, %e[%c0, %c0] {{in_bounds = [true, true]}} : {V}, tensor<4x2xf32>
        %p = tensor.extract_slice %w[0, 0] [%n, 2] [1, 1] : tensor<4x2xf32> to tensor<?x2xf32>
        %r = tensor.insert_slice %p into %b[0, %n] [%n, 2] [1, 1] : tensor<?x2xf32> into {T}""",
        "tensor.empty",
        lambda a, b: placed(b, np.s_[:3, 3:5], a[:3, 1:3]),
    ),
    "the elements of one row": (
        READ + f"""%x = vector.extract %v[2, 0] : f32 from {V}
        %y = vector.extract %v[2, 1] : f32 from {V}
        %s = vector.from_elements %x, %y : vector<2x1xf32>\n""" + stored([2, 1]),
        "from_elements",
        lambda a, b: a[2, 1:3, None],
    ),
    "the elements of a broadcast": (
        READ + f"""%w = vector.broadcast %v : {V} to vector<2x4x2xf32>
        %x:16 = vector.to_elements %w : vector<2x4x2xf32>
        %s = vector.from_elements %x#13, %x#2 : vector<2xf32>\n""" + stored([2]),
        "vector.broadcast",
        lambda a, b: a[[2, 1], [2, 1]],
    ),
    "a step that is always below a bound": (
        f"""%step = vector.step : vector<4xindex>
        %last = arith.constant dense<3> : vector<4xindex>
        %m = arith.cmpi ule, %step, %last : vector<4xindex>
        %s = vector.transfer_read %a[%c1, %c0], %zero, %m : {T}, vector<4xf32>\n""" + stored([4]),
        "vector.step",
        lambda a, b: a[1, :4],
    ),
    "padded tiles of padded tiles": (
        f"""%x = tensor.extract_slice %a[1, 0] [%n, 6] [1, 1] : {T} to tensor<?x6xf32>
        %h = arith.subi %n, %c1 : index
        %p = tensor.pad %x low[0, 0] high[%h, 0] {PAD} : tensor<?x6xf32> to tensor<5x6xf32>
        %y = tensor.extract_slice %p[0, 2] [5, %n] [1, 1] : tensor<5x6xf32> to tensor<5x?xf32>
        %r = tensor.pad %y low[0, 0] high[0, %h] {PAD} : tensor<5x?xf32> to tensor<5x5xf32>""",
        "tensor<5x6xf32>",
        lambda a, b: np.pad(a[1:, 2:5], [(0, 2), (0, 2)], constant_values=1),
    ),
    "padding that is put into a fill": (
        f"""%e = tensor.empty() : tensor<12x9xf32>
        %f = linalg.fill ins(%one : f32) outs(%e : tensor<12x9xf32>) -> tensor<12x9xf32>
        %g = tensor.insert_slice %b into %f[0, 0] [4, 6] [1, 1] : {T} into tensor<12x9xf32>
        %p = tensor.pad %a low[1, 2] high[1, 0] {PAD} : {T} to tensor<6x8xf32>
        %r = tensor.insert_slice %p into %g[4, 1] [6, 8] [1, 1] : tensor<6x8xf32> into tensor<12x9xf32>""",
        "tensor.pad",
        lambda a, b: placed(placed(np.ones((12, 9)), np.s_[:4, :6], b), np.s_[5:9, 3:], a),
    ),
}  # fmt: skip
A, B = np.arange(2, 50, dtype=np.float32).reshape(2, 4, 6)


def program(body, shape):
    type = f"tensor<{'x'.join(map(str, shape))}xf32>"
    return f"""func.func @f(%a: {T}, %b: {T}, %n: index) -> {type} {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %zero = arith.constant 0.0 : f32
      %one = arith.constant 1.0 : f32
      {body}
      return %r : {type}
    }}"""


def test_the_forms_are_upstreams_and_keep_their_results():
    expected = [result(A, B) for _, _, result in CASES.values()]
    functions = []
    for number, (body, lost, _) in enumerate(CASES.values()):
        functions.append(program(body, expected[number].shape).replace("@f", f"@f{number}"))
        assert lost not in opt(functions[-1], "canonicalize")
    text = "\n".join(functions)
    compiled = pymlir.compile(opt(text, "canonicalize"))
    for number, name in enumerate(CASES):
        found = getattr(compiled, f"f{number}")(A, B, 3)
        np.testing.assert_array_equal(found, expected[number], name)
    same_as_upstream(text, "canonicalize")


@pytest.mark.parametrize(("bound", "total"), [(0, 10), (1, 17)])
def test_a_masked_reduction_of_one_element_keeps_its_accumulator(bound, total):
    """Where the mask is off, mlir-opt 22 gives the element instead."""
    text = """func.func @f(%x: f32, %acc: f32, %n: index) -> f32 {
      %v = vector.broadcast %x : f32 to vector<1x1xf32>
      %m = vector.create_mask %n, %n : vector<1x1xi1>
      %r = vector.mask %m { vector.multi_reduction <add>, %v, %acc [0, 1] : vector<1x1xf32> to f32 } : vector<1x1xi1> -> f32
      return %r : f32
    }"""
    assert "multi_reduction" not in (simpler := opt(text, "canonicalize"))
    assert pymlir.compile(simpler).f(7.0, 10.0, bound) == total


def test_a_constant_whose_attribute_has_another_type_is_not_folded_in():
    text = """func.func @f() -> vector<2xi64> {
      %one = llvm.mlir.constant(1 : index) : i64
      %two = arith.constant 2 : i64
      %v = vector.from_elements %one, %two : vector<2xi64>
      return %v : vector<2xi64>
    }"""
    assert "vector.from_elements" in opt(text, "canonicalize")


def test_a_view_is_folded_into_a_transfer_under_a_mask():
    view = "memref<?xf32, strided<[1], offset: ?>>"
    text = f"""func.func @f(%m: memref<8xf32>, %n: index, %zero: f32) -> f32 {{
      %w = memref.subview %m[%n] [%n] [1] : memref<8xf32> to {view}
      %one = arith.constant 1 : index
      %k = vector.create_mask %one : vector<2xi1>
      %v = vector.mask %k {{ vector.transfer_read %w[%one], %zero {{in_bounds = [true]}} : {view}, vector<2xf32> }} : vector<2xi1> -> vector<2xf32>
      %r = vector.reduction <add>, %v : vector<2xf32> into f32
      return %r : f32
    }}"""
    assert "subview" not in (folded := opt(text, "fold-memref-alias-ops"))
    assert pymlir.compile(folded).f(np.arange(8, dtype=np.float32), 3, 0.0) == 4


def test_like_blocks_stay_apart_if_lanes_meet_in_them():
    text = """func.func @f(%flag: i1) {
      cf.cond_br %flag, ^a, ^b
    ^a:
      gpu.barrier
      return
    ^b:
      gpu.barrier
      return
    }"""
    assert opt(text, "canonicalize{region-simplify=aggressive}").count("gpu.barrier") == 2
