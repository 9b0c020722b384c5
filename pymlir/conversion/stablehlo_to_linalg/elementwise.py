"""Constants, and ops on the elements at one place."""

from __future__ import annotations

from functools import reduce

from pymlir.conversion.stablehlo_to_linalg.common import (
    apply_region,
    is_small,
    known_elements,
    lowers,
    numbers,
    scalar_of,
    shape_in,
    width_of,
)
from pymlir.conversion.stablehlo_to_linalg.scalars import compute
from pymlir.dialects import arith, chlo, linalg, stablehlo, tensor
from pymlir.dialects.tensor.base import type_of
from pymlir.ir import (
    AffineConstant,
    ComplexType,
    DenseElementsAttr,
    IntegerAttr,
    IntegerType,
    Value,
)
from pymlir.rewrite import Converted
from pymlir.transforms.arith.numbers import Number
from pymlir.transforms.linalg import builders, shapes


@lowers
def lower_constant(op: stablehlo.Constant, new: Converted) -> Value:
    if isinstance(op.value, DenseElementsAttr) and op.value.is_splat and type_of(op).rank:
        return shapes.filled(type_of(op).static_shape, scalar_of(op))
    return arith.Constant(op.value.with_(type=new(op.type)))


@lowers
def lower_constant_like(op: chlo.ConstantLike, new: Converted) -> Value:
    value, element = op.value, type_of(op).element
    if isinstance(element, ComplexType):
        raise op.error("cannot be lowered for complex numbers")
    if isinstance(value, IntegerAttr):
        value = IntegerAttr(value.value, IntegerType(width_of(op)))
    return shapes.filled(shapes.sizes_of(new(op.input)), arith.Constant(value))


@lowers
def lower_iota(op: stablehlo.Iota | stablehlo.DynamicIota, new: Converted) -> Value:
    shape = shape_in(op.operands[0], op, new) if op.operands else type_of(op).static_shape
    element = type_of(op).element
    return builders.parallel(
        shape, [], lambda: [Number(linalg.Index(op.iota_dimension)).to(element).value]
    )[0]


@lowers
def lower_elementwise(op: stablehlo.ElementwiseOp, new: Converted) -> Value:
    inputs = new(op.operands)
    if isinstance(op, chlo.Broadcasting):
        inputs = builders.broadcast_together(inputs, op.placements)
    return _elementwise(op, inputs, new)


def _elementwise(
    op: stablehlo.ElementwiseOp | stablehlo.BitcastConvert, inputs: list[Value], new: Converted
) -> Value:
    def element(*scalars: Value) -> Value:
        return compute(op, numbers(scalars, op.operands)).value

    if isinstance(op, stablehlo.Convert | stablehlo.BitcastConvert):
        if inputs[0].type is new(op.type):
            return inputs[0]
    uniform = [each for each in map(shapes.uniform_element, inputs) if each is not None]
    if len(uniform) == len(inputs):
        shape = shapes.same_shape([each for each in inputs if type_of(each).rank])
        return shapes.filled(shape, element(*uniform))
    if is_small(op) and len({type_of(each).shape for each in inputs}) == 1:
        columns = [each for each in map(known_elements, inputs) if each is not None]
        if len(columns) == len(inputs):
            return tensor.FromElements(list(map(element, *columns)), type=new(op.type))
    return builders.elementwise(inputs, element)


@lowers
def lower_bitcast(op: stablehlo.BitcastConvert, new: Converted) -> Value:
    source, old, wanted = new(op.input), width_of(op.input), width_of(op)
    if old == wanted:
        return _elementwise(op, [source], new)
    element, shape = type_of(op).element, shapes.sizes_of(source)
    if isinstance(element, ComplexType):
        raise op.error("cannot be lowered between complex types of two widths")
    bits, rank = IntegerType(wanted, "u"), len(shape)

    def piece(whole: Value) -> list[Value]:
        number = Number(whole).bits()
        shift = Number(linalg.Index(rank)).to(number.type) * wanted
        return [(number >> shift).to(bits).bitcast(element).value]

    def joined(*pieces: Value) -> list[Value]:
        placed = [Number(each).bits().to(bits) << n * old for n, each in enumerate(pieces)]
        return [reduce(Number.__or__, placed).bitcast(element).value]

    if wanted < old:
        return builders.parallel([*shape, old // wanted], [(source, range(rank))], piece)[0]
    inputs: list[builders.Access] = [
        (source, [*range(rank - 1), AffineConstant(n)]) for n in range(wanted // old)
    ]
    return builders.parallel(shape[:-1], inputs, joined)[0]


@lowers
def lower_map(op: stablehlo.Map, new: Converted) -> Value:
    return builders.elementwise(
        new(op.inputs), lambda *each: apply_region(op.body, numbers(each, op.inputs), new)[0].value
    )
