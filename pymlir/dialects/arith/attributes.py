"""The dialect itself, and its enumerations."""

from __future__ import annotations

from pymlir.ir import i32
from pymlir.ods import Dialect, Enum, EnumKind, Flags, IntegerEnumKind

dialect = Dialect(
    "arith",
    "Integer and floating-point arithmetic on scalars, vectors and tensors.",
    is_lane_wise=True,
)

_FAST_MATH = Flags("reassoc nnan ninf nsz arcp contract afn").cases | {"fast": 127}

FastMath = EnumKind(
    "arith.fastmath", Flags(_FAST_MATH, ","), "The liberties that may be taken with a float op."
)
Overflow = EnumKind(
    "arith.overflow", Flags("nsw nuw"), "The kinds of wrap-around that give poison."
)
RoundingMode = IntegerEnumKind(
    Enum("to_nearest_even downward upward toward_zero to_nearest_away"), i32
)
CmpIPredicate = IntegerEnumKind(Enum("eq ne slt sle sgt sge ult ule ugt uge"))
CmpFPredicate = IntegerEnumKind(
    Enum("false oeq ogt oge olt ole one ord ueq ugt uge ult ule une uno true")
)
AtomicRMWKind = IntegerEnumKind(
    Enum(
        "addf addi andi assign maximumf maxnumf maxs maxu minimumf minnumf mins minu "
        "mulf muli ori xori"
    )
)
