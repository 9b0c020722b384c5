"""Each rule of specs/air-on-gpu.md, with the values that it gives."""

import numpy as np
import pytest

from tests.conversion.air.programs import block_size, lowered, numbers, program, zeros
from tests.support import refused, upstream_opt

INCREMENT = """
  %old = memref.load %out[{0}]
  %new = arith.addi %old, %i1 : i32
  memref.store %new, %out[{0}]
"""


def barriers(text):
    return str(lowered(text)).count("gpu.barrier")


@pytest.mark.parametrize("shape", [(), (3,), (3, 2), (2, 3, 4), (2, 3, 2, 3, 2)])
def test_a_launch_runs_each_point_once(check, shape):
    ids = ", ".join(f"%x{n}" for n in range(len(shape)))
    sizes = ", ".join(f"%n{n}=%c{size}" for n, size in enumerate(shape))
    body = f"air.launch ({ids}) in ({sizes}) {{ {INCREMENT.format(ids)} }}"
    check(body, {"out": np.ones(shape)}, out=zeros(*shape))


@pytest.mark.parametrize("n", [0, 3])
def test_a_launch_may_be_dynamic_and_empty(check, n):
    body = f"air.launch (%x) in (%s=%n) {{ {INCREMENT.format('%x')} }}"
    check(body, {"out": np.arange(4) < n}, out=zeros(4), n=n)


def test_nested_segment_spaces_join_the_grid(check):
    body = f"""air.launch (%x) in (%a=%c2) {{ air.segment unroll(%y) in (%b=%c3) {{
      air.segment unroll(%z, %w) in (%d=%c4, %e=%c5) {{ {INCREMENT.format("%x, %y, %z, %w")} }} }} }}"""
    text = check(body, {"out": np.ones((2, 3, 4, 5))}, out=zeros(2, 3, 4, 5))
    assert "scf.for" not in str(lowered(text))


def test_launch_code_beside_a_segment_space_runs_once(check):
    body = f"""air.launch () in () {{
      air.segment unroll(%y) in (%b=%c3) {{ {INCREMENT.format("%y")} }}
      air.segment unroll(%y) in (%b=%c2) {{ {INCREMENT.format("%y")} }}
      {INCREMENT.format("%c3")} }}"""
    check(body, {"out": [2, 2, 1, 1]}, out=zeros(4))


@pytest.mark.parametrize("wave_size", [1, 8, 32, 64])
def test_lanes_and_shuffles_follow_the_wave_size(check, wave_size):
    body = f"""air.launch () in () {{ air.segment {{ air.herd tile (%x, %y) in (%a=%c2, %b=%c3) {{
      %lane = gpu.lane_id
      %mine = memref.load %in[%x, %y, %lane]
      %theirs, %ok = gpu.shuffle xor %mine, %i{wave_size - 1}, %i{wave_size} : i32
      memref.store %theirs, %out[%x, %y, %lane]
    }} }} }}"""
    given = numbers(2, 3, wave_size)
    arrays = {"in": given, "out": zeros(2, 3, wave_size)}
    text = check(body, {"out": given[..., ::-1]}, wave_size=wave_size, **arrays)
    assert block_size(text, wave_size) == 6 * wave_size


