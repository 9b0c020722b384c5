"""The amdgpu dialect: the instructions of AMD's GPUs, on memrefs and vectors."""

from pymlir.dialects.amdgpu import canonical as _canonical  # noqa: F401  (registers the patterns)
from pymlir.dialects.amdgpu import tensor_dma as _tensor_dma  # noqa: F401  (declares its ops)
from pymlir.dialects.amdgpu.base import AddressSpace, dialect
from pymlir.dialects.amdgpu.matrices import Mfma, ScaledMfma, SparseMfma, Wmma
from pymlir.dialects.amdgpu.memory import (
    BufferAccess,
    BufferAtomic,
    BufferCompareSwap,
    BufferLoad,
    BufferStore,
    FatRawBufferCast,
    GatherToLds,
    TransposeLoad,
)
from pymlir.dialects.amdgpu.packing import (
    ExtPackedFp8,
    PackedScaledTrunc,
    PackedStochRoundFp8,
    PackedTrunc2xFp8,
    ScaledExtPacked,
)
from pymlir.dialects.amdgpu.waves import (
    Dpp,
    LdsBarrier,
    MemoryCounterWait,
    PermlaneSwap,
    SchedBarrier,
    SwizzleBitMode,
)

__all__ = [
    "AddressSpace",
    "BufferAccess",
    "BufferAtomic",
    "BufferCompareSwap",
    "BufferLoad",
    "BufferStore",
    "Dpp",
    "ExtPackedFp8",
    "FatRawBufferCast",
    "GatherToLds",
    "LdsBarrier",
    "MemoryCounterWait",
    "Mfma",
    "PackedScaledTrunc",
    "PackedStochRoundFp8",
    "PackedTrunc2xFp8",
    "PermlaneSwap",
    "ScaledExtPacked",
    "ScaledMfma",
    "SchedBarrier",
    "SparseMfma",
    "SwizzleBitMode",
    "TransposeLoad",
    "Wmma",
    "dialect",
]
