"""Asynchronous copies (`cp.async` and TMA), and the mbarriers that wait for them."""

from __future__ import annotations

from typing import Any

from pymlir.dialects.nvvm.base import CLUSTER, GENERIC, GLOBAL, SHARED, row
from pymlir.ir import i32
from pymlir.ods import AttrSizedOperandSegments

_ALL_TYPES = "attr-dict `:` type(operands)"
_PREDICATE = "(`,` `predicate` `=` $predicate^)?"
_MULTICAST = "(`multicast_mask` `=` $multicastMask^)?"
_HINT = "(`l2_cache_hint` `=` $l2CacheHint^)?"
_MAYBE_RESULT = "(`->` type($res)^)?"
_ORDERING = "scope:#scope=cta relaxed:#bool=0"
_HOPPER: dict[str, Any] = {"since": 90, "ptx": 80}


def _verify_copy(op: Any) -> None:
    if op.size not in {"ca": (4, 8, 16), "cg": (16,)}.get(op.modifier, ()):
        raise op.error("copies 4, 8 or 16 bytes with 'ca', or 16 with 'cg'")


row(
    "cp.async.shared.global", "dst:shared src:global size:#i32 modifier:#cache cpSize:i32?",
    f"$dst `,` $src `,` $size `,` `cache` `=` $modifier (`,` $cpSize^)? {_ALL_TYPES}",
    since=80, verify_types=_verify_copy,
)  # fmt: skip
row("cp.async.commit.group", "", "attr-dict", since=80)
row("cp.async.wait.group", "n:#i32", "$n attr-dict", since=80)
row("cp.async.mbarrier.arrive", "addr:own noinc:#bool=0", f"$addr {_ALL_TYPES}", since=80)


def _verify_scope(op: Any) -> None:
    if op.scope not in ("cta", "cluster"):
        raise op.error("must have the scope cta or cluster")
    if op.results and (op.addr.type is CLUSTER or getattr(op, "predicate", None)):
        raise op.error("has no result with a predicate, or on a barrier in cluster memory")


def _verify_expecting(op: Any) -> None:
    _verify_scope(op)
    if op.predicate and (op.addr.type is CLUSTER or op.scope != "cta" or op.relaxed):
        raise op.error("takes a predicate only in its plain form")


def _is_plain(op: Any) -> bool:
    """Whether an arrival or a test is of the form that Ampere has."""
    is_counted = getattr(op, "count", None) or getattr(op, "stateOrPhase", op.addr).type is i32
    return op.scope == "cta" and not (op.relaxed or is_counted or op.addr.type is CLUSTER)


_SCOPED: dict[str, Any] = {"verify_types": _verify_scope, "is_plain": property(_is_plain)}
_ORDERED = {**_SCOPED, "ptx_version": lambda op: 0 if op.is_plain else 80}

row(
    "mbarrier.init", "addr:own count:i32 predicate:i1?",
    f"$addr `,` $count {_PREDICATE} {_ALL_TYPES}", since=80,
)  # fmt: skip
row("mbarrier.inval", "addr:own", f"$addr {_ALL_TYPES}", since=80)
row(
    "mbarrier.arrive mbarrier.arrive_drop", f"addr:barrier count:i32? {_ORDERING} -> i64?",
    f"$addr (`,` $count^)? attr-dict `:` type($addr) {_MAYBE_RESULT}", since=80, **_ORDERED,
)  # fmt: skip
row(
    "mbarrier.arrive.expect_tx", f"addr:barrier txcount:i32 {_ORDERING} predicate:i1? -> i64?",
    f"$addr `,` $txcount {_PREDICATE} {_ALL_TYPES} {_MAYBE_RESULT}",
    **_HOPPER, verify_types=_verify_expecting,
)  # fmt: skip
row(
    "mbarrier.expect_tx mbarrier.complete_tx", "addr:peer txcount:i32 scope:#scope=cta",
    f"$addr `,` $txcount {_ALL_TYPES}", **_HOPPER, verify_types=_verify_scope,
)  # fmt: skip
row(
    "mbarrier.test.wait", f"addr:own stateOrPhase:state {_ORDERING} -> i1",
    f"$addr `,` $stateOrPhase {_ALL_TYPES} `->` type($res)", since=80, **_ORDERED,
)  # fmt: skip
row(
    "mbarrier.try_wait", f"addr:own stateOrPhase:state ticks:i32? {_ORDERING} -> i1",
    f"$addr `,` $stateOrPhase (`,` $ticks^)? {_ALL_TYPES} `->` type($res)",
    **_HOPPER, verify_types=_verify_scope,
)  # fmt: skip
row(
    "mbarrier.try_wait.parity", "addr:own phase:i32 ticks:i32",
    f"$addr `,` $phase `,` $ticks {_ALL_TYPES}", **_HOPPER,
)  # fmt: skip


def _verify_multicast(op: Any) -> None:
    if op.multicastMask and op.dstMem.type is SHARED and not getattr(op, "predicate", None):
        raise op.error("can multicast only into cluster memory")


def _verify_box(op: Any) -> None:
    rank, mode = len(op.coordinates), op.mode
    allowed = range(1, 6) if mode == "tile" else range(3, 6) if "im2col" in mode else (5,)
    if rank not in allowed:
        raise op.error(f"needs from {allowed[0]} to 5 coordinates in the mode '{mode}'")


