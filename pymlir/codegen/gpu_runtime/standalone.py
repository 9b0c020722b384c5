"""Host code for a GPU that runs without Python: its exports, its kernels and its device."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Self

from pymlir.analysis.arguments import Access
from pymlir.analysis.memory import AnyMemRef
from pymlir.analysis.sizes import byte_size
from pymlir.chips import Chip
from pymlir.codegen.cpu.building import element_pointer
from pymlir.codegen.cpu.gpu_calls import KERNEL_RECORD
from pymlir.codegen.cpu.launches import Launch
from pymlir.codegen.gpu_runtime import CALL, CUDA, HIP, c_string, limits_of, source
from pymlir.conversion.convert_func_to_llvm import C_PREFIX
from pymlir.conversion.to_llvm import Declarations, LLVMTypeConverter
from pymlir.conversion.to_llvm.functions import join_argument, split_argument
from pymlir.dialects import llvm
from pymlir.ir import (
    MemRefType,
    MLIRError,
    Operation,
    Symbols,
    Type,
    Value,
    at_end,
    before,
    i64,
)
from pymlir.rewrite import Pass

STREAM = "@pymlir_stream = weak thread_local global ptr null\n"
"""For the module's own IR, so that it is exported; and weak, so that objects share it."""
STREAM_IN_C = """// The stream of this thread's calls; the default one at first.
extern __thread void *pymlir_stream;
"""
_ARGUMENT_WORDS = 7
"""Of an %Argument in standalone.ll."""

Export = tuple[str, Sequence[Type], Sequence[Access], Sequence[Type]]
"""A function's symbol, the source types and accesses of its arguments, and its result types."""


class WrapExports(Pass):
    """In the llvm dialect: make each export a call, which places its arguments and its results."""

    def of(self, exports: Sequence[Export]) -> Self:
        self._exports = exports
        return self

    def run(self, root: Operation) -> None:
        self._types, self._declarations = LLVMTypeConverter(), Declarations()
        table = Symbols().table(root)
        bodies = {export[0]: f"pymlir.body.{n}" for n, export in enumerate(self._exports)}
        for call in root.walk(llvm.Call):
            caller = call.enclosing(llvm.Func)
            if call.callee in bodies and not (caller and caller.sym_name.startswith(C_PREFIX)):
                call.callee = bodies[call.callee]
        for name, *signature in self._exports:
            wrapper = table[name]
            assert isinstance(wrapper, llvm.Func)
            with before(wrapper):
                body = llvm.Func(bodies[name], wrapper.function_type)
            body.body.take_blocks(wrapper.body)
            with at_end(wrapper.body.add_block(wrapper.input_types), wrapper.site):
                self._wrap(body, wrapper.body.arguments, *signature)  # type: ignore[arg-type]

    def _wrap(
        self,
        body: llvm.Func,
        given: Sequence[Value],
        inputs: Sequence[Type],
        accesses: Sequence[Access],
        outputs: Sequence[Type],
    ) -> None:
        types, call = self._types, self._declarations.call
        count = sum([isinstance(each, AnyMemRef) for each in inputs])
        record, table = _words(len(CALL)), _words(_ARGUMENT_WORDS * count)
        slots, rest, row = [], list(given), 0
        for type, access in zip(inputs, accesses, strict=True):
            taken = len(types.argument_types(_plain(type)))
            slots.append(slot := _spilled(join_argument(types, _plain(type), rest[:taken])))
            del rest[:taken]
            if isinstance(type, AnyMemRef):
                bits = (access | Access.HOST if access.reaches_host else access).value
                for at, field in enumerate([*_description(slot, type), llvm.Constant(bits, i64)]):
                    llvm.Store(field, element_pointer(table, row + at, i64))
                row += _ARGUMENT_WORDS
        state = [record, table, llvm.Constant(count, i64)]
        call("pymlir_gpu_begin", state)
        arguments = [
            part
            for slot, type in zip(slots, map(_plain, inputs), strict=True)
            for part in split_argument(types, type, llvm.Load(slot, type=types(type)))
        ]
        results = llvm.Call(body.sym_name, arguments, result_types=body.output_types).results
        places = [_spilled(each) for each in results]
        for at, type in enumerate(outputs):
            if isinstance(type, AnyMemRef):
                place = places[0]
                if len(outputs) > 1:
                    place = llvm.GetElementPtr(place, [0, at], results[0].type)
                call("pymlir_gpu_fetch", _description(place, type))
        call("pymlir_gpu_end", state)
        llvm.Return(*[llvm.Load(places[0], type=each.type) for each in results])


def _plain(type: Type) -> Type:
    return type.with_(memory_space=None) if isinstance(type, AnyMemRef) else type


def _words(count: int) -> Value:
    return llvm.Alloca(llvm.Constant(count, i64), i64, type=llvm.ptr)


def _spilled(value: Value) -> Value:
    slot = llvm.Alloca(llvm.Constant(1, i64), value.type, type=llvm.ptr)
    llvm.Store(value, slot)
    return slot


def _description(place: Value, type: AnyMemRef) -> list[Value]:
    """The address of a memref's ranked descriptor, its rank, and the bytes of an element."""
    size = llvm.Constant(byte_size(type.element), i64)
    if isinstance(type, MemRefType):
        return [place, llvm.Constant(type.rank, i64), size]
    descriptor = llvm.Load(element_pointer(place, 1, i64), type=llvm.ptr)
    return [descriptor, llvm.Load(place, type=i64), size]


def library(chip: Chip, launches: Sequence[Launch], binaries: Mapping[str, bytes]) -> str:
    """LLVM IR to link with such host code. It finds the driver at the first call."""
    vendor = next((each for each in (CUDA, HIP) if each.back_end == chip.back_end), None)
    if vendor is None:
        raise MLIRError(f"host code is made for NVIDIA's and AMD's GPUs only, not for {chip}")
    paths = [*vendor.libraries, *["/opt/rocm/lib/libamdhip64.so"] * (vendor is HIP)]
    lines = [c_string(f"driver.{n}", path) for n, path in enumerate(paths)]
    names = "".join([f"ptr @driver.{n}, " for n in range(len(paths))])
    lines.append(f"@driver_names = private constant [{len(paths) + 1} x ptr] [{names}ptr null]")
    words = [f"i64 {each}" for each in (0, 0, 0, *limits_of(chip))]
    lines.append(f"@device = private global [{len(words)} x i64] [{', '.join(words)}]")
    numbers = {name: n for n, name in enumerate(binaries)}
    for name, n in numbers.items():
        lines += [
            c_string(f"image.{n}", binaries[name]) + ", align 64",
            f"@module.{n} = private global i64 0",
        ]
    for at, launch in enumerate(launches):
        n = numbers[launch.binary]
        fields = f"ptr null, ptr null, ptr @module.{n}, ptr @image.{n}, ptr @name.{at}"
        lines += [
            c_string(f"name.{at}", launch.kernel),
            f"@{KERNEL_RECORD}{at} = global [5 x ptr] [{fields}]",
        ]
    return "\n".join([source(vendor, is_standalone=True), *lines])
