"""Bounds tests on the CPU, for host code and kernels alike.

Each test takes the first of these that applies:

1. The ranges of the loops and the conditions around it prove it, and it goes.
2. It runs on each trip of a loop and only ever moves one way, so the loop's two ends are tested
   ahead of the loop.
3. Ahead of a loop or a work-group, a wider range is found to fit. The test runs only if that
   fails, and a hot loop or a small kernel has a second version without it.
4. It stays at its access.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

from pymlir.analysis.forms import Form
from pymlir.analysis.integer_rules import opaque
from pymlir.analysis.memory import is_memref
from pymlir.chips import CPU
from pymlir.codegen.cpu.building import is_scalar, remove_dead_ops
from pymlir.codegen.cpu.group import Group
from pymlir.codegen.cpu.loop_ranges import BOTH, HIGH, LOW, LoopRanges, Point, Span, varies
from pymlir.codegen.cpu.touched import (
    Scattered,
    all_lanes_inside,
    bounds_of,
    bounds_of_lanes,
    masks_of,
)
from pymlir.dialects import arith, cf, gpu, llvm, memref, scf, vector
from pymlir.ir import InsertionPoint, Operation, Site, Value, at_end, before, bit_width, i1, insert
from pymlir.ods import CallOp
from pymlir.ods.interfaces import Convergent, LoopOp
from pymlir.rewrite import Pass, option
from pymlir.transforms import indices as ix
from pymlir.transforms.memref.accesses import Bound, ExtentBuilder, is_in_bounds, require_inside

_OBSERVABLE = CallOp, cf.Assert, gpu.Printf, vector.Print
"""A failure must not come ahead of these: they print, or may end the program."""
_MOST_COPIES = 8
_SHORT_TRIPS = 16
_MOST_VERSIONED_OPS = 400
_MOST_ITEM_OPS = 150


class CpuCheckBounds(Pass, name="cpu-check-bounds"):
    """Assert that each access of a memref is inside it, where ranges do not prove that."""

    strict: bool = option(default=False, help="test at each access, generated ones too")

    def run(self, root: Operation) -> None:
        _Tests(root, LoopRanges(), self.strict).build()


def check_work_group(group: Group, grid: Sequence[int] | None, is_strict: bool) -> None:
    """For a group whose item is not yet vectorised."""
    counts = grid or CPU.max_grid
    given: dict[Value, Form] = {
        id: opaque(id, 0, n - 1) for id, n in zip(group.block_id, counts, strict=True)
    }
    for size in group.block_size:
        given |= {size: opaque(size, 1, CPU.max_items)} if isinstance(size, Value) else {}
    ends = [given[n] if isinstance(n, Value) else Form(n) for n in group.block_size]
    spans = [Span(id, Form(), end - 1, end) for id, end in zip(group.thread_id, ends, strict=True)]
    ranges = LoopRanges(
        given | {each.variable: opaque(each.variable, 0, each.last.high) for each in spans}
    )
    for loop in group.item.ancestors():
        ranges.nests[loop] = spans if loop is group.loops else ()
    group.hoist_invariants()
    _Tests(group.item, ranges, is_strict, group.loops).build()


class _Test(NamedTuple):
    point: Point
    what: str
    site: Site
    anchor: Operation
    """It goes just ahead of this."""
    loops: tuple[tuple[Form, Form], ...]
    """It applies only if the first of each pair is below the second."""
    bound: Bound | None
    """The access's own values, while the test has not moved."""


