"""The vendors' own ops, as what the gpu dialect has, so that their kernels run on the CPU."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from pymlir.codegen.cpu import buffer_accesses
from pymlir.codegen.cpu.barriers import wave_barrier
from pymlir.codegen.cpu.group import Group
from pymlir.codegen.cpu.matrices import MatrixUnit
from pymlir.codegen.cpu.warp_ops import lower_warp_op
from pymlir.codegen.cpu.xevm import lower_xevm_op
from pymlir.conversion.to_llvm.descriptors import pack
from pymlir.dialects import amdgpu, arith, gpu, math, vector
from pymlir.dialects.amdgpu.waves import dpp_source
from pymlir.dialects.xevm.hardware import check_wave_size, require_llvm_types
from pymlir.ir import Type, Value, VectorType, before, f32, i1, i32, i64
from pymlir.transforms import indices as ix
from pymlir.transforms.gpu.matrix_ops import Product, product_of, retyped

_QUERIES: dict[str, Any] = {
    "rocdl.workitem.id": gpu.ThreadId, "rocdl.workgroup.id": gpu.BlockId,
    "rocdl.workgroup.dim": gpu.BlockDim, "rocdl.grid.dim": gpu.GridDim,
    "rocdl.wavefrontsize": gpu.SubgroupSize,
    "nvvm.read.ptx.sreg.tid": gpu.ThreadId, "nvvm.read.ptx.sreg.ctaid": gpu.BlockId,
    "nvvm.read.ptx.sreg.ntid": gpu.BlockDim, "nvvm.read.ptx.sreg.nctaid": gpu.GridDim,
    "nvvm.read.ptx.sreg.laneid": gpu.LaneId, "nvvm.read.ptx.sreg.warpsize": gpu.SubgroupSize,
    "xevm.local_id": gpu.ThreadId, "xevm.group_id": gpu.BlockId, "xevm.local_size": gpu.BlockDim,
    "xevm.group_count": gpu.GridDim, "xevm.lane_id": gpu.LaneId,
    "xevm.subgroup_id": gpu.SubgroupId, "xevm.subgroup_size": gpu.SubgroupSize,
}  # fmt: skip
_BARRIERS = "amdgpu.lds_barrier", "rocdl.barrier", "rocdl.s.barrier", "nvvm.barrier0"
_WAITS = "amdgpu.memory_counter_wait", "rocdl.s.wait", "nvvm.bar.warp.sync"
"""After one of these, a lane sees what the others of its wave have stored."""
_HINTS = (
    "amdgpu.sched_",
    "rocdl.sched.",
    "rocdl.iglp",
    "rocdl.s.setprio",
    "rocdl.s.nop",
    "rocdl.s.sleep",
)
_MATH: dict[str, Any] = {
    "cos": math.Cos, "sin": math.Sin, "tanh": math.Tanh, "sqrt": math.Sqrt, "exp": math.Exp,
    "exp2": math.Exp2, "log": math.Log,
    "rcp": lambda value: arith.DivF(arith.Constant(1.0, value.type), value),
}  # fmt: skip


def lower_vendor_ops(group: Group, dialects: Sequence[str]) -> None:
    units: dict[Product, MatrixUnit] = {}
    for op in list(group.ops()):
        if op.dialect_name == "xevm":
            check_wave_size(op, group.wave_size)
            require_llvm_types(op)
        if op.dialect_name in dialects and not op.is_erased:
            with before(op):
                if product := product_of(op):
                    if product not in units:
                        units[product] = MatrixUnit(group, product)
                    op.replace_with(units[product].run(op))
                elif op.dialect_name == "warp":
                    lower_warp_op(op, group)
                else:
                    op.replace_with(_results(op, group.wave_size))


def _results(op: Any, wave_size: int) -> Sequence[Value]:
    name: str = op.name
    stem, _, axis = name.rpartition(".")
    if name in _QUERIES or (axis in ("x", "y", "z") and stem in _QUERIES):
        answer = _QUERIES[name]() if name in _QUERIES else _QUERIES[stem](axis)
        return [arith.IndexCastUI(answer, type=op.type)]
    if name in _BARRIERS or (name == "nvvm.barrier" and not op.operands):
        gpu.Barrier()
    elif name.startswith(_WAITS):
        wave_barrier()
    elif op.dialect_name == "xevm":
        return lower_xevm_op(op)
    elif not name.startswith(_HINTS):
        found = _computed(op, _Wave(wave_size)) if op.is_registered else None
        if found is None:
            raise op.error("cannot run on the CPU")
        return found
    return []


def _word(number: int) -> Value:
    return arith.Constant(number, i32)


class _Wave:
    """Builds moves between lanes. Numbers of lanes are `i32`."""

    def __init__(self, size: int) -> None:
        self.size = size

    def lane(self) -> Value:
        return arith.IndexCastUI(gpu.LaneId(), type=i32)

    def read(self, value: Value, source: Value) -> Value:
        source = arith.RemUI(source, _word(self.size))
        return gpu.Shuffle(value, source, _word(self.size), "idx").results[0]

    def look_up(self, entry: Callable[[int], int]) -> Value:
        table = [_word(entry(lane)) for lane in range(self.size)]
        whole = vector.FromElements(table, type=VectorType((self.size,), i32))
        return vector.Extract.at(whole, gpu.LaneId())

    def swizzled(self, value: Value, pattern: int) -> Value:
        def source(lane: int) -> int:
            if pattern & 0x8000:
                return dpp_source(pattern & 0xFF, lane, self.size) or 0
            return lane & 32 | (lane & pattern & 31 | pattern >> 5 & 31) ^ pattern >> 10 & 31

        return self.read(value, self.look_up(source))

    def dpp(
        self, old: Value, value: Value, control: int, rows: int, banks: int, zeros: bool
    ) -> Value:
        source = self.look_up(
            lambda n: -1 if (s := dpp_source(control, n, self.size)) is None else s
        )
        is_on = self.look_up(lambda lane: rows >> lane // 16 & banks >> lane // 4 % 4 & 1)
        missing = arith.Constant(0, value.type) if zeros else old
        moved = arith.Select(arith.CmpI("slt", source, _word(0)), missing, self.read(value, source))
        return arith.Select(arith.TruncI(is_on, type=i1), moved, old)

    def ballot(self, holds: Value, type: Type) -> Value:
        bit = arith.ShLI(arith.ExtUI(holds, type=i64), arith.ExtUI(self.lane(), type=i64))
        bits = gpu.SubgroupReduce(bit, "or")
        return bits if type is i64 else arith.TruncI(bits, type=type)

    def count_below(self, bits: Value, first: int, start: Value) -> Value:
        below = self.look_up(lambda lane: (1 << min(max(lane - first, 0), 32)) - 1)
        return arith.AddI(math.CtPop(arith.AndI(bits, below)), start)

    def shuffle(self, op: Any) -> Value:
        """PTX's `shfl.sync`, whose last operand holds a segment's mask and a clamp."""
        lane, offset = self.lane(), arith.AndI(op.offset, _word(31))
        segment = arith.AndI(arith.ShRUI(op.mask_and_clamp, _word(8)), _word(31))
        within, start = arith.XOrI(segment, _word(31)), arith.AndI(lane, segment)
        limit = arith.OrI(start, arith.AndI(op.mask_and_clamp, within))
        move: Any = {"up": arith.SubI, "down": arith.AddI, "bfly": arith.XOrI}.get(op.kind)
        source = move(lane, offset) if move else arith.OrI(start, arith.AndI(offset, within))
        valid = arith.CmpI("sge" if op.kind == "up" else "sle", source, limit)
        moved = self.read(op.val, arith.Select(valid, source, lane))
        return (
            pack(op.type, [([0], moved), ([1], valid)]) if op.return_value_and_is_valid else moved
        )


def _computed(op: Any, wave: _Wave) -> Sequence[Value] | None:
    match op:
        case amdgpu.BufferAccess():
            return buffer_accesses.access(op)
        case amdgpu.FatRawBufferCast():
            return buffer_accesses.guard_users(op)
        case amdgpu.GatherToLds():
            return buffer_accesses.gather(op)
        case amdgpu.Dpp():
            masks = op.row_mask, op.bank_mask
            return [wave.dpp(op.old, op.source, op.control, *masks, op.bound_ctrl)]
        case amdgpu.SwizzleBitMode():
            return [wave.swizzled(op.source, op.pattern)]
        case amdgpu.PermlaneSwap():
            return [wave.read(op.source, arith.XOrI(wave.lane(), _word(op.row_length)))]
        case amdgpu.ExtPackedFp8():
            return [_unpacked(op)]
        case amdgpu.PackedTrunc2xFp8():
            return [_packed(op)]
    found = _intrinsic(op, wave)
    return None if found is None else [found]


def _intrinsic(op: Any, wave: _Wave) -> Value | None:
    match op.name.removeprefix("rocdl."):
        case "update.dpp":
            return wave.dpp(op.old, op.src, op.dppCtrl, op.rowMask, op.bankMask, op.boundCtrl)
        case "ds_bpermute":
            return wave.read(op.b, arith.ShRUI(op.a, _word(2)))
        case "ds_swizzle" if isinstance(pattern := ix.literal(op.b), int) and pattern < 0xC000:
            return wave.swizzled(op.a, pattern)
        case "readlane":
            return wave.read(op.a, op.b)
        case "readfirstlane":
            return gpu.SubgroupBroadcast(op.a, None, "first_active_lane")
        case "ballot":
            return wave.ballot(op.pred, op.type)
        case "mbcnt.lo" | "mbcnt.hi":
            return wave.count_below(op.a, 32 * op.name.endswith("hi"), op.b)
        case "nvvm.shfl.sync":
            return wave.shuffle(op)
        case name if name in _MATH:
            value: Value = _MATH[name](op.arg)
            return value
    return None


def _unpacked(op: amdgpu.ExtPackedFp8) -> Value:
    element = getattr(op.source.type, "element", op.source.type)
    wide = [
        arith.ExtF(each, type=f32)
        for each in vector.ToElements(retyped(op.source, element)).results
    ]
    padded = [*wide, *[arith.Constant(0.0, f32)] * 8]
    if op.type is f32:
        return padded[op.position]
    return vector.FromElements(padded[2 * op.position :][:2], type=op.type)


def _packed(op: amdgpu.PackedTrunc2xFp8) -> Value:
    assert isinstance(op.type, VectorType)
    word = op.existing or arith.Constant(0.0, op.type)
    for number, each in enumerate(op.operands[: 1 + (op.second is not None)]):
        narrow = arith.TruncF(each, type=op.type.element)
        word = vector.Insert.at(narrow, word, 2 * op.position + number)
    return word
