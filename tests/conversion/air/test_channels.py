"""Channels: as queues between tasks on the CPU, and paired into copies in a kernel."""

import random

import numpy as np
import pytest

import pymlir
from pymlir._cores import core_count
from tests.conversion.air.programs import lowered, numbers, program, zeros
from tests.support import refused, upstream_opt

BOTH = ["air-to-async", "air-to-rocdl"]


def run_on_cpu(body, top, **arguments):
    pymlir.compile(program(body, top, **arguments)).f(*arguments.values())


def test_a_launch_feeds_its_herd_through_an_array_of_channels(check):
    top = "air.channel @in [2, 2]\nair.channel @out [2, 2]"
    body = """air.launch (%b) in (%nb=%c3) {
      scf.parallel (%p, %q) = (%c0, %c0) to (%c2, %c2) step (%c1, %c1) {
        put @in[%p, %q] (%a[%b, %p, %q, 0] [8] [1])
      }
      air.segment { air.herd tile (%x, %y) in (%nx=%c2, %ny=%c2) {
        %m = alloc 8xi32, 2
        get @in[%x, %y] (%m[*])
        put @out[%y, %x] (%m[7] [8] [-1])
      } }
      scf.forall (%p, %q) in (2, 2) {
        get @out[%p, %q] (%out[%b, %p, %q, 0] [8] [1])
      } }"""
    a = numbers(3, 2, 2, 8)
    expected = {"out": a.swapaxes(1, 2)[..., ::-1]}
    upstream_opt(str(lowered(check(body, expected, top, paths=BOTH, a=a, out=zeros(*a.shape)))))


@pytest.mark.parametrize("width", [4, 4096])
def test_a_broadcast_reaches_consumers_that_start_first(check, width):
    top = "air.channel @c [1] {broadcast_shape = [3]}"
    body = f"""air.launch () in () {{
      %consumers = air.herd async tile (%x) in (%n=%c3) {{
        scf.for %k = %c0 to %c5 step %c1 {{
          get @c[%x] (%out[%x, %k, 0] [{width}] [1])
        }}
      }}
      %both = air.wait_all async [%consumers]
      scf.for %k = %c0 to %c5 step %c1 {{
        put @c[] (%a[%k, 0] [{width}] [1])
      }}
      air.wait_all [%both] }}"""
    a = numbers(5, width)
    check(body, {"out": np.stack([a] * 3)}, top, paths=BOTH, a=a, out=zeros(3, 5, width))


def test_a_put_may_choose_its_receiver_and_pad(check):
    top = "air.channel @c [1] {broadcast_shape = [2], depth = 2}"
    body = """air.launch () in () {
      scf.for %k = %c0 to %c4 step %c1 {
        %to = arith.remui %k, %c2 : index
        put @c[] (%a[%k, 0] [2] [1]) dest(%to) {pad_before = array<i32: 1>, pad_after = array<i32: 0>}
      }
      air.herd tile (%x) in (%n=%c2) {
        get @c[%x] (%out[%x, 0, 0] [3] [1])
        get @c[%x] (%out[%x, 1, 0] [3] [1])
      } }"""
    a = numbers(4, 2)
    expected = np.pad(a, [(0, 0), (1, 0)]).reshape(2, 2, 3).swapaxes(0, 1)
    check(body, {"out": expected}, top, paths=BOTH, a=a, out=numbers(2, 2, 3))


def test_pes_exchange_around_a_ring_any_number_of_times(check):
    body = """air.herd tile (%x) in (%size=%c4) {
      %m = alloc 2xi32, 2
      %right = arith.addi %x, %c1 : index
      %next = arith.remui %right, %c4 : index
      dma (%m[*], %a[%x, 0] [2] [1])
      scf.for %k = %c0 to %n step %c1 {
        put @ring[%next] (%m[*])
        get @ring[%x] (%m[*])
      }
      dma (%a[%x, 0] [2] [1], %m[*])
    }"""
    a = numbers(4, 2)
    check(body, {"a": np.roll(a, 3, 0)}, "air.channel @ring [4]", paths=BOTH, a=a, n=3)


def test_pes_pass_a_running_sum_along(check):
    body = """air.herd tile (%x) in (%size=%c5) {
      %m = alloc 1xi32, 2
      memref.store %i0, %m[%c0]
      %has_left = arith.cmpi ne, %x, %c0 : index
      scf.if %has_left {
        get @chain[%x] (%m[*])
      }
      %u = memref.load %m[%c0]
      %v = memref.load %a[%x]
      %w = arith.addi %u, %v : i32
      memref.store %w, %m[%c0]
      memref.store %w, %a[%x]
      %next = arith.addi %x, %c1 : index
      %has_right = arith.cmpi ult, %next, %c5 : index
      scf.if %has_right {
        put @chain[%next] (%m[*])
      }
    }"""
    a = numbers(5)
    check(body, {"a": a.cumsum()}, "air.channel @chain [5]", paths=BOTH, a=a)


