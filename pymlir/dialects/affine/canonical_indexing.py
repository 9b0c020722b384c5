"""The canonical forms of `delinearize_index` and `linearize_index`."""

from __future__ import annotations

from collections.abc import Sequence

from pymlir.dialects._views import Mixed, as_value, known_int
from pymlir.dialects.affine.arithmetic import Apply
from pymlir.dialects.affine.indexing import DelinearizeIndex, LinearizeIndex
from pymlir.ir import AffineConstant, AffineExpr, AffineMap, AffineSymbol, Value, before, index
from pymlir.ods import split_mixed
from pymlir.rewrite.patterns import canonical

Padded = Sequence[Mixed | None]
"""A size for each index. The first may be None."""


def _given(sizes: Padded) -> tuple[list[Value], list[int]]:
    return split_mixed([size for size in sizes if size is not None])


def _split(whole: Value, sizes: Padded) -> Sequence[Value]:
    if not sizes:
        return []
    return DelinearizeIndex(whole, *_given(sizes), result_types=[index] * len(sizes)).results


def _join(digits: Sequence[Value], sizes: Padded, disjoint: bool) -> Value:
    return LinearizeIndex(digits, *_given(sizes), disjoint) if digits else as_value(0)


@canonical
def cancel_common_tail(op: DelinearizeIndex) -> Sequence[Value] | None:
    """Digits that were just joined, and are split off by the same sizes, are those digits."""
    joined = op.linear_index
    if not isinstance(joined, LinearizeIndex) or not joined.disjoint:
        return None
    ours, theirs, count = op.padded_basis, joined.padded_basis, 0
    for mine, other in zip(reversed(ours), reversed(theirs), strict=False):
        if mine is None or mine != other:
            break
        count += 1
    if not count:
        return None
    if ours == theirs:
        return joined.multi_index
    head = _join(joined.multi_index[:-count], theirs[:-count], True)
    return [*_split(head, ours[:-count]), *joined.multi_index[-count:]]


@canonical
def drop_unit_digits(op: DelinearizeIndex) -> Sequence[Value] | None:
    sizes = op.padded_basis
    is_unit = [size is not None and known_int(size) == 1 for size in sizes]
    if not any(is_unit):
        return None
    zero = as_value(0)
    rest = iter(
        _split(op.linear_index, [s for s, unit in zip(sizes, is_unit, strict=True) if not unit])
    )
    return [zero if unit else next(rest) for unit in is_unit]


@canonical
def split_last_digit_alone(op: DelinearizeIndex) -> Sequence[Value] | None:
    """Where several trailing sizes make up the last one that was joined, split just that digit."""
    joined = op.linear_index
    if not isinstance(joined, LinearizeIndex) or not joined.disjoint or not joined.static_basis:
        return None
    sizes, wanted, total = op.padded_basis, joined.basis[-1], 1
    for count, size in enumerate(reversed(sizes), 1):
        if not isinstance(size, int) or not isinstance(wanted, int):
            return None
        total *= size
        if total >= wanted:
            if total > wanted or count < 2:
                return None
            head = _join(joined.multi_index[:-1], joined.padded_basis[:-1], True)
            return [*_split(head, sizes[:-count]), *_split(joined.multi_index[-1], sizes[-count:])]
    return None


def _product(sizes: Padded) -> Mixed | None:
    expr: AffineExpr = AffineConstant(1)
    values: list[Value] = []
    for size in sizes:
        if size is None:
            return None
        if (known := known_int(size)) is None:
            values.append(as_value(size))
        expr *= AffineSymbol(len(values) - 1) if known is None else known
    if isinstance(expr, AffineConstant):
        return expr.value
    return Apply(AffineMap(0, len(values), (expr,)), values)


def _run_length(op: LinearizeIndex, start: int) -> int:
    """How many digits from `start` on are, in order and by size, those of one delinearization."""
    first = op.multi_index[start]
    split = first.op
    if not isinstance(split, DelinearizeIndex):
        return 0
    ours, theirs = op.padded_basis[start:], split.padded_basis[first.number :]
    is_leading = not first.number and (not start or (op.disjoint and theirs[0] is None))
    # A size that the delinearization does not use may not be defined yet where that stands.
    size = ours[0]
    is_late = (
        isinstance(size, Value)
        and size.op is not None
        and split.block is not None
        and (size.block is not split.block or not size.op.is_before(split))
        and not size.op.is_constant
    )
    if size != theirs[0] and (not is_leading or is_late):
        return 0
    count = 1
    while count < min(len(ours), len(theirs)) and ours[count] == theirs[count]:
        if op.multi_index[start + count] is not split.results[first.number + count]:
            break
        count += 1
    return count


@canonical
def rejoin_split_digits(op: LinearizeIndex) -> Value | None:
    """Do not split a run of digits that is only joined again."""
    for start, first in enumerate(op.multi_index):
        if (count := _run_length(op, start)) > 1:
            split, sizes, end = first.op, op.padded_basis, start + count
            assert isinstance(split, DelinearizeIndex)
            with before(split):
                size, whole, results = _product(sizes[start:end]), split.linear_index, None
                if count < len(split.results):
                    coarse, at = split.padded_basis, first.number
                    coarse[at : at + count] = [size]
                    results = list(_split(whole, coarse))
                    whole = results[at]
                    results[at : at + 1] = _split(whole, sizes[start:end])
            if results is not None:
                split.replace_with(results)
            digits = [*op.multi_index[:start], whole, *op.multi_index[end:]]
            return _join(digits, [*sizes[:start], size, *sizes[end:]], op.disjoint)
    return None


@canonical
def drop_leading_zero(op: LinearizeIndex) -> Value | None:
    if len(op.multi_index) < 2 or known_int(op.multi_index[0]) != 0:
        return None
    return _join(op.multi_index[1:], op.inner_basis, op.disjoint)


@canonical
def drop_unit_components(op: LinearizeIndex) -> Value | None:
    kept = [
        (digit, size)
        for digit, size in zip(op.multi_index, op.padded_basis, strict=True)
        if size is None or known_int(size) != 1 or not (op.disjoint or known_int(digit) == 0)
    ]
    if len(kept) == len(op.multi_index):
        return None
    return _join([digit for digit, _ in kept], [size for _, size in kept], op.disjoint)
