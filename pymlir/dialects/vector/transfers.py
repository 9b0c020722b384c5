"""Transfers: reads and writes that may be permuted, masked, or partly out of bounds."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Self

from pymlir.dialects._views import same_entry
from pymlir.dialects.vector.base import (
    AnyMask,
    AnyVector,
    MaskableOp,
    dims_of,
    shape_of,
    type_of,
    vector_with,
)
from pymlir.dialects.vector.masks import mask_state
from pymlir.dialects.vector.memory import (
    absorb_cast,
    shaped,
    updated_tensor,
    verify_index_count,
)
from pymlir.dialects.vector.shapes import stored_bits
from pymlir.ir import (
    AffineConstant,
    AffineDim,
    AffineMap,
    Attribute,
    Folded,
    MemRefType,
    MLIRError,
    ShapedType,
    TensorType,
    Type,
    Value,
    VectorType,
    constant_int,
    element_type,
    i1,
    index,
)
from pymlir.ods import (
    BoolArrayAttr,
    Effect,
    Op,
    OpValue,
    attr,
    memref_of,
    operand,
    optional,
    optional_result,
    result,
    tensor_of,
    variadic,
)
from pymlir.ods.interfaces import IndexedAccess
from pymlir.syntax import OperandRef, Parser, Printer

_Ranked = memref_of() | tensor_of()


def minor_identity(base: ShapedType, vector: VectorType) -> AffineMap:
    """The default map: the vector's dimensions are the innermost ones of `base`."""
    if not base.rank and shape_of(vector) == (1,) and not isinstance(base.element, VectorType):
        return AffineMap.constant(0)
    count = vector.rank - len(shape_of(base.element))
    if not 0 <= count <= base.rank:
        raise MLIRError("expected a custom permutation_map when rank(source) != rank(destination)")
    return AffineMap.projection(base.rank, range(base.rank - count, base.rank))


def _mask_type(vector: VectorType, map: AffineMap) -> VectorType:
    """A mask follows the order of the memory's dimensions, and has none for a broadcast."""
    pairs = zip(map.results, dims_of(vector), strict=False)
    walked = sorted([(expr.position, dim) for expr, dim in pairs if isinstance(expr, AffineDim)])
    return vector_with([dim for _, dim in walked] or [(1, False)], i1)


class TransferOp(MaskableOp, IndexedAccess):
    """What `transfer_read` and `transfer_write` share."""

    if TYPE_CHECKING:
        base: Value
        indices: Sequence[Value]
        permutation_map: AffineMap
        mask: Value | None
        in_bounds: Sequence[bool]

    @property
    def vector_type(self) -> VectorType:
        raise NotImplementedError

    @property
    def axes(self) -> list[int | None]:
        """The dimension of `base` that each of the vector's walks; None for a broadcast."""
        results = self.permutation_map.results
        return [expr.position if isinstance(expr, AffineDim) else None for expr in results]

    @property
    def is_minor_identity(self) -> bool:
        map = self.permutation_map
        return self.axes == list(range(map.num_dims - len(map.results), map.num_dims))

    @property
    def is_masked(self) -> bool:
        return self.mask is not None or self.enclosing_mask is not None

    @property
    def is_plain(self) -> bool:
        """Whether it moves every element of the vector."""
        return all(self.in_bounds) and not self.is_masked

    @property
    def expected_mask_type(self) -> VectorType:
        return _mask_type(self.vector_type, self.permutation_map)

    def extents(self) -> Sequence[int] | None:
        if self.vector_type.is_scalable:
            return None
        sizes = dict(zip(self.axes, self.vector_type.static_shape, strict=False))
        return [sizes.get(axis, 1) for axis in range(len(self.indices))]

    @property
    def fills_base(self) -> bool:
        """Whether the vector has the shape of `base`, and starts at its origin."""
        is_placed = all(self.in_bounds) or all(constant_int(each) == 0 for each in self.indices)
        is_whole = None not in self.axes and len(self.axes) == len(self.indices)
        return is_placed and is_whole and self.extents() == list(shaped(self.base).shape)

    def touches_same(self, other: TransferOp) -> bool:
        """Whether both move the same elements, given the same base."""
        mine, theirs = [(t.vector_type, t.permutation_map) for t in (self, other)]
        return mine == theirs and all(map(same_entry, self.indices, other.indices))

    def is_disjoint(self, other: TransferOp) -> bool:
        """Whether constant indices show that they share no element, given the same base."""
        if (self.vector_type, self.axes) != (other.vector_type, other.axes):
            return False
        extents = dict(zip(self.axes, dims_of(self.vector_type), strict=False))
        for axis, pair in enumerate(zip(self.indices, other.indices, strict=True)):
            (first, second), (size, scalable) = (
                map(constant_int, pair),
                extents.get(axis, (1, False)),
            )
            if first is not None and second is not None and not scalable:
                if abs(first - second) >= size:
                    return True
        return False


