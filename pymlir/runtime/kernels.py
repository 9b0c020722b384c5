"""Kernels made launchable, on any target."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Sequence
from functools import partial
from operator import index
from typing import Any

from pymlir.driver import flow
from pymlir.driver.options import Options
from pymlir.ir import MLIRError, Operation
from pymlir.runtime import cpu, native
from pymlir.runtime.binder import Binder, blame_by_position, check_count
from pymlir.runtime.device import Device, Size3, open_device
from pymlir.runtime.loading import runtime_of
from pymlir.runtime.parameters import parameter_for

_MAX_SIZE = 2**31 - 1


def bind(
    device: Device, kernel: Any, grid: Sequence[int], block: Sequence[int], shared_bytes: int
) -> Callable[[int], None]:
    """What launches with these sizes, given packed arguments. An empty grid runs nothing."""
    sizes = *grid, *block
    if min(sizes) < 0 or max(sizes) > _MAX_SIZE or shared_bytes < 0 or not all(block):
        raise MLIRError(
            f"cannot launch a grid of {tuple(grid)} with blocks of {tuple(block)} "
            f"and {shared_bytes} dynamic bytes"
        )
    if not all(grid):
        return lambda parameters: None
    if cpu.launches_itself(device):
        bound: Callable[[int], None] = kernel.bind(_three(grid), _three(block), shared_bytes)
        return bound
    return partial(device.launch, kernel, _three(grid), _three(block), shared_bytes)


def _three(sizes: Sequence[int]) -> Size3:
    x, y, z = (*map(index, sizes), 1, 1)[:3]
    return x, y, z


def load(device: Device, binary: Any, owner: object) -> Any:
    """Load a binary until `owner` is gone."""
    module = device.load(binary)
    weakref.finalize(owner, device.unload, module).atexit = False
    return module


class Kernels:
    """The kernels of a module's `gpu.module`s. The module is used up."""

    def __init__(
        self,
        module: Operation,
        target: str = "cpu",
        wave_size: int | None = None,
        fp_contract: bool = False,
        check: bool | None = None,
        aligned: bool = True,
    ) -> None:
        self._device = device = open_device(target)
        options = Options(device.record_of_chip(), "kernels", wave_size, fp_contract, check)
        options = options._replace(aligned=aligned)
        artifact = flow.compile(module, options, runtime_of(device))
        loaded = {name: load(device, binary, self) for name, binary in artifact.binaries.items()}
        self._kernels = {
            each.name: (each, device.kernel(loaded[home], each.name))
            for home, each in artifact.kernels
        }
        self._prints = artifact.prints

    def launch(
        self,
        name: str,
        grid: Sequence[int],
        block: Sequence[int],
        arguments: Sequence[Any],
        shared_bytes: int = 0,
    ) -> None:
        """Run a kernel on arrays and numbers."""
        signature, _ = self._kernels[name]
        parameters = list(map(parameter_for, signature.inputs, signature.accesses))
        binder = Binder(parameters, self._device, blame_by_position(name))
        try:
            check_count(signature, arguments)
            with binder.bind(arguments, self._device.queue()) as bound:
                self.bind(name, grid, block, shared_bytes)(bound.pack())
        except MLIRError as error:
            raise error.at(signature.site) from None

    def bind(
        self, name: str, grid: Sequence[int], block: Sequence[int], shared_bytes: int = 0
    ) -> Callable[[int], None]:
        """What launches with these sizes, given packed arguments, while this object is kept."""
        signature, kernel = self._kernels[name]
        try:
            start = bind(self._device, kernel, grid, block, shared_bytes)
        except MLIRError as error:
            raise error.at(signature.site) from None

        def start_and_print(parameters: int) -> None:
            with native.ordered_output():
                start(parameters)
                self._device.queue().wait()

        return start_and_print if self._prints else start
