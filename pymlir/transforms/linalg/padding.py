"""Pads the operands of a structured op on tensors, so that its loops have static sizes."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from pymlir.analysis.integers import upper_bound
from pymlir.analysis.iterations import Iteration
from pymlir.dialects import arith, bufferization, linalg, tensor, ub
from pymlir.dialects._views import Mixed, static_or_none
from pymlir.dialects.affine.builders import apply, d0, d1, s0
from pymlir.dialects.linalg.base import element_of, shape_of
from pymlir.dialects.tensor.base import type_of
from pymlir.dialects.tensor.casts import cast_to
from pymlir.ir import (
    AffineDim,
    AffineExpr,
    Attribute,
    Block,
    MLIRError,
    Operation,
    Type,
    Value,
    at_end,
    before,
    index,
)
from pymlir.ods import split_mixed
from pymlir.transforms.linalg.shapes import size_of
from pymlir.transforms.linalg.tileable import (
    Box,
    StructuredTiling,
    dimension,
    part_of,
    with_operands,
)

__all__ = ["Padded", "pad", "static_bound"]

COPIES = "bufferization.materialize_in_destination", "linalg.copy", "none"
_ANY_SIZE = 2**40
"""A bound above this only reflects the width of an integer."""


class Padded(NamedTuple):
    """The op on padded operands, the pads, and the copies of its results to their destinations."""

    op: linalg.StructuredOp
    pads: Sequence[Operation]
    copies: Sequence[Operation]


def static_bound(size: Mixed) -> int | None:
    """A number that a size cannot exceed, by the loops and the minima that it comes from."""
    run = Iteration()
    bounds = upper_bound(size, _ANY_SIZE), run.system.highest(run[size])
    return min([each for each in bounds if each is not None and each <= _ANY_SIZE], default=None)


def _extents(op: linalg.StructuredOp, loop: int) -> list[tuple[Value, int]]:
    pairs = zip(op.operands, op.maps, strict=True)
    return [
        (v, dim) for v, map in pairs for dim, e in enumerate(map.results) if e is AffineDim(loop)
    ]


def _bound_of(value: Value, dim: int) -> int | None:
    while isinstance(value.op, linalg.StructuredOp):
        value = value.op.outs[value.number]
    with at_end(scratch := Block()):
        size = dimension(value, dim)
        bound = static_bound(size_of(value, dim) if isinstance(value, tensor.Empty) else size)
    scratch.erase()
    return bound


def _padded_size(op: linalg.StructuredOp, loop: int, multiple: int) -> Mixed:
    if not (extents := _extents(op, loop)) or multiple < 1:
        raise op.error(f"cannot pad loop {loop} to a multiple of {multiple}")
    bounds = [bound for each in extents if (bound := _bound_of(*each)) is not None]
    if not bounds and multiple == 1:
        raise op.error(f"has no static bound for loop {loop} to be padded to")
    size = min(bounds) if bounds else dimension(*extents[0])
    return apply(s0.ceildiv(multiple) * multiple, (), [size])


def _needed(op: linalg.StructuredOp, expr: AffineExpr, padded: Mapping[int, Mixed]) -> Mixed | None:
    """The size that a subscript needs; None if it has no padded loop."""
    loops = [each.position for each in expr.walk() if isinstance(each, AffineDim)]
    if padded.keys().isdisjoint(loops):
        return None
    if isinstance(expr, AffineDim):
        return padded[expr.position]
    lasts: list[Mixed] = [0] * len(op.iterators)
    for loop in loops:
        size = padded[loop] if loop in padded else dimension(*_extents(op, loop)[0])
        lasts[loop] = apply(s0 - 1, (), [size])
    return apply(expr + 1, lasts)


def _scalar(filler: Attribute | None, element: Type) -> Value:
    if filler is None:
        return arith.Constant(0, element)
    if filler is not ub.POISON and getattr(filler, "type", None) is not element:
        raise MLIRError(f"expected a padding value of type '{element}', not {filler}")
    return ub.Poison(type=element) if filler is ub.POISON else arith.Constant(filler)


def pad_to(
    value: Value, sizes: Sequence[Mixed | None], scalar: Value, nofold: bool = False
) -> tensor.Pad:
    """Pad at the high end. A size of None stays."""
    shape, high = list(shape_of(value)), list[Mixed]([0] * len(sizes))
    for dim, size in enumerate(sizes):
        if size is not None:
            shape[dim] = static_or_none(size)
            high[dim] = apply(d0 - d1, [size, dimension(value, dim)])
    (values, static), type = split_mixed(high), type_of(value).with_(shape=tuple(shape))
    padded = tensor.Pad(value, [], values, [0] * len(shape), static, nofold, type=type)
    with at_end(padded.body.add_block([index] * len(shape))):
        tensor.Yield(scalar)
    return padded


def _copy(kind: str, value: Value, out: Value) -> Operation:
    if kind == "linalg.copy":
        return linalg.Copy([value], [out])
    return bufferization.MaterializeInDestination(value, out, result_types=[out.type])


def pad(
    op: linalg.StructuredOp,
    multiples: Mapping[int, int],
    fillers: Sequence[Attribute] = (),
    nofold: Collection[int] = (),
    copy_back: str = COPIES[0],
) -> Padded:
    """Pad each loop in `multiples` to its static bound, or else its size, rounded up to that.

    `fillers` has each operand's padding, by default 0. The caller sees to it that this does not
    change a reduction. The operands in `nofold` get a pad even where they need none.
    """
    written = [each.positions for each in op.maps[len(op.ins) :]]
    if not op.results or None in written or copy_back not in COPIES:
        raise op.error(f"must be on tensors to be padded, and copied back by one of {COPIES}")
    operands, pads = list(op.operands), list[Operation]()
    with before(op):
        loops = {loop: _padded_size(op, loop, multiple) for loop, multiple in multiples.items()}
        for number, (value, map) in enumerate(zip(op.operands, op.maps, strict=True)):
            pairs = zip([_needed(op, e, loops) for e in map.results], shape_of(value), strict=True)
            sizes = [None if isinstance(n, int) and n <= (has or -1) else n for n, has in pairs]
            if sizes and (number in nofold or any(each is not None for each in sizes)):
                scalar = _scalar(dict(enumerate(fillers)).get(number), element_of(value))
                pads.append(padded := pad_to(value, sizes, scalar, number in nofold))
                operands[number] = padded
        domain = StructuredTiling(op).domain()
        twin = with_operands(op, operands, operands[len(op.ins) :])
        results = [
            cast_to(part_of(value, Box.whole([domain[loop] for loop in order or ()])), out.type)
            for value, order, out in zip(twin.results, written, op.outs, strict=True)
        ]
        pairs_back = zip(results, op.outs, strict=True) if copy_back != "none" else ()
        copies = [_copy(copy_back, *pair) for pair in pairs_back]
    op.replace_with([each.results[0] for each in copies] or results)
    return Padded(twin, pads, copies)
