"""What can run in a kernel, and how much work it is."""

from __future__ import annotations

from collections.abc import Iterator
from math import prod

from pymlir.analysis.arguments import TENSOR
from pymlir.analysis.memory import is_memref, root_of
from pymlir.analysis.sizes import buffer_bytes
from pymlir.dialects import air, func, gpu, linalg, memref
from pymlir.dialects._structured import trip_count
from pymlir.ir import MemRefType, Operation
from pymlir.ods import CallOp, CountedLoop, LoopOp, Op
from pymlir.transforms.linalg.overlaps import SERIAL

UNKNOWN_SIZE = 2**24
"""What a dynamic size counts as."""
SMALL = 64
"""The elements that one thread gets through in the time of a launch."""
_MAX_PRIVATE_BYTES = 4096
_DEVICE_DIALECTS = "affine arith complex index linalg math memref scf ub vector".split()


def is_on_host(op: Operation) -> bool:
    in_kernel = any(
        isinstance(outer, air.Hierarchy | gpu.Launch | gpu.Module) for outer in op.ancestors()
    )
    return not in_kernel and op.enclosing(func.Func) is not None


def bulk_ops(root: Operation) -> Iterator[Operation]:
    return (op for op in root.walk() if isinstance(op, linalg.StructuredOp | memref.Copy))


def work_of(op: Operation, unknown: int = UNKNOWN_SIZE) -> int:
    """The iterations of a linalg op or a copy; of a loop, those of its longest nest."""
    sizes: list[int | None] = []
    if isinstance(op, linalg.StructuredOp):
        sizes = op.loop_sizes
    elif isinstance(op, memref.Copy):
        sizes = list(getattr(op.source.type, "shape", [None]))
    elif isinstance(op, LoopOp):
        sizes = trip_counts(op)
    inner = [
        work_of(each, unknown) for region in op.regions for block in region.blocks for each in block
    ]
    return prod([unknown if size is None else size for size in sizes]) * max(inner, default=1)


def trip_counts(loop: Operation) -> list[int | None]:
    if not isinstance(loop, CountedLoop):
        return [None]
    return [
        None if lower is None or upper is None else trip_count(lower, upper, step, is_unsigned)
        for _, lower, upper, step, is_unsigned in loop.counters()
    ]


def _is_private(op: Operation, root: Operation) -> bool:
    """Whether the op makes or frees a buffer that can be on a thread's stack."""
    buffer = op.operands[0] if isinstance(op, memref.Dealloc) else op.results[0]
    if not isinstance(buffer, memref.Alloc | memref.Alloca) or not root.contains(buffer):
        return False
    is_scoped = isinstance(buffer, memref.Alloca) or any(
        isinstance(user, memref.Dealloc) and user.block is buffer.block for user in buffer.users
    )
    return is_scoped and not buffer.operands and buffer_bytes(buffer.type) <= _MAX_PRIVATE_BYTES


def obstacle_to_device(root: Operation) -> str | None:
    """Why this op, with all inside it, cannot be part of a kernel."""
    for op in root.walk():
        if isinstance(op, CallOp):
            return "it calls a function"
        if (
            op.dialect_name not in _DEVICE_DIALECTS
            or not isinstance(op, Op)
            or op.effects() is None
        ):
            return f"only the host runs '{op.name}'"
        kinds = {kind for kind, _ in op.effects() or ()}
        if kinds & {"allocate", "free"} and not _is_private(op, root):
            return "it allocates more memory than a thread has"
        if any(value is None for _, value in op.effects() or ()):
            return f"only the host runs '{op.name}'"
        for each in filter(is_memref, op.operands):
            if not isinstance(each.type, MemRefType) or each.type.strided is None:
                return f"'{each.type}' has no strides"
            if air.memory_space(each.type):
                return f"'{each.type}' is not in global memory"
    return None


def obstacle_to_tiling(op: linalg.StructuredOp) -> str | None:
    """Why its iterations cannot be spread over threads."""
    if op.is_on_tensors:
        return "it works on tensors"
    if SERIAL in op.attributes:
        return "its output overlaps another operand"
    parallel = [loop for loop, kind in enumerate(op.iterators) if kind == "parallel"]
    written = [map.positions for map in op.maps[len(op.ins) :]]
    if not written or any(each is None or sorted(each) != parallel for each in written):
        return "its parallel loops do not each index the output"
    outputs = set(map(root_of, op.outs))
    for inner in op.regions[0].walk():
        for kind, value in (inner.effects() if isinstance(inner, Op) else None) or ():
            if kind != "read" or value is None:
                return obstacle_to_device(op) or "its body writes memory"
            if TENSOR not in op.attributes and root_of(value) in outputs:
                return "its body reads the output"
    return obstacle_to_device(op)


def is_reorderable(op: linalg.StructuredOp) -> bool:
    """Whether it can be tiled, and its outputs are known to overlap no input."""
    is_apart = TENSOR in op.attributes or isinstance(op, linalg.Fill)
    return is_apart and not obstacle_to_tiling(op)
