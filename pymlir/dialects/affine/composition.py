"""A map together with its operands: taking in `affine.apply` ops, and tidying the operands."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import NamedTuple

from pymlir.dialects.affine.flattening import ZERO, simplify_map
from pymlir.dialects.affine.indexing import DelinearizeIndex
from pymlir.dialects.affine.validity import is_dim, is_symbol
from pymlir.ir import (
    AffineBinary,
    AffineConstant,
    AffineDim,
    AffineExpr,
    AffineMap,
    AffineSymbol,
    Value,
    constant_int,
)
from pymlir.ir.affine import apply_operator

_MAX_COMPOSED_SIZE = 128
"""A chain of maps that each use their operand twice would double in size at each step."""


class Applied(NamedTuple):
    """A map, and the values of its dimensions and then its symbols."""

    map: AffineMap
    inputs: tuple[Value, ...]

    @staticmethod
    def of(
        results: Sequence[AffineExpr], dims: Sequence[Value], symbols: Sequence[Value]
    ) -> Applied:
        return Applied(AffineMap(len(dims), len(symbols), tuple(results)), (*dims, *symbols))

    @property
    def dims(self) -> Sequence[Value]:
        return self.inputs[: self.map.num_dims]

    @property
    def symbols(self) -> Sequence[Value]:
        return self.inputs[self.map.num_dims :]

    def input_for(self, expr: AffineExpr) -> Value | None:
        """The value that `expr` is, if it is a bare dimension or symbol."""
        if isinstance(expr, AffineDim | AffineSymbol):
            return self.inputs[expr.position + expr.is_symbolic * self.map.num_dims]
        return None

    def with_results(self, results: Sequence[AffineExpr]) -> Applied:
        return Applied.of(results, self.dims, self.symbols)

    def results_after(self, dims: list[Value], symbols: list[Value]) -> list[AffineExpr]:
        """Append the inputs to these lists, and give the results in terms of the lists."""
        new_dims = [AffineDim(len(dims) + n) for n in range(self.map.num_dims)]
        new_symbols = [AffineSymbol(len(symbols) + n) for n in range(self.map.num_symbols)]
        dims += self.dims
        symbols += self.symbols
        return [expr.substitute(new_dims, new_symbols) for expr in self.map.results]


def leaves(of: AffineMap) -> list[AffineExpr]:
    """The map's dimensions, and then its symbols."""
    return [*map(AffineDim, range(of.num_dims)), *map(AffineSymbol, range(of.num_symbols))]


def _renamed(
    applied: Applied, names: dict[AffineExpr, AffineExpr], dims: list[Value], symbols: list[Value]
) -> Applied:
    new = [names.get(leaf, ZERO) for leaf in leaves(applied.map)]
    count = applied.map.num_dims
    results = [expr.substitute(new[:count], new[count:]) for expr in applied.map.results]
    return Applied.of(results, dims, symbols)


def _reclassified(applied: Applied) -> Applied:
    """Dimensions that can be symbols made so, and symbols that can only be dimensions likewise."""
    pairs = list(zip(leaves(applied.map), applied.inputs, strict=True))
    as_symbol = {
        leaf: is_symbol(value) or (leaf.is_symbolic and not is_dim(value)) for leaf, value in pairs
    }
    if all(leaf.is_symbolic == verdict for leaf, verdict in as_symbol.items()):
        return applied
    names: dict[AffineExpr, AffineExpr] = {}
    dims: list[Value] = []
    symbols: list[Value] = []
    for leaf, value in sorted(pairs, key=lambda pair: pair[0].is_symbolic != as_symbol[pair[0]]):
        names[leaf] = AffineSymbol(len(symbols)) if as_symbol[leaf] else AffineDim(len(dims))
        (symbols if as_symbol[leaf] else dims).append(value)
    changed = _renamed(applied, names, dims, symbols)
    return changed if all(map(_is_well_formed, changed.map.results)) else applied


def _is_well_formed(expr: AffineExpr) -> bool:
    """Whether nothing is multiplied or divided by a dimension, which the syntax cannot say."""
    return all(
        each.kind == "+" or each.rhs.is_symbolic or (each.kind == "*" and each.lhs.is_symbolic)
        for each in expr.walk()
        if isinstance(each, AffineBinary)
    )


def tidy(applied: Applied) -> Applied:
    """The same function, with each input used, distinct, not a constant and of the right kind."""
    if not applied.inputs:
        return applied
    applied = _reclassified(applied)
    used = {leaf for expr in applied.map.results for leaf in expr.walk()}
    names: dict[AffineExpr, AffineExpr] = {}
    dims: dict[Value, int] = {}
    symbols: dict[Value, int] = {}
    for leaf, value in zip(leaves(applied.map), applied.inputs, strict=True):
        if leaf not in used:
            continue
        if not leaf.is_symbolic:
            names[leaf] = AffineDim(dims.setdefault(value, len(dims)))
        elif (known := constant_int(value)) is not None and known > -(2**63):
            names[leaf] = AffineConstant(known)
        else:
            names[leaf] = AffineSymbol(symbols.setdefault(value, len(symbols)))
    return _renamed(applied, names, list(dims), list(symbols))


