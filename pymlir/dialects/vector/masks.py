"""Making masks, and putting an op under one."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, Self

from pymlir.dialects.vector.base import AnyMask, MaskableOp, dense_of, dims_of, shape_of, type_of
from pymlir.ir import (
    DenseElementsAttr,
    Folded,
    Operation,
    Value,
    VectorType,
    at_end,
    constant_int,
    index,
)
from pymlir.ods import (
    DenseI64ArrayAttr,
    ImplicitTerminator,
    NoRegionArguments,
    Op,
    OpValue,
    Pure,
    RecursiveEffects,
    ReturnLike,
    attr,
    ensure_terminator,
    operand,
    optional,
    region,
    result,
    variadic,
    variadic_result,
)
from pymlir.syntax import Parser, Printer


class ConstantMask(OpValue, name="vector.constant_mask"):
    """A mask that is set in the box from the origin to the given sizes."""

    traits = [Pure]
    format = "$mask_dim_sizes attr-dict `:` type($output)"

    mask_dim_sizes: Sequence[int] = attr(DenseI64ArrayAttr)
    output = result(AnyMask)

    def verify_types(self) -> None:
        dims, sizes = dims_of(self.type) or [(1, False)], self.mask_dim_sizes
        if len(sizes) != len(dims):
            raise self.error("must specify array attr of size equal vector result rank")
        for size, (limit, scalable) in zip(sizes, dims, strict=True):
            if not 0 <= size <= limit:
                raise self.error("array attr of size out of bounds of vector result dimension size")
            if scalable and size not in (0, limit):
                raise self.error("only supports 'none set' or 'all set' scalable dimensions")
        if any(sizes) and not all(sizes):
            raise self.error("expected all mask dim sizes to be zeros, as one of them is")

    def fold(self) -> Folded:
        known = mask_state(self)
        return None if known == "mixed" else DenseElementsAttr.of(type_of(self), [known == "all"])


class CreateMask(OpValue, name="vector.create_mask"):
    """A mask that is set in the box from the origin to `bounds`, which are clamped to its shape."""

    traits = [Pure]
    format = "$bounds attr-dict `:` type($output)"

    bounds: Sequence[Value] = variadic(index)
    output = result(AnyMask)

    def verify_types(self) -> None:
        if len(self.bounds) != max(type_of(self).rank, 1):
            raise self.error("must specify an operand for each result vector dimension")


def mask_state(mask: Value) -> Literal["all", "none", "mixed"]:
    """Which lanes are known to be set; "mixed" where that is unknown, too."""
    if (dense := dense_of(mask)) and dense.is_splat:
        return "all" if dense.raw[0] else "none"
    if isinstance(mask, ConstantMask):
        if tuple(mask.mask_dim_sizes) == (shape_of(mask.type) or (1,)):
            return "all"
        return "mixed" if all(mask.mask_dim_sizes) else "none"
    if isinstance(mask, CreateMask):
        if any(bound is not None and bound <= 0 for bound in map(constant_int, mask.bounds)):
            return "none"
    return "mixed"


class Yield(Op, name="vector.yield"):
    """Ends the region of a `vector.mask`."""

    traits = [Pure, ReturnLike]
    format = "attr-dict ($values^ `:` type($values))?"

    values: Sequence[Value] = variadic(default=())


class Mask(Op, name="vector.mask"):
    """Runs the one op in its region on the lanes that are set. Others give `passthru`."""

    traits = [ImplicitTerminator("vector.yield"), RecursiveEffects, NoRegionArguments]

    mask: Value = operand(AnyMask)
    passthru: Value | None = optional(default=None)
    outputs = variadic_result()
    body = region(blocks=1)

    @property
    def masked(self) -> Operation | None:
        first = self.body.entry.first_op
        return None if isinstance(first, Yield) else first

    def verify(self) -> None:
        masked, last = self.masked, self.body.entry.terminator
        if last.operand_types != self.result_types:
            raise self.error("expects its results to match the values that its region yields")
        if self.passthru is not None and (self.passthru.type,) != self.result_types:
            raise self.error("expects passthru type to match result type")
        if masked is None:
            return
        if masked.next_op is not last:
            raise self.error("expects only one operation to mask")
        if not isinstance(masked, MaskableOp):
            raise self.error("expects a maskable operation within the mask region")
        if masked.results != last.operands:
            raise self.error("expects the region to yield all results of the maskable operation")
        if self.mask.type is not masked.expected_mask_type:
            raise self.error(f"expects a '{masked.expected_mask_type}' mask for the operation")
        if self.passthru is not None and masked.name != "vector.transfer_read":
            raise self.error("doesn't expect a passthru argument for this maskable operation")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        mask, passthru = parser.operand(), parser.operand() if parser.accept(",") else None
        body, attributes = parser.region(), parser.attr_dict()
        only = body.entry.first_op if body.blocks else None
        if only is not None and only.next_op is None and not only.is_terminator:
            with at_end(body.entry):
                Yield(only.results)
        parser.expect(":")
        mask_type, types = parser.type_of(VectorType), parser.optional_arrow_types()
        if passthru and not types:
            raise parser.error("expects a result if passthru operand is provided", passthru.at)
        return cls(
            parser.resolve(mask, mask_type),
            passthru and parser.resolve(passthru, types[0]),
            result_types=types,
            attributes=attributes,
            regions=(ensure_terminator(body, "vector.yield"),),
        )

    def print(self, printer: Printer) -> str:
        inner = self.body.entry.ops[0]
        text = f" {printer.values(self.operands)} {{ {inner.name}{inner.print(printer)} }}"
        text += f"{printer.attr_dict(self.attributes)} : {printer.type(self.mask.type)}"
        return f"{text} -> {printer.types_of(self.results)}" if self.results else text
