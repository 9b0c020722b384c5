"""Lowers structured ops on memrefs to loops, loads and stores."""

from __future__ import annotations

from contextlib import ExitStack
from itertools import groupby
from typing import Any

from pymlir.dialects import affine, linalg, memref, scf
from pymlir.dialects._views import as_value
from pymlir.dialects.affine.canonical import compose_and_simplify
from pymlir.dialects.linalg.base import is_buffer, shape_of
from pymlir.dialects.linalg.canonical import size_of_output
from pymlir.dialects.memref.canonical import dim_of_reshape
from pymlir.dialects.tensor.canonical_casts import size_before_cast
from pymlir.dialects.tensor.canonical_values import size_from_producer
from pymlir.ir import AffineDim, AffineMap, Operation, Value, at_end, before, index, insert
from pymlir.rewrite import Pass, Pattern, pattern, rewrite
from pymlir.rewrite.folding import folded

__all__ = ["ConvertLinalgToLoops", "patterns"]


def _subscripts(map: AffineMap, iterators: list[Value]) -> list[Value]:
    return [
        iterators[expr.position]
        if isinstance(expr, AffineDim)
        else affine.Apply(AffineMap(map.num_dims, 0, (expr,)), iterators)
        for expr in map.results
    ]


def _bounds(op: linalg.StructuredOp) -> list[list[Value]]:
    sizes: dict[int, int | Value] = {}
    for loop, (value, dim) in op.loop_extents.items():
        size = shape_of(value)[dim]
        sizes[loop] = folded(memref.Dim(value, dim)) if size is None else size
    return [[as_value(0), as_value(sizes[loop]), as_value(1)] for loop in sorted(sizes)]


def _build_iteration(op: linalg.StructuredOp, iterators: list[Value]) -> None:
    maps, body = op.maps, op.payload
    values: dict[Any, Any] = {}
    for value, map, argument in zip(op.operands, maps, body.arguments, strict=True):
        is_read = is_buffer(value) and argument.has_uses
        values[argument] = memref.Load(value, _subscripts(map, iterators)) if is_read else value
    places = [_subscripts(map, iterators) for map in maps[len(op.ins) :]]
    for inner in body.ops[:-1]:
        if isinstance(inner, linalg.Index):
            values[inner] = iterators[inner.dim]
        else:
            insert(inner.clone(values))
    for new, target, place in zip(body.terminator.operands, op.outs, places, strict=True):
        memref.Store(values.get(new, new), target, place)


def patterns(parallel: bool = False) -> list[Pattern]:
    """The lowering, and the canonical forms of the index computations that it leaves.

    With `parallel`, each run of parallel iterators is one `scf.parallel`.
    """

    @pattern
    def lower_structured_op(op: linalg.StructuredOp) -> list[Value] | None:
        if op.is_on_tensors or not op.operands:
            return None
        iterators: list[Value] = []
        loops = zip(op.iterators, _bounds(op), strict=True)
        with ExitStack() as nest:
            for kind, run in groupby(loops, lambda loop: loop[0]):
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
            _build_iteration(op, iterators)
        return []

    of_indices = Pattern(compose_and_simplify.function, [affine.Apply])
    of_sizes = [dim_of_reshape, size_before_cast, size_from_producer, size_of_output]
    return [lower_structured_op, of_indices, *of_sizes]


class ConvertLinalgToLoops(Pass, name="convert-linalg-to-loops"):
    """Lower linalg's structured ops on memrefs to loops. Those on tensors stay."""

    def run(self, root: Operation) -> None:
        rewrite(root, patterns())
