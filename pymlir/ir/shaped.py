"""Vectors, tensors and memrefs. A dynamic size, stride or offset is None."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from math import prod
from typing import TYPE_CHECKING, Any, Self

from pymlir.ir.affine import AffineBinary, AffineConstant, AffineDim, AffineExpr
from pymlir.ir.affine_map import AffineMap
from pymlir.ir.attribute import Attribute, Type
from pymlir.ir.attributes import DictionaryAttr, IntegerAttr, OpaqueAttr, StringAttr
from pymlir.ir.diagnostics import MLIRError
from pymlir.ir.types import (
    ComplexType,
    FloatType,
    FunctionType,
    IndexType,
    IntegerType,
    NoneType,
    OpaqueType,
    TupleType,
)

if TYPE_CHECKING:
    from pymlir.syntax.attribute_printer import AttributePrinter

DYNAMIC = -(2**63)
"""What stands for "dynamic" in integer array attributes, such as `static_sizes`."""

_SCALARS = (IntegerType, IndexType, FloatType)


def size_text(size: int | None) -> str:
    return "?" if size is None else str(size)


def shape_text(shape: Sequence[int | None]) -> str:
    """`4x?x`: the sizes, each followed by an x."""
    return "".join(["?x" if size is None else f"{size}x" for size in shape])


class VectorElement:
    """Mark a dialect's type with this base to let vectors hold it."""


class MemRefElement:
    """Mark a dialect's type with this base to let memrefs hold it."""


class ShapedType(Type):
    """A ranked container: `shape` sizes of `element`."""

    shape: Sequence[int | None]
    element: Type

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def is_static(self) -> bool:
        return None not in self.shape

    @property
    def num_dynamic(self) -> int:
        return self.shape.count(None)

    @cached_property
    def static_shape(self) -> tuple[int, ...]:
        """The shape; an error if a size is dynamic."""
        if not self.is_static:
            raise MLIRError(f"'{self}' must have a static shape")
        return tuple([size for size in self.shape if size is not None])

    @property
    def num_elements(self) -> int:
        return prod(self.static_shape)

    def with_element(self, element: Type) -> Self:
        changed: Self = self.with_(element=element)
        return changed

    def verify(self) -> None:
        if any(size is not None and not 0 <= size < 2**63 for size in self.shape):
            raise MLIRError("invalid dimension size")


class UnrankedType(Type):
    """A container of unknown rank."""

    element: Type


class VectorType(ShapedType):
    """`vector<4x[8]xf32>`. `scalable` has a flag for each size; empty stands for none set."""

    shape: Sequence[int]
    element: Type
    scalable: Sequence[bool] = ()

    @staticmethod
    def normalize(*arguments: Any) -> tuple[Any, ...]:
        shape, element, scalable = arguments
        return tuple(shape), element, scalable if any(scalable) else (False,) * len(shape)

    @property
    def is_scalable(self) -> bool:
        return any(self.scalable)

    def verify(self) -> None:
        if not isinstance(self.element, (*_SCALARS, VectorElement, OpaqueType)):
            raise MLIRError(f"vector elements must be int/index/float type, not '{self.element}'")
        if any(size is None or not 0 < size < 2**63 for size in self.shape):
            raise MLIRError("vector types must have positive constant sizes")
        if len(self.scalable) != len(self.shape):
            raise MLIRError("a vector type needs one scalable flag for each dimension")

    def text(self, printer: AttributePrinter) -> str:
        dims = zip(self.shape, self.scalable, strict=True)
        shape = "".join([f"[{size}]x" if scalable else f"{size}x" for size, scalable in dims])
        return f"vector<{shape}{printer.type(self.element)}>"


def _check_tensor_element(element: Type) -> None:
    refused = isinstance(element, NoneType | TupleType | FunctionType | ShapedType | UnrankedType)
    if refused and type(element).__module__.startswith("pymlir.ir."):
        if not isinstance(element, VectorType):
            raise MLIRError(f"invalid tensor element type: '{element}'")


class TensorType(ShapedType):
    """`tensor<4x?xf32>`."""

    encoding: Attribute | None = None

    def verify(self) -> None:
        super().verify()
        _check_tensor_element(self.element)

    def text(self, printer: AttributePrinter) -> str:
        element = printer.type(self.element)
        encoding = "" if self.encoding is None else f", {printer.attribute(self.encoding)}"
        return f"tensor<{shape_text(self.shape)}{element}{encoding}>"


class UnrankedTensorType(UnrankedType):
    """`tensor<*xf32>`."""

    def verify(self) -> None:
        _check_tensor_element(self.element)

    def text(self, printer: AttributePrinter) -> str:
        return f"tensor<*x{printer.type(self.element)}>"


class StridedLayout(Attribute):
    """`strided<[8, 1], offset: ?>`."""

    strides: Sequence[int | None]
    offset: int | None = 0

    def text(self, printer: AttributePrinter) -> str:
        offset = "" if self.offset == 0 else f", offset: {size_text(self.offset)}"
        return f"strided<[{', '.join(map(size_text, self.strides))}]{offset}>"


