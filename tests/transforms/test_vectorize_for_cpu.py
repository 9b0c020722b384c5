"""Structured ops on the CPU, against NumPy: any shape, strides, type and register file."""

import math
import os
import random

import numpy as np
import pytest
from ml_dtypes import bfloat16

import pymlir

DTYPES = {
    "f32": np.float32,
    "f64": np.float64,
    "f16": np.float16,
    "i32": np.int32,
    "bf16": bfloat16,
}
PRODUCTS = "ik,kj->ij ik,jk->ij ki,kj->ij ik,kj->ji bik,bkj->bij ikl,lkj->ij ijk,kl->ijl ik,kjl->ijl ik,k->i k,kj->j k,k-> ibk,bjk->jbi".split()
MAPS = "ij,ij->ij ij,j->ij ji,i->ij ijk,kji->ijk ijk,j->ik ij,ij->j ijk,ijk->j".split()


def generic(equation, shapes, element, body, dynamic=False, strided=False, fill=False):
    """@f applies `body`, of %x, %y and %acc, over the loops of an einsum."""
    *inputs, output = equation.replace("->", ",").split(",")
    loops = sorted(set("".join(inputs)))
    maps = [
        f"affine_map<({', '.join(loops)}) -> ({', '.join(each)})>" for each in (*inputs, output)
    ]
    kinds = ['"parallel"' if each in output else '"reduction"' for each in loops]
    types = [
        f"memref<{''.join('?x' if dynamic else f'{n}x' for n in shape)}{element}"
        + (f", strided<[{', '.join('?' * len(shape))}], offset: ?>>" if strided else ">")
        for shape in shapes
    ]
    a, b, c = types
    start = f"%one = arith.constant 1{'.0' * ('f' in element)} : {element}\n linalg.fill ins(%one : {element}) outs(%c : {c})"
    return f"""func.func @f(%a: {a}, %b: {b}, %c: {c}) {{
      {start * fill}
      linalg.generic {{indexing_maps = [{", ".join(maps)}], iterator_types = [{", ".join(kinds)}]}}
          ins(%a, %b : {a}, {b}) outs(%c : {c}) {{
      ^bb0(%x: {element}, %y: {element}, %acc: {element}):
        {body}
        linalg.yield %r : {element}
      }}
      return
    }}"""


def multiply_add(element):
    kind = "i" if element == "i32" else "f"
    return f"%p = arith.mul{kind} %x, %y : {element}\n %r = arith.add{kind} %acc, %p : {element}"


@pytest.mark.parametrize("seed", range(int(os.environ.get("PYMLIR_PROGRAMS", 19))))
def test_random_products_and_reductions(seed):
    pick, equation = random.Random(seed).choice, (PRODUCTS + MAPS)[seed % len(PRODUCTS + MAPS)]
    names = equation.replace("->", ",").split(",")
    loops = sorted(set("".join(names)))
    sizes = {each: pick([1, 3, 7, 16, 29, 40]) for each in loops} | {
        pick(loops): pick([0, 64, 130, 300, 517])
    }
    shapes = [[sizes[each] for each in name] for name in names]
    element, strided, fill = pick(["f32", *DTYPES]), pick([False] * 4 + [True]), pick([False, True])
    text = generic(
        equation, shapes, element, multiply_add(element), pick([False, True]), strided, fill
    )
    registers = pick(
        ["vector-bytes=64 registers=32", "vector-bytes=32", "vector-bytes=16 registers=32"]
    )
    module = pymlir.parse(text).run(
        f"linalg-vectorize-for-cpu{{{registers} cores={pick([1, 2, 7])}}}"
    )
    assert "linalg." not in str(module)
    generator = np.random.default_rng(seed)
    a, b, c = [
        np.asarray(generator.integers(-2, 3, shape)).astype(DTYPES[element]) for shape in shapes
    ]
    if strided:
        a, b, c = [np.flip(each.copy()) if each.ndim else each for each in (a, b, c)]
    wanted = np.einsum(equation, a.astype(float), b.astype(float)) + (
        1 if fill else c.astype(float)
    )
    pymlir.compile(module).f(a, b, c)
    np.testing.assert_array_equal(c.astype(float), wanted.astype(c.dtype).astype(float))


