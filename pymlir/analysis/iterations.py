"""The indices of one run of some code, as linear forms under the constraints of loops and ifs."""

from __future__ import annotations

from collections.abc import Sequence

from pymlir.analysis.constraints import System
from pymlir.analysis.forms import HUGE, Form
from pymlir.analysis.integers import Integers, counter_of
from pymlir.dialects import affine
from pymlir.dialects.affine.composition import Applied
from pymlir.ir import AffineConstant, AffineExpr, Operation, Value, constant_int, index
from pymlir.ods.interfaces import IntegerFunction

_MAX_LOOK_BACK = 48


class Iteration:
    """`iteration[value]` is a form over the unknowns of `system`, which gains what bounds them.

    Index arithmetic is taken not to overflow, as the affine dialect has it.
    """

    def __init__(self, outer: Iteration | None = None, scope: Operation | None = None) -> None:
        """With `outer`: a run of the body of `scope`, sharing the values defined outside it."""
        self.system: System = outer.system if outer else System()
        self.outer, self._scope = outer or self, scope
        self._forms: dict[Value, Form] = {}
        self._depth = 0

    def __getitem__(self, value: int | Value) -> Form:
        if isinstance(value, int):
            return Form(value)
        if self.outer is not self and not (self._scope and self._scope.contains(value)):
            return self.outer[value]
        if value not in self._forms:
            self._depth += 1
            found = self._explain(value) if self._depth < _MAX_LOOK_BACK else None
            self._depth -= 1
            self._forms[value] = found or self._bounded(value)
        return self._forms[value]

    def results(self, applied: Applied) -> list[Form]:
        def leaf(expr: AffineExpr) -> Form:
            return self[expr.value if isinstance(expr, AffineConstant) else applied.input_for(expr)]  # type: ignore[index]

        return [expr.reduce(leaf, self._combine) for expr in applied.map.results]

    def reach(self, op: Operation) -> None:
        """Add what must hold for `op` to run."""
        for outer in op.ancestors():
            if isinstance(outer, affine.For):
                self[outer.induction_variable]
            elif isinstance(outer, affine.If):
                forms, kinds = self.results(outer.constraints), outer.condition.is_equality
                if outer.then_region.contains(op):
                    for form, is_equality in zip(forms, kinds, strict=True):
                        (self.system.zeros if is_equality else self.system.naturals).append(form)
                elif kinds == (False,):
                    self.system.naturals.append(forms[0] * -1 - 1)

    def _bounded(self, value: Value) -> Form:
        known = Integers().exact(value)
        return self.system.unknown(max(known.low, -HUGE), min(known.high, HUGE))

    def _combine(self, kind: str, lhs: Form, rhs: Form) -> Form:
        if kind == "+":
            return lhs + rhs
        if kind == "*" and not (lhs.terms and rhs.terms):
            return lhs * rhs
        if kind == "*" or rhs.terms or rhs.constant < 1:
            return self.system.unknown()
        by = rhs.constant
        quotient = self.system.quotient(lhs + (by - 1) * (kind == "ceildiv"), by)
        return lhs - quotient * by if kind == "mod" else quotient

    def _explain(self, value: Value) -> Form | None:
        op = value.op
        if value.type is not index:
            return None
        if op is None:
            return self._induction_variable(value)
        if (known := constant_int(value)) is not None:
            return Form(known)
        if isinstance(op, affine.Apply):
            return self.results(op.applied)[0]
        if isinstance(op, affine.Min | affine.Max):
            found, sign = self._bounded(value), 1 if isinstance(op, affine.Max) else -1
            self.system.naturals += [(found - each) * sign for each in self.results(op.applied)]
            return found
        name = op.integer_function if isinstance(op, IntegerFunction) else None
        if name in ("addi", "subi", "muli"):
            lhs, rhs = self[op.operands[0]], self[op.operands[1]]
            return lhs - rhs if name == "subi" else self._combine("+*"[name == "muli"], lhs, rhs)
        return None

    def _induction_variable(self, value: Value) -> Form | None:
        loop, position = value.block.parent_op if value.block else None, value.number
        if isinstance(loop, affine.For) and not position:
            lower, upper, step = loop.lower_bound, loop.upper_bound, loop.step
        elif isinstance(loop, affine.Parallel):
            lower, upper = loop.lower_bounds[position], loop.upper_bounds[position]
            step = loop.steps[position]
        elif (counter := counter_of(value)) and not counter.is_unsigned:
            assert counter.lower is not None and counter.upper is not None
            return self._counting([self[counter.lower]], [self[counter.upper]], self[counter.step])
        else:
            return None
        return self._counting(self.results(lower), self.results(upper), Form(step))

    def _counting(self, lowers: Sequence[Form], uppers: Sequence[Form], step: Form) -> Form:
        found = self.system.unknown()
        if len(lowers) == 1 and not step.terms and step.constant > 1:
            found = lowers[0] + found * step
        self.system.naturals += [found - lower for lower in lowers]
        self.system.naturals += [upper - found - 1 for upper in uppers]
        return found


def is_at_least(high: int | Value, low: int | Value) -> bool:
    """Whether one index is sure not to be less than another."""
    run = Iteration()
    return run.system.implies(run[high] - run[low])
