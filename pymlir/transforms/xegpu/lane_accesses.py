"""Block accesses as each lane's own loads and stores. specs/xevm.md has the lane layouts."""

from __future__ import annotations

from pymlir.analysis.forms import Atom, Form
from pymlir.dialects import arith, gpu, llvm, vector, xevm
from pymlir.dialects.xevm.blocks import SUBGROUP_SIZE, Block2d, block_layout
from pymlir.dialects.xevm.hardware import check_tile
from pymlir.ir import (
    DenseElementsAttr,
    Type,
    Value,
    VectorType,
    i8,
    i64,
    with_element_type,
)
from pymlir.layouts import apply, images
from pymlir.transforms import indices as ix
from pymlir.transforms.vector.building import spread


def _number(value: int, type: Type = i64) -> Value:
    return arith.Constant(value, type)


def _lane() -> Value:
    return arith.IndexCastUI(gpu.LaneId(), type=i64)


def tile_addresses(op: Block2d, register: Value | None = None) -> tuple[Value, Value]:
    """For each element of the lane, or just one: its address, and whether it is on the surface."""
    check_tile(op)
    height, width = op.tile_height, op.tile_width
    layout = block_layout(height, width, getattr(op, "v_blocks", 1))
    if getattr(op, "transpose", False):
        layout = block_layout(width, height).transposed()
    type = i64 if register else VectorType((layout.register_count,), i64)

    def wide(number: Value) -> Value:
        return spread(number, type) if isinstance(type, VectorType) else number

    bytes_wide, rows, pitch, x, y = [wide(arith.ExtSI(each, type=i64)) for each in op.operands[1:6]]
    lane = Form.of(Atom("value", 0, SUBGROUP_SIZE - 1, gpu.LaneId()))

    def coordinates(dim: int, start: Value) -> Value:
        first, bases = (
            apply(layout.along(dim, layout.lanes), lane),
            layout.along(dim, layout.registers),
        )
        if register:
            first += apply(bases, Form.of(Atom("value", 0, layout.register_count - 1, register)))
        else:
            assert isinstance(type, VectorType)
            start = arith.AddI(
                start, arith.Constant(DenseElementsAttr.of(type, list(images(bases))))
            )
        return arith.AddI(start, wide(arith.IndexCast(ix.FormBuilder()(first), type=i64)))

    size, row = op.elem_size_in_bits // 8, coordinates(0, y)
    byte = arith.MulI(coordinates(1, x), _number(size, type))
    # The first test catches negative columns, and the second a last element that is cut short.
    in_row = [
        arith.CmpI("ult", at, bytes_wide)
        for at in (byte, arith.AddI(byte, _number(size - 1, type)))
    ]
    inside = ix.all_of([arith.CmpI("ult", row, rows), *in_row])
    offsets = arith.AddI(arith.MulI(row, pitch), byte)
    return llvm.GetElementPtr(
        op.ptr, [offsets], i8, type=with_element_type(type, op.ptr.type)
    ), inside


def _row_addresses(pointer: Value, type: Type) -> tuple[Type, list[Value]]:
    count, word = (type.num_elements, type.element) if isinstance(type, VectorType) else (1, type)
    own = llvm.GetElementPtr(pointer, [_lane()], word)
    return word, [llvm.GetElementPtr(own, [n * SUBGROUP_SIZE], word) for n in range(count)]


def access_row(op: xevm.BlockLoad | xevm.BlockStore) -> list[Value]:
    """Build a 1-D block access word by word, at any alignment. Gives its results."""
    if isinstance(op, xevm.BlockLoad):
        word, addresses = _row_addresses(op.ptr, op.type)
        words: list[Value] = [llvm.Load(at, type=word, alignment=1) for at in addresses]
        return words if word is op.type else [vector.FromElements(words, type=op.type)]
    word, addresses = _row_addresses(op.ptr, op.val.type)
    for number, at in enumerate(addresses):
        part = op.val if word is op.val.type else vector.Extract.at(op.val, number)
        llvm.Store(part, at, alignment=1)
    return []
