"""PolybenchGPU's kernels, unedited, on pymlir and on PoCL.

    python benchmarks/opencl_polybench.py CHECKOUT --peer-python PYTHON
    python benchmarks/opencl_polybench.py CHECKOUT --target cuda --peer cpu

CHECKOUT is sgrauerg/polybenchGpu, and PYTHON has PyOpenCL with PoCL.
"""

from __future__ import annotations

import sys
from functools import partial
from pathlib import Path

from opencl_peers import compare
from opencl_workloads import Launch, Workload
from polybench_programs import PROGRAMS, inputs, launches


def workload(name: str, checkout: Path) -> Workload:
    file, size = PROGRAMS[name][:2]
    program = (checkout / "OpenCL" / file).read_text(), [f"-DN={size}"] if name == "adi" else []
    return Workload([program], inputs(name, size), [Launch(*each) for each in launches(name, size)])


if __name__ == "__main__":
    sys.exit(compare(__doc__, {name: partial(workload, name) for name in PROGRAMS}))
