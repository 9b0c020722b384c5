"""Vector ops, compiled and run, against NumPy."""

import functools
import re

import numpy as np
import pytest

import pymlir
from tests.support import opt, refused, upstream_opt

pytest.importorskip("llvmlite")

rng = np.random.default_rng(4)
NAMES = {"float32": "f32", "int32": "i32", "int8": "i8", "int64": "i64"}


def floats(*shape):
    return rng.integers(-9, 10, shape).astype(np.float32)


def ints(*shape):
    return rng.integers(-9, 10, shape).astype(np.int32)


def shape_text(array):
    return "".join(f"{size}x" for size in array.shape) + NAMES[array.dtype.name]


def expand(text, arrays):
    """`$a` is the vector type of the array `a`, and `&a` its memref type."""
    kinds = {"$": "vector", "&": "memref"}
    text = re.sub(r"([$&])([a-z])\b", lambda m: f"{kinds[m[1]]}<{shape_text(arrays[m[2]])}>", text)
    return text.replace("{map", "{permutation_map = affine_map")


def case(body, r, **arrays):
    """`body` computes `%r` from vectors `%a`..., or writes `%R`; `%A`... are their memrefs."""
    arrays = {**arrays, "r": np.ascontiguousarray(r).reshape(np.shape(r))}
    lines = [f"%c{n} = arith.constant {n} : index" for n in range(5)]
    lines.append("%pad = arith.constant 77.0 : f32")
    for name, array in arrays.items():
        if name != "r" and re.search(rf"%{name}\b", body):
            zeros = ", ".join(["%c0"] * array.ndim)
            row = f"%{name.upper()}[{zeros}] : &{name}, ${name}"
            lines.append(f"%{name} = vector.load {row}")
    lines.append(body)
    if re.search(r"%r\b", body):
        lines.append(f"vector.store %r, %R[{', '.join(['%c0'] * arrays['r'].ndim)}] : &r, $r")
    arguments = ", ".join(f"%{name.upper()}: &{name}" for name in arrays)
    # The indices %one and %two are arguments, so that nothing folds them.
    text = f"({arguments}, %one: index, %two: index) {{\n" + "\n".join(lines) + "\nreturn\n}"
    return expand(text, arrays), arrays


def placed(whole, where, part):
    whole = whole.copy()
    whole[where] = part
    return whole


def padded(array, shape):
    return placed(np.full(shape, 77, np.float32), tuple(map(slice, array.shape)), array)


row, other, mat, cube, wide = floats(4), floats(4), floats(3, 4), floats(2, 3, 4), floats(4, 5)
acc, whole, counts = floats(3, 5), ints(3, 4), np.array([3, 0, 2, 1], np.int32)
box = np.arange(3)[:, None] < 2
box = box & (np.arange(4) < 1)
MASK = "%m = vector.create_mask %two, %one : vector<3x4xi1>\n"
ROW_MASK = "%m = vector.create_mask %two : vector<4xi1>\n"
SCALAR = "\n%r = vector.broadcast %s : f32 to $r"
TWO_D = 'iterator_types = ["parallel", "parallel", "reduction"]'


def contract(*subscripts, loops="m, n, k", kinds=TWO_D):
    maps = ", ".join(f"affine_map<({loops}) -> ({each})>" for each in subscripts)
    return f"vector.contract {{indexing_maps = [{maps}], {kinds}}}"


