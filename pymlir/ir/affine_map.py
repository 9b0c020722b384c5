"""Affine maps and integer sets."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from pymlir.ir.affine import AffineConstant, AffineDim, AffineExpr, AffineSymbol, expr_text
from pymlir.ir.attribute import Attribute

if TYPE_CHECKING:
    from pymlir.syntax.attribute_printer import AttributePrinter


def _inputs_text(num_dims: int, num_symbols: int) -> str:
    dims = ", ".join([f"d{i}" for i in range(num_dims)])
    symbols = ", ".join([f"s{i}" for i in range(num_symbols)])
    return f"({dims})[{symbols}]" if symbols else f"({dims})"


class AffineMap(Attribute):
    """A function from dimensions and symbols to a list of affine expressions."""

    num_dims: int
    num_symbols: int
    results: Sequence[AffineExpr]

    @staticmethod
    def identity(rank: int) -> AffineMap:
        return AffineMap.projection(rank, range(rank))

    @staticmethod
    def projection(num_dims: int, positions: Sequence[int]) -> AffineMap:
        """The map that picks the dimensions at `positions`."""
        return AffineMap(num_dims, 0, tuple(map(AffineDim, positions)))

    @staticmethod
    def constant(*values: int) -> AffineMap:
        return AffineMap(0, 0, tuple(map(AffineConstant, values)))

    @property
    def num_inputs(self) -> int:
        return self.num_dims + self.num_symbols

    @cached_property
    def positions(self) -> tuple[int, ...] | None:
        """The dimension that each result is; None unless each is a bare dimension."""
        found = tuple([expr.position for expr in self.results if isinstance(expr, AffineDim)])
        return found if len(found) == len(self.results) else None

    @property
    def constants(self) -> tuple[int, ...] | None:
        """The value of each result; None unless each is a constant."""
        found = tuple([expr.value for expr in self.results if isinstance(expr, AffineConstant)])
        return found if len(found) == len(self.results) else None

    @property
    def is_identity(self) -> bool:
        return self.positions == tuple(range(self.num_dims))

    @property
    def is_permutation(self) -> bool:
        return self.is_projected_permutation() and len(self.results) == self.num_dims

    def is_projected_permutation(self, allow_zeros: bool = False) -> bool:
        """Whether the results are distinct dimensions (or zeros, if those are allowed)."""
        kept = [e for e in self.results if not (allow_zeros and e is AffineConstant(0))]
        return (
            not self.num_symbols
            and len(self.results) <= self.num_dims
            and all(isinstance(expr, AffineDim) for expr in kept)
            and len(set(kept)) == len(kept)
        )

    def compose(self, inner: AffineMap) -> AffineMap:
        """`self` applied to the results of `inner`. The symbols of `inner` come last."""
        shifted = [AffineSymbol(self.num_symbols + i) for i in range(inner.num_symbols)]
        inputs = [expr.substitute((), shifted) for expr in inner.results]
        results = tuple([expr.substitute(inputs) for expr in self.results])
        return AffineMap(inner.num_dims, self.num_symbols + inner.num_symbols, results)

    def evaluate(self, inputs: Sequence[int]) -> tuple[int, ...] | None:
        """The results for dimensions then symbols; None on overflow or a bad divisor."""
        dims, symbols = inputs[: self.num_dims], inputs[self.num_dims :]
        return AffineMap(0, 0, tuple([e.substitute(dims, symbols) for e in self.results])).constants

    def alias(self) -> str:
        return "map"

    @property
    def body(self) -> str:
        """The text within `affine_map<...>`."""
        results = ", ".join(map(expr_text, self.results))
        return f"{_inputs_text(self.num_dims, self.num_symbols)} -> ({results})"

    def text(self, printer: AttributePrinter) -> str:
        return f"affine_map<{self.body}>"


class IntegerSet(Attribute):
    """The points at which each constraint is `== 0` (where `is_equality`) or `>= 0`."""

    num_dims: int
    num_symbols: int
    constraints: Sequence[AffineExpr]
    is_equality: Sequence[bool]

    @property
    def num_inputs(self) -> int:
        return self.num_dims + self.num_symbols

    def alias(self) -> str:
        return "set"

    def text(self, printer: AttributePrinter) -> str:
        constraints = ", ".join(
            f"{expr_text(expr)} {'==' if equal else '>='} 0"
            for expr, equal in zip(self.constraints, self.is_equality, strict=True)
        )
        return f"affine_set<{_inputs_text(self.num_dims, self.num_symbols)} : ({constraints})>"
