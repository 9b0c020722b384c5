"""What the compiler knows of each chip. Adding a chip adds a row."""

from __future__ import annotations

from typing import Any, NamedTuple

from pymlir import matrix_instructions as matrices
from pymlir.ir import MLIRError
from pymlir.ir.diagnostics import did_you_mean
from pymlir.ir.registry import load_entry_point
from pymlir.matrix_instructions import MatrixInstruction

__all__ = ["Chip", "all_chips", "find_chip", "register_chip"]

Size3 = tuple[int, int, int]
_Cores = tuple[MatrixInstruction, ...]

_KIB = 1024
_INT_MAX = 2**31 - 1


class Chip(NamedTuple):
    """A processor's limits and instructions. `chip._replace(name=...)` derives another."""

    name: str
    """As LLVM spells it."""
    back_end: str
    """amdgpu, nvptx, xevm or cpu; or the name of a plug-in's module."""
    wave_size: int = 32
    """The lanes of a hardware wave, unless a kernel asks for another size."""
    workgroup_bytes: int = 48 * _KIB
    """The most shared memory (LDS) that a kernel's own buffers may take."""
    total_workgroup_bytes: int = 48 * _KIB
    """The most with what its launch adds."""
    private_bytes: int = 64 * _KIB
    """The most for each work-item."""
    max_items: int = 1024
    """In a work-group."""
    max_block: Size3 = 1024, 1024, 64
    max_grid: Size3 = _INT_MAX, 65_535, 65_535
    """In work-groups."""
    max_grid_items: int = 2**63 - 1
    """The most work-items along x, in all groups."""
    banks: int = 32
    """Of shared memory, 4 bytes wide each."""
    version: int = 0
    """The ISA version of an AMD chip (9402), or an NVIDIA chip's compute capability (90)."""
    generation: str = ""
    """Chips of one generation share the code that exchanges values between lanes."""
    matrix_instructions: tuple[MatrixInstruction, ...] = ()
    """The fastest first."""
    compute_units: int = 64
    """Multiprocessors, in a typical product. It guides how finely work is split."""
    cache_bandwidth: int = 40
    """The bytes that each gets from the L2 cache in a cycle, roughly. It guides the tiles' size."""
    has_async_copies: bool = False
    """Whether a lane can copy to shared memory in the background (`cp.async`)."""
    has_buffer_loads: bool = False
    """Whether to load through AMD's buffer descriptors."""
    direct_copy_bytes: int = 0
    """What each lane moves in one of AMD's loads straight to LDS, where those are wide."""
    has_matrix_loads: bool = False
    """Whether a wave can load 8x8 matrices from shared memory (`ldmatrix`)."""
    permutes_by_halves: bool = False
    """Whether `ds_bpermute` stays within each half of a wave of 64."""
    vector_bytes: int = 32
    vector_registers: int = 16
    cores: int = 1
    """These three describe a CPU."""
    has_host_memory: bool = False
    """Whether kernels can use any of the host's memory."""
    has_tanh: bool = False
    """Whether it has NVIDIA's `tanh.approx`."""

    @property
    def matrix_cores(self) -> str:
        """The family of its plainest matrix instruction."""
        return self.matrix_instructions[-1].family if self.matrix_instructions else "none"

    @staticmethod
    def named(name: str) -> Chip:
        """How a pass's option of this type is read."""
        return find_chip(name)

    def __str__(self) -> str:
        return self.name


PORTABLE = Chip("any GPU", "")
"""The limits that every supported GPU meets, for passes that know no chip."""

CPU = Chip(
    "cpu",
    "cpu",
    workgroup_bytes=2048 * _KIB,
    total_workgroup_bytes=2048 * _KIB,
    max_items=1 << 16,
    max_block=(1 << 16,) * 3,
    max_grid=(_INT_MAX,) * 3,
    has_host_memory=True,
)


def _amd(generation: str, versions: dict[str, int], kib: int = 64, **facts: object) -> list[Chip]:
    common = Chip(
        "",
        "amdgpu",
        workgroup_bytes=kib * _KIB,
        total_workgroup_bytes=kib * _KIB,
        private_bytes=131_056,
        max_block=(1024, 1024, 1024),
        max_grid_items=2**32 - 1,
        generation=generation,
    )._replace(**facts)  # type: ignore[arg-type]
    return [common._replace(name=name, version=version) for name, version in versions.items()]