# fmt: off
CASES = {
    "broadcast": case("%r = vector.broadcast %a : $a to $r",
        np.broadcast_to(mat[:, :1], (2, 3, 4)), a=mat[:, :1].copy()),
    "transpose": case("%r = vector.transpose %a, [2, 0, 1] : $a to $r",
        cube.transpose(2, 0, 1), a=cube),
    "shape_cast": case("%r = vector.shape_cast %a : $a to $r", cube.reshape(4, 6), a=cube),
    "bitcast": case("%r = vector.bitcast %a : $a to $r", whole.view(np.int8), a=whole),
    "shuffle": case("%r = vector.shuffle %a, %b [5, 0, 3, 4, 3] : $a, $b",
        np.r_[row, other[:2]][[5, 0, 3, 4, 3]], a=row, b=other[:2]),
    "interleave": case("%r = vector.interleave %a, %b : $a -> $r",
        np.stack([mat, -mat], -1).reshape(3, 8), a=mat, b=-mat),
    "deinterleave": case("%e, %r = vector.deinterleave %a : $a -> $r", mat[:, 1::2], a=mat),
    "extract_slice": case("%r = vector.extract_strided_slice %a "
        "{offsets = [1, 1], sizes = [1, 2], strides = [1, 1]} : $a to $r", cube[1:, 1:], a=cube),
    "insert_slice": case("%r = vector.insert_strided_slice %b, %a "
        "{offsets = [1, 1, 1], strides = [1, 1]} : $b into $a",
        placed(cube, np.s_[1, 1:, 1:3], wide[:2, :2]), a=cube, b=wide[:2, :2].copy()),
    "dynamic_positions": case("%s = vector.extract %a[%one, %two, %one] : f32 from $a\n"
        "%r = vector.insert %s, %b[%two, %one] : f32 into $b",
        placed(mat, (2, 1), cube[1, 2, 1]), a=cube, b=mat),
    "elements": case("%e:4 = vector.to_elements %a : $a\n"
        "%r = vector.from_elements %e#3, %e#0, %e#0, %e#1 : $r",
        row[[3, 0, 0, 1]].reshape(2, 2), a=row),
    "zero_d": case("%s = vector.extract %a[] : f32 from $a" + SCALAR,
        np.full(3, 2, np.float32), a=np.array(2, np.float32)),
    "fma": case("%r = vector.fma %a, %a, %a : $a", mat * mat + mat, a=mat),
    "step": case("%s = vector.step : vector<5xindex>\n"
        "%r = arith.index_cast %s : vector<5xindex> to $r", np.arange(5, dtype=np.int32)),
    "masks": case(MASK + "%k = vector.constant_mask [3, 2] : vector<3x4xi1>\n"
        "%x = arith.xori %m, %k : vector<3x4xi1>\n%r = arith.extui %x : vector<3x4xi1> to $r",
        (box ^ (np.arange(4) < 2)).astype(np.int32)),
    "outer": case("%r = vector.outerproduct %a, %b, %c : $a, $b",
        np.outer(row[:3], wide[0]) + acc, a=row[:3], b=wide[0], c=acc),
    "matmul": case(f"%r = {contract('m, k', 'k, n', 'm, n')} %a, %b, %c : $a, $b into $c",
        mat @ wide + acc, a=mat, b=wide, c=acc),
    "transposed_mixed_matmul": case(
        f"%r = {contract('k, m', 'n, k', 'n, m')} %a, %b, %c : $a, $b into $c",
        (mat @ wide + acc).T.astype(np.int32), a=mat.T.astype(np.int8, "C"),
        b=wide.T.astype(np.int8, "C"), c=acc.T.astype(np.int32, "C")),
    "masked_matvec": case(MASK + "%r = vector.mask %m { "
        + contract("m, k", "k", "m", loops="m, k", kinds=TWO_D.replace('"parallel", ', "", 1))
        + " %a, %b, %c : $a, $b into $c } : vector<3x4xi1> -> $r",
        (mat * box) @ row + other[:3], a=mat, b=row, c=other[:3]),
    "dot": case("%s = " + contract("k", "k", "", loops="k", kinds='iterator_types = ["reduction"]')
        + " %a, %b, %pad : $a, $b into f32" + SCALAR, [row @ other + 77], a=row, b=other),
    "reduce_outer": case("%r = vector.multi_reduction <add>, %a, %b [0, 1] : $a to $r",
        cube.sum((0, 1)) + row, a=cube, b=row),
    "reduce_inner": case("%r = vector.multi_reduction <maximumf>, %a, %b [0, 2] : $a to $r",
        np.maximum(cube.max((0, 2)), row[:3]), a=cube, b=row[:3]),
    "masked_reduce": case(MASK + "%r = vector.mask %m { vector.multi_reduction <minsi>, %a, %b [1]"
        " : $a to $r } : vector<3x4xi1> -> $r",
        np.minimum(np.where(box, whole, 99).min(1), counts[:3]), a=whole, b=counts[:3]),
    "scan": case("%r, %t = vector.scan <add>, %a, %b {inclusive = false, reduction_dim = 1 : i64}"
        " : $a, $b", row[:3, None] + mat.cumsum(1) - mat, a=mat, b=row[:3]),
    "masked_load": case(ROW_MASK + "%r = vector.maskedload %A[%two], %m, %b"
        " : &a, vector<4xi1>, $b into $r", np.r_[row[2:], other[2:]], a=row, b=other),
    "masked_store": case(MASK + "vector.maskedstore %R[%c0, %c0], %m, %a : &r, vector<3x4xi1>, $a",
        mat * box, a=mat),
    "gather": case(ROW_MASK + "%r = vector.gather %A[%one, %c0] [%i], %m, %b"
        " : &a, $i, vector<4xi1>, $b into $r",
        np.r_[mat[1, counts[:2]], other[2:]], a=mat, b=other, i=counts),
    "scatter": case(ROW_MASK + "vector.scatter %R[%c0] [%i], %m, %a : &r, $i, vector<4xi1>, $a",
        placed(row * 0, counts[:2], row[:2]), a=row, i=counts),
    "compress_expand": case("%m = arith.constant dense<[false, true, false, true]> : vector<4xi1>\n"
        "%x = vector.expandload %A[%c0], %m, %b : &a, vector<4xi1>, $b into $b\n"
        "vector.compressstore %R[%one], %m, %x : &r, vector<4xi1>, $b",
        placed(row * 0, np.s_[1:3], row[:2]), a=row, b=other),
}
TRANSFERS = {
    "read_past_the_end": case("%r = vector.transfer_read %A[%one, %two], %pad : &a, $r",
        padded(mat[1:, 2:], (3, 4)), a=mat),
    "read_permuted": case("%r = vector.transfer_read %A[%c0, %one, %one], %pad "
        "{map<(a, b, c) -> (c, 0, a)>} : &a, $r",
        np.broadcast_to(padded(cube[:, 1, 1:].T, (4, 3))[:, None], (4, 2, 3)), a=cube),
    "read_column": case("%r = vector.transfer_read %A[%one, %two], %pad "
        "{map<(a, b) -> (a)>} : &a, $r", padded(mat[1:, 2], (4,)), a=mat),
    "read_masked_transposed": case(MASK + "%r = vector.transfer_read %A[%c0, %c0], %pad, %m "
        "{map<(a, b) -> (b, a)>} : &a, $r", np.where(box, mat, np.float32(77)).T, a=mat),
    "read_with_passthru": case(MASK + "%r = vector.mask %m, %b { vector.transfer_read %A[%c0, %c0], "
        "%pad {map<(a, b) -> (b, a)>} : &a, $r } : vector<3x4xi1> -> $r",
        np.where(box, mat, -mat).T, a=mat, b=-mat.T.copy()),
    "read_one_for_all": case("%r = vector.transfer_read %A[%one, %two], %pad "
        "{map<(a, b) -> (0)>} : &a, $r", np.full(4, mat[1, 2]), a=mat),
    "write_past_the_end": case("vector.transfer_write %a, %R[%c0, %one, %two] : $a, &r",
        placed(cube * 0, np.s_[0, 1:, 2:], mat[:2, :2]), a=mat),
    "write_transposed": case("vector.transfer_write %a, %R[%one, %one, %c0] "
        "{map<(a, b, c) -> (b, a)>} : $a, &r",
        placed(cube * 0, np.s_[1, 1:, 0], mat[:2, 0]), a=mat),
    "write_under_mask": case(MASK + "vector.mask %m { vector.transfer_write %a, %R[%c0, %c0]"
        " : $a, &r } : vector<3x4xi1>", mat * box, a=mat),
}
# fmt: on
for kind, function in {
    "add": np.add, "mul": np.multiply, "minsi": np.minimum, "maxsi": np.maximum,
    "and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor,
    "minui": lambda a, b: min(a, b, key=lambda n: int(n) % 2**32),
    "maxui": lambda a, b: max(a, b, key=lambda n: int(n) % 2**32),
}.items():  # fmt: skip
    CASES[f"masked_{kind}"] = case(
        ROW_MASK + "%z = vector.extract %a[3] : i32 from $a\n"
        f"%s = vector.mask %m {{ vector.reduction <{kind}>, %a, %z : $a into i32 }}"
        " : vector<4xi1> -> i32" + SCALAR.replace("f32", "i32"),
        [functools.reduce(function, whole[0, [0, 1, 3]])],
        a=whole[0],
    )
