"""NVIDIA's instructions on shared memory, with memrefs as operands.

Passes can tell what these read and write, and can move their buffers, until they are lowered.
"""

from __future__ import annotations

from collections.abc import Sequence

from pymlir.dialects.vector.memory import verify_index_count
from pymlir.ir import (
    DenseElementsAttr,
    FloatAttr,
    IntegerAttr,
    MemRefType,
    Type,
    Value,
    f32,
    i1,
    i64,
    index,
)
from pymlir.ods import (
    AllElementTypesMatch,
    AllTypesMatch,
    AttrSizedOperandSegments,
    Dialect,
    Effect,
    I64Attr,
    Op,
    OpValue,
    Reads,
    Writes,
    attr,
    flag,
    operand,
    optional,
    result,
    variadic,
    vector_of,
)

dialect = Dialect(
    "warp",
    "NVIDIA's matrix loads, asynchronous copies and warpgroup products, on memrefs. This dialect "
    "is pymlir's own; the distribution of tiles and `gpu-pipeline-copies` write it.",
)

PANEL = 64
"""The 16-bit elements in a row of `wgmma`'s widest swizzle."""

_PLACE = "$base `[` $indices `]`"


def is_zero(value: Value) -> bool:
    """Whether it is a constant with no bit set."""
    known = value.constant_value()
    if isinstance(known, DenseElementsAttr):
        return not any(known.data)
    return isinstance(known, IntegerAttr | FloatAttr) and repr(known.value) in ("0", "0.0")


class LoadMatrices(OpValue, name="warp.load_matrices"):
    """`ldmatrix`: each lane names a row of 16 bytes, and gets a word of each 8x8 matrix."""

    traits = [Reads("base"), AllElementTypesMatch("base", "output")]
    format = f"{_PLACE} (`transposed` $transposed^)? attr-dict `:` type($base) `,` type($output)"

    base: Value = operand(MemRefType)
    indices: Sequence[Value] = variadic(index)
    transposed: bool = flag(default=False)
    output = result(vector_of(ranks=[1]))

    def verify_types(self) -> None:
        verify_index_count(self, self.base, self.indices)


class CopyAsync(Op, name="warp.copy_async"):
    """`cp.async`: starts to copy `count` elements to shared memory; zeros if `condition` fails."""

    traits = [Writes("base"), Reads("source"), AttrSizedOperandSegments]
    format = f"""
        $source `[` $source_indices `]` `to` {_PLACE} `count` $count (`if` $condition^)? attr-dict
        `:` type($source) `,` type($base)
    """

    base: Value = operand(MemRefType)
    indices: Sequence[Value] = variadic(index)
    source: Value = operand(MemRefType)
    source_indices: Sequence[Value] = variadic(index)
    count: int = attr(I64Attr)
    condition: Value | None = optional(i1, default=None)

    def verify_types(self) -> None:
        verify_index_count(self, self.base, self.indices)
        verify_index_count(self, self.source, self.source_indices)


class CommitCopies(Op, name="warp.commit_copies"):
    """Makes one group of the copies that the lane has started since the last."""

    format = "attr-dict"


class WaitCopies(Op, name="warp.wait_copies"):
    """Waits until at most `pending` of the lane's groups of copies are unfinished."""

    format = "$pending attr-dict"

    pending: int = attr(I64Attr)


class DescribeMatrix(OpValue, name="warp.describe_matrix"):
    """The descriptor of a block that starts here, in a buffer of `rows` x `columns` matrices.

    `gpu-choose-layouts` gives the buffer the swizzle that the descriptor names.
    """

    traits = [Reads("base")]
    format = f"{_PLACE} `in` $rows `by` $columns attr-dict `:` type($base)"

    base: Value = operand(MemRefType)
    indices: Sequence[Value] = variadic(index)
    rows: int = attr(I64Attr)
    columns: int = attr(I64Attr)
    output = result(i64)

    def verify_types(self) -> None:
        verify_index_count(self, self.base, self.indices)


class _OnAccumulators(OpValue):
    def effects(self) -> list[Effect]:
        """The descriptors stand for the reads."""
        return []


class GroupMma(_OnAccumulators, name="warp.group_mma"):
    """`wgmma`: four warps start to add the products of each `a` and `b` to the accumulators.

    Each `b` is a descriptor, and each `a` a descriptor or registers. Only another such op, or a
    `warp.group_wait`, may use the result.
    """

    traits = [AllTypesMatch("accumulators", "output"), AttrSizedOperandSegments]
    format = """
        $accumulators `[` $a `]` `[` $b `]` `of` $element attr-dict
        `:` type($accumulators) `,` type($a)
    """

    accumulators: Value = operand(vector_of(f32, ranks=[1]))
    a: Sequence[Value] = variadic()
    b: Sequence[Value] = variadic(i64)
    element: Type = attr(Type)
    transposed_a: bool = flag(default=False)
    transposed_b: bool = flag(default=False)
    output = result(vector_of(f32, ranks=[1]))


class GroupWait(_OnAccumulators, name="warp.group_wait"):
    """Waits until at most `pending` of the warpgroup's products are unfinished."""

    traits = [AllTypesMatch("accumulators", "output")]
    format = "$accumulators `pending` $pending attr-dict `:` type($accumulators)"

    accumulators: Value = operand(vector_of(f32, ranks=[1]))
    pending: int = attr(I64Attr)
    output = result(vector_of(f32, ranks=[1]))
