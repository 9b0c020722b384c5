"""The library of built-ins in MLIR: finding a function, giving it types, linking and inlining it.

A function is written once, for scalars, and has no branches. `!T` stands for the type of its
arguments, and `!I` for the integer of that width. Only what a program calls is parsed.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from pymlir.dialects import arith, func
from pymlir.ir import (
    Context,
    IntegerType,
    Source,
    Type,
    Value,
    VectorType,
    before,
    bit_width,
    clone_region,
    verify,
)
from pymlir.ir.builder import current_site, detached
from pymlir.syntax import parse_source
from pymlir.transforms.core.inlining import inline_calls, splice

_DEFINITION = re.compile(r"^func\.func @([\w.]+).*?^}\n", re.DOTALL | re.MULTILINE)


@cache
def definitions() -> dict[str, str]:
    """The text of each function, by its symbol."""
    texts = [path.read_text() for path in sorted(Path(__file__).parent.glob("*.mlir"))]
    return {match[1]: match[0] for text in texts for match in _DEFINITION.finditer(text)}


@cache
def instantiate(symbol: str, scalar: Type) -> func.Func:
    """A function with `scalar` for `!T`, in a module with all that it calls."""
    symbols = [symbol]
    for each in symbols:
        callees = re.findall(r"call @([\w.]+)", definitions()[each])
        symbols += [callee for callee in dict.fromkeys(callees) if callee not in symbols]
    text = f"!T = {scalar}\n!I = {IntegerType(bit_width(scalar))}\n"
    with detached():
        module = parse_source(Source(text + "".join(definitions()[s] for s in symbols)), Context())
    verify(module)
    function = next(module.walk(func.Func))
    inline_calls(function.walk())
    return function


def inline(function: func.Func, arguments: Sequence[Value], lanes: int) -> Sequence[Value]:
    """Build a function's body for `arguments`, with each scalar widened to so many lanes."""
    body = clone_region(function.body)
    for op in body.walk():
        op.site = current_site()
        if lanes > 1 and isinstance(op, arith.Constant):
            with before(op):
                op.replace_with(arith.Constant(op.value, VectorType([lanes], op.type)))
        elif lanes > 1:
            for result in op.results:
                result.type = VectorType([lanes], result.type)
    return splice(body, arguments, ())
