"""Checking a range of work-items, and cutting it into work-groups."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from itertools import product
from math import prod
from numbers import Integral
from operator import mod
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from pymlir.chips import Chip, Size3
from pymlir.ir import MLIRError

if TYPE_CHECKING:
    from pymlir.frontend.opencl.kernels import Signature

Sizes = int | Sequence[int]

_CHOSEN_ITEMS = 256
_STREAMED_ITEMS = 4096
_GOOD_WIDTH = 64
"""A multiple of every SIMD width and wave size."""


class Launch(NamedTuple):
    grid: Size3
    block: Size3
    trailing: Sequence[int]
    """The kernel's last arguments: the global offsets, and the number of dimensions."""
    whole: Sequence[int] = ()
    """With uneven groups, for each axis: the groups before these, the global and the local size."""


def _three(sizes: Sequence[int], filler: int = 1) -> Size3:
    x, y, z = [*sizes, filler, filler, filler][:3]
    return x, y, z


def _read(sizes: Any, what: str, least: int, count: int | None = None) -> list[int]:
    sizes = sizes.tolist() if isinstance(sizes, np.ndarray) else sizes
    found = list(sizes) if isinstance(sizes, tuple | list) else [sizes]
    valid = all(isinstance(each, Integral) and least <= int(each) < 2**62 for each in found)
    if not valid or not 1 <= len(found) <= 3:
        raise MLIRError(f"the {what} must be 1 to 3 integers from {least} up, not {sizes!r:.60}")
    if count not in (None, len(found)):
        raise MLIRError(f"the {what} has {len(found)} dimensions, and the global size {count}")
    return list(map(int, found))


def _choose(items: Size3, chip: Chip, count: int) -> Size3:
    """A large group that divides the range, filling x first and in whole waves if it can."""
    block: list[int] = []
    for size, most in zip(items, (count, count, chip.max_block[2]), strict=True):
        room = min(most, count // prod(block), max(size, 1))
        step = 16 if size % 16 == 0 and room >= 16 else 1
        divisors = [each for each in range(step, room + 1, step) if size % each == 0]
        block.append(max(divisors, key=lambda each: (min(each & -each, 16), each)))
    return _three(block)


def _launch(items: Size3, block: Size3, trailing: Sequence[int], chip: Chip) -> list[Launch]:
    if any(size % part for size, part in zip(items, block, strict=True)):
        raise MLIRError(f"the local size {block} does not divide the global size {items}")
    if prod(block) > chip.max_items or block[2] > chip.max_block[2]:
        most = f"{chip.max_items} work-items, and {chip.max_block[2]} in z"
        raise MLIRError(f"the local size {block} is over the target's limit of {most}")
    grid = _three([size // part for size, part in zip(items, block, strict=True)])
    if any(size > most for size, most in zip(grid, chip.max_grid, strict=True)):
        raise MLIRError(f"{grid} work-groups are over the target's limit of {chip.max_grid}")
    return [Launch(grid, block, trailing)] if all(grid) else []


def _uneven(items: Size3, block: Size3, trailing: Sequence[int], chip: Chip) -> list[Launch]:
    """A launch for the full groups, and one for each face, edge and corner of smaller ones."""
    axes = [
        [(0, size - size % part, part), (size // part, size % part, size % part)][
            : 1 + bool(size % part)
        ]
        for size, part in zip(items, block, strict=True)
    ]
    launches = []
    for parts in product(*axes):
        skipped, counts, sizes = zip(*parts, strict=True)
        offsets = [at + groups * n for at, groups, n in zip(trailing, skipped, block, strict=False)]
        whole = [each for axis in zip(skipped, items, block, strict=True) for each in axis]
        found = _launch(_three(counts), _three(sizes), (*offsets, trailing[3]), chip)
        launches += [each._replace(whole=whole) for each in found]
    return launches


def as_part(launch: Launch) -> Launch:
    """An even launch, for code that takes uneven ones."""
    whole = [
        each
        for n, size in zip(launch.grid, launch.block, strict=True)
        for each in (0, n * size, size)
    ]
    return launch._replace(whole=launch.whole or whole)


def plan(
    kernel: Signature,
    chip: Chip,
    global_size: Sizes,
    local_size: Sizes | None,
    global_offset: Sizes | None,
) -> list[Launch]:
    """The launches that cover a range."""
    sizes = _read(global_size, "global size", 0)
    count, items = len(sizes), _three(sizes)
    offsets = [] if global_offset is None else _read(global_offset, "global offset", 0, count)
    trailing = *_three(offsets, 0), count
    block = required = _three(kernel.required_local_size) if kernel.required_local_size else None
    if local_size is not None:
        block = _three(_read(local_size, "local size", 1, count))
        if required not in (None, block):
            raise MLIRError(f"requires the local size {required}, not {block}")
    chip = chip._replace(max_items=min(chip.max_items, kernel.most_items or chip.max_items))
    if block and kernel.allows_uneven_groups and any(map(mod, items, block)):
        if kernel.sees_groups:
            return _uneven(items, block, trailing, chip)
        block = None  # It cannot tell.
    # The CPU streams a short kernel through memory fastest in long rows, if it cannot tell.
    streams = chip.has_host_memory and not kernel.sees_groups and not kernel.has_loops
    if block is not None:
        launches = _launch(items, block, trailing, chip)
        if not streams or items[0] % 16:
            return launches
    choose = partial(_choose, chip=chip, count=_STREAMED_ITEMS if streams else _CHOSEN_ITEMS)
    block, rest = choose(items), items[0] % _GOOD_WIDTH
    if kernel.sees_groups or block[0] % 16 == 0 or items[0] < 4 * _GOOD_WIDTH:
        return _launch(items, block, trailing, chip)
    # An awkward width, such as a prime, would leave the vector unit idle: its end runs apart.
    main, end = (items[0] - rest, *items[1:]), (rest, *items[1:])
    shifted = trailing[0] + main[0], *trailing[1:]
    parts = (main, trailing), (end, shifted)
    return [each for part, at in parts for each in _launch(part, choose(part), at, chip)]
