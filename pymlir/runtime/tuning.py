"""Choosing a kernel's schedule by timing a few on the device."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from pymlir._cache import cached
from pymlir.codegen import toolchain
from pymlir.dialects import func
from pymlir.dialects.builtin import Module
from pymlir.dialects.memref.base import ranked
from pymlir.driver.options import Options
from pymlir.ir import MLIRError
from pymlir.ir.diagnostics import emit
from pymlir.runtime.device import open_device
from pymlir.runtime.program import compile_program
from pymlir.runtime.transfers import to_device
from pymlir.runtime.values import dtypes_for
from pymlir.transforms.air.tile_linalg.schedules import Schedule
from pymlir.transforms.air.tile_linalg.trials import ENTRY

_MOST_SCHEDULES, _CALLS = 8, 7
_WORTHWHILE = 0.98
"""Of the default's time. A smaller gain is noise."""


class Tuner:
    """For `air-tile-linalg`. Each kernel's choice is kept on disk."""

    def __init__(self, target: str, options: Options) -> None:
        self._target, self._device, self._options = target, open_device(target), options
        self._count = 0

    def __call__(
        self, schedules: Sequence[Schedule], trial: Callable[[Schedule], Module]
    ) -> Schedule:
        schedules, first = schedules[:_MOST_SCHEDULES], trial(schedules[0])
        key = ascii(
            (self._device.name, self._options, toolchain.versions(), schedules, str(first))
        ).encode()

        def search() -> bytes:
            return str(self._fastest(schedules, trial, _random_arguments(first))).encode()

        return Schedule.named(cached("schedules", key, search).decode())

    def _fastest(
        self, schedules: Sequence[Schedule], trial: Callable[[Schedule], Module], given: list[Any]
    ) -> Schedule:
        self._count += 1
        bar = toolchain.require("tqdm", "codegen").tqdm
        wanted: list[Any] = []
        times = {}
        for schedule in bar(schedules, f"tuning kernel {self._count}", unit="schedule"):
            with suppress(MLIRError):  # Such as for too much shared memory.
                site = (module := trial(schedule)).site
                function = compile_program(module, self._device, self._options)[ENTRY]
                function(*(arrays := [to_device(each, self._target) for each in given]))
                found = [np.asarray(each.numpy(), np.float64) for each in arrays]
                if all(map(_agree, found, wanted := wanted or found)):
                    time = min([function.profile(*arrays).milliseconds for _ in range(_CALLS)])
                    times[schedule] = time * (_WORTHWHILE if schedule is schedules[0] else 1)
                else:
                    emit("warning", f"the schedule {schedule} gives another result", site)
        return min(times, key=times.__getitem__, default=schedules[0])


def _random_arguments(module: Module) -> list[Any]:
    """Of both signs, so that long sums stay finite and a misplaced term shows."""
    random, arguments = np.random.default_rng(0), next(module.walk(func.Func)).body.arguments
    return [
        (random.integers(-4, 5, type.num_elements) / 2).astype(dtypes_for(type.element)[0])
        for type in map(ranked, arguments)
    ]


def _agree(found: Any, wanted: Any) -> bool:
    """But for the order of the sums."""
    scale = np.abs(wanted[np.isfinite(wanted)]).max(initial=0)
    return np.allclose(found, wanted, 0, 1e-2 * scale, equal_nan=True)
