"""The library that compiled host code calls to use a GPU, in this process or ahead of time.

CUDA's driver API and HIP's module API differ in little but names, so calls.ll serves both.
"""

from __future__ import annotations

from functools import cache
from importlib.resources import files
from string import Template
from typing import NamedTuple

from pymlir.chips import Chip
from pymlir.conversion.gpu_to_llvm import FLAGS

# Records of 64-bit words, as calls.ll and Python both read them.
DEVICE = ("context", "ordinal", "pool", "max_groups_x", "max_groups_yz", "max_items_x", "max_bytes")
CALL = (
    "device", "stream", "entry", "arguments", "results", "observer", "failure", "status", "live",
    "outer", "callers_context", "is_idle", "is_captured",
)  # fmt: skip
KERNEL = ("function", "allowed_bytes", "module_slot", "image", "name")

SHARED, CLEARED, TEMPORARY = FLAGS.values()
"""The flags of an allocation."""

_RENAMED = {
    "CtxGetCurrent": "GetDevice", "CtxSetCurrent": "SetDevice", "MemAlloc_v2": "Malloc",
    "CtxSynchronize": "DeviceSynchronize", "MemAllocManaged": "MallocManaged", "MemFree_v2": "Free",
    "MemAllocFromPoolAsync": "MallocFromPoolAsync", "MemFreeAsync": "FreeAsync",
    "LaunchKernel": "ModuleLaunchKernel", "EventCreate": "EventCreateWithFlags",
    "EventDestroy_v2": "EventDestroy", "MemHostRegister_v2": "HostRegister",
    "MemHostUnregister": "HostUnregister", "MemHostGetDevicePointer_v2": "HostGetDevicePointer",
    "DeviceGetCount": "GetDeviceCount",
}  # fmt: skip


class Vendor(NamedTuple):
    target: str
    company: str
    back_end: str
    libraries: tuple[str, ...]
    """The names that its driver may have, newest first."""
    dlpack_type: int

    def symbol(self, function: str) -> str:
        """Its name for a function, given CUDA's without the `cu`."""
        if self.target == "cuda":
            return f"cu{function}"
        return f"hip{_RENAMED.get(function, function)}"


CUDA = Vendor("cuda", "NVIDIA", "nvptx", ("libcuda.so.1",), 2)
HIP = Vendor("hip", "AMD", "amdgpu", ("libamdhip64.so", "libamdhip64.so.7", "libamdhip64.so.6"), 10)


def limits_of(chip: Chip) -> list[int]:
    """The last fields of a DEVICE record."""
    x, y, z = chip.max_grid
    return [x, min(y, z), chip.max_grid_items, chip.total_workgroup_bytes]


def c_string(symbol: str, text: str) -> str:
    """A private constant of LLVM IR."""
    data = text.encode(errors="surrogateescape") + b"\0"
    escaped = "".join([f"\\{byte:02X}" for byte in data])
    return f'@{symbol} = private constant [{len(data)} x i8] c"{escaped}"'


@cache
def source(vendor: Vendor, *more_files: str) -> str:
    """The library as LLVM IR. In it, `${cu_Name}` is a driver's function; `${field}` an index."""
    parts = [files(__package__).joinpath(name).read_text() for name in ("calls.ll", *more_files)]
    template = Template("\n".join(parts))
    values: dict[str, object] = {"is_hip": str(vendor is HIP).lower()}
    values |= {name: at for record in (DEVICE, CALL, KERNEL) for at, name in enumerate(record)}
    values |= {"SHARED": SHARED, "CLEARED": CLEARED, "TEMPORARY": TEMPORARY}
    values |= {"call_words": len(CALL)}
    records = []
    for name in template.get_identifiers():
        if name.startswith("cu_"):
            values[name] = f"ptr @{name}"
            records.append(c_string(f"{name}.name", vendor.symbol(name[3:])))
            records.append(f"@{name} = private global %Function {{ ptr null, ptr @{name}.name }}")
    return "\n".join([template.substitute(values), *records])
