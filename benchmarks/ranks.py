"""The speed-up of the examples over ranks, with one core for each: `python -m benchmarks.ranks`."""

import argparse
import json
import subprocess
import sys
import time

import numpy as np


def best_seconds(call, repeats):
    from mpi4py import MPI

    times = []
    for _ in range(repeats + 1):
        MPI.COMM_WORLD.Barrier()
        start = time.perf_counter()
        call()
        times.append(max(MPI.COMM_WORLD.allgather(time.perf_counter() - start)))
    return min(times[1:])


def measure(n, repeats):
    """On each rank."""
    from examples import rank_matmul, rank_stencil

    rows = n // rank_matmul.RANKS
    a, b, c = np.random.default_rng(0).random((3, rows, n), np.float32)
    band = np.random.default_rng(0).random((rows + 2, n + 2), np.float32)
    matmul, jacobi = rank_matmul.build(n), rank_stencil.build(rows, n)
    found = {
        f"matmul, {n} cubed": best_seconds(lambda: matmul(a, b, c), repeats),
        f"stencil, {n} squared, 50 sweeps": best_seconds(lambda: jacobi(band, 25), repeats),
    }
    if rank_matmul.RANK == 0:
        print(json.dumps(found))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ranks", type=int, default=2)
    parser.add_argument("--size", type=int, default=3072)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--as-rank", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.as_rank:
        return measure(options.size, options.repeats)
    rank = [sys.executable, "-m", "benchmarks.ranks", *sys.argv[1:], "--as-rank"]
    one, many = [
        json.loads(
            subprocess.check_output(["mpiexec", "-bind-to", "hwthread", "-n", str(n), *rank])
        )
        for n in (1, options.ranks)
    ]
    print(f"| Program | 1 rank, ms | {options.ranks} ranks, ms | Speed-up |\n|---|---|---|---|")
    for name, alone in one.items():
        print(f"| {name} | {alone * 1e3:.0f} | {many[name] * 1e3:.0f} | {alone / many[name]:.2f} |")


if __name__ == "__main__":
    main()
