"""What each combining kind computes."""

from __future__ import annotations

from math import inf, nan
from typing import Any

from pymlir.dialects import arith
from pymlir.ir import FloatType, Operation, Type, Value, bit_width, element_type

_COMBINERS: dict[str, Any] = {
    "add": arith.AddI, "mul": arith.MulI, "and": arith.AndI, "or": arith.OrI, "xor": arith.XOrI,
    "minui": arith.MinUI, "minsi": arith.MinSI, "maxui": arith.MaxUI, "maxsi": arith.MaxSI,
    "minnumf": arith.MinNumF, "maxnumf": arith.MaxNumF,
    "minimumf": arith.MinimumF, "maximumf": arith.MaximumF,
}  # fmt: skip
_FLOAT_COMBINERS = _COMBINERS | {"add": arith.AddF, "mul": arith.MulF}


def kind_of(op: Operation) -> str | None:
    """The combining kind that an arith op computes, if it is one."""
    pairs = *_COMBINERS.items(), *_FLOAT_COMBINERS.items()
    return next((kind for kind, combiner in pairs if type(op) is combiner), None)


def combine(
    kind: str, first: Value, second: Value, fastmath: frozenset[str] = frozenset()
) -> Value:
    is_float = isinstance(element_type(first.type), FloatType)
    settings: dict[str, Any] = {"fastmath": fastmath} if is_float else {}
    combined: Value = (_FLOAT_COMBINERS if is_float else _COMBINERS)[kind](
        first, second, **settings
    )
    return combined


def neutral(kind: str, element: Type) -> float:
    """The number that changes nothing when it is combined with another."""
    if isinstance(element, FloatType):
        return {"add": -0.0, "mul": 1.0, "minimumf": inf, "maximumf": -inf}.get(kind, nan)
    top = 1 << bit_width(element) - 1
    return {"mul": 1, "and": -1, "minui": -1, "minsi": top - 1, "maxsi": -top}.get(kind, 0)