@pytest.mark.parametrize("equation, options", [("ik,kj->ij", "cores=3"), ("ik,jk->ij", "vector-bytes=64 registers=32")])  # fmt: skip
def test_one_dynamic_matmul_serves_short_and_tall_products(equation, options):
    text = generic(equation, [[1, 1]] * 3, "f32", multiply_add("f32"), dynamic=True)
    product = pymlir.compile(pymlir.parse(text).run(f"linalg-vectorize-for-cpu{{{options}}}")).f
    generator = np.random.default_rng(0)
    for m in (0, 1, 2, 4, 7, 12, 13, 400):
        for n, k in (
            (0, 3),
            (5, 0),
            (1, 300),
            (64, 9),
            (129, 8),
            (200, 17),
            (2100, 20),
            (140, 4200),
        ):
            a, b, c = [
                generator.integers(-2, 3, shape).astype(np.float32)
                for shape in ((m, k), (k, n), (m, n))
            ]
            wanted, b = a @ b + c, b if "kj" in equation else b.T.copy()
            b.flags.writeable = False
            product(a, b, c)
            np.testing.assert_array_equal(c, wanted)


@pytest.mark.parametrize("layout", ["nhwc_hwcf", "nchw_fchw"])
def test_a_convolution_gives_the_values_of_plain_loops(layout):
    order = [[0, 1, 2, 3]] * 2 if layout[1] == "h" else [[0, 3, 1, 2], [3, 2, 0, 1]]
    generator = np.random.default_rng(0)
    shapes = [((2, 23, 21, 40), order[0]), ((3, 3, 40, 20), order[1]), ((2, 10, 9, 20), order[0])]
    arrays = [
        generator.integers(-3, 4, shape).astype(np.float32).transpose(axes).copy()
        for shape, axes in shapes
    ]
    a, b, c = [f"memref<{'x'.join(map(str, each.shape))}xf32>" for each in arrays]
    text = f"""func.func @f(%a: {a}, %b: {b}, %c: {c}) {{
      linalg.conv_2d_{layout} {{strides = dense<2> : tensor<2xi64>, dilations = dense<2> : tensor<2xi64>}}
          ins(%a, %b : {a}, {b}) outs(%c : {c})
      return
    }}"""
    pymlir.compile(pymlir.parse(text).run("convert-linalg-to-loops")).f(
        *arrays[:2], wanted := arrays[2].copy()
    )
    pymlir.compile(text).f(*arrays)
    np.testing.assert_array_equal(arrays[2], wanted)


def test_a_long_sum_keeps_its_digits():
    text = generic("k,k->", [[1], [1], []], "f32", "%r = arith.addf %acc, %x : f32", dynamic=True)
    total, ones = pymlir.compile(text).f, np.ones(2**25, np.float32)
    total(ones, ones, found := np.zeros((), np.float32))
    assert found == 2**25
    ones *= 0.1
    total(ones, ones, found := np.zeros((), np.float32))
    assert found == np.float32(0.1) * 2**25


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("equation, sizes", [("k,k->", [700_001]), ("kj,kj->j", [9001, 70]), ("jk,jk->j", [3, 100_003]), ("kj,kj->j", [77, 4500])])  # fmt: skip
def test_long_reductions_give_the_same_bits_on_any_number_of_cores(equation, sizes, dynamic):
    a, b = np.random.default_rng(0).random((2, *sizes), np.float32)
    wanted = np.einsum(equation, a.astype(float), b.astype(float)) + 1
    text = generic(equation, [sizes, sizes, wanted.shape], "f32", multiply_add("f32"), dynamic)
    found = [np.ones(wanted.shape, np.float32) for _ in range(2)]
    for cores, each in zip((1, 5), found, strict=True):
        module = pymlir.parse(text).run(f"linalg-vectorize-for-cpu{{cores={cores}}}")
        pymlir.compile(module).f(a, b, each)
    np.testing.assert_array_equal(*found)
    np.testing.assert_allclose(found[0], wanted, rtol=3e-7)


def test_booleans_and_small_strides():
    program = pymlir.compile("""func.func @f(%x: memref<110xi32>, %on: memref<37xi1>, %out: memref<37xi1>) {
      linalg.generic {indexing_maps = [affine_map<(i) -> (3 * i + 1)>, affine_map<(i) -> (36 - i)>, affine_map<(i) -> (i)>, affine_map<(i) -> (i)>], iterator_types = ["parallel"]}
          ins(%x, %x, %on : memref<110xi32>, memref<110xi32>, memref<37xi1>) outs(%out : memref<37xi1>) {
      ^bb0(%third: i32, %back: i32, %flip: i1, %old: i1):
        %less = arith.cmpi slt, %third, %back : i32
        %r = arith.xori %less, %flip : i1
        linalg.yield %r : i1
      }
      return
    }""")
    x = np.random.default_rng(0).integers(0, 99, 110, np.int32)
    (on := x[:37] % 2 == 0).flags.writeable = False
    program.f(x, on, (out := np.ones(40, bool))[:37])
    assert out.view(np.uint8).tolist() == [*((x[1::3] < x[36::-1]) ^ on), 1, 1, 1]


