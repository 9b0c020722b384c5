"""Failures at run time: assertions, and what `--check` watches."""

from __future__ import annotations

from typing import NamedTuple

from pymlir.codegen.cpu.bounds import bounds_of
from pymlir.codegen.cpu.building import DIVISIONS, is_scalar
from pymlir.dialects import arith, cf, func, llvm
from pymlir.ir import (
    FunctionType,
    Operation,
    Site,
    Value,
    at_end,
    before,
    i1,
    index,
)
from pymlir.ir.builder import current_site
from pymlir.rewrite import Pass, option
from pymlir.transforms import indices as ix
from pymlir.transforms.indices import Index

FAIL = "pymlir.fail"
"""The function that a failure calls, with its number and two values for its message."""
_REQUIRE = "pymlir.require"


class Failure(NamedTuple):
    message: str
    """A template for `str.format`."""
    site: Site


class CpuLowerFailures(Pass, name="cpu-lower-failures"):
    """Turn assertions into calls that raise in Python."""

    check: bool = option(default=False, help="also test subscripts and divisors")

    def run(self, root: Operation) -> None:
        self.failures = _lower_failures(root, self.check)


def _lower_failures(module: Operation, check_bounds: bool) -> list[Failure]:
    """Make each failure a call of `FAIL`, and list them by number."""
    failures: list[Failure] = []

    def require(condition: Value, message: str, *details: Index) -> None:
        number = ix.value(len(failures))
        shown = map(ix.value, details or (number, number))
        func.Call(_REQUIRE, [condition, number, *shown], result_types=())
        failures.append(Failure(message, current_site()))

    for op in module.walk():
        if isinstance(op, cf.Assert):
            with before(op):
                require(op.condition, op.msg.replace("{", "{{").replace("}", "}}"))
            op.erase()
        elif check_bounds and isinstance(op, DIVISIONS) and is_scalar(op.type):
            with before(op):
                require(arith.CmpI("ne", op.rhs, ix.value(0, op.type)), "division by zero")
        elif check_bounds and op.operands:
            with before(op):
                for what, position, size, applies in bounds_of(op):
                    inside: Value = arith.CmpI("ult", ix.value(position), ix.value(size))
                    if applies is not None:
                        inside = arith.Select(applies, inside, ix.value(1, i1))
                    message = f"this access is out of bounds: {what} is {{}}, and the size is {{}}"
                    require(inside, message, position, size)
    if failures:
        with at_end(module.regions[0].entry, module.site):
            _define_require()
    return failures


def _define_require() -> None:
    """A function, since LLVM inlines a branch in less time than Python takes to build one."""
    func.Func(FAIL, FunctionType((index,) * 3, ()), "private")
    inputs = i1, index, index, index
    body = func.Func(_REQUIRE, FunctionType(inputs, ()), "private").body
    entry, holds, fails = body.add_block(inputs), body.add_block(), body.add_block()
    with at_end(entry):
        cf.CondBr(entry.arguments[0], holds, (), fails, ())
    with at_end(holds):
        func.Return()
    with at_end(fails):
        func.Call(FAIL, entry.arguments[1:], result_types=())
        llvm.Unreachable()
