"""The ops beyond linalg that torch-mlir leaves in what it exports."""

from __future__ import annotations

from collections.abc import Sequence

from pymlir.ir import FloatType, TensorType, Value, element_type, i1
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

__all__ = ["Attention", "Scan", "Scatter", "Sort", "TopK", "Yield", "dialect"]

dialect = Dialect(
    "tm_tensor", "Attention, scans, scatters and sorts, from torch-mlir.", is_lane_wise=True
)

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


class Attention(Op, name="tm_tensor.attention"):
    """Scaled dot-product attention of queries, keys and values. A fourth input is the mask."""

    traits = [Pure]
    format = """
        attr-dict `ins` `(` $inputs `:` type($inputs) `)` `outs` `(` $inits `:` type($inits) `)`
        `->` type($outputs)
    """

    inputs: Sequence[Value] = variadic(TensorType)
    inits: Sequence[Value] = variadic(TensorType)
    outputs = variadic_result(TensorType)

    def verify(self) -> None:
        is_counted = len(self.inputs) in (3, 4) and len(self.inits) == 1
        if not is_counted or self.result_types != (self.inits[0].type,):
            raise self.error("has the wrong number of operands, or results unlike its outputs")
        element = element_type(self.inits[0].type)
        given = [element_type(each.type) for each in self.inputs]
        if not isinstance(element, FloatType) or {*given[:3]} != {element}:
            raise self.error("needs floats of one type")
        if not all(each is i1 or isinstance(each, FloatType) for each in given):
            raise self.error("needs a mask of booleans or of floats")
        sizes: dict[object, object] = {}
        operands = [*self.inits, *self.inputs]
        rank = max(len(getattr(operands[0].type, "shape", ())), 2)
        for value, last in zip(operands, ("md", "mk", "nk", "nd", "mn"), strict=False):
            shape, labels = getattr(value.type, "shape", ()), [*range(rank - 2), *last]
            known = [n if n != 1 or last != "mn" else None for n in shape]  # A mask repeats.
            pairs = [pair for pair in zip(labels, known, strict=False) if pair[1] is not None]
            if len(shape) != rank or any(sizes.setdefault(*pair) != pair[1] for pair in pairs):
                raise self.error("has shapes that do not fit")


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