@pytest.mark.parametrize("seed", range(int(os.environ.get("PYMLIR_PROGRAMS", 2))))
def test_complex_numbers(seed):
    pick, generator = random.Random(seed).choice, np.random.default_rng(seed)
    equation = [*MAPS, *PRODUCTS][5 * seed % len(MAPS + PRODUCTS)]
    names = equation.replace("->", ",").split(",")
    sizes = {each: pick([3, 8, 21, 70]) for each in sorted(set("".join(names)))}
    shapes = [[sizes[each] for each in name] for name in names]
    (part, dtype), strided = pick([("f32", "c8"), ("f64", "c16")]), seed % 4 == 1
    body = f"""%p = complex.mul %x, %y : complex<{part}>
      %unit = complex.constant [0.0 : {part}, 1.0 : {part}] : complex<{part}>
      %same = complex.eq %x, %y : complex<{part}>
      %q = arith.select %same, %unit, %p : complex<{part}>
      %r = complex.add %acc, %q : complex<{part}>"""
    text = generic(equation, shapes, f"complex<{part}>", body, pick([False, True]), strided)
    a, b, c = [
        np.asarray(generator.integers(-2, 3, (*shape, 2)) @ [1, 1j], dtype) for shape in shapes
    ]
    if strided:
        a, b, c = [np.flip(each) if each.ndim else each for each in (a, b, c)]
    plain = pymlir.parse(text).run("convert-linalg-to-loops")
    pymlir.compile(plain).f(a, b, wanted := c.copy())
    a.flags.writeable = b.flags.writeable = False
    pymlir.compile(text).f(a, b, c)
    np.testing.assert_array_equal(c, wanted)


def test_an_op_in_place_touches_each_element_once():
    text = generic("ij,i->ij", [[3, 4117], [3], [3, 4117]], "f32", multiply_add("f32"))
    a, b = np.arange(3 * 4117, dtype=np.float32).reshape(3, -1), np.float32([1, 2, 3])
    wanted = a * (b[:, None] + 1)
    pymlir.compile(text).f(a, b, a)
    np.testing.assert_array_equal(a, wanted)


def test_repeated_ops_share_a_function():
    names, type = "abcde", "memref<19x19xi32>"
    layers = [
        f"""linalg.fill ins(%start : i32) outs(%{out} : {type})
        linalg.matmul ins(%{last}, %a : {type}, {type}) outs(%{out} : {type})"""
        for last, out in zip(names, names[1:], strict=False)
    ]
    arguments = ", ".join(f"%{each}: {type} {{llvm.noalias}}" for each in names)
    text = f"func.func @f(%start: i32, {arguments}) {{ {' '.join(layers)} return }}"
    module = pymlir.parse(text).run("linalg-vectorize-for-cpu{cores=2}")
    assert str(module).count("call @") == 3  # All but a @ a, which has one parameter less.
    a, *others = np.random.default_rng(0).integers(-3, 4, (5, 19, 19), np.int32)
    pymlir.compile(module).f(7, a, *others)
    for last, out in zip([a, *others], others, strict=False):
        np.testing.assert_array_equal(out, last @ a + 7)


def test_a_combiner_that_is_not_associative_keeps_its_order():
    body = "%half = arith.mulf %acc, %y : f32\n %r = arith.subf %x, %half : f32"
    text = generic("ij,j->i", [[37, 50], [50], [37]], "f32", body)
    a, b = np.random.default_rng(0).random((37, 50), np.float32), np.full(50, 0.9, np.float32)
    pymlir.compile(text).f(a, b, found := np.zeros(37, np.float32))
    wanted = np.zeros(37, np.float32)
    for column in a.T:
        wanted = column - wanted * b[0]
    np.testing.assert_array_equal(found, wanted)


