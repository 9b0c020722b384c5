"""Barriers, waits, and moves between lanes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from pymlir.chips import Chip
from pymlir.conversion.convert_amdgpu_to_rocdl.common import (
    from_words,
    is_cdna4,
    require,
    to_words,
    word,
)
from pymlir.dialects import amdgpu, llvm, rocdl
from pymlir.dialects.amdgpu.waves import Movable
from pymlir.ir import Value, VectorType, i32
from pymlir.rewrite import Converted

_WHOLE_WAVE = "wave_", "row_bcast"
"""The permutations that RDNA dropped."""


def _lds_barrier(op: amdgpu.LdsBarrier, new: Converted, chip: Chip) -> list[Value]:
    only_lds = {"llvm.mmra": llvm.dialect.attributes["mmra_tag"]("amdgpu-synchronize-as", "local")}
    llvm.Fence("release", "workgroup", attributes=only_lds)
    rocdl.op("s.barrier")()
    llvm.Fence("acquire", "workgroup", attributes=only_lds)
    return []


def _sched_barrier(op: amdgpu.SchedBarrier, new: Converted, chip: Chip) -> list[Value]:
    rocdl.op("sched.barrier")(Movable.enum.to_number(op.allowed))
    return []


def _wait(op: amdgpu.MemoryCounterWait, new: Converted, chip: Chip) -> list[Value]:
    if op.tensor is not None:
        raise op.error(f"cannot wait for tensors on {chip}")
    if chip.generation == "rdna4":
        for counter in ("ds", "load", "store", "exp"):
            if (count := getattr(op, counter)) is not None:
                rocdl.op(f"s.wait.{counter}cnt")(count)
        return []

    def at_most(limit: int, *counts: int | None) -> int:
        given = [count for count in counts if count is not None]
        return min(sum(given), limit) if given else limit

    # Before RDNA 4 the counters are fields of one number, and loads and stores share theirs.
    memory, exports = at_most(63, op.load, op.store), at_most(7, op.exp)
    lds = at_most(15 if chip.generation == "gcn5" else 63, op.ds)
    if chip.generation == "rdna3":
        rocdl.op("s.waitcnt")(exports | lds << 4 | memory << 10)
    else:
        rocdl.op("s.waitcnt")(memory & 15 | exports << 4 | lds << 8 | memory >> 4 << 14)
    return []


def _by_words(move: Callable[..., Value], *values: Value) -> Value:
    """Apply `move` to the first words of the values, then to the second ones, and so on."""
    words = [to_words(each) for each in values]
    if not isinstance(type := words[0].type, VectorType):
        return from_words(move(*words), values[0].type)
    moved: Value = llvm.Poison(type=type)
    for number in range(type.num_elements):
        parts = [llvm.ExtractElement(each, word(number)) for each in words]
        moved = llvm.InsertElement(moved, move(*parts), word(number))
    return from_words(moved, values[0].type)


def _dpp(op: amdgpu.Dpp, new: Converted, chip: Chip) -> Value:
    if op.kind.startswith(_WHOLE_WAVE):
        require(op, chip, lambda each: each.generation == "gcn5", op.kind)
    settings = op.control, op.row_mask, op.bank_mask, op.bound_ctrl
    return _by_words(lambda *both: rocdl.op("update.dpp")(*both, *settings), *new(op.operands))


def _swizzle(op: amdgpu.SwizzleBitMode, new: Converted, chip: Chip) -> Value:
    return _by_words(lambda part: rocdl.op("ds_swizzle")(part, word(op.pattern)), new(op.source))


def _swap(op: amdgpu.PermlaneSwap, new: Converted, chip: Chip) -> Value:
    require(op, chip, is_cdna4)

    def move(part: Value) -> Value:
        swap = rocdl.op(f"permlane{op.row_length}.swap")
        pair = swap(part, part, op.fetch_inactive, op.bound_ctrl, type=llvm.StructType([i32, i32]))
        first, second = llvm.ExtractValue(pair, [0]), llvm.ExtractValue(pair, [1])
        # One of the two is still this lane's own.
        return llvm.Select(llvm.ICmp("eq", first, part), second, first)

    return _by_words(move, new(op.source))


RULES: dict[type, Any] = {
    amdgpu.LdsBarrier: _lds_barrier,
    amdgpu.SchedBarrier: _sched_barrier,
    amdgpu.MemoryCounterWait: _wait,
    amdgpu.Dpp: _dpp,
    amdgpu.SwizzleBitMode: _swizzle,
    amdgpu.PermlaneSwap: _swap,
}
