"""The dialect object, its attributes, and the helper that declares its ops."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar

from pymlir.dialects import llvm
from pymlir.dialects.llvm.intrinsics import KINDS, Intrinsic, family
from pymlir.ir import ArrayAttr, DictionaryAttr, MLIRError, StringAttr, f32, i1, i32, i64
from pymlir.ods import AttrDef, Dialect, Enum, EnumKind, I32Attr, Trait, any_of, as_kind

dialect = Dialect(
    "nvvm",
    "The instructions of NVIDIA's GPUs, up to Hopper. Others pass in generic form.",
    allows_unknown_ops=True,
    allows_unknown_attributes=True,
)

GENERIC, GLOBAL, SHARED, CLUSTER = [llvm.PointerType(space) for space in (0, 1, 3, 7)]


class TargetAttr(AttrDef, name="nvvm.target", format="(`<` struct(params)^ `>`)?"):
    """The chip and settings for which a `gpu.module` is compiled."""

    O: int = 2  # noqa: E741
    triple: str = "nvptx64-nvidia-cuda"
    chip: str = "sm_50"
    features: str = ""
    flags: DictionaryAttr | None = None
    link: ArrayAttr | None = None
    verifyTarget: bool = True  # noqa: N815

    def verify(self) -> None:
        if not 0 <= self.O <= 3:
            raise MLIRError("the optimization level must be a number between 0 and 3")
        if not (self.triple and self.chip):
            raise MLIRError("the target triple and chip cannot be empty")
        if self.link and not all(isinstance(each, StringAttr) for each in self.link.elements):
            raise MLIRError("all the elements in the `link` array must be strings")


class ShapeAttr(AttrDef, name="nvvm.shape", format="`<` struct(params) `>`"):
    """The sizes of a matrix product."""

    m: int
    n: int
    k: int


class Instruction(Intrinsic):
    """An op that only some chips have."""

    since: ClassVar[int] = 0
    """The lowest compute capability."""
    ptx: ClassVar[int] = 0
    """The PTX version that it needs, if that is 8.0 (80) or later."""

    def ptx_version(self) -> int:
        return self.ptx


def enum(name: str, cases: str, summary: str, format: str = "`<` $value `>`") -> EnumKind:
    return EnumKind(f"nvvm.{name}", Enum(cases), summary, format)


MemorySpace = enum(
    "memory_space",
    "generic global shared constant local tensor shared_cluster",
    "An address space.",
)

_KINDS = {
    **KINDS,
    "f32": f32,
    "word": any_of(i32, f32),
    "shuffled": any_of(i32, f32, llvm.StructType),
    "voted": any_of(i32, i1),
    "state": any_of(i64, i32),
    "generic": GENERIC,
    "global": GLOBAL,
    "shared": SHARED,
    "own": any_of(GENERIC, SHARED),
    "peer": any_of(SHARED, CLUSTER),
    "barrier": any_of(GENERIC, SHARED, CLUSTER),
    "mapped": any_of(GENERIC, CLUSTER),
    "cached": any_of(*map(llvm.PointerType, (1, 5, 0, 4))),
    "#count": I32Attr.where("whose minimum value is 0", lambda count: count >= 0),
    "#range": as_kind(llvm.ConstantRangeAttr),
    "#reduction": enum("reduction", "popc and or", "How a barrier combines predicates."),
    "#scope": enum("mem_scope", "cta cluster gpu sys", "The threads that an ordering covers."),
    "#proxy": enum(
        "proxy_kind", "alias async async.global async.shared tensormap generic",
        "A way of accessing memory.",
    ),
    "#space": enum("shared_space", "cta cluster", "Whose shared memory."),
    "#action": enum("action", "decrease increase", "How a register count changes.", "$value"),
    "#dependents": enum(
        "grid_dep_action", "wait launch_dependents", "A step between dependent grids.", "$value"
    ),
    "#shuffle": enum("shfl_kind", "bfly up down idx", "How a shuffle picks a lane.", "$value"),
    "#vote": enum("vote_sync_kind", "any all ballot uni", "What a vote gives.", "$value"),
    "#redux": enum(
        "redux_kind", "add and max min or umax umin xor fmin fmax", "A warp's reduction.", "$value"
    ),
    "#cache": enum("load_cache_modifier", "ca cg cs lu cv", "Where a load is cached.", "$value"),
    "#level": enum("prefetch_cache_level", "L1 L2", "The cache to prefetch into.", "$value"),
    "#eviction": enum(
        "cache_eviction_priority",
        "evict_normal evict_first evict_last evict_unchanged no_allocate",
        "How long a line stays cached.", "$value",
    ),
    "#load": enum(
        "tma_load_mode", "tile im2col im2col_w im2col_w_128 tile_gather4", "How TMA reads a tensor."
    ),
    "#store": enum("tma_store_mode", "tile im2col tile_scatter4", "How TMA writes a tensor."),
    "#group": enum("cta_group", "cta_1 cta_2", "How many thread blocks work together."),
}  # fmt: skip


def row(
    names: str, signature: str, format: str, traits: Sequence[Trait] = (), **members: Any
) -> None:
    """Declare a family of ops; see `pymlir.dialects.llvm.intrinsics.family`."""
    summary = "PTX's `{}`."
    family("nvvm.", names, summary, signature, format, traits, [Instruction], _KINDS, **members)
