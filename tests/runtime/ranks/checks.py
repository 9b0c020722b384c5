"""What every rank runs: `mpiexec -n 3 python -m tests.runtime.ranks.checks TARGET NAME...`."""

import sys

import numpy as np
import pytest
from mpi4py import MPI

import pymlir
from examples import rank_matmul, rank_stencil
from pymlir.rewrite import instrumented
from tests.support import SHARED, VerifyEachStep

RANK, SIZE = MPI.COMM_WORLD.rank, MPI.COMM_WORLD.size
LEFT = (RANK - 1) % SIZE
TRANSFERS = []


def check(function):
    TRANSFERS.append(function)
    return function


def in_ranks(body, declarations="", type="memref<8x8xf32>"):
    """`@f(%in, %out)`, whose ranks know `%rank`, `%size`, `%right` and whether they are `%first`."""
    return f"""
!m = {type}
{declarations}
func.func private @mgpuBarrier()
func.func @f(%In: !m, %Out: !m) {{
  %n = arith.constant {SIZE} : index
  air.rank (%rank) in (%size=%n) args(%in=%In, %out=%Out) : !m, !m {{
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c2 = arith.constant 2 : index
    %next = arith.addi %rank, %c1 : index
    %right = arith.remui %next, %size : index
    %first = arith.cmpi eq, %rank, %c0 : index
    {body}
  }}
  return
}}"""


def input_of(rank, shape=(8, 8)):
    return np.random.default_rng(rank).integers(1, 99, shape).astype(np.float32)


def run(target, text, shape=(8, 8), calls=1):
    function = pymlir.compile(text, target=target).f
    for _ in range(calls):
        function(input_of(RANK, shape), out := np.zeros(shape, np.float32))
    return out


@check
def ring(target):
    """The get comes first, and waits on its token. The message is too large to be sent eagerly."""
    body = """
    %got = air.channel.get async @ring[%rank] (%out[0, 0] [512, 512] [1, 512]) : (!m)
    air.channel.put @ring[%right] (%in[] [] []) : (!m)
    air.wait_all [%got]"""
    text = in_ranks(body, f"air.channel @ring [{SIZE}]", "memref<512x512xf32>")
    assert (run(target, text, (512, 512), calls=3) == input_of(LEFT, (512, 512)).T).all()


@check
def broadcast_as_a_stream(target):
    """Two padded puts of 32 elements feed gets of 8 and 56."""
    body = """
    scf.if %first {
      scf.for %i = %c0 to %c2 step %c1 {
        air.channel.put @all[] (%in[%i, 0] [4, 6] [16, 1]) {pad_before = array<i32: 0, 1>, pad_after = array<i32: 0, 1>} : (!m)
      }
    }
    air.channel.get @all[%rank] (%out[0, 0] [8] [1]) : (!m)
    air.channel.get @all[%rank] (%out[1, 0] [56] [1]) : (!m)"""
    out = run(target, in_ranks(body, f"air.channel @all [1] {{broadcast_shape = [{SIZE}]}}"))
    rows = input_of(0)[[0, 2, 4, 6, 1, 3, 5, 7], :6]
    assert (out == np.pad(rows, [(0, 0), (1, 1)])).all()


