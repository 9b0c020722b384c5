"""One linalg op, compiled with no pass named, on a GPU or in the emulator."""

import re

import numpy as np
import pytest

from tests.codegen.processors import compiled
from tests.conversion.linalg_programs import (
    bfloat16,
    compile_for,
    function,
    indexing_maps,
    operands,
    random,
)
from tests.support import refused

PRODUCTS = [
    ("mk,kn,mn", (128, 128, 64), "float16", "float16", False),
    ("mk,kn,mn", (136, 72, 40), bfloat16, "float32", False),
    ("mk,nk,mn", (70, 33, 48), "float16", "float32", False),
    ("km,kn,mn", (40, 66, 37), bfloat16, bfloat16, False),
    ("km,nk,nm", (24, 20, 100), "float16", "float16", False),
    ("km,nk,mn", (24, 20, 36), "float16", "float16", False),
    ("bmk,bkn,bmn", (1, 1, 1), "float16", "float16", False),
    ("mk,kn,mn", (9, 24, 40), "float16", "float16", True),
    ("mk,kn,mn", (5, 131, 35), "float16", "float16", True),
]


def product(spelling, sizes, factor, total, dynamic):
    """Small integers, whose sums are exact in any order."""
    arrays = operands(spelling, b=2, **dict(zip("mnk", sizes, strict=True)))
    dtypes = factor, factor, total
    arrays = [np.round(each * 2).astype(dtype) for each, dtype in zip(arrays, dtypes, strict=True)]
    return function(f"linalg.contract {indexing_maps(spelling)}", arrays, dynamic), arrays


@pytest.mark.parametrize("where", ["gfx942", "cuda", "hip"])
@pytest.mark.parametrize("case", PRODUCTS, ids=lambda case: f"{case[0]}-{case[1]}")
def test_matrix_cores_sum_in_f32(where, case):
    text, arrays = product(*case)
    a, b, c = [each.astype(np.float32) for each in arrays]
    compile_for(where, text).f(*arrays)
    expected = c + np.einsum("->".join(case[0].rsplit(",", 1)), a, b)
    assert np.array_equal(arrays[2], expected.astype(arrays[2].dtype))


@pytest.mark.parametrize("where", ["gfx942", "cuda", "hip"])
def test_what_a_tile_overhangs_reaches_no_result(where):
    text, (a, b, c) = product("mk,kn,mn", (3, 5, 7), "float16", "float16", False)
    a[:], b[:], a[-1, -1], b[-1, -1] = 1, 1, np.inf, np.inf
    expected = c + a @ b
    compile_for(where, text).f(a, b, c)
    assert np.array_equal(c, expected)


@pytest.mark.parametrize("where", ["gfx942", "gfx1100", "cuda", "hip"])
@pytest.mark.parametrize(
    ("sizes", "dtype", "dynamic"),
    [((132, 20, 36), "float32", False), ((7, 9, 21), "int16", True), ((7, 8, 0), "float64", True)],
)
def test_products_by_lanes(where, sizes, dtype, dynamic):
    text, (a, b, c) = product("mk,kn,mn", sizes, dtype, dtype, dynamic)
    expected = c + a @ b
    compile_for(where, text).f(a, b, c)
    assert np.array_equal(c, expected)


def test_f16_by_wmma():
    text, (a, b, c) = product("mk,kn,mn", (20, 24, 18), "float16", "float16", False)
    expected = c + a @ b
    compile_for("gfx1100", text).f(a, b, c)
    assert np.array_equal(c, expected)


@pytest.mark.parametrize("where", ["gfx942", "cuda", "hip"])
@pytest.mark.parametrize(("shape", "dynamic"), [((20, 264), True), ((67, 259), False)])
def test_transpose_sums_and_add(where, shape, dynamic):
    x = np.round(random(*shape) * 4)
    for op, body, inputs, expected in (
        ("linalg.transpose", "permutation = [1, 0]", [x], x.T),
        ("linalg.reduce { arith.addf }", "dimensions = [1]", [x], x.cumsum(1)[:, -1]),
        ("linalg.reduce { arith.addf }", "dimensions = [0]", [x], x.cumsum(0)[-1]),
        ("linalg.add", "", [x, x * x], x + x * x),
    ):
        arrays = [*inputs, np.zeros(expected.shape, np.float32)]
        compile_for(where, function(op, arrays, dynamic, body)).f(*arrays)
        assert np.array_equal(arrays[-1], expected), op


@pytest.mark.parametrize("where", ["cuda", "hip"])
def test_inputs_that_overlap_at_an_odd_distance(where):
    x, difference = random(65), random(64)
    arrays = [x[1:], x[:-1], difference]
    compile_for(where, function("linalg.sub", arrays)).f(*arrays)
    assert np.array_equal(difference, np.diff(x))


def assembly(chip, element):
    type = f"memref<4096x4096x{element}>"
    text = f"""func.func @f(%a: {type}, %b: {type}, %c: {type}) {{
      linalg.matmul ins(%a, %b : {type}, {type}) outs(%c : {type})
      return }}"""
    return compiled(text, chip, "isa", fp_contract=True)[1].decode()


@pytest.mark.parametrize(
    ("chip", "element", "instruction"),
    [
        ("gfx942", "f16", "v_mfma_f32_16x16x16_f16"),
        ("gfx90a", "bf16", "v_mfma_f32_16x16x16bf16_1k"),
        ("gfx942", "f32", "v_mfma_f32_16x16x4_f32"),
    ],
)
def test_amd_assembly(chip, element, instruction):
    text = assembly(chip, element)
    loop = re.search(r"^(\.LBB\w+):.*s_cbranch\w+ \1$", text, re.DOTALL | re.MULTILINE)[0]
    assert re.search(instruction, loop)
    assert set(re.findall(r"(?:global|buffer)_load_\w+", loop)) == {"buffer_load_dwordx4"}
    assert 1 <= loop.count("s_barrier") <= 2
    assert re.search(r"\.private_segment_fixed_size: +0\n", text)


@pytest.mark.parametrize("element", ["f16", "bf16"])
def test_nvidia_assembly(element):
    text = assembly("sm_90", element)
    assert f"mma.sync.aligned.m16n8k16.row.col.f32.{element}" in text
    assert ".local" not in text


def test_factors_of_two_types_are_refused():
    text = """func.func @f(%a: vector<4xf16>, %b: vector<4xbf16>, %c: vector<4xf32>) {
      %d = matrix_core.mfma %a, %b, %c : vector<4xf16>, vector<4xbf16>
      return }"""
    refused(text, "to have one element type")
