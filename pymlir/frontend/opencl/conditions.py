"""The value of an `#if`: C's arithmetic, in which every integer has the widest type."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from pycparser import c_ast

from pymlir.frontend.opencl.c_types import DOUBLE, Numeric, common_type
from pymlir.frontend.opencl.literals import character_literal, number_literal
from pymlir.frontend.opencl.numbers import Number, convert, known
from pymlir.frontend.opencl.operators import binary, unary
from pymlir.frontend.opencl.parser import Node, parse_expressions
from pymlir.frontend.opencl.tokens import Token
from pymlir.ir import MLIRError

_SIGNED, _UNSIGNED = Numeric("s", 128), Numeric("u", 128)
"""As in clang, which takes OpenCL's reserved `long long`."""


@dataclass
class Condition:
    """Takes the place of pcpp's evaluator. Macros are expanded by now, so a name counts as 0."""

    tokens: Sequence[Token]
    functions: object
    identifiers: object

    def value(self) -> bool:
        tokens = [each for each in self.tokens if each.type != "CPP_WS"]
        for at, token in enumerate(tokens):
            if token.type == "CPP_ID" and [each.value for each in tokens[at + 1 : at + 2]] != ["("]:
                tokens[at] = Token("CPP_INTEGER", "0", token.site, 0)
        return bool(_value(parse_expressions(tokens)[-1], is_evaluated=True).data)


def _value(node: Node, is_evaluated: bool) -> Number:
    match node:
        case c_ast.Constant(type="char"):
            return known(character_literal(node.value), _SIGNED)
        case c_ast.Constant(type="number"):
            type, value = number_literal(node.value, DOUBLE)
            if not type.is_float:
                return known(value, _UNSIGNED if "u" in node.value.lower() else _SIGNED)
        case c_ast.UnaryOp(op="+" | "-" | "~" | "!"):
            return _widened(unary(node.op, _value(node.expr, is_evaluated)))
        case c_ast.BinaryOp():
            left = _value(node.left, is_evaluated)
            is_decided = node.op == ("||" if left.data else "&&")
            right = _value(node.right, is_evaluated and not is_decided)
            if right.data or node.op not in ("/", "%") or not is_evaluated:
                return _widened(binary(node.op, left, right))
        case c_ast.TernaryOp():
            holds = bool(_value(node.cond, is_evaluated).data)
            first = _value(node.iftrue, is_evaluated and holds)
            second = _value(node.iffalse, is_evaluated and not holds)
            return convert(first if holds else second, common_type(first.type, second.type))
        case c_ast.FuncCall() if not is_evaluated:
            return known(0, _SIGNED)
    raise MLIRError("expected an integer constant")


def _widened(number: Number) -> Number:
    return number if number.type == _UNSIGNED else convert(number, _SIGNED)
