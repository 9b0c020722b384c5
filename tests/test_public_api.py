"""Pins what the manual shows. `python -m tests.test_public_api` records additions."""

import inspect
import pkgutil
import re
from functools import cache, cached_property
from importlib import import_module
from pathlib import Path

from pymlir.ir.attribute import Interned
from pymlir.ods import Op
from pymlir.rewrite.passes import all_passes
from pymlir.tools.api_reference import PACKAGES
from tests.support import ROOT

PINNED = Path(__file__).with_name("public_api.txt")


def public_modules():
    yield from (import_module(name) for name in ("pymlir", *[f"pymlir.{n}" for n in PACKAGES]))
    for found in pkgutil.iter_modules(import_module("pymlir.dialects").__path__):
        if found.name[0] != "_":
            yield import_module(f"pymlir.dialects.{found.name}")


def parameters(item):
    if inspect.isclass(item) and issubclass(item, Op):
        return [field.name for field in item.declaration.arguments]
    if inspect.isclass(item) and issubclass(item, Interned):
        return list(item.parameters)
    function = item.__init__ if inspect.isclass(item) else item
    names = inspect.signature(function).parameters if inspect.isfunction(function) else ()
    return [name for name in names if name not in ("self", "cls")]


def members(kind):
    """Its own: what a base class has is pinned there."""
    for name, member in vars(kind).items():
        member = getattr(member, "__func__", member)
        if name[0] != "_" and isinstance(member, property | cached_property | type(members)):
            yield name, member


@cache
def current_api():
    """Each line, with the text by which the manual would show it."""
    lines = {}
    for module in public_modules():
        dialect = module.__name__.partition("pymlir.dialects.")[2]
        for name in getattr(module, "__all__", ()):
            item, path = getattr(module, name), f"{module.__name__}.{name}"
            shown = f"{dialect}.{name}" if dialect else name
            lines[path] = [shown]
            lines |= {f"{path}({each})": [shown] for each in parameters(item)}
            for member, _ in members(item) if inspect.isclass(item) and not dialect else ():
                lines[f"{path}.{member}"] = [shown, member]
    for kind in all_passes():
        lines[f"--{kind.name}"] = [kind.name]
        lines |= {f"--{kind.name}={o.name}": [kind.name, o.name] for o in kind.options.values()}
    return lines


def shown_in_the_manual():
    pages = [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]
    code = " ".join(re.findall(r"```.*?```|`[^`]*`", "".join(p.read_text() for p in pages), re.S))
    words = {*re.findall(r"\w+", code), *re.findall(r"(?=\b(\w+\.\w+))", code)}
    words |= set(re.findall(r"\w[\w-]*", code))
    return {line for line, needed in current_api().items() if words.issuperset(needed)}


def test_nothing_that_the_manual_has_shown_is_gone():
    assert sorted(set(PINNED.read_text().splitlines()) - current_api().keys()) == []


if __name__ == "__main__":
    PINNED.write_text(
        "\n".join(sorted(shown_in_the_manual() | {*PINNED.read_text().splitlines()})) + "\n"
    )
