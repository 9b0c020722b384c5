"""OpenCL C to pycparser's syntax tree: its keywords, attributes and located errors."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple, NoReturn

from pycparser import c_ast, c_lexer, c_parser

from pymlir.frontend.opencl.attributes import PACK, Attributes, Packing, merge, read_attributes
from pymlir.frontend.opencl.c_types import ACCESSES, NAMED_TYPES, OPAQUE_TYPES
from pymlir.frontend.opencl.tokens import PRAGMA, Position, Token, closing
from pymlir.ir import MLIRError

Node = Any
"""A node of pycparser's tree."""

ADDRESS_SPACES = ("global", "local", "constant", "private", "generic")
_C_KEYWORDS = """auto break case char const continue default do double else enum extern float for
    goto if inline int long register restrict return short signed sizeof static struct switch
    typedef union unsigned void volatile while _Bool _Alignof _Static_assert""".split()
# OpenCL's own keywords pass as C keywords of the same grammar, and keep their spelling.
_KEYWORDS = {word: (word.upper(), word) for word in _C_KEYWORDS} | {
    prefix + word + suffix: (kind, word)
    for kind, words, spellings in (
        ("CONST", [*ADDRESS_SPACES[:-1], *ACCESSES], [("", ""), ("__", "")]),
        ("CONST", ["generic"], [("__", "")]),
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
_UNSUPPORTED = {
    word: feature
    for feature, words in {
        "inline assembly is": "asm __asm __asm__",
        "pipes are": "reserve_id_t",
        "blocks are": "__block",
        "device-side enqueue is": "queue_t ndrange_t clk_event_t",
        "_Generic is": "_Generic",
        "typeof is": "__typeof __typeof__",
        "multisample images (cl_khr_gl_msaa_sharing) are": """image2d_msaa_t image2d_array_msaa_t
            image2d_msaa_depth_t image2d_array_msaa_depth_t""",
    }.items()
    for word in words.split()
}
_NESTING = {"LBRACE": 1, "LPAREN": 1, "LBRACKET": 1, "RBRACE": -1, "RPAREN": -1, "RBRACKET": -1}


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
        if feature:
            raise MLIRError(f"{feature} not supported", token.site)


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
        self._of_tagged_types: set[int] = set()
        self._specifier_ends: dict[int, int] = {}
        self._pack_limits: dict[int, int] = {}
        self._last_site = tokens[-1].site if tokens else None
        self._feed(tokens)
        super().__init__(lexer=partial(_Feed, self.fed))
        self._scope_stack = [dict.fromkeys([*NAMED_TYPES, *OPAQUE_TYPES], True), {}]

    def _feed(self, tokens: Sequence[Token]) -> None:
        at, packing = 0, Packing()
        while at < len(tokens):
            token, text = tokens[at], tokens[at].value
            at += 1
            if token.type == PRAGMA:
                packing.obey(token)
                continue
            if text in ("struct", "union") and packing.limit:
                self._pack_limits[len(self.fed)] = packing.limit
            if text in ("__attribute__", "__attribute"):
                end = closing(tokens, at)
                found = read_attributes(tokens[at + 2 : end - 1], parse_expressions)
                merge(self._attributes_before.setdefault(len(self.fed), {}), found)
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
        arguments = list(self._parse_argument_expression_list().exprs)
        if extra := self._peek():
            self._parse_error(f"before: {extra.value}", None)
        return arguments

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

    def _attach(self, node: Node, positions: Sequence[int]) -> None:
        for position in positions:
            if found := self._attributes_before.get(position):
                merge(self.attributes.setdefault(node, {}), found)

    def _tagged_type(self, parse: Callable[[], Node]) -> Node:
        """A struct, union or enum has the attributes after its keyword and after its braces."""
        start = self._mark()
        node = parse()
        positions = [start + 1, self._mark()][: 1 + (self.fed[self._mark() - 1].type == "RBRACE")]
        self._attach(node, positions)
        self._of_tagged_types.update(positions)
        if limit := self._pack_limits.get(start):
            self.attributes.setdefault(node, {})[PACK] = [c_ast.Constant("number", str(limit))]
        return node

    def _parse_struct_or_union_specifier(self) -> Node:
        return self._tagged_type(super()._parse_struct_or_union_specifier)

    def _parse_enum_specifier(self) -> Node:
        return self._tagged_type(super()._parse_enum_specifier)

    def _parse_declaration_specifiers(self, *arguments: Any, **options: Any) -> Any:
        start = self._mark()
        specifiers = super()._parse_declaration_specifiers(*arguments, **options)
        self._specifier_ends[start] = self._mark()
        return specifiers

    def _parse_specifier_qualifier_list(self) -> Any:
        start = self._mark()
        specifiers = super()._parse_specifier_qualifier_list()
        self._specifier_ends[start] = self._mark()
        return specifiers

    def _with_attributes(self, parse: Callable[[], Any]) -> Any:
        """Give each declarator its own attributes, and those among the shared specifiers."""
        start = self._mark()
        parsed = parse()
        if not self._attributes_before or parsed is None:
            return parsed
        end, is_list = self._mark(), isinstance(parsed, list)
        shared: list[int] = []
        depth, own = 0, [shared.copy()]
        for at in range(start, end + (not is_list)):
            if depth == 0 and at in self._attributes_before and at not in self._of_tagged_types:
                (shared if at <= self._specifier_ends.get(start, start) else own[-1]).append(at)
            kind = self.fed[at].type if at < end else ""
            depth += _NESTING.get(kind, 0)
            own += [[]] if depth == 0 and kind == "COMMA" else []
        for node, positions in zip(parsed if is_list else [parsed], own, strict=False):
            self._attach(node := getattr(node, "decl", node), shared + positions)
            while isinstance(inner := getattr(node, "type", None), c_ast.Node):
                if isinstance(node := inner, c_ast.TypeDecl):  # A vector's are the element's.
                    self._attach(node, shared + positions)
                    break
        return parsed

    def _parse_struct_declaration(self) -> Any:
        return self._with_attributes(super()._parse_struct_declaration)

    def _parse_declaration(self) -> Any:
        return self._with_attributes(super()._parse_declaration)

    def _parse_parameter_declaration(self) -> Any:
        return self._with_attributes(super()._parse_parameter_declaration)

    def _parse_type_name(self) -> Any:
        return self._with_attributes(super()._parse_type_name)

    def _parse_external_declaration(self) -> Any:
        self._peek(2)
        self._refuse_unknown_type(self._mark())
        return self._with_attributes(super()._parse_external_declaration)


def parse_expressions(tokens: Sequence[Token]) -> list[Node]:
    """Some expressions, with commas between them."""
    return _Parser(tokens).arguments()


def parse(tokens: Sequence[Token]) -> Tree:
    _refuse_unsupported(tokens)
    return _Parser(tokens).unit()
