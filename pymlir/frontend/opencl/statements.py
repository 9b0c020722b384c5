"""Declarations and statements to structured control flow.

A jump clears the flag `running`, and whatever follows is made conditional on that.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial

from pycparser import c_ast

from pymlir.frontend.opencl.c_types import (
    INT,
    VOID,
    Array,
    ImageType,
    Numeric,
    PointerTo,
    Qualified,
    promoted,
)
from pymlir.frontend.opencl.casts import as_number, implicit
from pymlir.frontend.opencl.expressions import Expressions
from pymlir.frontend.opencl.flow import NOTHING, Variable, flag
from pymlir.frontend.opencl.jumps import SOUGHT, Repeat, Skippable, declared_in
from pymlir.frontend.opencl.numbers import (
    FALSE,
    TRUE,
    Number,
    both,
    choose,
    either,
    known,
    negation,
    truth,
)
from pymlir.frontend.opencl.operators import binary
from pymlir.frontend.opencl.parser import Node, site_of
from pymlir.frontend.opencl.pointers import Operand, Pointer
from pymlir.frontend.opencl.scopes import Function
from pymlir.ir import MLIRError

_LOOPS = c_ast.For, c_ast.While, c_ast.DoWhile
_OTHER_STATEMENTS = (
    c_ast.Decl, c_ast.Typedef, c_ast.If, c_ast.Switch, c_ast.Return, c_ast.Break, c_ast.Continue,
    c_ast.EmptyStatement, c_ast.Label, c_ast.Case, c_ast.Default, c_ast.StaticAssert,
    c_ast.Goto,
)  # fmt: skip


@dataclass
class Frame:
    """One call of a function."""

    function: Function
    in_memory: set[str]
    """The names of the variables that cannot be SSA values."""
    result: Variable
    returned: Variable = field(default_factory=partial(flag, "returned"))
    break_flags: list[Variable] = field(default_factory=list)
    """One for each loop or switch that is open, named "loop" or "switch"."""


class Statements(Expressions):
    frame: Frame

    def loop(self, node: Node) -> None:
        raise NotImplementedError

    def declare_function(self, node: Node) -> Function:
        raise NotImplementedError

    @contextmanager
    def inner_scope(self) -> Iterator[None]:
        outer = self.scope
        self.scope = outer.new_child()
        try:
            yield
            self.flow.forget(self.scope.maps[0].values())
        finally:
            self.scope = outer

    def statement(self, node: Node | None) -> None:
        if node is not None:
            self.visit(node, self._statement)

    def _statement(self, node: Node) -> None:
        match node:
            case c_ast.Decl() | c_ast.Typedef() | c_ast.StaticAssert():
                self.declare(node)
            case c_ast.Compound():
                with self.inner_scope():
                    self.sequence(node.block_items or ())
            case c_ast.If():
                arms = [partial(self.statement, each) for each in (node.iftrue, node.iffalse)]
                self.flow.branch(self.condition(node.cond), *arms)
            case Repeat():
                self.frame.in_memory.update(declared_in(node))
                self.loop(node)
            case Skippable():
                self.declare(node.decls[0], negation(self.condition(SOUGHT)))
            case c_ast.Goto():
                raise MLIRError("a goto inside an expression is not supported")
            case c_ast.For() | c_ast.While() | c_ast.DoWhile():
                with self.inner_scope():
                    self.loop(node)
            case c_ast.Switch():
                with self.inner_scope():
                    self._switch(node)
            case c_ast.Return() | c_ast.Break() | c_ast.Continue():
                self._jump(node)
            case c_ast.DeclList():
                self.sequence(node.decls)
            case c_ast.Label():
                self.statement(node.stmt)
            case c_ast.Case() | c_ast.Default():
                raise MLIRError("a case label must be inside a switch, and not in an expression")
            case c_ast.EmptyStatement():
                pass
            case _:
                self.locate(node)

    def sequence(self, nodes: Sequence[Node]) -> None:
        for position, node in enumerate(nodes, 1):
            self.statement(node)
            running = self.flow.test(self.flow.running)
            if not running.equals(TRUE) and (rest := nodes[position:]):
                self.flow.branch(
                    running, partial(self.visit, rest[0], partial(self._resume, rest)), self._stop
                )
                return

    def _resume(self, nodes: Sequence[Node], first: Node) -> None:
        self.flow.values[self.flow.running] = TRUE
        self.sequence(nodes)

    def _stop(self) -> None:
        self.flow.values[self.flow.running] = FALSE

    def statement_expression(self, node: Node) -> Operand:
        if self.scope is self.unit.scope:
            raise MLIRError("a statement expression must be inside a function")
        nodes = list(node.block_items or ())
        has_value = nodes and not isinstance(nodes[-1], _LOOPS + _OTHER_STATEMENTS)
        with self.inner_scope():
            self.sequence(nodes[:-1] if has_value else nodes)
            if not self.flow.test(self.flow.running).equals(TRUE):
                raise MLIRError("a jump out of an expression is not supported")
            return self.value(nodes[-1]) if has_value else NOTHING

    def _jump(self, node: Node) -> None:
        frame = self.frame
        if isinstance(node, c_ast.Return):
            self._return(node.expr)
        elif isinstance(node, c_ast.Continue):
            if not any(each.name == "loop" for each in frame.break_flags):
                raise MLIRError("'continue' is not in a loop")
        elif frame.break_flags:
            self.flow.values[frame.break_flags[-1]] = TRUE
        else:
            raise MLIRError("'break' is not in a loop or switch")
        self._stop()

    def _return(self, node: Node | None) -> None:
        function, result = self.frame.function, self.frame.result
        operand = NOTHING if node is None else self.value(node)
        if (operand.type is VOID) != (function.result is VOID):
            raise MLIRError(f"'{function.name}' returns '{function.result}', not '{operand.type}'")
        if function.result is not VOID:
            self.set(result, implicit(operand, function.result))
        self.flow.values[self.frame.returned] = TRUE

    def _switch(self, node: Node) -> None:
        """Each section runs if the chosen one is it or an earlier one, and none has jumped."""
        selector = as_number(self.value(node.cond))
        if selector.type.is_float or selector.type.is_vector:
            raise MLIRError(f"cannot switch on '{selector.type}'", site_of(node.cond))
        is_block = isinstance(node.stmt, c_ast.Compound)
        sections = []
        for each in (node.stmt.block_items or ()) if is_block else [node.stmt]:
            if isinstance(each, c_ast.Case | c_ast.Default):
                sections.append(each)
            elif isinstance(each, c_ast.Decl | c_ast.Typedef):
                self.statement(each)
        chosen, flow, left = self._section(selector, sections), self.flow, flag("switch")
        self.frame.break_flags.append(left)
        flow.values[left] = FALSE
        for position, section in enumerate(sections):
            if section.stmts:
                is_reached = truth(binary("<=", chosen, known(position, INT)))
                entered = both(flow.test(flow.running), is_reached)
                flow.branch(entered, partial(self._resume, section.stmts, section))
        flow.values[flow.running] = either(flow.test(flow.running), flow.test(left))
        flow.forget([self.frame.break_flags.pop()])

    def _section(self, selector: Number, sections: Sequence[Node]) -> Number:
        """The position of the section that a switch enters; past the last, if none."""
        positions: dict[object, int] = {}
        type = promoted(selector.type)
        for position, section in enumerate(sections):
            is_default = isinstance(section, c_ast.Default)
            label = (
                "default" if is_default else known(self.integer_constant(section.expr), type).data
            )
            if positions.setdefault(label, position) != position:
                raise MLIRError(f"duplicate case '{label}'", site_of(section))
        chosen = known(positions.pop("default", len(sections)), INT)
        for label, position in positions.items():
            matches = truth(binary("==", selector, Number(type, label)))
            chosen = choose(matches, known(position, INT), chosen)
        return chosen

    def has_not_returned(self) -> Number:
        return negation(self.flow.test(self.frame.returned))

    # Declarations.

    def declare(self, node: Node, is_reached: Number = TRUE) -> None:
        if isinstance(node, c_ast.Typedef):
            self.define_type(node)
        elif isinstance(node, c_ast.StaticAssert):
            self.assert_statically(node)
        elif isinstance(node.type, c_ast.FuncDecl):
            self.declare_function(node)
        else:
            declared = self.aligned_type_of(node)
            if declared.type is VOID:
                raise MLIRError("a variable cannot be 'void'")
            if node.name is None:
                return
            if declared.space == "generic":
                raise MLIRError("a variable cannot itself be __generic")
            is_static = "static" in node.storage and self.unit.options.version >= 200
            if self.scope is self.unit.scope or declared.space == "constant" or is_static:
                if node not in self.unit.statics and ("extern" not in node.storage or node.init):
                    self.unit.statics[node] = self._static(node, declared)
                if node in self.unit.statics:
                    self.define(node.name, self.unit.statics[node])
            else:
                self._declare_local(node, declared, is_reached)

    def variable(self, node: Node, name: str, declared: Qualified) -> Variable:
        """A new variable of the function, in memory only if it has to be."""
        if isinstance(declared.type, ImageType):
            return Variable(name, declared.with_qualifiers("const"))
        is_value = isinstance(declared.type, Numeric | PointerTo) and declared.space == "private"
        if is_value and name not in self.frame.in_memory:
            return Variable(name, declared)
        return Variable(name, declared, self.slot(node, name, declared))

    def set(self, variable: Variable, operand: Operand) -> None:
        if variable.place:
            self.memory.store(variable.place, operand)
        else:
            self.flow.values[variable] = operand

    def _declare_local(self, node: Node, declared: Qualified, is_reached: Number) -> None:
        if isinstance(declared.type, ImageType):
            raise MLIRError("an image can only be a parameter of a function")
        if declared.space == "global" or {"static", "extern"} & set(node.storage):
            raise MLIRError("a variable in a function cannot be __global, static or extern")
        if declared.space == "local" and not self.frame.function.is_kernel:
            raise MLIRError("a __local variable must be declared in a kernel")
        if declared.space == "local" and node.init:
            raise MLIRError("a __local variable cannot have an initializer")
        if node.init is None:
            self.define(node.name, self.variable(node, node.name, declared))
        elif is_reached.equals(TRUE):
            self._define_initialized(node, declared)
        else:
            self.flow.branch(is_reached, partial(self._define_initialized, node, declared))

    def _define_initialized(self, node: Node, declared: Qualified) -> None:
        initializer = None
        if isinstance(declared.type, Array):  # Which may lack its length.
            initializer = self.initializer(node.init, declared.type)
            declared = declared._replace(type=initializer.type)
        self.define(node.name, variable := self.variable(node, node.name, declared))
        initializer = initializer or self.initializer(node.init, declared.type)
        if variable.place:
            self.initialize(variable.place, initializer)
        elif initializer.parts:
            self.set(variable, initializer.parts[0][1])

    def _static(self, node: Node, declared: Qualified) -> Variable:
        """A variable that outlasts a kernel: at program scope, static, or __constant."""
        if "sampler" in declared.qualifiers:
            declared = declared._replace(space="constant")
        elif declared.space == "private" and self.unit.options.version >= 200:
            declared = declared._replace(space="global")
        if declared.space not in ("constant", "global"):
            raise MLIRError(
                "a variable at program scope must be __constant, or in OpenCL C 2 __global"
            )
        if declared.space == "constant" and not node.init:
            raise MLIRError("a __constant variable needs an initializer")
        initializer = self.initializer(node.init, declared.type) if node.init else None
        declared = declared.holding(initializer.type) if initializer else declared
        contents, constant = bytearray(declared.type.size), None
        for offset, part in initializer.parts if initializer else ():
            number = part.address() if isinstance(part, Pointer) else part
            if not (isinstance(number, Number) and number.is_known):
                raise MLIRError("the initializer is not a constant", site_of(node.init))
            data = number.to_bytes()
            contents[offset : offset + len(data)] = data
            if declared.is_read_only and part.type == declared.type:
                constant = part
        place = self.unit.add_buffer(node.name, declared, bytes(contents))
        return Variable(node.name, declared, place, constant)