def test_loads_and_divisions_in_a_body():
    program = pymlir.compile("""func.func @f(%table: memref<9x21xi32>, %ids: memref<5xindex>, %by: memref<21xi32>, %out: memref<5x21xi32>) {
      linalg.generic {indexing_maps = [affine_map<(i, j) -> (i)>, affine_map<(i, j) -> (j)>, affine_map<(i, j) -> (j floordiv 3)>, affine_map<(i, j) -> (i, j)>], iterator_types = ["parallel", "parallel"]}
          ins(%ids, %by, %by : memref<5xindex>, memref<21xi32>, memref<21xi32>) outs(%out : memref<5x21xi32>) {
      ^bb0(%id: index, %d: i32, %e: i32, %old: i32):
        %j = linalg.index 1 : index
        %last = arith.constant 20 : index
        %back = arith.subi %last, %j : index
        %x = memref.load %table[%id, %j] : memref<9x21xi32>
        %y = memref.load %table[%id, %back] : memref<9x21xi32>
        %q = arith.divsi %x, %d : i32
        %s = arith.muli %y, %e : i32
        %r = arith.addi %q, %s : i32
        linalg.yield %r : i32
      }
      return
    }""")
    table, ids, by = (
        np.arange(189, dtype=np.int32).reshape(9, 21),
        np.array([8, 0, 3, 3, 7]),
        np.arange(1, 22, dtype=np.int32),
    )
    program.f(table, ids, by, out := np.zeros((5, 21), np.int32))
    np.testing.assert_array_equal(out, table[ids] // by + table[ids, ::-1] * by[np.arange(21) // 3])


@pytest.mark.parametrize("name", "exp log tanh erf erfc log1p expm1 sin cos".split())
def test_vector_functions_are_within_two_units_in_the_last_place(name):
    text = generic("i,i->i", [[1]] * 3, "f32", f"%r = math.{name} %x : f32", dynamic=True)
    everywhere = np.arange(0, 2**32, 40009, dtype=np.int64).astype(np.uint32).view(np.float32)
    x = np.concatenate([everywhere, np.linspace(-105, 90, 50000), np.linspace(-4, 4, 50000), [np.inf, -np.inf, -0.0]], dtype=np.float32, casting="unsafe")  # fmt: skip
    pymlir.compile(text).f(x, x, found := np.zeros_like(x))
    with np.errstate(all="ignore"):
        exact = (np.vectorize(getattr(math, name)) if "erf" in name else getattr(np, name))(
            x.astype(float)
        )
        rounded = exact.astype(np.float32)
        finite = np.isfinite(rounded)
        np.testing.assert_array_equal(found[~finite], rounded[~finite])
        assert (abs(found - exact) / np.spacing(abs(rounded)))[finite].max() <= 2
        assert (np.signbit(found) == np.signbit(rounded))[finite].all()


@pytest.mark.parametrize("name", ["exp", "tanh"])
def test_vector_functions_of_doubles_are_within_two_units_in_the_last_place(name):
    text = generic("i,i->i", [[1]] * 3, "f64", f"%r = math.{name} %x : f64", dynamic=True)
    everywhere = np.random.default_rng(0).integers(0, 2**64, 50000, np.uint64).view(float)
    x = np.r_[everywhere, np.linspace(-750, 712, 50000), np.linspace(-2, 2, 50000), np.inf, -np.inf]
    pymlir.compile(text).f(x, x, found := np.zeros_like(x))
    with np.errstate(all="ignore"):
        exact = getattr(np, name)(x.astype(np.longdouble))
        finite = np.isfinite(rounded := exact.astype(float))
        np.testing.assert_array_equal(found[~finite], rounded[~finite])
        assert (abs(found - exact) / np.spacing(abs(rounded)))[finite].max() <= 2


def test_each_op_on_bfloats_rounds_to_the_nearest():
    text = generic("i,i->i", [[1]] * 3, "bf16", multiply_add("bf16"), dynamic=True)
    x = np.arange(2**16, dtype=np.uint16).view(bfloat16)
    y, found = np.random.default_rng(0).permutation(x), x[::-1].copy()
    with np.errstate(all="ignore"):
        wanted = found + x * y
        pymlir.compile(text).f(x, y, found)
        np.testing.assert_array_equal(found.astype(float), wanted.astype(float))


def test_vector_powers_are_those_of_c():
    edges = np.array(
        [0, 1e-42, 0.3, 0.5, 1, 1.0000001, 2, 3, 7.5, 10, 2**24 - 1, 1e30, np.inf, np.nan]
    )
    x, y = [each.ravel() for each in np.meshgrid(*[np.r_[edges, -edges].astype(np.float32)] * 2)]
    text = generic("i,i->i", [[1]] * 3, "f32", "%r = math.powf %x, %y : f32", dynamic=True)
    pymlir.compile(text).f(x, y, found := np.zeros_like(x))
    with np.errstate(all="ignore"):
        exact = (x.astype(float) ** y).astype(np.float32)
    np.testing.assert_array_max_ulp(np.nan_to_num(found, nan=7), np.nan_to_num(exact, nan=7), 1)
    assert (np.signbit(found) == np.signbit(exact))[~np.isnan(exact)].all()