def test_lanes_read_what_their_pe_got(check):
    body = """air.launch () in () {
      put @c[] (%a[*])
      air.herd tile (%x) in (%size=%c2) {
        %m = alloc 4xi32, 2
        %lane = gpu.lane_id
        get @c[%x] (%m[*])
        %at = arith.remui %lane, %c4 : index
        %v = memref.load %m[%at]
        memref.store %v, %out[%x, %lane]
      } }"""
    a, top = numbers(4), "air.channel @c [1] {broadcast_shape = [2]}"
    check(body, {"out": np.tile(a, (2, 16))}, top, a=a, out=zeros(2, 64))


def test_an_execute_may_give_a_value_that_a_later_put_brings(check):
    body = """air.launch () in () { air.segment {
      %m = alloc 8xi32, 1
      %got = get async @c[] (%m[*])
      %read, %v = air.execute [%got] -> (i32) {
        %w = memref.load %m[%c1]
        air.execute_terminator %w : i32
      }
      %twice = arith.addi %v, %v : i32
      %stored = air.execute [%read] { memref.store %twice, %out[%c0]
      }
      put @c[] (%a[*])
      air.wait_all [%stored] } }"""
    a = numbers(8)
    check(body, {"out": 2 * a[1:2]}, "air.channel @c []", paths=BOTH, a=a, out=zeros(1))


def test_data_goes_down_and_up_every_level(check):
    top = "air.channel @l3 []\nair.channel @o3 []\nair.channel @l2 [2]\nair.channel @o2 [2]"
    body = """air.launch (%b) in (%nb=%c3) {
      %sent = put async @l3[] (%a[%b, 0] [8] [1])
      %back = get async @o3[] (%out[%b, 0] [8] [1])
      %done = air.segment async {
        %m = alloc 8xi32, 1
        %r = alloc 8xi32, 1
        %g = get async @l3[] (%m[*])
        %p0 = put async [%g] @l2[%c0] (%m[0] [4] [2])
        %p1 = put async [%g] @l2[%c1] (%m[1] [4] [2])
        %g0 = get async @o2[%c0] (%r[0] [4] [1])
        %g1 = get async @o2[%c1] (%r[4] [4] [1])
        %o = put async [%g0, %g1] @o3[] (%r[*])
        %h = air.herd async tile (%x) in (%n=%c2) {
          %own = alloc 4xi32, 2
          get @l2[%x] (%own[*])
          linalg.add ins(%own, %own : !own, !own) outs(%own : !own)
          put @o2[%x] (%own[*])
        } } }"""
    a = numbers(3, 8)
    check(body, {"out": 2 * np.c_[a[:, ::2], a[:, 1::2]]}, top, paths=BOTH, a=a, out=zeros(3, 8))


REQUEST_AND_REPLY = """air.launch () in () {
  %client = air.herd async tile (%x) in (%size=%c1) {
    scf.for %k = %c0 to %n step %c1 {
      put @ask[] (%a[*])
      get @reply[] (%a[*])
    }
  }
  %server = air.herd async tile (%x) in (%size=%c1) {
    %m = alloc 4xi32, 2
    scf.for %k = %c0 to %n step %c1 {
      get @ask[] (%m[*])
      linalg.add ins(%m, %m : !m, !m) outs(%m : !m)
      put @reply[] (%m[*])
    }
  } }"""


def test_feedback_runs_on_the_cpu_but_cannot_be_paired():
    a, top = numbers(4), "air.channel @ask []\nair.channel @reply []"
    expected = a * 8
    run_on_cpu(REQUEST_AND_REPLY, top, a=a, n=3)
    np.testing.assert_array_equal(a, expected)
    refused(program(REQUEST_AND_REPLY, top, a=a, n=3), "cannot be paired", "air-to-rocdl")


def test_puts_may_run_further_ahead_than_the_depth(check):
    body = """air.launch () in () { air.segment {
      scf.for %k = %c0 to %c6 step %c1 {
        put @in[] (%a[%k, 0] [4] [1])
      }
      air.herd tile (%x) in (%size=%c1) {
        %m = alloc 4xi32, 2
        scf.for %k = %c0 to %c6 step %c1 {
          get @in[] (%m[*])
          put @out[] (%m[3] [4] [-1])
        }
      }
      get @out[] (%out[*])
    } }"""
    a, top = numbers(6, 4), "air.channel @in []\nair.channel @out []"
    check(body, {"out": a[:, ::-1]}, top, paths=BOTH, a=a, out=zeros(6, 4))


