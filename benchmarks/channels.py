"""The speed-up of channel programs on the CPU's cores: `python -m benchmarks.channels`."""

import os
import subprocess
import sys
import time

import numpy as np

import pymlir
from pymlir.dialects import affine, air, builtin, func, scf
from pymlir.ir import MemRefType, f32, index

WIDTH, ROWS, STEPS = 256, 16, 4000
SHAPES = {
    "a herd of 16 PEs, as tasks": (1, 16, False),
    "16 instances, as a kernel": (16, 1, False),
    "16 instances, as tasks": (16, 1, True),
}


def build(instances, pes, is_dynamic):
    """Each PE is fed rows, iterates a logistic map on them, and sends them back."""
    matrix = MemRefType([instances, pes, ROWS, WIDTH], f32)
    with builtin.Module() as module, func.define("f", matrix, index) as (a, given):
        feed, drain = air.channel("feed", [pes]), air.channel("drain", [pes])
        with air.launch(instances) as (b,), air.segment():
            with affine.loop(0, pes) as pe:
                air.put(feed, a[b, pe], at=[pe])
            with air.herd(pes) as (pe,), scf.loop(0, given if is_dynamic else ROWS):
                row = air.alloc([WIDTH], f32)
                air.get(feed, row, at=[pe])
                with scf.loop(0, WIDTH) as n:
                    (row[n],) = scf.for_(0, STEPS, 1, [row[n]], lambda _, x: [2.5 * x * (1 - x)])
                air.put(drain, row, at=[pe])
            with affine.loop(0, pes) as pe:
                air.get(drain, a[b, pe], at=[pe])
    return module


def seconds(name):
    instances, pes, _ = SHAPES[name]
    function, times = pymlir.compile(build(*SHAPES[name])).f, []
    for _ in range(3):
        a = np.full((instances, pes, ROWS, WIDTH), 0.3, np.float32)
        start = time.perf_counter()
        function(a, ROWS)
        times.append(time.perf_counter() - start)
        assert np.allclose(a, 0.6)
    return min(times)


def main():
    cores = sorted(os.sched_getaffinity(0))
    for name in SHAPES:
        one, every = (
            float(
                subprocess.check_output(
                    [sys.executable, "-m", "benchmarks.channels", name],
                    preexec_fn=lambda chosen=chosen: os.sched_setaffinity(0, chosen),
                )
            )
            for chosen in (cores[:1], cores)
        )
        print(f"{name}: {one:.3f} s on 1 core, {one / every:.2f} times as fast on {len(cores)}")


if __name__ == "__main__":
    print(seconds(sys.argv[1])) if sys.argv[1:] else main()
