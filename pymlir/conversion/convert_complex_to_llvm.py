"""Lowers complex numbers to structs of two floats."""

from __future__ import annotations

from typing import Any

from pymlir.conversion.convert_complex_to_standard import ComplexRangePass
from pymlir.conversion.to_llvm import LLVMTypeConverter
from pymlir.dialects import complex, llvm
from pymlir.ir import Operation, Value
from pymlir.rewrite import Converted, Pattern, convert, lowering

__all__ = ["ConvertComplexToLLVM", "patterns"]


def _pair(op: Operation, new: Converted, parts: list[Value]) -> Value:
    pair: Value = llvm.Poison(type=new(op.results[0].type))
    for position, part in enumerate(parts):
        pair = llvm.InsertValue(pair, part, [position])
    return pair


@lowering
def lower_create(op: complex.Create, new: Converted) -> Value:
    return _pair(op, new, list(new(op.operands)))


@lowering
def lower_constant(op: complex.Constant, new: Converted) -> Value:
    parts: Any = op.value.elements
    return _pair(op, new, [llvm.Constant(each, each.type) for each in parts])


@lowering
def lower_part(op: complex.Re | complex.Im, new: Converted) -> Value:
    return llvm.ExtractValue(new(op.input), [int(isinstance(op, complex.Im))], type=new(op.type))


def patterns() -> list[Pattern]:
    """For what `convert-complex-to-standard` leaves, in one conversion with a type converter."""
    return [lower_create, lower_constant, lower_part]


class ConvertComplexToLLVM(ComplexRangePass, name="convert-complex-to-llvm"):
    """Lower the complex dialect. Its arithmetic is left as arith and math ops."""

    def run(self, root: Operation) -> None:
        convert(root, self.formulas())
        convert(root, patterns(), legal=[llvm.dialect], types=LLVMTypeConverter())