def test_more_may_be_put_than_a_queue_holds_at_first():
    body = """scf.for %k = %c0 to %c9 step %c1 {
      put @c[] (%a[%k, 0] [100000] [1])
    }
    get @c[] (%out[*])"""
    a, out = numbers(9, 100000), zeros(9, 100000)
    run_on_cpu(body, "air.channel @c []", a=a, out=out)
    np.testing.assert_array_equal(out, a)


@pytest.mark.parametrize("seed", range(2))
def test_puts_and_gets_may_cut_the_stream_anywhere(check, seed):
    rng, lines, given, taken = random.Random(seed), [], 0, 0
    while taken < 24:
        if given < 24 and (given - taken < 9 or rng.random() < 0.2):
            count = min(rng.choice([0, 3, 7, 8]), 24 - given)
            lines.append(f"put @c[%x] (%a[%x, {given}] [{count}] [1])")
            given += count
        else:
            count = min(rng.choice([5, 6, 10]), given - taken)
            lines.append(f"get @c[%x] (%out[%x, {taken}] [{count}] [1])")
            taken += count
    body = "air.herd tile (%x) in (%size=%c3) {\n" + "\n".join(lines) + "\n}"
    a = numbers(3, 24)
    check(body, {"out": a}, "air.channel @c [3]", paths=BOTH, a=a, out=zeros(3, 24))


def test_each_receiver_of_a_broadcast_cuts_it_as_it_likes(check):
    body = """air.launch (%b) in (%nb=%c2) {
      put @c[] (%a[%b, 0, 0] [12] [1])
      air.herd tile (%x) in (%size=%c3) {
        %count = arith.addi %x, %c2 : index
        scf.for %k = %c0 to %c12 step %count {
          get @c[%x] (%out[%b, %x, %k] [%count] [1])
        }
      } }"""
    a, top = numbers(2, 1, 12), "air.channel @c [1] {broadcast_shape = [3]}"
    check(body, {"out": a.repeat(3, 1)}, top, paths=BOTH, a=a, out=zeros(2, 3, 12))


def test_pes_that_share_a_queue_use_it_in_order(check):
    body = """air.launch () in () {
      put @in[] (%a[*])
      air.herd tile (%x, %y) in (%nx=%c2, %ny=%c2) {
        %m = alloc 2xi32, 2
        scf.for %k = %c0 to %c3 step %c1 {
          get @in[] (%m[*])
          dma (%seen[%x, %y, %k, 0] [2] [1], %m[*])
          put @out[] (%m[*])
        }
      }
      get @out[] (%out[*])
    }"""
    a, top = numbers(2, 2, 3, 2), "air.channel @in []\nair.channel @out []"
    check(body, {"out": a, "seen": a}, top, paths=BOTH, a=a, out=a * 0, seen=a * 0)


def test_asynchronous_puts_keep_the_order_of_the_text(check):
    body = """air.launch () in () {
      %slow = air.execute {
        scf.for %k = %c0 to %c20000 step %c1 {
          %v = memref.load %a[%c0]
          %w = arith.addi %v, %i1 : i32
          memref.store %w, %a[%c0]
        }
      }
      %first = put async [%slow] @c[] (%a[0] [2] [1])
      %second = put async @c[] (%a[2] [2] [1])
      get @c[] (%out[*])
    }"""
    a = numbers(4)
    check(body, {"out": a + [20000, 0, 0, 0]}, "air.channel @c []", paths=BOTH, a=a, out=a * 0)


RUN_TIME_SIZES = """air.launch (%b) in (%nb=%c2) {
  put @c[] (%a[%b, 0] [%n] [1])
  put @c[] (%a[%b, %n] [%m] [1])
  get @c[] (%out[%b, 0] [%m] [1])
  get @c[] (%out[%b, %m] [%n] [1])
}"""


def test_sizes_may_be_known_only_at_run_time(check):
    a, top = numbers(2, 8), "air.channel @c []"
    check(RUN_TIME_SIZES, {"out": a}, top, paths=BOTH, a=a, out=a * 0, n=4, m=4)


def test_only_tasks_can_cut_at_places_known_only_at_run_time():
    a, out, top = numbers(2, 8), zeros(2, 8), "air.channel @c []"
    run_on_cpu(RUN_TIME_SIZES, top, a=a, out=out, n=3, m=5)
    np.testing.assert_array_equal(out, a)
    kernel = pymlir.compile(lowered(program(RUN_TIME_SIZES, top, a=a, out=out, n=3, m=5)))
    with pytest.raises(pymlir.MLIRError, match="must take just one put's elements"):
        kernel.f(a, out, 3, 5)


