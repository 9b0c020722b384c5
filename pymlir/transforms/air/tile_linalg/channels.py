"""Convolutions whose windows slide along rows read copies that have the channels last.

Such a window starts anywhere, so narrow elements would reach shared memory one at a time.
"""

from __future__ import annotations

from pymlir.analysis.alignment import WIDEST_ACCESS
from pymlir.analysis.sizes import byte_size
from pymlir.dialects import linalg, memref
from pymlir.dialects.linalg.base import is_buffer
from pymlir.dialects.memref.base import ranked
from pymlir.ir import AffineDim, AffineExpr, AffineMap, MemRefType, Operation, before
from pymlir.transforms.linalg import generics


def loops_in(*exprs: AffineExpr) -> set[int]:
    return {each.position for expr in exprs for each in expr.walk() if isinstance(each, AffineDim)}


def _channel(op: linalg.StructuredOp) -> AffineExpr | None:
    """The summed loop that the factors should have last, if a window is last now."""
    if len(op.ins) != 2 or len(op.outs) != 1 or not all(map(is_buffer, op.ins)):
        return None
    (a, b), types = [map.results for map in op.maps[:2]], list(map(ranked, op.ins))
    if not (loops_in(*a) - loops_in(*b) and loops_in(*b) - loops_in(*a)):
        return None
    if not all(each.is_static and byte_size(each.element) < 4 for each in types):
        return None
    summed = {loop for loop, kind in enumerate(op.iterators) if kind == "reduction"}
    if not any(loops_in(last) & summed and loops_in(last) - summed for last in (a[-1], b[-1])):
        return None
    for expr, size in zip(a, types[0].static_shape, strict=True):
        is_wide = size and size * byte_size(types[0].element) % WIDEST_ACCESS == 0
        if isinstance(expr, AffineDim) and expr.position in summed and expr in b and is_wide:
            return expr
    return None


def put_channels_last(chosen: set[Operation]) -> set[Operation]:
    """Gives the transposes that it has added to `chosen`. They must not be fused away again."""
    copies: set[Operation] = set()
    for op in list(chosen):
        if not isinstance(op, linalg.StructuredOp) or (channel := _channel(op)) is None:
            continue
        (ins, outs), buffers = generics.operands_of(op), []
        with before(op):
            for number, (value, map, argument) in enumerate(ins):
                last = map.results[-1]
                if all(op.iterators[n] == "parallel" for n in loops_in(last)) or last == channel:
                    continue
                order = sorted(range(len(map.results)), key=lambda n: map.results[n] == channel)
                type = ranked(value)
                turned = MemRefType([type.shape[n] for n in order], type.element)
                buffers.append(memref.Alloc(type=turned))
                copies.add(linalg.Transpose(value, buffers[-1], order))
                subscripts = tuple([map.results[n] for n in order])
                ins[number] = generics.Operand(
                    buffers[-1], AffineMap(map.num_dims, 0, subscripts), argument
                )
            chosen.add(generics.remake(op, ins, outs))
            for buffer in buffers:
                memref.Dealloc(buffer)
        chosen.remove(op)
        op.erase()
    chosen |= copies
    return copies
