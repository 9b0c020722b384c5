"""Moving ops into functions. Those that are alike share one."""

from __future__ import annotations

from collections.abc import Hashable, Sequence

from pymlir.dialects import func
from pymlir.ir import FunctionType, Operation, Symbols, Value, at_end, before, detached, insert
from pymlir.ir.equivalence import structure


def used_by(ops: Sequence[Operation]) -> list[Value]:
    """The values from outside, for ops that do not use one another's results."""
    inside = [each for op in ops for region in op.regions for each in region.captured_values()]
    return list(dict.fromkeys([*[each for op in ops for each in op.operands], *inside]))


def _constants_and_parameters(ops: Sequence[Operation]) -> tuple[list[Operation], list[Value]]:
    used = used_by(ops)
    constants = [each.op for each in used if each.op is not None and each.op.is_constant]
    return constants, [each for each in used if each.op not in constants]


def likeness(ops: Sequence[Operation]) -> Hashable:
    """Equal for ops that one function can stand for."""
    constants, passed = _constants_and_parameters(ops)
    return structure([*constants, *ops], passed)


class Outliner:
    def __init__(self, module: Operation, name: str) -> None:
        self._module, self._name, self._symbols = module, name, Symbols()
        self._names: dict[Hashable, str] = {}

    def outline(self, ops: Sequence[Operation], key: Hashable) -> Sequence[Operation]:
        """Put a call in place of the last op, and erase the others, which have no results.

        `key` includes their `likeness`. Gives their copies, if the function is a new one.
        """
        (*others, last), (constants, passed) = ops, _constants_and_parameters(ops)
        type = FunctionType(tuple([each.type for each in passed]), tuple(last.result_types))
        copies: list[Operation] = []
        if key not in self._names:
            with detached(last.site):
                function = func.Func(self._name, type, "private")
            with at_end(function.body.add_block(type.inputs), last.site):
                mapping = dict(zip(passed, function.body.arguments, strict=True))
                copies = [insert(op.clone(mapping)) for op in (*constants, *ops)]
                func.Return(copies[-1].results)
            self._names[key] = self._symbols.insert(self._module, function)
        with before(last):
            call = func.Call(self._names[key], passed, no_inline=True, result_types=type.results)
        last.replace_with(call.results)
        for op in others:
            op.erase()
        return copies[len(constants) :]
