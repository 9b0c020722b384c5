"""What the function ops of all dialects share: signatures, their syntax and their checks."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

from pymlir.ir import ArrayAttr, Attribute, DictionaryAttr, Operation, Region, Type
from pymlir.ir.strings import symbol
from pymlir.ir.traits import IsolatedFromAbove, Trait
from pymlir.ir.types import FunctionType
from pymlir.ods.attr_kinds import StrAttr, array_of
from pymlir.ods.fields import attr, region
from pymlir.ods.op import Interface, Op
from pymlir.ods.traits import Symbol
from pymlir.syntax import Argument, Parser, Printer

SIGNATURE_ATTRIBUTES = ("sym_name", "sym_visibility", "function_type", "arg_attrs", "res_attrs")


def _dictionaries(op: Operation, name: str, count: int) -> list[Mapping[str, Attribute]]:
    array: Any = op.attributes.get(name)
    return [{}] * count if array is None else [each.mapping for each in array.elements]


class _FunctionChecks(Trait):
    def verify(self, op: Any) -> None:
        for name, types in (("arg_attrs", op.input_types), ("res_attrs", op.output_types)):
            array = op.attributes.get(name)
            if array is None:
                continue
            if len(array.elements) != len(types):
                raise op.error(f"expects '{name}' to have {len(types)} elements")
            if any("." not in key for each in array.elements for key in each.mapping):
                raise op.error("arguments and results may only have dialect attributes")
        if not op.is_external:
            op.verify_entry_block()


class FunctionOp(Interface):
    """A symbol with a signature and a body: `sym_name`, `function_type`, and the first region.

    `arg_attrs` and `res_attrs`, if declared, are arrays of dictionaries.
    """

    traits = [Symbol, IsolatedFromAbove, _FunctionChecks("Function")]

    @property
    def _self(self) -> Any:
        return self

    @property
    def input_types(self) -> Sequence[Type]:
        return tuple(self._self.function_type.inputs)

    @property
    def output_types(self) -> Sequence[Type]:
        return tuple(self._self.function_type.results)

    def set_signature(self, inputs: Sequence[Type], outputs: Sequence[Type]) -> None:
        """Change the type alone: the body and the callers are left as they are."""
        self._self.function_type = FunctionType(tuple(inputs), tuple(outputs))

    @property
    def is_external(self) -> bool:
        return not self._self.regions[0].blocks

    @property
    def argument_attributes(self) -> list[Mapping[str, Attribute]]:
        return _dictionaries(self._self, "arg_attrs", len(self.input_types))

    @property
    def result_attributes(self) -> list[Mapping[str, Attribute]]:
        return _dictionaries(self._self, "res_attrs", len(self.output_types))

    def verify_entry_block(self) -> None:
        found = self._self.regions[0].entry.argument_types
        if found != tuple(self.input_types):
            wanted = ", ".join(map(str, self.input_types))
            raise self._self.error(f"entry block must have the signature's arguments: ({wanted})")


def attribute_lists(
    inputs: Sequence[Mapping[str, Attribute]], outputs: Sequence[Mapping[str, Attribute]]
) -> dict[str, Attribute]:
    """`arg_attrs` and `res_attrs` for these dictionaries, each left out if all are empty."""
    return {
        name: ArrayAttr([DictionaryAttr.of(each) for each in dictionaries])
        for name, dictionaries in (("arg_attrs", inputs), ("res_attrs", outputs))
        if any(dictionaries)
    }


class Signature(NamedTuple):
    """A signature as read."""

    arguments: list[Argument]
    """Empty if the text gave types without names."""
    inputs: list[Type]
    outputs: list[Type]
    attributes: dict[str, Attribute]
    """`arg_attrs` and `res_attrs`."""
    is_variadic: bool


def parse_signature(parser: Parser, allow_variadic: bool = False) -> Signature:
    """`(%name: type {attributes}, ...) -> (type {attributes}, ...)`; the names are optional."""
    arguments: list[Argument] = []
    inputs: list[tuple[Type, Mapping[str, Attribute]]] = []
    ellipses: list[int] = []

    def typed() -> tuple[Type, Mapping[str, Attribute]]:
        return parser.type(), parser.attr_dict()

    def argument() -> None:
        if ellipses:
            raise parser.error("variadic arguments must be in the end of the argument list")
        if allow_variadic and parser.accept("..."):
            ellipses.append(len(inputs))
        elif arguments or (not inputs and parser.peek("%")):
            arguments.append(parser.argument(with_attributes=True))
            inputs.append((arguments[-1].type, arguments[-1].attributes))
        else:
            inputs.append(typed())
            parser.optional_location()

    parser.delimited("(", argument)
    outputs: list[tuple[Type, Mapping[str, Attribute]]] = []
    if parser.accept("->"):
        outputs = parser.delimited("(", typed) if parser.peek("(") else [(parser.type(), {})]
    attributes = attribute_lists([each for _, each in inputs], [each for _, each in outputs])
    input_types, output_types = [type for type, _ in inputs], [type for type, _ in outputs]
    return Signature(arguments, input_types, output_types, attributes, bool(ellipses))


def parse_body(parser: Parser, arguments: Sequence[Argument]) -> Region:
    """A function's body, or an empty region for a declaration."""
    start, body = parser.position, parser.optional_region(arguments)
    if body is not None and not body.blocks:
        raise parser.error("expected non-empty function body", start)
    return body or Region()


