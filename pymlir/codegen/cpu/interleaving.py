"""A gang's accesses at a small stride, as one contiguous access and shuffles.

Each lane has `parts` neighbouring elements, and the next lane's start `stride` further on.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from pymlir.dialects import arith, vector
from pymlir.ir import Type, Value, VectorType, i1

MOST_STRIDE = 4
"""With more, and a single element in each lane, a gather is as fast."""


class Interleaving(NamedTuple):
    width: int
    stride: int = 1
    parts: int = 1

    @property
    def _length(self) -> int:
        return (self.width - 1) * self.stride + self.parts

    def _merged(self, values: Sequence[Value], gap: Value) -> Value:
        """In the order of memory, with the first lane of `gap` between the lanes' elements."""
        if self.stride == 1:
            return values[0]
        whole = gap
        for part in values:
            whole = vector.Shuffle(whole, part, range(_length_of(whole) + self.width))
        places = [divmod(at, self.stride) for at in range(self._length)]
        order = [(at + 1) * self.width + lane if at < self.parts else 0 for lane, at in places]
        return vector.Shuffle(whole, whole, order)

    def _mask(self, mask: Value | None) -> Value:
        on, off = (arith.Constant(each, VectorType([self.width], i1)) for each in (1, 0))
        return self._merged([mask or on] * self.parts, off)

    def load(self, buffer: Value, first: Value, part: int, type: Type, mask: Value | None) -> Value:
        """One element of each lane. Each part loads the whole, which LLVM then does once."""
        wide = VectorType([self._length], type)
        whole: Value
        if mask is None:
            whole = vector.Load(buffer, [first], type=wide)
        else:
            whole = vector.MaskedLoad(
                buffer, [first], self._mask(mask), arith.Constant(0, wide), type=wide
            )
        lanes = range(part, self._length, self.stride)
        return whole if self.stride == 1 else vector.Shuffle(whole, whole, lanes)

    def store(
        self, buffer: Value, first: Value, values: Sequence[Value], mask: Value | None
    ) -> None:
        whole = self._merged(values, values[0])
        if mask is None and self.parts == self.stride:
            vector.Store(whole, buffer, [first])
        else:
            vector.MaskedStore(buffer, [first], self._mask(mask), whole)


def _length_of(value: Value) -> int:
    assert isinstance(value.type, VectorType)
    return value.type.num_elements
