"""Masked accesses, which SPIR-V lacks, as a branch around each element."""

from __future__ import annotations

from pymlir.dialects import llvm
from pymlir.ir import Block, Operation, Type, Value, VectorType, at_end, before, i32
from pymlir.transforms.core.block_splitting import split_off_head

_LOADS = "llvm.intr.masked.load", "llvm.intr.masked.gather"
_STORES = "llvm.intr.masked.store", "llvm.intr.masked.scatter"


def _element(vector: Value, number: int) -> Value:
    return llvm.ExtractElement(vector, llvm.Constant(number, i32))


def _address(op: Operation, data: Value, number: int, element: Type) -> Value:
    if not isinstance(data.type, VectorType):
        return llvm.GetElementPtr(data, [number], element)
    if not isinstance(data, llvm.GetElementPtr) or isinstance(data.base.type, VectorType):
        raise op.error("needs its addresses as offsets from one pointer in SPIR-V")
    indices = [
        _element(each, number)
        if isinstance(each, Value) and isinstance(each.type, VectorType)
        else each
        for each in data.indices
    ]
    return llvm.GetElementPtr(data.base, indices, data.elem_type)


def _guarded_block(op: Operation, condition: Value, otherwise: list[Value]) -> Block:
    """A new block that runs ahead of `op` if `condition` holds, and has to branch back to it."""
    head, guarded = split_off_head(op), Block()
    assert op.block is not None and op.parent_region is not None
    op.parent_region.insert(guarded, before=op.block)
    with at_end(head):
        llvm.CondBr(condition, guarded, op.block, false_operands=otherwise)
    return guarded


def _load(op: Operation, block: Block) -> Value:
    data, mask, *fill = op.operands
    (type,) = op.result_types
    assert isinstance(type, VectorType)
    whole = fill[0] if fill else llvm.Poison(type=type)
    for number in range(type.num_elements):
        old = _element(whole, number)
        with at_end(_guarded_block(op, _element(mask, number), [old])):
            address = _address(op, data, number, type.element)
            llvm.Br(block, [llvm.Load(address, type=type.element)])
        found = block.add_argument(type.element)
        whole = llvm.InsertElement(whole, found, llvm.Constant(number, i32))
    return whole


def _store(op: Operation, block: Block) -> None:
    value, data, mask = op.operands
    assert isinstance(value.type, VectorType)
    for number in range(value.type.num_elements):
        with at_end(_guarded_block(op, _element(mask, number), [])):
            llvm.Store(_element(value, number), _address(op, data, number, value.type.element))
            llvm.Br(block)


def expand_masked_accesses(module: Operation) -> None:
    for op in [each for each in module.walk() if each.name in _LOADS + _STORES]:
        assert op.block is not None
        with before(op):
            if op.name in _LOADS:
                op.replace_with(_load(op, op.block))
            else:
                _store(op, op.block)
                op.erase()
    for op in module.walk(llvm.GetElementPtr):
        if isinstance(op.type, VectorType) and op.is_unused:
            op.erase()
