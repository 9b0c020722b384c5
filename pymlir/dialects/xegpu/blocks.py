"""Blocks of a surface: their descriptors, loads and stores, and their matrix product."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import Any

from pymlir.dialects import memref
from pymlir.dialects.xegpu.access import (
    WRITE_HINTS,
    Hinted,
    LayoutAttr,
    shape_of,
    verify_memory_space,
)
from pymlir.dialects.xegpu.attributes import Distribution
from pymlir.dialects.xegpu.types import (
    Address,
    Descriptor,
    Scalar,
    TensorDesc,
    Values,
    fixed_vector,
)
from pymlir.ir import Folded, MemRefType, Value, bit_width, element_type, index
from pymlir.ods import (
    AllElementTypesMatch,
    AllTypesMatch,
    AttrSizedOperandSegments,
    DenseI64ArrayAttr,
    Directive,
    DynamicIndexList,  # noqa: F401  (formats name it)
    OpValue,
    Pure,
    Reads,
    Writes,
    attr,
    flag,
    memref_of,
    merge_mixed,
    operand,
    optional,
    result,
    variadic,
    vector_of,
    verify_mixed,
)
from pymlir.ods.mixed_lists import parse_mixed, print_mixed

OptionalIndices = Directive(
    lambda parser: parse_mixed(parser) if parser.peek("[") else None,
    lambda printer, values, static: print_mixed(printer, values, static) if static else "",
)
_OFFSETS = "`` custom<OptionalIndices>($offsets, $const_offsets)"


def descriptor_of(value: Value) -> TensorDesc:
    assert isinstance(value.type, TensorDesc)
    return value.type


def mixed_offsets(op: Any) -> list[int | Value]:
    """An op's offsets, outermost first; none if it gives none."""
    return merge_mixed(op.offsets, op.const_offsets or ())


def _verify_block(op: Any, descriptor: TensorDesc) -> None:
    if descriptor.is_scattered:
        raise op.error("expects a non-scattered TensorDesc")
    verify_mixed(op, "offset", op.offsets, op.const_offsets or ())


class CreateNdDesc(OpValue, name="xegpu.create_nd_tdesc"):
    """Describes a tile of a memref, or of the memory at an address with a shape and strides."""

    traits = [Pure, AttrSizedOperandSegments]
    format = f"""
        $source {_OFFSETS} (`,` `shape` `:` custom<DynamicIndexList>($shape, $const_shape)^
        `,` `strides` `:` custom<DynamicIndexList>($strides, $const_strides))?
        attr-dict `:` type($source) `->` type($tensor_desc)
    """

    source: Value = operand(memref_of(Scalar, ranks=range(1, 64)) | Address)
    offsets: Sequence[Value] = variadic(index, default=())
    shape: Sequence[Value] = variadic(index, default=())
    strides: Sequence[Value] = variadic(index, default=())
    const_offsets: Sequence[int] | None = attr(DenseI64ArrayAttr, default=None)
    const_shape: Sequence[int] | None = attr(DenseI64ArrayAttr, default=None)
    const_strides: Sequence[int] | None = attr(DenseI64ArrayAttr, default=None)
    tensor_desc = result(Descriptor)

    def surface(self) -> tuple[list[int | Value], list[int | Value]]:
        """Build the sizes and strides, as given or else as the memref has them."""
        if self.const_shape and self.const_strides:
            sizes = merge_mixed(self.shape, self.const_shape)
            return sizes, merge_mixed(self.strides, self.const_strides)
        type = self.source.type
        if not isinstance(type, MemRefType) or type.strided is None:
            raise self.error("needs a shape and strides, or a memref with strides")
        known = [*type.shape, *type.strided.strides]
        read = memref.ExtractStridedMetadata(self.source).results[2:] if None in known else ()
        both = [read[number] if each is None else each for number, each in enumerate(known)]
        return both[: type.rank], both[type.rank :]

    def verify_types(self) -> None:
        source, descriptor = self.source.type, descriptor_of(self)
        _verify_block(self, descriptor)
        verify_memory_space(self, source, descriptor)
        verify_mixed(self, "shape", self.shape, self.const_shape or ())
        verify_mixed(self, "stride", self.strides, self.const_strides or ())
        ranks = {len(each) for each in (self.const_offsets, self.const_shape) if each}
        ranks |= {len(self.const_strides)} if self.const_strides else set()
        if isinstance(source, MemRefType):
            ranks |= set() if self.const_shape else {source.rank}
            if source.element is not descriptor.element:
                raise self.error("TensorDesc should have the same element type as the memref")
        elif not (self.const_shape and self.const_strides):
            raise self.error("expecting strides and shape to be present for integer source")
        if len(ranks) > 1:
            raise self.error("expects the shape, strides, offsets and source to have one rank")
        if descriptor.rank > min(ranks):
            raise self.error("expects the TensorDesc rank to be at most that of the source")


