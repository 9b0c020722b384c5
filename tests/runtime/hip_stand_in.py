"""A recording stand-in for libamdhip64, with the habits that HIP's source and manual show.

It holds each launch to the code object's metadata. The host cannot read its device memory, which
starts as junk, and registered memory has another address on the device. A stream's work is done only
when something waits for it, so that a missing wait shows. Kernels run only if a test sets `emulate`.
"""

import ctypes
import os
import struct
import sys
import threading
import traceback
from collections import defaultdict, deque
from functools import wraps
from importlib import import_module
from itertools import count
from math import prod
from subprocess import run
from tempfile import TemporaryFile
from typing import NamedTuple

import numpy as np

from tests.codegen import code_objects
from tests.support import ROOT

_INVALID_VALUE, _OUT_OF_MEMORY, NO_DEVICE, _NOT_FOUND = 1, 2, 100, 500
_NOT_READY, _NOT_IN_CAPTURE = 600, 900
_ARCH_NAME_OFFSET = 1160  # Of gcnArchName in hipDeviceProp_t.
_FIRST_ADDRESS, _CAPACITY, _POOL = 1 << 60, 1 << 30, 77
_TRAP = struct.pack("<I", 0xBF920002)  # s_trap 2, on gfx9.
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
    stream: int
    device: int


class _Thread(threading.local):
    device = last_error = 0


def _word(address):
    return ctypes.c_uint64.from_address(address)


def _host_bytes(address, size):
    return np.frombuffer((ctypes.c_uint8 * size).from_address(address), np.uint8)


