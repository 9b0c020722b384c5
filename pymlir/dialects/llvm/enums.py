"""The dialect's enumerations, and the attributes that hold them."""

from __future__ import annotations

from typing import Any

from pymlir.dialects.llvm import base  # noqa: F401  (the attributes below join its dialect)
from pymlir.ir import Attribute, i32
from pymlir.ods import Enum, EnumKind, Flags, IntegerEnumKind
from pymlir.syntax import AttributeParser, AttributePrinter


def numbered(text: str) -> dict[str, int]:
    """Cases that count up from 0, or from where a `case=number` puts them."""
    cases, number = {}, 0
    for word in text.split():
        case, _, given = word.partition("=")
        number = int(given or number)
        cases[case], number = number, number + 1
    return cases


def _stored(text: str) -> IntegerEnumKind:
    return IntegerEnumKind(Enum(numbered(text)))


class _Overflow(IntegerEnumKind):
    def is_next(self, parser: AttributeParser) -> bool:
        return parser.peek("overflow")

    def parse(self, parser: AttributeParser) -> Attribute:
        parser.expect("overflow", "<")
        flags = super().parse(parser)
        parser.expect(">")
        return flags

    def print(self, printer: AttributePrinter, attribute: Any) -> str:
        return f"overflow<{super().print(printer, attribute)}>"


_OVERFLOW = Flags("nsw nuw")
Overflow = _Overflow(_OVERFLOW, i32)
EnumKind("llvm.overflow", _OVERFLOW, "The ways in which integer arithmetic does not wrap.")
NoWrap = IntegerEnumKind(
    Flags({"none": 0, "inbounds_flag": 1, "nusw": 2, "nuw": 4, "inbounds": 3}, "|"), i32
)
FastMath = EnumKind(
    "llvm.fastmath",
    Flags(Flags("nnan ninf nsz arcp contract afn reassoc").cases | {"fast": 127}),
    "What float arithmetic may assume and rearrange.",
)
IntegerPredicate = _stored("eq ne slt sle sgt sge ult ule ugt uge")
FloatPredicate = _stored("_false oeq ogt oge olt ole one ord ueq ugt uge ult ule une uno _true")
Ordering = _stored("not_atomic unordered monotonic acquire=4 release acq_rel seq_cst")
AtomicOperation = _stored(
    "xchg add sub _and nand _or _xor max min umax umin fadd fsub fmax fmin uinc_wrap udec_wrap "
    "usub_cond usub_sat fmaximum fminimum"
)
AsmDialect = _stored("att intel")
Selection = _stored("any exactmatch largest nodeduplicate samesize")
UnnamedAddress = _stored("=0 local_unnamed_addr unnamed_addr")
Visibility = _stored("=0 hidden protected")
RoundingMode = _stored("invalid=-1 towardzero tonearest upward downward tonearestaway dynamic=7")
ExceptionBehavior = _stored("ignore maytrap strict")

_CONVENTIONS = numbered(
    "ccc fastcc=8 coldcc cc_10 cc_11 anyregcc=13 preserve_mostcc preserve_allcc swiftcc "
    "cxx_fast_tlscc tailcc cfguard_checkcc swifttailcc x86_stdcallcc=64 x86_fastcallcc arm_apcscc "
    "arm_aapcscc arm_aapcs_vfpcc msp430_intrcc x86_thiscallcc ptx_kernelcc ptx_devicecc "
    "spir_funccc=75 spir_kernelcc intel_ocl_bicc x86_64_sysvcc win64cc x86_vectorcallcc hhvmcc "
    "hhvm_ccc x86_intrcc avr_intrcc avr_builtincc=86 amdgpu_vscc amdgpu_gscc amdgpu_cscc=90 "
    "amdgpu_kernelcc x86_regcallcc amdgpu_hscc msp430_builtincc amdgpu_lscc amdgpu_escc "
    "aarch64_vectorcallcc aarch64_sve_vectorcallcc wasm_emscripten_invokecc amdgpu_gfxcc "
    "m68k_intrcc"
)
CallingConvention = EnumKind("llvm.cconv", Enum(_CONVENTIONS), "A calling convention.")
Linkage = EnumKind(
    "llvm.linkage",
    Enum(
        "external available_externally linkonce linkonce_odr weak weak_odr appending internal "
        "private extern_weak common"
    ),
    "How the linker treats a symbol.",
)
TailCall = EnumKind("llvm.tailcallkind", Enum("none tail musttail notail"), "A tail call marker.")
FramePointer = EnumKind(
    "llvm.framePointerKind",
    Enum("none non-leaf all reserved non-leaf-no-reserve"),
    "Which functions keep a frame pointer.",
)
UnwindTable = EnumKind("llvm.uwtableKind", Enum("none sync async"), "The kind of unwind table.")
EnumKind("llvm.comdat", Selection.enum, "How the linker picks among duplicates.", "$value")
