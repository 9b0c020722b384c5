"""Splits the vectors that SPIR-V lacks into arrays of those that it has, or of scalars."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from math import gcd
from typing import Any

from pymlir.codegen.xevm.retyping import NestedTypes, retype
from pymlir.dialects import llvm
from pymlir.dialects.llvm.arithmetic import FloatBinary, IntegerBinary
from pymlir.dialects.llvm.casts import Cast
from pymlir.dialects.llvm.intrinsics import Intrinsic
from pymlir.ir import (
    DenseElementsAttr,
    IntegerType,
    Operation,
    Type,
    Value,
    VectorType,
    bit_width,
    constant_int,
    element_type,
    i1,
    i32,
    insert,
)
from pymlir.ods import Pure
from pymlir.rewrite import Converted, convert, pattern

_LENGTHS = 2, 3, 4, 8, 16
_WIDEST = 16
_REDUCE = "llvm.intr.vector.reduce."
_ELEMENTWISE = IntegerBinary, FloatBinary, llvm.FNeg, llvm.ICmp, llvm.FCmp, llvm.Select, Cast
_REDUCTIONS = {
    "add": llvm.Add, "mul": llvm.Mul, "and": llvm.And, "or": llvm.Or, "xor": llvm.XOr,
    "fadd": llvm.FAdd, "fmul": llvm.FMul,
}  # fmt: skip
_FLOAT_EXTREMES = {"fmax": "maxnum", "fmin": "minnum", "fmaximum": "maximum", "fminimum": "minimum"}


def _split(type: VectorType) -> Type:
    if type.num_elements in _LENGTHS:
        return type
    length = gcd(type.num_elements, _WIDEST)
    return llvm.ArrayType(type.num_elements // length, _run_of(length, type.element))


def _run_of(length: int, element: Type) -> Type:
    return VectorType((length,), element) if length > 1 else element


def _length(type: Type) -> int:
    if isinstance(type, llvm.ArrayType):
        return type.count * _length(type.element)
    return type.num_elements if isinstance(type, VectorType) else 1


def _elements(value: Value) -> list[Value]:
    """The scalars of a split vector, a vector, or a scalar. LLVM joins such steps up again."""
    type = value.type
    if isinstance(type, llvm.ArrayType):
        return [e for n in range(type.count) for e in _elements(llvm.ExtractValue(value, [n]))]
    if not isinstance(type, VectorType):
        return [value]
    return [llvm.ExtractElement(value, llvm.Constant(n, i32)) for n in range(type.num_elements)]


def _joined(type: Type, parts: Sequence[Value]) -> Value:
    whole: Value = llvm.Poison(type=type)
    for number, part in enumerate(parts):
        if isinstance(type, VectorType):
            whole = llvm.InsertElement(whole, part, llvm.Constant(number, i32))
        else:
            whole = llvm.InsertValue(whole, part, [number])
    return whole


def _built(type: Type, elements: Sequence[Value]) -> Value:
    """The inverse of `_elements`."""
    if isinstance(type, llvm.ArrayType):
        step = _length(type.element)
        runs = [elements[start : start + step] for start in range(0, len(elements), step)]
        return _joined(type, [_built(type.element, run) for run in runs])
    return _joined(type, elements) if isinstance(type, VectorType) else elements[0]


def _constant(value: DenseElementsAttr, type: Type) -> Value:
    scalar = type.element if isinstance(type, llvm.ArrayType) else type
    while isinstance(scalar, llvm.ArrayType | VectorType):
        scalar = scalar.element
    return _built(type, [llvm.Constant(each, scalar) for each in value.elements()])


def _bitcast(op: llvm.Bitcast, new: Converted) -> Value:
    source, target = element_type(op.arg.type), element_type(op.type)
    narrow, wide = sorted((bit_width(source), bit_width(target)))
    if wide % narrow or wide // narrow not in (1, 2, 4, 8, 16) or narrow == 1:
        raise op.error(f"from '{op.arg.type}' to '{op.type}' has no counterpart in SPIR-V")
    elements, results = _elements(new(op.arg)), []
    bits = narrow * gcd(len(elements) * bit_width(source) // narrow, _WIDEST)
    step, part = bits // bit_width(source), _run_of(bits // bit_width(target), target)
    for start in range(0, len(elements), step):
        run = _built(_run_of(step, source), elements[start : start + step])
        results += _elements(run if run.type is part else llvm.Bitcast(run, type=part))
    return _built(new(op.type), results)


def _picked(position: Value, number: int, chosen: Value, other: Value) -> Value:
    assert isinstance(position.type, IntegerType)
    if (known := constant_int(position)) is not None:
        return chosen if known == number else other
    return llvm.Select(
        llvm.ICmp("eq", position, llvm.Constant(number, position.type)), chosen, other
    )


def _by_selects(op: llvm.ExtractElement | llvm.InsertElement, vector: Value) -> Value:
    elements = _elements(vector)
    if isinstance(op, llvm.InsertElement):
        changed = [_picked(op.position, n, op.value, each) for n, each in enumerate(elements)]
        return _built(vector.type, changed)
    found = elements[0]
    for number, each in enumerate(elements[1:], 1):
        found = _picked(op.position, number, each, found)
    return found


def _reduced(op: Operation) -> Value:
    kind = op.name.removeprefix(_REDUCE)
    combine: Any = _REDUCTIONS.get(kind) or llvm.intrinsic(_FLOAT_EXTREMES.get(kind, kind))
    terms = [element for operand in op.operands for element in _elements(operand)]
    return reduce(combine, terms)


def _piecewise(op: Operation, new: Converted, type: llvm.ArrayType) -> Value:
    operands = new(op.operands)
    pieces: list[Value] = []
    for number in range(type.count):
        parts = [
            llvm.ExtractValue(each, [number]) if isinstance(each.type, llvm.ArrayType) else each
            for each in operands
        ]
        pieces += insert(op.create(parts, [type.element], op.attributes, site=op.site)).results
    return _joined(type, pieces)


def _split_op(op: Operation, new: Converted) -> Value | None:
    type = new(op.results[0].type) if op.results else llvm.void
    match op:
        case llvm.Constant(value=DenseElementsAttr() as value):
            return _constant(value, type)
        case llvm.Bitcast():
            return _bitcast(op, new)
        case llvm.ShuffleVector():
            both = _elements(new(op.v1)) + _elements(new(op.v2))
            return _built(type, [both[each] for each in op.mask])
        case llvm.ExtractElement() | llvm.InsertElement():
            return _by_selects(op, new(op.vector))
    is_map = isinstance(op, _ELEMENTWISE) or (isinstance(op, Intrinsic) and op.has(Pure))
    if is_map and isinstance(op.results[0].type, VectorType) and isinstance(type, llvm.ArrayType):
        return _piecewise(op, new, type)
    if isinstance(op, Intrinsic | llvm.CallIntrinsic):
        raise op.error(f"needs vectors of {', '.join(map(str, _LENGTHS))} elements in SPIR-V")
    return None


def _simplified(op: Operation) -> Value | None:
    """For the ops that fail on vectors of any length."""
    if op.name.startswith(_REDUCE):
        return _reduced(op)  # LLVM's own expansion needs lengths that SPIR-V lacks.
    if isinstance(op, llvm.ExtractElement | llvm.InsertElement):
        # Intel's compiler crashes on a variable position in a mask.
        if element_type(op.vector.type) is i1 and constant_int(op.position) is None:
            return _by_selects(op, op.vector)
    if isinstance(op, llvm.GetElementPtr) and isinstance(op.elem_type, VectorType):
        # LLVM pads such a vector in memory, but not the array that would stand for it.
        if (count := op.elem_type.num_elements) not in _LENGTHS and count.bit_count() != 1:
            raise op.error(f"needs a power of two as the length of '{op.elem_type}' in SPIR-V")
    return None


def legalize_vectors(module: Operation) -> None:
    convert(module, [pattern(roots=[Operation])(_simplified)])
    types = NestedTypes()
    types.rule(_split)
    retype(module, types, _split_op)