class UpdateNdOffset(OpValue, name="xegpu.update_nd_offset"):
    """The same tile, moved by some rows and columns."""

    traits = [Pure, AllTypesMatch("tensor_desc", "moved")]
    format = """
        $tensor_desc `,` custom<DynamicIndexList>($offsets, $const_offsets) attr-dict
        `:` type($moved)
    """

    tensor_desc: Value = operand(Descriptor)
    offsets: Sequence[Value] = variadic(index)
    const_offsets: Sequence[int] = attr(DenseI64ArrayAttr)
    moved = result(Descriptor)

    def verify_types(self) -> None:
        _verify_block(self, descriptor_of(self))
        if len(self.const_offsets) != descriptor_of(self).rank:
            raise self.error("invalid number of offsets")


class _BlockAccess(Hinted):
    const_offsets: Sequence[int] | None = attr(DenseI64ArrayAttr, default=None, kw_only=True)

    def _verify_access(self, descriptor: TensorDesc, share: int | None = None) -> None:
        super().verify_types()
        _verify_block(self, descriptor)
        if share is not None:
            if descriptor.layout is not None:
                raise self.error("TensorDesc doesn't need LayoutAttr for SIMT code")
            if descriptor.num_elements * descriptor.array_length % share:
                raise self.error(f"has a value that is not a lane's share of '{descriptor}'")
        elif self.const_offsets and len(self.const_offsets) != descriptor.rank:
            raise self.error("mismatched ranks between offsets and tensor descriptor")


def lane_elements(value: Value, descriptor: TensorDesc) -> int | None:
    """The length of a value that is one lane's share of a tile; None if it is the whole."""
    shape, whole = shape_of(value), descriptor.num_elements * descriptor.array_length
    return shape[0] if len(shape) == 1 and shape[0] < whole else None


class PrefetchNd(_BlockAccess, name="xegpu.prefetch_nd"):
    """Brings a tile into the caches."""

    format = f"$tensor_desc {_OFFSETS} prop-dict attr-dict `:` type($tensor_desc)"

    tensor_desc: Value = operand(Descriptor)
    offsets: Sequence[Value] = variadic(index, default=())

    def verify_types(self) -> None:
        self._verify_access(descriptor_of(self.tensor_desc))


