"""OpenCL's built-in functions, found by name."""

from __future__ import annotations

import re

from pymlir.frontend.opencl.builtins import (
    atomics,
    collectives,
    conversions,
    dot_products,
    elementwise,
    images,
    printing,
    transfers,
    vectors,
    work_items,
)
from pymlir.frontend.opencl.builtins.call import Builtin, Call, Launch, wrong_count
from pymlir.ir import MLIRError

__all__ = ["Call", "Launch", "find", "names", "refuse_unsupported", "wrong_count"]

_FAMILIES = work_items, vectors, atomics, transfers, collectives, images, dot_products
_NAMED = {name: builtin for family in _FAMILIES for name, builtin in family.BUILTINS.items()}
_NAMED["printf"] = printing.printf
_UNSUPPORTED = {
    r"\w*(read|write)_pipe|get_pipe_\w+|is_valid_reserve_id": "pipes are",
    r"enqueue_(kernel|marker)|get_default_queue|ndrange_[123]D|get_kernel_\w+|create_user_event"
    r"|(retain|release|is_valid)_event": "device-side enqueue is",
    r"sub_group_non_uniform_(?!broadcast)\w+|sub_group_elect": "cl_khr_subgroup_non_uniform_* is",
    r"sub_group_clustered_reduce_\w+": "cl_khr_subgroup_clustered_reduce is",
    r"sub_group_(clustered_)?rotate": "cl_khr_subgroup_rotate is",
    r"clock_read_\w+": "cl_khr_kernel_clock is",
    r"bitfield_\w+|bit_reverse": "cl_khr_extended_bit_ops is",
    r"work_group_\w+_(mul|and|or|xor)": "cl_khr_work_group_uniform_arithmetic is",
    r"async_work_group_copy_(2D2D|3D3D)": "cl_khr_extended_async_copies is",
    r"async_work_group_copy_fence": "cl_khr_async_work_group_copy_fence is",
    r"get_image_num_mip_levels": "cl_khr_mipmap_image is",
    r"intel_\w+|\w+_bfloat16\w*": "Intel's extensions are",
    r"amd_\w+": "AMD's extensions are",
    r"qcom_\w+": "Qualcomm's extensions are",
    r"arm_\w+": "Arm's extensions are",
    r"img_\w+": "Imagination's extensions are",
    r"__builtin_\w+": "clang's built-in functions are",
}


def find(name: str) -> Builtin | None:
    found = _NAMED.get(name) or conversions.find(name) or transfers.find(name)
    return found or elementwise.find(name)


def refuse_unsupported(name: str) -> None:
    """Name the feature that a function is part of, if it is one that is lacking."""
    for pattern, feature in _UNSUPPORTED.items():
        if re.fullmatch(pattern, name):
            raise MLIRError(f"'{name}': {feature} not supported")


def names() -> list[str]:
    """Those that are not spelt with a type."""
    return [*_NAMED, *elementwise.names()]
