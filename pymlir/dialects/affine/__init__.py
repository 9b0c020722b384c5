"""The affine dialect: loops, conditions and accesses whose indices are affine functions."""

from pymlir.dialects.affine import canonical, canonical_indexing  # noqa: F401
from pymlir.dialects.affine.arithmetic import Apply, Max, Min
from pymlir.dialects.affine.base import Yield, dialect
from pymlir.dialects.affine.builders import loop
from pymlir.dialects.affine.control_flow import For, If
from pymlir.dialects.affine.indexing import DelinearizeIndex, LinearizeIndex
from pymlir.dialects.affine.memory import (
    DmaStart,
    DmaWait,
    Load,
    Prefetch,
    Store,
    VectorLoad,
    VectorStore,
)
from pymlir.dialects.affine.parallel import Parallel

__all__ = [
    "Apply", "DelinearizeIndex", "DmaStart", "DmaWait", "For", "If", "LinearizeIndex", "Load",
    "Max", "Min", "Parallel", "Prefetch", "Store", "VectorLoad", "VectorStore", "Yield", "dialect",
    "loop",
]  # fmt: skip
