"""Initializer lists, with their designators and elided braces, as values at offsets."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from pycparser import c_ast

from pymlir.frontend.opencl.c_types import Array, CType, Numeric, Record
from pymlir.frontend.opencl.casts import implicit, vector_literal
from pymlir.frontend.opencl.literals import quoted_literal
from pymlir.frontend.opencl.numbers import Number, known
from pymlir.frontend.opencl.parser import Node, site_of
from pymlir.frontend.opencl.pointers import Operand
from pymlir.ir import MLIRError


class _Item(NamedTuple):
    designators: list[Node]
    node: Node


def _is_text_for(node: Node, type: CType) -> bool:
    holds_bytes = isinstance(type, Array) and isinstance(type.element, Numeric)
    is_string = isinstance(node, c_ast.Constant) and node.type == "string"
    return is_string and holds_bytes and type.alignment == 1


class Initializer:
    """`parts` are the values that it gives; `type` has the length that an array lacked."""

    def __init__(
        self,
        node: Node,
        type: CType,
        evaluate: Callable[[Node], Operand],
        integer_constant: Callable[[Node], int],
    ) -> None:
        self.parts: list[tuple[int, Operand]] = []
        self._evaluate, self._integer_constant = evaluate, integer_constant
        self._values: dict[Node, Operand] = {}
        count = self._whole(node, type, 0)
        is_open = isinstance(type, Array) and type.length is None
        self.type = Array(type.element, count) if isinstance(type, Array) and is_open else type

    def _value(self, node: Node) -> Operand:
        if node not in self._values:
            self._values[node] = self._evaluate(node)
        return self._values[node]

    def _whole(self, node: Node, type: CType, offset: int) -> int:
        """Initialize an object from one initializer. Gives the count of its elements."""
        try:
            if isinstance(type, Array) and _is_text_for(node, type):
                return self._text(quoted_literal(node.value), type, offset)
            if not isinstance(node, c_ast.InitList):
                self.parts.append((offset, implicit(self._value(node), type)))
                return 1
            if isinstance(type, Numeric) and type.is_vector:
                self.parts.append((offset, self._vector(node.exprs, type)))
                return 1
            items = deque(
                _Item(each.name, each.expr)
                if isinstance(each, c_ast.NamedInitializer)
                else _Item([], each)
                for each in node.exprs
            )
            count = self._members(items, type, offset, is_braced=True)
            if items:
                raise MLIRError(f"too many initializers for '{type}'", site_of(items[0].node))
            return count
        except MLIRError as error:
            raise error.at(site) if (site := site_of(node)) else error from None

    def _text(self, text: bytes, type: Array, offset: int) -> int:
        assert isinstance(type.element, Numeric)
        if type.length is not None and len(text) > type.length:
            raise MLIRError(f"the string is too long for '{type}'")
        self.parts += [(offset + at, known(byte, type.element)) for at, byte in enumerate(text)]
        return len(text) + 1

    def _vector(self, nodes: list[Node], type: Numeric) -> Number:
        parts = [self._value(node) for node in nodes]
        given = sum(part.type.lanes for part in parts if isinstance(part, Number))
        return vector_literal(parts + [known(0, type.scalar)] * (type.lanes - given), type)

    def _designated(self, designator: Node, type: CType) -> int:
        if isinstance(designator, c_ast.ArrayDesignator) and isinstance(type, Array):
            position = self._integer_constant(designator.expr)
            if 0 <= position < (1 << 24 if type.length is None else type.length):
                return position
        elif isinstance(designator, c_ast.ID) and isinstance(type, Record):
            for position, member in enumerate(type.members):
                if member.name == designator.name:
                    return position
        raise MLIRError(f"the designator names no part of '{type}'", site_of(designator))

    def _members(self, items: deque[_Item], type: CType, offset: int, is_braced: bool) -> int:
        """Take items for the parts of an object in turn. Without braces it takes only its own."""
        position = count = 0
        while items:
            designators, node = items[0]
            if designators:
                if count and not is_braced:
                    break
                position = self._designated(designators[0], type)
                items[0] = _Item(designators[1:], node)
            elif position and isinstance(type, Record) and type.keyword == "union":
                break
            if isinstance(type, Array) and (type.length is None or position < type.length):
                self._part(items, type.element, offset + position * type.element.size)
            elif isinstance(type, Record) and position < len(type.members):
                member = type.members[position]
                self._part(items, member.declared.type, offset + member.offset)
            elif not isinstance(type, Array | Record) and not position:
                self._whole(items.popleft().node, type, offset)
            else:
                break
            position += 1
            count = max(count, position)
        return count

    def _part(self, items: deque[_Item], type: CType, offset: int) -> None:
        designators, node = items[0]
        is_whole = (
            isinstance(node, c_ast.InitList)
            or not isinstance(type, Array | Record)
            or not type.size
            or _is_text_for(node, type)
        )
        if not designators and (is_whole or self._value(node).type is type):
            self._whole(items.popleft().node, type, offset)
        else:
            self._members(items, type, offset, is_braced=False)
