"""Finds the back end for a chip or a target attribute. Each is a module with these functions."""

from __future__ import annotations

import re
from importlib import import_module
from typing import TYPE_CHECKING, Literal, NamedTuple, Protocol, cast

from pymlir.dialects import gpu
from pymlir.ir import Attribute, MLIRError, Operation
from pymlir.ir.diagnostics import did_you_mean

if TYPE_CHECKING:
    from pymlir.codegen.gpu_pipeline import Options

Format = Literal["llvm", "isa", "binary"]

CHIPS = {
    "amdgpu": ("gfx908", "gfx90a", "gfx942", "gfx950", "gfx1100", "gfx1201"),
    "nvptx": tuple(f"sm_{n}" for n in "70 75 80 86 87 89 90 90a 100 103 120 121".split()),
    "xevm": ("pvc", "bmg"),
}
_BY_DIALECT = {"rocdl": "amdgpu", "nvvm": "nvptx", "xevm": "xevm"}


class Resources(NamedTuple):
    """What a kernel takes of a chip. None where the compiler does not know."""

    kernel: str
    workgroup_bytes: int
    scratch_bytes: int | None = None
    registers: str | None = None
    occupancy: str | None = None


class BackEnd(Protocol):
    """What `pymlir.codegen.NAME` offers."""

    OBJECT_KIND: str
    """How a `#gpu.object` calls the binary: "bin" or "assembly"."""

    def lower(self, module: gpu.Module, options: Options) -> None:
        """Attach the target for `options.chip`, and lower the module to the llvm dialect."""

    def serialize(self, module: gpu.Module, target: Attribute, format: Format) -> bytes:
        """Compile a lowered module."""

    def resources(self, module: gpu.Module, target: Attribute) -> list[Resources]:
        """What each kernel of a lowered module takes."""


def _load(name: str) -> BackEnd:
    return cast("BackEnd", import_module(f"pymlir.codegen.{name}"))


def check_chip(chip: str, *families: str) -> str:
    """The name of the chip's back end, which must be one of `families` if any is given."""
    known = {each: name for name in families or CHIPS for each in CHIPS[name]}
    if chip not in known:
        hint = did_you_mean(chip, known) or f"; the chips are {', '.join(known)}"
        raise MLIRError(f"unknown chip '{chip}'{hint}")
    return known[chip]


def for_chip(chip: str) -> BackEnd:
    return _load(check_chip(chip))


def for_target(target: Attribute) -> BackEnd:
    dialect = str(target)[1:].partition(".")[0]
    if dialect not in _BY_DIALECT:
        raise MLIRError(f"no back end compiles for {target}")
    return _load(_BY_DIALECT[dialect])


def serialize(module: gpu.Module, target: Attribute, format: Format) -> bytes:
    """Compile for one target. An error with no better place is put at the module."""
    try:
        return for_target(target).serialize(module, target, format)
    except MLIRError as error:
        raise error.at(_culprit(module, error).site) from None


def _culprit(module: gpu.Module, error: MLIRError) -> Operation:
    """The op of the intrinsic that LLVM's message names, else the module."""
    if named := re.search(r"intrinsic %llvm\.((?:amdgcn\.)?(\S+))", error.diagnostic.message):
        for op in module.walk():
            called = str(op.attributes.get("intrin", "")).strip('"') or op.name
            if called in (f"llvm.{named[1]}", f"rocdl.{named[2]}"):
                return op
    return module


def attach(root: Operation, target: Attribute, pattern: str = "") -> None:
    """Give a target to the `gpu.module`s at or inside `root` whose names match a regex."""
    try:
        matches = re.compile(pattern).search
    except re.error as error:
        raise MLIRError(f"'{pattern}' is not a regular expression: {error}") from None
    for module in root.walk(gpu.Module):
        if matches(module.sym_name):
            module.targets = list(dict.fromkeys([*(module.targets or ()), target]))
