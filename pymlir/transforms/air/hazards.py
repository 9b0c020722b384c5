"""Which elements AIR ops read and write, and whether two ops may touch the same one."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

from pymlir.analysis.constraints import System
from pymlir.analysis.forms import HUGE, Atom, Form
from pymlir.analysis.integers import Integers
from pymlir.analysis.memory import Aliases, Origins, is_memref, may_overlap, own_accesses
from pymlir.dialects import affine, air, memref, vector
from pymlir.dialects.affine.composition import leaves
from pymlir.dialects.affine.flattening import linear_terms
from pymlir.ir import MemRefType, MLIRError, Operation, Symbols, Value
from pymlir.ods import CallOp
from pymlir.ods.interfaces import CountedLoop
from pymlir.transforms import indices as ix
from pymlir.transforms.air.windows import offset_strides

_OUTPUT = object()
"""The origin of what ops print to."""
ANYWHERE: Origins = frozenset([None])


def passed(value: Value) -> Value | None:
    """The value that a level's argument, or a result of `air.execute`, stands for."""
    if isinstance(value.op, air.Execute) and value.number:
        return value.op.body.entry.terminator.operands[value.number - 1]
    level = value.block.parent_op if value.op is None and value.block else None
    if isinstance(level, air.Hierarchy) and value.number >= len(level.sizes):
        return [*level.sizes, *level.arguments][value.number - len(level.sizes)]
    return None


class AirAliases(Aliases):
    """On demand, and through levels and `air.execute`."""

    def outside(self, value: Value) -> Origins:
        source = passed(value)
        return super().outside(value) if source is None else self[source]


class AirIntegers(Integers):
    """On demand, and through levels and `air.execute`."""

    def outside(self, value: Value) -> Form:
        source = passed(value)
        return super().outside(value) if source is None else self[source]

    def transfer(self, op: Operation, operands: Sequence[Form]) -> Sequence[Form] | None:
        terms = linear_terms(op.map.results[0]) if isinstance(op, affine.Apply) else None
        if terms is None or not isinstance(op, affine.Apply):
            return super().transfer(op, operands)
        forms = dict(zip(leaves(op.map), operands, strict=True))
        return [sum([forms.get(term, Form(1)) * factor for term, factor in terms.items()], Form())]


class Extent(NamedTuple):
    """The elements `start + sum(i * stride)` of `root`, for each `i` below its size."""

    root: Value
    start: Form
    dims: Sequence[tuple[Form, int]]


class Access(NamedTuple):
    op: Operation
    origins: Origins
    writes: bool
    buffer: Value | None = None
    extent: Extent | None = None
    """None if it may be any element."""


def shares_origin(first: Access, second: Access) -> bool:
    """Whether they may be of one buffer even if the function's arguments are all apart."""
    both = first.origins | second.origins
    return None in both or not first.origins.isdisjoint(second.origins)


class Hazards:
    """It stays right while ops are wrapped in `air.execute` or given tokens."""

    def __init__(self, module: Operation) -> None:
        self.aliases, self.integers, self._symbols = AirAliases(), AirIntegers(), Symbols()
        names: list[Hashable] = [each.sym_name for each in module.walk(memref.Global)]
        self._statics = frozenset([_OUTPUT, *names])

    def accesses(self, op: Operation) -> list[Access]:
        """Those of `op` and all inside it, to memory that outlasts it."""
        return [
            access
            for inner in op.walk()
            for access in self._own(inner)
            if not all(isinstance(each, Value) and op.contains(each) for each in access.origins)
        ]

    def access(self, op: Operation, window: air.Window, writes: bool) -> Access:
        return Access(op, self.aliases[window.memref], writes, window.memref, self._extent(window))

    def _own(self, op: Operation) -> Iterator[Access]:
        if isinstance(op, air.Transfer):
            yield from [self.access(op, op.window(side), side == "dst") for side in op.sides]
        elif isinstance(op, air.Hierarchy):
            # A buffer that the body ignores is there to order the level with the buffer's users.
            idle = [each for each in op.inner_arguments if is_memref(each) and not each.has_uses]
            yield from [self.access(op, air.Window(each), True) for each in idle]
        elif isinstance(op, memref.Load | memref.Store):
            window = air.Window(op.memref, op.indices, [1], [1])
            yield self.access(op, window, isinstance(op, memref.Store))
        elif isinstance(op, memref.Dealloc):
            yield Access(op, self.aliases[op.memref], True, op.memref)
        elif isinstance(op, memref.Reshape):
            yield self.access(op, air.Window(op.shape), False)
        elif isinstance(op, vector.Print) or op.name == "gpu.printf":
            yield Access(op, frozenset([_OUTPUT]), True)
        elif isinstance(op, CallOp):
            buffers = filter(is_memref, op.operands)
            yield from [self.access(op, air.Window(each), True) for each in buffers]
            callee = self._symbols.lookup(op, getattr(op, "callee", "") or "")
            if callee is None or "link_with" not in callee.attributes:
                yield Access(op, self._statics, True)
        elif not isinstance(op, air.WaitAll):
            for buffer, writes in own_accesses(op):
                if buffer is None:
                    yield Access(op, ANYWHERE, writes)
                else:
                    yield self.access(op, air.Window(buffer), writes)

    def _form(self, entry: ix.Index) -> Form:
        return Form(entry) if isinstance(entry, int) else self.integers[entry]

    def _numbers(self, entries: Sequence[ix.Index | None]) -> list[int] | None:
        forms = [None if each is None else self._form(each) for each in entries]
        return ix.integers(
            [None if each is None or each.terms else each.constant for each in forms]
        )

    def _extent(self, window: air.Window) -> Extent | None:
        buffer, type = window.memref, window.memref.type
        if not isinstance(type, MemRefType) or type.strided is None:
            return None
        try:
            units = self._numbers(offset_strides(window, type.strided.strides))
        except MLIRError:
            return None
        sizes = window.sizes or ix.integers(type.shape)
        strides = self._numbers(window.strides or type.strided.strides)
        if units is None or sizes is None or strides is None:
            return None
        start = sum([self._form(n) * u for n, u in zip(window.offsets, units, strict=True)], Form())
        while (source := passed(buffer)) is not None or isinstance(buffer, memref.Cast):
            buffer = source or buffer.op.operands[0]  # type: ignore[union-attr]
        if isinstance(buffer, memref.SubView):
            whole = self._extent(air.Window(buffer.source, buffer.mixed_offsets, [1], [1]))
            if whole is None:
                return None
            buffer, start = whole.root, start + whole.start
        dims = list(zip(map(self._form, sizes), strides, strict=True))
        # To tools for the NPU a size of 0 is a placeholder, so it is not taken for no elements.
        return None if any(size.high < 1 for size, _ in dims) else Extent(buffer, start, dims)

    def conflict(self, first: Access, second: Access) -> bool:
        """Whether one may write what the other uses, in one iteration of the loops around both."""
        return may_clash(first, second) and _Meeting(first, second).is_possible()

    def may_follow(self, first: Access, second: Access, level: Operation, is_synced: bool) -> bool:
        """Whether `second` may conflict with a `first` that came earlier in one run of `level`.

        Instances of a level are in some order only if something in it `is_synced`.
        """
        if not may_clash(first, second):
            return False
        meeting = _Meeting(first, second, level)
        around = [op for op in first.op.ancestors() if op is level or level.contains(op)]
        for op in [op for op in reversed(around) if op.contains(second.op)]:
            is_ordered = op.name in ("scf.for", "affine.for")
            for counter in op.counters() if isinstance(op, CountedLoop) else ():
                gap = meeting.gap(self.integers[counter.variable])
                if is_ordered and first is not second and meeting.is_possible(gap - 1):
                    return True
                if is_synced and not is_ordered:
                    if meeting.is_possible(gap - 1) or meeting.is_possible(gap * -1 - 1):
                        return True
                if not (is_ordered and first is second):
                    meeting.system.zeros.append(gap)
        return _precedes(first.op, second.op) and meeting.is_possible()


