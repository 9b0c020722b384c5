"""A whole program to a `gpu.module`: its kernels, their arguments, and its buffers."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise, product

from pycparser import c_ast

from pymlir.dialects import arith, gpu, memref, scf
from pymlir.dialects.builtin import Module
from pymlir.frontend.opencl.abi import (
    IMAGE_ARGUMENTS,
    LAUNCH_ARGUMENTS,
    UNEVEN_ARGUMENTS,
    USUAL_OFFSETS,
)
from pymlir.frontend.opencl.c_types import (
    BOOL,
    INT,
    UCHAR,
    VOID,
    ImageType,
    Numeric,
    PointerTo,
    Qualified,
    holds_pointer,
)
from pymlir.frontend.opencl.calls import Translator
from pymlir.frontend.opencl.memory import ALIGNMENT, memref_type, stored_type
from pymlir.frontend.opencl.numbers import Number, from_index, known
from pymlir.frontend.opencl.parser import Node, Tree, site_of
from pymlir.frontend.opencl.pointers import Buffer, Image, Operand, Pointer
from pymlir.frontend.opencl.scopes import Function, Parameter, Unit
from pymlir.ir import (
    UNIT,
    UNKNOWN,
    ArrayAttr,
    Block,
    DenseElementsAttr,
    DictionaryAttr,
    FunctionType,
    IntegerAttr,
    MemRefType,
    MLIRError,
    Site,
    TensorType,
    Type,
    Value,
    at_end,
    at_start,
    bit_width,
    i8,
    i32,
    index,
)

_SUB_GROUP_SIZES = 1, 2, 4, 8, 16, 32, 64


@dataclass
class Signature:
    """What a launch needs to know of a kernel."""

    name: str
    site: Site
    parameters: list[Parameter]
    inputs: Sequence[Type]
    written: list[bool]
    """For each parameter, whether the kernel may store through it."""
    local_bytes: int
    """The size of its own __local variables."""
    required_local_size: Sequence[int] | None
    sees_groups: bool
    """False if the kernel does the same however its range is cut into work-groups and launches."""
    has_loops: bool
    most_items: int | None
    """In a work-group, if the kernel has a limit of its own."""
    allows_uneven_groups: bool
    image_uses: dict[int, set[str]]
    """By the position of each image parameter: see `Image.uses`."""


def _check_alone(translator: Translator, function: Function) -> None:
    """Find the errors in a function of a file without kernels, which is compiled for that alone."""

    def unknown(declared: Qualified) -> Operand:
        if isinstance(declared.type, ImageType):
            texels, number = translator.slot(object(), "", Qualified(UCHAR)), known(1, INT)
            return Image(declared.type, texels, [number] * 3, number, number)
        return translator.memory.load(translator.slot(object(), "", declared))

    arguments = [unknown(each.declared) for each in function.parameters]
    translator.visit(function.node, lambda _: translator.inline(function, arguments))


class _Kernel:
    def __init__(self, unit: Unit, function: Function, launch_arguments: int) -> None:
        self.unit, self.function = unit, function
        self.site: Site = site_of(function.node) or UNKNOWN
        if function.result is not VOID:
            raise MLIRError("a kernel must return 'void'", self.site)
        self.op = gpu.Func.define(function.name, [index] * launch_arguments)
        self.op.site, self.entry = self.site, self.op.body.entry
        self.translator = translator = Translator(unit, self.entry)
        self.memory = translator.memory
        self.passed: dict[int, Buffer] = {}
        self.images: dict[int, Image] = {}
        self.required_size: Sequence[int] | None = None
        with translator.flow.point:
            translator.visit(function.node, self._translate)

    def _translate(self, node: Node) -> None:
        launch = self.translator.launch
        for required in self.function.attributes.get("reqd_sub_group_size", ()):
            launch.sub_group_size = self.translator.integer_constant(required)
            if launch.sub_group_size not in _SUB_GROUP_SIZES:
                raise MLIRError("a sub-group's size must be a power of two up to 64")
        arguments = [
            self.translator.visit(each.node, partial(self._argument, position))
            for position, each in enumerate(self.function.parameters)
        ]
        self.translator.inline(self.function, arguments)
        gpu.Return()
        if launch.sees_sub_groups:
            self.op.set_attribute(gpu.WAVE_SIZE, IntegerAttr(launch.sub_group_size, i32))
        if "reqd_work_group_size" in self.function.attributes:
            nodes = self.function.attributes["reqd_work_group_size"]
            sizes = [self.translator.integer_constant(each) for each in nodes]
            if len(sizes) != 3 or not all(0 < size < 1 << 31 for size in sizes):
                raise MLIRError("reqd_work_group_size takes three positive sizes")
            self.required_size = sizes
            self.op.known_block_size = None if launch.whole else sizes

    def _argument(self, position: int, node: Node) -> Operand:
        """Add a parameter to the function. Vectors, structs and images come in buffers."""
        parameter = self.function.parameters[position]
        type, site = parameter.declared.type, site_of(parameter.node) or self.site
        if isinstance(type, Numeric) and not type.is_vector:
            if type == BOOL:
                raise MLIRError("a kernel's parameter cannot be 'bool'")
            return Number(type, self.entry.add_argument(type.mlir, site, position))
        target = type.target if isinstance(type, PointerTo) else Qualified(type, "constant")
        if isinstance(type, ImageType):
            target = Qualified(UCHAR, "global")
        if target.space in ("private", "generic"):
            raise MLIRError("a kernel's pointer must be to __global, __constant or __local memory")
        if isinstance(target.type, PointerTo):
            raise MLIRError("a kernel's parameter cannot lead to another pointer")
        buffer = self.unit.new_buffer(parameter.name or "", target, None)
        passed_as = index if target.space == "local" else memref_type(buffer, i8)
        buffer.argument = self.entry.add_argument(passed_as, site, position)
        self.memory.buffers.append(buffer)
        self.passed[position] = buffer
        pointer = Pointer(PointerTo(target), buffer)
        if isinstance(type, ImageType):
            described = [self.entry.add_argument(index, site) for _ in range(IMAGE_ARGUMENTS)]
            *sizes, order, channel_type = [from_index(each, INT) for each in described]
            self.images[position] = Image(type, pointer, sizes, order, channel_type)
            return self.images[position]
        return pointer if isinstance(type, PointerTo) else self.memory.load(pointer)

    def finish(self, shared: dict[Buffer, memref.Global]) -> Signature:
        """Give each buffer its memref."""
        memory, local_bytes, parameters = self.memory, 0, self.function.parameters
        self.op.function_type = FunctionType(self.entry.argument_types, ())
        count = len(self.entry.arguments)
        offsets = [each.argument for each in self.passed.values() if each.declared.space == "local"]
        ends = dict(pairwise(offsets))
        with at_start(self.entry, self.site):
            for buffer in (*memory.buffers, *shared):
                accessed = memory.element_types(buffer)
                type, argument = stored_type(buffer, accessed), buffer.argument
                if argument is not None and buffer.declared.space != "local":
                    argument.type = type
                    memory.bind(buffer, argument)
                elif not accessed:
                    continue
                elif argument is not None:
                    whole = gpu.DynamicSharedMemory(type=memref_type(buffer, i8))
                    memory.bind(buffer, whole, argument, ends.get(argument))
                else:
                    memory.bind(buffer, self._allocate(buffer, type, shared.get(buffer)))
                    local_bytes += (buffer.size or 0) * (buffer.declared.space == "local")
        inputs = self.entry.argument_types[:count]
        self.op.function_type = FunctionType(inputs, ())
        _promise_distinct(self.op, [at for at, each in enumerate(parameters) if _is_restrict(each)])
        written = [
            at in self.passed and self.passed[at].is_written for at in range(len(parameters))
        ]
        sizes = self.required_size
        uses_local = any(buffer.declared.space == "local" for buffer in memory.buffers)
        sees_groups = self.translator.launch.sees_groups or uses_local or sizes is not None
        return Signature(
            self.function.name,
            self.site,
            parameters,
            inputs,
            written,
            local_bytes,
            sizes,
            sees_groups,
            any(isinstance(op, scf.For | scf.While) for op in self.op.walk()),
            self.translator.launch.most_items,
            self.unit.options.allows_uneven_groups,
            {position: image.uses for position, image in self.images.items()},
        )

    def _allocate(self, buffer: Buffer, type: MemRefType, shared: memref.Global | None) -> Value:
        if shared is not None:
            return memref.GetGlobal(shared.sym_name, type=shared.memref_type)
        if buffer.declared.space == "local":
            return self.op.add_workgroup_buffer(type)
        return memref.Alloca(type=type, alignment=ALIGNMENT if type.element is i8 else None)


def _is_restrict(parameter: Parameter) -> bool:
    return "restrict" in parameter.declared.qualifiers


def _promise_distinct(kernel: gpu.Func, positions: Sequence[int]) -> None:
    """Mark the buffers among some arguments as overlapping no other that is written."""
    marks = [
        {"llvm.noalias": UNIT} if at in positions and isinstance(type, MemRefType) else {}
        for at, type in enumerate(kernel.function_type.inputs)
    ]
    if any(marks):
        kernel.set_attribute("arg_attrs", ArrayAttr([DictionaryAttr.of(each) for each in marks]))


def _define_global(buffer: Buffer, kernels: Sequence[_Kernel]) -> memref.Global | None:
    accessed = [type for kernel in kernels for type in kernel.memory.element_types(buffer)]
    if not accessed:
        return None
    type = stored_type(buffer, accessed)
    size = type.num_elements * bit_width(type.element) // 8
    data = (buffer.contents or b"").ljust(size, b"\0")[:size]
    contents = DenseElementsAttr(TensorType(type.shape, type.element), data)
    name, is_constant = f"{buffer.name}.{buffer.number}", not buffer.is_written
    return memref.Global(
        name, type, contents, sym_visibility="private", constant=is_constant, alignment=ALIGNMENT
    )


def build_module(
    tree: Tree, unit: Unit, site: Site, uneven_groups: bool
) -> tuple[Module, list[Signature]]:
    reader = Translator(unit, Block([index] * LAUNCH_ARGUMENTS))  # Its ops are thrown away.
    with reader.flow.point:
        for node in tree.declarations:
            is_function = isinstance(node, c_ast.FuncDef)
            reader.visit(node, reader.define_function if is_function else reader.declare)
        defined = [function for function in unit.functions if function.body is not None]
        if not any(function.is_kernel for function in defined):
            for function in defined:
                _check_alone(reader, function)
    with Module(attributes={gpu.CONTAINER_MODULE: UNIT}, site=site) as module:
        body = gpu.Module("kernels", site=site).body
    with at_end(body.blocks[0] if body.blocks else body.add_block(), site):
        count = LAUNCH_ARGUMENTS + UNEVEN_ARGUMENTS * uneven_groups
        kernels = [_Kernel(unit, function, count) for function in defined if function.is_kernel]
    for kernel in kernels:
        kernel.memory.resolve(unit.buffers)
    with at_start(body.entry, site):
        shared = {each: op for each in unit.buffers if (op := _define_global(each, kernels))}
    _refuse_lasting_pointers(unit, kernels)
    return module, [kernel.finish(shared) for kernel in kernels]


def _refuse_lasting_pointers(unit: Unit, kernels: Sequence[_Kernel]) -> None:
    """A pointer at program scope may lead only to other variables there, which last as long."""
    keepers = [
        each for each in unit.buffers if each.is_written and holds_pointer(each.declared.type)
    ]
    for keeper, kernel in product(keepers, kernels):
        for buffer in kernel.memory.buffers:
            if buffer.has_escaped:
                cause = f"'{keeper.name}' may keep a pointer to '{buffer.name}'"
                raise MLIRError(f"{cause}, which lasts for one launch", kernel.site)


def promise_usual_call(module: Module, signatures: Sequence[Signature], offset_step: int) -> Module:
    """Treat every buffer as `restrict`, the global offsets as below `USUAL_OFFSETS`, and that in x
    as a multiple of a power of two.

    The ids of so many neighbours then wrap around together, in whatever type they are held.
    """
    counts = {each.name: len(each.parameters) for each in signatures}
    for kernel in module.walk(gpu.Func):
        _promise_distinct(kernel, range(len(kernel.function_type.inputs)))
        offsets = kernel.body.arguments[counts[kernel.sym_name] :]
        for offset, step in zip(offsets, (offset_step, 1, 1), strict=False):
            with at_start(kernel.body.entry, kernel.site):
                rounded = arith.AndI(offset, arith.Constant(USUAL_OFFSETS - step, index))
            offset.replace_all_uses_with(rounded, but=[rounded])
    return module
