"""What `function.profile` gives."""

from __future__ import annotations

import html
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pymlir.chips import Size3


class KernelTime(NamedTuple):
    """The launches of one kernel with one set of sizes. None is what the device does not tell."""

    kernel: str
    location: str
    launches: int
    milliseconds: float
    grid: Size3
    block: Size3
    registers: str | None
    shared_bytes: int | None
    scratch_bytes: int | None


_HEADINGS = "kernel source launches ms share grid block registers shared scratch".split()


class Profile:
    """Each kernel's time in one call, in the order of the first launches. It shows as a table."""

    def __init__(self, kernels: Sequence[KernelTime], result: object) -> None:
        self.kernels, self.result = kernels, result
        self.milliseconds = sum([each.milliseconds for each in kernels])

    def __iter__(self) -> Iterator[KernelTime]:
        return iter(self.kernels)

    def _rows(self) -> list[Sequence[str]]:
        rows: list[Sequence[str]] = [_HEADINGS]
        for name, location, launches, time, grid, block, *resources in self.kernels:
            times = f"{time:.4f}", f"{time / (self.milliseconds or 1):.0%}"
            sizes = ["x".join(map(str, each)) for each in (grid, block)]
            known = ["-" if each is None else str(each) for each in resources]
            rows.append([name, location, str(launches), *times, *sizes, *known])
        launched = sum([each.launches for each in self.kernels])
        return [*rows, ["total", "", str(launched), f"{self.milliseconds:.4f}", *[""] * 6]]

    def __repr__(self) -> str:
        rows = self._rows()
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        cells = [
            [
                cell.ljust(widths[at]) if at < 2 else cell.rjust(widths[at])
                for at, cell in enumerate(row)
            ]
            for row in rows
        ]
        return "\n".join(["  ".join(row).rstrip() for row in cells])

    def _repr_html_(self) -> str:
        rows = [
            "".join([f"<{tag}>{html.escape(cell)}</{tag}>" for cell in row])
            for at, row in enumerate(self._rows())
            for tag in ["td" if at else "th"]
        ]
        return "<table>" + "".join([f"<tr>{row}</tr>" for row in rows]) + "</table>"
