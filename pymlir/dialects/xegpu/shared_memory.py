"""What the subgroups of a work-group share: matrices in local memory, barriers and fences."""

from __future__ import annotations

from collections.abc import Sequence

from pymlir.dialects.xegpu.access import LayoutAttr, is_shared, shape_of
from pymlir.dialects.xegpu.attributes import Distribution, FenceScope, MemorySpace
from pymlir.dialects.xegpu.types import Matrix, MemDesc, NamedBarrier, Scalar, Values
from pymlir.ir import MemRefType, ShapedType, Value, VectorType, bit_width, i8, index
from pymlir.ods import (
    AllElementTypesMatch,
    DenseI64ArrayAttr,
    DynamicIndexList,  # noqa: F401  (formats name it)
    I64Attr,
    Op,
    OpValue,
    Pure,
    Reads,
    Writes,
    attr,
    flag,
    memref_of,
    operand,
    result,
    variadic,
    verify_mixed,
)

_Buffer = memref_of(Scalar, ranks=[1, 2]).where(
    "of static shape in shared memory",
    lambda type: isinstance(type, MemRefType) and type.is_static and is_shared(type),
)
_AT = "$mem_desc `` custom<DynamicIndexList>($offsets, $const_offsets) prop-dict attr-dict `` `:`"


class CreateMemDesc(OpValue, name="xegpu.create_mem_desc"):
    """Views a buffer in shared local memory as a matrix."""

    traits = [Pure]
    format = "$source prop-dict attr-dict `` `:` type($source) `->` type($mem_desc)"

    source: Value = operand(_Buffer)
    mem_desc = result(Matrix)

    def verify_types(self) -> None:
        types = [each for each in (self.source.type, self.type) if isinstance(each, ShapedType)]
        if len({each.num_elements * bit_width(each.element) for each in types}) > 1:
            raise self.error("requires its source and its result to have the same size in bits")


class _MatrixAccess(Op):
    const_offsets: Sequence[int] = attr(DenseI64ArrayAttr, kw_only=True)
    subgroup_block_io: bool = flag(default=False, kw_only=True)
    layout: Distribution | None = attr(LayoutAttr, default=None, kw_only=True)

    def _verify_access(self, data: Value, matrix: Value, offsets: Sequence[Value]) -> None:
        assert isinstance(type := matrix.type, MemDesc)
        verify_mixed(self, "offset", offsets, self.const_offsets)
        if not isinstance(data.type, VectorType):
            if self.subgroup_block_io:
                raise self.error("subgroup_block_io is only allowed for a vector")
            return
        if type.rank != 2:
            raise self.error("mem_desc must be 2D")
        shape = shape_of(data)
        if len(shape) == 2 and any(a > b for a, b in zip(shape, type.shape, strict=True)):
            raise self.error("data shape must not exceed mem_desc shape")
        is_blocked = type.layout is not None and type.layout.integers("block")
        if len(shape) != 2 and self.subgroup_block_io and not is_blocked:
            raise self.error("mem_desc must have block attribute when subgroup_block_io is set")
        if len(shape) != 2 and self.subgroup_block_io and type.given_strides[0] == 1:
            raise self.error("mem_desc should be row major when subgroup_block_io is set")


class LoadMatrix(_MatrixAccess, OpValue, name="xegpu.load_matrix"):
    """Loads from a matrix in shared local memory."""

    traits = [Reads(), AllElementTypesMatch("mem_desc", "res")]
    format = f"{_AT} type(operands) `->` type($res)"

    mem_desc: Value = operand(Matrix)
    offsets: Sequence[Value] = variadic(index)
    res = result(Values | Scalar)

    def verify_types(self) -> None:
        self._verify_access(self, self.mem_desc, self.offsets)


class StoreMatrix(_MatrixAccess, name="xegpu.store_matrix"):
    """Stores to a matrix in shared local memory."""

    traits = [Writes(), AllElementTypesMatch("mem_desc", "data")]
    format = f"$data `,` {_AT} type(operands)"

    data: Value = operand(Values | Scalar)
    mem_desc: Value = operand(Matrix)
    offsets: Sequence[Value] = variadic(index)

    def verify_types(self) -> None:
        self._verify_access(self.data, self.mem_desc, self.offsets)


class Fence(Op, name="xegpu.fence"):
    """Orders the accesses to a kind of memory, as seen within a scope."""

    format = "`memory_kind` `=` `` $memory_kind `,` `fence_scope` `=` `` $fence_scope attr-dict"

    memory_kind: str = attr(MemorySpace)
    fence_scope: str = attr(FenceScope)


class AllocNbarrier(Op, name="xegpu.alloc_nbarrier"):
    """Reserves named barriers."""

    format = "$nbarrier_num attr-dict"

    nbarrier_num: int = attr(I64Attr)


class InitNbarrier(OpValue, name="xegpu.init_nbarrier"):
    """Sets a named barrier up for a number of threads."""

    format = """
        $id `,` $threads attr-dict `:` type($id) `,` type($threads) `->` qualified(type($barrier))
    """

    id: Value = operand(i8)
    threads: Value = operand(i8)
    barrier = result(NamedBarrier)


class _OnBarrier(Op):
    format = "$barrier attr-dict `:` qualified(type($barrier))"

    barrier: Value = operand(NamedBarrier)


class NbarrierArrive(_OnBarrier, name="xegpu.nbarrier_arrive"):
    """Signals a named barrier."""


class NbarrierWait(_OnBarrier, name="xegpu.nbarrier_wait"):
    """Waits until all the threads of a named barrier have signalled it."""
