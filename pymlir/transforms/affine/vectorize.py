"""Runs the iterations of an innermost affine loop in the lanes of vectors."""

from __future__ import annotations

from pymlir.analysis.dependences import Dependences
from pymlir.dialects import affine, ub, vector
from pymlir.dialects.affine.builders import d0
from pymlir.dialects.affine.composition import Applied
from pymlir.dialects.affine.flattening import linear_terms
from pymlir.dialects.memref.base import ranked
from pymlir.ir import (
    AffineMap,
    FloatType,
    IntegerType,
    MLIRError,
    Operation,
    Value,
    VectorType,
    at_start,
    before,
    i1,
    insert,
)
from pymlir.ods import Elementwise, Op
from pymlir.rewrite import option
from pymlir.transforms.affine.loops import combine, trips_divisor
from pymlir.transforms.affine.slices import Element, subscripts
from pymlir.transforms.loops import Reordering

__all__ = ["AffineSuperVectorize", "vectorize"]


def _walked_dim(op: Element, loop: affine.For) -> int | None:
    """The one subscript that goes up by 1 in each iteration, if no other changes."""
    variable, parts = loop.induction_variable, subscripts(op)
    moving = [dim for dim, each in enumerate(parts) if any(map(loop.contains, each.inputs))]
    if len(moving) != 1 or loop.contains(op.memref):
        return None
    part = parts[moving[0]]
    terms = linear_terms(part.map.results[0]) or {}
    inner = {v: n for t, n in terms.items() if (v := part.input_for(t)) and loop.contains(v)}
    return moving[0] if inner == {variable: 1} else None


def _has_lanes(op: Operation, loop: affine.For) -> bool:
    if isinstance(op, affine.Apply):
        return all(isinstance(user, Element | affine.Apply) for user in op.users)
    if isinstance(op, Element):
        is_invariant = isinstance(op, affine.Load) and not any(map(loop.contains, op.operands))
        is_scalar = isinstance(ranked(op.memref).element, IntegerType | FloatType)
        return is_scalar and (is_invariant or _walked_dim(op, loop) is not None)
    types = *op.operand_types, *op.result_types
    is_safe = isinstance(op, Op) and op.has(Elementwise) and op.is_speculatable()
    return op.is_constant or (
        is_safe and all(isinstance(t, IntegerType | FloatType) for t in types)
    )


def vectorize(loop: affine.For, lanes: int, dependences: Dependences | None = None) -> bool:
    """Gives whether the loop now steps by vectors. The last one is masked if it may be short."""
    *ops, _ = loop.body.entry.ops
    if loop.results or loop.step != 1 or not all(_has_lanes(op, loop) for op in ops):
        return False
    if (dependences or Dependences()).is_carried_by(loop):
        return False
    mask, wide = None, dict[Value, Value]()
    if trips_divisor(loop) % lanes:
        with at_start(loop.body.entry, loop.site):
            here = Applied.of([d0], [loop.induction_variable], ())
            left = affine.Min(*combine(loop.upper_bound, here, lambda end, at: end - at))
            mask = vector.CreateMask([left], type=VectorType([lanes], i1))

    def widened(value: Value) -> Value:
        return wide.get(value) or vector.Broadcast(value, type=VectorType([lanes], value.type))

    replaced = []
    for op in ops:
        with before(op):
            if isinstance(op, Element) and (dim := _walked_dim(op, loop)) is not None:
                at = [affine.Apply(*each) for each in subscripts(op)]
                map, element = AffineMap.projection(len(at), [dim]), ranked(op.memref).element
                if isinstance(op, affine.Store):
                    vector.TransferWrite(widened(op.value), op.memref, at, map, mask, [not mask])
                else:
                    padding, type = ub.Poison(type=element), VectorType([lanes], element)
                    wide[op] = vector.TransferRead(
                        op.memref, at, map, padding, mask, [not mask], type=type
                    )
            elif any(each in wide for each in op.operands):
                types = [VectorType([lanes], each) for each in op.result_types]
                twin = op.create(
                    [widened(v) for v in op.operands], types, op.attributes, site=op.site
                )
                wide.update(zip(op.results, insert(twin).results, strict=True))
            else:
                continue
        replaced.append(op)
    for op in reversed(replaced):
        op.erase()
    loop.step = lanes
    return True


class AffineSuperVectorize(Reordering, name="affine-super-vectorize"):
    """Vectorize the innermost affine loops that are parallel and walk their buffers by 1."""

    anchor = "func.func"
    virtual_vector_size: tuple[int, ...] = option(default=(), help="the last is the lanes")
    test_fastest_varying: tuple[int, ...] = option(default=(), help="no effect: any dimension")
    vectorize_reductions: bool = option(default=False, help="no effect: such loops stay scalar")

    def run(self, root: Operation) -> None:
        if min(self.virtual_vector_size, default=1) < 1:
            raise MLIRError("each size of a vector must be positive")
        for loop in root.walk(affine.For) if self.virtual_vector_size else ():
            vectorize(loop, self.virtual_vector_size[-1], self.dependences())
