"""Moving reshapes past structured ops, by splitting their loops as the reshape splits sizes."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate

from pymlir.dialects import affine, linalg, tensor
from pymlir.dialects._reshapes import Groups
from pymlir.ir import (
    AffineDim,
    AffineMap,
    AffineSymbol,
    Operation,
    Value,
    after,
    before,
)
from pymlir.rewrite import pattern
from pymlir.transforms.indices import Index
from pymlir.transforms.linalg import shapes
from pymlir.transforms.linalg.generics import (
    Operand,
    operands_of,
    queried_size,
    queried_sizes,
    remake,
)


def has_one_use(op: Operation) -> bool:
    return sum(len(list(each.uses())) for each in op.results) == 1


def can_expand(op: Operation | None, number: int) -> bool:
    """Whether the loops over this operand can be split."""
    return (
        isinstance(op, linalg.StructuredOp)
        and op.is_on_tensors
        and all(each.is_projected_permutation() for each in op.maps)
        and bool(op.maps[number].results)
    )


def _runs(lengths: Sequence[int]) -> list[list[int]]:
    return [list(range(end - n, end)) for n, end in zip(lengths, accumulate(lengths), strict=True)]


def _linearized(loops: Sequence[int], sizes: Sequence[Index]) -> Value:
    inner = [linalg.Index(loop) for loop in loops[1:]]
    position: Value = linalg.Index(loops[0])
    for index, size in zip(inner, sizes[1:], strict=True):
        scale, symbols = (size, []) if isinstance(size, int) else (AffineSymbol(0), [size])
        step = AffineMap(2, len(symbols), (AffineDim(0) + AffineDim(1) * scale,))
        position = affine.Apply(step, [index, position, *symbols])
    return position


def expand_loops(
    op: linalg.StructuredOp, number: int, groups: Groups, shape: Sequence[Index]
) -> list[Value]:
    """Build `op` anew with one operand in this larger shape. Gives values for its results."""
    extents = op.loop_extents
    sizes = [[queried_size(*extents[loop])] for loop in range(len(extents))]
    for loop, group in zip(op.maps[number].positions or (), groups, strict=True):
        sizes[loop] = [shape[dim] for dim in group]
    loops = _runs(list(map(len, sizes)))
    count = sum(map(len, loops))

    def expanded(each: Operand) -> Operand:
        value, own = each.value, each.map.positions or ()
        if (
            each.argument.number == number
            and isinstance(value, tensor.CollapseShape)
            and number < len(op.ins)
        ):
            value = value.source
        elif any(len(loops[loop]) > 1 for loop in own):
            wanted = [size for loop in own for size in sizes[loop]]
            value = shapes.expand(value, _runs([len(loops[loop]) for loop in own]), wanted)
        return Operand(
            value,
            AffineMap.projection(count, [n for loop in own for n in loops[loop]]),
            each.argument,
        )

    ins, outs = [list(map(expanded, group)) for group in operands_of(op)]
    kinds = [kind for kind, run in zip(op.iterators, loops, strict=True) for _ in run]
    splits = [
        _runs([len(loops[loop]) for loop in each.positions or ()]) for each in op.maps[len(ins) :]
    ]
    made: Operation
    if isinstance(op, linalg.Transpose):
        read = ins[0].map.positions or ()
        made = linalg.Transpose(ins[0].value, outs[0].value, list(map(read.index, range(count))))
    elif isinstance(op, linalg.Fill | linalg.Copy):
        made = type(op)([ins[0].value], [outs[0].value])
    else:
        for each in op.payload:
            if isinstance(each, linalg.Index) and loops[each.dim] != [each.dim]:
                with before(each):
                    each.replace_with(_linearized(loops[each.dim], sizes[each.dim]))
        made = remake(op, ins, outs, kinds)
    pairs = zip(map(shapes.collapse, made.results, splits), op.results, strict=True)
    return [tensor.casts.cast_to(new, old.type) for new, old in pairs]


def expand_consumer(op: linalg.StructuredOp, number: int) -> None:
    """Move the collapse that makes an input to after the op."""
    collapse = op.operands[number]
    assert isinstance(collapse, tensor.CollapseShape)
    with after(op):
        shape = queried_sizes(collapse.source)
        op.replace_with(expand_loops(op, number, collapse.reassociation, shape))


def expand_producer(op: tensor.ExpandShape) -> None:
    """Move an expansion to before the op that makes its source, which has no other use."""
    producer = op.source.op
    assert isinstance(producer, linalg.StructuredOp)
    number, position = len(producer.ins) + op.source.number, op.source.number
    with before(op, producer.site):
        results = expand_loops(producer, number, op.reassociation, op.mixed_output_shape)
        found = results[position]
        if isinstance(found, tensor.CollapseShape) and found.source.type is op.type:
            op.replace_with(found.source)
    producer.replace_with(results)


@pattern
def expansion_of_result(op: tensor.ExpandShape) -> bool:
    producer = op.source.op
    if not isinstance(producer, linalg.StructuredOp) or not has_one_use(producer):
        return False
    if producer.block is not op.block or not can_expand(
        producer, len(producer.ins) + op.source.number
    ):
        return False
    expand_producer(op)
    return True


@pattern
def collapse_of_input(op: linalg.StructuredOp) -> bool:
    for number, value in enumerate(op.ins):
        if isinstance(value, tensor.CollapseShape) and value.has_one_use and can_expand(op, number):
            expand_consumer(op, number)
            return True
    return False


PATTERNS = [expansion_of_result, collapse_of_input]
