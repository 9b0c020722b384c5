"""The reference of the Python API, from its docstrings."""

from __future__ import annotations

import ast
import inspect
from collections.abc import Iterator
from functools import cache, cached_property
from importlib import import_module
from itertools import pairwise
from pathlib import Path
from types import ModuleType
from typing import Any

from pymlir.ir import Attribute, Type
from pymlir.ir.attribute import REQUIRED, Interned
from pymlir.ir.registry import bundled_dialect_module, bundled_dialect_names
from pymlir.ods import AttrKind, Op, TypeConstraint

PACKAGES = "ir syntax bytecode ods rewrite analysis chips testing opencl runtime".split()


def _statements(scope: list[ast.stmt]) -> Iterator[ast.stmt]:
    """Those that may declare a variable: also under `if TYPE_CHECKING`, and in a constructor."""
    for statement in scope:
        match statement:
            case ast.If(body=body) | ast.FunctionDef(name="__init__", body=body):
                yield from body
            case _:
                yield statement


@cache
def _assigned_docstrings(path: str) -> dict[str, str]:
    """The strings that follow assignments, by the names `variable` and `Class.variable`."""
    found = {}
    tree = ast.parse(Path(path).read_bytes())
    classes = [(f"{each.name}.", each.body) for each in tree.body if isinstance(each, ast.ClassDef)]
    for prefix, scope in [("", tree.body), *classes]:
        for pair in pairwise(_statements(scope)):
            match pair:
                case (
                    ast.Assign(targets=[ast.Name(name)])
                    | ast.AnnAssign(target=ast.Name(name) | ast.Attribute(ast.Name("self"), name)),
                    ast.Expr(ast.Constant(str(text))),
                ):
                    found[prefix + name] = text
    return found


def _prose(text: str | None) -> str:
    """Markdown on one line."""
    return " ".join((text or "").split())


def _call(name: str, function: Any) -> str:
    signature = inspect.signature(function)
    parameters = [
        each.replace(annotation=each.empty, default=_shown(each.default))
        for each in signature.parameters.values()
        if each.name not in ("self", "cls")
    ]
    returned = signature.return_annotation
    is_told = isinstance(returned, str) and returned not in ("None", "Any", "Self")
    return f"{name}{inspect.Signature(parameters)}" + (f" -> {returned}" if is_told else "")


class _Text(str):
    def __repr__(self) -> str:
        return self


def _shown(default: Any) -> Any:
    is_plain = default is None or isinstance(default, int | float | str | tuple)
    return default if is_plain or default is inspect.Parameter.empty else _Text("...")


def _constructor(name: str, kind: Any) -> str:
    if issubclass(kind, Interned) and kind.parameters:
        parameters = kind.parameters.items()
        listed = [key + "=..." * (each.default is not REQUIRED) for key, each in parameters]
        return f"{name}({', '.join(listed)})"
    if issubclass(kind, tuple):
        return f"{name}({', '.join(kind._fields)})"
    has_own = inspect.isfunction(kind.__init__) and kind.__init__ is not Op.__init__
    return _call(name, kind.__init__) if has_own else name


def _overrides(kind: type, name: str) -> bool:
    return any(hasattr(base, name) for base in kind.__bases__)


def _members(kind: type) -> Iterator[str]:
    assigned = _assigned_docstrings(inspect.getfile(kind))
    for key, text in assigned.items():
        owner, _, name = key.partition(".")
        if owner == kind.__name__ and not name.startswith("_"):
            yield f"- `{name}`: {_prose(text)}"
    undocumented = []
    for name, member in vars(kind).items():
        member = getattr(member, "__func__", member)
        is_property = isinstance(member, property | cached_property)
        if not name.startswith("_") and (is_property or inspect.isfunction(member)):
            shown = f"`{name if is_property else _call(name, member)}`"
            if member.__doc__:
                yield f"- {shown}: {_prose(member.__doc__)}"
            elif not _overrides(kind, name):
                undocumented.append(shown)
    yield from [f"- Also {', '.join(undocumented)}."] * bool(undocumented)


