"""PyTorch's symbolic sizes, which are SymPy's expressions, as index arithmetic."""

from __future__ import annotations

from collections.abc import Callable, Collection
from functools import reduce
from typing import Any

from pymlir.dialects import arith
from pymlir.transforms import indices as ix
from pymlir.transforms.indices import Index


def _floor_divide(a: Index, b: Index) -> Index:
    return arith.FloorDivSI(ix.value(a), ix.value(b))


def _modulo(a: Index, b: Index) -> Index:
    return ix.subtract(a, ix.multiply(_floor_divide(a, b), b))


_OPERATIONS: dict[str, Callable[[Any, Any], Index]] = {
    "Add": ix.add,
    "CleanDiv": _floor_divide,
    "FloorDiv": _floor_divide,
    "Max": ix.maximum,
    "Min": ix.minimum,
    "Mod": _modulo,
    "Mul": ix.multiply,
    "Pow": lambda base, count: ix.product([base] * count),
    "PythonMod": _modulo,
}


def is_computable(expression: Any, symbols: Collection[Any]) -> bool:
    if expression.is_Atom:
        return expression.is_Integer or expression in symbols
    if expression.is_Pow and not (expression.exp.is_Integer and expression.exp > 0):
        return False
    is_known = type(expression).__name__ in _OPERATIONS
    return is_known and all(is_computable(each, symbols) for each in expression.args)


class Sizes:
    """Builds each expression once, so that equal sizes are the same value."""

    def __init__(self, of_symbol: Callable[[Any], Index]) -> None:
        self._of_symbol, self._known = of_symbol, dict[Any, Index]()

    def __call__(self, size: Any) -> Index:
        return size if isinstance(size, int) else self._build(size.node.expr)

    def _build(self, expression: Any) -> Index:
        if expression.is_Integer:
            return int(expression)
        if expression not in self._known:
            self._known[expression] = (
                self._of_symbol(expression)
                if expression.is_Symbol
                else reduce(
                    _OPERATIONS[type(expression).__name__], map(self._build, expression.args)
                )
            )
        return self._known[expression]
