"""The structured ops whose bodies are written out: generic, map and reduce, and their kin."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

from pymlir.dialects.linalg.base import (
    StructuredOp,
    Yield,
    element_of,
    parse_ins_outs,
    print_ins_outs,
    shape_of,
)
from pymlir.ir import (
    AffineMap,
    ArrayAttr,
    DictionaryAttr,
    Folded,
    Operation,
    Region,
    StringAttr,
    TensorType,
    Value,
    at_end,
    insert,
)
from pymlir.ir.builder import current_site
from pymlir.ir.operation import UnregisteredOp
from pymlir.ods import (
    AllElementTypesMatch,
    AnyShaped,
    DenseI64ArrayAttr,
    Enum,
    EnumKind,
    SameVariadicOperandSize,
    StrAttr,
    array_of,
    attr,
    memref_of,
    operand,
    region,
    tensor_of,
    variadic,
    variadic_result,
)
from pymlir.syntax import Parser, Printer

IteratorType = EnumKind("linalg.iterator_type", Enum("parallel reduction"), "The kind of a loop.")
Maps = array_of(AffineMap)
_Iterators = array_of(IteratorType)
_Ranked = tensor_of() | memref_of()
# With no operands, the body follows the traits at once, and starts with a brace too.
_MORE_ATTRIBUTES = re.compile(r"\{\s*[\w.$]+\s*(?:[=,]|\}\s*(?:ins|outs)\b)")
_TRAITS = ("doc", "indexing_maps", "iterator_types", "library_call")


def fill_body(op: StructuredOp, compute: Callable[..., Sequence[Value]]) -> None:
    """Give `op` the body that yields `compute(*elements)`."""
    block = op.regions[0].add_block(map(element_of, op.operands))
    with at_end(block, op.site):
        Yield(compute(*block.arguments))


def _name_arguments(op: StructuredOp, written: str) -> Mapping[Value, str]:
    count = len(op.ins)
    return {each: "in" if each.number < count else written for each in op.regions[0].arguments}


class InsOutsOp(StructuredOp):
    """A structured op with a list of inputs and a list of outputs."""

    inputs: Sequence[Value] = variadic()
    outputs: Sequence[Value] = variadic(AnyShaped)
    result_tensors = variadic_result(TensorType)
    body = region()

    @property
    def outs(self) -> Sequence[Value]:
        return self.outputs


class Generic(InsOutsOp, name="linalg.generic"):
    """A structured op that spells out its maps, its iterators and its body."""

    indexing_maps: Sequence[AffineMap] = attr(Maps)
    iterator_types: Sequence[str] = attr(_Iterators)
    doc: str | None = attr(StrAttr, default=None)
    library_call: str | None = attr(StrAttr, default=None)

    @property
    def maps(self) -> Sequence[AffineMap]:
        return self.indexing_maps

    @property
    def iterators(self) -> Sequence[str]:
        return self.iterator_types

    def argument_names(self, region: Region) -> Mapping[Value, str]:
        return _name_arguments(self, "out")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        start = parser.position
        attributes: dict[str, Any] = dict(parser.attribute_of(DictionaryAttr).mapping)
        if _MORE_ATTRIBUTES.match(parser.text, parser.position):
            attributes |= parser.attr_dict()
        ins, outs = parse_ins_outs(parser)
        if parser.accept("attrs"):
            parser.expect("=")
            attributes |= parser.attr_dict()
        iterators = attributes.pop("iterator_types", None)
        if not isinstance(iterators, ArrayAttr):
            raise parser.error("expected 'iterator_types' array attribute", start)
        return cls(
            ins,
            outs,
            attributes.pop("indexing_maps", None),
            [each.value if isinstance(each, StringAttr) else each for each in iterators.elements],  # type: ignore[misc]
            attributes=attributes,
            regions=(parser.region(),),
            result_types=parser.optional_arrow_types(),
        )

    def print(self, printer: Printer) -> str:
        shown = {name: self.attributes[name] for name in _TRAITS if name in self.attributes}
        shown["iterator_types"] = ArrayAttr(tuple(map(StringAttr, self.iterator_types)))
        text = printer.attr_dict(shown) + print_ins_outs(printer, self)
        if others := printer.attr_dict(self.discardable_attributes):
            text += f" attrs = {others}"
        text += f" {printer.region(self.body)}"
        return text + printer.optional_arrow_types(self.result_types)


class _Applying(StructuredOp):
    """An op whose body, if it is one op on the elements, is written `{ name {attributes} }`."""

    def _short_operands(self) -> Sequence[Value]:
        """The operands of the op in such a body."""
        raise NotImplementedError

    def argument_names(self, region: Region) -> Mapping[Value, str]:
        return _name_arguments(self, "init")

    def _single_op(self) -> Operation | None:
        first, last = self.payload.ops[0], self.payload.terminator
        is_short = first.next_op is last and len(last.operands) == 1 and not first.regions
        is_short = is_short and first.results == last.operands and bool(first.operands)
        if isinstance(first, UnregisteredOp) and first.properties is not None:
            return None
        return first if is_short and first.operands == tuple(self._short_operands()) else None

    @classmethod
    def _parse_around(
        cls, parser: Parser, build: Callable[[list[Value], list[Value]], Self]
    ) -> Self:
        start, name = parser.position, None
        if parser.accept("{"):
            name, attributes = parser.keyword(), parser.attr_dict()
            parser.expect("}")
        op = build(*parse_ins_outs(parser))
        op.attributes = {**op.attributes, **parser.attr_dict()}
        if name is None:
            arguments = parser.delimited("(", parser.argument) if parser.peek("(") else []
            op.regions[0].take_blocks(parser.region(arguments))
            return op
        kind = parser._class_of(name, start, generic=True)
        if not op.operands:
            raise parser.error(f"cannot apply '{name}' to the elements here", start)

        def compute(*elements: Value) -> Sequence[Value]:
            operands, types = op._short_operands(), [elements[-1].type]
            inner = kind.create(operands, types, attributes, site=current_site())
            if isinstance(inner, UnregisteredOp):
                inner.name, inner.properties = name, None
            return insert(inner).results

        fill_body(op, compute)
        return op

    def _print_around(self, printer: Printer, middle: str) -> str:
        text = (
            print_ins_outs(printer, self) + middle + printer.attr_dict(self.discardable_attributes)
        )
        if inner := self._single_op():
            plain = inner.attributes.get("fastmath") is inner.default_attributes.get("fastmath")
            attributes = printer.attr_dict(inner.attributes, ["fastmath"] if plain else [])
            return f" {{ {inner.name}{attributes} }}{text}"
        outer = printer.newline
        printer.newline += "  "
        text += f"{printer.newline}({', '.join(map(printer.argument, self.payload.arguments))})"
        text += f" {printer.region(self.regions[0], arguments=False)}"
        printer.newline = outer
        return text


def _parse_list(parser: Parser, keyword: str) -> Any:
    parser.expect(keyword, "=")
    return DenseI64ArrayAttr.parse(parser)


def _print_list(keyword: str, values: Sequence[int]) -> str:
    return f" {keyword} = {list(values)} "


class Map(_Applying, name="linalg.map"):
    """Applies its body to the elements of inputs that have the shape of `init`."""

    inputs: Sequence[Value] = variadic(_Ranked)
    init: Value = operand(_Ranked)
    outputs = variadic_result()
    body = region(blocks=1)

    @property
    def maps(self) -> Sequence[AffineMap]:
        return [AffineMap.identity(len(shape_of(self.init)))] * len(self.operands)

    def result_names(self) -> Sequence[str]:
        return ["mapped"][: len(self.results)]

    def _short_operands(self) -> Sequence[Value]:
        return self.payload.arguments[:-1]

    def verify_operands(self) -> None:
        if len(set(map(shape_of, self.operands))) > 1:
            raise self.error("expected shape of input to match shape of output")

    def fold(self) -> Folded:
        return None

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        def build(ins: list[Value], outs: list[Value]) -> Any:
            return cls(ins, parser.require(outs[0] if len(outs) == 1 else None, "one output"))

        return cls._parse_around(parser, build)

    def print(self, printer: Printer) -> str:
        return self._print_around(printer, "")


def _without(rank: int, dropped: Sequence[int]) -> AffineMap:
    return AffineMap.projection(rank, [dim for dim in range(rank) if dim not in dropped])


def _verify_dropped(op: Operation, large: Value, small: Value, dims: Sequence[int]) -> None:
    shape = shape_of(large)
    if len(set(dims)) != len(dims) or not all(0 <= dim < len(shape) for dim in dims):
        raise op.error(f"expected distinct dimensions in the range [0, {len(shape) - 1}]")
    if tuple([size for dim, size in enumerate(shape) if dim not in dims]) != shape_of(small):
        raise op.error(
            f"expected '{small.type}' to be '{large.type}' without dimensions {list(dims)}"
        )


_Increasing = DenseI64ArrayAttr.where("in increasing order", lambda v: list(v) == sorted(set(v)))


class Reduce(_Applying, name="linalg.reduce"):
    """Folds `dimensions` of the inputs into the inits, with its body."""

    traits = [SameVariadicOperandSize]

    inputs: Sequence[Value] = variadic(_Ranked)
    inits: Sequence[Value] = variadic(_Ranked)
    dimensions: Sequence[int] = attr(_Increasing)
    outputs = variadic_result()
    body = region(blocks=1)

    @property
    def outs(self) -> Sequence[Value]:
        return self.inits

    @property
    def maps(self) -> Sequence[AffineMap]:
        rank, count = len(shape_of(self.inputs[0])), len(self.inputs)
        return [AffineMap.identity(rank)] * count + [_without(rank, self.dimensions)] * count

    def result_names(self) -> Sequence[str]:
        return ["reduced"][: len(self.results)]

    def _short_operands(self) -> Sequence[Value]:
        return self.payload.arguments[-1:] + self.payload.arguments[:-1]

    def verify_operands(self) -> None:
        if any(len(set(map(shape_of, group))) != 1 for group in (self.inputs, self.inits)):
            raise self.error("expects all inputs to have one shape, and all outputs another")
        _verify_dropped(self, self.inputs[0], self.inits[0], self.dimensions)

    def fold(self) -> Folded:
        return None

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        def build(ins: list[Value], outs: list[Value]) -> Any:
            if len(ins) != len(outs):
                raise parser.error("expected as many outputs as inputs")
            return cls(ins, outs, _parse_list(parser, "dimensions"))

        return cls._parse_around(parser, build)

    def print(self, printer: Printer) -> str:
        return self._print_around(printer, _print_list("dimensions", self.dimensions))


class _Moving(StructuredOp):
    """An op that copies `input` to `init`, as its one attribute says."""

    traits = [AllElementTypesMatch("input", "init")]

    input: Value = operand(_Ranked)
    init: Value = operand(_Ranked)
    outputs = variadic_result()
    body = region(blocks=1)

    if not TYPE_CHECKING:

        def __init__(self, *args, **keywords):
            super().__init__(*args, **keywords)
            fill_body(self, lambda element, _: [element])

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        start, (ins, outs) = parser.position, parse_ins_outs(parser)
        if (len(ins), len(outs)) != (1, 1):
            raise parser.error("expected one input and one output", start)
        dims = _parse_list(parser, cls.declaration.attributes[0].name)
        return cls(ins[0], outs[0], dims, attributes=parser.attr_dict())  # type: ignore[call-arg]

    def print(self, printer: Printer) -> str:
        name = self.declaration.attributes[0].name
        text = print_ins_outs(printer, self) + _print_list(name, getattr(self, name))
        return text + printer.attr_dict(self.discardable_attributes)


class Transpose(_Moving, name="linalg.transpose"):
    """Permutes dimensions: dimension `i` of `init` is `permutation[i]` of `input`."""

    permutation: Sequence[int] = attr(DenseI64ArrayAttr)

    @property
    def maps(self) -> Sequence[AffineMap]:
        rank = len(self.permutation)
        inverse = [self.permutation.index(dim) for dim in range(rank)]
        return [AffineMap.projection(rank, inverse), AffineMap.identity(rank)]

    def result_names(self) -> Sequence[str]:
        return ["transposed"][: len(self.results)]

    def verify_operands(self) -> None:
        shape = shape_of(self.input)
        if sorted(self.permutation) != list(range(len(shape))):
            raise self.error(f"expected a permutation of {len(shape)} dimensions")
        if tuple([shape[dim] for dim in self.permutation]) != shape_of(self.init):
            raise self.error("expected the shape of the output to be the input's, permuted")

    def fold(self) -> Folded:
        is_identity = list(self.permutation) == sorted(self.permutation)
        return self.input if is_identity and self.results else None


class Broadcast(_Moving, name="linalg.broadcast"):
    """Repeats `input` along the `dimensions` of `init` that it lacks."""

    dimensions: Sequence[int] = attr(DenseI64ArrayAttr)

    @property
    def maps(self) -> Sequence[AffineMap]:
        rank = len(shape_of(self.init))
        return [_without(rank, self.dimensions), AffineMap.identity(rank)]

    def result_names(self) -> Sequence[str]:
        return ["broadcasted"][: len(self.results)]

    def verify_operands(self) -> None:
        _verify_dropped(self, self.init, self.input, self.dimensions)

    def fold(self) -> Folded:
        return None
