"""Between a row of the table of matrix instructions, and the vendor's op that stands for it."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from pymlir import matrix_instructions as table
from pymlir.chips import Chip
from pymlir.dialects import llvm, vector
from pymlir.ir import (
    FloatType,
    IntegerType,
    Operation,
    Type,
    Value,
    VectorType,
    bf16,
    bit_width,
    constant_int,
    element_type,
    f16,
    f32,
    f64,
    i32,
)
from pymlir.matrix_instructions import TF32, MatrixInstruction, stored_bits

PREFIXES = "amdgpu.mfma", "amdgpu.wmma", "rocdl.mfma.", "rocdl.wmma.", "nvvm.mma.sync", "xevm.mma"
"""How the names of the ops start."""

_ELEMENTS: dict[str, Type] = {
    "f16": f16, "bf16": bf16, "tf32": TF32, "f32": f32, "f64": f64, "s32": i32,
    "s8": IntegerType(8), "u8": IntegerType(8, "u"), "s4": IntegerType(4),
    "u4": IntegerType(4, "u"), "e4m3": FloatType("f8E4M3FN"), "e5m2": FloatType("f8E5M2"),
}  # fmt: skip
"""As NVIDIA and Intel name them."""
_NAMES = {type: name for name, type in _ELEMENTS.items()}
_ROCDL = re.compile(
    r"rocdl\.(\w+)\.(\w+)\.(\d+)x\d+x(\d+)\.?([a-z]+\d+)(?:[._]([bf][fp]8))?(\.1k)?"
)


class Product(NamedTuple):
    """What an op computes. Its instruction gives the layouts, whatever the signs and the sum."""

    instruction: MatrixInstruction
    a: Type
    b: Type
    sum: Type
    saturates: bool = False


def retyped(value: Value, element: Type) -> Value:
    """The bits of a number or a vector, as a vector of other elements."""
    if not isinstance(value.type, VectorType):
        value = vector.Broadcast(value, type=VectorType((1,), value.type))
    assert isinstance(value.type, VectorType)
    count = value.type.num_elements * bit_width(value.type.element) // bit_width(element)
    type = VectorType((count,), element)
    return value if type is value.type else vector.BitCast(value, type=type)


def to_registers(values: Value, register: Type) -> list[Value]:
    """A vector's bits, in parts of this type."""
    words = retyped(values, IntegerType(32) if isinstance(register, VectorType) else register)
    assert isinstance(words.type, VectorType)
    parts = [vector.Extract.at(words, number) for number in range(words.type.num_elements)]
    return [
        retyped(each, register.element) if isinstance(register, VectorType) else each
        for each in parts
    ]


def from_registers(registers: Sequence[Value], element: Type) -> Value:
    """The inverse."""
    if isinstance(registers[0].type, VectorType):
        registers = [vector.Extract.at(retyped(each, i32), 0) for each in registers]
    whole = vector.FromElements(registers, type=VectorType((len(registers),), registers[0].type))
    return retyped(whole, element)


def multiply(instruction: MatrixInstruction, a: Value, b: Value, c: Value) -> Value:
    """Build `a * b + c` on this lane's vectors, whose elements are the instruction's registers."""
    family, m, n, k = instruction[:4]
    if family == "mma-sync":
        return _mma_sync(instruction, a, b, c)
    if family == "dpas":
        from pymlir.dialects import xevm

        input, output = _NAMES[instruction.input], _NAMES[element_type(c.type)]
        types = xevm.MMATypes(d=output, a=input, b=input, c=output)
        return xevm.MMA(a, b, c, xevm.MMAShape(m, n, k), types, type=c.type)
    from pymlir.dialects import amdgpu

    if family == "wmma":
        return amdgpu.Wmma(m, n, k, a, b, c)
    if instruction.a.register_count == 1:
        a, b = vector.Extract.at(a, 0), vector.Extract.at(b, 0)
    return amdgpu.Mfma(m, n, k, a, b, c, instruction.blocks)


def _mma_sync(instruction: MatrixInstruction, a: Value, b: Value, c: Value) -> Value:
    from pymlir.dialects import nvvm

    def split(value: Value, word: Type) -> list[Value]:
        element = element_type(value.type)
        return to_registers(value, VectorType((2,), f16) if element is f16 else word)

    name, total = _NAMES[instruction.input], element_type(c.type)
    word, sums = f64 if total is f64 else i32, split(c, total)
    made = nvvm.MmaSync(
        split(a, word), split(b, word), sums, nvvm.ShapeAttr(*instruction[1:4]), "row", "col",
        name, name, "wrapped" if total is i32 else None,
        type=llvm.StructType([each.type for each in sums]),
    )  # fmt: skip
    return from_registers([llvm.ExtractValue(made, [n]) for n in range(len(sums))], total)


