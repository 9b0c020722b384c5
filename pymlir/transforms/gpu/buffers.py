"""The loads and stores of a kernel's buffers, and moving them to another buffer."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from math import gcd
from typing import NamedTuple

from pymlir.analysis.alignment import WIDEST_ACCESS
from pymlir.analysis.forms import Form
from pymlir.analysis.integers import Integers
from pymlir.analysis.memory import root_of
from pymlir.analysis.sizes import buffer_bytes, byte_size
from pymlir.chips import PORTABLE, Chip
from pymlir.dialects import gpu, memref, scf, vector, warp
from pymlir.dialects.memref.base import ranked
from pymlir.ir import (
    Block,
    IntegerAttr,
    MemRefType,
    Operation,
    Value,
    VectorType,
    at_start,
    before,
    element_type,
)
from pymlir.ods import merge_mixed
from pymlir.transforms.gpu.kernel_outlining import as_kernel
from pymlir.transforms.gpu.sink_index_computations import sink_into
from pymlir.transforms.indices import FormBuilder

_GLOBAL_SPACES = None, IntegerAttr(1), gpu.AddressSpace.attribute("global")
_RESHAPES = (memref.ReinterpretCast, memref.SubView, memref.CollapseShape, memref.ExpandShape)
_WARP_ACCESSES = warp.LoadMatrices, warp.CopyAsync, warp.DescribeMatrix


def kernels_in(root: Operation) -> Iterator[gpu.Func]:
    """The kernels that are still structured, which alone are tuned. A `gpu.launch` is one too."""
    for op in root.walk():
        if isinstance(op, gpu.Func) and op.is_kernel and len(op.body.blocks) == 1:
            yield op
        elif isinstance(op, gpu.Launch) and len(op.body.blocks) == 1:
            sink_into(op)
            with as_kernel(op) as kernel:
                yield kernel


def memory_of(buffer: Value) -> str:
    """`global`, `workgroup` or `private`."""
    root = root_of(buffer)
    return "private" if isinstance(root.op, memref.Alloca) else gpu.space_of(root.type)


def spare_workgroup_bytes(kernel: gpu.Func, chip: Chip = PORTABLE) -> int:
    """How much the kernel's work-group buffers may grow, and still fit the chip."""
    types = [buffer.type for buffer in kernel.workgroup_buffers]
    others = (gpu.DynamicSharedMemory, gpu.AllReduce, memref.GetGlobal)
    if any(isinstance(op, others) for op in kernel.walk()):
        return 0
    if not all(isinstance(type, MemRefType) and type.is_static for type in types):
        return 0
    exchanges = (gpu.Shuffle, gpu.Rotate, gpu.SubgroupReduce, gpu.SubgroupBroadcast)
    # An exchange between lanes may need a word for each work-item.
    reserve = 4 * PORTABLE.max_items * any(isinstance(op, exchanges) for op in kernel.walk())
    reserve *= chip is PORTABLE or gpu.wave_size_of(kernel) != chip.wave_size
    used = sum([buffer_bytes(type) + WIDEST_ACCESS for type in types])
    return chip.workgroup_bytes - reserve - used


class Access(NamedTuple):
    """A load or store of `width` elements, from the `offset`th of a buffer."""

    op: Operation
    offset: Form
    width: int
    stored: Value | None

    @property
    def is_indivisible(self) -> bool:
        """Whether its elements must stay adjacent, and aligned."""
        return isinstance(self.op, _WARP_ACCESSES)

    def is_aligned(self, run: int) -> bool:
        """Whether it lies within an aligned run of this many elements."""
        is_aligned = self.is_indivisible or self.offset.divisor % self.width == 0
        return is_aligned and run % self.width == 0


def _entry(entry: int | Value, integers: Integers) -> Form:
    return Form(entry) if isinstance(entry, int) else integers[entry]


def _address(
    view: Value, start: Form, position: Sequence[int | Value], integers: Integers
) -> Form | None:
    layout = view.type.strided if isinstance(view.type, MemRefType) else None
    if layout is None or None in layout.strides:
        return None
    for entry, stride in zip(position, layout.strides, strict=True):
        start += _entry(entry, integers) * (stride or 0)
    return start


