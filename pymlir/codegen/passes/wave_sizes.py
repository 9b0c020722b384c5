"""The wave size that a kernel is written for, where it states none."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod

from pymlir.dialects import gpu, scf
from pymlir.ir import Operation, Value, constant_int

_DIVISIONS = "divui", "divsi", "floordivsi", "divu", "divs", "floordivs"
_SHIFTS = "shrui", "shrsi", "shru", "shrs"
_REMAINDERS = "remui", "remsi", "remu", "rems"
_MASKS = "andi", "and"


def wave_size_for(kernel: gpu.Func, given: int) -> int:
    """`given` is the user's choice, or 0."""
    return _vendor_wave_size(kernel) or given or _implied_size(kernel)


def _vendor_wave_size(function: gpu.Func) -> int | None:
    """Code for NVIDIA, or for RDNA's matrix cores, counts its lanes as that hardware does."""
    names = [op.name for op in function.walk()]
    return (
        32
        if any(name.startswith(("nvvm.", "amdgpu.wmma", "rocdl.wmma")) for name in names)
        else None
    )


def _implied_size(function: gpu.Func) -> int:
    """Only a wave's first `width` lanes may shuffle, so a width of 32 for all means warps."""
    home = function.parent_op
    assert isinstance(home, gpu.Module)
    if home.targets and all(str(each).startswith("#nvvm.") for each in home.targets):
        return 32
    code = [op for op in home.body.entry if op is function or not gpu.is_kernel(op)]
    shuffles = [op for each in code for op in each.walk(gpu.Shuffle)]
    widths = [64 if _is_for_first_lanes(op) else constant_int(op.width) or 64 for op in shuffles]
    if widths:
        return 32 if max(widths) == 32 else 64
    return _size_by_ids(function, [op for each in code for op in each.walk()])


def _is_for_first_lanes(op: Operation) -> bool:
    tested = [each.condition for each in op.ancestors() if isinstance(each, scf.If)]
    for value in tested:
        if value.op is not None and value.op.dialect_name in ("arith", "index"):
            tested += [each for each in value.op.operands if each not in tested]
    return any(isinstance(value, gpu.LaneId) for value in tested)


def _split_by(op: Operation) -> int | None:
    """The number by which an op divides its first operand, for the quotient or the rest."""
    name = op.name.partition(".")[2]
    if len(op.operands) != 2 or (number := constant_int(op.operands[1])) is None:
        return None
    if name in _SHIFTS:
        return 1 << number % 64
    return number + 1 if name in _MASKS else number if name in _DIVISIONS + _REMAINDERS else None


def _derived(ids: Sequence[Value]) -> list[Value]:
    """These, and what integer arithmetic makes of them, up to the first division."""
    found = dict.fromkeys(pending := list(ids))
    for value in pending:
        for user in value.users:
            if user.dialect_name in ("arith", "index") and not _split_by(user):
                pending += [each for each in user.results if each not in found]
                found |= dict.fromkeys(user.results)
    return pending


def _picks_one(lane: Value) -> bool:
    uses = [user for each in _derived([lane]) for user in each.users]
    tests = [op for op in uses if op.name in ("arith.cmpi", "index.cmp")]
    return any(0 in map(constant_int, op.operands) for op in tests)


def _size_by_ids(kernel: gpu.Func, code: Sequence[Operation]) -> int:
    """A reduction has no width, but the kernel's arithmetic on its thread ids may show one."""
    spanning = [
        op
        for op in code
        if isinstance(op, gpu.SubgroupBroadcast)
        or (isinstance(op, gpu.SubgroupReduce) and not op.cluster_size)
    ]
    block = kernel.known_block_size
    is_for_amd = any(op.dialect_name in ("amdgpu", "rocdl") for op in code)
    adapts = any(isinstance(op, gpu.SubgroupSize | gpu.SubgroupId) for op in code)
    if not spanning or is_for_amd or adapts or (block and prod(block) <= 32):
        return 64
    ids = [op for op in code if isinstance(op, gpu.ThreadId | gpu.GlobalId)]
    splits = {op: _split_by(op) for each in _derived(ids) for op in each.users}
    has_rows = bool(block and block[0] == 32 and any(op.dimension != "x" for op in ids))
    if 64 in splits.values() or not (32 in splits.values() or has_rows):
        return 64
    lanes: list[Value] = [op for op in code if isinstance(op, gpu.LaneId)]
    lanes += [op for op in ids if has_rows and op.dimension == "x"]
    rests = [op for op in splits if op.name.partition(".")[2] in _REMAINDERS + _MASKS]
    if any(map(_picks_one, lanes + [op.results[0] for op in rests if splits[op] == 32])):
        return 32
    raise spanning[0].error(
        "is in a kernel that groups its threads by 32, and may mean a wave of 32 or of 64: "
        "say which with --wave-size"
    )
