"""Dialects by name, loaded on first use."""

from __future__ import annotations

import keyword
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from importlib import import_module
from importlib.util import find_spec
from threading import RLock
from typing import Any

from pymlir.ir.attribute import Attribute, Type
from pymlir.ir.diagnostics import MLIRError, did_you_mean
from pymlir.ir.operation import Operation, UnregisteredOp
from pymlir.ir.value import Value

_BUNDLED = "pymlir.dialects"
_defined: dict[str, Dialect] = {}


class _OpTable(Mapping[str, type[Operation]]):
    """Op classes by name. Long tables defer their rows, since a program uses few of them."""

    def __init__(self) -> None:
        self._entries: dict[str, Any] = {}
        self._lock = RLock()

    def defer(self, names: Iterable[str], declare: Callable[[], None]) -> None:
        self._entries |= dict.fromkeys(names, declare)

    def __setitem__(self, name: str, kind: type[Operation]) -> None:
        self._entries[name] = kind

    def __getitem__(self, name: str) -> type[Operation]:
        with self._lock:
            if not isinstance(self._entries[name], type):
                self._entries[name]()
        kind: type[Operation] = self._entries[name]
        return kind

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)


class Dialect:
    """A namespace of ops, types and attributes. Those declared after it, under its name, join it.

    `constant` builds the op for an attribute that a fold gave, or gives None if it cannot.
    With `is_lane_wise`, work-items that give an op equal operands get equal results, unless the
    op says otherwise.
    """

    def __init__(
        self,
        name: str,
        summary: str = "",
        *,
        constant: Callable[[Attribute, Type], Value | None] | None = None,
        allows_unknown_ops: bool = False,
        allows_unknown_attributes: bool = False,
        is_lane_wise: bool = False,
    ) -> None:
        self.name = name
        self.summary = summary
        self.constant = constant
        self.allows_unknown_ops = allows_unknown_ops
        self.allows_unknown_attributes = allows_unknown_attributes
        self.is_lane_wise = is_lane_wise
        self.module: str = sys._getframe(1).f_globals.get("__name__", "")
        if not is_bundled(self.module) and bundled_dialect_module(name):
            raise ValueError(f"pymlir already has a dialect '{name}'; choose another name")
        self.ops = _OpTable()
        self.types: dict[str, Any] = {}
        self.attributes: dict[str, Any] = {}
        _defined[name] = self

    def __repr__(self) -> str:
        return f"Dialect({self.name!r})"


def is_bundled(module: str) -> bool:
    return module.startswith("pymlir.")


def bundled_dialect_module(name: str) -> str | None:
    module = f"{_BUNDLED}.{name}{'_' if keyword.iskeyword(name) else ''}"
    return module if name.isidentifier() and name[0] != "_" and find_spec(module) else None


def check_op_name(name: str) -> None:
    """Refuse a name that a known dialect lacks, which can only be a slip."""
    dialect = find_dialect(name.partition(".")[0]) if "." in name else None
    if dialect is not None and name not in dialect.ops and not dialect.allows_unknown_ops:
        raise ValueError(f"there is no op '{name}'{did_you_mean(name, dialect.ops)}")


def declaring_dialect(full_name: str) -> Dialect:
    """The dialect that a class declared as `full_name` joins."""
    name, dot, _ = full_name.partition(".")
    if not dot or name not in _defined:
        raise TypeError(f"'{full_name}' needs a dialect: create Dialect({name!r}) first")
    return _defined[name]


def defining_modules(text: str) -> list[str]:
    """The modules that define the dialects which `text` may use, the bundled ones aside."""
    found = {each.module for name, each in list(_defined.items()) if name in text}
    return sorted(each for each in found if each and not each.startswith(("pymlir.", "__main__")))


def load_entry_point(group: str, name: str) -> None:
    """Import what an installed package offers under `name`, if one does."""
    from importlib.metadata import entry_points

    for entry in entry_points(group=group, name=name):
        entry.load()


def find_dialect(name: str) -> Dialect | None:
    """The dialect of this name: already defined, bundled, or from an entry point."""
    # Importing even a defined one makes a second thread wait until it is whole.
    if module := bundled_dialect_module(name):
        import_module(module)
    elif name not in _defined:
        load_entry_point(_BUNDLED, name)
    return _defined.get(name)


def bundled_dialect_names() -> list[str]:
    from pkgutil import iter_modules

    modules = iter_modules(import_module(_BUNDLED).__path__)
    return sorted(each.name.rstrip("_") for each in modules if not each.name.startswith("_"))


def missing_dialect(name: str, subject: str, advice: str) -> str:
    """The message for `subject`, of a dialect that was not found: a real one, or perhaps a slip."""
    from pymlir.ir.unsupported import DIALECTS, why_unsupported

    if reason := why_unsupported(name, DIALECTS):
        return f"{subject} is of the unsupported dialect '{name}': {reason}; {advice}"
    hint = did_you_mean(name, bundled_dialect_names()) or f"; {advice}"
    return f"{subject} is of the unregistered dialect '{name}'{hint}"


def op_class(name: str) -> type[Operation]:
    """The class of a registered op, for layers that cannot import its dialect."""
    dialect = find_dialect(name.partition(".")[0])
    if dialect is None:
        raise KeyError(name)
    return dialect.ops[name]


class Context:
    """How text is read.

    It says whether unknown dialects pass, whether values keep their names when printed again, and
    which `dialects` take precedence over others of the same name.
    """

    def __init__(
        self,
        *,
        allow_unregistered: bool = False,
        keep_names: bool = False,
        dialects: Iterable[Dialect] = (),
    ) -> None:
        self.allow_unregistered = allow_unregistered
        self.keep_names = keep_names
        self._dialects: dict[str, Dialect | None] = {each.name: each for each in dialects}

    def dialect(self, name: str) -> Dialect | None:
        if name not in self._dialects:
            self._dialects[name] = find_dialect(name)
        return self._dialects[name] or _defined.get(name)

    def _check_unregistered(self, subject: str, dialect: str) -> None:
        """Refuse something of an unknown dialect, unless those are allowed."""
        if not self.allow_unregistered:
            advice = "if this is intended, pass --allow-unregistered-dialect"
            raise MLIRError(missing_dialect(dialect, subject, advice))

    def _op_class(self, name: str, generic: bool = True) -> type[Operation]:
        """The class for an op that is being read, in the generic form or in its own."""
        dialect_name = name.partition(".")[0]
        dialect = self.dialect(dialect_name)
        if dialect is not None and name in dialect.ops:
            return dialect.ops[name]
        if dialect is None and not generic:
            advice = "only its generic form can be read (mlir-opt --mlir-print-op-generic)"
            raise MLIRError(missing_dialect(dialect_name, f"op '{name}'", advice))
        if dialect is None:
            self._check_unregistered(f"op '{name}'", dialect_name)
        elif not (generic and dialect.allows_unknown_ops):
            raise MLIRError(f"op '{name}' is unknown{did_you_mean(name, dialect.ops)}")
        return UnregisteredOp
