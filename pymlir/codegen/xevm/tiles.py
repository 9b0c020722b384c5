"""The tiles that the hardware has, but for which Intel's compiler has no built-in."""

from __future__ import annotations

from pymlir.dialects import xevm
from pymlir.ir import Operation, emit


def _missing(op: xevm.BlockLoad2d | xevm.BlockPrefetch2d) -> str | None:
    """What there is instead, as of Intel's graphics compiler 2.40; None if the tile is there."""
    bits, height, width = op.elem_size_in_bits, op.tile_height, op.tile_width
    if isinstance(op, xevm.BlockPrefetch2d):
        is_there = width * op.v_blocks * bits <= 512 and (width * bits >= 256 or height == 32)
        return None if is_there else "prefetches of tiles 32 or 64 bytes wide, up to 64 in all"
    if op.pack_register:
        return None if height * bits >= 256 else f"packed tiles of {256 // bits} rows or more"
    if op.transpose:
        is_there = height in (8, 16) or (height == 32 and width >= 4)
        return None if is_there else "transposed tiles of 8 or 16 rows, 32x4 and 32x8"
    narrowest = 16 if bits == 8 and height != 8 else 8
    return None if width >= narrowest else f"such tiles from a width of {narrowest}"


def warn_of_missing_builtins(module: Operation) -> None:
    """That compiler leaves the call unresolved without a word, and only loading it fails."""
    for op in module.walk():
        if isinstance(op, xevm.BlockLoad2d | xevm.BlockPrefetch2d) and (others := _missing(op)):
            emit("warning", f"Intel's compiler may lack this tile; it has {others}", op.site)