def test_thread_ids_span_the_herd(check):
    body = """air.launch () in () { air.herd tile (%x, %y) in (%a=%c2, %b=%c3) {
      %tx = gpu.thread_id x
      %ty = gpu.thread_id y
      %v = arith.index_cast %x : index to i32
      memref.store %v, %out[%ty, %tx]
    } }"""
    check(body, {"out": np.tile(np.arange(8) // 4, (3, 1))}, wave_size=4, out=zeros(3, 8))


@pytest.mark.parametrize("pes", ["%c32", "%c1500", "%n"])
def test_a_launch_without_lanes_has_a_thread_for_each_pe(check, pes):
    count = {"%c32": 32, "%c1500": 1500, "%n": 700}[pes]
    body = f"air.herd tile (%x) in (%a={pes}) {{ {INCREMENT.format('%x')} }}"
    text = check(body, {"out": np.arange(1600) < count}, out=zeros(1600), n=700)
    assert block_size(text) == {32: 32, 1500: 1024, 700: 256}[count]


def test_code_without_a_lane_has_its_effect_once(check):
    body = f"""air.launch () in () {{ air.segment {{
      scf.for %k = %c0 to %c3 step %c1 {{ {INCREMENT.format("%c4")} }}
      air.herd tile (%x) in (%a=%c4) {{
        %lane = gpu.lane_id
        scf.for %k = %c0 to %x step %c1 {{
          {INCREMENT.format("%x")}
          %seen = memref.load %lanes[%x, %lane]
          %sum = arith.addi %seen, %new : i32
          memref.store %sum, %lanes[%x, %lane]
        }}
      }} }} }}"""
    expected = {"out": [0, 1, 2, 3, 3], "lanes": np.tile([[0], [1], [3], [6]], 64)}
    check(body, expected, out=zeros(5), lanes=zeros(4, 64))


def test_an_atomic_without_a_lane_runs_once_and_all_lanes_see_its_result(check):
    body = """air.launch () in () { air.herd tile (%x) in (%a=%c3) {
      %lane = gpu.lane_id
      %old = memref.atomic_rmw addi %i5, %out[%x] : (i32, !out) -> i32
      memref.store %old, %seen[%x, %lane]
    } }"""
    out = numbers(3)
    check(body, {"out": out + 5, "seen": np.tile(out[:, None], 64)}, out=out, seen=zeros(3, 64))


def test_private_memory_lasts_across_herds_of_different_sizes(check):
    body = """air.launch () in () { air.segment {
      %own = alloc 1xi32, 2
      memref.store %i7, %own[%c0]
      air.herd tile (%x, %y) in (%a=%c2, %b=%c2) {
        %v = memref.load %in[%x, %y]
        memref.store %v, %own[%c0]
      }
      air.herd tile (%x, %y) in (%a=%c3, %b=%c4) {
        %v = memref.load %own[%c0]
        memref.store %v, %out[%x, %y]
      } } }"""
    given = numbers(2, 2)
    expected = {"out": np.pad(given, [(0, 1), (0, 2)], constant_values=7)}
    check(body, expected, paths=["", "air-to-async"], **{"in": given, "out": zeros(3, 4)})


def test_each_herd_is_complete_before_the_next_op(check):
    body = """air.launch () in () { air.segment {
      %tile = alloc 8xi32, 1
      %next = alloc 8xi32, 1
      dma (%tile[*], %out[*])
      scf.for %k = %c0 to %c3 step %c1 {
        air.herd tile (%x) in (%a=%c8) {
          %right = arith.addi %x, %c1 : index
          %from = arith.remui %right, %c8 : index
          %v = memref.load %tile[%from]
          memref.store %v, %next[%x]
        }
        air.herd tile (%x) in (%a=%c2) {
          %at = arith.muli %x, %c4 : index
          dma (%tile[%at] [4] [1], %next[%at] [4] [1])
        }
      }
      dma (%out[*], %tile[*])
    } }"""
    out = numbers(8)
    text = check(body, {"out": np.roll(out, -3)}, paths=["", "air-to-async"], out=out)
    assert barriers(text) == 3
    upstream_opt(str(lowered(text)))


def test_independent_copies_share_one_barrier(check):
    body = """air.launch () in () { air.segment {
      %p = alloc 8xi32, 1
      %q = alloc 8xi32, 1
      dma (%p[*], %a[*])
      dma (%q[*], %b[*])
      air.herd tile (%x) in (%n=%c8) {
        %u = memref.load %p[%x]
        %v = memref.load %q[%x]
        %w = arith.addi %u, %v : i32
        memref.store %w, %a[%x]
      } } }"""
    a, b = numbers(8), numbers(8)[::-1].copy()
    assert barriers(check(body, {"a": a + b}, a=a, b=b)) == 1


def test_a_dma_in_a_herd_is_complete_for_other_pes(check):
    body = """air.launch () in () { air.segment {
      %tile = alloc 4x8xi32, 1
      air.herd tile (%x) in (%n=%c4) {
        %other = arith.subi %c3, %x : index
        dma (%tile[%x, 0] [8] [1], %a[%x, 0] [8] [1])
        dma (%out[%x, 0] [8] [1], %tile[%other, 0] [8] [1])
      } } }"""
    a = numbers(4, 8)
    check(body, {"out": a[::-1]}, a=a, out=zeros(4, 8))


def test_a_barrier_in_a_smaller_herd_does_not_wait_for_absent_pes(check):
    body = f"""air.launch () in () {{ air.segment {{
      air.herd tile (%x) in (%n=%c3) {{
        %count = memref.load %trips[]
        %end = arith.index_cast %count : i32 to index
        %right = arith.addi %x, %c1 : index
        %from = arith.remui %right, %c3 : index
        scf.for %k = %c0 to %end step %c1 {{
          %v = memref.load %out[%from]
          gpu.barrier
          memref.store %v, %out[%x]
          gpu.barrier
        }}
      }}
      air.herd tile (%x) in (%n=%c8) {{ {INCREMENT.format("%x")} }} }} }}"""
    out = numbers(8)
    expected = np.r_[np.roll(out[:3], -2), out[3:]] + 1
    check(body, {"out": expected}, out=out, trips=np.array(2, np.int32))


def test_lanes_share_a_dma_under_a_branch_on_the_pe(check):
    body = """air.launch () in () { air.herd tile (%x) in (%n=%c3) {
      %lane = gpu.lane_id
      %row = alloc 64xi32, 1
      %first = arith.cmpi eq, %x, %c0 : index
      %v = scf.if %first -> i32 {
        scf.yield %i0 : i32
      } else {
        dma (%row[*], %a[%x, 0] [64] [1])
        %from = arith.subi %c63, %lane : index
        %w = memref.load %row[%from]
        scf.yield %w : i32
      }
      memref.store %v, %out[%x, %lane]
    } }"""
    a = numbers(3, 64)
    check(body, {"out": a[:, ::-1] * [[0], [1], [1]]}, a=a, out=numbers(3, 64))


COUNT_FOR_LANES = INCREMENT.format("%x") + "memref.store %new, %seen[%x, %lane]"


@pytest.mark.parametrize(
    ("control", "counts"),
    [
        (
            f"""scf.while (%k = %c0) : (index) -> index {{
              %go = arith.cmpi ult, %k, %x : index
              scf.condition(%go) %k : index
            }} do {{ ^bb0(%j: index):
              {COUNT_FOR_LANES}
              %next = arith.addi %j, %c1 : index
              scf.yield %next : index
            }}""",
            [0, 1, 2],
        ),
        (
            f"""scf.index_switch %x
            case 2 {{ {COUNT_FOR_LANES}
              scf.yield }}
            case 0 {{ scf.yield }}
            default {{ {COUNT_FOR_LANES}
              scf.yield }}""",
            [0, 1, 1],
        ),
    ],
    ids=["while", "switch"],
)
def test_pes_may_take_different_paths_around_a_barrier(check, control, counts):
    body = f"""air.launch () in () {{ air.segment {{
      air.herd tile (%x) in (%n=%c3) {{
        %lane = gpu.lane_id
        {control}
      }}
      air.herd tile (%x) in (%n=%c4) {{ }} }} }}"""
    expected = {"out": counts, "seen": np.tile(np.c_[counts], 64)}
    check(body, expected, out=zeros(3), seen=zeros(3, 64))


def test_a_wave_may_run_several_pes_in_turn(check):
    body = """air.launch () in () { air.herd tile (%x, %y) in (%a=%c5, %b=%c4) {
      %lane = gpu.lane_id
      %row = alloc 64xi32, 1
      dma (%row[*], %out[%x, %y, 0] [64] [1])
      %from = arith.subi %c63, %lane : index
      %v = memref.load %row[%from]
      memref.store %v, %out[%x, %y, %lane]
    } }"""
    out = numbers(5, 4, 64)
    check(body, {"out": out[..., ::-1]}, out=out)


def test_a_herd_of_negative_size_is_empty(check):
    body = f"air.herd tile (%x, %y) in (%a=%n, %b=%n) {{ {INCREMENT.format('%c0')} }}"
    check(body, {"out": [0]}, paths=["", "air-to-async"], out=zeros(1), n=-2)


def test_a_sum_over_the_wave_does_not_depend_on_the_lane(check):
    body = """air.launch () in () { air.herd tile (%x) in (%n=%c2) {
      %lane = gpu.lane_id
      %v = memref.load %a[%x, %lane]
      %sum = gpu.subgroup_reduce add %v : (i32) -> i32
      %old = memref.load %out[%x]
      %new = arith.addi %old, %sum : i32
      memref.store %new, %out[%x]
    } }"""
    a = numbers(2, 64)
    check(body, {"out": a.sum(1)}, a=a, out=zeros(2))


def test_code_without_a_lane_sees_what_the_lanes_stored(check):
    body = """air.launch () in () { air.herd tile (%x) in (%n=%c2) {
      %lane = gpu.lane_id
      %row = alloc 64xi32, 1
      %v = memref.load %a[%x, %lane]
      memref.store %v, %row[%lane]
      %last = memref.load %row[%c63]
      memref.store %last, %row[%lane]
      %own = alloc 64xi32, 2
      dma (%own[*], %row[*])
      dma (%a[%x, 0] [64] [1], %own[*])
    } }"""
    a = numbers(2, 64)
    check(body, {"a": np.tile(a[:, -1:], 64)}, a=a)


def test_buffers_may_swap_roles_in_a_loop(check):
    body = """air.launch () in () { air.segment {
      %p = alloc 8xi32, 1
      %q = alloc 8xi32, 1
      dma (%p[*], %out[*])
      %r:2 = scf.for %k = %c0 to %n step %c1 iter_args(%from = %p, %to = %q) -> (!p, !p) {
        air.herd tile (%x) in (%s=%c8) {
          %right = arith.addi %x, %c1 : index
          %y = arith.remui %right, %c8 : index
          %v = memref.load %from[%y]
          memref.store %v, %to[%x]
        }
        scf.yield %to, %from : !p, !p
      }
      dma (%out[*], %q[*])
    } }"""
    out, types = numbers(8), dict.fromkeys(["from", "to"], "memref<8xi32, 1>")
    check(body, {"out": np.roll(out, -3)}, types=types, paths=["", "air-to-async"], out=out, n=3)


def test_a_buffer_outside_a_launch_lasts_from_one_run_to_the_next(check):
    body = """%sums = alloc 2xi32, 1
      scf.for %k = %c0 to %c3 step %c1 {
        air.launch (%x) in (%s=%c2) {
          %first = arith.cmpi eq, %k, %c0 : index
          scf.if %first { memref.store %i0, %sums[%x]
          }
          %old = memref.load %sums[%x]
          %v = memref.load %a[%k, %x]
          %new = arith.addi %old, %v : i32
          memref.store %new, %sums[%x]
          memref.store %new, %a[%k, %x]
        }
      }"""
    a = numbers(3, 2)
    check(body, {"a": a.cumsum(0)}, a=a)


def test_unused_buffers_take_no_room(check):
    body = """air.launch () in () { air.segment {
      %huge = alloc 1000000xi32, 1
      %view = memref.subview %huge[0] [4] [1] : !huge to memref<4xi32, strided<[1]>, 1>
      memref.store %i1, %out[%c0]
      memref.dealloc %huge : !huge
    } }"""
    assert "workgroup(" not in str(lowered(check(body, {"out": [1]}, out=zeros(1))))


def test_tokens_keep_their_order(check):
    body = """%all = air.launch async () in () { air.segment {
      %t0, %tile = air.execute -> (memref<8xi32, 1>) {
        %made = alloc 8xi32, 1
        air.execute_terminator %made : !made
      }
      %t1 = dma async [%t0] (%tile[*], %out[*])
      %t2 = scf.for %k = %c0 to %c3 step %c1 iter_args(%t = %t1) -> !air.async.token {
        %h = air.herd async [%t] tile (%x) in (%n=%c8) {
          %e = air.execute {
            %v = memref.load %tile[%x]
            %w = arith.addi %v, %v : i32
            memref.store %w, %tile[%x]
          }
        }
        scf.yield %h : !air.async.token
      }
      %t3 = scf.parallel (%p) = (%c0) to (%c8) step (%c4) init (%t2) -> !air.async.token {
        %d = dma async [%t2] (%out[%p] [4] [1], %tile[%p] [4] [1])
        scf.reduce(%d : !air.async.token) {
        ^bb0(%u: !air.async.token, %v: !air.async.token):
          %both = air.wait_all async [%u, %v]
          scf.reduce.return %both : !air.async.token
        }
      }
    } }
    air.wait_all [%all]"""
    out, types = numbers(8), {"tile": "memref<8xi32, 1>"}
    check(body, {"out": out * 8}, types=types, paths=["", "air-to-async"], out=out)


def test_linalg_and_calls_stand_in_a_herd(check):
    top = """func.func private @square(%m: memref<4x4xi32, 2>, %r: memref<4x4xi32, 2>) {
      linalg.matmul ins(%m, %m : memref<4x4xi32, 2>, memref<4x4xi32, 2>) outs(%r : memref<4x4xi32, 2>)
      return
    }"""
    body = """air.launch () in () { air.herd tile (%x) in (%n=%c3) {
      %m = alloc 4x4xi32, 2
      %r = alloc 4x4xi32, 2
      dma (%m[*], %a[%x, 0, 0] [16] [1])
      linalg.fill ins(%i0 : i32) outs(%r : !r)
      func.call @square(%m, %r) : (!m, !r) -> ()
      dma (%a[%x, 0, 0] [16] [1], %r[*])
    } }"""
    a = numbers(3, 4, 4)
    check(body, {"a": a @ a}, top, paths=["", "air-to-async"], a=a)


def test_a_function_may_be_the_segment(check):
    body = """%tile = alloc 8xi32, 1
      dma (%tile[*], %out[*])
      scf.for %k = %c0 to %c2 step %c1 {
        air.herd tile (%x) in (%n=%c8) {
          %v = memref.load %tile[%x]
          %w = arith.addi %v, %v : i32
          memref.store %w, %tile[%x]
        }
      }
      dma (%out[*], %tile[*])
      memref.dealloc %tile : !tile"""
    out = numbers(8)
    check(body, {"out": out * 4}, out=out)


def test_a_parallel_loop_outside_herds_is_shared(check):
    body = f"""air.launch () in () {{
      scf.parallel (%p, %q) = (%c1, %c0) to (%c10, %c7) step (%c2, %c1) {{
        {INCREMENT.format("%p, %q")}
      }}
      air.herd tile (%x) in (%n=%c6) {{ {INCREMENT.format("%x, %c0")} }} }}"""
    expected = zeros(10, 7)
    expected[1::2] += 1
    expected[:6, 0] += 1
    check(body, {"out": expected}, out=zeros(10, 7))


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("air.rank (%r) in (%s=%c2) { }", "air-rank-to-mgpu"),
        ("air.custom @op", "NPU"),
        (
            """air.launch () in () {
               air.herd tile (%x) in (%s=%c2) {
                 %all = gpu.all_reduce add %i1 {} : (i32) -> i32
                 memref.store %all, %a[%x]
               }
               air.herd tile (%x) in (%s=%c4) { } }""",
            "whole work-group",
        ),
        ("air.herd tile (%x) in (%s=%c2000) { gpu.barrier }", "at most 1024"),
        (
            """air.launch () in () { %m = memref.alloc(%n) : memref<?xi32, 1>
               dma (%m[*], %a[*])
            }""",
            "constant sizes",
        ),
        (
            """air.launch () in () { %m = alloc 1xi32, 2
               air.herd tile (%x) in (%s=%n) { memref.store %i1, %m[%c0]
            } }""",
            "constant sizes",
        ),
    ],
)
def test_what_cannot_run_is_refused(body, message):
    refused(program(body, a=zeros(4), n=4), message, "air-to-rocdl")


def test_a_herd_with_no_launch_swaps_its_buffers_and_reads_a_table(check):
    top = 'memref.global "private" constant @table : memref<4xi32, 2> = dense<[2, 3, 5, 7]>'
    body = """air.herd tile (%x) in (%n=%c2) {
      %p = alloc 4xi32, 2
      %q = alloc 4xi32, 2
      %table = memref.get_global @table : !p
      dma (%p[*], %a[%x, 0] [4] [1])
      %last, %spare = scf.for %k = %c0 to %c3 step %c1 iter_args(%old = %p, %new = %q) -> (!p, !p) {
        linalg.mul ins(%old, %table : !p, !p) outs(%new : !p)
        scf.yield %new, %old : !p, !p
      }
      %row = vector.load %last[%c0] : !p, vector<4xi32>
      vector.store %row, %out[%x, %c0] : !out, vector<4xi32>
    }"""
    a = numbers(2, 4)
    check(body, {"out": a * np.array([2, 3, 5, 7]) ** 3}, top, a=a, out=zeros(2, 4))


def test_aie_is_not_supported():
    refused(program("air.launch () in () { }"), "AIE is not supported", "air-to-aie")
