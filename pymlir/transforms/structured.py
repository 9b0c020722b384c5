"""Lowers whatever structured ops a module has, running only the passes that it needs."""

from __future__ import annotations

from pymlir.ir import Operation, TensorType, UnrankedTensorType
from pymlir.ods import FunctionOp
from pymlir.rewrite.manager import Steps

DIRECT = frozenset(("arith", "cf", "complex", "func", "index", "math", "memref", "ub", "vector"))
"""The dialects that lower straight to llvm."""

_VIEWS = "memref.subview", "memref.collapse_shape", "memref.expand_shape"
_LOOPING_VECTOR_OPS = "vector.transfer_", "vector.print"


def dialects_in(root: Operation) -> set[str]:
    return {name.partition(".")[0] for name in {op.name for op in root.walk()}}


def has_tensors(root: Operation) -> bool:
    types = {each.type for op in root.walk() for each in op.results}
    for op in root.walk(FunctionOp):
        types.update(op.input_types)
    return any(isinstance(type, TensorType | UnrankedTensorType) for type in types)


def lower_views_and_affine(steps: Steps) -> None:
    """Leave no op, bar those of scf, that lacks a direct lowering."""
    steps.run_if("linalg.", "convert-linalg-to-loops")
    steps.run_if("complex.", "convert-complex-to-standard")
    steps.run_if(_LOOPING_VECTOR_OPS, "convert-vector-to-scf")
    steps.run_if(_VIEWS, "expand-strided-metadata")
    steps.run_if("affine.", "lower-affine")


def lower_structure(steps: Steps) -> None:
    """As `lower_views_and_affine`, and leave branches in place of loops."""
    lower_views_and_affine(steps)
    steps.run_if("scf.", "convert-scf-to-cf")
