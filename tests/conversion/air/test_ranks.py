"""The passes on ranks, without running them. tests/runtime/ranks runs them."""

import pytest

import pymlir
from pymlir.dialects import air
from pymlir.tools import cc
from tests.codegen.processors import lld
from tests.support import opt, refused, shared


def in_ranks(body, channel="[4]"):
    for kind in ("put", "get"):
        body = body.replace(f"{kind}[", f"air.channel.{kind} @c[")
    return f"""air.channel @c {channel}
func.func @f(%M: memref<4xi32>, %N: index) {{
  %four = arith.constant 4 : index
  air.rank (%r) in (%s=%four) args(%m=%M, %n=%N) : memref<4xi32>, index {{
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %first = arith.cmpi eq, %r, %c0 : index
    %small = arith.cmpi eq, %n, %c0 : index
    %peer = arith.xori %r, %c1 : index
    {body.replace("];", "] (%m[] [] []) : (memref<4xi32>) ")}
  }}
  return
}}"""


HERD = "air.herd tile (%x) in (%xs=%c1) args(%h=%m, %at=%r) : memref<4xi32>, index {{ {} }}".format
HERD_GET, HERD_PUT = [
    f"air.channel.{each} @c[%at] (%h[] [] []) : (memref<4xi32>)" for each in ("get", "put")
]


@pytest.mark.parametrize(
    ("body", "crosses"),
    [
        ("put[%c0]; get[%c0];", False),
        ("scf.if %first { put[%c0]; get[%c0]; }", False),
        ("scf.if %small { put[%c0]; } scf.if %small { get[%c0]; }", False),
        ("scf.for %i = %c0 to %r step %c1 { put[]; } scf.for %i = %c0 to %r step %c1 { get[]; }", False),
        ("scf.if %first { put[%c0]; } else { put[%c0]; } get[%c0];", False),
        (f"put[%r]; {HERD(HERD_GET)}", False),
        (f"put[%peer]; {HERD(HERD_GET)}", True),
        ("put[%peer]; get[%r];", True),
        ("scf.if %first { put[]; } else { get[]; }", True),
        ("scf.if %first { put[%c0]; get[%c1]; } else { get[%c0]; put[%c1]; }", True),
    ],
)  # fmt: skip
def test_a_channel_crosses_ranks_if_they_use_it_differently(body, crosses):
    lowered = pymlir.parse(in_ranks(body)).run("air-rank-to-mpi")
    assert ("@pymlir_rank_get" in str(lowered)) == crosses != any(lowered.walk(air.ChannelGet))


def test_a_herd_with_lanes_cannot_wait_for_an_answer():
    put = HERD_PUT.replace("%at", "%lane")
    body = HERD(f"%lane = gpu.lane_id {put} {HERD_GET}")
    refused(in_ranks(body), "split the launch", "air-rank-to-mpi")


def test_a_symmetric_buffer_cannot_be_a_result():
    text = """func.func @f(%n: index) -> memref<4xf32> {
      %m = memref.alloc() {air.symmetric} : memref<4xf32>
      air.rank (%r) in (%s=%n) { }
      return %m : memref<4xf32>
    }"""
    refused(text, "the heap ends here", "air-rank-to-mpi")


def test_a_universe_bounds_its_ranks():
    text = """func.func @f() {
      %c2 = arith.constant 2 : index
      %u = air.universe.alloc(%c2)
      air.rank universe(%u) (%x, %y) in (%a=%c2, %b=%c2) { }
      return
    }"""
    refused(text, "has 4 ranks, but its universe has 2", "air-rank-to-mgpu")


@pytest.mark.parametrize(
    ("condition", "polls"),
    [
        ("%v = memref.load %m[%c0] : memref<?xindex> %next = arith.addi %v, %c0 : index", True),
        ("%v = memref.load %m[%i] : memref<?xindex> %next = arith.addi %v, %c0 : index", False),
        ("%v = memref.load %m[%c0] : memref<?xindex> %next = arith.addi %v, %i : index", False),
        ("%next = memref.load %m[%c0] : memref<?xindex> memref.store %c0, %m[%c0] : memref<?xindex>", False),
    ],
)  # fmt: skip
def test_only_loops_that_poll_are_fenced(condition, polls):
    text = f"""func.func @f(%m: memref<?xindex>, %c0: index) -> index {{
      %last = scf.while (%i = %c0) : (index) -> index {{
        {condition}
        %again = arith.cmpi ne, %next, %c0 : index
        scf.condition(%again) %next : index
      }} do {{ ^bb0(%j: index): scf.yield %j : index }}
      return %last : index
    }}"""
    assert ("llvm.fence" in opt(text, "fence-spin-loops")) == polls


def test_mlir_airs_programs_compile_for_gfx942(tmp_path):
    lld()
    for path in shared("corpus/air/gpu/multi_gpu").glob("*/*.mlir"):
        assert cc.main([str(path), "--gpu-arch", "gfx942", "-o", str(tmp_path / "out")]) == 0
        names = {op.name for op in pymlir.parse((tmp_path / "out").read_text()).walk()}
        assert "gpu.binary" in names and "pymlir_rank" not in (tmp_path / "out").read_text()
