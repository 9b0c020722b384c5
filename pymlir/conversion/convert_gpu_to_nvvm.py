"""Lowers kernels to the llvm and nvvm dialects, for NVIDIA's GPUs."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any

from pymlir.conversion import warp_to_nvvm
from pymlir.conversion.convert_nvvm_to_llvm import lower_to_assembly
from pymlir.conversion.gpu_to_device import DeviceLowering
from pymlir.conversion.gpu_to_device.device import intrinsic
from pymlir.conversion.gpu_to_device.math_calls import by_elements
from pymlir.conversion.gpu_to_device.subgroups import MAX_THREADS, Wave
from pymlir.conversion.gpu_to_device.subgroups import word as number
from pymlir.conversion.to_llvm import unrolled
from pymlir.dialects import arith, gpu, llvm, math, nvvm, scf
from pymlir.ir import (
    UNIT,
    Attribute,
    DenseArrayAttr,
    Operation,
    Type,
    Value,
    at_start,
    bf16,
    constant_int,
    element_type,
    f16,
    f32,
    i32,
    i64,
)
from pymlir.ir.builder import current_point
from pymlir.rewrite import Converted, Pass, Pattern, lowering, option
from pymlir.transforms.gpu.narrow_math import ENDS_NARROW

__all__ = ["ConvertGpuToNVVM"]

WARP = 32
_BARRIERS = 16
_REGISTERS = {
    gpu.ThreadId: "tid", gpu.BlockDim: "ntid", gpu.BlockId: "ctaid", gpu.GridDim: "nctaid",
    gpu.ClusterId: "clusterid", gpu.ClusterDim: "nclusterid",
    gpu.ClusterBlockId: "cluster.ctaid", gpu.ClusterDimBlocks: "cluster.nctaid",
}  # fmt: skip


def _assembly(instruction: str, *operands: Value) -> Value:
    """On f32s."""
    text = f"{instruction} {', '.join([f'${n}' for n in range(len(operands) + 1)])};"
    return llvm.InlineAsm(operands, text, "=f" + ",f" * len(operands), result_types=[f32]).results[
        0
    ]


def _one_instruction(op: Any, new: Converted) -> Value | None:
    """Where an approximation is allowed. That for `rsqrt` is all that CUDA's `rsqrtf` is."""
    instruction, is_allowed = {
        math.Exp2: ("ex2.approx.ftz.f32", "afn" in op.fastmath),
        math.Tanh: ("tanh.approx.f32", ENDS_NARROW in op.attributes),
        math.Rsqrt: ("rsqrt.approx.f32", True),
    }[type(op)]
    if not is_allowed or element_type(op.type) is not f32:
        return None
    scalar = partial(_assembly, instruction)
    return unrolled(partial(by_elements, scalar), [new(op.operands[0])], new(op.type))


def _refined_quotient(a: Value, b: Value, in_range: bool) -> Value:
    """One Newton step, where that makes sense. `in_range`: 1 / b is far from f32's limits."""
    inverse = _assembly("rcp.approx.ftz.f32", b)
    guess = llvm.FMul(a, inverse) if in_range else _assembly("div.full.f32", a, b)
    rest = intrinsic("fma", llvm.FNeg(b), guess, a, output=f32)
    if in_range:
        helps = llvm.FCmp("one", rest, llvm.Constant(0.0, f32))
    else:
        sizes = [intrinsic("fabs", e, output=f32) for e in (llvm.FMul(rest, inverse), guess)]
        helps = llvm.FCmp("olt", *sizes)
    return llvm.Select(helps, intrinsic("fma", rest, inverse, guess, output=f32), guess)


def _narrow_quotient(op: Any, new: Converted) -> Value | None:
    """Without the call by which an f32 division rounds rare cases: it makes a tile spill.

    Those of 16-bit floats are still correctly rounded.
    """
    if (element := element_type(op.type)) not in (f16, bf16) and ENDS_NARROW not in op.attributes:
        return None

    def scalar(*operands: Value) -> Value:
        if element is f32:
            return _refined_quotient(operands[0], operands[1], in_range=False)
        a, b = [llvm.FPExt(each, type=f32) for each in operands]
        if element is bf16:  # Its 2 ulps of error cannot cross a point halfway between two bf16s.
            return llvm.FPTrunc(_assembly("div.full.f32", a, b), type=element)
        return llvm.FPTrunc(_refined_quotient(a, b, in_range=True), type=element)

    return unrolled(partial(by_elements, scalar), new(op.operands), new(op.type))


