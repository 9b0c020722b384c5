"""Tensor cores: `mma.sync` with its loads and stores, and Hopper's `wgmma`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Self

from pymlir.dialects import llvm
from pymlir.dialects.llvm.types import AnyLLVM
from pymlir.dialects.nvvm.base import SHARED, Instruction, ShapeAttr, enum, row
from pymlir.ir import Type, Value, VectorType, f16, f32, f64, i32, i64
from pymlir.ir.builder import current_site
from pymlir.ods import (
    AllTypesMatch,
    AttrDef,
    AttrSizedOperandSegments,
    Convergent,
    I32Attr,
    NoMemoryEffect,
    OpValue,
    Reads,
    Writes,
    attr,
    operand,
    result,
    variadic,
)
from pymlir.syntax import Parser, Printer

HALF_PAIR = VectorType((2,), f16)

Order = enum("mma_layout", "row col", "Whether a matrix lies by rows or by columns.")
Element = enum(
    "mma_type", "f16 f32 tf32 bf16 s8 u8 s32 s4 u4 b1 f64 e4m3 e5m2 e3m2 e2m3 e2m1",
    "The elements of a matrix.",
)  # fmt: skip
Overflow = enum("mma_int_overflow", "satfinite wrapped", "What an integer sum does on overflow.")
BitOp = enum("mma_b1op", "none xor_popc and_popc", "The product of single bits.")
TileElement = enum(
    "ld_st_matrix_elt_type", "b16 b8 b8x16.b6x16_p32 b8x16.b4x16_p64", "The elements of a tile."
)
GroupElement = enum(
    "wgmma_type", "f16 tf32 u8 s8 b1 bf16 e4m3 e5m2 f32 s32", "The elements of a wgmma's matrix."
)
Sign = enum("wgmma_scale_in", "one neg", "Whether a factor is negated.")
Keeps = enum("wgmma_scale_out", "zero one", "Whether the accumulator is added.")

_BITS = {
    "f64": 64, "tf32": 32, "f16": 16, "bf16": 16, "s8": 8, "u8": 8, "e4m3": 8, "e5m2": 8,
    "s4": 4, "u4": 4, "b1": 1,
}  # fmt: skip
_FAMILIES = {"u8": "s8", "u4": "s4", "e5m2": "e4m3"}
"""The elements that may be multiplied by another."""


def _are_partners(a: str, b: str) -> bool:
    return a in _BITS and _FAMILIES.get(a, a) == _FAMILIES.get(b, b)


def _is_integer(element: str) -> bool:
    return element[0] in "su" or element == "b1"


def _implied_element(register: Type) -> str | None:
    return {HALF_PAIR: "f16", f32: "tf32", f64: "f64"}.get(register)


class MmaSync(OpValue, Instruction, Convergent, name="nvvm.mma.sync"):
    """`a * b + c` by the 32 lanes of a warp, each giving and taking some 32-bit registers."""

    since = 70
    traits = [NoMemoryEffect, AttrSizedOperandSegments]

    a: Sequence[Value] = variadic(AnyLLVM)
    b: Sequence[Value] = variadic(AnyLLVM)
    c: Sequence[Value] = variadic(AnyLLVM)
    shape: ShapeAttr = attr(ShapeAttr)
    a_order: str = attr(Order, name="layoutA")
    b_order: str = attr(Order, name="layoutB")
    a_element: str | None = attr(Element, default=None, name="multiplicandAPtxType")
    b_element: str | None = attr(Element, default=None, name="multiplicandBPtxType")
    overflow: str | None = attr(Overflow, default=None, name="intOverflowBehavior")
    bit_op: str | None = attr(BitOp, default=None, name="b1Op")
    res = result(llvm.StructType)

    def ptx_version(self) -> int:
        return 87 if self.a_element in ("e4m3", "e5m2") else 0

    def verify_types(self) -> None:
        a, b, (m, n, k) = self.a_element or "", self.b_element or "", self.shape.arguments
        if not _are_partners(a, b):
            raise self.error("needs factors of one kind, in multiplicandAPtxType and BPtxType")
        is_volta = (m, n, k, a) == (8, 8, 4, "f16")
        depths = {16: [128 // _BITS[a], 256 // _BITS[a]]}
        if a == "f64":  # Upstream lacks those of 16 rows, which came with sm_90.
            depths = {8: [4], 16: [4, 8, 16]}
        if _is_integer(a):
            depths[8] = [128 // _BITS[a]]
        if not is_volta and (n != 8 or k not in depths.get(m, ())):
            raise self.error(f"has no shape m{m}n{n}k{k} for {a}")
        if not is_volta and (self.a_order, self.b_order) != ("row", "col"):
            raise self.error("needs A by rows and B by columns")
        if (a == "b1" and not self.bit_op) or (a[0] in "su" and not self.overflow):
            raise self.error(f"requires {'b1Op' if a == 'b1' else 'intOverflowBehavior'}")
        lanes = 8 if is_volta else 32
        register = {"f16": HALF_PAIR, "f64": f64}.get(a, i32)
        for name, given, count in (("A", self.a, m * k), ("B", self.b, n * k)):
            wanted = [register] * (count // lanes * _BITS[a] // max(_BITS[a], 32))
            if [each.type for each in given] != wanted:
                raise self.error(f"needs {len(wanted)} of '{register}' for {name}")
        count = m * n // lanes
        sums: list[list[Type]] = [[i32 if _is_integer(a) else f64 if a == "f64" else f32] * count]
        sums += [[HALF_PAIR] * (count // 2)] * (a in ("f16", "e4m3", "e5m2"))
        added = [each.type for each in self.c]
        if added not in sums or self.type is not llvm.StructType(added):
            raise self.error(f"needs {count} of '{sums[0][0]}' for C, and gives a struct of them")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        refs = []
        for name in "ABC":
            parser.expect(name)
            refs.append(parser.operands("["))
        attributes = parser.attr_dict()
        parser.expect(":")
        types = parser.delimited("(", parser.type)
        if len(types) != 3:
            raise parser.error("expected a type for each of A, B and C")
        parser.expect("->")
        for name, register in zip("AB", types, strict=False):
            if element := _implied_element(register):
                attributes.setdefault(f"multiplicand{name}PtxType", Element.attribute(element))
        groups = list(map(parser.resolve_all, refs, types))
        operands = cls.declaration.operands.flatten(groups, attributes)
        return cls.create(operands, [parser.type()], attributes, site=current_site())

    def print(self, printer: Printer) -> str:
        groups = {"A": self.a, "B": self.b, "C": self.c}
        hidden = [f"multiplicand{n}PtxType" for n in "AB" if _implied_element(groups[n][0].type)]
        text = "".join([f" {name}[{printer.values(each)}] " for name, each in groups.items()])
        text += printer.attr_dict(self.attributes, ["operandSegmentSizes", *hidden])
        types = printer.types_of([each[0] for each in groups.values()])
        return f"{text} : ({types}) -> {printer.type(self.type)}"


class TileShapeAttr(AttrDef, name="nvvm.ld_st_matrix_shape", format="`<` struct(params) `>`"):
    """The size of each tile that `ldmatrix` or `stmatrix` moves."""

    m: int
    n: int


class _TileAccess(Instruction):
    ptr: Value = operand(SHARED)
    order: str = attr(Order, name="layout")
    shape: TileShapeAttr = attr(TileShapeAttr)
    element: str = attr(TileElement, name="eltType")

    def verify_tiles(self, count: int) -> None:
        if count not in (1, 2, 4):
            raise self.error("moves 1, 2 or 4 tiles")
        if (self.shape.m, self.shape.n, self.element) != (8, 8, "b16"):
            raise self.error("is supported for 8x8 tiles of b16")


class LdMatrix(OpValue, _TileAccess, name="nvvm.ldmatrix"):
    """Loads 8x8 tiles of 16-bit elements, a register of each; lane `8t + r` points to a row."""

    since = 75
    traits = [Reads("ptr")]
    format = "$ptr attr-dict `:` functional-type($ptr, $res)"

    count: int = attr(I32Attr, name="num")
    res = result()

    def verify_types(self) -> None:
        self.verify_tiles(self.count)
        wanted = llvm.StructType([i32] * self.count) if self.count > 1 else i32
        if self.type is not wanted:
            raise self.error(f"must give '{wanted}'")


class StMatrix(_TileAccess, name="nvvm.stmatrix"):
    """The inverse of `ldmatrix`."""

    since = 90
    traits = [Writes("ptr")]
    format = "$ptr `,` $sources attr-dict `:` type(operands)"

    sources: Sequence[Value] = variadic(i32)

    def verify_types(self) -> None:
        self.verify_tiles(len(self.sources))


class WgmmaAsync(OpValue, Instruction, name="nvvm.wgmma.mma_async"):
    """Starts `a * b + sums` by four warps. The factors are in shared memory, behind descriptors."""

    since, ptx = 90, 80
    traits = [AllTypesMatch("sums", "res")]
    format = """
        $a `,` $b `,` $sums `,` $shape `,` `D` `[` $d_element `,` $keeps (`,` $overflow^)? `]` `,`
        `A` `[` $a_element `,` $a_sign `,` $a_order `]` `,`
        `B` `[` $b_element `,` $b_sign `,` $b_order `]` attr-dict
        `:` qualified(type($sums)) `->` qualified(type($res))
    """

    sums: Value = operand(llvm.StructType)
    a: Value = operand(i64)
    b: Value = operand(i64)
    shape: ShapeAttr = attr(ShapeAttr)
    a_element: str = attr(GroupElement, name="typeA")
    b_element: str = attr(GroupElement, name="typeB")
    d_element: str = attr(GroupElement, name="typeD")
    keeps: str = attr(Keeps, name="scaleD")
    a_sign: str = attr(Sign, name="scaleA")
    b_sign: str = attr(Sign, name="scaleB")
    a_order: str = attr(Order, name="layoutA")
    b_order: str = attr(Order, name="layoutB")
    overflow: str | None = attr(Overflow, default=None, name="satfinite")
    res = result(llvm.StructType)

    def verify_types(self) -> None:
        a, d, (m, n, k) = self.a_element, self.d_element, self.shape.arguments
        sums = ["s32"] if _is_integer(a) else ["f32", "f16"][: 1 + (a not in ("tf32", "bf16"))]
        if not _are_partners(a, self.b_element) or d not in sums:
            raise self.error(f"cannot add {a} * {self.b_element} to {d}")
        step = 16 if d == "s32" and n > 32 else 8
        if (m, k) != (64, 256 // _BITS[a]) or n not in range(step, 257, step):
            raise self.error(f"needs m = 64, k = {256 // _BITS[a]}, and n up to 256 by {step}s")
        if _BITS[a] != 16 and (self.a_order, self.b_order) != ("row", "col"):
            raise self.error("can transpose only f16 and bf16")
        if d == "s32" and "neg" in (self.a_sign, self.b_sign):
            raise self.error("cannot negate integers")
        if d != "s32" and self.overflow == "satfinite":
            raise self.error("can saturate only integers")
        assert isinstance(self.type, llvm.StructType)
        count, body = n // (4 if d == "f16" else 2), self.type.body
        registers = [HALF_PAIR, i32, f32] if d == "f16" else [f32 if d == "f32" else i32]
        if len(body) != count or len(set(body)) != 1 or body[0] not in registers:
            raise self.error(f"needs a struct of {count} '{registers[0]}' for the accumulator")


row("wgmma.fence.aligned wgmma.commit.group.sync.aligned", "", "attr-dict", since=90, ptx=80)
row("wgmma.wait.group.sync.aligned", "group:#i64", "attr-dict $group", since=90, ptx=80)
