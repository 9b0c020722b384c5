"""Barriers, waits, and moves between the lanes of a wave."""

from __future__ import annotations

from pymlir.dialects.amdgpu.base import Numbers, length, one_of
from pymlir.ir import (
    ArrayAttr,
    Attribute,
    IntegerAttr,
    UnitAttr,
    Value,
    bit_width,
    element_type,
)
from pymlir.ods import (
    AllTypesMatch,
    AttrKind,
    BoolAttr,
    Convergent,
    Enum,
    EnumKind,
    Flags,
    I32Attr,
    NoMemoryEffect,
    Op,
    OpValue,
    attr,
    operand,
    result,
)

Movable = EnumKind(
    "amdgpu.sched_barrier_opt",
    Flags(
        "non_mem_non_sideffect valu salu mfma_wmma all_vmem vmem_read vmem_write all_ds ds_read "
        "ds_write transcendental",
        "|",
    ),
    "The instructions that the scheduler may move across a barrier.",
)
Permutation = EnumKind(
    "amdgpu.dpp_perm",
    Enum(
        {
            "quad_perm": 0x000, "row_shl": 0x100, "row_shr": 0x110, "row_ror": 0x120,
            "wave_shl": 0x130, "wave_shr": 0x138, "wave_ror": 0x13C, "wave_rol": 0x134,
            "row_mirror": 0x140, "row_half_mirror": 0x141,
            "row_bcast_15": 0x142, "row_bcast_31": 0x143,
        }
    ),
    "Which lane a DPP move reads. The numbers are the instruction's control codes.",
    "$value",
)  # fmt: skip

_Argument = AttrKind(
    "i32, array or unit attribute",
    lambda each: isinstance(each, ArrayAttr | UnitAttr) or I32Attr.accepts(each),
)


def dpp_source(control: int, lane: int, wave_size: int) -> int | None:
    """The lane that `lane` reads under a DPP control code, if there is one."""
    row, place, distance = lane & ~15, lane % 16, control % 16
    if control < 0x100:
        return lane & ~3 | control >> 2 * (lane % 4) & 3
    if control < 0x130:
        place += distance if control < 0x110 else -distance
        return row + place % 16 if control >= 0x120 or 0 <= place < 16 else None
    if control >= 0x150:  # RDNA's row_share and row_xmask.
        return row + (distance if control < 0x160 else place ^ distance)
    source = {
        "wave_shl": lane + 1, "wave_rol": (lane + 1) % wave_size,
        "wave_shr": lane - 1, "wave_ror": (lane - 1) % wave_size,
        "row_mirror": lane ^ 15, "row_half_mirror": lane ^ 7,
        "row_bcast_15": row - 1, "row_bcast_31": (lane & 32) - 1,
    }.get(Permutation.enum.from_number(control), -1)  # fmt: skip
    return source if 0 <= source < wave_size else None


class LdsBarrier(Op, name="amdgpu.lds_barrier"):
    """A barrier for the work-group that orders accesses to LDS, and need not wait for others."""

    format = "attr-dict"


class SchedBarrier(Op, name="amdgpu.sched_barrier"):
    """Stops the compiler from moving instructions across it, bar the kinds allowed."""

    format = "`allow` `=` $allowed attr-dict"

    allowed: frozenset[str] = attr(Movable, name="opts")


class MemoryCounterWait(Op, name="amdgpu.memory_counter_wait"):
    """Waits until at most so many accesses of each kind are under way."""

    format = """
        oilist(
            `load` `(` $load `)` | `store` `(` $store `)` | `ds` `(` $ds `)` | `exp` `(` $exp `)`
            | `tensor` `(` $tensor `)`
        ) attr-dict
    """

    load: int | None = attr(I32Attr, default=None)
    store: int | None = attr(I32Attr, default=None)
    ds: int | None = attr(I32Attr, default=None)
    exp: int | None = attr(I32Attr, default=None)
    tensor: int | None = attr(I32Attr, default=None)


class _Move(OpValue, Convergent):
    traits = [NoMemoryEffect]

    moved = result(Numbers)


class Dpp(_Move, name="amdgpu.dpp"):
    """Another lane's `source`. A lane that is masked off gets `old`.

    So does one that has no such other lane; with `bound_ctrl`, it gets 0. A row is 16 lanes, and a
    bank 4 lanes of each row.
    """

    traits = [AllTypesMatch("old", "source", "moved")]
    format = "$old $source $kind (`(` $argument^ `)`)? attr-dict `:` type($moved)"

    old: Value = operand(Numbers)
    source: Value = operand(Numbers)
    kind: str = attr(Permutation)
    argument: Attribute | None = attr(_Argument, default=None, name="permArgument")
    row_mask: int = attr(I32Attr, default=15)
    bank_mask: int = attr(I32Attr, default=15)
    bound_ctrl: bool = attr(BoolAttr, default=False)

    @property
    def numbers(self) -> list[int]:
        """Those of the argument."""
        parts = self.argument.elements if isinstance(self.argument, ArrayAttr) else [self.argument]
        return [each.value for each in parts if isinstance(each, IntegerAttr)]

    @property
    def control(self) -> int:
        """The instruction's code for the permutation."""
        argument = sum([number << 2 * place for place, number in enumerate(self.numbers)])
        return Permutation.enum.to_number(self.kind) + argument

    def verify_types(self) -> None:
        if length(self.type) * bit_width(element_type(self.type)) > 64:
            raise self.error("moves at most 64 bits")
        if self.kind == "quad_perm":
            if len(self.numbers) != 4 or not all(0 <= each < 4 for each in self.numbers):
                raise self.error("needs four lanes from 0 to 3")
        elif self.kind in ("row_shl", "row_shr", "row_ror"):
            if not isinstance(self.argument, IntegerAttr) or not 0 < self.argument.value < 16:
                raise self.error("needs a distance from 1 to 15")
        elif self.argument is not None and not isinstance(self.argument, UnitAttr):
            raise self.error(f"takes no argument for '{self.kind}'")


class SwizzleBitMode(_Move, name="amdgpu.swizzle_bitmode"):
    """The `source` of lane `(lane & and_mask | or_mask) ^ xor_mask`, within each 32 lanes."""

    traits = [AllTypesMatch("source", "moved")]
    format = "$source $and_mask $or_mask $xor_mask attr-dict `:` type($moved)"

    source: Value = operand(Numbers)
    and_mask: int = attr(I32Attr)
    or_mask: int = attr(I32Attr)
    xor_mask: int = attr(I32Attr)

    @property
    def pattern(self) -> int:
        """As `ds_swizzle` takes it."""
        return self.and_mask & 31 | (self.or_mask & 31) << 5 | (self.xor_mask & 31) << 10


class PermlaneSwap(_Move, name="amdgpu.permlane_swap"):
    """The `source` of lane `lane ^ row_length`, on gfx950."""

    traits = [AllTypesMatch("source", "moved")]
    format = "$source $row_length attr-dict `:` type($moved)"

    source: Value = operand(Numbers)
    row_length: int = attr(one_of(16, 32))
    fetch_inactive: bool = attr(BoolAttr, default=False)
    bound_ctrl: bool = attr(BoolAttr, default=False)
