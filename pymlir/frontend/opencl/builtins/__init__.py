"""OpenCL's built-in functions, found by name."""

from __future__ import annotations

from pymlir.frontend.opencl.builtins import (
    atomics,
    conversions,
    elementwise,
    printing,
    transfers,
    vectors,
    work_items,
)
from pymlir.frontend.opencl.builtins.call import Builtin, Call, Launch, wrong_count
from pymlir.ir import MLIRError

__all__ = ["Call", "Launch", "find", "names", "wrong_count"]

_NAMED = work_items.BUILTINS | vectors.BUILTINS | atomics.BUILTINS | transfers.BUILTINS
_NAMED["printf"] = printing.printf
_UNSUPPORTED = {
    ("read_image", "write_image", "get_image_"): "images",
    ("read_pipe", "write_pipe", "get_pipe_"): "pipes",
    ("sub_group_", "get_sub_group_", "get_num_sub_groups", "intel_sub_group_"): "sub-groups",
    ("work_group_",): "work-group collectives",
}


def find(name: str) -> Builtin | None:
    found = _NAMED.get(name) or conversions.find(name) or transfers.find(name)
    if found := found or elementwise.find(name):
        return found
    for prefixes, feature in _UNSUPPORTED.items():
        if name.startswith(prefixes):
            raise MLIRError(f"'{name}': {feature} are not supported")
    return None


def names() -> list[str]:
    """Those that are not spelt with a type."""
    return [*_NAMED, *elementwise.names()]
