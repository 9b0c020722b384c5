"""`goto`, and case labels inside other statements, rewritten as structured control flow.

A jump puts its label's number in a variable. Until the label clears that, statements are skipped,
loops are left, and a branch or loop is entered only if the label is inside. For a jump backwards,
the statements from the label to the jump become a loop.
"""

from __future__ import annotations

from collections.abc import Sequence
from copy import copy
from functools import reduce

from pycparser import c_ast

from pymlir.frontend.opencl.parser import Node, site_of, walk
from pymlir.ir import MLIRError

_Targets = frozenset[object]
"""Labels by name, cases by node, and the words "break" and "continue"."""

SOUGHT = c_ast.ID("sought label")
_NONE: _Targets = frozenset()
_BREAK, _EXITS = frozenset(["break"]), frozenset(["break", "continue"])
_CASES = c_ast.Case, c_ast.Default
_LOOPS = c_ast.For, c_ast.While, c_ast.DoWhile


class Repeat(c_ast.DoWhile):  # type: ignore[misc]
    """The loop of a jump backwards. It is no scope: what it declares outlasts it."""


class Skippable(c_ast.DeclList):  # type: ignore[misc]
    """A declaration whose initializer does not run while a label is sought."""


def declared_in(loop: Repeat) -> list[str]:
    """The names that it adds to the scope around it."""
    nodes = [each.decls[0] if isinstance(each, Skippable) else each for each in loop.stmt.decls]
    return [each.name for each in nodes if isinstance(each, c_ast.Decl)]


def structured(body: Node) -> Node:
    """A function's body without `goto`, and with every case directly in its switch."""
    nodes, labels = list(walk(body)), set()
    for node in reversed(nodes):
        if isinstance(node, c_ast.Label):
            if node.name in labels:
                raise MLIRError(f"redefinition of the label '{node.name}'", site_of(node))
            labels.add(node.name)
    jumps = [node for node in nodes if isinstance(node, c_ast.Goto)]
    for jump in jumps:
        if jump.name not in labels:
            raise MLIRError(f"use of undeclared label '{jump.name}'", site_of(jump))
    if not jumps and not any(map(_has_nested_cases, nodes)):
        return body
    type = c_ast.TypeDecl(SOUGHT.name, [], None, c_ast.IdentifierType(["int"]))
    variable = c_ast.Decl(SOUGHT.name, [], [], [], [], type, _number(0), None)
    return c_ast.Compound([variable, *_Rewriter().block(_parts(body), _NONE, _NONE)[0]])


def _parts(node: Node) -> list[Node]:
    """The statements directly inside one."""
    match node:
        case c_ast.Compound():
            return list(node.block_items or ())
        case c_ast.If():
            return [each for each in (node.iftrue, node.iffalse) if each is not None]
        case c_ast.Case() | c_ast.Default():
            return list(node.stmts or ())
    return [node.stmt] if isinstance(node, (c_ast.Label, c_ast.Switch, *_LOOPS)) else []


def _cases(switch: Node) -> list[Node]:
    found, pending = [], [switch.stmt]
    while pending:
        if isinstance(node := pending.pop(), _CASES):
            found.append(node)
        if not isinstance(node, c_ast.Switch):
            pending += reversed(_parts(node))
    return found


def _has_nested_cases(node: Node) -> bool:
    if not isinstance(node, c_ast.Switch):
        return False
    items = _parts(node.stmt) if isinstance(node.stmt, c_ast.Compound) else [node.stmt]
    return len(_cases(node)) > sum(isinstance(each, _CASES) for each in items)


def _flattened(nodes: Sequence[Node]) -> list[Node]:
    """With each label as a statement of its own, ahead of those that it held."""
    flat: list[Node] = []
    pending = list(reversed(nodes))
    while pending:
        flat.append(node := pending.pop())
        if isinstance(node, (c_ast.Label, *_CASES)):
            pending += reversed(_parts(node))
    return flat


