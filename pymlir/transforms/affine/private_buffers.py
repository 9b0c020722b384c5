"""Shrinks a buffer that a fused slice fills to the box that one iteration uses."""

from __future__ import annotations

from collections.abc import Sequence
from operator import sub
from typing import Any, NamedTuple

from pymlir.analysis.iterations import Iteration
from pymlir.dialects import affine
from pymlir.dialects.affine.composition import Applied, compose
from pymlir.dialects.affine.flattening import ZERO, linear_terms
from pymlir.ir import AffineExpr, Operation, Value, before
from pymlir.transforms.affine.loops import combine, constant_trips
from pymlir.transforms.affine.slices import Element, Slice, loops_around, subscripts


class Box(NamedTuple):
    """Where a slice writes: its lowest corner in terms of the hosts' variables, and its shape."""

    corner: list[Applied]
    shape: list[int]
    is_filled: bool
    """Whether the slice writes every element."""


def _in_slice(subscript: Applied, values: dict[Value, Applied]) -> Applied:
    """The subscript with these maps in place of some of its dimensions."""
    dims, symbols = list(subscript.dims), list(subscript.symbols)
    inputs = [values.get(each) for each in subscript.dims]
    new: list[Any] = [
        each.results_after(dims, symbols)[0] if each else leaf
        for each, leaf in zip(inputs, subscript.map.identity(len(inputs)).results, strict=True)
    ]
    return compose(Applied.of([subscript.map.results[0].substitute(new)], dims, symbols))


def _box_of(store: affine.Store, slice: Slice) -> Box | None:
    loops = loops_around([store], slice.source)
    ranging = {loop.induction_variable: loop for loop in loops if loop not in slice.points}
    firsts = {v: loop.lower_bound for v, loop in ranging.items()}
    firsts |= {loop.induction_variable: point for loop, point in slice.points.items()}
    trips = {v: constant_trips(loop) or 0 for v, loop in ranging.items()}
    if not all(trips.values()):
        return None
    shape: list[int] = []
    corner, walked = [], []
    for subscript in subscripts(store):
        terms, size = linear_terms(subscript.map.results[0]), 1
        if terms is None and ranging.keys() & subscript.inputs:
            return None
        for term, factor in (terms or {}).items():
            if (variable := subscript.input_for(term)) in ranging:
                size += (trips[variable] - 1) * ranging[variable].step * abs(factor)
                walked.append((len(shape), variable, factor * ranging[variable].step))
        corner.append(_in_slice(subscript, firsts))
        shape.append(size)
    if any(slice.source.contains(each) for start in corner for each in start.inputs):
        return None
    dims, variables, strides = zip(*walked, strict=True) if walked else ((), (), ())
    is_dense = len(set(dims)) == len(set(variables)) == len(walked) and set(strides) <= {1}
    return Box(corner, shape, is_dense and store.parent_op is loops[-1])


def private_box(buffer: Value, slice: Slice) -> Box | None:
    """The box that can stand for `buffer` in each iteration of the hosts, if there is one."""
    ours = [op for op in buffer.users if slice.source.contains(op)]
    stores = [op for op in ours if isinstance(op, affine.Store)]
    if not stores or not slice.is_self_contained(buffer):
        return None
    if (box := _box_of(stores[0], slice)) is None:
        return None
    for op in [*ours, *filter(slice.hosts[0].contains, buffer.users)]:
        if not isinstance(op, Element):
            return None
        run = Iteration()
        run.reach(op)
        for loop, point in slice.points.items() if op in ours else ():
            run.system.zeros.append(run[loop.induction_variable] - run.results(point)[0])
        for at, start, size in zip(run.results(op.applied), box.corner, box.shape, strict=True):
            offset = at - run.results(start)[0]
            if not (run.system.implies(offset) and run.system.implies(offset * -1 + size - 1)):
                return None
    return box


def redirect(users: Sequence[Operation], private: Value, box: Box) -> None:
    """Make these accesses use `private`, whose first element is the box's corner."""
    is_shifted = any(start.map.results != (ZERO,) for start in box.corner)
    for op in users:
        assert isinstance(op, Element)
        if is_shifted and not op.map.is_identity:
            # Unused, but upstream leaves them, and the CHECK lines written for it count on that.
            with before(op):
                for expr in op.map.results:
                    affine.Apply(*op.applied.with_results([expr]))
        dims: list[Value] = []
        symbols: list[Value] = []
        results: list[AffineExpr] = []
        for expr, start, size in zip(op.map.results, box.corner, box.shape, strict=True):
            offset = combine(op.applied.with_results([expr]), start, sub)
            results += offset.results_after(dims, symbols) if size > 1 else [ZERO]
        op.memref = private
        op.map, op.inputs = compose(Applied.of(results, dims, symbols))
