"""The programs in examples/, against NumPy."""

import numpy as np
import pytest

import pymlir
from tests.codegen.processors import GPUS
from tests.conversion.air.programs import run
from tests.support import ROOT


def laplacian(a, _):
    return a[:-2, 1:-1] + a[2:, 1:-1] + a[1:-1, :-2] + a[1:-1, 2:] - 4 * a[1:-1, 1:-1]


EXAMPLES = {
    "air_matmul": ("matmul", [(128, 128)] * 3, lambda a, b, _: a @ b),
    "air_pipeline": ("pipeline", [(32, 64)] * 2, lambda a, _: np.cumsum(a * a, 0)),
    "tiled_matmul": ("matmul", [(128, 128)] * 3, lambda a, b, c: c + a @ b),
    "tiled_reduction": ("row_sums", [(16, 1024), (16,)], lambda a, _: a.sum(1)),
    "tiled_stencil": ("laplacian", [(66, 66), (64, 64)], laplacian),
}


def compare(where, example, *passes):
    name, shapes, model = EXAMPLES[example]
    module = pymlir.parse((ROOT / "examples" / f"{example}.mlir").read_text())
    if example.startswith("tiled_"):
        assert "air.herd" in str(module.run("convert-to-air"))
    rng = np.random.default_rng(0)
    arrays = [rng.standard_normal(shape, np.float32) for shape in shapes]
    expected = model(*[each.astype(np.float64) for each in arrays])
    run(where, module.run(*passes), name, *arrays)
    np.testing.assert_allclose(arrays[-1], expected, rtol=1e-5, atol=1e-4)


@pytest.mark.parametrize("example", EXAMPLES)
@pytest.mark.parametrize("where", ["cpu", *GPUS])
def test_an_example_matches_numpy(where, example):
    compare(where, example)


@pytest.mark.parametrize("example", ["air_pipeline", "tiled_reduction"])
@pytest.mark.parametrize("lowering", ["air-to-async", "air-to-rocdl"])
def test_either_lowering_runs_on_the_cpu(example, lowering):
    compare("cpu", example, lowering)
