"""Building affine ops, with their operands composed in and constants folded."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from pymlir.dialects._views import Mixed
from pymlir.dialects.affine.arithmetic import Apply, Max, Min
from pymlir.dialects.affine.base import Yield
from pymlir.dialects.affine.composition import Applied, compose
from pymlir.dialects.affine.control_flow import For
from pymlir.dialects.affine.lifting import lifted
from pymlir.ir import AffineDim, AffineExpr, AffineSymbol, Value, at_end, index

d0, d1, d2 = map(AffineDim, range(3))
s0, s1, s2 = map(AffineSymbol, range(3))


def composed(
    results: Sequence[AffineExpr], dims: Sequence[Mixed] = (), symbols: Sequence[Mixed] = ()
) -> Applied:
    """The map of these results, on inputs of which some may be integers."""
    values: tuple[list[Value], list[Value]] = [], []
    inputs: tuple[list[AffineExpr | int], list[AffineExpr | int]] = [], []
    for side, (entries, kind) in enumerate([(dims, AffineDim), (symbols, AffineSymbol)]):
        for entry in entries:
            inputs[side].append(entry if isinstance(entry, int) else kind(len(values[side])))
            values[side].extend([] if isinstance(entry, int) else [entry])
    return compose(Applied.of([expr.substitute(*inputs) for expr in results], *values))


def apply(expr: AffineExpr, dims: Sequence[Mixed] = (), symbols: Sequence[Mixed] = ()) -> Mixed:
    """The expression's value. An op is built only where one is needed."""
    applied = composed([expr], dims, symbols)
    if applied.map.constants:
        return applied.map.constants[0]
    return applied.input_for(applied.map.results[0]) or Apply(*applied)


def least(
    results: Sequence[AffineExpr], dims: Sequence[Mixed] = (), symbols: Sequence[Mixed] = ()
) -> Mixed:
    applied = composed(results, dims, symbols)
    return min(applied.map.constants) if applied.map.constants else Min(*applied)


def greatest(
    results: Sequence[AffineExpr], dims: Sequence[Mixed] = (), symbols: Sequence[Mixed] = ()
) -> Mixed:
    applied = composed(results, dims, symbols)
    return max(applied.map.constants) if applied.map.constants else Max(*applied)


@contextmanager
def loop(lower: Mixed, upper: Mixed, step: int = 1) -> Iterator[Value]:
    """Build the body of an `affine.for`; gives the induction variable.

    A bound may be computed from outer loops' variables by sums, and by products with constants.
    """
    if step < 1:
        raise ValueError(f"a loop's step must be positive, not {step}: count up, and subtract")
    op = For(*lifted(lower), *lifted(upper), step)
    with at_end(op.body.add_block([index])):
        yield op.induction_variable
        Yield()
