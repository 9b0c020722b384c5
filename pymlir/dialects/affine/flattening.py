"""Simplifying affine expressions by writing them as sums of terms."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import lru_cache
from math import gcd
from typing import TypeAlias

from pymlir.ir import AffineBinary, AffineConstant, AffineDim, AffineExpr, AffineMap, AffineSymbol
from pymlir.ir.affine import apply_operator

Terms: TypeAlias = Mapping[AffineExpr, int]
"""The coefficient of each dimension, symbol, quotient or product; `ONE` holds the constant."""

ZERO, ONE = AffineConstant(0), AffineConstant(1)


class _Undefined(Exception):
    """The expression divides by a constant below 1, or overflows."""


def is_pure(expr: AffineExpr) -> bool:
    """Whether the expression multiplies and divides by constants alone."""
    return all(
        not isinstance(each, AffineBinary)
        or each.kind == "+"
        or isinstance(each.rhs, AffineConstant)
        for each in expr.walk()
    )


def _sum(first: Terms, second: Terms, factor: int = 1) -> Terms:
    terms = dict(first)
    for term, coefficient in second.items():
        terms[term] = terms.get(term, 0) + coefficient * factor
        if abs(terms[term]) >= 2**63:
            raise _Undefined
    return {term: coefficient for term, coefficient in terms.items() if coefficient}


def _total(terms: Terms, order: Iterable[AffineExpr]) -> AffineExpr:
    expr: AffineExpr = ZERO
    for term in order:
        expr += term * terms[term]
    return expr + terms.get(ONE, 0)


class _Flattener:
    def __init__(self) -> None:
        self.locals: dict[AffineExpr, int] = {}
        """The quotients and products that stand as terms, numbered as they were met."""

    def flatten(self, root: AffineExpr) -> Terms:
        done: dict[AffineExpr, Terms] = {}
        for expr in root.walk():
            if isinstance(expr, AffineBinary):
                done[expr] = self._combine(expr, done[expr.lhs], done[expr.rhs])
            elif isinstance(expr, AffineConstant):
                done[expr] = {ONE: expr.value} if expr.value else {}
            else:
                done[expr] = {expr: 1}
        return done[root]

    def _local(self, expr: AffineExpr) -> Terms:
        if not isinstance(expr, AffineBinary):
            return self.flatten(expr)
        self.locals.setdefault(expr, len(self.locals))
        return {expr: 1}

    def _combine(self, expr: AffineBinary, lhs: Terms, rhs: Terms) -> Terms:
        if expr.kind == "+":
            return _sum(lhs, rhs)
        if not isinstance(expr.rhs, AffineConstant):
            return self._local(apply_operator(expr.kind, self.expr(lhs), self.expr(rhs)))
        constant = expr.rhs.value
        if expr.kind == "*":
            return _sum({}, lhs, constant)
        if constant < 1:
            raise _Undefined
        common = gcd(constant, *lhs.values())
        reduced = {term: coefficient // common for term, coefficient in lhs.items()}
        if common == constant:
            return {} if expr.kind == "mod" else reduced
        dividend, divisor = self.expr(reduced), constant // common
        if expr.kind == "mod":
            return _sum(lhs, self._local(dividend // divisor), -constant)
        return self._local(apply_operator(expr.kind, dividend, AffineConstant(divisor)))

    def _rank(self, term: AffineExpr) -> tuple[int, int]:
        if isinstance(term, AffineDim | AffineSymbol):
            return term.is_symbolic, term.position
        return 2, self.locals[term]

    def _ordered(self, terms: Terms) -> list[AffineExpr]:
        return sorted(terms.keys() - {ONE}, key=self._rank)

    def expr(self, terms: Terms) -> AffineExpr:
        """The sum of the dimensions, the symbols, the other terms and the constant."""
        return _total(terms, self._ordered(terms))

    def grouped_expr(self, terms: Terms) -> AffineExpr:
        """The sum in which the terms about one dimension or symbol position stand together."""
        keys: dict[AffineExpr, tuple[int, int, int]] = {}
        ordered = self._ordered(terms)
        dims = [term for term in ordered if isinstance(term, AffineDim)]
        for count, term in enumerate([each for each in ordered if each not in dims] + dims):
            subject, other = (term.lhs, term.rhs) if isinstance(term, AffineBinary) else (term, ONE)
            if not isinstance(subject, AffineDim | AffineSymbol) or isinstance(other, AffineBinary):
                keys[term] = 2**63, 0, count
            elif subject.is_symbolic:
                keys[term] = subject.position, 2, count
            elif isinstance(other, AffineDim | AffineSymbol):
                keys[term] = subject.position, 1, other.position
            else:
                keys[term] = subject.position, 0, -count
        return _total(terms, sorted(keys, key=keys.__getitem__))


def _quotient(kind: str, dividend: AffineExpr, symbol: AffineExpr) -> AffineExpr | None:
    """`dividend kind symbol`, if the symbol cancels."""
    quotients: dict[AffineExpr, AffineExpr] = {symbol: ONE, ZERO: ZERO}
    rounded: set[AffineExpr] = set()
    for expr in dividend.walk():
        if not isinstance(expr, AffineBinary):
            continue
        lhs, rhs = quotients.get(expr.lhs), quotients.get(expr.rhs)
        inexact = (expr.lhs in rounded) + (expr.rhs in rounded)
        if expr.kind == "*" and not inexact and (lhs or rhs):
            quotients[expr] = lhs * expr.rhs if lhs else expr.lhs * quotients[expr.rhs]
        # Only one term of a sum may be rounded: the remainders of two could add up.
        elif expr.kind in ("+", "mod") and lhs and rhs and inexact <= (expr.kind == "+"):
            quotients[expr] = apply_operator(expr.kind, lhs, rhs)
            rounded.update([expr] * inexact)
        elif expr.kind == kind != "mod" and lhs:
            quotients[expr] = apply_operator(kind, lhs, expr.rhs)
            rounded.add(expr)
    found = quotients.get(dividend)
    return ZERO if found and kind == "mod" else found


def _cancel_symbols(kind: str, lhs: AffineExpr, rhs: AffineExpr) -> AffineExpr:
    if kind == "mod" and not isinstance(rhs, AffineConstant):
        match lhs:
            case AffineBinary("+", whole, AffineBinary("*", remainder, AffineConstant(-1))):
                if remainder is whole % rhs:
                    return ZERO
    if kind not in ("+", "*") and isinstance(rhs, AffineSymbol):
        return _quotient(kind, lhs, rhs) or apply_operator(kind, lhs, rhs)
    return apply_operator(kind, lhs, rhs)


@lru_cache(maxsize=4096)
def simplify(expr: AffineExpr) -> AffineExpr:
    """An equal expression in which like terms are gathered and common factors cancelled."""
    if not is_pure(expr):
        expr = expr.reduce(lambda leaf: leaf, _cancel_symbols)
    flattener = _Flattener()
    try:
        terms = flattener.flatten(expr)
    except _Undefined:
        return expr
    plain = flattener.expr(terms)
    return plain if plain is expr or is_pure(expr) else flattener.grouped_expr(terms)


def simplify_map(map: AffineMap) -> AffineMap:
    return AffineMap(map.num_dims, map.num_symbols, tuple([simplify(e) for e in map.results]))


def linear_terms(expr: AffineExpr) -> Terms | None:
    """The terms, if the expression needs none but dimensions, symbols and a constant."""
    flattener = _Flattener()
    try:
        terms = flattener.flatten(expr)
    except _Undefined:
        return None
    return None if flattener.locals else terms
