"""Reads types, attributes and locations: through the grammar, or from memory of the same text."""

from __future__ import annotations

import builtins
import re
from collections.abc import Callable
from functools import cached_property
from typing import Any, TypeVar

from pymlir.ir.attribute import Attribute, Type
from pymlir.ir.attributes import FloatAttr, OpaqueAttr
from pymlir.ir.diagnostics import MALFORMED, MLIRError, did_you_mean, malformed
from pymlir.ir.locations import Location
from pymlir.ir.nesting import MAX_DEPTH, descend
from pymlir.ir.registry import Context, Dialect
from pymlir.ir.source import Source
from pymlir.ir.types import FunctionType, OpaqueType, f64, none
from pymlir.syntax import lalr, literals
from pymlir.syntax.cursor import SPACE, Cursor, token
from pymlir.syntax.lalr import Token
from pymlir.syntax.reductions import Reductions
from pymlir.syntax.tables import TABLES

T = TypeVar("T")
A = TypeVar("A", bound=Attribute)

# These only guess where a text ends, to look it up. The grammar decides what goes into the memo.
_ANGLES = r"<(?:[^<>\n]++|<(?:[^<>\n]++|<[^<>\n]*+>)*+>)*+>"
_SIMPLE = rf"[!\w][\w.$]*+(?:{_ANGLES})?+"
_TYPE_GUESS = re.compile(rf"((?:\([^()\n]*+\) -> )?(?:\([^()\n]*+\)|{_SIMPLE})){SPACE}(?![-<])")
_INNER_TYPE_GUESS = token(rf"\w++{_ANGLES}")
_LONGEST_REMEMBERED = 300
_DICTIONARY_GUESS = token(r"\{[^{}\n]*+\}")

_TYPE_START = re.compile(
    r"[(!]|(?:[su]?i[0-9]+|index|none|bf16|tf32|f[0-9]+(?:E\w+)?|complex|tuple|tensor|memref|vector)"
    r"(?![\w$.])"
)
_ATTRIBUTE_START = re.compile(
    r'[\[{@#"0-9]|-(?!>)|(?:true|false|unit|loc|dense|dense_resource|sparse|array|strided|distinct'
    r"|affine_map|affine_set)(?![\w$.])"
)
_LITERAL_START = re.compile(r'[-"0-9]|dense|sparse')
_NUMBER = token(rf"-?(?:{TABLES.patterns['NUMBER']})")
_ATTRIBUTE_ID = token(TABLES.patterns["ATTRIBUTE_ID"])
_DIMENSION = token(r"(?:[0-9]+|\?)\s*x")
_OPAQUE_PIECE = rf'{TABLES.patterns["STRING"]}|[#!][\w$.]+(?!<)\b|->|>=|[][<>(){{}}"\0]'
_PARTNERS = {"<": ">", "(": ")", "[": "]", "{": "}"}


