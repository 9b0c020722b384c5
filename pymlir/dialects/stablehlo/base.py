"""The dialect itself, and the checks and syntax that its ops share."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from pymlir.dialects._views import Shape, sizes_agree
from pymlir.ir import (
    ComplexType,
    FloatType,
    IndexType,
    IntegerType,
    OpaqueType,
    Region,
    TensorType,
    TupleType,
    Type,
    Value,
    i1,
)
from pymlir.ods import (
    Dialect,
    Directive,
    Op,
    OpValue,
    Pure,
    ReturnLike,
    TypeDef,
    operand,
    result,
    tensor_of,
    variadic,
)
from pymlir.syntax import Parser, Printer

dialect = Dialect(
    "stablehlo", "The tensor programs that JAX and TensorFlow export.", is_lane_wise=True
)

SIGNATURE = "attr-dict `:` functional-type(operands, results)"

# A quantized type is opaque here.
Tensor = tensor_of(IntegerType, FloatType, ComplexType, OpaqueType)
Scalar = tensor_of(IntegerType, FloatType, ComplexType, OpaqueType, ranks=[0])
Floats = tensor_of(FloatType, OpaqueType)
Inexact = tensor_of(FloatType, ComplexType, OpaqueType)
Integers = tensor_of(IntegerType)
IntegerScalar = tensor_of(IntegerType, ranks=[0])
Booleans = tensor_of(i1)
Sizes = tensor_of(IntegerType, IndexType, ranks=[1])


class TokenType(TypeDef, name="stablehlo.token"):
    """Orders ops that have side effects."""


def shape_of(value: Value) -> list[int | None]:
    assert isinstance(value.type, TensorType)
    return list(value.type.shape)


def element_of(value: Value) -> Type:
    assert isinstance(value.type, TensorType)
    return value.type.element


def compatible(first: Type, second: Type) -> bool:
    """Whether two types are equal but for sizes that one of them leaves dynamic."""
    if isinstance(first, TensorType) and isinstance(second, TensorType):
        is_opaque = isinstance(first.element, OpaqueType) and isinstance(second.element, OpaqueType)
        is_same = is_opaque or first.element is second.element
        return is_same and first.rank == second.rank and sizes_agree(first.shape, second.shape)
    if isinstance(first, TupleType) and isinstance(second, TupleType):
        return all_compatible(first.types, second.types)
    return first is second


def all_compatible(first: Sequence[Type], second: Sequence[Type]) -> bool:
    return len(first) == len(second) and all(map(compatible, first, second))


def _listed(types: Sequence[Type]) -> str:
    return f"({', '.join(map(str, types))})"


class HloOp(Op):
    """An op with helpers for the constraints of StableHLO's specification."""

    def require(self, condition: object, what: str) -> None:
        if not condition:
            raise self.error(f"requires {what}")

    def require_dims(self, dims: Sequence[int], rank: int, what: str) -> None:
        is_valid = len(set(dims)) == len(dims) and all(0 <= dim < rank for dim in dims)
        self.require(is_valid, f"{what} to be distinct and in [0, {rank}), not {list(dims)}")

    def require_count(self, count: int, **lists: Sequence[Any] | None) -> None:
        for name, entries in lists.items():
            self.require(entries is None or len(entries) == count, f"{count} entries in {name}")

    def require_types(self, found: Sequence[Type], wanted: Sequence[Type], what: str) -> None:
        if not all_compatible(found, wanted):
            raise self.error(f"requires {what} {_listed(wanted)}, not {_listed(found)}")

    def require_result(self, shape: Shape, element: Type | None = None) -> None:
        """Each result has this shape, and the element type of its operand unless one is given."""
        self.require(all(size is None or size >= 0 for size in shape), "no negative size")
        elements = [element] if element else map(element_of, self.operands[: len(self.results)])
        wanted = [TensorType(tuple(shape), each) for each in elements]
        self.require_types(self.result_types, wanted, "the result types")

    def common_shape(self, *shapes: Shape) -> list[int | None]:
        """What shapes that must be equal tell together."""
        self.require(len(set(map(len, shapes))) == 1, "operands and results of matching ranks")
        known = [set(sizes) - {None} for sizes in zip(*shapes, strict=True)]
        shown = " and ".join(dict.fromkeys(str(list(each)).replace("None", "?") for each in shapes))
        self.require(all(len(sizes) < 2 for sizes in known), f"matching shapes, not {shown}")
        return [next(iter(sizes), None) for sizes in known]

    def require_region(self, body: Region, inputs: Sequence[Type], outputs: Sequence[Type]) -> None:
        end = body.entry.last_op
        if not isinstance(end, Return):
            raise self.error("requires its regions to end in 'stablehlo.return'")
        self.require_types(body.entry.argument_types, inputs, "region arguments")
        self.require_types(end.operand_types, outputs, "its region to return")


class TensorOp(HloOp, OpValue):
    """A pure op that makes one tensor."""

    traits = [Pure]

    output = result(Tensor)


class UnaryOp(TensorOp):
    """A pure op that makes one tensor, mainly from another."""

    input: Value = operand(Tensor)


class Return(Op, name="stablehlo.return"):
    """Ends a region, with its results."""

    traits = [Pure, ReturnLike]
    format = "$values attr-dict (`:` type($values)^)?"

    values: Sequence[Value] = variadic(default=())


def same_types(count: int) -> Directive:
    """`type` where `count` operands and the result all have it; else a function type."""

    def parse(parser: Parser) -> tuple[Type, ...]:
        return parse_signature(parser, count) or (parser.type(),) * (count + 1)

    def show(printer: Printer, *types: Type) -> str:
        return printer.type(types[0]) if len(set(types)) == 1 else print_signature(printer, types)

    return Directive(parse, show)


def parse_signature(parser: Parser, count: int) -> tuple[Type, ...] | None:
    """The types of `count` operands and of one result, if a function type is next."""
    if not parser.peek("("):
        return None
    start, signature = parser.position, parser.function_type()
    if (len(signature.inputs), len(signature.results)) != (count, 1):
        raise parser.error(f"expected the types of {count} operands and one result", start)
    return *signature.inputs, *signature.results


def print_signature(printer: Printer, types: Sequence[Type]) -> str:
    return printer.function_type(types[:-1], types[-1:])


def parse_typed(kind: Any, parser: Parser, refs: Sequence[Any], **fields: Any) -> Any:
    """Read `attr-dict : function-type`, and make the op with these attribute fields."""
    attributes = parser.attr_dict()
    parser.expect(":")
    signature = parser.function_type()
    for name, value in fields.items():
        field = kind.declaration.fields[name]
        if value is not None:
            attributes[field.ir_name] = field.stored(value)
    return kind.create(parser.resolve_all(refs, signature.inputs), signature.results, attributes)


def print_typed(op: Op, printer: Printer, *shown: str) -> str:
    """The inverse of `parse_typed`, for an op whose attributes `shown` are printed already."""
    attributes = printer.attr_dict(op.attributes, shown)
    return f"{attributes} : {printer.function_type(op.operand_types, op.result_types)}"
