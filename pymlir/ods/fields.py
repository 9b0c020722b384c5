"""The fields of an op's class: its operands, results, attributes, regions and successors.

Operands, attributes and successors are annotated, and are the constructor's arguments. Results and
regions are not: `output = result()`.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal, cast

from pymlir.ir import UNIT, Attribute, Region, UnitAttr, Value
from pymlir.ir.attribute import REQUIRED
from pymlir.ods.attr_kinds import AttrKind, Kind, as_kind
from pymlir.ods.constraints import AnyType, Constraint, as_constraint

Role = Literal["operand", "result", "attribute", "region", "successor"]
Arity = Literal["one", "optional", "variadic", "groups"]

_FLAG = AttrKind("unit attribute", lambda each: isinstance(each, UnitAttr), bool, lambda _: UNIT)


class Field:
    """One declared part of an op."""

    name = ""
    """The field's name in Python and in formats."""

    def __init__(
        self,
        role: Role,
        arity: Arity = "one",
        constraint: Constraint = AnyType,
        default: Any = REQUIRED,
        ir_name: str | None = None,
        kw_only: bool = False,
    ) -> None:
        self.role = role
        self.arity = arity
        self.constraint = as_constraint(constraint)
        self.default = default
        self.ir_name = ir_name or ""
        """Its name in the IR: an attribute's key, or that printed for one of several results."""
        self.kw_only = kw_only
        self.blocks: int | None = None
        self.sizes = ""

    @property
    def is_many(self) -> bool:
        return self.arity in ("variadic", "groups")


class AttrField(Field):
    """An attribute. One with a default holds it from creation, unless it is `implied`."""

    def __init__(
        self, kind: Kind, default: Any, ir_name: str | None, kw_only: bool, implied: bool = False
    ) -> None:
        arity: Arity = "optional" if default is None or implied else "one"
        super().__init__("attribute", arity, default=default, ir_name=ir_name, kw_only=kw_only)
        self.kind = as_kind(kind)
        self.is_flag = kind is _FLAG
        has_default = default is not None and default is not REQUIRED and not self.is_flag
        self.default_attribute = self.kind.attribute(default) if has_default else None
        self.absent = default
        """What Python sees when the attribute is not there."""
        if self.default_attribute is not None:
            self.absent = self.kind.view(self.default_attribute)

    def stored(self, value: Any) -> Attribute | None:
        """The attribute for a Python value; None for none."""
        if value is None or (self.is_flag and not value):
            return None
        return self.kind.attribute(value)


def operand(constraint: Constraint = AnyType, *, kw_only: bool = False) -> Any:
    """One operand: a `Value`."""
    return Field("operand", "one", constraint, kw_only=kw_only)


def optional(
    constraint: Constraint = AnyType, *, default: Any = REQUIRED, kw_only: bool = False
) -> Any:
    """An operand that may be absent: a `Value | None`. With `default=None`, so may its argument."""
    return Field("operand", "optional", constraint, default, kw_only=kw_only)


def variadic(
    constraint: Constraint = AnyType, *, default: Any = REQUIRED, kw_only: bool = False
) -> Any:
    """Any number of operands: a `Sequence[Value]`. With `default=()` its argument is optional."""
    return Field("operand", "variadic", constraint, default, kw_only=kw_only)


def operand_groups(
    constraint: Constraint = AnyType, *, sizes: str, default: Any = REQUIRED, kw_only: bool = False
) -> Any:
    """Any number of operand lists. The attribute `sizes`, declared by this, holds their lengths."""
    field = Field("operand", "groups", constraint, default, kw_only=kw_only)
    field.sizes = sizes
    return field


def result(constraint: Constraint = AnyType, *, name: str | None = None) -> Value:
    """One result: a `Value`."""
    return cast("Value", Field("result", "one", constraint, ir_name=name))


def optional_result(constraint: Constraint = AnyType, *, name: str | None = None) -> Value | None:
    """A result that may be absent: a `Value | None`."""
    return cast("Value | None", Field("result", "optional", constraint, ir_name=name))


def variadic_result(
    constraint: Constraint = AnyType, *, name: str | None = None
) -> Sequence[Value]:
    """Any number of results: a `Sequence[Value]`."""
    return cast("Sequence[Value]", Field("result", "variadic", constraint, ir_name=name))


def attr(
    kind: Kind,
    *,
    default: Any = REQUIRED,
    implied: bool = False,
    name: str | None = None,
    kw_only: bool = False,
) -> Any:
    """An inherent attribute, called `name` in the IR if not as in Python.

    With `default=None` it is optional. Any other default is stored on the op, as upstream's
    `DefaultValuedAttr` is; or, if `implied`, only read where the attribute is absent.
    """
    return AttrField(kind, default, name, kw_only, implied)


def flag(*, default: bool, name: str | None = None, kw_only: bool = False) -> Any:
    """A unit attribute, seen as a `bool`. Write `default=False`, which type checkers need."""
    return AttrField(_FLAG, default, name, kw_only, implied=True)


def region(*, blocks: int | None = None) -> Region:
    """A `Region`, with exactly so many `blocks` if that is given. A new op's regions are empty."""
    field = Field("region")
    field.blocks = blocks
    return cast("Region", field)


def variadic_region(*, blocks: int | None = None) -> Sequence[Region]:
    """Any number of regions: a `Sequence[Region]`."""
    field = Field("region", "variadic")
    field.blocks = blocks
    return cast("Sequence[Region]", field)


def successor() -> Any:
    """A `Block` to branch to."""
    return Field("successor")


def variadic_successor(*, default: Any = REQUIRED) -> Any:
    """Any number of blocks to branch to: a `Sequence[Block]`."""
    return Field("successor", "variadic", default=default)
