"""Ops on each element, with PyTorch's promotion of types. 16-bit floats are computed in f32."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import partial
from math import inf, pi, sqrt
from typing import Any

import torch

from pymlir.conversion.stablehlo_to_linalg.scalars import FUNCTIONS, Function, exp
from pymlir.dialects import cf, math
from pymlir.ir import Type, Value, i1
from pymlir.torch.aten.common import (
    ELEMENTS,
    Operand,
    Result,
    Tensor,
    aten,
    cast,
    lowers,
    mapped,
    scalar,
)
from pymlir.transforms.arith.numbers import Number, where, widened
from pymlir.transforms.linalg import builders

_DTYPES = {element: dtype for dtype, element in ELEMENTS.items()}
_OVERLOADS = "default Tensor Scalar Tensor_Tensor Tensor_Scalar Scalar_Tensor".split()


def _apply(out: Result, function: Function, operands: Sequence[Any], common: Type) -> Value:
    """Numbers and tensors become `common`. Options, such as None and strings, stay as they are."""
    # Arithmetic takes a Python number in full precision; a comparison rounds it first.
    precise = builders.accumulator_type(common) if out.element is common else common

    def compute(*elements: Number) -> Number:
        given, arguments = iter(elements), list(operands)
        for at, each in enumerate(operands):
            if isinstance(each, Tensor):
                arguments[at] = widened(cast(next(given), common if each.rank else precise))
            elif isinstance(each, Value | int | float):
                arguments[at] = widened(scalar(each, precise))
        return function(*arguments).to(out.element)

    return mapped(out.shape, [each for each in operands if isinstance(each, Tensor)], compute)


def _arithmetic(function: Function, out: Result, *operands: Any) -> Value:
    return _apply(out, function, operands, out.element)


def _division(function: Function, out: Result, *operands: Any) -> Value:
    """As in PyTorch, an integer divided by zero raises on the CPU alone."""

    def checked(a: Number, b: Number, *options: Any) -> Number:
        if not (b.is_float or out.for_gpu or _known(b)):
            cf.Assert(b.ne(0).value, "an integer is divided by zero")
        return function(a, b, *options)

    return _arithmetic(checked, out, *operands)


def _predicate(function: Function, out: Result, *operands: Operand) -> Value:
    def example(operand: Operand) -> Any:
        if isinstance(operand, Tensor):
            return torch.empty([1] * operand.rank, dtype=_DTYPES[operand.element], device="meta")
        return 1 if isinstance(operand, Value) else operand

    common = torch.result_type(example(operands[0]), example(operands[-1]))
    return _apply(out, function, operands, ELEMENTS[common])


def _known(number: Number) -> Any:
    """Its value, if it is a constant."""
    return getattr(number.value.constant_value(), "value", None)


def _scaled(x: Number, factor: Number) -> Number:
    return x if _known(factor) == 1 else x * factor


def _of_floats(name: str) -> Function:
    return lambda x: FUNCTIONS[name](x) if x.is_float else x


def _rounds_up(rest: Number, divisor: Number) -> Number:
    """Whether the truncated quotient that left this remainder is above the exact one."""
    return rest.ne(0) & (rest < 0).ne(divisor < 0)


def _remainder(a: Number, b: Number) -> Number:
    rest = FUNCTIONS["remainder"](a, b)
    return where(_rounds_up(rest, b), rest + b, rest)


def _divide(a: Number, b: Number, rounding: str | None = None) -> Number:
    quotient = FUNCTIONS["divide"](a, b)
    if rounding != "floor":
        return quotient.apply(math.Trunc) if rounding and a.is_float else quotient
    rest = FUNCTIONS["remainder"](a, b)
    if not a.is_float:
        return quotient - _rounds_up(rest, b).to(a.type)
    # As Python does: the rounded quotient may be whole where the exact one is not.
    whole = ((a - rest) / b - _rounds_up(rest, b).to(a.type)).apply(math.RoundEven)
    return where(b.eq(0), quotient, whole.apply(math.CopySign, quotient))


def _power_of_number(base: Number, exponent: Number) -> Number:
    """With PyTorch's shortcuts, which an exponent that is a tensor does not get."""
    match _known(exponent):
        case 1:
            return base
        case 2:
            return base * base
        case 3:
            return base * base * base
        case -1 if base.is_float:
            return 1 / base
        case -2 if base.is_float:
            return 1 / (base * base)
        case 0.5:
            return FUNCTIONS["sqrt"](base)
        case -0.5:
            return FUNCTIONS["rsqrt"](base)
    return FUNCTIONS["power"](base, exponent)


