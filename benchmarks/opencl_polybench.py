"""PolybenchGPU's kernels, unedited, on pymlir and on PoCL: results, run times and build times.

    python benchmarks/opencl_polybench.py CHECKOUT --peer-python PYTHON
    python benchmarks/opencl_polybench.py CHECKOUT --target cuda --peer cpu

CHECKOUT is sgrauerg/polybenchGpu, and PYTHON has PyOpenCL with PoCL. Each side lives in a process
of its own, with its disk caches off, and they take turns. With `--peer cpu`, pymlir's CPU target
stands in for PoCL.
"""

from __future__ import annotations

import argparse
import os
import pickle
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import numpy as np
from polybench_programs import PROGRAMS, inputs, launches

TOLERANCE = 1e-4
"""Of the largest difference in an array, relative to its largest element."""
HEADING = "program         size  difference | run ms: ours     peer  speed | build s: ours  peer"
FIRST_KERNEL = "kernel void first(global float *a) { a[get_global_id(0)] += 1; }"


class Pymlir:
    def __init__(self, target: str) -> None:
        from pymlir.opencl import Program

        self.build = lambda text, options: Program(text, target).build(options)
        self.upload, self.download, self.finish = np.copy, lambda buffer, like: buffer, lambda: None

    def kernel(self, program: Any, name: str, arguments: list[Any]) -> Any:
        return getattr(program, name)


class PoCL:
    def __init__(self, target: str) -> None:
        import pyopencl as cl

        platform = next(each for each in cl.get_platforms() if "Portable" in each.name)
        self.cl, self.context = cl, cl.Context(platform.get_devices(cl.device_type.CPU))
        self.queue = cl.CommandQueue(self.context)
        self.build = lambda text, options: cl.Program(self.context, text).build(options)
        self.finish = self.queue.finish

    def upload(self, array: Any) -> Any:
        return self.cl.Buffer(self.context, self.cl.mem_flags.COPY_HOST_PTR, hostbuf=array)

    def download(self, buffer: Any, like: Any) -> Any:
        self.cl.enqueue_copy(self.queue, array := np.empty_like(like), buffer)
        return array

    def kernel(self, program: Any, name: str, arguments: list[Any]) -> Any:
        kernel = self.cl.Kernel(program, name)
        kernel.set_scalar_arg_dtypes([getattr(each, "dtype", None) for each in arguments])
        return lambda *given: kernel(self.queue, *given)


def measure(side: Any, name: str, text: str, size: int, repeats: int) -> tuple[float, float, Any]:
    """The seconds of a cold build, those of the fastest run, and the arrays after a run.

    Both sides finish compiling a kernel at its first launch, so a build includes one launch of
    each kernel, less the time of the same launch made again.
    """
    arrays, planned = inputs(name, size), launches(name, size)
    firsts = list({launch[0]: launch for launch in reversed(planned)}.values())

    def run(chosen: list[Any]) -> tuple[float, dict[str, Any]]:
        buffers = {key: side.upload(array) for key, array in arrays.items()}
        calls = [
            (kernels[kernel], (whole, local, *[buffers.get(each, each) for each in arguments]))
            for kernel, whole, local, arguments in chosen
        ]
        side.finish()
        start = time.perf_counter()
        for kernel, arguments in calls:
            kernel(*arguments)
        side.finish()
        return time.perf_counter() - start, buffers

    start = time.perf_counter()
    program = side.build(text, [f"-DN={size}"] if name == "adi" else [])
    build = time.perf_counter() - start
    kernels = {kernel: side.kernel(program, kernel, given) for kernel, _, _, given in firsts}
    build += run(firsts)[0] - run(firsts)[0]
    best, buffers = min((run(planned) for _ in range(repeats)), key=lambda each: each[0])
    return build, best, {key: side.download(buffers[key], arrays[key]) for key in arrays}


def serve(kind: str, target: str) -> None:
    """Report the time to a first result, then answer requests for `measure`."""
    start = time.perf_counter()
    side = (PoCL if kind == "pocl" else Pymlir)(target)
    array = side.upload(np.zeros(256, np.float32))
    side.kernel(side.build(FIRST_KERNEL, []), "first", [None])((256,), (256,), array)
    side.finish()
    answer: Any = time.perf_counter() - start
    while True:
        pickle.dump(answer, sys.stdout.buffer)
        sys.stdout.flush()
        if not (request := pickle.load(sys.stdin.buffer)):
            return
        answer = measure(side, *request)


class Worker:
    def __init__(self, python: str, kind: str, target: str, cache: str) -> None:
        caches = {"PYMLIR_CACHE_DIR": cache, "POCL_CACHE_DIR": cache, "PYOPENCL_NO_CACHE": "1"}
        command = [python, __file__, "--serve", kind, target]
        pipe = subprocess.PIPE
        self.process: Any = subprocess.Popen(
            command, stdin=pipe, stdout=pipe, env=os.environ | caches
        )
        self.start_up = pickle.load(self.process.stdout)

    def ask(self, *request: Any) -> Any:
        pickle.dump(request, self.process.stdin)
        self.process.stdin.flush()
        return pickle.load(self.process.stdout) if request else self.process.wait()


def difference(ours: dict[str, Any], theirs: dict[str, Any]) -> float:
    errors = [
        np.abs(ours[key] - array).max() / np.abs(array).max() for key, array in theirs.items()
    ]
    return float(np.max(errors))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("checkout", type=Path)
    parser.add_argument("--peer-python", default=sys.executable)
    parser.add_argument("--target", default="cpu")
    parser.add_argument("--peer", choices=("pocl", "cpu"), default="pocl")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--only", nargs="+", choices=PROGRAMS, default=list(PROGRAMS))
    options = parser.parse_args()
    speeds, builds, wrong = {}, [], []
    with tempfile.TemporaryDirectory() as cache:
        sides = [
            Worker(sys.executable, "pymlir", options.target, cache),
            Worker(options.peer_python, options.peer, "cpu", cache),
        ]
        print(HEADING)
        for name in options.only:
            file, size = PROGRAMS[name][:2]
            text = (options.checkout / "OpenCL" / file).read_text()
            ours, theirs = (side.ask(name, text, size, options.repeats) for side in sides)
            error, speeds[name] = difference(ours[2], theirs[2]), theirs[1] / ours[1]
            builds.append(ours[0] / theirs[0])
            wrong += [] if error <= TOLERANCE else [name]
            times = f"{ours[1] * 1e3:12.1f} {theirs[1] * 1e3:8.1f} {speeds[name]:5.1f}x"
            print(
                f"{name:12} {size:7} {error:11.1e} | {times} | {ours[0]:13.2f} {theirs[0]:5.2f}",
                flush=True,
            )
        for side in sides:
            side.ask()
    slowest = min(speeds, key=speeds.__getitem__)
    print(f"results: {len(speeds) - len(wrong)} of {len(speeds)} match", *wrong)
    mean = geometric_mean(speeds.values())
    print(f"speed: {mean:.2f}x the peer's; least {speeds[slowest]:.2f}x ({slowest})")
    print(f"cold build: {geometric_mean(builds):.2f}x the peer's time; most {max(builds):.2f}x")
    print(f"import to first result: {sides[0].start_up:.2f} s; the peer {sides[1].start_up:.2f} s")
    return bool(wrong)


if __name__ == "__main__":
    sys.exit(serve(*sys.argv[2:]) if sys.argv[1:2] == ["--serve"] else main())
