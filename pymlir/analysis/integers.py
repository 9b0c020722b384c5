"""Each integer as a linear form, which gives its range and its divisors."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from math import gcd

from pymlir.analysis.dataflow import ForwardAnalysis
from pymlir.analysis.forms import Atom, Form
from pymlir.analysis.integer_rules import WORD, apply_rule, exact, opaque, width_of
from pymlir.chips import PORTABLE
from pymlir.ir import Operation, Value, constant_int
from pymlir.ir.integers import signed
from pymlir.ods.interfaces import CountedLoop, Counter, IntegerFunction, IntegerRange

_MAX_TRIPS = 2**48
"""More than any program lives to run."""
_MAX_TERMS, _MAX_DEPTH = 16, 12


class Integers(ForwardAnalysis[Form]):
    """`integers[value]` is a form over ids, loop counters and the values that it cannot explain.

    Below 64 bits the form is the value itself, read as signed. At 64 bits, as for `index`, the two
    agree modulo 2**64; `exact` gives the value itself. `given` holds forms that the caller knows.
    """

    def __init__(self, root: Operation | None = None, given: Mapping[Value, Form] = {}) -> None:
        self._given = given
        self._growth: dict[Value, int] = {}
        super().__init__(root)

    def exact(self, value: Value | int) -> Form:
        """The value, read as signed. Its `low`, `high` and `divisor` always hold."""
        return Form(value) if isinstance(value, int) else exact(self[value], value.type)

    def counter(self, variable: Value) -> Atom | None:
        """The leaf for the number of the iteration, in the loop that has this variable."""
        leaves = self[variable].leaves
        return next((a for a in leaves if a.kind == "counter" and a.source is variable), None)

    def unknown(self, value: Value) -> Form:
        return opaque(value)

    def outside(self, value: Value) -> Form:
        return self._given[value] if value in self._given else super().outside(value)

    def argument(self, value: Value) -> Form:
        counter = counter_of(value)
        if value in self._given or counter is None:
            return self._given.get(value) or opaque(value)
        lower, upper, step = [
            opaque(value) if each is None else self.exact(each) for each in counter[1:4]
        ]
        if counter.lower is None or (counter.is_unsigned and min(lower.low, upper.low) < 0):
            return opaque(value)
        last = min(max(0, (upper.high - lower.low - 1) // max(step.low, 1)), _MAX_TRIPS)
        start = lower if isinstance(counter.lower, int) else self[counter.lower]
        return _bounded(value, start + Form.of(Atom("counter", 0, last, value)) * step)

    def merge(self, value: Value, old: Form | None, new: Form) -> Form:
        """A form's leaves may be out of scope here, so only its range and divisor carry over."""
        if not width_of(value.type):
            return opaque(value)
        new = exact(new, value.type)
        old = old or new
        low, high = min(old.low, new.low), max(old.high, new.high)
        if (low, high) != (old.low, old.high) and (value.op is None or not value.op.regions):
            self._growth[value] = times = self._growth.get(value, 0) + 1
            if times > 1:  # Widening, since a loop may go on growing it.
                whole = opaque(value)
                low, high = (
                    whole.low if low < old.low else low,
                    whole.high if high > old.high else high,
                )
        return opaque(value, low, high, gcd(old.divisor, new.divisor))

    def transfer(self, op: Operation, operands: Sequence[Form]) -> Sequence[Form] | None:
        if len(op.results) != 1 or not (width := width_of(op.results[0].type)):
            return None
        (result,) = op.results
        found = self._given.get(result)
        if found is not None:
            return [found]
        if op.is_constant:
            known = constant_int(result)
            found = None if known is None else Form(signed(known, width))
        elif isinstance(op, IntegerFunction):
            found = apply_rule(op, operands)
        elif op.dialect_name == "gpu":
            found = _query(op)
        if found is None and isinstance(op, IntegerRange):
            forms = map(exact, operands, op.operand_types)
            bounds = op.integer_range([(each.low, each.high) for each in forms])
            found = bounds and opaque(result, *bounds)
        return None if found is None else [_bounded(result, found)]


def _bounded(value: Value, form: Form) -> Form:
    """The form, or only its range and divisor if it has grown unwieldy."""
    if len(form.terms) <= _MAX_TERMS and form.depth <= _MAX_DEPTH:
        return form
    form = exact(form, value.type)
    return opaque(value, form.low, form.high, form.divisor)


def counter_of(variable: Value) -> Counter | None:
    """The bounds of a loop's induction variable; None for any other value."""
    loop = variable.block.parent_op if variable.op is None and variable.block else None
    counters: Sequence[Counter] = loop.counters() if isinstance(loop, CountedLoop) else ()
    return next((each for each in counters if each.variable is variable), None)


def power_of_two_in(entry: Value | int, limit: int) -> int:
    """The largest power of two, up to `limit`, that is sure to divide `entry`."""
    return gcd(entry if isinstance(entry, int) else Integers()[entry].divisor, limit)


def upper_bound(entry: Value | int, at_most: int = 2 ** (WORD - 2)) -> int | None:
    """A number that `entry` is sure not to exceed, if there is one up to `at_most`."""
    form = Integers().exact(entry)
    return form.high if form.high <= at_most or not form.terms else None


def thread_id(kernel: Operation, axis: int) -> Atom:
    """The leaf for a work-item's position in its work-group."""
    sizes = getattr(kernel, "known_block_size", None)
    return Atom("id", 0, (sizes[axis] if sizes else PORTABLE.max_items) - 1, ("thread_id", axis))


def _query(op: Operation) -> Form | None:
    """Ids and sizes, which the kernel around them bounds."""
    from pymlir.dialects import gpu

    kernel = op.enclosing(gpu.Func)
    if kernel is None or not isinstance(op, gpu.AxisQuery | gpu.SubgroupQuery):
        return None
    threads, grid = kernel.known_block_size, kernel.known_grid_size
    if isinstance(op, gpu.SubgroupQuery):
        wave = gpu.wave_size_of(kernel)
        if not (threads and wave and isinstance(op, gpu.LaneId | gpu.SubgroupId)):
            return None
        x, y, z = [Form.of(thread_id(kernel, axis)) for axis in range(3)]
        return (x + (y + z * threads[1]) * threads[0]).divmod(wave)[isinstance(op, gpu.LaneId)]
    groups = grid[op.axis] if grid else max(PORTABLE.max_grid)
    group = Form.of(Atom("id", 0, max(groups - 1, 0), ("block_id", op.axis)))
    match op:
        case gpu.ThreadId():
            return Form.of(thread_id(kernel, op.axis))
        case gpu.BlockId():
            return group
        case gpu.BlockDim():
            return Form(threads[op.axis]) if threads else opaque(op, 1, PORTABLE.max_items)
        case gpu.GridDim():
            return Form(groups) if grid else opaque(op, 1, groups)
        case gpu.GlobalId() if threads:
            return group * threads[op.axis] + Form.of(thread_id(kernel, op.axis))
    return None
