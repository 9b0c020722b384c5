"""The calling convention, and the declarations that lowered code needs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from pymlir.conversion.to_llvm.descriptors import (
    MemRefDescriptor,
    by_dimension,
    field_positions,
    pack,
)
from pymlir.conversion.to_llvm.type_converter import LLVMTypeConverter, llvm_types
from pymlir.dialects import llvm
from pymlir.ir import (
    Attribute,
    BlockArgument,
    MemRefType,
    Operation,
    Region,
    StringAttr,
    Symbols,
    Type,
    UnrankedMemRefType,
    Value,
    detached,
    i8,
)
from pymlir.ir.builder import current_point
from pymlir.ir.strings import to_bytes
from pymlir.ir.symbols import nearest_symbol_table
from pymlir.rewrite import Converted


def _positions(type: Type) -> list[tuple[int, ...]] | None:
    """Where the parts are that stand for a value of this type in a call; None for the whole."""
    if isinstance(type, MemRefType):
        return field_positions(type.rank)
    return [(0,), (1,)] if isinstance(type, UnrankedMemRefType) else None


def split_argument(types: LLVMTypeConverter, type: Type, value: Value) -> list[Value]:
    """The arguments of a call that stand for the lowered `value` of this source type."""
    positions = [(1,)] if types.is_bare(type) else _positions(type)
    return [value] if positions is None else [llvm.ExtractValue(value, each) for each in positions]


def join_argument(types: LLVMTypeConverter, type: Type, parts: Sequence[Value]) -> Value:
    """The inverse of `split_argument`."""
    if types.is_bare(type):
        return MemRefDescriptor.of_pointer(types, type, parts[0]).value
    positions = _positions(type)
    if positions is None:
        return parts[0]
    return pack(types(type), by_dimension(zip(positions, parts, strict=True)))


def pass_arguments(
    new: Converted, values: Sequence[Value], types: LLVMTypeConverter | None = None
) -> list[Value]:
    """The arguments of a lowered call, for these source values."""
    types = types or llvm_types(new)
    return [part for value in values for part in split_argument(types, value.type, new(value))]


def lower_arguments(new: Converted, body: Region, types: LLVMTypeConverter | None = None) -> None:
    """Give a function's entry block the arguments of its lowered type."""
    converter = types or llvm_types(new)

    def combine(old: BlockArgument, parts: Sequence[Value]) -> Value:
        return join_argument(converter, old.type, parts)

    new.convert_arguments(body.entry, lambda old: converter.argument_types(old.type), combine)


def lowered_argument_attributes(
    types: LLVMTypeConverter, type: Type, attributes: Mapping[str, Attribute]
) -> list[Mapping[str, Attribute]]:
    """The attributes for each argument that stands for one of this source type."""
    kept = {k: types(v) if isinstance(v, Type) else v for k, v in attributes.items()}
    parts = types.argument_types(type)
    if len(parts) == 1:
        return [kept]
    # What is promised of the memory holds for the pointer that it is reached through.
    plain = {name: value for name, value in kept.items() if not name.startswith("llvm.")}
    return [kept if number == 1 and len(parts) > 2 else plain for number in range(len(parts))]


class Declarations:
    """Declares functions and strings in the module around the insertion point, once each.

    Keep one for each conversion: it remembers the module's symbols.
    """

    def __init__(self) -> None:
        self._symbols = Symbols()
        self._strings: dict[tuple[Operation, str, int], str] = {}
        self._last_string: Operation | None = None

    @staticmethod
    def _module() -> Operation:
        point = current_point.get()
        inner = point.block.parent_op if point is not None and point.block is not None else None
        module = inner and nearest_symbol_table(inner)
        if module is None:
            raise ValueError("declaring needs an insertion point inside a module")
        return module

    def _find(self, module: Operation, name: str) -> Operation | None:
        found = self._symbols.table(module).get(name)
        if found is None or found.block is None:
            # Other patterns may have added or replaced it since the table was read.
            self._symbols = Symbols()
            found = self._symbols.table(module).get(name)
        return found

    def function(self, name: str, type: llvm.FuncType, **settings: Any) -> str:
        """Declare `name` unless the module has it, and give the name."""
        module = self._module()
        found = self._find(module, name)
        if found is None:
            with detached():
                declared = llvm.Func(name, type, **settings)
            self._symbols.insert(module, declared, module.regions[0].entry.first_op)
        elif isinstance(found, llvm.Func) and found.function_type is not type:
            raise found.error(f"has type '{found.function_type}', but lowering needs '{type}'")
        return name

    def call(
        self, name: str, arguments: Sequence[Value], output: Type = llvm.void, **settings: Any
    ) -> llvm.Call:
        """Call `name`, declared by these types if need be. The result is `results[0]`."""
        type = llvm.FuncType(output, [each.type for each in arguments])
        self.function(name, type, **settings)
        return llvm.Call(
            name, arguments, result_types=type.results, cconv=settings.get("cconv", "ccc")
        )

    def string(self, text: str, name: str = "string", address_space: int = 0) -> Value:
        """The address of a constant that holds `text` and then a NUL."""
        module = self._module()
        key = module, text, address_space
        if key not in self._strings:
            type, value = llvm.ArrayType(len(to_bytes(text)) + 1, i8), StringAttr(text + "\0")
            with detached():
                made = llvm.Global(name, type, value, True, None, address_space, linkage="private")
            first = module.regions[0].entry.first_op
            if first is not self._last_string:
                self._symbols = Symbols()  # Another `Declarations` has been at the module's start.
            made.sym_name = f"{name}_{len(self._symbols.table(module))}"
            self._strings[key], self._last_string = self._symbols.insert(module, made, first), made
        return llvm.AddressOf(self._strings[key], type=llvm.PointerType(address_space))
