"""An AIR matmul on the CPU target, beside NumPy on the same cores.

Usage: python benchmarks/cpu_matmul.py AIR_SYNC.mlir [--size N] [--no-fp-contract]
"""

from __future__ import annotations

import argparse
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

import pymlir
from pymlir.runtime.device import open_device

FULL_SIZE, TILE = 4096, 128


def resized(text: str, size: int) -> str:
    """MLIR-AIR's 4k_4k_mul/air_sync.mlir, for smaller matrices."""
    text = text.replace(f"{FULL_SIZE}x{FULL_SIZE}", f"{size}x{size}")
    text = text.replace(f"constant {FULL_SIZE // TILE} ", f"constant {size // TILE} ")
    return text.replace(f"constant {FULL_SIZE} ", f"constant {size} ")


def timed(work: Callable[[], object]) -> tuple[float, float]:
    """Seconds on the clock, and of all threads together."""
    wall, cpu = time.perf_counter(), time.process_time()
    work()
    return time.perf_counter() - wall, time.process_time() - cpu


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path)
    parser.add_argument("--size", type=int, default=FULL_SIZE, help=f"a multiple of {TILE}")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--no-fp-contract", action="store_true")
    options = parser.parse_args()
    text = resized(options.program.read_text(), options.size)
    forward = pymlir.compile(text, fp_contract=not options.no_fp_contract).forward
    a, b = np.random.default_rng(0).standard_normal((2, options.size, options.size), np.float32)
    found, wanted = np.zeros_like(a), np.zeros_like(a)
    # Ours first: BLAS threads spin for a while after their work.
    ours = np.min([timed(lambda: forward(a, b, found)) for _ in range(options.repeats)], 0)
    peer = np.min([timed(lambda: np.matmul(a, b, wanted)) for _ in range(options.repeats)], 0)
    np.testing.assert_allclose(found, wanted, atol=1e-6 * options.size)
    print(f"{options.size}x{options.size} f32 on {open_device('cpu').name}; the results match")
    for label, mine, theirs in zip(("clock", "CPU time"), ours, peer, strict=True):
        print(f"{label}: pymlir {mine:.3f} s, NumPy {theirs:.3f} s, ratio {mine / theirs:.2f}")


if __name__ == "__main__":
    main()
