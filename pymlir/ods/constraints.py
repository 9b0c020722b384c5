"""What types an operand or result may have."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import TypeAlias

from pymlir.ir import (
    ComplexType,
    FloatType,
    IndexType,
    IntegerType,
    MemRefType,
    ShapedType,
    TensorType,
    Type,
    UnrankedMemRefType,
    UnrankedTensorType,
    UnrankedType,
    VectorType,
    i1,
    index,
)


class TypeConstraint:
    """A described test of a type. `a | b` accepts what either does."""

    def __init__(
        self,
        description: str,
        accepts: Callable[[Type], bool],
        only: Type | None = None,
        kind: type[Type] | None = None,
    ) -> None:
        self.description = description
        self.accepts = accepts
        self.only = only
        """The one type accepted, which formats and constructors can then leave out."""
        self.kind = kind
        """The class of all the types accepted."""

    def __or__(self, other: Constraint) -> TypeConstraint:
        return any_of(self, other)

    def where(self, description: str, test: Callable[[Type], bool]) -> TypeConstraint:
        """A narrower constraint. `description` goes after this one's, as in "of rank 2"."""
        return TypeConstraint(
            f"{self.description} {description}",
            lambda type: self.accepts(type) and test(type),
            kind=self.kind,
        )


Constraint: TypeAlias = TypeConstraint | Type | type[Type]
"""A constraint, one type, or a class of types."""


def as_constraint(given: Constraint) -> TypeConstraint:
    if isinstance(given, TypeConstraint):
        return given
    if isinstance(given, Type):
        return TypeConstraint(str(given), lambda type: type is given, given, type(given))
    if not (isinstance(given, type) and issubclass(given, Type)):
        raise TypeError(f"expected a type constraint, a type or a class of types, not {given!r}")
    name = (
        f"!{given.full_name}"
        if hasattr(given, "full_name")
        else given.__name__.removesuffix("Type").lower()
    )
    return TypeConstraint(name, lambda type: isinstance(type, given), kind=given)


def any_of(*choices: Constraint) -> TypeConstraint:
    """What any of these accepts."""
    parts = [as_constraint(choice) for choice in choices]
    description = " or ".join(part.description for part in parts)

    def accepts(type: Type) -> bool:
        for part in parts:
            if part.accepts(type):
                return True
        return False

    return TypeConstraint(description, accepts)


def _container(
    name: str,
    kinds: tuple[type[ShapedType] | type[UnrankedType], ...],
    elements: tuple[Constraint, ...],
    ranks: Collection[int] | None,
) -> TypeConstraint:
    element = any_of(*elements) if elements else AnyType
    return TypeConstraint(
        name
        + (f" of {element.description}" if elements else "")
        + ("" if ranks is None else f" with rank {' or '.join(map(str, ranks))}"),
        lambda type: (
            isinstance(type, kinds)
            and element.accepts(type.element)
            and (ranks is None or (isinstance(type, ShapedType) and type.rank in ranks))
        ),
    )


def vector_of(*elements: Constraint, ranks: Collection[int] | None = None) -> TypeConstraint:
    """A vector of any of these elements, or of any at all."""
    return _container("vector", (VectorType,), elements, ranks)


def tensor_of(
    *elements: Constraint, ranks: Collection[int] | None = None, unranked: bool = False
) -> TypeConstraint:
    """A ranked tensor or, if allowed, an `unranked` one."""
    if unranked:
        return _container("tensor", (TensorType, UnrankedTensorType), elements, ranks)
    return _container("ranked tensor", (TensorType,), elements, ranks)


def memref_of(
    *elements: Constraint, ranks: Collection[int] | None = None, unranked: bool = False
) -> TypeConstraint:
    """A ranked memref or, if allowed, an `unranked` one."""
    if unranked:
        return _container(
            "ranked or unranked memref", (MemRefType, UnrankedMemRefType), elements, ranks
        )
    return _container("memref", (MemRefType,), elements, ranks)


def like(description: str, *elements: Constraint) -> TypeConstraint:
    """A scalar of these kinds, or a vector or tensor of them."""
    scalar = any_of(*elements)
    containers = VectorType, TensorType, UnrankedTensorType
    return TypeConstraint(
        description,
        lambda type: scalar.accepts(type.element if isinstance(type, containers) else type),
    )


AnyType = TypeConstraint("any type", lambda type: True)
AnyInteger = as_constraint(IntegerType)
AnyFloat = as_constraint(FloatType)
AnyComplex = as_constraint(ComplexType)
SignlessInteger = TypeConstraint(
    "signless integer", lambda type: isinstance(type, IntegerType) and not type.sign
)
SignlessIntegerOrIndex = SignlessInteger | index
AnyScalar = any_of(IntegerType, IndexType, FloatType)
AnyShaped = TypeConstraint("shaped", lambda type: isinstance(type, ShapedType | UnrankedType))
StridedMemRef = memref_of().where(
    "with strided layout", lambda type: isinstance(type, MemRefType) and type.strided is not None
)
BoolLike = like("bool-like", i1)
FloatLike = like("floating-point-like", FloatType)
SignlessIntegerLike = like("signless-integer-like", SignlessInteger)
SignlessIntegerOrIndexLike = like("signless-integer-or-index-like", SignlessIntegerOrIndex)
