"""Running the same OpenCL launches on pymlir and on a peer: results, run times and build times.

Each side lives in a process of its own, with its disk caches off, and they take turns. The peer
is PoCL, in a Python that has PyOpenCL; with `--peer cpu`, pymlir's CPU target stands in for it.
"""

from __future__ import annotations

import argparse
import os
import pickle
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import numpy as np
from opencl_workloads import Local, Texture, Workload

TOLERANCE = 1e-4
"""Of the largest difference in an array of floats, relative to its largest element."""
HEADING = "program         difference | run ms: ours     peer  speed | build s: ours  peer"
FIRST_KERNEL = "kernel void first(global float *a) { a[get_global_id(0)] += 1; }"


class Pymlir:
    def __init__(self, target: str) -> None:
        from pymlir import opencl, to_device
        from pymlir.runtime.device import open_device

        self.build = lambda text, options: opencl.Program(text, target).build(options)
        self.upload = lambda array: to_device(array, target)
        self.download = lambda buffer, like: buffer.numpy()
        self.finish, self.local = open_device(target).queue().wait, opencl.LocalMemory
        self.image = lambda array: opencl.Image(self.upload(array))

    def kernel(self, program: Any, name: str, arguments: list[Any]) -> Any:
        return getattr(program, name)

    def typed(self, kernel: Any, position: int, buffer: Any) -> Any:
        """A buffer has no type in OpenCL's API, and needs its parameter's here."""
        dtype = kernel.arg_dtypes[position]
        return buffer if dtype is None else buffer.view(dtype)


class PoCL:
    def __init__(self, target: str) -> None:
        import pyopencl as cl

        platform = next(each for each in cl.get_platforms() if "Portable" in each.name)
        self.cl, self.context = cl, cl.Context(platform.get_devices(cl.device_type.CPU))
        self.queue = cl.CommandQueue(self.context)
        self.build = lambda text, options: cl.Program(self.context, text).build(options)
        self.finish, self.local = self.queue.finish, cl.LocalMemory
        self.typed = lambda kernel, position, buffer: buffer

    def upload(self, array: Any) -> Any:
        return self.cl.Buffer(self.context, self.cl.mem_flags.COPY_HOST_PTR, hostbuf=array)

    def image(self, array: Any) -> Any:
        return self.cl.image_from_array(self.context, array, 1)

    def download(self, buffer: Any, like: Any) -> Any:
        self.cl.enqueue_copy(self.queue, array := np.empty_like(like), buffer)
        return array

    def kernel(self, program: Any, name: str, arguments: list[Any]) -> Any:
        kernel = self.cl.Kernel(program, name)
        kernel.set_scalar_arg_dtypes([getattr(each, "dtype", None) for each in arguments])
        return lambda *given: kernel(self.queue, *given)


def measure(side: Any, work: Workload, repeats: int, clock: Callable[[], float]) -> tuple[Any, ...]:
    """The seconds of a cold build, those of the fastest run, and the arrays after a run.

    Both sides finish compiling a kernel at its first launch, so a build includes the first run,
    less the time of a later one.
    """

    def run() -> tuple[float, dict[str, Any]]:
        buffers = {key: side.upload(array) for key, array in work.arrays.items()}

        def passed(kernel: Any, position: int, argument: Any) -> Any:
            if isinstance(argument, Local):
                return side.local(argument.size)
            if isinstance(argument, Texture):
                return side.image(work.arrays[argument.array])
            is_array = isinstance(argument, str)
            return side.typed(kernel, position, buffers[argument]) if is_array else argument

        calls = []
        for name, whole, local, arguments, program in work.launches:
            kernel = kernels[program, name]
            calls.append(
                (kernel, (whole, local, *[passed(kernel, *e) for e in enumerate(arguments)]))
            )
        side.finish()
        start = clock()
        for kernel, arguments in calls:
            kernel(*arguments)
        side.finish()
        return clock() - start, buffers

    os.environ["POCL_WORK_GROUP_METHOD"] = work.pocl_method
    start = time.perf_counter()
    programs = [side.build(text, options) for text, options in work.programs]
    firsts = {(each.program, each.kernel): each.arguments for each in work.launches}
    kernels = {(at, name): side.kernel(programs[at], name, firsts[at, name]) for at, name in firsts}
    run()
    middle = time.perf_counter()
    best, buffers = min((run() for _ in range(repeats)), key=lambda each: each[0])
    build = middle - start - (time.perf_counter() - middle) / repeats
    outputs = work.outputs or work.arrays
    return build, best, {key: side.download(buffers[key], work.arrays[key]) for key in outputs}


def serve(kind: str, target: str, cores: str) -> None:
    """Report the time to a first result, then answer requests."""
    if cores == "one":
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        os.environ["POCL_CPU_MAX_CU_COUNT"] = "1"
    clock, start = time.process_time if cores == "one" else time.perf_counter, time.perf_counter()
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
        answer = measure(side, *request, clock)


class Worker:
    def __init__(self, python: str, cache: str, *words: str) -> None:
        caches = {"PYMLIR_CACHE_DIR": cache, "POCL_CACHE_DIR": cache, "PYOPENCL_NO_CACHE": "1"}
        pipe = subprocess.PIPE
        self.process: Any = subprocess.Popen(
            [python, __file__, *words], stdin=pipe, stdout=pipe, env=os.environ | caches
        )
        self.start_up = pickle.load(self.process.stdout)

    def ask(self, *request: Any) -> Any:
        pickle.dump(request, self.process.stdin)
        self.process.stdin.flush()
        return pickle.load(self.process.stdout) if request else self.process.wait()


def difference(ours: Any, theirs: Any) -> float:
    """Integers must be the same."""
    if theirs.dtype.kind != "f":
        return float(not np.array_equal(ours, theirs))
    return float(np.abs(ours - theirs).max() / np.abs(theirs).max())


def compare(description: str, workloads: Mapping[str, Callable[[Path], Workload]]) -> int:
    """The command: each workload is made from the folder that it is given."""
    parser = argparse.ArgumentParser(description=description.partition("\n")[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--peer-python", default=sys.executable)
    parser.add_argument("--target", default="cpu")
    parser.add_argument("--peer", choices=("pocl", "cpu"), default="pocl")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--only", nargs="+", choices=workloads, default=list(workloads))
    parser.add_argument(
        "--one-core", action="store_true", help="by processor time, on a busy machine"
    )
    options = parser.parse_args()
    speeds, builds, wrong, cores = {}, [], [], "one" if options.one_core else "all"
    with tempfile.TemporaryDirectory() as cache:
        sides = [
            Worker(sys.executable, cache, "pymlir", options.target, cores),
            Worker(options.peer_python, cache, options.peer, "cpu", cores),
        ]
        print(HEADING)
        for name in options.only:
            work = workloads[name](options.folder)
            ours, theirs = (side.ask(work, options.repeats) for side in sides)
            error = np.max([difference(ours[2][key], array) for key, array in theirs[2].items()])
            speeds[name] = theirs[1] / ours[1]
            builds.append(ours[0] / theirs[0])
            wrong += [] if error <= TOLERANCE else [name]
            times = f"{ours[1] * 1e3:12.1f} {theirs[1] * 1e3:8.1f} {speeds[name]:5.1f}x"
            print(
                f"{name:16} {error:9.1e} | {times} | {ours[0]:13.2f} {theirs[0]:5.2f}", flush=True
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
    serve(*sys.argv[1:])
