"""Matrix cores: CDNA's MFMA and RDNA's WMMA. A whole wave runs each, with a part in every lane."""

from __future__ import annotations

from pymlir.dialects.amdgpu.base import FP4, FP6, FP8, FP8_FNUZ, SCALE, length, one_of, vectors
from pymlir.ir import (
    FloatType,
    IntegerType,
    Type,
    Value,
    bf16,
    bit_width,
    element_type,
    f16,
    f32,
    f64,
    i8,
    i16,
    i32,
    i64,
)
from pymlir.ods import (
    AllTypesMatch,
    Convergent,
    Directive,
    Enum,
    EnumKind,
    I32Attr,
    NoMemoryEffect,
    OpValue,
    any_of,
    attr,
    flag,
    operand,
    result,
)
from pymlir.syntax import Parser

LanePattern = EnumKind(
    "amdgpu.mfma_perm_b",
    Enum(
        "none bcast_first_32 bcast_second_32 rotate_16_right "
        "bcast_first_16 bcast_second_16 bcast_third_16 bcast_fourth_16"
    ),
    "Which lanes give the B of an MFMA.",
    "$value",
)


def _parse_shape(parser: Parser) -> tuple[int | None, ...]:
    sizes = (*parser.dimensions(), parser.integer(31))
    if len(sizes) != 3 or None in sizes:
        raise parser.error("expected sizes as in 16x16x4")
    return sizes


Shape = Directive(_parse_shape, lambda printer, m, n, k: f"{m}x{n}x{k}")

_PRODUCT = "custom<Shape>($m, $n, $k) $a `*` $b `+` $c"
_TYPES = "`:` type($a) `,` type($b) `,` type($c)"
_SCALED_TYPES = "`:` type($a_scales) `,` type($a) `,` type($b_scales) `,` type($b) `,` type($c)"
_NARROW = vectors([32], *FP8, *FP6, FP4)
_MfmaFactor = any_of(
    f32, f64, i32, i64, vectors([2], f32), vectors([4, 8], f16), vectors([2, 4, 8], bf16),
    vectors([4, 8, 16], i8), vectors([8], *FP8_FNUZ, *FP8), _NARROW,
)  # fmt: skip
_WmmaFactor = any_of(
    vectors([2], f32),
    vectors([4, 8, 16], f16, bf16, *[IntegerType(4, sign) for sign in ("", "s", "u")]),
    vectors([4, 8, 16, 32], *[IntegerType(8, sign) for sign in ("", "s", "u")]),
    vectors([4, 8, 32, 64], *FP8),
)
_SparseFactor = vectors([4, 8, 16], f16, bf16) | vectors([8, 16, 32], i8, *FP8, *FP8_FNUZ)


def _is_small_float(type: Type) -> bool:
    element = element_type(type)
    return isinstance(element, FloatType) and element.width <= 8


class _Product(OpValue, Convergent):
    traits = [NoMemoryEffect, AllTypesMatch("c", "d")]

    m: int = attr(one_of(16, 32))
    n: int = attr(one_of(16, 32))
    k: int = attr(one_of(64, 128))
    a: Value = operand()
    b: Value = operand()
    c: Value = operand()
    d = result()

    def verify_factors(self) -> None:
        """They are of one type, except that floats of 8 bits or fewer may mix."""
        a, b = self.a.type, self.b.type
        if element_type(a) is not element_type(b) and not all(map(_is_small_float, (a, b))):
            raise self.error("needs factors of one element type")

    def verify_share(self, what: str, found: int, elements: int, lanes: int = 64) -> None:
        if found * lanes != elements:
            raise self.error(f"expected {elements // lanes} {what} values, but got {found}")


class Mfma(_Product, name="amdgpu.mfma"):
    """`a * b + c` for each of `blocks` matrices, by the 64 lanes of a CDNA wave."""

    format = f"{_PRODUCT} attr-dict `blgp` `=` $blgp {_TYPES}"

    m: int = attr(one_of(4, 16, 32))
    n: int = attr(one_of(4, 16, 32))
    k: int = attr(one_of(1, 2, 4, 8, 16, 32, 64, 128))
    a: Value = operand(_MfmaFactor)
    b: Value = operand(_MfmaFactor)
    c: Value = operand(any_of(f64, vectors([4, 16, 32], f32, i32), vectors([4], f64)))
    blocks: int = attr(one_of(1, 2, 4, 16), default=1)
    cbsz: int = attr(I32Attr, default=0)
    abid: int = attr(I32Attr, default=0)
    blgp: str = attr(LanePattern, default="none")
    reduce_precision: bool = flag(default=False, name="reducePrecision")
    negate_a: bool = flag(default=False, name="negateA")
    negate_b: bool = flag(default=False, name="negateB")
    negate_c: bool = flag(default=False, name="negateC")

    @property
    def factor(self) -> Type:
        """The elements of `a`. An integer holds bytes."""
        return i8 if isinstance(self.a.type, IntegerType) else element_type(self.a.type)

    def verify_types(self) -> None:
        self.verify_factors()
        if length(self.a.type) != length(self.b.type):
            raise self.error("needs factors of one length")
        count = length(self.a.type) * bit_width(element_type(self.a.type)) // bit_width(self.factor)
        self.verify_share("source", count, self.m * self.k * self.blocks)
        self.verify_share("result", length(self.type), self.m * self.n * self.blocks)
        if element_type(self.type) is f64:
            if self.blgp != "none" or self.cbsz:
                raise self.error("cannot permute lanes in double precision")
        elif self.negate_a or self.negate_b or self.negate_c:
            raise self.error("can negate only in double precision")
        if not 0 <= self.cbsz < 31 or not 0 <= self.abid < 1 << self.cbsz:
            raise self.error("needs an abid below 2 ** cbsz")


