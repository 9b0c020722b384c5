"""Variables as SSA values: what they hold, and how branches and loops pass that on."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import islice
from math import gcd

from pymlir.analysis.forms import Form
from pymlir.dialects import scf
from pymlir.frontend.opencl.c_types import BOOL, LONG, VOID, Numeric, PointerTo, Qualified
from pymlir.frontend.opencl.numbers import TRUE, Number, choose, convert, known, truth
from pymlir.frontend.opencl.pointers import (
    Buffer,
    Nothing,
    Operand,
    Pointer,
    count_of,
    null,
    scaled,
    subscript,
)
from pymlir.ir import Block, InsertionPoint, Region, Value, index
from pymlir.ir.builder import insert
from pymlir.ods.effects import NoMemoryEffect

NOTHING = Nothing(VOID)
_SPECULATED_OPS = 16
_SPECULATED_DIALECTS = ("arith", "vector", "gpu")


@dataclass(eq=False)
class Variable:
    """One that has a `place` lives in memory; `Flow` holds the value of any other."""

    name: str
    declared: Qualified
    place: Pointer | None = None
    constant: Operand | None = None
    """The value of a read-only variable at program scope."""


def flag(name: str) -> Variable:
    return Variable(name, Qualified(BOOL))


@dataclass
class Arm:
    """One side of a branch: its code, the variables after it, and its value."""

    block: Block
    values: dict[Variable, Operand]
    result: Operand


class Flow:
    """The insertion point, and the value of each variable there."""

    def __init__(self, entry: Block) -> None:
        self.point = InsertionPoint(entry)
        self.running = flag("running")
        """False from a `break`, `continue` or `return` to where that leads."""
        self.values: dict[Variable, Operand] = {self.running: TRUE}

    def read(self, variable: Variable) -> Operand:
        """A variable's value; zero if it has none yet."""
        if value := self.values.get(variable) or variable.constant:
            return value
        type = variable.declared.type
        assert isinstance(type, Numeric | PointerTo)
        return known(0, type) if isinstance(type, Numeric) else null(type)

    def test(self, variable: Variable) -> Number:
        value = self.read(variable)
        assert isinstance(value, Number)
        return value

    def forget(self, variables: Collection[object]) -> None:
        for variable in variables:
            if isinstance(variable, Variable):
                self.values.pop(variable, None)

    @contextmanager
    def inside(self, block: Block) -> Iterator[None]:
        outer, self.point.block = self.point.block, block
        try:
            yield
        finally:
            self.point.block = outer

    def arm(self, build: Callable[[], Operand | None]) -> Arm:
        """Translate code that may not run, into a block of its own."""
        block, outer = Block(), self.values
        self.values = dict(outer)
        with self.inside(block):
            result = build() or NOTHING
        arm, self.values = Arm(block, self.values, result), outer
        return arm

    def discard(self, build: Callable[[], Operand | None]) -> Operand:
        """Translate code only to check it, or to learn its type."""
        arm = self.arm(build)
        arm.block.erase()
        return arm.result

    def branch(
        self,
        condition: Number,
        then: Callable[[], Operand | None],
        otherwise: Callable[[], Operand | None] = lambda: None,
    ) -> Operand:
        return self.join(condition, self.arm(then), self.arm(otherwise))

    def join(self, condition: Number, first: Arm, second: Arm) -> Operand:
        """Run `first` if a bool holds, and else `second`. Their results have one type."""
        if condition.is_known:
            taken, dead = (first, second) if condition.data else (second, first)
            dead.block.erase()
            _splice(taken.block)
            self.values = taken.values
            return taken.result
        merger = _Merger(self, first.block, second.block)
        merged = {
            variable: merger.merge(first.values.get(variable), second.values.get(variable))
            for variable in first.values | second.values
        }
        result = merger.merge(first.result, second.result)
        merger.build(condition)
        self.values = {variable: finish() for variable, finish in merged.items()}
        return result()


def _splice(block: Block) -> None:
    for op in block:
        insert(op)


def _is_cheap(block: Block) -> bool:
    """Whether a block may as well run whatever the condition."""
    ops = list(islice(block, _SPECULATED_OPS + 1))
    return len(ops) <= _SPECULATED_OPS and all(
        op.has(NoMemoryEffect) and op.dialect_name in _SPECULATED_DIALECTS for op in ops
    )


def _may_be_bit(number: Number) -> bool:
    is_integer = not number.type.is_float
    return number.is_bit or number.is_known and is_integer and number.data in (0, 1)


