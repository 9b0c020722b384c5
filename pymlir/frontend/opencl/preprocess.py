"""The preprocessor: pcpp, fed tokens that remember where they were written."""

from __future__ import annotations

import io
import math
import os
import re
from bisect import bisect_right
from collections.abc import Iterator
from copy import copy
from functools import cache
from pathlib import Path
from typing import Any, NoReturn

import pcpp

from pymlir.frontend.opencl import image_formats
from pymlir.frontend.opencl.conditions import Condition
from pymlir.frontend.opencl.options import Options
from pymlir.frontend.opencl.tokens import PRAGMA, Position, Token
from pymlir.ir import MLIRError, Source, emit

_MAX_INCLUDE_DEPTH = 64
_MAX_EXPANSIONS = 500_000
_SPLICE = re.compile(r"\\[ \t]*\r?\n")
_LONE_RETURN = re.compile(r"\r(?!\n)")
_OBEYED_PRAGMA = re.compile(r"#pragma (pack\b|.*contract)", re.IGNORECASE)
_TOKEN = re.compile(
    r"""(?P<CPP_WS>\n|(?:[ \t\r\f\v]+|//[^\n]*|/\*.*?\*/)+)
      | (?P<CPP_ID>[A-Za-z_][A-Za-z_0-9]*)
      | (?P<CPP_INTEGER>\.?[0-9](?:[eEpP][-+]|[A-Za-z_0-9.])*)
      | (?P<CPP_STRING>"(?:[^"\\\n]|\\.)*")
      | (?P<CPP_CHAR>'(?:[^'\\\n]|\\.)+')
      | <<=|>>=|->|\+\+|--|<<|>>|&&|\|\||\#\#|/\*|[-+*/%&|^<>=!]=|.""",
    re.VERBOSE | re.DOTALL,
)
_MATH_CONSTANTS = {
    "E": math.e, "LOG2E": math.log2(math.e), "LOG10E": math.log10(math.e), "LN2": math.log(2),
    "LN10": math.log(10), "PI": math.pi, "PI_2": math.pi / 2, "PI_4": math.pi / 4,
    "1_PI": 1 / math.pi, "2_PI": 2 / math.pi, "2_SQRTPI": 2 / math.sqrt(math.pi),
    "SQRT2": math.sqrt(2), "SQRT1_2": math.sqrt(0.5),
}  # fmt: skip


class _Lexer:
    """Takes the place of pcpp's lexer, which splits numbers such as `1.f` and `0x1p3`."""

    def __init__(self, stock: Any) -> None:
        self._stock = stock
        self._punctuators: dict[str, str] = {}
        self._pending: Iterator[Token] = iter(())

    def _punctuator(self, text: str) -> str:
        if text not in self._punctuators:
            self._stock.input(text)
            self._punctuators[text] = self._stock.token().type
        return self._punctuators[text]

    def scan(self, source: Source) -> Iterator[Token]:
        splices, removed = [], [0]
        for splice in _SPLICE.finditer(source.text):
            splices.append(splice.start() - removed[-1])
            removed.append(removed[-1] + len(splice[0]))
        for match in _TOKEN.finditer(_SPLICE.sub("", source.text)):
            text, kind = match[0], match.lastgroup
            offset = match.start() + removed[bisect_right(splices, match.start())]
            if text == "/*":
                raise MLIRError("unterminated comment", (source, offset))
            if kind == "CPP_WS" and text != "\n":
                text = " "
            line = source.line_and_column(offset)[0] if kind == "CPP_ID" else 0
            yield Token(kind or self._punctuator(text), text, (source, offset), line)

    def clone(self) -> _Lexer:
        return self

    def input(self, text: str) -> None:
        self._pending = self.scan(Source(text, "<built-in>"))

    def token(self) -> Token | None:
        return next(self._pending, None)