class Wmma(_Product, name="amdgpu.wmma"):
    """`a * b + c`, by an RDNA wave. The lengths of the vectors tell the generations apart."""

    format = f"{_PRODUCT} attr-dict {_TYPES}"

    m: int = attr(one_of(16))
    n: int = attr(one_of(16))
    k: int = attr(one_of(4, 16, 32, 64, 128))
    a: Value = operand(_WmmaFactor)
    b: Value = operand(_WmmaFactor)
    c: Value = operand(vectors([4, 8], f32, i32) | vectors([4, 8, 16], f16, bf16))
    subword_offset: int = attr(one_of(0, 1), default=0, name="subwordOffset")
    unsigned_a: bool = flag(default=False, name="unsignedA")
    unsigned_b: bool = flag(default=False, name="unsignedB")
    clamp: bool = flag(default=False)

    def is_unsigned(self) -> list[bool]:
        """Of `a` and `b`. A type with a sign overrides the flag."""
        signs = [getattr(element_type(each.type), "sign", "") for each in (self.a, self.b)]
        flags = self.unsigned_a, self.unsigned_b
        return [sign == "u" if sign else said for sign, said in zip(signs, flags, strict=True)]

    def verify_types(self) -> None:
        is_float = isinstance(element_type(self.a.type), FloatType)
        self.verify_factors()
        if length(self.a.type) != length(self.b.type):
            raise self.error("needs factors of one length")
        if is_float != isinstance(element_type(self.type), FloatType):
            raise self.error("needs floats, or integers, for both the factors and the sum")
        if is_float and (self.clamp or self.unsigned_a or self.unsigned_b):
            raise self.error("takes clamp, unsignedA and unsignedB only for integers")


class SparseMfma(_Product, name="amdgpu.sparse_mfma"):
    """An MFMA whose `a` holds two of every four elements, at the places that `positions` gives."""

    format = f"{_PRODUCT} `sparse` `(` $positions `:` type($positions) `)` attr-dict {_TYPES}"

    k: int = attr(one_of(16, 32, 64, 128))
    a: Value = operand(_SparseFactor)
    b: Value = operand(_SparseFactor)
    c: Value = operand(vectors([4, 16], f32, i32))
    positions: Value = operand(vectors([4], i8) | vectors([2], i16))
    cbsz: int = attr(I32Attr, default=0)
    abid: int = attr(I32Attr, default=0)

    def verify_types(self) -> None:
        self.verify_factors()
        self.verify_share("sparse source", 2 * length(self.a.type), self.m * self.k)
        self.verify_share("dense source", length(self.b.type), self.m * self.k)
        self.verify_share("result", length(self.type), self.m * self.n)
        sets = 32 // (24 - bit_width(element_type(self.a.type)))
        if length(self.positions.type) != sets or not (self.cbsz or 0 <= self.abid < sets):
            raise self.error(f"needs {sets} sets of positions, of which abid picks one")


class ScaledMfma(_Product, name="amdgpu.scaled_mfma"):
    """An MFMA of narrow floats. Each lane scales its factors by one byte of its scales."""

    format = f"""
        custom<Shape>($m, $n, $k) ` ` `(` $a_scales `[` $a_byte `]` `*` $a `)` `*`
        `(` $b_scales `[` $b_byte `]` `*` $b `)` `+` $c attr-dict {_SCALED_TYPES}
    """

    a: Value = operand(_NARROW)
    b: Value = operand(_NARROW)
    c: Value = operand(vectors([4, 16], f32))
    a_scales: Value = operand(vectors([4], SCALE) | SCALE)
    b_scales: Value = operand(vectors([4], SCALE) | SCALE)
    a_byte: int = attr(one_of(0, 1, 2, 3), name="scalesIdxA")
    b_byte: int = attr(one_of(0, 1, 2, 3), name="scalesIdxB")


class ScaledWmma(_Product, name="amdgpu.scaled_wmma"):
    """gfx1250's WMMA of narrow floats, with a scale for each block of a factor."""

    format = f"""
        custom<Shape>($m, $n, $k) ` ` `(` $a_scales `*` $a `)` `*` `(` $b_scales `*` $b `)` `+` $c
        attr-dict {_SCALED_TYPES}
    """

    n: int = attr(one_of(16))
    k: int = attr(one_of(128))
    a: Value = operand(vectors([64], *FP8, *FP6) | vectors([64, 128], FP4))
    b: Value = operand(vectors([64], *FP8, *FP6, FP4))
    c: Value = operand(vectors([8, 16], f32))
    a_scales: Value = operand(vectors([4, 8], SCALE, FP8[0]))
    b_scales: Value = operand(vectors([4, 8], SCALE, FP8[0]))
    a_first_scale_lane: int = attr(one_of(0, 16))
    b_first_scale_lane: int = attr(one_of(0, 16))

    def verify_types(self) -> None:
        self.verify_share("source", length(self.a.type), self.m * self.k, 32)
        self.verify_share("result", length(self.type), self.m * self.n, 32)
        if length(self.a_scales.type) != length(self.b_scales.type):
            raise self.error("needs scales of one length")
        for factor, scales in ((self.a, self.a_scales), (self.b, self.b_scales)):
            if element_type(scales.type) is not SCALE and element_type(factor.type) is not FP4:
                raise self.error(f"can scale only {FP4} by {FP8[0]}")
