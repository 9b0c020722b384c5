"""The vector dialect: operations on n-D SIMD values."""

from pymlir.dialects.vector import canonical, canonical_accesses, extract_folds  # noqa: F401
from pymlir.dialects.vector.arithmetic import (
    FMA,
    Contract,
    MultiReduction,
    OuterProduct,
    Reduction,
    Scan,
)
from pymlir.dialects.vector.base import (
    CombiningKind,
    IteratorType,
    MaskableOp,
    Punctuation,
    dialect,
)
from pymlir.dialects.vector.elements import (
    Broadcast,
    Extract,
    FromElements,
    Insert,
    Step,
    ToElements,
    VScale,
)
from pymlir.dialects.vector.masks import ConstantMask, CreateMask, Mask, Yield
from pymlir.dialects.vector.memory import (
    CompressStore,
    ExpandLoad,
    Gather,
    Load,
    MaskedLoad,
    MaskedStore,
    Print,
    Scatter,
    Store,
    TypeCast,
)
from pymlir.dialects.vector.shapes import (
    BitCast,
    Deinterleave,
    Interleave,
    ShapeCast,
    Shuffle,
    Transpose,
)
from pymlir.dialects.vector.slices import (
    ExtractStridedSlice,
    InsertStridedSlice,
    ScalableExtract,
    ScalableInsert,
)
from pymlir.dialects.vector.transfers import TransferOp, TransferRead, TransferWrite

__all__ = [
    "BitCast",
    "Broadcast",
    "CombiningKind",
    "CompressStore",
    "ConstantMask",
    "Contract",
    "CreateMask",
    "Deinterleave",
    "ExpandLoad",
    "Extract",
    "ExtractStridedSlice",
    "FMA",
    "FromElements",
    "Gather",
    "Insert",
    "InsertStridedSlice",
    "Interleave",
    "IteratorType",
    "Load",
    "Mask",
    "MaskableOp",
    "MaskedLoad",
    "MaskedStore",
    "MultiReduction",
    "OuterProduct",
    "Print",
    "Punctuation",
    "Reduction",
    "ScalableExtract",
    "ScalableInsert",
    "Scan",
    "Scatter",
    "ShapeCast",
    "Shuffle",
    "Step",
    "Store",
    "ToElements",
    "TransferOp",
    "TransferRead",
    "TransferWrite",
    "Transpose",
    "TypeCast",
    "VScale",
    "Yield",
    "dialect",
]
