"""The hardware's rules that upstream's verifier lets through. Every lowering checks them."""

from __future__ import annotations

from pymlir.dialects.xevm.blocks import SUBGROUP_SIZE, Block2d, BlockPrefetch2d, BlockStore2d
from pymlir.dialects.xevm.ops import MMA
from pymlir.ir import (
    FloatType,
    Operation,
    Type,
    VectorType,
    bit_width,
    constant_int,
    element_type,
    emit,
)

BITS = {
    "s4": 4, "u4": 4, "s8": 8, "u8": 8, "f16": 16, "bf16": 16, "tf32": 32, "f32": 32, "s32": 32,
}  # fmt: skip
"""The room that each element type of a matrix product takes."""
DEPTH_BITS = 256
"""How much of each row of its left-hand matrix one product takes."""

_SUMS = {"f16": ("f32", "f16"), "bf16": ("f32", "bf16"), "tf32": ("f32",)}
_INTEGER_PAIRS = {"s8", "u8"}, {"s4", "u4"}
SURFACE_RULES = {
    "start": (64, range(0)),
    "width": (4, range(64, 2**24 + 1)),
    "height": (1, range(1, 2**24 + 1)),
    "pitch": (16, range(0)),
    "column": (4, range(0)),
}
"""For 2-D accesses: what each must be a multiple of, and any bounds. All but `height` are bytes."""
_FINDINGS = {
    "start": "the surface starts {} bytes into its buffer",
    "width": "the surface has a width of {} bytes",
    "height": "the surface has a height of {} rows",
    "pitch": "the surface has a pitch of {} bytes",
    "column": "the tile starts {} bytes into a row",
}


def warn_of_surface(op: Operation, **known: int | None) -> None:
    """Warn of each known size that keeps the hardware's 2-D accesses from a surface."""
    for name, found in known.items():
        unit, extents = SURFACE_RULES[name]
        least = known.get("width") if name == "pitch" else None
        if found is None:
            continue
        if found % unit or (extents and found not in extents) or (least and found < least):
            rule = [f"a multiple of {unit}"] * (unit > 1) + ["at least the width"] * bool(least)
            rule += [f"from {extents[0]} to {extents[-1]}"] if extents else []
            cause = f"{_FINDINGS[name].format(found)}; block instructions need {', '.join(rule)}"
            emit("warning", cause, op.site)


def share_bits(type: Type) -> int:
    """The room that a lane's vector takes, in which a `tf32` fills a word."""
    assert isinstance(type, VectorType)
    is_padded = type.element is FloatType("tf32")
    return type.num_elements * (32 if is_padded else bit_width(type.element))


def check_wave_size(op: Operation, size: int) -> None:
    if size != SUBGROUP_SIZE:
        raise op.error(f"needs a wave size of {SUBGROUP_SIZE}, not {size}")


def require_llvm_types(op: Operation) -> None:
    """Refuse the element types that XeVM's ops take and LLVM lacks."""
    for type in (*op.operand_types, *op.result_types):
        if element_type(type) is FloatType("tf32"):
            raise op.error(f"has a '{type}', which LLVM lacks; hold tf32 data in f32 elements")


def check_tile(op: Block2d) -> None:
    """Refuse a tile that the lanes cannot share out evenly, and warn of its surface."""
    width, height, pitch, x = map(constant_int, op.operands[1:5])
    column = None if x is None else x * op.elem_size_in_bits // 8
    warn_of_surface(op, width=width, height=height, pitch=pitch, column=column)
    if isinstance(op, BlockPrefetch2d):
        return
    count = op.tile_height * op.tile_width
    if op.tile_width.bit_count() != 1 or count < SUBGROUP_SIZE:
        raise op.error(
            f"has a tile of {op.tile_height}x{op.tile_width}; the lanes need one of "
            f"{SUBGROUP_SIZE} elements or more, whose width is a power of two"
        )
    wanted = count * op.elem_size_in_bits // SUBGROUP_SIZE
    if isinstance(op, BlockStore2d) and share_bits(op.stored_val.type) != wanted:
        raise op.error(f"needs {wanted} bits from each lane, not '{op.stored_val.type}'")


def check_product(op: MMA) -> None:
    """Refuse the shapes and types that the systolic array lacks."""
    shape, types = op.shape, op.types
    if any({types.a, types.b} <= pair for pair in _INTEGER_PAIRS):
        sums: tuple[str, ...] = ("s32",)
    else:
        sums = _SUMS.get(types.a, ()) if types.a == types.b else ()
    if types.d not in sums or types.c not in (None, types.d):
        raise op.error(
            "has types that the hardware lacks; it multiplies f16 or bf16 into f32 or their own "
            "type, tf32 into f32, and integers of 4 or 8 bits into s32"
        )
    depth = DEPTH_BITS // BITS[types.a]
    if shape.m not in (1, 2, 4, 8) or (shape.n, shape.k) != (SUBGROUP_SIZE, depth):
        raise op.error(f"needs m = 1, 2, 4 or 8, n = 16 and, for {types.a}, k = {depth}")
    left_elements = max(shape.m * depth // SUBGROUP_SIZE, 1)
    shares = (
        ("a", op.a, left_elements * BITS[types.a]),
        ("b", op.b, DEPTH_BITS),
        ("d", op, shape.m * BITS[types.d]),
    )
    for name, value, wanted in shares:
        if share_bits(value.type) != wanted:
            raise op.error(f"needs {wanted} bits of '{name}' from each lane, not '{value.type}'")
