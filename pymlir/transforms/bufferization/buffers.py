"""Building buffers: their types, copies and casts, and who owns them."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import TypeAlias

from pymlir.dialects import arith, memref, scf
from pymlir.dialects.bufferization import always_casts
from pymlir.dialects.memref.base import any_memref
from pymlir.ir import (
    Attribute,
    MemRefType,
    MLIRError,
    StridedLayout,
    TensorType,
    Type,
    UnrankedMemRefType,
    UnrankedTensorType,
    Value,
    i1,
)
from pymlir.ods.interfaces import Allocator
from pymlir.rewrite import folded

Condition: TypeAlias = bool | Value


def is_tensor_type(type: Type) -> bool:
    return isinstance(type, TensorType | UnrankedTensorType)


def buffer_type(type: Type, space: Attribute | None = None, any_layout: bool = False) -> Type:
    """The memref for a tensor: contiguous, or with all its strides and its offset dynamic."""
    if isinstance(type, UnrankedTensorType):
        return UnrankedMemRefType(type.element, space)
    if not isinstance(type, TensorType):
        return type
    layout = StridedLayout((None,) * type.rank, None) if any_layout else None
    return MemRefType(type.shape, type.element, layout, space)


def cast(buffer: Value, type: Type) -> Value:
    if isinstance(buffer, memref.Cast) and buffer.source.type is type:
        return buffer.source
    return buffer if buffer.type is type else memref.Cast(buffer, type=type)


def uncast(buffer: Value) -> Value:
    while isinstance(buffer, memref.Cast):
        buffer = buffer.source
    return buffer


def with_shape_of(buffer: Value, type: Type) -> Value:
    """The buffer, knowing as much of its shape as this tensor type does."""
    source = any_memref(buffer.type)
    if isinstance(source, MemRefType) and isinstance(type, TensorType):
        return cast(buffer, source.with_(shape=type.shape))
    return cast(buffer, buffer_type(type, source.memory_space, any_layout=True))


def dynamic_sizes(buffer: Value, shape: Sequence[int | None]) -> list[Value]:
    """The buffer's sizes where `shape` has none."""
    return [folded(memref.Dim(buffer, dim)) for dim, size in enumerate(shape) if size is None]


def plain_allocation(type: Type, dynamic_sizes: Sequence[Value] = ()) -> Value:
    return memref.Alloc(dynamic_sizes, type=type)


def copy_as(buffer: Value, type: Type, allocate: Allocator = plain_allocation) -> Value:
    """A new buffer with the same elements."""
    if isinstance(buffer, memref.Cast) and isinstance(buffer.type, UnrankedMemRefType):
        buffer = buffer.source
    source = buffer.type
    if not isinstance(source, MemRefType):
        raise MLIRError(f"cannot copy '{source}', whose rank is unknown")
    plain = source.with_(layout=None, memory_space=any_memref(type).memory_space)
    if not always_casts(plain, type):
        raise MLIRError(f"cannot allocate a buffer with the layout of '{type}'")
    copy = allocate(plain, dynamic_sizes(buffer, source.shape))
    memref.Copy(buffer, copy)
    return cast(copy, type)


def coerce(buffer: Value, type: Type, allocate: Allocator) -> Value:
    """The buffer under this type; a copy if its layout may not fit."""
    if isinstance(buffer, memref.Cast) and always_casts(buffer.source.type, type):
        buffer = buffer.source
    if buffer.type is type or always_casts(buffer.type, type):
        return cast(buffer, type)
    return copy_as(buffer, type, allocate)


def as_condition(condition: Condition) -> Value:
    return condition if isinstance(condition, Value) else arith.Constant(int(condition), i1)


def both(first: Condition, second: Condition) -> Condition:
    if isinstance(first, bool) or isinstance(second, bool):
        return False if False in (first, second) else second if first is True else first
    return arith.AndI(first, second)


def negation(condition: Condition) -> Condition:
    return (
        not condition if isinstance(condition, bool) else arith.XOrI(condition, as_condition(True))
    )


def any_holds(conditions: Sequence[Condition]) -> Condition:
    values = [each for each in conditions if isinstance(each, Value)]
    return True in conditions or (reduce(arith.OrI, values) if values else False)


def is_same_memory(first: Value, second: Value) -> Value:
    """Whether two memrefs lie in one allocation."""
    return arith.CmpI("eq", *map(memref.ExtractAlignedPointerAsIndex, (first, second)))


def free_if(buffer: Value, condition: Condition) -> None:
    if condition is True:
        memref.Dealloc(buffer)
    elif condition is not False:
        with scf.when(condition):
            memref.Dealloc(buffer)
