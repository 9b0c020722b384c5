"""air-dependency, air-dependency-canonicalize, air-dma-to-channel and air-rank-to-launch.

Tasks run latest first here, so that a missing dependency gives a wrong result.
PYMLIR_LONG_TESTS=1 takes more random programs.
"""

import random
from types import SimpleNamespace

import numpy as np
import pytest

import pymlir
from pymlir.dialects import air
from pymlir.runtime import air_tasks, scheduler
from tests.conversion.air.programs import numbers, program, run, zeros
from tests.conversion.air.random_programs import RandomProgram, walk
from tests.support import IS_LONG, refused

TOKENS = "air-dependency,air-dependency-canonicalize"
PIPELINES = [
    f"{TOKENS},air-to-async",
    "air-dma-to-channel,air-dependency",
    "air-dependency,air-dma-to-channel,air-dependency-canonicalize,canonicalize,air-to-async",
]


@pytest.fixture(autouse=True)
def latest_first(monkeypatch):
    def pop(ready):
        return ready.pop(ready.index(max(ready, key=lambda entry: entry[0])))

    monkeypatch.setattr(scheduler, "heapq", SimpleNamespace(heappush=list.append, heappop=pop))
    monkeypatch.setattr(air_tasks, "core_count", lambda: 1)


def after(passes, body, top="", where="cpu", **arguments):
    """Run the program on the arguments after these passes. Gives what they made of it."""
    module = pymlir.parse(program(body, top, **arguments)).run(passes)
    run(where, module, "f", *arguments.values())
    return module


@pytest.mark.parametrize("seed", range(60 if IS_LONG else 1))
@pytest.mark.parametrize("passes", PIPELINES)
def test_a_random_program_keeps_its_values(seed, passes):
    made = RandomProgram(seed + 2, 0, channels=seed % 3 == 0)
    arguments = made.arguments()
    after(passes, "\n".join(made.mlir), "\n".join(made.top), **arguments)
    np.testing.assert_array_equal(arguments["out"], made.expected())


def waits(text):
    """For each DMA, the numbers of those that it depends on directly."""
    dmas = list(pymlir.parse(text).run(TOKENS).walk(air.DmaMemcpyNd))
    return [{dmas.index(t.op) for t in op.dependencies if t.op in dmas} for op in dmas]


def test_only_windows_that_may_overlap_are_ordered():
    body = """%m = alloc 8x8xi32, 1
      %next = arith.addi %n, %c4 : index
      dma (%m[0, %n] [8, 4] [8, 1], %a[*])
      dma (%m[0, %next] [8, 4] [8, 1], %a[*])
      dma (%m[2, %n] [2, 4] [8, 1], %a[0] [8] [1])
      dma (%b[*], %m[0, 0] [4, 8] [8, 1])"""
    assert waits(program(body, a=zeros(32), b=zeros(32), n=0)) == [set(), set(), {0}, {1, 2}]


def test_windows_that_share_an_element_are_always_ordered():
    rng, lines, touched = random.Random(0), [], []
    for number in range(120):
        strides = [rng.choice([-8, 0, 4, 8, 12]), rng.choice([-1, 1, 1, 2, 3])]
        start = rng.randrange(30, 60)
        lines += [f"%m{number // 2} = alloc 100xi32, 1"] * (number % 2 == 0)
        lines.append(f"dma (%m{number // 2}[{start}] [3, 2] {strides}, %a[*])")
        touched.append(set(walk(start, [3, 2], strides).ravel()))
    found = [bool(each) for each in waits(program("\n".join(lines), a=zeros(6)))[1::2]]
    meet = [bool(a & b) for a, b in zip(touched[::2], touched[1::2], strict=True)]
    assert all(np.greater_equal(found, meet)) and 0 < sum(meet) <= sum(found) < 40


def test_two_arguments_may_be_one_array():
    body = "dma (%a[0] [2] [1], %a[2] [2] [1])\n dma (%b[4] [2] [1], %b[0] [2] [1])"
    a = np.arange(6, dtype=np.int32)
    after(f"{TOKENS},air-to-async", body, a=a, b=a)
    assert list(a) == [2, 3, 2, 3, 2, 3]


