"""The tensor dialect: making and taking apart immutable n-D arrays."""

from pymlir.dialects.tensor import canonical_casts, canonical_padding, canonical_values  # noqa: F401
from pymlir.dialects.tensor.base import dialect
from pymlir.dialects.tensor.casts import Bitcast, Cast, CollapseShape, ExpandShape, Reshape
from pymlir.dialects.tensor.elements import (
    Dim,
    Empty,
    Extract,
    FromElements,
    Gather,
    Generate,
    Insert,
    Rank,
    Scatter,
    Splat,
    Yield,
)
from pymlir.dialects.tensor.slices import (
    Concat,
    ExtractSlice,
    InsertSlice,
    Pad,
    ParallelInsertSlice,
)

__all__ = [
    "Bitcast",
    "Cast",
    "CollapseShape",
    "Concat",
    "Dim",
    "Empty",
    "ExpandShape",
    "Extract",
    "ExtractSlice",
    "FromElements",
    "Gather",
    "Generate",
    "Insert",
    "InsertSlice",
    "Pad",
    "ParallelInsertSlice",
    "Rank",
    "Reshape",
    "Scatter",
    "Splat",
    "Yield",
    "dialect",
]
