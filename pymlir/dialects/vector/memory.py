"""Loads and stores of vectors, and printing."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from pymlir.dialects._views import vector_extents
from pymlir.dialects.vector.base import (
    AnyVector,
    FixedVector,
    MaskableOp,
    NonZeroRank,
    NonZeroRankMask,
    Punctuation,
    shape_of,
    type_of,
)
from pymlir.ir import (
    Folded,
    IntegerType,
    MemRefType,
    Operation,
    ShapedType,
    TensorType,
    Type,
    UnrankedMemRefType,
    Value,
    VectorType,
    element_type,
    i1,
    index,
)
from pymlir.ir.shaped import row_major_strides
from pymlir.ods import (
    AllElementTypesMatch,
    AllShapesMatch,
    AllTypesMatch,
    AnyScalar,
    BoolAttr,
    I64Attr,
    Op,
    OpValue,
    Pure,
    Reads,
    StrAttr,
    Writes,
    attr,
    memref_of,
    operand,
    optional,
    optional_result,
    result,
    tensor_of,
    variadic,
    vector_of,
)
from pymlir.ods.interfaces import IndexedAccess

_Alignment = I64Attr.where("that is a power of two", lambda n: n > 0 and n.bit_count() == 1)
_Ranked = memref_of() | tensor_of()
_Lanes = vector_of(IntegerType, index).where("with rank 1 or more", NonZeroRank.accepts)
_FixedMask = NonZeroRankMask.where("of fixed length", FixedVector.accepts)


def shaped(value: Value) -> ShapedType:
    assert isinstance(value.type, ShapedType)
    return value.type


def verify_index_count(op: Operation, base: Value, indices: Sequence[Value]) -> None:
    if len(indices) != shaped(base).rank:
        raise op.error(f"requires {shaped(base).rank} indices")


def updated_tensor(base: Value) -> list[Type]:
    """The result types of an op that writes to `base`."""
    return [base.type] if isinstance(base.type, TensorType) else []


def absorb_cast(op: Operation, base: Value) -> bool:
    """Make `op` use the ranked memref that `base` is a cast of."""
    cast = base.op
    if cast is None or cast.name != "memref.cast":
        return False
    if isinstance(cast.operands[0].type, UnrankedMemRefType):
        return False
    op.set_operand(op.operands.index(base), cast.operands[0])
    return True


def is_contiguous(memref: Type, vector: VectorType) -> bool:
    """Whether `vector.load` can read such a vector from such a memref."""
    if not isinstance(memref, MemRefType) or memref.rank < vector.rank:
        return False
    is_dense = memref.strided is not None and tuple(memref.strided.strides[-1:]) in ((), (1,))
    return is_dense or (vector.num_elements == 1 and not vector.is_scalable)


def _verify_contiguous(op: Operation, base: Value, indices: Sequence[Value], data: Value) -> None:
    if not is_contiguous(base.type, type_of(data)):
        raise op.error("needs a memref of at least the vector's rank, whose last stride is 1")
    if shaped(base).element not in (data.type, type_of(data).element):
        raise op.error("base and vector element types should match")
    verify_index_count(op, base, indices)


class _Contiguous(IndexedAccess):
    """An access along the innermost dimensions of `base`."""

    def extents(self: Any) -> Sequence[int] | None:
        return vector_extents(self.base.type, (self if self.results else self.value).type)


class Load(OpValue, _Contiguous, name="vector.load"):
    """Reads a vector from the innermost dimensions of a memref, starting at `indices`."""

    traits = [Reads("base")]
    format = "$base `[` $indices `]` attr-dict `:` type($base) `,` type($output)"

    base: Value = operand(MemRefType)
    indices: Sequence[Value] = variadic(index)
    nontemporal: bool = attr(BoolAttr, default=False, implied=True)
    alignment: int | None = attr(_Alignment, default=None)
    output = result(AnyVector)

    def verify_types(self) -> None:
        _verify_contiguous(self, self.base, self.indices, self)

    def fold(self) -> Folded:
        return absorb_cast(self, self.base)


class Store(Op, _Contiguous, name="vector.store"):
    """Writes a vector to the innermost dimensions of a memref, starting at `indices`."""

    traits = [Writes("base")]
    format = "$value `,` $base `[` $indices `]` attr-dict `:` type($base) `,` type($value)"

    value: Value = operand(AnyVector)
    base: Value = operand(MemRefType)
    indices: Sequence[Value] = variadic(index)
    nontemporal: bool = attr(BoolAttr, default=False, implied=True)
    alignment: int | None = attr(_Alignment, default=None)

    def verify_types(self) -> None:
        _verify_contiguous(self, self.base, self.indices, self.value)

    def fold(self) -> Folded:
        return absorb_cast(self, self.base)


class _LoadUnderMask(OpValue, _Contiguous):
    traits = [
        Reads("base"),
        AllElementTypesMatch("base", "output"),
        AllTypesMatch("pass_thru", "output"),
    ]
    format = """
        $base `[` $indices `]` `,` $mask `,` $pass_thru attr-dict
        `:` type($base) `,` type($mask) `,` type($pass_thru) `into` type($output)
    """

    base: Value = operand(MemRefType)
    indices: Sequence[Value] = variadic(index)
    mask: Value = operand(NonZeroRankMask)
    pass_thru: Value = operand(NonZeroRank)
    alignment: int | None = attr(_Alignment, default=None)
    output = result(NonZeroRank)

    def verify_types(self) -> None:
        verify_index_count(self, self.base, self.indices)


class _StoreUnderMask(Op, _Contiguous):
    traits = [Writes("base"), AllElementTypesMatch("base", "value")]
    format = """
        $base `[` $indices `]` `,` $mask `,` $value attr-dict
        `:` type($base) `,` type($mask) `,` type($value)
    """

    base: Value = operand(MemRefType)
    indices: Sequence[Value] = variadic(index)
    mask: Value = operand(NonZeroRankMask)
    value: Value = operand(NonZeroRank)
    alignment: int | None = attr(_Alignment, default=None)

    def verify_types(self) -> None:
        verify_index_count(self, self.base, self.indices)


class MaskedLoad(_LoadUnderMask, name="vector.maskedload"):
    """Reads the lanes that are set; the others come from `pass_thru`."""

    traits = [AllShapesMatch("mask", "output")]

    def fold(self) -> Folded:
        return absorb_cast(self, self.base)


class MaskedStore(_StoreUnderMask, name="vector.maskedstore"):
    """Writes the lanes that are set."""

    traits = [AllShapesMatch("mask", "value")]

    def fold(self) -> Folded:
        return absorb_cast(self, self.base)


def _verify_packed(op: Operation, mask: Value, data: Value) -> None:
    if not _FixedMask.accepts(mask.type) or type_of(mask).shape[0] != type_of(data).shape[0]:
        raise op.error("requires a fixed-length mask whose first dimension is the vector's")


class ExpandLoad(_LoadUnderMask, name="vector.expandload"):
    """Reads consecutive elements into the lanes that are set; the others come from `pass_thru`."""

    def verify_types(self) -> None:
        super().verify_types()
        _verify_packed(self, self.mask, self)


class CompressStore(_StoreUnderMask, name="vector.compressstore"):
    """Writes the lanes that are set to consecutive elements."""

    def verify_types(self) -> None:
        super().verify_types()
        _verify_packed(self, self.mask, self.value)


class Gather(OpValue, MaskableOp, name="vector.gather"):
    """For each lane that is set, reads the element `indices[lane]` places after `offsets`."""

    traits = [
        Reads("base"),
        AllElementTypesMatch("base", "output"),
        AllShapesMatch("indices", "mask", "output"),
        AllTypesMatch("pass_thru", "output"),
    ]
    format = """
        $base `[` $offsets `]` `[` $indices `]` `,` $mask `,` $pass_thru attr-dict
        `:` type($base) `,` type($indices) `,` type($mask) `,` type($pass_thru) `into` type($output)
    """

    base: Value = operand(_Ranked)
    offsets: Sequence[Value] = variadic(index)
    indices: Value = operand(_Lanes)
    mask: Value = operand(NonZeroRankMask)
    pass_thru: Value = operand(NonZeroRank)
    alignment: int | None = attr(_Alignment, default=None)
    output = result(NonZeroRank)

    @property
    def expected_mask_type(self) -> VectorType:
        return type_of(self.indices).with_element(i1)

    def verify_types(self) -> None:
        verify_index_count(self, self.base, self.offsets)


class Scatter(Op, name="vector.scatter"):
    """For each lane that is set, writes the element `indices[lane]` places after `offsets`."""

    traits = [
        Writes("base"),
        AllElementTypesMatch("base", "value"),
        AllShapesMatch("indices", "mask", "value"),
    ]
    format = """
        $base `[` $offsets `]` `[` $indices `]` `,` $mask `,` $value attr-dict
        `:` type($base) `,` type($indices) `,` type($mask) `,` type($value) (`->` type($output)^)?
    """

    base: Value = operand(_Ranked)
    offsets: Sequence[Value] = variadic(index)
    indices: Value = operand(_Lanes)
    mask: Value = operand(NonZeroRankMask)
    value: Value = operand(NonZeroRank)
    alignment: int | None = attr(_Alignment, default=None)
    output = optional_result(TensorType)

    def verify_types(self) -> None:
        verify_index_count(self, self.base, self.offsets)


class TypeCast(OpValue, name="vector.type_cast"):
    """Views a contiguous memref as one whose elements are vectors of its inner dimensions."""

    traits = [Pure]
    format = "$memref attr-dict `:` type($memref) `to` type($output)"

    memref: Value = operand(MemRefType)
    output = result(MemRefType)

    def verify_types(self) -> None:
        old, new = self.memref.type, self.type
        assert isinstance(old, MemRefType) and isinstance(new, MemRefType)
        layout = old.strided
        contiguous = layout and (layout.strides, layout.offset) == (row_major_strides(old.shape), 0)
        if not old.is_static or not contiguous or new.layout is not None:
            raise self.error("expects memrefs with static shapes and the identity layout")
        if old.memory_space is not new.memory_space:
            raise self.error("expects result in same memory space")
        if element_type(old.element) is not element_type(new.element):
            raise self.error("expects result and operand with same underlying scalar type")
        if (*old.shape, *shape_of(old.element)) != (*new.shape, *shape_of(new.element)):
            raise self.error("expects concatenated result and operand shapes to be equal")


class Print(Op, name="vector.print"):
    """Prints a scalar, a vector or a string to standard output."""

    traits = [Writes()]
    format = """
        ($source^ `:` type($source))? oilist(`str` $string | `punctuation` $punctuation) attr-dict
    """

    source: Value | None = optional(AnyVector | AnyScalar, default=None)
    punctuation: str = attr(Punctuation, default="newline")
    string: str | None = attr(StrAttr, default=None, name="stringLiteral")

    def verify_types(self) -> None:
        if self.string is not None and (self.source or self.punctuation != "newline"):
            raise self.error("takes no source or punctuation when it prints a string")