def test_calls_and_prints_keep_their_order(capfd):
    top = """func.func private @bump(%m: memref<1xi32>) {
      %v = affine.load %m[0] : memref<1xi32>
      %w = arith.addi %v, %v : i32
      affine.store %w, %m[0] : memref<1xi32>
      vector.print %w : i32
      return }"""
    body = """affine.for %k = 0 to 2 {
      func.call @bump(%a) : (!a) -> ()
      func.call @bump(%b) : (!b) -> ()
    }
    vector.print %i7 : i32"""
    after("air-dependency,air-to-async", body, top, a=np.int32([1]), b=np.int32([10]))
    assert capfd.readouterr().out.split() == ["2", "20", "4", "40", "7"]


def test_a_put_still_hands_memory_to_another_pe():
    body = """air.herd tile (%x) in (%size=%c2) {
      %flag = alloc 1xi32, 2
      %other = arith.subi %c1, %x : index
      memref.store %i5, %a[%x]
      put @ready[%other] (%flag[*])
      get @ready[%x] (%flag[*])
      %v = memref.load %a[%other]
      memref.store %v, %out[%x]
    }"""
    out = zeros(2)
    after(f"{TOKENS},air-to-async", body, "air.channel @ready [2]", a=zeros(2), out=out)
    assert list(out) == [5, 5]


SCALE = """air.launch (%b) in (%nb=%c2) { air.segment {
  %rows = alloc 4x8xi32, 1
  dma (%rows[*], %a[%b, 0, 0] [32] [1])
  air.herd tile (%x, %y) in (%nx=%c2, %ny=%c2) {
    %m = alloc 4xi32, 2
    %left = arith.muli %y, %c4 : index
    scf.for %r = %x to %c4 step %c2 {
      dma (%m[*], %rows[%r, %left] [4] [1])
      linalg.add ins(%m, %m : !m, !m) outs(%m : !m)
      dma (%out[%b, %r, %left] [4] [1], %m[*])
    }
  } } }"""


@pytest.mark.parametrize("first", ["cse", "air-dependency"])
def test_dmas_become_channels_that_a_kernel_can_run(where, first):
    a, out = numbers(2, 4, 8), zeros(2, 4, 8)
    module = after(f"{first},air-dma-to-channel", SCALE, where=where, a=a, out=out)
    np.testing.assert_array_equal(out, 2 * a)
    assert [list(op.size) for op in module.walk(air.Channel)] == [[], [2, 2], [2, 2]]
    assert not any(module.walk(air.DmaMemcpyNd))


RUNNING_SUM = """air.herd tile (%x) in (%size=%c2) {
  %m = alloc 1xi32, 2
  affine.for %k = 1 to 4 {
    %last = affine.apply affine_map<(k) -> (k - 1)>(%k)
    dma (%m[*], %a[%x, %last] [1] [1])
    linalg.add ins(%m, %m : !m, !m) outs(%m : !m)
    dma (%TARGET[%x, %k] [1] [1], %m[*])
  } }"""


@pytest.mark.parametrize("first", ["cse", "air-dependency"])
def test_a_hoisted_read_waits_for_the_write_before_it(first):
    a = numbers(2, 4)
    expected = a[:, :1] * [1, 2, 4, 8]
    module = after(f"{first},air-dma-to-channel", RUNNING_SUM.replace("TARGET", "a"), a=a)
    np.testing.assert_array_equal(a, expected)
    assert not any(module.walk(air.DmaMemcpyNd))


def test_arguments_that_hoisting_takes_to_be_apart_are_checked():
    a, b = numbers(2, 4), zeros(2, 4)
    module = pymlir.parse(program(RUNNING_SUM.replace("TARGET", "b"), a=a, b=b))
    compiled = pymlir.compile(module.run("air-dma-to-channel"))
    compiled.f(a, b)
    np.testing.assert_array_equal(b[:, 1:], 2 * a[:, :-1])
    with pytest.raises(pymlir.MLIRError, match="arguments 1 and 2 overlap"):
        compiled.f(a, a)


