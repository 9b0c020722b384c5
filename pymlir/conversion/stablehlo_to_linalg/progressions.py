"""Finds the index tensors that are made of constants and iotas, as JAX writes slices."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from pymlir.dialects import stablehlo
from pymlir.dialects.tensor.base import type_of
from pymlir.ir import DenseElementsAttr, IntegerAttr, IntegerType, Value, constant_of
from pymlir.ods import DenseI64ArrayAttr

_DEEPEST = 12
_NOTE = "pymlir.progressions"


class Progression(NamedTuple):
    """Integers that grow by `step` along `dim`, and are the same along other dimensions."""

    start: int
    step: int = 0
    dim: int | None = None

    def ends(self, value: Value) -> tuple[int, int]:
        count = 1 if self.dim is None else type_of(value).static_shape[self.dim]
        return self.start, self.start + self.step * (count - 1)


def note_on(op: stablehlo.Scatter) -> None:
    """By the time that the op is lowered, those that made its indices are gone."""
    dims, rows = op.dimension_numbers, []
    for number, dim in enumerate(dims.start_index_map):
        if found := progression_of(op.indices, {dims.index_vector_dim: number}):
            rows += [dim, found.start, found.step, found.dim or 0]
    op.set_attribute(_NOTE, DenseI64ArrayAttr.attribute(rows))


def noted_on(op: stablehlo.Scatter) -> dict[int, Progression]:
    """For the dimensions of the result along which the indices are known."""
    rows = DenseI64ArrayAttr.view(op.attributes[_NOTE])
    return {
        dim: Progression(start, step, along if step else None)
        for dim, start, step, along in zip(*[rows[n::4] for n in range(4)], strict=True)
    }


def progression_of(value: Value, fixed: Mapping[int, int], depth: int = 0) -> Progression | None:
    """Of the elements that have the `fixed` coordinates. None if they wrap around."""
    type = type_of(value)
    if depth > _DEEPEST or not type.is_static or not isinstance(type.element, IntegerType):
        return None
    fixed = {dim: 0 for dim, size in enumerate(type.shape) if size == 1} | dict(fixed)
    if (found := _made_by(value, fixed, depth + 1)) is None:
        return None
    limit = 2 ** (type.element.width - 1)
    least = 0 if type.element.sign == "u" else -limit
    if not all(least <= each < limit for each in (*found.ends(value), abs(found.step))):
        return None
    return found if found.step else Progression(found.start)


def _made_by(value: Value, fixed: dict[int, int], depth: int) -> Progression | None:
    shape, op = type_of(value).static_shape, value.op

    def moved(source: Value, places: Mapping[int, int]) -> Progression | None:
        """`places` has this value's dimension for each of the source's whose size is not 1."""
        inner = {old: fixed[dim] for old, dim in places.items() if dim in fixed}
        found = progression_of(source, inner, depth)
        return found if not found or found.dim is None else found._replace(dim=places[found.dim])

    def long_dims(each: Value) -> list[int]:
        return [dim for dim, size in enumerate(type_of(each).shape) if size != 1]

    if isinstance(dense := constant_of(value), DenseElementsAttr):
        if not dense.is_splat and (len(shape) > 1 or 0 not in fixed):
            return None
        element = dense.element(fixed.get(0, 0))
        return Progression(element.value) if isinstance(element, IntegerAttr) else None
    match op:
        case stablehlo.Iota(iota_dimension=dim):
            return Progression(fixed[dim]) if dim in fixed else Progression(0, 1, dim)
        case stablehlo.Convert():
            return progression_of(op.operands[0], fixed, depth)
        case stablehlo.BroadcastInDim():
            return moved(op.input, {n: op.broadcast_dimensions[n] for n in long_dims(op.input)})
        case stablehlo.Reshape():
            old, new = long_dims(op.input), long_dims(value)
            if [type_of(op.input).shape[dim] for dim in old] == [shape[dim] for dim in new]:
                return moved(op.input, dict(zip(old, new, strict=True)))
        case stablehlo.Reverse() if not set(op.dimensions) & set(fixed):
            found = progression_of(op.input, fixed, depth)
            if found and found.dim in op.dimensions:
                return Progression(found.ends(value)[1], -found.step, found.dim)
            return found
        case stablehlo.Concatenate(dimension=dim) if dim in fixed:
            at = fixed[dim]
            for each in op.inputs:
                if (size := type_of(each).shape[dim]) is None or at < size:
                    return progression_of(each, fixed | {dim: at}, depth)
                at -= size
        case stablehlo.Select(operands=[stablehlo.Compare(comparison_direction="LT") as test, *_]):
            if type_of(test).shape == shape and (gap := _binary(test, "subtract", fixed, depth)):
                if (first := gap.start < 0) == (gap.ends(value)[1] < 0):
                    return progression_of(op.operands[1 if first else 2], fixed, depth)
        case stablehlo.ElementwiseOp() if op.dialect_name == "stablehlo":
            return _binary(op, op.name.removeprefix("stablehlo."), fixed, depth)
    return None


def _binary(
    op: stablehlo.ElementwiseOp, kind: str, fixed: dict[int, int], depth: int
) -> Progression | None:
    if kind not in ("add", "subtract", "multiply"):
        return None
    if not (a := progression_of(op.operands[0], fixed, depth)):
        return None
    if not (b := progression_of(op.operands[1], fixed, depth)):
        return None
    dim = b.dim if a.dim is None else a.dim
    if a.step and b.step and (kind == "multiply" or a.dim != b.dim):
        return None
    if kind == "multiply":
        return Progression(a.start * b.start, a.start * b.step + a.step * b.start, dim)
    sign = 1 if kind == "add" else -1
    return Progression(a.start + sign * b.start, a.step + sign * b.step, dim)
