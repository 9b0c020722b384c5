"""Jacobi's stencil over ranks: `mpiexec -n 4 python examples/rank_stencil.py [cpu|cuda|hip]`.

Each rank holds a band of the grid, between two halo rows. Before a sweep, it sends its first and
last rows to its neighbours, and receives theirs as its halos.
"""

import sys

import numpy as np
from mpi4py import MPI

import pymlir
from pymlir.dialects import air, builtin, func, linalg, memref, scf
from pymlir.ir import MemRefType, at_end, f32, index

RANK, RANKS = MPI.COMM_WORLD.rank, MPI.COMM_WORLD.size


def exchange(u, rank, downward, upward):
    with scf.when(rank > 0):
        air.put(upward, u[1], at=[rank - 1])
    with scf.when(rank < RANKS - 1):
        air.put(downward, u[-2], at=[rank + 1])
        air.get(upward, u[-1], at=[rank])
    with scf.when(rank > 0):
        air.get(downward, u[0], at=[rank])


def sweep(u, v):
    mean = linalg.Map([u[:-2, 1:-1], u[2:, 1:-1], u[1:-1, :-2], u[1:-1, 2:]], v[1:-1, 1:-1])
    with at_end(mean.body.add_block([f32] * 5)):
        north, south, west, east, _ = mean.body.arguments
        linalg.Yield([(north + south + west + east) * 0.25])


def build(rows, columns, target="cpu"):
    """`jacobi(band, pairs)` makes twice `pairs` sweeps. The grid's border stays as it is."""
    band = MemRefType([rows + 2, columns + 2], f32)
    with builtin.Module() as module, func.define("jacobi", band, index) as (u, pairs):
        channels = air.channel("downward", [RANKS]), air.channel("upward", [RANKS])
        with air.rank(RANKS) as (rank,):
            v = air.alloc(band.shape, f32)
            v[:] = u
            with scf.loop(0, pairs):
                for old, new in ((u, v), (v, u)):
                    exchange(old, rank, *channels)
                    sweep(old, new)
            memref.Dealloc(v)
    return pymlir.compile(module, target=target).jacobi


def main(target="cpu"):
    rows, columns, pairs = 12, 64, 10
    grid = np.random.default_rng(0).random((rows * RANKS + 2, columns + 2), np.float32)
    own = slice(RANK * rows, RANK * rows + rows + 2)
    band = grid[own].copy()
    build(rows, columns, target)(band, pairs)
    for _ in range(2 * pairs):
        grid[1:-1, 1:-1] = (grid[:-2, 1:-1] + grid[2:, 1:-1] + grid[1:-1, :-2] + grid[1:-1, 2:]) / 4
    np.testing.assert_allclose(band[1:-1], grid[own][1:-1], atol=1e-5)
    print(f"rank {RANK} of {RANKS}: its band of the grid matches NumPy's\n", end="")


if __name__ == "__main__":
    main(*sys.argv[1:])
