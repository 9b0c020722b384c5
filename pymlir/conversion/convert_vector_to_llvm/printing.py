"""Lowers `vector.print` of scalars and strings to calls of the runner's helpers."""

from __future__ import annotations

from pymlir.conversion.to_llvm import Declarations
from pymlir.dialects import llvm, vector
from pymlir.ir import IndexType, IntegerType, Value, bf16, f16, f32, f64, i16, i64
from pymlir.rewrite import Converted


def _helper(value: Value, new: Converted) -> tuple[str, Value] | None:
    """The function that prints `value`, and its argument."""
    type = value.type
    if type in (f32, f64):
        return f"print{str(type).upper()}", value
    if type in (f16, bf16):
        return f"print{str(type).upper()}", llvm.Bitcast(value, type=i16)
    if not isinstance(type, IntegerType | IndexType) or type.width > 64:
        return None
    is_unsigned, argument = isinstance(type, IndexType) or type.sign == "u", new(value)
    if argument.type is not i64:
        argument = (llvm.ZExt if is_unsigned or type.width == 1 else llvm.SExt)(argument, type=i64)
    return "printU64" if is_unsigned else "printI64", argument


class Printing:
    """Declares each helper once in a conversion."""

    def __init__(self) -> None:
        self.declarations = Declarations()

    def lower_print(self, op: vector.Print, new: Converted) -> list[Value] | None:
        if op.source is not None:
            if (helper := _helper(op.source, new)) is None:
                return None
            self.declarations.call(helper[0], [helper[1]])
        if op.string is not None:
            self.declarations.call("printString", [self.declarations.string(op.string)])
        elif op.punctuation != "no_punctuation":
            self.declarations.call(f"print{op.punctuation.title()}", [])
        return []
