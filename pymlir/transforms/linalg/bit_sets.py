"""Sets of numbers as trees of bits, so that a thread can visit its few among many, in order.

A level is a tensor with a row of words for each set. In the first, a bit stands for a number; in
each other, for a word of the level before that is not zero.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from pymlir.dialects import arith, linalg, math, scf, tensor
from pymlir.dialects.tensor.base import type_of
from pymlir.ir import Value, i32
from pymlir.transforms import indices as ix
from pymlir.transforms.indices import Index
from pymlir.transforms.linalg import builders, shapes

_BITS = 32
Visit = Callable[[Value, Sequence[Value]], Sequence[Value]]
"""From a member and the carried values to the next of those."""


def partition(labels: Value, count: int) -> list[Value]:
    """The levels of `count` sets: each has the positions at which an i32 vector has its number."""

    def is_own(label: Value) -> Value:
        return arith.CmpI("eq", label, arith.IndexCast(linalg.Index(0), type=i32))

    levels = [_packed(labels, count, -1, is_own)]
    while type_of(levels[-1]).static_shape[1] > _BITS:
        levels.append(
            _packed(levels[-1], count, 0, lambda e: arith.CmpI("ne", e, ix.value(0, i32)))
        )
    return levels


def _packed(source: Value, count: int, filler: int, test: Callable[[Value], Value]) -> Value:
    """A bit for each set, and each element of the source's last dimension."""
    *sets, size = type_of(source).static_shape
    words, none = -(-size // _BITS), [0] * len(sets)
    source = shapes.pad(source, ix.value(filler, i32), [*none, 0], [*none, -size % _BITS])
    source = shapes.reshape(source, [*sets, words, _BITS])

    def add(element: Value, word: Value) -> list[Value]:
        bit = arith.ShLI(ix.value(1, i32), arith.IndexCast(linalg.Index(2), type=i32))
        return [arith.OrI(word, arith.Select(test(element), bit, ix.value(0, i32)))]

    start = shapes.filled([count, words], ix.value(0, i32))
    return builders.reduction(3, [(source, [*none, 1, 2])], [start], add)[0]


def for_members(
    levels: Sequence[Value], number: Value, carried: Sequence[Value], visit: Visit
) -> Sequence[Value]:
    """A loop over the members of one set, from the least."""

    def descend(depth: int, position: Index, carried: Sequence[Value]) -> Sequence[Value]:
        if not depth:
            return visit(ix.value(position), carried)

        def step(_: Value, left: Value, *inner: Value) -> list[Value]:
            below = ix.dot([position], [_BITS], ix.as_index(math.CtTz(left)))
            rest = arith.AndI(left, arith.SubI(left, ix.value(1, i32)))
            return [rest, *descend(depth - 1, below, inner)]

        word = tensor.Extract(levels[depth - 1], [number, ix.value(position)])
        return scf.for_(0, ix.as_index(math.CtPop(word)), 1, [word, *carried], step)[1:]

    words = type_of(levels[-1]).static_shape[1]
    return scf.for_(0, words, 1, carried, lambda n, *inner: descend(len(levels), n, inner))
