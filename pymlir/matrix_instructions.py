"""The matrix instructions of each family of chips, with the layouts of their operands."""

from __future__ import annotations

from typing import NamedTuple

from pymlir.ir import FloatType, Type, bf16, bit_width, f16, f32, f64, i8, i32
from pymlir.layouts import Layout, Step

__all__ = ["MatrixInstruction"]

TF32 = FloatType("tf32")


class MatrixInstruction(NamedTuple):
    """`d = a * b + c`, by all the lanes of a wave. A lane's vector is its registers, in order."""

    family: str
    """mfma, wmma, mma-sync, wgmma or dpas."""
    m: int
    n: int
    k: int
    input: Type
    """The elements of `a` and `b`."""
    output: Type
    """Those of `c` and `d`."""
    a_steps: tuple[Step, ...]
    b_steps: tuple[Step, ...]
    c_steps: tuple[Step, ...]
    blocks: int = 1
    """How many products it makes at once. Their matrices lie one below the other."""

    @property
    def a(self) -> Layout:
        return Layout.of((self.blocks * self.m, self.k), *self.a_steps)

    @property
    def b(self) -> Layout:
        return Layout.of((self.blocks * self.k, self.n), *self.b_steps)

    @property
    def c(self) -> Layout:
        return Layout.of((self.blocks * self.m, self.n), *self.c_steps)

    @property
    def lanes(self) -> int:
        return 1 << len(self.c.lanes)

    def __str__(self) -> str:
        return f"{self.family} {self.m}x{self.n}x{self.k} {self.input}"


def _output(input: Type) -> Type:
    return (f64 if input is f64 else f32) if isinstance(input, FloatType) else i32


def stored_bits(input: Type) -> int:
    """The room that an element takes in a register."""
    return 32 if input is TF32 else bit_width(input)


def _symmetric(
    family: str, side: int, k: int, input: Type, a: list[Step], c: list[Step]
) -> MatrixInstruction:
    """An instruction whose `b` lies as the transpose of its `a`."""
    b = tuple([(level, dim if dim is None else 1 - dim, count) for level, dim, count in a])
    return MatrixInstruction(family, side, side, k, input, _output(input), tuple(a), b, tuple(c))


def mfma_of(side: int, k: int, input: Type, blocks: int = 1) -> MatrixInstruction:
    rows, groups = side * blocks, 64 // side
    a: tuple[Step, ...] = (
        ("register", 1, k * rows // 64),
        ("lane", 0, rows),
        ("lane", 1, 64 // rows),
    )
    b: tuple[Step, ...] = ("register", 0, k * rows // 64), ("lane", 1, side), ("lane", 0, groups)
    c: tuple[Step, ...] = ("register", 0, 1 if input is f64 else 4), *b[1:]
    return MatrixInstruction("mfma", side, side, k, input, _output(input), a, b, c, blocks)


def mfma(depth: int, *inputs: Type) -> tuple[MatrixInstruction, ...]:
    """16x16, which AMD advises, and 32x32 with half this depth."""
    return tuple([mfma_of(side, depth * 16 // side, each) for each in inputs for side in (16, 32)])


def wmma_gfx11(input: Type) -> MatrixInstruction:
    a: list[Step] = [("lane", 0, 16), ("lane", None, 2)]
    return _symmetric("wmma", 16, 16, input, a, [("lane", 1, 16), ("lane", 0, 2)])


def wmma_gfx12(input: Type) -> MatrixInstruction:
    a: list[Step] = [("register", 1, 64 // bit_width(input)), ("lane", 0, 16), ("lane", 1, 2)]
    c: list[Step] = [("register", 0, 8), ("lane", 1, 16), ("lane", 0, 2)]
    return _symmetric("wmma", 16, 16, input, a, c)


def mma_sync(k: int, input: Type) -> MatrixInstruction:
    word = max(32 // bit_width(input), 1)
    a: tuple[Step, ...] = ("register", 1, word), ("lane", 1, 4), ("lane", 0, 8), ("register", 0, 2)
    b: tuple[Step, ...] = ("register", 0, word), ("lane", 0, 4), ("lane", 1, 8)
    c: tuple[Step, ...] = ("register", 1, 2), *a[1:]
    return MatrixInstruction("mma-sync", 16, 8, k, input, _output(input), a, b, c)


def wgmma(input: Type) -> MatrixInstruction:
    """By four warps, with `b` in shared memory. `n` may be any multiple of 8, up to 256."""
    one = mma_sync(16, input)
    warps: Step = "wave", 0, 4
    copies: Step = "wave", None, 4
    a, b, c = (*one.a_steps, warps), (*one.b_steps, copies), (*one.c_steps, warps)
    return one._replace(family="wgmma", m=64, a_steps=a, b_steps=b, c_steps=c)


def dpas(input: Type) -> MatrixInstruction:
    k = 256 // stored_bits(input)
    across = min(k, 16)
    a: tuple[Step, ...] = (
        ("register", 1, k // across),
        ("lane", 1, across),
        ("lane", 0, 16 // across),
    )
    columns: tuple[Step, ...] = (("lane", 1, 16),)
    return MatrixInstruction("dpas", 8, 16, k, input, _output(input), a, columns, columns)


_FP8 = FloatType("f8E4M3FN"), FloatType("f8E5M2")
_FP8_FNUZ = FloatType("f8E4M3FNUZ"), FloatType("f8E5M2FNUZ")

CDNA1 = mfma(16, f16, i8) + mfma(4, f32)
CDNA2 = CDNA1 + mfma(16, bf16)
CDNA3 = mfma(16, f16, bf16) + mfma(32, i8, *_FP8_FNUZ) + mfma(4, f32)
CDNA4 = (
    mfma(32, f16, bf16) + mfma(64, i8) + mfma(16, f16, bf16) + mfma(32, i8, *_FP8) + mfma(4, f32)
)
RDNA3 = tuple(map(wmma_gfx11, (f16, bf16, i8)))
RDNA4 = tuple(map(wmma_gfx12, (f16, bf16, i8, *_FP8)))
TURING = (mma_sync(8, f16),)
_DEEP = mma_sync(16, f16), mma_sync(16, bf16), mma_sync(32, i8)
AMPERE = (*_DEEP, mma_sync(16, i8), *TURING, mma_sync(8, bf16))
ADA = AMPERE + tuple([mma_sync(32, each) for each in _FP8])
FROM_HOPPER = (mma_sync(8, f64), *ADA)
HOPPER = (wgmma(f16), wgmma(bf16), *FROM_HOPPER)
XE = tuple(map(dpas, (f16, bf16, i8)))

ALL = tuple(dict.fromkeys(CDNA2 + CDNA3 + CDNA4 + RDNA3 + RDNA4 + HOPPER + XE))
