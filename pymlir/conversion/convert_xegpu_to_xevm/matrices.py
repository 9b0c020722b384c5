"""Matrix products, matrices in shared local memory, and fences."""

from __future__ import annotations

from pymlir.conversion.convert_xegpu_to_xevm.blocks import block_transfer
from pymlir.conversion.convert_xegpu_to_xevm.types import (
    SHARED,
    advanced,
    checked,
    lowered,
    not_distributed,
    require_whole_bytes,
    xe_types,
)
from pymlir.dialects import arith, llvm, xegpu, xevm
from pymlir.dialects.xegpu.blocks import mixed_offsets
from pymlir.dialects.xevm.blocks import SUBGROUP_SIZE
from pymlir.dialects.xevm.hardware import BITS, DEPTH_BITS, check_product
from pymlir.ir import Operation, Value, VectorType, element_type, index
from pymlir.rewrite import Converted, lowering, pattern

_FACTORS = {"bf16": "bf16", "f16": "f16", "tf32": "tf32", "i8": "s8", "si8": "s8", "ui8": "u8"}
_SUMS = {"f32": "f32", "f16": "f16", "bf16": "bf16", "i32": "s32", "si32": "s32"}


@lowering
def lower_product(op: xegpu.Dpas, new: Converted) -> Value:
    lhs, type = op.lhs.type, op.type
    assert isinstance(lhs, VectorType) and isinstance(type, VectorType)
    if lhs.rank > 1:
        raise not_distributed(op, "multiplies whole matrices")
    if str(lhs.element) not in _FACTORS or str(type.element) not in _SUMS:
        raise op.error(
            f"has element types that the hardware lacks; it multiplies {', '.join(_FACTORS)} "
            f"into {', '.join(_SUMS)}"
        )
    factor, total = _FACTORS[str(lhs.element)], _SUMS[str(type.element)]
    shape = xevm.MMAShape(type.num_elements, SUBGROUP_SIZE, DEPTH_BITS // BITS[factor])
    addend = op.acc or arith.Constant(0, type)
    types = xevm.MMATypes(total, factor, factor, total)
    product = xevm.MMA(op.lhs, op.rhs, addend, shape, types, type=type)
    check_product(product)
    return product


@lowering
def lower_matrix_descriptor(op: xegpu.CreateMemDesc, new: Converted) -> Value:
    return lowered(new, op.source)


def _position(type: xegpu.MemDesc, offsets: list[int | Value]) -> Value:
    """How many elements lie before the one at `offsets`."""

    def value(entry: int | Value) -> Value:
        return entry if isinstance(entry, Value) else arith.Constant(entry, index)

    strides = type.given_strides
    if type.block_shape != list(type.shape):
        of_block: list[int | Value] = []
        in_block: list[int | Value] = []
        for offset, size in zip(offsets, type.block_shape, strict=True):
            of_block.append(arith.DivSI(value(offset), value(size)))
            in_block.append(arith.RemSI(value(offset), value(size)))
        offsets, strides = of_block + in_block, type.blocked_strides
    total = value(0)
    for offset, stride in zip(offsets, strides, strict=True):
        total = arith.AddI(arith.MulI(value(offset), value(stride)), total)
    return total


@lowering
def lower_matrix_access(op: xegpu.LoadMatrix | xegpu.StoreMatrix, new: Converted) -> list[Value]:
    type, offsets = op.mem_desc.type, mixed_offsets(op)
    value = op.data if isinstance(op, xegpu.StoreMatrix) else op
    assert isinstance(type, xegpu.MemDesc)
    require_whole_bytes(op, element_type(value.type))
    if isinstance(value.type, VectorType) and sum(size > 1 for size in value.type.shape) > 1:
        raise not_distributed(op, "moves a 2-D tile")
    if not len(offsets) == len(type.block_shape) == len(type.given_strides) == type.rank:
        raise op.error("needs an offset, a stride and a block size for each dimension")
    if min(type.block_shape, default=1) < 1:
        raise op.error(f"needs blocks of a positive size, not {type.block_shape}")
    position = arith.IndexCastUI(_position(type, offsets), type=xe_types(new).shared_address)
    pointer = llvm.IntToPtr(advanced(new(op.mem_desc), position, type.element), type=SHARED)
    if op.subgroup_block_io and isinstance(new(value.type), VectorType):
        return block_transfer(op, new, pointer, value, None)
    alignment = xe_types(new).alignment
    if op.results:
        return [checked(llvm.Load(pointer, type=new(value.type), alignment=alignment))]
    checked(llvm.Store(new(value), pointer, alignment=alignment))
    return []


@lowering
def lower_fence(op: xegpu.Fence, new: Converted) -> xevm.MemFence:
    scope = "device" if op.fence_scope == "gpu" else "workgroup"
    return xevm.MemFence(scope, "shared" if op.memory_kind == "slm" else "global")


@pattern(roots=[xegpu.AllocNbarrier, xegpu.InitNbarrier, xegpu.NbarrierArrive, xegpu.NbarrierWait])
def refuse_named_barrier(op: Operation) -> None:
    raise op.error("has no counterpart in XeVM, which lacks named barriers; use 'gpu.barrier'")


PATTERNS = [
    lower_product, lower_matrix_descriptor, lower_matrix_access, lower_fence, refuse_named_barrier,
]  # fmt: skip
