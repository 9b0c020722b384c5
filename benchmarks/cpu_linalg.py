"""`linalg.matmul` in f32 on the CPU target, as a share of NumPy's speed on the same cores.

Usage: python benchmarks/cpu_linalg.py [SIZE...]
"""

from __future__ import annotations

import statistics
import sys
import time
import timeit
from collections.abc import Callable
from functools import partial

import numpy as np

import pymlir

SIZES = 100, 127, 130, 200, 248, 256, 333, 512, 777, 1024, 1500, 2048


def product(type: str) -> Callable[..., None]:
    return pymlir.compile(f"""func.func @f(%a: {type}, %b: {type}, %c: {type}) {{
      %zero = arith.constant 0.0 : f32
      linalg.fill ins(%zero : f32) outs(%c : {type})
      linalg.matmul ins(%a, %b : {type}, {type}) outs(%c : {type})
      return
    }}""").f


def seconds(work: Callable[[], object], size: int) -> float:
    time.sleep(0.2)  # The other side's threads spin for a while after their work.
    return min(timeit.repeat(work, number=1, repeat=max(5, min(500, 10**10 // size**3))))


def main() -> None:
    dynamic, shares = product("memref<?x?xf32>"), {"static": [], "dynamic": []}
    for size in map(int, sys.argv[1:] or SIZES):
        a, b, found, wanted = np.random.default_rng(0).standard_normal((4, size, size), np.float32)
        peer = seconds(partial(np.matmul, a, b, wanted), size)
        for name, ours in zip(
            shares, (product(f"memref<{size}x{size}xf32>"), dynamic), strict=True
        ):
            shares[name].append(peer / seconds(partial(ours, a, b, found), size))
            np.testing.assert_allclose(found, wanted, atol=1e-6 * size)
        latest = ", ".join(f"{name} {each[-1]:.0%}" for name, each in shares.items())
        print(f"{size:5}: NumPy {2e-9 * size**3 / peer:5.0f} GFLOP/s; {latest}", flush=True)
    for name, each in shares.items():
        print(f"{name}: {statistics.geometric_mean(each):.0%} in the mean, least {min(each):.0%}")


if __name__ == "__main__":
    main()
