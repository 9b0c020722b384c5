"""Whole artifacts on disk, so that a program which was compiled before is not even parsed."""

from __future__ import annotations

import io
import os
import pickle
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

from pymlir import _cache
from pymlir.codegen import toolchain
from pymlir.driver.artifact import Artifact
from pymlir.ir import Operation, Source
from pymlir.ir.diagnostics import Diagnostic, handle_diagnostics, report
from pymlir.ir.equivalence import structure
from pymlir.ir.registry import is_bundled
from pymlir.rewrite.manager import is_instrumented

_KIND = "programs"
_MOST_BYTES = 32 << 20
"""A larger program is mostly weights, of which the disk is not to hold a second copy."""


class _Unfit(Exception):
    """For the cache."""


_UNSTORABLE = _Unfit, pickle.PicklingError, RecursionError


class _Bounded(io.BytesIO):
    def write(self, data: Any) -> int:
        if self.tell() + len(data) > _MOST_BYTES:
            raise _Unfit
        return super().write(data)


class _Writer(pickle.Pickler):
    def __init__(self, file: io.BytesIO, outside: Sequence[object]) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self._numbers = {id(each): number for number, each in enumerate(outside)}

    def persistent_id(self, value: object) -> int | None:
        return self._numbers.get(id(value))

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, memoryview):
            return bytes, (value.tobytes(),)
        home = (value if isinstance(value, type) else type(value)).__module__
        if not is_bundled(home) and home not in ("builtins", "pymlir"):
            raise _Unfit
        return NotImplemented


def _pickled(value: object, outside: Sequence[object] = ()) -> bytes:
    _Writer(file := _Bounded(), outside).dump(value)
    return file.getvalue()


@cache
def _own_files() -> list[tuple[str, int, int]]:
    """Each with its size and time, by which Python too tells that a module has changed."""
    found = []
    for folder, inner, names in os.walk(os.path.dirname(_cache.__file__)):
        inner[:] = [each for each in inner if each != "__pycache__"]
        for path in [os.path.join(folder, name) for name in names]:
            found.append((path, (status := os.stat(path)).st_size, status.st_mtime_ns))
    return sorted(found)


def _described(program: Source | Operation) -> tuple[object, list[Source]]:
    """All that there is to know of it, and the texts that its sites point into."""
    if isinstance(program, Source):
        return None, [program]
    sites = [op.site for op in program.walk()]
    sources = dict.fromkeys([each[0] for each in sites if isinstance(each, tuple)])
    return (structure([program]), sites), list(sources)


class Entry:
    """The place of one compilation. `settings` must show, in its repr, all else that matters.

    The artifact may refer to the objects `outside`, which are not stored. Nothing is kept of
    programs with a plug-in's ops or types, whose code may change, or while passes are watched.
    """

    def __init__(
        self, program: Source | Operation, settings: object, outside: Sequence[object]
    ) -> None:
        description, sources = _described(program)
        self._outside, self._diagnostics = [*sources, *outside], list[Diagnostic]()
        self._key: bytes | None = None
        if not is_instrumented() and sum(len(each.text) for each in sources) < _MOST_BYTES:
            texts = [(each.name, each.first_line, each.text) for each in sources]
            facts = ascii((settings, toolchain.versions(), _own_files()))
            try:
                self._key = _pickled((facts, texts, description), sources)
            except _UNSTORABLE:
                return

    def forgo(self) -> None:
        """Neither read nor write, since the artifact depends on more than the key holds."""
        self._key = None

    def read(self) -> Artifact | None:
        """The artifact that was written here. Its warnings are given again."""
        data = self._key and _cache.read(_KIND, self._key)
        if not data:
            return None
        reader = type("Reader", (pickle.Unpickler,), {"persistent_load": self._outside.__getitem__})
        found: tuple[Artifact, list[Diagnostic]] = reader(io.BytesIO(data)).load()
        artifact, diagnostics = found
        for each in diagnostics:
            report(each)
        return artifact

    @contextmanager
    def compiling(self, module: Operation) -> Iterator[None]:
        """Takes note of what the compilation of this module reports."""
        if not all(is_bundled(type(op).__module__) for op in module.walk()):
            self.forgo()
        try:
            with handle_diagnostics(self._diagnostics.append):
                yield
        finally:
            for each in self._diagnostics:
                report(each)

    def write(self, artifact: Artifact) -> None:
        try:
            if self._key is not None:
                _cache.write(
                    _KIND, self._key, _pickled((artifact, self._diagnostics), self._outside)
                )
        except _UNSTORABLE:
            return
