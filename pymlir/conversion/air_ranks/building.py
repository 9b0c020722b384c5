"""What the passes on ranks build: runtime calls, and memrefs at computed addresses."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from pymlir.analysis.sizes import byte_size
from pymlir.conversion.to_llvm import Declarations, LLVMTypeConverter
from pymlir.conversion.to_llvm.descriptors import field_positions
from pymlir.dialects import air, arith, builtin, func, llvm, memref
from pymlir.ir import (
    FunctionType,
    MemRefType,
    Operation,
    Symbols,
    Type,
    Value,
    before,
    detached,
    element_type,
    i64,
    index,
)
from pymlir.transforms import indices as ix
from pymlir.transforms.air.descriptions import describe
from pymlir.transforms.indices import Index
from pymlir.transforms.memref.metadata import strided_metadata


def word(number: Index) -> Value:
    """An index as an i64. Other values stay."""
    if isinstance(number, int):
        return arith.Constant(number, i64)
    return arith.IndexCast(number, type=i64) if number.type is index else number


class Runtime:
    """Builds calls of the functions in `pymlir.runtime.ranks.calls`, declaring each once."""

    def __init__(self, module: Operation) -> None:
        self._module, self.symbols, self._strings = module, Symbols(), Declarations()

    def declare(self, name: str, inputs: Sequence[Type], outputs: Sequence[Type] = ()) -> None:
        type = FunctionType(tuple(inputs), tuple(outputs))
        if (found := self.symbols.table(self._module).get(name)) is None:
            with detached():
                made = func.Func(name, type, "private")
            self.symbols.insert(self._module, made, self._module.regions[0].entry.first_op)
        elif not isinstance(found, func.Func) or found.function_type is not type:
            raise found.error(f"must be a func.func of type '{type}', as the runtime defines it")

    def call(self, name: str, arguments: Sequence[Index] = (), *outputs: Type) -> Sequence[Value]:
        values = list(map(word, arguments))
        self.declare(name, [each.type for each in values], outputs)
        return func.Call(name, values, result_types=outputs).results

    def text(self, content: str) -> Value:
        return self._strings.string(content, "air.about")

    def about(self, op: Operation, *facts: object) -> Value:
        return self.text(describe(op, *facts))


def address_of(buffer: Value) -> Value:
    """Of the byte from which its offset counts."""
    return memref.ExtractAlignedPointerAsIndex(buffer)


def in_bytes(count: Index, buffer: Value) -> Index:
    return ix.multiply(count, byte_size(element_type(buffer.type)))


def memref_at(pointer: Value, type: MemRefType, fields: Sequence[Index]) -> Value:
    """`fields` are the offset, the sizes and the strides."""
    plain = LLVMTypeConverter()(type.with_(memory_space=None))
    whole: Value = llvm.Poison(type=plain)
    for position, field in zip(
        field_positions(type.rank), [pointer, pointer, *fields], strict=True
    ):
        part = llvm.Constant(field, i64) if isinstance(field, int) else word(field)
        whole = llvm.InsertValue(whole, part, position)
    return builtin.UnrealizedConversionCast([whole], result_types=[type]).results[0]


def moved_to(address: Value, buffer: Value, user: Operation) -> Value:
    """A memref of the same shape and layout, with another `address_of`."""
    type = buffer.type
    if not isinstance(type, MemRefType) or type.strided is None:
        raise user.error(f"needs a ranked memref with strides, not '{type}'")
    offset, sizes, strides = strided_metadata(buffer)
    pointer = llvm.IntToPtr(word(address), type=llvm.ptr)
    return memref_at(pointer, type, [offset, *sizes, *strides])


@contextmanager
def ahead_of(op: Operation) -> Iterator[None]:
    """Build what is to run when `op` may start."""
    with before(op):
        if isinstance(op, air.AsyncOp) and op.dependencies:
            air.WaitAll(dependencies=op.dependencies, result_types=())
            op.dependencies = ()
        yield


@contextmanager
def behind(op: Operation) -> Iterator[None]:
    """Build what is to run when `op` is complete."""
    assert op.next_op is not None
    with before(op.next_op, op.site):
        if tokens := [each for each in op.results if each.type is air.token]:
            air.WaitAll(dependencies=tokens, result_types=())
        yield
