"""Lowers a `gpu.module` to the llvm dialect. A target's subclass supplies its instructions."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from math import prod
from typing import Any

from pymlir.conversion import convert_to_llvm
from pymlir.conversion.gpu_to_device.math_calls import library_calls
from pymlir.conversion.gpu_to_device.subgroups import EXCHANGES, EXPANSIONS, MAX_THREADS, Wave
from pymlir.conversion.to_llvm import (
    Declarations,
    LLVMTypeConverter,
    MemRefDescriptor,
    lower_arguments,
)
from pymlir.conversion.to_llvm.descriptors import pack
from pymlir.conversion.to_llvm.functions import lowered_argument_attributes
from pymlir.dialects import arith, cf, gpu, llvm, scf
from pymlir.ir import (
    Attribute,
    FloatType,
    IntegerAttr,
    IntegerType,
    MemRefType,
    MLIRError,
    Operation,
    Symbols,
    Type,
    Value,
    at_start,
    detached,
    f64,
    i1,
    i8,
    i32,
)
from pymlir.ods.functions import attribute_lists
from pymlir.rewrite import Converted, Pattern, convert, lowering, pattern
from pymlir.rewrite.manager import Steps
from pymlir.transforms.gpu.report_failures import REPORTED
from pymlir.transforms.structured import DIRECT, dialects_in, lower_structure

_EXCHANGE_NAMES = tuple([each.name for each in EXCHANGES])
BUFFER_ALIGNMENT = 16
WORKGROUP_SPACE = 3


class DeviceLowering:
    """One run over one module."""

    native_wave = 32
    private_space = 0
    exit_intrinsic = ""
    """Ends a work-item, or its wave, if the target can."""

    def __init__(
        self, module: gpu.Module, index_width: int = 64, bare_pointers: bool = False
    ) -> None:
        if not 0 <= index_width <= 64:
            raise MLIRError(f"index-bitwidth must be from 0 to 64, not {index_width}")
        self.module = module
        numbers = {"global": 1, "workgroup": WORKGROUP_SPACE, "private": self.private_space}
        self.spaces = {gpu.AddressSpace.attribute(name): number for name, number in numbers.items()}

        def space_number(space: Attribute) -> int | None:
            is_private = isinstance(space, IntegerAttr) and space.value == 5
            return self.private_space if is_private else self.spaces.get(space)

        self.types = LLVMTypeConverter(index_width or 64, space_number)
        self.kernel_types = self.types.with_bare_pointers(bare_pointers)
        self.declarations = Declarations()
        self._shared: dict[tuple[Type, int], str] = {}
        self._symbols = Symbols()

    # What a target supplies, beside the `Hardware` of subgroups.

    def axis_value(self, op: gpu.AxisQuery, limit: int) -> Value:
        """An id or size, as an `i32` that is at most `limit`."""
        raise NotImplementedError

    def barrier(self) -> None:
        raise NotImplementedError

    def printf(self, template: str, arguments: Sequence[Value]) -> None:
        """The arguments are `i32`, `i64` or `f64`."""
        raise NotImplementedError

    def fail(self, message: str) -> None:
        """Stop the kernel with an error."""
        intrinsic("trap")

    def math_function(self, name: str, type: Type) -> str | None:
        raise NotImplementedError

    def kernel_attributes(self, kernel: gpu.Func) -> dict[str, Attribute]:
        raise NotImplementedError

    def read_lane(self, wave: Wave, word: Value, source: Value, width: Value) -> Value:
        raise NotImplementedError

    def read_opposite(self, word: Value, mask: int) -> Value | None:
        return None

    def active_lanes(self, wave: Wave) -> Value | None:
        return None

    # The run.

    def run(self) -> None:
        Steps(self.module).run_if(_EXCHANGE_NAMES, "gpu-reconverge-subgroups")
        expansions = [pattern(roots=EXPANSIONS)(self._expand), pattern(self._expand_assert)]
        convert(self.module, [*expansions, pattern(_expand_global_id)])
        lower_structure(Steps(self.module))
        present = {op.name for op in self.module.walk()}
        patterns = convert_to_llvm.patterns(dialects_in(self.module) & DIRECT)
        patterns += [library_calls(self.math_function, self.declarations, present)]
        legal = ["llvm", "rocdl", "nvvm"]
        convert(self.module, patterns + self.patterns(), legal=legal, types=self.types, full=True)

    def patterns(self) -> list[Pattern]:
        """For functions, ids, barriers, printing and dynamic work-group memory."""
        methods = self._function, self._return, self._query, self._barrier, self._printf
        return [lowering(method) for method in (*methods, self._dynamic_memory)]

    def wave_size(self, op: Operation) -> int:
        """A function that kernels call follows the size on which they agree."""
        sizes = {gpu.wave_size_of(op)}
        if None in sizes:
            sizes = {gpu.wave_size_of(kernel) for kernel in self.module.kernels}
        if len(sizes) > 1 or min([size or 1 for size in sizes], default=1) < 1:
            raise op.error("needs one positive wave size for all the kernels of its module")
        return next(iter(sizes), None) or self.native_wave

    def _expand(self, op: Operation) -> list[Value]:
        expand = next(each for kind, each in EXPANSIONS.items() if isinstance(op, kind))
        return expand(op, Wave(op, self.wave_size(op), self))

    def _expand_assert(self, op: cf.Assert) -> list[Value]:
        with scf.when(arith.XOrI(op.condition, arith.Constant(1, i1))):
            if REPORTED in op.attributes and self.exit_intrinsic:
                intrinsic(self.exit_intrinsic)
            else:
                self.fail(op.msg)
        return []

    def _workgroup_global(self, name: str, type: Type, alignment: int, **settings: Any) -> str:
        with detached():
            made = llvm.Global(name, type, alignment=alignment, addr_space=3, **settings)
        return self._symbols.insert(self.module, made, self.module.body.entry.first_op)

    def _shared_array(self, type: Type, count: int) -> Value:
        """The module's one array of this type in work-group memory; of no length, the dynamic."""
        if (type, count) not in self._shared:
            name, linkage = ("__exchange", "internal") if count else ("__dynamic", "external")
            array = llvm.ArrayType(count, type)
            made = self._workgroup_global(name, array, BUFFER_ALIGNMENT, linkage=linkage)
            self._shared[type, count] = made
        return llvm.AddressOf(self._shared[type, count], type=llvm.PointerType(WORKGROUP_SPACE))

    def workgroup_slot(self, type: Type, count: int, position: Value) -> Value:
        return llvm.GetElementPtr(self._shared_array(type, count), [position], type)

    def _dynamic_memory(self, op: gpu.DynamicSharedMemory, new: Converted) -> Value:
        pointer = self._shared_array(i8, 0)
        return MemRefDescriptor.build(self.types, op.type, pointer, pointer, 0, [0], [1]).value

    def _function(self, op: gpu.Func, new: Converted) -> bool | None:
        types = self.kernel_types if op.is_kernel else self.types
        if not types.can_convert(*op.body.entry.argument_types, *op.output_types):
            return None
        if op.known_block_size and not 0 < prod(op.known_block_size) <= MAX_THREADS:
            count = prod(op.known_block_size)
            raise op.error(
                f"has work-groups of {count} work-items; the limit is 1 to {MAX_THREADS}"
            )
        with at_start(op.body.entry):
            for kind in ("workgroup", "private"):
                for buffer, attributes in op.buffer_attributes(kind):
                    if buffer.has_uses:
                        descriptor = self._buffer(op, buffer, kind, attributes)
                        buffer.replace_all_uses_with(new.cast(descriptor, buffer.type))
        op.body.entry.erase_arguments(range(op.leading_arguments, len(op.body.arguments)))
        inputs = [
            each
            for type, given in zip(op.input_types, op.argument_attributes, strict=True)
            for each in lowered_argument_attributes(types, type, given)
        ]
        attributes = {k: v for k, v in op.discardable_attributes.items() if "." in k}
        attributes |= attribute_lists(inputs, [])
        if op.is_kernel:
            attributes |= self.kernel_attributes(op)
        for name in ("known_block_size", "known_grid_size"):
            attributes |= {f"gpu.{name}": op.attributes[name]} if name in op.attributes else {}
        type = types.function_type(op.function_type)
        lowered = llvm.Func(op.sym_name, type, attributes=attributes)
        lower_arguments(new, lowered.body.take_blocks(op.body), types)
        op.erase()
        return True

    def _buffer(
        self, op: gpu.Func, buffer: Value, kind: str, attributes: Mapping[str, Attribute]
    ) -> Value:
        type = buffer.type
        if not isinstance(type, MemRefType) or not type.is_static or type.layout is not None:
            raise op.error(f"has a {kind} buffer '{type}' that is not static and contiguous")
        asked = attributes.get("llvm.align")
        alignment = max(asked.value if isinstance(asked, IntegerAttr) else 0, BUFFER_ALIGNMENT)
        array, pointer = llvm.ArrayType(type.num_elements, self.types(type.element)), None
        if kind == "workgroup":
            name = f"__wg_{op.sym_name}_{buffer.number - op.leading_arguments}"
            name = self._workgroup_global(name, array, alignment, linkage="internal")
            pointer = llvm.AddressOf(name, type=llvm.PointerType(WORKGROUP_SPACE))
        stack = llvm.PointerType(self.private_space)
        start: Value = pointer or llvm.Alloca(
            llvm.Constant(1, i32), array, alignment, type=stack, site=buffer.site
        )
        if start.type is not self.types.pointer_to(type):
            if self.types.address_space(type) != 0:
                raise op.error(f"has a {kind} buffer '{type}' in another kind's memory space")
            start = llvm.AddrSpaceCast(start, type=llvm.ptr)
        return MemRefDescriptor.of_pointer(self.types, type, start).value

    def _return(self, op: gpu.Return, new: Converted) -> Operation:
        values = new(op.values)
        if len(values) > 1:
            parts = [((number,), value) for number, value in enumerate(values)]
            values = [pack(self.types.result_type(op.operand_types), parts)]
        return llvm.Return(values[0] if values else None)

    def _query(self, op: gpu.AxisQuery, new: Converted) -> Value:
        is_block = isinstance(op, gpu.ThreadId | gpu.BlockDim)
        is_size = isinstance(op, gpu.BlockDim | gpu.GridDim | gpu.ClusterDim | gpu.ClusterDimBlocks)
        limit = min(op.upper_bound or 2**31, MAX_THREADS if is_block else 2**31 - 1)
        function = op.enclosing(llvm.Func)
        if function and (is_block or isinstance(op, gpu.BlockId | gpu.GridDim)):
            known: Any = function.attributes.get(
                f"gpu.known_{'block' if is_block else 'grid'}_size"
            )
            limit = max(known.values[op.axis], 1) if known else limit
            if known and (is_size or limit == 1):
                return self.types.index(limit if is_size else 0)
        value = self.axis_value(op, limit if is_size else limit - 1)
        wanted = self.types.index_type
        if wanted.width == 32:
            return value
        return (
            llvm.ZExt(value, True, type=wanted)
            if wanted.width > 32
            else llvm.Trunc(value, type=wanted)
        )

    def _barrier(self, op: gpu.Barrier, new: Converted) -> list[Value]:
        self.barrier()
        return []

    def _printf(self, op: gpu.Printf, new: Converted) -> list[Value]:
        self.printf(op.template, [_promoted(op, each) for each in new(op.arguments)])
        return []


def _expand_global_id(op: gpu.GlobalId) -> Value:
    start = arith.MulI(gpu.BlockId(op.dimension), gpu.BlockDim(op.dimension))
    return arith.AddI(start, gpu.ThreadId(op.dimension))


def _promoted(op: Operation, value: Value) -> Value:
    """As C passes it to a variadic function."""
    type = value.type
    if not isinstance(type, IntegerType | FloatType) or type.width > 64:
        raise op.error(f"cannot print a '{type}'")
    if isinstance(type, FloatType):
        return value if type is f64 else llvm.FPExt(value, type=f64)
    if type.width in (32, 64):
        return value
    extend = llvm.ZExt if type is i1 else llvm.SExt
    return extend(value, type=IntegerType(32 if type.width < 32 else 64))


def intrinsic(name: str, *arguments: Value, output: Type | None = None) -> Any:
    """Call `llvm.NAME`. Gives its result, if it has an `output`."""
    call = llvm.CallIntrinsic(f"llvm.{name}", arguments, result_types=[output] if output else [])
    return call.results[0] if output else None
