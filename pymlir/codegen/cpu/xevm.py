"""XeVM's ops as each lane's own loads, stores and sums. specs/xevm.md has the lane layouts."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property, partial

from pymlir.codegen.cpu.barriers import wave_barrier
from pymlir.codegen.cpu.group import Group
from pymlir.dialects import arith, gpu, llvm, memref, scf, vector, xevm
from pymlir.dialects.xevm.blocks import SUBGROUP_SIZE, Block2d
from pymlir.dialects.xevm.hardware import (
    check_product,
    check_tile,
    check_wave_size,
    require_llvm_types,
)
from pymlir.ir import (
    IntegerType,
    Operation,
    Type,
    Value,
    VectorType,
    before,
    bf16,
    bit_width,
    f16,
    f32,
    i8,
    i32,
    i64,
    index,
)
from pymlir.transforms import indices as ix

_QUERIES = {
    "local_id": gpu.ThreadId, "local_size": gpu.BlockDim, "group_id": gpu.BlockId,
    "group_count": gpu.GridDim, "lane_id": gpu.LaneId, "subgroup_id": gpu.SubgroupId,
    "subgroup_size": gpu.SubgroupSize,
}  # fmt: skip
_ELEMENTS: dict[str, Type] = {
    "f16": f16, "bf16": bf16, "tf32": f32, "f32": f32, "s32": i32, "s8": i8, "u8": i8,
    "s4": IntegerType(4), "u4": IntegerType(4),
}  # fmt: skip
_TF32_BITS = ~0x1FFF
_MOST_FACTORS = 8 * 64
"""The elements of the largest left-hand matrix."""


def lower_xevm(group: Group) -> None:
    lowering = _Lowering(group)
    for op in group.ops():
        if op.dialect_name == "xevm":
            check_wave_size(op, group.wave_size)
            require_llvm_types(op)
            with before(op):
                op.replace_with(lowering.results(op))


def _number(value: int, type: Type = i64) -> Value:
    return arith.Constant(value, type)


def _lane(type: Type = i64) -> Value:
    return gpu.LaneId() if type is index else arith.IndexCastUI(gpu.LaneId(), type=type)


def _share(rows: int, columns: int, type: Type) -> Iterator[tuple[Value, Value]]:
    """The row and column of each element that this lane holds of a matrix."""
    run = max(columns // SUBGROUP_SIZE, 1)
    start, width = arith.MulI(_lane(type), _number(run, type)), _number(columns, type)
    row, column = arith.DivUI(start, width), arith.RemUI(start, width)
    in_row = [arith.AddI(column, _number(step, type)) for step in range(run)]
    for first in range(0, rows, max(SUBGROUP_SIZE // columns, 1)):
        # A wide matrix starts every lane in its first row, which LLVM cannot know.
        here = _number(first, type)
        here = arith.AddI(row, here) if columns < SUBGROUP_SIZE else here
        yield from [(here, each) for each in in_row]


def _retyped(value: Value, element: Type) -> Value:
    """A vector's bits, as other elements."""
    assert isinstance(value.type, VectorType)
    count = value.type.num_elements * bit_width(value.type.element) // bit_width(element)
    type = VectorType((count,), element)
    return value if type is value.type else vector.BitCast(value, type=type)


def _tile(op: Block2d) -> Iterator[tuple[Value, Value]]:
    """For each element of the lane: its address, and whether it is on the surface."""
    check_tile(op)
    height, width, size = op.tile_height, op.tile_width, op.elem_size_in_bits // 8
    bytes_wide, rows, pitch, x, y = [arith.ExtSI(each, type=i64) for each in op.operands[1:6]]
    columns = arith.DivSI(bytes_wide, _number(size))
    if getattr(op, "transpose", False):
        places = [(row, column) for column, row in _share(width, height, i64)]
    else:
        places = list(_share(height, width, i64))
    for block in range(getattr(op, "v_blocks", 1)):
        left = arith.AddI(x, _number(block * width))
        for row, column in places:
            row, column = arith.AddI(y, row), arith.AddI(left, column)
            inside = arith.AndI(arith.CmpI("ult", row, rows), arith.CmpI("ult", column, columns))
            offset = arith.AddI(arith.MulI(row, pitch), arith.MulI(column, _number(size)))
            yield llvm.GetElementPtr(op.ptr, [offset], i8), inside


def _load_tile(op: xevm.BlockLoad2d) -> Value:
    assert isinstance(op.type, VectorType)
    word = IntegerType(op.elem_size_in_bits)
    elements: list[Value] = []

    def load(address: Value) -> list[Value]:
        return [llvm.Load(address, type=word, alignment=1)]

    for address, inside in _tile(op):
        elements += scf.if_(inside, partial(load, address), lambda: [_number(0, word)])
    whole = vector.FromElements(elements, type=VectorType((len(elements),), word))
    return _retyped(whole, op.type.element)


