"""One program, one answer: alone or as SIMD lanes, tuned or not, emulated or on a GPU.

`PYMLIR_PROGRAMS=5000` runs so many, and `PYMLIR_GPU_PROGRAMS` sets the count for other processors.
"""

import os

import numpy as np
import pytest

import pymlir
from pymlir.driver import flow
from pymlir.driver.options import TUNING, Options
from tests.codegen.processors import compiled, device, emulator, run
from tests.differential.herds import LANE_IDS, WAVE, random_herd
from tests.differential.kernels import random_kernel


def is_herd(seed):
    return seed % 3 == 2


def program(seed):
    """Its text, a function that gives its arguments, its wave size, and the right arrays.

    Those come from a herd's model in Python, or from running a kernel one work-item at a time.
    """
    if is_herd(seed):
        text, arguments, model = random_herd(seed)
        model(*(expected := arguments()))
        return text, arguments, WAVE, expected
    (text, arguments), wave = random_kernel(seed), [64, 32, 16][seed // 3 % 3]
    pymlir.compile(text, wave_size=wave, check=True).f(*(expected := arguments()))
    return text, arguments, wave, expected


def portable(text):
    """Only the CPU runs another vendor's ids."""
    return text.replace(*LANE_IDS[::-1])


def as_for_a_gpu(text, wave):
    module = pymlir.parse(portable(text))
    flow.outline_kernels(module, Options(wave_size=wave))
    return module.run(*TUNING, "gpu-reconverge-subgroups")


@pytest.mark.parametrize("seed", range(int(os.environ.get("PYMLIR_PROGRAMS", 12))))
def test_on_the_cpu(seed):
    text, arguments, wave, expected = program(seed)
    ways = [(text, False), (as_for_a_gpu(text, wave), False)]
    for source, check in [*ways, (text, True)] if is_herd(seed) else ways:
        pymlir.compile(source, wave_size=wave, check=check).f(*(found := arguments()))
        np.testing.assert_equal(found, expected)


@pytest.mark.parametrize("seed", range(int(os.environ.get("PYMLIR_GPU_PROGRAMS", 6))))
@pytest.mark.parametrize("where", ["gfx942", "cuda", "hip"])
def test_on_other_processors(where, seed):
    emulator() if where.startswith("gfx") else device(where)
    text, arguments, wave, expected = program(seed)
    text = portable(text)
    if (
        where.startswith("gfx")
        and b"_co_u32_sdwa" in compiled(text, where, "isa", wave_size=wave)[1]
    ):
        pytest.skip("the emulator gets the carry of SDWA instructions wrong")
    run(where, text, "f", *(found := arguments()), wave_size=wave)
    np.testing.assert_equal(found, expected)
