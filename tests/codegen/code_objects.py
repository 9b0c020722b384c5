"""Reads the metadata of AMDGPU code objects: from their note, and through ROCm's Comgr."""

import ctypes
import os
import struct

import pytest

_NOTE_SEGMENT, _METADATA_NOTE = 4, 32
_EXECUTABLE = 8


def metadata(binary):
    """What the note of a linked code object says."""
    msgpack = pytest.importorskip("msgpack")
    assert binary[:4] == b"\x7fELF" and struct.unpack_from("<HH", binary, 16) == (3, 224)
    table, size, count = struct.unpack_from("<Q14xHH", binary, 32)
    for number in range(count):
        kind, start = struct.unpack_from("<I4xQ", binary, table + size * number)
        if kind == _NOTE_SEGMENT:
            name, length, note = struct.unpack_from("<III", binary, start)
            assert note == _METADATA_NOTE
            return msgpack.unpackb(binary[start + 12 + (name + 3 & ~3) :][:length])
    raise AssertionError("the code object has no note")


def kernels(binary):
    return {each[".name"]: each for each in metadata(binary)["amdhsa.kernels"]}


def parameters(kernel):
    """The entries that a launch fills; the runtime fills the hidden ones."""
    return [each for each in kernel.get(".args", []) if "hidden" not in each[".value_kind"]]


def comgr_lookup(binary, *path):
    """The text at a path of keys and positions in the metadata, as HIP reads it."""
    library = os.path.join(os.environ.get("ROCM_PATH", "/opt/rocm"), "lib/libamd_comgr.so")
    if not os.path.exists(library):
        pytest.skip("ROCM_PATH has no libamd_comgr")
    comgr = ctypes.CDLL(library)

    def call(name, *arguments):
        assert getattr(comgr, f"amd_comgr_{name}")(*arguments) == 0, name

    data, node, size = ctypes.c_uint64(), ctypes.c_uint64(), ctypes.c_size_t()
    call("create_data", _EXECUTABLE, ctypes.byref(data))
    call("set_data", data, ctypes.c_size_t(len(binary)), binary)
    call("get_data_metadata", data, ctypes.byref(node))
    for step in path:
        if isinstance(step, int):
            call("index_list_metadata", node, ctypes.c_size_t(step), ctypes.byref(node))
        else:
            call("metadata_lookup", node, step.encode(), ctypes.byref(node))
    call("get_metadata_string", node, ctypes.byref(size), None)
    call("get_metadata_string", node, ctypes.byref(size), text := (ctypes.c_char * size.value)())
    return text.value.decode()
