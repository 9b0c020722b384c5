"""Canonical forms that take an element, a size or a whole tensor from where it was made."""

from __future__ import annotations

from typing import Any

from pymlir.dialects import arith
from pymlir.dialects.tensor.base import type_of
from pymlir.dialects.tensor.casts import CollapseShape, ExpandShape, Reshape
from pymlir.dialects.tensor.elements import (
    Dim,
    Empty,
    Extract,
    FromElements,
    Generate,
    Insert,
    Splat,
)
from pymlir.dialects.tensor.slices import InsertSlice
from pymlir.ir import Value, index, insert
from pymlir.ods import is_effect_free
from pymlir.rewrite.patterns import canonical


@canonical
def size_from_producer(op: Dim) -> Value | None:
    source = op.source
    if isinstance(source, Insert | InsertSlice):
        return Dim(source.dest, op.index)
    if isinstance(source, Reshape):
        size = Extract(source.shape, [op.index])
        return size if size.type is index else arith.IndexCast(size, type=index)
    return None


@canonical
def size_of_empty(op: Dim) -> Value | None:
    source, dim = op.source, op.dimension
    if isinstance(source, Empty) and dim is not None and type_of(source).shape[dim] is None:
        return source.dynamic_sizes[type_of(source).shape[:dim].count(None)]
    return None


@canonical
def element_from_producer(op: Extract) -> Value | None:
    source = op.source
    if isinstance(source, arith.IndexCast):
        return arith.IndexCast(Extract(source.operands[0], op.indices), type=op.type)
    if not isinstance(source, Generate) or not is_effect_free(source):
        return None
    values: dict[Any, Any] = dict(zip(source.body.arguments, op.indices, strict=True))
    *ops, last = source.body.entry
    for inner in ops:
        insert(inner.clone(values))
    element: Value = values.get(last.operands[0], last.operands[0])
    return element


@canonical
def reshape_by_making_anew(op: CollapseShape | ExpandShape) -> Value | None:
    source = op.source
    if not type_of(op).is_static:
        return None
    if isinstance(source, Splat):
        return Splat(source.input, type=op.type)
    return FromElements(source.elements, type=op.type) if isinstance(source, FromElements) else None
