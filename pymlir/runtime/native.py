"""Loading machine code into this process, and calling it so that a failure is an exception."""

from __future__ import annotations

import ctypes
import mmap
import sys
import threading
import weakref
from _signal import SIGINT, default_int_handler, getsignal  # type: ignore[import-not-found]
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from ctypes import CFUNCTYPE, c_int, c_int64, c_void_p
from functools import cache
from importlib.resources import files
from itertools import count
from typing import Any

from pymlir._forks import delaying_forks
from pymlir.codegen import toolchain
from pymlir.codegen.cpu.entries import DISPATCH
from pymlir.codegen.cpu.machine import machine_code, support_source
from pymlir.codegen.cpu.symbols import c_library
from pymlir.codegen.llvm_ir.images import Image
from pymlir.ir import MLIRError, Site
from pymlir.runtime import crashes

Handler = Callable[[int, int], None]
"""A helper as compiled code sees it: it takes the addresses of the two arrays of pointers."""

libc = c_library()
_Dispatch = CFUNCTYPE(c_int, c_int64, c_void_p, c_void_p, c_int)
_SUPPORT = "pymlir.support"
_EXPORTS = ("call", "serve", "leave", "launch", "shared", "key", "actions", "crashed")
_names = count()
_linking = threading.RLock()
_code: dict[int, int] = {}
"""For each entry, the address of a pair: the start and the size of its library's code."""
_START = "pymlir.start"
_statuses = count(256)
_passed_on: dict[int, BaseException] = {}
"""The failure of a worker, by a status that no signal has. A launch reports one of them."""


class _Running(threading.local):
    failure: BaseException | None = None

    def __init__(self) -> None:
        is_main = threading.current_thread() is threading.main_thread()
        self.code = _code if is_main and sys.platform == "linux" else {}
        self._signal_stack = crashes.SignalStack()


running = _Running()


@cache
def _engine() -> Any:
    return toolchain.llvm().create_lljit_compiler(use_jit_link=True, suppress_errors=True)


def _link(name: str, code: bytes, exports: Sequence[str], imports: Mapping[str, int]) -> Any:
    builder = toolchain.llvm().JITLibraryBuilder().add_object_img(code)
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
    """The symbols of support.ll and launching.ll."""
    own = [files(__package__).joinpath(each).read_text() for each in ("support.ll", "launching.ll")]
    source = "\n".join([support_source(), *own])
    symbols = _link(_SUPPORT, machine_code(source), [f"pymlir.{each}" for each in _EXPORTS], {})
    libc.pthread_key_create(c_void_p(symbols["pymlir.key"]), None)
    crashes.catch(symbols["pymlir.crashed"], symbols["pymlir.actions"])
    return symbols


@cache
def _guard() -> Any:
    return CFUNCTYPE(c_int, *[c_void_p] * 4)(support()["pymlir.call"])


def interruptible(entry: int) -> int | None:
    """The code that Ctrl-C is to stop. Under a handler of the caller's own, a call runs on."""
    return running.code.get(entry) if getsignal(SIGINT) is default_int_handler else None


def call(entry: int, first: Any = None, second: Any = None, inner: int = 0) -> None:
    """Call `void entry(void *, void *)` without the GIL. If it fails or crashes, raise.

    `inner` is the program's own entry, if `entry` only leads to it.
    """
    if status := _guard()(entry, first, second, interruptible(inner or entry)):
        raise failure_of(status)


def failure_of(status: int) -> BaseException:
    """The exception for what this thread's guard gave: what a helper raised, or the crash."""
    failure, running.failure = _passed_on.pop(status, running.failure), None
    return failure or (KeyboardInterrupt() if status == SIGINT else crashes.describe(status))


def status_of(failure: BaseException) -> int:
    """One for which `failure_of` gives this, on any thread."""
    _passed_on[status := next(_statuses)] = failure
    _passed_on.pop(status - 64, None)  # Its launch had a failure of its own to report.
    return status


class Library:
    """Loaded code, which stays until this object goes."""

    def __init__(
        self,
        source: str,
        exports: Sequence[str],
        imports: Mapping[str, int],
        handlers: Sequence[Handler],
        images: Mapping[str, Image] = {},
    ) -> None:
        shortcuts = self._shortcuts = dict[int, tuple[object, Site]]()

        def run(number: int, arguments: int, results: int, status: int) -> int:
            try:
                if status:
                    failure = failure_of(status)
                    raise (
                        failure.at(shortcuts[number][1])
                        if isinstance(failure, MLIRError)
                        else failure
                    )
                handlers[number](arguments, results)
            except BaseException as raised:
                running.failure = raised
                return -1
            return 0

        self._run = _Dispatch(run)
        self._dispatch = (c_void_p * (1 + len(handlers)))(ctypes.cast(self._run, c_void_p))
        imports = {**imports, DISPATCH: ctypes.addressof(self._dispatch)}
        self._memory = {name: _Mapped(image) for name, image in images.items()}
        imports |= {name: each.address for name, each in self._memory.items()}
        exports = [name for name in exports if name not in images]
        marked = [*exports, _START] if "\ndefine " in source else exports
        with delaying_forks():
            start = f"\ndefine void @{_START}() {{ ret void }}\ndefine "
            code = machine_code(source.replace("\ndefine ", start, 1))
            with _linking:
                _guard()
                self._symbols = _link(f"pymlir.{next(_names)}", code, marked, imports)
            if _START in marked:
                self._note_code(code, exports)

    def add_shortcut(self, helper: int, entry: int, most_bytes: int, site: Site) -> None:
        """Let a helper that only launches this kernel do so without Python, where it can."""
        record = (c_int64 * 3)(entry, _code.get(entry, 0), most_bytes)
        self._shortcuts[helper] = record, site
        self._dispatch[1 + helper] = ctypes.addressof(record)

    def _note_code(self, code: bytes, exports: Sequence[str]) -> None:
        sections = toolchain.llvm().ObjectFileRef.from_data(code).sections()
        size = sum(each.size() for each in sections if each.name() == b".text")
        offset = self[_START] % mmap.PAGESIZE
        self._range = (c_int64 * 2)(self[_START] - offset, offset + size)
        for entry in map(self.__getitem__, exports):
            _code[entry] = ctypes.addressof(self._range)
            weakref.finalize(self, _code.pop, entry, None).atexit = False

    def __getitem__(self, export: str) -> int:
        mapped = self._memory.get(export)
        return mapped.address if mapped else int(self._symbols[export])


class _Mapped:
    """Memory that holds a large global."""

    def __init__(self, image: Image) -> None:
        length = image.size + image.alignment
        try:
            self._pages = pages = mmap.mmap(-1, length, mmap.MAP_PRIVATE)
        except (OSError, OverflowError):
            raise MLIRError(f"cannot allocate {image.size} bytes for a global") from None
        base = ctypes.addressof(ctypes.c_char.from_buffer(pages))
        start, filled = -base % image.alignment, len(image.data)
        self.address = base + start
        pages[start : start + filled] = image.data
        while filled < image.size and not image.is_zero:
            pages.move(start + filled, start, min(filled, image.size - filled))
            filled *= 2
        if image.is_constant:
            libc.mprotect(c_void_p(base), ctypes.c_size_t(length), mmap.PROT_READ)


@contextmanager
def ordered_output() -> Iterator[None]:
    """Keep what compiled code prints in its place among what Python prints."""
    if sys.stdout is not None:
        sys.stdout.flush()
    try:
        yield
    finally:
        libc.fflush(None)
