"""A vendor's driver, reached through the same compiled library that host code calls."""

from __future__ import annotations

import ctypes
import os
import re
from collections.abc import Sequence
from ctypes import CFUNCTYPE, c_char_p, c_int64, c_void_p

from pymlir.codegen import gpu_runtime
from pymlir.codegen.gpu_runtime import CALL, HIP, Vendor
from pymlir.ir import MLIRError
from pymlir.runtime import cpu, native
from pymlir.runtime.values import words_at

CallRecord = c_int64 * len(CALL)
FAILURE, STATUS, LIVE, OBSERVER, IS_CAPTURED = map(
    CALL.index, ("failure", "status", "live", "observer", "is_captured")
)
_OUT_OF_MEMORY = 2
_CAPTURE_ERRORS = range(900, 909)
_Perform = CFUNCTYPE(c_int64, *[c_void_p] * 8)
_NO_ARGUMENTS = (0,) * 6


def open_library(names: Sequence[str], paths: Sequence[str] = ()) -> ctypes.CDLL:
    """A copy that the process has loaded comes first, since a framework's arrays belong to it."""
    tries = [(name, os.RTLD_NOLOAD) for name in names] + [(each, 0) for each in (*paths, *names)]
    causes = []
    for name, mode in tries:
        try:
            return ctypes.CDLL(name, mode)
        except OSError as error:
            causes += [] if mode else [str(error)]
    raise MLIRError(f"its driver cannot be loaded ({causes[0]})")


class Driver:
    """Functions go by CUDA's names, without the `cu`."""

    def __init__(self, vendor: Vendor, library: ctypes.CDLL) -> None:
        self.vendor, self.library = vendor, library
        source = gpu_runtime.source(vendor)
        names = re.findall(r"(?m)^define (?!internal).*?@(\w+)", source)
        self._code = native.Library(
            source, [*names, "pymlir.gpu.library", "pymlir.gpu.key"], {}, []
        )
        self.symbols = {name: self._code[name] for name in names}
        c_void_p.from_address(self._code["pymlir.gpu.library"]).value = library._handle
        native.libc.pthread_key_create(c_void_p(self._code["pymlir.gpu.key"]), None)
        self._perform = _Perform(self.symbols["pymlir_gpu_perform"])
        self.leave = CFUNCTYPE(None, c_void_p)(self.symbols["pymlir_gpu_leave"])
        self._functions: dict[str, ctypes.Array[c_char_p]] = {}

    def function(self, name: str) -> ctypes.Array[c_char_p]:
        """A %Function of calls.ll."""
        if name not in self._functions:
            record = (c_char_p * 2)(None, self.vendor.symbol(name).encode())
            self._functions.setdefault(name, record)
        return self._functions[name]

    def perform(self, device: int, stream: int, name: str, *arguments: object) -> int:
        """Call a function of the library with the device current, and raise its failure."""
        call, padding = CallRecord(device, stream), _NO_ARGUMENTS[len(arguments) :]
        result: int = self._perform(call, self.symbols[name], *arguments, *padding)
        if call[FAILURE]:
            raise MLIRError(self.failure_of(call))
        return result

    def failure_of(self, call: ctypes.Array[c_int64]) -> str:
        text = ctypes.string_at(call[FAILURE]).decode()
        return self.describe(text, call[STATUS]) if call[STATUS] else text

    def describe(self, symbol: str, status: int) -> str:
        get_name, name = getattr(self.library, self.vendor.symbol("GetErrorName")), c_char_p()
        if self.vendor is HIP:
            get_name.restype = c_char_p
            name.value = get_name(status)
        else:
            get_name(status, ctypes.byref(name))
        cause = f"{symbol} failed with {name.value.decode() if name.value else status}"
        if status in _CAPTURE_ERRORS:
            return f"a call that waits for the device cannot be captured in a graph: {cause}"
        return f"the device is out of memory: {cause}" if status == _OUT_OF_MEMORY else cause

    def directly(self, name: str, *arguments: object) -> None:
        """Call a function that needs no current device."""
        symbol = self.vendor.symbol(name)
        if not hasattr(self.library, symbol):
            raise MLIRError(f"the driver is too old: it lacks {symbol}")
        if status := getattr(self.library, symbol)(*arguments):
            raise MLIRError(self.describe(symbol, status))

    def number(self, name: str, *arguments: object) -> int:
        """The same, for one whose first argument is the place of its result."""
        self.directly(name, ctypes.byref(result := c_int64()), *arguments)
        return result.value

    def start(self, ordinal: int) -> None:
        self.directly("Init", 0)
        if ordinal >= (count := self.number("DeviceGetCount")):
            raise MLIRError(f"there is no device {ordinal}: the driver has {count}")


def take_temporaries(call: ctypes.Array[c_int64]) -> dict[int, bool]:
    """Empty a call's list of %Live records."""
    found, node = {}, call[LIVE]
    while node:
        following, address, pool = words_at(node, 3)
        cpu.free(node)
        found[address], node = not pool, following
    return found
