"""Replaces a type throughout a module of the llvm dialect."""

from __future__ import annotations

from collections.abc import Callable

from pymlir.dialects import llvm
from pymlir.ir import Operation, Type, Value, insert
from pymlir.rewrite import Converted, TypeConverter, convert, lowering

Special = Callable[[Operation, Converted], Value | None]
"""Lowers an op that needs more than new types, and gives None for any other."""


class NestedTypes(TypeConverter):
    """Applies its rules inside arrays, structs and functions too."""

    def __init__(self) -> None:
        super().__init__()
        self.rule(self._within)

    def _within(self, type: llvm.ArrayType | llvm.StructType | llvm.FuncType) -> Type:
        if isinstance(type, llvm.ArrayType):
            return llvm.ArrayType(type.count, self(type.element))
        if isinstance(type, llvm.FuncType):
            return llvm.FuncType(self(type.output), self.expand_all(type.inputs), type.is_variadic)
        changed: Type = type.with_(body=self.expand_all(type.body))
        return changed


def retype(module: Operation, types: NestedTypes, special: Special) -> None:
    @lowering(roots=[Operation])
    def retype_op(op: Operation, new: Converted) -> Value | Operation | bool | None:
        if op.dialect_name != "llvm":
            return None
        op.attributes = {
            name: new(each) if isinstance(each, Type) else each
            for name, each in op.attributes.items()
        }
        for region in op.regions:
            new.convert_region(region)
        if op.regions or types.is_legal(op):
            return None
        parts = new(op.result_types), op.attributes, (), op.successors
        return special(op, new) or insert(op.create(new(op.operands), *parts, site=op.site))

    convert(module, [retype_op], types=types)
