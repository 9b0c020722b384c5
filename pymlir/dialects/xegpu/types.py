"""The dialect's types, and the builtin types that its ops take."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import Self

from pymlir.dialects.xegpu.attributes import BlockEncoding, Layout, MemLayout, ScatterEncoding
from pymlir.ir import (
    FloatType,
    IntegerType,
    MLIRError,
    ShapedType,
    Type,
    VectorType,
    bit_width,
    i1,
    i32,
    i64,
    index,
)
from pymlir.ir.shaped import shape_text
from pymlir.ods import TypeConstraint, TypeDef, any_of, vector_of
from pymlir.ods.constraints import Constraint
from pymlir.syntax import AttributeParser, AttributePrinter


class TensorDesc(TypeDef, ShapedType, name="xegpu.tensor_desc"):
    """Where a tile is in memory: a block of a surface, or an address for each lane."""

    shape: Sequence[int]
    element: Type
    encoding: BlockEncoding | ScatterEncoding = BlockEncoding()  # noqa: B008
    layout: Layout | None = None

    @property
    def is_scattered(self) -> bool:
        return isinstance(self.encoding, ScatterEncoding)

    @property
    def array_length(self) -> int:
        return self.encoding.array_length.value if isinstance(self.encoding, BlockEncoding) else 1

    @property
    def chunk_size(self) -> int:
        return self.encoding.chunk_size.value if isinstance(self.encoding, ScatterEncoding) else 1

    @classmethod
    def parse(cls, parser: AttributeParser) -> Self:
        parser.expect("<")
        shape, element = _static_dimensions(parser), parser.type()
        encoding: BlockEncoding | ScatterEncoding = BlockEncoding()
        layout: Layout | None = None
        while parser.accept(","):
            start, found = parser.position, parser.attribute()
            if isinstance(found, Layout):
                layout = found
            elif isinstance(found, BlockEncoding | ScatterEncoding):
                encoding = found
            else:
                raise parser.error("expected a layout or an encoding", start)
        parser.expect(">")
        return cls(shape, element, encoding, layout)

    def print(self, printer: AttributePrinter) -> str:
        extras = "" if self.encoding == BlockEncoding() else f", {printer.attribute(self.encoding)}"
        extras += "" if self.layout is None else f", {printer.attribute(self.layout)}"
        return f"<{shape_text(self.shape)}{printer.type(self.element)}{extras}>"

    def verify(self) -> None:
        if not self.shape:
            raise MLIRError("expected non-zero rank tensor")
        if not isinstance(self.element, IntegerType | FloatType):
            raise MLIRError(f"unsupported element type '{self.element}': expected integer or float")
        if self.rank > 1 and not self.is_scattered and self.encoding.memory_space == "slm":
            raise MLIRError("SLM is only supported for 1D block tensor")
        packing = max(32 // max(bit_width(self.element), 1), 1)
        if self.chunk_size > 1:
            if self.rank == 1:
                raise MLIRError("expected non-contiguous elements for 1D tensor")
            if self.shape[-1] != self.chunk_size or self.chunk_size % packing:
                raise MLIRError(
                    f"expected the last dim to be the chunk size, a multiple of {packing}"
                )
        if self.layout is None:
            return
        if self.rank != len(self.layout.kept_dims):
            raise MLIRError("expected layout rank to match tensor rank")
        if self.chunk_size > 1 and (self.layout.lane_data or [packing])[-1] % packing:
            raise MLIRError(f"expected last dim of lane_data to be a multiple of: {packing}")
        if not self.layout.divides(self.shape):
            raise MLIRError(f"cannot distribute {list(self.shape)} using {self.layout}")


def _static_dimensions(parser: AttributeParser) -> list[int]:
    start, sizes = parser.position, parser.dimensions()
    if None in sizes:
        raise parser.error("expected a static shape", start)
    return [size for size in sizes if size is not None]


class MemDesc(TypeDef, ShapedType, name="xegpu.mem_desc"):
    """A matrix in shared local memory."""

    shape: Sequence[int]
    element: Type
    layout: MemLayout | None = None

    @property
    def block_shape(self) -> list[int]:
        return (self.layout and self.layout.integers("block")) or list(self.shape)

    @property
    def given_strides(self) -> list[int]:
        plain = [prod(self.shape[dim + 1 :]) for dim in range(self.rank)]
        return (self.layout and self.layout.integers("stride")) or plain

    @property
    def blocked_strides(self) -> list[int]:
        """The stride between blocks along each dimension, and then those within a block."""
        block = self.block_shape
        order = sorted(range(self.rank), key=self.given_strides.__getitem__)
        counts = [size // part for size, part in zip(self.shape, block, strict=True)]
        before = {dim: order[:place] for place, dim in enumerate(order)}
        inner = [prod(block[each] for each in before[dim]) for dim in range(self.rank)]
        outer = [
            prod(block) * prod(counts[each] for each in before[dim]) for dim in range(self.rank)
        ]
        return outer + inner

    @classmethod
    def parse(cls, parser: AttributeParser) -> Self:
        parser.expect("<")
        shape, element = _static_dimensions(parser), parser.type()
        layout = parser.attribute_of(MemLayout) if parser.accept(",") else None
        parser.expect(">")
        return cls(shape, element, layout)

    def print(self, printer: AttributePrinter) -> str:
        layout = f", {printer.attribute(self.layout)}" if self.layout else ""
        return f"<{shape_text(self.shape)}{printer.type(self.element)}{layout}>"


class NamedBarrier(TypeDef, name="xegpu.nbarrier"):
    """A barrier among some of a work-group's subgroups."""


def _is_scalar(type: Type) -> bool:
    if isinstance(type, IntegerType):
        return type.width in (1, 8, 16, 32, 64) or type is IntegerType(4)
    return isinstance(type, FloatType) and type.keyword in ("f16", "bf16", "tf32", "f32", "f64")


def fixed_vector(element: Constraint, ranks: range | None = None) -> TypeConstraint:
    return vector_of(element, ranks=ranks).where(
        "of fixed length",
        lambda type: isinstance(type, VectorType) and type.rank > 0 and not type.is_scalable,
    )


Scalar = TypeConstraint("integer or float that Xe has", _is_scalar)
Address = any_of(i32, i64, IntegerType(32, "u"), IntegerType(64, "u"))
Values, Offsets, Masks = fixed_vector(Scalar), fixed_vector(index), fixed_vector(i1)
Descriptor = TypeConstraint("tensor descriptor", lambda type: isinstance(type, TensorDesc))
Matrix = TypeConstraint("memory descriptor", lambda type: isinstance(type, MemDesc))
