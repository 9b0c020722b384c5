"""Builtin records that came after MLIR 22. torch-mlir writes them; we write text in their place."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from pymlir import ir
from pymlir.bytecode.codecs import SHAPE, SIZE, Codec, Record
from pymlir.ir.affine import AffineConstant, AffineDim, AffineExpr, AffineSymbol, apply_operator

if TYPE_CHECKING:
    from pymlir.bytecode.table_reader import Decoder

_CONSTANT = 2  # After a dimension and a symbol.
_OPERATORS = dict(enumerate(["+", "*", "mod", "floordiv", "ceildiv"], 3))
_IDENTITY, _PERMUTATION, _PROJECTION = range(3)
_MOST_INPUTS = 1 << 12


def _expression(given: Decoder, inputs: Sequence[int]) -> AffineExpr:
    """It is stored in pre-order, and so is put together from the end."""
    nodes: list[AffineExpr | str] = []
    missing = 1
    while missing:
        kind = given.varint()
        missing += 1 if kind in _OPERATORS else -1
        if kind in _OPERATORS:
            nodes.append(_OPERATORS[kind])
        elif kind == _CONSTANT:
            nodes.append(AffineConstant(given.signed()))
        else:
            nodes.append((AffineDim, AffineSymbol)[kind](_position(given, inputs[kind])))
    built: list[AffineExpr] = []
    for node in reversed(nodes):
        built.append(
            apply_operator(node, built.pop(), built.pop()) if isinstance(node, str) else node
        )
    return built[0]


def _position(given: Decoder, count: int) -> int:
    if (position := given.varint()) >= count:
        raise given.damaged("an affine expression names an input that is not there")
    return position


def _bounded(given: Decoder, inputs: int) -> int:
    if inputs > _MOST_INPUTS:
        raise given.damaged(f"an affine map or set has {inputs} inputs")
    return inputs


def _read_map(given: Decoder) -> ir.AffineMap:
    dims, form = divmod(given.varint(), 4)
    _bounded(given, dims)
    if form == _IDENTITY:
        return ir.AffineMap.identity(dims)
    if form in (_PERMUTATION, _PROJECTION):
        count = dims if form == _PERMUTATION else given.count()
        return ir.AffineMap.projection(dims, [_position(given, dims) for _ in range(count)])
    inputs = dims, _bounded(given, given.varint())
    return ir.AffineMap(*inputs, tuple([_expression(given, inputs) for _ in range(given.count())]))


def _read_set(given: Decoder) -> ir.IntegerSet:
    inputs = _bounded(given, given.varint()), _bounded(given, given.varint())
    constraints = tuple([_expression(given, inputs) for _ in range(given.count())])
    return ir.IntegerSet(*inputs, constraints, tuple([bool(given.byte()) for _ in constraints]))


def _read_strides(given: Decoder) -> ir.StridedLayout:
    offset = SIZE.read(given)
    return ir.StridedLayout(SHAPE.read(given), offset)


def _float(keyword: str) -> Record:
    return Record(ir.FloatType, Codec(lambda given: ir.FloatType(keyword)))


ATTRIBUTES = [
    Record(ir.AffineMap, Codec(_read_map)),
    Record(ir.IntegerSet, Codec(_read_set)),
    Record(ir.StridedLayout, Codec(_read_strides)),
]
_FLOATS = """tf32 f8E5M2 f8E4M3 f8E4M3FN f8E5M2FNUZ f8E4M3FNUZ f8E4M3B11FNUZ f8E3M4 f4E2M1FN
    f6E2M3FN f6E3M2FN f8E8M0FNU"""
TYPES = list(map(_float, _FLOATS.split()))
