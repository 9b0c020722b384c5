"""Failures at run time: assertions, and what `--check` watches."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pymlir.codegen.cpu.addresses import base_buffer, source_indices, strides_and_offset
from pymlir.codegen.cpu.building import DIVISIONS, Index, add, dot, is_scalar, multiply, value_of
from pymlir.codegen.cpu.group import byte_size
from pymlir.dialects import arith, cf, func, llvm, memref, vector
from pymlir.ir import (
    FunctionType,
    MemRefType,
    Operation,
    Site,
    Value,
    VectorType,
    at_end,
    before,
    i1,
    index,
)
from pymlir.ir.builder import current_site

FAIL = "pymlir.fail"
"""The function that a failure calls, with its number and two values for its message."""
_REQUIRE = "pymlir.require"
_ACCESSES = (
    memref.Load,
    memref.Store,
    memref.AtomicRMW,
    memref.GenericAtomicRMW,
    vector.Load,
    vector.Store,
)


class Failure(NamedTuple):
    message: str
    """A template for `str.format`."""
    site: Site


def lower_failures(module: Operation, check_bounds: bool) -> list[Failure]:
    """Make each failure a call of `FAIL`, and list them by number."""
    failures: list[Failure] = []

    def require(condition: Value, message: str, *details: Index) -> None:
        number = value_of(len(failures))
        shown = map(value_of, details or (number, number))
        func.Call(_REQUIRE, [condition, number, *shown], result_types=())
        failures.append(Failure(message, current_site()))

    for op in module.walk():
        if isinstance(op, cf.Assert):
            with before(op):
                require(op.condition, op.msg.replace("{", "{{").replace("}", "}}"))
            op.erase()
        elif check_bounds and isinstance(op, DIVISIONS) and is_scalar(op.type):
            with before(op):
                require(arith.CmpI("ne", op.rhs, value_of(0, op.type)), "division by zero")
        elif check_bounds and op.operands:
            with before(op):
                for what, position, size, applies in _bounds(op):
                    inside: Value = arith.CmpI("ult", value_of(position), value_of(size))
                    if applies is not None:
                        inside = arith.Select(applies, inside, value_of(1, i1))
                    require(
                        inside,
                        f"'{op.name}' is out of bounds: {what} is {{}}, and the size is {{}}",
                        position,
                        size,
                    )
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


def _sizes(buffer: Value) -> list[Index]:
    assert isinstance(buffer.type, MemRefType)
    shape = enumerate(buffer.type.shape)
    return [memref.Dim(buffer, value_of(dim)) if size is None else size for dim, size in shape]


_Bound = tuple[str, Index, Index, Value | None]
"""What is checked, its value, its limit, and the condition under which that matters."""


def _bounds(op: Operation) -> Iterator[_Bound]:
    if isinstance(op, _ACCESSES):
        at = max(n for n, each in enumerate(op.operands) if isinstance(each.type, MemRefType))
        buffer, *indices = op.operands[at:]
        moved = op.operands[0].type if at else op.results[0].type
        assert isinstance(buffer.type, MemRefType)
        extent = (
            moved.shape
            if isinstance(moved, VectorType) and moved is not buffer.type.element
            else ()
        )
        yield from _within(buffer, indices)
        if extent:
            reach = [0] * (len(indices) - len(extent)) + [size - 1 for size in extent]
            yield from _within(buffer, [*map(add, indices, reach)])
    elif (
        isinstance(op, memref.Copy)
        and isinstance(op.source.type, MemRefType)
        and isinstance(op.target.type, MemRefType)
    ):
        sizes = _sizes(op.source)
        has_elements: Value = value_of(1, i1)
        for size in sizes:
            has_elements = arith.AndI(has_elements, arith.CmpI("ne", value_of(size), value_of(0)))
        for buffer in op.operands:
            for corner in ([0] * len(sizes), [add(size, -1) for size in sizes]):
                yield from [(*bound[:3], has_elements) for bound in _within(buffer, corner)]


def _within(buffer: Value, indices: Sequence[Index]) -> Iterator[_Bound]:
    """An element lies in its memref, and in each memref that that is a view of."""
    while True:
        for dim, (position, size) in enumerate(zip(indices, _sizes(buffer), strict=True)):
            yield f"index {dim}", position, size, None
        if not isinstance(buffer.op, memref.SubView):
            break
        indices, buffer = source_indices(buffer.op, indices), buffer.op.source
    base = base_buffer(buffer)
    if not isinstance(base.type, MemRefType) or (layout := strides_and_offset(buffer)) is None:
        return
    position = dot(indices, *layout)
    if base is not buffer and (whole := strides_and_offset(base)) is not None:
        last = dot([add(size, -1) for size in _sizes(base)], *whole)
        yield "the position in the whole buffer", position, add(last, 1), None
    if isinstance(base.op, memref.View):
        last_byte = add(multiply(add(position, 1), byte_size(base.type.element)), -1)
        yield "the last byte", add(base.op.byte_shift, last_byte), _sizes(base.op.source)[0], None