class _Preprocessor(pcpp.Preprocessor):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.lexer: Any = _Lexer(vars(self)["lexer"])
        self.macros: dict[str, Any] = {}
        self.rewrite_paths: list[tuple[str, str]] = []
        self.auto_pragma_once_enabled = self.expand_filemacro = False
        self.expansions = 0
        self.evaluator = Condition
        self.site: Position | None = None

    def read(self, source: Source) -> list[Token]:
        self.opened = source
        tokens: list[Token] = []
        for token in self.parsegen(""):
            if token.type == PRAGMA:
                tokens.pop()  # Its `#`.
            if token.type != "CPP_WS":
                tokens.append(token)
            if token.value == ")" and len(tokens) > 3 and tokens[-4].value == "_Pragma":
                tokens[-4:] = [Token(PRAGMA, tokens[-2].value.strip('"'), tokens[-4].site, 0)]
        return tokens

    def define_text(self, text: str) -> None:
        self.define(list(self.lexer.scan(Source(text, "<command line>"))))

    def group_lines(self, text: str, name: str) -> Iterator[list[Token]]:
        source = Source(_LONE_RETURN.sub("\n", self.opened.text), self.opened.name)
        line = []
        quoted = source.name.replace("\\", "\\\\").replace('"', '\\"')
        self.define_text(f'__FILE__ "{quoted}"')
        for token in self.lexer.scan(source):
            line.append(token)
            if token.value == "\n":
                yield line
                line = []
        yield [*line, Token("CPP_WS", "\n", (source, len(source.text)), 0)]

    def expand_macros(self, tokens: list[Token], expanding_from: list[str] | None = None) -> Any:
        self.expansions += 1
        if self.expansions > _MAX_EXPANSIONS:
            raise MLIRError(f"more than {_MAX_EXPANSIONS} macro expansions", tokens[0].site)
        return super().expand_macros(tokens, expanding_from or [])

    def on_error(self, file: object, line: int, message: str) -> NoReturn:
        if message.startswith("Could not evaluate"):
            message = "invalid expression in a conditional directive"
        site = file if isinstance(file, tuple) else self.site
        raise MLIRError(message[0].lower() + message[1:].rstrip(), site)

    def on_directive_handle(self, directive: Token, *rest: object) -> bool:
        self.site = directive.site
        return True

    def on_directive_unknown(
        self, directive: Token, tokens: list[Token], *rest: object
    ) -> bool | None:
        """None keeps the line's tokens, so that the parser sees where a pragma stands."""
        text = f"#{directive.value} {''.join(token.value for token in tokens)}".rstrip()
        if directive.value == "error":
            raise MLIRError(text, directive.site)
        if directive.value == "warning":
            emit("warning", text, directive.site)
        elif _OBEYED_PRAGMA.match(text):
            expanded = self.expand_macros([copy(token) for token in tokens])
            directive.type, directive.value = PRAGMA, "".join(token.value for token in expanded)
            for token in tokens:
                token.type = "CPP_WS"
            return None
        elif directive.value not in ("line", "pragma") and directive.type != "CPP_INTEGER":
            raise MLIRError(f"unknown directive '#{directive.value}'", directive.site)
        return True

    def on_file_open(self, is_system_include: bool, path: str) -> io.StringIO:
        if self.include_depth > _MAX_INCLUDE_DEPTH:
            raise MLIRError("#include is nested too deeply", self.site)
        if not os.path.isfile(path):
            raise FileNotFoundError(path)
        self.opened = Source.decode(Path(path).read_bytes(), path)
        return io.StringIO()

    def on_include_not_found(self, malformed: bool, system: bool, folder: str, name: str) -> None:
        cause = "malformed #include" if malformed else f"cannot find the header '{name}'"
        raise MLIRError(cause, self.site)


@cache
def _predefined(version: int) -> tuple[dict[str, Any], list[Token]]:
    """The macros and the declarations that a program starts with."""
    preprocessor = _Preprocessor()
    preprocessor.define_text(f"__OPENCL_C_VERSION__ {version}")
    text = Path(__file__).with_name("predefined.h").read_text()
    tokens = preprocessor.read(Source(text, "<built-in>"))
    for name, value in _MATH_CONSTANTS.items():
        for precision, suffix in (("", "L"), ("_F", "f"), ("_H", "h")):
            preprocessor.define_text(f"M_{name}{precision} {value!r}{suffix}")
    for name, code in image_formats.macros().items():
        preprocessor.define_text(f"{name} {code}")
    return preprocessor.macros, tokens


def preprocess(source: Source, options: Options) -> list[Token]:
    """The tokens of a program once directives are obeyed and macros expanded."""
    preprocessor, (macros, declarations) = _Preprocessor(), _predefined(options.version)
    preprocessor.macros = dict(macros)
    preprocessor.path = list(options.include_folders)
    preprocessor.temp_path = [os.path.dirname(source.name)]
    try:
        for macro in options.macros:
            preprocessor.define_text(macro)
        preprocessor.site = source, 0
        return declarations + preprocessor.read(source)
    except (IndexError, TypeError):  # pcpp takes a directive's operands for granted.
        raise MLIRError("malformed directive", preprocessor.site) from None
    except RecursionError:
        raise MLIRError("macros are nested too deeply", preprocessor.site) from None