@pytest.mark.skipif(core_count() < 2, reason="needs two cores")
def test_pes_run_at_the_same_time():
    """Each PE spins until it sees the other's flag, which it never would on one core."""
    body = """air.herd tile (%x) in (%size=%c2) {
      put @c[%x] (%out[%x] [1] [1])
      get @c[%x] (%out[%x] [1] [1])
      %other = arith.subi %c1, %x : index
      %old = memref.atomic_rmw addi %i1, %flags[%x] : (i32, !flags) -> i32
      %tries = scf.while (%try = %c0) : (index) -> index {
        %seen = memref.atomic_rmw addi %i0, %flags[%other] : (i32, !flags) -> i32
        memref.store %seen, %out[%x]
        %unseen = arith.cmpi eq, %seen, %i0 : i32
        %patient = arith.cmpi ult, %try, %c2000000000 : index
        %again = arith.andi %unseen, %patient : i1
        scf.condition(%again) %try : index
      } do {
      ^bb0(%try: index):
        %next = arith.addi %try, %c1 : index
        scf.yield %next : index
      }
    }"""
    out = zeros(2)
    run_on_cpu(body, "air.channel @c [2]", flags=zeros(2), out=out)
    assert list(out) == [1, 1]


def test_a_deadlock_names_every_blocked_end():
    body = """air.herd tile (%x) in (%size=%c2) {
      %other = arith.subi %c1, %x : index
      get @c[%x] (%a[*])
      put @c[%other] (%a[*])
    }"""
    text = program(body, "air.channel @c [2]", a=zeros(4))
    compiled = pymlir.compile(text)
    for _ in range(2):
        with pytest.raises(pymlir.MLIRError, match=r"get on @c\[0\], get on @c\[1\]") as caught:
            compiled.f(zeros(4))
        assert "channel.get" in text.splitlines()[caught.value.diagnostic.position.line - 1]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("scf.for %k = %c0 to %n step %c1 {\n put @c[] (%a[*])\n }", "never received"),
        ("put @c[] (%a[*])\n get @c[] (%a[0] [%n] [1])", "never received in full"),
        ("put @c[%n] (%a[*])\n get @c[%n] (%a[*])", "out of bounds"),
    ],
)
def test_faults_that_show_only_at_run_time(body, message):
    with pytest.raises(pymlir.MLIRError, match=message):
        run_on_cpu(body, "air.channel @c [1]", a=zeros(4), n=1)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (
            "air.herd tile (%x) in (%s=%c3) {\n put @c[] (%a[*])\n }\n get @c[] (%a[*])",
            "puts give 8 more elements",
        ),
        ("put @c[] (%a[0] [3] [1])\n get @c[] (%a[*])", "gets take 1 more element than"),
        ("put @c[%c1] (%a[*])\n get @c[%c1] (%a[*])", "index 1 is out of bounds"),
        ("put @c[] (%a[*])\n get @c[] (%real[*])", "which carries 'i32'"),
        ("put @none[] (%a[*])", "not a declared air.channel"),
    ],
)
def test_faults_that_are_compile_errors_on_every_target(body, message):
    text = program(body, "air.channel @c [1]", a=zeros(4), real=zeros(4, dtype=np.float32))
    refused(text, message, "air-to-rocdl")
    with pytest.raises(pymlir.MLIRError, match=message):
        pymlir.compile(text)


def test_instances_that_run_as_tasks_keep_their_queues_apart():
    body = """air.launch (%b, %d) in (%nb=%c3, %nd=%c2) {
      scf.for %k = %c0 to %n step %c1 {
        put @c[] (%a[%b, %d, %k] [1] [1])
      }
      air.herd tile (%x) in (%size=%c1) {
        get @c[] (%out[%b, %d, 0] [%n] [1])
      } }"""
    a, out = numbers(3, 2, 50), zeros(3, 2, 50)
    run_on_cpu(body, "air.channel @c []", a=a, out=out, n=50)
    np.testing.assert_array_equal(out, a)


def test_gets_stay_in_order_while_puts_go_out_of_turn():
    """No feeder ends before all have put, so none can know that its turn has come."""
    body = """air.launch () in () {
      %takers = air.herd async tile (%x) in (%size=%c2) {
        get @c[] (%out[%x, 0] [2] [1])
        get @c[] (%out[%x, 2] [1] [1])
      }
      %feeders = air.herd async tile (%x) in (%size=%c6) {
        %m = alloc 1xi32, 2
        put @c[] (%a[%x] [1] [1])
        get @go[%x] (%m[*])
      }
      put [%takers] @go[] (%a[0] [1] [1])
    }"""
    a, out = numbers(6), zeros(2, 3)
    run_on_cpu(body, "air.channel @c []\nair.channel @go [1] {broadcast_shape = [6]}", a=a, out=out)
    np.testing.assert_array_equal(out.ravel(), a)
