"""OpenCL C to pycparser's syntax tree: its keywords, attributes and located errors."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple, NoReturn

from pycparser import c_ast, c_lexer, c_parser

from pymlir.frontend.opencl.c_types import NAMED_TYPES
from pymlir.frontend.opencl.preprocess import Position, Token
from pymlir.ir import MLIRError

Node = Any
"""A node of pycparser's tree."""
Attributes = dict[str, list[Node]]
"""The arguments of each attribute, by its name without underscores."""

ADDRESS_SPACES = ("global", "local", "constant", "private")
_C_KEYWORDS = """auto break case char const continue default do double else enum extern float for
    goto if inline int long register restrict return short signed sizeof static struct switch
    typedef union unsigned void volatile while _Bool _Alignof _Static_assert""".split()
# OpenCL's own keywords pass as C keywords of the same grammar, and keep their spelling.
_KEYWORDS = {word: (word.upper(), word) for word in _C_KEYWORDS} | {
    prefix + word + suffix: (kind, word)
    for kind, words, spellings in (
        ("CONST", ADDRESS_SPACES, [("", ""), ("__", "")]),
        ("INLINE", ["kernel"], [("", ""), ("__", "")]),
        ("INLINE", ["inline"], [("__", ""), ("__", "__")]),
        ("CONST", ["restrict", "const", "volatile"], [("__", ""), ("__", "__")]),
        ("SIZEOF", ["vec_step"], [("", "")]),
        ("SIZEOF", ["alignof"], [("__", ""), ("__", "__")]),
    )
    for word in words
    for prefix, suffix in spellings
}
_PUNCTUATORS = {token.literal: token.tok_type for token in c_lexer._fixed_tokens}
_LITERALS = {"CPP_INTEGER": "FLOAT_CONST", "CPP_CHAR": "CHAR_CONST", "CPP_STRING": "STRING_LITERAL"}
_IMAGE_WORDS = """image1d_t image1d_array_t image1d_buffer_t image2d_t image2d_array_t image3d_t
    image2d_depth_t image2d_array_depth_t sampler_t read_only write_only read_write __read_only
    __write_only __read_write""".split()
_UNSUPPORTED = dict.fromkeys(_IMAGE_WORDS, "images and samplers are") | {
    "goto": "goto is", "asm": "inline assembly is", "__asm": "inline assembly is",
    "__asm__": "inline assembly is", "reserve_id_t": "pipes are", "__block": "blocks are",
    "queue_t": "device-side enqueue is", "ndrange_t": "device-side enqueue is",
    "__generic": "the generic address space is", "__typeof": "typeof is", "__typeof__": "typeof is",
}  # fmt: skip


class Tree(NamedTuple):
    declarations: list[Node]
    attributes: dict[Node, Attributes]


def site_of(node: Node) -> Position | None:
    return None if node.coord is None else (node.coord.file, node.coord.line)


def walk(root: Node) -> Iterator[Node]:
    pending = [root]
    while pending:
        node = pending.pop()
        yield node
        pending += node


def _refuse_unsupported(tokens: Sequence[Token]) -> None:
    for at, token in enumerate(tokens):
        feature = _UNSUPPORTED.get(token.value)
        if token.value == "pipe" and tokens[at + 1 :] and tokens[at + 1].type == "CPP_ID":
            feature = "pipes are"
        elif token.value == "^" and tokens[at - 1].value in ("(", "=", ",", "return"):
            feature = "blocks are"
        elif token.value.endswith(("read_only", "write_only")):
            if any(each.value == "pipe" for each in tokens[at + 1 : at + 2]):
                continue
        if feature:
            raise MLIRError(f"{feature} not supported", token.site)


def _closing(tokens: Sequence[Token], opening: int) -> int:
    """The position of the parenthesis that matches one."""
    depth = 0
    for at in range(opening, len(tokens)):
        depth += (tokens[at].value == "(") - (tokens[at].value == ")")
        if depth == 0 and at > opening:
            return at
        if depth <= 0:
            break
    raise MLIRError("expected a list in parentheses", tokens[opening - 1].site)


def _read_attributes(tokens: Sequence[Token]) -> Attributes:
    attributes: Attributes = {}
    at = 0
    while at < len(tokens):
        name, arguments = tokens[at].value.strip("_"), []
        at += 1
        if at < len(tokens) and tokens[at].value == "(":
            end = _closing(tokens, at)
            if name in ("aligned", "reqd_work_group_size", "ext_vector_type"):
                arguments = _Parser(tokens[at + 1 : end + 1]).arguments()
            at = end + 1
        attributes[name] = arguments
    return attributes


class _Feed:
    """Stands for pycparser's lexer. A token's file is its source, and its line its offset."""

    filename = None

    def __init__(self, tokens: Sequence[c_lexer.Token], **unused: object) -> None:
        self.token = partial(next, iter(tokens), None)