def _clamp(x: Number, low: Number | None, high: Number | None) -> Number:
    x = x if low is None else x.max(low)
    return x if high is None else x.min(high)


def _gelu(x: Number, approximation: str) -> Number:
    if approximation == "tanh":
        return 0.5 * x * (1 + FUNCTIONS["tanh"](sqrt(2 / pi) * (x + 0.044715 * x * x * x)))
    return 0.5 * x * (1 + FUNCTIONS["erf"](x * sqrt(0.5)))


def _ignoring_nan(choose: Function) -> Function:
    return lambda a, b: where(a.ne(a), b, where(b.ne(b), a, choose(a, b)))


_SAME_NAMES = (
    "abs acos acosh asin asinh atan atan2 atanh cosh digamma erf erfc lgamma log maximum minimum "
    "rsqrt sinh sqrt tan tanh"
)
_ARITHMETIC: dict[str, Function] = {
    **{name: FUNCTIONS[name] for name in _SAME_NAMES.split()},
    "add": lambda a, b, alpha: a + _scaled(b, alpha),
    "bitwise_and": operator.and_,
    "bitwise_left_shift": FUNCTIONS["shift_left"],
    "bitwise_not": operator.invert,
    "bitwise_or": operator.or_,
    "bitwise_right_shift": lambda x, count: x >> count.bits().min(x.width - 1),
    "bitwise_xor": operator.xor,
    "ceil": _of_floats("ceil"),
    "clamp": _clamp,
    "copysign": lambda a, b: a.apply(math.CopySign, b),
    "cos": FUNCTIONS["cosine"],
    "erfinv": FUNCTIONS["erf_inv"],
    "exp": exp,
    "exp2": lambda x: x.apply(math.Exp2),
    "expm1": FUNCTIONS["exponential_minus_one"],
    "floor": _of_floats("floor"),
    "fmax": _ignoring_nan(Number.max),
    "fmin": _ignoring_nan(Number.min),
    "gelu": _gelu,
    "log10": lambda x: x.apply(math.Log10),
    "log1p": FUNCTIONS["log_plus_one"],
    "log2": lambda x: x.apply(math.Log2),
    "logical_and": operator.and_,
    "logical_not": operator.invert,
    "logical_or": operator.or_,
    "logical_xor": operator.xor,
    "mul": operator.mul,
    "neg": operator.neg,
    "pow": FUNCTIONS["power"],
    "reciprocal": lambda x: 1 / x,
    "relu": lambda x: x.max(0),
    "round": _of_floats("round_nearest_even"),
    "sigmoid": FUNCTIONS["logistic"],
    "sign": lambda x: (x > 0).to(x.type) - (x < 0).to(x.type),
    "sin": FUNCTIONS["sine"],
    "sub": lambda a, b, alpha: a - _scaled(b, alpha),
    "true_divide": _divide,
    "trunc": lambda x: x.apply(math.Trunc) if x.is_float else x,
}
_ARITHMETIC["__lshift__"] = _ARITHMETIC["bitwise_left_shift"]
_ARITHMETIC["__rshift__"] = _ARITHMETIC["bitwise_right_shift"]
_PREDICATES: dict[str, Function] = {
    **{name: getattr(Number, name) for name in ("eq", "ne")},
    **{name: getattr(operator, name) for name in ("lt", "le", "gt", "ge")},
    "isinf": lambda x: abs(x).eq(inf) if x.is_float else x.ne(x),
    "isnan": lambda x: x.ne(x),
    "signbit": lambda x: x.bits("") < 0 if x.is_float else x < 0,
}


def _register(rule: Callable[..., Value], functions: dict[str, Function]) -> None:
    for name, function in functions.items():
        packet = getattr(aten, name)
        for overload in {*_OVERLOADS, "Tensor_mode", "Scalar_mode"} & {*packet.overloads()}:
            lowers(getattr(packet, overload))(partial(rule, function))


_register(_arithmetic, _ARITHMETIC)
_register(_division, {"div": _divide, "fmod": FUNCTIONS["remainder"], "remainder": _remainder})
_register(_predicate, _PREDICATES)
lowers(aten.pow.Tensor_Scalar)(partial(_arithmetic, _power_of_number))


@lowers(aten.where.self)
def lower_where(out: Result, condition: Tensor, true: Tensor, false: Tensor) -> Value:
    def compute(chosen: Number, a: Number, b: Number) -> Number:
        return where(chosen.to(i1), a.to(out.element), b.to(out.element))

    return mapped(out.shape, [condition, true, false], compute)
