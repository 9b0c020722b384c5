"""Functions: their declarations, and calls, each of which becomes the callee's body in place."""

from __future__ import annotations

from collections.abc import Sequence

from pycparser import c_ast

from pymlir.frontend.opencl import builtins
from pymlir.frontend.opencl.c_types import VOID, Array, CType, Numeric, PointerTo, Qualified
from pymlir.frontend.opencl.casts import implicit, is_within
from pymlir.frontend.opencl.flow import NOTHING, Variable
from pymlir.frontend.opencl.jumps import structured
from pymlir.frontend.opencl.loops import Loops
from pymlir.frontend.opencl.numbers import FALSE, TRUE
from pymlir.frontend.opencl.parser import Node, site_of
from pymlir.frontend.opencl.pointers import Operand
from pymlir.frontend.opencl.scopes import Function, Unit
from pymlir.frontend.opencl.statements import Frame
from pymlir.frontend.opencl.usage import usage_of
from pymlir.ir import Block, MLIRError
from pymlir.ir.diagnostics import did_you_mean

_MAX_INLINED_CALLS = 20_000


class Translator(Loops):
    """Translates one kernel, whose entry block has only the launch's arguments so far."""

    def __init__(self, unit: Unit, entry: Block) -> None:
        super().__init__(unit, entry)
        x, y, z, dimensions, *rest = entry.arguments
        whole = [rest[at : at + 3] for at in range(0, len(rest), 3)]
        self.launch = builtins.Launch((x, y, z), dimensions, whole)
        self._open: list[Function] = []
        self._inlined = 0

    def declare_function(self, node: Node) -> Function:
        result = self.type_of(node.type.type).type
        if isinstance(result, Array):
            raise MLIRError("a function cannot return an array")
        new = Function(node.name, result, self.parameters_of(node.type), node)
        attributes = self.unit.attributes.get(node, {})
        overloads = self.unit.scope.maps[0].setdefault(node.name, [])
        if not isinstance(overloads, list):
            raise MLIRError(f"redefinition of '{node.name}'")
        function = next((f for f in overloads if f.parameter_types == new.parameter_types), new)
        may_differ = "overloadable" in attributes and "kernel" not in node.funcspec
        if function.result != result or function is new and overloads and not may_differ:
            error = MLIRError(f"conflicting types for '{node.name}'")
            raise error.note("first declared here", site_of(overloads[0].node))
        if function is new:
            overloads.append(new)
            self.unit.functions.append(new)
        if function.body is None:
            function.parameters, function.node = new.parameters, node
        function.is_kernel |= "kernel" in node.funcspec
        function.attributes |= attributes
        return function

    def define_function(self, node: Node) -> None:
        if not isinstance(node.decl.type, c_ast.FuncDecl) or node.param_decls:
            raise MLIRError("expected a list of parameters with their types")
        function = self.declare_function(node.decl)
        if function.body is not None:
            raise MLIRError(f"redefinition of '{function.name}'")
        function.body = node.body

    def call(self, node: Node) -> Operand:
        if not isinstance(node.name, c_ast.ID):
            raise MLIRError("function pointers are not supported")
        name, nodes = node.name.name, node.args.exprs if node.args else ()
        overloads = self.scope.get(name, [])
        if isinstance(overloads, list) and not any(each.body for each in overloads):
            builtins.refuse_unsupported(name)
        arguments = [self.value(each) for each in nodes]
        if not isinstance(overloads, list):
            raise MLIRError(f"'{name}' is not a function")
        defined = [each for each in overloads if each.body is not None]
        builtin = builtins.find(name) if not defined or _may_extend(defined, arguments) else None
        if builtin:
            return builtin(builtins.Call(name, arguments, self.memory, self.launch, self.slot))
        if not defined:
            if overloads:
                raise MLIRError(f"'{name}' is declared, but never defined")
            known = [*builtins.names(), *[each.name for each in self.unit.functions]]
            raise MLIRError(f"call to undeclared function '{name}'{did_you_mean(name, known)}")
        function = _choose(defined, arguments)
        converted = [
            self.visit(each, lambda _, argument=argument, type=type: implicit(argument, type))  # type: ignore[misc]
            for each, argument, type in zip(nodes, arguments, function.parameter_types, strict=True)
        ]
        return self.kept(node, self.inline(function, converted))

    def inline(self, function: Function, arguments: Sequence[Operand]) -> Operand:
        if function in self._open:
            cycle = [each.name for each in (*self._open[self._open.index(function) :], function)]
            raise MLIRError(f"recursion is not supported: {' calls '.join(cycle)}")
        self._inlined += 1
        if self._inlined > _MAX_INLINED_CALLS:
            raise MLIRError(f"the kernel makes more than {_MAX_INLINED_CALLS} inlined calls")
        assert function.body is not None
        if function.usage is None:
            function.body = structured(function.body)
            function.usage = usage_of(function.body)
        outer = self.scope, getattr(self, "frame", None)
        self._open.append(function)
        self.scope = self.unit.scope
        self.frame = frame = Frame(
            function, function.usage.addressed, Variable("return", Qualified(function.result))
        )
        if function.result is not VOID:
            frame.result = self.variable(function.node, "return", Qualified(function.result))
        self.flow.values[frame.returned] = FALSE
        with self.inner_scope():
            for parameter, argument in zip(function.parameters, arguments, strict=True):
                if parameter.name:
                    variable = self.variable(parameter.node, parameter.name, parameter.declared)
                    self.define(parameter.name, variable)
                    self.set(variable, argument)
            self.sequence(function.body.block_items or ())
        result: Operand = NOTHING
        if function.result is not VOID:
            place = frame.result.place
            result = self.memory.load(place) if place else self.flow.read(frame.result)
        self.flow.forget([frame.result, frame.returned])
        self.flow.values[self.flow.running] = TRUE
        self._open.pop()
        self.scope, self.frame = outer[0], outer[1] or frame
        return result


