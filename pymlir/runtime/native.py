"""Loading machine code into this process, and calling it so that a failure is an exception."""

from __future__ import annotations

import ctypes
import sys
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from ctypes import CFUNCTYPE, c_int, c_int64, c_void_p
from functools import cache
from importlib.resources import files
from itertools import count
from typing import Any

from pymlir.codegen import toolchain
from pymlir.codegen.cpu.entries import DISPATCH
from pymlir.codegen.cpu.machine import machine_code
from pymlir.codegen.cpu.symbols import c_library
from pymlir.ir import MLIRError
from pymlir.runtime import crashes

Handler = Callable[[int, int], None]
"""A helper as compiled code sees it: it takes the addresses of the two arrays of pointers."""

libc = c_library()
_Dispatch = CFUNCTYPE(c_int, c_int64, c_void_p, c_void_p)
_SUPPORT = "pymlir.support"
_EXPORTS = ("guard", "serve", "leave", "launch", "key", "actions", "crashed")
_names = count()
_linking = threading.RLock()


class _Running(threading.local):
    failure: BaseException | None = None

    def __init__(self) -> None:
        self._signal_stack = crashes.SignalStack()


running = _Running()


@cache
def _engine() -> Any:
    return toolchain.llvm().create_lljit_compiler(use_jit_link=True, suppress_errors=True)


def _link(name: str, source: str, exports: Sequence[str], imports: Mapping[str, int]) -> Any:
    builder = toolchain.llvm().JITLibraryBuilder().add_object_img(machine_code(source))
    if name != _SUPPORT:
        builder.add_jit_library(_SUPPORT)
    builder.add_current_process()
    for symbol in exports:
        builder.export_symbol(symbol)
    for symbol, address in imports.items():
        builder.import_symbol(symbol, address)
    try:
        return builder.link(_engine(), name)
    except RuntimeError as error:
        raise MLIRError(f"the compiled code cannot be loaded: {error}") from None


@cache
def support() -> Any:
    """The symbols of support.ll."""
    source = files(__package__).joinpath("support.ll").read_text()
    symbols = _link(_SUPPORT, source, [f"pymlir.{each}" for each in _EXPORTS], {})
    libc.pthread_key_create(c_void_p(symbols["pymlir.key"]), None)
    crashes.catch(symbols["pymlir.crashed"], symbols["pymlir.actions"])
    return symbols


@cache
def _guard() -> Any:
    return CFUNCTYPE(c_int, c_void_p, c_void_p, c_void_p)(support()["pymlir.guard"])


def call(entry: int, first: Any = None, second: Any = None) -> None:
    """Call `void entry(void *, void *)` without the GIL. If it fails or crashes, raise."""
    running.failure = None
    if status := _guard()(entry, first, second):
        raise failure_of(status)


def failure_of(status: int) -> BaseException:
    """The exception for what this thread's guard gave: what a helper raised, or the crash."""
    failure, running.failure = running.failure, None
    return failure or crashes.describe(status)


class Library:
    """Loaded code, which stays until this object goes."""

    def __init__(
        self,
        source: str,
        exports: Sequence[str],
        imports: Mapping[str, int],
        handlers: Sequence[Handler],
    ) -> None:
        def run(number: int, arguments: int, results: int) -> int:
            try:
                handlers[number](arguments, results)
            except BaseException as failure:
                running.failure = failure
                return 1
            return 0

        self._dispatch = _Dispatch(run)
        imports = {**imports, DISPATCH: ctypes.cast(self._dispatch, c_void_p).value or 0}
        with _linking:
            _guard()
            self._symbols = _link(f"pymlir.{next(_names)}", source, exports, imports)

    def __getitem__(self, export: str) -> int:
        return int(self._symbols[export])


@contextmanager
def ordered_output() -> Iterator[None]:
    """Keep what compiled code prints in its place among what Python prints."""
    sys.stdout.flush()
    try:
        yield
    finally:
        libc.fflush(None)
