"""What a DMA copies, and how."""

import random
from math import prod

import numpy as np
import pytest

import pymlir
from tests.codegen.processors import device
from tests.conversion.air.programs import lowered, numbers, program, zeros
from tests.support import refused, upstream_opt


@pytest.fixture(params=["cpu", "cuda", "hip"])
def target(request):
    device(request.param)
    return request.param


def in_launch(body):
    return f"air.launch () in () {{\n{body}\n}}"


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("[1, 2] [2, 4] [8, 1]", lambda a: a[1:3, 2:6]),
        ("[0, 3] [8] [8]", lambda a: a[:, 3]),
        ("[5] [8] [2]", lambda a: a.ravel()[10:26:2]),
        ("[1, 1, 1] [2, 2, 2] [16, 8, 1]", lambda a: a[[3, 4, 5, 6], 1:3]),
        ("[2, 1] [4, 2] [1, 8]", lambda a: a[2:4, 1:5].T),
        ("[0, 7] [8] [-1]", lambda a: a[0, ::-1]),
        ("[%n, %n] [2, %n] [%c8, 1]", lambda a: a[4:6, 4:8]),
        ("[3, 0] [2, 4] [0, 1]", lambda a: a[[3, 3], :4]),
    ],
)
def test_addresses(check, source, expected):
    a = numbers(8, 8)
    body = in_launch(f"dma (%out[*], %a{source})")
    check(body, {"out": expected(a).ravel()}, a=a, out=zeros(8), n=4)


@pytest.mark.parametrize("level", ["air.launch () in ()", "air.herd tile (%x) in (%nx=%c1)"])
def test_a_window_may_overlap_its_source(check, level):
    a = numbers(8, 8)
    body = f"""{level} {{
      dma (%a[0, 0] [8, 8] [8, 1], %a[0, 0] [8, 8] [1, 8])
      dma (%a[0, %n] [40] [1], %a[0, 0] [40] [1])
    }}"""
    expected = a.T.ravel()
    expected[3:43] = expected[:40].copy()
    check(body, {"a": expected.reshape(8, 8)}, paths=["", "air-to-async"], a=a, n=3)


@pytest.mark.parametrize("path", ["", "air-to-async"])
def test_two_arguments_may_overlap(target, path):
    if path and target != "cpu":
        pytest.skip("tasks run on the CPU")
    text = """func.func @f(%a: memref<?xi32>, %b: memref<?xi32>, %n: index, %m: index) {
      %c2 = arith.constant 2 : index
      air.launch (%i) in (%size=%c2) args(%to=%a, %from=%b, %k=%n, %l=%m) : memref<?xi32>, memref<?xi32>, index, index {
        %at = affine.apply affine_map<(i) -> (i * 20000)>(%i)
        air.dma_memcpy_nd (%to[%at] [%k] [1], %from[%at] [%l] [1]) : (memref<?xi32>, memref<?xi32>)
      }
      return
    }"""
    module = pymlir.parse(text)
    f = pymlir.compile(module.run(path) if path else module, target).f
    for to, source, count in [(3, 0, 15000), (0, 5, 14000), (0, 0, 15000), (40000, 0, 15000)]:
        a = np.arange(80000, dtype=np.int32)
        expected = a.copy()
        for at in (0, 20000):
            expected[to + at :][:count] = a[source + at :][:count]
        f(a[to : to + 40000], a[source : source + 40000], 15000, count)
        np.testing.assert_array_equal(a, expected)


def test_overlapping_windows_of_any_size(target):
    text = """!m = memref<?x?xi32>
    func.func @f(%a: !m, %n: index) {
      %c2 = arith.constant 2 : index
      air.herd tile (%x) in (%pes=%c2) args(%m=%a, %k=%n) : !m, index {
        %row = arith.muli %x, %k : index
        air.dma_memcpy_nd (%m[%row, 0] [%k, %k] [%k, 1], %m[%row, 0] [%k, %k] [1, %k]) : (!m, !m)
        %own = memref.alloc() : memref<200xi32, 2>
        air.dma_memcpy_nd (%own[0] [%k] [1], %m[%row, 0] [%k] [1]) : (memref<200xi32, 2>, !m)
        air.dma_memcpy_nd (%own[1] [%k] [1], %own[0] [%k] [1]) : (memref<200xi32, 2>, memref<200xi32, 2>)
        air.dma_memcpy_nd (%m[%row, 0] [%k] [1], %own[0] [%k] [1]) : (!m, memref<200xi32, 2>)
      }
      return
    }"""
    a = np.arange(2 * 130 * 130, dtype=np.int32).reshape(2, 130, 130)
    expected = a.transpose(0, 2, 1).copy()
    expected[:, 0, 1:] = expected[:, 0, :-1].copy()
    pymlir.compile(text, target).f(a.reshape(260, 130), 130)
    np.testing.assert_array_equal(a, expected)


def test_a_dma_that_can_have_no_temporary_asserts_that_it_needs_none():
    text = """!m = memref<?xi32>
    func.func @f(%a: !m, %at: index, %n: index) {
      air.launch () in () args(%m=%a, %i=%at, %k=%n) : !m, index, index {
        air.dma_memcpy_nd (%m[%i] [%k] [1], %m[0] [%k] [1]) : (!m, !m)
      }
      return
    }"""
    f = pymlir.compile(pymlir.parse(text).run("air-to-rocdl{arguments=bare}")).f
    f(a := np.arange(8, dtype="i4"), 0, 8), f(a, 4, 4)
    assert a.tolist() == [0, 1, 2, 3] * 2
    with pytest.raises(pymlir.MLIRError, match="4:9: error: .*this DMA's sides overlap"):
        f(a, 3, 4)


