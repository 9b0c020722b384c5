"""The library that compiled host code calls to use a GPU, in this process or ahead of time.

CUDA's driver API and HIP's module API differ in little but names, so one text serves both.
"""

from __future__ import annotations

from functools import cache
from importlib.resources import files
from string import Template
from typing import NamedTuple

from pymlir.analysis.arguments import Access
from pymlir.chips import Chip
from pymlir.codegen.cpu.launches import BATCH_ARGUMENTS
from pymlir.conversion.gpu_to_llvm import FLAGS
from pymlir.ir.strings import from_bytes, quote, to_bytes

# Records of 64-bit words, as calls.ll and Python both read them.
DEVICE = ("context", "ordinal", "pool", "max_groups_x", "max_groups_yz", "max_items_x", "max_bytes")
CALL = (
    "device", "stream", "entry", "arguments", "results", "observer", "failure", "status", "live",
    "outer", "callers_context", "is_idle", "is_captured", "batch", "retired", "retired_bytes",
)  # fmt: skip
KERNEL = ("function", "allowed_bytes", "module_slot", "image", "name")

SHARED, CLEARED, TEMPORARY = FLAGS.values()
"""The flags of an allocation."""

RELAXED_CAPTURE = 2
_BATCHES = {
    "BATCH_ARGUMENTS": BATCH_ARGUMENTS,
    "BATCH_WORDS": 6144,
    "BATCH_LAUNCHES": 256,
    "RETIRED_BYTES": 2**26,
    "RECENT_BATCHES": 64,
    "GRAPH_LAUNCHES": 3,  # Fewer start sooner one by one.
    "REPEATS": 3,  # Making a graph takes about as long as so many runs without it.
}

_SILENT = "define void @pymlir_gpu_report() { ret void }"
"""Python reads a failure from the call's record."""
_RENAMED = {
    "CtxGetCurrent": "GetDevice", "CtxSetCurrent": "SetDevice", "MemAlloc_v2": "Malloc",
    "CtxSynchronize": "DeviceSynchronize", "MemAllocManaged": "MallocManaged", "MemFree_v2": "Free",
    "MemAllocFromPoolAsync": "MallocFromPoolAsync", "MemFreeAsync": "FreeAsync",
    "LaunchKernel": "ModuleLaunchKernel", "EventCreate": "EventCreateWithFlags",
    "EventDestroy_v2": "EventDestroy", "MemHostRegister_v2": "HostRegister",
    "MemHostUnregister": "HostUnregister", "MemHostGetDevicePointer_v2": "HostGetDevicePointer",
    "DeviceGetCount": "GetDeviceCount", "CtxGetDevice": "GetDevice",
    "IpcOpenMemHandle_v2": "IpcOpenMemHandle",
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
BATCHING = {CUDA}
"""Those whose launches are gathered, and replayed as graphs. With HIP no gain has been measured."""


def limits_of(chip: Chip) -> list[int]:
    """The last fields of a DEVICE record."""
    x, y, z = chip.max_grid
    return [x, min(y, z), chip.max_grid_items, chip.total_workgroup_bytes]


def c_string(symbol: str, content: str | bytes) -> str:
    """A private constant of LLVM IR, with a zero at its end."""
    text = (from_bytes(content) if isinstance(content, bytes) else content) + "\0"
    return f"@{symbol} = private constant [{len(to_bytes(text))} x i8] c{quote(text)}"


@cache
def source(vendor: Vendor, is_standalone: bool = False) -> str:
    """The library as LLVM IR. In it, `${cu_Name}` is a driver's function; `${field}` an index."""
    names = "calls.ll", "batches.ll", "mgpu.ll", *["standalone.ll"] * is_standalone
    parts = [files(__package__).joinpath(name).read_text() for name in names]
    template = Template("".join(parts) + _SILENT * (not is_standalone))
    values: dict[str, object] = {"is_hip": str(vendor is HIP).lower(), "call_words": len(CALL)}
    values |= {name: at for record in (DEVICE, CALL, KERNEL) for at, name in enumerate(record)}
    values |= {"SHARED": SHARED, "CLEARED": CLEARED, "TEMPORARY": TEMPORARY}
    values |= {"RELAXED_CAPTURE": RELAXED_CAPTURE, **_BATCHES}
    values["is_unbatched"] = str(vendor not in BATCHING).lower()
    values |= {str(each.name): each.value for each in Access}
    records = []
    for name in template.get_identifiers():
        if name.startswith("cu_"):
            values[name] = f"ptr @{name}"
            records.append(c_string(f"{name}.name", vendor.symbol(name[3:])))
            records.append(f"@{name} = private global %Function {{ ptr null, ptr @{name}.name }}")
    return "\n".join([template.substitute(values), *records])
