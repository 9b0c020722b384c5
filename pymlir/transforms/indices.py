"""Index arithmetic that builds an op only where the answer is not known."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import reduce
from math import prod
from typing import TYPE_CHECKING, Any, TypeAlias

from pymlir.dialects import arith
from pymlir.ir import Type, Value, constant_int, index
from pymlir.ods.interfaces import CountedLoop, Counter

if TYPE_CHECKING:
    from pymlir.analysis.forms import Atom, Form

Index: TypeAlias = int | Value


def literal(entry: Index) -> Index:
    """An integer for a constant."""
    known = entry if isinstance(entry, int) else constant_int(entry)
    return entry if known is None else known


def integers(entries: Iterable[Index | None]) -> list[int] | None:
    """The entries, if each is known."""
    found = [None if entry is None else literal(entry) for entry in entries]
    known = [entry for entry in found if isinstance(entry, int)]
    return known if len(known) == len(found) else None


def value(entry: Index, type: Type = index) -> Value:
    return entry if isinstance(entry, Value) else arith.Constant(entry, type)


def as_index(number: Value) -> Value:
    return number if number.type is index else arith.IndexCast(number, type=index)


class IndexBuilder:
    """Sums and products, as arith ops. A subclass builds them in another dialect."""

    def known(self, entry: Index) -> Index:
        return literal(entry)

    def build_sum(self, a: Index, b: Index) -> Index:
        return arith.AddI(value(a), value(b))

    def build_product(self, a: Index, b: Index) -> Index:
        return arith.MulI(value(a), value(b))

    def add(self, a: Index, b: Index) -> Index:
        x, y = self.known(a), self.known(b)
        if isinstance(x, int) and isinstance(y, int):
            return x + y
        return b if x == 0 else a if y == 0 else self.build_sum(x, y)

    def multiply(self, a: Index, b: Index) -> Index:
        x, y = self.known(a), self.known(b)
        if isinstance(x, int) and isinstance(y, int):
            return x * y
        if x == 0 or y == 0:
            return 0
        return b if x == 1 else a if y == 1 else self.build_product(x, y)

    def product(self, entries: Iterable[Index]) -> Index:
        one: Index = 1
        return reduce(self.multiply, entries, one)

    def dot(self, point: Iterable[Index], strides: Iterable[Index], start: Index = 0) -> Index:
        return reduce(self.add, map(self.multiply, point, strides), start)

    def row_major(self, sizes: Sequence[Index]) -> list[Index]:
        """The strides of a contiguous block."""
        strides: list[Index] = [1]
        for size in reversed(sizes[1:]):
            strides.append(self.product([size, strides[-1]]))
        return strides[::-1][: len(sizes)]


_ARITH = IndexBuilder()
add, multiply, product = _ARITH.add, _ARITH.multiply, _ARITH.product
dot, row_major = _ARITH.dot, _ARITH.row_major


def subtract(a: Index, b: Index) -> Index:
    return add(a, -b) if isinstance(b, int) else arith.SubI(value(a), b)


def divide(a: Index, b: Index) -> Index:
    """Of numbers that are not negative."""
    if isinstance(a, int) and isinstance(b, int):
        return a // b
    return a if b == 1 or a == 0 else arith.DivUI(value(a), value(b))


def divide_up(a: Index, b: Index) -> Index:
    """Of numbers that are not negative."""
    return divide(add(a, subtract(b, 1)), b)


def remainder(a: Index, b: Index) -> Index:
    """Of numbers that are not negative."""
    if isinstance(a, int) and isinstance(b, int):
        return a % b
    return 0 if b == 1 or a == 0 else arith.RemUI(value(a), value(b))


def minimum(a: Index, b: Index) -> Index:
    if isinstance(a, int) and isinstance(b, int):
        return min(a, b)
    return a if a is b else arith.MinSI(value(a), value(b))


def maximum(a: Index, b: Index) -> Index:
    if isinstance(a, int) and isinstance(b, int):
        return max(a, b)
    return a if a is b else arith.MaxSI(value(a), value(b))


def if_less(a: Index, b: Index, then: Index, otherwise: Index) -> Index:
    if isinstance(a, int) and isinstance(b, int):
        return then if a < b else otherwise
    if then == otherwise:
        return then
    return arith.Select(compare("slt", a, b), value(then), value(otherwise))


def trip_count(lower: Index, upper: Index, step: Index) -> Index:
    """Build how often a loop with these signed bounds runs."""
    span = subtract(literal(upper), literal(lower))
    span = max(span, 0) if isinstance(span, int) else arith.MaxSI(span, value(0))
    return divide_up(span, literal(step))


def iteration_number(counter: Counter) -> Value:
    """Build the number of the current iteration, as an index."""
    assert counter.lower is not None
    variable, lower, step = [
        each if isinstance(each := literal(entry), int) else as_index(each)
        for entry in (counter.variable, counter.lower, counter.step)
    ]
    return value(divide(subtract(variable, lower), step))


def compare(predicate: str, a: Index, b: Index) -> Value:
    return arith.CmpI(predicate, value(a), value(b))


def all_of(conditions: Sequence[Value]) -> Value:
    return reduce(arith.AndI, conditions)


def digits(number: Index, radices: Sequence[Index]) -> list[Index]:
    """`number` as coordinates, the first changing fastest. The last that varies does not wrap."""
    last = max((n for n, radix in enumerate(radices) if radix != 1), default=-1)
    found: list[Index] = []
    for position, radix in enumerate(radices):
        found.append(number if position == last else remainder(number, radix))
        if position < last:
            number = divide(number, radix)
    return found


@contextmanager
def shared_out(sizes: Sequence[Index], worker: Index, workers: int) -> Iterator[list[Index]]:
    """Build a loop nest whose points are dealt among `workers`; gives the coordinates.

    The workers form a tile that steps over the nest, so only the set-up divides. Neighbours take
    neighbouring points of the last dimension.
    """
    from pymlir.dialects import scf

    tile, left = [], workers
    for position, size in reversed(list(enumerate(sizes))):
        wanted = size if isinstance(size, int) else 32 if position else left
        tile.append(max(1, min(wanted, left)))
        left //= tile[-1]
    starts, point = digits(worker, tile)[::-1], []
    with ExitStack() as nest:
        if prod(tile) < workers:
            nest.enter_context(scf.when(compare("ult", worker, prod(tile))))
        for size, step, start in zip(sizes, tile[::-1], starts, strict=True):
            if size == step:
                point.append(start)
            elif isinstance(size, int) and size % step == 0:
                point.append(add(start, nest.enter_context(scf.loop(0, size, step))))
            else:
                point.append(nest.enter_context(scf.loop(start, size, step)))
        yield point


_OPERATIONS: dict[str, Callable[[Value, Value], Value]] = {
    "//": arith.DivUI, "/": arith.DivSI, "%": arith.RemUI, "^": arith.XOrI, "*": arith.MulI,
}  # fmt: skip


class FormBuilder:
    """Builds forms as indices, reusing what it built earlier: use one within one block."""

    def __init__(self) -> None:
        self._built: dict[Form, Value] = {}

    def __call__(self, form: Form) -> Value:
        if form not in self._built:
            self._built[form] = self._sum(form)
        return self._built[form]

    def _sum(self, form: Form) -> Value:
        of = type(form)
        if not form.terms:
            return value(form.constant)
        if form.constant:  # Last, where it can become an instruction's immediate offset.
            return arith.AddI(self(of(0, form.terms)), self(of(form.constant)))
        *others, (atom, factor) = form.terms.items()
        if others:
            return arith.AddI(self(of(0, dict(others))), self(of(0, {atom: factor})))
        if atom.kind == "/" and factor % atom.parts[1].constant == 0:
            return self(atom.parts[0] * (factor // atom.parts[1].constant))
        if factor != 1:
            return arith.MulI(self(of(0, {atom: 1})), self(of(factor)))
        return self._atom(atom)

    def _atom(self, atom: Atom) -> Value:
        if atom.kind == "wrap":
            spare = 65 - atom.parts[1].constant.bit_length()
            high = arith.ShLI(self(atom.parts[0]), value(spare))
            return (arith.ShRSI if atom.low else arith.ShRUI)(high, value(spare))
        if atom.parts:
            return _OPERATIONS[atom.kind](self(atom.parts[0]), self(atom.parts[1]))
        if atom.kind == "counter":
            loop: CountedLoop = atom.source.block.parent_op
            return iteration_number(next(c for c in loop.counters() if c.variable is atom.source))
        if atom.kind == "id":
            from pymlir.dialects import gpu

            query: Any = gpu.ThreadId if atom.source[0] == "thread_id" else gpu.BlockId
            return as_index(query("xyz"[atom.source[1]]))
        return as_index(atom.source)
