"""Reductions over dimensions and over windows, and running totals."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from pymlir.conversion.stablehlo_to_linalg.common import (
    apply_region,
    is_elementwise,
    lowers,
    lowers_by_target,
    numbers,
    scalar_of,
)
from pymlir.dialects import arith, chlo, stablehlo, tensor
from pymlir.dialects.arith.constant import uniform_of
from pymlir.dialects.tensor.base import type_of
from pymlir.ir import Region, Type, Value, element_type, f32, i1, i32
from pymlir.rewrite import Converted
from pymlir.transforms import indices as ix
from pymlir.transforms.arith.numbers import Number
from pymlir.transforms.indices import Index
from pymlir.transforms.linalg import builders, shapes
from pymlir.transforms.linalg.builders import Window
from pymlir.transforms.linalg.scans import map_all, running_totals


def convert(value: Value, old: Type, wanted: Type) -> Value:
    """A lowered tensor whose elements were `old`, with those that `wanted` lowers to."""
    if old is wanted:
        return value
    return builders.elementwise([value], lambda each: Number(each, old).to(wanted).value)


def converted(value: Value, original: Value, like: Value) -> Value:
    return convert(value, element_type(original.type), element_type(like.type))


class Combiner:
    """A region that combines elements. Sums and products of 16-bit floats are kept in f32."""

    def __init__(self, body: Region, inits: Sequence[Value], new: Converted) -> None:
        self.body, self.new = body, new
        self.given = [element_type(each.type) for each in inits]
        self.declared = [element_type(each.type) for each in body.arguments[: len(inits)]]
        ops = body.entry.ops
        self.is_arithmetic = len(ops) == 2 and ops[0].name in (
            "stablehlo.add",
            "stablehlo.multiply",
        )
        self.is_arithmetic &= set(ops[0].operands) == set(body.arguments)
        self.is_sum = self.is_arithmetic and ops[0].name == "stablehlo.add"
        widen = builders.accumulator_type
        self.types = list(map(widen, self.declared)) if self.is_arithmetic else self.declared

    def widened(self, elements: Sequence[Value]) -> list[Value]:
        """Elements of the inputs, in the accumulators' types."""
        rows = zip(elements, self.given, self.types, strict=True)
        return [Number(each, old).to(wide).value for each, old, wide in rows]

    def combine(self, *accumulators: Value) -> list[Value]:
        arguments = list(map(Number, accumulators, self.types * 2))
        found = [each.value for each in apply_region(self.body, arguments, self.new)]
        if self.is_arithmetic and isinstance(found[0], arith.AddF | arith.MulF):
            found[0].fastmath = "reassoc"
        return found

    def __call__(self, *values: Value) -> list[Value]:
        """Takes the accumulators, and then an element of each input."""
        count = len(self.types)
        return self.combine(*values[:count], *self.widened(values[count:]))

    def is_neutral(self, init: Value | None) -> bool:
        """Whether it is the zero of a sum, which changes no more than the sign of a zero."""
        return self.is_sum and init is not None and uniform_of(init) == 0

    def rounded(self, results: Sequence[Value]) -> list[Value]:
        return list(map(convert, results, self.types, self.declared))


class Reducer(Combiner):
    """One that starts from the same scalars everywhere."""

    def __init__(self, body: Region, inits: Sequence[Value], new: Converted) -> None:
        super().__init__(body, inits, new)
        self.padding = [scalar_of(new(each)) for each in inits]
        self.inits = self.widened(self.padding)


@lowers
def lower_reduce(op: stablehlo.Reduce, new: Converted) -> Sequence[Value]:
    reducer, shape = Reducer(op.body, op.init_values, new), shapes.sizes_of(new(op.inputs[0]))
    # Gradients are full of sums of one term.
    if reducer.given == reducer.declared and reducer.is_neutral(reducer.padding[0]):
        if all(shape[dim] == 1 for dim in op.dimensions):
            kept = [size for dim, size in enumerate(shape) if dim not in op.dimensions]
            return [shapes.reshape(new(op.inputs[0]), kept)]
    return reducer.rounded(builders.reduce(new(op.inputs), reducer.inits, op.dimensions, reducer))


def windows_of(slides: Sequence[Any]) -> list[Window]:
    return [Window(*each) for each in slides]


@lowers_by_target
def lower_reduce_window(
    op: stablehlo.ReduceWindow, new: Converted, for_gpu: bool
) -> Sequence[Value]:
    return reduce_windows(
        new(op.inputs), Reducer(op.body, op.init_values, new), windows_of(op.window), for_gpu
    )


def reduce_windows(
    inputs: Sequence[Value], reducer: Reducer, windows: Sequence[Window], for_gpu: bool = False
) -> list[Value]:
    shape = shapes.same_shape(inputs)
    moving = [dim for dim, window in enumerate(windows) if window != Window(1)]
    if len(moving) == 1:
        window, size = windows[dim := moving[0]], shape[moving[0]]
        for is_reversed, side in enumerate([window.low, window.high]):
            if window == (Window(size, high=side) if is_reversed else Window(size, low=side)):
                if _is_one_less(side, size):
                    return reducer.rounded(_scan(inputs, reducer, dim, bool(is_reversed), for_gpu))
    return reducer.rounded(builders.pool(inputs, reducer.inits, windows, reducer, reducer.padding))


def _is_one_less(side: Index, size: Index) -> bool:
    if isinstance(side, int) or isinstance(size, int):
        return isinstance(side, int) and side + 1 == size
    total = side.input if isinstance(side, arith.IndexCast) else side
    if not isinstance(total, arith.AddI) or ix.literal(total.rhs) != -1:
        return False
    return size is (total.lhs.input if isinstance(total.lhs, arith.IndexCast) else total.lhs)


