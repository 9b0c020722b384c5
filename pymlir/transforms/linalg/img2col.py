"""Rewrites a convolution as a gathering of its windows (im2col) and a matmul."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod

from pymlir.dialects import linalg
from pymlir.dialects.linalg import scalars
from pymlir.dialects.linalg.base import element_of, shape_of
from pymlir.ir import AffineDim, AffineExpr, Operation, Value, before
from pymlir.transforms.linalg.builders import parallel, reduction
from pymlir.transforms.linalg.shapes import collapse, expand

__all__ = ["img2col"]

_LAYOUTS = "nhwc_hwcf", "nhwc_fhwc", "nchw_fchw"


def _digits(number: AffineExpr, radices: Sequence[int]) -> list[AffineExpr]:
    found = []
    for position in range(len(radices)):
        stride = prod(radices[position + 1 :])
        found.append(number // stride)
        number %= stride
    return found


def img2col(op: linalg.StructuredOp) -> tuple[Operation, Operation]:
    """Replace a 2-D convolution of static tensors. Gives the gathering, and the result's op."""
    layout, sizes = op.name.removeprefix("linalg.conv_2d_"), [n or 0 for n in op.loop_sizes]
    if layout not in _LAYOUTS or not op.results or 0 in sizes:
        raise op.error(f"must be a convolution of static tensors, in one of {', '.join(_LAYOUTS)}")
    (image, weights), (out,) = op.ins, op.outs
    by_filter, by_out = [each.positions or () for each in op.maps[1:]]
    window = [loop for loop in by_filter if loop not in by_out]
    pixels = [loop for loop in by_out[1:] if loop not in by_filter]
    features_first, filter_first = layout.startswith("nchw"), by_filter[0] in by_out
    runs = [window, pixels] if features_first else [pixels, window]
    point: dict[int, AffineExpr] = {by_out[0]: AffineDim(0)}
    for dim, run in enumerate(runs, 1):
        point |= zip(run, _digits(AffineDim(dim), [sizes[loop] for loop in run]), strict=True)
    inputs = [point.get(loop, AffineDim(0)) for loop in range(len(sizes))]
    subscripts = [expr.substitute(inputs) for expr in op.maps[0].results]
    groups = [[0], [1], [2, 3]] if features_first else [[0], [1, 2], [3]]

    def step(a: Value, b: Value, total: Value) -> list[Value]:
        a, b = [scalars.convert(each, element_of(out)) for each in (a, b)]
        return [scalars.apply("add", scalars.apply("mul", a, b), total)]

    with before(op):
        matrix = collapse(weights, [[0], [1, 2, 3]] if filter_first else [[0, 1, 2], [3]])
        totals = collapse(out, groups)
        shape = [sizes[by_out[0]], *[prod([sizes[loop] for loop in run]) for run in runs]]
        (columns,) = parallel(shape, [(image, subscripts)], lambda element: [element])
        factors = [(columns, [0, 1, 3]), (matrix, [2, 3] if filter_first else [3, 2])]
        if features_first:
            factors = [(matrix, [1, 3]), (columns, [0, 3, 2])]
        (product,) = reduction(4, factors, [totals], step)
        result = expand(product, groups, [size or 0 for size in shape_of(out)])
    op.replace_with(result)
    assert columns.op is not None and result.op is not None
    return columns.op, result.op
