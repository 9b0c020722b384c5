"""The shape dialect's ops, as arithmetic on each size. Ranks must be known."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

from pymlir.dialects import arith, cf, shape, tensor
from pymlir.ir import Operation, TensorType, Value, before, index
from pymlir.transforms import indices as ix
from pymlir.transforms.core.inlining import splice
from pymlir.transforms.indices import Index
from pymlir.transforms.linalg import shapes


def _sizes_in(extents: Value, op: Operation) -> list[Index]:
    match extents, extents.type:
        case tensor.FromElements(), _:
            return list(map(ix.literal, extents.operands))
        case _, TensorType(shape=(int(rank),)) if extents.type.element is index:
            return [tensor.Extract(extents, [ix.value(dim)]) for dim in range(rank)]
    raise op.error("needs shapes that are tensors of a known number of indices")


def _columns(op: Operation) -> list[list[Index]]:
    """For each dimension of the broadcast, the sizes that are not known to be 1."""
    rows = [_sizes_in(each, op) for each in op.operands]
    dims = range(-max(map(len, rows), default=0), 0)
    return [[row[dim] for row in rows if -dim <= len(row) and row[dim] != 1] for dim in dims]


def _broadcast(sizes: Sequence[Index]) -> Index:
    def wider(a: Index, b: Index) -> Index:
        if isinstance(a, int) or a is b:
            return a
        return b if isinstance(b, int) else arith.Select(ix.compare("eq", a, 1), b, a)

    return reduce(wider, sizes or [1])


def _replace(op: Operation, sizes: Sequence[Index]) -> None:
    type = TensorType((len(sizes),), index)
    if op.results[0].type is not type:
        raise op.error(f"can be lowered only with a result of type '{type}'")
    op.replace_with(tensor.FromElements(list(map(ix.value, sizes)), type=type))


def lower_extents(root: Operation) -> None:
    for op in root.walk(post_order=True):
        with before(op):
            match op:
                case shape.ShapeOf() if isinstance(op.input.type, TensorType):
                    _replace(op, shapes.sizes_of(op.input))
                case shape.ConstShape():
                    _replace(op, op.shape.to_numpy().tolist())
                case shape.Broadcast():
                    _replace(op, list(map(_broadcast, _columns(op))))
                case shape.NumElements() if op.type is index:
                    op.replace_with(ix.value(ix.product(_sizes_in(op.shape, op))))
                case shape.CstrBroadcastable():
                    for column in _columns(op):
                        _require_fit(column)
                case shape.Assuming():
                    op.replace_with(splice(op.body, (), ()))
    for constraint in root.walk(shape.CstrBroadcastable):
        if not constraint.has_uses:
            constraint.erase()


def _require_fit(sizes: Sequence[Index]) -> None:
    whole = _broadcast(sizes)
    for size in dict.fromkeys(sizes):
        if size != whole:
            fits = arith.OrI(ix.compare("eq", size, 1), ix.compare("eq", size, whole))
            cf.Assert(fits, "the shapes of the operands disagree")
