"""The work-items that share a tile."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from pymlir.analysis.forms import Atom, Form
from pymlir.chips import PORTABLE, Chip
from pymlir.ir import Type, Value
from pymlir.layouts import Bases, Layout, Level, Step, apply
from pymlir.transforms.indices import Index


def _number(value: Index, count: int) -> Form:
    return Form(value) if isinstance(value, int) else Form.of(Atom("value", 0, count - 1, value))


class Team(NamedTuple):
    """`waves` waves of `lanes` lanes. `lane` and `wave` are the work-item's own numbers."""

    lane: Index
    lanes: int
    wave: Index = 0
    waves: int = 1
    chip: Chip = PORTABLE
    scratch: Callable[[Sequence[int], Type], Value] | None = None
    """Gives the team a new buffer of this shape in work-group memory. Several waves need it."""
    wave_size: int = 0
    """What `gpu.shuffle` spans, where that is more than `lanes`."""

    @property
    def size(self) -> int:
        return self.lanes * self.waves

    def image(self, threads: Bases) -> Form:
        """The work-item's image under a map whose inputs are the lane's bits, then the wave's."""
        count = self.lanes.bit_length() - 1
        lane = apply(threads[:count], _number(self.lane, self.lanes))
        return lane + apply(threads[count:], _number(self.wave, self.waves))

    def origin(self, layout: Layout) -> list[Form]:
        """The coordinates of the element in the work-item's first register."""
        return [self.image(layout.along(dim, layout.threads)) for dim in range(len(layout.shape))]

    def blocked(self, shape: Sequence[int], fastest: int | None = None, run: int = 1) -> Layout:
        """Each lane has `run` adjacent elements along `fastest`, and its neighbour the next."""
        order = sorted(range(len(shape)), key=lambda dim: (dim != fastest, -dim))
        left = list(shape)
        steps: list[Step] = []
        wanted: list[tuple[Level, int]] = [("lane", self.lanes), ("wave", self.waves)]
        if order:
            steps.append(("register", order[0], min(run, left[order[0]])))
            left[order[0]] //= steps[0][2]
        for level, count in wanted:
            # Waves take whole rows where they can, so that a row's reduction stays in a wave.
            for dim in order if level == "lane" else [*order[1:], *order[:1]]:
                steps.append((level, dim, taken := min(count, left[dim])))
                count, left[dim] = count // taken, left[dim] // taken
            steps.append((level, None, count))
        return Layout.of(shape, *steps, *[("register", dim, shape[dim]) for dim in order])