@check
def ends_in_herds(target):
    """Each PE sends its rows to the same PE of the next rank, beside a channel within the rank."""
    body = """
    air.herd tile (%pe) in (%pes=%c2) args(%from=%in, %to=%right) : !m, index {
      %row = memref.alloc() : memref<8xf32, 2>
      affine.for %k = 0 to 4 {
        %i = affine.apply affine_map<(pe, k) -> (pe * 4 + k)>(%pe, %k)
        air.dma_memcpy_nd (%row[] [] [], %from[%i, 0] [8] [1]) : (memref<8xf32, 2>, !m)
        air.channel.put @rows[%to, %pe] (%row[] [] []) : (memref<8xf32, 2>)
      }
    }
    air.launch () in () args(%to=%out, %me=%rank) : !m, index {
      %two = arith.constant 2 : index
      air.herd tile (%pe) in (%pes=%two) args(%own=%me) : index {
        %half = memref.alloc() : memref<32xf32, 2>
        air.channel.get @rows[%own, %pe] (%half[] [] []) : (memref<32xf32, 2>)
        linalg.square ins(%half : memref<32xf32, 2>) outs(%half : memref<32xf32, 2>)
        air.channel.put @local[%pe] (%half[] [] []) : (memref<32xf32, 2>)
      }
      %zero = arith.constant 0 : index
      %one = arith.constant 1 : index
      air.channel.get @local[%zero] (%to[0, 0] [32] [1]) : (!m)
      air.channel.get @local[%one] (%to[4, 0] [32] [1]) : (!m)
    }"""
    text = in_ranks(body, f"air.channel @rows [{SIZE}, 2]\nair.channel @local [2]")
    assert (run(target, text) == input_of(LEFT) ** 2).all()


@check
def an_answer_within_a_herd(target):
    """A PE gets after it has put, and reads from memory where its data is to go."""
    body = """
    %table = memref.alloc() : memref<index>
    memref.store %right, %table[] : memref<index>
    air.launch () in () args(%from=%in, %to=%out, %me=%rank, %peers=%table) : !m, !m, index, memref<index> {
      %two = arith.constant 2 : index
      %staged = memref.alloc() : memref<8x8xf32, 1>
      air.dma_memcpy_nd (%staged[] [] [], %from[] [] []) : (memref<8x8xf32, 1>, !m)
      air.herd tile (%pe) in (%pes=%two) args(%source=%staged, %target=%to, %own=%me, %where=%peers) : memref<8x8xf32, 1>, !m, index, memref<index> {
        %top = affine.apply affine_map<(pe) -> (pe * 4)>(%pe)
        %peer = memref.load %where[] : memref<index>
        %made, %half = air.execute -> (memref<32xf32, 2>) {
          %new = memref.alloc() : memref<32xf32, 2>
          air.execute_terminator %new : memref<32xf32, 2>
        }
        %got = air.channel.get async [%made] @rows[%own, %pe] (%half[] [] []) : (memref<32xf32, 2>)
        air.channel.put @rows[%peer, %pe] (%source[%top, 0] [32] [1]) : (memref<8x8xf32, 1>)
        air.dma_memcpy_nd [%got] (%target[%top, 0] [32] [1], %half[] [] []) : (!m, memref<32xf32, 2>)
      }
    }
    memref.dealloc %table : memref<index>"""
    assert (run(target, in_ranks(body, f"air.channel @rows [{SIZE}, 2]")) == input_of(LEFT)).all()


@check
def local_things_around_a_barrier(target):
    """A channel and a private buffer of the rank's own, which no one kernel can hold."""
    body = """
    %half = memref.alloc() : memref<32xf32, 2>
    air.channel.put @own[] (%in[4, 0] [32] [1]) : (!m)
    air.channel.put @ring[%right] (%in[0, 0] [32] [1]) : (!m)
    func.call @mgpuBarrier() : () -> ()
    air.channel.get @ring[%rank] (%half[] [] []) : (memref<32xf32, 2>)
    air.herd tile (%pe) in (%pes=%c1) args(%to=%out, %from=%half) : !m, memref<32xf32, 2> {
      air.dma_memcpy_nd (%to[0, 0] [32] [1], %from[] [] []) : (!m, memref<32xf32, 2>)
      air.channel.get @own[] (%to[4, 0] [32] [1]) : (!m)
    }"""
    out = run(target, in_ranks(body, f"air.channel @own []\nair.channel @ring [{SIZE}]"))
    assert (out == np.vstack([input_of(LEFT)[:4], input_of(RANK)[4:]])).all()