def _verify(op: TransferRead | TransferWrite) -> None:
    base, vector, map = shaped(op.base), op.vector_type, op.permutation_map
    verify_index_count(op, op.base, op.indices)
    inner = shape_of(base.element)
    row_bits = stored_bits(vector.element) * (vector.shape[-1] if vector.rank else 1)
    element_bits = stored_bits(element_type(base.element)) * (inner[-1] if inner else 1)
    if not element_bits or row_bits % element_bits:
        raise op.error(
            "requires the bitwidth of the minor 1-D vector to be an integral multiple of "
            "the bitwidth of the source element type"
        )
    if len(map.results) != vector.rank - len(inner):
        raise op.error("requires a permutation_map with result dims of the vector type's rank")
    if map.num_symbols or map.num_dims != base.rank:
        raise op.error("requires a permutation_map with no symbols, and the source's rank of dims")
    walked = [expr for expr in map.results if expr is not AffineConstant(0)]
    if not AffineMap(map.num_dims, 0, tuple(walked)).is_projected_permutation():
        raise op.error("requires a projected permutation_map (distinct dims, or the constant 0)")
    if op.mask is not None and isinstance(base.element, VectorType):
        raise op.error("does not support masks with vector element type")
    if op.mask is not None and op.mask.type is not op.expected_mask_type:
        raise op.error(f"expects a mask of type '{op.expected_mask_type}', not '{op.mask.type}'")
    if len(op.in_bounds) != len(map.results):
        raise op.error("expects the in_bounds attr of same rank as permutation_map results")


def _parse_tail(
    parser: Parser, vector_first: bool
) -> tuple[ShapedType, VectorType, Value | None, dict[str, Attribute]]:
    """What follows the indices or the padding: both types, the mask and all attributes."""
    ref: OperandRef | None = parser.operand() if parser.accept(",") else None
    attributes = parser.attr_dict()
    parser.expect(":")
    start, types = parser.position, parser.types()
    match types[::-1] if vector_first else types:
        case [MemRefType() | TensorType() as base, VectorType() as vector]:
            map = attributes.get("permutation_map") or minor_identity(base, vector)
        case _:
            raise parser.error("requires a vector type, and a memref or ranked tensor type", start)
    if not isinstance(map, AffineMap):
        raise parser.error("expected an affine map as the permutation_map", start)
    attributes["permutation_map"] = map
    attributes.setdefault("in_bounds", BoolArrayAttr.attribute([False] * len(map.results)))
    return base, vector, ref and parser.resolve(ref, _mask_type(vector, map)), attributes


def _print_tail(op: TransferRead | TransferWrite, printer: Printer) -> str:
    elided = ["operandSegmentSizes"]
    elided += ["permutation_map"] if op.is_minor_identity else []
    elided += [] if any(op.in_bounds) else ["in_bounds"]
    mask = f", {printer.value(op.mask)}" if op.mask else ""
    return mask + printer.attr_dict(op.attributes, elided)


def _fold_in_place(op: TransferRead | TransferWrite) -> bool:
    """Mark the dimensions that are known to be in bounds, and drop a full mask or a cast."""
    flags, sizes = list(op.in_bounds), shaped(op.base).shape
    for number, axis in enumerate(op.axes):
        if axis is not None and not op.vector_type.scalable[number]:
            start, size = constant_int(op.indices[axis]), sizes[axis]
            if start is not None and size is not None:
                flags[number] |= start + op.vector_type.shape[number] <= size
    if all(flag for flag, axis in zip(flags, op.axes, strict=True) if axis is not None):
        flags = [True] * len(flags)
    if flags != list(op.in_bounds):
        op.in_bounds = flags
        return True
    if op.mask is not None and mask_state(op.mask) == "all":
        op.mask = None
        return True
    return absorb_cast(op, op.base)


