"""Lays each work-group buffer out so that lanes meet no bank conflicts and load wide.

Candidates are costed in a model that suits both AMD and NVIDIA: 32 banks of 4 bytes, which serve
128 bytes of requests in a step, unless these name different words of one bank.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from math import gcd, prod
from typing import NamedTuple

from pymlir.analysis.forms import Atom, Form
from pymlir.analysis.integers import Integers, thread_id
from pymlir.analysis.sizes import byte_size
from pymlir.chips import PORTABLE
from pymlir.dialects import gpu, scf
from pymlir.ir import MemRefType, Operation, Value
from pymlir.rewrite import Pass
from pymlir.transforms.gpu.buffers import (
    WIDEST_ACCESS,
    Access,
    accesses_of,
    in_program_order,
    kernels_in,
    replace_buffer,
    spare_workgroup_bytes,
)

BANKS, WORD = PORTABLE.banks, 4
LINE = BANKS * WORD
_GUESSED_TRIPS, _MERGED_TRIPS = 16, 16
_WORTHWHILE = 0.95


class Layout(NamedTuple):
    """A transpose, then a swizzle or padding. All lengths are in elements."""

    transposed: tuple[int, int] | None = None
    """The rows and columns of each matrix in the buffer."""
    padding: tuple[tuple[int, int], ...] = ()
    """Each entry is a period, and the gap after it."""
    swizzle: tuple[int, int, int] | None = None
    """A line, the chunks that move within it, and how often their order changes."""

    def place(self, offset: Form) -> Form:
        if self.transposed:
            rows, columns = self.transposed
            line, column = offset.divmod(columns)
            matrix, row = line.divmod(rows)
            offset = (matrix * columns + column) * rows + row
        if self.swizzle:
            length, chunk, period = self.swizzle
            line, within = offset.divmod(length)
            position, element = within.divmod(chunk)
            mixed = position ^ (offset // period % (length // chunk))
            return line * length + mixed * chunk + element
        return sum([offset // period * gap for period, gap in self.padding], offset)

    def size(self, count: int) -> int:
        return count + sum([(count - 1) // period * gap for period, gap in self.padding])


class _Together(NamedTuple):
    """Offsets that a work-item loads, or stores, close together in time, and how often."""

    offsets: list[Form]
    times: int


def _groups(accesses: Sequence[Access], integers: Integers) -> Iterator[_Together]:
    for neighbours in in_program_order(accesses):
        loops = [op for op in neighbours[0].op.ancestors() if isinstance(op, scf.For)]
        trips = [loop.trip_count or _GUESSED_TRIPS for loop in loops]
        unrolled = None
        if loops and 0 < (loops[0].trip_count or 0) <= _MERGED_TRIPS:
            if not any(op.regions or isinstance(op, gpu.Barrier) for op in loops[0].body.entry):
                unrolled = integers.counter(loops[0].induction_variable)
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


class _Model:
    """The steps that work-group memory takes to serve the first 32 work-items."""

    def __init__(self, groups: list[_Together], size: int, kernel: gpu.Func) -> None:
        self.groups, self.size = groups, size
        x, y, z = kernel.known_block_size or (BANKS, 1, 1)
        ids = [thread_id(kernel, axis) for axis in range(3)]
        self.lanes = min(BANKS, x * y * z)
        self._values: dict[Atom, list[int]] = {
            atom: [lane // stride % count for lane in range(self.lanes)]
            for atom, stride, count in zip(ids, (1, x, x * y), (x, y, z), strict=True)
        }
        self._known: dict[tuple[Form, int], int] = {}

    def conflicts(self, base: Form, width: int) -> int:
        """The steps for one instruction in which each lane moves `width` bytes."""
        if (base, width) not in self._known:
            addresses = (base * self.size).evaluate(self._values, self.lanes)
            unit = max(width, WORD)
            share = LINE // unit
            self._known[base, width] = sum(
                max(Counter([n % share for n in {a // unit for a in together}]).values())
                for together in [addresses[n : n + share] for n in range(0, len(addresses), share)]
            )
        return self._known[base, width]

    def instructions(self, layout: Layout) -> Iterator[tuple[Form, int, int]]:
        """The base, bytes and repeats of each instruction, once adjacent accesses are merged."""
        for offsets, times in self.groups:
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
                    yield base, count * self.size, times

    def cost(self, layout: Layout) -> int:
        return sum([(1 + self.conflicts(b, w)) * n for b, w, n in self.instructions(layout)])

    @property
    def is_ideal(self) -> bool:
        return all(
            width == WIDEST_ACCESS and self.conflicts(base, width) <= WIDEST_ACCESS // WORD
            for base, width, _ in self.instructions(Layout())
        )


def _best_layout(model: _Model, type: MemRefType, spare: int) -> Layout:
    count, size = type.num_elements, model.size
    shape = [length for length in type.static_shape if length > 1] or [1]
    line, gaps = LINE // size, sorted({WIDEST_ACCESS // size, max(WORD // size, 1)}, reverse=True)
    best, least = Layout(), float(model.cost(Layout()))

    def consider(layouts: list[Layout]) -> None:
        nonlocal best, least
        for layout in layouts:
            if (layout.size(count) - count) * size <= max(spare, 0):
                if (cost := model.cost(layout)) < least * _WORTHWHILE:
                    best, least = layout, cost

    plain = [(Layout(), shape[-1])]
    if len(shape) > 1:
        plain.append((Layout(transposed=(shape[-2], shape[-1])), shape[-2]))
    for start, row in plain:
        periods = [each for each in dict.fromkeys((row, line, 2 * line)) if each < count]
        padded = [start._replace(padding=((period, gap),)) for period in periods for gap in gaps]
        consider([start, *padded])
        if best in padded and best.padding[0][0] < row < count:
            consider([best._replace(padding=(*best.padding, (row, gap))) for gap in gaps])
        if count % line == 0:
            periods = [period for period in periods if period % line == 0]
            consider([start._replace(swizzle=(line, gap, p)) for p in periods for gap in gaps])
    return best


def _lay_out(kernel: gpu.Func, buffer: Value, integers: Integers) -> None:
    accesses, type = accesses_of(buffer, integers), buffer.type
    if not accesses or not isinstance(type, MemRefType) or not type.num_elements:
        return
    model = _Model(list(_groups(accesses, integers)), byte_size(type.element), kernel)
    if not model.lanes or model.is_ideal:
        return
    layout = _best_layout(model, type, spare_workgroup_bytes(kernel))
    if layout != Layout():
        replace_buffer(kernel, buffer, accesses, [layout.size(type.num_elements)], layout.place)


class GpuChooseLayouts(Pass, name="gpu-choose-layouts"):
    """Transpose, pad or swizzle each work-group buffer, to suit how lanes access it."""

    def run(self, root: Operation) -> None:
        for kernel in kernels_in(root):
            for buffer in kernel.workgroup_buffers:
                _lay_out(kernel, buffer, Integers(kernel))
