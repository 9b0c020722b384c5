"""The form of each index value in a kernel, and ops that compute a form again."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from pymlir.dialects import arith, gpu, scf
from pymlir.ir import Operation, Value, constant_int, index
from pymlir.transforms.kernel_analysis.forms import HUGE, Atom, Form

MAX_THREADS = 1024
_MAX_GRID = 2**31 - 1
_MAX_TRIPS = 2**48
"""More than any kernel lives to run."""
_MAX_TERMS, _MAX_DEPTH = 16, 8
_BUILDERS: dict[str, Callable[[Value, Value], Value]] = {
    "//": arith.DivUI, "%": arith.RemUI, "^": arith.XOrI,
}  # fmt: skip


def kernels_in(root: Operation) -> Iterator[gpu.Func]:
    """The kernels that are still structured, which alone are tuned."""
    return (each for each in root.walk(gpu.Func) if each.is_kernel and len(each.body.blocks) == 1)


def trip_count(loop: scf.For) -> int | None:
    """How often the body runs, if the bounds are constants."""
    lower, upper, step = map(constant_int, loop.operands[:3])
    if lower is None or upper is None or step is None or step <= 0:
        return None
    if loop.unsigned and min(lower, upper) < 0:
        return None
    return max(0, -((lower - upper) // step))


def _opaque(value: Value, low: int = -2 * HUGE, high: int = 2 * HUGE - 1) -> Form:
    if low < -2 * HUGE or high >= 2 * HUGE:
        return _opaque(value)
    return Form.of(Atom("value", low, high, value))


class Indices:
    """`indices[value]` is a form over ids, loop counters, and the values that it cannot explain."""

    def __init__(self, kernel: gpu.Func) -> None:
        self.kernel = kernel
        self.counters: dict[scf.For, Atom] = {}
        """For each loop with a constant step, the number of the iteration."""
        self._forms: dict[Value, Form] = {}
        for op in kernel.body.walk():
            if isinstance(op, scf.For):
                self._count(op)
            elif isinstance(op, Value) and op.type is index and (form := self._explain(op)):
                if not form.is_within(-HUGE, HUGE):
                    form = self._wrapped(form)
                if len(form.terms) > _MAX_TERMS or form.depth > _MAX_DEPTH:
                    form = _opaque(op, form.low, form.high)
                self._forms[op] = form

    @staticmethod
    def _wrapped(form: Form) -> Form:
        """The same modulo 2**64, with coefficients that fit."""

        def wrap(number: int) -> int:
            return (number + 2**63) % 2**64 - 2**63

        return Form(wrap(form.constant), {a: wrap(f) for a, f in form.terms.items() if wrap(f)})

    def __getitem__(self, value: Value) -> Form:
        return self._forms.get(value) or _opaque(value)

    def thread_id(self, axis: int) -> Atom:
        sizes = self.kernel.known_block_size
        return Atom("id", 0, (sizes[axis] if sizes else MAX_THREADS) - 1, (gpu.ThreadId, axis))

    def _count(self, loop: scf.For) -> None:
        step = constant_int(loop.step)
        if loop.step.type is not index or loop.unsigned or step is None or step <= 0:
            return
        lower, upper = self[loop.lower_bound], self[loop.upper_bound]
        last = min(max(0, (upper.high - lower.low - 1) // step), _MAX_TRIPS)
        if lower.is_within(-HUGE, HUGE):
            self.counters[loop] = Atom("counter", 0, last, loop)
            self._forms[loop.induction_variable] = lower + Form.of(self.counters[loop]) * step

    def _query(self, op: gpu.AxisQuery) -> Form | None:
        threads, grid = self.kernel.known_block_size, self.kernel.known_grid_size
        groups = grid[op.axis] if grid else _MAX_GRID
        group = Form.of(Atom("id", 0, max(groups - 1, 0), (gpu.BlockId, op.axis)))
        match op:
            case gpu.ThreadId():
                return Form.of(self.thread_id(op.axis))
            case gpu.BlockId():
                return group
            case gpu.BlockDim():
                return Form(threads[op.axis]) if threads else _opaque(op, 1, MAX_THREADS)
            case gpu.GridDim():
                return Form(groups) if grid else _opaque(op, 1, _MAX_GRID)
            case gpu.GlobalId() if threads:
                return group * threads[op.axis] + Form.of(self.thread_id(op.axis))
        return None

    def _explain(self, op: Operation) -> Form | None:
        assert isinstance(op, Value)
        if (known := constant_int(op)) is not None:
            return Form(known)
        if isinstance(op, gpu.AxisQuery):
            return self._query(op)
        threads, wave = self.kernel.known_block_size, gpu.wave_size_of(self.kernel)
        if isinstance(op, gpu.LaneId | gpu.SubgroupId) and threads and wave:
            x, y, z = [Form.of(self.thread_id(axis)) for axis in range(3)]
            linear = x + (y + z * threads[1]) * threads[0]
            return linear % wave if isinstance(op, gpu.LaneId) else linear // wave
        if isinstance(op, arith.Select):
            a, b = self[op.true_value], self[op.false_value]
            return _opaque(op, min(a.low, b.low), max(a.high, b.high))
        if op.dialect_name == "arith" and op.operand_types == (index, index):
            return _combine(op, self[op.operands[0]], self[op.operands[1]])
        return None


def _combine(op: Value, a: Form, b: Form) -> Form | None:
    number = None if b.terms else b.constant
    match op:
        case arith.AddI():
            return a + b
        case arith.SubI():
            return a + b * -1
        case arith.MulI() if number is not None or not a.terms:
            return b * a.constant if number is None else a * number
        case arith.MulI():
            corners = [x * y for x in (a.low, a.high) for y in (b.low, b.high)]
            return _opaque(op, min(corners), max(corners))
        case arith.ShLI() if number is not None and 0 <= number < 62:
            return a * (1 << number)
    if not (a.is_within(0, HUGE) and b.is_within(0, HUGE)):
        is_bounded = isinstance(op, arith.RemUI) and number is not None and number > 0
        return _opaque(op, 0, b.constant - 1) if is_bounded else None
    match op:
        case arith.DivUI() | arith.DivSI() | arith.FloorDivSI():
            return a // number if number else _opaque(op, 0, a.high)
        case arith.RemUI() | arith.RemSI():
            return a % number if number else _opaque(op, 0, a.high)
        case arith.ShRUI() | arith.ShRSI() if number is not None and number < 62:
            return a // (1 << number)
        case arith.AndI():
            is_mask = number is not None and number & (number + 1) == 0
            return a % (b.constant + 1) if is_mask else _opaque(op, 0, min(a.high, b.high))
        case arith.XOrI():
            return a ^ b
        case arith.MinUI() | arith.MinSI():
            return _opaque(op, min(a.low, b.low), min(a.high, b.high))
        case arith.MaxUI() | arith.MaxSI():
            return _opaque(op, max(a.low, b.low), max(a.high, b.high))
    return None


def iteration_number(loop: scf.For, variable: Value | None = None) -> Value:
    """Build the number of the iteration in which the induction variable has this value."""
    number = variable or loop.induction_variable
    if constant_int(loop.lower_bound) != 0:
        number = arith.SubI(number, loop.lower_bound)
    return number if constant_int(loop.step) == 1 else arith.DivUI(number, loop.step)


class FormBuilder:
    """Builds forms as ops, reusing those that it built earlier: use one within one block."""

    def __init__(self) -> None:
        self._built: dict[Form, Value] = {}

    def __call__(self, form: Form) -> Value:
        if form not in self._built:
            self._built[form] = self._sum(form)
        return self._built[form]

    def _sum(self, form: Form) -> Value:
        if not form.terms:
            return arith.Constant(form.constant, index)
        if form.constant:  # Last, where it can become an instruction's immediate offset.
            return arith.AddI(self(Form(0, form.terms)), self(Form(form.constant)))
        *others, (atom, factor) = form.terms.items()
        if others:
            return arith.AddI(self(Form(0, dict(others))), self(Form(0, {atom: factor})))
        if factor != 1:
            return arith.MulI(self(Form(0, {atom: 1})), self(Form(factor)))
        if atom.parts:
            return _BUILDERS[atom.kind](self(atom.parts[0]), self(atom.parts[1]))
        if atom.kind == "counter":
            return iteration_number(atom.source)
        leaf: Value = atom.source[0]("xyz"[atom.source[1]]) if atom.kind == "id" else atom.source
        return leaf
