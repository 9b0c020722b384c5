"""A nested pipeline on all cores, beside the same on one thread. It needs a Python with no GIL.

python3.14t benchmarks/threads.py [--functions 2000] [--workloads kernels fold cfg]
"""

import argparse
import gc
import random
import time
from contextlib import nullcontext

from workloads import KINDS

import pymlir
from pymlir.dialects import builtin
from pymlir.rewrite import single_threaded
from pymlir.rewrite.threads import python_threads


def module_text(kind, functions):
    chance = random.Random(kind)
    with builtin.Module() as module:
        for number in range(functions):
            KINDS[kind](chance, f"{kind}_{number}")
    return str(module)


def timed(text, pipeline, setting):
    """Wall time, processor time, and the result."""
    module = pymlir.parse(text)
    gc.collect()
    wall, processor = time.perf_counter(), time.process_time()
    with setting():
        module.run(pipeline)
    return time.perf_counter() - wall, time.process_time() - processor, str(module)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--functions", type=int, default=2000)
    parser.add_argument("--workloads", nargs="*", default=list(KINDS))
    parser.add_argument("--pipeline", default="func.func(canonicalize,cse)")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    print(f"| | 1 thread, s | {python_threads()} threads, s | Speed-up | Processor time, ratio |")
    print("|---|---|---|---|---|")
    for kind in options.workloads:
        text = module_text(kind, options.functions)
        runs = [
            [timed(text, options.pipeline, setting) for setting in (single_threaded, nullcontext)]
            for _ in range(options.repeats)
        ]
        assert len({result for run in runs for _, _, result in run}) == 1
        one, many = map(min, zip(*runs, strict=True))
        ratios = f"{one[0] / many[0]:.2f} | {many[1] / one[1]:.2f}"
        print(f"| {kind} | {one[0]:.2f} | {many[0]:.2f} | {ratios} |", flush=True)


if __name__ == "__main__":
    main()
