"""A launch as a kernel, and its grid."""

from __future__ import annotations

from contextlib import ExitStack

from pymlir.dialects import air, gpu, scf
from pymlir.ir import (
    at_end,
    before,
)
from pymlir.ods import is_effect_free
from pymlir.transforms import indices as ix
from pymlir.transforms.core.inlining import move_here


def _lone_level(level: air.Hierarchy, launch: air.Launch) -> air.Hierarchy | None:
    """The segment that is all that `level` does, if the host can know its size."""
    busy = [op for op in level.body.entry.ops[:-1] if not is_effect_free(op)]
    if len(busy) != 1 or not isinstance(busy[0], air.Segment | air.Launch):
        return None
    known = all(isinstance(ix.literal(n), int) or not launch.contains(n) for n in busy[0].sizes)
    return busy[0] if known else None


def start_kernel(launch: air.Launch) -> gpu.Launch:
    """Replace `launch` by a kernel of one work-item, whose grid takes in the segments' spaces."""
    levels: list[air.Hierarchy] = [launch]
    while (inner := _lone_level(levels[-1], launch)) is not None:
        levels.append(inner)
    sizes = [ix.literal(size) for level in levels for size in level.sizes]
    # x has the longest range on every GPU, so it takes the dimensions beyond three.
    along_x = [*sizes[:1], *sizes[3:]]
    with before(launch), ExitStack() as guard:
        if doubtful := [n for n in sizes if not isinstance(n, int) or n < 1]:
            guard.enter_context(scf.when(ix.all_of([ix.compare("sgt", n, 0) for n in doubtful])))
        grid = [ix.product(along_x), *sizes[1:3], 1, 1][:3]
        kernel = gpu.Launch.over([ix.value(size) for size in grid], [ix.value(1)] * 3)
    with at_end(kernel.body.entry, launch.site):
        from_x = ix.digits(kernel.block_ids[0], along_x)
        ids = iter([*from_x[:1], *kernel.block_ids[1:], *from_x[1:]])
        for level in levels:
            for old in level.ids:
                old.replace_all_uses_with(ix.value(next(ids)))
        move_here(launch.body.entry)
        gpu.Terminator()
    for level in reversed(levels):
        if level is not launch:
            with before(level):
                move_here(level.body.entry)
        level.erase()
    return kernel