class _Parser(c_parser.CParser):  # type: ignore[misc]
    def __init__(self, tokens: Sequence[Token]) -> None:
        self.fed: list[c_lexer.Token] = []
        self.attributes: dict[Node, Attributes] = {}
        self._attributes_before: dict[int, Attributes] = {}
        self._last_site = tokens[-1].site if tokens else None
        self._feed(tokens)
        super().__init__(lexer=partial(_Feed, self.fed))
        self._scope_stack = [dict.fromkeys(NAMED_TYPES, True), {}]

    def _feed(self, tokens: Sequence[Token]) -> None:
        at = 0
        while at < len(tokens):
            token, text = tokens[at], tokens[at].value
            at += 1
            if text in ("__attribute__", "__attribute", "_Pragma"):
                end = _closing(tokens, at)
                found = _read_attributes(tokens[at + 2 : end - 1])
                self._attributes_before.setdefault(len(self.fed), {}).update(found)
                at = end + 1
                continue
            if token.type == "CPP_ID":
                kind, text = _KEYWORDS.get(text, ("ID", text))
            elif text == "." and [each.value for each in tokens[at : at + 2]] == [".", "."]:
                feature = "variadic functions" if tokens[at - 2].value in ",(" else "ranges"
                raise MLIRError(f"{feature} are not supported", token.site)
            elif not (kind := _LITERALS.get(token.type) or _PUNCTUATORS.get(text, "")):
                cause = "unterminated literal" if text in "\"'" else f"stray {text!r} in program"
                raise MLIRError(cause, token.site)
            source, offset = token.site
            self.fed.append(c_lexer.Token(kind, text, offset, 0, source))

    def unit(self) -> Tree:
        try:
            return Tree(self._parse_translation_unit(), self.attributes)
        except RecursionError:
            raise MLIRError("the program is nested too deeply", self._site(self._mark())) from None
        except (AssertionError, AttributeError, IndexError):  # pycparser, on odd declarators.
            self._parse_error("Invalid declaration", None)

    def arguments(self) -> list[Node]:
        return list(self._parse_argument_expression_list().exprs)

    def _site(self, position: int) -> Position | None:
        if position >= len(self.fed):
            return self._last_site
        return self.fed[position].filename, self.fed[position].lineno

    def _parse_error(self, message: str, coord: Any) -> NoReturn:
        site = self._site(self._mark())
        if isinstance(coord, c_parser.Coord):
            site = coord.file, coord.line
        if message == "At end of input" or self._peek() is None and coord is None:
            message = "unexpected end of file"
        message = message.replace("before: ", "syntax error before ")
        raise MLIRError(message[0].lower() + message[1:], site)

    def _refuse_unknown_type(self, position: int) -> None:
        """Two names in a row mean that the first was meant as a type."""
        for at in (position - 1, position):
            if [token.type for token in self.fed[max(at, 0) : at + 2]] == ["ID", "ID"]:
                raise MLIRError(f"unknown type name '{self.fed[at].value}'", self._site(at))

    def _expect(self, kind: str) -> Any:
        token = self._peek()
        if token is not None and token.type != kind:
            self._refuse_unknown_type(self._mark())
            wanted = next((f"'{k}'" for k, v in _PUNCTUATORS.items() if v == kind), kind.lower())
            wanted = "a name" if kind in ("ID", "TYPEID") else wanted
            self._parse_error(f"expected {wanted} before '{token.value}'", None)
        return self._advance()

    def _parse_constant(self) -> Node:
        token = self._advance()
        kind = "char" if token.type == "CHAR_CONST" else "number"
        return c_ast.Constant(kind, token.value, self._tok_coord(token))

    def _attach(self, nodes: Sequence[Node], positions: Sequence[int]) -> None:
        if self._attributes_before:
            for position in positions:
                for node in nodes:
                    if found := self._attributes_before.get(position):
                        self.attributes.setdefault(node, {}).update(found)

    def _parse_struct_or_union_specifier(self) -> Node:
        start = self._mark()
        record = super()._parse_struct_or_union_specifier()
        self._attach([record], [start + 1, self._mark()])
        return record

    def _with_attributes(self, parse: Any) -> Any:
        """Give declarations the attributes written among them, outside braces."""
        start = self._mark()
        declarations = parse()
        depth, outside = 0, []
        for at in range(start, self._mark()) if self._attributes_before else ():
            if depth == 0:
                outside.append(at)
            depth += (self.fed[at].type == "LBRACE") - (self.fed[at].type == "RBRACE")
        self._attach([getattr(each, "decl", each) for each in declarations or ()], outside)
        return declarations

    def _parse_struct_declaration(self) -> Any:
        return self._with_attributes(super()._parse_struct_declaration)

    def _parse_external_declaration(self) -> Any:
        self._peek(2)
        self._refuse_unknown_type(self._mark())
        return self._with_attributes(super()._parse_external_declaration)


def parse(tokens: Sequence[Token]) -> Tree:
    _refuse_unsupported(tokens)
    return _Parser(tokens).unit()
