"""A compiled module, with its functions as attributes."""

from __future__ import annotations

from typing import Any

import numpy as np

from pymlir.analysis.sizes import byte_size
from pymlir.codegen.cpu.launches import Launch
from pymlir.driver import flow
from pymlir.driver.artifact import Signature
from pymlir.driver.options import Options
from pymlir.ir import (
    FunctionType,
    MemRefType,
    MLIRError,
    Operation,
    Type,
    VectorType,
)
from pymlir.ir.diagnostics import did_you_mean
from pymlir.runtime import cpu, kernels, native
from pymlir.runtime.arguments import Arguments
from pymlir.runtime.device import Device, open_device
from pymlir.runtime.loading import Loaded, runtime_of
from pymlir.runtime.mgpu import calls_for
from pymlir.runtime.values import (
    WORD,
    AnyMemRef,
    Pointers,
    array_at,
    decode,
    dtypes_for,
    words_at,
)

_GLOBAL = 0xDEADBEEF
"""What a `memref.global` has in place of a pointer to free."""


class Function:
    """Takes NumPy arrays and numbers; gives None, a result, or a tuple of results."""

    def __init__(self, signature: Signature, loaded: Loaded, device: Device) -> None:
        self._signature, self._outputs = signature, signature.outputs
        self._loaded, self._device = loaded, device

    def __repr__(self) -> str:
        type = FunctionType(tuple(self._signature.inputs), tuple(self._outputs))
        return f"<compiled @{self._signature.name}: {type}>"

    def __call__(self, *values: Any) -> Any:
        try:
            places = Pointers([bytes(byte_size(type)) for type in self._outputs])
            with (
                Arguments(self._signature, values, self._device) as passed,
                native.ordered_output(),
            ):
                native.call(
                    self._loaded.addresses[self._signature.name],
                    passed.pointers.address,
                    places.address,
                )
                self._device.synchronize()
                owned: set[int] = set()
                pairs = zip(places.places, self._outputs, strict=True)
                results = [self._result(place, type, passed, owned) for place, type in pairs]
        except MLIRError as error:
            raise error.at(self._signature.site) from None
        for address in owned - passed.bases - {_GLOBAL}:
            cpu.free(address)
        return tuple(results) if len(results) > 1 else next(iter(results), None)

    def _result(self, place: int, type: Type, passed: Arguments, owned: set[int]) -> Any:
        if not isinstance(type, AnyMemRef):
            return decode(place, type)
        if isinstance(type, MemRefType):
            rank = type.rank
        else:
            rank, place = words_at(place, 2)
            owned.add(place)
        base = words_at(place, 1)[0]
        if not self._device.has_host_memory and base in {
            *calls_for(self._device).allocated,
            *passed.moved,
        }:
            raise MLIRError("a function cannot return the device's memory to Python")
        owned.add(base)
        element = type.element
        if isinstance(element, VectorType):
            return array_at(
                place, rank, np.dtype((dtypes_for(element.element)[0], tuple(element.shape)))
            ).copy()
        return array_at(place, rank, dtypes_for(element)[0]).copy()


class Program:
    """What `compile` gives. `program["name"]` reaches a function whose name Python cannot spell."""

    def __init__(self, functions: dict[str, Function]) -> None:
        self.__functions = functions

    def __getitem__(self, name: str) -> Function:
        return self.__functions[name]

    def __getattr__(self, name: str) -> Function:
        functions = self.__dict__.get("_Program__functions", {})
        if name not in functions:
            raise AttributeError(
                f"the module has no public function @{name}{did_you_mean(name, functions)}"
            )
        return self[name]

    def __dir__(self) -> list[str]:
        return list(self.__functions)


def compile_program(
    module: Operation, target: str, wave_size: int, fp_contract: bool, check: bool | None
) -> Program:
    device = open_device(target)
    options = Options(device.record_of_chip(), "program", wave_size, fp_contract, check)
    artifact = flow.compile(module, options, runtime_of(device))
    launchers = {
        each.symbol: _Launcher(each, device, artifact.binaries[each.binary])
        for each in artifact.launches
    }
    assert artifact.host is not None
    loaded = Loaded(artifact.host, device, launchers)
    return Program({each.name: Function(each, loaded, device) for each in artifact.functions})


class _Launcher:
    """Stands for one `gpu.launch_func`; its arguments are the launch's sizes, then the kernel's."""

    def __init__(self, launch: Launch, device: Device, binary: Any) -> None:
        self._site, self._device, self._waits = launch.site, device, launch.waits
        try:
            self._kernel = device.kernel(kernels.load(device, binary, self), launch.kernel)
            if isinstance(self._kernel, cpu.Kernel) and min(launch.block) > 0:
                x, y, z = launch.block
                self._kernel.source.compiled(launch.kernel, (x, y, z))
        except MLIRError as error:
            raise error.at(self._site) from None

    def __call__(self, arguments: int, results: int) -> None:
        sizes = [words_at(place, 1)[0] for place in words_at(arguments, 7)]
        try:
            kernels.launch(
                self._device, self._kernel, sizes[:3], sizes[3:6], sizes[6], arguments + 7 * WORD
            )
            if self._waits:
                self._device.synchronize()
        except MLIRError as error:
            raise error.at(self._site) from None
