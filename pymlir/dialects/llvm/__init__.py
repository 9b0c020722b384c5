"""The llvm dialect: LLVM IR's instructions, intrinsics, types and metadata."""

from pymlir.dialects.llvm import debug_info, intrinsic_table  # noqa: F401
from pymlir.dialects.llvm.aggregates import (
    ExtractElement,
    ExtractValue,
    InsertElement,
    InsertValue,
    ShuffleVector,
)
from pymlir.dialects.llvm.arithmetic import (
    Add,
    And,
    AShr,
    FAdd,
    FCmp,
    FDiv,
    FMul,
    FNeg,
    Freeze,
    FRem,
    FSub,
    ICmp,
    LShr,
    Mul,
    Or,
    SDiv,
    Select,
    Shl,
    SRem,
    Sub,
    UDiv,
    URem,
    XOr,
)
from pymlir.dialects.llvm.attributes import (
    ConstantRangeAttr,
    MemoryEffectsAttr,
    ModuleFlagAttr,
    PoisonAttr,
    TargetFeaturesAttr,
    UndefAttr,
    ZeroAttr,
)
from pymlir.dialects.llvm.base import dialect
from pymlir.dialects.llvm.calls import Call, CallIntrinsic, InlineAsm, Invoke, LandingPad
from pymlir.dialects.llvm.casts import (
    AddrSpaceCast,
    Bitcast,
    FPExt,
    FPToSI,
    FPToUI,
    FPTrunc,
    IntToPtr,
    PtrToInt,
    SExt,
    SIToFP,
    Trunc,
    UIToFP,
    ZExt,
)
from pymlir.dialects.llvm.constants import Constant, NoneToken, Poison, Undef, Zero
from pymlir.dialects.llvm.control_flow import (
    Br,
    CondBr,
    IndirectBr,
    Resume,
    Return,
    Switch,
    Unreachable,
)
from pymlir.dialects.llvm.functions import Func
from pymlir.dialects.llvm.globals import (
    AddressOf,
    Alias,
    BlockAddress,
    BlockTag,
    Comdat,
    ComdatSelector,
    Global,
    GlobalCtors,
    GlobalDtors,
    IFunc,
    LinkerOptions,
    LocalEquivalent,
    ModuleFlags,
)
from pymlir.dialects.llvm.intrinsics import intrinsic
from pymlir.dialects.llvm.memory import (
    Alloca,
    AtomicCmpXchg,
    AtomicRMW,
    Fence,
    GetElementPtr,
    Load,
    Store,
    VaArg,
)
from pymlir.dialects.llvm.types import (
    ArrayType,
    FuncType,
    PointerType,
    StructType,
    TargetType,
    TokenType,
    VoidType,
    is_compatible,
    ptr,
    void,
)

__all__ = [
    "AShr", "Add", "AddrSpaceCast", "AddressOf", "Alias", "Alloca", "And", "ArrayType",
    "AtomicCmpXchg", "AtomicRMW", "Bitcast", "BlockAddress", "BlockTag", "Br", "Call",
    "CallIntrinsic", "Comdat", "ComdatSelector", "CondBr", "Constant", "ConstantRangeAttr",
    "ExtractElement", "ExtractValue", "FAdd", "FCmp", "FDiv", "FMul", "FNeg", "FPExt", "FPToSI",
    "FPToUI", "FPTrunc", "FRem", "FSub", "Fence", "Freeze", "Func", "FuncType", "GetElementPtr",
    "Global", "GlobalCtors", "GlobalDtors", "ICmp", "IFunc", "IndirectBr", "InlineAsm",
    "InsertElement", "InsertValue", "IntToPtr", "Invoke", "LShr", "LandingPad", "LinkerOptions",
    "Load", "LocalEquivalent", "MemoryEffectsAttr", "ModuleFlagAttr", "ModuleFlags", "Mul",
    "NoneToken", "Or", "PointerType", "Poison", "PoisonAttr", "PtrToInt", "Resume", "Return",
    "SDiv", "SExt", "SIToFP", "SRem", "Select", "Shl", "ShuffleVector", "Store", "StructType",
    "Sub", "Switch", "TargetFeaturesAttr", "TargetType", "TokenType", "Trunc", "UDiv", "UIToFP",
    "URem", "Undef", "UndefAttr", "Unreachable", "VaArg", "VoidType", "XOr", "ZExt", "Zero",
    "ZeroAttr", "dialect", "intrinsic", "is_compatible", "ptr", "void",
]  # fmt: skip
