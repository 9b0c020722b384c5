"""The steps of a loop that a whole work-group runs, and what they cost it."""

from __future__ import annotations

from collections.abc import Iterator
from math import prod

from pymlir.analysis.integers import upper_bound
from pymlir.analysis.memory import is_memref, root_of
from pymlir.dialects import cf, linalg, memref, scf
from pymlir.dialects.linalg.base import shape_of
from pymlir.dialects.memref.metadata import dynamic_size
from pymlir.ir import AffineDim, Operation, Value
from pymlir.ods import effects_of
from pymlir.transforms.offload.eligibility import (
    SMALL,
    UNKNOWN_SIZE,
    bulk_ops,
    is_reorderable,
    obstacle_to_device,
    work_of,
)

_LAUNCH_OPS = 2**19
"""The scalar ops that one work-group gets through in the time of a launch, on an H200."""
_POINT_OPS, _MATH_OPS, _STRIDED_OPS = 32, 20, 5
"""What these count as: a point's subscripts and store; a math function; and, for each element in
32 that lies between two threads' elements, a load."""
_LONGEST_SUM = 128
"""One thread adds all terms of a result, which for more is slow and rounds badly."""
_Bulk = linalg.StructuredOp | memref.Copy | scf.Forall | scf.Parallel
_Bookkeeping = memref.Alloc | memref.Dealloc | cf.Assert
"""What is gone by the time the kernel is built."""


def writes(op: Operation) -> bool:
    effects = effects_of(op)
    return effects is None or any(kind != "read" for kind, _ in effects)


def steps_of(root: Operation) -> Iterator[Operation]:
    """The ops inside it that a whole work-group runs together."""
    for op in [op for region in root.regions for block in region.blocks for op in block.ops[:-1]]:
        yield from steps_of(op) if is_followed_by_all(op) else [op]


def is_followed_by_all(op: Operation) -> bool:
    if not isinstance(op, scf.For | scf.While | scf.If):
        return False
    has_steps = any(isinstance(each, _Bulk | _Bookkeeping) for each in op.walk())
    return has_steps or (bool(op.results) and writes(op))


def can_share(root: Operation) -> bool:
    """No loop may carry a buffer, so that one buffer serves each allocation in all iterations."""
    carried = [each for op in root.walk(scf.For) for each in op.results]
    carried += [each for op in root.walk(scf.While) for each in (*op.operands, *op.results)]
    return not any(map(is_memref, carried)) and all(_can_be_step(op, root) for op in steps_of(root))


def _can_be_step(op: Operation, root: Operation) -> bool:
    if isinstance(op, linalg.StructuredOp):
        return is_reorderable(op)
    if isinstance(op, memref.Dealloc):
        return any(region.contains(root_of(op.memref)) for region in root.regions)
    if isinstance(op, memref.Alloc | cf.Assert):
        return True
    if obstacle_to_device(op) or isinstance(op, memref.Alloca):
        return False
    if isinstance(op, scf.Forall | scf.Parallel) and any(work_of(e) > SMALL for e in bulk_ops(op)):
        return False  # One thread would get a whole sort, say.
    return not (op.results and (writes(op) or isinstance(op, _Bulk)))


def _most(buffer: Value, dim: int) -> int:
    size = shape_of(buffer)[dim]
    if size is None and (known := dynamic_size(buffer, dim)) is not None:
        size = upper_bound(known, UNKNOWN_SIZE)
    elif size is None and isinstance(buffer, memref.CollapseShape | memref.ExpandShape):
        source = buffer.operands[0]
        size = prod([_most(source, each) for each in range(len(shape_of(source)))])
    return UNKNOWN_SIZE if size is None else max(size, 0)


def extents(op: Operation) -> tuple[int, int]:
    """The most points that a step has, and the most iterations of each."""
    if isinstance(op, memref.Copy):
        ranks = range(len(getattr(op.source.type, "shape", ())))
        return prod([min(_most(op.source, dim), _most(op.target, dim)) for dim in ranks]), 1
    if not isinstance(op, linalg.StructuredOp):
        return work_of(op) if isinstance(op, _Bulk) else 1, 1
    sizes = [UNKNOWN_SIZE] * len(op.iterators)
    for buffer, map in zip(op.operands, op.maps, strict=True):
        for dim, expr in enumerate(map.results):
            if isinstance(expr, AffineDim):
                sizes[expr.position] = min(sizes[expr.position], _most(buffer, dim))
    pairs = list(zip(sizes, op.iterators, strict=True))
    return (
        prod([size for size, kind in pairs if kind == "parallel"]),
        prod([size for size, kind in pairs if kind != "parallel"]),
    )


def _cost(op: Operation) -> int:
    points, terms = extents(op)
    ops = sum([_MATH_OPS if each.dialect_name == "math" else 1 for each in op.walk()])
    if isinstance(op, linalg.StructuredOp) and points > 1:
        across = AffineDim(max(n for n, kind in enumerate(op.iterators) if kind == "parallel"))
        for buffer, map in zip(op.operands, op.maps, strict=True):
            dims = [dim for dim, expr in enumerate(map.results) if across in expr.walk()]
            later = range(dims[-1] + 1, len(map.results)) if dims else ()
            ops += _STRIDED_OPS * (min(prod([_most(buffer, dim) for dim in later]), 32) - 1)
    return points * (terms * ops + _POINT_OPS)


def is_quick(loop: Operation) -> bool:
    """Whether its steps are done sooner than they could be launched. A third of them would fuse."""
    steps = [op for op in steps_of(loop) if isinstance(op, _Bulk)]
    launched = 2 / 3 * sum([not isinstance(op, linalg.Fill) for op in steps])
    is_short = all(extents(op)[1] <= _LONGEST_SUM for op in steps)
    return is_short and sum(map(_cost, steps)) <= _LAUNCH_OPS * max(launched, 1)
