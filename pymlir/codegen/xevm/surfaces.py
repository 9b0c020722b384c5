"""Block accesses for any memory: where the hardware's rules fail, the lanes do the work."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from pymlir.analysis.memory import is_memref
from pymlir.conversion.convert_xevm_to_llvm import stack_slot
from pymlir.dialects import arith, gpu, llvm, scf, xevm
from pymlir.dialects.xevm.blocks import Block2d
from pymlir.dialects.xevm.hardware import SURFACE_RULES, require_llvm_types, share_bits
from pymlir.ir import IntegerAttr, IntegerType, Operation, Value, before, i64, insert
from pymlir.ods import is_effect_free
from pymlir.ods.functions import attribute_lists
from pymlir.transforms import indices as ix
from pymlir.transforms.xegpu.lane_accesses import access_row, tile_addresses

_Row = xevm.BlockLoad | xevm.BlockStore


def guard_block_accesses(module: Operation) -> None:
    """LLVM folds the tests of what is constant, and hoists the others out of loops."""
    for kernel in module.walk(gpu.Func):
        if kernel.is_kernel:
            _promise_alignment(kernel)
    for op in [each for each in module.walk() if isinstance(each, Block2d | _Row)]:
        require_llvm_types(op)
        with before(op):
            if isinstance(op, Block2d):
                fits, by_lanes = _keeps_rules(op), partial(_access_tile, op)
            else:
                fits, by_lanes = _is_aligned(op), partial(access_row, op)
            op.replace_with(scf.if_(fits, partial(_as_it_is, op), by_lanes))


def _promise_alignment(kernel: gpu.Func) -> None:
    """As the kernel ABI does. A test that stays costs a tile's registers, on the fast path too."""
    sources = dict.fromkeys(pending := [op.ptr for op in kernel.walk(Block2d)])
    for value in pending:
        if (op := value.op) is not None and is_effect_free(op):
            pending += [each for each in op.operands if each not in sources]
            sources |= dict.fromkeys(op.operands)
    aligned = {"llvm.align": IntegerAttr(SURFACE_RULES["start"][0])}
    lists = [
        {**own, **aligned} if is_memref(argument) and argument in sources else own
        for argument, own in zip(kernel.body.arguments, kernel.argument_attributes, strict=False)
    ]
    kernel.attributes = {**kernel.attributes, **attribute_lists(lists, [])}


def _as_it_is(op: Operation) -> Sequence[Value]:
    return insert(op.clone()).results


def _is_multiple(number: Value, unit: int) -> Value:
    return (number & unit - 1).eq(0)


def _is_aligned(op: _Row) -> Value:
    """As `cl_intel_subgroups` and `cl_intel_subgroup_local_block_io` ask."""
    is_global_load = isinstance(op, xevm.BlockLoad) and op.ptr.type is llvm.PointerType(1)
    return _is_multiple(llvm.PtrToInt(op.ptr, type=i64), 4 if is_global_load else 16)


def _keeps_rules(op: Block2d) -> Value:
    width, height, pitch, x = op.operands[1:5]
    found = {"start": llvm.PtrToInt(op.ptr, type=i64), "column": x * (op.elem_size_in_bits // 8)}
    found |= {"width": width, "height": height, "pitch": pitch}
    tests = [pitch >= width]
    for name, (unit, extents) in SURFACE_RULES.items():
        tests.append(_is_multiple(found[name], unit))
        tests += [found[name] >= extents[0], found[name] <= extents[-1]] if extents else []
    return ix.all_of(tests)


def _access_tile(op: Block2d) -> list[Value]:
    """A loop through the stack, so that this rare path takes little code and few registers."""
    if isinstance(op, xevm.BlockPrefetch2d):
        return []
    data = op.stored_val if isinstance(op, xevm.BlockStore2d) else op.results[0]
    word = IntegerType(op.elem_size_in_bits)
    count = share_bits(data.type) // word.width
    slot = stack_slot(op, llvm.ArrayType(count, word))
    if not op.results:
        llvm.Store(data, slot)
    with scf.loop(0, count) as register:
        address, is_inside = tile_addresses(op, register)
        own = llvm.GetElementPtr(slot, [arith.IndexCast(register, type=i64)], word)
        source, target = (address, own) if op.results else (own, address)
        if op.results:
            llvm.Store(arith.Constant(0, word), own)
        with scf.when(is_inside):
            llvm.Store(llvm.Load(source, type=word, alignment=1), target, alignment=1)
    return [llvm.Load(slot, type=type) for type in op.result_types]
