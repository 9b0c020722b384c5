"""Scatter, in one thread or in many."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from math import prod

from pymlir.analysis.arguments import TENSOR
from pymlir.analysis.memory import function_of
from pymlir.conversion.stablehlo_to_linalg import disjoint_scatter as disjoint
from pymlir.conversion.stablehlo_to_linalg.common import (
    apply_region,
    lowers_by_target,
    numbers,
    to_index,
)
from pymlir.conversion.stablehlo_to_linalg.indexing import Layout
from pymlir.conversion.stablehlo_to_linalg.progressions import Progression, noted_on
from pymlir.conversion.stablehlo_to_linalg.reductions import converted
from pymlir.dialects import arith, bufferization, linalg, memref, scf, stablehlo, tensor
from pymlir.dialects.tensor.base import type_of
from pymlir.ir import UNIT, Block, MemRefType, Type, Value, at_end, f32, f64, i32, i64, index
from pymlir.rewrite import Converted
from pymlir.transforms import indices as ix
from pymlir.transforms.arith.numbers import Number
from pymlir.transforms.indices import Index
from pymlir.transforms.linalg import bit_sets, builders, shapes
from pymlir.transforms.linalg.boxes import Boxes, element_at, in_boxes

_THREADS = 65536
"""About how many threads a scatter is spread over."""
_FEW_UPDATES = 256
"""Up to so many, each thread reads all the indices."""
_OWN_UPDATES = 8
_MOST_OWNERS, _MOST_MARKS = 1024, 2**31
"""Each owner has a bit for each update. With more, marking takes longer than it saves."""
_ATOMICS: dict[object, str] = {
    arith.AddF: "addf", arith.AddI: "addi", arith.MaxSI: "maxs", arith.MinSI: "mins",
    arith.MaxUI: "maxu", arith.MinUI: "minu",
}  # fmt: skip


def _nest(
    sizes: dict[int, Index],
    at: dict[int, Index],
    carried: Sequence[Value],
    body: Callable[[dict[int, Index], Sequence[Value]], Sequence[Value]],
) -> Sequence[Value]:
    """A loop for each of `sizes`, whose variable joins `at`."""
    if not sizes:
        return body(at, carried)
    (dim, size), *others = sizes.items()
    if size == 1:
        return _nest(dict(others), {**at, dim: 0}, carried, body)
    return scf.for_(
        0, size, 1, carried, lambda n, *inner: _nest(dict(others), {**at, dim: n}, inner, body)
    )


class Scatter:
    """Applies the updates in order, except where a GPU has an atomic instruction for them.

    Otherwise each of its threads owns a box of the result, and applies the updates that fall into
    it. Where no two can meet, each has a thread of its own.
    """

    def __init__(
        self,
        inputs: Sequence[Value],
        indices: Value,
        updates: Sequence[Value],
        dims: stablehlo.GatherDimensions,
        combine: builders.Compute,
        index_type: Type | None = None,
        in_order: bool = False,
    ) -> None:
        """`combine` takes the old elements, then the updates. `index_type` may give a sign."""
        self.inputs, self.indices, self.updates, self.combine = inputs, indices, updates, combine
        self.index_type, self.in_order = index_type or indices.type, in_order
        self.limits, self.sizes = shapes.same_shape(self.inputs), shapes.same_shape(self.updates)
        self.layout = layout = Layout(dims, self.inputs[0], self.indices)
        self.indexed = layout.dims.start_index_map
        for dim, place in layout.batch.items():
            shapes.same_size(self.sizes[place], shapes.size_of(self.indices, dim))
        for dim, place in layout.window.items():
            shapes.require_at_most(self.sizes[place], self.limits[dim], "an update is too large")

    def build(
        self, for_gpu: bool, are_unique: bool = False, known: Mapping[int, Progression] = {}
    ) -> Sequence[Value]:
        """The program may promise that no two updates meet, and have some `known` indices."""
        if 0 in self.sizes or 0 in self.limits:
            return self.inputs
        if (sides := disjoint.sides_of(self.layout, self.sizes, self.limits, known)) is not None:
            is_inside = all(side.is_inside for side in sides)
            is_dense = is_inside and all(side.step == 1 for side in sides)
            # A fill or an argument has to be written out in any case.
            is_new = all(
                shapes.uniform_element(each) or (for_gpu and function_of(each))
                for each in self.inputs
            )
            if is_new and not is_dense and all(type_of(e).is_static for e in self.updates):
                return disjoint.by_selects(
                    self.inputs,
                    self.updates,
                    self.indices,
                    self.layout,
                    sides,
                    self.combine,
                    self._index,
                )
            if is_inside:
                return disjoint.by_slices(self.inputs, self.updates, sides, self.combine)
        if for_gpu:
            return self._in_threads(are_unique or sides is not None)
        return self._update(self.inputs, [0] * len(self.limits), self.limits, {})

    def _index(self, entry: Value) -> Index:
        return to_index(Number(entry, self.index_type))

    def _in_threads(self, are_unique: bool) -> Sequence[Value]:
        layout = self.layout
        searched = [place for place in layout.batch.values() if place not in layout.walked.values()]
        # A loop of one trip is folded away, and the host would then wait for the index.
        if are_unique and any(size != 1 for size in self.sizes):
            return in_boxes(self.sizes, self.inputs, self._own_element).results
        total = ix.product([self.sizes[place] for place in searched])
        if total != 1 and (kind := self._atomic_kind()):
            return [self._by_atomics(kind)]
        own = {
            dim: place for dim, place in sorted(layout.walked.items()) if dim not in self.indexed
        }
        counts = [self.sizes[place] for place in own.values()]
        # Without a size to go by, take a dimension to be of a middling one.
        guesses = [each if isinstance(each, int) else 256 for each in (*counts, *self.limits)]
        shared = max(self.indexed, key=lambda dim: guesses[len(own) + dim], default=None)
        width = max(prod(guesses[: len(own)]), 1)
        places = 1 if shared is None else guesses[len(own) + shared]
        owners = max(min(_THREADS // width, places), 1)
        marks: Sequence[Value] = ()
        is_plain = len(searched) == len(layout.batch) and shared not in layout.walked
        if shared is not None and is_plain and isinstance(total, int) and total > _FEW_UPDATES:
            # An owner's updates wait for one another's memory accesses, so each should have few.
            owners = max(owners, min(places, total // _OWN_UPDATES))
            owners = max(min(owners, _MOST_OWNERS, _MOST_MARKS // total), 1)
            marks = bit_sets.partition(self._owners_of_updates(total, shared, owners), owners)

        def own_box(variables: Sequence[Value], wholes: Sequence[Value]) -> Boxes:
            owner, *threads = variables
            offsets: list[Index] = [0] * len(self.limits)
            sizes = shapes.sizes_in_type(self.inputs[0])
            for dim, thread in zip(own, threads, strict=True):
                offsets[dim], sizes[dim] = thread, 1
            if shared is not None and owners > 1:
                limit, share = self.limits[shared], ix.divide_up(self.limits[shared], owners)
                offsets[shared] = ix.minimum(ix.multiply(owner, share), limit)
                sizes[shared] = ix.minimum(share, ix.subtract(limit, offsets[shared]))
            boxes = [shapes.extract_slice(each, offsets, sizes) for each in wholes]
            fixed: dict[int, Index] = dict(zip(own.values(), threads, strict=True))
            if not marks:
                return self._update(boxes, offsets, sizes, fixed), offsets, sizes

            def apply(number: Value, carried: Sequence[Value]) -> Sequence[Value]:
                return self._update(carried, offsets, sizes, fixed | self._numbered(number))

            return bit_sets.for_members(marks, owner, boxes, apply), offsets, sizes

        return in_boxes([owners, *counts], self.inputs, own_box).results

    def _atomic_kind(self) -> str | None:
        """That which does all that `combine` does. Sums of narrow floats would round each time."""
        types = [type_of(each).element for each in (*self.inputs, *self.updates)]
        if self.in_order or len(types) > 2 or types[0] not in (f32, f64, i32, i64):
            return None
        with at_end(probe := Block(types)):
            op = self.combine(*probe.arguments)[0].op
        is_plain = op is not None and set(op.operands) == set(probe.arguments)
        for each in reversed(probe.ops):
            each.erase()
        return _ATOMICS.get(type(op)) if is_plain else None

    def _by_atomics(self, kind: str) -> Value:
        (whole,), (updates,), rank = self.inputs, self.updates, len(self.sizes)
        sizes, type = shapes.sizes_in_type(whole), type_of(whole)
        dynamic = [each for each in sizes if isinstance(each, Value)]
        buffer = memref.Alloc(dynamic, type=MemRefType(type.shape, type.element))
        buffer.set_attribute(TENSOR, UNIT)
        if (filler := shapes.uniform_element(whole)) is None:
            bufferization.MaterializeInDestination(whole, buffer, writable=True)
        else:
            linalg.Fill([filler], [buffer])
        loop = scf.Forall.of([0] * rank, self.sizes, [1] * rank, [])
        with at_end(loop.body.add_block([index] * rank)):
            at: dict[int, Index] = dict(enumerate(loop.induction_variables))
            place = list(map(ix.value, self._place(self._starts(at), at)))
            inside = [ix.compare("ult", place[dim], self.limits[dim]) for dim in self.indexed]
            with scf.when(ix.all_of(inside)):
                memref.AtomicRMW(kind, element_at(updates, list(at.values())), buffer, place)
            scf.InParallel().regions[0].add_block()
        return bufferization.ToTensor(buffer, True, True, type=type)

    def _own_element(self, variables: Sequence[Value], wholes: Sequence[Value]) -> Boxes:
        """The box of one element of the updates. It is empty if that falls outside."""
        at: dict[int, Index] = dict(enumerate(variables))
        offsets, sizes = self._place(self._starts(at), at), list[Index]([1] * len(self.limits))
        for dim in self.indexed:
            is_inside = ix.compare("ult", offsets[dim], self.limits[dim])
            offsets[dim] = arith.Select(is_inside, ix.value(offsets[dim]), ix.value(0))
            sizes[dim] = arith.Select(is_inside, ix.value(1), ix.value(0))
        boxes = [shapes.extract_slice(each, offsets, sizes) for each in wholes]
        return self._combine(boxes, [0] * len(sizes), sizes, at), offsets, sizes

    def _numbered(self, number: Value) -> dict[int, Index]:
        """The coordinates in the updates of an index vector, given its row-major number."""
        places = list(self.layout.batch.values())[::-1]
        at = ix.digits(number, [self.sizes[place] for place in places])
        return dict(zip(places, at, strict=True))

    def _owners_of_updates(self, count: int, dim: int, owners: int) -> Value:
        """For each index vector in turn, the owner of its place along `dim`; or -1."""
        limit = self.limits[dim]
        share = ix.divide_up(limit, owners)

        def owner(point: list[Value]) -> Value:
            start = self._starts(self._numbered(point[0]))[dim]
            number = ix.value(ix.divide(start, ix.maximum(share, 1)))
            found = arith.Select(ix.compare("ult", start, limit), number, ix.value(-1))
            return arith.IndexCast(found, type=i32)

        return builders.generate([count], owner)

    def _starts(self, at: dict[int, Index]) -> list[Index]:
        """Of the window of the updates at these coordinates."""
        starts: list[Index] = [0] * len(self.limits)
        for number, dim in enumerate(self.indexed):
            components = self.layout.component(number)
            subscripts = [ix.value(at[s] if isinstance(s, int) else number) for s in components]
            starts[dim] = self._index(tensor.Extract(self.indices, subscripts))
        return starts

    def _place(self, starts: Sequence[Index], at: dict[int, Index]) -> list[Index]:
        walked = self.layout.walked
        return [
            ix.add(each, at[walked[d]]) if d in walked else each for d, each in enumerate(starts)
        ]

    def _update(
        self,
        boxes: Sequence[Value],
        offsets: Sequence[Index],
        sizes: Sequence[Index],
        fixed: dict[int, Index],
    ) -> Sequence[Value]:
        """Apply to a box of each input the updates whose coordinates include those `fixed`."""
        layout = self.layout
        outer, inner = [
            {place: self.sizes[place] for place in places.values() if place not in fixed}
            for places in (layout.batch, layout.window)
        ]

        def apply_window(at: dict[int, Index], carried: Sequence[Value]) -> Sequence[Value]:
            starts = self._starts(at)

            def apply(at: dict[int, Index], carried: Sequence[Value]) -> Sequence[Value]:
                place = list(map(ix.subtract, self._place(starts, at), offsets))
                return self._combine(carried, place, sizes, at)

            return _nest(inner, at, carried, apply)

        return _nest(outer, fixed, boxes, apply_window)

    def _combine(
        self,
        boxes: Sequence[Value],
        place: Sequence[Index],
        sizes: Sequence[Index],
        at: dict[int, Index],
    ) -> Sequence[Value]:
        """Apply the update `at` to a place in boxes of these sizes, if it lies in them."""
        here, there = list(map(ix.value, place)), [ix.value(at[n]) for n in range(self.layout.rank)]

        def combined() -> list[Value]:
            old = [tensor.Extract(each, here) for each in boxes]
            found = self.combine(*old, *[tensor.Extract(each, there) for each in self.updates])
            return [tensor.Insert(each, box, here) for each, box in zip(found, boxes, strict=True)]

        inside = [ix.compare("ult", place[dim], sizes[dim]) for dim in self.indexed]
        return scf.if_(ix.all_of(inside), combined, lambda: boxes) if inside else combined()


def _scatter(op: stablehlo.Scatter, new: Converted) -> Scatter:
    def combine(*elements: Value) -> list[Value]:
        given = numbers(elements, [*op.results, *op.updates])
        widened = map(Number.to, given, [each.type for each in given[: len(op.results)]] * 2)
        return [each.value for each in apply_region(op.body, list(widened), new)]

    inputs = list(map(converted, new(op.inputs), op.inputs, op.results))
    indices, updates = new(op.indices), new(op.updates)
    return Scatter(inputs, indices, updates, op.dimension_numbers, combine, op.indices.type)


@lowers_by_target
def lower_scatter(op: stablehlo.Scatter, new: Converted, for_gpu: bool) -> Sequence[Value]:
    return _scatter(op, new).build(for_gpu, op.unique_indices, noted_on(op))
