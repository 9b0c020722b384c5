"""Ops that stand for several loop nests: softmax, and the steps of a Winograd convolution."""

from __future__ import annotations

from collections.abc import Sequence

from pymlir.dialects._views import sizes_agree
from pymlir.dialects.linalg.base import absorb_memref_casts, is_buffer, is_tensor, shape_of
from pymlir.ir import Folded, TensorType, Value, i32
from pymlir.ir.shaped import compatible_shapes
from pymlir.ods import (
    AllElementTypesMatch,
    AllTypesMatch,
    AnyShaped,
    Effect,
    Enum,
    I64Attr,
    IntegerEnumKind,
    Op,
    OpValue,
    attr,
    memref_of,
    operand,
    result,
    tensor_of,
    variadic_result,
)

_OPERANDS = "`ins` `(` $input `:` type($input) `)` `outs` `(` $init `:` type($init) `)`"


class Softmax(Op, name="linalg.softmax"):
    """The exponentials of the elements, scaled so that they add up to 1 along `dimension`."""

    traits = [AllElementTypesMatch("input", "init")]
    format = f"attr-dict `dimension` `(` $dimension `)` {_OPERANDS} (`->` type($outputs)^)?"

    input: Value = operand(AnyShaped)
    init: Value = operand(tensor_of() | memref_of())
    dimension: int = attr(I64Attr)
    outputs = variadic_result(TensorType)

    def effects(self) -> list[Effect]:
        effects = [Effect("read", value) for value in self.operands if is_buffer(value)]
        return effects + [Effect("write", self.init)] * is_buffer(self.init)

    def verify_types(self) -> None:
        if not compatible_shapes(self.input.type, self.init.type):
            raise self.error("incompatible output shape")
        if not 0 <= self.dimension < len(shape_of(self.input)):
            raise self.error("incorrect dimension specified")
        if self.result_types != (self.init.type,) * is_tensor(self.init):
            raise self.error("expected a result just where the output is a tensor, of its type")

    def fold(self) -> Folded:
        return absorb_memref_casts(self)


class _Winograd(OpValue):
    traits = [AllElementTypesMatch("input", "init"), AllTypesMatch("init", "output")]
    format = f"attr-dict `fmr` `(` $fmr `)` {_OPERANDS} `->` type($output)"

    input: Value = operand(tensor_of(ranks=[4, 6]))
    init: Value = operand(tensor_of(ranks=[4, 6]))
    fmr: str = attr(IntegerEnumKind(Enum("F_2_3 F_4_3 F_2_5"), i32))
    output = result(TensorType)

    def expected_shape(self, tile: int, filter: int) -> Sequence[int | None]:
        """The shape of the result, for output tiles and filters of these sizes."""
        raise NotImplementedError

    def verify_types(self) -> None:
        if len(shape_of(self.input)) != (6 if isinstance(self, WinogradOutputTransform) else 4):
            raise self.error("has an input of the wrong rank")
        if not sizes_agree(self.expected_shape(*map(int, self.fmr.split("_")[1:])), shape_of(self)):
            raise self.error("the output shape is not expected")


class WinogradFilterTransform(_Winograd, name="linalg.winograd_filter_transform"):
    """Takes an FHWC filter to the Winograd domain F(m, r)."""

    def expected_shape(self, tile: int, filter: int) -> Sequence[int | None]:
        features, *window, channels = shape_of(self.input)
        if filter not in window or not set(window) <= {1, filter}:
            raise self.error(
                f"expect the filter's height and width to be {filter}, or one of them 1"
            )
        return [*[1 if size == 1 else tile + filter - 1 for size in window], channels, features]


class WinogradInputTransform(_Winograd, name="linalg.winograd_input_transform"):
    """Cuts an NHWC image into tiles, and takes each to the Winograd domain F(m, r)."""

    def expected_shape(self, tile: int, filter: int) -> Sequence[int | None]:
        batch, *image, channels = shape_of(self.input)
        sizes: list[int | None] = []
        counts = []
        for size, transformed in zip(image, shape_of(self), strict=False):
            is_plain = size is not None and transformed == 1
            sizes.append(1 if is_plain else tile + filter - 1)
            counts.append(size if is_plain or size is None else (size - filter + 1) // tile)
        return [*sizes, *counts, batch, channels]


class WinogradOutputTransform(_Winograd, name="linalg.winograd_output_transform"):
    """Takes tiles back from the Winograd domain F(m, r), and adds them to an NHWF image."""

    def expected_shape(self, tile: int, filter: int) -> Sequence[int | None]:
        shape = shape_of(self.input)
        image: list[int | None] = []
        for size, count in zip(shape[:2], shape[2:4], strict=True):
            if size is None or count is None:
                image.append(None)
            elif size in (1, tile + filter - 1):
                image.append(count if size == 1 else count * tile)
            else:
                raise self.error("expect the input's height and width to be the tile size, or 1")
        return [shape[4], *image, shape[5]]
