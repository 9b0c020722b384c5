"""`printf`: OpenCL's format becomes a C format for `gpu.printf`, with vectors spelt out."""

from __future__ import annotations

import re

from pymlir.dialects import arith, gpu, scf
from pymlir.frontend.opencl.builtins.call import Call
from pymlir.frontend.opencl.c_types import CHAR, DOUBLE, INT, LONG, Numeric
from pymlir.frontend.opencl.casts import is_null
from pymlir.frontend.opencl.numbers import FALSE, Number, convert, from_index, known, lanes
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
    if not isinstance(operand, Pointer) or operand.offset.terms:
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
        else:
            self.flush()
            self._characters(layout, operand.retyped(CHAR))

    def _characters(self, layout: str, first: Pointer) -> None:
        """A string that is not known until run time."""
        width, dot, precision = layout.lstrip("-+ #0").partition(".")

        def character(position: Value) -> Number:
            return self.call.memory.load_number(first.moved(from_index(position, LONG)), CHAR)

        def goes_on(position: Value) -> Value:
            most = arith.Constant(int(precision or 0) if dot else -1, index)
            return scf.if_(
                arith.CmpI("ne", position, most),
                lambda: [mask_of("!=", character(position), known(0, CHAR))],
                lambda: [FALSE.emit()],
            )[0]

        def pad(on_the_right: bool) -> None:
            if width and on_the_right == ("-" in layout):
                with scf.loop(length, int(width)):
                    gpu.Printf(" ", [])

        zero, one = arith.Constant(0, index), arith.Constant(1, index)
        (length,) = scf.while_([zero], goes_on, lambda position: [arith.AddI(position, one)])
        pad(on_the_right=False)
        with scf.loop(0, length) as position:
            gpu.Printf("%c", [convert(character(position), INT).emit()])
        pad(on_the_right=True)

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
