"""Checking a range of work-items, and cutting it into work-groups."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from numbers import Integral
from typing import TYPE_CHECKING, Any, NamedTuple

from pymlir.ir import MLIRError

if TYPE_CHECKING:
    from pymlir.frontend.opencl.kernels import Signature

Sizes = int | Sequence[int]

_MAX_GROUPS = 2**31 - 1
_CHOSEN_ITEMS = 256


class _Limits(NamedTuple):
    items: int
    depth: int
    groups: Sequence[int]


_LIMITS = {
    "cuda": _Limits(1024, 64, (_MAX_GROUPS, 65535, 65535)),
    "hip": _Limits(1024, 1024, (_MAX_GROUPS,) * 3),
}
_HOST_LIMITS = _Limits(4096, 4096, (_MAX_GROUPS,) * 3)


class Launch(NamedTuple):
    grid: Sequence[int]
    block: Sequence[int]
    trailing: Sequence[int]
    """The kernel's last arguments: the global offsets, and the number of dimensions."""


def _read(sizes: Any, what: str, least: int, count: int | None = None) -> list[int]:
    found = list(sizes) if isinstance(sizes, tuple | list) else [sizes]
    valid = all(isinstance(each, int | Integral) and least <= each < 2**62 for each in found)
    if not valid or not 1 <= len(found) <= 3:
        raise MLIRError(
            f"the {what} must be 1 to 3 integers of at least {least}, not {sizes!r:.60}"
        )
    if count not in (None, len(found)):
        raise MLIRError(f"the {what} has {len(found)} dimensions, and the global size {count}")
    return list(map(int, found))


def _choose(items: Sequence[int], limits: _Limits) -> list[int]:
    """The largest group that divides the range, filling x first."""
    block: list[int] = []
    for size, most in zip(items, (_CHOSEN_ITEMS, _CHOSEN_ITEMS, limits.depth), strict=True):
        room = min(most, _CHOSEN_ITEMS // prod(block), max(size, 1))
        block.append(next(each for each in range(room, 0, -1) if size % each == 0))
    return block


def plan(
    kernel: Signature,
    target: str,
    global_size: Sizes,
    local_size: Sizes | None,
    global_offset: Sizes | None,
) -> list[Launch]:
    """The launches that cover a range."""
    limits, items = _LIMITS.get(target, _HOST_LIMITS), _read(global_size, "global size", 0)
    count = len(items)
    offsets = [] if global_offset is None else _read(global_offset, "global offset", 0, count)
    items, offsets = [*items, 1, 1][:3], [*offsets, 0, 0, 0][:3]
    required = kernel.required_local_size and list(kernel.required_local_size)
    if local_size is None:
        block = required or _choose(items, limits)
    else:
        block = [*_read(local_size, "local size", 1, count), 1, 1][:3]
    if required and block != required:
        raise MLIRError(f"requires the local size {tuple(required)}, not {tuple(block)}")
    if any(size % part for size, part in zip(items, block, strict=True)):
        raise MLIRError(
            f"the local size {tuple(block)} does not divide the global size {tuple(items)}"
        )
    if prod(block) > limits.items or block[2] > limits.depth:
        most = f"{limits.items} work-items, and {limits.depth} in z"
        raise MLIRError(f"the local size {tuple(block)} is over the target's limit of {most}")
    grid = [size // part for size, part in zip(items, block, strict=True)]
    if any(size > most for size, most in zip(grid, limits.groups, strict=True)):
        raise MLIRError(
            f"{tuple(grid)} work-groups are over the target's limit of {tuple(limits.groups)}"
        )
    return [Launch(grid, block, [*offsets, count])]