def row_major_strides(shape: Sequence[int | None]) -> tuple[int | None, ...]:
    """The strides of a contiguous buffer of this shape."""
    strides: list[int | None] = []
    running: int | None = 1
    for size in reversed(shape):
        strides.append(running)
        running = None if running is None or size is None else running * size
    return tuple(reversed(strides))


def _default_space(space: Attribute | None) -> Attribute | None:
    return None if isinstance(space, IntegerAttr) and space.value == 0 else space


def _check_memref(element: Type, space: Attribute | None) -> None:
    memrefs = (MemRefType, UnrankedMemRefType)
    allowed = (*_SCALARS, *memrefs, ComplexType, VectorType, MemRefElement, OpaqueType)
    if not isinstance(element, allowed):
        raise MLIRError("invalid memref element type")
    if space is not None and type(space).__module__.startswith("pymlir.ir."):
        if not isinstance(space, IntegerAttr | StringAttr | DictionaryAttr | OpaqueAttr):
            raise MLIRError("unsupported memory space Attribute")


def _space_text(printer: AttributePrinter, space: Attribute | None) -> str:
    return "" if space is None else f", {printer.element(space)}"


class MemRefType(ShapedType):
    """`memref<4x?xf32, layout, memory_space>`. The identity layout and space 0 are None."""

    layout: AffineMap | StridedLayout | None = None
    memory_space: Attribute | None = None

    @staticmethod
    def normalize(*arguments: Any) -> tuple[Any, ...]:
        shape, element, layout, space = arguments
        if isinstance(layout, AffineMap) and layout.is_identity and layout.num_dims == len(shape):
            layout = None
        return tuple(shape), element, layout, _default_space(space)

    def verify(self) -> None:
        super().verify()
        _check_memref(self.element, self.memory_space)
        if isinstance(self.layout, AffineMap) and self.layout.num_dims != self.rank:
            raise MLIRError(
                "memref layout mismatch between rank and affine map: "
                f"{self.rank} != {self.layout.num_dims}"
            )
        if isinstance(self.layout, StridedLayout) and len(self.layout.strides) != self.rank:
            raise MLIRError("expected the number of strides to match the rank")

    @cached_property
    def strided(self) -> StridedLayout | None:
        """The strides and offset; None if the layout cannot be said that way."""
        if self.layout is None:
            return StridedLayout(row_major_strides(self.shape))
        if isinstance(self.layout, StridedLayout):
            return self.layout
        if len(self.layout.results) != 1:
            return None
        return _as_strides(self.layout.results[0], self.rank)

    def text(self, printer: AttributePrinter) -> str:
        element = printer.type(self.element)
        layout = "" if self.layout is None else f", {printer.attribute(self.layout)}"
        space = _space_text(printer, self.memory_space)
        return f"memref<{shape_text(self.shape)}{element}{layout}{space}>"


def _as_strides(address: AffineExpr, rank: int) -> StridedLayout | None:
    terms: list[AffineExpr] = [AffineConstant(0)] * (rank + 1)  # The last is the offset.
    pending: list[tuple[AffineExpr, AffineExpr]] = [(address, AffineConstant(1))]
    while pending:
        expr, factor = pending.pop()
        match expr:
            case AffineDim(position):
                terms[position] += factor
            case AffineBinary("+", lhs, rhs):
                pending += [(rhs, factor), (lhs, factor)]
            case AffineBinary("*", lhs, rhs):
                pending.append((lhs, factor * rhs) if rhs.is_symbolic else (rhs, factor * lhs))
            case AffineBinary():
                return None
            case _:
                terms[rank] += expr * factor
    values = [term.value if isinstance(term, AffineConstant) else None for term in terms]
    return StridedLayout(values[:rank], values[rank])


class UnrankedMemRefType(UnrankedType):
    """`memref<*xf32>`."""

    memory_space: Attribute | None = None

    @staticmethod
    def normalize(*arguments: Any) -> tuple[Any, ...]:
        return arguments[0], _default_space(arguments[1])

    def verify(self) -> None:
        _check_memref(self.element, self.memory_space)

    def text(self, printer: AttributePrinter) -> str:
        return f"memref<*x{printer.type(self.element)}{_space_text(printer, self.memory_space)}>"


def element_type(type: Type) -> Type:
    """The element of a container; any other type itself."""
    return type.element if isinstance(type, ShapedType | UnrankedType) else type


def with_element_type(type: Type, element: Type) -> Type:
    """The container `type` holding `element`; for any other type, `element`."""
    if isinstance(type, ShapedType | UnrankedType):
        changed: Type = type.with_(element=element)
        return changed
    return element


def compatible_shapes(first: Type, second: Type) -> bool:
    """Whether both are scalars, or containers whose known sizes agree."""
    containers = ShapedType, UnrankedType
    if isinstance(first, containers) != isinstance(second, containers):
        return False
    if not (isinstance(first, ShapedType) and isinstance(second, ShapedType)):
        return True
    if isinstance(first, VectorType) and isinstance(second, VectorType):
        return (first.shape, first.scalable) == (second.shape, second.scalable)
    return first.rank == second.rank and all(
        a is None or b is None or a == b for a, b in zip(first.shape, second.shape, strict=True)
    )
