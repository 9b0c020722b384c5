"""PyTorch's scaled dot-product attention as linalg ops, which a GPU runs as one kernel."""

from __future__ import annotations

from math import inf

from pymlir.dialects import arith, linalg, math
from pymlir.dialects.tensor.base import type_of
from pymlir.ir import AffineConstant, Value, f64, i1
from pymlir.transforms import indices as ix
from pymlir.transforms.arith.numbers import Number, constant, where
from pymlir.transforms.linalg import builders, shapes

_LOWEST = {32: -3.4028234663852886e38, 64: -1.7976931348623157e308}
_NEGLIGIBLE = 1e-30
"""Beside a row's sum, which is at least 1 unless all of the row is masked."""


def attention(
    query: Value,
    key: Value,
    value: Value,
    mask: Value | None = None,
    is_causal: bool = False,
    scale: float | None = None,
) -> Value:
    """`softmax(query @ key.T * scale + mask) @ value`, with 16-bit floats summed in f32.

    The keys and values may lack the last batch dimension of the queries, which then share them. A
    mask has the rank of the scores, and repeats where its size is 1; one of booleans says what to
    keep. A row that is wholly masked gives zeros.
    """
    element, rank = type_of(query).element, type_of(query).rank
    wide = builders.accumulator_type(element)
    rows, shared = list(range(rank - 1)), list(range(type_of(key).rank - 2))
    zero, every = constant(0, wide).value, range(rank)
    factor = constant(scale or 0, wide)
    if scale is None:
        depth = shapes.size_of(query, rank - 1)
        root = Number(ix.value(depth)).to(f64).apply(math.Sqrt)
        factor = (1 / root).to(wide)

    def score(product: Value, *masks: Value) -> list[Value]:
        found = Number(product) * factor
        for each in map(Number, masks):
            found = where(each, found, -inf) if each.type is i1 else found + each.to(wide)
        if is_causal:
            is_past = ix.compare("sle", linalg.Index(rank - 1), linalg.Index(rank - 2))
            found = where(Number(is_past), found, -inf)
        return [found.value]

    labels = [*rows, "k"], [*shared, "n", "k"], [*rows, "n"]
    products = builders.contract(query, key, labels, zero)
    shape, inputs = shapes.sizes_of(products), list[builders.Access]([(products, every)])
    if mask is not None:
        sizes = enumerate(type_of(mask).shape)
        inputs.append((mask, [AffineConstant(0) if size == 1 else dim for dim, size in sizes]))
    (scores,) = builders.parallel(shape, inputs, score)

    # From these starts, a masked row has neither inf - inf nor 0 / 0.
    lowest, least = constant(_LOWEST[factor.width], wide), constant(_NEGLIGIBLE, wide)
    (top,) = builders.reduce(
        [scores], [lowest.value], [rank - 1], lambda a, b: [arith.MaximumF(a, b)]
    )
    (powers,) = builders.parallel(
        shape, [(scores, every), (top, rows)], lambda a, b: [math.Exp(arith.SubF(a, b))]
    )
    (total,) = builders.reduce(
        [powers], [least.value], [rank - 1], lambda a, b: [arith.AddF(a, b, "reassoc")]
    )
    labels = [*rows, "n"], [*shared, "n", "d"], [*rows, "d"]
    sums = builders.contract(builders.convert(powers, element), value, labels, zero)
    return builders.parallel(
        shapes.sizes_of(sums),
        [(sums, every), (total, rows)],
        lambda a, b: [(Number(a) * (1 / Number(b))).to(element).value],
    )[0]