class _NVVMLowering(DeviceLowering):
    native_wave = WARP
    exit_intrinsic = "nvvm.exit"
    most_threads = MAX_THREADS
    """What the module's kernels of unknown size may be launched with."""

    def run(self) -> None:
        for kernel in self.module.walk(gpu.Func):
            warp_to_nvvm.prepare_for_wgmma(kernel)
        super().run()
        lower_to_assembly(self.module)

    def patterns(self) -> list[Pattern]:
        return [
            *super().patterns(),
            *warp_to_nvvm.patterns(),
            lowering(benefit=3, roots=[math.Exp2, math.Tanh, math.Rsqrt])(_one_instruction),
            lowering(benefit=3, roots=[arith.DivF])(_narrow_quotient),
        ]

    def axis_value(self, op: gpu.AxisQuery, limit: int) -> Value:
        register = nvvm.op(f"read.ptx.sreg.{_REGISTERS[type(op)]}.{op.dimension}")
        value: Value = register(llvm.ConstantRangeAttr(32, 0, limit + 1), type=i32)
        return value

    def barrier(self) -> None:
        nvvm.op("barrier0")()

    def read_lane(self, wave: Wave, word: Value, source: Value, width: Value) -> Value:
        known = constant_int(width)
        if min(wave.size, wave.most_threads, known or wave.size) <= WARP:
            return self._within_warp(wave, word, source, width)
        if known is not None:
            return self._across_warps(wave, word, source, width)
        return scf.if_(
            arith.CmpI("ule", width, number(WARP)),
            lambda: [self._within_warp(wave, word, source, width)],
            lambda: [self._across_warps(wave, word, source, width)],
        )[0]

    @staticmethod
    def _first_lane(wave: Wave) -> Value:
        """The warp's lane at which the program's wave starts."""
        return arith.AndI(wave.thread(), number(max(WARP - wave.size, 0)))

    def _within_warp(self, wave: Wave, word: Value, source: Value, width: Value) -> Value:
        start = self._first_lane(wave)
        spare = arith.SubI(number(WARP), arith.MaxUI(width, number(1)))
        members = arith.ShLI(arith.ShRUI(number(-1), spare), start)
        # A lane beyond the width names itself alone, and so waits for no other.
        alone = arith.ShLI(number(1), arith.RemUI(wave.thread(), number(WARP)))
        mask = arith.Select(arith.CmpI("ult", wave.lane(), width), members, alone)
        arguments = mask, word, arith.AddI(start, source), number(WARP - 1)
        moved: Value = nvvm.op("shfl.sync")(*arguments, "idx", type=i32)
        return moved

    @cached_property
    def _has_barriers(self) -> bool:
        return any(isinstance(op, gpu.Barrier | gpu.AllReduce) for op in self.module.walk())

    def _across_warps(self, wave: Wave, word: Value, source: Value, width: Value) -> Value:
        """Through work-group memory. Each wave has a barrier of its own; 0 is the work-group's."""
        if self._has_barriers:
            self.most_threads = (_BARRIERS - 1) * wave.size
            if wave.block_size and wave.most_threads > self.most_threads:
                raise wave.op.error(
                    f"crosses warps, which beside barriers allows {self.most_threads} work-items "
                    "in a work-group; use fewer, or a wave size of 32"
                )

        def meet() -> None:
            barrier = arith.RemUI(arith.AddI(wave.number(), number(1)), number(_BARRIERS))
            # `nvvm.barrier` is the aligned form, which all the lanes of a warp must reach.
            intrinsic("nvvm.barrier.cta.sync.count", barrier, number(wave.size))

        def slot(lane: Value) -> Value:
            position = arith.AddI(arith.MulI(wave.number(), number(wave.size)), lane)
            count = -(-wave.most_threads // wave.size) * wave.size
            return self.workgroup_slot(i32, count, position)

        llvm.Store(word, slot(wave.lane()))
        meet()
        moved = llvm.Load(slot(arith.AndI(source, number(wave.size - 1))), type=i32)
        meet()
        return moved

    def math_function(self, name: str, type: Type) -> str | None:
        return f"__nv_{name}{'f' * (type is f32)}"

    def kernel_attributes(self, kernel: gpu.Func) -> dict[str, Attribute]:
        # Without a limit, the assembler may use more registers than a large work-group can have.
        sizes = tuple(kernel.known_block_size or (self.most_threads,))
        return {"nvvm.kernel": UNIT, "nvvm.maxntid": DenseArrayAttr(i32, sizes)}

    def _text(self, text: str) -> Value:
        return llvm.AddrSpaceCast(self.declarations.string(text, "text", 1), type=llvm.ptr)

    def printf(self, template: str, arguments: Sequence[Value]) -> None:
        record, point = llvm.StructType([each.type for each in arguments]), current_point.get()
        assert point is not None and point.anchor is not None
        function = point.anchor.enclosing(llvm.Func)
        assert function is not None
        with at_start(function.body.entry):
            memory = llvm.Alloca(llvm.Constant(1, i32), record, 8)
        for position, value in enumerate(arguments):
            llvm.Store(value, llvm.GetElementPtr(memory, [0, position], record))
        self.declarations.call("vprintf", [self._text(template), memory], i32)

    def fail(self, message: str) -> None:
        unknown, line = self._text("kernel"), llvm.Constant(0, i32)
        arguments = self._text(message), unknown, line, unknown, llvm.Constant(1, i64)
        self.declarations.call("__assertfail", arguments)


class ConvertGpuToNVVM(Pass, name="convert-gpu-to-nvvm"):
    """Lower all that a `gpu.module` holds to the llvm and nvvm dialects."""

    anchor = "gpu.module"
    index_bitwidth: int = option(default=0, help="the width of index; 0 for 64")
    use_bare_ptr_memref_call_conv: bool = option(
        default=False, help="pass each memref to a kernel as one pointer"
    )
    allowed_dialects: tuple[str, ...] = option(default=(), help="no effect: all are lowered")
    has_redux: bool = option(default=False, help="no effect: subgroups reduce by shuffles")
    allow_pattern_rollback: bool = option(default=True, help="no effect: nothing is rolled back")

    def run(self, root: Operation) -> None:
        assert isinstance(root, gpu.Module)
        _NVVMLowering(root, self.index_bitwidth, self.use_bare_ptr_memref_call_conv).run()
