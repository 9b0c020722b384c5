"""The bound on unrolling, past which a lowering would seem to hang."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import product
from math import prod

from pymlir.ir import MLIRError

MAX_PARTS = 2**14


def unrolled_positions(shape: Sequence[int]) -> Iterator[tuple[int, ...]]:
    """Each position in `shape`, for a lowering that builds ops for each."""
    if prod(shape) > MAX_PARTS:
        raise MLIRError(f"cannot unroll this op into {prod(shape)} parts; the most is {MAX_PARTS}")
    return product(*map(range, shape))