class LoadNd(_BlockAccess, OpValue, name="xegpu.load_nd"):
    """Loads a tile, or a lane's share of it. `packed` interleaves rows into 32-bit words."""

    traits = [Reads(), AllElementTypesMatch("value", "tensor_desc")]
    format = f"$tensor_desc {_OFFSETS} prop-dict attr-dict `:` type($tensor_desc) `->` type($value)"

    tensor_desc: Value = operand(Descriptor)
    offsets: Sequence[Value] = variadic(index, default=())
    packed: bool = flag(default=False)
    transpose: Sequence[int] | None = attr(DenseI64ArrayAttr, default=None)
    value = result(Values)

    def verify_types(self) -> None:
        descriptor, shape = descriptor_of(self.tensor_desc), shape_of(self)
        if descriptor.rank > 2:
            raise self.error("expects a 1D or 2D TensorDesc")
        self._verify_access(descriptor, share := lane_elements(self, descriptor))
        if share is not None:
            return
        wanted = list(descriptor.shape)
        if self.transpose and all(0 <= dim < descriptor.rank for dim in self.transpose):
            wanted = [wanted[dim] for dim in self.transpose]
        if self.packed and descriptor.rank == 2:
            wanted = [wanted[0] // shape[-1], *wanted[1:], shape[-1]]
        if shape != [descriptor.array_length] * (descriptor.array_length > 1) + wanted:
            raise self.error(f"result shape {shape} is not consistent with '{descriptor}'")


class StoreNd(_BlockAccess, name="xegpu.store_nd"):
    """Stores a tile, or a lane's share of it."""

    traits = [Writes(), AllElementTypesMatch("value", "tensor_desc")]
    format = f"""
        $value `,` $tensor_desc {_OFFSETS} prop-dict attr-dict
        `:` type($value) `,` type($tensor_desc)
    """
    allowed_hints = WRITE_HINTS

    value: Value = operand(Values)
    tensor_desc: Value = operand(Descriptor)
    offsets: Sequence[Value] = variadic(index, default=())

    def verify_types(self) -> None:
        descriptor, shape = descriptor_of(self.tensor_desc), shape_of(self.value)
        if descriptor.rank > 2 or descriptor.array_length > 1:
            raise self.error("expects one 1D or 2D tile; array length is not supported")
        self._verify_access(descriptor, share := lane_elements(self.value, descriptor))
        if share is None and shape != list(descriptor.shape):
            raise self.error(f"value shape {shape} is not consistent with '{descriptor}'")


class Dpas(OpValue, name="xegpu.dpas"):
    """`lhs * rhs + acc`, on whole matrices or on each lane's share of them."""

    traits = [Pure, AllElementTypesMatch("lhs", "rhs")]
    format = """
        $lhs `,` $rhs (`,` $acc^)? attr-dict
        `:` type($lhs) `,` type($rhs) (`,` type($acc)^)? `->` type($product)
    """

    lhs: Value = operand(fixed_vector(Scalar, range(1, 4)))
    rhs: Value = operand(fixed_vector(Scalar, range(1, 4)))
    acc: Value | None = optional(fixed_vector(Scalar, range(1, 3)), default=None)
    layout_a: Distribution | None = attr(LayoutAttr, default=None)
    layout_b: Distribution | None = attr(LayoutAttr, default=None)
    layout_cd: Distribution | None = attr(LayoutAttr, default=None)
    product = result(fixed_vector(Scalar, range(1, 3)))

    def verify_types(self) -> None:
        lhs, rhs, product = shape_of(self.lhs), shape_of(self.rhs), shape_of(self)
        if self.acc is not None and self.acc.type is not self.type:
            raise self.error("expecting the acc type to be the same as result")
        if len(lhs) == len(rhs) == len(product) == 1:
            if rhs[0] % max(32 // bit_width(element_type(self.rhs.type)), 1):
                raise self.error("expecting B operand to be a multiple of 32 bits")
        elif len(lhs) != 2 or len(rhs) == 1 or len(product) != 2:
            raise self.error("expects a 2D lhs and result, and a 2D or 3D (packed) rhs")
        elif (lhs[1], [lhs[0], rhs[1]]) != (rhs[0] * prod(rhs[2:]), product):
            raise self.error("has a mismatch in its M, N or K dimension")


class ConvertLayout(OpValue, name="xegpu.convert_layout"):
    """The same vector, shared out in another way."""

    traits = [Pure, AllTypesMatch("source", "converted")]
    format = "$source prop-dict attr-dict `:` type($source)"

    source: Value = operand(vector_of(Scalar, ranks=range(1, 7)))
    input_layout: Distribution = attr(LayoutAttr)
    target_layout: Distribution = attr(LayoutAttr)
    converted = result()

    def verify_types(self) -> None:
        layouts = self.input_layout, self.target_layout
        if len({each.base.sg_layout is None for each in layouts}) > 1:
            raise self.error("expects both layouts to be for work-groups, or both for subgroups")
        if not all(each.divides(shape_of(self)) for each in layouts):
            raise self.error("has a layout by which its data cannot be evenly distributed")

    def fold(self) -> Folded:
        return self.source if self.input_layout is self.target_layout else None
