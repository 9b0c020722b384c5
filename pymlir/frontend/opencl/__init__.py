"""OpenCL C 1.2 to MLIR. specs/opencl.md says what the kernels look like."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from pymlir.ir import MLIRError, Source, detached, verify

if TYPE_CHECKING:
    from pymlir.dialects.builtin import Module
    from pymlir.frontend.opencl.kernels import Signature

__all__ = ["translate"]


def translate(source: Source, options: Sequence[str] = ()) -> Module:
    """A program's kernels in a `gpu.module`. `options` are clBuildProgram's, such as `-DN=4`."""
    from pymlir.frontend.opencl.raising import raise_to_affine

    module, _ = read_program(source, options)
    raise_to_affine(module)
    verify(module)
    return module


def read_program(source: Source, options: Sequence[str]) -> tuple[Module, list[Signature]]:
    """As `translate`, before raising, and with the signature of each kernel."""
    try:
        from pymlir.frontend.opencl.parser import parse
    except ModuleNotFoundError as error:
        cause = f"OpenCL C needs {error.name}: pip install 'pymlir[opencl]'"
        raise MLIRError(cause) from None
    from pymlir.frontend.opencl.c_types import DOUBLE, FLOAT
    from pymlir.frontend.opencl.kernels import build_module
    from pymlir.frontend.opencl.options import read_options
    from pymlir.frontend.opencl.preprocess import preprocess
    from pymlir.frontend.opencl.scopes import Unit

    settings = read_options(options)
    tokens, pragmas = preprocess(source, settings)
    tree, plain_float = parse(tokens), FLOAT if settings.single_precision_constants else DOUBLE
    unit = Unit(tree.attributes, plain_float, may_fuse="OPENCL FP_CONTRACT OFF" not in pragmas)
    with detached():
        module, signatures = build_module(tree, unit, (source, 0))
    module.run("canonicalize", "cse")
    return module, signatures
