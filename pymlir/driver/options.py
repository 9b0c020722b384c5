"""How to compile."""

from __future__ import annotations

from typing import Literal, NamedTuple

from pymlir.chips import Chip, find_chip

TUNING = (
    "gpu-pipeline-copies",
    "gpu-eliminate-barriers",
    "gpu-choose-layouts",
    "gpu-unroll-private-loops",
    "gpu-narrow-indices",
)
"""The passes that make kernels faster and leave their results as they are, in order."""
TUNING_BY_CHIP = "gpu-pipeline-copies", "gpu-choose-layouts"
"""Those of them that take the chip."""

Goal = Literal["program", "kernels", "mlir", "llvm", "isa", "binary", "object", "shared", "header"]
"""Host code and kernels for this process; its kernels alone; or what `pymlir-cc --emit` names."""


class Options(NamedTuple):
    chip: Chip = find_chip("gfx942")
    goal: Goal = "binary"
    wave_size: int | None = None
    """None leaves it to each kernel: see `gpu-fit-launches`."""
    fp_contract: bool = False
    check: bool | None = None
    """On the CPU. None tests bounds, cheaply; True watches each access; False tests nothing."""
    runtime: str = "HIP"
    """Whose `printf` AMD kernels call."""
    tuning: tuple[str, ...] = TUNING
    schedules: tuple[str, ...] = ()
    """For the kernels that linalg ops become, in order. See `air-tile-linalg`."""
    tune: bool = False
    """Whether the runtime chooses the other schedules, by timing some."""
    arguments: str = "apart"
    """Whether a GPU's kernels may take written arrays to be "apart" from the others, or "any"."""
    aligned: bool = True
    """Whether they promise the base pointers of specs/kernel-abi.md."""
    cpu: str = ""
    """LLVM's name for the CPU of a file made ahead of time, if that is not this one."""
    libraries: tuple[str, ...] = ()
    """The shared libraries whose functions a program in this process may call."""
    verbose: bool = False
    """Whether to remark on schedules, and on work that stays on a GPU's host or in one lane."""

    @property
    def lanes_of_pe(self) -> int:
        return self.wave_size or 64