class AttributeParser(Cursor):
    """What the `parse` method of a dialect's type or attribute reads with."""

    def __init__(self, source: Source, context: Context) -> None:
        super().__init__(source)
        self.context = context
        self.aliases: dict[str, Attribute] = {}
        self._reductions = Reductions(self)
        self._memo: dict[str, Any] = {}
        self._depth = 0
        self._is_ahead = False
        self._aliases_ahead: dict[str, Attribute | None] = {}

    def _read(self, rule: str) -> Any:
        return lalr.read(rule, self, self._reductions)

    def _recall(self, rule: str, guess: re.Pattern[str]) -> Any:
        match = guess.match(self.text, self.position)
        if match is None:
            return self._read(rule)
        if (found := self._memo.get(match[1])) is not None:
            self.position = match.end()
            return found
        found = self._read(rule)
        if self.position == match.end():
            self._memo[match[1]] = found
        return found

    def _remembered_type(self) -> Type | None:
        """Read a type inside another, if its text has been read before."""
        match = _INNER_TYPE_GUESS.match(self.text, self.position)
        found: Type | None = None
        if match is not None and (found := self._memo.get(match[1])) is not None:
            self.position = match.end()
        return found

    def _remember_type(self, start: int, end: int, type: Type) -> None:
        if end - start < _LONGEST_REMEMBERED:
            self._memo[self.text[start:end]] = type

    def _whole(self, read: Callable[[], T]) -> T:
        """What `read` gives, which must be all of the text."""
        found = read()
        if not self.at_end:
            raise self.error(f"unexpected text after the {read.__name__}")
        return found

    def nested(self, function: Callable[..., T], *args: Any) -> T:
        """Call `function` as one more level of nesting. All recursion over text must do so."""
        self._depth += 1
        try:
            if self._depth > MAX_DEPTH:
                raise self.error(f"nesting is limited to {MAX_DEPTH} levels")
            return descend(self._depth, function, *args)
        finally:
            self._depth -= 1

    # Types.

    def type(self) -> Type:
        found: Type = self._recall("start_type", _TYPE_GUESS)
        return found

    @property
    def at_type(self) -> bool:
        return _TYPE_START.match(self.text, self.position) is not None

    def optional_type(self) -> Type | None:
        return self.type() if self.at_type else None

    def type_of(self, kind: builtins.type[A]) -> A:
        """A type that must be a `kind`."""
        return self._checked(self.position, self.type(), kind)

    def types(self) -> list[Type]:
        """One or more types, with commas between."""
        return self.separated(self.type)

    def colon_type(self) -> Type:
        self.expect(":")
        return self.type()

    def function_type(self) -> FunctionType:
        return self.type_of(FunctionType)

    def optional_arrow_types(self) -> list[Type]:
        """`-> type`, `-> (types)`, or nothing."""
        if not self.accept("->"):
            return []
        return self.delimited("(", self.type) if self.peek("(") else [self.type()]

    def dimensions(self) -> list[int | None]:
        """Sizes that each end in an x, as in `4x?x`."""
        sizes: list[int | None] = []
        while (text := self.scan(_DIMENSION)) is not None:
            if len(text) > 19:
                raise self.error("invalid dimension")
            sizes.append(None if text[0] == "?" else int(text[:-1]))
        return sizes

    # Attributes.

    def attribute(self, type: Type | None = None) -> Attribute:
        """Any attribute. Given its `type`, a literal is not followed by one."""
        start = self.position
        if type is not None and (name := self.scan(_ATTRIBUTE_ID)) is not None:
            return self._finish_dialect_attribute((name, start), type)
        found: Attribute
        try:
            if (number := self.scan(_NUMBER)) is not None:
                given = type or (self.type() if self.accept(":") else None)
                found = literals.number_attribute(number, given)
            elif type is not None and _LITERAL_START.match(self.text, start):
                found = self._read("start_literal")(type)
            else:
                found = self._read("start_attribute")
        except MLIRError as error:
            raise error.at((self.source, start)) from None
        return found

    @property
    def at_attribute(self) -> bool:
        return self.at_type or _ATTRIBUTE_START.match(self.text, self.position) is not None

    def optional_attribute(self, type: Type | None = None) -> Attribute | None:
        return self.attribute(type) if self.at_attribute else None

    def attribute_of(self, kind: builtins.type[A], type: Type | None = None) -> A:
        """An attribute that must be a `kind`."""
        return self._checked(self.position, self.attribute(type), kind)

    def _checked(self, start: int, found: Attribute, kind: builtins.type[A]) -> A:
        if not isinstance(found, kind):
            raise self.error(f"expected {kind.__name__}, but found '{found}'", start)
        return found

    def stripped(self, kind: builtins.type[A]) -> A:
        """A dialect's type or attribute, in full or with its name left out."""
        if self.peek("!" if issubclass(kind, Type) else "#"):
            return self.attribute_of(kind)
        found: A = self._parameters(kind, self.position)
        return found

    def real(self) -> float:
        """A float literal, with no type."""
        return self.attribute_of(FloatAttr, f64).value

    def attr_dict(self) -> dict[str, Attribute]:
        """A dictionary, if one is next."""
        if not self.peek("{"):
            return {}
        return dict(self._recall("start_dictionary", _DICTIONARY_GUESS).entries)

    def attr_dict_with_keyword(self) -> dict[str, Attribute]:
        """`attributes {...}`, if that is next."""
        if not self.accept("attributes"):
            return {}
        if not self.peek("{"):
            raise self.expected("'{' in attribute dictionary")
        return self.attr_dict()

    def optional_location(self) -> Location | None:
        found: Location | None = self._read("start_location") if self.peek("loc") else None
        return found

    # What follows a `#name` or `!name` token.

    def _finish_dialect_type(self, name: Token) -> Type:
        found = self._finish(name)
        assert isinstance(found, Type)
        return found

    def _finish_dialect_attribute(self, name: Token, type: Type | None) -> Attribute:
        found = self._finish(name)
        if isinstance(found, OpaqueAttr) and (
            "." in name[0] or self.text.startswith("<", name[1] + len(name[0]))
        ):
            type = type or (self.type() if self.accept(":") else none)
            return OpaqueAttr(found.dialect, found.body, type)
        return found

    def _finish_location_alias(self, name: Token) -> Location:
        """A location's alias may be defined further down, so it is read there when needed."""
        text, at = name
        if text in self.aliases or text not in self._alias_offsets:
            return self._checked(at, self._finish(name), Location)
        return self._checked(at, self._read_ahead(text, at), Location)

    def _read_ahead(self, text: str, at: int) -> Attribute:
        if text not in self._aliases_ahead:
            self._aliases_ahead[text] = None
            resume = self.position
            self.move_to(self._alias_offsets[text])
            was_ahead, self._is_ahead = self._is_ahead, True
            self._aliases_ahead[text] = self.nested(self.attribute)
            self._is_ahead = was_ahead
            self.position = resume
        if (found := self._aliases_ahead[text]) is None:
            raise self.error(f"alias '{text}' refers to itself", at)
        return found

    @cached_property
    def _alias_offsets(self) -> dict[str, int]:
        pattern = rf"{TABLES.patterns['STRING']}|//.*|({TABLES.patterns['ATTRIBUTE_ID']})\s*="
        return {match[1]: match.end() for match in re.finditer(pattern, self.text) if match[1]}

    def _finish(self, name: Token) -> Attribute:
        text, start = name
        sigil, (dialect_name, dot, mnemonic) = text[0], text[1:].partition(".")
        end = start + len(text)
        has_body = self.text.startswith("<", end)
        if not dot and not has_body:
            if text not in self.aliases and self._is_ahead and text in self._alias_offsets:
                return self._read_ahead(text, start)
            if text not in self.aliases:
                hint = did_you_mean(text, self.aliases)
                raise self.error(f"undefined symbol alias id '{text[1:]}'{hint}", start)
            return self.aliases[text]
        dialect = self.context.dialect(dialect_name)
        what = "type" if sigil == "!" else "attribute"
        if dialect is None or self._is_undeclared(dialect, sigil, mnemonic):
            try:
                self.context._check_unregistered(f"{what} '{text}'", dialect_name)
            except MLIRError as error:
                raise error.at((self.source, start)) from None
            body = self.opaque_body() if has_body else ""
            body = mnemonic + body if dot else body[1:-1]
            return (OpaqueType if sigil == "!" else OpaqueAttr)(dialect_name, body)
        if not dot:
            self.expect("<")
            mnemonic = self.keyword()
        known = dialect.types if sigil == "!" else dialect.attributes
        if mnemonic not in known:
            hint = did_you_mean(mnemonic, known)
            raise self.error(
                f"unknown {what} '{mnemonic}' in dialect '{dialect_name}'{hint}", start
            )
        found: Attribute = self._parameters(known[mnemonic], start)
        if not dot:
            self.expect(">")
        return found

    def _is_undeclared(self, dialect: Dialect, sigil: str, mnemonic: str) -> bool:
        """Whether this is an attribute that its dialect lets pass as text."""
        if not (dialect.allows_unknown_attributes and self.context.allow_unregistered):
            return False
        start = self.position
        if not mnemonic and self.accept("<"):
            mnemonic = self.optional_keyword() or ""
        self.position = start
        return sigil == "#" and mnemonic not in dialect.attributes

    def _parameters(self, kind: Any, start: int) -> Any:
        try:
            return self.nested(kind.parse, self)
        except MLIRError as error:
            raise error.at((self.source, start)) from None
        except MALFORMED as cause:
            raise malformed(f"'{kind.full_name}'", cause, (self.source, start)) from cause

    def opaque_body(self) -> str:
        """Balanced text from the `<` at the cursor. Aliases in it are spelt out, to last."""
        copied, pieces = self.position, []
        open_marks: list[str] = []
        for match in re.compile(_OPAQUE_PIECE).finditer(self.text, self.position):
            piece = match[0]
            if piece in self.aliases:
                pieces += [self.text[copied : match.start()], str(self.aliases[piece])]
                copied = match.end()
            elif piece in _PARTNERS:
                open_marks.append(_PARTNERS[piece])
            elif len(piece) == 1 or (piece == ">=" and open_marks[-1] == ">"):
                if piece[0] != open_marks.pop():
                    raise self.error(f"unbalanced {piece!r} in dialect text", match.start())
                if not open_marks:
                    self.move_to(match.start() + 1)
                    return "".join([*pieces, self.text[copied : match.start() + 1]])
        raise self.error("unbalanced '<' in dialect text")
