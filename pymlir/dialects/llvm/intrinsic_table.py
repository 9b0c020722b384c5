"""The `llvm.intr` ops. LLVM's language reference gives the meaning of each."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any, Self

from pymlir.dialects.llvm import enums
from pymlir.dialects.llvm.arithmetic import WithFastMath
from pymlir.dialects.llvm.calls import bundles_text, parse_bundles, verify_bundles
from pymlir.dialects.llvm.debug_info import ExpressionAttr, LabelAttr, LocalVariableAttr
from pymlir.dialects.llvm.intrinsics import (
    BARE_CALL,
    CALL,
    KINDS,
    Intrinsic,
    WithParameterAttributes,
    family,
)
from pymlir.dialects.llvm.metadata import Access, AliasScopeAttr
from pymlir.dialects.llvm.types import AnyLLVM, StructType, primitive_bits, ptr
from pymlir.ir import Operation, Value, VectorType, element_type, i1
from pymlir.ods import (
    AllShapesMatch,
    AllTypesMatch,
    F64Attr,
    Pure,
    Reads,
    SameOperandsAndResultElementType,
    SameOperandsAndResultType,
    SameTypeOperands,
    StrArrayAttr,
    TypeFrom,
    Writes,
    as_kind,
    attr,
    flag,
    operand,
    operand_groups,
)
from pymlir.ods.interfaces import SlotAccess
from pymlir.syntax import Parser, Printer

_KINDS = {
    **KINDS,
    "ptr0": ptr,
    "#f64": F64Attr,
    "#rounding": enums.RoundingMode.where("but not invalid", lambda mode: mode != "invalid"),
    "#exceptions": enums.ExceptionBehavior,
    "#variable": as_kind(LocalVariableAttr),
    "#label": as_kind(LabelAttr),
    "#scope": as_kind(AliasScopeAttr),
}
_declare = partial(family, "llvm.intr.", kinds=_KINDS)
_SAME = [Pure, SameOperandsAndResultType]
_FAST = [WithFastMath]
_ON_POINTER = "$ptr attr-dict `:` type($ptr)"
_TYPED = "attr-dict `:` type($res)"


def _row(names: str, signature: str, *rest: Any, **members: Any) -> None:
    _declare(names, "LLVM's `{}` intrinsic.", signature, *rest, **members)


# Numbers.
_row(
    "acos asin atan ceil cos cosh exp exp10 exp2 fabs floor log log10 log2 nearbyint rint round "
    "roundeven sin sinh sqrt tan tanh trunc",
    "a:floats -> any", CALL, _SAME, _FAST,
)  # fmt: skip
_row(
    "atan2 copysign maximum maxnum minimum minnum pow",
    "a:floats b:floats -> any", CALL, _SAME, _FAST,
)  # fmt: skip
_row("fma fmuladd", "a:floats b:floats c:floats -> any", CALL, _SAME, _FAST)
_row("ldexp powi", "a:floats power:int -> any", CALL, [Pure], _FAST)
_row("frexp", "a:floats -> any", CALL, [Pure], _FAST)
_row(
    "sincos", "a:floats -> any", CALL,
    [Pure, TypeFrom("res", "a", lambda type: StructType((type, type)))], _FAST,
)  # fmt: skip
_row("llrint lrint lround", "a:floats -> any", CALL, [Pure])
_row("llround", "a:float -> any", CALL, [Pure])
_row("is.fpclass", "a:floats bit:#i32 -> any", None, [Pure])
_row("abs", "a:ints is_int_min_poison:#bool -> any", None, [Pure])
_row("ctlz cttz", "a:ints is_zero_poison:#bool -> any", None, _SAME)
_row("bitreverse bswap ctpop", "a:ints -> any", CALL, _SAME)
_row(
    "smax smin umax umin sadd.sat ssub.sat sshl.sat uadd.sat usub.sat ushl.sat",
    "a:ints b:ints -> any", CALL, _SAME,
)  # fmt: skip
_row("fshl fshr", "a:ints b:ints c:ints -> any", CALL, _SAME)
_row("scmp ucmp", "a:ints b:ints -> ints", CALL, [Pure, SameTypeOperands])


def _same_elements(op: Operation) -> None:
    if len(set(map(element_type, op.operand_types))) > 1:
        raise op.error("requires the same element type for all operands")


_row(
    " ".join(f"{sign}{name}.with.overflow" for sign in "su" for name in ("add", "sub", "mul")),
    "a:ints b:ints -> any", None, [Pure], verify_types=_same_elements,
)  # fmt: skip
_CONVERTED = "$fpExceptionBehavior attr-dict `:` type($a) `to` type($res)"
_row(
    "experimental.constrained.fpext",
    "a:any fpExceptionBehavior:#exceptions -> any", f"$a {_CONVERTED}", [Pure],
)  # fmt: skip
_row(
    " ".join(f"experimental.constrained.{name}" for name in ("fptrunc", "sitofp", "uitofp")),
    "a:any roundingmode:#rounding fpExceptionBehavior:#exceptions -> any",
    f"$a $roundingmode {_CONVERTED}", [Pure],
)  # fmt: skip

# Memory.
_MOVES = [Access, WithParameterAttributes]
_COPIES, _FILLS = [Writes("dst"), Reads("src")], [Writes("dst")]
_row("memcpy memmove", "dst:ptr src:ptr len:int isVolatile:#bool", None, _COPIES, _MOVES)
_row("memcpy.inline", "dst:ptr src:ptr len:#integer isVolatile:#bool", None, _COPIES, _MOVES)
_row("memset", "dst:ptr val:i8 len:int isVolatile:#bool", None, _FILLS, _MOVES)
_row("memset.inline", "dst:ptr val:i8 len:#integer isVolatile:#bool", None, _FILLS, _MOVES)
_row("prefetch", "addr:ptr rw:#i32 hint:#i32 cache:#i32")
_row(
    "lifetime.start lifetime.end", "ptr:ptr", _ON_POINTER, bases=[SlotAccess],
    can_promote=lambda op, slot, type: True,
)  # fmt: skip
_row("stackrestore vastart vaend coro.resume", "ptr:ptr", _ON_POINTER)
_row("stacksave coro.align coro.size", "-> any", _TYPED)
_row("vacopy", "dst:ptr src:ptr", "$src `to` $dst attr-dict `:` type(operands)")
_row("invariant.start", "size:#i64 ptr:ptr -> ptr0", f"$size `,` {_ON_POINTER}")
_row("invariant.end", "start:ptr0 size:#i64 ptr:ptr", f"$start `,` $size `,` {_ON_POINTER}")
_row(
    "launder.invariant.group strip.invariant.group",
    "ptr:ptr -> ptr", _ON_POINTER, [SameOperandsAndResultType],
)  # fmt: skip
_row("ptrmask", "ptr:ptrs mask:ints -> ptrs", BARE_CALL, [Pure, AllTypesMatch("ptr", "res")])
_row("threadlocal.address", "variable:ptr -> any", None, [Pure])
_row("experimental.noalias.scope.decl", "scope:#scope", "$scope attr-dict")

# Vectors.
_row(
    "masked.load", "data:ptr mask:mask pass_thru:vector? alignment:#i32 -> vector", BARE_CALL,
    nontemporal=flag(default=False),
)  # fmt: skip
_MASKED_STORE = "$value `,` $data `,` $mask attr-dict `:` type($value) `,` type($mask) `into` "
_row(
    "masked.store", "value:vector data:ptr mask:mask alignment:#i32", _MASKED_STORE + "type($data)"
)
_row(
    "masked.gather", "data:ptrv mask:mask pass_thru:vector* alignment:#i32 -> vector", BARE_CALL,
    [AllShapesMatch("data", "res")],
)  # fmt: skip
_row(
    "masked.scatter", "value:vector data:ptrv mask:mask alignment:#i32",
    _MASKED_STORE + "type($data)", [AllShapesMatch("data", "value")],
)  # fmt: skip
_row("masked.expandload", "ptr:ptr mask:mask passthru:vector -> any", bases=_MOVES[1:])
_row("masked.compressstore", "value:vector ptr:ptr mask:mask", bases=_MOVES[1:])
_row("vscale", "-> any")
_row("stepvector", "-> intv", _TYPED, [Pure])
_row(
    "get.active.lane.mask", "base:int n:int -> any",
    "$base `,` $n attr-dict `:` type($base) `,` type($n) `to` type($res)", [Pure],
)  # fmt: skip
_REDUCES = [Pure, SameOperandsAndResultElementType]
_INTEGER_REDUCTIONS = "add and mul or smax smin umax umin xor"


def _each(prefix: str, names: str) -> str:
    return " ".join(prefix + name for name in names.split())


_row(_each("vector.reduce.", _INTEGER_REDUCTIONS), "a:intv -> any", None, _REDUCES)
_row(_each("vector.reduce.", "fadd fmul"), "start:float a:floatv -> any", None, _REDUCES, _FAST)
_row(
    _each("vector.reduce.", "fmax fmaximum fmin fminimum"), "a:floatv -> any", CALL, _REDUCES, _FAST
)


def _part_of_vector(part: str, whole: str) -> Any:
    def verify_types(op: Any) -> None:
        inner, outer = getattr(op, part).type, getattr(op, whole).type
        if max(primitive_bits(inner), primitive_bits(outer)) > 2**17:
            raise op.error("requires vectors of at most 2^17 bits")
        if inner.is_scalable and not outer.is_scalable:
            raise op.error("cannot have a scalable part of a fixed-length vector")

    return verify_types


def _doubled(type: VectorType) -> VectorType:
    return VectorType((2 * type.shape[0],), type.element, type.scalable)


_row(
    "vector.extract", "srcvec:vector pos:#i64 -> vector",
    "$srcvec `[` $pos `]` attr-dict `:` type($res) `from` type($srcvec)", [Pure],
    verify_types=_part_of_vector("res", "srcvec"),
)  # fmt: skip
_row(
    "vector.insert", "dstvec:vector srcvec:vector pos:#i64 -> vector",
    "$srcvec `,` $dstvec `[` $pos `]` attr-dict `:` type($srcvec) `into` type($res)",
    [Pure, AllTypesMatch("dstvec", "res")], verify_types=_part_of_vector("srcvec", "res"),
)  # fmt: skip
_row(
    "vector.interleave2", "a:vector b:vector -> any", None,
    [Pure, AllTypesMatch("a", "b"), TypeFrom("res", "a", _doubled)],
)  # fmt: skip
_row("vector.deinterleave2", "a:vector -> any", None, [Pure])
_STRIDED = "data:ptr stride:int isVolatile:#bool rows:#i32 columns:#i32"
_STRIDE = "$data `,` `<` `stride` `=` $stride `>` attr-dict `:`"
_row(
    "matrix.column.major.load", f"{_STRIDED} -> vector",
    f"{_STRIDE} type($res) `from` type($data) `stride` type($stride)",
)  # fmt: skip
_row(
    "matrix.column.major.store", f"matrix:vector {_STRIDED}",
    f"$matrix `,` {_STRIDE} type($matrix) `to` type($data) `stride` type($stride)",
)  # fmt: skip
_row(
    "matrix.multiply",
    "lhs:vector rhs:vector lhs_rows:#i32 lhs_columns:#i32 rhs_columns:#i32 -> vector",
    "$lhs `,` $rhs attr-dict `:` `(` type($lhs) `,` type($rhs) `)` `->` type($res)",
)
_row(
    "matrix.transpose", "matrix:vector rows:#i32 columns:#i32 -> vector",
    "$matrix attr-dict `:` type($matrix) `into` type($res)",
)  # fmt: skip

# Vectors under a mask and a length.
for _names, _inputs in {
    f"{_INTEGER_REDUCTIONS} ashr lshr sdiv shl srem sub udiv urem": "a:intv b:intv",
    "fadd fdiv fmul frem fsub": "a:floatv b:floatv",
    "fma fmuladd": "a:floatv b:floatv c:floatv",
    "fneg fpext fptosi fptoui fptrunc": "a:floatv",
    "inttoptr sext sitofp trunc uitofp zext": "a:intv",
    "ptrtoint": "a:ptrv",
    _each("reduce.", _INTEGER_REDUCTIONS): "start:int a:intv",
    _each("reduce.", "fadd fmax fmin fmul"): "start:float a:floatv",
}.items():
    _row(_each("vp.", _names), f"{_inputs} mask:mask evl:i32 -> any", None, [Pure])
_row("vp.merge vp.select", "mask:mask a:vector b:vector evl:i32 -> any", None, [Pure])
_row("vp.load", "ptr:ptr mask:mask evl:i32 -> any")
_row("vp.store", "value:vector ptr:ptr mask:mask evl:i32")
_row("experimental.vp.strided.load", "ptr:ptr stride:int mask:mask evl:i32 -> any")
_row("experimental.vp.strided.store", "value:vector ptr:ptr stride:int mask:mask evl:i32")

# Coroutines and exceptions.
_row("coro.id", "align:i32 promise:ptr coroaddr:ptr fnaddrs:ptr -> any", BARE_CALL)
_row("coro.begin coro.free", "id:token ptr:ptr -> any", BARE_CALL)
_row("coro.end", "handle:ptr unwind:i1 retvals:token -> any", BARE_CALL)
_row("coro.promise", "handle:ptr align:i32 reverse:i1 -> ptr", BARE_CALL)
_row("coro.save eh.typeid.for", "ptr:ptr -> any", BARE_CALL)
_row("coro.suspend", "save:token final:i1 -> any", f"$save `,` $final {_TYPED}")

# Hints, annotations and debugging.
_row("trap debugtrap", "", "attr-dict")
_row("ubsantrap", "failureKind:#i8", "prop-dict attr-dict")
_row("is.constant", "a:any -> i1", None, [Pure])
_row("ssa.copy", "a:anything -> any", "$a attr-dict `:` type($a)", _SAME)
_row("expect", "a:int expected:int -> any", "$a `,` $expected attr-dict `:` type($a)", _SAME)
_row(
    "expect.with.probability", "a:int expected:int prob:#f64 -> any",
    "$a `,` $expected `,` $prob attr-dict `:` type($a)", _SAME,
)  # fmt: skip
_NOTE = "annotation:ptr file:ptr line:i32"
_KEEPS, _STRINGS = AllTypesMatch("a", "res"), AllTypesMatch("annotation", "file", "extra")
_row("annotation", f"a:int {_NOTE} -> int", None, [_KEEPS, AllTypesMatch("annotation", "file")])
_row("ptr.annotation", f"a:ptr {_NOTE} extra:ptr -> ptr", None, [_KEEPS, _STRINGS])
_row("var.annotation", f"a:ptr {_NOTE} extra:ptr", None, [_STRINGS])
_row("dbg.label", "label:#label", "$label attr-dict")
for _name, _kind in (("declare", "ptr"), ("value", "any")):
    _row(
        f"dbg.{_name}", f"value:{_kind} varInfo:#variable",
        "qualified($varInfo) (qualified($locationExpr)^)? `=` $value `:` type($value) attr-dict",
        locationExpr=attr(ExpressionAttr, default=ExpressionAttr()),
    )  # fmt: skip


class Assume(Intrinsic, name="llvm.intr.assume"):
    """Promises that a condition holds, and what its bundles say."""

    cond: Value = operand(i1)
    op_bundle_operands: Sequence[Sequence[Value]] = operand_groups(
        AnyLLVM, sizes="op_bundle_sizes", default=()
    )
    op_bundle_tags: Sequence[str] | None = attr(StrArrayAttr, default=None)

    verify_types = verify_bundles

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        ref, bundles = parser.operand(), parse_bundles(parser)
        condition = parser.resolve(ref, parser.colon_type())
        return cls(condition, *bundles, attributes=parser.attr_dict())

    def print(self, printer: Printer) -> str:
        attributes = printer.attr_dict(self.attributes, self.inherent_names)
        return f" {printer.value(self.cond)}{bundles_text(printer, self)} : i1{attributes}"
