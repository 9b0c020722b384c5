"""Raising `scf.for`, loads and stores to the affine dialect, where bounds and subscripts allow."""

from __future__ import annotations

import operator

from pymlir.dialects import affine, arith, gpu, memref, scf
from pymlir.ir import (
    AffineConstant,
    AffineDim,
    AffineExpr,
    AffineMap,
    AffineSymbol,
    Block,
    Operation,
    Value,
    after,
    at_start,
    before,
    bit_width,
    constant_int,
    index,
)
from pymlir.ods.effects import is_trivially_dead

_OPERATORS = {arith.AddI: operator.add, arith.SubI: operator.sub, arith.MulI: operator.mul}
_MAX_OPS = 64
"""How many ops one subscript may be made of."""


class _NotAffine(Exception):
    pass


def _is_counter(value: Value) -> bool:
    loop = value.block.parent_op if value.block is not None else None
    return isinstance(loop, affine.For) and value is loop.induction_variable


class _Reader:
    """Reads an integer as a function of affine loops' counters and of the kernel's own values."""

    def __init__(self, entry: Block) -> None:
        self.entry = entry
        self.dims: list[Value] = []
        self.symbols: list[Value] = []
        self.budget = _MAX_OPS

    def expression(self, value: Value) -> AffineExpr:
        self.budget -= 1
        if (constant := constant_int(value)) is not None:
            return AffineConstant(constant)
        if _is_counter(value):
            return AffineDim(_position(self.dims, value))
        if value.block is self.entry:
            return AffineSymbol(_position(self.symbols, value))
        if self.budget < 0:
            raise _NotAffine
        if isinstance(value, arith.ExtSI | arith.IndexCast):
            narrows = value.input.type is index and bit_width(value.type) < 64
            if not narrows or _is_counter(value.input) and bit_width(value.type) == 32:
                return self.expression(value.input)
        elif isinstance(value, arith.AddI | arith.SubI | arith.MulI):
            # What cannot wrap, or wraps as an index does, is the same when computed as an index.
            if (
                value.type is index
                or bit_width(value.type) == 64
                or "nsw" in (value.overflow or ())
            ):
                left, right = map(self.expression, value.operands)
                if left.is_symbolic or right.is_symbolic or not isinstance(value, arith.MulI):
                    combined: AffineExpr = _OPERATORS[type(value)](left, right)
                    return combined
        raise _NotAffine


def _position(values: list[Value], value: Value) -> int:
    if value not in values:
        values.append(value)
    return values.index(value)


class _Raiser:
    def __init__(self, entry: Block) -> None:
        self.entry = entry
        self.indices: dict[Value, Value] = {}

    def _as_index(self, symbol: Value) -> Value:
        if symbol.type is not index and symbol not in self.indices:
            with after(symbol.op) if symbol.op else at_start(self.entry, symbol.site):
                self.indices[symbol] = arith.IndexCast(symbol, type=index)
        return self.indices.get(symbol, symbol)

    def map_of(self, value: Value) -> tuple[AffineMap, list[Value]]:
        reader = _Reader(self.entry)
        result = reader.expression(value)
        inputs = [*reader.dims, *map(self._as_index, reader.symbols)]
        return AffineMap(len(reader.dims), len(reader.symbols), (result,)), inputs

    def raised(self, op: Operation) -> Operation:
        if isinstance(op, memref.Load | memref.Store):
            map, inputs = self.map_of(op.indices[0])
            if isinstance(op, memref.Load):
                return affine.Load(op.memref, inputs, map)
            return affine.Store(op.value, op.memref, inputs, map)
        assert isinstance(op, scf.For)
        if (step := constant_int(op.step)) is None or op.step.type is not index:
            raise _NotAffine
        bounds = *self.map_of(op.lower_bound), *self.map_of(op.upper_bound)
        loop = affine.For(*bounds, step, op.inits, regions=op.regions)
        with before(end := loop.body.entry.terminator):
            affine.Yield(end.operands)
        end.erase()
        return loop


def raise_to_affine(module: Operation) -> None:
    for kernel in module.walk(gpu.Func):
        raiser = _Raiser(kernel.body.entry)
        for op in kernel.walk():
            if isinstance(op, scf.For | memref.Load | memref.Store):
                try:
                    with before(op):
                        op.replace_with(raiser.raised(op).results)
                except _NotAffine:
                    continue
        for op in reversed(list(kernel.body.walk())):
            if not op.regions and is_trivially_dead(op):
                op.erase()
