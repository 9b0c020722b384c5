"""AIR written in Python."""

import numpy as np
import pytest

import pymlir
from pymlir.dialects import affine, air, builtin, func, memref, scf
from pymlir.ir import MemRefType, f32, i32, index
from tests.codegen.processors import compiled
from tests.conversion.air.programs import numbers, run, zeros
from tests.support import ROOT
from tests.test_docs import blocks


def test_levels_capture_what_they_use(where):
    matrix = MemRefType([8, 12], i32)
    with builtin.Module() as module, func.define("f", matrix, matrix) as (a, out):
        with air.launch(2) as (band,), air.segment():
            rows, top = air.alloc([4, 12], i32), band * 4
            air.copy(rows, a[top : top + 4])
            with air.herd(4, 2) as (x, y):
                own = air.alloc([6], i32)
                air.copy(own, rows[x][::-1][y * 6 : y * 6 + 6])
                with affine.loop(0, 6) as n, scf.when((n % 2).eq(0)):
                    own[n] *= -1
                air.copy(out[top + x, y::2], own)
    assert str(pymlir.parse(str(module))) == str(module)
    a, out = numbers(8, 12), zeros(8, 12)
    run(where, module, "f", a, out)
    signed = (a[:, ::-1] * np.tile([-1, 1], 6)).reshape(8, 2, 6)
    np.testing.assert_array_equal(out, signed.swapaxes(1, 2).reshape(8, 12))


def test_channels_carry_slices(where):
    matrix = MemRefType([4, 8], i32)
    with builtin.Module() as module, func.define("f", matrix, matrix) as (a, out):
        feed, drain = air.channel("c", broadcast_shape=[2]), air.channel("c", [2], depth=4)
        with air.launch(), air.segment():
            air.put(feed, a)
            with air.herd(2) as (pe,), scf.loop(0, 4):
                row = air.alloc([8], i32)
                air.get(feed, row, at=[pe])
                air.put(drain, row[pe : pe + 7 : 2], at=[pe])
            with affine.loop(0, 2) as pe:
                air.get(drain, out[:, pe * 4 : pe * 4 + 4], at=[pe])
    a, out = numbers(4, 8), zeros(4, 8)
    run(where, module, "f", a, out)
    np.testing.assert_array_equal(out, np.c_[a[:, ::2], a[:, 1::2]])


def test_herds_that_do_not_wait_may_answer_each_other():
    with builtin.Module() as module, func.define("f", MemRefType([None], i32), index) as (a, n):
        ask, reply = air.channel("ask"), air.channel("reply")
        with air.launch():
            with air.herd(1, wait=False), scf.loop(0, n):
                air.put(ask, a[:4])
                air.get(reply, a[:4])
            with air.herd(1), scf.loop(0, n):
                own = air.alloc([4], i32)
                air.get(ask, own)
                own[0] += own[1]
                air.put(reply, own)
    a = np.int32([1, 2, 3, 4, 5])
    pymlir.compile(module).f(a, 3)
    assert list(a) == [7, 2, 3, 4, 5]


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda a, i: air.copy(air.alloc([4], f32), a[i : i + 5]), "has 5 elements"),
        (lambda a, i: air.copy(air.alloc([4], i32), a[:4]), "elements of 'f32'"),
        (lambda a, i: air.copy(a, a[i]), "expected a memref or a slice of one, not f32"),
        (lambda a, i: air.put(air.channel("c"), a), "unbalanced"),
        (lambda a, i: air.channel("c", [2], broadcast_shape=[3]), "cannot broadcast"),
    ],
)
def test_a_mistake_is_reported_at_its_line(mistake, message):
    with pytest.raises(pymlir.MLIRError, match=message) as caught:
        with builtin.Module() as module, func.define("f", MemRefType([8], f32)) as (a,):
            with air.herd(2) as (i,):
                mistake(a, i)
        pymlir.compile(module)
    position = caught.value.diagnostic.position
    assert (position.file, position.line) == (__file__, mistake.__code__.co_firstlineno)


@pytest.fixture(scope="module")
def manuals_matmul():
    """The names that the first example of docs/air.md leaves, having run on the CPU."""
    source, names = blocks(ROOT / "docs/air.md", "python")[0], {}
    assert len(source.splitlines()) < 30
    exec(source, names)
    return names


def test_the_manuals_matmul_uses_matrix_cores_and_no_scratch(manuals_matmul):
    assembly = compiled(str(manuals_matmul["module"]), "gfx942", "isa")[1].decode()
    assert "v_mfma_f32" in assembly and ".amdhsa_private_segment_fixed_size 0" in assembly


