"""Sharing a reduction among work-groups. A second kernel combines the parts, in a fixed order."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from pymlir.analysis.forms import Form
from pymlir.dialects import memref
from pymlir.ir import MemRefType, Type
from pymlir.transforms import indices as ix
from pymlir.transforms.air.tile_linalg.kernel import Job, Kernel, count
from pymlir.transforms.indices import Index
from pymlir.transforms.tiles.evaluation import Memory, Span
from pymlir.transforms.tiles.expressions import Axis, Graph, Load, Reduce, size_of


class Parts(NamedTuple):
    axis: Axis
    """Numbers the work-groups that share a result."""
    outputs: Sequence[tuple[Load, Reduce]]
    """Where each leaves its part of each reduction."""
    rest: Job

    def first(self, job: Job) -> Job:
        return job._replace(outputs=self.outputs)

    def share(
        self, kernel: Kernel, part: Span, axes: Sequence[Axis], step: int
    ) -> tuple[Span, Index]:
        """The first step of a work-group's share of the reduced axes, and the share's length."""
        parts = self.axis.high + 1
        length = ix.multiply(ix.divide_up(count(kernel.memory, axes), step * parts), step)
        return kernel.span(axes, ix.multiply(part.start, length), step, step * parts), length


def split(job: Job, reductions: Sequence[Reduce], axes: Sequence[Axis], parts: int) -> Parts:
    """Allocates buffers for the parts. The reductions are independent, with results over `axes`."""
    graph, outputs = job.graph, job.outputs
    axis = graph.axis(parts, [*job.axes, *reductions[0].bound])
    places = [(temporary(graph, [axis, *axes], each.type), each) for each in reductions]
    for place, each in places:
        total = graph.node(Reduce, each.type, (place, each.init), each.kind, (axis,))
        outputs = [(output, graph.replaced(root, each, total)) for output, root in outputs]
    buffers = [place.buffer for place, _ in places]
    return Parts(axis, places, job._replace(outputs=outputs, temporaries=buffers))


def peel(job: Job, reductions: Sequence[Reduce]) -> list[Job]:
    """One job that stores some reductions, and one that reads them for the rest."""
    graph, outputs = job.graph, job.outputs
    places = [(temporary(graph, job.axes, each.type), each) for each in reductions]
    for place, each in places:
        outputs = [(output, graph.replaced(root, each, place)) for output, root in outputs]
    buffers = [place.buffer for place, _ in places]
    return [Job(graph, job.axes, places), Job(graph, job.axes, outputs, buffers)]


def temporary(graph: Graph, axes: Sequence[Axis], element: Type) -> Load:
    """Allocates a buffer with an element for each point of the axes."""
    sizes = list(map(size_of, axes))
    type = MemRefType([size if isinstance(size, int) else None for size in sizes], element)
    unknown = [Memory(graph).raw(size) for size in sizes if not isinstance(size, int)]
    buffer = memref.Alloc(unknown, type=type)
    graph.equate(buffer, sizes)
    return graph.load(buffer, list(map(Form.of, axes)))
