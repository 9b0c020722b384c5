"""The passes that tune kernels change no result, and do what they are for."""

import random

import numpy as np
import pytest

import pymlir
from pymlir.analysis.forms import Atom, Form
from pymlir.dialects import gpu
from pymlir.driver import flow
from pymlir.driver.options import TUNING, Options
from tests.codegen.processors import GPUS, device, launch, run
from tests.support import IS_LONG, opt
from tests.transforms.random_kernels import random_kernel, results


def tiled_product(seed):
    """An AIR matmul of random tiles, herd and row padding. Gives its text, wave size and shapes."""
    pick = random.Random(seed).choice
    wave, herd = pick([1, 4, 16, 32]), (pick([1, 2, 3]), pick([1, 2]))
    items = wave * herd[0] * herd[1]
    down = pick([each for each in range(1, items + 1) if items % each == 0])
    rows, columns, depth = pick([1, 2, 3, 4, 8]), pick([1, 2, 4]), pick([1, 3, 4, 8, 16])
    height, width = down * rows, items // down * columns
    if height * depth + depth * width > 5000:
        return tiled_product(seed + 1000)
    m, n, k = 2 * height, width, depth * pick([1, 2, 3, 5])
    lda, ldb = k + pick([0, 1, 4]), n + pick([0, 3, 4])
    a, b, c = f"memref<{m}x{lda}xf32>", f"memref<{k}x{ldb}xf32>", f"memref<{m}x{n}xf32>"
    at, bt = f"memref<{height}x{depth}xf32, 1>", f"memref<{depth}x{width}xf32, 1>"
    column, row, total = [f"memref<{count}xf32, 2>" for count in (rows, columns, rows * columns)]
    place = f"""%lane = gpu.lane_id
        %i0 = affine.apply affine_map<()[x, y, l] -> (((x + y * {herd[0]}) * {wave} + l) mod {down} * {rows})>()[%x, %y, %lane]
        %j0 = affine.apply affine_map<()[x, y, l] -> (((x + y * {herd[0]}) * {wave} + l) floordiv {down} * {columns})>()[%x, %y, %lane]"""
    text = f"""
func.func @f(%A: {a}, %B: {b}, %C: {c}) {{
  %two = arith.constant 2 : index
  air.launch (%g) in (%gs=%two) args(%a0=%A, %b0=%B, %c0=%C) : {a}, {b}, {c} {{
    air.segment args(%group=%g, %a=%a0, %b=%b0, %c=%c0) : index, {a}, {b}, {c} {{
      %hx = arith.constant {herd[0]} : index
      %hy = arith.constant {herd[1]} : index
      %start = arith.constant 0 : index
      %end = arith.constant {k} : index
      %step = arith.constant {depth} : index
      %zero = arith.constant 0.0 : f32
      %top = affine.apply affine_map<()[g] -> (g * {height})>()[%group]
      %sums = memref.alloc() : {total}
      affine.for %e = 0 to {rows * columns} {{ affine.store %zero, %sums[%e] : {total} }}
      scf.for %k = %start to %end step %step {{
        %at = memref.alloc() : {at}
        %bt = memref.alloc() : {bt}
        air.dma_memcpy_nd (%at[] [] [], %a[%top, %k] [{height}, {depth}] [{lda}, 1]) : ({at}, {a})
        air.dma_memcpy_nd (%bt[] [] [], %b[%k, 0] [{depth}, {width}] [{ldb}, 1]) : ({bt}, {b})
        air.herd tile (%x, %y) in (%nx=%hx, %ny=%hy) args(%p=%at, %q=%bt, %s=%sums) : {at}, {bt}, {total} {{
          {place}
          %column = memref.alloc() : {column}
          %row = memref.alloc() : {row}
          affine.for %d = 0 to {depth} {{
            air.dma_memcpy_nd (%column[] [] [], %p[%i0, %d] [{rows}] [{depth}]) : ({column}, {at})
            air.dma_memcpy_nd (%row[] [] [], %q[%d, %j0] [{columns}] [1]) : ({row}, {bt})
            affine.for %i = 0 to {rows} {{
              affine.for %j = 0 to {columns} {{
                %u = affine.load %column[%i] : {column}
                %v = affine.load %row[%j] : {row}
                %w = affine.load %s[%i * {columns} + %j] : {total}
                %product = arith.mulf %u, %v : f32
                %sum = arith.addf %w, %product : f32
                affine.store %sum, %s[%i * {columns} + %j] : {total}
              }}
            }}
          }}
        }}
      }}
      air.herd tile (%x, %y) in (%nx=%hx, %ny=%hy) args(%s=%sums, %out=%c, %first=%top) : {total}, {c}, index {{
        {place}
        %i = arith.addi %first, %i0 : index
        air.dma_memcpy_nd (%out[%i, %j0] [{rows}, {columns}] [{n}, 1], %s[] [] []) : ({c}, {total})
      }}
    }}
  }}
  return
}}"""
    return text, wave, (m, lda), (k, ldb), n


