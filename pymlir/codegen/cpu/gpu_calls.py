"""Host code for a device with memory of its own: its gpu ops go to one queue, in order."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from pymlir.codegen.cpu.building import element_pointer
from pymlir.codegen.cpu.entries import SharedBodies, stack_slots
from pymlir.codegen.cpu.launches import BATCH_ARGUMENTS, LAUNCHER, SIZES, drop_tokens
from pymlir.conversion.to_llvm import Declarations
from pymlir.conversion.to_llvm.descriptors import field_positions, pack
from pymlir.dialects import cf, func, gpu, llvm
from pymlir.ir import (
    FloatType,
    FunctionType,
    IntegerType,
    Operation,
    Symbols,
    Type,
    Value,
    after,
    at_end,
    before,
    i1,
    i64,
)
from pymlir.rewrite import Pass, option
from pymlir.transforms.gpu.reach_buffers import QUEUED

IS_FINE = "pymlir_gpu_is_fine"
DEVICE_FAILED = "the device failed"
KERNEL_RECORD = "pymlir.kernel."
"""With a launch's number, the symbol of its kernel's record, which the loader supplies."""

_DEVICE_VIEWS = "mgpuMemGetDeviceMemRef1dFloat", "mgpuMemGetDeviceMemRef1dInt32"
_MAY_FAIL = (
    gpu.AsyncOp, gpu.LaunchFunc, gpu.HostRegister, gpu.HostUnregister, gpu.SetDefaultDevice
)  # fmt: skip


class CpuDropDeviceViews(Pass, name="cpu-drop-device-views"):
    """Replace each call of `mgpuMemGetDeviceMemRef*` by its memref: a launch finds the pointer."""

    def run(self, root: Operation) -> None:
        for op in root.walk():
            if isinstance(op, func.Call | llvm.Call) and op.callee in _DEVICE_VIEWS:
                if op.operand_types == tuple(op.result_types):
                    op.replace_with(op.operands)
                elif len(op.operands) == len(places := field_positions(1)) and op.results:
                    with before(op):
                        parts = zip(places, op.operands, strict=True)
                        op.replace_with(pack(op.results[0].type, parts))


class CpuOrderGpuOps(Pass, name="cpu-order-gpu-ops"):
    """Wait for the device just where the host could tell, whatever the program's tokens say."""

    test_status: bool = option(default=False, help="the runtime does not raise its failures")

    def run(self, root: Operation) -> None:
        drop_tokens(root)
        table = Symbols().table(root)
        homes = [op for op in table.values() if isinstance(op, gpu.Module)]
        printing = {home.sym_name for home in homes if any(home.walk(gpu.Printf))}
        ops = [op for top in root.regions[0].entry if top not in homes for op in top.walk()]
        tested: list[Operation] = []
        for op in ops:
            callee = table.get(op.callee or "") if isinstance(op, func.Call | llvm.Call) else None
            name = callee.sym_name if getattr(callee, "is_external", False) else ""  # type: ignore[union-attr]
            if isinstance(op, gpu.Wait):
                if op.is_unused:
                    op.erase()
            elif isinstance(op, _MAY_FAIL) or name.startswith("mgpu"):
                tested.append(op)
                if _is_awaited(op, printing):
                    with after(op):
                        tested[-1] = gpu.Wait(result_types=())
            elif name and isinstance(op, func.Call):  # It may read the clock, or a pointer.
                with before(op):
                    tested.append(gpu.Wait(result_types=()))
        if self.test_status and tested:
            with at_end(root.regions[0].entry, root.site):
                func.Func(IS_FINE, FunctionType((), (i1,)), "private")
            for op in tested:
                with after(op):
                    cf.Assert(func.Call(IS_FINE, [], result_types=[i1]).results[0], DEVICE_FAILED)


def _is_awaited(op: Operation, printing: set[str]) -> bool:
    if isinstance(op, gpu.LaunchFunc):
        return op.stream is None and (QUEUED not in op.attributes or op.kernel.root in printing)
    return isinstance(op, gpu.Memcpy | gpu.Memset) and QUEUED not in op.attributes


class CpuDefineLaunchers(Pass, name="cpu-define-launchers"):
    """Give each launcher a body that hands its arguments to the GPU runtime."""

    unsure: tuple[str, ...] = option(default=(), help="those that may be given the host's memory")
    queued: tuple[str, ...] = option(default=(), help="those that the host need not wait for")

    def run(self, root: Operation) -> None:
        declarations = Declarations()
        define = partial(self._define, declarations)
        batched = SharedBodies("pymlir.queued_launch", partial(_enqueue, declarations))
        queued = set(self.queued)
        bodies = [SharedBodies(f"pymlir.{kind}_launch", define) for kind in ("sure", "unsure")]
        for function in list(root.walk(llvm.Func)):
            if function.sym_name.startswith(LAUNCHER):
                record = KERNEL_RECORD + function.sym_name.removeprefix(LAUNCHER)
                with before(function):
                    llvm.Global(record, i64, linkage="external")
                address = partial(llvm.AddressOf, record, type=llvm.ptr)
                if function.sym_name in queued and _fit_words(function.input_types):
                    batched.forward(function, address)
                else:
                    bodies[function.sym_name in self.unsure].forward(function, address)

    def _define(
        self, declarations: Declarations, function: llvm.Func, record: Value, given: Sequence[Value]
    ) -> None:
        sizes, types = _in_words(given[:SIZES]), function.input_types[SIZES:]
        parameters, places = stack_slots(types)
        for at, (value, place) in enumerate(zip(given[SIZES:], places, strict=True)):
            if value.type is llvm.ptr and function.sym_name in self.unsure:
                is_used = llvm.Constant(int(not _starts_descriptor(types[at:])), i1)
                value = declarations.call("pymlir_gpu_reach", [value, is_used], llvm.ptr).results[0]
            llvm.Store(value, place)
        declarations.call("pymlir_gpu_launch", [record, sizes, parameters])
        llvm.Return()


def _fit_words(types: Sequence[Type]) -> bool:
    return len(types) <= BATCH_ARGUMENTS and all(
        each is llvm.ptr or (isinstance(each, IntegerType | FloatType) and each.width <= 64)
        for each in types
    )


def _in_words(values: Sequence[Value]) -> Value:
    """An array with a word for each, whose spare bytes are 0."""
    words = llvm.Alloca(llvm.Constant(len(values), i64), i64, type=llvm.ptr)
    for position, value in enumerate(values):
        place = element_pointer(words, position, i64)
        if value.type not in (i64, llvm.ptr):
            llvm.Store(llvm.Constant(0, i64), place)
        llvm.Store(value, place)
    return words


def _enqueue(
    declarations: Declarations, function: llvm.Func, record: Value, given: Sequence[Value]
) -> None:
    count = llvm.Constant(len(given) - SIZES, i64)
    declarations.call("pymlir_gpu_enqueue", [record, _in_words(given), count])
    llvm.Return()


def _starts_descriptor(types: Sequence[Type]) -> bool:
    """Whether the first may be a memref's allocated pointer, which kernels ignore."""
    return tuple(types[:3]) == (llvm.ptr, llvm.ptr, i64)