def _store_tile(op: xevm.BlockStore2d) -> None:
    places = list(_tile(op))
    words = _retyped(op.stored_val, IntegerType(op.elem_size_in_bits))
    for number, (address, inside) in enumerate(places):
        with scf.when(inside):
            llvm.Store(vector.Extract.at(words, number), address, alignment=1)


def _row_addresses(pointer: Value, type: Type) -> tuple[Type, list[Value]]:
    count, word = (type.num_elements, type.element) if isinstance(type, VectorType) else (1, type)
    own = llvm.GetElementPtr(pointer, [_lane()], word)
    return word, [llvm.GetElementPtr(own, [n * SUBGROUP_SIZE], word) for n in range(count)]


def _as_sums(value: Value, kind: str) -> Value:
    """A lane's share of a matrix, as the `f32` or `i32` in which it is summed."""
    narrow = _retyped(value, _ELEMENTS[kind])
    assert isinstance(narrow.type, VectorType)
    if kind == "tf32":
        bits = _retyped(narrow, i32)
        return _retyped(arith.AndI(bits, arith.Constant(_TF32_BITS, bits.type)), f32)
    if bit_width(narrow.type.element) == 32:
        return narrow
    if kind[0] not in "su":
        return arith.ExtF(narrow, type=narrow.type.with_element(f32))
    extend = arith.ExtSI if kind[0] == "s" else arith.ExtUI
    return extend(narrow, type=narrow.type.with_element(i32))


class _Lowering:
    def __init__(self, group: Group) -> None:
        self.group = group

    def results(self, op: Operation) -> list[Value]:
        match op:
            case xevm.BlockLoad2d():
                return [_load_tile(op)]
            case xevm.BlockStore2d():
                _store_tile(op)
            case xevm.BlockLoad():
                word, addresses = _row_addresses(op.ptr, op.type)
                words: list[Value] = [llvm.Load(at, type=word, alignment=1) for at in addresses]
                return words if word is op.type else [vector.FromElements(words, type=op.type)]
            case xevm.BlockStore():
                word, addresses = _row_addresses(op.ptr, op.val.type)
                for number, at in enumerate(addresses):
                    part = op.val if word is op.val.type else vector.Extract.at(op.val, number)
                    llvm.Store(part, at, alignment=1)
            case xevm.MMA():
                return [self._product(op)]
            case xevm.MemFence():
                llvm.Fence("seq_cst")
            case xevm.Id():
                axes = [op.axis] if op.axis else []
                return [arith.IndexCastUI(_QUERIES[op.query](*axes), type=op.type)]
            case xevm.BlockPrefetch2d():
                check_tile(op)
            case xevm.Prefetch():
                pass
            case _:
                raise op.error("cannot run on the CPU")
        return []

    @cached_property
    def _exchange(self) -> Value:
        """Where each subgroup gathers its left-hand matrix, column by column."""
        with self.group.prologue():
            size = ix.multiply(ix.divide_up(self.group.items, SUBGROUP_SIZE), _MOST_FACTORS)
        return self.group.array(size, i32)

    def _product(self, op: xevm.MMA) -> Value:
        assert isinstance(op.type, VectorType)
        check_product(op)
        if isinstance(self.group.items, int) and self.group.items % SUBGROUP_SIZE:
            raise op.error(f"needs whole subgroups of 16, not {self.group.items} work-items")
        m, k, types = op.shape.m, op.shape.k, op.types
        left, right = _retyped(_as_sums(op.a, types.a), i32), _as_sums(op.b, types.b)
        assert isinstance(right.type, VectorType)
        column = VectorType((m,), right.type.element)

        def at(row: Value | int, step: Value | int) -> list[Value]:
            row, step = [e if isinstance(e, Value) else _number(e, index) for e in (row, step)]
            first = arith.MulI(gpu.SubgroupId(), _number(_MOST_FACTORS, index))
            return [arith.AddI(first, arith.AddI(arith.MulI(step, _number(m, index)), row))]

        for number, place in enumerate(_share(m, k, index)):
            with scf.when(arith.CmpI("ult", place[0], _number(m, index))):
                memref.Store(vector.Extract.at(left, number), self._exchange, at(*place))
        wave_barrier()
        total = _as_sums(op.c, types.c or types.d) if op.c else arith.Constant(0, column)
        for step in range(k):
            words = vector.Load(self._exchange, at(0, step), type=column.with_element(i32))
            factor = vector.Broadcast(vector.Extract.at(right, step), type=column)
            if column.element is f32:
                total = vector.FMA(_retyped(words, f32), factor, total)
            else:
                total = arith.AddI(arith.MulI(words, factor), total)
        wave_barrier()
        if _ELEMENTS[types.d] is not column.element:
            total = arith.TruncF(total, type=column.with_element(_ELEMENTS[types.d]))
        return _retyped(total, op.type.element)
