"""How a kernel's work is cut up, and the choice of that from its sizes and the chip."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from itertools import product
from math import prod
from typing import NamedTuple

from pymlir.analysis.sizes import byte_size
from pymlir.chips import Chip
from pymlir.ir import MLIRError, Type
from pymlir.layouts import power_of_two_above
from pymlir.transforms.tiles.expressions import Axis, size_of

UNKNOWN_SIZE = 4096
"""What a size that only the running program knows is taken for."""
LONGEST_ROW = 16_384
"""A row up to this length stays in registers."""

_TEXT = re.compile(r"(\d+)x(\d+)x(\d+)-lanes(\d+)-stages(\d+)-split(\d+)(?:-mfma(16|32))?")
_CACHE_BYTES_PER_CYCLE = 40
_START_CYCLES, _LAUNCH_CYCLES = 2000, 4000


class Schedule(NamedTuple):
    """A work-group's tile, and how it runs. Its text is as `128x256x64-lanes256-stages4-split1`."""

    rows: int
    columns: int
    depth: int = 1
    """The part of a contraction's k that one step takes."""
    lanes: int = 256
    stages: int = 1
    """The copies of each operand's tile in shared memory."""
    split: int = 1
    """The work-groups that share a reduction. A second kernel then combines their results."""
    mfma: int = 0
    """The rows of the MFMA to use, 16 or 32, in place of the chip's first that fits."""

    @staticmethod
    def named(text: str) -> Schedule:
        if not (found := _TEXT.fullmatch(text)):
            raise MLIRError(f"a schedule is as '{Schedule(128, 256, 64, 256, 4)}', not '{text}'")
        schedule = Schedule(*map(int, found.groups("0")))
        is_even = all(size.bit_count() == 1 for size in schedule[:4]) and min(schedule[:6]) > 0
        if not is_even or schedule.lanes > 1024 or schedule.stages > 16 or schedule.split > 4096:
            limits = "at most 1024 lanes, 16 stages and a split of 4096"
            raise MLIRError(f"'{text}' needs powers of two for its tile and lanes, and {limits}")
        rows, columns, depth = schedule[:3]
        if max(rows * columns, rows * depth, columns * depth) > 256 * schedule.lanes or depth > 512:
            raise MLIRError(f"'{text}' has a tile that is too large for the lanes' registers")
        return schedule

    def __str__(self) -> str:
        return "{}x{}x{}-lanes{}-stages{}-split{}".format(*self) + f"-mfma{self.mfma}" * bool(
            self.mfma
        )


def is_known(axes: Sequence[Axis]) -> bool:
    return all(isinstance(size_of(axis), int) for axis in axes)


def points(axes: Sequence[Axis]) -> int:
    known = prod([size for axis in axes if isinstance(size := size_of(axis), int)])
    return known if is_known(axes) else known * UNKNOWN_SIZE


