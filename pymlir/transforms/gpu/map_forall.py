"""Runs the iterations of `scf.forall` loops as the work-groups and work-items of a launch."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from math import prod
from typing import Any

from pymlir.dialects import gpu, scf
from pymlir.dialects.gpu.attributes import MAPPINGS
from pymlir.ir import Operation, Value, at_end, before
from pymlir.transforms import indices as ix

__all__ = ["map_to_blocks", "map_to_threads"]


def _axes(loop: scf.Forall, level: str) -> list[str]:
    kind = MAPPINGS[level].definition
    found: list[Any] = [each for each in loop.mapping or () if isinstance(each, kind)]
    return [each.value for each in found]


def _counts(loop: scf.Forall, level: str) -> dict[str, int]:
    """The iterations along each axis, in the order of the loop's dimensions."""
    axes, counts = _axes(loop, level), ix.integers(loop.upper_bounds)
    if loop.shared or not loop.is_normalized or counts is None or len(set(axes)) != len(counts):
        raise loop.error(f"must be bufferized, count from 0 to constants, and map all to {level}s")
    if len({axis in "xyz" for axis in axes}) > 1:
        raise loop.error("mixes the axes x, y and z with linear ones")
    return dict(zip(axes, counts, strict=True))


def _distribute(loop: scf.Forall, level: str, ids: Sequence[Value], sizes: Sequence[int]) -> None:
    """Replace the loop by its body, which the workers that have an iteration run."""
    counts = _counts(loop, level)
    with before(loop), ExitStack() as guard:
        if counts.keys() <= set("xyz"):
            found: dict[str, ix.Index] = dict(zip("xyz", ids, strict=True))
            spans = [(found[a], counts.get(a, 1), n) for a, n in zip("xyz", sizes, strict=True)]
        else:
            number, order = ix.dot(ids[::-1], ix.row_major(sizes[::-1])), sorted(counts)[::-1]
            found = dict(zip(order, ix.digits(number, [counts[a] for a in order]), strict=True))
            spans = [(number, prod(counts.values()), prod(sizes))]
        if any(wanted > size for _, wanted, size in spans):
            raise loop.error(f"has more iterations than there are {level}s, {list(sizes)}")
        if tests := [ix.compare("ult", at, wanted) for at, wanted, size in spans if wanted < size]:
            guard.enter_context(scf.when(ix.all_of(tests)))
        variables, anchor = [ix.value(found[axis]) for axis in counts], scf.Yield()
        loop.body.entry.terminator.erase()
        loop.body.entry.inline_before(anchor, variables)
        anchor.erase()
    loop.erase()


def map_to_blocks(root: Operation, grid: Sequence[int] = ()) -> gpu.Launch:
    """For the one loop in `root` that is mapped to blocks. It gets a launch, if `root` is none."""
    loops = [each for each in root.walk(scf.Forall) if _axes(each, "block")]
    if len(loops) != 1 or len(grid) not in (0, 3):
        raise root.error("must hold one scf.forall that is mapped to blocks; a grid has 3 sizes")
    (loop,), counts = loops, _counts(loops[0], "block")
    is_linear = not counts.keys() <= set("xyz")
    grid = grid or (
        [prod(counts.values()), 1, 1] if is_linear else [counts.get(a, 1) for a in "xyz"]
    )
    if isinstance(root, gpu.Launch):
        launch = root
    else:
        with before(loop):
            launch = gpu.Launch.over([one := ix.value(1)] * 3, [one] * 3)
        with at_end(launch.body.entry, loop.site):
            loop.move_before(gpu.Terminator())
    with before(launch):
        launch.grid_x, launch.grid_y, launch.grid_z = map(ix.value, grid)
    _distribute(loop, "block", launch.body.arguments[:3], grid)
    return launch


def map_to_threads(launch: gpu.Launch, block: Sequence[int], barriers: bool = True) -> None:
    """For each loop that is mapped to threads. Every work-item runs the ops beside them."""
    if len(block) != 3 or min(block) < 1:
        raise launch.error("needs three positive sizes for its work-groups")
    for loop in launch.walk(scf.Forall):
        if _axes(loop, "warp") or _axes(loop, "warpgroup") or _axes(loop, "lane"):
            raise loop.error("can be mapped to threads, but not to warps or lanes")
        if _axes(loop, "thread"):
            if any(_axes(each, "thread") for each in list(loop.walk(scf.Forall))[1:]):
                raise loop.error("holds another loop that is mapped to threads")
            following = loop.next_op
            _distribute(loop, "thread", launch.body.arguments[3:6], block)
            if barriers and following is not None:
                with before(following):
                    gpu.Barrier()
    with before(launch):
        launch.block_x, launch.block_y, launch.block_z = map(ix.value, block)
