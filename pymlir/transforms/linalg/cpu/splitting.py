"""A long reduction with few results, in parts that the cores share."""

from __future__ import annotations

from math import prod

from pymlir.dialects import arith, memref, scf
from pymlir.dialects.vector.combining import combine, neutral
from pymlir.ir import FloatType, MemRefType, Value, f32, f64
from pymlir.transforms import indices as ix
from pymlir.transforms.indices import Index
from pymlir.transforms.linalg.cpu.nest import Nest, Stream
from pymlir.transforms.linalg.cpu.sweeps import Sweep, converted
from pymlir.transforms.linalg.cpu.tasks import tasks

_MOST_RESULTS = 128
"""With more, the cores share the results."""
_PART_POINTS, _MOST_PARTS = 2**17, 32
"""The parts follow from the sizes alone, so that every machine gives the same bits."""


def build_in_parts(sweep: Sweep) -> bool:
    """Gives False, with nothing built, where that does not pay or would round too often."""
    nest, processor = sweep.nest, sweep.processor
    kept = [loop for loop in range(len(nest.sizes)) if loop not in sweep.reduced]
    sizes, known = ix.integers([nest.sizes[loop] for loop in kept]), ix.integers(nest.sizes)
    if not sweep.reduced or not all(sweep.combiners) or sizes is None:
        return False
    if any(isinstance(key.type, FloatType) and key.type.width < 32 for key in nest.outputs):
        return False
    if (results := prod(sizes)) > _MOST_RESULTS or (known and prod(known) < 2 * _PART_POINTS):
        return False
    loop = max(sweep.reduced, key=lambda each: sweep.typical_size(each) >= _MOST_PARTS)
    length = nest.sizes[loop]
    parts = ix.minimum(ix.divide(ix.product(nest.sizes), _PART_POINTS), _MOST_PARTS)
    parts = ix.maximum(ix.minimum(parts, length), 1)
    strides = dict(zip(kept, ix.row_major(sizes), strict=True))
    steps = [strides.get(each, 0) for each in range(len(nest.sizes))]
    partials = [
        memref.Alloc(type=MemRefType([_MOST_PARTS * results], key.type)) for key in nest.outputs
    ]
    with tasks(parts, processor.cores > 1) as task:
        first, end = [ix.divide(ix.multiply(length, ix.add(task, n)), parts) for n in (0, 1)]
        part = nest.part(loop, first, end)
        part.fills = {}
        for key, kind, buffer in zip(nest.outputs, sweep.kinds, partials, strict=True):
            part.streams[key] = Stream(buffer, ix.multiply(task, results), steps)
            part.fills[key] = arith.Constant(neutral(kind, key.type), key.type)
        Sweep(part, processor._replace(cores=1)).build()
    for key, kind, buffer in zip(nest.outputs, sweep.kinds, partials, strict=True):
        with scf.loop(0, results) as number:
            _combine_parts(
                nest,
                key,
                kind,
                nest.offset(nest.streams[key], kept, number),
                Stream(buffer, number, [results]),
                parts,
            )
        memref.Dealloc(buffer)
    return True


def _combine_parts(
    nest: Nest, key: Value, kind: str, offset: Index, partials: Stream, parts: Index
) -> None:
    output, wide = nest.streams[key], f64 if key.type is f32 else key.type
    assert output.buffer is not None
    place = [ix.value(ix.add(output.start, offset))]

    def add(part: Value, total: Value) -> list[Value]:
        assert partials.buffer is not None
        at = ix.value(ix.dot([part], partials.strides, partials.start))
        return [combine(kind, total, converted(memref.Load(partials.buffer, [at]), wide))]

    start = converted(nest.fills.get(key) or memref.Load(output.buffer, place), wide)
    (total,) = scf.for_(0, parts, 1, [start], add)
    memref.Store(converted(total, key.type), output.buffer, place)
