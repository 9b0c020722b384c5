"""One kernel as a program of its own, which a tuner can time."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from pymlir.analysis.memory import is_memref
from pymlir.dialects import arith, func, memref
from pymlir.dialects.builtin import Module
from pymlir.dialects.memref.base import layout_of, ranked
from pymlir.ir import FunctionType, MemRefType, Value, at_end, at_start, detached, insert
from pymlir.ir.builder import current_site
from pymlir.transforms.air.tile_linalg.kernel import Job
from pymlir.transforms.air.tile_linalg.schedules import Schedule

ENTRY = "trial"
Tuner = Callable[[Sequence[Schedule], Callable[[Schedule], Module]], Schedule]
"""Chooses among schedules, of which the first is the default. It is given a maker of trials."""


def can_try(job: Job) -> bool:
    """Whether its time depends on no size or index that only the running program has."""
    return all(
        place.forms is not None
        and ranked(place.buffer).is_static
        and all(
            stride is not None and stride >= 0 for stride in layout_of(ranked(place.buffer)).strides
        )
        for place in job.places()
    )


def trial(build: Callable[[], object]) -> Module:
    """A module whose `ENTRY` runs what `build` builds, on 1-D arrays that may hold anything."""
    with detached(current_site()):
        module = Module()
    with at_end(module.body.entry, module.site):
        function = func.Func(ENTRY, FunctionType((), ()))
    with at_end(entry := function.body.add_block(), module.site):
        build()
        func.Return()
    for outer in function.body.captured_values():
        with at_start(entry, module.site):
            outer.replace_all_uses_with(_stand_in(outer, function), where=function.contains)
    function.function_type = FunctionType(tuple([each.type for each in entry.arguments]), ())
    return module


def _stand_in(outer: Value, function: func.Func) -> Value:
    if outer.op and outer.op.is_constant:
        return insert(outer.op.clone()).results[0]
    if not is_memref(outer):
        return arith.Constant(1, outer.type)
    type, layout = ranked(outer), layout_of(ranked(outer))
    start, strides = layout.offset or 0, [stride or 0 for stride in layout.strides]
    last = sum([(size - 1) * step for size, step in zip(type.static_shape, strides, strict=True)])
    flat = MemRefType([start + last + 1], type.element, None, type.memory_space)
    view = memref.reinterpret(
        function.body.entry.add_argument(flat), start, type.static_shape, strides
    )
    return view if view.type is type else memref.Cast(view, type=type)
