"""Patterns that compute `tensor.generate` and `tensor.pad` at compile time."""

from __future__ import annotations

from itertools import product
from math import prod

from pymlir.dialects import arith, tensor
from pymlir.dialects.tensor.base import type_of
from pymlir.dialects.tensor.casts import cast_to
from pymlir.ir import DenseElementsAttr, FloatAttr, IntegerAttr, Value, constant_of
from pymlir.rewrite import Pattern, pattern
from pymlir.transforms.indices import integers

_MAX_ELEMENTS = 1 << 20


@pattern
def generate_constant(op: tensor.Generate) -> Value | None:
    element = constant_of(op.body.entry.terminator.operands[0])
    if not type_of(op).is_static or not isinstance(element, IntegerAttr | FloatAttr):
        return None
    return arith.Constant(DenseElementsAttr.of(type_of(op), [element]))


def patterns(aggressive: bool = False) -> list[Pattern]:
    """With `aggressive`, a constant is padded even if others still use it as it is."""

    @pattern
    def pad_constant(op: tensor.Pad) -> Value | None:
        source, filler = constant_of(op.source), op.padding_value and constant_of(op.padding_value)
        low, high = integers(op.mixed_low), integers(op.mixed_high)
        if op.nofold or low is None or high is None or not (aggressive or op.source.has_one_use):
            return None
        if not (
            isinstance(source, DenseElementsAttr) and isinstance(filler, IntegerAttr | FloatAttr)
        ):
            return None
        inner = [range(at, at + n) for at, n in zip(low, source.type.static_shape, strict=True)]
        shape = [span.stop + extra for span, extra in zip(inner, high, strict=True)]
        if prod(shape) > _MAX_ELEMENTS:
            return None
        known = {point: source.element(n) for n, point in enumerate(product(*inner))}
        values = [known.get(point, filler) for point in product(*map(range, shape))]
        type = type_of(op).with_(shape=tuple(shape))
        return cast_to(arith.Constant(DenseElementsAttr.of(type, values)), op.type)

    return [generate_constant, pad_constant]
