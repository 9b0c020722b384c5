"""A compiled module, with its functions as attributes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from pymlir.codegen import gpu_pipeline
from pymlir.codegen.cpu.device_memory import lower_memory_ops
from pymlir.codegen.cpu.launches import drop_tokens, launch_sizes, replace_async_op
from pymlir.codegen.cpu.spaces import remove_memory_spaces
from pymlir.dialects import func, gpu, llvm
from pymlir.dialects.builtin import Module
from pymlir.ir import (
    FunctionType,
    MemRefType,
    MLIRError,
    Operation,
    Symbols,
    Type,
    VectorType,
    at_end,
    before,
    constant_int,
)
from pymlir.ir.diagnostics import did_you_mean
from pymlir.ir.symbols import symbol_visibility
from pymlir.runtime import cpu, kernels, native
from pymlir.runtime.access import accesses_of
from pymlir.runtime.arguments import Arguments, Signature
from pymlir.runtime.device import Device, open_device
from pymlir.runtime.loading import Export, Loaded
from pymlir.runtime.mgpu import calls_for
from pymlir.runtime.values import (
    WORD,
    AnyMemRef,
    Pointers,
    array_at,
    decode,
    dtypes_for,
    size_of,
    words_at,
)

_GLOBAL = 0xDEADBEEF
"""What a `memref.global` has in place of a pointer to free."""


class Function:
    """Takes NumPy arrays and numbers; gives None, a result, or a tuple of results."""

    def __init__(
        self, signature: Signature, outputs: Sequence[Type], loaded: Loaded, device: Device
    ) -> None:
        self._signature, self._outputs = signature, outputs
        self._loaded, self._device = loaded, device

    def __repr__(self) -> str:
        type = FunctionType(tuple(self._signature.inputs), tuple(self._outputs))
        return f"<compiled @{self._signature.name}: {type}>"

    def __call__(self, *values: Any) -> Any:
        try:
            places = Pointers([bytes(size_of(type)) for type in self._outputs])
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
    module: Operation, target: str, wave_size: int, fp_contract: bool, check: bool
) -> Program:
    device = open_device(target)
    options = gpu_pipeline.Options(device.chip, wave_size, fp_contract)
    if device.has_host_memory and any(op.dialect_name in ("air", "async") for op in module.walk()):
        from pymlir.conversion.air_to_async import prepare_for_cpu

        prepare_for_cpu(module)
    gpu_pipeline.prepare(module, options)
    symbols = Symbols()
    interface = [
        (
            Signature(
                op.sym_name, op.site, op.input_types, accesses_of(op, len(op.input_types), symbols)
            ),
            op.output_types,
        )
        for op in module.regions[0].entry
        if isinstance(op, func.Func | llvm.Func)
        and not op.is_external
        and not getattr(op.function_type, "is_variadic", False)
        and symbol_visibility(op) == "public"
    ]
    drop_tokens(module)
    handlers = _take_launches(module, device, options, check)
    remove_memory_spaces(module)
    lower_memory_ops(module, device.has_host_memory)
    exports = [Export(signature.name, len(outputs)) for signature, outputs in interface]
    loaded = Loaded(
        module, exports, device, fp_contract=fp_contract, check=check, handlers=handlers
    )
    return Program(
        {each.name: Function(each, outputs, loaded, device) for each, outputs in interface}
    )


class _Launcher:
    """Stands for one `gpu.launch_func`; its arguments are the launch's sizes, then the kernel's."""

    def __init__(self, op: gpu.LaunchFunc, device: Device, binary: Any) -> None:
        self._site, self._device, self._waits = op.site, device, op.stream is None
        try:
            self._kernel = device.kernel(kernels.load(device, binary, self), op.kernel.nested[-1])
            block = tuple([constant_int(size) or 0 for size in op.threads])
            if isinstance(self._kernel, cpu.Kernel) and min(block) > 0:
                self._kernel.source.compiled(self._kernel.name, (block[0], block[1], block[2]))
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


def _take_launches(
    module: Operation, device: Device, options: gpu_pipeline.Options, check: bool
) -> dict[str, native.Handler]:
    """Make each launch a call into Python, and take the kernels out of the module."""
    symbols = Symbols()
    handlers: dict[str, native.Handler] = {}
    binaries: dict[Operation, Any] = {}
    for op in module.walk(gpu.LaunchFunc):
        home = symbols.lookup(op, op.kernel.root)
        if op.enclosing(Module) is not module:
            raise op.error("is in a nested module, which is not run")
        assert isinstance(home, gpu.Module | gpu.Binary)
        if home not in binaries:
            binaries[home] = (
                device.compile(home, options, check)
                if isinstance(home, gpu.Module)
                else home.selected.data
            )
        name = f"pymlir.launch.{len(handlers)}"
        handlers[name] = _Launcher(op, device, binaries[home])
        with before(op):
            call = func.Call(name, [*launch_sizes(op), *op.arguments], result_types=())
        with at_end(module.regions[0].entry, op.site):
            func.Func(name, FunctionType(call.operand_types, ()), "private")
        replace_async_op(op)
    for each in module.regions[0].entry:
        if isinstance(each, gpu.Module | gpu.Binary):
            each.detach()
    return handlers
