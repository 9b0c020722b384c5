"""OpenCL C to MLIR. specs/opencl.md says what the kernels look like."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from pymlir.ir import MLIRError, Source, detached, emit, verify

if TYPE_CHECKING:
    from pymlir.dialects.builtin import Module
    from pymlir.frontend.opencl.kernels import Signature

__all__ = ["translate"]

_NO_CONTRACTION = re.compile(r"FP_CONTRACT\s+OFF|contract\s*\(\s*off")


def translate(source: Source, options: Sequence[str] = ()) -> Module:
    """A program's kernels in a `gpu.module`. `options` are clBuildProgram's, such as `-DN=4`."""
    from pymlir.frontend.opencl.raising import raise_to_affine

    module, _ = read_program(source, options)
    raise_to_affine(module)
    verify(module)
    return module


def read_program(
    source: Source, options: Sequence[str], uneven_groups: bool = False
) -> tuple[Module, list[Signature]]:
    """As `translate`, before raising, and with the signature of each kernel.

    With `uneven_groups`, a launch may be one part of a range, and takes the sizes of the whole.
    """
    try:
        from pymlir.frontend.opencl.parser import parse
        from pymlir.frontend.opencl.preprocess import preprocess
    except ModuleNotFoundError as error:
        cause = f"OpenCL C needs {error.name}: pip install 'pymlir[opencl]'"
        raise MLIRError(cause) from None
    from pymlir.frontend.opencl.kernels import build_module
    from pymlir.frontend.opencl.options import read_options
    from pymlir.frontend.opencl.reach import KERNEL, without_unreached
    from pymlir.frontend.opencl.scopes import Unit
    from pymlir.frontend.opencl.tokens import PRAGMA, Token

    settings = read_options(options)
    tokens = preprocess(source, settings)
    may_fuse = not any(_NO_CONTRACTION.search(each.value) for each in tokens if each.type == PRAGMA)

    def build(tokens: Sequence[Token]) -> tuple[Module, list[Signature]]:
        tree = parse(tokens)
        with detached():
            unit = Unit(tree.attributes, settings, may_fuse)
            return build_module(tree, unit, (source, 0), uneven_groups)

    try:
        module, signatures = build(tokens)
    except MLIRError as error:
        reached = without_unreached(tokens)
        if len(reached) == len(tokens) or not any(each.value in KERNEL for each in reached):
            raise
        module, signatures = build(reached)
        cause = f"{error.diagnostic.message}, in a function that no kernel calls"
        emit("warning", cause, error.diagnostic.site)
    module.run("canonicalize", "cse")
    return module, signatures
