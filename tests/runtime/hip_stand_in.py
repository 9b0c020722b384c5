"""A recording stand-in for libamdhip64, beneath the real hip-python.

It holds each launch to the code object's metadata. Its device memory is at addresses that the host
cannot read, as on a real GPU. Kernels run only if a test sets `emulate`.
"""

import ctypes
import os
import struct
import sys
import traceback
from functools import wraps
from importlib import import_module
from math import prod
from subprocess import run
from typing import NamedTuple

import numpy as np

from tests.codegen import code_objects
from tests.support import ROOT

_INVALID_VALUE, _OUT_OF_MEMORY, NO_DEVICE, _NOT_FOUND = 1, 2, 100, 500
_ARCH_NAME_OFFSET = 1160  # Of gcnArchName in hipDeviceProp_t.
_FIRST_ADDRESS, _CAPACITY = 1 << 60, 1 << 30
_HANDLER = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_char_p, ctypes.POINTER(ctypes.c_uint64))


class Launch(NamedTuple):
    kernel: str
    grid: tuple
    block: tuple
    dynamic_bytes: int
    arguments: list
    """The bytes of each, as many as the metadata says."""
    buffers: dict
    """What device memory held, by address."""


def _word(address):
    return ctypes.c_uint64.from_address(address)


class StandIn:
    """Each method with HIP's name is that call. It gives an error code, or None for success."""

    def __init__(self):
        self.chip, self.init_status, self.emulate = "gfx942", 0, None
        self.calls, self.launches, self.faults = [], [], []
        self.memory, self.managed, self.registered, self.handles = {}, {}, {}, [None]

    def handle(self, name, words):
        self.calls.append(name := name.decode())
        try:
            method = getattr(self, name)
            return method(*words[: method.__code__.co_argcount - 1]) or 0
        except Exception:
            self.faults.append(traceback.format_exc())
            return _INVALID_VALUE

    def _give(self, result, value):
        _word(result).value = len(self.handles)
        self.handles.append(value)

    def _bytes_at(self, address):
        """From an address that kernels can use to the end of its buffer; else None."""
        for start, buffer in (self.memory | self.managed | self.registered).items():
            if start <= address < start + len(buffer):
                return buffer[address - start :]
        assert address < _FIRST_ADDRESS, "an address in no live buffer"

    def hipInit(self):
        return self.init_status

    def hipGetDevicePropertiesR0600(self, result):
        arch = f"{self.chip}:sramecc+:xnack-\0".encode()
        ctypes.memmove(result, b"Stand-in\0", 9)
        ctypes.memmove(result + _ARCH_NAME_OFFSET, arch, len(arch))

    def hipMalloc(self, result, size):
        if size > _CAPACITY:
            return _OUT_OF_MEMORY
        _word(result).value = address = _FIRST_ADDRESS + len(self.calls) * 2 * _CAPACITY
        self.memory[address] = np.full(size, 0xCD, np.uint8)

    def hipMallocManaged(self, result, size):
        buffer = np.zeros(size, np.uint8)
        _word(result).value = buffer.ctypes.data
        self.managed[buffer.ctypes.data] = buffer

    def hipFree(self, address):
        del (self.memory if address in self.memory else self.managed)[address]

    def hipMemcpy(self, destination, source, size):
        def on_host(address):
            buffer = self._bytes_at(address)
            assert buffer is None or len(buffer) >= size, "a copy beyond a buffer's end"
            return address if buffer is None else buffer.ctypes.data

        ctypes.memmove(on_host(destination), on_host(source), size)

    def hipHostRegister(self, address, size):
        memory = (ctypes.c_uint8 * size).from_address(address)
        self.registered[address] = np.frombuffer(memory, np.uint8)

    def hipHostUnregister(self, address):
        del self.registered[address]

    def hipModuleLoadData(self, result, image):
        # As HIP does, take the length from the header: the section table comes last.
        table, size, count = struct.unpack("<Q10xHH", ctypes.string_at(image + 40, 22))
        binary = ctypes.string_at(image, table + size * count)
        assert code_objects.metadata(binary)["amdhsa.target"].endswith(f"--{self.chip}")
        self._give(result, binary)

    def hipModuleUnload(self, module):
        self.handles[module] = None

    def hipModuleGetFunction(self, result, module, name):
        kernel = code_objects.kernels(self.handles[module]).get(ctypes.string_at(name).decode())
        return self._give(result, (module, kernel)) if kernel else _NOT_FOUND

    def hipModuleLaunchKernel(self, function, x, y, z, i, j, k, dynamic, stream, pointers, extra):
        module, kernel = self.handles[function]
        *sizes, dynamic = [each % 2**32 for each in (x, y, z, i, j, k, dynamic)]
        grid, block = tuple(sizes[:3]), tuple(sizes[3:])
        assert self.handles[module] and not stream and not extra and all(sizes)
        assert prod(block) <= kernel[".max_flat_workgroup_size"]
        assert list(block) == kernel.get(".reqd_workgroup_size", list(block))
        assert dynamic + kernel[".group_segment_fixed_size"] <= 64 * 1024
        given, values = [], []
        for number, parameter in enumerate(code_objects.parameters(kernel)):
            given.append(ctypes.string_at(_word(pointers + 8 * number).value, parameter[".size"]))
            values.append(int.from_bytes(given[-1], "little"))
            if parameter[".value_kind"] == "global_buffer":
                values[-1] = self._bytes_at(values[-1])
                assert values[-1] is not None, f"argument {number} is in the host's memory"
        buffers = {start: each.tobytes() for start, each in self.memory.items()}
        self.launches.append(Launch(kernel[".name"], grid, block, dynamic, given, buffers))
        if self.emulate:
            self.emulate(self.handles[module], kernel[".name"], grid, block, values, dynamic)

    def hipDeviceSynchronize(self):
        """Work is done when it is given."""

    def hipEventCreate(self, result):
        self._give(result, "new")

    def hipEventDestroy(self, event):
        self.handles[event] = None

    def hipEventRecord(self, event):
        self.handles[event] = len(self.launches)

    def hipEventSynchronize(self, event):
        assert isinstance(self.handles[event], int)

    def hipEventElapsedTime(self, result, start, end):
        """A launch takes a millisecond and a half."""
        ctypes.c_float.from_address(result).value = 1.5 * (self.handles[end] - self.handles[start])


def on_stand_in(test):
    """Run `test(hip)` in a new process, since hip-python loads its library once."""

    @wraps(test)
    def outside(hip):
        command = [sys.executable, "-m", __name__, hip, test.__module__, test.__name__]
        done = run(command, cwd=ROOT, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr

    return outside


def _main(prefix, module, name):
    stand_in, library = StandIn(), ctypes.CDLL(f"{prefix}/lib/libamdhip64.so")
    handler = _HANDLER(stand_in.handle)
    ctypes.c_void_p.in_dll(library, "handle_call").value = ctypes.cast(
        handler, ctypes.c_void_p
    ).value
    environment = dict(os.environ)
    os.environ["ROCM_PATH"] = prefix
    import_module("rocm.bindings.hip").hipInit(0)
    os.environ.update(environment)
    try:
        getattr(import_module(module), name).__wrapped__(stand_in)
    finally:
        print(*stand_in.faults, file=sys.stderr)
    assert not stand_in.faults


if __name__ == "__main__":
    _main(*sys.argv[1:])