def _imported_by(package: ModuleType) -> list[str]:
    """The files from which a package takes its names."""
    body = ast.parse(inspect.getsource(package)).body
    names = [each.module for each in body if isinstance(each, ast.ImportFrom) and each.module]
    return [inspect.getfile(import_module(name)) for name in names if name.startswith("pymlir.")]


def _constant(package: ModuleType, name: str, value: Any) -> str:
    for home in _imported_by(package):
        if text := _assigned_docstrings(home).get(name):
            return _prose(text)
    if isinstance(value, TypeConstraint):
        return f"The type constraint: {value.description}."
    if isinstance(value, AttrKind):
        return f"The attribute kind: {value.description}."
    if isinstance(value, Attribute):
        return f"The {'type' if isinstance(value, Type) else 'attribute'} `{value}`."
    raise LookupError(f"{package.__name__}.{name} needs a docstring")


def _docstring(item: Any) -> str:
    if not item.__doc__:
        raise LookupError(f"{item.__module__}.{item.__qualname__} needs a docstring")
    return inspect.cleandoc(item.__doc__)


def _package_page(package: ModuleType) -> str:
    classes, functions, constants = [], [], []
    for name in sorted(package.__all__):
        item = getattr(package, name)
        if inspect.isclass(item):
            bases = [
                f"`{each.__name__}`" for each in item.__bases__ if each.__name__ in package.__all__
            ]
            derived = f"Derived from {' and '.join(bases)}." if bases else ""
            members = "\n".join(_members(item))
            classes += [f"### `{_constructor(name, item)}`", _docstring(item), derived, members]
        elif inspect.isfunction(item):
            functions.append(f"- `{_call(name, item)}`: {_prose(_docstring(item))}")
        else:
            constants.append(f"- `{name}`: {_constant(package, name, item)}")
    parts = [f"# `{package.__name__}`", package.__doc__]
    for title, lines in (("Functions", functions), ("Constants", constants)):
        parts += [f"## {title}", "\n".join(lines)] * bool(lines)
    parts += ["## Classes", *classes] * bool(classes)
    return "\n\n".join(filter(None, parts)) + "\n"


def _builders(dialect: ModuleType) -> Iterator[str]:
    prefix = dialect.__name__.rpartition(".")[2]
    for name in sorted(getattr(dialect, "__all__", ())):
        item = getattr(dialect, name)
        found: list[tuple[str, Any]] = []
        if inspect.isfunction(item):
            found = [(name, item)]
        elif inspect.isclass(item) and issubclass(item, Op):
            own = vars(item).items()
            found = [(name, each) for key, each in own if key == "__init__"]
            found += [
                (f"{name}.{key}", each.__func__)
                for key, each in own
                if isinstance(each, classmethod | staticmethod) and not _overrides(item, key)
            ]
        for title, function in found:
            text = _prose(function.__doc__ or (item.__doc__ if title == name else None))
            if text and "._" not in title:
                yield f"- `{prefix}.{_call(title, function)}`: {text}"


def _builders_page() -> str:
    parts = [
        "# Builders",
        "What `pymlir.dialects` offers besides the constructors that take an op's fields. Those "
        "fields are in [the dialects' reference](../../specs/dialects).",
    ]
    for name in bundled_dialect_names():
        lines = list(_builders(import_module(bundled_dialect_module(name) or "")))
        parts += [f"## {name}", "\n".join(lines)] * bool(lines)
    return "\n\n".join(parts) + "\n"


def pages() -> dict[str, str]:
    """Each page, by its file's name. A public name without a docstring raises `LookupError`."""
    packages = {"pymlir": "pymlir"} | {name: f"pymlir.{name}" for name in PACKAGES}
    found = {f"{name}.md": _package_page(import_module(path)) for name, path in packages.items()}
    return found | {"builders.md": _builders_page()}
