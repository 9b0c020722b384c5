"""Chains of linalg ops as a GPU gets them: fused, tiled and tuned. `simulated-` runs on the CPU.

PYMLIR_RANDOM_PROGRAMS=500 tries so many random ones.
"""

import os
import re

import numpy as np
import pytest

import pymlir
from pymlir.chips import find_chip
from pymlir.conversion.air_to_rocdl import AirToRocdl
from pymlir.driver import flow
from pymlir.driver.options import Options
from pymlir.runtime.device import default_target
from tests.conversion.linalg_programs import compile_for
from tests.conversion.random_linalg import RandomLinalg, updates_in_place
from tests.linalg_writer import Writer

COUNT = int(os.environ.get("PYMLIR_RANDOM_PROGRAMS", 0))
SIMULATED = [f"simulated-{chip}" for chip in ("sm_90a", "gfx942", "sm_80", "gfx1100")]
HOPPER = ["simulated-sm_90a", "cuda", "hip"]


def tiled(text):
    return str(pymlir.parse(str(text)).run("air-tile-linalg{chip=sm_90a}"))


def kernels(text):
    return tiled(text).count("air.launch")


@pytest.mark.parametrize("seed", range(COUNT) or [1, 3])
def test_a_random_chain(seed):
    made = RandomLinalg(seed, 2**15)
    made.check(compile_for(SIMULATED[seed % 4], str(made)).f)


@pytest.mark.parametrize("where", ["cuda", "hip"])
@pytest.mark.parametrize("seed", range(COUNT or 16))
def test_a_large_random_chain(where, seed):
    made = RandomLinalg(seed, 2**22)
    made.check(compile_for(where, str(made)).f)


@pytest.mark.parametrize("dynamic", [False, True])
def test_a_softmax_is_one_kernel_without_temporaries(dynamic):
    p = Writer(dynamic)
    p.output(p.softmax(p.input(20, 48), "ij"))
    assert kernels(p) == 1 + dynamic  # One for rows of any length.
    assert not re.search(r"memref.alloc.*f32>", tiled(p))


@pytest.mark.parametrize("where", HOPPER)
def test_a_kernel_stores_its_producers_result_on_the_way(where):
    p = Writer()
    total = p.map("ij,ij->ij", p.input(9, 40), p.input(9, 40), body=np.add)
    top = p.max("ij->i", total)
    p.output(total, top, p.map("ij,i->ij", total, top, body=np.subtract))
    assert kernels(p) < 3
    p.check(compile_for(where, str(p)).f, 1e-6)


@pytest.mark.parametrize("where", HOPPER)
@pytest.mark.parametrize(("formula", "count"), [("ij->i", 1), ("ij->j", 2)])
def test_sums_of_one_array_share_a_kernel(where, formula, count):
    p = Writer()
    x = p.input(2100, 20)
    p.output(p.sum(formula, x, body=np.absolute), p.max(formula, x))
    assert kernels(p) == count
    p.check(compile_for(where, str(p)).f, 1e-5)


def test_a_norm_of_few_long_columns_is_split():
    p = Writer()
    x = p.input(100_000, 64)
    p.output(p.map("ij,j->ij", x, p.sum("ij->j", x), body=np.divide))
    assert kernels(p) == 3


@pytest.mark.parametrize("seed", range(COUNT or 4))
def test_random_updates_in_place(seed):
    text, arrays = updates_in_place(seed)
    wanted, found = [[each.copy() for each in arrays] for _ in "ab"]
    pymlir.compile(pymlir.parse(text).run("convert-linalg-to-loops")).f(*wanted)
    where = "cuda" if default_target() == "cuda" else SIMULATED[seed % 4]
    compile_for(where, text).f(*found)
    np.testing.assert_equal(found, wanted)


def test_an_op_does_not_trust_a_later_ops_sizes():
    program = compile_for(
        "simulated-sm_80",
        """func.func @f(%x: memref<?xf32>, %y: memref<64xf32>) {
          linalg.negf ins(%x : memref<?xf32>) outs(%x : memref<?xf32>)
          linalg.copy ins(%x : memref<?xf32>) outs(%y : memref<64xf32>)
          return }""",
    )
    whole = np.ones(64, np.float32)
    with pytest.raises(pymlir.MLIRError, match="dimension 0"):
        program.f(whole[:8], np.zeros(64, np.float32))
    assert (whole[8:] == 1).all()


