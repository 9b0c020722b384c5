"""Declaring passes, and finding them by name."""

from __future__ import annotations

from collections.abc import Iterator
from importlib import import_module
from typing import TYPE_CHECKING, Any, ClassVar, dataclass_transform

from pymlir.ir import MLIRError, Operation
from pymlir.ir.diagnostics import did_you_mean
from pymlir.ir.registry import is_bundled, load_entry_point

_defined: dict[str, type[Pass]] = {}


class Option:
    """One setting of a pass."""

    def __init__(self, default: Any, help: str = "", name: str = "") -> None:
        self.default = default
        self.help = help
        self.name = name


def option(*, default: Any, help: str = "", name: str = "") -> Any:
    """Describe a field of a pass. A pipeline calls it `name`, or as Python does with dashes."""
    return Option(default, help, name)


@dataclass_transform(kw_only_default=True, eq_default=False, field_specifiers=(option,))
class _Configured:
    pass


class Pass(_Configured):
    """The base of passes: `class Name(Pass, name="its-name")`.

    Its annotated fields are its options; each is a bool, int, float, str or tuple of one of those,
    and has a default. With an `anchor`, the pass runs on the ops of that name inside the root.

    `thread_safe=True`, beside the name, lets it run on several ops at once. It promises that `run`
    stores nothing on `self`, changes only the root's regions, and reads no other op's.
    """

    name: ClassVar[str] = ""
    anchor: ClassVar[str | None] = None
    thread_safe: ClassVar[bool] = False
    options: ClassVar[dict[str, Option]] = {}

    def __init_subclass__(cls, name: str = "", thread_safe: bool = False) -> None:
        cls.thread_safe = thread_safe
        cls.options = dict(cls.options)
        for field, annotation in cls.__annotations__.items():
            if "ClassVar" in str(annotation):
                continue
            if field not in cls.__dict__:
                raise TypeError(f"option '{field}' of {cls.__name__} needs a default")
            given = cls.__dict__[field]
            cls.options[field] = made = given if isinstance(given, Option) else Option(given)
            made.name = made.name or field.replace("_", "-")
            setattr(cls, field, made.default)
        cls.name = name or cls.__name__
        cls.anchor = getattr(cls.anchor, "name", cls.anchor)
        if not isinstance(cls.anchor, str | None):
            raise TypeError(f"the anchor of {cls.__name__} must be an op's class or name")
        if name and not is_bundled(cls.__module__) and name in dict(_index()):
            raise ValueError(f"pymlir already has a pass '{name}'; choose another name")
        if name:
            _defined[name] = cls

    if not TYPE_CHECKING:

        def __init__(self, **settings):
            if unknown := settings.keys() - self.options.keys():
                raise TypeError(f"{type(self).__name__} has no option '{min(unknown)}'")
            self.__dict__.update(settings)

    def run(self, root: Operation) -> None:
        """Change `root` and what is inside it; raise `MLIRError` if that cannot be done."""
        raise NotImplementedError(f"{type(self).__name__} needs the method run(self, root)")


def find_pass(name: str) -> type[Pass]:
    """The pass of this name: already defined, bundled, or from an entry point."""
    if name not in _defined:
        for module in (module for listed, module in _index() if listed == name):
            import_module(module)
            break
    if name not in _defined:
        load_entry_point("pymlir.passes", name)
    if name not in _defined:
        from pymlir.ir.unsupported import PASSES, why_unsupported

        users = [each for each, kind in _defined.items() if not is_bundled(kind.__module__)]
        if (reason := why_unsupported(name, PASSES)) and not did_you_mean(name, users):
            raise MLIRError(f"pass '{name}' is unsupported: {reason}")
        known = [*_defined, *dict(_index())]
        raise MLIRError(f"unknown pass '{name}'{did_you_mean(name, set(known) - {name})}")
    return _defined[name]


def _index() -> Iterator[tuple[str, str]]:
    """Each bundled pass's name and module, from the `PASSES` of the packages that hold them."""
    subjects = [f"transforms.{each}" for each in import_module("pymlir.transforms").SUBJECTS]
    for package in [f"pymlir.{each}" for each in (*subjects, "conversion", "codegen", "driver")]:
        for name, module in import_module(package).PASSES.items():
            yield name, f"{package}.{module}"


def all_passes() -> list[type[Pass]]:
    """Every pass, by name. This imports them all."""
    from importlib.metadata import entry_points

    for _, module in _index():
        import_module(module)
    for entry in entry_points(group="pymlir.passes"):
        entry.load()
    return [_defined[name] for name in sorted(_defined)]
