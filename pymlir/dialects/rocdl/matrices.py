"""Matrix multiply-accumulate: CDNA's mfma and smfmac, and RDNA's wmma."""

from __future__ import annotations

from pymlir.dialects.llvm.intrinsics import BARE_CALL
from pymlir.dialects.rocdl.base import each_of, row

_FP8 = each_of(".bf8 .fp8", ".bf8 .fp8")
_FP8_PAIRS = each_of(".bf8_ .fp8_", "bf8 fp8")

for _prefix, _shapes, _inputs in (
    ("mfma.f32.", "4x4x1 16x16x1 16x16x4 32x32x1 32x32x2", "f32"),
    ("mfma.f32.", "4x4x4 16x16x4 16x16x16 32x32x4 32x32x8", "f16 bf16.1k"),
    ("mfma.f32.", "4x4x2 16x16x2 16x16x8 32x32x2 32x32x4", "bf16"),
    ("mfma.f32.", "16x16x8 32x32x4", ".xf32"),
    ("mfma.f32.", "16x16x32 32x32x16", f".f16 .bf16 {_FP8}"),
    ("mfma.f64.", "4x4x4 16x16x4", "f64"),
    ("mfma.i32.", "4x4x4 16x16x4 16x16x16 32x32x4 32x32x8", "i8"),
    ("mfma.i32.", "16x16x32 16x16x64 32x32x16 32x32x32", ".i8"),
    ("mfma.scale.f32.", "16x16x128 32x32x64", ".f8f6f4"),
    ("smfmac.f32.", "16x16x32 16x16x64 32x32x16 32x32x32", ".f16 .bf16"),
    ("smfmac.f32.", "16x16x64 16x16x128 32x32x32 32x32x64", _FP8),
    ("smfmac.i32.", "16x16x64 16x16x128 32x32x32 32x32x64", ".i8"),
):
    row(each_of(_prefix, _shapes, _inputs), "args:any* -> any", BARE_CALL)

_REUSE = "reuseA:#bool=0 reuseB:#bool=0"
_INTEGERS = "a:integers b:integers"


def _wmma(names: str, inputs: str, output: str) -> None:
    row(each_of("wmma.", names), f"{inputs} -> {output}", BARE_CALL)


def _signed(kind: str) -> str:
    return f"signA:#bool=0 a:{kind} signB:#bool=0 b:{kind}"


_wmma("f32.16x16x16.f16", "a:f16s b:f16s c:f32s", "f32s")
_wmma(each_of("f32.16x16x16", f".bf16 {_FP8_PAIRS}"), f"{_INTEGERS} c:f32s", "f32s")
_wmma("f16.16x16x16.f16", "a:f16s b:f16s c:f16s opsel:#bool=0", "f16s")
_wmma("bf16.16x16x16.bf16", f"{_INTEGERS} c:integers opsel:#bool=0", "integers")
_wmma(
    "i32.16x16x16.iu4 i32.16x16x16.iu8 i32.16x16x32.iu4",
    f"{_signed('integers')} c:integers clamp:#bool=0",
    "integers",
)
_wmma("i32.16x16x64.iu8", f"{_signed('integers')} c:integers {_REUSE} clamp:#bool=0", "integers")
for _name, _factor, _addend, _sum in (
    ("f32.16x16x4.f32", "f32s", "f32s", "f32s"),
    ("f32.16x16x32.f16", "f16s", "f32s", "f32s"),
    ("f32.16x16x32.bf16", "bf16s", "f32s", "f32s"),
    ("f16.16x16x32.f16", "f16s", "f16s", "f16s"),
    ("bf16.16x16x32.bf16", "bf16s", "bf16s", "bf16s"),
    ("bf16f32.16x16x32.bf16", "bf16s", "f32s", "bf16s"),
):
    _wmma(_name, f"{_signed(_factor)} modC:#i16=0 c:{_addend} {_REUSE}", _sum)
for _sum in ("f16", "f32"):
    _wmma(
        each_of(f"{_sum}.", "16x16x64 16x16x128", _FP8_PAIRS),
        f"{_INTEGERS} modC:#i16=0 c:{_sum}s {_REUSE}",
        f"{_sum}s",
    )
for _name, _scale in (("scale", "i32"), ("scale16", "i64")):
    _scales = " ".join(f"scale{x}Type:#i32=0 fmtScale{x}:#i32=0 scale{x}:{_scale}" for x in "AB")
    _rest = f"modC:#i16=0 c:f32s {_scales} {_REUSE}"
    _wmma(f"{_name}.f32.32x16x128.f4", f"{_INTEGERS} {_rest}", "f32s")
    _wmma(
        f"{_name}.f32.16x16x128.f8f6f4",
        f"fmtA:#i32=0 a:integers fmtB:#i32=0 b:integers {_rest}",
        "f32s",
    )
