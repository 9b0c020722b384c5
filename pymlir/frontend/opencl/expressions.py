"""Expressions to ops."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import replace
from typing import TypeVar

from pycparser import c_ast

from pymlir.frontend.opencl import casts
from pymlir.frontend.opencl.c_types import (
    BOOL,
    INT,
    LONG,
    ULONG,
    Array,
    CType,
    Numeric,
    PointerTo,
    Qualified,
    Record,
)
from pymlir.frontend.opencl.casts import as_condition, as_number, implicit
from pymlir.frontend.opencl.declarators import Declarators, NotConstant
from pymlir.frontend.opencl.flow import NOTHING, Flow, Variable
from pymlir.frontend.opencl.initializers import Initializer
from pymlir.frontend.opencl.literals import character_literal, number_literal, quoted_literal
from pymlir.frontend.opencl.memory import Memory
from pymlir.frontend.opencl.numbers import FALSE, TRUE, Number, convert, known
from pymlir.frontend.opencl.operators import COMPARISONS, binary, let_fuse, select_by_sign, unary
from pymlir.frontend.opencl.parser import Node, site_of
from pymlir.frontend.opencl.places import (
    InLanes,
    InMemory,
    InVariable,
    Place,
    components,
    read_lanes,
)
from pymlir.frontend.opencl.pointers import Aggregate, Operand, Pointer, count_of
from pymlir.frontend.opencl.scopes import Unit
from pymlir.frontend.opencl.usage import STEPS
from pymlir.ir import Block, MLIRError, Value
from pymlir.ir.diagnostics import did_you_mean
from pymlir.ir.nesting import MAX_DEPTH, descend

T = TypeVar("T")


class Expressions(Declarators):
    """Builds at the end of a kernel's entry block, while `flow.point` is entered."""

    def __init__(self, unit: Unit, entry: Block) -> None:
        super().__init__(unit)
        self.flow, self.memory = Flow(entry), Memory(entry)
        self._slots: dict[Node, Pointer] = {}
        self._depth = 0

    @abstractmethod
    def call(self, node: Node) -> Operand: ...

    @abstractmethod
    def statement_expression(self, node: Node) -> Operand: ...

    def visit(self, node: Node, translate: Callable[[Node], T]) -> T:
        """Translate a node, whose place goes to its ops and its errors."""
        point = self.flow.point
        outer = point.site
        site = point.site = site_of(node) or outer
        self._depth += 1
        try:
            if self._depth > MAX_DEPTH:
                raise MLIRError("the program is nested too deeply")
            return descend(self._depth, translate, node)
        except MLIRError as error:
            raise error.at(site) if site else error from None
        finally:
            self._depth -= 1
            point.site = outer

    def slot(self, node: Node, name: str, declared: Qualified) -> Pointer:
        """Memory for what a node declares. Without recursion, one piece serves every call."""
        if node not in self._slots:
            buffer = self.unit.new_buffer(name, declared, declared.type.size)
            self.memory.buffers.append(buffer)
            self._slots[node] = Pointer(PointerTo(declared), buffer)
        return self._slots[node]

    def initializer(self, node: Node, type: CType) -> Initializer:
        return Initializer(node, type, self.value, self.integer_constant)

    def initialize(self, place: Pointer, initializer: Initializer) -> None:
        sizes = {offset: part.type.size for offset, part in initializer.parts}
        if sum(sizes.values()) != initializer.type.size:
            self.memory.fill(place, None)
        for offset, part in initializer.parts:
            target = place.retyped(part.type, offset)
            if offset % part.type.alignment:
                packed = Qualified(part.type, target.target.space, frozenset(["packed"]))
                target = replace(target, type=PointerTo(packed))
            self.memory.store(target, part)

    def value(self, node: Node) -> Operand:
        return self.visit(node, lambda node: _loaded(self._translate(node)))

    def locate(self, node: Node) -> Place | Operand:
        """The place that an expression names, or else its value."""
        return self.visit(node, self._translate)

    def condition(self, node: Node) -> Number:
        return self.visit(node, lambda node: as_condition(self.value(node)))

    def typed_constant(self, node: Node) -> Number:
        value = self.flow.discard(lambda: self.value(node))
        if not (isinstance(value, Number) and value.is_known):
            raise NotConstant("expected a constant", site_of(node))
        if not isinstance(value.data, int):
            raise MLIRError(f"expected an integer, not '{value.type}'", site_of(node))
        return value

    def _translate(self, node: Node) -> Place | Operand:
        match node:
            case c_ast.ID():
                return self._name(node.name)
            case c_ast.Constant():
                return self._literal(node)
            case c_ast.BinaryOp() if node.op in ("&&", "||"):
                return self._logical(node)
            case c_ast.BinaryOp():
                return self._binary(node)
            case c_ast.ArrayRef():
                return self._subscript(self.locate(node.name), self.value(node.subscript))
            case c_ast.Assignment():
                operand = self._term(node.op[:-1], node.rvalue)
                return self._assign(node.op[:-1], node.lvalue, operand)[1]
            case c_ast.UnaryOp():
                return self._unary(node)
            case c_ast.FuncCall():
                return self.call(node)
            case c_ast.StructRef():
                return self._member(node)
            case c_ast.Cast():
                return self._cast(node)
            case c_ast.TernaryOp():
                return self._conditional(node)
            case c_ast.ExprList():
                return [self.value(each) for each in node.exprs][-1]
            case c_ast.CompoundLiteral():
                return self._compound_literal(node)
            case c_ast.Compound():
                return self.statement_expression(node)
        raise MLIRError("this kind of expression is not supported")

    def _name(self, name: str) -> Place | Operand:
        meaning = self.scope.get(name)
        if isinstance(meaning, Variable):
            if meaning.place:
                return InMemory(self.memory, meaning.place, meaning.constant)
            return InVariable(self.flow, meaning)
        if isinstance(meaning, Number):
            return meaning
        if meaning:
            raise MLIRError(f"'{name}' is a function, and function pointers are not supported")
        raise MLIRError(f"use of undeclared name '{name}'{did_you_mean(name, self.scope)}")

    def _literal(self, node: Node) -> Place | Operand:
        if node.type == "number":
            type, value = number_literal(node.value, self.unit.plain_float)
            return known(value, type)
        if node.type == "string":
            return InMemory(self.memory, self.unit.string(quoted_literal(node.value)))
        return known(character_literal(node.value), INT)

    def _compound_literal(self, node: Node) -> Place | Operand:
        declared = self.type_of(node.type)
        initializer = self.initializer(node.init, declared.type)
        if isinstance(declared.type, Numeric) and initializer.parts:
            return initializer.parts[0][1]
        place = self.slot(node, "literal", declared.holding(initializer.type))
        self.initialize(place, initializer)
        return InMemory(self.memory, place)

    def _binary(self, node: Node) -> Operand:
        left, right = self._term(node.op, node.left), self._term(node.op, node.right)
        return self.operate(node.op, left, right)

    def _term(self, symbol: str, node: Node) -> Operand:
        """An operand. C lets a product fuse with a sum only within one expression."""
        operand = self.value(node)
        is_product = isinstance(node, c_ast.BinaryOp) and node.op == "*"
        if is_product and symbol in ("+", "-") and self.unit.may_fuse:
            let_fuse(operand)
        return operand

    def operate(self, symbol: str, left: Operand, right: Operand) -> Operand:
        """A binary operator, on numbers or pointers."""
        if isinstance(left, Number) and isinstance(right, Number):
            return binary(symbol, left, right)
        if symbol == "+" and isinstance(left, Number):
            left, right = right, left
        if isinstance(left, Pointer) and isinstance(right, Number) and symbol in ("+", "-"):
            return left.moved(right, 1 if symbol == "+" else -1)
        type = casts.balanced(left, right)
        if isinstance(type, PointerTo) and (symbol in COMPARISONS or symbol == "-"):
            left, right = implicit(left, type), implicit(right, type)
            assert isinstance(left, Pointer) and isinstance(right, Pointer)
            distance = self._distance(left, right)
            if symbol == "-":
                return binary("/", distance, known(type.target.type.size, LONG))
            return binary(symbol, distance, known(0, LONG))
        raise MLIRError(f"invalid operands to '{symbol}': '{left.type}' and '{right.type}'")

    def _distance(self, left: Pointer, right: Pointer) -> Number:
        if left.buffer is right.buffer:
            return count_of(left.offset - right.offset, 1)
        if casts.is_null(left) or casts.is_null(right):
            return binary("-", *[convert(as_condition(each), LONG) for each in (left, right)])
        return convert(binary("-", *map(self.memory.true_address, (left, right))), LONG)

    def _logical(self, node: Node) -> Operand:
        left = self.value(node.left)
        if isinstance(left, Number) and left.type.is_vector:
            return binary(node.op, left, as_number(self.value(node.right)))
        arms = [self.flow.arm(lambda: TRUE if node.op == "||" else FALSE)]
        arms.append(rest := self.flow.arm(lambda: self.value(node.right)))
        if isinstance(rest.result, Number) and rest.result.type.is_vector:
            return binary(node.op, as_number(left), as_number(self.flow.join(TRUE, rest, arms[0])))
        with self.flow.inside(rest.block):
            rest.result = as_condition(rest.result)
        outcome = self.flow.join(as_condition(left), *(arms if node.op == "||" else arms[::-1]))
        return convert(as_number(outcome), INT)

    def _conditional(self, node: Node) -> Operand:
        test = self.value(node.cond)
        if isinstance(test, Number) and test.type.is_vector:
            first, second = (as_number(self.value(each)) for each in (node.iftrue, node.iffalse))
            common = first.type if first.type == second.type else casts.balanced(first, second)
            assert isinstance(common, Numeric)
            if not common.is_vector:
                common = Numeric(common.kind, test.type.bits, test.type.lanes)
            return select_by_sign(test, convert(first, common), convert(second, common))
        arms = self.flow.arm(lambda: self.value(node.iftrue))
        others = self.flow.arm(lambda: self.value(node.iffalse))
        type = casts.balanced(arms.result, others.result)
        for arm in (arms, others):
            with self.flow.inside(arm.block):
                arm.result = NOTHING if type is NOTHING.type else implicit(arm.result, type)
                arm.result = self.kept(node, arm.result)
        return self.flow.join(as_condition(test), arms, others)

    def kept(self, node: Node, operand: Operand) -> Operand:
        """A value that later stores leave alone: a struct is copied to the node's own memory."""
        if not isinstance(operand, Aggregate):
            return operand
        place = self.slot(node, "temporary", Qualified(operand.type))
        self.memory.store(place, operand)
        return Aggregate(operand.type, place)

    def _subscript(self, base: Place | Operand, position: Operand) -> Place | Operand:
        type = _type_of(base)
        if isinstance(type, Numeric) and type.is_vector:
            if not isinstance(base, InMemory):
                return self._lane(base, as_number(position), type)
            base = base.pointer.retyped(type.scalar)
        base = _loaded(base)
        if not isinstance(base, Pointer) and not isinstance(position, Pointer):
            raise MLIRError(f"cannot subscript '{type}'")
        return self._dereference(self.operate("+", base, position))

    def _lane(self, whole: Place | Operand, position: Number, type: Numeric) -> Place | Operand:
        if position.type.is_float or position.type.is_vector:
            raise MLIRError(f"a subscript must be an integer, not '{position.type}'")
        if not position.is_known:
            return _lanes_of(whole, position.as_index())
        return _lanes_of(whole, [position.data % type.lanes])

    def _dereference(self, pointer: Operand) -> Place:
        if not isinstance(pointer, Pointer):
            raise MLIRError(f"cannot dereference '{pointer.type}'")
        return InMemory(self.memory, pointer)

    def _member(self, node: Node) -> Place | Operand:
        whole, name = self.locate(node.name), node.field.name
        if node.type == "->":
            whole = self._dereference(_loaded(whole))
        type = _type_of(whole)
        if isinstance(type, Numeric) and type.is_vector:
            return _lanes_of(whole, self.visit(node.field, lambda _: components(name, type)))
        if not isinstance(record := _loaded(whole), Aggregate):
            raise MLIRError(f"'{type}' has no member named '{name}'", site_of(node.field))
        return InMemory(self.memory, self.visit(node.field, lambda _: record.place.member(name)))

    def _assign(self, symbol: str, target: Node, operand: Operand) -> tuple[Operand, Operand]:
        """Assign, through an operator if one is given. Gives the old value and the new."""
        place = self.locate(target)
        if not isinstance(place, Place) or isinstance(place.declared.type, Array):
            raise MLIRError("the expression cannot be assigned to")
        if place.declared.is_read_only:
            raise MLIRError(f"cannot assign to a read-only '{place.declared}'")
        old: Operand = NOTHING
        if symbol:
            operand = self.operate(symbol, old := place.load(), operand)
        place.store(operand := implicit(operand, place.declared.type))
        return old, operand

    def _unary(self, node: Node) -> Place | Operand:
        symbol = node.op
        if symbol in STEPS:
            old, new = self._assign(symbol[-1], node.expr, known(1, INT))
            return old if symbol[0] == "p" else new
        if symbol == "&":
            if not isinstance(place := self.locate(node.expr), InMemory):
                what = "a vector's component" if isinstance(place, InLanes) else "this expression"
                raise MLIRError(f"cannot take the address of {what}")
            return place.pointer
        if len(symbol) > 1:
            return self._measure(symbol, node.expr)
        operand = self.value(node.expr)
        if symbol == "*":
            return self._dereference(operand)
        if symbol == "!" and isinstance(operand, Pointer):
            operand = as_condition(operand)
        return unary(symbol, as_number(operand))

    def _measure(self, keyword: str, node: Node) -> Number:
        if isinstance(node, c_ast.Typename):
            declared = self.type_of(node)
        else:
            found: list[Place | Operand] = []
            self.flow.discard(lambda: found.append(self.locate(node)))
            declared = (
                found[0].declared if isinstance(found[0], Place) else Qualified(found[0].type)
            )
        type = declared.type
        if keyword != "vec_step":
            return known(type.size if keyword == "sizeof" else declared.alignment, ULONG)
        if not isinstance(type, Numeric):
            raise MLIRError(f"vec_step takes a scalar or a vector, not '{type}'")
        return known(type.size // type.scalar.size, INT)

    def _cast(self, node: Node) -> Place | Operand:
        type, inner = self.type_of(node.to_type).type, node.expr
        if isinstance(type, Numeric) and type.is_vector:
            if isinstance(inner, c_ast.ExprList):
                return casts.vector_literal([self.value(each) for each in inner.exprs], type)
            if _follows_list(inner):  # `(int2)(a, b).x` is a component of the literal.
                moved = copy(inner)
                moved.name = c_ast.Cast(node.to_type, inner.name, node.coord)
                return self.locate(moved)
        operand = self.value(inner)
        if operand.type == BOOL and isinstance(type, Numeric) and type.is_vector:
            return convert(unary("-", as_number(operand)), type)
        if isinstance(type, Record | Array) and operand.type is not type:
            raise MLIRError(f"cannot cast to '{type}'")
        if isinstance(operand, Pointer) and casts.is_integer(type):
            return casts.implicit(self.memory.as_integer(operand), type)
        if isinstance(type, PointerTo) and casts.is_integer(operand.type):
            return self.memory.as_pointer(as_number(operand), type)
        return casts.explicit(operand, type)


def _follows_list(node: Node) -> bool:
    while isinstance(node, c_ast.StructRef | c_ast.ArrayRef):
        node = node.name
    return isinstance(node, c_ast.ExprList)


def _loaded(found: Place | Operand) -> Operand:
    return found.load() if isinstance(found, Place) else found


def _type_of(found: Place | Operand) -> CType:
    return found.declared.type if isinstance(found, Place) else found.type


def _lanes_of(whole: Place | Operand, positions: Sequence[int] | Value) -> Place | Operand:
    if not isinstance(whole, Place):
        return read_lanes(as_number(whole), positions)
    if isinstance(whole, InLanes) and not isinstance(positions, Value):
        assert not isinstance(outer := whole.positions, Value)
        return InLanes(whole.whole, [outer[at] if at < len(outer) else 16 for at in positions])
    return InLanes(whole, positions)
