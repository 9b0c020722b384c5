"""Makes a tensor as large as any iteration needs it, so that it can leave its loops."""

from __future__ import annotations

from collections.abc import Sequence

from pymlir.dialects import affine, scf, tensor
from pymlir.dialects._views import Mixed
from pymlir.dialects.affine.builders import apply, composed, d0, d1
from pymlir.dialects.affine.flattening import ONE, linear_terms
from pymlir.dialects.linalg.base import element_of
from pymlir.dialects.tensor.casts import cast_to
from pymlir.ir import AffineConstant, AffineExpr, AffineSymbol, Value, before
from pymlir.transforms.linalg.padding import static_bound
from pymlir.transforms.linalg.shapes import empty, given_sizes
from pymlir.transforms.linalg.tileable import Box, part_of
from pymlir.transforms.linalg.tileable_models import pad_like, padded_sizes

__all__ = ["make_loop_independent"]


def _greatest(size: Mixed, loops: Sequence[scf.For]) -> Mixed:
    """A bound of `size` that is the same in all iterations of the loops, innermost first."""
    if isinstance(size, int) or not loops[-1].contains(size):
        return size
    applied, counters = composed([d0], [size]), {each.induction_variable: each for each in loops}
    expr: AffineExpr = AffineConstant(0)
    inputs: list[Mixed] = []
    terms = None if isinstance(size, affine.Min) else linear_terms(applied.map.results[0])
    for term, factor in sorted((terms or {}).items(), key=lambda each: each[1] < 0):
        value = 1 if term is ONE else applied.input_for(term)
        if loop := counters.get(value):  # type: ignore[arg-type]
            value = loop.upper_bound if factor > 0 else loop.lower_bound
            expr -= max(factor, 0)
        if value is None or (isinstance(value, Value) and loops[-1].contains(value)):
            terms = None
            break
        expr += AffineSymbol(len(inputs)) * factor
        inputs.append(value)
    if terms is not None:
        return apply(expr, (), inputs)
    if (bound := static_bound(size)) is None:
        raise loops[-1].error("changes a size that has no bound outside it")
    return bound


def make_loop_independent(op: tensor.Empty | tensor.Pad, count: int) -> Value:
    """Replace the op by a slice of a larger one, whose sizes so many loops do not change."""
    loops = [each for each in op.ancestors() if isinstance(each, scf.For)][:count]
    if len(loops) < max(count, 1) or (isinstance(op, tensor.Pad) and op.padding_value is None):
        raise op.error(f"must stand in {count} scf.for loops, and pad with one value if it pads")
    with before(op):
        larger: Value
        if isinstance(op, tensor.Empty):
            box = Box.whole(given_sizes(op))
            larger = empty([_greatest(size, loops) for size in box.sizes], element_of(op))
        else:
            low, high = [[_greatest(n, loops) for n in ns] for ns in (op.mixed_low, op.mixed_high)]
            larger = pad_like(op, op.source, low, high)
            sizes = padded_sizes(op)
            box = Box([apply(d0 - d1, pair) for pair in zip(low, op.mixed_low, strict=True)], sizes)
        op.replace_with(cast_to(part_of(larger, box), op.type))
    return larger
