"""The assembly format language: its elements, its parser, and where it puts spaces."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple, TypeAlias


class Literal(NamedTuple):
    """`` `text` ``: a keyword, punctuation, a space, a line break, or nothing (to drop a space)."""

    text: str

    @property
    def is_spacing(self) -> bool:
        return self.text in ("", " ", "\\n")


class Variable(NamedTuple):
    """`$name`."""

    name: str
    sigil: str = "$"  # Keeps it unequal to the literal of the same text.


class Call(NamedTuple):
    """A directive, such as `attr-dict` or `type($x)`. For `custom<Name>(...)`, `custom` is Name."""

    name: str
    arguments: tuple[Element, ...] = ()
    custom: str = ""


class Group(NamedTuple):
    """`(present)?` or `(present):(absent)?`. The element marked `^` is the anchor."""

    present: tuple[Element, ...]
    absent: tuple[Element, ...]
    anchor: Element

    @property
    def first(self) -> Element:
        """The element by which the parser knows that the group is there."""
        return next(e for e in self.present if not (isinstance(e, Literal) and e.is_spacing))


class Clauses(NamedTuple):
    """`oilist(a | b)`: clauses that each start with a keyword, and may come in any order."""

    clauses: tuple[tuple[Element, ...], ...]


Element: TypeAlias = Literal | Variable | Call | Group | Clauses

_TOKEN = re.compile(r"`[^`]*`|\$\w+|custom<\w+>|[a-z][a-z-]*|\S")
_PLAIN = {
    "attr-dict", "attr-dict-with-keyword", "prop-dict", "operands", "results", "regions",
    "successors", "params",
}  # fmt: skip
_ARITY = {"type": 1, "qualified": 1, "ref": 1, "functional-type": 2, "struct": None}


class FormatError(TypeError):
    """A mistake in a declaration's format."""


class _Reader:
    def __init__(self, text: str) -> None:
        self.tokens = ["", *reversed(_TOKEN.findall(text))]
        self.anchors: list[Element] = []

    def accept(self, token: str) -> bool:
        return self.tokens[-1] == token and bool(self.tokens.pop())

    def expect(self, token: str) -> None:
        if not self.accept(token):
            raise FormatError(f"expected '{token}' before '{self.tokens[-1] or 'the end'}'")

    def sequence(self) -> tuple[Element, ...]:
        elements = []
        while self.tokens[-1] not in ("", ")", "|", ","):
            elements.append(self.element())
            if self.accept("^"):
                self.anchors.append(elements[-1])
        return tuple(elements)

    def sequences(self, separator: str) -> tuple[tuple[Element, ...], ...]:
        self.expect("(")
        found = [self.sequence()]
        while self.accept(separator):
            found.append(self.sequence())
        self.expect(")")
        return tuple(found)

    def element(self) -> Element:
        token = self.tokens.pop()
        if token[0] == "`" and len(token) > 1:
            return Literal(token[1:-1])
        if token[0] == "$" and len(token) > 1:
            return Variable(token[1:])
        if token == "(":
            return self.group()
        if token in _PLAIN:
            return Call(token)
        if token == "oilist":
            clauses = self.sequences("|")
            if not all(clause and isinstance(clause[0], Literal) for clause in clauses):
                raise FormatError("each clause of an oilist must start with a literal")
            return Clauses(clauses)
        if token not in _ARITY and not token.startswith("custom<"):
            raise FormatError(f"unexpected '{token}'")
        arguments = tuple([element for each in self.sequences(",") for element in each])
        if token not in _ARITY:
            return Call("custom", arguments, token[7:-1])
        if _ARITY[token] not in (None, len(arguments)):
            raise FormatError(f"'{token}' takes {_ARITY[token]} arguments")
        return Call(token, arguments)

    def group(self) -> Group:
        outer, self.anchors = self.anchors, []
        present = self.sequence()
        self.expect(")")
        absent = self.sequences("|")[0] if self.accept(":") else ()
        self.expect("?")
        anchors, self.anchors = self.anchors, outer
        if len(anchors) != 1:
            raise FormatError("an optional group needs one anchor, marked '^'")
        return Group(present, absent, anchors[0])


def parse_format(text: str) -> tuple[Element, ...]:
    reader = _Reader(text)
    elements = reader.sequence()
    if reader.tokens[-1] or reader.anchors:
        raise FormatError(f"unexpected '{reader.tokens[-1] or '^'}'")
    return elements


def walk(elements: Iterable[Element]) -> Iterator[Element]:
    """Each element, and all inside it."""
    for element in elements:
        yield element
        if isinstance(element, Call):
            yield from walk(element.arguments)
        elif isinstance(element, Group):
            yield from walk(element.present + element.absent)
        elif isinstance(element, Clauses):
            for clause in element.clauses:
                yield from walk(clause)


class Spacing:
    """Decides the spaces from the format alone, reading it from left to right, as upstream does."""

    def __init__(self) -> None:
        self.wants_space = True
        self.after_punctuation = False

    def literal(self, text: str) -> str:
        """The text to print for a literal other than a line break."""
        if text in ("", " "):
            self.wants_space, self.after_punctuation = False, not text
            return text
        hugging = ">)}]," if self.after_punctuation else "<>(){}[],"
        space = self.wants_space and not (len(text) == 1 and text in hugging)
        self.wants_space = text not in ("<", "(", "{", "[")
        self.after_punctuation = not (text[0].isalpha() or text[0] == "_")
        return f" {text}" if space else text

    def variable(self) -> str:
        """The space, if any, before something that is not a literal."""
        space = self.wants_space or not self.after_punctuation
        self.wants_space, self.after_punctuation = True, False
        return " " if space else ""