@pytest.mark.parametrize("where", HOPPER)
@pytest.mark.parametrize(
    ("formula", "sizes", "schedule", "count"),
    [
        ("mk,kn->mn", (70, 72, 200), "64x128x32-lanes256-stages4-split1", 1),
        ("km,nk->mn", (128, 16, 64), "128x16x16-lanes256-stages2-split2", 2),
        ("mk,nk->mn", (97, 99, 35), "16x16x32-lanes32-stages3-split1", 3),
    ],
    ids=["wgmma", "split", "packed"],
)
def test_a_matmul_on_a_given_schedule(where, formula, sizes, schedule, count):
    p, sizes = Writer(), dict(zip("mnk", sizes, strict=True))
    inputs = [p.input(*map(sizes.get, side), element="f16") for side in formula[:5].split(",")]
    p.output(p.sum(formula, *inputs))
    module = pymlir.parse(str(p)).run(f"air-tile-linalg{{chip=sm_90a schedules={schedule}}}")
    assert str(module).count("air.launch") == count
    p.check(compile_for(where, module).f, 2e-3)


MASKED = """linalg.generic {{indexing_maps = [affine_map<(m, n) -> (m, n)>],
    iterator_types = ["parallel", "parallel"]}} outs({0.name} : {0.type}) {{ ^b(%s: f32):
  %m = linalg.index 0 : index
  %n = linalg.index 1 : index
  %width = arith.constant {1} : index
  %first = arith.subi %m, %width : index
  %is_past = arith.cmpi sle, %n, %m : index
  %is_near = arith.cmpi sgt, %n, %first : index
  %is_kept = arith.andi %is_past, %is_near : i1
  %low = arith.constant {2} : f32
  %r = arith.select %is_kept, %s, %low : f32
  linalg.yield %r : f32 }}"""


@pytest.mark.parametrize("where", HOPPER)
def test_attention_skips_masked_tiles_only_where_they_have_no_weight(where):
    p, (rows, columns) = Writer(), np.ogrid[:150, :140]
    q, k, v = [p.input(size, 16, element="f16") for size in (150, 140, 140)]
    scores = p.sum("mk,nk->mn", q, k, element="f32")
    p.write(MASKED.format(scores, 50, "-1.0e4"))
    p.output(p.sum("mn,nd->md", p.softmax(scores, "mn", "f16"), v))
    schedule = "schedules=64x32x16-lanes128-stages2-split1"
    module = pymlir.parse(str(p)).run(f"air-tile-linalg{{chip=sm_90a {schedule}}}")
    assert str(module).count("air.launch") == 2 and "minnumf" in str(module)
    k.value[:, 0], q.value[70, 0] = 8, -2000  # This row's own scores are below the mask's.
    scores.value[(columns > rows) | (columns <= rows - 50)] = -1e4
    p.check(compile_for(where, module).f, 4e-3)


SAFE_SOFTMAX = """
  %empty = memref.alloc() : memref<20xi1>
  %true = arith.constant true
  linalg.fill ins(%true : i1) outs(%empty : memref<20xi1>)
  linalg.generic {{indexing_maps = [affine_map<(m, n) -> (m, n)>, affine_map<(m, n) -> (m)>],
      iterator_types = ["parallel", "reduction"]}}
      ins({0.name} : {0.type}) outs(%empty : memref<20xi1>) {{ ^b(%s: f32, %all: i1):
    %lowest = arith.constant 0xFF800000 : f32
    %is_masked = arith.cmpf oeq, %s, %lowest : f32
    %r = arith.andi %is_masked, %all : i1
    linalg.yield %r : i1 }}
  linalg.generic {{indexing_maps = [affine_map<(m, n) -> (m)>, affine_map<(m, n) -> (m, n)>],
      iterator_types = ["parallel", "parallel"]}}
      ins(%empty : memref<20xi1>) outs({1.name} : {1.type}) {{ ^b(%all: i1, %weight: f32):
    %nothing = arith.constant 0.0 : f32
    %r = arith.select %all, %nothing, %weight : f32
    linalg.yield %r : f32 }}"""


