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
_WRITTEN_BYTES = 16
"""What a multiprocessor stores in a cycle. This and the next are fitted to an H100."""
_START_CYCLES, _LAUNCH_CYCLES = 1500, 3500
_STAGED_RESULT_BYTES = 33 * 1024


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


FOR_PAIRS = Schedule(8, 256, 1, 128)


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
        while (
            height * most_columns < 4096
            and height < 1024
            and rows > 2 * height * chip.compute_units
        ):
            height *= 2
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


def with_neighbours(chip: Chip, best: Schedule) -> list[Schedule]:
    """A map's or a reduction's schedule, and those that a tuner should also try."""
    rows, columns, _, lanes, _, split = best[:6]
    others = [best._replace(lanes=each) for each in (lanes // 2, lanes * 2)]
    others += [best._replace(columns=each) for each in (columns // 2, columns * 2)]
    others += [best._replace(split=each) for each in (split // 2, split * 2) if split > 1]
    return [best] + [
        each
        for each in others
        if chip.wave_size <= each.lanes <= min(rows * each.columns, 1024) and each.split <= 4096
    ]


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


def _with_large_memory(chip: Chip, sizes: Product, tile: Schedule, load: int) -> Schedule:
    """The work-groups that share a multiprocessor divide its memory into stages."""
    rows, columns, size = tile.rows, tile.columns, byte_size(sizes.input)
    sums = rows * columns * byte_size(sizes.output)
    resident = min(load, 2**17 // sums, 3 if sums > 2**14 else 4)
    room = chip.workgroup_bytes // resident - 2048 - _STAGED_RESULT_BYTES * (resident == 1)
    line, length = (rows + columns) * size, _up(sizes.k, tile.split)
    depth = min(128 // size, max(power_of_two_above(length), 32 // size))
    while 2 * depth * line * (4 if resident == 1 else 3) <= room and depth < 256:
        if length % (2 * depth) and length < 16 * depth or length < 4 * depth:
            break
        depth *= 2
    stages = max(min(room // (depth * line), 6, _up(length, depth) + 1), 2)
    if sizes.family(chip) == "wgmma" and rows >= 64:
        lanes = 128 if resident > 1 and rows == columns else 2 * rows
    else:
        lanes = min(256 if sums > 2**15 and size > 4 else 128, rows * columns // 4)
    return tile._replace(depth=depth, lanes=lanes, stages=stages)


def _on_cores(chip: Chip, sizes: Product, tile: Schedule, load: int) -> tuple[Schedule, float]:
    """The schedule for a tile, and its multiplications in a cycle.

    `load` is how many work-groups a multiprocessor gets.
    """
    rows, columns, size = tile.rows, tile.columns, byte_size(sizes.input)
    rate = 128 if size == 8 else 2048 / size
    if any(each.family == "wgmma" for each in chip.matrix_instructions):
        is_by_groups = sizes.family(chip) == "wgmma" and rows >= 64
        return _with_large_memory(chip, sizes, tile, load), 2048 if is_by_groups else rate
    # LLVM loads a whole step's operands at once, and RDNA's lanes have no room for a deep one.
    depth, deepest = 64 // size, 64 if sizes.family(chip) == "wmma" else 256
    while (rows + columns) * depth * size < 8192 and depth < deepest:
        depth *= 2
    depth = min(depth, max(power_of_two_above(sizes.k), 32 // size))
    room = min(chip.workgroup_bytes, 96 * 1024) // ((rows + columns) * depth * size + 64)
    waves = min(4 if chip.wave_size == 64 or chip.has_matrix_loads else 8, rows * columns // 128)
    stages = min(4 if chip.has_async_copies else 2, room)
    return tile._replace(depth=depth, lanes=waves * chip.wave_size, stages=stages), rate


def _on_lanes(chip: Chip, sizes: Product, tile: Schedule, load: int) -> tuple[Schedule, float]:
    """A lane has up to 8 x 8 results; fewer where that gives the multiprocessor too few waves."""
    area, most = tile.rows * tile.columns, 64 if byte_size(sizes.output) < 8 else 16
    busy = min(power_of_two_above(256 // load), max(area // 16, 128))
    lanes = max(area // most, _lanes(chip, area, 4, max(busy, 64)))
    each, line = area // lanes, (tile.rows + tile.columns) * byte_size(sizes.input)
    room = min(chip.workgroup_bytes, 64 * 1024) // line
    depth = 32 if chip.has_async_copies else 16
    depth = min(depth, power_of_two_above(sizes.k), power_of_two_above(room // 2 + 1) // 2)
    stages = min(4 if chip.has_async_copies and load < 3 else 2, room // depth)
    rate = 104 * (each / 64) ** 0.35 * min(load * lanes / 512, 1) ** 0.07
    rate *= (area / 128**2) ** 0.04
    return tile._replace(depth=depth, lanes=lanes, stages=stages), rate


def _cycles(chip: Chip, sizes: Product, schedule: Schedule, rate: float, load: int) -> float:
    """A work-group is bound by its multipliers or by the cache, and the chip by its last round."""
    rows, columns, depth, split = *schedule[:3], schedule.split
    area, size = rows * columns, byte_size(sizes.input)
    step: float = ((area / rate) ** 3 + ((rows + columns) * size / chip.cache_bandwidth) ** 3) ** (
        1 / 3
    )
    # One work-group's start and end are hidden in part by another's steps, if both fit.
    ends = _START_CYCLES + area * (size if split == 1 else 4) / _WRITTEN_BYTES
    ends *= 0.6 if load > 1 and area < 128 * 256 else 1
    each = _up(_up(sizes.k, depth), split) * depth * step + ends
    parts = sizes.batches * sizes.m * sizes.n * split * 4 / chip.compute_units
    return load * each + (_LAUNCH_CYCLES + parts / _WRITTEN_BYTES if split > 1 else 0)


def _tiles(chip: Chip, sizes: Product) -> Iterator[tuple[Schedule, int]]:
    """Each tile and split that the registers allow, with its number of work-groups."""
    family, output = sizes.family(chip), byte_size(sizes.output)
    most = 2**16 // output if family else 128 * 128 // max(output // 2 - 1, 1)
    heights, widths = (
        [side for side in (16, 32, 64, 128, 256) if side < 2 * max(size, 16)]
        for size in (sizes.m, sizes.n)
    )
    for rows, columns in product(heights, widths):
        if rows <= 128 and (family == "wgmma" or (rows * columns <= most and columns <= 128)):
            groups = sizes.batches * _up(sizes.m, rows) * _up(sizes.n, columns)
            for split in {1, *[max(n * chip.compute_units // groups, 1) for n in (1, 2, 4)]}:
                if split == 1 or split * 128 <= sizes.k:
                    yield Schedule(rows, columns, split=split), groups * split


def for_product(chip: Chip, sizes: Product) -> list[Schedule]:
    """Those worth trying, the likely best first."""
    family, cycles = sizes.family(chip), {}
    for tile, groups in _tiles(chip, sizes):
        load = _up(groups, chip.compute_units)
        schedule, rate = (_on_cores if family else _on_lanes)(chip, sizes, tile, load)
        steps = max(_up(sizes.k, schedule.depth), 1)
        schedule = schedule._replace(split=_up(steps, _up(steps, tile.split)))
        cycles[schedule] = _cycles(chip, sizes, schedule, rate, load)
        if family == "mfma" and min(tile[:2]) >= 64:  # As fast by the manual; a device may tell.
            cycles[schedule._replace(mfma=32)] = cycles[schedule]
    return sorted(cycles, key=lambda each: (cycles[each], -each.columns))


def for_computed_weights(chip: Chip, sizes: Product) -> Schedule:
    """They are not copied in the background, so only other work-groups can hide their loads."""
    rows, columns = [min(max(power_of_two_above(each), 16), 64) for each in (sizes.m, sizes.n)]
    depth = min(max(power_of_two_above(sizes.k), 32), 256 // byte_size(sizes.input))
    groups, steps = sizes.batches * _up(sizes.n, columns), max(_up(sizes.k, depth), 1)
    split = max(min(_up(4 * chip.compute_units, groups), steps // 2), 1)
    lanes = _lanes(chip, rows * columns, 4, 128)
    return Schedule(rows, columns, depth, lanes, 2, _up(steps, _up(steps, split)))


def for_attention(chip: Chip, scores: Product, width: int) -> list[Schedule]:
    """Those that fit shared memory, the likely best first. `width` is that of the values."""
    family, size = scores.family(chip), byte_size(scores.input)
    depth, width = max(power_of_two_above(scores.k), 16), max(power_of_two_above(width), 16)
    least = {"wgmma": 64, "wmma": 64, "mfma": 32}.get(family or "", 16)
    rows = max(min(128 if family and width <= 128 else 64, power_of_two_above(scores.m)), 16)
    while rows > max(least, 32) and scores.batches * _up(scores.m, rows) < chip.compute_units:
        rows //= 2
    tries = [(64, 3), (64, 2), (32, 2), (32, 1), (16, 1)][2 * (family == "wmma") :]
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
            # Short tiles mean too few waves for the chip, so on CDNA each takes 16 rows, not 32.
            is_wide = not family or (family == "mfma" and rows < 128)
            lanes = max(rows * (4 if is_wide else 2), chip.wave_size)
            # With 32x32, two lanes share a row of scores and not four, which halves the exchanges.
            mfma = 32 if family == "mfma" and size == 2 and rows >= 128 and columns >= 32 else 0
            found.append(Schedule(rows, columns, depth, lanes, stages, 1, mfma))
    return list(dict.fromkeys(found))
