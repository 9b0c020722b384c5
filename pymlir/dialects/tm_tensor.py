"""The ops beyond linalg that torch-mlir leaves in what it exports."""

from __future__ import annotations

from collections.abc import Sequence

from pymlir.ir import TensorType, Value, element_type, i1
from pymlir.ods import (
    BoolAttr,
    DenseI64ArrayAttr,
    Dialect,
    I64Attr,
    Op,
    Pure,
    RecursiveEffects,
    ReturnLike,
    attr,
    region,
    variadic,
    variadic_result,
)

__all__ = ["Scan", "Scatter", "Sort", "TopK", "Yield", "dialect"]

dialect = Dialect("tm_tensor", "Scans, scatters and sorts, from torch-mlir.", is_lane_wise=True)

_OPERANDS = """
    (`ins` `(` $inputs^ `:` type($inputs) `)`)? `outs` `(` $inits `:` type($inits) `)`
    $body (`->` type($outputs)^)?
"""
_ALONG = "attr-dict `dimension` `(` $dimension `)`"


class Yield(Op, name="tm_tensor.yield"):
    """Gives what a region combines, or how it compares."""

    traits = [Pure, ReturnLike]
    format = "attr-dict ($values^ `:` type($values))?"

    values: Sequence[Value] = variadic(default=())


class _Destinations(Op):
    traits = [RecursiveEffects]

    inputs: Sequence[Value] = variadic(TensorType)
    inits: Sequence[Value] = variadic(TensorType)
    outputs = variadic_result(TensorType)
    body = region(blocks=1)

    def check(self, counts_fit: bool, seen: Sequence[Value], compares: bool) -> None:
        """The region takes two elements of each of the tensors `seen`."""
        if not counts_fit or self.result_types != tuple([each.type for each in self.inits]):
            raise self.error("has the wrong number of operands, or results unlike its outputs")
        elements = tuple([element_type(each.type) for each in seen for _ in range(2)])
        given = self.body.entry.argument_types, self.body.entry.terminator.operand_types
        if given != (elements, (i1 if compares else elements[0],)):
            raise self.error("has a region that does not fit its elements")
        if not 0 <= getattr(self, "dimension", 0) < len(getattr(seen[0].type, "shape", ())):
            raise self.error("works along a dimension that its operands lack")


class Scan(_Destinations, name="tm_tensor.scan"):
    """The running combination along `dimension`, and its last value."""

    format = f"{_ALONG} `inclusive` `(` $inclusive `)` {_OPERANDS}"

    dimension: int = attr(I64Attr)
    inclusive: bool = attr(BoolAttr)

    def verify(self) -> None:
        self.check((len(self.inputs), len(self.inits)) == (1, 2), self.inputs, False)


class Scatter(_Destinations, name="tm_tensor.scatter"):
    """Combines each slice of the first input into the output, where the second input says."""

    format = f"attr-dict `unique_indices` `(` $unique_indices `)` {_OPERANDS}"

    dimension_map: Sequence[int] = attr(DenseI64ArrayAttr)
    unique_indices: bool = attr(BoolAttr, default=True)

    def verify(self) -> None:
        self.check((len(self.inputs), len(self.inits)) == (2, 1), self.inits, False)
        updates, indices, whole = [len(getattr(each, "shape", ())) for each in self.operand_types]
        is_mapped = all(0 <= dim < whole for dim in self.dimension_map)
        if indices != 2 or not 0 < updates <= whole + 1 or not is_mapped:
            raise self.error("has ranks or a dimension_map that do not fit")


class Sort(_Destinations, name="tm_tensor.sort"):
    """Sorts the outputs together. The region says whether two positions are in order."""

    format = f"{_ALONG} {_OPERANDS}"

    dimension: int = attr(I64Attr)

    def verify(self) -> None:
        self.check(bool(self.inits) and not self.inputs, self.inits, True)


class TopK(_Destinations, name="tm_tensor.topk"):
    """The elements that the region puts first along `dimension`, and their positions."""

    format = f"{_ALONG} {_OPERANDS}"

    dimension: int = attr(I64Attr)

    def verify(self) -> None:
        self.check(len(self.inputs) in (1, 2) and len(self.inits) == 2, self.inputs[:1], True)
