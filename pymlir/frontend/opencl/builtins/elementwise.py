"""Built-ins that work lane by lane: the math, integer, common and relational functions.

One that is a single op is in a table here. The others are in the library, where the symbol's last
part says what it takes: f(loats), d(oubles, to which other floats are widened), i(ntegers), or
s(igned) or u(nsigned) ones.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from pymlir.dialects import arith, math
from pymlir.frontend.opencl.builtins import library
from pymlir.frontend.opencl.builtins.call import Builtin, Call
from pymlir.frontend.opencl.c_types import DOUBLE, FLOAT, HALF, INT, Numeric
from pymlir.frontend.opencl.numbers import Number, convert
from pymlir.frontend.opencl.operators import from_mask
from pymlir.ir import Value, element_type, i1, i32

_ONE_FLOAT: dict[str, Callable[..., Any]] = {
    "acos": math.Acos, "acosh": math.Acosh, "asin": math.Asin, "asinh": math.Asinh,
    "atan": math.Atan, "atanh": math.Atanh, "ceil": math.Ceil, "cos": math.Cos,
    "cosh": math.Cosh, "erf": math.Erf, "erfc": math.Erfc, "exp": math.Exp, "exp2": math.Exp2,
    "expm1": math.ExpM1, "fabs": math.AbsF, "floor": math.Floor, "log": math.Log,
    "log10": math.Log10, "log1p": math.Log1p, "log2": math.Log2, "rint": math.RoundEven,
    "round": math.Round, "rsqrt": math.Rsqrt, "sin": math.Sin, "sinh": math.Sinh,
    "sqrt": math.Sqrt, "tan": math.Tan, "tanh": math.Tanh, "trunc": math.Trunc,
    "isfinite": math.IsFinite, "isinf": math.IsInf, "isnan": math.IsNaN,
}  # fmt: skip
_TWO_FLOATS: dict[str, Callable[..., Any]] = {
    "atan2": math.Atan2, "copysign": math.CopySign, "divide": arith.DivF, "fmax": arith.MaxNumF,
    "fmin": arith.MinNumF, "fmod": arith.RemF, "max": arith.MaxNumF, "min": arith.MinNumF,
    "pow": math.PowF,
}  # fmt: skip
_PREDICATES = {
    "isequal": "oeq", "isnotequal": "une", "isgreater": "ogt", "isgreaterequal": "oge",
    "isless": "olt", "islessequal": "ole", "islessgreater": "one", "isordered": "ord",
    "isunordered": "uno",
}  # fmt: skip
# By symbol: the number of arguments, and the op.
_OPS: dict[str, tuple[int, Callable[..., Any]]] = {
    **{f"{name}.f": (1, op) for name, op in _ONE_FLOAT.items()},
    **{f"{name}.f": (2, op) for name, op in _TWO_FLOATS.items()},
    **{f"{name}.f": (2, partial(arith.CmpF, kind)) for name, kind in _PREDICATES.items()},
    "fma.f": (3, math.Fma), "clz.i": (1, math.CtLz), "ctz.i": (1, math.CtTz),
    "popcount.i": (1, math.CtPop), "max.s": (2, arith.MaxSI), "max.u": (2, arith.MaxUI),
    "min.s": (2, arith.MinSI), "min.u": (2, arith.MinUI), "mul24.i": (2, arith.MulI),
}  # fmt: skip
_RELAXED = "cos divide exp exp2 exp10 log log2 log10 powr recip rsqrt sin sqrt tan".split()
_ALIASES = {prefix + name: name for prefix in ("half_", "native_") for name in _RELAXED}
_KINDS = {"f": "f", "d": "f", "i": "su", "s": "s", "u": "u"}
_GIVE_UNSIGNED = "abs", "abs_diff"
_NATIVE_ON_HALVES = "fabs", "copysign", "isfinite", "isinf", "isnan"


def _symbols(name: str) -> dict[str, str]:
    """The symbol that does a built-in's work, for each kind of type that it takes."""
    return {
        kind: symbol
        for suffix, kinds in _KINDS.items()
        if (symbol := f"{name}.{suffix}") in _OPS or symbol in library.definitions()
        for kind in kinds
    }


def _result(value: Value, type: Numeric, working: Numeric) -> Number:
    """A result as C has it, for a call on `type` that was computed in `working`."""
    scalar = element_type(value.type)
    if scalar is i1:
        return from_mask(value, type)
    if scalar is i32 and type.is_float:
        return Number(INT.with_lanes(type.lanes), value)
    return convert(Number(working, value), type)


def _apply_op(symbol: str, call: Call, kinds: str) -> Number:
    count, build = _OPS[symbol]
    call.expect(count)
    type = working = call.shared_type(range(count), kinds)
    if type.scalar == HALF and call.name not in _NATIVE_ON_HALVES:
        working = (DOUBLE if call.name == "fma" else FLOAT).with_lanes(type.lanes)
    operands = [convert(call.number(at, type), working).emit() for at in range(count)]
    return _result(build(*operands), type, working)


def _apply_function(symbol: str, call: Call, type: Numeric) -> Number:
    """An i32 among floats is an int, and a second result goes out through a last argument."""
    working = DOUBLE.with_lanes(type.lanes) if symbol.endswith(".d") else type
    function = library.instantiate(symbol, working.scalar.mlir)
    inputs, outputs = function.function_type.inputs, function.function_type.results
    call.expect(len(inputs) + len(outputs) - 1)
    are_ints = [type.is_float and each is i32 for each in inputs]
    shared = [at for at, is_int in enumerate(are_ints) if not is_int]
    if (widest := call.shared_type(shared, "f" if type.is_float else "su")) != type:
        return _apply_function(symbol, call, widest)
    operands = [
        call.number(at, INT.with_lanes(type.lanes))
        if is_int
        else convert(call.number(at, type), working)
        for at, is_int in enumerate(are_ints)
    ]
    values: Sequence[Value] = library.inline(function, [n.emit() for n in operands], type.lanes)
    first, *others = [_result(value, type, working) for value in values]
    for other in others:
        pointer, target = call.pointer(-1, writes=True)
        if target != other.type:
            raise call.mismatch()
        call.memory.store(pointer, other)
    return convert(first, type.with_kind("u")) if call.name in _GIVE_UNSIGNED else first


def _apply(symbols: dict[str, str], call: Call) -> Number:
    kinds = "".join(symbols)
    if not call.arguments:
        raise call.mismatch()
    type = call.shared_type([0] if kinds == "f" else range(len(call.arguments)), kinds)
    symbol = symbols[type.kind]
    return _apply_op(symbol, call, kinds) if symbol in _OPS else _apply_function(symbol, call, type)


def find(name: str) -> Builtin | None:
    symbols = None if name in ("divide", "recip") else _symbols(_ALIASES.get(name, name))
    return partial(_apply, symbols) if symbols else None


def apply(call: Call, name: str, *arguments: Number) -> Number:
    """A built-in of this family, as a step of another."""
    return _apply(_symbols(_ALIASES.get(name, name)), replace(call, name=name, arguments=arguments))


def names() -> list[str]:
    symbols = [each for each in (*_OPS, *library.definitions()) if "." in each]
    return [*_ALIASES, *[symbol.partition(".")[0] for symbol in symbols]]