class StandIn:
    """Each method with HIP's name is that call. It gives an error code, or None for success."""

    def __init__(self):
        self.chip, self.init_status, self.emulate, self.thread = "gfx942", 0, None, _Thread()
        self.calls, self.launches, self.faults = [], [], []
        self.memory, self.managed, self.mapped, self.handles = {}, {}, {}, [None]
        self.registered, self.device_of, self.files = {}, {}, {}
        self.pending, self.graphs = defaultdict(deque), {}
        self._addresses = count(_FIRST_ADDRESS, 2 * _CAPACITY)

    def handle(self, name, words):
        self.calls.append(name := name.decode())
        try:
            method = getattr(self, name)
            status = method(*words[: method.__code__.co_argcount - 1]) or 0
        except Exception:
            self.faults.append(traceback.format_exc())
            status = _INVALID_VALUE
        self.thread.last_error = (
            0 if name == "hipGetLastError" else status or self.thread.last_error
        )
        return status

    def _give(self, result, value):
        _word(result).value = len(self.handles)
        self.handles.append(value)

    def bytes_at(self, address):
        """From an address that kernels can use to the end of its buffer; else None."""
        for start, buffer in (self.memory | self.managed | self.mapped).items():
            if start <= address < start + len(buffer):
                return buffer[address - start :]
        assert address < _FIRST_ADDRESS, "an address in no live buffer"

    def _queue(self, stream, work):
        (self.graphs if stream in self.graphs else self.pending)[stream].append(work)

    def _finish(self, stream, is_done=lambda: False):
        while self.pending[stream] and not is_done():
            self.pending[stream].popleft()()

    def hipInit(self):
        return self.init_status

    def hipGetDeviceCount(self, result):
        ctypes.c_int.from_address(result).value = 2

    def hipGetDevicePropertiesR0600(self, result):
        arch = f"{self.chip}:sramecc+:xnack-\0".encode()
        ctypes.memmove(result, b"Stand-in\0", 9)
        ctypes.memmove(result + _ARCH_NAME_OFFSET, arch, len(arch))

    def hipGetDevice(self, result):
        ctypes.c_int.from_address(result).value = self.thread.device

    def hipSetDevice(self, number):
        self.thread.device = number % 2**32

    def hipGetLastError(self):
        return self.thread.last_error

    def hipDeviceSynchronize(self):
        for stream in list(self.pending):
            self._finish(stream)

    def hipMalloc(self, result, size):
        if size > _CAPACITY:
            return _OUT_OF_MEMORY
        _word(result).value = address = next(self._addresses)
        self.memory[address], self.device_of[address] = (
            np.full(size, 0xCD, np.uint8),
            self.thread.device,
        )

    def hipMallocManaged(self, result, size):
        buffer = np.full(size, 0xCD, np.uint8)
        _word(result).value = buffer.ctypes.data
        self.managed[buffer.ctypes.data] = buffer

    def _map(self, result, file):
        _word(result).value = address = next(self._addresses)
        self.memory[address] = np.asarray(np.memmap(file, np.uint8, "r+"))
        self.device_of[address] = self.thread.device
        return address

    def hipExtMallocWithFlags(self, result, size, flags):
        """In a file, which another process can map."""
        assert flags == 1
        (file := TemporaryFile()).truncate(size)
        self.files[self._map(result, file)] = file

    def hipIpcGetMemHandle(self, handle, address):
        path = f"/proc/{os.getpid()}/fd/{self.files[address].fileno()}"
        ctypes.memmove(handle, path.encode().rjust(64), 64)

    def hipIpcOpenMemHandle(self, result, handle, flags):
        path = ctypes.string_at(handle, 64).decode().strip()
        assert flags == 1 and f"/{os.getpid()}/" not in path, "a process cannot open its own handle"
        self._map(result, path)

    def hipIpcCloseMemHandle(self, address):
        assert address not in self.files
        del self.memory[address]

    def hipFree(self, address):
        self.hipDeviceSynchronize()
        del (self.memory if address in self.memory else self.managed)[address]

    def hipMemPoolCreate(self, result, properties):
        assert struct.unpack("4i", ctypes.string_at(properties, 16)) == (
            1,
            0,
            1,
            self.thread.device,
        )
        _word(result).value = _POOL

    def hipMemPoolSetAttribute(self, pool):
        assert pool == _POOL

    def hipMallocFromPoolAsync(self, result, size, pool):
        assert pool == _POOL
        return self.hipMalloc(result, size)

    def hipFreeAsync(self, address, stream):
        if stream not in self.graphs:  # A graph allocates anew each time.
            self._queue(stream, lambda: self.memory.pop(address))

    def hipMemcpyAsync(self, destination, source, size, kind, stream):
        def at(address):
            buffer = self.bytes_at(address)
            assert buffer is None or len(buffer) >= size, "a copy beyond a buffer's end"
            return address if buffer is None else buffer.ctypes.data

        assert kind == 4
        self._queue(stream, lambda: ctypes.memmove(at(destination), at(source), size))
        if self.bytes_at(source) is None or self.bytes_at(destination) is None:
            return self.hipStreamSynchronize(stream)  # Pageable memory is copied at once.

    def _fill(self, address, pattern, length, stream):
        self._queue(
            stream,
            lambda: (
                self.bytes_at(address)[: length * pattern.nbytes].view(pattern.dtype).fill(pattern)
            ),
        )

    def hipMemsetD8Async(self, address, value, length, stream):
        self._fill(address, np.uint8(value), length, stream)

    def hipMemsetD16Async(self, address, value, length, stream):
        self._fill(address, np.uint16(value), length, stream)

    def hipMemsetD32Async(self, address, value, length, stream):
        self._fill(address, np.uint32(value), length, stream)

    def hipHostRegister(self, address, size):
        self.registered[address] = on_device = next(self._addresses)
        self.mapped[on_device] = _host_bytes(address, size)

    def hipHostUnregister(self, address):
        del self.mapped[self.registered.pop(address)]

    def hipHostGetDevicePointer(self, result, address):
        for start, on_device in self.registered.items():
            if start <= address < start + len(self.mapped[on_device]):
                _word(result).value = on_device + address - start
                return 0
        return _INVALID_VALUE

    def hipPointerGetAttribute(self, result, attribute, address):
        if self.bytes_at(address) is None:
            return _INVALID_VALUE
        start = address - (address - _FIRST_ADDRESS) % (2 * _CAPACITY)
        _word(result).value = {3: address, 9: self.device_of.get(start, 0), 17: _POOL}[attribute]

    def hipModuleLoadData(self, result, image):
        # As HIP does, take the length from the header: the section table comes last.
        table, size, count = struct.unpack("<Q10xHH", ctypes.string_at(image + 40, 22))
        binary = ctypes.string_at(image, table + size * count)
        assert code_objects.metadata(binary)["amdhsa.target"].endswith(f"--{self.chip}")
        assert _TRAP not in binary, "s_trap would abort the process"
        self._give(result, binary)

    def hipModuleUnload(self, module):
        self.handles[module] = None

    def hipModuleGetFunction(self, result, module, name):
        kernel = code_objects.kernels(self.handles[module]).get(ctypes.string_at(name).decode())
        return self._give(result, (module, kernel)) if kernel else _NOT_FOUND

    def hipFuncGetAttribute(self, result, attribute, function):
        key = {1: ".group_segment_fixed_size", 3: ".private_segment_fixed_size", 4: ".vgpr_count"}
        ctypes.c_int.from_address(result).value = self.handles[function][1][key[attribute]]

    def hipModuleLaunchKernel(self, function, x, y, z, i, j, k, dynamic, stream, pointers, extra):
        module, kernel = self.handles[function]
        *sizes, dynamic = [each % 2**32 for each in (x, y, z, i, j, k, dynamic)]
        grid, block, device = tuple(sizes[:3]), tuple(sizes[3:]), self.thread.device
        if max(grid[1:]) > 65536 or grid[0] * block[0] >= 2**32 or dynamic > 64 * 1024:
            return _INVALID_VALUE
        # HIP itself would let these pass, and the kernel would go wrong.
        assert self.handles[module] and not extra and all(sizes)
        assert prod(block) <= kernel[".max_flat_workgroup_size"]
        assert list(block) == kernel.get(".reqd_workgroup_size", list(block))
        assert dynamic + kernel[".group_segment_fixed_size"] <= 64 * 1024, "the sum is too large"
        parameters = code_objects.parameters(kernel)
        places = [_word(pointers + 8 * number).value for number in range(len(parameters))]
        given = [
            ctypes.string_at(at, each[".size"]) for at, each in zip(places, parameters, strict=True)
        ]

        def work():
            values = [int.from_bytes(each, "little") for each in given]
            for number, parameter in enumerate(parameters):
                if parameter[".value_kind"] == "global_buffer" and values[number]:
                    values[number] = self.bytes_at(values[number])
                    assert values[number] is not None, f"argument {number} is in the host's memory"
            buffers = {start: each.tobytes() for start, each in self.memory.items()}
            self.launches.append(
                Launch(kernel[".name"], grid, block, dynamic, given, buffers, stream, device)
            )
            if self.emulate:
                self.emulate(self.handles[module], kernel[".name"], grid, block, values, dynamic)

        self._queue(stream, work)

    def hipGraphCreate(self, result):
        self._give(result, [])

    def hipGraphAddKernelNode(self, result, graph, before, count, node):
        """With CUDA's record, since pymlir makes graphs for HIP only when a test asks it to."""
        nodes = self.handles[graph]
        assert (_word(before).value if count else 0) == len(nodes), "a graph is a chain"
        nodes.append(None)
        _word(result).value = len(nodes)
        self.hipGraphExecKernelNodeSetParams(graph, len(nodes), node)

    def hipGraphExecKernelNodeSetParams(self, graph, number, node):
        function, *sizes, pointers, extra = struct.unpack("Q7I2Q", ctypes.string_at(node, 56))
        places = _host_bytes(pointers, 8 * len(code_objects.parameters(self.handles[function][1])))
        words = np.uint64([_word(int(each)).value for each in places.view("u8")])
        self.handles[graph][number - 1] = function, sizes, words, extra

    def hipGraphInstantiateWithFlags(self, result, graph):
        self._give(result, list(self.handles[graph]))

    def hipGraphLaunch(self, graph, stream):
        assert stream not in self.graphs
        for function, sizes, words, extra in self.handles[graph]:
            pointers = words.ctypes.data + 8 * np.arange(len(words))
            assert not self.hipModuleLaunchKernel(
                function, *sizes, stream, pointers.ctypes.data, extra
            )

    def hipGraphDestroy(self, graph):
        self.handles[graph] = None

    hipGraphExecDestroy = hipGraphDestroy

    def hipStreamSynchronize(self, stream):
        return _NOT_IN_CAPTURE if stream in self.graphs else self._finish(stream)

    def hipStreamWaitEvent(self, stream, event):
        self._queue(stream, self.handles[event]["await"])

    def hipStreamIsCapturing(self, stream, result):
        ctypes.c_int.from_address(result).value = stream in self.graphs

    def hipThreadExchangeStreamCaptureMode(self):
        """Captures are all relaxed."""

    def hipEventCreateWithFlags(self, result):
        self._give(result, {})

    def hipEventDestroy(self, event):
        self.handles[event] = None

    def hipEventRecord(self, event, stream):
        state = self.handles[event] = {
            "await": lambda: self._finish(stream, lambda: "time" in state)
        }
        self._queue(stream, lambda: state.update(time=len(self.launches)))

    def hipEventQuery(self, event):
        return 0 if "time" in self.handles[event] else _NOT_READY

    def hipEventSynchronize(self, event):
        self.handles[event]["await"]()

    def hipEventElapsedTime(self, result, start, end):
        """A launch takes a millisecond and a half."""
        launches = self.handles[end]["time"] - self.handles[start]["time"]
        ctypes.c_float.from_address(result).value = 1.5 * launches


def on_stand_in(test, launcher=()):
    """Run `test(hip)` in a new process, since a process keeps the driver that it has loaded."""

    @wraps(test)
    def outside(hip):
        command = [*launcher, sys.executable, "-m", __name__, hip, test.__module__, test.__name__]
        done = run(command, cwd=ROOT, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr

    return outside


def _main(prefix, module, name):
    stand_in, library = StandIn(), ctypes.CDLL(f"{prefix}/lib/libamdhip64.so")
    handler = _HANDLER(stand_in.handle)
    ctypes.c_void_p.in_dll(library, "handle_call").value = ctypes.cast(
        handler, ctypes.c_void_p
    ).value
    try:
        getattr(import_module(module), name).__wrapped__(stand_in)
    finally:
        print(*stand_in.faults, file=sys.stderr)
    assert not stand_in.faults


if __name__ == "__main__":
    _main(*sys.argv[1:])
