"""A body on complex numbers as one on their real and imaginary parts, which can be lanes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache

from pymlir.dialects import arith, complex, memref
from pymlir.dialects._views import slice_fields, static_or_none
from pymlir.dialects.memref.base import ranked
from pymlir.ir import Block, ComplexType, MemRefType, StridedLayout, Value, at_start, before, insert
from pymlir.ir.elements import scalar_of
from pymlir.ods import is_effect_free
from pymlir.transforms import indices as ix
from pymlir.transforms.indices import Index
from pymlir.transforms.memref.metadata import retyped, strided_metadata

_Op = complex.Re, complex.Im


def is_complex(value: Value) -> bool:
    return isinstance(value.type, ComplexType)


def parts_of(number: Value) -> list[Value]:
    return [each(number) for each in _Op]


def _view_of_parts(
    buffer: Value, offset: Index, sizes: Sequence[Index], strides: Sequence[Index]
) -> Value:
    layout = StridedLayout(tuple(map(static_or_none, strides)), static_or_none(offset))
    type = ranked(buffer)
    type = MemRefType(list(map(static_or_none, sizes)), type.element, layout, type.memory_space)
    # In this order, or bounds tests would take the buffer to end after half of its floats.
    view = memref.ReinterpretCast(buffer, *slice_fields([offset], sizes, strides), type=type)
    return retyped(view, scalar_of(type.element))


def interleaved(flat: Value) -> Value:
    """A contiguous row of complex numbers, as one of twice as many floats."""
    offset, (length,), _ = strided_metadata(flat)
    return _view_of_parts(flat, ix.multiply(offset, 2), [ix.multiply(length, 2)], [1])


def _plane(buffer: Value, part: int) -> Value:
    offset, sizes, strides = strided_metadata(buffer)
    doubled = [ix.multiply(each, 2) for each in strides]
    return _view_of_parts(buffer, ix.dot([offset], [2], part), sizes, doubled)


def split_body(body: Block) -> dict[Value, list[Value]]:
    """Give two new arguments for each complex one, which loses its uses, and yield parts.

    Complex arithmetic is left as it is. Views and the parts of outer values are built outside.
    """
    given: dict[Value, list[Value]] = {
        each: [body.add_argument(scalar_of(each.type)) for _ in _Op]
        for each in filter(is_complex, list(body.arguments))
    }
    with at_start(body):
        for whole, pair in given.items():
            whole.replace_all_uses_with(complex.Create(*pair))
    end = body.terminator
    with before(end):
        end.operands = [p for v in end.operands for p in (parts_of(v) if is_complex(v) else [v])]
    find = _finder(body)
    for op in body.ops:
        if isinstance(op, _Op) and (found := find(op.operands[0], _Op.index(type(op)))):
            op.replace_with(found)
    for op in reversed(body.ops[:-1]):
        if op.is_unused and (is_effect_free(op) or isinstance(op, memref.Load)):
            op.erase()
    return given


def _finder(body: Block) -> Callable[[Value, int], Value | None]:
    @cache
    def find(number: Value, part: int) -> Value | None:
        if isinstance(number, complex.Create):
            return number.operands[part]
        if number.block is not body:
            return _Op[part](number)
        if isinstance(number, complex.Constant):
            return _Op[part](insert(number.clone()))
        if isinstance(number, arith.Select):
            true, false = [find(each, part) for each in number.operands[1:]]
            with before(number):
                return true and false and arith.Select(number.operands[0], true, false)
        if isinstance(number, memref.Load) and number.memref.block is not body:
            if ranked(number.memref).strided is not None:
                plane = _plane(number.memref, part)
                with before(number):
                    return memref.Load(plane, number.indices)
        return None

    return find