def test_a_safe_softmax_gives_zeros_for_masked_rows_within_attention():
    p = Writer()
    q, k, v = [p.input(size, 16) for size in (20, 12, 12)]
    scores = p.sum("mk,nk->mn", q, k)
    p.write(MASKED.format(scores, 4, "0xFF800000"))
    weights = p.softmax(scores, "mn")
    p.write(SAFE_SOFTMAX.format(scores, weights))
    p.output(p.sum("mn,nd->md", weights, v))
    module = pymlir.parse(tiled(p))
    assert "20x12" not in str(module)
    arrays, result = [np.ones((n, 16), "f") for n in (20, 12, 12)], np.zeros((20, 16), "f")
    pymlir.compile(module, "cpu").f(*arrays, result)
    assert np.allclose(result, np.arange(20)[:, None] < 15)


@pytest.mark.parametrize("poisoned", ["keys", "values"])
def test_a_nan_in_a_masked_tile_reaches_the_result(poisoned):
    p = Writer()
    q, k, v = [p.input(64, 16) for _ in range(3)]
    scores = p.sum("mk,nk->mn", q, k)
    added = "%z = arith.constant 0.0 : f32 %a = arith.select %is_kept, %z, %low : f32"
    text = MASKED.format(scores, 64, "0xFF800000")
    p.write(re.sub("%r = .*", added + " %r = arith.addf %s, %a : f32", text))
    p.output(p.sum("mn,nd->md", p.softmax(scores, "mn"), v))
    module = pymlir.parse(str(p)).run("air-tile-linalg{schedules=16x16x16-lanes32-stages1-split1}")
    assert "minnumf" in str(module)
    arrays, result = np.ones((3, 64, 16), "f"), np.zeros((64, 16), "f")
    arrays[1 + (poisoned == "values"), 63, 5] = np.nan
    pymlir.compile(module, "cpu").f(*arrays, result)
    assert (np.isnan(result) == ((np.arange(16) == 5) | (poisoned == "keys"))).all()


def small_matmul():
    p = Writer()
    return p.output(p.sum("mk,kn->mn", p.input(20, 8), p.input(8, 12)))


def test_a_printed_schedule_can_be_passed_in(capsys):
    p, given = small_matmul(), "8x4x2-lanes32-stages2-split3"
    p.check(compile_for("simulated-sm_80", str(p), verbose=True, schedules=[given]).f, 1e-6)
    assert f"kernel 0 is this contraction, on the schedule {given}" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("schedules", "cause"),
    [
        (["fast"], "a schedule is as '128x256x64-lanes256-stages4-split1'"),
        (["48x64x8-lanes64-stages1-split1"], "powers of two"),
        (["512x512x8-lanes64-stages1-split1"], "too large"),
        (["auto", "auto"], "2 schedules were given, for 1 kernels"),
    ],
)
def test_bad_schedules(schedules, cause):
    with pytest.raises(pymlir.MLIRError, match=cause):
        compile_for("simulated-sm_80", str(small_matmul()), schedules=schedules)


@pytest.mark.parametrize("where", ["simulated-sm_80", "cuda", "hip"])
def test_tuning_is_done_once(where, capsys, monkeypatch, tmp_path):
    monkeypatch.setenv("PYMLIR_CACHE_DIR", str(tmp_path))
    p = small_matmul()
    p.check(compile_for(where, str(p), tune=True).f, 1e-6)
    said = capsys.readouterr().err
    assert "tuning kernel 1: 100%" in said and "warning" not in said
    compile_for(where, f"// Another program with this kernel.\n{p}", tune=True)
    assert not capsys.readouterr().err


ARGMAX = """func.func @f(%x: memref<5x70xf32>, %v: memref<5xf32>, %i: memref<5xi32>) {{
  linalg.generic {{iterator_types = ["parallel", "reduction"], indexing_maps = [
      affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i)>, affine_map<(i, j) -> (i)>]}}
      ins(%x : memref<5x70xf32>) outs(%v, %i : memref<5xf32>, memref<5xi32>) {{
    ^b(%new: f32, %best: f32, %place: i32):
    %j = linalg.index 1 : index
    %here = arith.index_cast %j : index to i32
    {}
    %value = arith.select %wins, %new, %best : f32
    %index = arith.select %wins, %here, %place : i32
    linalg.yield %value, %index : f32, i32 }}
  return }}"""
NAN_WINS = """%less = arith.cmpf ult, %new, %best : f32
    %is_number = arith.cmpf ord, %best, %best : f32
    %wins = arith.andi %less, %is_number : i1"""