EVERY = CASES | TRANSFERS
PIPELINES = {
    "direct": "convert-vector-to-llvm",
    "loops": "convert-vector-to-scf",
    "unrolled": "convert-vector-to-scf{full-unroll}",
    "canonical": "canonicalize",
}


@functools.cache
def lowered(pipeline):
    cases = TRANSFERS if pipeline in ("loops", "unrolled") else EVERY
    text = "\n".join(f"func.func @{name}{text}" for name, (text, _) in cases.items())
    return opt(text, PIPELINES[pipeline])


@functools.cache
def program(pipeline):
    return pymlir.compile(lowered(pipeline), target="cpu")


@pytest.mark.parametrize(
    ("pipeline", "name"),
    [(each, name) for each in ("direct", "canonical") for name in EVERY]
    + [(each, name) for each in ("loops", "unrolled") for name in TRANSFERS],
)
def test_matches_numpy(pipeline, name):
    *inputs, expected = EVERY[name][1].values()
    found = np.zeros_like(expected)
    getattr(program(pipeline), name)(*inputs, found, 1, 2)
    np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("pipeline", PIPELINES)
def test_upstream_accepts_the_output(pipeline):
    upstream_opt(lowered(pipeline))


def test_nothing_of_the_dialect_is_left():
    assert not re.search(r"(?<![.\w])vector\.", lowered("direct"))


