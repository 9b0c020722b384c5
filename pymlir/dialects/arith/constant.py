"""Constants: the op, and what folds need to read and make them."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from itertools import repeat
from typing import TYPE_CHECKING, Any

from pymlir.dialects.arith.attributes import dialect
from pymlir.dialects.ub import POISON, Poison
from pymlir.ir import (
    Attribute,
    DenseElementsAttr,
    FloatAttr,
    FloatType,
    IntegerAttr,
    IntegerType,
    OpaqueAttr,
    ShapedType,
    Site,
    Type,
    UnrankedType,
    Value,
    VectorType,
    constant_of,
    i1,
)
from pymlir.ir.attributes import number_attr
from pymlir.ir.builder import current_site, insert
from pymlir.ir.elements import ElementsAttr, pack
from pymlir.ir.integers import decimal_text
from pymlir.ods import AllTypesMatch, ConstantLike, OpValue, Pure, TypedAttr, attr, result

if TYPE_CHECKING:
    from numpy.typing import NDArray


def filled(number: float | Attribute, type: Type) -> Attribute:
    """A number as an attribute of `type`: a splat, if that is shaped."""
    if isinstance(type, ShapedType):
        return DenseElementsAttr.of(type, [number])
    return number if isinstance(number, Attribute) else number_attr(number, type)


def can_fill(type: Type) -> bool:
    """Whether `type` has constants: a tensor of unknown size has none."""
    return type.is_static if isinstance(type, ShapedType) else not isinstance(type, UnrankedType)


class Constant(OpValue, name="arith.constant"):
    """An integer, a float, or the elements of a vector or tensor.

    `Constant(attribute)`, or `Constant(number, type)`, which fills a shaped type with the number.
    A NumPy array of the type's shape may stand for the number.
    """

    traits = [ConstantLike, Pure, AllTypesMatch("value", "output")]
    format = "attr-dict $value"

    value: Attribute = attr(TypedAttr)
    output = result()

    def __init__(
        self,
        value: float | Attribute | NDArray[Any],
        type: Type | None = None,
        *,
        attributes: Mapping[str, Attribute] | None = None,
        site: Site | None = None,
    ) -> None:
        if type is None and not isinstance(value, Attribute):
            raise TypeError("Constant needs a type to go with a number")
        typed: Any = value
        if isinstance(type, ShapedType) and getattr(typed, "ndim", 0) > 0:
            typed = DenseElementsAttr.from_numpy(value, type)
        elif type is not None and getattr(value, "type", None) is not type:
            typed = filled(typed, type)
        stored = {**attributes, "value": typed} if attributes else {"value": typed}
        self._initialize((), (typed.type,), stored, site or current_site())
        insert(self)

    def verify_types(self) -> None:
        value, type = self.value, self.type
        if isinstance(type, IntegerType) and type.sign:
            raise self.error("integer return type must be signless")
        if not isinstance(value, IntegerAttr | FloatAttr | ElementsAttr | OpaqueAttr):
            raise self.error("value must be an integer, float, or elements attribute")
        if isinstance(type, VectorType) and type.is_scalable:
            if not (isinstance(value, DenseElementsAttr) and value.is_splat):
                raise self.error("a scalable vector can only be initialized with a splat")

    def result_names(self) -> Sequence[str]:
        value, type = self._attributes["value"], self.type
        if not isinstance(value, IntegerAttr):
            return ("cst",)
        if type is i1:
            return ("true" if value.value else "false",)
        suffix = f"_i{type.width}" if isinstance(type, IntegerType) else ""
        return (f"c{decimal_text(value.value)}{suffix}",)


def materialize(value: Attribute, type: Type) -> Value | None:
    """The op for a constant that a fold gave; None if this dialect has none."""
    if value is POISON:
        return Poison(type=type)
    if not isinstance(value, IntegerAttr | FloatAttr | ElementsAttr) or value.type is not type:
        return None
    return None if isinstance(type, IntegerType) and type.sign else Constant(value)


dialect.constant = materialize


def uniform(constant: Attribute | None) -> int | None:
    """The integer, or the bits of the float, that a scalar or a splat holds."""
    if isinstance(constant, IntegerAttr):
        return constant.value
    if isinstance(constant, FloatAttr):
        return constant.bits
    if isinstance(constant, DenseElementsAttr) and constant.is_splat:
        return constant.raw[0]
    return None


def uniform_of(value: Value) -> int | None:
    """As `uniform`, for the constant that defines `value`."""
    return uniform(constant_of(value))


def evaluate(
    function: Callable[..., int | None], type: Type, *constants: Attribute | None
) -> Attribute | None:
    """`function` of each element of the constants, as a constant of `type`.

    It takes and gives integers or the bits of floats, and gives None where it is not defined.
    Poison in gives poison out.
    """
    if POISON in constants:
        return POISON
    if None in constants:
        return None
    scalars = [uniform(each) for each in constants]
    if not isinstance(type, ShapedType):
        raw = None if None in scalars else function(*scalars)
        if raw is None:
            return None
        return FloatAttr(raw, type) if isinstance(type, FloatType) else IntegerAttr(raw, type)
    columns = [each.raw for each in constants if isinstance(each, DenseElementsAttr)]
    if len(columns) != len(constants) or not type.is_static:
        return None
    count = type.num_elements if None in scalars else 1
    raws = list(map(function, *[repeat(c[0], count) if len(c) == 1 else c for c in columns]))
    known = [raw for raw in raws if raw is not None]
    return DenseElementsAttr(type, pack(known, type.element)) if len(known) == count else None
