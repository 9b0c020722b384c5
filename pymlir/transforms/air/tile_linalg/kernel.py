"""The frame of a tiled op: a launch, its segment, and herds that number their work-items."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext

from pymlir.dialects import air, gpu, memref, scf
from pymlir.ir import IntegerAttr, MemRefType, Type, Value, at_start, before, insert
from pymlir.transforms import indices as ix
from pymlir.transforms.indices import Index


def ceil_divide(size: Index, step: int) -> Index:
    return ix.divide(ix.add(size, step - 1), step)


def divides(step: int, size: Index) -> bool:
    return isinstance(size, int) and size % step == 0


def coordinates(number: Index, sizes: Sequence[Index]) -> list[Index]:
    """`number` as a row-major position."""
    return ix.digits(number, sizes[::-1])[::-1]


@contextmanager
def when_all(conditions: Sequence[Value]) -> Iterator[None]:
    with scf.when(ix.all_of(conditions)) if conditions else nullcontext():
        yield


@contextmanager
def _inside(level: air.Hierarchy) -> Iterator[Sequence[Value]]:
    """Build the body with any value at hand; those from outside then become arguments."""
    with before(level.body.entry.terminator):
        yield level.ids
    inside = set(level.body.walk())
    for value in level.body.captured_values():
        if value.op is not None and value.op.is_constant:
            with at_start(level.body.entry):
                inner = insert(value.op.clone()).results[0]
        else:
            inner = level.pass_in(value)
        value.replace_all_uses_with(inner, where=inside.__contains__)


class Kernel:
    """Builds one launch, whose work-groups have `items` work-items, a power of two."""

    def __init__(self, wave_size: int) -> None:
        self.wave_size = wave_size
        self.items = 0

    @contextmanager
    def launch(self, groups: Sequence[Index], items: int) -> Iterator[list[Index]]:
        """Build a work-group's body; gives its position among `groups`."""
        self.items = items
        total = ix.product(groups)
        with when_all([] if isinstance(total, int) else [ix.compare("sgt", total, 0)]):
            with _inside(air.Launch.with_body([ix.value(total)])) as (number,):
                with _inside(air.Segment.with_body([])):
                    yield coordinates(number, groups)

    @contextmanager
    def herd(self) -> Iterator[Value]:
        """Build what each work-item does, up to the next barrier; gives its number."""
        waves = ceil_divide(self.items, self.wave_size)
        with _inside(air.Herd.with_body([ix.value(waves), ix.value(1)])) as (wave, _):
            lane: Index = gpu.LaneId() if self.wave_size > 1 else 0
            item = ix.value(ix.dot([wave], [self.wave_size], lane))
            with when_all([ix.compare("ult", item, self.items)] * (self.items < self.wave_size)):
                yield item

    def shared(self, shape: Sequence[int], element: Type) -> Value:
        return memref.Alloc(type=MemRefType(shape, element, None, IntegerAttr(air.SHARED)))

    def private(self, shape: Sequence[int], element: Type) -> Value:
        return memref.Alloc(type=MemRefType(shape, element, None, IntegerAttr(air.PRIVATE)))
