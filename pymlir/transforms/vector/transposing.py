"""Transposing a square of vectors in registers."""

from __future__ import annotations

from collections.abc import Sequence

from pymlir.dialects import vector
from pymlir.ir import Value

SIDE = 8


def transposed(rows: Sequence[Value]) -> Sequence[Value]:
    """Eight by eight, in shuffles that are one instruction each with 256-bit vectors."""

    def mix(first: Value, second: Value, low: Sequence[int], shift: int) -> list[Value]:
        return [vector.Shuffle(first, second, [n + by for n in low]) for by in (0, shift)]

    pairs = [
        v for n in (0, 2, 4, 6) for v in mix(rows[n], rows[n + 1], (0, 8, 1, 9, 4, 12, 5, 13), 2)
    ]
    fours = [
        v for n in (0, 1, 4, 5) for v in mix(pairs[n], pairs[n + 2], (0, 1, 8, 9, 4, 5, 12, 13), 2)
    ]
    columns = [mix(fours[n], fours[n + 4], (0, 1, 2, 3, 8, 9, 10, 11), 4) for n in range(4)]
    return [each[half] for half in (0, 1) for each in columns]
