"""Dealing work among a CPU's cores."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from pymlir.dialects import gpu, scf
from pymlir.ir import at_end
from pymlir.transforms import indices as ix
from pymlir.transforms.indices import Index

_TASK_CYCLES = 40_000
"""Below this much work, waking another core takes longer than doing it."""
_TASKS_PER_CORE = 4
"""So that a core which starts late, or is shared, holds nobody up."""


class Processor(NamedTuple):
    vector_bytes: int
    registers: int
    cores: int

    def tasks_for(self, cycles: Index) -> Index:
        """Into how many parts to cut so much work."""
        if self.cores == 1:
            return 1
        wanted = ix.minimum(ix.divide(cycles, _TASK_CYCLES), _TASKS_PER_CORE * self.cores)
        return ix.maximum(
            ix.multiply(ix.divide(wanted, self.cores), self.cores),
            ix.minimum(ix.maximum(wanted, 1), self.cores),
        )


@contextmanager
def tasks(count: Index, is_parallel: bool) -> Iterator[Index]:
    """Build what each of so many tasks does, in any order; gives the task's number."""
    if count == 1:
        yield 0
    elif not is_parallel:
        with scf.loop(0, count) as number:
            yield number
    else:
        one = ix.value(1)
        launch = gpu.Launch.over([ix.value(count), one, one], [one] * 3)
        with at_end(launch.body.entry):
            yield launch.block_ids[0]
            gpu.Terminator()
