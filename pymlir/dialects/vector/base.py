"""The dialect itself, its attributes, and what its ops share."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from pymlir.dialects.arith import materialize
from pymlir.dialects.ub import POISON
from pymlir.ir import (
    Attribute,
    DenseElementsAttr,
    FloatType,
    IndexType,
    IntegerType,
    Operation,
    Type,
    Value,
    VectorType,
    constant_of,
    i1,
)
from pymlir.ods import Dialect, Enum, EnumKind, Interface, TypeConstraint, vector_of

dialect = Dialect(
    "vector", "Operations on n-D SIMD values.", constant=materialize, is_lane_wise=True
)

CombiningKind = EnumKind(
    "vector.kind",
    Enum("add mul minui minsi minnumf maxui maxsi maxnumf and or xor minimumf maximumf"),
    "How a reduction combines two elements.",
)
IteratorType = EnumKind(
    "vector.iterator_type", Enum("parallel reduction"), "The role of a contraction's dimension."
)
Punctuation = EnumKind(
    "vector.punctuation",
    Enum("no_punctuation newline comma open close"),
    "What `vector.print` writes after its value.",
)

POISON_INDEX = -1


def _vector_where(description: str, rank: range, scalable: bool | None = None) -> TypeConstraint:
    return TypeConstraint(
        description,
        lambda type: (
            isinstance(type, VectorType)
            and type.rank in rank
            and scalable in (None, type.is_scalable)
        ),
    )


AnyVector = vector_of()
NonZeroRank = _vector_where("vector of rank 1 or more", range(1, 2**31))
FixedVector = _vector_where("fixed-length vector", range(2**31), scalable=False)
ScalableRow = _vector_where("scalable vector of rank 1", range(1, 2), scalable=True)
AnyMask = vector_of(i1)
NonZeroRankMask = AnyMask.where("with rank 1 or more", NonZeroRank.accepts)

Dim = tuple[int, bool]
"""A dimension's size, and whether it is scalable."""


def type_of(value: Value) -> VectorType:
    """The type of a value that is known to be a vector."""
    assert isinstance(value.type, VectorType)
    return value.type


def dims_of(type: Type) -> list[Dim]:
    """The dimensions of a vector; none for a scalar."""
    return list(zip(type.shape, type.scalable, strict=True)) if isinstance(type, VectorType) else []


def shape_of(type: Type) -> tuple[int, ...]:
    return tuple(type.shape) if isinstance(type, VectorType) else ()


def vector_with(dims: Iterable[Dim], element: Type) -> VectorType:
    dims = list(dims)
    return VectorType(tuple([d[0] for d in dims]), element, tuple([d[1] for d in dims]))


def vector_or_scalar(dims: Sequence[Dim], element: Type) -> Type:
    return vector_with(dims, element) if dims else element


def linearize(position: Sequence[int], shape: Sequence[int]) -> int:
    """The row-major number of the first element at `position`, which may be a prefix."""
    number = 0
    for axis, size in enumerate(shape):
        number = number * size + (position[axis] if axis < len(position) else 0)
    return number


def delinearize(number: int, shape: Sequence[int]) -> list[int]:
    position = []
    for size in reversed(shape):
        number, rest = divmod(number, size)
        position.append(rest)
    return position[::-1]


def dense_of(value: Value) -> DenseElementsAttr | None:
    constant = constant_of(value)
    return constant if isinstance(constant, DenseElementsAttr) else None


def resized_splat(source: Value, type: VectorType) -> DenseElementsAttr | None:
    """A splat constant, in another shape."""
    dense = dense_of(source)
    return DenseElementsAttr(type, dense.data) if dense and dense.is_splat else None


def poison_of(value: Value) -> Attribute | None:
    """The attribute of a poison constant."""
    return POISON if constant_of(value) is POISON else None


def suits(kind: str, element: Type) -> bool:
    """Whether such elements can be combined in this way."""
    is_float = isinstance(element, FloatType)
    is_number = is_float or isinstance(element, IntegerType | IndexType)
    return is_number and (kind in ("add", "mul") or kind.endswith("f") == is_float)


def verify_kind(op: Operation, kind: str, element: Type) -> None:
    if not suits(kind, element):
        raise op.error(f"unsupported reduction type '{element}' for kind '{kind}'")


class MaskableOp(Interface):
    """An op that `vector.mask` can hold."""

    @property
    def expected_mask_type(self) -> VectorType:
        raise NotImplementedError

    @property
    def enclosing_mask(self) -> Value | None:
        """The mask of the `vector.mask` around the op, if there is one."""
        assert isinstance(self, Operation)
        parent = self.parent_op
        return parent.operands[0] if parent is not None and parent.name == "vector.mask" else None
