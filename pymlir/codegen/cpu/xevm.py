"""XeVM's ops as each lane's own loads and stores. specs/xevm.md has the lane layouts."""

from __future__ import annotations

from pymlir.analysis.forms import Atom, Form
from pymlir.codegen.cpu.barriers import wave_barrier
from pymlir.dialects import arith, gpu, llvm, vector, xevm
from pymlir.dialects.xevm.blocks import SUBGROUP_SIZE, Block2d, block_layout
from pymlir.dialects.xevm.hardware import (
    check_tile,
)
from pymlir.ir import (
    DenseElementsAttr,
    IntegerType,
    Operation,
    Type,
    Value,
    VectorType,
    element_type,
    i8,
    i64,
    with_element_type,
)
from pymlir.layouts import apply, images
from pymlir.transforms import indices as ix
from pymlir.transforms.gpu.matrix_ops import retyped
from pymlir.transforms.vector.building import spread


def _number(value: int, type: Type = i64) -> Value:
    return arith.Constant(value, type)


def _lane() -> Value:
    return arith.IndexCastUI(gpu.LaneId(), type=i64)


def _tile(op: Block2d) -> tuple[Value, Value]:
    """For each element of the lane: its address, and whether it is on the surface."""
    check_tile(op)
    height, width = op.tile_height, op.tile_width
    layout = block_layout(height, width, getattr(op, "v_blocks", 1))
    if getattr(op, "transpose", False):
        layout = block_layout(width, height).transposed()
    type = VectorType((layout.register_count,), i64)
    bytes_wide, rows, pitch, x, y = [
        spread(arith.ExtSI(each, type=i64), type) for each in op.operands[1:6]
    ]
    lane = Form.of(Atom("value", 0, SUBGROUP_SIZE - 1, gpu.LaneId()))

    def coordinates(dim: int, start: Value) -> Value:
        first = ix.FormBuilder()(apply(layout.along(dim, layout.lanes), lane))
        steps = DenseElementsAttr.of(type, list(images(layout.along(dim, layout.registers))))
        own = arith.AddI(spread(arith.IndexCast(first, type=i64), type), arith.Constant(steps))
        return arith.AddI(start, own)

    size, row = op.elem_size_in_bits // 8, coordinates(0, y)
    byte = arith.MulI(coordinates(1, x), _number(size, type))
    # The first test catches negative columns, and the second a last element that is cut short.
    in_row = [
        arith.CmpI("ult", at, bytes_wide)
        for at in (byte, arith.AddI(byte, _number(size - 1, type)))
    ]
    inside = ix.all_of([arith.CmpI("ult", row, rows), *in_row])
    offsets = arith.AddI(arith.MulI(row, pitch), byte)
    return llvm.GetElementPtr(op.ptr, [offsets], i8, type=type.with_element(op.ptr.type)), inside


def _load_tile(op: xevm.BlockLoad2d) -> Value:
    addresses, inside = _tile(op)
    type = with_element_type(inside.type, IntegerType(op.elem_size_in_bits))
    words = llvm.intrinsic("masked.gather")(addresses, inside, [_number(0, type)], 1, type=type)
    return retyped(words, element_type(op.type))


def _store_tile(op: xevm.BlockStore2d) -> None:
    words = retyped(op.stored_val, IntegerType(op.elem_size_in_bits))
    llvm.intrinsic("masked.scatter")(words, *_tile(op), 1)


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
            wave_barrier()
        case xevm.BlockPrefetch2d():
            check_tile(op)
        case xevm.Prefetch():
            pass
        case _:
            raise op.error("cannot run on the CPU")
    return []
