"""tensor-decompose-ops: the tensor ops that make a tensor become linalg ops and slices."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from pymlir.dialects import arith, linalg, scf, tensor
from pymlir.dialects.builtin import UnrealizedConversionCast
from pymlir.dialects.tensor.base import type_of
from pymlir.dialects.tensor.casts import cast_to
from pymlir.ir import IntegerType, Operation, Region, Type, Value, before, clone_region, insert
from pymlir.rewrite import Pass
from pymlir.transforms import indices as ix
from pymlir.transforms.core.inlining import splice
from pymlir.transforms.indices import Index
from pymlir.transforms.linalg import builders, shapes

__all__ = ["TensorDecomposeOps", "decompose", "decomposed_pad"]


class TensorDecomposeOps(Pass, name="tensor-decompose-ops"):
    """Lower pad, concat, generate, splat, bitcast, gather and scatter to linalg and slices."""

    def run(self, root: Operation) -> None:
        decompose(root)


def decompose(root: Operation) -> None:
    for op in root.walk(post_order=True):
        if lower := _LOWERINGS.get(type(op)):
            with before(op):
                op.replace_with(cast_to(lower(op), op.results[0].type))


def _tabulated(shape: Sequence[Index], body: Region) -> Value:
    types = body.entry.terminator.operand_types
    return builders.generate(shape, lambda point: splice(clone_region(body), point, types)[0])


def decomposed_pad(op: tensor.Pad) -> Value:
    sides = zip(
        op.mixed_low, shapes.sizes_of(op.source), op.mixed_high, type_of(op).shape, strict=True
    )
    shape = [
        ix.add(ix.add(low, size), high) if known is None else known
        for low, size, high, known in sides
    ]
    return shapes.insert_slice(op.source, padding_of(op, shape), op.mixed_low)


def padding_of(op: tensor.Pad, shape: Sequence[Index]) -> Value:
    """A tensor that is padding throughout."""
    if op.padding_value is None:
        return _tabulated(shape, op.body)
    whole = shapes.empty(shape, type_of(op).element)
    return linalg.Fill([outer_padding_value(op)], [whole]).results[0]


def outer_padding_value(op: tensor.Pad) -> Value:
    """The one value that it pads with, for use outside its body."""
    scalar = op.body.entry.terminator.operands[0]
    return insert(scalar.op.clone()).results[0] if scalar.op and op.contains(scalar) else scalar


def generated(op: tensor.Generate) -> Value:
    return _tabulated(shapes.given_sizes(op), op.body)


def _bitcast(op: tensor.Bitcast) -> Value:
    def reinterpreted(each: Value) -> Value:
        element = type_of(op).element
        bits = arith.Bitcast(_cast(each, _signless(each.type)), type=_signless(element))
        return _cast(bits, element)

    return builders.elementwise([op.source], reinterpreted)


def _signless(type: Type) -> Type:
    return IntegerType(type.width) if isinstance(type, IntegerType) else type


def _cast(value: Value, type: Type) -> Value:
    return (
        value
        if value.type is type
        else UnrealizedConversionCast([value], result_types=[type]).results[0]
    )


def _place(
    whole: Value, coordinates: Value, dims: Sequence[int], point: Sequence[Value]
) -> list[Value]:
    """Where in `whole` the element at `point` of the gathered or scattered slices lies."""
    outer, rank = type_of(coordinates).rank - 1, type_of(whole).rank
    within = list(point[outer:])
    is_reduced = len(within) < rank
    for number, dim in enumerate(dims):
        given = tensor.Extract(coordinates, [*point[:outer], ix.value(number)])
        within[dim : dim + (not is_reduced)] = [ix.as_index(given)]
    return within


def _gather(op: tensor.Gather) -> Value:
    outer, dims = shapes.sizes_of(op.indices)[:-1], op.gather_dims
    inner = [1 if dim in dims else size for dim, size in enumerate(shapes.sizes_of(op.source))]
    if len(outer) + len(inner) > type_of(op).rank:
        inner = [size for dim, size in enumerate(inner) if dim not in dims]
    return builders.generate(
        [*outer, *inner],
        lambda point: tensor.Extract(op.source, _place(op.source, op.indices, dims, point)),
    )


def _scatter(op: tensor.Scatter) -> Value:
    sizes = shapes.sizes_of(op.source)

    def update(whole: Value, point: list[Value]) -> Value:
        if len(point) < len(sizes):
            return scf.for_(
                0, sizes[len(point)], 1, [whole], lambda at, rest: [update(rest, [*point, at])]
            )[0]
        place = _place(whole, op.indices, op.scatter_dims, point)
        return tensor.Insert(tensor.Extract(op.source, point), whole, place)

    return update(op.dest, [])


_LOWERINGS: dict[type, Callable[[Any], Value]] = {
    tensor.Bitcast: _bitcast,
    tensor.Concat: lambda op: shapes.concatenate(op.inputs, op.dim),
    tensor.Gather: _gather,
    tensor.Generate: generated,
    tensor.Pad: decomposed_pad,
    tensor.Scatter: _scatter,
    tensor.Splat: lambda op: shapes.filled(shapes.given_sizes(op), op.input),
}
