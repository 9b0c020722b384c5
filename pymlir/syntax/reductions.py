"""What each rule of mlir.lark builds."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from pymlir.ir import affine, attributes, locations, shaped, types
from pymlir.ir.affine import AffineExpr
from pymlir.ir.affine_map import AffineMap, IntegerSet
from pymlir.ir.attribute import Attribute, Type
from pymlir.ir.diagnostics import MLIRError, did_you_mean
from pymlir.ir.elements import DenseResourceAttr, Resource
from pymlir.ir.floats import FORMATS
from pymlir.ir.integers import read_integer
from pymlir.ir.locations import Location
from pymlir.ir.strings import unquote
from pymlir.syntax import literals
from pymlir.syntax.cursor import symbol_text
from pymlir.syntax.lalr import Token

if TYPE_CHECKING:
    from pymlir.syntax.attribute_parser import AttributeParser

Literal = Callable[[Type | None], Attribute]
"""A literal that waits for its type."""

_INTEGER_TYPE = re.compile(r"([su]?)i([0-9]{1,10})")
_SIZE = re.compile(r"(\[?)\s*([0-9]+|[?*])")


def _integer(text: str, bits: int = 63) -> int:
    if "." in text or not -(1 << bits) < (value := read_integer(text)) < 1 << bits:
        raise MLIRError(f"expected an integer of at most {bits} bits")
    return value


class Reductions:
    """One method for each alias in the grammar. It receives the rule's named parts."""

    def __init__(self, parser: AttributeParser) -> None:
        self.parser = parser
        self.affine_names: dict[str, AffineExpr] = {}
        self.affine_operand: Callable[[Token, bool], AffineExpr] | None = None
        self.resources: dict[str, Resource] = {}
        self.distincts: dict[int, attributes.DistinctAttr] = {}

    def group(self, *parts: Any) -> tuple[Any, ...]:
        return parts

    def absent(self) -> None:
        return None

    def empty(self) -> list[Any]:
        return []

    def first(self, item: Any) -> list[Any]:
        return [item]

    def append(self, items: list[Any], item: Any) -> list[Any]:
        items.append(item)
        return items

    # Types.

    def named_type(self, token: Token) -> Type:
        word = token[0]
        if match := _INTEGER_TYPE.fullmatch(word):
            return types.IntegerType(int(match[2]), match[1])
        if word in FORMATS:
            return types.FloatType(word)
        if word in ("index", "none"):
            return types.index if word == "index" else types.none
        if word in ("tensor", "memref", "vector", "dense", "sparse"):
            raise MLIRError(f"expected '<...>' after '{word}'")
        hint = did_you_mean(word, ["index", "i32", "i64", "memref", "tensor", "vector", *FORMATS])
        raise MLIRError(f"expected a type or attribute, but found '{word}'{hint}")

    def dialect_type(self, token: Token) -> Type:
        return self.parser._finish_dialect_type(token)

    def function_type(self, inputs: list[Type], results: list[Type]) -> Type:
        return types.FunctionType(tuple(inputs), tuple(results))

    def complex_type(self, element: Type) -> Type:
        return types.ComplexType(element)

    def tuple_type(self, members: list[Type]) -> Type:
        return types.TupleType(tuple(members))

    def shaped_type(self, start: Token, element: Type, extras: list[Attribute]) -> Type:
        kind, sizes = start[0][:6], _SIZE.findall(start[0])
        scalable = tuple([bool(bracket) for bracket, _ in sizes])
        unranked = "*" in start[0]
        if (unranked and (len(sizes) > 1 or kind == "vector")) or (
            any(scalable) and kind != "vector"
        ):
            raise MLIRError(f"invalid dimension list in {kind} type")
        shape: Any = tuple([None if size in "?*" else _integer(size) for _, size in sizes])
        if kind == "memref":
            layout: Any = None
            if extras and isinstance(extras[0], AffineMap | shaped.StridedLayout):
                layout = extras.pop(0)
            if len(extras) > 1 or (unranked and layout):
                raise MLIRError("a memref takes at most a layout, if ranked, and a memory space")
            space = extras[0] if extras else None
            if unranked:
                return shaped.UnrankedMemRefType(element, space)
            return shaped.MemRefType(shape, element, layout, space)
        if len(extras) > (kind == "tensor" and not unranked):
            raise MLIRError(f"unexpected attribute in {kind} type")
        if kind == "vector":
            return shaped.VectorType(shape, element, scalable)
        if unranked:
            return shaped.UnrankedTensorType(element)
        return shaped.TensorType(shape, element, extras[0] if extras else None)

    # Attributes.

    def positive(self, token: Token) -> str:
        return token[0]

    def negative(self, token: Token) -> str:
        return "-" + token[0]

    def static_size(self, text: str) -> int:
        return _integer(text)

    def bare_name(self, token: Token) -> str:
        return token[0]

    def quoted_name(self, token: Token) -> str:
        return unquote(token[0])

    def number_literal(self, text: str) -> Literal:
        return lambda type: literals.number_attribute(text, type)

    def string_literal(self, token: Token) -> Literal:
        return lambda type: attributes.StringAttr(unquote(token[0]), type or types.none)

    def elements_literal(self, token: Token) -> Literal:
        return lambda type: literals.elements_attribute(token[0], type)

    def resource_literal(self, name: str) -> Literal:
        def typed(type: Type | None) -> Attribute:
            if not isinstance(type, shaped.ShapedType):
                raise MLIRError("`dense_resource` expected a shaped type")
            return DenseResourceAttr(type, self.resources.setdefault(name, Resource(name)))

        return typed

    def untyped_literal(self, literal: Literal) -> Attribute:
        return literal(None)

    def typed_literal(self, literal: Literal, type: Type) -> Attribute:
        return literal(type)

    def dialect_attribute(self, token: Token) -> Attribute:
        return self.parser._finish_dialect_attribute(token, None)

    def boolean_attribute(self, text: str) -> Attribute:
        return attributes.TRUE if text == "true" else attributes.FALSE

    def unit(self) -> Attribute:
        return attributes.UNIT

    def array(self, elements: list[Attribute]) -> Attribute:
        return attributes.ArrayAttr(tuple(elements))

    def symbol_reference(self, path: list[Token]) -> Attribute:
        root, *nested = [symbol_text(text) for text, _ in path]
        return attributes.SymbolRefAttr(root, tuple(nested))

    def dense_array(self, element: Type, texts: Sequence[str] = ()) -> Attribute:
        if not isinstance(element, types.IntegerType | types.FloatType):
            raise MLIRError(f"expected integer or float type, got: '{element}'")
        if element.width % 8 and element.width != 1:
            raise MLIRError("element type bitwidth must be a multiple of 8")
        values = tuple([literals.raw_number(text, element) for text in texts])
        return attributes.DenseArrayAttr(element, values)

    def strided(self, strides: list[int | None], offset: int | None = 0) -> Attribute:
        return shaped.StridedLayout(tuple(strides), offset)

    def distinct(self, number: Token, value: Attribute = attributes.UNIT) -> Attribute:
        made = attributes.DistinctAttr(attributes.Identity(), value)
        found = self.distincts.setdefault(_integer(number[0], 64), made)
        if found.value is not value:
            raise MLIRError(
                f"referenced attribute does not match previous definition: {found.value}"
            )
        return found

    def dictionary(self, entries: list[tuple[Any, ...]]) -> Attribute:
        mapping: dict[str, Attribute] = {}
        for name, *value in entries:
            if name in mapping:
                raise MLIRError(f"duplicate key '{name}' in dictionary attribute")
            if not name:
                raise MLIRError("expected valid attribute name")
            mapping[name] = value[0] if value else attributes.UNIT
        return attributes.DictionaryAttr.of(mapping)

    # Locations.

    def unknown_location(self) -> Location:
        return locations.UNKNOWN

    def location_alias(self, token: Token) -> Location:
        return self.parser._finish_location_alias(token)

    def name_location(self, name: Token, child: Location = locations.UNKNOWN) -> Location:
        return locations.NameLoc(unquote(name[0]), child)

    def file_location(self, file: Token, *tokens: Token) -> Location:
        line, *rest = [_integer(text, 32) for text, _ in tokens]
        end = None if len(rest) < 2 else (line if len(rest) == 2 else rest[1], rest[-1])
        return locations.FileLoc(unquote(file[0]), line, rest[0] if rest else 0, end)

    def call_site_location(self, callee: Location, caller: Location) -> Location:
        return locations.CallSiteLoc(callee, caller)

    def fused_location(self, metadata: Attribute | None, parts: list[Location]) -> Location:
        return locations.fuse(parts, metadata)

    # Affine maps and integer sets.

    def affine_inputs(self, dims: list[Token], symbols: Sequence[Token] = ()) -> tuple[int, int]:
        self.affine_names = {}
        for names, kind in ((dims, affine.AffineDim), (symbols, affine.AffineSymbol)):
            for position, (name, at) in enumerate(names):
                if name in self.affine_names:
                    raise self.parser.error(f"redefinition of identifier '{name}'", at)
                self.affine_names[name] = kind(position)
        return len(dims), len(symbols)

    def affine_map(self, inputs: tuple[int, int], results: list[AffineExpr]) -> Attribute:
        self.affine_names = {}
        return AffineMap(*inputs, tuple(results))

    def affine_set(self, inputs: tuple[int, int], rows: list[tuple[AffineExpr, bool]]) -> Attribute:
        self.affine_names = {}
        constraints, is_equality = zip(*rows or [(affine.AffineConstant(0), True)], strict=True)
        return IntegerSet(*inputs, constraints, is_equality)

    def at_least(self, lhs: AffineExpr, rhs: AffineExpr) -> tuple[AffineExpr, bool]:
        return lhs - rhs, False

    def at_most(self, lhs: AffineExpr, rhs: AffineExpr) -> tuple[AffineExpr, bool]:
        return rhs - lhs, False

    def equal(self, lhs: AffineExpr, rhs: AffineExpr) -> tuple[AffineExpr, bool]:
        return lhs - rhs, True

    def add(self, lhs: AffineExpr, rhs: AffineExpr) -> AffineExpr:
        return lhs + rhs

    def subtract(self, lhs: AffineExpr, rhs: AffineExpr) -> AffineExpr:
        return lhs - rhs

    def negate(self, operand: AffineExpr) -> AffineExpr:
        return -operand

    def scale(self, lhs: AffineExpr, operator: Token, rhs: AffineExpr) -> AffineExpr:
        kind, at = operator
        if not rhs.is_symbolic and not (kind == "*" and lhs.is_symbolic):
            side = "one operand" if kind == "*" else "the right operand"
            message = f"non-affine expression: {side} of {kind} has to be constant or symbolic"
            raise self.parser.error(message, at)
        return affine.apply_operator(kind, lhs, rhs)

    def affine_identifier(self, token: Token) -> AffineExpr:
        if token[0] not in self.affine_names:
            raise MLIRError(f"use of undeclared identifier '{token[0]}'")
        return self.affine_names[token[0]]

    def affine_constant(self, token: Token) -> AffineExpr:
        return affine.AffineConstant(_integer(token[0]))

    def affine_value(self, token: Token, is_symbol: bool = False) -> AffineExpr:
        if self.affine_operand is None:
            raise MLIRError("unexpected ssa identifier")
        return self.affine_operand(token, is_symbol)

    def affine_symbol_value(self, _: Token, token: Token) -> AffineExpr:
        return self.affine_value(token, is_symbol=True)