class _Tests:
    """The tests within `root`. With `items`, that runs once for each trip of those loops."""

    def __init__(
        self, root: Operation, ranges: LoopRanges, is_strict: bool, items: Operation | None = None
    ) -> None:
        self._root, self._ranges, self._is_strict, self._items = root, ranges, is_strict, items
        self._ops = list(root.walk())
        self._observable = _holders([op for op in self._ops if isinstance(op, _OBSERVABLE)])
        long_loops = [op for op in self._ops if isinstance(op, LoopOp) and not self._is_short(op)]
        unfit = _holders([*long_loops, *[op for op in self._ops if isinstance(op, Convergent)]])
        self._hot = {op for op in long_loops if isinstance(op, scf.For) and op not in unfit}
        self._is_item_hot = items is not None and root not in unfit and _is_small_block(root)
        self._scopes: dict[Operation, tuple[Value, list[Point]]] = {}
        """For a loop or a work-group: what stands for "these points are inside", till the end."""
        self._versions: dict[Operation, tuple[Value, set[Operation]]] = {}

    def _is_short(self, loop: Operation) -> bool:
        spans = self._ranges.spans(loop)
        return len(spans) == 1 and (spans[0].last - spans[0].first).high < _SHORT_TRIPS

    def build(self) -> None:
        alike: dict[object, list[_Test]] = {}
        stretch = 0
        for op in self._ops:
            if any(map(is_memref, op.operands)) and (self._is_strict or not is_in_bounds(op.site)):
                for test in self._of(op):
                    position, size, _ = test.point
                    key = test.anchor.block, stretch, position - position.constant, size, test.loops
                    alike.setdefault(len(alike) if self._is_strict else key, []).append(test)
            stretch += isinstance(op, _OBSERVABLE)
        for tests in alike.values():
            self._emit(_outermost(tests))
        conditions = {}
        for scope, (fits, points) in self._scopes.items():
            with before(scope):
                conditions[fits] = _all_inside(points)
            fits.replace_all_uses_with(conditions[fits])
        lossless = self._lossless_truncations()
        for loop, (fits, skipped) in self._versions.items():
            ops = loop.regions[0].entry.ops[:-1] if loop is self._root else [loop]
            _version(ops, conditions[fits], skipped, lossless)
        remove_dead_ops(self._root)

    def _lossless_truncations(self) -> set[Operation]:
        """Those that the tests ahead of a work-group show not to wrap, as `int i = id + 1` might.

        Where the tests hold, a gang then knows that its lanes are neighbours.
        """
        if self._items not in self._scopes:
            return set()
        tested, found = {point[:2] for point in self._scopes[self._items][1]}, set[Operation]()
        for op in self._root.walk(arith.TruncI):
            if not is_scalar(op.type):
                continue
            half = 1 << bit_width(op.type) - 1
            point = Point(self._ranges.form(op.input) + half, Form(2 * half))
            ends = self._wider([point], self._nest(op))
            if ends and tested.issuperset([each[:2] for each in ends]):
                found.add(op)
        return found

    def _of(self, op: Operation) -> list[_Test]:
        anchor = op.parent_op if isinstance(op.parent_op, vector.Mask) else op
        with before(anchor, op.site):
            bounds = bounds_of(op, self._is_strict)
            tests = [test for bound in bounds for test in self._unproven(bound, anchor, op.site)]
            if isinstance(op, Scattered) or (tests and masks_of(op)):
                self._test_lanes(op, tests)
                return []
        return (
            tests if self._is_strict else [found for each in tests for found in self._hoist(each)]
        )

    def _unproven(self, bound: Bound, anchor: Operation, site: Site) -> list[_Test]:
        ranges = self._ranges
        position, size = ranges.form(bound.position), ranges.form(bound.size)
        below, above = [not ranges.is_natural(f, anchor) for f in (position, size - position - 1)]
        point = Point(position, size, BOTH if below and above else LOW if below else HIGH)
        loops = tuple([(Form(), n) for n in map(ranges.exact, bound.counts) if n.low <= 0])
        return [_Test(point, bound.what, site, anchor, loops, bound)] if below or above else []

    def _test_lanes(self, op: Operation, whole: Sequence[_Test]) -> None:
        """The mask is looked at only if the whole vector does not fit."""
        with ExitStack() as stack:
            if whole:
                stack.enter_context(self._unless_fits(whole))
                fits = [ix.compare("ult", *test.bound[1:3]) for test in whole if test.bound]
                stack.enter_context(scf.when(_negated(ix.all_of(fits))))
            elif isinstance(op, Scattered) and (are_inside := all_lanes_inside(op)) is not None:
                stack.enter_context(scf.when(_negated(are_inside)))
            for what, position, size, counts in bounds_of_lanes(op, self._is_strict):
                require_inside(what, position, size, [ix.compare("eq", n, 0) for n in counts])

    def _parent(self, op: Operation) -> Operation | None:
        if op is self._items or op.parent_op is self._root:
            return None if op is self._items else self._items
        return op.parent_op

    def _hoist(self, test: _Test) -> Iterator[_Test]:
        pending = [test]
        while pending:
            test = pending.pop()
            moved = self._ahead_of_parent(test)
            if moved is None or len(pending) + len(moved) > _MOST_COPIES:
                yield test
            else:
                pending += moved

    def _ahead_of_parent(self, test: _Test) -> list[_Test] | None:
        parent, region = self._parent(test.anchor), test.anchor.parent_region
        if parent is None or region is None or len(region.blocks) > 1:
            return None
        if parent in self._observable or any(varies(f, parent) for p in test.loops for f in p):
            return None
        if isinstance(parent, scf.ExecuteRegion | memref.AllocaScope):
            is_fixed = not any(varies(form, parent) for form in test.point[:2])
            return [test._replace(anchor=parent, bound=None)] if is_fixed else None
        points = self._ranges.exactly(test.point, parent)
        if points is None or (region is not parent.regions[0] and parent is not self._items):
            return None
        spans = self._ranges.spans(parent)
        trips = [(s.first, s.end) for s in spans if (s.end - s.first).low <= 0]
        loops = tuple(dict.fromkeys([*test.loops, *trips]))
        return [test._replace(point=p, anchor=parent, loops=loops, bound=None) for p in points]

    def _emit(self, tests: Sequence[_Test]) -> None:
        with self._unless_fits(tests) as place:
            build = ExtentBuilder()
            for point, what, place.site, _, loops, bound in tests:
                empty = [ix.compare("sge", *map(build, pair)) for pair in loops]
                position = bound.position if bound else build(point.position.reduced(64))
                require_inside(what, position, bound.size if bound else build(point.size), empty)

    @contextmanager
    def _unless_fits(self, tests: Sequence[_Test]) -> Iterator[InsertionPoint]:
        """Build at the one anchor of some tests, to be skipped where a wider range fits."""
        anchor, site = tests[0].anchor, tests[0].site
        nest = [] if self._is_strict else self._nest(anchor)
        hot = next((op for op in nest if op in self._hot), None)
        scope = self._items if self._items in nest else hot
        own = [test.point for test in tests]
        points = None if scope is None else self._wider(own, nest[: nest.index(scope) + 1])
        if scope is None or points is None:
            with before(anchor, site) as place:
                yield place
            return
        if scope not in self._scopes:
            with before(scope):
                self._scopes[scope] = ix.value(1, i1), []
        fits, needed = self._scopes[scope]
        needed += points
        with before(anchor, site):
            branch = scf.If(llvm.intrinsic("expect")(_negated(fits), ix.value(0, i1)))
        with at_end(branch.then_region.add_block(), site) as place:
            yield place
            scf.Yield()
        if hot is not None or self._is_item_hot:
            self._versions.setdefault(hot or self._root, (fits, set()))[1].add(branch)

    def _nest(self, anchor: Operation) -> list[Operation]:
        nest = []
        while (parent := self._parent(anchor)) is not None:
            nest.append(anchor := parent)
        return nest

    def _wider(self, own: Sequence[Point], nest: Sequence[Operation]) -> list[Point] | None:
        """Points ahead of a nest, such that some others are inside all through it if those are."""
        points = []
        for point in own:
            found = self._ranges.roughly(point, nest)
            if found is None or any(min(at.high + 1, (n - at).high) <= 0 for at, n, _ in found):
                return None
            points += [p for p in found if p.position.low < 0 or (p.size - p.position).low <= 0]
        return points