@pytest.mark.parametrize("where", HOPPER)
@pytest.mark.parametrize(
    ("test", "is_spread"),
    [
        ("%wins = arith.cmpf ogt, %new, %best : f32", True),
        (NAN_WINS, True),
        ("%wins = arith.cmpf oge, %new, %best : f32", False),
    ],
    ids=["first greatest", "first least or NaN", "last greatest"],
)
def test_an_argmax_gives_what_its_loops_give(where, test, is_spread):
    text, x = ARGMAX.format(test), np.random.default_rng(0).integers(0, 9, (5, 70)).astype("f")
    x[1, [20, 50]], x[2], x[3] = np.nan, np.nan, 4
    found, wanted = [[np.float32([4, 4, 4, 4, np.nan]), np.full(5, 33, np.int32)] for _ in "ab"]
    pymlir.compile(pymlir.parse(text).run("convert-linalg-to-loops")).f(x, *wanted)
    compile_for(where, text).f(x, *found)
    np.testing.assert_array_equal(found, wanted)
    assert ("multi_reduction" in tiled(text)) == is_spread


@pytest.mark.parametrize("where", HOPPER)
def test_an_argmax_is_split_among_work_groups(where):
    text, x = ARGMAX.format(NAN_WINS), np.random.default_rng(0).integers(0, 9, (5, 70)).astype("f")
    x[1, [50, 60]] = np.nan
    found = np.full(5, np.inf, "f"), np.zeros(5, np.int32)
    compile_for(where, text, schedules="1x8x1-lanes32-stages1-split3").f(x, *found)
    np.testing.assert_equal(found, (x.min(1), x.argmin(1)))
    assert kernels(text.replace("70", "700000")) == 4


def test_a_product_that_is_then_sliced_takes_in_its_fill():
    text = """func.func @f(%a: tensor<8x8xf32>) -> tensor<8x4xf32> {
      %p = stablehlo.dot %a, %a : (tensor<8x8xf32>, tensor<8x8xf32>) -> tensor<8x8xf32>
      %left = stablehlo.slice %p [0:8, 0:4] : (tensor<8x8xf32>) -> tensor<8x4xf32>
      %r = stablehlo.negate %left : tensor<8x4xf32>
      return %r : tensor<8x4xf32> }"""
    flow.bufferize(module := pymlir.parse(text), Options(find_chip("sm_90a")))
    assert kernels(module) == 2


def test_a_whole_sum_takes_a_schedule_of_several_rows():
    p = Writer()
    p.output(p.sum("i->", p.input(100)))
    p.check(
        compile_for("simulated-sm_80", str(p), schedules="4x8x1-lanes32-stages1-split2").f, 1e-5
    )


def test_repeated_layers_are_lowered_once_and_keep_their_own_operands(monkeypatch):
    lowered, lower = [], AirToRocdl._lower
    monkeypatch.setattr(AirToRocdl, "_lower", lambda *given: lowered.append(1) or lower(*given))
    type = "tensor<8x8xf32>"
    products = "".join(
        f"%{result} = stablehlo.dot %{a}, %{b} : ({type}, {type}) -> {type}\n"
        for result, a, b in ("pab", "qba", "raa")
    )
    text = f"""func.func @f(%a: {type}, %b: {type}) -> ({type}, {type}, {type}) {{
      {products} return %p, %q, %r : {type}, {type}, {type}
    }}"""
    a, b = np.random.default_rng(0).integers(-9, 9, (2, 8, 8)).astype("f4")
    found = compile_for("simulated-gfx942", text).f(a, b)
    np.testing.assert_array_equal(found, [a @ b, b @ a, a @ a])
    assert len(lowered) == 2  # The square reads one array twice.


def test_a_buffer_that_is_read_through_a_select_outlives_the_fused_kernel():
    type = "tensor<8xi32>"
    text = f"""func.func @f(%a: {type}, %flag: i1) -> ({type}, {type}) {{
      %k = arith.constant dense<95> : {type}
      %chosen = arith.select %flag, %k, %a : {type}
      return %chosen, %a : {type}, {type}
    }}"""
    found = compile_for("simulated-sm_90a", text).f(np.arange(8, dtype="i4"), True)
    np.testing.assert_array_equal(found, [[95] * 8, range(8)])
