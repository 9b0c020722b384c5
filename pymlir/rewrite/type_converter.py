"""How types change in a conversion."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

from pymlir.ir import MLIRError, Operation, Type, Value
from pymlir.rewrite.patterns import annotated_roots

Rule = TypeVar("Rule", bound=Callable[[Any], Type | Sequence[Type] | None])
Materializer = Callable[[Sequence[Value], Type], Value | None]


class TypeConverter:
    """Maps a type to one type or several. A type that no rule takes stays as it is."""

    def __init__(self) -> None:
        self._rules: list[tuple[tuple[type, ...], Callable[[Any], Any]]] = []
        self._known: dict[Type, tuple[Type, ...]] = {}
        self.materializers: list[Materializer] = []

    def rule(self, function: Rule) -> Rule:
        """Add a rule for the types that its parameter's annotation names.

        Later rules are tried first; one that gives None passes the type on.
        """
        self._rules.insert(0, (annotated_roots(function), function))
        self._known.clear()
        return function

    def materializer(self, function: Materializer) -> Materializer:
        """Add a way to build a value of a type from other values, in place of a cast left over."""
        self.materializers.insert(0, function)
        return function

    def expand(self, type: Type) -> tuple[Type, ...]:
        """The types that stand for `type`."""
        if type not in self._known:
            found = (rule(type) for kinds, rule in self._rules if isinstance(type, kinds))
            new = next((each for each in found if each is not None), type)
            self._known[type] = (new,) if isinstance(new, Type) else tuple(new)
        return self._known[type]

    def expand_all(self, types: Iterable[Type]) -> list[Type]:
        return [new for type in types for new in self.expand(type)]

    def __call__(self, type: Type) -> Type:
        """The one type that stands for `type`."""
        new = self.expand(type)
        if len(new) != 1:
            raise MLIRError(f"'{type}' converts to {len(new)} types, where one is needed")
        return new[0]

    def is_legal(self, op: Operation) -> bool:
        """Whether the types of the op's operands, results and block arguments all stay."""
        blocks = [block for region in op.regions for block in region.blocks]
        values = [*op.operands, *op.results, *[a for block in blocks for a in block.arguments]]
        return all(self.expand(value.type) == (value.type,) for value in values)
