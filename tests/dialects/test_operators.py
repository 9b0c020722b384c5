"""Python's operators on values, against Python's and NumPy's own."""

import operator
import random

import numpy as np
import pytest

import pymlir
from pymlir.dialects import affine, arith, builtin, func, memref, scf, vector
from pymlir.ir import MemRefType, TensorType, VectorType, f32, i1, i8, i32, index

INTEGER = "add sub mul floordiv mod and_ or_ xor lt le gt ge".split()
FLOAT = "add sub mul truediv lt le gt ge".split()


@pytest.mark.parametrize(("type", "dtype", "names"), [(i32, "i4", INTEGER), (f32, "f4", FLOAT)])
def test_arithmetic_is_pythons(type, dtype, names):
    functions = [getattr(operator, name) for name in names]
    functions += [lambda a, b, f=f: f(7, b) for f in functions]
    functions += [lambda a, b: -a, lambda a, b: np.int64(3) * a]
    if type is i32:
        functions += [lambda a, b: ~a, lambda a, b: a >> 1, lambda a, b: a << 2]
    types = MemRefType([6, 2], type), MemRefType([6, len(functions)], type)
    with builtin.Module() as module, func.define("f", *types) as (pairs, out):
        with scf.loop(0, 6) as n:
            for column, function in enumerate(functions):
                result = function(pairs[n, 0], pairs[n, -1])
                if result.type is i1:
                    result = arith.Select(result, arith.Constant(1, type), arith.Constant(0, type))
                out[n, column] = result
    pairs = np.array([[7, 2], [-7, 2], [7, -2], [-7, -2], [3, 3], [0, 8]], dtype)
    out = np.zeros((6, len(functions)), dtype)
    pymlir.compile(module).f(pairs, out)
    np.testing.assert_array_equal(out, [[f(a, b) for f in functions] for a, b in pairs])


def random_entry(rng):
    if rng.random() < 0.3:
        return rng.randrange(-5, 5)
    ends = [rng.choice([None, rng.randrange(-8, 8)]) for _ in range(2)]
    return slice(*ends, rng.choice([None, None, 2, -1, -2]))


def test_slices_are_numpys():
    rng, whole = random.Random(0), np.arange(210, dtype=np.int32).reshape(5, 6, 7)
    keys = [(random_entry(rng), ..., random_entry(rng)) for _ in range(12)]
    keys += [(random_entry(rng), random_entry(rng)) for _ in range(12)]
    keys = [key for key in keys if whole[key].size]
    types = [MemRefType(each.shape, i32) for each in [whole, *[whole[key] for key in keys]]]
    with builtin.Module() as module, func.define("f", *types) as (source, *parts):
        for key, part in zip(keys, parts, strict=True):
            part[...] = source[key]
    parts = [np.zeros(whole[key].shape, np.int32) for key in keys]
    pymlir.compile(module).f(whole, *parts)
    for key, part in zip(keys, parts, strict=True):
        np.testing.assert_array_equal(part, whole[key], str(key))


def test_slices_between_values_have_the_size_that_can_be_told():
    rows = MemRefType([None, 8], i32)
    with builtin.Module() as module, func.define("f", rows, index, index) as (a, i, n):
        assert a[i * 2 : (i + 2) * 2, 1:3].type.shape == (4, 2)
        assert a[i * n : i * n + 5 : 2, i].type.shape == (3,)
        assert a[i:n].type.shape == (None, 8)
        a[i : i + 2, :4] = 1
        a[i:n:2, 7] = 2
        a[-1] = 3
        a[n:i] = 4
        a[i::-1, 5] = a[0, 0] + 5
    found, a, i, n = np.zeros((9, 8), np.int32), np.zeros((9, 8), np.int32), 2, 7
    pymlir.compile(module).f(found, i, n)
    a[i : i + 2, :4], a[i:n:2, 7], a[-1], a[i::-1, 5] = 1, 2, 3, 5
    np.testing.assert_array_equal(found, a)


def test_tensors_and_vectors_are_indexed_too():
    with builtin.Module() as module, func.define("f", TensorType([4, 6], f32), index) as (t, i):
        lanes = arith.Constant(np.float32([1, 2]), VectorType([2], f32)) * 3
        func.Return([t[i, 1::2] * 2, t[-1, i] + lanes[1]])
    t = np.arange(24, dtype=np.float32).reshape(4, 6)
    row, number = pymlir.compile(module).f(t, 2)
    assert list(row) == list(t[2, 1::2] * 2) and number == t[-1, 2] + 6


def test_an_affine_loop_may_be_bounded_by_outer_ones():
    with builtin.Module() as module, func.define("f", MemRefType([None], i32)) as (a,):
        with affine.loop(0, memref.Dim(a, 0) // 4) as i, affine.loop(4 * i + 1, i * 4 + 4, 2) as j:
            a[j] += 1
    a = np.zeros(10, np.int32)
    pymlir.compile(module).f(a)
    assert list(a) == [0, 1, 0, 1, 0, 1, 0, 1, 0, 0]


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda a, x, n: x + n, "expected 'f32', but got 'i8'"),
        (lambda a, x, n: n + 0.5, "0.5 is not a number of type 'i8'"),
        (lambda a, x, n: n + 300, "300 is not a number of type 'i8'"),
        (lambda a, x, n: n / 2, "use '//'"),
        (lambda a, x, n: a + 1, "needs numbers"),
        (lambda a, x, n: a[4], "index 4 is out of bounds"),
        (lambda a, x, n: a[0, 0], "2 indices are too many"),
        (lambda a, x, n: a[x], "expected 'index', but got 'f32'"),
        (lambda a, x, n: a[::n], "step must be a constant"),
        (lambda a, x, n: x[0], "cannot be indexed"),
    ],
)
def test_a_mistake_is_reported_at_its_line(mistake, message):
    with builtin.Module(), func.define("f", MemRefType([4], f32), f32, i8) as arguments:
        with pytest.raises(pymlir.MLIRError, match=message) as caught:
            mistake(*arguments)
    position = caught.value.diagnostic.position
    assert (position.file, position.line) == (__file__, mistake.__code__.co_firstlineno)


def test_values_stay_plain_objects():
    with builtin.Module(), func.define("f", index, index) as (a, b):
        with pytest.raises(TypeError, match="no value until the program runs"):
            max(a, b)
    assert a != b and {a: 1}[a] == 1
    for misuse in (lambda: a + 1, lambda: list(a), lambda: range(a)):
        with pytest.raises(TypeError):
            misuse()


def test_equality_in_a_builder_is_of_what_values_hold():
    types = index, index, f32, MemRefType([4], f32)
    with builtin.Module() as module, func.define("f", *types) as (i, j, x, a):
        for place, holds in enumerate([i == j, i != j, x != x, i == np.int64(2)]):
            with scf.when(holds):
                a[place] = 1
        row = vector.Broadcast(x, type=VectorType([4], f32))
        for condition in (i == j, row < 0):
            with pytest.raises(TypeError, match="no value until the program runs"):
                bool(condition)
        assert j not in [i, x] and [i, j].index(j) == 1 and i == i and a != i
    f = pymlir.compile(module).f
    for given, expected in [((2, 2, 0.0), [1, 0, 0, 1]), ((1, 2, np.nan), [0, 1, 1, 0])]:
        f(*given, found := np.zeros(4, np.float32))
        assert found.tolist() == expected
