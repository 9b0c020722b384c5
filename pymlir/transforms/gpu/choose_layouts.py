"""Lays each work-group buffer out so that lanes meet no bank conflicts and load wide.

Candidates are costed in a model that suits both AMD and NVIDIA: banks of 4 bytes, which serve a
word each in a step, unless the requests name different words of one bank.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial
from math import gcd, inf, prod
from typing import Any, NamedTuple

from pymlir.analysis.alignment import WIDEST_ACCESS
from pymlir.analysis.forms import Atom, Form
from pymlir.analysis.integers import Integers, thread_id
from pymlir.analysis.memory import root_of
from pymlir.analysis.sizes import buffer_bytes, byte_size
from pymlir.chips import PORTABLE, Chip
from pymlir.dialects import gpu, scf, warp
from pymlir.ir import ArrayAttr, DictionaryAttr, IntegerAttr, MemRefType, Operation, Value
from pymlir.layouts import Bases, apply, identity, images
from pymlir.rewrite import Pass, option
from pymlir.transforms.gpu.buffers import (
    Access,
    accesses_of,
    in_program_order,
    kernels_in,
    replace_buffer,
    spare_workgroup_bytes,
)
from pymlir.transforms.gpu.direct_copies import lane_order

WORD = 4
_GUESSED_TRIPS, _MERGED_TRIPS = 16, 16
_WORTHWHILE = 0.95
_SWIZZLE_PERIOD = 1024


class Placement(NamedTuple):
    """A transpose, then a linear map of the offset's low bits, then padding; all in elements."""

    transposed: tuple[int, int] | None = None
    """The rows and columns of each matrix in the buffer."""
    bases: Bases = ()
    padding: tuple[tuple[int, int], ...] = ()
    """Each entry is a period, and the gap after it."""

    def place(self, offset: Any) -> Any:
        """Of a number or a form."""
        if self.transposed:
            rows, columns = self.transposed
            line, column = offset // columns, offset % columns
            offset = (line // rows * columns + column) * rows + line % rows
        if self.bases:
            span = 1 << len(self.bases)
            is_number = isinstance(offset, int)
            low = (
                images(self.bases)[offset % span] if is_number else apply(self.bases, offset % span)
            )
            offset = offset // span * span + low
        return sum([offset // period * gap for period, gap in self.padding], offset)

    def run(self, most: int) -> int:
        """The length of the aligned runs that stay so."""
        moved = [basis ^ 1 << bit for bit, basis in enumerate(self.bases)]
        lengths = [length for entry in self.padding for length in entry]
        return 1 if self.transposed else gcd(most, *moved, *lengths)

    def size(self, count: int) -> int:
        return count + sum([(count - 1) // period * gap for period, gap in self.padding])


def _swizzle(line: int, chunk: int, period: int) -> Bases:
    """XOR the number of a chunk within its line with that of the period."""
    bits = identity(period * line // chunk)
    return tuple([bit ^ (bit // period * chunk) for bit in bits])


def _for_warpgroups(op: warp.DescribeMatrix) -> Placement:
    """Panels of up to 128 bytes across, each swizzled: the layout that descriptors name."""
    panel, size = min(op.columns, warp.PANEL), op.rows * op.columns
    bits, swizzle = identity(size), _swizzle(panel, 8, warp.PANEL)
    across = len(identity(op.columns))
    order = [*identity(panel), *bits[across:], *bits[len(identity(panel)) : across]]
    moved = [1 << order.index(bit) for bit in bits]
    return Placement(bases=tuple([apply(swizzle, bit) or bit for bit in moved]))


class _Together(NamedTuple):
    """Offsets that a work-item loads, or stores, close together in time, and how often."""

    offsets: list[Form]
    times: int
    width: int = 1
    """Where each offset stands for one instruction, which moves so many elements."""


def _is_whole(access: Access, run: int) -> bool:
    return access.is_indivisible or (access.width == run > 1 and access.is_aligned(run))


def _groups(accesses: Sequence[Access], integers: Integers, run: int) -> Iterator[_Together]:
    for neighbours in in_program_order(accesses):
        loops = [op for op in neighbours[0].op.ancestors() if isinstance(op, scf.For)]
        trips = [loop.trip_count or _GUESSED_TRIPS for loop in loops]
        unrolled = None
        if loops and 0 < (loops[0].trip_count or 0) <= _MERGED_TRIPS:
            if not any(op.regions or isinstance(op, gpu.Barrier) for op in loops[0].body.entry):
                unrolled = integers.counter(loops[0].induction_variable)
        for each in [each for each in neighbours if _is_whole(each, run)]:
            yield _Together([each.offset], prod(trips), each.width)
        neighbours = [each for each in neighbours if not _is_whole(each, run)]
        for stores in (False, True):
            chosen = [each for each in neighbours if (each.stored is not None) == stores]
            offsets = [each.offset + number for each in chosen for number in range(each.width)]
            if unrolled:
                offsets = [
                    each.substitute(unrolled, n) for each in offsets for n in range(trips[0])
                ]
            if offsets:
                yield _Together(
                    list(dict.fromkeys(offsets)), prod(trips[1:] if unrolled else trips)
                )


@lru_cache(4096)
def _steps(units: tuple[int, ...], share: int) -> int:
    return sum(
        max(Counter([unit % share for unit in set(units[n : n + share])]).values())
        for n in range(0, len(units), share)
    )


class _Model:
    """The steps that work-group memory takes to serve a work-item for each bank."""

    def __init__(self, groups: list[_Together], size: int, kernel: gpu.Func, banks: int) -> None:
        self.groups, self.size, self.line = groups, size, banks * WORD
        x, y, z = kernel.known_block_size or (banks, 1, 1)
        ids = [thread_id(kernel, axis) for axis in range(3)]
        self.lanes = min(banks, x * y * z)
        self._values: dict[Atom, list[int]] = {
            atom: [lane // stride % count for lane in range(self.lanes)]
            for atom, stride, count in zip(ids, (1, x, x * y), (x, y, z), strict=True)
        }
        self._known: dict[Form, list[int]] = {}

    def _addresses(self, offset: Form) -> tuple[int, ...]:
        base = Form(0, offset.terms)
        if base not in self._known:
            self._known[base] = base.evaluate(self._values, self.lanes)
        return tuple([each + offset.constant for each in self._known[base]])

    def conflicts(self, offsets: Sequence[int], width: int) -> int:
        """The steps for one instruction in which each lane moves `width` bytes."""
        unit = max(width, WORD)
        return _steps(tuple([each * self.size // unit for each in offsets]), self.line // unit)

    def instructions(self, layout: Placement) -> Iterator[tuple[Sequence[int], int, int]]:
        """The offsets, bytes and repeats of each instruction, once adjacent accesses are merged."""
        for offsets, times, width in self.groups:
            if width > 1:
                yield list(map(layout.place, self._addresses(*offsets))), width * self.size, times
                continue
            runs: dict[Form, set[int]] = defaultdict(set)
            for address in map(layout.place, offsets):
                runs[Form(0, address.terms)].add(address.constant)
            for base, constants in runs.items():
                while constants:
                    start = min(constants)
                    count = gcd(WIDEST_ACCESS // self.size, base.divisor, start)
                    while not constants.issuperset(range(start, start + count)):
                        count //= 2
                    constants.difference_update(range(start, start + count))
                    yield self._addresses(base), count * self.size, times

    def cost(self, layout: Placement, limit: float = inf) -> int:
        """Counts no further than the limit."""
        total = 0
        for offsets, width, times in self.instructions(layout):
            if (total := total + (1 + self.conflicts(offsets, width)) * times) >= limit:
                break
        return total

    @property
    def is_ideal(self) -> bool:
        return all(
            width == WIDEST_ACCESS and self.conflicts(base, width) <= WIDEST_ACCESS // WORD
            for base, width, _ in self.instructions(Placement())
        )


def _best_layout(
    model: _Model, type: MemRefType, spare: int, run: int, allows: Callable[[Placement], bool]
) -> Placement:
    """Aligned runs of `run` elements must stay together."""
    count, size = type.num_elements, model.size
    shape = [length for length in type.static_shape if length > 1] or [1]
    line, gaps = (
        model.line // size,
        sorted({WIDEST_ACCESS // size, max(WORD // size, 1)}, reverse=True),
    )
    best, least = Placement(), float(model.cost(Placement()))

    def consider(layouts: list[Placement]) -> None:
        nonlocal best, least
        for layout in layouts:
            if (layout.size(count) - count) * size <= max(spare, 0) and layout.run(run) == run:
                limit = least * _WORTHWHILE
                if (cost := model.cost(layout, limit)) < limit and allows(layout):
                    best, least = layout, cost

    plain = [(Placement(), shape[-1])]
    if len(shape) > 1:
        plain.append((Placement(transposed=(shape[-2], shape[-1])), shape[-2]))
    for start, row in plain:
        periods = [each for each in dict.fromkeys((row, line, 2 * line)) if each < count]
        padded = [start._replace(padding=((period, gap),)) for period in periods for gap in gaps]
        consider([start, *padded])
        if best in padded and best.padding[0][0] < row < count:
            consider([best._replace(padding=(*best.padding, (row, gap))) for gap in gaps])
        if count % line == 0:
            periods = [p for p in (*periods, 4 * line) if p % line == 0 and p.bit_count() == 1]
            consider(
                [start._replace(bases=_swizzle(line, gap, p)) for p in periods for gap in gaps]
            )
    return best


def _spare_bytes(kernel: gpu.Func, chip: Chip) -> int:
    """Padding must not leave a compute unit with room for one work-group where it had two."""
    spare = spare_workgroup_bytes(kernel)
    if chip is PORTABLE or spare <= 0:
        return spare
    used = sum([buffer_bytes(each.type) for each in kernel.workgroup_buffers])
    left = chip.total_workgroup_bytes // 2 - used
    return min(spare, left) if left >= 0 else spare


def _keeps_copies(
    kernel: gpu.Func, accesses: Sequence[Access], chip: Chip, layout: Placement
) -> bool:
    """Whether loads straight to LDS can still fill the buffer."""
    return not chip.direct_copy_bytes or all(
        lane_order(kernel, layout.place(each.offset), each.width, chip)
        for each in accesses
        if isinstance(each.op, warp.CopyAsync)
    )


def _lay_out(
    kernel: gpu.Func, buffer: Value, integers: Integers, only_needed: bool, chip: Chip
) -> Value | None:
    """Gives the new buffer, if descriptors name it."""
    accesses, type = accesses_of(buffer, integers), buffer.type
    described = [e.op for e in accesses or () if isinstance(e.op, warp.DescribeMatrix)]
    if not accesses or not isinstance(type, MemRefType) or not type.num_elements:
        for op in kernel.walk(warp.DescribeMatrix):
            if root_of(op.base) is buffer:
                raise op.error("needs a buffer that has only plain loads and stores")
        return None
    size = byte_size(type.element)
    run, layout = WIDEST_ACCESS // size, Placement()
    if described:
        layout = _for_warpgroups(described[0])
    elif not only_needed:
        is_bound = any(each.is_indivisible for each in accesses)
        kept = run if is_bound or all(_is_whole(each, run) for each in accesses) else 1
        model = _Model(list(_groups(accesses, integers, kept)), size, kernel, chip.banks)
        if model.lanes and not model.is_ideal:
            allows = partial(_keeps_copies, kernel, accesses, chip)
            layout = _best_layout(model, type, _spare_bytes(kernel, chip), kept, allows)
    if layout == Placement():
        return None
    shape = [layout.size(type.num_elements)]
    new = replace_buffer(kernel, buffer, accesses, shape, layout.place, layout.run(run))
    return new if described else None


class GpuChooseLayouts(Pass, name="gpu-choose-layouts"):
    """Transpose, pad or swizzle each work-group buffer, to suit how lanes access it."""

    only_needed: bool = option(default=False, help="Only the buffers that wgmma reads.")
    chip: Chip = option(default=PORTABLE, help="Whose banks and memory to suit.")

    def run(self, root: Operation) -> None:
        for kernel in kernels_in(root):
            if self.only_needed and not any(kernel.walk(warp.DescribeMatrix)):
                continue
            described, integers = set(), None
            for each in list(kernel.workgroup_buffers):
                integers = integers or Integers(kernel)
                described.add(_lay_out(kernel, each, integers, self.only_needed, self.chip))
                if each not in kernel.workgroup_buffers:  # Its loads are new values.
                    integers = None
            if described - {None}:
                aligned = {"llvm.align": IntegerAttr(_SWIZZLE_PERIOD)}
                attributes = [
                    DictionaryAttr.of({**own, **aligned} if buffer in described else own)
                    for buffer, own in kernel.buffer_attributes("workgroup")
                ]
                kernel.set_attribute("workgroup_attrib_attrs", ArrayAttr(attributes))
