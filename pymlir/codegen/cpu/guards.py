"""Bounds checks that are cheap enough to leave on: one for a whole gang's access.

They are for kernels whose memrefs all have one dimension and no layout, as OpenCL C's do.
"""

from __future__ import annotations

from functools import cache

from pymlir.codegen.cpu.building import add, value_of
from pymlir.codegen.cpu.group import Group
from pymlir.codegen.cpu.rows import TRANSPOSE
from pymlir.dialects import arith, cf, func, memref, vector
from pymlir.ir import MemRefType, Value, VectorType, after, before, constant_int, i1, index

GUARDED = "cpu.guarded"
"""The attribute by which a kernel asks for them."""
_MESSAGE = "this access is out of bounds"


def guard_accesses(group: Group) -> None:
    @cache
    def limit(buffer: Value, width: int) -> Value:
        """The first subscript at which so many elements do not fit."""
        assert isinstance(buffer.type, MemRefType)
        with group.prologue() if buffer.op is None else after(buffer.op):
            if buffer.type.is_static:
                return value_of(max(buffer.type.num_elements - width + 1, 0))
            size: Value = memref.Dim(buffer, value_of(0))
            return arith.MaxSI(value_of(add(size, 1 - width)), value_of(0))

    def stretch(buffer: Value, first: Value, width: int = 1) -> None:
        end = limit(buffer, width)
        subscript, known_end = constant_int(first), constant_int(end)
        if subscript is None or known_end is None or not 0 <= subscript < known_end:
            cf.Assert(arith.CmpI("ult", first, end), _MESSAGE)

    def scattered(buffer: Value, subscripts: Value, mask: Value | None = None) -> None:
        inside: Value = arith.CmpI("ult", subscripts, splat(limit(buffer, 1)))
        if mask is not None:
            inside = arith.Select(mask, inside, arith.Constant(1, VectorType([group.lanes], i1)))
        cf.Assert(vector.Reduction("and", inside), _MESSAGE)

    def splat(scalar: Value) -> Value:
        return vector.Broadcast(scalar, type=VectorType([group.lanes], index))

    for op in list(group.ops()):
        with before(op):
            match op:
                case memref.Load() | memref.Store() | memref.AtomicRMW():
                    stretch(op.memref, op.indices[0])
                case memref.GenericAtomicRMW():
                    stretch(op.operands[0], op.operands[1])
                case vector.Load() | vector.Store():
                    moved = op.value.type if isinstance(op, vector.Store) else op.type
                    assert isinstance(moved, VectorType)
                    stretch(op.base, op.operands[-1], moved.num_elements)
                case vector.MaskedLoad() | vector.MaskedStore():
                    first = splat(op.operands[1])
                    scattered(op.base, arith.AddI(first, vector.Step(type=first.type)), op.mask)
                case vector.Gather():
                    scattered(op.base, op.indices)
                case vector.Scatter():
                    scattered(op.base, op.indices, op.mask)
                case func.Call() if op.callee.startswith(TRANSPOSE):
                    buffer, starts, count, _ = op.operands
                    scattered(buffer, starts)
                    scattered(buffer, arith.AddI(starts, splat(value_of(add(count, -1)))))
