"""Named ops, whose maps and bodies follow from their names: the base, and the elementwise ones."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Self

from pymlir.dialects import arith
from pymlir.dialects.linalg.base import Index, element_of, parse_ins_outs, print_ins_outs, shape_of
from pymlir.dialects.linalg.generic import InsOutsOp, Maps, fill_body
from pymlir.dialects.linalg.scalars import UNARY, ElementwiseKind, TypeFn, apply, arity, convert
from pymlir.ir import AffineMap, ArrayAttr, Attribute, Type, Value, f64, i32, i64
from pymlir.ods import attr, declare_op
from pymlir.syntax import Parser, Printer

MEMOIZED_MAPS = "linalg.memoized_indexing_maps"


class NamedOp(InsOutsOp):
    """A structured op whose constructor builds its body, which the custom form leaves out."""

    arity: ClassVar[int] = 1
    shows_maps: ClassVar[bool] = False
    """Whether the generic form carries the maps, as upstream's does once it has computed them."""

    if not TYPE_CHECKING:

        def __init__(self, *args, **keywords):
            super().__init__(*args, **keywords)
            self._complete()

    def _complete(self) -> None:
        self.declaration.verify(self)
        self.verify_operands()
        if self.shows_maps:
            self.set_attribute(MEMOIZED_MAPS, ArrayAttr(tuple(self.maps)))
        fill_body(self, lambda *elements: [self.compute(*elements)])

    def compute(self, *elements: Value) -> Value:
        """Build the new element of the output, from one of each operand."""
        raise NotImplementedError

    @property
    def input_count(self) -> int:
        return self.arity

    @property
    def maps(self) -> Sequence[AffineMap]:
        rank = len(shape_of(self.outputs[0]))
        return [
            AffineMap.identity(rank) if shape_of(each) else AffineMap(rank, 0, ())
            for each in self.operands
        ]

    def verify_operands(self) -> None:
        if (len(self.inputs), len(self.outputs)) != (self.input_count, 1):
            raise self.error(f"expected {self.input_count} inputs and 1 output")

    @classmethod
    def parse_head(cls, parser: Parser) -> dict[str, Attribute]:
        """The attributes that stand before the dictionary."""
        return {}

    def print_head(self, printer: Printer) -> str:
        return ""

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        attributes: dict[str, Any] = cls.parse_head(parser)
        if parser.accept("<"):
            attributes |= parser.attr_dict()
            parser.expect(">")
        attributes |= parser.attr_dict()
        ins, outs = parse_ins_outs(parser)
        attributes |= parser.attr_dict()
        required: dict[str, Any] = {
            field.name: attributes.get(field.name)
            for field in cls.declaration.attributes
            if field.arity == "one"
        }
        types = parser.optional_arrow_types()
        return cls(ins, outs, **required, attributes=attributes, result_types=types)

    def print(self, printer: Printer) -> str:
        hidden = "operandSegmentSizes", MEMOIZED_MAPS, "indexing_maps", "kind"
        elided = [name for name in hidden if name in self.inherent_names or name == MEMOIZED_MAPS]
        text = self.print_head(printer) + printer.attr_dict(self.attributes, elided)
        text += print_ins_outs(printer, self)
        return text + printer.optional_arrow_types(self.result_types)


class CustomMapsOp(NamedOp):
    """A named op that may be given other maps than its own."""

    indexing_maps: Sequence[AffineMap] | None = attr(Maps, default=None, kw_only=True)

    @property
    def default_maps(self) -> Sequence[AffineMap]:
        raise NotImplementedError

    @property
    def maps(self) -> Sequence[AffineMap]:
        return self.indexing_maps or self.default_maps

    def _complete(self) -> None:
        super()._complete()
        self.indexing_maps = self.maps

    @classmethod
    def parse_head(cls, parser: Parser) -> dict[str, Attribute]:
        if not parser.accept("indexing_maps"):
            return {}
        parser.expect("=")
        return {"indexing_maps": parser.attribute_of(ArrayAttr)}

    def print_head(self, printer: Printer) -> str:
        if tuple(self.maps) == tuple(self.default_maps):
            return ""
        return f" indexing_maps = [{', '.join(map(printer.attribute, self.maps))}]"


