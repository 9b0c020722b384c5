"""Inlining."""

from __future__ import annotations

from typing import Any

from pymlir.analysis.calls import CallGraph
from pymlir.ir import Operation
from pymlir.ir.diagnostics import emit
from pymlir.ir.symbols import nearest_symbol_table
from pymlir.ods import SymbolTable
from pymlir.ods.interfaces import InliningCasts, InliningLimit
from pymlir.rewrite import Pass, option, run_passes
from pymlir.rewrite.pipeline import Nested, parse_pipeline
from pymlir.transforms.core.inlining import inline_call, is_straight, takes_branches

__all__ = ["Inline"]

# Functions that each call the next twice would double the code at every level.
_MIN_COPIES = 250_000
_COPIES_PER_OP = 100


class Inline(Pass, name="inline"):
    """Replace calls by their callees' bodies, and erase the private functions left unused."""

    default_pipeline: str = option(
        default="canonicalize", help="what simplifies each function, before and after"
    )
    op_pipelines: str = option(default="", help="others for some ops, as func.func(cse),...")
    max_iterations: int = option(default=4, help="rounds of inlining into one function")
    inlining_threshold: int = option(
        default=-1, help="the largest callee, in percent of its caller's ops; -1 for no limit"
    )

    def run(self, root: Operation) -> None:
        if not root.has(SymbolTable):
            raise root.error("is not a symbol table, which inline needs")
        graph = CallGraph(root)
        limit = allowance = max(_MIN_COPIES, _COPIES_PER_OP * len(list(root.walk())))
        for function in graph.callees_first():
            self._simplify(function)
            for _ in range(self.max_iterations):
                if not (copied := self._inline_calls(function, graph, allowance)):
                    break
                allowance -= copied
                self._simplify(function)
        if allowance <= 0:
            emit("warning", f"inline stopped after copying {limit} ops", root.site)
        graph.erase_unused()

    def _simplify(self, function: Operation) -> None:
        own = [each for each in parse_pipeline(self.op_pipelines) if isinstance(each, Nested)]
        if own := [each for each in own if each.anchor == function.name]:
            run_passes(function, *own[0].steps, verify_each=False)
        elif self.default_pipeline:
            run_passes(function, self.default_pipeline, verify_each=False)

    def _inline_calls(self, caller: Operation, graph: CallGraph, allowance: int) -> int:
        """Gives how many ops it copied."""
        ops, copied = list(caller.walk()), 0
        # Last first, so that splitting a block moves each op once.
        for call in reversed(ops):
            callee = graph.callee(call)
            if callee is None or callee is caller or callee.contains(call) or copied >= allowance:
                continue
            body = list(callee.walk())
            if 0 <= self.inlining_threshold < (len(body) - 1) * 100 // (len(ops) - 1):
                continue
            if all(graph.callee(op) is not callee for op in body) and _fits(call, callee, body):
                inline_call(call, callee)
                copied += len(body)
        return copied


def _fits(call: Any, callee: Any, ops: list[Operation]) -> bool:
    body = callee.regions[0]
    if call.is_terminator or "no_inline" in call.attributes or "no_inline" in callee.attributes:
        return False
    given = tuple([each.type for each in call.call_arguments]), call.result_types
    wanted = body.entry.argument_types, tuple(callee.output_types)
    can_cast = isinstance(call, InliningCasts) and [*map(len, given)] == [*map(len, wanted)]
    if given != wanted and not can_cast:
        return False
    if nearest_symbol_table(call) is not nearest_symbol_table(callee):
        return False
    if not is_straight(body) and not takes_branches(call.parent_region):
        return False
    return all(
        op.is_registered and (not isinstance(op, InliningLimit) or op.can_inline_at(call))
        for op in (call, *ops)
    )
