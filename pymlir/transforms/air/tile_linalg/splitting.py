"""Sharing a reduction among work-groups. A second kernel combines the parts, in a fixed order."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from pymlir.analysis.forms import Form
from pymlir.dialects import memref
from pymlir.ir import MemRefType, Type
from pymlir.transforms import indices as ix
from pymlir.transforms.air.tile_linalg.kernel import Job, Kernel, count
from pymlir.transforms.indices import Index
from pymlir.transforms.tiles.evaluation import Memory, Span
from pymlir.transforms.tiles.expressions import Axis, Graph, Load, Node, Reduce, size_of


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
    graph = job.graph
    axis = graph.axis(parts, [*job.axes, *reductions[0].bound])
    places = [(temporary(graph, [axis, *axes], each.type), each) for each in reductions]

    def total(place: Load, each: Reduce) -> Node:
        return graph.node(Reduce, each.type, (place, each.init), each.kind, (axis,))

    return Parts(axis, places, _rest(job, places, total))


def peel(job: Job, reductions: Sequence[Reduce]) -> list[Job]:
    """One job that stores some reductions, and one that reads them for the rest."""
    places = [(temporary(job.graph, job.axes, each.type), each) for each in reductions]
    return [Job(job.graph, job.axes, places), _rest(job, places, lambda place, _: place)]


def _rest(
    job: Job, places: Sequence[tuple[Load, Reduce]], read: Callable[[Load, Reduce], Node]
) -> Job:
    """The job, with each reduction replaced by a `read` of the temporary that it was stored in."""
    outputs = job.outputs
    for place, each in places:
        stored = read(place, each)
        outputs = [(output, job.graph.replaced(root, each, stored)) for output, root in outputs]
    return job._replace(outputs=outputs, temporaries=[place.buffer for place, _ in places])


def temporary(graph: Graph, axes: Sequence[Axis], element: Type) -> Load:
    """Allocates a buffer with an element for each point of the axes."""
    sizes = list(map(size_of, axes))
    type = MemRefType([size if isinstance(size, int) else None for size in sizes], element)
    unknown = [Memory(graph).raw(size) for size in sizes if not isinstance(size, int)]
    buffer = memref.Alloc(unknown, type=type)
    graph.equate(buffer, sizes)
    return graph.load(buffer, list(map(Form.of, axes)))
