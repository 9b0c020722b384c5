"""`printf`: OpenCL's format becomes a C format for `gpu.printf`, with vectors spelt out."""

from __future__ import annotations

import re
from collections.abc import Sequence

from pymlir.dialects import arith, gpu, scf
from pymlir.frontend.opencl.builtins.call import Call
from pymlir.frontend.opencl.c_types import CHAR, DOUBLE, INT, LONG, Numeric
from pymlir.frontend.opencl.casts import is_null
from pymlir.frontend.opencl.numbers import Number, convert, from_index, known, lanes
from pymlir.frontend.opencl.operators import mask_of
from pymlir.frontend.opencl.pointers import Buffer, Operand, Pointer
from pymlir.ir import MLIRError, Value, index

_SPECIFIER = re.compile(
    r"%([-+ #0]*(\d{0,6})(?:\.\d{0,6})?)(?:v(\d+))?(hh|hl|h|ll|l|z|t|j)?(.?)", re.DOTALL
)
_BITS = {"hh": 8, "h": 16, "hl": 32, None: 32}
_MAX_VALUES = 32
"""CUDA's printf takes no more."""


def _known_text(operand: Operand) -> str | None:
    """The string that a pointer leads to, if that is known and cannot change."""
    if not isinstance(operand, Pointer) or operand.offset.strides:
        return None
    buffer = operand.buffer
    if not isinstance(buffer, Buffer) or not buffer.contents or not buffer.declared.is_read_only:
        return None
    text = buffer.contents[operand.offset.constant :].partition(b"\0")[0]
    return text.decode("utf-8", "surrogateescape")


class _Output:
    def __init__(self, call: Call) -> None:
        self.call = call
        self.template = ""
        self.values: list[Value] = []

    def flush(self) -> None:
        if self.template:
            gpu.Printf(self.template, self.values)
        self.template, self.values = "", []

    def text(self, text: str) -> None:
        self.template += text.replace("%", "%%")

    def value(self, specifier: str, number: Number) -> None:
        if len(self.values) == _MAX_VALUES:
            self.flush()
        self.template += specifier
        self.values.append(number.emit())

    def string(self, layout: str, operand: Operand) -> None:
        text = "(null)" if is_null(operand) else _known_text(operand)
        if text is not None:
            self.text(f"%{layout}s" % text)
        elif not isinstance(operand, Pointer):
            raise MLIRError(f"'%s' takes a string, not '{operand.type}'")
        elif layout:
            raise MLIRError(f"'%{layout}s' takes a string literal; other strings need a plain '%s'")
        else:
            self.flush()
            self._characters(operand.retyped(CHAR))

    def _characters(self, first: Pointer) -> None:
        def read(position: Value) -> tuple[Value, Sequence[Value]]:
            character = self.call.memory.load_number(first.moved(from_index(position, LONG)), CHAR)
            return mask_of("!=", character, known(0, CHAR)), [position, character.emit()]

        def write(position: Value, character: Value) -> Sequence[Value]:
            gpu.Printf("%c", [convert(Number(CHAR, character), INT).emit()])
            return [arith.AddI(position, arith.Constant(1, index))]

        scf.while_([arith.Constant(0, index)], read, write)

    def numbers(self, match: re.Match[str], operand: Operand) -> None:
        layout, _, count, length, letter = match.groups()
        is_float = letter in "aAeEfFgG"
        if letter == "p" and isinstance(operand, Pointer):
            operand, layout, length, letter = operand.address(), "#" + layout, "l", "x"
        fits = isinstance(operand, Number) and operand.type.is_float == is_float
        if not isinstance(operand, Number) or not fits or operand.type.lanes != int(count or 1):
            raise MLIRError(f"'{match[0]}' cannot print a '{operand.type}'")
        printed = Numeric("s" if letter in "dic" else "u", _BITS.get(length, 64))
        passed = DOUBLE if is_float else LONG if printed.bits == 64 else INT
        for position, each in enumerate(lanes(operand)):
            self.text("," if position else "")
            number = convert(each if is_float else convert(each, printed), passed)
            self.value(f"%{layout}{'ll' if passed == LONG else ''}{letter}", number)


def printf(call: Call) -> Number:
    format = _known_text(call.arguments[0]) if call.arguments else None
    if format is None:
        raise MLIRError("the format of 'printf' must be a string literal")
    output, remaining, done = _Output(call), iter(call.arguments[1:]), 0
    for match in _SPECIFIER.finditer(format):
        output.text(format[done : match.start()])
        done, letter = match.end(), match[5]
        if letter == "%":
            output.text("%")
        elif not letter or letter not in "diouxXcspaAeEfFgG":
            raise MLIRError(f"invalid conversion {match[0]!r} in the format")
        elif (operand := next(remaining, None)) is None:
            raise MLIRError(f"no argument is left for '{match[0]}'")
        elif letter == "s":
            output.string(match[1], operand)
        else:
            output.numbers(match, operand)
    output.text(format[done:])
    output.flush()
    return known(0, INT)
