"""Case labels inside other statements, as in Duff's device, rewritten to ordinary ones.

A variable holds the number of the label that is sought. Until that label clears it, statements are
skipped, and branches and loops are entered only if the label is inside.
"""

from __future__ import annotations

from copy import copy

from pycparser import c_ast

from pymlir.frontend.opencl.parser import Node, site_of
from pymlir.ir import MLIRError

_LABELS = c_ast.Case, c_ast.Default
_SOUGHT = c_ast.ID("sought label")


def _labels_in(*roots: Node | None) -> list[Node]:
    """In source order, without those of inner switches."""
    found, pending = [], [root for root in reversed(roots) if root is not None]
    while pending:
        node = pending.pop()
        if isinstance(node, _LABELS):
            found.append(node)
        if not isinstance(node, c_ast.Switch):
            pending += reversed(list(node))
    return found


def has_nested_labels(switch: Node) -> bool:
    items = getattr(switch.stmt, "block_items", None) or [switch.stmt]
    return len(_labels_in(switch.stmt)) > sum(isinstance(each, _LABELS) for each in items)


def without_nested_labels(switch: Node) -> Node:
    labels = _labels_in(switch.stmt)
    numbers = {label: number for number, label in enumerate(labels, 1)}
    choices = [_with(label, stmts=[_seek(numbers[label]), c_ast.Break()]) for label in labels]
    type = c_ast.TypeDecl(_SOUGHT.name, [], None, c_ast.IdentifierType(["int"]))
    body = c_ast.Compound([c_ast.Default(_Seeker(numbers).rewritten(switch.stmt))])
    return c_ast.Compound([
        c_ast.Decl(_SOUGHT.name, [], [], [], [], type, _number(len(labels) + 1), None),
        _with(switch, stmt=c_ast.Compound(choices)),
        c_ast.Switch(_number(0), body),
    ])  # fmt: skip


def _number(value: int) -> Node:
    return c_ast.Constant("number", str(value))


def _seek(number: int) -> Node:
    return c_ast.Assignment("=", _SOUGHT, _number(number))


def _with(node: Node, **fields: object) -> Node:
    changed = copy(node)
    for name, value in fields.items():
        setattr(changed, name, value)
    return changed


def _unless_skipped(initializer: Node, otherwise: Node) -> Node:
    if isinstance(initializer, c_ast.InitList):
        return _with(initializer, exprs=[_unless_skipped(e, _number(0)) for e in initializer.exprs])
    if isinstance(initializer, c_ast.NamedInitializer):
        return _with(initializer, expr=_unless_skipped(initializer.expr, otherwise))
    if isinstance(initializer, c_ast.Constant):
        return initializer
    return c_ast.TernaryOp(_SOUGHT, otherwise, initializer, initializer.coord)


class _Seeker:
    def __init__(self, numbers: dict[Node, int]) -> None:
        self._numbers = numbers

    def rewritten(self, *nodes: Node | None) -> list[Node]:
        return [each for node in nodes if node is not None for each in self._statement(node)]

    def _block(self, node: Node | None) -> Node:
        return c_ast.Compound(self.rewritten(node))

    def _enters(self, condition: Node | None, body: Node) -> Node:
        inside = [self._numbers[label] for label in _labels_in(body)] or [0]
        low = c_ast.BinaryOp(">=", _SOUGHT, _number(inside[0]))
        high = c_ast.BinaryOp("<=", _SOUGHT, _number(inside[-1]))
        holds = c_ast.BinaryOp("&&", condition or _number(1), _number(1))
        return c_ast.TernaryOp(_SOUGHT, c_ast.BinaryOp("&&", low, high), holds)

    def _statement(self, node: Node) -> list[Node]:
        match node:
            case c_ast.Decl() if node.init:
                return [_with(node, init=_unless_skipped(node.init, c_ast.ID(node.name)))]
            case c_ast.Decl() | c_ast.Typedef():
                return [node]
            case c_ast.DeclList():
                return self.rewritten(*node.decls)
            case c_ast.Case() | c_ast.Default():
                found = c_ast.BinaryOp("==", _SOUGHT, _number(self._numbers[node]))
                return [c_ast.If(found, _seek(0), None), *self.rewritten(*node.stmts)]
            case c_ast.Label():
                return self.rewritten(node.stmt)
            case _ if not _labels_in(node):
                return [c_ast.If(_SOUGHT, None, node)]
            case c_ast.Compound():
                return [c_ast.Compound(self.rewritten(*node.block_items))]
            case c_ast.If():
                arms = map(self._block, (node.iftrue, node.iffalse))
                return [c_ast.If(self._enters(node.cond, node.iftrue), *arms, node.coord)]
            case c_ast.DoWhile():
                again = c_ast.BinaryOp("&&", c_ast.UnaryOp("!", _SOUGHT), node.cond)
                return [_with(node, cond=again, stmt=self._block(node.stmt))]
            case c_ast.For() | c_ast.While():
                condition, body = self._enters(node.cond, node.stmt), self._block(node.stmt)
                loop = c_ast.For(None, condition, getattr(node, "next", None), body, node.coord)
                return [c_ast.Compound([*self.rewritten(getattr(node, "init", None)), loop])]
        raise MLIRError("a case label cannot be inside an expression", site_of(node))
