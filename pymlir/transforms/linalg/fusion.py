"""Fusing an elementwise producer into the structured op that reads its result."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

from pymlir.dialects import affine, linalg
from pymlir.dialects._reshapes import (
    collapse_of_expansion,
    expansion_of_collapse,
    merge_collapses,
    merge_expansions,
)
from pymlir.dialects.affine.canonical import compose_and_simplify
from pymlir.dialects.linalg import canonical
from pymlir.dialects.tensor import canonical_casts, canonical_values
from pymlir.ir import AffineDim, AffineMap, Operation, at_start, before, insert
from pymlir.rewrite import Pass, Pattern, pattern
from pymlir.transforms.linalg import generics, reshapes
from pymlir.transforms.linalg.generics import Operand, covers, operands_of, remake
from pymlir.transforms.simplify import simplify

__all__ = ["FuseElementwiseOps", "can_fuse", "fuse"]


def _producer_loops(consumer: linalg.StructuredOp, number: int) -> AffineMap:
    """From the consumer's loops to the point of the producer's that makes the element read."""
    value: Any = consumer.operands[number]
    written = value.op.maps[len(value.op.ins) + value.number].positions
    inverse = AffineMap.projection(len(written), list(map(written.index, range(len(written)))))
    return inverse.compose(consumer.maps[number])


def can_fuse(consumer: linalg.StructuredOp, number: int) -> bool:
    """Whether an input can be computed where it is read."""
    value = consumer.operands[number]
    producer = value.op
    if not isinstance(producer, linalg.StructuredOp) or number >= len(consumer.ins):
        return False
    if not generics.is_parallel(producer):
        return False
    if not producer.maps[len(producer.ins) + value.number].is_permutation:
        return False
    to_producer, maps = _producer_loops(consumer, number), list(consumer.maps)
    del maps[number]
    for each, map, _ in operands_of(producer)[0]:
        maps.append(map.compose(to_producer))
        if map.positions is None and not generics.fits(each, map, maps[-1], consumer.loop_sizes):
            return False
    return covers(maps, len(consumer.iterators))


def fuse(consumer: linalg.StructuredOp, number: int, kept: Collection[int] = ()) -> linalg.Generic:
    """Replace the consumer by an op that computes one of its inputs itself.

    The producer stays. Its results `kept` are also the new op's first ones.
    """
    producer: Any = consumer.operands[number].op
    to_producer, block = _producer_loops(consumer, number), consumer.payload
    (ins, outs), (their_ins, their_outs) = operands_of(consumer), operands_of(producer)
    values: dict[Any, Any] = {}

    def adopted(each: Operand, position: int) -> Operand:
        values[each.argument] = block.add_argument(each.argument.type, each.argument.site, position)
        return Operand(each.value, each.map.compose(to_producer), values[each.argument])

    outs[:0] = [adopted(their_outs[n], len(ins) + place) for place, n in enumerate(kept)]
    fused = ins[number]
    ins[number : number + 1] = [adopted(each, number + n) for n, each in enumerate(their_ins)]
    *body, end = producer.payload.ops
    with at_start(block, producer.site):
        is_indexed = any(isinstance(each, linalg.Index) for each in body)
        point = [linalg.Index(loop) for loop in range(to_producer.num_dims * is_indexed)]
        for each in body:
            if not isinstance(each, linalg.Index):
                insert(each.clone(values))
            elif isinstance(expr := to_producer.results[each.dim], AffineDim):
                values[each] = point[expr.position]
            else:
                values[each] = affine.Apply(AffineMap(len(point), 0, (expr,)), point)
    for each in point:
        if not each.has_uses and each not in values.values():
            each.erase()
    made = [values.get(each, each) for each in end.operands]
    fused.argument.replace_all_uses_with(made[fused.value.number])
    block.terminator.operands = [*[made[n] for n in kept], *block.terminator.operands]
    with before(consumer):
        generic = remake(consumer, ins, outs)
    consumer.replace_with(generic.results[len(kept) :])
    return generic


@pattern
def fuse_only_use(op: linalg.Generic) -> bool:
    for number, value in enumerate(op.ins):
        producer = value.op
        if not isinstance(producer, linalg.Generic) or not reshapes.has_one_use(producer):
            continue
        if can_fuse(op, number):
            outputs = operands_of(producer)[1]
            fuse(op, number, [n for n, each in enumerate(outputs) if each.argument.has_uses])
            return True
    return False


RESHAPE_FORMS = [
    merge_collapses,
    merge_expansions,
    collapse_of_expansion,
    expansion_of_collapse,
    canonical_casts.collapse_before_cast,
    canonical_casts.expand_to_static_shape,
    canonical_values.reshape_by_making_anew,
]
"""The canonical forms of reshapes."""


class FuseElementwiseOps(Pass, name="linalg-fuse-elementwise-ops", thread_safe=True):
    """Fuse each elementwise linalg.generic on tensors into its only user, across reshapes."""

    def run(self, root: Operation) -> None:
        simplify(
            root,
            [
                fuse_only_use,
                generics.use_filler,
                generics.use_constant,
                generics.write_to_empty,
                generics.drop_unused_operands,
                generics.drop_unused_accumulation,
                *reshapes.PATTERNS,
                Pattern(compose_and_simplify.function, [affine.Apply]),
                Pattern(canonical.erase_identity.function, [linalg.Generic]),
                *RESHAPE_FORMS,
                canonical.erase_loop_over_nothing,
                canonical.move_cast_to_output,
                canonical.infer_static_shapes,
            ],
        )
