"""What the ops that touch memory share: cache hints, layouts and memory spaces."""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar

from pymlir.dialects.xegpu.attributes import CacheHint, Distribution, MemorySpace
from pymlir.dialects.xegpu.types import TensorDesc
from pymlir.ir import IntegerAttr, MemRefType, ShapedType, Type, Value
from pymlir.ods import AttrKind, Op, attr

LayoutAttr = AttrKind("layout or slice", lambda each: isinstance(each, Distribution))
READ_HINTS = "cached", "uncached", "streaming", "read_invalidate"
WRITE_HINTS = "cached", "uncached", "write_back", "write_through"


def shape_of(value: Value) -> list[int]:
    """A scalar counts as one element."""
    return list(value.type.static_shape) if isinstance(value.type, ShapedType) else [1]


def is_shared(type: Type) -> bool:
    """Whether this is a memref in shared local memory."""
    space = type.memory_space if isinstance(type, MemRefType) else None
    if isinstance(space, IntegerAttr):
        return space.value == 3
    names = "#gpu.address_space<workgroup>", "#xevm.addr_space<shared>"
    return space is MemorySpace.attribute("slm") or str(space) in names


def verify_memory_space(op: Op, source: Type, descriptor: TensorDesc) -> None:
    space = source.memory_space if isinstance(source, MemRefType) else None
    number = space.value if isinstance(space, IntegerAttr) else 3 * is_shared(source)
    if number != MemorySpace.enum.to_number(descriptor.encoding.memory_space):
        raise op.error("has a source and a descriptor in different memory spaces")


class Hinted(Op):
    """An access with a hint for each level of cache."""

    allowed_hints: ClassVar[Sequence[str]] = READ_HINTS

    l1_hint: str | None = attr(CacheHint, default=None, kw_only=True)
    l2_hint: str | None = attr(CacheHint, default=None, kw_only=True)
    l3_hint: str | None = attr(CacheHint, default=None, kw_only=True)
    layout: Distribution | None = attr(LayoutAttr, default=None, kw_only=True)

    def verify_types(self) -> None:
        for level, hint in enumerate((self.l1_hint, self.l2_hint, self.l3_hint), 1):
            if hint not in (None, *self.allowed_hints):
                allowed = ", ".join(self.allowed_hints)
                raise self.error(f"has the invalid l{level}_hint '{hint}'; it takes {allowed}")
