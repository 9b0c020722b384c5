"""XeVM's ops as each lane's own loads and stores. specs/xevm.md has the lane layouts."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from pymlir.dialects import arith, gpu, llvm, scf, vector, xevm
from pymlir.dialects.xevm.blocks import SUBGROUP_SIZE, Block2d
from pymlir.dialects.xevm.hardware import (
    check_tile,
)
from pymlir.ir import (
    IntegerType,
    Operation,
    Type,
    Value,
    VectorType,
    i8,
    i64,
)
from pymlir.transforms.gpu.matrix_ops import retyped


def _number(value: int, type: Type = i64) -> Value:
    return arith.Constant(value, type)


def _lane() -> Value:
    return arith.IndexCastUI(gpu.LaneId(), type=i64)


def _share(rows: int, columns: int) -> Iterator[tuple[Value, Value]]:
    """The row and column of each element that this lane holds of a matrix."""
    run = max(columns // SUBGROUP_SIZE, 1)
    start, width = arith.MulI(_lane(), _number(run)), _number(columns)
    row, column = arith.DivUI(start, width), arith.RemUI(start, width)
    in_row = [arith.AddI(column, _number(step)) for step in range(run)]
    for first in range(0, rows, max(SUBGROUP_SIZE // columns, 1)):
        # A wide matrix starts every lane in its first row, which LLVM cannot know.
        here = _number(first)
        here = arith.AddI(row, here) if columns < SUBGROUP_SIZE else here
        yield from [(here, each) for each in in_row]


def _tile(op: Block2d) -> Iterator[tuple[Value, Value]]:
    """For each element of the lane: its address, and whether it is on the surface."""
    check_tile(op)
    height, width, size = op.tile_height, op.tile_width, op.elem_size_in_bits // 8
    bytes_wide, rows, pitch, x, y = [arith.ExtSI(each, type=i64) for each in op.operands[1:6]]
    columns = arith.DivSI(bytes_wide, _number(size))
    if getattr(op, "transpose", False):
        places = [(row, column) for column, row in _share(width, height)]
    else:
        places = list(_share(height, width))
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
    return retyped(whole, op.type.element)


def _store_tile(op: xevm.BlockStore2d) -> None:
    places = list(_tile(op))
    words = retyped(op.stored_val, IntegerType(op.elem_size_in_bits))
    for number, (address, inside) in enumerate(places):
        with scf.when(inside):
            llvm.Store(vector.Extract.at(words, number), address, alignment=1)


def _row_addresses(pointer: Value, type: Type) -> tuple[Type, list[Value]]:
    count, word = (type.num_elements, type.element) if isinstance(type, VectorType) else (1, type)
    own = llvm.GetElementPtr(pointer, [_lane()], word)
    return word, [llvm.GetElementPtr(own, [n * SUBGROUP_SIZE], word) for n in range(count)]


def lower_xevm_op(op: Operation) -> list[Value]:
    """Build what stands for any op but a product or an id."""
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
        case xevm.MemFence():
            llvm.Fence("seq_cst")
        case xevm.BlockPrefetch2d():
            check_tile(op)
        case xevm.Prefetch():
            pass
        case _:
            raise op.error("cannot run on the CPU")
    return []
