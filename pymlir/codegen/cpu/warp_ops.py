"""The warp dialect, with the hardware's layouts. Background work ends at once."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from pymlir.analysis.sizes import byte_size
from pymlir.codegen.cpu.group import Group
from pymlir.dialects import arith, gpu, memref, scf, vector, warp
from pymlir.dialects.memref.base import ranked
from pymlir.dialects.vector.base import type_of
from pymlir.ir import Operation, Value, VectorType, f32, i32, i64
from pymlir.matrix_instructions import wgmma
from pymlir.transforms import indices as ix
from pymlir.transforms.indices import Index


def lower_warp_op(op: Operation, group: Group) -> None:
    """A descriptor goes with the last product that uses it."""
    if not isinstance(op, warp.DescribeMatrix):
        descriptors = {each for each in op.operands if isinstance(each, warp.DescribeMatrix)}
        op.replace_with(_results(op, group))
        for each in [each for each in descriptors if each.is_unused]:
            each.erase()


def _results(op: Operation, group: Group) -> Sequence[Value]:
    match op:
        case warp.CopyAsync():
            type = VectorType([op.count], ranked(op.base).element)
            load = partial(vector.Load, op.source, op.source_indices, type=type)
            condition = op.condition or ix.compare("eq", 0, 0)
            (value,) = scf.if_(condition, lambda: [load()], lambda: [arith.Constant(0, type)])
            vector.Store(value, op.base, op.indices)
        case warp.LoadMatrices():
            return [_load_matrices(op, group)]
        case warp.GroupMma():
            total = op.accumulators
            for a, b in zip(op.a, op.b, strict=True):
                total = _product(op, total, a, b, group)
            return [total]
        case warp.GroupWait():
            return [op.accumulators]
    return []


def _from_lane(group: Group, value: Value, lane: Index) -> Value:
    """Of the same warp, which may be part of a wider wave."""
    own = ix.divide(ix.remainder(group.linear_id(), group.wave_size), 32)
    number = arith.IndexCast(ix.value(ix.dot([own], [32], lane)), type=i32)
    return gpu.Shuffle(value, number, arith.Constant(group.wave_size, i32), "idx").results[0]


def _load_matrices(op: warp.LoadMatrices, group: Group) -> Value:
    type, place = type_of(op), [arith.IndexCast(each, type=i64) for each in op.indices]
    word, (within, quad, _) = 4 // byte_size(type.element), ix.digits(group.linear_id(), [4, 8, 32])
    elements = []
    for number in range(type.num_elements):
        along = ix.dot([within], [word], number % word)
        row, column = (along, quad) if op.transposed else (quad, along)
        if op.transposed or number % word == 0:
            source = ix.add(row, 8 * (number // word))
            *outer, start = [ix.as_index(_from_lane(group, each, source)) for each in place]
        elements.append(memref.Load(op.base, [*outer, ix.value(ix.add(start, column))]))
    return vector.FromElements(elements, type=type)


def _described(matrix: Value, is_turned: bool, side: Index, k: Index) -> Value:
    """An element of a factor in shared memory. `side` is its row of A, or its column of B."""
    assert isinstance(matrix, warp.DescribeMatrix)
    (start,), pitch = matrix.indices, min(matrix.columns, warp.PANEL)
    if is_turned:
        panel, within = ix.divide(side, pitch), ix.remainder(side, pitch)
        offset = ix.dot([panel, k, within], [matrix.rows * pitch, pitch, 1], start)
    else:
        offset = ix.dot([side, k], [pitch, 1], start)
    swizzle = ix.multiply(ix.remainder(ix.divide(offset, warp.PANEL), pitch // 8), 8)
    return memref.Load(matrix.base, [arith.XOrI(ix.value(offset), ix.value(swizzle))])


def _product(op: warp.GroupMma, sums: Value, a: Value, b: Value, group: Group) -> Value:
    within, quad, warp_number, _ = ix.digits(group.linear_id(), [4, 8, 4, 8])
    if a.type is not i64:
        # A lane's two rows of A, from the four lanes that hold them.
        parts = [_from_lane(group, a, ix.dot([quad], [4], n)) for n in range(4)]
        layout = wgmma(op.element).a
        holders = [layout.holder(8 * half, k) for half in (0, 1) for k in range(16)]
        elements = [vector.Extract.at(parts[lane], register) for register, lane, _ in holders]
        a = vector.FromElements(elements, type=VectorType([32], op.element))

    def update(register: Value, sums: Value) -> list[Value]:
        odd, half, block = ix.digits(register, [2, 2, 32])
        row, column = (
            ix.dot([warp_number, half], [16, 8], quad),
            ix.dot([block, within], [8, 2], odd),
        )

        def add(k: Value, total: Value) -> list[Value]:
            if a.type is i64:
                x = _described(a, op.transposed_a, row, k)
            else:
                x = vector.Extract.at(a, ix.value(ix.dot([half], [16], k)))
            y = _described(b, op.transposed_b, column, k)
            return [arith.AddF(total, arith.MulF(arith.ExtF(x, type=f32), arith.ExtF(y, type=f32)))]

        (total,) = scf.for_(0, 16, 1, [vector.Extract.at(sums, register)], add)
        return [vector.Insert.at(total, sums, register)]

    return scf.for_(0, type_of(sums).num_elements, 1, [sums], update)[0]