def product_of(op: Operation) -> Product | None:
    """None for any other op, and for the rare instructions whose layouts are not in the table."""
    if not op.name.startswith(PREFIXES):
        return None
    describe = {"amdgpu": _of_amdgpu, "rocdl": _of_rocdl, "nvvm": _of_nvvm, "xevm": _of_xevm}
    return describe[op.dialect_name](op)


def signless(type: Type) -> Type:
    return IntegerType(type.width) if isinstance(type, IntegerType) else type


def _bits(value: Value) -> int:
    count = value.type.num_elements if isinstance(value.type, VectorType) else 1
    return count * bit_width(element_type(value.type))


def _mfma(op: Any, side: int, k: int, a: Type, b: Type) -> Product | None:
    total = element_type(op.type)
    blocks = _bits(op) // bit_width(total) * 64 // side**2
    if not blocks or (a is f64 and blocks > 1) or k * stored_bits(a) * side > 128 * 64:
        return None
    return Product(table.mfma_of(side, k, a, blocks), a, b, total)


def _wmma(op: Any, k: int, a: Type, b: Type, total: Type, saturates: bool) -> Product | None:
    count, sums = _bits(op.a) // bit_width(a), _bits(op) // bit_width(total)
    if k == 16 and count == 16 and sums * bit_width(total) == 256:
        return Product(table.wmma_gfx11(signless(a)), a, b, total, saturates)
    if k == 16 and count == sums == 8 and bit_width(a) >= 8:
        return Product(table.wmma_gfx12(signless(a)), a, b, total, saturates)
    return None


def _of_amdgpu(op: Any) -> Product | None:
    a, b = element_type(op.a.type), element_type(op.b.type)
    if op.name == "amdgpu.mfma":
        if isinstance(a, IntegerType) or op.reduce_precision:
            a = b = TF32 if a is f32 else op.factor
        return _mfma(op, op.m, op.k, a, b)
    if isinstance(a, IntegerType):
        a, b = [IntegerType(a.width, "u" * is_unsigned) for is_unsigned in op.is_unsigned()]
    return _wmma(op, op.k, a, b, element_type(op.type), op.clamp)


def _of_rocdl(op: Any) -> Product | None:
    if not (op.is_registered and (found := _ROCDL.fullmatch(op.name))):
        return None
    family, total, side, k, first, second, _ = found.groups()
    names = _ELEMENTS | {"i8": IntegerType(8), "i32": i32, "xf32": TF32}
    if family == "mfma":
        if second or len(op.operands) != 6:  # Which 8-bit floats these are depends on the chip.
            return None
        return _mfma(op, int(side), int(k), names[first], names[first])
    if first.startswith("iu"):
        a, b = [IntegerType(int(first[2:]), "" if sign else "u") for sign in (op.signA, op.signB)]
        return _wmma(op, int(k), a, b, i32, op.clamp)
    names |= {"fp8": names["e4m3"], "bf8": names["e5m2"]}
    if total not in names:
        return None
    return _wmma(op, int(k), names[first], names[second or first], names[total], False)


def _of_nvvm(op: Any) -> Product | None:
    m, _, k = op.shape.arguments
    if op.a_element == "b1" or (m, op.a_element) == (8, "f16"):
        return None
    a, b = _ELEMENTS[op.a_element], _ELEMENTS[op.b_element]
    row = table.mma_sync(k, signless(a))._replace(m=m)
    return Product(row, a, b, element_type(op.c[0].type), op.overflow == "satfinite")


def _of_xevm(op: Any) -> Product:
    a, b, total = [_ELEMENTS[name] for name in (op.types.a, op.types.b, op.types.d)]
    return Product(table.dpas(signless(a))._replace(m=op.shape.m), a, b, total)


def permutes_lanes(op: Any) -> bool:
    """Whether an MFMA takes a factor from other lanes or blocks than usual."""
    if op.name == "amdgpu.mfma":
        return bool(op.cbsz or op.blgp != "none")
    return op.name.startswith("rocdl.mfma") and any(constant_int(v) != 0 for v in op.operands[3:])


def check_instruction(op: Operation, chip: Chip) -> None:
    """Refuse a matrix instruction that some chips have, and this one lacks."""
    if op.name == "nvvm.wgmma.mma_async" and "wgmma" not in [
        e.family for e in chip.matrix_instructions
    ]:
        raise op.error(f"needs sm_90a, not {chip}")
    product = product_of(op)
    if product is None or product.instruction in chip.matrix_instructions:
        return
    row, rows = product.instruction, chip.matrix_instructions
    if row in table.ALL or row.family not in [each.family for each in rows]:
        own = ", ".join(map(str, rows)) or "no matrix instructions"
        lies = f" with {row.a.register_count} elements in a lane" * (str(row) in own)
        raise op.error(f"is {row}{lies}, which {chip} lacks; it has {own}")
