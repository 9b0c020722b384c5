"""Special registers, barriers, fences, and exchanges between a warp's lanes."""

from __future__ import annotations

from typing import Any

from pymlir.dialects import llvm
from pymlir.dialects.nvvm.base import CLUSTER, GENERIC, SHARED, row
from pymlir.ir import f32, i1, i32
from pymlir.ods import AllTypesMatch, AttrSizedOperandSegments, Pure

_TYPED = "attr-dict `:` type($res)"
_RANGED = "range:#range? -> any", f"(`range` $range^)? {_TYPED}", [Pure]
_WORD_TYPES = "attr-dict `:` type($val) `->` type($res)"


def _registers(plain: str, by_axis: str = "") -> str:
    names = [*plain.split(), *[f"{name}.{axis}" for name in by_axis.split() for axis in "xyz"]]
    return " ".join([f"read.ptx.sreg.{name}" for name in names])


row(
    _registers("laneid warpsize warpid nwarpid smid nsmid gridid", "tid ntid ctaid nctaid"),
    *_RANGED,
)
row(
    _registers(
        "cluster.ctarank cluster.nctarank", "clusterid nclusterid cluster.ctaid cluster.nctaid"
    ),
    *_RANGED,
    since=90,
)
row(
    _registers(
        "lanemask.eq lanemask.le lanemask.lt lanemask.ge lanemask.gt "
        "total.smem.size dynamic.smem.size aggr.smem.size"
    ),
    "-> any", _TYPED, [Pure],
)  # fmt: skip
row(_registers("clock clock64 globaltimer globaltimer.lo"), "-> any", _TYPED)
row("rcp.approx.ftz.f", "arg:f32 -> f32", f"$arg {_TYPED}", [Pure])
row("nanosleep", "duration:i32", "attr-dict $duration")
row("barrier0 breakpoint exit", "", "attr-dict")
row("griddepcontrol", "kind:#dependents", "$kind attr-dict", since=90)


def _verify_register_count(op: Any) -> None:
    if op.regCount % 8 or not 24 <= op.regCount <= 256:
        raise op.error("needs a register count that is a multiple of 8 from 24 to 256")


row(
    "setmaxregister", "regCount:#i32 action:#action", "$action $regCount attr-dict",
    since=90, ptx=80, verify_types=_verify_register_count,
)  # fmt: skip


def _verify_barrier(op: Any) -> None:
    if op.numberOfThreads and not op.barrierId:
        raise op.error("needs a barrier id to go with the number of threads")
    reducing = [each is not None for each in (op.reductionOp, op.reductionPredicate, op.res)]
    if any(reducing) and (op.barrierId or not all(reducing)):
        raise op.error("reduces only with a kind, a predicate and a result, and without an id")


_BARRIER_ID = "(`id` `=` $barrierId^)?"
row(
    "barrier",
    "barrierId:i32? numberOfThreads:i32? reductionOp:#reduction? reductionPredicate:i32? -> i32?",
    f"""{_BARRIER_ID} (`number_of_threads` `=` $numberOfThreads^)?
        (qualified($reductionOp)^ $reductionPredicate)? (`->` type($res)^)? attr-dict""",
    [AttrSizedOperandSegments],
    verify_types=_verify_barrier,
)
row(
    "barrier.arrive", "barrierId:i32? numberOfThreads:i32",
    f"{_BARRIER_ID} `number_of_threads` `=` $numberOfThreads attr-dict",
)  # fmt: skip
row("bar.warp.sync", "mask:i32", "$mask attr-dict `:` type($mask)")
row(
    "cluster.arrive cluster.arrive.relaxed cluster.wait", "aligned:#flag", "attr-dict",
    since=90, ptx=80,
)  # fmt: skip


def _verify_proxy(op: Any) -> None:
    if op.kind in ("tensormap", "generic"):
        raise op.error(f"has no '{op.kind}' form")
    if (op.kind == "async.shared") != (op.space is not None):
        raise op.error("takes a space if, and only if, its kind is async.shared")


row("memory.barrier", "scope:#scope", "$scope attr-dict")
row("fence.mbarrier.init fence.sc.cluster", "", "attr-dict", since=90, ptx=80)
row(
    "fence.proxy", "kind:#proxy space:#space?", "attr-dict",
    since=90, ptx=80, verify_types=_verify_proxy,
)  # fmt: skip


def _verify_mapping(op: Any) -> None:
    if (op.a.type, op.type) not in ((GENERIC, GENERIC), (SHARED, CLUSTER)):
        raise op.error("maps a generic pointer to another, or a shared one to the cluster's")


def _verify_shuffle(op: Any) -> None:
    wanted = llvm.StructType([op.val.type, i1]) if op.return_value_and_is_valid else op.val.type
    if op.type is not wanted:
        raise op.error(f"must give '{wanted}'")


def _verify_vote(op: Any) -> None:
    if op.type is not (wanted := i32 if op.kind == "ballot" else i1):
        raise op.error(f"must give '{wanted}'")


def _verify_reduction(op: Any) -> None:
    if (op.type is f32) != op.kind.startswith("f") or (op.type is i32 and (op.abs or op.nan)):
        raise op.error("takes f32 for fmin and fmax, with abs and nan; else i32, without them")


row(
    "mapa", "a:own b:i32 -> mapped", "$a `,` $b attr-dict `:` type($a) `->` type($res)",
    since=90, verify_types=_verify_mapping,
)  # fmt: skip
row(
    "shfl.sync",
    "thread_mask:i32 val:word offset:i32 mask_and_clamp:i32 kind:#shuffle "
    "return_value_and_is_valid:#flag -> shuffled",
    f"$kind operands {_WORD_TYPES}",
    verify_types=_verify_shuffle,
)
row(
    "vote.sync", "mask:i32 pred:i1 kind:#vote -> voted", "$kind operands attr-dict `->` type($res)",
    verify_types=_verify_vote,
)  # fmt: skip
row(
    "redux.sync", "val:word kind:#redux mask_and_clamp:i32 abs:#bool=0 nan:#bool=0 -> word",
    f"$kind operands {_WORD_TYPES}", [AllTypesMatch("res", "val")],
    since=80, verify_types=_verify_reduction,
)  # fmt: skip
row(
    "elect.sync", "membermask:i32? -> i1", "($membermask^)? attr-dict `->` type($res)",
    since=90, ptx=80,
)  # fmt: skip
