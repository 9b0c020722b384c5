"""XeVM's ops as each lane's own loads and stores."""

from __future__ import annotations

from pymlir.codegen.cpu.barriers import wave_barrier
from pymlir.dialects import arith, llvm, xevm
from pymlir.dialects.xevm.hardware import check_tile
from pymlir.ir import IntegerType, Operation, Value, element_type, with_element_type
from pymlir.transforms.gpu.matrix_ops import retyped
from pymlir.transforms.xegpu.lane_accesses import access_row, tile_addresses


def _load_tile(op: xevm.BlockLoad2d) -> Value:
    addresses, inside = tile_addresses(op)
    type = with_element_type(inside.type, IntegerType(op.elem_size_in_bits))
    words = llvm.intrinsic("masked.gather")(
        addresses, inside, [arith.Constant(0, type)], 1, type=type
    )
    return retyped(words, element_type(op.type))


def _store_tile(op: xevm.BlockStore2d) -> None:
    words = retyped(op.stored_val, IntegerType(op.elem_size_in_bits))
    llvm.intrinsic("masked.scatter")(words, *tile_addresses(op), 1)


def lower_xevm_op(op: Operation) -> list[Value]:
    """Build what stands for any op but a product or an id."""
    match op:
        case xevm.BlockLoad2d():
            return [_load_tile(op)]
        case xevm.BlockStore2d():
            _store_tile(op)
        case xevm.BlockLoad() | xevm.BlockStore():
            return access_row(op)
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
