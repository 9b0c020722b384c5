"""Lowers structured ops on memrefs to `scf.for` loops, loads and stores."""

from __future__ import annotations

from contextlib import ExitStack
from typing import Any

from pymlir.dialects import affine, linalg, memref, scf, tensor
from pymlir.dialects._views import as_value
from pymlir.dialects.linalg.base import is_buffer, shape_of
from pymlir.ir import AffineDim, AffineMap, Operation, Value, insert
from pymlir.rewrite import Pass, Pattern, pattern, rewrite
from pymlir.rewrite.folding import folded
from pymlir.rewrite.patterns import canonical_patterns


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


@pattern
def lower_structured_op(op: linalg.StructuredOp) -> list[Value] | None:
    if op.is_on_tensors:
        return None
    maps, body = op.maps, op.payload
    with ExitStack() as nest:
        iterators = [nest.enter_context(scf.loop(*bounds)) for bounds in _bounds(op)]
        values: dict[Any, Any] = {}
        for value, map, argument in zip(op.operands, maps, body.arguments, strict=True):
            if argument.has_uses:
                is_read = is_buffer(value)
                values[argument] = (
                    memref.Load(value, _subscripts(map, iterators)) if is_read else value
                )
        places = [_subscripts(map, iterators) for map in maps[len(op.ins) :]]
        for inner in body.ops[:-1]:
            if isinstance(inner, linalg.Index):
                values[inner] = iterators[inner.dim]
            else:
                insert(inner.clone(values))
        for new, target, place in zip(body.terminator.operands, op.outs, places, strict=True):
            memref.Store(values.get(new, new), target, place)
    return []


def patterns() -> list[Pattern]:
    """The lowering, and the canonical forms of the index computations that it leaves."""
    tidied = {affine.Apply, memref.Dim, tensor.Dim}
    return [lower_structured_op, *[p for p in canonical_patterns() if tidied & set(p.roots)]]


class ConvertLinalgToLoops(Pass, name="convert-linalg-to-loops"):
    """Lower linalg's structured ops on memrefs to loops. Those on tensors stay."""

    def run(self, root: Operation) -> None:
        rewrite(root, patterns())
