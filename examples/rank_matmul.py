"""A matmul over ranks: `mpiexec -n 4 python examples/rank_matmul.py [cpu|cuda|hip]`.

Each rank holds some rows of A, of B and of C. The blocks of B go round a ring, and a rank sends
each on before it multiplies by it, so the transfer overlaps the work.
"""

import sys

import numpy as np
from mpi4py import MPI

import pymlir
from pymlir.dialects import air, builtin, func, linalg, memref, scf
from pymlir.ir import MemRefType, f32

RANK, RANKS = MPI.COMM_WORLD.rank, MPI.COMM_WORLD.size


def build(n, target="cpu"):
    rows = n // RANKS
    block = MemRefType([rows, n], f32)
    with builtin.Module() as module, func.define("matmul", block, block, block) as (a, b, c):
        ring = air.channel("ring", [RANKS])
        with air.rank(RANKS) as (rank,):
            held = air.alloc([rows, n], f32)
            held[:] = b
            c[:] = 0
            with scf.loop(0, RANKS) as turn:
                with scf.when(turn < RANKS - 1):
                    air.put(ring, held, at=[(rank - 1) % RANKS])
                first = (rank + turn) % RANKS * rows
                linalg.Matmul([a[:, first : first + rows], held], [c])
                with scf.when(turn < RANKS - 1):
                    air.get(ring, held, at=[rank])
            memref.Dealloc(held)
    return pymlir.compile(module, target=target).matmul


def main(target="cpu"):
    n = 64 * RANKS
    a, b = np.random.default_rng(0).standard_normal((2, n, n), np.float32)
    own = slice(RANK * 64, RANK * 64 + 64)
    c = np.empty((64, n), np.float32)
    build(n, target)(a[own], b[own], c)
    np.testing.assert_allclose(c, a[own] @ b, atol=1e-3)
    print(f"rank {RANK} of {RANKS}: its rows of the product match NumPy's\n", end="")


if __name__ == "__main__":
    main(*sys.argv[1:])
