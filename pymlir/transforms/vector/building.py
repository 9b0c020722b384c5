"""Small builders that skip what would change nothing."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from pymlir.dialects import arith, ub, vector
from pymlir.dialects.vector.base import dims_of, vector_with
from pymlir.ir import MLIRError, Type, Value, VectorType, element_type
from pymlir.transforms.unroll_limit import unrolled_positions

Position = tuple[int, ...]


def positions(type: Type, count: int | None = None) -> Iterator[Position]:
    """Each position in the first `count` dimensions, or in all; -1 leaves out the last."""
    dims = dims_of(type)[:count]
    if any(scalable for _, scalable in dims):
        raise MLIRError(f"cannot unroll the scalable dimension of '{type}'")
    return unrolled_positions([size for size, _ in dims])


def part_of(whole: Value, position: Sequence[int | Value]) -> Value:
    is_whole = not position and (
        bool(dims_of(whole.type)) or not isinstance(whole.type, VectorType)
    )
    return whole if is_whole else vector.Extract.at(whole, *position)


def assemble(type: Type, count: int | None, part: Callable[[Position], Value]) -> Value:
    """A value of `type`, from its part at each of `positions(type, count)`."""
    if not dims_of(type)[:count]:
        return spread(part(()), type)
    whole: Value = ub.Poison(type=type)
    for position in positions(type, count):
        whole = vector.Insert.at(part(position), whole, *position)
    return whole


def spread(value: Value, type: Type) -> Value:
    return value if value.type is type else vector.Broadcast(value, type=type)


def transposed(value: Value, order: Sequence[int]) -> Value:
    return value if list(order) == sorted(order) else vector.Transpose(value, order)


def arranged(value: Value, axes: Sequence[int], target: Type) -> Value:
    """`value` in the shape of `target`, of which it has the dimensions `axes` in that order."""
    dims = dims_of(target)
    if not dims:
        return value
    if axes and not any(scalable for _, scalable in dims):
        # Spreading last keeps the transpose small.
        value = transposed(value, [axes.index(axis) for axis in sorted(axes)])
        shape = [size if axis in axes else 1 for axis, (size, _) in enumerate(dims)]
        type = VectorType(shape[min(axes) :], element_type(value.type))
        value = value if value.type is type else vector.ShapeCast(value, type=type)
        return spread(value, vector_with(dims, type.element))
    order = [axis for axis in range(len(dims)) if axis not in axes] + list(axes)
    wide = spread(value, vector_with([dims[axis] for axis in order], element_type(value.type)))
    return transposed(wide, [order.index(axis) for axis in range(len(dims))])


def both(first: Value | None, second: Value | None) -> Value | None:
    """The conjunction of two conditions, where None is true."""
    return arith.AndI(first, second) if first and second else first or second