def test_padding(check):
    a, pads = numbers(8, 8), "{pad_before = array<i32: 1, 2>, pad_after = array<i32: 2, 0>}"
    body = in_launch(f"dma (%out[0, 1] [6, 7] [9, 1], %a[2, 1] [3, %n] [8, 1]) {pads}")
    out = numbers(6, 9)
    expected = out.copy()
    expected[:, 1:8] = np.pad(a[2:5, 1:6], [(1, 2), (2, 0)])
    check(body, {"out": expected}, paths=["", "air-to-async"], a=a, out=out, n=5)


def test_views_and_dynamic_shapes(check):
    view = "memref<?x3xi32, strided<[?, 2], offset: ?>>"
    body = in_launch(f"""
      %v = memref.subview %a[1, 1] [%n, 3] [1, 2] : !a to {view}
      %size = arith.minsi %n, %c8 : index
      %tile = memref.alloc(%size) : memref<?x3xi32, 1>
      dma (%tile[*], %v[*])
      dma (%out[*], %tile[*])""")
    a, types = numbers(8, 8), {"a": "memref<?x?xi32>", "v": view, "out": "memref<?xi32>"}
    check(body, {"out": a[1:6, 1:7:2].ravel()}, types=types, a=a, out=zeros(15), n=5)


def random_window(rng, sizes):
    """Strides and a start that keep the elements distinct, and the room that they need."""
    order = list(range(len(sizes)))
    if rng.random() < 0.3:
        rng.shuffle(order)
    strides, room = [0] * len(sizes), 1
    for axis in reversed(order):
        strides[axis] = room
        room = room * sizes[axis] + rng.choice([0, 0, 1, 4, 8])
    start = rng.choice([0, 0, 1, 4, 16])
    addresses = start + np.tensordot(strides, np.indices(sizes), 1).ravel()
    return start, strides, addresses, start + room


@pytest.mark.parametrize("seed", range(8))
def test_random_copies(check, seed):
    rng, lines, arrays, expected = random.Random(seed), [], {}, {}

    def entries(values):
        names = []
        for value in values:
            if rng.random() < 0.25:
                arrays[f"n{len(arrays)}"] = int(value)
                value = f"%n{len(arrays) - 1}"
            names.append(str(value))
        return f"[{', '.join(names)}]"

    for case in range(4):
        factors = [rng.choice([1, 2, 3, 4, 5, 8]) for _ in range(3)]
        dtype, sides = rng.choice([np.int8, np.int16, np.int32, np.float64]), []
        for name in f"d{case}", f"s{case}":
            rng.shuffle(factors)
            cut = rng.randrange(3)
            sizes = [prod(factors[: cut + 1]), *factors[cut + 1 :]]
            start, strides, addresses, room = random_window(rng, sizes)
            arrays[name] = numbers(room, dtype=dtype)
            sides.append((addresses, f"%{name}{' '.join(map(entries, ([start], sizes, strides)))}"))
        expected[f"d{case}"] = arrays[f"d{case}"].copy()
        expected[f"d{case}"][sides[0][0]] = arrays[f"s{case}"][sides[1][0]]
        lines.append(f"dma ({sides[0][1]}, {sides[1][1]})")
    lines.append(f"air.herd tile (%x) in (%size=%c{rng.choice([1, 3, 8, 50])}) {{ }}")
    upstream_opt(str(lowered(check(in_launch("\n".join(lines)), expected, **arrays))))


def test_aligned_copies_are_wide_and_others_are_checked(check):
    def lowering(offset):
        body = in_launch(f"%at = arith.muli %n, %c8 : index\n dma (%out[*], %a[{offset}] [64] [1])")
        a = numbers(128, dtype=np.float32)
        start = {"%at": 24, "%n": 3}[offset]
        text = check(body, {"out": a[start : start + 64]}, a=a, out=zeros(64, dtype=a.dtype), n=3)
        return str(lowered(text))

    known, doubtful = lowering("%at"), lowering("%n")
    assert "vector<4xf32>" in known and "scf.if" not in known and "scf.for" not in known
    assert "vector<4xf32>" in doubtful and "scf.if" in doubtful


@pytest.mark.parametrize("source", ["[0, 0] [%n, %n] [64, 1]", "[0, 0] [30, 40] [64, 1]"])
def test_no_loop_divides(source):
    body = in_launch(f"dma (%out[0, 0] [40, 30] [64, 1], %a{source})")
    module = lowered(program(body, a=zeros(64, 64), out=zeros(64, 64), n=1))
    loops = [op for op in module.walk() if op.name == "scf.for"]
    assert loops
    assert not [op for loop in loops for op in loop.walk() if op.name[6:9] in ("div", "rem")]


@pytest.mark.parametrize(
    ("operands", "message"),
    [
        ("%out[*], %a[*]", "source has 64 elements, but destination has 8"),
        ("%out[*], %a[7, 1] [8] [1]", "source: elements 57 to 64 are out of bounds"),
        ("%out[%n] [8] [2], %a[0, 0] [8] [1]", "destination: elements 0 to 14"),
        ("%out[*], %a[0, 3] [8] [-1]", "elements -4 to 3"),
        ("%out[*], %real[*]", "copies elements of 'f32'"),
        ("%out[*], %a[1, 1, 1] [8] [1]", "3 offsets fit neither"),
    ],
)
def test_a_copy_that_is_sure_to_be_wrong_is_refused(operands, message):
    arrays = {"a": zeros(8, 8), "out": zeros(8), "real": zeros(8, dtype=np.float32), "n": 0}
    for lowering in "air-to-rocdl", "air-to-async":
        refused(program(in_launch(f"dma ({operands})"), **arrays), message, lowering)
