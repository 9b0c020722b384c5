"""Matrix instructions, as pure ops, so that passes can see through them until the last moment."""

from __future__ import annotations

from pymlir.ir import Value, VectorType, bf16, f16, f32
from pymlir.ods import (
    AllElementTypesMatch,
    AllTypesMatch,
    Dialect,
    NoMemoryEffect,
    OpValue,
    any_of,
    operand,
    result,
)
from pymlir.ods.constraints import TypeConstraint

__all__ = ["Mfma", "MmaSync", "dialect"]

dialect = Dialect(
    "matrix_core",
    "One matrix product by a whole hardware wave, each lane giving and taking a part. This "
    "dialect is pymlir's own.",
)


def _halves(count: int) -> TypeConstraint:
    return any_of(VectorType([count], f16), VectorType([count], bf16))


class _Product(OpValue):
    traits = [NoMemoryEffect, AllTypesMatch("c", "d"), AllElementTypesMatch("a", "b")]
    format = "$a `,` $b `,` $c attr-dict `:` type($a) `,` type($b)"

    a: Value = operand(_halves(4))
    b: Value = operand(_halves(4))
    c: Value = operand(VectorType([4], f32))
    d = result(VectorType([4], f32))


class Mfma(_Product, name="matrix_core.mfma"):
    """`a * b + c` over 16x16x16, by the 64 lanes of an AMD CDNA wave.

    With g = lane mod 16 and t = lane / 16, element e is A[g, 4t + e], B[4t + e, g], C[4t + e, g].
    """


class MmaSync(_Product, name="matrix_core.mma_sync"):
    """`a * b + c` over 16x8x16, by the 32 lanes of an NVIDIA warp.

    With g = lane / 4 and t = lane mod 4, each pair of elements starts at: A[g, 2t], A[g + 8, 2t],
    A[g, 2t + 8], A[g + 8, 2t + 8]; B[2t, g], B[2t + 8, g], going down; C[g, 2t], C[g + 8, 2t].
    """

    a: Value = operand(_halves(8))
