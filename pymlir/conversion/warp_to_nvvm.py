"""The patterns by which `convert-gpu-to-nvvm` lowers the warp dialect."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from pymlir.analysis.sizes import byte_size
from pymlir.conversion.to_llvm import element_address, llvm_types
from pymlir.dialects import arith, gpu, llvm, nvvm, vector, warp
from pymlir.dialects.memref.base import ranked
from pymlir.dialects.nvvm.base import GLOBAL
from pymlir.dialects.vector.base import type_of
from pymlir.ir import Block, Type, Value, VectorType, before, bit_width, f32, i32, i64
from pymlir.rewrite import Converted, Pattern, lowering

_SWIZZLE_MODES = {128: 1, 64: 2, 32: 3}


def _address(
    new: Converted, base: Value, indices: Sequence[Value], is_inside: bool = True
) -> Value:
    return element_address(llvm_types(new), base.type, new(base), new(indices), is_inside)


def _words(vector: Value, word: Type = i32) -> list[Value]:
    type = VectorType(
        [type_of(vector).num_elements * bit_width(type_of(vector).element) // 32], word
    )
    vector = vector if vector.type is type else llvm.Bitcast(vector, type=type)
    return [llvm.ExtractElement(vector, llvm.Constant(n, i32)) for n in range(type.num_elements)]


def _vector(parts: Value, type: Type) -> Value:
    """From a struct of words."""
    assert isinstance(parts.type, llvm.StructType)
    body = parts.type.body
    whole: Value = llvm.Poison(type=VectorType([len(body)], body[0]))
    for n in range(len(body)):
        whole = llvm.InsertElement(whole, llvm.ExtractValue(parts, [n]), llvm.Constant(n, i32))
    return whole if whole.type is type else llvm.Bitcast(whole, type=type)


def _load_matrices(op: warp.LoadMatrices, new: Converted) -> Value:
    count, shape = byte_size(op.type) // 4, nvvm.TileShapeAttr(8, 8)
    type = llvm.StructType([i32] * count) if count > 1 else i32
    order = "col" if op.transposed else "row"
    words = nvvm.LdMatrix(_address(new, op.base, op.indices), order, shape, "b16", count, type=type)
    return _vector(words, new(op.type)) if count > 1 else llvm.Bitcast(words, type=new(op.type))


def _copy(op: warp.CopyAsync, new: Converted) -> Any:
    size = op.count * byte_size(ranked(op.base).element)
    source = _address(new, op.source, op.source_indices, op.condition is None)
    source = source if source.type is GLOBAL else llvm.AddrSpaceCast(source, type=GLOBAL)
    taken = op.condition and llvm.Select(
        new(op.condition), llvm.Constant(size, i32), llvm.Constant(0, i32)
    )
    cache = "cg" if size == 16 else "ca"
    target = _address(new, op.base, op.indices)
    return nvvm.op("cp.async.shared.global")(target, source, size, cache, taken)


def _commit(op: warp.CommitCopies, new: Converted) -> Any:
    return nvvm.op("cp.async.commit.group")()


def _wait(op: warp.WaitCopies, new: Converted) -> Any:
    return nvvm.op("cp.async.wait.group")(op.pending)


def _describe(op: warp.DescribeMatrix, new: Converted) -> Value:
    """All fields count 16 bytes: the start, the step to the next panel, and to the next 8 rows."""
    pitch = 2 * min(op.columns, warp.PANEL)
    fields = op.rows * pitch // 16 << 16 | 8 * pitch // 16 << 32 | _SWIZZLE_MODES[pitch] << 62
    # The buffer's own start is the same in each iteration, and the rest is then one addition.
    address = llvm.PtrToInt(_address(new, op.base, []), type=i32)
    start = llvm.And(llvm.LShr(address, llvm.Constant(4, i32)), llvm.Constant(0x3FFF, i32))
    steps = llvm.LShr(llvm.Trunc(new(op.indices[0]), type=i32), llvm.Constant(3, i32))
    low = llvm.Add(llvm.Or(start, llvm.Constant(fields % 2**32, i32)), steps)
    high = fields - fields % 2**32 - (fields >> 63 << 64)
    return llvm.Or(llvm.ZExt(low, type=i64), llvm.Constant(high, i64))


def _on_accumulators(sums: Value, text: str, others: Sequence[Value] = ()) -> Value:
    """One piece of assembly, so that nothing can come between its instructions."""
    words = _words(sums, f32)
    inputs = ["l" if each.type is i64 else "r" for each in others]
    constraints = [*["=f"] * len(words), *map(str, range(len(words))), *inputs, "~{memory}"]
    type = llvm.StructType([f32] * len(words))
    made = llvm.InlineAsm([*words, *others], text, ",".join(constraints), True, result_types=[type])
    return _vector(made.results[0], sums.type)


def _group_mma(op: warp.GroupMma, new: Converted) -> Value:
    count = type_of(op).num_elements
    operands: list[Value] = []

    def named(values: Sequence[Value]) -> str:
        first = 2 * count + len(operands)
        operands.extend(values)
        return ", ".join([f"${first + n}" for n in range(len(values))])

    name = f"wgmma.mma_async.sync.aligned.m64n{2 * count}k16.f32.{op.element}.{op.element}"
    sums, lines = ", ".join([f"${n}" for n in range(count)]), ["wgmma.fence.sync.aligned;"]
    for a, b in zip(new(op.a), new(op.b), strict=True):
        first = named([a]) if a.type is i64 else f"{{{named(_words(a))}}}"
        flags = ", ".join([f"{op.transposed_a:d}"] * (a.type is i64) + [f"{op.transposed_b:d}"])
        lines.append(f"{name} {{{sums}}}, {first}, {named([b])}, 1, 1, 1, {flags};")
    lines.append("wgmma.commit_group.sync.aligned;")
    return _on_accumulators(new(op.accumulators), "\n".join(lines), operands)


def _group_wait(op: warp.GroupWait, new: Converted) -> Value:
    if op.pending:
        nvvm.op("wgmma.wait.group.sync.aligned")(op.pending)
        return new(op.accumulators)
    return _on_accumulators(new(op.accumulators), "wgmma.wait_group.sync.aligned 0;")


def _is_made_anew(value: Value, block: Block | None) -> bool:
    """Whether it comes from a load or a product in this block, and so stays in any loop."""
    ops = [value.op]
    for op in ops:
        if op is not None and op.block is block:
            if isinstance(op, warp.GroupWait | warp.LoadMatrices | vector.Load):
                return True
            ops += [each.op for each in op.operands if each.op not in ops]
    return False


def _copied(factor: Value) -> Value:
    """A copy that ptxas cannot drop."""
    type = VectorType([byte_size(factor.type) // 4], i32)
    (ones,) = llvm.InlineAsm([], "activemask.b32 $0;", "=r", True, result_types=[i32]).results
    words = arith.AndI(vector.BitCast(factor, type=type), vector.Broadcast(ones, type=type))
    return vector.BitCast(words, type=factor.type)


def prepare_for_wgmma(kernel: gpu.Func) -> None:
    products = list(kernel.walk(warp.GroupMma))
    # wgmma sees what lanes wrote to shared memory only once they have fenced it.
    for barrier in kernel.walk(gpu.Barrier) if products else ():
        with before(barrier):
            nvvm.op("fence.proxy")("async.shared", "cta")
    # ptxas 13.0 reuses a factor's registers even where the loop's next iteration needs them.
    for op in products:
        with before(op):
            op.a = [a if a.type is i64 or _is_made_anew(a, op.block) else _copied(a) for a in op.a]


def patterns() -> list[Pattern]:
    rules = _load_matrices, _copy, _commit, _wait, _describe, _group_mma, _group_wait
    return [lowering(rule) for rule in rules]