def _verify_tensor_load(op: Any) -> None:
    _verify_box(op)
    _verify_multicast(op)
    offsets = {"im2col": len(op.coordinates) - 2, "im2col_w": 2, "im2col_w_128": 2}.get(op.mode, 0)
    if len(op.im2colOffsets) != offsets:
        raise op.error(f"needs {offsets} im2col offsets")
    if op.predicate and (op.isCTAOnly or op.mode not in ("tile", "im2col")):
        raise op.error("takes a predicate only in the modes tile and im2col, for a cluster")
    if not op.predicate and op.isCTAOnly != (op.dstMem.type is SHARED):
        raise op.error("writes address space 3 with isCTAOnly, and otherwise 7")
    if op.isCTAOnly and op.group:
        raise op.error("takes no group with isCTAOnly")


def _verify_tensor_store(op: Any) -> None:
    _verify_box(op)
    if op.predicate and (op.mode != "tile" or op.l2CacheHint):
        raise op.error("takes a predicate only in the mode tile, without a cache hint")


def _verify_prefetch(op: Any) -> None:
    space = op.addr.type.address_space
    if op.tensormap == (op.cacheLevel is not None):
        raise op.error("needs either a cache level or 'tensormap'")
    if op.tensormap:
        fits = space in (0, 4) and not (op.evictPriority or op.uniform)
        fits &= not (op.in_param_space and space)
    else:
        fits = space != 4 and not (op.predicate or op.in_param_space)
        fits &= not op.uniform or (op.cacheLevel == "L1" and op.addr.type is GENERIC)
        if op.evictPriority:
            fits &= op.evictPriority in ("evict_normal", "evict_last")
            fits &= op.cacheLevel == "L2" and op.addr.type is GLOBAL
    if not fits:
        raise op.error("has options that do not go together, or with this address space")


_SEGMENTS = [AttrSizedOperandSegments]
_BOTH_TYPES = "attr-dict `:` type($dstMem) `,` type($srcMem)"
_BOX = "`box` `[` $coordinates `]`"
_BULK_LOAD: dict[str, Any] = {
    "since": 90,
    "ptx_version": lambda op: 86 if op.dstMem.type is SHARED else 80,
}

row("cp.async.bulk.commit.group", "", "attr-dict", **_HOPPER)
row("cp.async.bulk.wait_group", "group:#count read:#flag", "$group attr-dict", **_HOPPER)
row(
    "cp.async.bulk.shared.cluster.global",
    "dstMem:peer srcMem:global mbar:shared size:i32 multicastMask:i16? l2CacheHint:i64?",
    f"$dstMem `,` $srcMem `,` $mbar `,` $size {_MULTICAST} {_HINT} {_BOTH_TYPES}",
    _SEGMENTS, **_BULK_LOAD, verify_types=_verify_multicast,
)  # fmt: skip
row(
    "cp.async.bulk.global.shared.cta",
    "dstMem:global srcMem:shared size:i32 l2CacheHint:i64? byteMask:i16?",
    f"$dstMem `,` $srcMem `,` $size {_HINT} (`byte_mask` `=` $byteMask^)? {_BOTH_TYPES}",
    _SEGMENTS, **_HOPPER,
)  # fmt: skip
row(
    "cp.async.bulk.tensor.shared.cluster.global",
    "dstMem:peer tmaDescriptor:generic coordinates:i32* mbar:shared im2colOffsets:i16* "
    "multicastMask:i16? l2CacheHint:i64? mode:#load=tile isCTAOnly:#bool=0 group:#group? "
    "predicate:i1?",
    f"""$dstMem `,` $tmaDescriptor `,` $mbar `,` {_BOX} (`im2col` `[` $im2colOffsets^ `]`)?
        {_MULTICAST} {_HINT} (`predicate` `=` $predicate^)?
        attr-dict `:` type($dstMem) `,` type($tmaDescriptor)""",
    _SEGMENTS, **_BULK_LOAD, verify_types=_verify_tensor_load,
)  # fmt: skip
row(
    "cp.async.bulk.tensor.global.shared.cta",
    "tmaDescriptor:generic srcMem:shared coordinates:i32* l2CacheHint:i64? mode:#store=tile "
    "predicate:i1?",
    f"""$tmaDescriptor `,` $srcMem `,` {_BOX} {_HINT} {_PREDICATE}
        attr-dict `:` type($tmaDescriptor) `,` type($srcMem)""",
    _SEGMENTS, **_HOPPER, verify_types=_verify_tensor_store,
)  # fmt: skip
row(
    "prefetch",
    "cacheLevel:#level? evictPriority:#eviction? addr:cached predicate:i1? tensormap:#flag "
    "uniform:#flag in_param_space:#flag",
    f"""(`level` `=` $cacheLevel^ (`uniform` $uniform^)? `,`)?
        (`tensormap` $tensormap^ (`in_param_space` $in_param_space^)? `,`)?
        (`evict_priority` `=` $evictPriority^ `,`)? $addr {_PREDICATE} {_ALL_TYPES}""",
    ptx_version=lambda op: 80 if op.tensormap or op.evictPriority else 0,
    verify_types=_verify_prefetch,
)  # fmt: skip
