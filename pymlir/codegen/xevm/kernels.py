"""Lowers a `gpu.module` to the llvm dialect, with OpenCL's built-ins and address spaces."""

from __future__ import annotations

from collections.abc import Sequence

from pymlir.conversion import convert_xevm_to_llvm
from pymlir.conversion.gpu_to_device import DeviceLowering
from pymlir.conversion.gpu_to_device.device import BUFFER_ALIGNMENT, WORKGROUP_SPACE
from pymlir.conversion.gpu_to_device.subgroups import Wave, word
from pymlir.conversion.reconcile_unrealized_casts import ReconcileUnrealizedCasts
from pymlir.conversion.to_llvm.opencl import call_builtin, mangled, type_code
from pymlir.dialects import arith, gpu, llvm, memref, xevm
from pymlir.dialects.xegpu.access import is_shared
from pymlir.dialects.xevm.blocks import SUBGROUP_SIZE
from pymlir.dialects.xevm.hardware import check_wave_size
from pymlir.ir import (
    UNIT,
    Attribute,
    DictionaryAttr,
    IntegerAttr,
    MemRefType,
    MLIRError,
    Type,
    Value,
    at_start,
    before,
    constant_int,
    i8,
    i32,
    insert,
)
from pymlir.rewrite import Pattern, convert

GLOBAL, CONSTANT, GENERIC = 1, 2, 4
_WIDEST_SUBGROUP = 32
_BOTH_MEMORIES = 3
_QUERIES = {
    gpu.ThreadId: "local_id", gpu.BlockDim: "local_size",
    gpu.BlockId: "group_id", gpu.GridDim: "group_count",
}  # fmt: skip


