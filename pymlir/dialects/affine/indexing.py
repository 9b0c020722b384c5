"""Between one linear index and an index for each dimension."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from pymlir.dialects._views import Mixed, fold_constants
from pymlir.dialects.affine import base  # noqa: F401  (it declares the dialect)
from pymlir.ir import FALSE, TRUE, UNIT, Folded, IntegerAttr, Operation, Value, constant_int, index
from pymlir.ods import (
    AttrKind,
    DenseI64ArrayAttr,
    Directive,
    Interface,
    Op,
    OpValue,
    Pure,
    attr,
    merge_mixed,
    operand,
    result,
    split_mixed,
    variadic,
    variadic_result,
    verify_mixed,
)
from pymlir.ods.mixed_lists import parse_mixed, print_mixed

Basis = Directive(
    lambda parser: parse_mixed(parser, "("),
    lambda printer, values, static: f"({print_mixed(printer, values, static)[1:-1]})",
)


Disjoint = Directive(
    lambda parser: parser.accept("disjoint"), lambda printer, is_set: " disjoint" * is_set
)
_UnitOrFalse = AttrKind(
    "unit or bool attribute",
    lambda each: each in (UNIT, TRUE, FALSE),
    lambda each: each is not FALSE,
    lambda is_set: UNIT if is_set else FALSE,
)


class HasBasis(Interface):
    """An op with a size for each of its indices. That of the first is a hint, and may lack."""

    if TYPE_CHECKING:
        dynamic_basis: Sequence[Value]
        static_basis: Sequence[int]
        multi_index: Any

    @property
    def basis(self) -> list[Mixed]:
        return merge_mixed(self.dynamic_basis, self.static_basis)

    @property
    def has_outer_bound(self) -> bool:
        return len(self.static_basis) == len(self.multi_index)

    @property
    def inner_basis(self) -> list[Mixed]:
        """The sizes of all indices but the first."""
        return self.basis[self.has_outer_bound :]

    @property
    def padded_basis(self) -> list[Mixed | None]:
        """A size, or None, for each index."""
        return [*self.basis] if self.has_outer_bound else [None, *self.basis]

    def verify_basis(self) -> None:
        assert isinstance(self, Operation)
        if len(self.multi_index) - len(self.static_basis) not in (0, 1):
            raise self.error("needs a basis element for each index, except possibly the first")
        verify_mixed(self, "basis", self.dynamic_basis, self.static_basis)

    def fold_basis(self) -> bool:
        if (folded := fold_constants(self.basis, minimum=1)) is None:
            return False
        self.dynamic_basis, self.static_basis = split_mixed(folded)
        return True


class DelinearizeIndex(Op, HasBasis, name="affine.delinearize_index"):
    """The digits of an index, in the mixed radix that the basis gives."""

    traits = [Pure]
    format = """
        $linear_index `into` custom<Basis>($dynamic_basis, $static_basis)
        attr-dict `:` type($multi_index)
    """

    linear_index: Value = operand(index)
    dynamic_basis: Sequence[Value] = variadic(index)
    static_basis: Sequence[int] = attr(DenseI64ArrayAttr)
    multi_index = variadic_result(index)

    def verify_types(self) -> None:
        self.verify_basis()
        if any(isinstance(size, int) and size <= 0 for size in self.basis):
            raise self.error("no basis element may be statically non-positive")

    def fold(self) -> Folded:
        if self.fold_basis():
            return True
        if len(self.results) == 1:
            return self.linear_index
        rest = constant_int(self.linear_index)
        if rest is None or self.dynamic_basis or not self.results:
            return None
        digits = []
        for size in reversed(self.static_basis[self.has_outer_bound :]):
            rest, digit = divmod(rest, size)
            digits.append(digit)
        return [IntegerAttr(each, index) for each in (rest, *reversed(digits))]


class LinearizeIndex(OpValue, HasBasis, name="affine.linearize_index"):
    """The index that has these digits. `disjoint` promises that each is within its size."""

    traits = [Pure]
    format = """
        `` custom<Disjoint>($disjoint) ` ` `[` $multi_index `]` `by`
        custom<Basis>($dynamic_basis, $static_basis) attr-dict `:` type($output)
    """

    multi_index: Sequence[Value] = variadic(index)
    dynamic_basis: Sequence[Value] = variadic(index)
    static_basis: Sequence[int] = attr(DenseI64ArrayAttr)
    disjoint: bool = attr(_UnitOrFalse, default=False)
    output = result(index)

    def verify_types(self) -> None:
        self.verify_basis()

    def fold(self) -> Folded:
        if self.fold_basis():
            return True
        if len(self.multi_index) == 1:
            return self.multi_index[0]
        total = 0
        for value, size in zip(self.multi_index, [1, *self.inner_basis], strict=False):
            digit = constant_int(value)
            if digit is None or self.dynamic_basis or not isinstance(size, int):
                return None
            total = total * size + digit
        return IntegerAttr(total, index)
