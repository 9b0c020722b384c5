"""Python's operators on values. Each builds ops at the insertion point, in the dialects' layer."""

from __future__ import annotations

import sys
from collections.abc import Callable
from contextvars import ContextVar
from importlib import import_module
from types import FrameType
from typing import TYPE_CHECKING, Any, ClassVar

if TYPE_CHECKING:
    from pymlir.ir.builder import InsertionPoint
    from pymlir.ir.value import Value

current_point: ContextVar[InsertionPoint | None] = ContextVar("insertion_point", default=None)


def users_builder() -> FrameType | None:
    """The caller's caller, if it is a user's own code that builds a program, and not a rewrite."""
    if (point := current_point.get()) is None or point.site is not None:
        return None
    frame = sys._getframe(2)
    return None if frame.f_globals.get("__name__", "").startswith("pymlir.") else frame


def _build(module: str, function: str, *arguments: object) -> Any:
    return getattr(import_module(f"pymlir.dialects.{module}"), function)(*arguments)


def _binary(symbol: str, is_reflected: bool = False) -> Callable[[Any, Value | float], Value]:
    def build(self: Any, other: Value | float) -> Value:
        made: Value = _build("_operators", "binary", symbol, self, other, is_reflected)
        return made

    return build


class Operators:
    """Integers are signed, and round down as Python's do."""

    __slots__ = ()
    # Or `__getitem__` would make a value look like a sequence, and NumPy would take it apart.
    __iter__: ClassVar[None] = None
    __array_ufunc__: ClassVar[None] = None

    __add__, __radd__ = _binary("+"), _binary("+", True)
    __sub__, __rsub__ = _binary("-"), _binary("-", True)
    __mul__, __rmul__ = _binary("*"), _binary("*", True)
    __truediv__, __rtruediv__ = _binary("/"), _binary("/", True)
    __floordiv__, __rfloordiv__ = _binary("//"), _binary("//", True)
    __mod__, __rmod__ = _binary("%"), _binary("%", True)
    __and__, __rand__ = _binary("&"), _binary("&", True)
    __or__, __ror__ = _binary("|"), _binary("|", True)
    __xor__, __rxor__ = _binary("^"), _binary("^", True)
    __lshift__, __rlshift__ = _binary("<<"), _binary("<<", True)
    __rshift__, __rrshift__ = _binary(">>"), _binary(">>", True)
    __lt__, __le__, __gt__, __ge__ = _binary("<"), _binary("<="), _binary(">"), _binary(">=")
    eq, ne = _binary("=="), _binary("!=")

    def __neg__(self) -> Value:
        made: Value = _build("_operators", "negate", self)
        return made

    def __invert__(self) -> Value:
        made: Value = _build("_operators", "invert", self)
        return made

    def __getitem__(self, key: object) -> Value:
        made: Value = _build("_subscripts", "get_item", self, key)
        return made

    def __setitem__(self, key: object, new: Value | float) -> None:
        _build("_subscripts", "set_item", self, key, new)

    if TYPE_CHECKING:

        def __index__(self) -> int:
            """A type checker wants it of a slice's bounds."""
