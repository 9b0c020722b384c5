"""What each kind of reduction computes, and its neutral element. The gpu dialect has the same."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from math import inf, nan
from typing import Any

from pymlir.dialects import arith
from pymlir.ir import FloatType, Operation, Type, Value, bit_width, element_type

Combine = Callable[[Value, Value], Value]

_COMBINERS: dict[str, Any] = {
    "add": arith.AddI, "mul": arith.MulI, "and": arith.AndI, "or": arith.OrI, "xor": arith.XOrI,
    "minui": arith.MinUI, "minsi": arith.MinSI, "maxui": arith.MaxUI, "maxsi": arith.MaxSI,
    "minnumf": arith.MinNumF, "maxnumf": arith.MaxNumF,
    "minimumf": arith.MinimumF, "maximumf": arith.MaximumF,
}  # fmt: skip
_FLOAT_COMBINERS = _COMBINERS | {"add": arith.AddF, "mul": arith.MulF}

ATOMIC_KINDS = {kind: kind for kind in ("minnumf", "maxnumf", "minimumf", "maximumf")} | {
    "addf": "add", "addi": "add", "mulf": "mul", "muli": "mul", "andi": "and", "ori": "or",
    "xori": "xor", "mins": "minsi", "minu": "minui", "maxs": "maxsi", "maxu": "maxui",
}  # fmt: skip
"""By the names that `memref.atomic_rmw` and `affine.parallel` have for them."""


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


def combiner(kind: str) -> Combine:
    return partial(combine, kind)


def neutral(kind: str, type: Type) -> float:
    """The number that changes nothing when it is combined with another."""
    if isinstance(element := element_type(type), FloatType):
        floats = {"add": -0.0, "mul": 1.0, "minimumf": inf, "maximumf": -inf, "maxnumf": -nan}
        return floats.get(kind, nan)
    top = 1 << bit_width(element) - 1
    return {"mul": 1, "and": -1, "minui": -1, "minsi": top - 1, "maxsi": -top}.get(kind, 0)