class Copy(NamedOp, name="linalg.copy"):
    """Copies each element, converting it to the output's type."""

    cast: str = attr(TypeFn, default="cast_signed", implied=True)

    def compute(self, *elements: Value) -> Value:
        return convert(elements[0], elements[1].type, self.cast)


class Fill(NamedOp, name="linalg.fill"):
    """Sets every element to a scalar."""

    def compute(self, *elements: Value) -> Value:
        return elements[0]

    def verify_operands(self) -> None:
        super().verify_operands()
        given, wanted = self.inputs[0].type, element_of(self.outputs[0])
        if given is not wanted:
            raise self.error(
                f"expected fill value type ('{given}') to match output element type ('{wanted}')"
            )


class FillRng2D(NamedOp, name="linalg.fill_rng_2d"):
    """Fills a matrix with pseudo-random numbers, given a minimum, a maximum and a seed."""

    arity = 3
    shows_maps = True

    @property
    def maps(self) -> Sequence[AffineMap]:
        return [*[AffineMap(2, 0, ())] * 3, AffineMap.identity(2)]

    def compute(self, *elements: Value) -> Value:
        low, high, seed, old = elements

        def number(value: int, type: Type) -> Value:
            return convert(arith.Constant(value, i64), type)

        def congruential_step(state: Value, position: Value) -> Value:
            mixed = apply("mul", apply("add", position, state), number(1103515245, i32))
            return apply("add", mixed, number(12345, i32))

        offset = number(2**31 - 1, f64)
        column, row = convert(Index(1), i32), convert(Index(0), i32)
        state = congruential_step(congruential_step(seed, row), column)
        unsigned = apply("add", offset, convert(state, f64))
        scale = apply("mul", apply("sub", high, low), arith.Constant(2.3283064e-10, f64))
        return convert(apply("add", apply("mul", unsigned, scale), low), old.type)


class Elementwise(CustomMapsOp, name="linalg.elementwise"):
    """Applies the function `kind` to elements; its maps may transpose and broadcast the inputs."""

    kind: str = attr(ElementwiseKind)

    @property
    def input_count(self) -> int:
        return arity(self.kind)

    @property
    def default_maps(self) -> Sequence[AffineMap]:
        return [AffineMap.identity(len(shape_of(self.outputs[0])))] * len(self.operands)

    @property
    def iterators(self) -> Sequence[str]:
        return ["parallel"] * len(shape_of(self.outputs[0]))

    def compute(self, *elements: Value) -> Value:
        return apply(self.kind, *elements[:-1])

    @classmethod
    def parse_head(cls, parser: Parser) -> dict[str, Attribute]:
        parser.expect("kind", "=")
        return {"kind": parser.attribute(), **super().parse_head(parser)}

    def print_head(self, printer: Printer) -> str:
        return f" kind={printer.attribute(self.attributes['kind'])}{super().print_head(printer)}"


class FunctionOp(NamedOp):
    """Applies one `function` to the elements of operands of one shape."""

    function: ClassVar[str]

    def compute(self, *elements: Value) -> Value:
        return apply(self.function, *elements[:-1])


_FUNCTIONS: Mapping[str, str] = {
    **{
        name: name
        for name in [*UNARY, "add", "sub", "mul", "div", "div_unsigned", "powf", "select"]
    },
    "max": "max_signed",
    "min": "min_signed",
}
for _name, _function in _FUNCTIONS.items():
    _summary = f"Applies `{_function}` to each element, with no broadcast and no conversion."
    declare_op(FunctionOp, f"linalg.{_name}", _summary, function=_function, arity=arity(_function))