def print_signature(printer: Printer, function: FunctionOp, is_variadic: bool = False) -> str:
    """The inverse of `parse_signature`."""
    assert isinstance(function, Operation)
    names = function.regions[0].arguments
    inputs = [
        printer.argument(names[number], attributes)
        if names
        else printer.type(type) + printer.attr_dict(attributes)
        for number, (type, attributes) in enumerate(
            zip(function.input_types, function.argument_attributes, strict=True)
        )
    ]
    text = f"({', '.join(inputs + ['...'] * is_variadic)})"
    if not any(function.result_attributes):
        return text + printer.optional_arrow_types(function.output_types)
    outputs = zip(function.output_types, function.result_attributes, strict=True)
    return f"{text} -> ({', '.join([printer.type(t) + printer.attr_dict(a) for t, a in outputs])})"


class Function(Op, FunctionOp):
    """The base of a function op that is written as `func.func` is."""

    sym_name: str = attr(StrAttr)
    function_type: FunctionType = attr(FunctionType)
    sym_visibility: str | None = attr(StrAttr, default=None)
    arg_attrs: Sequence[DictionaryAttr] | None = attr(array_of(DictionaryAttr), default=None)
    res_attrs: Sequence[DictionaryAttr] | None = attr(array_of(DictionaryAttr), default=None)
    body = region()

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        visibility = parser.optional_keyword(("public", "private", "nested"))
        name, signature = parser.symbol_name(), parse_signature(parser)
        start, attributes = parser.position, parser.attr_dict_with_keyword()
        if implied := attributes.keys() & SIGNATURE_ATTRIBUTES[:3]:
            raise parser.error(f"'{min(implied)}' is inferred, and must not be given", start)
        return cls(
            name,
            FunctionType(tuple(signature.inputs), tuple(signature.outputs)),
            visibility,
            attributes=attributes | signature.attributes,
            regions=(parse_body(parser, signature.arguments),),
        )

    def print(self, printer: Printer) -> str:
        text = f" {self.sym_visibility}" if self.sym_visibility else ""
        text += f" {symbol(self.sym_name)}{print_signature(printer, self)}"
        text += printer.attr_dict_with_keyword(self.attributes, SIGNATURE_ATTRIBUTES)
        return text if self.is_external else f"{text} {printer.region(self.body, arguments=False)}"