def _number(value: int) -> Node:
    return c_ast.Constant("number", str(value))


def _seek(number: int) -> Node:
    return c_ast.Assignment("=", SOUGHT, _number(number))


def _with(node: Node, **fields: object) -> Node:
    changed = copy(node)
    for name, value in fields.items():
        setattr(changed, name, value)
    return changed


def _either(tests: Sequence[Node]) -> Node:
    return reduce(lambda left, right: c_ast.BinaryOp("||", left, right), tests or [_number(0)])


class _Rewriter:
    """`pending` are the targets that may be sought at a point.

    `captured` are those of "break" and "continue" that are jumps there like any other, since the
    loop or switch that they belong to is not the innermost in the rewritten code.
    """

    def __init__(self) -> None:
        self._numbers: dict[object, int] = {}
        self._summaries: dict[Node, tuple[_Targets, _Targets, bool]] = {}

    def _number_of(self, target: object) -> int:
        return self._numbers.setdefault(target, len(self._numbers) + 1)

    def _seeks(self, targets: _Targets) -> Node:
        numbers = sorted(map(self._number_of, targets))
        return _either([c_ast.BinaryOp("==", SOUGHT, _number(each)) for each in numbers])

    def _arrive(self, target: object, *then: Node) -> Node:
        return c_ast.If(self._seeks(frozenset([target])), c_ast.Compound([_seek(0), *then]), None)

    def _summary(self, node: Node) -> tuple[_Targets, _Targets, bool]:
        """A flat statement's labels, the targets that it leaves for, and whether it must change."""
        if node in self._summaries:
            return self._summaries[node]
        if isinstance(node, (c_ast.Label, *_CASES)):
            found = frozenset([getattr(node, "name", node)]), _NONE, True
        elif isinstance(node, c_ast.Goto):
            found = _NONE, frozenset([node.name]), True
        elif isinstance(node, c_ast.Break | c_ast.Continue):
            found = _NONE, frozenset([type(node).__name__.lower()]), False
        else:
            parts = [self._summary(each) for each in _flattened(_parts(node))]
            labels, leaves = (_NONE.union(*[each[at] for each in parts]) for at in (0, 1))  # type: ignore[arg-type]
            changes = any(each[2] for each in parts)
            if isinstance(node, c_ast.Switch):
                labels, leaves = labels.difference(_cases(node)), leaves - _BREAK
                changes = _has_nested_cases(node) or any(
                    isinstance(each, c_ast.Label | c_ast.Goto) or _has_nested_cases(each)
                    for each in walk(node)
                )
            elif isinstance(node, _LOOPS):
                leaves -= _EXITS
            # A jump from one arm to the other leaves the `if`, and comes back to it.
            found = labels, leaves if isinstance(node, c_ast.If) else leaves - labels, changes
        self._summaries[node] = found
        return found

    def block(
        self, nodes: Sequence[Node], pending: _Targets, captured: _Targets
    ) -> tuple[list[Node], _Targets]:
        """The rewritten statements, and what may be sought after them."""
        return self._run(_flattened(nodes), pending, captured, _NONE)

    def _run(
        self, items: Sequence[Node], pending: _Targets, captured: _Targets, repeated: _Targets
    ) -> tuple[list[Node], _Targets]:
        """A `Repeat` around these items already serves the jumps back to `repeated`."""
        last_jumps = {
            target: at
            for at, item in enumerate(items)
            for target in self._summary(item)[1] - repeated
        }
        output: list[Node] = []
        at = 0
        while at < len(items):
            labels = self._summary(items[at])[0]
            end, heads = at, frozenset(each for each in labels if last_jumps.get(each, -1) >= at)
            if not heads:
                statements, pending = self._statement(items[at], pending, captured)
                output += statements
                at += 1
                continue
            start = at
            while at <= end:
                end = max([end, *[last_jumps.get(each, 0) for each in self._summary(items[at])[0]]])
                at += 1
            body, pending = self._run(items[start:at], pending | heads, _EXITS, repeated | heads)
            output.append(Repeat(self._seeks(heads), c_ast.DeclList(body), items[start].coord))
            for word, jump in (("break", c_ast.Break), ("continue", c_ast.Continue)):
                if word in pending - captured:
                    output.append(self._arrive(word, jump(items[start].coord)))
            pending -= heads | (_EXITS - captured)
        return output, pending

    def _statement(
        self, node: Node, pending: _Targets, captured: _Targets
    ) -> tuple[list[Node], _Targets]:
        labels, leaves, changes = self._summary(node)
        if isinstance(node, c_ast.Decl) and node.init is not None and pending:
            return [Skippable([node], node.coord)], pending
        if isinstance(node, c_ast.Decl | c_ast.Typedef):
            return [node], pending
        if isinstance(node, (c_ast.Label, *_CASES)):
            return [self._arrive(each) for each in labels & pending], pending - labels
        entered, after = pending & labels, _NONE
        if changes or leaves & captured:
            node, after = self._changed(node, entered, captured)
        if passing := pending - labels:
            node = c_ast.If(self._seeks(passing) if entered else SOUGHT, None, node)
        return [node], passing | after

    def _compound(self, node: Node, pending: _Targets, captured: _Targets) -> tuple[Node, _Targets]:
        statements, pending = self.block([] if node is None else [node], pending, captured)
        return c_ast.Compound(statements), pending

    def _changed(self, node: Node, entered: _Targets, captured: _Targets) -> tuple[Node, _Targets]:
        """A statement that is reached in order, or by a jump to a label inside it."""
        if isinstance(node, c_ast.Compound):
            statements, after = self.block(_parts(node), entered, captured)
            return c_ast.Compound(statements, node.coord), after
        if isinstance(node, c_ast.If):
            inside = [self._summary(each)[0] for each in _flattened([node.iftrue])]
            first = entered & _NONE.union(*inside)
            then, after = self._compound(node.iftrue, first, captured)
            otherwise, others = self._compound(node.iffalse, entered - first, captured)
            holds = c_ast.BinaryOp("&&", node.cond, _number(1), node.cond.coord)
            test = c_ast.TernaryOp(SOUGHT, self._seeks(first), holds) if entered else node.cond
            return c_ast.If(test, then, otherwise, node.coord), after | others
        if isinstance(node, c_ast.Switch):
            return self._switch(node, entered, captured)
        if isinstance(node, _LOOPS):
            return self._loop(node, entered)
        (target,) = leaves = self._summary(node)[1]
        return _seek(self._number_of(target)), leaves

    def _loop(self, node: Node, entered: _Targets) -> tuple[Node, _Targets]:
        body, after = self._compound(node.stmt, entered, _NONE)
        if after:
            body.block_items.append(c_ast.If(SOUGHT, c_ast.Break(), None))
        loop = _with(node, stmt=body)
        if not entered or isinstance(node, c_ast.DoWhile):
            return loop, after
        if node.cond is not None:
            loop.cond = c_ast.BinaryOp("||", SOUGHT, node.cond, node.cond.coord)
        if getattr(node, "init", None) is None:
            return loop, after
        starts, loop.init = getattr(node.init, "decls", [node.init]), None
        return c_ast.Compound([*self.block(starts, entered, _NONE)[0], loop]), after

    def _switch(self, node: Node, entered: _Targets, captured: _Targets) -> tuple[Node, _Targets]:
        cases = _cases(node)
        choices = [
            _with(case, stmts=[_seek(self._number_of(case)), c_ast.Break()]) for case in cases
        ]
        choose = c_ast.Compound(
            [_seek(self._number_of("break")), _with(node, stmt=c_ast.Compound(choices))]
        )
        body, after = self._compound(node.stmt, entered.union(cases, _BREAK), captured | _BREAK)
        start = c_ast.If(SOUGHT, None, choose) if entered else choose
        return c_ast.Compound([start, body, self._arrive("break")]), after - _BREAK
