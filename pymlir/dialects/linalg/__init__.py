"""The linalg dialect: loop nests over tensors and memrefs, as ops.

Named ops with no class here are found by name: `dialect.ops["linalg.add"]([a, b], [c])`.
"""

from pymlir.dialects.linalg import canonical, canonical_relayout  # noqa: F401
from pymlir.dialects.linalg.base import Index, StructuredOp, Yield, dialect
from pymlir.dialects.linalg.composite import (
    Softmax,
    WinogradFilterTransform,
    WinogradInputTransform,
    WinogradOutputTransform,
)
from pymlir.dialects.linalg.contractions import BatchMatmul, BatchReduceMatmul, Contract, Matmul
from pymlir.dialects.linalg.generic import Broadcast, Generic, IteratorType, Map, Reduce, Transpose
from pymlir.dialects.linalg.named import Copy, Elementwise, Fill, FillRng2D
from pymlir.dialects.linalg.relayout import Pack, Unpack
from pymlir.dialects.linalg.scalars import BinaryFn, ElementwiseKind, TernaryFn, TypeFn, UnaryFn

__all__ = [
    "BatchMatmul",
    "BatchReduceMatmul",
    "BinaryFn",
    "Broadcast",
    "Contract",
    "Copy",
    "Elementwise",
    "ElementwiseKind",
    "Fill",
    "FillRng2D",
    "Generic",
    "Index",
    "IteratorType",
    "Map",
    "Matmul",
    "Pack",
    "Reduce",
    "Softmax",
    "StructuredOp",
    "TernaryFn",
    "Transpose",
    "TypeFn",
    "UnaryFn",
    "Unpack",
    "WinogradFilterTransform",
    "WinogradInputTransform",
    "WinogradOutputTransform",
    "Yield",
    "dialect",
]
