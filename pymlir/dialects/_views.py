"""What slices of tensors and memrefs share: offsets, sizes, strides and rank reduction."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, TypeAlias

from pymlir.ir import (
    MemRefType,
    Operation,
    ShapedType,
    StridedLayout,
    Type,
    Value,
    VectorType,
    constant_int,
    index,
)
from pymlir.ods import Interface, merge_mixed, split_mixed, verify_mixed

Mixed: TypeAlias = int | Value
Shape: TypeAlias = Sequence[int | None]


def static_or_none(entry: Mixed) -> int | None:
    """The entry as a type shows it: a value is dynamic, even if it is a constant."""
    return entry if isinstance(entry, int) else None


def known_int(entry: Mixed) -> int | None:
    """The entry's integer, written in place or defined by a constant."""
    return entry if isinstance(entry, int) else constant_int(entry)


def same_entry(first: Mixed, second: Mixed) -> bool:
    known = known_int(first)
    return first is second or (known is not None and known == known_int(second))


def as_value(entry: Mixed) -> Value:
    """The entry as a value; an integer becomes an index constant at the insertion point."""
    if isinstance(entry, Value):
        return entry
    from pymlir.dialects import arith

    return arith.Constant(entry, index)


def fold_constants(entries: Sequence[Mixed], minimum: int | None = None) -> list[Mixed] | None:
    """The entries with constants of at least `minimum` written in place; None if there are none."""
    lowest = 1 - 2**63 if minimum is None else minimum
    folded = [
        entry if (known := known_int(entry)) is None or known < lowest else known
        for entry in entries
    ]
    return None if folded == list(entries) else folded


def has_identity_layout(type: Type) -> bool:
    """Whether a type has no layout, or `strided<[1]>`, which is the identity map too."""
    return not isinstance(type, MemRefType) or type.layout in (None, StridedLayout((1,)))


def product(first: int | None, second: int | None) -> int | None:
    """A product of sizes or strides, where None is dynamic."""
    if first == 0 or second == 0:
        return 0
    return None if first is None or second is None else _fitting(first * second)


def total(first: int | None, second: int | None) -> int | None:
    """A sum of offsets, where None is dynamic."""
    return None if first is None or second is None else _fitting(first + second)


def _fitting(value: int) -> int | None:
    return value if abs(value) < 2**63 else None


def slice_fields(
    offsets: Sequence[Mixed], sizes: Sequence[Mixed], strides: Sequence[Mixed]
) -> tuple[list[Value], list[Value], list[Value], list[int], list[int], list[int]]:
    """The six fields of a `SliceOp`, in the order in which its constructor takes them."""
    first, second, third = split_mixed(offsets), split_mixed(sizes), split_mixed(strides)
    return first[0], second[0], third[0], first[1], second[1], third[1]


def _bounds_fault(
    shape: Shape, offsets: Sequence[Mixed], sizes: Sequence[Mixed], strides: Sequence[Mixed]
) -> str | None:
    for dim, (extent, offset, size, stride) in enumerate(
        zip(shape, offsets, sizes, strides, strict=True)
    ):
        if extent is None or not isinstance(offset, int):
            continue
        if offset >= extent:
            return f"offset {dim} is out-of-bounds: {offset} >= {extent}"
        if isinstance(size, int) and isinstance(stride, int):
            if (last := offset + (size - 1) * stride) >= extent:
                return f"slice along dimension {dim} runs out-of-bounds: {last} >= {extent}"
    return None


def in_bounds(
    shape: Shape, offsets: Sequence[Mixed], sizes: Sequence[Mixed], strides: Sequence[Mixed]
) -> bool:
    """Whether the static entries keep the slice within `shape`."""
    return _bounds_fault(shape, offsets, sizes, strides) is None


def dropped_dims(shape: Shape, reduced: Shape, match_dynamic: bool = False) -> set[int] | None:
    """The unit dimensions to drop from `shape` to get `reduced`; None if no choice does."""
    dropped, kept = set(), 0
    for dim, size in enumerate(shape):
        if kept < len(reduced) and (
            size == reduced[kept] or (match_dynamic and size != 1 and None in (size, reduced[kept]))
        ):
            kept += 1
        elif size == 1:
            dropped.add(dim)
        else:
            return None
    return dropped if kept == len(reduced) else None


def check_rank_reduction(op: Operation, full: ShapedType, reduced: ShapedType) -> None:
    """Refuse `reduced` unless it is `full`, less some unit dimensions."""
    if reduced.rank > full.rank:
        raise op.error(f"expected a rank of at most {full.rank}, but got '{reduced}'")
    if dropped_dims(full.shape, reduced.shape) is None:
        raise op.error(f"expected type to be '{full}' or a rank-reduced version (size mismatch)")
    if full.element is not reduced.element:
        raise op.error(f"expected element type to be '{full.element}'")


class SliceOp(Interface):
    """An op with offsets, sizes and strides, each entry of which is an integer or a value."""

    if TYPE_CHECKING:
        offsets: Sequence[Value]
        sizes: Sequence[Value]
        strides: Sequence[Value]
        static_offsets: Sequence[int]
        static_sizes: Sequence[int]
        static_strides: Sequence[int]

    @property
    def mixed_offsets(self) -> list[Mixed]:
        return merge_mixed(self.offsets, self.static_offsets)

    @property
    def mixed_sizes(self) -> list[Mixed]:
        return merge_mixed(self.sizes, self.static_sizes)

    @property
    def mixed_strides(self) -> list[Mixed]:
        return merge_mixed(self.strides, self.static_strides)

    def verify_slice(self, ranks: tuple[int, int, int]) -> None:
        """Check the three lists, which have `ranks` entries."""
        assert isinstance(self, Operation)
        verify_mixed(self, "offset", self.offsets, self.static_offsets, ranks[0])
        verify_mixed(self, "size", self.sizes, self.static_sizes, ranks[1])
        verify_mixed(self, "stride", self.strides, self.static_strides, ranks[2])
        for what, entries in (("offsets", self.mixed_offsets), ("sizes", self.mixed_sizes)):
            for entry in entries:
                if isinstance(entry, int) and entry < 0:
                    raise self.error(f"expected {what} to be non-negative, but got {entry}")

    def verify_in_bounds(self, shape: Shape) -> None:
        assert isinstance(self, Operation)
        if fault := _bounds_fault(shape, self.mixed_offsets, self.mixed_sizes, self.mixed_strides):
            raise self.error(fault)

    def same_slice_as(self, other: SliceOp) -> bool:
        mine, theirs = (
            [*op.mixed_offsets, *op.mixed_sizes, *op.mixed_strides] for op in (self, other)
        )
        return len(mine) == len(theirs) and all(map(same_entry, mine, theirs))


def vector_extents(buffer: Type, data: Type) -> list[int] | None:
    """The box of `buffer` that holds `data`, which runs along its innermost dimensions."""
    assert isinstance(buffer, ShapedType)
    if data is buffer.element or not isinstance(data, VectorType):
        return [1] * buffer.rank
    if data.is_scalable or data.rank > buffer.rank:
        return None
    return [*[1] * (buffer.rank - data.rank), *data.static_shape]


def sizes_agree(first: Shape, second: Shape) -> bool:
    """Whether the ranks are equal, and so are the sizes that both know."""
    pairs = zip(first, second, strict=False)
    return len(first) == len(second) and all(a == b or None in (a, b) for a, b in pairs)