class TransferRead(OpValue, TransferOp, name="vector.transfer_read"):
    """Reads a vector from a memref or tensor. Lanes masked off or out of bounds give `padding`."""

    base: Value = operand(_Ranked)
    indices: Sequence[Value] = variadic(index)
    permutation_map: AffineMap = attr(AffineMap)
    padding: Value = operand()
    mask: Value | None = optional(AnyMask)
    in_bounds: Sequence[bool] = attr(BoolArrayAttr)
    output = result(AnyVector)

    @property
    def vector_type(self) -> VectorType:
        return type_of(self)

    def effects(self) -> list[Effect]:
        return [Effect("read", self.base)] if isinstance(self.base.type, MemRefType) else []

    def is_speculatable(self) -> bool:
        return isinstance(self.base.type, TensorType)

    def verify_types(self) -> None:
        _verify(self)
        if self.padding.type is not shaped(self.base).element:
            raise self.error("requires formal padding and source of the same elemental type")

    def fold(self) -> Folded:
        write = self.base.op
        while isinstance(write, TransferWrite):
            if write.is_plain and not self.is_masked and self.touches_same(write):
                return write.value
            write = write.base.op if self.is_disjoint(write) else None
        if _fold_in_place(self):
            return True
        if self.base.op is not None and self.base.op.name == "tensor.cast":
            from pymlir.dialects.tensor.casts import absorb_casts

            return absorb_casts(self)
        return None

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        source, indices = parser.operand(), parser.operands("[")
        parser.expect(",")
        padding = parser.operand()
        base, vector, mask, attributes = _parse_tail(parser, vector_first=False)
        return cls(
            parser.resolve(source, base),
            parser.resolve_all(indices, index),
            attributes.pop("permutation_map"),  # type: ignore[arg-type]
            parser.resolve(padding, base.element),
            mask,
            attributes.pop("in_bounds"),  # type: ignore[arg-type]
            type=vector,
            attributes=attributes,
        )

    def print(self, printer: Printer) -> str:
        text = f" {printer.value(self.base)}[{printer.values(self.indices)}]"
        text += f", {printer.value(self.padding)}{_print_tail(self, printer)}"
        return f"{text} : {printer.types_of([self.base, self])}"


class TransferWrite(Op, TransferOp, name="vector.transfer_write"):
    """Writes a vector to a memref or tensor, but for the lanes masked off or out of bounds."""

    value: Value = operand(AnyVector)
    base: Value = operand(_Ranked)
    indices: Sequence[Value] = variadic(index)
    permutation_map: AffineMap = attr(AffineMap)
    mask: Value | None = optional(AnyMask)
    in_bounds: Sequence[bool] = attr(BoolArrayAttr)
    output = optional_result(TensorType)

    @property
    def vector_type(self) -> VectorType:
        return type_of(self.value)

    def infer_result_types(self) -> Sequence[Type]:
        return updated_tensor(self.base)

    def effects(self) -> list[Effect]:
        return [Effect("write", self.base)] if isinstance(self.base.type, MemRefType) else []

    def is_speculatable(self) -> bool:
        return isinstance(self.base.type, TensorType)

    def verify_types(self) -> None:
        _verify(self)
        if None in self.axes:
            raise self.error("should not have broadcast dimensions")

    def fold(self) -> Folded:
        read = self.value
        if self.results and isinstance(read, TransferRead) and read.base.type is self.base.type:
            if self.touches_same(read) and not self.is_masked and not read.is_masked:
                if read.base is self.base or (self.is_plain and read.is_plain and self.fills_base):
                    return read.base
        return _fold_in_place(self)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        value = parser.operand()
        parser.expect(",")
        dest, indices = parser.operand(), parser.operands("[")
        base, vector, mask, attributes = _parse_tail(parser, vector_first=True)
        return cls(
            parser.resolve(value, vector),
            parser.resolve(dest, base),
            parser.resolve_all(indices, index),
            attributes.pop("permutation_map"),  # type: ignore[arg-type]
            mask,
            attributes.pop("in_bounds"),  # type: ignore[arg-type]
            attributes=attributes,
        )

    def print(self, printer: Printer) -> str:
        text = f" {printer.values([self.value, self.base])}[{printer.values(self.indices)}]"
        return f"{text}{_print_tail(self, printer)} : {printer.types_of([self.value, self.base])}"
