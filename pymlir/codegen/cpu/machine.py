"""Machine code for this CPU."""

from __future__ import annotations

from functools import cache

from pymlir.codegen import toolchain

_MOST_OPTIMISED_BYTES = 1 << 20
"""LLVM's optimiser takes 10 s over a function of so much IR, and minutes over a larger one."""


@cache
def host_machine() -> toolchain.Machine:
    binding = toolchain.llvm()
    triple, chip = binding.get_process_triple(), binding.get_host_cpu_name()
    return toolchain.Machine(triple, chip, binding.get_host_cpu_features().flatten(), slp=True)


def _machine_for(source: str) -> toolchain.Machine:
    is_huge = max(map(len, source.split("\ndefine "))) > _MOST_OPTIMISED_BYTES
    return host_machine()._replace(level=0) if is_huge else host_machine()


def machine_code(source: str) -> bytes:
    """An object file, from LLVM IR or from the cache."""
    machine = _machine_for(source)
    return toolchain.remembered(
        [source, machine], lambda: toolchain.emit(source, machine, "object")
    )