def _replaced(expr: AffineExpr, old: AffineExpr, new: AffineExpr) -> AffineExpr:
    return expr.reduce(lambda leaf: new if leaf is old else leaf, apply_operator)


def _size(expr: AffineExpr) -> int:
    """The number of leaves, as written."""
    return expr.reduce(lambda leaf: 1, lambda kind, lhs, rhs: lhs + rhs)


def _summands(expr: AffineExpr) -> list[AffineExpr]:
    found = []
    while isinstance(expr, AffineBinary) and expr.kind == "+":
        found.append(expr.rhs)
        expr = expr.lhs
    return [expr, *reversed(found)]


def _undo_delinearization(
    split: DelinearizeIndex, results: list[AffineExpr], dims: list[Value], symbols: list[Value]
) -> list[AffineExpr]:
    """Put the linear index in place of each sum that puts all its parts together again."""
    names: dict[Value, AffineExpr] = {value: AffineDim(n) for n, value in enumerate(dims)}
    names |= {value: AffineSymbol(n) for n, value in enumerate(symbols)}
    if split.dynamic_basis or not names.keys() >= set(split.results):
        return results
    parts, stride = set(), 1
    for part, size in zip(
        reversed(split.results), [*reversed(split.static_basis), 1], strict=False
    ):
        parts.add(names[part] * stride)
        stride *= size
    is_varying = not any(names[part].is_symbolic for part in split.results)
    whole = AffineDim(len(dims)) if is_varying else AffineSymbol(len(symbols))

    def combine(kind: str, lhs: AffineExpr, rhs: AffineExpr) -> AffineExpr:
        expr = apply_operator(kind, lhs, rhs)
        terms = _summands(expr)
        if len(terms) < 2 or not parts.issubset(terms):
            return expr
        for part in parts:
            terms.remove(part)
        return sum(terms, whole)

    changed = [expr.reduce(lambda leaf: leaf, combine) for expr in results]
    if changed != results:
        (dims if is_varying else symbols).append(split.linear_index)
    return changed


def compose(applied: Applied) -> Applied:
    """The same function of the values from which `affine.apply` ops make its inputs, simplified."""
    results, dims, symbols = list(applied.map.results), list(applied.dims), list(applied.symbols)
    next_dim = next_symbol = 0
    while next_dim < len(dims) or next_symbol < len(symbols):
        leaf: AffineExpr
        if next_dim < len(dims):
            leaf, value, next_dim = AffineDim(next_dim), dims[next_dim], next_dim + 1
        else:
            leaf, value = AffineSymbol(next_symbol), symbols[next_symbol]
            next_symbol += 1
        source = value.op
        if isinstance(source, DelinearizeIndex) and value is source.results[-1]:
            results = _undo_delinearization(source, results, dims, symbols)
        elif source is not None and source.name == "affine.apply":
            source_map = source.attributes["map"]
            assert isinstance(source_map, AffineMap)
            inner = tidy(Applied(source_map, tuple(source.operands)))
            more_dims, more_symbols = list(dims), list(symbols)
            (expr,) = inner.results_after(more_dims, more_symbols)
            changed = [_replaced(each, leaf, expr) for each in results]
            fits = expr.is_symbolic or not leaf.is_symbolic or all(map(_is_well_formed, changed))
            if fits and all(_size(each) <= _MAX_COMPOSED_SIZE for each in changed):
                results, dims, symbols = changed, more_dims, more_symbols
    composed = tidy(Applied.of(results, dims, symbols))
    return Applied(simplify_map(composed.map), composed.inputs)


def evaluate(applied: Applied) -> list[int | None]:
    """Each result that the constant inputs decide. Raises `ZeroDivisionError` for a bad divisor."""

    def leaf(expr: AffineExpr) -> int | None:
        if isinstance(expr, AffineConstant):
            return expr.value
        value = applied.input_for(expr)
        return None if value is None else constant_int(value)

    def combine(kind: str, lhs: int | None, rhs: int | None) -> int | None:
        if lhs is None or rhs is None:
            return None
        if kind == "mod" and rhs < 1:
            raise ZeroDivisionError
        return (OPERATIONS[kind](lhs, rhs) + 2**63) % 2**64 - 2**63

    return [expr.reduce(leaf, combine) for expr in applied.map.results]


OPERATIONS: dict[str, Callable[[int, int], int]] = {
    "+": operator.add,
    "*": operator.mul,
    "mod": operator.mod,
    "floordiv": operator.floordiv,
    "ceildiv": lambda lhs, rhs: -(-lhs // rhs),
}
