"""Failures at run time: assertions, and the divisions that `--check` watches."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from pymlir.codegen.cpu.building import DIVISIONS, is_scalar
from pymlir.dialects import arith, cf, func, llvm
from pymlir.ir import (
    FunctionType,
    Operation,
    Site,
    StringAttr,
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
from pymlir.transforms.memref.accesses import DETAILS

FAIL = "pymlir.fail"
"""The function that a failure calls, with its number and two values for its message."""
_REQUIRE = "pymlir.require"


class Failure(NamedTuple):
    message: str
    """A template for `str.format`."""
    site: Site


class CpuLowerFailures(Pass, name="cpu-lower-failures"):
    """Turn assertions into calls that raise in Python."""

    check: bool = option(default=False, help="also test divisors")

    def run(self, root: Operation) -> None:
        self.failures = _lower_failures(root, self.check)


def _lower_failures(module: Operation, check_divisors: bool) -> list[Failure]:
    """Make each failure a call of `FAIL`, and list them by number."""
    failures: list[Failure] = []

    def require(condition: Value, message: str, details: Sequence[Index] = ()) -> None:
        number = ix.value(len(failures))
        shown = map(ix.value, details or (number, number))
        func.Call(_REQUIRE, [condition, number, *shown], result_types=())
        failures.append(Failure(message, current_site()))

    for op in module.walk():
        if isinstance(op, cf.Assert):
            with before(op):
                require(op.condition, *_message(op))
            op.erase()
        elif check_divisors and isinstance(op, DIVISIONS) and is_scalar(op.type):
            with before(op):
                require(arith.CmpI("ne", op.rhs, ix.value(0, op.type)), "division by zero")
    if failures:
        with at_end(module.regions[0].entry, module.site):
            _define_require()
    return failures


def _message(op: cf.Assert) -> tuple[str, Sequence[Value]]:
    """A template, and the numbers that go into it."""
    text, test = op.msg.replace("{", "{{").replace("}", "}}"), op.condition
    while isinstance(test, arith.OrI):
        test = test.lhs
    details = op.attributes.get(DETAILS)
    if isinstance(details, StringAttr) and isinstance(test, arith.CmpI) and test.lhs.type is index:
        return text + details.value, test.operands
    return text, ()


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
