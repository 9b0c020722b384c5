"""TOSA's reductions and Fourier transforms."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence

from pymlir.conversion.tosa_to_linalg.common import element_of, extreme, limits
from pymlir.dialects import linalg, tosa
from pymlir.dialects.tensor.base import type_of
from pymlir.dialects.tosa.operators import Fourier
from pymlir.ir import FloatType, Value
from pymlir.transforms.arith.numbers import Number, constant, where
from pymlir.transforms.linalg import builders, shapes

_COMBINERS: dict[str, tuple[int, Callable[[Number, Number], Number]]] = {
    "tosa.reduce_all": (1, operator.and_),
    "tosa.reduce_any": (0, operator.or_),
    "tosa.reduce_product": (1, operator.mul),
    "tosa.reduce_sum": (0, operator.add),
}


def lower_reduction(op: tosa.Reduction, value: Value) -> Value:
    if isinstance(op, tosa.ArgMax):
        return _argmax(op, value)
    element = wide = element_of(op)
    start: float
    if op.name in _COMBINERS:
        (start, combine), wide = _COMBINERS[op.name], builders.accumulator_type(element)
    else:
        is_max, mode = op.name == "tosa.reduce_max", op.nan_mode  # type: ignore[attr-defined]
        skips_nan = isinstance(element, FloatType) and mode == "IGNORE"
        start = float("nan") if skips_nan else limits(element)[not is_max]

        def combine(a: Number, b: Number, /) -> Number:
            return extreme(a, b, is_max, mode)

    (found,) = builders.reduce(
        [value],
        [constant(start, wide).value],
        [op.axis],
        lambda total, each: [combine(Number(total), Number(each).to(wide)).value],
    )
    shape = shapes.sizes_of(value)
    shape[op.axis] = 1
    return shapes.reshape(builders.convert(found, element), shape)


def _argmax(op: tosa.ArgMax, value: Value) -> Value:
    element, position = type_of(value).element, element_of(op)
    shape = shapes.sizes_of(value)
    kept = [dim for dim in range(len(shape)) if dim != op.axis]
    starts = constant(limits(element)[0], element), constant(0, position)

    def step(*elements: Value) -> Sequence[Value]:
        each, best, place = map(Number, elements)
        wins = each > best
        if each.is_float and op.nan_mode == "PROPAGATE":
            wins |= each.ne(each) & best.eq(best)
        here = Number(linalg.Index(op.axis)).to(position)
        return [where(wins, each, best).value, where(wins, here, place).value]

    outputs = [shapes.filled([shape[dim] for dim in kept], each.value) for each in starts]
    return builders.reduction(len(shape), [(value, range(len(shape)))], outputs, step, kept)[1]


def lower_fourier(op: Fourier, real: Value, *imaginary: Value) -> list[Value]:
    from pymlir.conversion.stablehlo_to_linalg.fft import transform

    batch = shapes.size_of(real, 0)
    height, width = type_of(real).shape[1:]
    if not height or not width:
        raise op.error("cannot be lowered unless the height and the width are static")
    zero = constant(0, type_of(real).element).value
    sign = 1 if getattr(op, "inverse", False) else -1
    given = [real, *(imaginary or [shapes.filled([batch, height, width], zero)])]
    planes = transform([shapes.with_sizes(each, [batch, height, width]) for each in given], 2, sign)
    if not imaginary:
        kept = [batch, height, width // 2 + 1]
        planes = [shapes.extract_slice(each, [0] * 3, kept) for each in planes]
    return list(transform(planes, 1, sign))


LOWERINGS = lower_reduction, lower_fourier
