"""The ub dialect: undefined behaviour as values and ops."""

from __future__ import annotations

from pymlir.ir import Attribute, Type, Value
from pymlir.ods import AttrDef, ConstantLike, Dialect, Op, OpValue, Pure, Terminator, attr, result

__all__ = ["POISON", "Poison", "PoisonAttr", "Unreachable", "dialect"]


def _constant(value: Attribute, type: Type) -> Value | None:
    return Poison(type=type) if value is POISON else None


dialect = Dialect(
    "ub", "Undefined behaviour, as values and ops.", constant=_constant, is_lane_wise=True
)


class PoisonAttr(AttrDef, name="ub.poison"):
    """A value of which every bit is poison."""


POISON = PoisonAttr()


class Poison(OpValue, name="ub.poison"):
    """A poison value: harmless until the program's behaviour depends on it."""

    traits = [ConstantLike, Pure]
    format = "attr-dict (`<` $value^ `>`)? `:` type($output)"

    value: Attribute = attr(PoisonAttr, default=POISON)
    output = result()


class Unreachable(Op, name="ub.unreachable"):
    """Ends a block that the program never reaches."""

    traits = [Terminator]
    format = "attr-dict"