@pytest.mark.parametrize("where", ["cuda", "hip"])
def test_the_manuals_matmul_runs_on_a_gpu(manuals_matmul, where):
    a, b, c = (manuals_matmul[name] for name in "ABC")
    run(where, manuals_matmul["module"], "matmul", a, b, found := np.zeros_like(c))
    np.testing.assert_allclose(found, c, rtol=1e-4)


def test_gets_may_stand_before_the_levels_that_feed_them(where):
    matrix = MemRefType([2, 8], i32)
    with builtin.Module() as module, func.define("f", matrix, matrix) as (a, out):
        middle, drain = air.channel("middle", [2]), air.channel("drain", [2])
        with air.launch():
            with affine.loop(0, 2) as pe:
                air.get(drain, out[pe], at=[pe])
            with air.segment(), air.herd(2) as (pe,):
                air.get(middle, row := air.alloc([8], i32), at=[1 - pe])
                air.put(drain, row[::-1], at=[pe])
            with air.segment(), air.herd(2) as (pe,):
                air.copy(row := air.alloc([8], i32), a[pe])
                air.put(middle, row, at=[pe])
    a, out = numbers(2, 8), zeros(2, 8)
    run(where, module, "f", a, out)
    np.testing.assert_array_equal(out, a[::-1, ::-1])


def test_a_loop_of_puts_and_early_gets_is_split(where):
    matrix = MemRefType([4, 8], i32)
    with builtin.Module() as module, func.define("f", matrix, matrix) as (a, out):
        feed, drain = air.channel("feed"), air.channel("drain")
        with air.launch():
            with scf.loop(0, 4) as i:
                air.put(feed, a[i])
                air.get(drain, out[i])
            with air.segment(), air.herd(1):
                air.get(feed, whole := air.alloc([4, 8], i32))
                air.put(drain, whole[::-1])
    a, out = numbers(4, 8), zeros(4, 8)
    run(where, module, "f", a, out)
    np.testing.assert_array_equal(out, a[::-1])
    if where == "cpu":
        with pytest.raises(pymlir.MLIRError, match="overlap"):
            run(where, module, "f", a, a)


def test_tasks_free_a_buffer_once_however_often_the_program_does():
    matrix = MemRefType([4, 8], i32)
    with builtin.Module() as module, func.define("f", matrix, matrix) as (a, out):
        with air.herd(1):
            often, never = air.alloc([8], i32), air.alloc([8], i32)
            with scf.loop(0, 4) as i:
                air.copy(often, a[i])
                air.copy(never, often)
                air.copy(out[i], never)
                memref.Dealloc(often)
    frees = list(module.run("air-to-async").walk(memref.Dealloc))
    assert len(frees) == 2 and not any(each.enclosing(scf.For) for each in frees)
    a, out = numbers(4, 8), zeros(4, 8)
    pymlir.compile(module).f(a, out)
    np.testing.assert_array_equal(out, a)


def test_operators_work_on_whole_tiles_in_a_herd(where):
    matrix = MemRefType([8, 16], i32)
    with builtin.Module() as module, func.define("f", matrix, matrix) as (a, out):
        with air.herd(2) as (pe,):
            rows = slice(pe * 4, pe * 4 + 4)
            air.copy(tile := air.alloc([4, 16], i32), a[rows])
            tile[:] = a[0, 1] * -tile + a[:4]
            out[rows] += tile
            with pytest.raises(pymlir.MLIRError, match=r"in a slice of shape \[16\]"):
                out[0] = tile + 1
    a, out = numbers(8, 16), zeros(8, 16) + 1
    run(where, module, "f", a, out)
    np.testing.assert_array_equal(out, 1 - a[0, 1] * a + np.tile(a[:4], (2, 1)))


@pytest.mark.parametrize(
    ("slip", "cause"),
    [
        (lambda a: air.alloc(8, f32), "a shape is a list"),
        (lambda a: air.alloc([8], np.float32), "a type such as"),
        (lambda a: air.channel("c", 2), "a shape is a list"),
        (lambda a: air.put(air.channel("c", [2]), a, at=1), "`at` is a list"),
        (lambda a: air.get(a, air.channel("c")), "expected a memref|is a channel"),
        (lambda a: air.put("c", a), "is a channel"),
    ],
)
def test_a_slip_is_named_at_its_line(slip, cause):
    with builtin.Module(), func.define("f", MemRefType([8], f32)) as (a,):
        with pytest.raises(pymlir.MLIRError, match=f"test_builders.py.*({cause})"):
            slip(a)
