"""Lowers kernels to the llvm and rocdl dialects, for AMD's GPUs."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod

from pymlir.chips import Chip, find_chip
from pymlir.conversion.gpu_to_device import DeviceLowering
from pymlir.conversion.gpu_to_device.device import WORKGROUP_SPACE, intrinsic
from pymlir.conversion.gpu_to_device.subgroups import EXCHANGES, Wave
from pymlir.conversion.gpu_to_device.subgroups import word as number
from pymlir.dialects import arith, gpu, llvm, rocdl
from pymlir.dialects.llvm.metadata import AliasDomainAttr, AliasScopeAttr
from pymlir.ir import (
    UNIT,
    ArrayAttr,
    Attribute,
    DenseArrayAttr,
    IntegerType,
    MLIRError,
    Operation,
    StringAttr,
    Type,
    Value,
    before,
    f32,
    f64,
    i1,
    i8,
    i16,
    i32,
    i64,
)
from pymlir.ir.strings import to_bytes
from pymlir.rewrite import Pass, Pattern, option
from pymlir.transforms.gpu.direct_copies import AWAITED
from pymlir.transforms.gpu.matrix_ops import product_of
from pymlir.transforms.structured import dialects_in

__all__ = ["ConvertGpuToROCDL"]

WAVE64 = "rocdl.wave64"
"""Marks a module that a chip with a choice must run in waves of 64."""
LOWERED_FOR = "rocdl.lowered_for"
"""Names the chip, on a module whose exchanges between lanes suit that chip's generation alone."""

_CONSTANT_SPACE = 4
_NATIVE_F32 = ("exp", "exp2", "log", "log2", "log10")
_ARGUMENTS_PER_CALL = 7
_WMMA = "amdgpu.wmma", "rocdl.wmma"
_ROW_MOVES = {7: 0x141, 15: 0x140, 8: 0x128}
"""For `lane ^ mask`: DPP's codes that mirror half a row, mirror a row, and rotate it by 8."""


def _let_loads_pass_copies(function: Operation) -> None:
    """Without alias scopes, LLVM makes each load of LDS wait for every copy that is under way."""
    copies = [op for op in function.walk() if AWAITED in op.attributes]
    if not copies:
        return
    domain = AliasDomainAttr(StringAttr("lds"))
    written, read = [ArrayAttr([AliasScopeAttr(StringAttr(n), domain)]) for n in ("copy", "load")]
    for copy in copies:
        copy.set_attribute(AWAITED, None)
        copy.set_attribute("alias_scopes", written)
    for load in function.walk(llvm.Load):
        if load.operands[0].type is llvm.PointerType(WORKGROUP_SPACE):
            load.set_attribute("alias_scopes", read)
            load.set_attribute("noalias_scopes", written)