def tuned(text, *passes, wave_size=64):
    module = pymlir.parse(text)
    flow.outline_kernels(module, Options(wave_size=wave_size))
    return module.run(*passes)


def inputs(seed, a_shape, b_shape, n):
    """Two factors, and their product with the roundings of the program's order."""
    random = np.random.default_rng(seed)
    a, b = [random.standard_normal(shape, np.float32) for shape in (a_shape, b_shape)]
    product = np.zeros((len(a), n), np.float32)
    for k in range(len(b)):
        product += np.outer(a[:, k], b[k, :n])
    return a, b, product


@pytest.mark.parametrize("seed", range(12 if IS_LONG else 7))
def test_random_tiles_give_the_same_values_with_the_passes_on_and_off(seed):
    """The CPU target runs a work-item up to each barrier, so a lost barrier shows."""
    text, wave, *shapes = tiled_product(seed)
    a, b, expected = inputs(seed, *shapes)
    for passes in ((), TUNING):
        c = np.full_like(expected, np.nan)
        pymlir.compile(tuned(text, *passes, wave_size=wave), wave_size=wave).f(a, b, c)
        np.testing.assert_array_equal(c, expected)


@pytest.mark.parametrize("seed", range(6) if IS_LONG else [2, 3, 5])
def test_random_loops_and_branches_give_the_same_values(seed):
    plain, better = [tuned(random_kernel(seed), *passes) for passes in ((), TUNING)]
    assert str(plain) != str(better)
    np.testing.assert_equal(results(better, seed), results(plain, seed))


@pytest.mark.parametrize("first", [100, 110, 120])
@pytest.mark.parametrize("target", ["cuda", "hip"])
def test_random_loops_and_branches_on_gpus(target, first):
    device(target)
    for seed in range(first, first + 10):
        text = random_kernel(seed)
        np.testing.assert_equal(results(text, seed, target), results(text, seed), f"seed {seed}")


@pytest.mark.parametrize("first", [20, 40, 60])
@pytest.mark.parametrize("where", GPUS)
def test_random_tiles_on_gpus(where, first):
    for seed in range(first, first + (1 if where.startswith("gfx") else 12)):
        text, wave, *shapes = tiled_product(seed)
        a, b, expected = inputs(seed, *shapes)
        c = np.full_like(expected, np.nan)
        run(where, text, "f", a, b, c, wave_size=wave)
        np.testing.assert_array_equal(c, expected, f"seed {seed}")


