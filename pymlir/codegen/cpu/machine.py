"""Machine code for this CPU."""

from __future__ import annotations

import os
import pickle
import socket
import warnings
from contextlib import suppress
from functools import cache

from pymlir.codegen import toolchain

_IDLE_SECONDS = 5
_MOST_OPTIMISED_BYTES = 1 << 20
"""LLVM's optimiser takes 10 s over a function of so much IR, and minutes over a larger one."""


@cache
def host_machine() -> toolchain.Machine:
    binding = toolchain.llvm()
    triple, chip = binding.get_process_triple(), binding.get_host_cpu_name()
    return toolchain.Machine(triple, chip, binding.get_host_cpu_features().flatten(), slp=True)


def _machine_for(source: str) -> toolchain.Machine:
    is_huge = max(map(len, source.split("\ndefine "))) > _MOST_OPTIMISED_BYTES
    return host_machine()._replace(level=0) if is_huge else host_machine()


def machine_code(source: str) -> bytes:
    """An object file, from LLVM IR or from the cache."""
    # No other thread may be inside llvmlite at a fork, or the child would wait for it.
    with toolchain.llvm().ffi.lib._lock:
        return toolchain.remembered([source, host_machine()], lambda: _compile(source))


def _compile(source: str) -> bytes:
    code = None
    try:
        with suppress(OSError, EOFError, pickle.UnpicklingError):
            code = _compiler().compile(source)
    finally:
        if code is None:
            _compiler.cache_clear()
    # The child has gone: it was idle, or LLVM failed, and then `emit` says how.
    return code or toolchain.emit(source, _machine_for(source), "object")


class _Compiler:
    """A child process that stays for a while, since a fork costs as much as a small kernel."""

    def __init__(self) -> None:
        self._socket, theirs = socket.socketpair()
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            child = os.fork()
        if child == 0:
            try:
                # A grandchild, so that nobody has to wait for its end.
                if os.fork() == 0:
                    _serve(theirs)
            finally:
                os._exit(0)
        theirs.close()
        os.waitpid(child, 0)

    def compile(self, source: str) -> bytes:
        self._socket.sendall(pickle.dumps(source))
        with self._socket.makefile("rb") as replies:
            return bytes(pickle.load(replies))

    def __del__(self) -> None:
        self._socket.close()


_compiler = cache(_Compiler)
os.register_at_fork(after_in_child=_compiler.cache_clear)


def _serve(connection: socket.socket) -> None:
    """Holds none of the parent's files open, and ends with the parent."""
    import faulthandler

    faulthandler.disable()
    own = connection.fileno()
    os.closerange(0, own)
    os.closerange(own + 1, os.sysconf("SC_OPEN_MAX"))
    connection.settimeout(_IDLE_SECONDS)
    binding, requests = toolchain.llvm(), connection.makefile("rb")
    while True:
        source = pickle.load(requests)
        code = toolchain._emit(binding, source, _machine_for(source), "object", ())
        connection.sendall(pickle.dumps(code))
