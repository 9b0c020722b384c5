"""A tile of a surface as an offset and a mask for each element."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import NamedTuple

from pymlir.dialects import arith, memref, vector
from pymlir.ir import MemRefType, Value, VectorType, element_type, i1, index
from pymlir.transforms import indices as ix
from pymlir.transforms.indices import Index
from pymlir.transforms.memref.metadata import strided_metadata
from pymlir.transforms.vector.building import spread


def reshaped(value: Value, *shape: int) -> Value:
    type = VectorType(shape, element_type(value.type))
    return value if value.type is type else vector.ShapeCast(value, type=type)


class Surface(NamedTuple):
    """A memref or an address, with its sizes and strides."""

    source: Value
    sizes: Sequence[Index]
    strides: Sequence[Index]

    @staticmethod
    def of(buffer: Value) -> Surface:
        return Surface(buffer, *strided_metadata(buffer)[1:])

    def flat(self) -> Value:
        """What `xegpu.load` and `xegpu.store` take."""
        if not isinstance(self.source.type, MemRefType):
            return self.source
        count = ix.multiply(self.sizes[0], self.strides[0]) if self.sizes else 1
        return memref.reinterpret(self.source, strided_metadata(self.source)[0], [count], [1])

    def elements(
        self,
        starts: Sequence[Index],
        shape: Sequence[int],
        axes: Sequence[int | None],
        bounded: Collection[int] = (),
    ) -> tuple[Value, Value]:
        """Of a tile whose dimension `n` walks `axes[n]`. The `bounded` ones may overhang."""
        type = VectorType(shape, index)
        offsets = spread(ix.value(ix.dot(starts, self.strides)), type)
        mask: Value = arith.Constant(1, VectorType(shape, i1))
        for dim, axis in enumerate(axes):
            if axis is None:
                continue
            upright = [size if each == dim else 1 for each, size in enumerate(shape)]
            steps = spread(
                reshaped(vector.Step(type=VectorType([shape[dim]], index)), *upright), type
            )
            stride, start, size = [
                spread(ix.value(e[axis]), type) for e in (self.strides, starts, self.sizes)
            ]
            offsets = arith.AddI(offsets, arith.MulI(steps, stride))
            if dim in bounded:
                mask = arith.AndI(mask, arith.CmpI("ult", arith.AddI(start, steps), size))
        return offsets, mask
