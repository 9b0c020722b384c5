"""The layers of a model repeat their kernels. Each is lowered once, and then copied."""

from __future__ import annotations

from collections.abc import Callable, Hashable

from pymlir.analysis.memory import function_of, is_allocation
from pymlir.dialects import cf, gpu
from pymlir.ir import Operation, Value, before, insert
from pymlir.ir.equivalence import structure
from pymlir.ods import is_effect_free
from pymlir.transforms.core.outlining import used_by


class _Context:
    """All that an analysis can learn of a kernel's operands: how they derive from arguments."""

    def __init__(self, kernel: gpu.Launch) -> None:
        self._ops: dict[Operation, None] = {}
        self._arguments: dict[Value, Hashable] = {}
        for each in used_by([kernel]):
            self._add(each)
        self.values = [*self._arguments, *[each for op in self._ops for each in op.results]]
        # A failure must still point at its own line.
        places = [each.site for each in kernel.walk(cf.Assert)]
        shape = structure([*self._ops, kernel], list(self._arguments))
        self.key = shape, *self._arguments.values(), *places

    def _add(self, value: Value) -> None:
        """Any other value, such as a loop's counter, is in the key as itself."""
        op = value.op
        if function := function_of(value):
            self._arguments[value] = frozenset(function.argument_attributes[value.number].items())
        elif op and op not in self._ops and not op.regions:
            if is_effect_free(op) or is_allocation(value):
                for each in op.operands:
                    self._add(each)
                self._ops[op] = None


class Repeats:
    def __init__(self, lower: Callable[[gpu.Launch], None]) -> None:
        self._lower = lower
        self._firsts: dict[Hashable, tuple[gpu.Launch, list[Value]]] = {}

    def lower(self, kernel: gpu.Launch) -> None:
        context = _Context(kernel)
        if context.key not in self._firsts:
            known = {*context.values, *used_by([kernel])}
            self._lower(kernel)
            if all(each in known or each.is_constant for each in used_by([kernel])):
                self._firsts[context.key] = kernel, context.values
            return
        first, values = self._firsts[context.key]
        mapping = dict(zip(values, context.values, strict=True))
        with before(kernel):
            for each in used_by([first]):
                if each.op and each.is_constant:
                    insert(each.op.clone(mapping))
            insert(first.clone(mapping)).site = kernel.site
        kernel.erase()