def _view_start(op: Operation, start: Form, integers: Integers) -> Form | None:
    if isinstance(op, memref.ReinterpretCast):
        return _entry(merge_mixed(op.offsets, op.static_offsets)[0], integers)
    if isinstance(op, memref.SubView):
        return _address(op.source, start, merge_mixed(op.offsets, op.static_offsets), integers)
    return start


def _access(op: Operation, view: Value, start: Form, integers: Integers) -> Access | None:
    if isinstance(op, _WARP_ACCESSES):
        offset = _address(view, start, op.indices, integers) if op.base is view else None
        if offset is None:
            return None
        if isinstance(op, warp.CopyAsync):
            return Access(op, offset, op.count, op.source)
        return Access(op, offset, WIDEST_ACCESS // byte_size(ranked(view).element), None)
    if not isinstance(op, memref.Load | memref.Store | vector.Load | vector.Store):
        return None
    stored = op.value if isinstance(op, memref.Store | vector.Store) else None
    offset, type = _address(view, start, op.indices, integers), (stored or op.results[0]).type
    if offset is None or stored is view:
        return None
    if isinstance(type, VectorType):
        is_plain = type.rank == 1 and not type.is_scalable
        return Access(op, offset, type.shape[0], stored) if is_plain else None
    return Access(op, offset, 1, stored)


def accesses_of(buffer: Value, integers: Integers) -> list[Access] | None:
    """Every use of a static, contiguous buffer of numbers; None if one is not understood."""
    type = buffer.type
    if not isinstance(type, MemRefType) or not type.is_static or type.layout is not None:
        return None
    if getattr(type.element, "width", 0) not in (8, 16, 32, 64):
        return None
    found, views = [], [(buffer, Form())]
    while views:
        view, start = views.pop()
        for op in view.users:
            if isinstance(op, _RESHAPES) and (inner := _view_start(op, start, integers)):
                views.append((op.results[0], inner))
            elif access := _access(op, view, start, integers):
                found.append(access)
            else:
                return None
    return found


def access_of(op: Operation, integers: Integers) -> Access | None:
    """One load or store, or the target of a copy, with its offset in the whole buffer."""
    views = [op.operands[isinstance(op, memref.Store | vector.Store)]]
    while isinstance(views[-1].op, _RESHAPES):
        views.append(views[-1].op.operands[0])
    start: Form | None = Form() if root_of(views[0]) is views[-1] else None
    for view in reversed(views[:-1]):
        start = _view_start(view.op, start, integers) if start and view.op else None
    return _access(op, views[0], start, integers) if start else None


def load_or_zeros(value: Value) -> tuple[memref.Load | vector.Load | None, Value | None]:
    """The global load that gives a value, and its condition if the value is else zeros."""
    condition = None
    if isinstance(branch := value.op, scf.If) and len(branch.results) == 1:
        taken, other = branch.then_region.entry, branch.else_region.entry
        value, condition = taken.terminator.operands[0], branch.condition
        is_plain = taken.ops[:-1] == [value.op] and all(op.is_constant for op in other.ops[:-1])
        if not is_plain or not warp.is_zero(other.terminator.operands[0]):
            return None, None
    if isinstance(value, memref.Load | vector.Load) and memory_of(value.operands[0]) == "global":
        return value, condition
    return None, None


def is_whole_load(load: memref.Load | vector.Load) -> bool:
    """Whether it is of 4, 8 or 16 bytes, and aligned to that."""
    width = getattr(element_type(load.type), "width", 0)
    if width not in (8, 16, 32, 64) or getattr(load.type, "rank", 1) != 1:
        return False
    size = byte_size(load.type)
    is_scalar = not isinstance(load.type, VectorType)
    return size in (4, 8, 16) and (is_scalar or (load.alignment or 0) >= size)


def has_descriptor(view: Value) -> bool:
    """Whether it is part of a kernel's argument that 32-bit offsets are known to cover."""
    root = root_of(view)
    if not isinstance(root.block and root.block.parent_op, gpu.Func) or root.op is not None:
        return False
    type, own = root.type, view.type
    if not (isinstance(type, MemRefType) and isinstance(own, MemRefType) and own.strided):
        return False
    is_plain = type.is_static and type.layout is None and type.memory_space is own.memory_space
    is_global = type.memory_space in _GLOBAL_SPACES
    return is_plain and is_global and type.element is own.element and buffer_bytes(type) < 2**31


def in_program_order(accesses: Sequence[Access]) -> Iterator[list[Access]]:
    """The accesses of each block, in order."""
    blocks: dict[Block | None, dict[Operation, Access]] = defaultdict(dict)
    for access in accesses:
        blocks[access.op.block][access.op] = access
    for block, members in blocks.items():
        yield [members[op] for op in block or () if op in members]


def replace_buffer(
    kernel: gpu.Func,
    buffer: Value,
    accesses: Sequence[Access],
    shape: Sequence[int],
    place: Callable[[Form], Form],
    run: int = 1,
) -> Value:
    """Use a new work-group buffer of this shape, where `place` says that each offset now lies.

    Aligned runs of `run` elements stay together.
    """
    assert isinstance(buffer.type, MemRefType)
    type = MemRefType(shape, buffer.type.element, None, buffer.type.memory_space)
    flat = new = kernel.add_workgroup_buffer(type)
    if type.rank != 1:
        with at_start(kernel.body.entry, kernel.site):
            flat = memref.reinterpret(new, 0, [type.num_elements], [1])
    for group in in_program_order(accesses):
        build = FormBuilder()
        for access in group:
            with before(access.op):
                first, numbers = place(access.offset), range(access.width)
                if isinstance(op := access.op, _WARP_ACCESSES):
                    op.base, op.indices = flat, [build(first)]
                    continue
                if access.is_aligned(run):
                    addresses = [first + number for number in numbers]
                else:
                    addresses = [place(access.offset + number) for number in numbers]
                access.op.replace_with(_reissue(access, flat, addresses, build))
    views = [buffer]
    for view in views:
        views += [user.results[0] for user in view.users]
    for view in reversed(views[1:]):
        assert view.op is not None
        view.op.erase()
    kernel.erase_buffer(buffer)
    return new


def rotate_buffer(
    kernel: gpu.Func, buffer: Value, accesses: Sequence[Access], turn: Form, copies: int
) -> Value:
    """Make several copies of a buffer, which take turns."""
    type = ranked(buffer)
    start, shape = turn % copies * type.num_elements, [copies, *type.static_shape]
    return replace_buffer(kernel, buffer, accesses, shape, start.__add__, WIDEST_ACCESS)


def _reissue(access: Access, flat: Value, addresses: list[Form], build: FormBuilder) -> list[Value]:
    """The access at new addresses, one for each element; whole if they are still adjacent."""
    assert isinstance(flat.type, MemRefType)
    # The stored value may be a load that has been reissued since.
    size, stored = byte_size(flat.type.element), access.stored and access.op.operands[0]
    type = (stored or access.op.results[0]).type

    def alignment(address: Form) -> int:
        return gcd(address.divisor * size, WIDEST_ACCESS)

    def scalar(value: Value | None, address: Form) -> Sequence[Value]:
        if value is None:
            return [memref.Load(flat, [build(address)], alignment=alignment(address))]
        return memref.Store(value, flat, [build(address)], alignment=alignment(address)).results

    first = addresses[0]
    if not isinstance(type, VectorType):
        return list(scalar(stored, first))
    if all(address == first + number for number, address in enumerate(addresses)):
        if stored is None:
            return [vector.Load(flat, [build(first)], type=type, alignment=alignment(first))]
        vector.Store(stored, flat, [build(first)], alignment=alignment(first))
    elif stored is None:
        return [vector.FromElements([scalar(None, each)[0] for each in addresses], type=type)]
    else:
        for number, address in enumerate(addresses):
            scalar(vector.Extract.at(stored, number), address)
    return []
