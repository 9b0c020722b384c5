"""Reordering accesses that conflict only if arguments overlap, which callers then check."""

from __future__ import annotations

from collections.abc import Sequence

from pymlir.analysis.memory import function_of, is_memref
from pymlir.dialects import func
from pymlir.ir import UNIT, Operation, Value
from pymlir.ods.functions import attribute_lists
from pymlir.transforms.air.hazards import Access, Hazards, shares_origin


class Promises:
    def __init__(self, module: Operation, hazards: Hazards) -> None:
        self.hazards = hazards
        self._calls = list(module.walk(func.Call))
        self._apart: dict[Value, func.Func] = {}

    def keep_apart(self, pairs: Sequence[tuple[Access, Access]]) -> bool:
        """Note the arguments that keep each pair apart; False if some pair has none."""
        found = [self._argument_between(*pair) for pair in pairs]
        if None in found:
            return False
        self._apart.update(filter(None, found))
        return True

    def _argument_between(self, first: Access, second: Access) -> tuple[Value, func.Func] | None:
        """The argument that keeps two accesses apart if it overlaps no other."""
        for access in sorted((first, second), key=lambda each: not each.writes):
            origin, *others = access.origins
            are_arguments = all(isinstance(each, Value) for each in first.origins | second.origins)
            if (
                isinstance(origin, Value)
                and are_arguments
                and not (others or shares_origin(first, second))
            ):
                function = function_of(origin)
                if isinstance(function, func.Func) and self._is_passed_apart(origin, function):
                    return origin, function
        return None

    def _is_passed_apart(self, argument: Value, function: func.Func) -> bool:
        """Whether the module's own calls give it an array that no other argument overlaps."""
        return not any(
            self.hazards.aliases.may_alias(call.operands[argument.number], other)
            for call in self._calls
            if call.callee == function.sym_name
            for number, other in enumerate(call.operands)
            if number != argument.number and is_memref(other)
        )

    def mark(self) -> None:
        """Mark the arguments that must overlap no other, for callers to check."""
        for argument, function in self._apart.items():
            attributes = [dict(each) for each in function.argument_attributes]
            attributes[argument.number]["llvm.noalias"] = UNIT
            function.attributes.update(attribute_lists(attributes, []))
