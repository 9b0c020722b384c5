"""Where memrefs start."""

from __future__ import annotations

from pymlir.analysis.integers import power_of_two_in
from pymlir.analysis.memory import is_allocation, root_of, viewed
from pymlir.dialects import memref
from pymlir.ir import Value
from pymlir.ods import LoopOp

ARGUMENT_ALIGNMENT = 16
WIDEST_ACCESS = 16
"""The bytes of a lane's widest load or store. Work-group buffers start at a multiple of it."""
UNALIGNED = "pymlir.unaligned"
"""On a module whose arguments are aligned only to their elements."""


def starts_aligned(buffer: Value, size: int) -> bool:
    """Whether the address that its offset counts from is a multiple of `size`, at most 16 bytes.

    specs/kernel-abi.md promises that of arguments and allocations.
    """
    while (source := viewed(buffer)) is not None:
        if isinstance(buffer, memref.View) and power_of_two_in(buffer.byte_shift, size) < size:
            return False
        buffer = source
    if buffer.op is None and not is_allocation(buffer):
        owner = buffer.block.parent_op if buffer.block else None
        if owner is None or isinstance(owner, LoopOp):
            return False
        return not any(UNALIGNED in each.attributes for each in owner.ancestors())
    return is_allocation(buffer) and not isinstance(buffer, memref.Alloca)


def suits_wide_access(buffer: Value) -> bool:
    """As `starts_aligned`, but an argument with a layout may be any part of the caller's array."""
    root = root_of(buffer)
    is_whole = root.op is not None or getattr(root.type, "layout", None) is None
    return is_whole and starts_aligned(buffer, WIDEST_ACCESS)
