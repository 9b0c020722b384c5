"""The rocdl dialect: LLVM's AMDGPU intrinsics, and the target that names a chip."""

from typing import Any

from pymlir.dialects.rocdl import conversions, matrices, waves  # noqa: F401
from pymlir.dialects.rocdl.base import TargetAttr, dialect

__all__ = ["TargetAttr", "dialect", "op"]


def op(name: str) -> Any:
    """The class of `rocdl.NAME`, to build as in `op("workitem.id.x")(type=i32)`."""
    return dialect.ops[f"rocdl.{name}"]
