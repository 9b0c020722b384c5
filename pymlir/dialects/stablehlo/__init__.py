"""The stablehlo dialect: the tensor programs that JAX and TensorFlow export.

Elementwise ops with no class here are found by name: `dialect.ops["stablehlo.add"]`.
"""

from pymlir.dialects.stablehlo.attributes import (
    ConvDimensions,
    DotDimensions,
    GatherDimensions,
    ScatterDimensions,
)
from pymlir.dialects.stablehlo.base import Return, TokenType, dialect
from pymlir.dialects.stablehlo.collectives import Communication, DeviceNumber
from pymlir.dialects.stablehlo.control_flow import (
    AfterAll,
    Case,
    Composite,
    CreateToken,
    CustomCall,
    GetTupleElement,
    If,
    OptimizationBarrier,
    Tuple,
    While,
)
from pymlir.dialects.stablehlo.elementwise import (
    BitcastConvert,
    Clamp,
    Compare,
    Complex,
    Convert,
    ElementwiseOp,
    ReducePrecision,
    Select,
)
from pymlir.dialects.stablehlo.indexing import DynamicGather, Gather, Scatter, TorchIndexSelect
from pymlir.dialects.stablehlo.numerics import (
    BatchNormGrad,
    BatchNormInference,
    BatchNormTraining,
    Cholesky,
    Fft,
    Rng,
    RngBitGenerator,
    TriangularSolve,
)
from pymlir.dialects.stablehlo.products import (
    Convolution,
    Dot,
    DotGeneral,
    DynamicConv,
    Einsum,
    UnaryEinsum,
)
from pymlir.dialects.stablehlo.reductions import Map, Reduce, ReduceWindow, SelectAndScatter, Sort
from pymlir.dialects.stablehlo.shapes import (
    Broadcast,
    BroadcastInDim,
    Concatenate,
    Constant,
    DynamicBroadcastInDim,
    DynamicIota,
    DynamicPad,
    DynamicReshape,
    DynamicSlice,
    DynamicUpdateSlice,
    GetDimensionSize,
    Iota,
    Pad,
    RealDynamicSlice,
    Reshape,
    Reverse,
    SetDimensionSize,
    Slice,
    Transpose,
)

__all__ = [
    "AfterAll", "BatchNormGrad", "BatchNormInference", "BatchNormTraining", "BitcastConvert",
    "Broadcast", "BroadcastInDim", "Case", "Cholesky", "Clamp", "Communication", "Compare",
    "Complex", "Composite", "Concatenate", "Constant", "ConvDimensions", "Convert", "Convolution",
    "CreateToken", "CustomCall", "DeviceNumber", "Dot", "DotDimensions", "DotGeneral",
    "DynamicBroadcastInDim", "DynamicConv", "DynamicGather", "DynamicIota", "DynamicPad",
    "DynamicReshape", "DynamicSlice", "DynamicUpdateSlice", "Einsum", "ElementwiseOp", "Fft",
    "Gather", "GatherDimensions", "GetDimensionSize", "GetTupleElement", "If", "Iota", "Map",
    "OptimizationBarrier", "Pad", "RealDynamicSlice", "Reduce", "ReducePrecision", "ReduceWindow",
    "Reshape", "Return", "Reverse", "Rng", "RngBitGenerator", "Scatter", "ScatterDimensions",
    "Select", "SelectAndScatter", "SetDimensionSize", "Slice", "Sort", "TokenType",
    "TorchIndexSelect", "Transpose", "TriangularSolve", "Tuple", "UnaryEinsum", "While", "dialect",
]  # fmt: skip
