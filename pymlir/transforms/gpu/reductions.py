"""The kinds of reduction that the gpu dialect's collectives name."""

from __future__ import annotations

from collections.abc import Callable
from math import inf, nan

from pymlir.dialects import arith
from pymlir.ir import FloatType, Type, Value, bit_width, element_type

Combine = Callable[[Value, Value], Value]


def reduction(kind: str, type: Type) -> tuple[Combine, float]:
    """The op for a kind of reduction, and the value that it leaves others unchanged by."""
    type = element_type(type)
    if isinstance(type, FloatType):
        floats: dict[str, tuple[Combine, float]] = {
            "add": (arith.AddF, -0.0), "mul": (arith.MulF, 1.0),
            "minnumf": (arith.MinNumF, nan), "maxnumf": (arith.MaxNumF, nan),
            "minimumf": (arith.MinimumF, inf), "maximumf": (arith.MaximumF, -inf),
        }  # fmt: skip
        return floats[kind]
    sign = 1 << (bit_width(type) - 1)
    integers: dict[str, tuple[Combine, float]] = {
        "add": (arith.AddI, 0), "mul": (arith.MulI, 1),
        "and": (arith.AndI, -1), "or": (arith.OrI, 0), "xor": (arith.XOrI, 0),
        "minui": (arith.MinUI, -1), "maxui": (arith.MaxUI, 0),
        "minsi": (arith.MinSI, sign - 1), "maxsi": (arith.MaxSI, -sign),
    }  # fmt: skip
    return integers[kind]
