"""Record the kernels that PyOpenCL generates for its scan and its radix sort, and their launches.

    PYTHON benchmarks/record_pyopencl.py FOLDER

PYTHON has PyOpenCL. It leaves pyopencl-scan.pickle and pyopencl-sort.pickle there, for
opencl_applications.py.
"""

from __future__ import annotations

import os
import pickle
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

os.environ["PYOPENCL_NO_CACHE"] = "1"

import numpy as np
import pyopencl as cl
import pyopencl.array
from opencl_workloads import Launch, Workload
from pyopencl.algorithm import RadixSort
from pyopencl.scan import InclusiveScanKernel

SCALAR_TYPES: dict[int, Any] = {}
LAUNCH, SET_TYPES = cl.Kernel.__call__, cl.Kernel.set_scalar_arg_dtypes


def set_types(kernel: Any, types: Any) -> None:
    SCALAR_TYPES[kernel.int_ptr] = types
    SET_TYPES(kernel, types)


def record(queue: Any, algorithm: Callable[[], Any]) -> Workload:
    """`algorithm` gives the array that it computed. Buffers are kept as they are first seen."""
    work, buffers = Workload([], {}, []), {}

    def passed(argument: Any, type: Any) -> Any:
        if not isinstance(argument, cl.Buffer):
            return np.array(argument, type)[()]
        if (name := str(argument.int_ptr)) not in buffers:
            buffers[name], work.arrays[name] = argument, np.empty(argument.size, np.uint8)
            cl.enqueue_copy(queue, work.arrays[name], argument)
        return name

    def launch(kernel: Any, queue: Any, whole: Any, local: Any, *given: Any, **options: Any) -> Any:
        if (program := (kernel.program.source, [])) not in work.programs:
            work.programs.append(program)
        items = np.multiply(whole, local).tolist() if options.get("g_times_l") else whole
        arguments = list(map(passed, given, SCALAR_TYPES[kernel.int_ptr]))
        at = work.programs.index(program)
        work.launches.append(Launch(kernel.function_name, tuple(items), local, arguments, at))
        return LAUNCH(kernel, queue, whole, local, *given, **options)

    cl.Kernel.__call__ = launch
    return work._replace(outputs=[str(algorithm().data.int_ptr)])


def main(folder: str) -> None:
    cl.Kernel.set_scalar_arg_dtypes = set_types
    queue = cl.CommandQueue(context := cl.create_some_context(interactive=False))
    random = np.random.default_rng(0)
    numbers = cl.array.to_device(queue, random.integers(0, 100, 1 << 22, np.int32))
    keys = cl.array.to_device(queue, random.integers(0, 1 << 16, 1 << 19, np.int32))
    scan = InclusiveScanKernel(context, np.int32, "a+b", "0")
    sort = RadixSort(context, "int *keys", "keys[i]", ["keys"])
    algorithms = {"scan": lambda: scan(numbers), "sort": lambda: sort(keys, key_bits=16)[0][0]}
    for name, algorithm in algorithms.items():
        Path(folder, f"pyopencl-{name}.pickle").write_bytes(pickle.dumps(record(queue, algorithm)))


if __name__ == "__main__":
    main(*sys.argv[1:]) if sys.argv[1:] else sys.exit(__doc__)
