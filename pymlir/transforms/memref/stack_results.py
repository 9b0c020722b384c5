"""Refusing functions that return their own stack."""

from __future__ import annotations

from pymlir.analysis.memory import Aliases, is_memref
from pymlir.dialects import func, memref
from pymlir.ir import Operation
from pymlir.rewrite import Pass

__all__ = ["RefuseStackResults"]


class RefuseStackResults(Pass, name="refuse-stack-results"):
    """Fail if a function may return the memory of its own `memref.alloca`."""

    def run(self, root: Operation) -> None:
        for function in root.walk(func.Func):
            ends = [op for op in function.walk(func.Return) if any(map(is_memref, op.operands))]
            if not ends:
                continue
            aliases = Aliases(function)
            for end in ends:
                origins = [origin for each in end.operands for origin in aliases[each]]
                for origin in [each for each in origins if isinstance(each, memref.Alloca)]:
                    error = end.error("returns memory on the stack, which ends with the call")
                    raise error.note("it is allocated here; use memref.alloc", origin.site)
