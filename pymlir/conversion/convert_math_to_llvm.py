"""Lowers the math dialect to the llvm dialect."""

from __future__ import annotations

from typing import Any

from pymlir.conversion.scalar_to_llvm import ToLLVM, by_rows, fast_math, is_foreign_float, resized
from pymlir.conversion.to_llvm import Declarations, llvm_types, one_to_one, unrolled
from pymlir.dialects import llvm, math
from pymlir.dialects.arith.floating import FloatUnary
from pymlir.dialects.arith.integer import bool_like, width_of
from pymlir.dialects.llvm.intrinsics import intrinsic
from pymlir.ir import Operation, Type, Value, VectorType, f32, f64, i32
from pymlir.rewrite import Converted, Pattern, Rewritten, lowering, option
from pymlir.transforms.arith.narrow_floats import promotion
from pymlir.transforms.unroll_limit import unrolled_positions

__all__ = ["ConvertMathToLLVM", "patterns"]


def _ops(names: str) -> dict[type[Operation], str]:
    return {math.dialect.ops[f"math.{name}"]: name for name in names.split()}


_INTRINSICS: dict[Any, str] = {math.AbsF: "fabs", math.PowF: "pow"} | _ops(
    "acos asin atan atan2 ceil copysign cos cosh exp exp2 floor fma log log10 log2 round "
    "roundeven sin sinh sqrt tan tanh trunc"
)
_LIBRARY = _ops("acosh asinh atanh cbrt erf erfc expm1 log1p")
_FLOAT_CLASSES = {math.IsNaN: 0x003, math.IsInf: 0x204, math.IsFinite: 0x1F8, math.IsNormal: 0x108}
_BIT_OPS = {math.AbsI: "abs", math.CtLz: "ctlz", math.CtTz: "cttz"}


def _call(name: str, *arguments: Any, **keywords: Any) -> Value:
    value: Value = intrinsic(name)(*arguments, **keywords)
    return value


@by_rows(*_BIT_OPS)
def lower_bit_op(op: Any, type: Type, value: Value) -> Value:
    return _call(_BIT_OPS[op.__class__], value, False, type=type)


@by_rows(*_FLOAT_CLASSES)
def lower_float_test(op: Any, type: Type, value: Value) -> Value:
    return _call("is.fpclass", value, _FLOAT_CLASSES[op.__class__], type=type)


@by_rows(math.Rsqrt)
def lower_rsqrt(op: Operation, type: Type, value: Value) -> Value:
    flags = fast_math(op)
    return llvm.FDiv(llvm.Constant(1.0, type), _call("sqrt", value, **flags), **flags)


@by_rows(math.ClampF)
def lower_clamp(op: Operation, type: Type, value: Value, low: Value, high: Value) -> Value:
    return _call("maximum", _call("minimum", value, high, **fast_math(op)), low, **fast_math(op))


@by_rows(math.ExpM1, math.Log1p)
def approximate_near_one(op: Operation, type: Type, value: Value) -> Value:
    """Kahan's formulas, which cancel the rounding error of the number next to one."""
    one = llvm.Constant(1.0, type)
    if isinstance(op, math.Log1p):
        near: Value = llvm.FAdd(value, one)
        plain, scale = _call("log", near), llvm.FDiv(value, llvm.FSub(near, one))
    else:
        near = _call("exp", value)
        plain, scale = llvm.FSub(near, one), llvm.FDiv(value, _call("log", near))
    is_close = llvm.FCmp("olt", _call("fabs", value), one)
    answer = llvm.Select(is_close, llvm.FMul(plain, scale), plain)
    return llvm.Select(llvm.FCmp("oeq", near, one), value, answer)


@lowering
def lower_sincos(op: math.SinCos, new: Converted) -> Rewritten:
    return [math.Sin(op.input, op.fastmath), math.Cos(op.input, op.fastmath)]


def _is_odd(value: Value) -> Value:
    return resized(value, bool_like(value.type), is_signed=False)


@by_rows(math.FPowI)
def lower_float_power(op: Operation, type: Type, base: Value, power: Value) -> Value:
    if not isinstance(type, VectorType) and width_of(power.type) <= 32:
        return _call("powi", base, resized(power, i32, is_signed=True), type=type, **fast_math(op))
    # As a float, a large power loses its parity, and so the result its sign.
    magnitude = _call("pow", _call("fabs", base), llvm.SIToFP(power, type=type), **fast_math(op))
    return llvm.Select(_is_odd(power), _call("copysign", magnitude, base), magnitude)


@by_rows(math.IPowI)
def lower_integer_power(op: Operation, type: Type, base: Value, power: Value) -> Value:
    """Square and multiply, unrolled so that it needs no branch and works on vectors."""
    zero, one = llvm.Constant(0, type), llvm.Constant(1, type)
    product: Value = llvm.Select(_is_odd(power), base, one)
    square, rest = base, power
    for _ in unrolled_positions([width_of(type) - 2]):
        square, rest = llvm.Mul(square, square), llvm.LShr(rest, one)
        product = llvm.Select(_is_odd(rest), llvm.Mul(product, square), product)
    is_unit = llvm.ICmp("eq", _call("abs", base, False, type=type), one)
    return llvm.Select(llvm.Or(is_unit, llvm.ICmp("sge", power, zero)), product, zero)


def _library_calls() -> Pattern:
    declarations = Declarations()

    def call(name: str, type: Type, value: Value) -> Value:
        if isinstance(type, VectorType):
            for (lane,) in unrolled_positions(type.shape):
                position = llvm.Constant(lane, i32)
                element = call(name, type.element, llvm.ExtractElement(value, position))
                value = llvm.InsertElement(value, element, position)
            return value
        if type not in (f32, f64):
            return llvm.FPTrunc(call(name, f32, llvm.FPExt(value, type=f32)), type=type)
        return declarations.call(name + "f" * (type is f32), [value], type).results[0]

    @lowering(roots=_LIBRARY, benefit=0)
    def call_libm(op: FloatUnary, new: Converted) -> Rewritten:
        if not llvm_types(new).can_convert(op.type) or width_of(op.type) > 64:
            return None
        if isinstance(op.type, VectorType) and op.type.is_scalable:
            return None
        name = _LIBRARY[type(op)]
        return unrolled(lambda *parts: call(name, *parts), [new(op.input)], new(op.type))

    return call_libm


def patterns(libm: bool = True, approximate: bool = True) -> list[Pattern]:
    """For one conversion with an `LLVMTypeConverter`.

    With `libm`, what LLVM has no intrinsic for is a call of the C library. Unless `approximate` is
    off, `expm1` and `log1p` are built from `exp` and `log` instead.
    """
    return [
        promotion(is_foreign_float, list(math.dialect.ops.values())),
        *[one_to_one(op, intrinsic(name), fast_math) for op, name in _INTRINSICS.items()],
        one_to_one(math.CtPop, intrinsic("ctpop")),
        lower_bit_op,
        lower_float_test,
        lower_rsqrt,
        lower_clamp,
        lower_sincos,
        lower_float_power,
        lower_integer_power,
        *[approximate_near_one] * approximate,
        *[_library_calls()] * libm,
    ]


class ConvertMathToLLVM(ToLLVM, name="convert-math-to-llvm"):
    """Lower math ops to LLVM's intrinsics, and to C library calls where there are none."""

    approximate_log1p: bool = option(default=True, help="build log1p and expm1 from log and exp")

    def patterns(self) -> list[Pattern]:
        return patterns(approximate=self.approximate_log1p)
