"""Remaking a structured op with other operands, and dropping the operands that it does not need."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from pymlir.dialects import arith, linalg, tensor
from pymlir.dialects.affine.builders import apply
from pymlir.dialects.linalg import scalars
from pymlir.dialects.linalg.base import is_tensor, shape_of
from pymlir.dialects.tensor.base import type_of
from pymlir.ir import (
    AffineDim,
    AffineMap,
    Attribute,
    BlockArgument,
    DenseElementsAttr,
    FloatAttr,
    FloatType,
    IntegerAttr,
    IntegerType,
    Value,
    after,
    at_start,
    constant_of,
    insert,
)
from pymlir.rewrite import pattern
from pymlir.rewrite.folding import folded
from pymlir.transforms import indices as ix
from pymlir.transforms.indices import Index


class Operand(NamedTuple):
    """An operand of a structured op, with its indexing map and its element in the body."""

    value: Value
    map: AffineMap
    argument: BlockArgument


def operands_of(op: linalg.StructuredOp) -> tuple[list[Operand], list[Operand]]:
    """The inputs and the outputs."""
    every = list(map(Operand, op.operands, op.maps, op.payload.arguments))
    return every[: len(op.ins)], every[len(op.ins) :]


def covers(maps: Iterable[AffineMap], loops: int) -> bool:
    """Whether each loop runs over some dimension directly, and so has an extent."""
    return (
        len({each for map in maps for each in map.results if isinstance(each, AffineDim)}) == loops
    )


def fits(value: Value, old: AffineMap, new: AffineMap, loops: Sequence[int | None]) -> bool:
    """Whether each dimension that a loop now runs over directly is known to have its size.

    One that was indexed by a sum may be larger than what is read of it.
    """
    return all(
        isinstance(was, AffineDim)
        or not isinstance(now, AffineDim)
        or size == (loops[now.position] or -1)
        for size, was, now in zip(shape_of(value), old.results, new.results, strict=True)
    )


def is_parallel(op: linalg.StructuredOp) -> bool:
    return "reduction" not in op.iterators


def remake(
    op: linalg.StructuredOp,
    ins: Sequence[Operand],
    outs: Sequence[Operand],
    iterators: Sequence[str] | None = None,
) -> linalg.Generic:
    """A `linalg.generic` that takes over the body of `op`, less the arguments not listed."""
    block, iterators = op.payload, op.iterators if iterators is None else iterators
    kept = {each.argument for each in (*ins, *outs)}
    block.erase_arguments([each.number for each in block.arguments if each not in kept])
    inputs, outputs = [[each.value for each in group] for group in (ins, outs)]
    maps = [each.map for each in (*ins, *outs)]
    return linalg.Generic(inputs, outputs, maps, iterators, regions=op.regions)


def queried_size(value: Value, dim: int) -> Index:
    """A size, asked of the tensor at the insertion point."""
    size = type_of(value).shape[dim]
    return folded(tensor.Dim(value, ix.value(dim))) if size is None else size


def queried_sizes(value: Value) -> list[Index]:
    return [queried_size(value, dim) for dim in range(type_of(value).rank)]


def empty_like(value: Value) -> Value:
    dynamic = [size for size in queried_sizes(value) if isinstance(size, Value)]
    return tensor.Empty(dynamic, type=value.type)


@pattern
def drop_unused_operands(op: linalg.Generic) -> list[Value] | None:
    """Also those that repeat another, and results that nothing uses."""
    (ins, outs), end = operands_of(op), op.payload.terminator
    left = [*ins, *outs]
    twins: dict[Operand, Operand] = {}
    seen: dict[tuple[object, ...], Operand] = {}

    def drop(each: Operand) -> bool:
        others = [other for other in left if other is not each]
        is_spare = covers([other.map for other in others], len(op.iterators))
        if is_spare := is_spare and any(other in outs for other in others):
            left[:] = others
        return is_spare

    for each in ins:
        if each.argument.has_uses or not drop(each):
            if seen.setdefault(each[:2], each) is not each and drop(each):
                twins[each] = seen[each[:2]]
    for each, result, new in zip(outs, op.results, end.operands, strict=False):
        is_passed_on = each.argument is new and new.has_one_use
        if not result.has_uses and (is_passed_on or not each.argument.has_uses) and drop(each):
            continue
        key = (*each[:2], new)
        if not each.argument.has_uses and seen.setdefault(key, each) is not each and drop(each):
            twins[each] = seen[key]
    if len(left) == len(op.operands):
        return None
    kept = [each for each in outs if each in left]
    end.operands = [new for each, new in zip(outs, end.operands, strict=True) if each in kept]
    for each, twin in twins.items():
        each.argument.replace_all_uses_with(twin.argument)
    made = remake(op, [each for each in ins if each in left], kept)
    made.attributes = {**made.attributes, **_kept_attributes(op)}
    places = [twins.get(each, each) for each in outs[: len(op.results)]]
    return [made.results[kept.index(each)] if each in kept else each.value for each in places]


def _kept_attributes(op: linalg.Generic) -> dict[str, Attribute]:
    named = {name: op.attributes[name] for name in ("doc", "library_call") if name in op.attributes}
    return op.discardable_attributes | named


@pattern
def drop_unused_accumulation(op: linalg.Generic) -> bool:
    """An output that only feeds itself need not be computed."""
    changed = False
    for each, result in zip(operands_of(op)[1], op.results, strict=False):
        new = op.payload.terminator.operands[result.number]
        if not result.has_uses and each.argument.has_one_use and new.has_one_use:
            if each.argument.users == [new.op] and new.op and len(new.op.results) == 1:
                new.op.replace_with(each.argument)
                changed = True
    return changed


@pattern
def use_filler(op: linalg.Generic) -> bool:
    """An input that is a `linalg.fill` stands for its scalar."""
    changed = False
    for value, _, argument in operands_of(op)[0] if op.is_on_tensors else ():
        if isinstance(value.op, linalg.Fill) and argument.has_uses:
            argument.replace_all_uses_with(scalars.convert(value.op.inputs[0], argument.type))
            changed = True
    if changed:
        op.operands = op.operands
    return changed


@pattern
def use_constant(op: linalg.Generic) -> linalg.Generic | None:
    """An input that is a scalar constant, or a splat, moves into the body."""
    ins, outs = operands_of(op)
    for each in ins if op.is_on_tensors else ():
        constant = constant_of(each.value)
        if isinstance(constant, DenseElementsAttr) and constant.is_splat:
            is_plain = isinstance(constant.type.element, IntegerType | FloatType)
            constant = constant.element() if is_plain else None
        others = [other for other in ins if other is not each]
        if isinstance(constant, IntegerAttr | FloatAttr):
            if covers([other.map for other in (*others, *outs)], len(op.iterators)):
                if (scalar := arith.materialize(constant, constant.type)) is not None:
                    each.argument.replace_all_uses_with(scalar)
                    return remake(op, others, outs)
    return None


@pattern
def write_to_empty(op: linalg.Generic) -> bool:
    """An output that is not read need not wait for whatever made it."""
    changed = False
    for value, _, argument in operands_of(op)[1] if op.is_on_tensors else ():
        if not argument.has_uses and not isinstance(value, tensor.Empty):
            op.set_operand(argument.number, empty_like(value))
            changed = True
    return changed


@pattern
def read_outputs_as_inputs(op: linalg.Generic) -> linalg.Generic | None:
    if not op.is_on_tensors or not is_parallel(op):
        return None
    ins, outs = operands_of(op)
    read = [each for each in outs if each.argument.has_uses]
    for each in read:
        argument = op.payload.add_argument(each.argument.type, each.argument.site, at=len(ins))
        each.argument.replace_all_uses_with(argument)
        ins.append(each._replace(argument=argument))
        assert each.value.block is not None
        with after(each.value.op) if each.value.op else at_start(each.value.block):
            outs[outs.index(each)] = each._replace(value=empty_like(each.value))
    if not read:
        return None
    made = remake(op, ins, outs)
    made.attributes = {**made.attributes, **op.discardable_attributes}
    return made


def compute_element(
    op: linalg.StructuredOp, point: Sequence[Value], read: Callable[..., Value] = tensor.Extract
) -> Value:
    """What an elementwise op on tensors, which does not read its one output, gives at a point."""
    values: dict[Any, Any] = {}
    for value, map, argument in operands_of(op)[0]:
        at = [ix.value(apply(each, point)) for each in map.results]
        values[argument] = read(value, at) if is_tensor(value) else value
    return clone_body(op, point, values)[0]


def clone_body(
    op: linalg.StructuredOp, point: Sequence[Value], values: dict[Any, Any]
) -> list[Value]:
    """Build one iteration, and give its yields. `values` has the arguments, and gains the rest."""
    *body, end = op.payload.ops
    for each in body:
        if isinstance(each, linalg.Index):
            values[each] = point[each.dim]
        else:
            insert(each.clone(values))
    return [values.get(each, each) for each in end.operands]
