"""Bounds tests for the XeGPU accesses that no surface bounds: gathers, scatters and 1-D blocks."""

from __future__ import annotations

from pymlir.dialects import arith, gpu, vector, xegpu
from pymlir.dialects.xegpu.blocks import mixed_offsets
from pymlir.ir import MemRefType, Operation, Value, VectorType, before, i1
from pymlir.rewrite import Pass
from pymlir.transforms import indices as ix
from pymlir.transforms.indices import Index
from pymlir.transforms.memref.accesses import require_inside, sizes_of

_Step = xegpu.CreateDesc | xegpu.UpdateOffset | xegpu.CreateNdDesc | xegpu.UpdateNdOffset


class CpuCheckXeGPUBounds(Pass, name="cpu-check-xegpu-bounds"):
    """Assert that such accesses stay in their memref, where the descriptor leads back to one."""

    def run(self, root: Operation) -> None:
        for op in root.walk():
            if isinstance(op, xegpu.Load | xegpu.Store | xegpu.LoadNd | xegpu.StoreNd):
                with before(op):
                    _check(op)


def _check(op: xegpu.Load | xegpu.Store | xegpu.LoadNd | xegpu.StoreNd) -> None:
    is_store = isinstance(op, xegpu.Store | xegpu.StoreNd)
    accessed = memory = op.operands[is_store]
    steps: list[Operation] = [op]
    while isinstance(memory, _Step):
        steps.append(memory)
        memory = memory.operands[0]
    type = memory.type
    if not isinstance(type, MemRefType) or type.rank != 1:
        return
    if isinstance(op, xegpu.LoadNd | xegpu.StoreNd):
        assert isinstance(accessed.type, xegpu.TensorDesc)
        if accessed.type.rank != 1:
            return
        count, is_off = accessed.type.num_elements, []
    else:
        moved = (op.operands if is_store else op.results)[0].type
        count = moved.num_elements if isinstance(moved, VectorType) else 1
        is_off = [arith.XOrI(_own(op.mask), ix.value(1, i1))]
    first: Index = 0
    for offset in [each for step in steps for each in _offsets(step)]:
        first = ix.add(first, offset if isinstance(offset, int) else ix.as_index(_own(offset)))
    for position in dict.fromkeys([first, ix.add(first, count - 1)]):
        require_inside("index 0", position, sizes_of(memory)[0], is_off)


def _offsets(op: Operation) -> list[Index]:
    if isinstance(op, xegpu.Load | xegpu.Store | xegpu.CreateDesc | xegpu.UpdateOffset):
        return [] if op.offsets is None else [op.offsets]
    return mixed_offsets(op)


def _own(value: Value) -> Value:
    """This lane's offset or mask."""
    if not isinstance(value.type, VectorType):
        return value
    return vector.Extract.at(value, 0 if value.type.num_elements == 1 else gpu.LaneId())