def _scan(
    inputs: Sequence[Value], reducer: Reducer, dim: int, is_reversed: bool, for_gpu: bool
) -> Sequence[Value]:
    start = map_all(inputs, lambda *each: reducer.widened(each))
    totals = running_totals(start, reducer.combine, dim, is_reversed, for_gpu)
    if reducer.is_neutral(reducer.padding[0]):
        return totals
    return map_all(totals, lambda *each: reducer.combine(*reducer.inits, *each))


def is_parallel(op: chlo.Scan) -> bool:
    """Whether it gives the running totals of an associative function of scalars."""
    count, found = len(op.inits), op.body.entry.terminator.operands
    types = op.body.entry.argument_types
    return (
        bool(op.is_associative and op.inputs)
        and (list(found[:count]), list(types[:count])) == (list(found[count:]), list(types[count:]))
        and all(type_of(each).shape[op.dimension] for each in op.inputs)
        and is_elementwise(op.body)
    )


def scan_in_parallel(op: chlo.Scan, new: Converted, for_gpu: bool) -> list[Value]:
    combiner, dim, count = Combiner(op.body, op.inits, new), op.dimension, len(op.inits)

    def join(*both: Value) -> list[Value]:
        """The region takes the inputs, and then the totals of what came before them."""
        return combiner.combine(*(both if op.is_reverse else both[count:] + both[:count]))[:count]

    def finish(*both: Value) -> list[Value]:
        return combiner.combine(*both[:count], *combiner.widened(both[count:]))[:count]

    start = map_all(new(op.inputs), lambda *each: combiner.widened(each))
    shape = shapes.same_shape(start)
    totals = running_totals(start, join, dim, op.is_reverse, for_gpu)
    others = [n for n in range(len(shape)) if n != dim]
    inputs: list[builders.Access] = [(each, range(len(shape))) for each in totals]
    inputs += [(each, others) for each in new(op.inits)]
    if not combiner.is_neutral(shapes.uniform_element(new(op.inits[0]))):
        totals = builders.parallel(shape, inputs, finish)
    found = combiner.rounded(totals)
    last = [
        0 if op.is_reverse or n != dim else ix.subtract(size, 1) for n, size in enumerate(shape)
    ]
    rest = [shape[n] for n in others]
    ends = [shapes.extract_slice(each, last, [*rest[:dim], 1, *rest[dim:]]) for each in found]
    return [*found, *[shapes.reshape(each, rest) for each in ends]]


@lowers
def lower_select_and_scatter(op: stablehlo.SelectAndScatter, new: Converted) -> Value:
    """Finds each window's choice; then each element collects from the windows that chose it."""
    source, windows = new(op.source), windows_of(op.window)
    shape, rank = shapes.sizes_of(new(op.input)), len(windows)
    counts = list(
        map(shapes.same_size, map(Window.positions, windows, shape), shapes.sizes_of(source))
    )
    sliding = [dim for dim, window in enumerate(windows) if window.size != 1]
    strides = dict(zip(sliding, ix.row_major([windows[dim].size for dim in sliding]), strict=True))
    reducer = Reducer(op.scatter, [op.init_value], new)

    def number_of(offsets: dict[int, Index]) -> Value:
        return arith.IndexCast(
            ix.value(ix.dot([offsets[d] for d in sliding], strides.values())), type=i32
        )

    def choose(best: Value, chosen: Value, element: Value, _: Value) -> list[Value]:
        at = builders.point(rank + len(sliding))
        offsets: dict[int, Index] = dict(zip(sliding, at[rank:], strict=True))
        is_better = Number(chosen) < 0
        is_better |= ~apply_region(op.select, numbers([best, element], [op.input] * 2), new)[0]
        for dim, window in enumerate(windows):
            if (window.low, window.high) != (0, 0):
                padded = ix.add(ix.multiply(at[dim], window.stride), offsets.get(dim, 0))
                is_better &= Number(ix.compare("ult", ix.subtract(padded, window.low), shape[dim]))
        pairs = (element, best), (number_of(offsets), chosen)
        return [arith.Select(is_better.value, *pair) for pair in pairs]

    none = ix.value(-1, i32)
    inputs = [new(op.input), shapes.filled(shape, none)]
    _, choices = builders.pool(inputs, [*reducer.padding, none], windows, choose)

    def collect(_: Value, total: Value) -> list[Value]:
        at, offsets, place = builders.point(2 * rank), {}, []
        is_hit = Number(arith.Constant(1, i1))
        for dim, window in enumerate(windows):
            padded = ix.add(at[dim], window.low)
            position = ix.subtract(ix.divide(padded, window.stride), at[rank + dim])
            offsets[dim] = ix.subtract(padded, ix.multiply(position, window.stride))
            is_inside = ix.compare("ult", position, counts[dim])
            is_hit &= Number(is_inside) & Number(ix.compare("ult", offsets[dim], window.size))
            place.append(arith.Select(is_inside, ix.value(position), ix.value(0)))
        is_hit &= Number(tensor.Extract(choices, place)).eq(Number(number_of(offsets)))
        return [arith.Select(is_hit.value, reducer(total, tensor.Extract(source, place))[0], total)]

    start = shapes.filled(shape, reducer.inits[0])
    if 0 in counts:
        return reducer.rounded([start])[0]
    # So many windows can cover one element.
    overlaps = shapes.empty([ix.divide_up(each.size, each.stride) for each in windows], f32)
    found = builders.reduction(2 * rank, [(overlaps, range(rank, 2 * rank))], [start], collect)
    return reducer.rounded(found)[0]
