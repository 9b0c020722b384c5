"""Removes the casts that partial conversions leave, where they cancel."""

from __future__ import annotations

from pymlir.dialects.builtin import UnrealizedConversionCast
from pymlir.ir import Operation
from pymlir.rewrite import Pass

__all__ = ["ReconcileUnrealizedCasts"]


def _source_cast(cast: UnrealizedConversionCast) -> UnrealizedConversionCast | None:
    """The cast whose results are exactly this one's inputs."""
    source = cast.inputs[0].op if cast.inputs else None
    if isinstance(source, UnrealizedConversionCast) and source.results == cast.inputs:
        return source
    return None


class ReconcileUnrealizedCasts(Pass, name="reconcile-unrealized-casts", thread_safe=True):
    """Remove chains of `unrealized_conversion_cast` that end in their first types, or unused."""

    def run(self, root: Operation) -> None:
        casts = list(root.walk(UnrealizedConversionCast))
        for cast in casts:
            source: UnrealizedConversionCast | None = cast
            seen = set()
            while source is not None and source not in seen:
                if source.operand_types == cast.result_types and source.inputs != cast.results:
                    for old, new in zip(cast.results, source.inputs, strict=True):
                        old.replace_all_uses_with(new)
                    break
                seen.add(source)
                source = _source_cast(source)
        while casts:
            cast = casts.pop()
            if not cast.is_erased and cast.is_unused:
                casts += [v.op for v in cast.inputs if isinstance(v.op, UnrealizedConversionCast)]
                cast.erase()
