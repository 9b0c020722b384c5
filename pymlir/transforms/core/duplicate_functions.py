"""Merges functions that differ only in name."""

from __future__ import annotations

from collections.abc import Hashable

from pymlir.analysis.calls import CallGraph
from pymlir.dialects import func
from pymlir.ir import Operation
from pymlir.rewrite import Pass
from pymlir.transforms.core.cse import contents

__all__ = ["DuplicateFunctionElimination"]


class DuplicateFunctionElimination(Pass, name="duplicate-function-elimination"):
    """Call the first of the functions that are alike, and erase the private ones left unused."""

    def run(self, root: Operation) -> None:
        graph = CallGraph(root)
        firsts: dict[Hashable, func.Func] = {}
        twins: dict[object, func.Func] = {}
        for function in root.walk(func.Func):
            if not function.is_external and function is not root:
                kept = [each for each in function.attributes.items() if each[0][:4] != "sym_"]
                key = function.block, frozenset(kept), contents(function)
                twins[function] = firsts.setdefault(key, function)
        for call in root.walk(func.Call):
            if twin := twins.get(graph.callee(call)):
                call.callee = twin.sym_name
        CallGraph(root).erase_unused()
