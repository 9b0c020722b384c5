"""Who calls whom, for the passes that work across functions."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from functools import cached_property

from pymlir.ir import Operation, SymbolRefAttr, Symbols
from pymlir.ir.symbols import referenced_symbols, symbol_visibility
from pymlir.ods import CallOp, FunctionOp, SymbolTable


class CallGraph:
    """The functions that are defined inside `root`."""

    def __init__(self, root: Operation) -> None:
        self.root = root
        self.symbols = Symbols()
        self.functions: dict[Operation, None] = dict.fromkeys(
            [op for op in root.walk() if isinstance(op, FunctionOp) and not op.is_external]
        )

    def callee(self, op: Operation) -> Operation | None:
        """The function that `op` calls, if it is a direct call to one of them."""
        if not isinstance(op, CallOp) or not isinstance(op.call_target, SymbolRefAttr):
            return None
        found = self.symbols.lookup(op, op.call_target)
        return found if found in self.functions else None

    def references(self, root: Operation) -> Iterator[tuple[Operation, Operation]]:
        """Each op in `root` that names one of the functions, with that function."""
        for op in root.walk():
            for reference in referenced_symbols(op):
                for scope in {op, op.parent_op or op} if op.has(SymbolTable) else (op,):
                    found = self.symbols.lookup(scope, reference)
                    if found is not None and found in self.functions:
                        yield op, found

    def is_internal(self, function: Operation) -> bool:
        """Whether all that can name the function is inside the root."""
        visibility = symbol_visibility(function)
        is_hidden = visibility == "private" or (visibility == "nested" and self.root.block is None)
        return is_hidden and function is not self.root

    @cached_property
    def _escaping(self) -> set[Operation]:
        return {f for op, f in self.references(self.root) if self.callee(op) is not f}

    def has_unknown_callers(self, function: Operation) -> bool:
        """Whether it may be entered other than by a direct call inside the root."""
        return function in self._escaping or not self.is_internal(function)

    def callees_first(self) -> list[Operation]:
        """The functions, each after those that it calls, as far as recursion allows."""
        order: list[Operation] = []
        seen: set[Operation] = set()
        pending: list[tuple[Operation | None, Iterator[Operation | None]]]
        pending = [(None, iter(self.functions))]
        while pending:
            for callee in pending[-1][1]:
                if callee is not None and callee not in seen:
                    seen.add(callee)
                    pending.append((callee, map(self.callee, callee.walk())))
                    break
            else:
                finished = pending.pop()[0]
                order += [finished] if finished else []
        return order

    def erase_unused(self) -> None:
        """Erase the internal functions that nothing names, and then those that only they did."""
        counts = Counter([function for _, function in self.references(self.root)])
        pending = [function for function in self.functions if not counts[function]]
        for function in pending:
            if self.is_internal(function) and not function.is_erased:
                for _, named in self.references(function):
                    counts[named] -= 1
                    pending += [] if counts[named] else [named]
                function.erase()
