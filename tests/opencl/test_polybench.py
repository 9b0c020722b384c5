"""PolybenchGPU's kernels, unedited and at a small size: a GPU agrees with the CPU."""

import os
import runpy
from pathlib import Path

import numpy as np
import pytest

from tests.opencl.programs import built

HOST = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/polybench_programs.py"))
SIZE = 21


def results(name, where):
    if not (checkout := os.environ.get("POLYBENCH_SRC")):
        pytest.skip("POLYBENCH_SRC does not name a checkout of sgrauerg/polybenchGpu")
    program = built(Path(checkout, "OpenCL", HOST["PROGRAMS"][name].file).read_text(), where)
    arrays = HOST["inputs"](name, SIZE)
    for kernel, whole, local, arguments in HOST["launches"](name, SIZE):
        getattr(program, kernel)(whole, local, *[arrays.get(each, each) for each in arguments])
    return arrays


@pytest.mark.parametrize("where", ["gfx942", "cuda", "hip"])
@pytest.mark.parametrize("name", ["gemm", "2dconv", "atax", "covar", "syrk"])
def test_as_on_the_cpu(name, where):
    found, wanted = results(name, where), results(name, "cpu")
    assert any((wanted[key] != given).any() for key, given in HOST["inputs"](name, SIZE).items())
    for key, array in wanted.items():
        np.testing.assert_allclose(found[key], array, rtol=1e-5, atol=1e-5)
