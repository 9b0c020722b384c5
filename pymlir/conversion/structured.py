"""Lowers whatever structured ops a module has, running only the passes that it needs."""

from __future__ import annotations

from pymlir.ir import Operation
from pymlir.rewrite import run_passes

DIRECT = frozenset(("arith", "cf", "func", "index", "math", "memref", "ub", "vector"))
"""The dialects that lower straight to llvm."""

_VIEWS = {f"memref.{name}" for name in ("subview", "collapse_shape", "expand_shape")}
_LOOPING_VECTOR_OPS = {f"vector.{name}" for name in ("transfer_read", "transfer_write", "print")}


def dialects_in(root: Operation) -> set[str]:
    return {name.partition(".")[0] for name in {op.name for op in root.walk()}}


def lower_structure(root: Operation) -> None:
    """Leave branches in place of loops, and no view or transfer without a direct lowering."""
    names = {op.name for op in root.walk()}
    steps = ["convert-linalg-to-loops"] * any(name.startswith("linalg.") for name in names)
    steps += ["convert-vector-to-scf"] * bool(names & _LOOPING_VECTOR_OPS)
    steps += ["expand-strided-metadata"] * bool(names & _VIEWS)
    if steps or any(name.startswith("affine.") for name in names):
        steps.append("lower-affine")
    if steps or any(name.startswith("scf.") for name in names):
        steps.append("convert-scf-to-cf")
    run_passes(root, *steps, verify_each=False)
