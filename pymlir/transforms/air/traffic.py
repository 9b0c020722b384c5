"""Following a program's puts and gets at compile time."""

from __future__ import annotations

import operator
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import product
from math import prod
from typing import Any

from pymlir.analysis.integers import upper_bound
from pymlir.dialects import air, arith, func, gpu, scf
from pymlir.ir import (
    Block,
    MLIRError,
    Operation,
    Symbols,
    Value,
    before,
    constant_int,
    element_type,
)
from pymlir.ir.nesting import descend
from pymlir.transforms import indices as ix
from pymlir.transforms.air.structure import loop_bounds, run_passes_for
from pymlir.transforms.air.windows import element_count

Point = tuple[int, ...]
Queue = tuple[str, Point]
"""A channel's name, and the indices of a get."""

_MOST_STEPS = 300_000
_EVALUATE: dict[str, Callable[..., int]] = {
    "addi": operator.add, "subi": operator.sub, "muli": operator.mul,
    "andi": operator.and_, "ori": operator.or_, "xori": operator.xor,
    "shli": lambda a, b: a << b % 64, "shrui": operator.rshift, "shrsi": operator.rshift,
    "divui": operator.floordiv, "floordivsi": operator.floordiv, "remui": operator.mod,
    "divsi": lambda a, b: int(a / b), "remsi": lambda a, b: a - b * int(a / b),
    "ceildivsi": lambda a, b: -(-a // b), "ceildivui": lambda a, b: -(-a // b),
    "minsi": min, "minui": min, "maxsi": max, "maxui": max,
    "select": lambda test, a, b: a if test else b, "index_cast": int, "index_castui": int,
}  # fmt: skip


class Unknown(Exception):
    """What `op` does to the channels cannot be told at compile time."""

    def __init__(self, op: Operation, cause: str) -> None:
        self.op, self.cause = op, cause

    def as_unpairable(self) -> MLIRError:
        end = next(self.op.walk(air.ChannelEnd))
        return end.error(f"cannot be paired at compile time, as a GPU needs: {self.cause}")


def broadcast_axes(channel: air.Channel) -> list[int]:
    pairs = enumerate(zip(channel.size, channel.receivers, strict=True))
    return [axis for axis, (size, reached) in pairs if size != reached]


def channel_of(end: air.ChannelEnd, symbols: Symbols) -> air.Channel:
    """The channel, checked against the end. No indices stand for zeros."""
    channel = symbols.lookup(end, end.chan_name)
    if not isinstance(channel, air.Channel):
        raise end.error(f"names @{end.chan_name}, which is not a declared air.channel")
    if any(constant_int(each) != 0 for each in end.indices[len(channel.size) :]):
        raise end.error(f"has more indices than @{end.chan_name} has dimensions")
    if isinstance(end, air.ChannelPut) and end.dest and len(broadcast_axes(channel)) != 1:
        raise end.error("with dest needs a broadcast dimension; only an NPU can forward a dest")
    return channel


def wrap_broadcast_indices(root: Operation) -> None:
    """A get's indices count modulo the `broadcast_shape`. The hierarchy must be open."""
    symbols = Symbols()
    for get in root.walk(air.ChannelGet):
        channel = symbols.lookup(get, get.chan_name)
        if isinstance(channel, air.Channel) and "broadcast_shape" in channel.attributes:
            indices = list(get.indices)
            for axis, (at, size) in enumerate(zip(indices, channel.receivers, strict=False)):
                if upper_bound(at, size - 1) not in range(size):
                    with before(get):
                        indices[axis] = ix.value(ix.remainder(ix.literal(at), size))
            get.indices = indices


class Scope(dict[Value, int | None]):
    """The values known to one instance of a body. It notes which coordinates were consulted."""

    def __init__(self, outer: Scope | None, used: set[Value]) -> None:
        super().__init__(outer or {})
        self.used = used
        self.pe: Point = outer.pe if outer is not None else ()

    def number(self, wanted: int | Value) -> int | None:
        if isinstance(wanted, int):
            return wanted
        pending = [wanted]
        while pending:
            value = pending.pop()
            self.used.add(value)
            op = value.op
            if value in self:
                continue
            if op is None or op.dialect_name != "arith" or op.is_constant:
                self[value] = constant_int(value)
            elif missing := [each for each in op.operands if each not in self]:
                pending += [value, *missing]
            else:
                self.used.update(op.operands)
                self[value] = _evaluate(op, [self[each] for each in op.operands])
        return self[wanted]


def _evaluate(op: Operation, inputs: list[Any]) -> int | None:
    function = _EVALUATE.get(op.name.partition(".")[2])
    if isinstance(op, arith.CmpI):
        function = getattr(operator, op.predicate[-2:])
    if function is None or None in inputs:
        return None
    try:
        return int(function(*inputs))
    except (ArithmeticError, ValueError):
        return None


class Traffic:
    """Runs the control flow around the puts and gets, in program order.

    The PEs of a herd go in step: each op is run by all of them before the next is by any.
    """

    def __init__(self, root: Operation) -> None:
        symbols = Symbols()
        self.channels = {end: channel_of(end, symbols) for end in root.walk(air.ChannelEnd)}
        self._relevant = {op for end in self.channels for op in (end, *end.ancestors())}
        self._counts = {end: element_count(end, end.sides[0]) for end in self.channels}
        self._steps = self._depth = 0

    def count(self, end: air.ChannelEnd, scope: Scope) -> int | None:
        """How many elements `end` moves, if that is known."""
        if self._counts[end] is not None:
            return self._counts[end]
        return element_count(end, end.sides[0], scope.number)

    def state(self) -> object:
        """What a stretch of code that can be repeated at will leaves as it was."""
        raise NotImplementedError

    def transfer(self, end: air.ChannelEnd, queue: Queue, scope: Scope) -> None:
        raise NotImplementedError

    def repeat(self, earlier: Any, times: int) -> bool:
        """Do again, so many times, all since the state was `earlier`. Gives whether it could."""
        return bool(self.state() == earlier)

    def follow(self, op: Operation) -> None:
        scope = Scope(None, set())
        if isinstance(op, gpu.Launch):
            self.loop(op, op.block_ids, [(0, size, 1) for size in op.grid], [scope])
        else:
            self.block(op.regions[0].entry, [scope])

    def block(self, block: Block, scopes: list[Scope]) -> None:
        self._depth += 1
        for op in block if scopes else ():
            if op in self._relevant:
                self._steps += len(scopes)
                if self._steps > _MOST_STEPS:
                    raise Unknown(op, "there are too many transfers to follow")
                descend(self._depth, self.step, op, scopes)
        self._depth -= 1

    def step(self, op: Operation, scopes: list[Scope]) -> None:
        if isinstance(op, air.ChannelEnd):
            for scope in scopes:
                for queue in self.queues(op, scope):
                    self.transfer(op, queue, scope)
        elif isinstance(op, scf.For):
            self.loop(op, [op.induction_variable], [op.operands[:3]], scopes)
        elif isinstance(op, air.Herd):
            self.herd(op, [each for scope in scopes for each in self.pes(op, scope)])
        elif isinstance(op, air.Hierarchy | scf.Parallel | scf.Forall):
            self.loop(op, op.body.arguments, loop_bounds(op), scopes)
        elif isinstance(op, air.Execute):
            self.block(op.body.entry, scopes)
        elif isinstance(op, scf.If) and None not in (
            taken := [s.number(op.condition) for s in scopes]
        ):
            for region, wanted in zip(op.regions, (True, False), strict=True):
                chosen = [s for s, test in zip(scopes, taken, strict=True) if bool(test) is wanted]
                for block in region.blocks:
                    self.block(block, chosen)
        else:
            self.any_number_of_times(op, scopes)

    def herd(self, op: air.Herd, pes: list[Scope]) -> None:
        self.block(op.body.entry, pes)

    def pes(self, op: air.Herd, scope: Scope) -> Iterator[Scope]:
        sizes = [scope.number(size) for size in op.sizes]
        if None in sizes:
            raise Unknown(op, "the herd's size is not constant")
        for point in product(*[range(size or 0) for size in sizes]):
            inner = Scope(scope, scope.used)
            inner.update(zip(op.ids, point, strict=True))
            inner.pe = point
            yield inner

    def loop(
        self,
        op: Operation,
        ids: Sequence[Value],
        bounds: Sequence[Sequence[int | Value]],
        scopes: list[Scope],
    ) -> None:
        known: list[Any] = [[[s.number(n) for n in each] for each in bounds] for s in scopes]
        if any(None in each or each[2] < 1 for limits in known for each in limits):
            self.any_number_of_times(op, scopes)
            return
        spaces = [_points([range(*each) for each in limits]) for limits in known]
        used, state = scopes[0].used, self.state()
        used.difference_update(ids)
        may_repeat = all(limits == known[0] for limits in known)
        trips = prod([max(-((lower - upper) // step), 0) for lower, upper, step in known[0]])
        while True:
            active = []
            for scope, space in zip(scopes, spaces, strict=True):
                if (point := next(space, None)) is not None:
                    active.append(Scope(scope, used))
                    active[-1].update(zip(ids, point, strict=False))
            self.block(op.regions[0].entry, active)
            if isinstance(op, gpu.Launch) and self.state() != state:
                raise Unknown(op, "its ends are in different work-groups")
            may_repeat = may_repeat and used.isdisjoint(ids)
            if not active or (may_repeat and self.repeat(state, trips - 1)):
                return
            may_repeat = False

    def any_number_of_times(self, op: Operation, scopes: list[Scope]) -> None:
        state = self.state()
        for block in [block for region in op.regions for block in region.blocks]:
            self.block(block, [Scope(scope, scope.used) for scope in scopes])
            if self.state() != state:
                raise Unknown(op, "how often it runs is known only at run time")

    def queues(self, end: air.ChannelEnd, scope: Scope) -> list[Queue]:
        channel, is_put = self.channels[end], isinstance(end, air.ChannelPut)
        shape = channel.size if is_put else channel.receivers
        dest = getattr(end, "dest", None)
        given: list[int | Value] = [*end.indices, *[0] * len(shape)]
        axes: list[Sequence[int]] = []
        for entry, size, reached in zip(given, shape, channel.receivers, strict=False):
            fans_out = size != reached
            at = scope.number(dest if dest and fans_out else entry)
            if at is None:
                raise Unknown(end, "its indices are known only at run time")
            if not 0 <= at < (reached if dest else size):
                raise end.error(f"index {at} is out of bounds of @{end.chan_name}{list(shape)}")
            axes.append(range(reached) if fans_out and not dest else [at])
        return [(end.chan_name, point) for point in product(*axes)]


def _points(ranges: Sequence[range]) -> Iterator[Point]:
    """As `product`, which would hold each range in memory."""
    if not ranges:
        yield ()
        return
    for first in ranges[0]:
        for rest in _points(ranges[1:]):
            yield first, *rest


def queue_text(queue: Queue) -> str:
    return f"@{queue[0]}{list(queue[1])}"


class _Ledger(Traffic):
    """Counts the elements that each queue is given and gives up."""

    def __init__(self, root: Operation) -> None:
        super().__init__(root)
        self.balance: Counter[Queue] = Counter()
        self.ends: dict[tuple[Queue, bool], air.ChannelEnd] = {}
        self.uncounted: set[Queue] = set()

    def state(self) -> object:
        return {queue: count for queue, count in self.balance.items() if count}

    def transfer(self, end: air.ChannelEnd, queue: Queue, scope: Scope) -> None:
        count, is_put = self.count(end, scope), isinstance(end, air.ChannelPut)
        self.ends[queue, is_put] = end
        if count is None:
            self.uncounted.add(queue)
        else:
            self.balance[queue] += count if is_put else -count

    def repeat(self, earlier: Any, times: int) -> bool:
        for queue, count in list(self.balance.items()):
            self.balance[queue] += (count - earlier.get(queue, 0)) * times
        return True

    def fault(self) -> MLIRError | None:
        for queue, excess in self.balance.items():
            if excess and queue not in self.uncounted:
                elements = f"{abs(excess)} more element{'s' * (abs(excess) > 1)}"
                more, fewer = ("puts give", "gets take")[:: 1 if excess > 0 else -1]
                cause = f"leaves {queue_text(queue)} unbalanced: {more} {elements} than {fewer}"
                return self.ends[queue, excess > 0].error(cause)
        return None


def check_balance(root: Operation) -> None:
    """Refuse channels whose puts and gets are sure not to match. The hierarchy must be open."""
    first_ends: dict[str, air.ChannelEnd] = {}
    for end in root.walk(air.ChannelEnd):
        first = first_ends.setdefault(end.chan_name, end)
        mine, theirs = (
            element_type(each.window(each.sides[0]).memref.type) for each in (end, first)
        )
        if mine is not theirs:
            error = end.error(f"moves '{mine}' over @{end.chan_name}, which carries '{theirs}'")
            raise error.note("as here", first.site)
    for function in root.walk(func.Func):
        if any(function.walk(air.ChannelEnd)):
            twin = function.clone()
            assert function.block is not None
            function.block.insert(twin)
            run_passes_for(twin, affine="lower-affine")
            ledger = _Ledger(twin)
            try:
                ledger.follow(twin)
            except Unknown:
                ledger.balance.clear()
            if fault := ledger.fault():
                raise fault
            twin.erase()
