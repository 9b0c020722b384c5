"""tensor-inline-calls: fusion and in-place updates see through the functions of a framework."""

from __future__ import annotations

from typing import Any

from pymlir.analysis.calls import CallGraph
from pymlir.dialects.linalg.base import is_tensor
from pymlir.ir import Operation
from pymlir.rewrite import Pass
from pymlir.transforms.core.inlining import inline_calls, is_straight

__all__ = ["TensorInlineCalls"]

_MAX_COPIES = 200_000


class TensorInlineCalls(Pass, name="tensor-inline-calls"):
    """Inline the calls that take or give tensors, and erase the private functions left unused."""

    def run(self, root: Operation) -> None:
        allowance = _MAX_COPIES

        def wanted(call: Any, callee: Any, can: bool) -> bool:
            nonlocal allowance
            if not can or "no_inline" in {**call.attributes, **callee.attributes}:
                return False
            if allowance <= 0 or not is_straight(callee.regions[0]):
                return False
            if not any(map(is_tensor, (*call.operands, *call.results))):
                return False
            allowance -= len(list(callee.walk()))
            return True

        if inline_calls(root.walk(), wanted=wanted):
            CallGraph(root).erase_unused()