def may_clash(first: Access, second: Access) -> bool:
    """Whether one writes a buffer that the other may use, at any element."""
    if not (first.writes or second.writes):
        return False
    if shares_origin(first, second):
        return True
    spaces = {air.memory_space(each.buffer.type) for each in (first, second) if each.buffer}
    pairs = [(a, b) for a in first.origins - {_OUTPUT} for b in second.origins - {_OUTPUT}]
    return len(spaces) < 2 and any(may_overlap(*pair) for pair in pairs)


def _precedes(first: Operation, second: Operation) -> bool:
    holders = {op.block: op for op in (second, *second.ancestors())}
    op = next(op for op in (first, *first.ancestors()) if op.block in holders)
    return op is not holders[op.block] and op.is_before(holders[op.block])


class _Meeting:
    """Two accesses at one address. Each has its own copy of what varies within `level`."""

    def __init__(self, first: Access, second: Access, level: Operation | None = None) -> None:
        self.system, self._level = System(), level
        self._unknowns: dict[tuple[Atom, bool], Form] = {}
        if first.extent and second.extent and first.extent.root is second.extent.root:
            if level is None or not level.contains(first.extent.root):
                self._meet(first.extent, second.extent)

    def _varies(self, atom: Atom) -> bool:
        sources = [leaf.source for leaf in Form.of(atom).leaves]
        level = self._level
        return level is not None and any(
            not isinstance(each, Value) or level.contains(each) for each in sources
        )

    def _unknown(self, atom: Atom, is_second: bool) -> Form:
        """The second copy is the first plus a difference, which is all that an address needs."""
        if (atom, is_second) not in self._unknowns:
            if is_second:
                found = self._unknown(atom, False) + self.system.unknown()
                self.system.naturals += [found - atom.low] * (atom.low > -HUGE)
                self.system.naturals += [Form(atom.high) - found] * (atom.high < HUGE)
            else:
                found = self.system.unknown(atom.low, atom.high)
            self._unknowns[atom, is_second] = found
        return self._unknowns[atom, is_second]

    def _seen_by(self, side: int, form: Form) -> Form:
        total = Form(form.constant)
        for atom, factor in form.terms.items():
            total += self._unknown(atom, bool(side) and self._varies(atom)) * factor
        return total

    def _meet(self, first: Extent, second: Extent) -> None:
        """One unknown for each stride, the difference of the positions, keeps the solver exact."""
        spans: dict[int, list[Form]] = defaultdict(lambda: [Form(), Form()])
        for side, extent in enumerate((first, second)):
            for size, stride in extent.dims:
                spans[stride][side] += self._seen_by(side, size) - 1
        distance = self._seen_by(0, first.start) - self._seen_by(1, second.start)
        for stride, (most, least) in spans.items():
            steps = self.system.unknown()
            self.system.naturals += [most - steps, steps + least]
            distance += steps * stride
        self.system.zeros.append(distance)

    def gap(self, form: Form) -> Form:
        """By how much it is greater at the second access."""
        return self._seen_by(1, form) - self._seen_by(0, form)

    def is_possible(self, *naturals: Form) -> bool:
        return self.system.is_feasible(*naturals)
