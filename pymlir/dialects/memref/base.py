"""The dialect object, and what its ops have in common."""

from __future__ import annotations

from collections.abc import Sequence

from pymlir.dialects import arith
from pymlir.dialects._views import has_identity_layout
from pymlir.ir import (
    MemRefType,
    Operation,
    StridedLayout,
    Type,
    UnrankedMemRefType,
    Value,
)
from pymlir.ods import Dialect, I64Attr, OpValue, memref_of

dialect = Dialect(
    "memref",
    "Buffers: allocating, viewing, reading and writing.",
    constant=arith.dialect.constant,
    is_lane_wise=True,
)

AnyMemRef = memref_of(unranked=True)
Alignment = I64Attr.where("that is a power of two", lambda n: n > 0 and n.bit_count() == 1)


class Named(OpValue):
    """An op whose result is printed under the name of its field."""

    def result_names(self) -> Sequence[str | None]:
        return [self.declaration.results.fields[0].ir_name]


def ranked(value: Value) -> MemRefType:
    """The type of a value that is known to be a ranked memref."""
    assert isinstance(value.type, MemRefType)
    return value.type


def any_memref(type: Type) -> MemRefType | UnrankedMemRefType:
    assert isinstance(type, MemRefType | UnrankedMemRefType)
    return type


def layout_of(type: MemRefType) -> StridedLayout:
    """The strides and offset of a type that is known to have them."""
    assert type.strided is not None
    return type.strided


def check_same_storage(op: Operation, source: Type, target: Type) -> None:
    """Refuse two memref types that differ in element type or memory space."""
    first, second = any_memref(source), any_memref(target)
    if first.memory_space is not second.memory_space:
        raise op.error(f"different memory spaces specified for '{source}' and '{target}'")
    if first.element is not second.element:
        raise op.error(f"different element types specified for '{source}' and '{target}'")


def check_identity_layout(op: Operation, *types: Type) -> None:
    for type in types:
        if not has_identity_layout(type):
            raise op.error(f"needs the identity layout, but got '{type}'")


def check_indices(op: Operation, memref: Value, indices: Sequence[Value]) -> None:
    if len(indices) != ranked(memref).rank:
        rank = ranked(memref).rank
        raise op.error(f"incorrect number of indices, expected {rank} but got {len(indices)}")


def look_through_casts(op: Operation, but: Value | None = None) -> bool:
    """Make `op` use what its operands were cast from, where that is ranked. Gives if it did."""
    operands = [
        cast.operands[0]
        if (cast := each.op) is not None
        and cast.name == "memref.cast"
        and each is not but
        and isinstance(cast.operands[0].type, MemRefType)
        else each
        for each in op.operands
    ]
    if operands == list(op.operands):
        return False
    op.operands = operands
    return True
