"""Catching the signals by which compiled code crashes. The layouts are those of 64-bit Linux."""

from __future__ import annotations

import ctypes
import signal
import sys
from threading import get_ident

from pymlir.ir import MLIRError

_CAUSES: dict[int, str] = {
    signal.SIGSEGV: "an access out of bounds, or calls nested too deeply",
    signal.SIGBUS: "an access out of bounds",
    signal.SIGFPE: "an integer division by zero, or one that overflows",
    signal.SIGILL: "a trap, or code with no defined meaning",
}
_ON_OWN_STACK, _NOT_BLOCKED = 0x08000000, 0x40000000
_STACK_BYTES = 1 << 16
_DISABLED = 2
_IS_LINUX = sys.platform == "linux"
_Stack = ctypes.c_uint64 * 3
_Action = ctypes.c_uint64 * 32
_libc = ctypes.CDLL(None)


def catch(handler: int, earlier_actions: int) -> None:
    """Install a handler, and keep what each signal did before in an array."""
    action = _Action(handler, *[0] * 16, _ON_OWN_STACK | _NOT_BLOCKED)
    for number in _CAUSES if _IS_LINUX else ():
        earlier = _Action.from_address(earlier_actions + number * ctypes.sizeof(_Action))
        _libc.sigaction(number, action, earlier)


class SignalStack:
    """Where the handler runs on this thread, whose own stack may be full."""

    def __init__(self) -> None:
        self._thread, self._memory = get_ident(), ctypes.create_string_buffer(_STACK_BYTES)
        if _IS_LINUX:
            _libc.sigaltstack(_Stack(ctypes.addressof(self._memory), 0, _STACK_BYTES), None)

    def __del__(self) -> None:
        if _IS_LINUX and self._thread == get_ident():
            _libc.sigaltstack(_Stack(0, _DISABLED, 0), None)


def describe(number: int) -> MLIRError:
    error = MLIRError(f"the program crashed ({signal.strsignal(number)}): {_CAUSES[number]}")
    return error.note("--check, or check=True, watches each division and each access of a memref")