def _cdna(name: str, version: int, cores: _Cores, units: int, **facts: Any) -> list[Chip]:
    facts |= {"wave_size": 64, "matrix_instructions": cores, "compute_units": units}
    return _amd("gcn5", {name: version}, has_buffer_loads=True, **facts)


def _nvidia(name: str, version: int, kib: int, cores: _Cores, units: int) -> Chip:
    return Chip(
        name,
        "nvptx",
        total_workgroup_bytes=kib * _KIB,
        private_bytes=512 * _KIB,
        version=version,
        matrix_instructions=cores,
        compute_units=units,
        cache_bandwidth=72 if version == 90 else 40,
        has_async_copies=version >= 80,
        has_matrix_loads=version >= 75,
        has_tanh=version >= 75,
    )


def _intel(name: str) -> Chip:
    shared, sizes = 128 * _KIB, (1024, 1024, 1024)
    chip = Chip(name, "xevm", 16, shared, shared, 256 * _KIB, 1024, sizes, (_INT_MAX,) * 3)
    return chip._replace(matrix_instructions=matrices.XE)


_ROWS = [
    *_amd("gcn5", {"gfx900": 9000, "gfx906": 9006}, wave_size=64),
    *_cdna("gfx908", 9008, matrices.CDNA1, 120),
    *_cdna("gfx90a", 9010, matrices.CDNA2, 104),
    *_cdna("gfx942", 9402, matrices.CDNA3, 304),
    *_cdna("gfx950", 9500, matrices.CDNA4, 256, kib=160, banks=64, direct_copy_bytes=16),
    *_amd("rdna2", {"gfx1030": 10300, "gfx1036": 10306}, permutes_by_halves=True),
    *_amd(
        "rdna3",
        {"gfx1100": 11000, "gfx1101": 11001, "gfx1102": 11002, "gfx1103": 11003}
        | {"gfx1150": 11500, "gfx1151": 11501},
        permutes_by_halves=True,
        matrix_instructions=matrices.RDNA3,
    ),
    *_amd("rdna4", {"gfx1200": 12000, "gfx1201": 12001}, matrix_instructions=matrices.RDNA4),
    _nvidia("sm_70", 70, 96, (), 80),
    _nvidia("sm_75", 75, 64, matrices.TURING, 40),
    _nvidia("sm_80", 80, 163, matrices.AMPERE, 108),
    _nvidia("sm_86", 86, 99, matrices.AMPERE, 84),
    _nvidia("sm_87", 87, 163, matrices.AMPERE, 16),
    _nvidia("sm_89", 89, 99, matrices.ADA, 128),
    _nvidia("sm_90", 90, 227, matrices.FROM_HOPPER, 132),
    _nvidia("sm_90a", 90, 227, matrices.HOPPER, 132)._replace(workgroup_bytes=227 * _KIB),
    _nvidia("sm_100", 100, 227, matrices.FROM_HOPPER, 148),
    _nvidia("sm_103", 103, 227, matrices.FROM_HOPPER, 148),
    _nvidia("sm_120", 120, 99, matrices.FROM_HOPPER, 170),
    _nvidia("sm_121", 121, 99, matrices.FROM_HOPPER, 48),
    _intel("pvc"),
    _intel("bmg"),
    CPU,
]
_chips = {chip.name: chip for chip in _ROWS}


def register_chip(chip: Chip) -> None:
    """Add a chip, or replace the record of that name."""
    _chips[chip.name] = chip


def all_chips(*back_ends: str) -> list[Chip]:
    """The known chips of these back ends, or of all."""
    return [chip for chip in _chips.values() if not back_ends or chip.back_end in back_ends]


def find_chip(name: str, *back_ends: str) -> Chip:
    """A bundled or registered chip, or one from an entry point; of these back ends, if any."""
    if name not in _chips:
        load_entry_point("pymlir.chips", name)
    known = {chip.name: chip for chip in all_chips(*back_ends)}
    if name not in known:
        hint = did_you_mean(name, known) or f"; the chips are {', '.join(known)}"
        raise MLIRError(f"unknown chip '{name}'{hint}")
    return known[name]