class XeLowering(DeviceLowering):
    native_wave = SUBGROUP_SIZE

    def run(self) -> None:
        for op in self.module.walk():
            if isinstance(op, memref.Alloc):
                _allocate_statically(op)
            elif op.dialect_name == "xevm":
                check_wave_size(op, self.wave_size(op))
        # A memref with no memory space is global, unless one such is on the stack.
        stacked = [op.type for op in self.module.walk(memref.Alloca)]
        on_stack = any(isinstance(t, MemRefType) and t.memory_space is None for t in stacked)
        self.types.default_space = self.kernel_types.default_space = GENERIC if on_stack else GLOBAL
        convert(self.module, convert_xevm_to_llvm.patterns(), illegal=[xevm.dialect])
        super().run()
        ReconcileUnrealizedCasts().run(self.module)
        self._take_dynamic_memory()
        for op in self.module.walk():
            if isinstance(op, llvm.Func | llvm.Call):
                op.cconv = "spir_kernelcc" if gpu.is_kernel(op) else "spir_funccc"
            if isinstance(op, llvm.Func) and gpu.is_kernel(op):
                _take_global_pointers(op)
            elif isinstance(op, llvm.Alloca) and op.type is not llvm.ptr:
                with before(op):
                    op.replace_with(self._placed(op))

    def _take_dynamic_memory(self) -> None:
        """SPIR-V has no variable for it, so a kernel that uses it takes one more argument."""
        if (name := self._shared.get((i8, 0))) is None:
            return
        for function in self.module.walk(llvm.Func):
            uses = [op for op in function.walk(llvm.AddressOf) if op.global_name == name]
            if uses and not gpu.is_kernel(function):
                raise uses[0].error(
                    "can reach dynamic shared memory only in a kernel on Intel's GPUs"
                )
            if uses:
                pointer = function.body.entry.add_argument(uses[0].type)
                function.set_signature(function.body.entry.argument_types, [])
                if function.arg_attrs:
                    function.arg_attrs = [*function.arg_attrs, DictionaryAttr()]
                for use in uses:
                    use.replace_with(pointer)
        next(op for op in self.module.walk(llvm.Global) if op.sym_name == name).erase()

    def _placed(self, slot: llvm.Alloca) -> Value:
        """SPIR-V's stack is all private, so shared memory is a variable of the module."""
        if slot.type is not llvm.PointerType(WORKGROUP_SPACE):
            private = llvm.Alloca(slot.size, slot.elem_type, slot.alignment)
            return llvm.AddrSpaceCast(private, type=slot.type)
        if (count := constant_int(slot.size)) is None:
            raise MLIRError("a buffer in shared local memory needs a static size", slot.site)
        array = llvm.ArrayType(count, slot.elem_type)
        alignment = max(slot.alignment or 0, BUFFER_ALIGNMENT)
        name = self._workgroup_global("__shared", array, alignment, linkage="internal")
        return llvm.AddressOf(name, type=slot.type)

    def patterns(self) -> list[Pattern]:
        return super().patterns() + convert_xevm_to_llvm.patterns()

    def axis_value(self, op: gpu.AxisQuery, limit: int) -> Value:
        if type(op) not in _QUERIES:
            raise op.error("asks about clusters, which Intel's GPUs lack")
        query = xevm.dialect.ops[f"xevm.{_QUERIES[type(op)]}.{op.dimension}"]
        return insert(query.create((), [i32], site=op.site)).results[0]

    def barrier(self) -> None:
        call_builtin(self.declarations, "barrier", [llvm.Constant(_BOTH_MEMORIES, i32)], codes="j")

    def _subgroup_size(self, wave_size: int) -> int:
        return _WIDEST_SUBGROUP if wave_size > self.native_wave else self.native_wave

    def read_lane(self, wave: Wave, value: Value, source: Value, width: Value) -> Value:
        if min(wave.size, wave.most_threads) > _WIDEST_SUBGROUP:
            raise wave.op.error(f"needs a wave size of at most {_WIDEST_SUBGROUP} on Intel's GPUs")
        first = arith.AndI(wave.thread(), word(max(self._subgroup_size(wave.size) - wave.size, 0)))
        arguments = value, arith.AddI(first, source)
        return call_builtin(self.declarations, "sub_group_shuffle", arguments, i32, "ij").results[0]

    def math_function(self, name: str, type: Type) -> str | None:
        if name == "powi":
            return mangled("pown", [type_code(type), "i"])
        return mangled(name, [type_code(type)] * (2 if name in ("atan2", "pow", "fmod") else 1))

    def kernel_attributes(self, kernel: gpu.Func) -> dict[str, Attribute]:
        size = self._subgroup_size(gpu.wave_size_of(kernel) or self.native_wave)
        attributes = {"gpu.kernel": UNIT, "intel_reqd_sub_group_size": IntegerAttr(size, i32)}
        known = kernel.attributes.get("known_block_size")
        return attributes | ({"reqd_work_group_size": known} if known else {})

    def printf(self, template: str, arguments: Sequence[Value]) -> None:
        text = self.declarations.string(template, "text", CONSTANT)
        type = llvm.FuncType(i32, [text.type], True)
        name = self.declarations.function("_Z6printfPU3AS2Kcz", type)
        llvm.Call(name, [text, *arguments], var_callee_type=type, result_types=[i32])

    def fail(self, message: str) -> None:
        """A kernel cannot stop itself in SPIR-V, so it only says what failed."""
        self.printf(message.replace("%", "%%") + "\n", [])


def _allocate_statically(buffer: memref.Alloc) -> None:
    """A kernel has no heap, but Intel's programs ask for shared local memory this way."""
    if is_shared(buffer.type) and not buffer.operands:
        for release in [each for each in buffer.users if isinstance(each, memref.Dealloc)]:
            release.erase()
        with before(buffer):
            buffer.replace_with(memref.Alloca(alignment=buffer.alignment, type=buffer.type))


def _take_global_pointers(kernel: llvm.Func) -> None:
    """A kernel's arguments cannot be generic."""
    entry = kernel.body.entry
    with at_start(entry):
        for argument in entry.arguments:
            if argument.type is llvm.PointerType(GENERIC):
                cast = llvm.AddrSpaceCast(argument, type=argument.type)
                argument.type = llvm.PointerType(GLOBAL)
                argument.replace_all_uses_with(cast, but=[cast])
    kernel.set_signature(entry.argument_types, [])
