"""The transform dialect: scripts, written as IR, that say how to transform other IR."""

from pymlir.dialects.transform import (
    control,
    handles,
    loops,
    matchers,
    others,
    patterns,
    structured,
)
from pymlir.dialects.transform.base import TransformOp, dialect

__all__ = [
    "TransformOp", "control", "dialect", "handles", "loops", "matchers", "others", "patterns",
    "structured",
]  # fmt: skip