class _ROCDLLowering(DeviceLowering):
    private_space = 5
    exit_intrinsic = "amdgcn.endpgm"
    runtime = "HIP"
    chip: Chip

    def choose_wave(self, chip: Chip) -> None:
        self.chip, self.native_wave = chip, chip.wave_size
        exchanges = [op for op in self.module.walk() if isinstance(op, EXCHANGES)]
        if exchanges or any(self.module.walk(gpu.AllReduce)):
            self.module.set_attribute(LOWERED_FOR, StringAttr(chip.name))
        if any(self.wave_size(op) > self.native_wave for op in exchanges):
            self.native_wave = 64
            self.module.set_attribute(WAVE64, UNIT)
            for op in self.module.walk():
                if op.name.startswith(_WMMA) and product_of(op):
                    raise op.error("takes 32 lanes, but its module has subgroup ops over 64")

    def patterns(self) -> list[Pattern]:
        if "amdgpu" not in dialects_in(self.module):
            return super().patterns()
        from pymlir.conversion import convert_amdgpu_to_rocdl

        self.spaces |= convert_amdgpu_to_rocdl.address_spaces()
        return super().patterns() + convert_amdgpu_to_rocdl.patterns(self.chip)

    def run(self) -> None:
        super().run()
        stack = llvm.PointerType(self.private_space)
        for op in self.module.walk(llvm.Alloca):
            if op.type is llvm.ptr:
                with before(op):
                    slot = llvm.Alloca(op.size, op.elem_type, op.alignment, type=stack)
                    op.replace_with(llvm.AddrSpaceCast(slot, type=llvm.ptr))
        if self.chip.direct_copy_bytes:
            for function in self.module.walk(llvm.Func):
                _let_loads_pass_copies(function)

    def axis_value(self, op: gpu.AxisQuery, limit: int) -> Value:
        if isinstance(op, gpu.ThreadId | gpu.BlockId):
            level = "workitem" if isinstance(op, gpu.ThreadId) else "workgroup"
            bounds = {"range": llvm.ConstantRangeAttr(32, 0, limit + 1)}
            found: Value = rocdl.op(f"{level}.id.{op.dimension}")(type=i32, attributes=bounds)
            return found
        if not isinstance(op, gpu.BlockDim | gpu.GridDim):
            raise op.error("cannot be lowered: these chips have no clusters")
        # The hidden arguments start with three 32-bit counts, and then three 16-bit sizes.
        offset, type = (
            (4 * op.axis, i32) if isinstance(op, gpu.GridDim) else (12 + 2 * op.axis, i16)
        )
        hidden = intrinsic("amdgcn.implicitarg.ptr", output=llvm.PointerType(_CONSTANT_SPACE))
        size = llvm.Load(llvm.GetElementPtr(hidden, [offset], i8), type=type, invariant=True)
        return size if type is i32 else llvm.ZExt(size, type=i32)

    def barrier(self) -> None:
        rocdl.op("barrier")()

    def _first_lane(self, wave: Wave) -> Value:
        """The hardware's lane at which the program's wave starts."""
        return arith.AndI(wave.thread(), number(self.native_wave - wave.size))

    def read_lane(self, wave: Wave, word: Value, source: Value, width: Value) -> Value:
        lane = arith.AddI(self._first_lane(wave), arith.AndI(source, number(wave.size - 1)))

        if self.chip.permutes_by_halves and wave.size == 64:
            # It crosses the halves with all lanes on, since a lane that is off would give 0.
            moved: Value = intrinsic("amdgcn.wave.shuffle", word, lane, output=i32)
        else:
            moved = rocdl.op("ds_bpermute")(arith.MulI(lane, number(4)), word)
        return moved

    def read_opposite(self, word: Value, mask: int) -> Value | None:
        """DPP moves data within a row of 16 lanes, without the trip through the LDS hardware."""
        if mask >= 16:
            return None
        # No lane keeps this. It gives the move a register of its own, as a move in place would be
        # misread by the emulator that checks these kernels; LLVM would fold a neutral value away.
        old = number(2)
        while mask:
            part = mask if mask < 4 or mask in _ROW_MOVES else 15 if mask > 8 else 7
            quads = sum([(lane ^ part) << 2 * lane for lane in range(4)])
            word = rocdl.op("update.dpp")(old, word, _ROW_MOVES.get(part, quads), 15, 15, False)
            mask ^= part
        return word

    def active_lanes(self, wave: Wave) -> Value:
        bits = IntegerType(self.native_wave)
        active = rocdl.op("ballot")(llvm.Constant(1, i1), type=bits)
        active = active if bits is i64 else llvm.ZExt(active, type=i64)
        return llvm.LShr(active, llvm.ZExt(self._first_lane(wave), type=i64))

    def math_function(self, name: str, type: Type) -> str | None:
        if type is f32 and name in _NATIVE_F32:
            return None
        return f"__ocml_{'pown' if name == 'powi' else name}_{type}"

    def kernel_attributes(self, kernel: gpu.Func) -> dict[str, Attribute]:
        sizes = kernel.known_block_size
        low, high = (prod(sizes),) * 2 if sizes else (1, 1024)
        attributes = {
            "rocdl.kernel": UNIT,
            "rocdl.flat_work_group_size": StringAttr(f"{low},{high}"),
        }
        exact = {"rocdl.reqd_work_group_size": DenseArrayAttr(i32, tuple(sizes))} if sizes else {}
        return attributes | exact

    def printf(self, template: str, arguments: Sequence[Value]) -> None:
        text = self.declarations.string(template, "printf_format", _CONSTANT_SPACE)
        if self.runtime == "OpenCL":
            type = llvm.FuncType(i32, [text.type], True)
            self.declarations.function("printf", type)
            llvm.Call("printf", [text, *arguments], var_callee_type=type, result_types=[i32])
            return

        def call(name: str, *given: Value) -> Value:
            return self.declarations.call(f"__ockl_printf_{name}", given, i64).results[0]

        def as_bits(value: Value) -> Value:
            cast = llvm.Bitcast if value.type is f64 else llvm.SExt
            return value if value.type is i64 else cast(value, type=i64)

        zero = llvm.Constant(0, i64)
        length = llvm.Constant(len(to_bytes(template)) + 1, i64)
        text = llvm.AddrSpaceCast(text, type=llvm.ptr)
        is_last = llvm.Constant(int(not arguments), i32)
        state = call("append_string_n", call("begin", zero), text, length, is_last)
        for start in range(0, len(arguments), _ARGUMENTS_PER_CALL):
            group = [as_bits(each) for each in arguments[start : start + _ARGUMENTS_PER_CALL]]
            is_last = llvm.Constant(int(start + len(group) == len(arguments)), i32)
            padding = [zero] * (_ARGUMENTS_PER_CALL - len(group))
            count = llvm.Constant(len(group), i32)
            state = call("append_args", state, count, *group, *padding, is_last)


class ConvertGpuToROCDL(Pass, name="convert-gpu-to-rocdl"):
    """Lower all that a `gpu.module` holds to the llvm and rocdl dialects."""

    anchor = "gpu.module"
    chipset: str = option(default="", help="the chip; by default the target's, else gfx942")
    runtime: str = option(default="HIP", help="whose printf to call: HIP or OpenCL")
    index_bitwidth: int = option(default=0, help="the width of index; 0 for 64")
    use_bare_ptr_memref_call_conv: bool = option(
        default=False, help="pass each memref to a kernel as one pointer"
    )
    allowed_dialects: tuple[str, ...] = option(default=(), help="no effect: all are lowered")

    def run(self, root: Operation) -> None:
        assert isinstance(root, gpu.Module)
        if self.runtime not in ("HIP", "OpenCL", "unknown"):
            raise MLIRError(f"unknown runtime '{self.runtime}'; the runtimes are HIP and OpenCL")
        attached = [each.chip for each in root.targets or () if isinstance(each, rocdl.TargetAttr)]
        # To upstream, gfx000 says that no chip is named.
        named = [each for each in (self.chipset, *attached) if each not in ("", "gfx000")]
        chip = find_chip(next(iter(named), "gfx942"), "amdgpu")
        lowering = _ROCDLLowering(root, self.index_bitwidth, self.use_bare_ptr_memref_call_conv)
        lowering.runtime = self.runtime
        lowering.choose_wave(chip)
        lowering.run()
