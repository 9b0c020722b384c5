"""How many bytes values take in memory, as LLVM lays them out on a 64-bit target."""

from __future__ import annotations

from math import prod

from pymlir.ir import (
    ComplexType,
    FloatType,
    IndexType,
    IntegerType,
    MemRefType,
    MLIRError,
    Type,
    UnrankedMemRefType,
    VectorType,
)

WORD_BYTES = 8
_MAX_SCALAR_ALIGNMENT = 16


def round_up(number: int, unit: int) -> int:
    return -(-number // unit) * unit


def _power_of_two_bytes(bits: int) -> int:
    return 1 << max((bits - 1).bit_length() - 3, 0)


def _layout(type: Type) -> tuple[int, int]:
    """The size and the alignment."""
    if isinstance(type, IntegerType | IndexType | FloatType):
        alignment = min(_power_of_two_bytes(type.width), _MAX_SCALAR_ALIGNMENT)
        return round_up(-(-type.width // 8), alignment), alignment
    if isinstance(type, VectorType):
        *rows, columns = type.shape or [1]
        row = _power_of_two_bytes(columns * getattr(type.element, "width", 8 * WORD_BYTES))
        return prod(rows) * row, row
    if isinstance(type, ComplexType):
        size, alignment = _layout(type.element)
        return 2 * size, alignment
    if isinstance(type, MemRefType | UnrankedMemRefType):
        return WORD_BYTES * (3 + 2 * type.rank if isinstance(type, MemRefType) else 2), WORD_BYTES
    return _llvm_layout(type)


def _llvm_layout(type: Type) -> tuple[int, int]:
    from pymlir.dialects import llvm

    if isinstance(type, llvm.ArrayType):
        size, alignment = _layout(type.element)
        return type.count * size, alignment
    if isinstance(type, llvm.StructType):
        end, strictest = 0, 1
        for size, alignment in map(_layout, type.body):
            alignment = 1 if type.is_packed else alignment
            end, strictest = round_up(end, alignment) + size, max(strictest, alignment)
        return round_up(end, strictest), strictest
    if isinstance(type, llvm.PointerType):
        return WORD_BYTES, WORD_BYTES
    raise MLIRError(f"'{type}' has no size in memory")


def byte_size(type: Type) -> int:
    """From one element of this type to the next. A memref counts as its descriptor."""
    return _layout(type)[0]


def byte_alignment(type: Type) -> int:
    return _layout(type)[1]


def buffer_bytes(type: Type) -> int:
    """Of the elements of a static memref."""
    assert isinstance(type, MemRefType)
    return type.num_elements * byte_size(type.element)
