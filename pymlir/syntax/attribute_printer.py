"""The text of types, attributes and locations."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from copy import copy
from typing import Any, Self, TypeVar

from pymlir.ir.affine import AffineExpr, expr_text
from pymlir.ir.attribute import Attribute, Interned, Type
from pymlir.ir.attributes import UNIT, FloatAttr, IntegerAttr, StringAttr, integer_text
from pymlir.ir.elements import ElementsAttr, Resource
from pymlir.ir.locations import Location
from pymlir.ir.nesting import descend
from pymlir.ir.strings import by_name, keyword_or_string, quote
from pymlir.ir.types import FunctionType, f64, i64
from pymlir.syntax.aliases import Aliases, mark

T = TypeVar("T")

_SCALARS = frozenset([IntegerAttr, FloatAttr])
"""They neither nest nor have aliases."""


class _Texts(dict[Attribute, str]):
    """Each attribute's text, made when first asked for."""

    def __init__(self, make: Callable[[Attribute], str]) -> None:
        self.make = make

    def __missing__(self, attribute: Attribute) -> str:
        text = self[attribute] = self.make(attribute)
        return text


class AttributePrinter:
    """What the `print` method of a dialect's type or attribute writes with. Methods give text."""

    attribute: Callable[[Attribute], str]
    """An attribute, or its alias."""
    type: Callable[[Type], str]

    def __init__(self, use_aliases: bool = True, most_elements: int | None = None) -> None:
        self._most_elements = most_elements
        self.aliases = Aliases()
        self.resources: dict[Resource, str] = {}
        self._resource_names: set[str] = set()
        self._distincts: dict[Attribute, int] = {}
        self._depth = 0
        self._borrows_aliases = False
        self._start(use_aliases)

    def _start(self, use_aliases: bool) -> None:
        self.use_aliases = use_aliases
        self.texts = _Texts(self._first_text)
        self.attribute = self.type = self.texts.__getitem__

    def _defining_no_aliases(self) -> Self:
        """A printer for the same file that uses an alias only if something else defines it."""
        inline = copy(self)
        inline._borrows_aliases = self.use_aliases
        inline._start(use_aliases=False)
        return inline

    def nested(self, function: Callable[..., T], *args: Any) -> T:
        """Call `function` as one more level of nesting. Any recursion over IR goes through here."""
        self._depth += 1
        try:
            return descend(self._depth, function, *args)
        finally:
            self._depth -= 1

    def _first_text(self, attribute: Attribute) -> str:
        if type(attribute) in _SCALARS:
            return attribute.text(self)
        if not self.use_aliases or attribute.alias() is None:
            return self._borrowed(attribute, self.nested(attribute.text, self))
        number = self.aliases.numbers[attribute] = len(self.aliases.numbers)
        self.aliases.definitions[number] = self.nested(attribute.text, self)
        return mark("a", number)

    def _borrowed(self, attribute: Attribute, text: str) -> str:
        borrows = self._borrows_aliases and attribute.alias() is not None
        return self.aliases.if_defined(attribute, text) if borrows else text

    def types(self, types: Iterable[Type]) -> str:
        """Types, with commas between."""
        return ", ".join(map(self.type, types))

    def result_types(self, types: Sequence[Type]) -> str:
        """What follows an arrow: one type bare, others in parentheses."""
        if len(types) == 1 and not isinstance(types[0], FunctionType):
            return self.type(types[0])
        return f"({self.types(types)})"

    def function_type(self, inputs: Iterable[Type], results: Sequence[Type]) -> str:
        return f"({self.types(inputs)}) -> {self.result_types(results)}"

    def optional_arrow_types(self, types: Sequence[Type]) -> str:
        """` -> types`, or nothing if there are none."""
        return f" -> {self.result_types(types)}" if types else ""

    def untyped(self, attribute: Attribute) -> str:
        """An attribute without its trailing type."""
        if isinstance(attribute, IntegerAttr):
            return integer_text(attribute.value, attribute.type)
        if isinstance(attribute, FloatAttr):
            return attribute.type.format.text(attribute.bits)
        if isinstance(attribute, StringAttr):
            return quote(attribute.value)
        if isinstance(attribute, ElementsAttr):
            if self._most_elements is not None and attribute.is_larger_than(self._most_elements):
                return "dense_resource<__elided__>"
            return attribute.body(self)
        return self.attribute(attribute)

    def element(self, attribute: Attribute) -> str:
        """An attribute without its type where that is the default, as in an array."""
        if isinstance(attribute, IntegerAttr | FloatAttr) and attribute.type in (i64, f64):
            text = self.untyped(attribute)
            if "x" not in text:
                return text
        return self.attribute(attribute)

    def stripped(self, attribute: Any) -> str:
        """A dialect's type or attribute without its name, unless it has an alias."""
        if self.use_aliases and attribute.alias() is not None:
            return self.attribute(attribute)
        return self.nested(attribute.print, self) or self.attribute(attribute)

    def dictionary(self, entries: Iterable[tuple[str, Attribute]]) -> str:
        texts = [
            keyword_or_string(name) + ("" if value is UNIT else f" = {self.attribute(value)}")
            for name, value in entries
        ]
        return f"{{{', '.join(texts)}}}"

    def attr_dict(self, attributes: Mapping[str, Attribute], elide: Collection[str] = ()) -> str:
        """` {name = value}`, sorted, or nothing if no attribute is left."""
        kept = [entry for entry in attributes.items() if entry[0] not in elide]
        return f" {self.dictionary(by_name(kept))}" if kept else ""

    def attr_dict_with_keyword(
        self, attributes: Mapping[str, Attribute], elide: Collection[str] = ()
    ) -> str:
        """` attributes {name = value}`, or nothing."""
        text = self.attr_dict(attributes, elide)
        return text and f" attributes{text}"

    def location(self, location: Location) -> str:
        """A location as it stands within `loc(...)`."""
        if self.use_aliases:
            return self.attribute(location)
        return self._borrowed(location, self.nested(location.body, self))

    def _distinct_number(self, attribute: Attribute) -> str:
        return mark("d", self._distincts.setdefault(attribute, len(self._distincts)))

    def _resource_name(self, resource: Resource) -> str:
        """The blob's name in this file; blobs from different files may have had the same."""
        if resource not in self.resources:
            name, suffix = resource.name, 0
            while name in self._resource_names:
                suffix += 1
                name = f"{resource.name}_{suffix}"
            self.resources[resource] = name
            self._resource_names.add(name)
        return self.resources[resource]


def inline_text(item: Interned) -> str:
    """The text of one attribute or affine expression, with no aliases."""
    if isinstance(item, AffineExpr):
        return expr_text(item)
    assert isinstance(item, Attribute)
    printer = AttributePrinter(use_aliases=False)
    return printer.aliases.resolve(printer.attribute(item))