def _distance(given: CType, wanted: CType) -> int | None:
    """How far a conversion goes, for ranking overloads; None if there is none."""
    if given == wanted:
        return 0
    if isinstance(given, Numeric) and isinstance(wanted, Numeric) and not given.is_vector:
        is_promotion = given.is_float == wanted.is_float and given.bits < wanted.bits
        return 4 if wanted.is_vector else 1 if is_promotion and wanted.bits == 32 else 2
    if isinstance(given, PointerTo) and isinstance(wanted, PointerTo):
        if is_within(given.target.space, wanted.target.space):
            changes_space = given.target.space != wanted.target.space
            return changes_space + (1 if given.target.type == wanted.target.type else 3)
    return None


def _ranked(overloads: Sequence[Function], arguments: Sequence[Operand]) -> dict[Function, int]:
    ranks = {}
    for function in overloads:
        distances = list(map(_distance, [a.type for a in arguments], function.parameter_types))
        if len(function.parameters) == len(arguments) and None not in distances:
            ranks[function] = sum(filter(None, distances))
    return ranks


def _may_extend(overloads: Sequence[Function], arguments: Sequence[Operand]) -> bool:
    """Whether these overloads leave the call to a built-in of their name."""
    return (
        "overloadable" in overloads[0].attributes
        and 0 not in _ranked(overloads, arguments).values()
    )


def _choose(overloads: Sequence[Function], arguments: Sequence[Operand]) -> Function:
    name = overloads[0].name
    if len(overloads) == 1:
        if len(arguments) != (count := len(overloads[0].parameters)):
            raise builtins.wrong_count(name, count, len(arguments))
        return overloads[0]
    ranks = _ranked(overloads, arguments)
    best = [function for function, rank in ranks.items() if rank == min(ranks.values())]
    if len(best) != 1:
        types = ", ".join(str(each.type) for each in arguments)
        raise MLIRError(f"{'more than one' if best else 'no'} overload of '{name}' takes ({types})")
    return best[0]
