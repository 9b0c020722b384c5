"""Custom directives: the parts of a format that need code."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any, NamedTuple

from pymlir.ods.format import FormatError


class Directive(NamedTuple):
    """What `custom<Name>(arguments)` calls. Bind it to `Name` in the module that has the format.

    `parse(parser, *refs)` receives the `ref(...)` arguments and gives the others: one bare, several
    as a tuple. It gives None where nothing is there. `print(printer, *arguments)` gives text.

    An attribute or parameter is its Python value, `type($x)` a type, and `attr-dict` a dictionary.
    An operand is read as an `OperandRef` and printed from a `Value`. Each is a list if variadic,
    and None if absent.
    """

    parse: Callable[..., Any]
    print: Callable[..., str]


def find_directive(name: str, module: str) -> Directive:
    found = getattr(sys.modules.get(module), name, None)
    if not isinstance(found, Directive):
        raise FormatError(f"custom<{name}> needs a Directive called {name} in module {module}")
    return found
