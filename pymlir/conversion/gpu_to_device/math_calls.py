"""Math ops as calls to a vendor's device library, one element at a time."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence

from pymlir.conversion.to_llvm import Declarations, unrolled
from pymlir.dialects import llvm
from pymlir.ir import FloatType, Operation, Type, Value, VectorType, element_type, f32, f64, i32
from pymlir.ir.registry import op_class
from pymlir.rewrite import Converted, Pattern

FunctionName = Callable[[str, Type], str | None]
"""The library's name for a C function on `f32` or `f64`; None where LLVM has instructions."""

_C_NAMES = {
    f"math.{name}": name
    for name in "acos acosh asin asinh atan atan2 atanh cbrt cos cosh erf erfc exp exp2 expm1 log "
    "log10 log1p log2 sin sinh tan tanh sincos".split()
} | {"math.powf": "pow", "math.fpowi": "powi", "arith.remf": "fmod"}


def by_elements(scalar: Callable[..., Value], type: Type, *operands: Value) -> Value:
    """Apply a builder of scalars to scalars, or to each element of 1-D vectors."""
    if not isinstance(type, VectorType):
        return scalar(*operands)
    whole: Value = llvm.Poison(type=type)
    for position in [llvm.Constant(number, i32) for number in range(type.shape[0])]:
        parts = [llvm.ExtractElement(each, position) for each in operands]
        whole = llvm.InsertElement(whole, scalar(*parts), position)
    return whole


def library_calls(
    name_of: FunctionName, declarations: Declarations, present: Collection[str]
) -> Pattern:
    """For the ops that are `present`. Floats narrower than 32 bits are computed as `f32`."""

    def scalar(name: str, type: Type, operands: Sequence[Value]) -> Value:
        wide = f64 if type is f64 else f32
        arguments = [_resized(each, wide if each.type is type else i32) for each in operands]
        return _resized(declarations.call(name, arguments, wide).results[0], type)

    def elementwise(name: str) -> Callable[..., Value]:
        def build(type: Type, *operands: Value) -> Value:
            element = element_type(type)
            return by_elements(lambda *parts: scalar(name, element, parts), type, *operands)

        return build

    def call_math_library(op: Operation, new: Converted) -> list[Value] | None:
        function, element = _C_NAMES[op.name], new(element_type(op.results[0].type))
        if not isinstance(element, FloatType) or element.width > 64:
            return None
        functions = ("sin", "cos") if function == "sincos" else (function,)
        names = [name_of(each, f64 if element is f64 else f32) for each in functions]
        type, operands = new(op.results[0].type), new(op.operands)
        return [unrolled(elementwise(name), operands, type) for name in names if name] or None

    roots = [op_class(name) for name in _C_NAMES if name in present]
    return Pattern(call_math_library, roots, benefit=2, converts=True)


def _resized(value: Value, type: Type) -> Value:
    if value.type is type:
        return value
    grows = getattr(value.type, "width", 0) < getattr(type, "width", 0)
    if isinstance(type, FloatType):
        return llvm.FPExt(value, type=type) if grows else llvm.FPTrunc(value, type=type)
    return llvm.SExt(value, type=type) if grows else llvm.Trunc(value, type=type)
