"""Reorders, or drops, the arguments and results of a function and of its calls."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeVar

from pymlir.dialects import func
from pymlir.dialects.scf.canonical.passed_values import keep_results
from pymlir.ir import before

T = TypeVar("T")


def _kept(entries: Sequence[T] | None, positions: Sequence[int]) -> list[T]:
    return [entries[n] for n in positions] if entries else []


def keep_signature(
    function: func.Func, calls: Sequence[func.Call], inputs: Sequence[int], outputs: Sequence[int]
) -> None:
    """Leave just these arguments and results, in this order. The others must be unused."""
    for op in [function, *calls]:
        op.arg_attrs = _kept(op.arg_attrs, inputs) or None  # type: ignore[attr-defined]
        op.res_attrs = _kept(op.res_attrs, outputs) or None  # type: ignore[attr-defined]
    for block in function.body.blocks:
        if isinstance(last := block.terminator, func.Return):
            last.values = _kept(last.values, outputs)
    for call in calls:
        call.arguments = _kept(call.arguments, inputs)
        with before(call):
            keep_results(call, outputs)
    for entry in function.body.blocks[:1]:
        dropped = set(range(len(entry.arguments)))
        if list(inputs) == sorted(inputs):
            dropped -= set(inputs)
        else:
            for old in _kept(entry.arguments, inputs):
                old.replace_all_uses_with(entry.add_argument(old.type, site=old.site))
        entry.erase_arguments(dropped)
    types = _kept(function.input_types, inputs), _kept(function.output_types, outputs)
    function.set_signature(*types)
