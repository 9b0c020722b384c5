"""Loops: `scf.for` where the turns can be counted first, and `scf.while` elsewhere."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from pycparser import c_ast

from pymlir.dialects import arith, scf
from pymlir.frontend.opencl.builtins.work_items import QUERIES
from pymlir.frontend.opencl.c_types import INT, LONG, ULONG, VOID, Numeric, common_type
from pymlir.frontend.opencl.flow import Carried, Variable, flag
from pymlir.frontend.opencl.numbers import (
    FALSE,
    TRUE,
    Number,
    convert,
    either,
    from_index,
    known,
    negation,
)
from pymlir.frontend.opencl.operators import binary
from pymlir.frontend.opencl.parser import Node
from pymlir.frontend.opencl.statements import Statements
from pymlir.frontend.opencl.usage import STEPS, Usage, is_name, usage_of
from pymlir.ir import Block, Region, Value, index
from pymlir.ir.builder import current_site

_PLAIN_UNARY = ("+", "-", "~", "!", "sizeof")
_MOST_TURNS = 1 << 61
"""More than a loop can finish, and few enough that its bounds are positive as indices."""


class _Count(NamedTuple):
    """`for (; counter < end; counter += step)`, with both bounds as longs.

    With a `base`, they are distances from that.
    """

    counter: Variable
    type: Numeric
    start: Number
    end: Number
    step: int
    base: Number | None = None


class Loops(Statements):
    def loop(self, node: Node) -> None:
        is_for = isinstance(node, c_ast.For)
        self.statement(node.init if is_for else None)
        usage = usage_of(node.cond, node.stmt, node.next if is_for else None)
        self.frame.break_flags.append(stop := flag("loop"))
        self.flow.values[stop] = self.flow.values[self.frame.returned] = FALSE
        if isinstance(node, c_ast.DoWhile) and getattr(node.cond, "value", None) == "0":
            self._body(node)
        elif is_for and (count := self._count(node)):
            self._counted(node, count, usage)
        else:
            self._general(node, usage)
        self.flow.forget([self.frame.break_flags.pop()])
        self.flow.values[self.flow.running] = self.has_not_returned()

    def _changed(self, usage: Usage) -> list[Variable]:
        found = []
        for name in sorted(usage.assigned | usage.subscripted):
            variable = self.scope.get(name)
            if isinstance(variable, Variable) and not variable.place:
                if name in usage.assigned or isinstance(variable.declared.type, Numeric):
                    found.append(variable)
        return found

    def _carry(self, variables: Sequence[Variable], usage: Usage) -> Carried:
        rebased = [each for each in variables if each.name in usage.rebased]
        return Carried(self.flow, variables, [*rebased, self.frame.result])

    def _body(self, node: Node) -> None:
        """Translate the body. After it, the loop's flag says whether to leave."""
        flow, stop = self.flow, self.frame.break_flags[-1]
        self.statement(node.stmt)
        flow.values[stop] = either(flow.test(stop), flow.test(self.frame.returned))
        flow.values[flow.running] = TRUE

    def _general(self, node: Node, usage: Usage) -> None:
        flow, frame, stop = self.flow, self.frame, self.frame.break_flags[-1]
        variables = self._changed(usage)
        if usage.breaks or usage.returns:
            variables.append(stop)
        if usage.returns:
            variables.append(frame.returned)
            if frame.function.result is not VOID and not frame.result.place:
                variables.append(frame.result)
        carried = self._carry(variables, usage)
        inits, outside = carried.pack(), flow.values
        types = [each.type for each in inits]
        before, after = Block(types, current_site()), Block(types, current_site())
        is_do = isinstance(node, c_ast.DoWhile)
        flow.values = dict(outside)
        with flow.inside(before):
            carried.unpack(before.arguments)
            if is_do:
                flow.values[stop] = flow.values[frame.returned] = FALSE
                self._body(node)
            scf.Condition(self._goes_on(node.cond).emit(), carried.pack())
        flow.values = dict(outside)
        with flow.inside(after):
            carried.unpack(after.arguments)
            if not is_do:
                flow.values[stop] = flow.values[frame.returned] = FALSE
                self._body(node)
            if isinstance(node, c_ast.For):
                flow.branch(negation(flow.test(stop)), lambda: self.statement(node.next))
            scf.Yield(carried.pack())
        flow.values = outside
        loop = scf.While(inits, result_types=types, regions=(Region(before), Region(after)))
        carried.unpack(loop.results)

    def _goes_on(self, condition: Node | None) -> Number:
        is_inside = negation(self.flow.test(self.frame.break_flags[-1]))
        if condition is None:
            return is_inside
        holds = self.flow.branch(is_inside, lambda: self.condition(condition), lambda: FALSE)
        assert isinstance(holds, Number)
        return holds

    def _is_invariant(self, node: Node, changed: set[str]) -> bool:
        """Whether an expression has no effect, and a value that a loop does not alter."""
        pending = [node]
        while pending:
            node = pending.pop()
            if isinstance(node, c_ast.ID):
                found = self.scope.get(node.name)
                if isinstance(found, Variable) and found.place and not found.constant:
                    return False
                if node.name in changed:
                    return False
            elif isinstance(node, c_ast.FuncCall):
                name = getattr(node.name, "name", None)
                if name not in (*QUERIES, "min", "max") or name in self.scope:
                    return False
                pending += node.args or ()
            elif isinstance(node, c_ast.BinaryOp | c_ast.TernaryOp):
                pending += node
            elif isinstance(node, c_ast.Cast) or getattr(node, "op", None) in _PLAIN_UNARY:
                pending.append(node.expr)
            elif not isinstance(node, c_ast.Constant | c_ast.Typename):
                return False
        return True

    def _step(self, node: Node, name: str, changed: set[str]) -> Number | None:
        """What an expression adds to a variable, if that is a known integer."""
        if isinstance(node, c_ast.UnaryOp) and is_name(node.expr, name):
            return known(STEPS.get(node.op, 0), INT)
        if not (isinstance(node, c_ast.Assignment) and is_name(node.lvalue, name)):
            return None
        amount = node.rvalue
        if node.op == "=" and isinstance(amount, c_ast.BinaryOp) and amount.op == "+":
            amount = amount.right if is_name(amount.left, name) else None
        elif node.op != "+=":
            return None
        if amount is None or not self._is_invariant(amount, changed):
            return None
        step = self.flow.discard(lambda: self.value(amount))
        return step if isinstance(step, Number) and isinstance(step.data, int) else None

    def _count(self, node: Node) -> _Count | None:
        test, body = node.cond, usage_of(node.stmt)
        if not (isinstance(test, c_ast.BinaryOp) and test.op in ("<", "<=")):
            return None
        counter = self.scope.get(test.left.name) if isinstance(test.left, c_ast.ID) else None
        changed = {each.name for each in self._changed(body)}
        if not isinstance(counter, Variable) or counter.place or counter.name in changed:
            return None
        type = counter.declared.type
        if not isinstance(type, Numeric) or type.is_float or type.is_vector or type.bits < 32:
            return None
        changed.add(counter.name)
        added = self._step(node.next, counter.name, changed)
        if body.breaks or body.returns or not added or not self._is_invariant(test.right, changed):
            return None
        step = convert(added, type.with_kind("s")).data
        start, end = self.flow.test(counter), self.value(test.right)
        if not isinstance(end, Number) or end.type.is_float or end.type.is_vector:
            return None
        compared = common_type(type, end.type)
        if counter.declared.is_read_only or step <= 0:
            return None
        if type.kind == "s" != compared.kind and not (start.is_known and start.data >= 0):
            return None
        start, end = convert(start, compared), convert(end, compared)
        if type.kind == "u" or common_type(type, added.type) != type:  # The counter may wrap.
            stays_below = end.is_known and end.data + step <= type.limits[1]
            # By a power of two it would then meet the same values again, and never stop.
            cycles = step.bit_count() == 1 and (type.kind == "u" or compared.kind == "s")
            if not (stays_below or cycles):
                return None
        if test.op == "<=" and compared == ULONG:
            return None
        base = None
        if type == ULONG and not (start.is_known and start.data <= _MOST_TURNS):
            base, start = start, known(0, ULONG)
            end = binary("-", end, _lesser(base, end))
        end = convert(
            _lesser(end, known(2 * _MOST_TURNS, ULONG)) if compared == ULONG else end, LONG
        )
        if test.op == "<=":
            end = binary("+", end, known(1, LONG))
        return _Count(counter, type, convert(start, LONG), end, step, base)

    def _counted(self, node: Node, count: _Count, usage: Usage) -> None:
        flow, counter = self.flow, count.counter
        carried = self._carry([each for each in self._changed(usage) if each is not counter], usage)
        inits, outside = carried.pack(), flow.values
        bounds = _as_index(count.start), _as_index(count.end), arith.Constant(count.step, index)
        loop = scf.For(*bounds, inits)
        body = loop.body.add_block([index, *loop.result_types])
        flow.values = dict(outside)
        with flow.inside(body):
            position = from_index(body.arguments[0], count.type)
            flow.values[counter] = binary("+", count.base, position) if count.base else position
            carried.unpack(body.arguments[1:])
            self._body(node)
            scf.Yield(carried.pack())
        flow.values = outside
        carried.unpack(loop.results)
        if counter.name not in self.scope.maps[0]:
            flow.values[counter] = self._after_last_turn(count)

    def _after_last_turn(self, count: _Count) -> Number:
        first = self.flow.test(count.counter)
        distance = binary("-", count.end, count.start)
        if count.step > 1:
            step = known(count.step, LONG)
            turns = binary("/", binary("+", distance, known(count.step - 1, LONG)), step)
            distance = binary("*", turns, step)
        distance = Number(LONG, arith.MaxSI(distance.emit(), known(0, LONG).emit()))
        return convert(binary("+", first, distance), count.type)


def _lesser(first: Number, second: Number) -> Number:
    """Of two ulongs."""
    if first.is_known and second.is_known:
        return known(min(first.data, second.data), ULONG)
    return Number(ULONG, arith.MinUI(first.emit(), second.emit()))


def _as_index(bound: Number) -> Value:
    """A long as an index, straight from the narrower value that it was widened from."""
    if isinstance(bound.data, arith.ExtSI):
        return arith.IndexCast(bound.data.input, type=index)
    return bound.as_index()
