"""From Toy's syntax tree to the toy dialect."""

from collections.abc import Sequence
from typing import Any, TypeVar

import dialect as toy
from lark import Token
from syntax import Node

from pymlir import ir
from pymlir.dialects import builtin

T = TypeVar("T")


class Generator:
    """Builds one file's module. A name must be defined before it is used, so nothing recurses."""

    def __init__(self, source: ir.Source) -> None:
        self.source = source
        self.structs: dict[str, toy.Struct] = {}
        self.functions: dict[str, toy.Func] = {}
        self.variables: dict[str, ir.Value] = {}

    def site(self, at: Node | Token) -> ir.Site:
        return self.source, (at.start_pos or 0) if isinstance(at, Token) else at.meta.start_pos

    def define(self, table: dict[str, T], name: Token, value: T) -> None:
        if name in table:
            raise ir.MLIRError(f"'{name}' is already defined", self.site(name))
        table[str(name)] = value

    def find(self, table: dict[str, T], name: Token, kind: str) -> T:
        if name not in table:
            raise ir.MLIRError(f"no {kind} '{name}' is defined before this", self.site(name))
        return table[name]

    def module(self, tree: Node) -> builtin.Module:
        with builtin.Module(site=(self.source, 0)) as module:
            for node in parts(tree):
                name, *rest = parts(node)
                if node.data == "struct":
                    members = self.declarations(rest)
                    self.define(self.structs, name, toy.Struct([*members], [*members.values()]))
                else:
                    self.define(self.functions, name, self.function(name, *rest))
        main = self.functions.get("main")
        if main is None or main.input_types or main.output_types:
            message = "a program needs a 'main' that takes and returns nothing"
            raise ir.MLIRError(message, (main or module).site)
        ir.verify(module)
        return module

    def declarations(self, nodes: Sequence[Node]) -> dict[str, ir.Type]:
        """The names and types of members or parameters."""
        types: dict[str, ir.Type] = {}
        for *struct, name in map(parts, nodes):
            type = self.find(self.structs, struct[0], "struct") if struct else toy.UNSHAPED
            self.define(types, name, type)
        return types

    def function(self, name: Token, parameters: Node, body: Node) -> toy.Func:
        inputs = self.declarations(parts(parameters))
        block = ir.Block([*inputs.values()], self.site(name))
        self.variables = dict(zip(inputs, block.arguments, strict=True))
        with ir.at_end(block, self.site(name)):
            for statement in parts(body):
                if isinstance(block.last_op, toy.Return):
                    raise ir.MLIRError("this comes after 'return'", self.site(statement))
                self.statement(statement)
            end = block.last_op if isinstance(block.last_op, toy.Return) else toy.Return(None)
        return toy.Func(
            sym_name=str(name),
            function_type=ir.FunctionType(
                block.argument_types, [*map(toy.generic, end.operand_types)]
            ),
            sym_visibility=None if name == "main" else "private",
            regions=[ir.Region(block)],
            site=self.site(name),
        )

    def statement(self, node: Node) -> None:
        site = self.site(node)
        match node.data, parts(node):
            case "variable", [name, shape, initial]:
                value = self.value(initial)
                if shape:
                    value = toy.Reshape(value, type=self.shape(shape), site=site)
                self.define(self.variables, name, value)
            case "struct_variable", [struct, name, initial]:
                value = self.value_as(self.find(self.structs, struct, "struct"), initial)
                self.define(self.variables, name, value)
            case "print", [printed]:
                toy.Print(self.value(printed), site=site)
            case "return", [result]:
                toy.Return(result and self.value(result), site=site)
            case _:
                self.call(node)

    def value(self, node: Node) -> ir.Value:
        site = self.site(node)
        match node.data, parts(node):
            case "name", [name]:
                return self.find(self.variables, name, "variable")
            case "literal", _:
                shape, numbers = self.literal(node)
                type = ir.TensorType(shape, ir.f64)
                return toy.Constant(ir.DenseElementsAttr.of(type, numbers), site=site)
            case "sum" | "product", [first, *others]:
                kind = toy.Add if node.data == "sum" else toy.Mul
                total = self.value(first)
                for other in others:
                    total = kind(total, self.value(other), type=toy.UNSHAPED, site=self.site(other))
                return total
            case "transpose", [inner]:
                return toy.Transpose(self.value(inner), type=toy.UNSHAPED, site=site)
            case "access", [struct, member]:
                return toy.Access(self.value(struct), str(member), site=self.site(member))
            case "members", _:
                raise ir.MLIRError("expected a tensor", site)
        if (result := self.call(node).output) is None:
            raise ir.MLIRError("this function returns nothing", site)
        return result

    def value_as(self, type: ir.Type, node: Node) -> ir.Value:
        """A struct or a member of one, whose `type` is declared."""
        site = self.site(node)
        if node.data == "members" and isinstance(type, toy.Struct):
            if len(node.children) != len(type.members):
                raise ir.MLIRError(f"expected the members {', '.join(type.names)}", site)
            return toy.Pack([*map(self.value_as, type.members, parts(node))], type=type, site=site)
        value = self.value(node)
        if toy.generic(value.type) is not type:
            raise ir.MLIRError(f"expected {type}, not {value.type}", site)
        return value if value.type is type else toy.Cast(value, type=type, site=site)

    def call(self, node: Node) -> toy.Call:
        name, *arguments = parts(node)
        outputs = self.find(self.functions, name, "function").output_types
        inputs = [*map(self.value, arguments)]
        return toy.Call(str(name), inputs, result_types=outputs, site=self.site(node))

    def shape(self, node: Node) -> ir.TensorType:
        for size in parts(node):
            if not size.isdigit() or len(size) > 9:
                raise ir.MLIRError("expected a size", self.site(size))
        return ir.TensorType([*map(int, parts(node))], ir.f64)

    def literal(self, node: Node) -> tuple[list[int], list[float]]:
        """The shape, and the numbers in row-major order."""
        if isinstance(node.children[0], Token):
            return [], [float(node.children[0])]
        shapes, rows = zip(*map(self.literal, parts(node)), strict=True)
        for shape, row in zip(shapes, parts(node), strict=True):
            if shape != shapes[0]:
                raise ir.MLIRError("this row's shape is not the first one's", self.site(row))
        return [len(rows), *shapes[0]], [number for row in rows for number in row]


def parts(node: Node) -> list[Any]:
    """A node's children, whose kinds the grammar fixes."""
    return node.children
