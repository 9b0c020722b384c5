"""Patterns: functions from an op to its replacement, indexed by the class of op that they take."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any, TypeAlias, get_args, overload

from pymlir.ir import MLIRError, Operation, Value
from pymlir.ir.diagnostics import Diagnostic

Rewritten: TypeAlias = Value | Operation | Sequence[Any] | bool | None
"""What a pattern gives.

A value, a list of values, or an op (for its results) replaces the root, which is then erased; an
empty list erases a root without results. True says that the pattern changed the IR by itself.
None or False says that it did not match, and changed nothing.
"""

_REPLACEMENTS = Value, list, tuple

Tracer = Callable[[str, Operation], None]
_tracer: ContextVar[Tracer | None] = ContextVar("tracer", default=None)


class Pattern:
    """A rewrite of the ops that are instances of `roots`. Higher benefits are tried first."""

    def __init__(
        self,
        function: Callable[..., Rewritten],
        roots: Iterable[type] | None = None,
        benefit: int = 1,
        converts: bool = False,
    ) -> None:
        self.function = function
        self.name = function.__name__
        self.roots = annotated_roots(function) if roots is None else tuple(roots)
        self.benefit = benefit
        self.converts = converts
        """Whether the function also takes a `Converted`."""

    def __call__(self, *arguments: Any) -> Rewritten:
        return self.function(*arguments)

    def __repr__(self) -> str:
        return f"<pattern {self.name}>"


def annotated_roots(function: Callable[..., Any]) -> tuple[type, ...]:
    """The classes in the annotation of the first parameter."""
    first = function.__code__.co_varnames[hasattr(function, "__self__")]
    annotation = function.__annotations__.get(first)
    if isinstance(annotation, str):
        annotation = eval(annotation, function.__globals__)
    roots = get_args(annotation) or (annotation,)
    if not all(isinstance(root, type) for root in roots):
        raise TypeError(f"annotate the first parameter of {function.__name__} with a class")
    return roots


class _Decorator:
    def __init__(self, converts: bool, then: Callable[[Pattern], None] | None = None) -> None:
        self.converts = converts
        self.then = then

    @overload
    def __call__(self, function: Callable[..., Rewritten], /) -> Pattern: ...
    @overload
    def __call__(
        self, /, *, benefit: int = 1, roots: Iterable[type] | None = None
    ) -> Callable[[Callable[..., Rewritten]], Pattern]: ...
    def __call__(
        self, function: Any = None, /, *, benefit: int = 1, roots: Iterable[type] | None = None
    ) -> Any:
        def make(function: Callable[..., Rewritten]) -> Pattern:
            made = Pattern(function, roots, benefit, self.converts)
            if self.then is not None:
                self.then(made)
            return made

        return make if function is None else make(function)


_canonical: list[Pattern] = []

pattern = _Decorator(converts=False)
"""Make a pattern of `f(op)`. The annotation of `op` (a class, or a union) says what it matches."""
lowering = _Decorator(converts=True)
"""Make a conversion pattern of `f(op, new)`, where `new` is a `Converted`."""
canonical = _Decorator(converts=False, then=_canonical.append)
"""Make a pattern, and add it to those that `canonicalize` applies."""


class PatternIndex(dict[type[Operation], list[Pattern]]):
    """The patterns for each op class, best first."""

    def __init__(self, patterns: Iterable[Pattern]) -> None:
        # The canonical list is kept, not copied: it grows as rewrites load more dialects.
        self.patterns = patterns if patterns is _canonical else list(patterns)
        for each in () if patterns is _canonical else self.patterns:
            if not isinstance(each, Pattern):
                raise TypeError(f"{each!r} is not a pattern: it needs @pattern or @lowering")

    def __missing__(self, kind: Any) -> list[Pattern]:
        if self.patterns is _canonical:
            found = self[kind] = list(_canonical_for(kind, len(_canonical)))
        else:
            found = self[kind] = _best_first(kind, self.patterns)
        return found


def _best_first(kind: type, patterns: Iterable[Pattern]) -> list[Pattern]:
    found = [each for each in patterns if issubclass(kind, each.roots)]
    return sorted(found, key=lambda each: -each.benefit)


@cache
def _canonical_for(kind: type, count: int) -> list[Pattern]:
    return _best_first(kind, _canonical[:count])


def canonical_patterns() -> Sequence[Pattern]:
    """Those of the dialects loaded so far."""
    return _canonical


def replacement_values(outcome: Rewritten) -> Sequence[Any]:
    """What a pattern gave, as one entry for each result."""
    if isinstance(outcome, Operation):
        return outcome.results
    if isinstance(outcome, Value):
        return (outcome,)
    if isinstance(outcome, Sequence) and all(isinstance(v, _REPLACEMENTS) for v in outcome):
        return outcome
    raise TypeError(f"a pattern gives values, an op, True or None, not {outcome!r}")


def blame(error: Exception, name: str, op: Operation) -> None:
    """Tell where an exception from the pattern `name` arose. Its traceback stays as it is."""
    if isinstance(error, MLIRError):
        error.at(op.site)
    else:
        error.add_note(Diagnostic("note", f"in '{name}', on this '{op.name}'", op.site).render())


@contextmanager
def trace_rewrites(tracer: Tracer) -> Iterator[None]:
    """Call `tracer` with the pattern's name (or "fold") and the root op, after each rewrite."""
    token = _tracer.set(tracer)
    try:
        yield
    finally:
        _tracer.reset(token)


def current_tracer() -> Tracer | None:
    return _tracer.get()
