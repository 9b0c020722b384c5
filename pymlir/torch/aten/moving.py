"""Ops that make tensors, or only move and convert elements."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

from pymlir.dialects import arith, linalg, tensor
from pymlir.ir import FloatType, Value, f64, i64
from pymlir.torch.aten.common import (
    Result,
    Tensor,
    aten,
    converted,
    lowers,
    prims,
    replaced,
    scalar,
)
from pymlir.transforms import indices as ix
from pymlir.transforms.arith.numbers import Number
from pymlir.transforms.indices import Index
from pymlir.transforms.linalg import builders, shapes


@lowers(aten.scalar_tensor.default)
def _filled(out: Result, number: Value | float, *_: Any) -> Value:
    return shapes.filled(out.shape, scalar(number, out.element).value)


@lowers(aten.full.default, aten.full_like.default, aten.fill.Scalar)
def lower_full(out: Result, like: Any, number: Value | float, *_: Any) -> Value:
    return _filled(out, number)


@lowers(aten.empty.memory_format, aten.empty_strided.default, aten.empty_permuted.default)
def lower_empty(out: Result, *_: Any) -> Value:
    return _filled(out, 0)


@lowers(prims.iota.default)
def lower_iota(
    out: Result, count: Index, start: Value | float, step: Value | float, *_: Any
) -> Value:
    is_float = isinstance(out.element, FloatType) or float in (type(start), type(step))
    exact = f64 if is_float else i64

    def element(at: list[Value]) -> Value:
        found = Number(at[0]).to(exact) * scalar(step, exact) + scalar(start, exact)
        return found.to(out.element).value

    return builders.generate(out.shape, element)


@lowers(aten.arange.start_step)
def lower_arange(out: Result, start: Any, end: Any, step: Any, *_: Any) -> Value:
    return lower_iota(out, out.shape[0], start, step)


@lowers(
    aten._to_copy.default,
    aten.alias.default,
    aten.clone.default,
    aten.detach.default,
    aten.expand.default,
    aten.lift_fresh_copy.default,
    prims.convert_element_type.default,
)
def lower_conversion(out: Result, x: Tensor, *_: Any) -> Value:
    return converted(x, out.element, out.shape).value


@lowers(aten.copy.default)
def lower_copy(out: Result, old: Tensor, x: Tensor, *_: Any) -> Value:
    return lower_conversion(out, x)


@lowers(
    aten._unsafe_view.default,
    aten.squeeze.default,
    aten.squeeze.dim,
    aten.squeeze.dims,
    aten.unsqueeze.default,
    aten.view.default,
)
def lower_reshape(out: Result, x: Tensor, *_: Any) -> Value:
    return shapes.reshape(x.value, out.shape)


@lowers(aten.permute.default)
def lower_permute(out: Result, x: Tensor, dims: Sequence[int]) -> Value:
    return builders.transpose(x.value, [dim % x.rank for dim in dims])


@lowers(aten.flip.default)
def lower_flip(out: Result, x: Tensor, dims: Sequence[int]) -> Value:
    return builders.reverse(x.value, [dim % x.rank for dim in dims if x.rank])


def _from_end(position: Index, size: Index) -> Index:
    """A negative position counts from the end."""
    if isinstance(position, int):
        return ix.add(position, size) if position < 0 else position
    return arith.Select(ix.compare("slt", position, 0), ix.value(ix.add(position, size)), position)


def _slice_of(x: Tensor, dim: int, start: Index | None, step: Index) -> tuple[list[Index], ...]:
    """The offsets and the strides."""
    size = x.shape[dim]
    first = ix.minimum(ix.maximum(_from_end(start, size), 0), size) if start else 0
    return replaced([0] * x.rank, dim, first), replaced([1] * x.rank, dim, step)


def _part(value: Value, offsets: list[Index], sizes: list[Index], *strides: list[Index]) -> Value:
    """A slice of a transpose is the transpose of a slice, which fuses into its users."""
    op = value.op
    if isinstance(op, linalg.Generic) and len(op.ins) == 1 and op.maps[0].is_permutation:
        if op.payload.terminator.operands[0] is op.payload.arguments[0]:
            order = op.maps[0].positions or ()
            fields = [[each[dim] for dim in order] for each in (offsets, sizes, *strides)]
            part = _part(op.ins[0], *fields)
            return builders.parallel(sizes, [(part, order)], lambda each: [each])[0]
    return shapes.extract_slice(value, offsets, sizes, *strides)


@lowers(aten.slice.Tensor)
def lower_slice(out: Result, x: Tensor, dim: int, start: Any, end: Any, step: Index) -> Value:
    offsets, strides = _slice_of(x, dim, start, step)
    return _part(x.value, offsets, out.shape, strides)


@lowers(aten.slice_scatter.default)
def lower_slice_scatter(
    out: Result, x: Tensor, part: Tensor, dim: int, start: Any, end: Any, step: Index
) -> Value:
    offsets, strides = _slice_of(x, dim, start, step)
    return shapes.insert_slice(converted(part, x.element).value, x.value, offsets, strides)


@lowers(aten.select.int)
def lower_select(out: Result, x: Tensor, dim: int, position: Index) -> Value:
    offsets = replaced([0] * x.rank, dim, _from_end(position, x.shape[dim]))
    part = _part(x.value, offsets, replaced(x.shape, dim, 1))
    return shapes.reshape(part, out.shape)


@lowers(aten.select_scatter.default)
def lower_select_scatter(out: Result, x: Tensor, part: Tensor, dim: int, position: Index) -> Value:
    offsets = replaced([0] * x.rank, dim, _from_end(position, x.shape[dim]))
    piece = shapes.reshape(converted(part, x.element).value, replaced(x.shape, dim, 1))
    return shapes.insert_slice(piece, x.value, offsets)


@lowers(aten.split_with_sizes.default)
def lower_split(out: Result, x: Tensor, sizes: Sequence[Index], dim: int) -> list[Value]:
    starts: list[Index] = [0, *accumulate(sizes[:-1], ix.add)]
    return [
        _part(x.value, replaced([0] * x.rank, dim, at), replaced(x.shape, dim, size))
        for at, size in zip(starts, sizes, strict=True)
    ]


@lowers(aten.cat.default)
def lower_cat(out: Result, parts: Sequence[Tensor], dim: int) -> Value:
    values = [converted(each, out.element).value for each in parts if 0 not in each.shape]
    return shapes.concatenate(values, dim % len(out.shape))


@lowers(aten.constant_pad_nd.default)
def lower_pad(out: Result, x: Tensor, sides: Sequence[Index], number: Value | float) -> Value:
    every = [*sides, *[0] * (2 * x.rank - len(sides))][::-1]
    return shapes.pad(x.value, scalar(number, x.element).value, every[1::2], every[::2])


@lowers(aten.repeat.default)
def lower_repeat(out: Result, x: Tensor, counts: Sequence[Index]) -> Value:
    sizes = [*[1] * (len(counts) - x.rank), *x.shape]
    pairs = [each for pair in zip(counts, sizes, strict=True) for each in pair]
    dims = range(len(pairs) - 2 * x.rank + 1, len(pairs), 2)
    copies = builders.parallel(pairs, [(x.value, dims)], lambda each: [each])[0]
    return shapes.reshape(copies, out.shape)


@lowers(aten.diagonal.default)
def lower_diagonal(out: Result, x: Tensor, offset: int, first: int, second: int) -> Value:
    starts = {first % x.rank: max(-offset, 0), second % x.rank: max(offset, 0)}

    def element(at: list[Value]) -> Value:
        others = iter(at)
        place = [ix.add(at[-1], starts[d]) if d in starts else next(others) for d in range(x.rank)]
        return tensor.Extract(x.value, list(map(ix.value, place)))

    return builders.generate(out.shape, element)


@lowers(aten.unfold.default, when=lambda x, *_: bool(x.ndim))
def lower_unfold(out: Result, x: Tensor, dim: int, size: int, step: Index) -> Value:
    def element(at: list[Value]) -> Value:
        place = replaced(at[:-1], dim, ix.dot([at[:-1][dim]], [step], at[-1]))
        return tensor.Extract(x.value, list(map(ix.value, place)))

    return builders.generate(out.shape, element)