@check
def dmas(target):
    """Every rank writes its own column of rank 0's buffer, and then a herd reads all of that."""
    body = """
    %heap = memref.alloc() {air.symmetric} : !m
    %column = memref.alloc() : memref<8xf32, 2>
    air.dma_memcpy_nd (%heap[] [] [], %in[] [] []) : (!m, !m)
    air.dma_memcpy_nd (%column[] [] [], %in[7, 0] [8] [1]) : (memref<8xf32, 2>, !m)
    func.call @mgpuBarrier() : () -> ()
    %sent = air.dma_memcpy_nd async (%heap[7, %rank] [8] [-8], %column[] [] []) {dst_rank = 0} : (!m, memref<8xf32, 2>)
    air.wait_all [%sent]
    func.call @mgpuBarrier() : () -> ()
    air.herd tile (%pe) in (%pes=%c2) args(%from=%heap, %to=%out) : !m, !m {
      %top = affine.apply affine_map<(pe) -> (pe * 4)>(%pe)
      %half = memref.subview %from[%top, 0] [4, 8] [1, 1] : !m to memref<4x8xf32, strided<[8, 1], offset: ?>>
      air.dma_memcpy_nd (%to[%top, 0] [32] [1], %half[] [] []) {src_rank = 0} : (!m, memref<4x8xf32, strided<[8, 1], offset: ?>>)
    }
    memref.dealloc %heap : !m"""
    wanted = input_of(0)
    for rank in range(SIZE):
        wanted[::-1, rank] = input_of(rank)[7]
    assert (run(target, in_ranks(body), calls=2) == wanted).all()


@check
def host_code_on_a_growing_heap(target):
    """The second buffer does not fit beside the first. The host stores to it, and polls it."""
    body = f"""
    %count = arith.constant 400000 : index
    %filler = memref.alloc(%count) {{air.symmetric}} : memref<?xf32>
    %heap = memref.alloc(%count) : !s
    %zero = arith.constant 0.0 : f32
    memref.store %zero, %heap[%c1] : !s
    func.call @mgpuBarrier() : () -> ()
    scf.if %first {{
      air.dma_memcpy_nd (%heap[1] [1] [1], %in[3, 4] [1] [1]) {{dst_rank = {SIZE - 1}}} : (!s, !m)
    }}
    %last = arith.cmpi eq, %next, %size : index
    scf.if %last {{
      %seen = scf.while : () -> f32 {{
        %flag = memref.load %heap[%c1] : !s
        %waiting = arith.cmpf oeq, %flag, %zero : f32
        scf.condition(%waiting) %flag : f32
      }} do {{
      ^bb0(%unused: f32):
        scf.yield
      }}
      memref.store %seen, %out[%c0, %c0] : !m
    }}"""
    out = run(target, in_ranks(body, "!s = memref<?xf32, #air.symmetric_heap>"))
    assert out[0, 0] == (input_of(0)[3, 4] if RANK == SIZE - 1 else 0)


@check
def a_wrong_size_is_an_exception(target):
    text = in_ranks("").replace(f"constant {SIZE} : index", f"constant {SIZE + 1} : index", 1)
    with pytest.raises(pymlir.MLIRError, match=rf"run mpiexec -n {SIZE + 1} .*\n *air.rank"):
        run(target, text)


def transfers(target):
    for each in TRANSFERS:
        each(target)


def corpus(target):
    """Each compares what it received, and calls `exit(1)` if that is wrong."""
    for path in sorted((SHARED / "corpus/air/gpu/multi_gpu").glob("*/*.mlir")):
        pymlir.compile(path.read_text(), target=target).main()


def translate_needs_shared_memory(target):
    body = "%bases = func.call @mgpuGetHeapBases() : () -> !llvm.ptr"
    with pytest.raises(pymlir.MLIRError, match="air.translate needs shared memory"):
        run(target, in_ranks(body, "func.func private @mgpuGetHeapBases() -> !llvm.ptr"))


matmul_example, stencil_example = rank_matmul.main, rank_stencil.main


def main(target, *names):
    with instrumented(VerifyEachStep()):
        for name in names:
            globals()[name](target)
            sys.stdout.write(f"{name} passed on rank {RANK}\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
