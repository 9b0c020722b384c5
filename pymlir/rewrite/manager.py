"""Running passes."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any, TypeAlias

from pymlir.ir import MLIRError, Operation, Symbols, detached, verify
from pymlir.ir.listener import listening
from pymlir.ir.traits import IsolatedFromAbove
from pymlir.ir.verifier import Verifier, forget_verified
from pymlir.rewrite.passes import Pass, find_pass
from pymlir.rewrite.patterns import current_tracer
from pymlir.rewrite.pipeline import Nested, Step, parse_pipeline
from pymlir.rewrite.threads import for_each, python_threads

Runnable: TypeAlias = "Step | str | type[Pass] | Sequence[Runnable]"
Check: TypeAlias = Callable[[Operation], None]


class Instrument:
    """Watches each pass run, including those that other passes run."""

    def before_pass(self, current: Pass, op: Operation) -> None:
        """`current` is about to run on `op`."""

    def after_pass(self, current: Pass, op: Operation) -> None:
        """`current` has run on `op`, which is not yet verified."""

    def after_failure(self, current: Pass, op: Operation) -> None:
        """`current` has raised an error, or has left `op` invalid."""


_instruments: ContextVar[tuple[Instrument, ...]] = ContextVar("instruments", default=())


@contextmanager
def instrumented(*instruments: Instrument) -> Iterator[None]:
    """Let `instruments` watch the passes that run within the block."""
    token = _instruments.set((*_instruments.get(), *instruments))
    try:
        yield
    finally:
        _instruments.reset(token)


def is_instrumented() -> bool:
    return bool(_instruments.get())


def run_passes(root: Operation, *steps: Runnable, verify_each: bool = True) -> None:
    """Run passes, or pipelines given as text, on `root`. The IR is verified after each pass."""
    check = verify if verify_each else None
    for step in _flattened(steps):
        is_root = isinstance(step, Nested) and step.anchor in (root.name, "any")
        _run(root, step.steps if isinstance(step, Nested) and is_root else [step], check)


def _flattened(given: Runnable) -> list[Step]:
    if isinstance(given, str):
        return parse_pipeline(given)
    if isinstance(given, type) and issubclass(given, Pass):
        return [given()]
    if isinstance(given, Nested):
        return [Nested(getattr(given.anchor, "name", given.anchor), _flattened(given.steps))]
    if isinstance(given, Pass):
        return [given]
    if isinstance(given, list | tuple):
        return [step for each in given for step in _flattened(each)]
    raise TypeError(f"expected a pass, its class or name, or a list of those, not {given!r}")


_last_run = object()
"""New after each pass, whoever ran it."""


class Steps:
    """Runs a compiler's passes on `root` by name, leaving out those with nothing to work on."""

    def __init__(self, root: Operation) -> None:
        self._root = root
        self._names: set[str] = set()
        self._seen_after: object = None

    def has(self, *prefixes: str) -> bool:
        """Whether the name of some op starts with one of these."""
        if self._seen_after is not _last_run:
            self._names, self._seen_after = {op.name for op in self._root.walk()}, _last_run
        return any(name.startswith(prefixes) for name in self._names)

    def run(self, step: str | Pass, **settings: Any) -> Any:
        """Gives the pass, which may have recorded what it did."""
        step = find_pass(step)(**settings) if isinstance(step, str) else step
        _run(self._root, [step], check=None)
        return step

    def run_if(self, prefix: str | tuple[str, ...], name: str, **settings: Any) -> None:
        if self.has(*[prefix] if isinstance(prefix, str) else prefix):
            self.run(name, **settings)


def _inside(op: Operation, anchor: str) -> list[Operation]:
    ops = [each for region in op.regions for block in region.blocks for each in block]
    return [o for o in ops if o.name == anchor or (anchor == "any" and o.has(IsolatedFromAbove))]


def _run(op: Operation, steps: Sequence[Step], check: Check | None) -> None:
    forget_verified(op)
    for step in steps:
        if isinstance(step, Nested):
            _run_inside(op, step, check)
        elif step.anchor in (None, op.name):
            _run_pass(op, step, check)
        else:
            _run_inside(op, Nested(step.anchor or "", [step]), check)


def _is_thread_safe(step: Step) -> bool:
    return all(map(_is_thread_safe, step.steps)) if isinstance(step, Nested) else step.thread_safe


def _shares_no_values(op: Operation) -> bool:
    """Whether work within `op` leaves the use lists of all other values alone."""
    return op.has(IsolatedFromAbove) and not op.operands and not op.results


def _run_inside(outer: Operation, nested: Nested, check: Check | None) -> None:
    ops, around, threads = _inside(outer, nested.anchor), Symbols(), 1
    if len(ops) > 1 and _is_thread_safe(nested):
        # Else the check of each function with a call would list its module's symbols anew.
        around.table(outer)
        is_watched = _instruments.get() or current_tracer()
        if not is_watched and all(map(_shares_no_values, ops)):
            threads = min(python_threads(), len(ops))

    def worker() -> Callable[[Operation], None]:
        return partial(_run, steps=nested.steps, check=check and Verifier(around).verify)

    for_each(ops, worker, threads)


def _run_pass(op: Operation, current: Pass, check: Check | None) -> None:
    instruments = _instruments.get()
    for instrument in instruments:
        instrument.before_pass(current, op)
    try:
        _transform(op, current)
        for instrument in reversed(instruments):
            instrument.after_pass(current, op)
        if check is not None:
            _check(op, current, check)
    except MLIRError:
        for instrument in reversed(instruments):
            instrument.after_failure(current, op)
        raise


def _transform(op: Operation, current: Pass) -> None:
    global _last_run
    try:
        with listening(None), detached(op.site):
            current.run(op)
    except MLIRError as error:
        raise error.at(op.site) from error.__cause__
    except Exception as error:
        error.add_note(f"note: in pass '{current.name}'")
        raise
    _last_run = object()


def _check(op: Operation, current: Pass, check: Check) -> None:
    try:
        check(op)
    except MLIRError as error:
        raise error.note(f"the IR became invalid in pass '{current.name}'") from error.__cause__