def test_forms_equal_the_arithmetic_that_they_stand_for():
    for seed in range(400):
        pick = random.Random(seed).randrange
        atoms = [Atom("value", 0, pick(1, 70), name) for name in "abc"]
        values = {atom: pick(atom.high + 1) for atom in atoms}
        pool = [(Form.of(atom), values[atom]) for atom in atoms]
        for _ in range(8):
            (f, x), (g, y), n = (
                pool[pick(len(pool))],
                pool[pick(len(pool))],
                2 ** pick(6) * pick(1, 4),
            )
            made = [(f + g, x + y), (f * n + g, x * n + y), (f + n, x + n), (f // n, x // n), (f % n, x % n), (f ^ g, x ^ y)]  # fmt: skip
            pool.append(made[pick(len(made))])
        for form, value in pool:
            assert form.low <= value <= form.high
            for each in (form, form.substitute(atoms[0], values[atoms[0]])):
                assert each.evaluate({atom: [values[atom]] for atom in atoms}, 1) == [value]


TILE = "memref<64xi32, 3>"
STATEMENTS = {
    "fill": f"%x@ = memref.load %in[%k, %t] : memref<?x64xi32>\nmemref.store %x@, %tile[%t] : {TILE}",
    "use": f"""%y@ = memref.load %tile[%other] : {TILE}
        %z@ = memref.load %sum[] : memref<i32, 5>
        %w@ = arith.muli %z@, %three : i32
        %s@ = arith.addi %y@, %w@ : i32
        memref.store %s@, %sum[] : memref<i32, 5>""",
    "feed": """%f@ = memref.load %sum[] : memref<i32, 5>
        %next@ = arith.addi %k, %one : index
        memref.store %f@, %in[%next@, %other] : memref<?x64xi32>""",
    "|": "gpu.barrier",
}


def loop_of(statements):
    body = "\n".join(
        [STATEMENTS[each].replace("@", str(n)) for n, each in enumerate(statements.split())]
    )
    first = f"memref.store %three, %tile[%t] : {TILE}\ngpu.barrier" * statements.startswith("use")
    code = f"""%zero = arith.constant 0 : index
      %three = arith.constant 3 : i32
      %other = affine.apply affine_map<(t) -> (63 - t)>(%t)
      memref.store %three, %sum[] : memref<i32, 5>
      {first}
      scf.for %k = %zero to %n step %one {{ {body} }}
      %total = memref.load %sum[] : memref<i32, 5>
      memref.store %total, %out[%t] : memref<64xi32>"""
    buffers = f"workgroup(%tile: {TILE}) private(%sum: memref<i32, 5>)"
    return launch("%in: memref<?x64xi32>, %out: memref<64xi32>, %n: index", code, clauses=buffers)


@pytest.mark.parametrize(
    ("statements", "barriers_in_loop", "buffer_size"),
    [
        ("| fill | | use |", 1, 128),
        ("fill | use | fill | use |", 4, 64),
        ("use | fill |", 2, 64),
        ("fill | use feed |", 2, 128),
    ],
)
def test_loops_keep_the_order_that_they_need(statements, barriers_in_loop, buffer_size):
    text = loop_of(statements)
    module = tuned(text, *TUNING)
    inside = [op for op in module.walk(gpu.Barrier) if op.parent_op.name == "scf.for"]
    (buffer,) = next(module.walk(gpu.Func)).workgroup_buffers
    assert (len(inside), buffer.type.num_elements) == (barriers_in_loop, buffer_size)
    programs = pymlir.compile(text), pymlir.compile(module)
    for trips in (0, 1, 4):
        results = np.zeros((2, 64), np.int32)
        for program, out in zip(programs, results, strict=True):
            program.f(np.arange(64 * (trips + 1), dtype=np.int32).reshape(-1, 64), out, trips)
        assert results[0].any() and results[0].tolist() == results[1].tolist()


@pytest.mark.parametrize("rows", [32, 372], ids=["room to pad", "no room"])
def test_a_transpose_gets_a_layout_without_conflicts(rows):
    tile = f"memref<{rows}x32xf32, 3>"
    spare = "workgroup(%tile: " + tile + f", %ballast: memref<{4 if rows == 32 else 1500}xi8, 3>)"
    body = f"""%x = memref.load %in[%ty, %tx] : memref<32x32xf32>
      memref.store %x, %tile[%ty, %tx] : {tile}
      gpu.barrier
      %y = memref.load %tile[%tx, %ty] : {tile}
      memref.store %y, %in[%ty, %tx] : memref<32x32xf32>"""
    module = tuned(
        launch("%in: memref<32x32xf32>", body, (32, 32, 1), clauses=spare), "gpu-choose-layouts"
    )
    assert ("arith.xori" in str(module)) == (rows != 32) and tile not in str(module)
    values = np.arange(1024, dtype=np.float32).reshape(32, 32)
    expected = values.T.copy()
    pymlir.compile(module).f(values)
    np.testing.assert_array_equal(values, expected)


def test_only_what_fits_is_narrowed():
    body = """%big = arith.constant 33554432 : index
      %fits = arith.muli %tx, %big : index
      %wide = arith.addi %fits, %fits : index
      %unknown = arith.addi %wide, %n : index
      memref.store %unknown, %out[%tx] : memref<64xindex>"""
    module = tuned(launch("%out: memref<64xindex>, %n: index", body), "gpu-narrow-indices")
    types = [str(op.type) for op in module.walk() if op.name in ("arith.muli", "arith.addi")]
    assert types == ["i32", "index", "index"]
    out = np.zeros(64, np.int64)
    pymlir.compile(module).f(out, -5)
    assert out.tolist() == [t * 2**26 - 5 for t in range(64)]


@pytest.mark.parametrize("sum", ["addf %p, %c", "addf %c, %p", "subf %p, %c", "subf %c, %p"])
def test_products_are_fused_only_when_allowed(sum):
    text = f"""func.func @f(%a: f32, %b: f32, %c: f32) -> f32 {{
      %p = arith.mulf %a, %b FLAGS : f32
      %s = arith.{sum} FLAGS : f32
      return %s : f32 }}"""
    plain, flagged = text.replace("FLAGS", ""), text.replace("FLAGS", "fastmath<contract>")
    assert "fma" not in opt(plain, "fuse-multiply-add")
    assert "fma" not in opt(
        text.replace("FLAGS", "", 1).replace("FLAGS", "fastmath<fast>"), "fuse-multiply-add"
    )
    a, c = 1 + 2**-12, (1.0 if "sub" in sum else -1.0)
    exact = (a * a - 1) * (-1 if sum == "subf %c, %p" else 1)
    for fused in (
        opt(flagged, "fuse-multiply-add"),
        opt(plain, "fuse-multiply-add{everywhere=true}"),
    ):
        assert pymlir.compile(fused).f(a, a, c) == exact
