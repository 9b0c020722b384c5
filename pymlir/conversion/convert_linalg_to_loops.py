"""Lowers structured ops on memrefs to loops, loads and stores."""

from __future__ import annotations

from contextlib import ExitStack
from itertools import groupby
from typing import Any

from pymlir.dialects import affine, linalg, memref, scf
from pymlir.dialects._views import as_value
from pymlir.dialects.affine.builders import composed, s0
from pymlir.dialects.affine.canonical import compose_and_simplify
from pymlir.dialects.affine.validity import is_symbol
from pymlir.dialects.linalg.base import is_buffer, shape_of
from pymlir.dialects.linalg.canonical import size_of_output
from pymlir.dialects.memref.canonical import dim_of_reshape
from pymlir.dialects.tensor.canonical_casts import size_before_cast
from pymlir.dialects.tensor.canonical_values import size_from_producer
from pymlir.ir import AffineDim, AffineMap, Operation, Value, at_end, before, index
from pymlir.rewrite import Pass, Pattern, pattern, rewrite
from pymlir.rewrite.folding import folded
from pymlir.transforms.linalg.generics import clone_body

__all__ = ["ConvertLinalgToLoops", "patterns"]


def _subscripts(map: AffineMap, iterators: list[Value]) -> list[Value]:
    return [
        iterators[expr.position]
        if isinstance(expr, AffineDim)
        else affine.Apply(AffineMap(map.num_dims, 0, (expr,)), iterators)
        for expr in map.results
    ]


def _sizes(op: linalg.StructuredOp) -> list[int | Value]:
    sizes: dict[int, int | Value] = {}
    for loop, (value, dim) in op.loop_extents.items():
        size = shape_of(value)[dim]
        sizes[loop] = folded(memref.Dim(value, dim)) if size is None else size
    return [sizes[loop] for loop in sorted(sizes)]


def _scf_loops(nest: ExitStack, op: linalg.StructuredOp, parallel: bool) -> list[Value]:
    iterators: list[Value] = []
    every = [[as_value(0), as_value(size), as_value(1)] for size in _sizes(op)]
    for kind, run in groupby(zip(op.iterators, every, strict=True), lambda loop: loop[0]):
        bounds = [each for _, each in run]
        if parallel and kind == "parallel":
            lower, upper, step = zip(*bounds, strict=True)
            body = scf.Parallel(lower, upper, step).body.add_block([index] * len(bounds))
            with at_end(body):
                end = scf.Reduce()
            nest.enter_context(before(end))
            iterators += body.arguments
        else:
            iterators += [nest.enter_context(scf.loop(*each)) for each in bounds]
    return iterators


def _affine_loops(nest: ExitStack, sizes: list[int | Value]) -> list[Value]:
    iterators = []
    for size in sizes:
        loop = affine.For(AffineMap.constant(0), (), *composed([s0], (), [size]), 1)
        with at_end(loop.body.add_block([index])):
            end = affine.Yield()
        nest.enter_context(before(end))
        iterators.append(loop.induction_variable)
    return iterators


def _build_iteration(op: linalg.StructuredOp, iterators: list[Value], as_affine: bool) -> None:
    def load(buffer: Value, at: list[Value]) -> Value:
        same = AffineMap.identity(len(at))
        return affine.Load(buffer, at, same) if as_affine else memref.Load(buffer, at)

    maps, body = op.maps, op.payload
    values: dict[Any, Any] = {}
    for value, map, argument in zip(op.operands, maps, body.arguments, strict=True):
        is_read = is_buffer(value) and argument.has_uses
        values[argument] = load(value, _subscripts(map, iterators)) if is_read else value
    places = [_subscripts(map, iterators) for map in maps[len(op.ins) :]]
    for new, target, place in zip(clone_body(op, iterators, values), op.outs, places, strict=True):
        if as_affine:
            affine.Store(new, target, place, AffineMap.identity(len(place)))
        else:
            memref.Store(new, target, place)


def patterns(parallel: bool = False, as_affine: bool = False) -> list[Pattern]:
    """The lowering, and the canonical forms of the index computations that it leaves.

    With `parallel`, each run of parallel iterators is one `scf.parallel`. With `as_affine`, the
    loops and accesses are the affine dialect's.
    """

    @pattern
    def lower_structured_op(op: linalg.StructuredOp) -> list[Value] | None:
        if op.is_on_tensors or not op.operands:
            return None
        with ExitStack() as nest:
            sizes = _sizes(op) if as_affine else None
            # A size that varies within the affine scope cannot bound an affine loop.
            if sizes is not None and all(isinstance(n, int) or is_symbol(n) for n in sizes):
                _build_iteration(op, _affine_loops(nest, sizes), as_affine=True)
            else:
                _build_iteration(op, _scf_loops(nest, op, parallel), as_affine=False)
        return []

    of_indices = Pattern(compose_and_simplify.function, [affine.Apply])
    of_sizes = [dim_of_reshape, size_before_cast, size_from_producer, size_of_output]
    return [lower_structured_op, of_indices, *of_sizes]


class ConvertLinalgToLoops(Pass, name="convert-linalg-to-loops", thread_safe=True):
    """Lower linalg's structured ops on memrefs to loops. Those on tensors stay."""

    def run(self, root: Operation) -> None:
        rewrite(root, patterns())
