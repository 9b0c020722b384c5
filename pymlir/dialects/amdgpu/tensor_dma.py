"""gfx1250's copies of whole tiles between global memory and LDS. No back end lowers them."""

from __future__ import annotations

from collections.abc import Sequence

from pymlir.dialects.amdgpu.base import is_global, is_lds, vectors
from pymlir.ir import (
    MLIRError,
    Type,
    Value,
    VectorType,
    bit_width,
    element_type,
    i1,
    i16,
    i32,
    index,
)
from pymlir.ods import (
    AllElementTypesMatch,
    AnyFloat,
    AnyInteger,
    AttrSizedOperandSegments,
    DenseI64ArrayAttr,
    DynamicIndexList,  # noqa: F401  (for the formats)
    Op,
    OpValue,
    Pure,
    Reads,
    TypeDef,
    Writes,
    attr,
    declare_op,
    memref_of,
    operand,
    optional,
    result,
    variadic,
    verify_mixed,
)

_WIDTHS = 8, 16, 32, 64


class BaseType(TypeDef, name="amdgpu.tdm_base", format="`<` $element `>`"):
    """A place in global memory and one in LDS."""

    element: Type


class GatherBaseType(TypeDef, name="amdgpu.tdm_gather_base", format="`<` $element `,` $row `>`"):
    """The same, for a copy whose rows are listed."""

    element: Type
    row: Type

    def verify(self) -> None:
        if getattr(self.element, "width", 0) not in _WIDTHS or self.row not in (i16, i32):
            raise MLIRError("expected elements of 1, 2, 4 or 8 bytes, and indices of i16 or i32")


class DescriptorType(TypeDef, name="amdgpu.tdm_descriptor"):
    """All that a copy needs."""


class _MakeBase(OpValue):
    traits = [Pure, AttrSizedOperandSegments, AllElementTypesMatch("source", "lds")]
    format = """
        $source `[` $source_indices `]` `,` $lds `[` $lds_indices `]` attr-dict
        `:` type($source) `,` type($lds) `->` type(results)
    """

    source: Value = operand(memref_of(AnyInteger, AnyFloat))
    source_indices: Sequence[Value] = variadic(index)
    lds: Value = operand(memref_of())
    lds_indices: Sequence[Value] = variadic(index)

    def verify_types(self) -> None:
        if not (is_global(self.source.type) and is_lds(self.lds.type)):
            raise self.error("needs a memref in global memory, and one in work-group memory")
        if bit_width(element_type(self.lds.type)) not in _WIDTHS:
            raise self.error("needs elements of 1, 2, 4 or 8 bytes")


declare_op(_MakeBase, "amdgpu.make_dma_base", "The two ends of a copy.", ends=result(BaseType))
declare_op(
    _MakeBase, "amdgpu.make_gather_dma_base", "The two ends of a gather or a scatter.",
    ends=result(GatherBaseType),
)  # fmt: skip

_CLAUSES = """
    `globalSize` custom<DynamicIndexList>($global_sizes, $global_static_sizes)
    `globalStride` custom<DynamicIndexList>($global_strides, $global_static_strides)
    `sharedSize` custom<DynamicIndexList>($shared_sizes, $shared_static_sizes)
    (`padShared` `(` $pad_amount^ `every` $pad_interval `)`)?
    (`workgroupMask` $workgroup_mask^ (`earlyTimeout` $early_timeout^)?)?
    (`atomicBarrier` `(` $barrier^ `[` $barrier_indices `]` `:` type($barrier) `)`)?
    (`iterate` $global_increment^ `,` $lds_increment `,` $iterations)?
    attr-dict `:` qualified(type($base))
"""


class _Tiled(Op):
    base: Value = operand(BaseType)


class _Gathered(Op):
    base: Value = operand(GatherBaseType)
    rows: Value = operand(vectors(range(1, 9), i32) | vectors(range(1, 17), i16))


class _MakeDescriptor(OpValue):
    traits = [Pure, AttrSizedOperandSegments]

    global_sizes: Sequence[Value] = variadic(index)
    global_static_sizes: Sequence[int] = attr(DenseI64ArrayAttr)
    global_strides: Sequence[Value] = variadic(index)
    global_static_strides: Sequence[int] = attr(DenseI64ArrayAttr)
    shared_sizes: Sequence[Value] = variadic(index)
    shared_static_sizes: Sequence[int] = attr(DenseI64ArrayAttr)
    workgroup_mask: Value | None = optional(VectorType((16,), i1), default=None)
    early_timeout: Value | None = optional(i1, default=None)
    pad_amount: Value | None = optional(i32, default=None)
    pad_interval: Value | None = optional(i32, default=None)
    barrier: Value | None = optional(memref_of(), default=None)
    barrier_indices: Sequence[Value] = variadic(index, default=())
    global_increment: Value | None = optional(index, default=None)
    lds_increment: Value | None = optional(i32, default=None)
    iterations: Value | None = optional(index, default=None)
    descriptor = result(DescriptorType)

    def verify_types(self) -> None:
        rank, base = len(self.global_static_sizes), self.operands[0].type
        most = 5 if isinstance(base, BaseType) else 2
        if not 0 < rank <= most or self.global_static_strides[-1:] != (1,):
            raise self.error(f"needs from 1 to {most} dimensions, the last with a stride of 1")
        verify_mixed(self, "global size", self.global_sizes, self.global_static_sizes)
        verify_mixed(self, "stride", self.global_strides, self.global_static_strides, rank)
        verify_mixed(self, "shared size", self.shared_sizes, self.shared_static_sizes, rank)
        assert isinstance(base, BaseType | GatherBaseType)
        if getattr(base.element, "width", 0) not in _WIDTHS:
            raise self.error("needs elements of 1, 2, 4 or 8 bytes")
        if isinstance(base, GatherBaseType) and element_type(self.operands[1].type) is not base.row:
            raise self.error(f"needs indices of {base.row}")
        if self.barrier and not is_lds(self.barrier.type):
            raise self.error("needs its barrier in work-group memory")
        for first, *others in (
            (self.pad_amount, self.pad_interval),
            (self.global_increment, self.lds_increment, self.iterations),
        ):
            if any((each is None) != (first is None) for each in others):
                raise self.error("needs all the operands of a clause, or none")
        if (self.early_timeout and not self.workgroup_mask) or (
            self.barrier_indices and not self.barrier
        ):
            raise self.error("has a part of a clause without its first operand")


class MakeDescriptor(_MakeDescriptor, _Tiled, name="amdgpu.make_dma_descriptor"):
    """Describes the copy of a tile."""

    format = f"$base {_CLAUSES} `->` type(results)"


class MakeGatherDescriptor(_MakeDescriptor, _Gathered, name="amdgpu.make_gather_dma_descriptor"):
    """Describes the copy of some rows."""

    format = f"$base `[` $rows `]` {_CLAUSES} `,` type($rows) `->` type(results)"


class _Copy(Op):
    traits = [Reads(), Writes()]
    format = "$descriptor attr-dict `:` qualified(type($descriptor))"

    descriptor: Value = operand(DescriptorType)


declare_op(_Copy, "amdgpu.tensor_load_to_lds", "Starts a copy into LDS.")
declare_op(_Copy, "amdgpu.tensor_store_from_lds", "Starts a copy out of LDS.")
