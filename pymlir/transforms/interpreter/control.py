"""Sequences and their control flow."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from pymlir.dialects.transform import control
from pymlir.ir import (
    Operation,
    SymbolRefAttr,
)
from pymlir.ods import IsolatedFromAbove
from pymlir.transforms.interpreter.state import (
    Outcome,
    Payload,
    Silenceable,
    State,
    applies,
)


def call(
    user: Any,
    name: SymbolRefAttr,
    state: State,
    arguments: Sequence[Payload],
    suppress: bool = False,
) -> list[Payload]:
    sequence = control.sequence_named(user, name, state.symbols)
    if sequence.is_external and (sequence := state.sequences.get(name.root, sequence)).is_external:
        raise user.error(f"names {name}, which has no body")
    return state.run(sequence.body.entry, arguments, suppress)


def _matched(
    user: Any, name: SymbolRefAttr, state: State, arguments: Sequence[Payload]
) -> list[Payload] | None:
    try:
        return call(user, name, state, arguments)
    except Silenceable:
        return None


def _joined(op: Operation, yields: Iterable[Sequence[Payload]], count: int) -> list[Payload]:
    joined: list[Payload] = [[] for _ in range(count)]
    for each in yields:
        if len(each) != count:
            raise op.error(f"expects its sequences to yield {count} handles")
        for payload, more in zip(joined, each, strict=True):
            payload += more
    return joined


@applies
def include(op: control.Include, state: State) -> Outcome:
    arguments = [state[each] for each in op.arguments]
    return call(op, op.callee, state, arguments, op.on_failure == "suppress")


@applies
def sequence(op: control.InlineSequence, state: State) -> Outcome:
    arguments = [state[op.root] if op.root else [state.root], *[state[each] for each in op.extra]]
    return state.run(op.body.entry, arguments, op.on_failure == "suppress")


@applies
def alternatives(op: control.Alternatives, state: State) -> Outcome:
    scopes = state[op.scope] if op.scope else [state.root]
    if any(
        each.block is None or each.contains(op) or not each.has(IsolatedFromAbove)
        for each in scopes
    ):
        raise op.error("needs a scope that is isolated from above, and does not hold the script")
    for choice in op.choices:
        copies = [each.clone() for each in scopes]
        for copy, original in zip(copies, scopes, strict=True):
            copy.move_before(original)
        try:
            results = state.run(choice.entry, [copies])
        except Silenceable:
            for copy in copies:
                copy.erase()
            continue
        for copy, original in zip(copies, scopes, strict=True):
            original.replace_with(copy.results)
        return results
    raise Silenceable("all alternatives failed")


@applies
def foreach(op: control.Foreach, state: State) -> Outcome:
    payloads = [state[each] for each in op.targets]
    if len(set(map(len, payloads))) > 1 and not op.with_zip_shortest:
        raise Silenceable("expected handles that have equally many entries")
    rows = zip(*payloads, strict=False)
    yields = [state.run(op.body.entry, [[each] for each in row]) for row in rows]
    return _joined(op, yields, len(op.results))


@applies
def foreach_match(op: control.ForeachMatch, state: State) -> Outcome:
    roots, yields = state[op.root], []
    for root in roots:
        for each in root.walk(post_order=True):
            for matcher, action in zip(op.matchers, op.actions, strict=False):
                arguments = [[each], *[state[handle] for handle in op.inputs]]
                is_candidate = each is not root or op.restrict_root
                if is_candidate and (found := _matched(op, matcher, state, arguments)) is not None:
                    yields.append(call(op, action, state, found))
                    break
    return [roots, *_joined(op, yields, len(op.outputs))]


@applies
def collect_matching(op: control.CollectMatching, state: State) -> Outcome:
    ops = [each for root in state[op.root] for each in root.walk(post_order=True)]
    found = [_matched(op, op.matcher, state, [[each]]) for each in ops]
    return _joined(op, [each for each in found if each is not None], len(op.results))
