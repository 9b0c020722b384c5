"""What the lowerings share: values as the words that instructions take, and chips' limits."""

from __future__ import annotations

from collections.abc import Callable

from pymlir.chips import Chip, all_chips
from pymlir.dialects import llvm
from pymlir.dialects.amdgpu.base import length
from pymlir.ir import IntegerType, Operation, Type, Value, VectorType, bit_width, element_type, i32


def require(op: Operation, chip: Chip, has_it: Callable[[Chip], bool], what: str = "it") -> None:
    if not has_it(chip):
        others = ", ".join([each.name for each in all_chips("amdgpu") if has_it(each)])
        raise op.error(f"cannot run on {chip}; the chips that have {what} are {others or 'none'}")


def is_cdna4(chip: Chip) -> bool:
    return chip.version // 100 == 95


def bits_of(type: Type) -> int:
    return length(type) * bit_width(element_type(type))


def word(number: int) -> Value:
    return llvm.Constant(number, i32)


def bitcast(value: Value, type: Type) -> Value:
    return value if value.type is type else llvm.Bitcast(value, type=type)


def words_for(type: Type) -> Type:
    """One `i32` or a vector of them, that holds all the bits of a value."""
    count = -(-bits_of(type) // 32)
    return i32 if count == 1 else VectorType((count,), i32)


def to_words(value: Value) -> Value:
    """With zeros above it, if it does not fill them."""
    bits, words = bits_of(value.type), words_for(value.type)
    if bits != bits_of(words):
        value = llvm.ZExt(bitcast(value, IntegerType(bits)), type=IntegerType(bits_of(words)))
    return bitcast(value, words)


def from_words(words: Value, type: Type) -> Value:
    if bits_of(type) != bits_of(words.type):
        whole = bitcast(words, IntegerType(bits_of(words.type)))
        words = llvm.Trunc(whole, type=IntegerType(bits_of(type)))
    return bitcast(words, type)
