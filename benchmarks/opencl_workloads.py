"""What the host of an OpenCL application does, as data that any implementation can run."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple


@dataclass(frozen=True)
class Local:
    size: int


@dataclass(frozen=True)
class Texture:
    """An array, as a read-only 2D image of one channel."""

    array: str


class Launch(NamedTuple):
    kernel: str
    global_size: Sequence[int]
    local_size: Sequence[int] | None
    arguments: list[Any]
    """NumPy scalars, the names of arrays, and the two classes above."""
    program: int = 0


class Workload(NamedTuple):
    programs: list[tuple[str, list[str]]]
    """The text and the build options of each."""
    arrays: dict[str, Any]
    launches: list[Launch]
    outputs: Sequence[str] = ()
    """The arrays to compare; by default all."""
    pocl_method: str = "auto"
    """PoCL 7.1's default miscompiles a `break` between two barriers, and "cbs" does not."""
