"""Tokens on a GPU: ops run in program order, which every dependency respects."""

from __future__ import annotations

from collections.abc import Collection

from pymlir.dialects import air, arith, func
from pymlir.ir import Block, Operation, Value, at_start, before, i1
from pymlir.ir.builder import insert
from pymlir.ods import is_effect_free
from pymlir.transforms.air.structure import values_defined_by
from pymlir.transforms.core.inlining import move_here


def start_producers_first(root: Operation, as_one: Collection[str] = ()) -> None:
    """Delay each asynchronous op that gets from a channel until after the ops that put to it.

    A get from any channel of `as_one` may need a put to any other.
    """
    ends: dict[Operation, set[tuple[str, type]]] = {}
    for end in root.walk(air.ChannelEnd):
        name = "" if end.chan_name in as_one else end.chan_name
        for op in (end, *end.ancestors()):
            ends.setdefault(op, set()).add((name, type(end)))
    for block in dict.fromkeys(op.block for op in ends if op.block is not None):
        ops = [op for op in block if op in ends]
        for position, op in enumerate(ops):
            wanted = {(name, air.ChannelPut) for name, kind in ends[op] if kind is air.ChannelGet}
            if air.token in op.result_types:
                for producer in [later for later in ops[position + 1 :] if ends[later] & wanted]:
                    if op.is_before(producer):
                        _delay(op, producer, block, ends)


def _delay(
    consumer: Operation,
    producer: Operation,
    block: Block,
    ends: dict[Operation, set[tuple[str, type]]],
) -> None:
    """Move `consumer`, with all that must follow it, after `producer`, unless that is one."""
    moved, queues = {consumer: None}, set(ends[consumer])
    op = consumer
    while op is not producer and op.next_op is not None:
        op = op.next_op
        uses = any(value.op in moved for inner in op.walk() for value in inner.operands)
        wanted = {
            (name, air.ChannelPut) for name, kind in ends.get(op, ()) if kind is air.ChannelGet
        }
        is_fed = op is not producer and air.token in op.result_types and bool(wanted & queues)
        if uses or is_fed or queues & ends.get(op, set()):
            can_wait = air.token in op.result_types or (is_effect_free(op) and bool(op.results))
            if op is producer or not can_wait:
                return
            moved[op] = None
            queues |= ends.get(op, set())
    anchor = producer.next_op
    for op in moved:
        block.insert(op, anchor)


def remove_tokens(root: Operation) -> None:
    """Make every op synchronous. A token that a loop or a function passes on becomes `true`."""
    for function in root.walk(func.Func):
        if air.token in (*function.input_types, *function.output_types):
            inputs, outputs = (
                [i1 if type is air.token else type for type in types]
                for types in (function.input_types, function.output_types)
            )
            function.set_signature(inputs, outputs)
        _remove_from(function)


def _remove_from(function: func.Func) -> None:
    tokens: list[Value] = []
    for op in function.walk():
        tokens += [each for each in values_defined_by(op) if each.type is air.token]
    if tokens:
        with at_start(function.body.entry, function.site):
            signalled = arith.Constant(1, i1)
        for token in tokens:
            token.replace_all_uses_with(signalled)
            token.type = i1
    for op in function.walk(post_order=True):
        if isinstance(op, air.WaitAll):
            op.erase()
        elif isinstance(op, air.Execute):
            with before(op):
                op.replace_with([signalled, *move_here(op.body.entry)])
        elif isinstance(op, air.AsyncOp):
            op.dependencies = ()
            if op.results:
                with before(op):
                    insert(op.create(op.operands, (), op.attributes, op.regions, site=op.site))
                op.erase()
