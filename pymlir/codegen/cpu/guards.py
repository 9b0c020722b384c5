"""Bounds checks that are cheap enough to leave on: one for a whole gang's access.

They are for kernels whose memrefs all have one dimension and no layout, as OpenCL C's do.
"""

from __future__ import annotations

from pymlir.codegen.cpu.building import lanes_off
from pymlir.codegen.cpu.group import Group
from pymlir.codegen.cpu.rows import TRANSPOSE
from pymlir.dialects import arith, cf, func, math, memref, vector
from pymlir.ir import (
    Block,
    InsertionPoint,
    MemRefType,
    Operation,
    Value,
    VectorType,
    after,
    at_start,
    before,
    constant_int,
    i1,
    index,
)
from pymlir.transforms import indices as ix

_MESSAGE = "this access is out of bounds"


def guard_accesses(group: Group) -> None:
    guards = _Guards(group)
    for op in list(group.ops()):
        with before(op):
            guards.build(op)


def _after_definition(value: Value) -> InsertionPoint:
    assert value.block is not None
    return at_start(value.block) if value.op is None else after(value.op)


class _Guards:
    def __init__(self, group: Group) -> None:
        self._lanes = group.lanes
        self._limits: dict[tuple[Value, int | Value], Value] = {}
        self._spans: dict[Value, tuple[Value, Value]] = {}
        self._done: set[tuple[Block | None, tuple[object, ...]]] = set()

    def build(self, op: Operation) -> None:
        match op:
            case memref.Load() | memref.Store() | memref.AtomicRMW() | memref.GenericAtomicRMW():
                if self._is_new(op, op.memref, op.indices[0], 1):
                    self._stretch(op.memref, op.indices[0], 1)
            case vector.Load() | vector.Store():
                moved = op.value.type if isinstance(op, vector.Store) else op.type
                assert isinstance(moved, VectorType)
                if self._is_new(op, op.base, op.indices[0], moved.num_elements):
                    self._stretch(op.base, op.indices[0], moved.num_elements)
            case vector.MaskedLoad() | vector.MaskedStore():
                if self._is_new(op, op.base, op.indices[0], op.mask):
                    first = arith.AddI(op.indices[0], self._span(op.mask)[0])
                    self._stretch(op.base, first, op.mask)
            case vector.Gather() | vector.Scatter():
                mask = None if isinstance(op.mask, arith.Constant) else op.mask
                if self._is_new(op, op.base, op.indices, mask):
                    self._scattered(op.base, op.indices, mask)
            case func.Call() if op.callee.startswith(TRANSPOSE):
                buffer, starts, count, _ = op.operands
                lasts = arith.AddI(starts, self._splat(ix.value(ix.add(count, -1))))
                self._scattered(buffer, arith.MaxUI(starts, lasts), None)

    def _is_new(self, op: Operation, *access: object) -> bool:
        """Whether no check of the same access has run before `op`."""
        if any((each.block, access) in self._done for each in (op, *op.ancestors())):
            return False
        self._done.add((op.block, access))
        return True

    def _limit(self, buffer: Value, width: int | Value) -> Value:
        """The first subscript at which so many elements do not fit, or those that a mask spans."""
        assert isinstance(buffer.type, MemRefType)
        if (buffer, width) in self._limits:
            return self._limits[buffer, width]
        if isinstance(width, Value):
            size, reach = self._limit(buffer, 1), self._span(width)[1]
            with _after_definition(reach):
                limit: Value = arith.MaxSI(arith.SubI(size, reach), ix.value(0))
        else:
            with _after_definition(buffer):
                if buffer.type.is_static:
                    limit = ix.value(max(buffer.type.num_elements - width + 1, 0))
                else:
                    limit = memref.Dim(buffer, zero := ix.value(0))
                    if width > 1:
                        limit = arith.MaxSI(ix.value(ix.add(limit, 1 - width)), zero)
        self._limits[buffer, width] = limit
        return limit

    def _span(self, mask: Value) -> tuple[Value, Value]:
        """The first lane that is on, and how much further the last is. Some lane is on."""
        if mask not in self._spans:
            with _after_definition(mask):
                below, above = lanes_off(mask, math.CtTz), lanes_off(mask, math.CtLz)
                reach = arith.SubI(ix.value(self._lanes - 1), arith.AddI(below, above))
            self._spans[mask] = below, reach
        return self._spans[mask]

    def _stretch(self, buffer: Value, first: Value, width: int | Value) -> None:
        limit = self._limit(buffer, width)
        subscript, end = constant_int(first), constant_int(limit)
        if subscript is None or end is None or not 0 <= subscript < end:
            cf.Assert(arith.CmpI("ult", first, limit), _MESSAGE)

    def _scattered(self, buffer: Value, subscripts: Value, mask: Value | None) -> None:
        inside: Value = arith.CmpI("ult", subscripts, self._splat(self._limit(buffer, 1)))
        if mask is not None:
            inside = arith.Select(mask, inside, arith.Constant(1, VectorType([self._lanes], i1)))
        cf.Assert(vector.Reduction("and", inside), _MESSAGE)

    def _splat(self, scalar: Value) -> Value:
        return vector.Broadcast(scalar, type=VectorType([self._lanes], index))
