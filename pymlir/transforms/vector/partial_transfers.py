"""Splits a transfer that may overhang its memref into a fast path and a slow one."""

from __future__ import annotations

from collections.abc import Sequence

from pymlir.dialects import arith, memref, scf, vector
from pymlir.dialects._views import as_value, known_int
from pymlir.dialects.affine.builders import apply, s0
from pymlir.dialects.memref.base import ranked
from pymlir.ir import MemRefType, Operation, StridedLayout, Value, at_start, i1, insert
from pymlir.ods import AutomaticAllocationScope, LoopOp
from pymlir.rewrite import folded, pattern
from pymlir.transforms import indices as ix
from pymlir.transforms.vector.transfers import Transfer, has_scalar_elements


def _common_type(first: MemRefType, second: MemRefType) -> MemRefType | None:
    """One that both can be cast to."""
    if first.strided is None or second.strided is None:
        return None

    def shared(*pair: int | None) -> int | None:
        return pair[0] if pair[0] == pair[1] else None

    type = MemRefType(tuple(map(shared, first.shape, second.shape)), first.element)
    if first.layout is None and first.memory_space is None:
        return type
    strides = tuple(map(shared, first.strided.strides, second.strided.strides))
    layout = StridedLayout(strides, shared(first.strided.offset, 0))
    return MemRefType(type.shape, type.element, layout)


def _fits(op: Transfer) -> Value | None:
    """None if it is known to."""
    tests = []
    for dim, size in enumerate(op.vector_type.static_shape):
        if not op.in_bounds[dim]:
            end = apply(s0 + size, (), [op.indices[dim]])
            limit = folded(memref.Dim(op.base, as_value(dim)))
            numbers = known_int(end), known_int(limit)
            if numbers[0] is None or numbers[1] is None or numbers[0] > numbers[1]:
                tests.append(arith.CmpI("sle", as_value(end), limit))
    return ix.all_of(tests) if tests else None


def _frame(op: Operation) -> Operation | None:
    """The op whose stack holds the temporary: beyond any loop that runs in order."""
    scopes = [each for each in op.ancestors() if each.has(AutomaticAllocationScope)]
    ordered = [e for e in scopes if isinstance(e, LoopOp) and e.name.endswith(".for")]
    return next((each for each in scopes if each not in ordered), None)


@pattern
def split_partial_transfer(op: Transfer) -> Sequence[Value] | None:
    """The slow path goes through a temporary, so that the transfer itself is in bounds."""
    type, frame = op.vector_type, _frame(op)
    if not isinstance(op.base.type, MemRefType) or not has_scalar_elements(op) or frame is None:
        return None
    if all(op.in_bounds) or op.mask or op.enclosing_mask or isinstance(op.parent_op, scf.If):
        return None
    if type.is_scalable or not op.permutation_map.is_identity:
        return None
    own = MemRefType(type.shape, type.element)
    if (common := _common_type(ranked(op.base), own)) is None or (fits := _fits(op)) is None:
        return None
    with at_start(next(each for each in frame.regions if each.contains(op)).entry, op.site):
        spare = memref.Alloca(alignment=32, type=own)

    def whole() -> Value:
        return vector.TypeCast(spare, type=MemRefType((), type))

    def slow_path() -> list[Value]:
        if isinstance(op, vector.TransferRead):
            memref.Store(insert(op.clone()), whole(), [])
        return [folded(memref.Cast(spare, type=common)), *[zero] * type.rank]

    def fast_path() -> list[Value]:
        generic = ranked(op.base).with_(memory_space=None)
        base = op.base if op.base.type is generic else memref.MemorySpaceCast(op.base, type=generic)
        return [folded(memref.Cast(base, type=common)), *op.indices]

    zero = as_value(0)
    base, *indices = scf.if_(fits, fast_path, slow_path)
    fast = op.clone()
    fast.base, fast.indices, fast.in_bounds = base, indices, [True] * type.rank
    insert(fast)
    if isinstance(op, vector.TransferWrite):
        with scf.when(arith.XOrI(fits, arith.Constant(1, i1))):
            insert(op.clone({op.value: memref.Load(whole(), [])}))
    return fast.results