def _all_inside(points: Sequence[Point]) -> Value:
    alike: dict[tuple[Form, Form], list[int]] = {}
    for position, size, _ in points:
        alike.setdefault((position - position.constant, size), []).append(position.constant)
    build = ExtentBuilder()
    tests = [
        ix.compare("ult", build((start + offset).reduced(64)), build(size))
        for (start, size), offsets in alike.items()
        for offset in sorted({min(offsets), max(offsets)})
    ]
    return ix.all_of(tests or [ix.value(1, i1)])


def _holders(ops: Sequence[Operation]) -> set[Operation]:
    """All the ops around these."""
    found: set[Operation] = set()
    for op in ops:
        for outer in op.ancestors():
            if outer in found:
                break
            found.add(outer)
    return found


def _negated(condition: Value) -> Value:
    return arith.XOrI(condition, ix.value(1, i1))


def _outermost(tests: Sequence[_Test]) -> list[_Test]:
    """Of tests that differ by constants, the lowest and the highest, at the first one's place."""

    def offset(test: _Test) -> int:
        return test.point.position.constant

    low = min([each for each in tests if each.point.side != HIGH], key=offset, default=None)
    high = max([each for each in tests if each.point.side != LOW], key=offset, default=None)
    if low and high and offset(low) == offset(high):
        low, high = low._replace(point=low.point._replace(side=BOTH)), None
    anchor = tests[0].anchor
    return [
        each if each.anchor is anchor else each._replace(anchor=anchor, bound=None)
        for each in (low, high)
        if each is not None
    ]


def _is_small_block(item: Operation) -> bool:
    """Whether a second version of a work-item costs little, and needs no memory of its own."""
    ops = list(item.walk())
    has_buffers = any(isinstance(op, memref.Alloca | memref.Alloc) for op in ops)
    return len(item.regions[0].blocks) == 1 and len(ops) <= _MOST_ITEM_OPS and not has_buffers


def _version(
    ops: Sequence[Operation], fits: Value, skipped: set[Operation], lossless: set[Operation]
) -> None:
    """Put beside a loop, or a work-item's ops, a copy without some tests, for when `fits` holds."""
    if sum([len(list(op.walk())) for op in ops]) > _MOST_VERSIONED_OPS:
        return

    def copy(left_out: set[Operation]) -> Sequence[Value]:
        mapping: dict[Any, Any] = {}
        copies = [insert(op.clone(mapping)) for op in ops]
        results = copies[-1].results
        for op, made in zip(ops, copies, strict=True):
            for old, new in list(zip(op.walk(), made.walk(), strict=True)):
                if old in left_out:
                    new.erase()
                elif left_out and old in lossless and isinstance(new, arith.TruncI):
                    new.overflow = "nsw"
        return results

    with before(ops[0]):
        ops[-1].replace_with(scf.if_(fits, lambda: copy(skipped), lambda: copy(set())))
    for op in reversed(ops[:-1]):
        op.erase()
