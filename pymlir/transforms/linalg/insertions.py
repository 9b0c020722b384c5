"""Pads and concatenations as elementwise ops, which can fuse where each piece would be a kernel."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from pymlir.dialects import arith, linalg, tensor
from pymlir.dialects.tensor.base import type_of
from pymlir.ir import AffineDim, AffineExpr, Operation, Value, before
from pymlir.rewrite import Pass
from pymlir.transforms import indices as ix
from pymlir.transforms.linalg import builders, generics, shapes

__all__ = ["InsertionsToSelects"]

_MOST_PIECES = 4
_FEW, _CACHED = 64, 2**20
"""So few elements are likely sizes, which stay on the host; so many cost little to read twice."""


class _Side(NamedTuple):
    """Where a piece lies along one dimension."""

    offset: int
    size: int
    step: int
    whole: int

    def subscript(self, dim: int) -> AffineExpr:
        """Outside the piece it wraps around, which keeps a row's elements in runs."""
        if self.size == self.whole:
            return AffineDim(dim)
        return (AffineDim(dim) + -self.offset % (self.size * self.step)) // self.step % self.size

    def tests(self, dim: int) -> list[Value]:
        at, end = linalg.Index(dim), self.offset + self.size * self.step
        found = [ix.compare("uge", at, self.offset)] if self.offset else []
        found += [ix.compare("ult", at, end)] if end < self.whole else []
        if self.step > 1:
            found.append(ix.compare("eq", ix.remainder(at, self.step), self.offset % self.step))
        return found


def _sides(op: tensor.InsertSlice) -> list[_Side]:
    """Empty unless all is static, and the piece is a proper part."""
    whole, piece = type_of(op), type_of(op.source)
    offsets, steps = ix.integers(op.mixed_offsets), ix.integers(op.mixed_strides)
    if not (offsets and steps and whole.is_static and piece.is_static and min(steps) > 0):
        return []
    if piece.rank != whole.rank or not 0 < piece.num_elements < whole.num_elements:
        return []
    return list(map(_Side, offsets, piece.static_shape, steps, whole.static_shape))


def _chain(last: tensor.InsertSlice) -> list[tensor.InsertSlice]:
    """The insertions that lead to this one, from the first."""
    found = [last]
    while isinstance(dest := found[-1].dest, tensor.InsertSlice) and dest.has_one_use:
        found.append(dest)
    return found[::-1]


def _ends_a_reduction(value: Value) -> bool:
    """Such a kernel can write its piece in place, and no other can compute it in passing."""
    makers = [value.op, *[each.op for each in getattr(value.op, "ins", ())]]
    return any(
        isinstance(op, linalg.StructuredOp) and not generics.is_parallel(op) for op in makers
    )


def _pays(chain: Sequence[tensor.InsertSlice]) -> bool:
    """Every piece is read for every element of the whole."""
    if len(chain) > _MOST_PIECES or not all(map(_sides, chain)):
        return False
    whole, sizes = type_of(chain[0]).num_elements, [type_of(e.source).num_elements for e in chain]
    if whole <= _FEW or (chain[1:] and any(_ends_a_reduction(each.source) for each in chain)):
        return False
    # What is read again within a row, or between a piece's steps, is still in the cache.
    is_near = all(s.size * s.step + 4 > s.whole for each in chain for s in _sides(each)[:-1])
    return is_near or whole <= _CACHED or 4 * max(sizes) >= 3 * whole


def _selected(chain: Sequence[tensor.InsertSlice], filler: Value | None) -> Value:
    def element(*pieces: Value) -> list[Value]:
        found = filler
        for op, piece in zip(chain, pieces, strict=True):
            tests = [test for dim, side in enumerate(_sides(op)) for test in side.tests(dim)]
            found = piece if found is None else arith.Select(ix.all_of(tests), piece, found)
        assert found is not None
        return [found]

    inputs = [(op.source, [s.subscript(n) for n, s in enumerate(_sides(op))]) for op in chain]
    return builders.parallel(type_of(chain[0]).static_shape, inputs, element)[0]


class InsertionsToSelects(Pass, name="linalg-insertions-to-selects"):
    """Make one elementwise op of a few static slices that go into an empty or filled tensor."""

    def run(self, root: Operation) -> None:
        for last in list(root.walk(tensor.InsertSlice)):
            if last.has_one_use and isinstance(user := last.users[0], tensor.InsertSlice):
                if user.dest is last:
                    continue
            if not _pays(chain := _chain(last)):
                continue
            with before(last):
                filler = shapes.uniform_element(start := chain[0].dest)
                if filler is None and not (isinstance(start, tensor.Empty) and chain[1:]):
                    continue
                last.replace_with(_selected(chain, filler))
            for op in reversed([start.op, *chain[:-1]]):
                if op is not None and op.is_unused:
                    op.erase()
