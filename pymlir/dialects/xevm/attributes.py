"""The dialect object and its attributes."""

from __future__ import annotations

from pymlir.ir import (
    ArrayAttr,
    DictionaryAttr,
)
from pymlir.ods import (
    AttrDef,
    Dialect,
    Enum,
    EnumKind,
    param,
)

dialect = Dialect("xevm", "Intel GPUs at the level of LLVM.", allows_unknown_ops=True)


def _policies(first: str, others: str) -> list[str]:
    levels = others.split()
    return [f"L1{a}_L2{b}_L3{c}" for a in first.split() for b in levels for c in levels]


LoadCacheControl = EnumKind(
    "xevm.load_cache_control",
    Enum(" ".join([*_policies("uc c s", "uc c"), "ir"])),
    "How each cache treats a load: uncached, cached, streaming, or invalidated after the read.",
)
StoreCacheControl = EnumKind(
    "xevm.store_cache_control",
    Enum(" ".join(_policies("uc wt s wb", "uc wb")[:-1])),
    "How each cache treats a store: uncached, write-through, streaming or write-back.",
)
MemScope = EnumKind(
    "xevm.mem_scope", Enum("lane subgroup workgroup cluster device system"), "Who sees a fence."
)
AddressSpace = EnumKind(
    "xevm.addr_space", Enum("private global constant shared generic"), "An OpenCL address space."
)
_ELEMENT = Enum("bf16 f16 s8 u8 s4 u4 tf32 f32 s32")


class MMAShape(AttrDef, name="xevm.mma_shape", format="`<` struct(params) `>`"):
    """The sizes of a product of an m-by-k and a k-by-n matrix."""

    m: int
    n: int
    k: int


class MMATypes(AttrDef, name="xevm.mma_types", format="`<` struct(params) `>`"):
    """The element types in `d = a * b + c`."""

    d: str = param(_ELEMENT)
    a: str = param(_ELEMENT)
    b: str = param(_ELEMENT)
    c: str | None = param(_ELEMENT, default=None)


class TargetAttr(AttrDef, name="xevm.target", format="(`<` struct(params)^ `>`)?"):
    """The chip and settings for which a `gpu.module` is compiled."""

    O: int = 2  # noqa: E741
    triple: str = "spirv64-unknown-unknown"
    chip: str = "bmg"
    flags: DictionaryAttr | None = None
    linkFiles: ArrayAttr | None = None
