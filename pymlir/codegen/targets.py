"""Finds the back end for a chip or a target attribute. Each is a module with these functions."""

from __future__ import annotations

import re
from importlib import import_module
from typing import Literal, NamedTuple, Protocol, cast

from pymlir.chips import Chip
from pymlir.dialects import gpu
from pymlir.ir import Attribute, MLIRError, Operation
from pymlir.rewrite import Pass

Format = Literal["llvm", "isa", "binary"]

BY_DIALECT = {
    "amdgpu": "amdgpu",
    "rocdl": "amdgpu",
    "nvvm": "nvptx",
    "warp": "nvptx",
    "xevm": "xevm",
}
"""The back end that each vendor's dialect is for."""


class Resources(NamedTuple):
    """What a kernel takes of a chip. None where the compiler does not know."""

    kernel: str
    workgroup_bytes: int
    scratch_bytes: int | None = None
    registers: str | None = None
    occupancy: str | None = None


class BackEnd(Protocol):
    """What the module that a chip's `back_end` names offers."""

    OBJECT_KIND: str
    """How a `#gpu.object` calls the binary: "bin" or "assembly"."""

    def target(self, chip: Chip) -> Attribute:
        """The target attribute for one of its chips."""

    def lowering(self, chip: Chip, runtime: str) -> list[Pass]:
        """The passes that take a tuned `gpu.module` to the llvm dialect."""

    def serialize(self, module: gpu.Module, target: Attribute, format: Format) -> bytes:
        """Compile a lowered module."""

    def resources(self, module: gpu.Module, target: Attribute) -> list[Resources]:
        """What each kernel of a lowered module takes."""


def _load(name: str) -> BackEnd:
    is_bundled = name in BY_DIALECT.values()
    return cast("BackEnd", import_module(f"pymlir.codegen.{name}" if is_bundled else name))


def back_end_of(chip: Chip) -> BackEnd:
    if chip.back_end == "cpu":
        raise MLIRError(f"'{chip}' is no GPU, so it has no code objects")
    return _load(chip.back_end)


def for_target(target: Attribute) -> BackEnd:
    dialect = str(target)[1:].partition(".")[0]
    if dialect not in BY_DIALECT:
        raise MLIRError(f"no back end compiles for {target}")
    return _load(BY_DIALECT[dialect])


def serialize(module: gpu.Module, target: Attribute, format: Format) -> bytes:
    """Compile for one target. An error with no better place is put at the module."""
    try:
        return for_target(target).serialize(module, target, format)
    except MLIRError as error:
        if "Cannot select" in str(error) and (culprit := _culprit(module, error)) is not module:
            raise culprit.error(
                f"is an instruction that {getattr(target, 'chip', '')} lacks"
            ) from None
        raise error.at(_culprit(module, error).site) from None


def serialize_first(module: gpu.Module, format: Format) -> bytes:
    assert module.targets
    return serialize(module, module.targets[0], format)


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