def test_a_broadcast_set_gives_one_put_for_its_pes(where):
    sets = [f"affine_set<()[x, y] : (x - {row} == 0, y >= 0, 2 - y >= 0)>" for row in (0, 1)]
    body = f"""air.herd tile (%x, %y) in (%nx=%c2, %ny=%c3) {{
      %m = alloc 4xi32, 2
      affine.if {sets[0]}()[%x, %y] {{
        dma (%m[*], %a[%x, 0] [4] [1]) {{broadcast_set = {sets[0]}}}
      }} else {{
        dma (%m[*], %a[%x, 0] [4] [1]) {{broadcast_set = {sets[1]}}}
      }}
      dma (%out[%x, %y, 0] [4] [1], %m[*])
    }}"""
    a, out = numbers(2, 4), zeros(2, 3, 4)
    module = after("air-dma-to-channel", body, where=where, a=a, out=out)
    np.testing.assert_array_equal(out, a[:, None].repeat(3, 1))
    assert [list(op.receivers) for op in module.walk(air.Channel)] == [[1, 3], [1, 3], [2, 3]]


def test_a_dma_whose_place_is_read_from_memory_stays():
    body = """air.herd tile (%x) in (%size=%c2) {
      %m = alloc 1xi32, 2
      %wanted = memref.load %at[%x]
      %place = arith.index_cast %wanted : i32 to index
      dma (%m[*], %a[%place] [1] [1])
      dma (%out[%x] [1] [1], %m[*])
    }"""
    a, out = numbers(4), zeros(2)
    module = after("air-dma-to-channel", body, a=a, at=np.int32([3, 1]), out=out)
    assert list(out) == [a[3], a[1]] and len(list(module.walk(air.DmaMemcpyNd))) == 1


def test_ranks_become_a_loop():
    body = """%done = air.rank async (%r, %s) in (%nr=%c2, %ns=%c3) {
      put @c[%r] (%a[%r, %s] [1] [1])
      %got = get async @c[%r] (%out[%s, %r] [1] [1])
    }
    dma [%done] (%a[*], %out[*])"""
    a = numbers(2, 3)
    expected = a.T.reshape(2, 3).copy()
    after("air-rank-to-launch", body, "air.channel @c [2]", a=a, out=zeros(3, 2))
    np.testing.assert_array_equal(a, expected)
    peers = "air.rank (%r) in (%n=%c2) {\n dma (%a[*], %a[*]) {src_rank = 0}\n }"
    refused(program(peers, a=a), "another rank's memory", "air-rank-to-launch")


@pytest.mark.parametrize(("target", "channels"), [("%own", 2), ("%a", 4)])
def test_a_call_in_the_module_shows_whether_arguments_are_apart(target, channels):
    a = numbers(2, 4)
    callee = program(RUNNING_SUM.replace("TARGET", "b"), a=a, b=a).replace("@f", "private @g")
    callee = str(next(pymlir.parse(callee).walk("func.func")))
    body = f"""%own = alloc 2x4xi32
      func.call @g(%a, {target}) : (!a, !a) -> ()
      dma (%a[0, 1] [2, 3] [4, 1], {target}[0, 1] [2, 3] [4, 1])"""
    expected = np.c_[a[:, 0], 2 * a[:, :-1]] if target == "%own" else a[:, :1] * [1, 2, 4, 8]
    module = after("air-dma-to-channel", body, callee, a=a)
    np.testing.assert_array_equal(a, expected)
    assert len(list(module.walk(air.Channel))) == channels


def test_a_handshake_still_follows_the_store_that_it_announces():
    body = """air.launch () in () { air.segment {
      %m = alloc 1xi32, 1
      %v = memref.load %a[%c1]
      memref.store %v, %a[%c0]
      dma (%m[*], %a[0] [1] [1])
      dma (%out[*], %m[*])
    } }"""
    out = zeros(1)
    after("air-dma-to-channel,air-dependency", body, a=np.int32([1, 2]), out=out)
    assert list(out) == [2]