class _Merger:
    """Gathers the values that two arms disagree on. Each merged value is known after `build`."""

    def __init__(self, flow: Flow, *blocks: Block) -> None:
        self.flow, self.blocks = flow, blocks
        self.pairs: list[Sequence[Number]] = []
        self.results: list[Number] = []

    def merge(self, first: Operand | None, second: Operand | None) -> Callable[[], Operand]:
        """None stands for a variable that has no value."""
        some = first or second
        assert some is not None
        if first is second or not isinstance(some, Number | Pointer):
            return lambda: some
        if isinstance(some, Number):
            blank = some if some.is_known else known(0, some.type)
            first, second = first or blank, second or blank
            assert isinstance(first, Number) and isinstance(second, Number)
            return self._numbers(first, second)
        start = Pointer(
            some.type, some.buffer if isinstance(some.buffer, Buffer) else known(0, LONG)
        )
        first, second = first or start, second or start
        assert isinstance(first, Pointer) and isinstance(second, Pointer)
        return self._pointers(first, second)

    def _numbers(self, first: Number, second: Number) -> Callable[[], Number]:
        if first.equals(second):
            return lambda: first
        position, as_bits = len(self.pairs), _may_be_bit(first) and _may_be_bit(second)
        self.pairs.append([truth(first), truth(second)] if as_bits else [first, second])
        return lambda: convert(self.results[position], first.type)

    def _pointers(self, first: Pointer, second: Pointer) -> Callable[[], Pointer]:
        buffer: Callable[[], Buffer | Number] = lambda: first.buffer  # noqa: E731
        if first.buffer is not second.buffer:
            buffer = self._numbers(first.buffer_number(), second.buffer_number())
        terms = {atom: f for atom, f in first.offset.terms.items() if atom in second.offset.terms}
        common = Form(first.offset.constant, terms)
        rests = [each.offset - common for each in (first, second)]
        if not (unit := gcd(*[rest.divisor for rest in rests])):
            return lambda: Pointer(first.type, buffer(), common)
        counts = []
        for block, rest in zip(self.blocks, rests, strict=True):
            with self.flow.inside(block):
                counts.append(count_of(rest, unit))
        count = self._numbers(*counts)
        return lambda: Pointer(first.type, buffer(), common + scaled(count().as_index(), unit))

    def build(self, condition: Number) -> None:
        if all(map(_is_cheap, self.blocks)):
            for block in self.blocks:
                _splice(block)
            self.results = [choose(condition, *pair) for pair in self.pairs]
            return
        # Flags that the condition alone decides stay visible as that condition.
        passed = [p for p in self.pairs if not (p[0].is_known and p[1].is_known)]
        has_else = bool(passed) or self.blocks[1].first_op is not None
        for side, block in enumerate(self.blocks):
            with self.flow.inside(block):
                scf.Yield([pair[side].emit() for pair in passed])
        regions = Region(self.blocks[0]), Region(self.blocks[1]) if has_else else Region()
        types = [pair[0].type.mlir for pair in passed]
        results = iter(scf.If(condition.emit(), result_types=types, regions=regions).results)
        self.results = [
            choose(condition, first, second)
            if first.is_known and second.is_known
            else Number(first.type, next(results))
            for first, second in self.pairs
        ]


class Carried:
    """The variables that a loop changes, as the values that it passes from turn to turn.

    A pointer that only steps keeps its buffer and passes a count; one that is `rebased` passes its
    buffer's number too.
    """

    def __init__(
        self, flow: Flow, variables: Sequence[Variable], rebased: Collection[Variable]
    ) -> None:
        self.flow, self.variables = flow, variables
        self.starts = {
            variable: start
            for variable in variables
            if variable not in rebased and isinstance(start := flow.read(variable), Pointer)
        }

    def pack(self) -> list[Value]:
        values: list[Value] = []
        for variable in self.variables:
            value = self.flow.read(variable)
            if isinstance(value, Number):
                values.append(value.emit())
                continue
            assert isinstance(value, Pointer)
            if start := self.starts.get(variable):
                values.append(subscript(value.offset - start.offset, _step_size(start)))
            else:
                values += value.buffer_number().emit(), subscript(value.offset, 1)
        return values

    def unpack(self, values: Sequence[Value]) -> None:
        remaining = iter(values)
        for variable in self.variables:
            type, first = variable.declared.type, next(remaining)
            value: Operand
            if isinstance(type, Numeric):
                value = Number(type, first)
            elif start := self.starts.get(variable):
                assert first.type is index
                step = scaled(first, _step_size(start))
                value = replace(start, offset=start.offset + step)
            else:
                assert isinstance(type, PointerTo)
                value = Pointer(type, Number(LONG, first), scaled(next(remaining), 1))
            self.flow.values[variable] = value


def _step_size(pointer: Pointer) -> int:
    return pointer.target.type.size or 1
