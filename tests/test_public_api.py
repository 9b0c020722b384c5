"""Pins the public names and signatures. `python -m tests.test_public_api` records additions."""

import inspect
import pkgutil
import re
import subprocess
import sys
from functools import cache, cached_property
from importlib import import_module
from pathlib import Path

from pymlir.ir.attribute import REQUIRED, Interned
from pymlir.ods import Op
from pymlir.rewrite import Pass
from pymlir.rewrite.passes import all_passes

PINNED = Path(__file__).with_name("public_api.txt")
PACKAGES = ["", ".ir", ".syntax", ".ods", ".rewrite", ".testing", ".opencl", ".runtime"]
FOLDERS = ["dialects", "transforms", "conversion", "codegen.passes"]


def public_modules():
    yield from (import_module(f"pymlir{name}") for name in PACKAGES)
    passes = {each.name.replace("-", "_") for each in all_passes()}
    for folder in FOLDERS:
        for found in pkgutil.iter_modules(import_module(f"pymlir.{folder}").__path__):
            if found.name in passes or (folder == "dialects" and found.name[0] != "_"):
                yield import_module(f"pymlir.{folder}.{found.name}")


@cache
def public_classes():
    items = [
        getattr(each, name) for each in public_modules() for name in getattr(each, "__all__", ())
    ]
    return set(filter(inspect.isclass, items))


def signature(function):
    """The parameters' names and kinds, and which are optional."""
    parameters = inspect.signature(function).parameters.values()
    bare = [
        p.replace(annotation=p.empty, default=p.empty if p.default is p.empty else 0)
        for p in parameters
    ]
    return str(inspect.Signature(bare)).replace("=0", "=")


def constructor(kind):
    if issubclass(kind, Op):
        fields = kind.declaration.arguments
        results = [f.name for f in kind.declaration.fields.values() if f not in fields]
        names = ["*" * f.kw_only + f.name + "=" * (f.default is not REQUIRED) for f in fields]
        return f"({', '.join(names)})" + (f" -> {', '.join(results)}" if results else "")
    if issubclass(kind, Interned):
        return f"({', '.join(name + '=' * (p.default is not REQUIRED) for name, p in kind.parameters.items())})"
    if issubclass(kind, Pass):
        return f"({', '.join(f'{name}=' for name in kind.options)})"
    return signature(kind) if inspect.isfunction(kind.__init__) else ""


def members(kind):
    """Those of the core's classes. An op's or attribute's API is its constructor and fields."""
    if re.match(r"pymlir\.(dialects|transforms|conversion|codegen)", kind.__module__):
        return
    # What a public base class has is pinned there, whether or not this class overrides it.
    bases = [base for base in kind.__mro__[1:] if base in public_classes()]
    for name, member in inspect.getmembers_static(kind):
        member = getattr(member, "__func__", member)
        if name.startswith("_") or any(hasattr(base, name) for base in bases):
            continue
        if inspect.isfunction(member):
            yield name + signature(member)
        elif inspect.isdatadescriptor(member) or isinstance(member, cached_property):
            yield name


def command_lines():
    """Each command's flags, and each pass's name and options."""
    for tool in ("opt", "cc", "run"):
        command = [sys.executable, "-m", f"pymlir.tools.{tool}", "--help"]
        text = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        listed = re.findall(r"^  (-.*?)(?:  |$)", text.partition("\npasses:")[0], re.M)
        yield from (
            f"pymlir-{tool} {flag}" for flag in re.findall(r"(?<!\S)-[\w-]+", " ".join(listed))
        )
    for kind in all_passes():
        if kind.__module__.startswith("pymlir."):
            yield f"pymlir-opt --{kind.name}"
            yield from (f"pymlir-opt --{kind.name}={each.name}" for each in kind.options.values())


@cache
def current_api():
    lines = set(command_lines())
    for module in public_modules():
        for name in getattr(module, "__all__", ()):
            item, path = getattr(module, name), f"{module.__name__}.{name}"
            if inspect.isclass(item):
                lines |= {path + constructor(item), *[f"{path}.{each}" for each in members(item)]}
            else:
                lines.add(path + (signature(item) if inspect.isfunction(item) else ""))
    return lines


def test_nothing_public_has_changed_or_gone():
    assert sorted(set(PINNED.read_text().splitlines()) - current_api()) == []


def test_everything_public_is_pinned():
    assert sorted(current_api() - set(PINNED.read_text().splitlines())) == []


if __name__ == "__main__":
    PINNED.write_text(
        "\n".join(sorted(current_api() | set(PINNED.read_text().splitlines()))) + "\n"
    )