def _up(size: int, step: int) -> int:
    return -(-size // step)


def _lanes(chip: Chip, elements: int, each: int, most: int = 256) -> int:
    return min(max(elements // each, chip.wave_size), most)


def for_map(chip: Chip, size: int, narrowest: int, weight: int) -> Schedule:
    """`narrowest` is the bytes of the smallest element, and `weight` counts the ops for each."""
    each = min(16 // narrowest, 8)
    while each > 1 and (size < 128 * each or weight * each > 2048):
        each //= 2
    each *= 2 if size > chip.compute_units * 2**14 and weight < 32 and each < 8 else 1
    lanes = _lanes(chip, power_of_two_above(size), each)
    return Schedule(1, min(lanes * each, power_of_two_above(size)), 1, lanes)


def for_rows(chip: Chip, rows: int, length: int, is_across: bool, reuses: bool) -> Schedule:
    """`is_across`: neighbouring rows are adjacent in memory. `reuses`: a row is needed twice."""
    most_rows, most_columns = power_of_two_above(rows), power_of_two_above(length)
    if is_across:
        height = min(most_rows, 128 if rows >= 128 * chip.compute_units or length < 64 else 32)
        width = min(most_columns, 4096 // height)
    else:
        width = most_columns if reuses and length <= LONGEST_ROW else min(most_columns, 4096)
        height = min(most_rows, max(1, 2048 // width))
        while height > 1 and _up(rows, height) < 2 * chip.compute_units and height * width > 256:
            height //= 2
    lanes = _lanes(chip, height * width, 16 if height * width > 1024 else 8, 512)
    groups, steps = _up(rows, height), _up(length, width)
    if reuses and steps >= 4 and groups < 4 * chip.compute_units:
        # Few work-groups cannot be split, so each needs many loads in flight.
        return Schedule(height, 2 * width, 1, 1024)
    is_worth_it = not reuses and groups < 2 * chip.compute_units and steps >= 8
    split = min(steps // 2, _up(4 * chip.compute_units, groups)) if is_worth_it else 1
    return Schedule(height, width, 1, lanes, 1, _up(steps, _up(steps, split)))


class Product(NamedTuple):
    """The sizes and types of a contraction."""

    batches: int
    m: int
    n: int
    k: int
    input: Type
    output: Type

    def family(self, chip: Chip) -> str | None:
        """Of the matrix instruction that it would use."""
        rows = [each for each in chip.matrix_instructions if each[4:6] == (self.input, self.output)]
        return rows[0].family if rows else None


def _on_cores(chip: Chip, sizes: Product, rows: int, columns: int) -> tuple[Schedule, float]:
    """A schedule with this tile, and its multiplications in a cycle."""
    size = byte_size(sizes.input)
    has_groups = sizes.family(chip) == "wgmma"
    depth = (128 if has_groups else 64) // size
    while (rows + columns) * depth * size < (16_384 if has_groups else 8192) and depth < 256:
        depth *= 2
    depth = min(depth, max(power_of_two_above(sizes.k), 32 // size))
    stage = (rows + columns) * depth * size
    if has_groups and rows >= 64:
        # Two work-groups of 128 x 128 fit a multiprocessor, and hide each other's waits.
        lanes, stages = (128, 3) if rows == columns == 128 else (2 * rows, 4)
        return Schedule(rows, columns, depth, lanes, stages), 2048
    waves = min(4 if chip.wave_size == 64 or chip.has_matrix_loads else 8, rows * columns // 128)
    stages = min(
        4 if chip.has_async_copies else 2, min(chip.workgroup_bytes, 96 * 1024) // (stage + 64)
    )
    return Schedule(rows, columns, depth, waves * chip.wave_size, stages), 2048 / size


def _on_lanes(chip: Chip, sizes: Product, rows: int, columns: int) -> tuple[Schedule, float]:
    most = 64 if byte_size(sizes.output) < 8 else 16
    lanes = max(rows * columns // most, _lanes(chip, rows * columns, 4, 128))
    each = rows * columns // lanes
    room = min(chip.workgroup_bytes, 96 * 1024) // ((rows + columns) * byte_size(sizes.input))
    depth = 32 if chip.has_async_copies or each <= 16 else 16
    depth = min(depth, power_of_two_above(sizes.k), power_of_two_above(room // 2 + 1) // 2)
    stages = min(3 if chip.has_async_copies and depth < 32 else 2, room // depth)
    return Schedule(rows, columns, depth, lanes, stages), 128 * min(1, (each / 64) ** 0.3)


def _cycles(chip: Chip, sizes: Product, schedule: Schedule, rate: float) -> float:
    """A work-group is bound by its multipliers or by the cache, and the chip by its last round."""
    rows, columns, depth, _, _, split = schedule[:6]
    groups = sizes.batches * _up(sizes.m, rows) * _up(sizes.n, columns) * split
    loaded = (rows + columns) * byte_size(sizes.input) / _CACHE_BYTES_PER_CYCLE
    step = depth * max(rows * columns / rate, loaded) + 64
    written = rows * columns * byte_size(sizes.output) / _CACHE_BYTES_PER_CYCLE
    each = _up(_up(sizes.k, depth), split) * step + written
    combining = _LAUNCH_CYCLES + groups * written / chip.compute_units if split > 1 else 0
    return _up(groups, chip.compute_units) * each + _START_CYCLES + combining


def for_product(chip: Chip, sizes: Product) -> list[Schedule]:
    """Those worth trying, the likely best first."""
    family = sizes.family(chip)
    most = {"wgmma": 128 * 256, None: 128 * 128 // max(byte_size(sizes.output) // 2 - 1, 1)}

    def candidates() -> Iterator[tuple[float, Schedule]]:
        sides = [
            [side for side in (16, 32, 64, 128, 256) if side < 2 * max(size, 16)]
            for size in (sizes.m, sizes.n)
        ]
        for rows, columns in product(*sides):
            if rows * columns > most.get(family, 128 * 128) or (
                max(rows, columns) > 128 and (family != "wgmma" or rows > 128)
            ):
                continue
            schedule, rate = (_on_cores if family else _on_lanes)(chip, sizes, rows, columns)
            steps = _up(sizes.k, schedule.depth)
            groups = sizes.batches * _up(sizes.m, rows) * _up(sizes.n, columns)
            longest = 1 if groups >= 2 * chip.compute_units else steps // 4
            for split in [2**n for n in range(10) if n == 0 or 2**n <= longest]:
                each = schedule._replace(split=split)
                yield (cycles := _cycles(chip, sizes, each, rate)), each
                if family == "mfma" and min(rows, columns) >= 64:
                    yield (
                        cycles,
                        each._replace(mfma=32),
                    )  # As fast by the manual; a device may tell.

    return [each for _, each in sorted(candidates(), key=lambda pair: (pair[0], -pair[1].columns))]


def for_attention(chip: Chip, scores: Product, width: int) -> list[Schedule]:
    """Those that fit shared memory, the likely best first. `width` is that of the values."""
    family, size = scores.family(chip), byte_size(scores.input)
    depth, width = max(power_of_two_above(scores.k), 16), max(power_of_two_above(width), 16)
    least = {"wgmma": 64, "mfma": 32}.get(family or "", 16)
    rows = max(min(128 if family and width <= 128 else 64, power_of_two_above(scores.m)), 16)
    while rows > max(least, 32) and scores.batches * _up(scores.m, rows) < chip.compute_units:
        rows //= 2
    tries = [(64, 3), (64, 2), (32, 2), (32, 1), (16, 1)]
    room = min(chip.workgroup_bytes, 112 * 1024)
    if family == "wgmma" and rows >= 64:
        # With narrow heads, several work-groups share a multiprocessor and hide each other's waits.
        rows, room = 64 if width <= 64 else rows, chip.workgroup_bytes
        tries = [(128, 2)] * (width <= 128) + tries[1:]
    found = []
    heights = rows, max(rows // 2, 16)
    for rows, (columns, stages) in product(heights, tries):
        columns = max(min(columns, power_of_two_above(scores.n)), 16)
        stages = min(stages, 3 if chip.has_async_copies else 2)
        used = (rows * depth + stages * columns * (depth + width)) * size
        used += 0 if family and size < 4 else (rows * columns + 4 * rows) * 4
        if used + 1024 <= room:
            lanes = max(rows * (2 if family else 4), chip.wave_size)
            # With 32x32, two lanes share a row of scores and not four, which halves the exchanges.
            mfma = 32 if family == "mfma" and size == 2 and rows >= 128 and columns >= 32 else 0
            found.append(Schedule(rows, columns, depth, lanes, stages, 1, mfma))
    return list(dict.fromkeys(found))
