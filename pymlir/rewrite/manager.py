"""Running passes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeAlias

from pymlir.ir import MLIRError, Operation, detached, verify
from pymlir.ir.listener import listening
from pymlir.ir.traits import IsolatedFromAbove
from pymlir.rewrite.passes import Pass, find_pass
from pymlir.rewrite.pipeline import Nested, Step, parse_pipeline

Runnable: TypeAlias = "Step | str | type[Pass] | Sequence[Runnable]"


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
    for step in _flattened(steps):
        is_root = isinstance(step, Nested) and step.anchor in (root.name, "any")
        _run(root, step.steps if isinstance(step, Nested) and is_root else [step], verify_each)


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
        _run(self._root, [step], verify_each=False)
        return step

    def run_if(self, prefix: str | tuple[str, ...], name: str, **settings: Any) -> None:
        if self.has(*[prefix] if isinstance(prefix, str) else prefix):
            self.run(name, **settings)


def _inside(op: Operation, anchor: str) -> list[Operation]:
    ops = [each for region in op.regions for block in region.blocks for each in block]
    return [o for o in ops if o.name == anchor or (anchor == "any" and o.has(IsolatedFromAbove))]


def _run(op: Operation, steps: Sequence[Step], verify_each: bool) -> None:
    for step in steps:
        if isinstance(step, Nested):
            for inner in _inside(op, step.anchor):
                _run(inner, step.steps, verify_each)
        elif step.anchor in (None, op.name):
            _run_pass(op, step, verify_each)
        else:
            _run(op, [Nested(step.anchor or "", [step])], verify_each)


def _run_pass(op: Operation, current: Pass, verify_each: bool) -> None:
    instruments = _instruments.get()
    for instrument in instruments:
        instrument.before_pass(current, op)
    try:
        _transform(op, current)
        for instrument in reversed(instruments):
            instrument.after_pass(current, op)
        if verify_each:
            _check(op, current)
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


def _check(op: Operation, current: Pass) -> None:
    try:
        verify(op)
    except MLIRError as error:
        raise error.note(f"the IR became invalid in pass '{current.name}'") from error.__cause__
