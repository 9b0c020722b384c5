"""What a piece of the syntax tree may do to variables and to the flow of control."""

from __future__ import annotations

from dataclasses import dataclass, field

from pycparser import c_ast

from pymlir.frontend.opencl.parser import Node, walk

STEPS = {"++": 1, "p++": 1, "--": -1, "p--": -1}
_BREAKABLE = c_ast.For, c_ast.While, c_ast.DoWhile, c_ast.Switch


@dataclass
class Usage:
    """Names are not resolved, so a variable answers for all others of its name."""

    assigned: set[str] = field(default_factory=set)
    rebased: set[str] = field(default_factory=set)
    """Those assigned something other than their own value plus an offset."""
    subscripted: set[str] = field(default_factory=set)
    """Those assigned through a subscript, which changes a vector but not a pointer."""
    addressed: set[str] = field(default_factory=set)
    returns: bool = False
    breaks: bool = False
    """Whether a `break` leaves the piece."""

    def _note_target(self, target: Node) -> None:
        names = self.assigned
        while isinstance(target, c_ast.ArrayRef) or getattr(target, "type", None) == ".":
            if isinstance(target, c_ast.ArrayRef):
                names = self.subscripted
            target = target.name
        if isinstance(target, c_ast.ID):
            names.add(target.name)


def is_name(node: Node, name: str) -> bool:
    return isinstance(node, c_ast.ID) and node.name == name


def _leftmost_term(node: Node) -> Node:
    while isinstance(node, c_ast.BinaryOp) and node.op in ("+", "-"):
        node = node.left
    return node


def _breaks(root: Node) -> bool:
    pending = [root]
    while pending:
        node = pending.pop()
        if isinstance(node, c_ast.Break):
            return True
        if not isinstance(node, _BREAKABLE):
            pending += node
    return False


def usage_of(*roots: Node | None) -> Usage:
    usage = Usage()
    for root in filter(None, roots):
        usage.breaks |= _breaks(root)
        for node in walk(root):
            if isinstance(node, c_ast.Assignment):
                usage._note_target(target := node.lvalue)
                if node.op == "=" and isinstance(target, c_ast.ID):
                    if not is_name(_leftmost_term(node.rvalue), target.name):
                        usage.rebased.add(target.name)
            elif isinstance(node, c_ast.UnaryOp):
                if node.op in STEPS:
                    usage._note_target(node.expr)
                elif node.op == "&" and isinstance(node.expr, c_ast.ID):
                    usage.addressed.add(node.expr.name)
            elif isinstance(node, c_ast.Return):
                usage.returns = True
    return usage
