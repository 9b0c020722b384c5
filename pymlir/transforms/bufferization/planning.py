"""buffer-plan-memory: the temporaries of a function share one allocation."""

from __future__ import annotations

from bisect import insort
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from pymlir.analysis.arguments import TENSOR
from pymlir.analysis.sizes import buffer_bytes, round_up
from pymlir.dialects import func, memref, scf
from pymlir.dialects._views import as_value
from pymlir.ir import UNIT, Block, MemRefType, Operation, at_start, before, i8
from pymlir.rewrite import Pass
from pymlir.transforms.gpu.reach_buffers import TEMPORARY

__all__ = ["BufferPlanMemory"]

_ALIGNMENT = 256
"""What GPU allocators give, and a multiple of any cache line."""


class BufferPlanMemory(Pass, name="buffer-plan-memory"):
    """Give the static temporaries of tensors offsets in one arena, overlapping where lives do not.

    Run it last: to alias analysis, all views of the arena are one buffer.
    """

    anchor = "func.func"

    def run(self, root: Operation) -> None:
        assert isinstance(root, func.Func)
        if len(root.body.blocks) != 1:
            return
        events: dict[str, list[Operation]] = defaultdict(list)
        for op in _sequential_ops(root.body.entry):
            if op.name in ("memref.alloc", "gpu.alloc") and _release_of(op):
                events[op.dialect_name].append(op)
            elif op.name in ("memref.dealloc", "gpu.dealloc"):
                source = op.operands[-1].op
                if source is not None and _release_of(source) is op:
                    events[op.dialect_name].append(op)
        for each in events.values():
            if len(each) > 2 or (each and each[0].block is not root.body.entry):
                _share(root.body.entry, each)


def _sequential_ops(block: Block) -> Iterator[Operation]:
    for op in block:
        yield op
        if isinstance(op, scf.For | scf.While | scf.If | scf.IndexSwitch):
            for inner in [block for region in op.regions for block in region.blocks]:
                yield from _sequential_ops(inner)


def _release_of(op: Operation) -> Operation | None:
    """What frees a static temporary, in its own block."""
    if TENSOR not in op.attributes or op.operands or len(op.results) != 1:
        return None
    if getattr(op, "host_shared", False):
        return None
    type = op.results[0].type
    if not isinstance(type, MemRefType) or type.layout or type.memory_space:
        return None
    ends = [user for user in op.results[0].users if user.name == f"{op.dialect_name}.dealloc"]
    return ends[0] if len(ends) == 1 and ends[0].block is op.block else None


class _Arena:
    """Best fit among the gaps."""

    def __init__(self) -> None:
        self.size = 0
        self._gaps: list[tuple[int, int]] = []

    def take(self, size: int) -> int:
        fitting = [(end - start, start, end) for start, end in self._gaps if end - start >= size]
        if fitting:
            _, start, end = min(fitting)
        elif self._gaps and self._gaps[-1][1] == self.size:
            start, end = self._gaps[-1]
        else:
            start = end = self.size
        if start < end:
            self._gaps.remove((start, end))
        if start + size < end:
            insort(self._gaps, (start + size, end))
        self.size = max(self.size, start + size)
        return start

    def release(self, start: int, size: int) -> None:
        end = start + size
        for gap in [gap for gap in self._gaps if gap[1] == start or gap[0] == end]:
            self._gaps.remove(gap)
            start, end = min(start, gap[0]), max(end, gap[1])
        insort(self._gaps, (start, end))


def _share(body: Block, events: list[Operation]) -> None:
    arena, spans = _Arena(), dict[Any, tuple[int, int]]()
    for op in events:
        if op.results:
            size = round_up(max(buffer_bytes(op.results[0].type), 1), _ALIGNMENT)
            spans[op] = arena.take(size), size
        else:
            arena.release(*spans[op.operands[0].op])
    allocation: Any = type(events[0])
    with at_start(body, events[0].site):
        made = allocation(result_types=[MemRefType((arena.size,), i8)])
        made.set_attribute(TENSOR, UNIT)
        if isinstance(made, memref.Alloc):
            made.alignment = 64
        else:
            made.set_attribute(TEMPORARY, UNIT)
    with before(body.terminator):
        type(events[-1])(made.results[0])  # type: ignore[call-arg]
    for op in events:
        if op not in spans:
            op.erase()
    for op, (offset, _) in spans.items():
        with before(op):
            op.replace_with(memref.View(made.results[0], as_value(offset), type=op.results[0].type))
