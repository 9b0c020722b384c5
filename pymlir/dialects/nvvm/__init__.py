"""The nvvm dialect: the instructions of NVIDIA's GPUs, and the target that names a chip."""

from typing import Any

from pymlir.dialects.nvvm import memory, threads  # noqa: F401
from pymlir.dialects.nvvm.base import Instruction, ShapeAttr, TargetAttr, dialect
from pymlir.dialects.nvvm.matrices import LdMatrix, MmaSync, StMatrix, TileShapeAttr, WgmmaAsync

__all__ = [
    "Instruction",
    "LdMatrix",
    "MmaSync",
    "ShapeAttr",
    "StMatrix",
    "TargetAttr",
    "TileShapeAttr",
    "WgmmaAsync",
    "dialect",
    "op",
]


def op(name: str) -> Any:
    """The class of `nvvm.NAME`, to build as in `op("read.ptx.sreg.tid.x")(type=i32)`."""
    return dialect.ops[f"nvvm.{name}"]
