"""Channels: as queues between tasks on the CPU, and paired into copies in a kernel."""

import numpy as np
import pytest

import pymlir
from tests.conversion.air.programs import lowered, numbers, program, zeros
from tests.support import refused, upstream_opt

BOTH = ["", "air-to-rocdl"]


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


TWO_AHEAD = """
  put @c[] (%a[0] [2] [1])
  put @c[] (%a[2] [2] [1])
  get @c[] (%a[2] [2] [1])
  get @c[] (%a[0] [2] [1])"""


def test_depth_is_how_many_puts_can_be_unread(check):
    a = numbers(4)
    check(TWO_AHEAD, {"a": np.roll(a, 2)}, "air.channel @c [] {depth = 2}", paths=BOTH, a=a)


def test_a_put_waits_while_the_channel_is_full():
    with pytest.raises(pymlir.MLIRError, match=r"deadlock: .* put on @c\[\]"):
        run_on_cpu(TWO_AHEAD, "air.channel @c []", a=numbers(4))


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
        ("put @c[] (%a[*])\n get @c[] (%a[0] [%n] [1])", "takes 4 bytes, but the put gave 16"),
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
            "2 more puts",
        ),
        ("put @c[] (%a[*])\n get @c[] (%a[0] [2] [1])", "has 4 elements, but the get takes 2"),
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
