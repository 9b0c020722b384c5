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
from pymlir.ir import Context, IntegerType, Source, Type, Value, VectorType, bit_width, verify
from pymlir.ir.builder import current_site, detached, insert
from pymlir.syntax import parse_source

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
    return next(module.walk(func.Func))


def inline(function: func.Func, arguments: Sequence[Value], lanes: int) -> Sequence[Value]:
    """Build a function's body for `arguments`, with each scalar widened to so many lanes."""
    assert function.block is not None
    linked = {each.sym_name: each for each in function.block if isinstance(each, func.Func)}
    values: dict[Value, Value] = dict(zip(function.body.arguments, arguments, strict=True))
    *body, last = function.body.entry
    for op in body:
        operands = [values[operand] for operand in op.operands]
        types = [VectorType([lanes], type) if lanes > 1 else type for type in op.result_types]
        results: Sequence[Value]
        if isinstance(op, func.Call):
            results = inline(linked[op.callee], operands, lanes)
        elif isinstance(op, arith.Constant):
            results = [arith.Constant(op.value, types[0])]
        else:
            results = insert(op.create(operands, types, op.attributes, site=current_site())).results
        values.update(zip(op.results, results, strict=True))
    return [values[operand] for operand in last.operands]
