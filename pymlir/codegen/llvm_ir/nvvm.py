"""The call of an NVVM intrinsic for each op of the nvvm dialect."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from pymlir.codegen.llvm_ir.attributes import range_text
from pymlir.codegen.llvm_ir.body import Body
from pymlir.dialects import nvvm
from pymlir.dialects.nvvm.base import CLUSTER, GENERIC, SHARED
from pymlir.dialects.nvvm.matrices import HALF_PAIR
from pymlir.ir import Value, i32

Argument = Value | str
"""A value, or a constant with its type."""
Call = tuple[str, list[Argument]]
"""What follows `llvm.nvvm.`, and the arguments."""

_RENAMED = {
    "breakpoint": "debugtrap",
    "fence.mbarrier.init": "fence.mbarrier_init.release.cluster",
    "wgmma.fence.aligned": "wgmma.fence.sync.aligned",
    "wgmma.commit.group.sync.aligned": "wgmma.commit_group.sync.aligned",
}
_MEMBAR = {"cta": "membar.cta", "cluster": "fence.sc.cluster", "gpu": "membar.gl"}


def instruction(body: Body, op: Any) -> str:
    name = op.name.removeprefix("nvvm.")
    if isinstance(op, nvvm.WgmmaAsync) or name.endswith(".parity") or getattr(op, "predicate", 0):
        raise op.error("cannot be translated to LLVM IR before convert-nvvm-to-llvm")
    prefix = max([each for each in _CALLS if name.startswith(each)], key=len)
    callee, arguments = _CALLS[prefix](body, op, name)
    texts = [each if isinstance(each, str) else body.typed(each) for each in arguments]
    call = f"@llvm.{'nvvm.' * (callee != 'debugtrap')}{callee}({', '.join(texts)})"
    if name == "elect.sync":
        return f"extractvalue {{i32, i1}} {body.step(f'call {{i32, i1}} {call}')}, 1"
    if name == "barrier" and op.reductionOp in ("and", "or"):
        return f"zext i1 {body.step(f'call i1 {call}')} to i32"
    if not op.results:
        has_state = name.startswith("mbarrier.arrive") and op.addr.type is not CLUSTER
        return f"call {'i64' if has_state else 'void'} {call}"
    bounds = op.attributes.get("range")
    bounded = range_text(bounds) if bounds and bounds.width == op.type.width else ""
    return f"call{bounded} {body.types[op.results[0].type]} {call}"


def _plain(body: Body, op: Any, name: str) -> Call:
    return _RENAMED.get(name, name), list(op.operands)


def _barrier(body: Body, op: Any, name: str) -> Call:
    number, count = getattr(op, "barrierId", None) or "i32 0", getattr(op, "numberOfThreads", None)
    if name == "barrier.arrive":
        return "barrier.cta.arrive.aligned.count", [number, op.numberOfThreads]
    if op.results:
        holds = body.step(f"icmp ne {body.typed(op.reductionPredicate)}, 0")
        return f"barrier.cta.red.{op.reductionOp}.aligned.all", [number, f"i1 {holds}"]
    if count:
        return "barrier.cta.sync.aligned.count", [number, count]
    return "barrier.cta.sync.aligned.all", [number]


def _shared(body: Body, pointer: Value) -> Argument:
    if pointer.type is not GENERIC:
        return pointer
    cast = body.step(f"addrspacecast {body.typed(pointer)} to {body.types[SHARED]}")
    return f"{body.types[SHARED]} {cast}"


def _mbarrier(body: Body, op: Any, name: str) -> Call:
    name = name.replace("_", ".")
    if name in ("mbarrier.init", "mbarrier.inval") or getattr(op, "is_plain", False):
        return name + ".shared" * (op.addr.type is SHARED), list(op.operands)
    rest: list[Argument] = list(op.operands[1:]) or ["i32 1"]
    if name.endswith("wait"):
        name += ".parity" * (op.stateOrPhase.type is i32) + ".tl" * (len(rest) > 1)
    name += ".relaxed" * getattr(op, "relaxed", False)
    space = "cluster" if op.addr.type is CLUSTER else "cta"
    return f"{name}.scope.{op.scope}.space.{space}", [_shared(body, op.addr), *rest]


def _optional(**operands: Value | None) -> list[Argument]:
    """Each operand, or a zero of the type that names it; then whether each is there."""
    values = [each or f"{type} 0" for type, each in operands.items()]
    return [*values, *[f"i1 {int(each is not None)}" for each in operands.values()]]


def _load_options(op: Any) -> list[Argument]:
    if op.dstMem.type is SHARED:
        return _optional(i64=op.l2CacheHint)
    return _optional(i16=op.multicastMask, i64=op.l2CacheHint)


def _bulk_load(body: Body, op: Any, name: str) -> Call:
    space = "cta" if op.dstMem.type is SHARED else "cluster"
    arguments = [op.dstMem, op.mbar, op.srcMem, op.size, *_load_options(op)]
    return f"cp.async.bulk.global.to.shared.{space}", arguments


def _bulk_store(body: Body, op: Any, name: str) -> Call:
    masks = [op.byteMask] if op.byteMask else []
    arguments = [op.dstMem, op.srcMem, op.size, *_optional(i64=op.l2CacheHint), *masks]
    return "cp.async.bulk.shared.cta.to.global" + ".bytemask" * len(masks), arguments


def _box(op: Any) -> str:
    rank = 2 if op.mode.endswith("4") else len(op.coordinates)
    return f"{op.mode.replace('_', '.')}.{rank}d"


def _tensor_load(body: Body, op: Any, name: str) -> Call:
    arguments = [op.dstMem, op.mbar, op.tmaDescriptor, *op.coordinates, *op.im2colOffsets]
    arguments += _load_options(op)
    if op.isCTAOnly:
        return f"cp.async.bulk.tensor.g2s.cta.{_box(op)}", arguments
    group = op.group[-1] if op.group else 0
    return f"cp.async.bulk.tensor.g2s.{_box(op)}", [*arguments, f"i32 {group}"]


def _tensor_store(body: Body, op: Any, name: str) -> Call:
    arguments = [op.srcMem, op.tmaDescriptor, *op.coordinates, *_optional(i64=op.l2CacheHint)]
    return f"cp.async.bulk.tensor.s2g.{_box(op)}", arguments


def _prefetch(body: Body, op: Any, name: str) -> Call:
    if op.in_param_space:
        cast = body.step(f"addrspacecast {body.typed(op.addr)} to ptr addrspace(101)")
        return "prefetch.tensormap", [f"ptr addrspace(101) {cast}"]
    space = {1: ".global", 5: ".local"}.get(op.addr.type.address_space, "")
    priority = f".{op.evictPriority.replace('_', '.')}" if op.evictPriority else ""
    what = ".tensormap" if op.tensormap else f"{space}.{op.cacheLevel}{priority}"
    return f"prefetch{'u' * op.uniform}{what}", [op.addr]


def _product(body: Body, op: nvvm.MmaSync, name: str) -> Call:
    (m, n, k), a, b = op.shape.arguments, op.a_element, op.b_element
    sums = "f16" if op.c[0].type is HALF_PAIR else "f32"
    if a in ("e4m3", "e5m2"):
        types = f"{sums}.{a}.{b}.{sums}"
    else:
        types = f"{sums}.{sums}" if a == "f16" else ".".join(dict.fromkeys([f"{a}", f"{b}"]))
    bits = f".{op.bit_op.replace('_', '.')}" if a == "b1" and op.bit_op else ""
    saturates = ".satfinite" * (op.overflow == "satfinite" and op.c[0].type is i32 and a != "b1")
    shape = f"m{m}n{n}k{k}.{op.a_order}.{op.b_order}"
    return f"mma{bits}.{shape}{saturates}.{types}", list(op.operands)


def _tiles(body: Body, op: Any, name: str) -> Call:
    count = op.count if op.results else len(op.sources)
    transposed = ".trans" * (op.order == "col")
    return f"{name}.sync.aligned.m8n8.x{count}{transposed}.b16", list(op.operands)


def _named(callee: Callable[[Any], str], *more: str) -> Callable[[Body, Any, str], Call]:
    """For an op whose attributes pick the intrinsic. `more` are formats of further arguments."""
    return lambda body, op, name: (callee(op), [*op.operands, *[m.format(op=op) for m in more]])


_CALLS: dict[str, Callable[[Body, Any, str], Call]] = {
    "": _plain,
    "barrier": _barrier,
    "cluster.": _named(lambda op: f"barrier.{op.name[5:]}{'.aligned' * op.aligned}"),
    "cp.async.bulk.global": _bulk_store,
    "cp.async.bulk.shared": _bulk_load,
    "cp.async.bulk.tensor.global": _tensor_store,
    "cp.async.bulk.tensor.shared": _tensor_load,
    "cp.async.bulk.wait": _named(
        lambda op: f"cp.async.bulk.wait.group{'.read' * op.read}", "i32 {op.group}"
    ),
    "cp.async.mbarrier": _named(
        lambda op: f"{op.name[5:]}{'.noinc' * op.noinc}{'.shared' * (op.addr.type is SHARED)}"
    ),
    "cp.async.shared": _named(
        lambda op: f"cp.async.{op.modifier}.shared.global.{op.size}{'.s' * bool(op.cpSize)}"
    ),
    "cp.async.wait": _named(lambda op: "cp.async.wait.group", "i32 {op.n}"),
    "elect": lambda body, op, name: (name, [op.membermask or "i32 -1"]),
    "fence.proxy": _named(lambda op: f"fence.proxy.{op.kind}{f'_{op.space}' if op.space else ''}"),
    "griddepcontrol": _named(lambda op: f"griddepcontrol.{op.kind.replace('_', '.')}"),
    "ldmatrix": _tiles,
    "mapa": _named(lambda op: "mapa" + ".shared.cluster" * (op.type is CLUSTER)),
    "mbarrier": _mbarrier,
    "memory.barrier": _named(lambda op: _MEMBAR.get(op.scope, "membar.sys")),
    "mma.sync": _product,
    "prefetch": _prefetch,
    "redux": _named(lambda op: f"redux.sync.{op.kind}{'.abs' * op.abs}{'.NaN' * op.nan}"),
    "setmaxregister": _named(
        lambda op: f"setmaxnreg.{op.action[:3]}.sync.aligned.u32", "i32 {op.regCount}"
    ),
    "shfl": _named(
        lambda op: f"shfl.sync.{op.kind}.{op.val.type}{'p' * op.return_value_and_is_valid}"
    ),
    "stmatrix": _tiles,
    "vote": _named(lambda op: f"vote.{op.kind}.sync"),
    "wgmma.wait": _named(lambda op: "wgmma.wait_group.sync.aligned", "i64 {op.group}"),
}
