"""Machine code for this CPU."""

from __future__ import annotations

import re
from functools import cache
from importlib.resources import files

from pymlir._cores import core_count
from pymlir.chips import CPU, Chip
from pymlir.codegen import toolchain

_MOST_OPTIMISED_BYTES = 1 << 20
"""LLVM's optimiser takes 10 s over a function of so much IR, and minutes over a larger one."""


@cache
def host_machine() -> toolchain.Machine:
    binding = toolchain.llvm()
    triple, chip = binding.get_process_triple(), binding.get_host_cpu_name()
    return toolchain.Machine(triple, chip, binding.get_host_cpu_features().flatten(), slp=True)


@cache
def host_chip() -> Chip:
    """The record of this CPU."""
    features = host_machine().features.split(",")
    size = 64 if "+avx512bw" in features else 32 if "+avx2" in features else 16
    registers = 32 if size == 64 or "+neon" in features else 16
    return CPU._replace(vector_bytes=size, vector_registers=registers, cores=core_count())


def affordable(source: str) -> tuple[str, toolchain.Machine]:
    """Spares the optimiser a huge function: that one alone if it can, so that loops stay fast."""
    parts = source.split("\ndefine ")
    for number, part in enumerate(parts):
        if len(part) > _MOST_OPTIMISED_BYTES:
            header, newline, body = part.partition("\n")
            header, count = re.subn(r' noinline(?=[^"]*$)', r"\g<0> optnone", header)
            if not count or len(part) > 8 * _MOST_OPTIMISED_BYTES:
                return source, host_machine()._replace(level=0)
            parts[number] = header + newline + body
    return "\ndefine ".join(parts), host_machine()


def machine_code(source: str) -> bytes:
    """An object file, from LLVM IR or from the cache."""
    source, machine = affordable(source)
    return toolchain.remembered(
        [source, machine], lambda: toolchain.emit(source, machine, "object")
    )


@cache
def support_source() -> str:
    """LLVM IR for what any compiled program needs beside the C library."""
    folder = files(__package__)
    return "\n".join([folder.joinpath(name).read_text() for name in ("builtins.ll", "pool.ll")])


@cache
def builtin_names() -> frozenset[str]:
    """The functions in it that a program may call."""
    return frozenset(re.findall(r"(?m)^define \w+ @(print\w+)", support_source()))