@pytest.mark.parametrize("pipeline", ["convert-vector-to-llvm", "convert-vector-to-scf"])
def test_print(pipeline, capfd):
    text = """func.func @main() {
      %v = arith.constant dense<[[1, -2], [3, 4]]> : vector<2x2xi8>
      %h = arith.constant dense<1.5> : vector<f32>
      vector.print %v : vector<2x2xi8>
      vector.print str "and "
      vector.print %h : vector<f32>
      return
    }"""
    pymlir.compile(opt(text, pipeline), target="cpu").main()
    assert capfd.readouterr().out == "( ( 1, -2 ), ( 3, 4 ) )\nand ( 1.5 )\n"


SCALABLE = """func.func @f(%m: memref<?xf32>, %i: index, %x: f32, %p: vector<4xf32>) -> f32 {
  %v = vector.transfer_read %m[%i], %x : memref<?xf32>, vector<[4]xf32>
  %b = vector.broadcast %v : vector<[4]xf32> to vector<2x[4]xf32>
  %e = vector.extract %b[1] : vector<[4]xf32> from vector<2x[4]xf32>
  %s = vector.scalable.insert %p, %e[0] : vector<4xf32> into vector<[4]xf32>
  %w = vector.interleave %s, %v : vector<[4]xf32> -> vector<[8]xf32>
  %even, %odd = vector.deinterleave %w : vector<[8]xf32> -> vector<[4]xf32>
  %q = vector.scalable.extract %odd[0] : vector<4xf32> from vector<[4]xf32>
  %r = vector.reduction <add>, %q : vector<4xf32> into f32
  return %r : f32
}"""


def test_scalable_rows_become_intrinsics():
    text = opt(SCALABLE, "convert-vector-to-llvm{reassociate-fp-reductions}")
    assert not re.search(r"(?<![.\w])vector\.", text)
    assert "llvm.intr.stepvector" in upstream_opt(text) and "reassoc" in text


def test_moving_scalable_lanes_is_refused():
    text = """func.func @f(%v: vector<2x[4]xf32>) {
      %0 = vector.shape_cast %v : vector<2x[4]xf32> to vector<[8]xf32>
      return
    }"""
    refused(text, "within a scalable dimension", "convert-vector-to-llvm")


def test_tensor_transfers_are_lowered_on_request():
    text = """func.func @f(%t: tensor<?x4xf32>, %i: index, %x: f32) -> tensor<?x4xf32> {
      %v = vector.transfer_read %t[%i, %i], %x : tensor<?x4xf32>, vector<2x4xf32>
      %w = arith.negf %v : vector<2x4xf32>
      %u = vector.transfer_write %w, %t[%i, %i] : vector<2x4xf32>, tensor<?x4xf32>
      return %u : tensor<?x4xf32>
    }"""
    assert "scf.for" not in opt(text, "convert-vector-to-scf")
    looped = upstream_opt(opt(text, "convert-vector-to-scf{lower-tensors}"))
    assert re.findall(r"transfer_\w+ .*vector<(\w+)>", looped) == ["4xf32", "4xf32"]
