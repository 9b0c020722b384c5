"""What each handle holds while a script runs, and how a transform op is found and applied."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import singledispatch
from typing import Any, TypeAlias

from pymlir.dialects.transform import TransformOp, dialect
from pymlir.dialects.transform.base import AnyValueType, Ops, OpType, ParamType
from pymlir.ir import Attribute, Block, IntegerAttr, MLIRError, Operation, Symbols, Value, index
from pymlir.ods import merge_mixed
from pymlir.rewrite.patterns import annotated_roots

Payload: TypeAlias = list[Any]
"""The ops, values or attributes of one handle."""
Outcome: TypeAlias = Sequence[Iterable[Any]] | None
"""The payload of each result of a transform op."""
_Transform: TypeAlias = Callable[[Any, "State"], Outcome]

_MAX_DEPTH = 100


class Silenceable(MLIRError):
    """A transform did not apply. A sequence may suppress that, and go on."""


class State:
    """`state[handle]` is its payload. Ops that have been erased since drop out."""

    def __init__(self, root: Operation, sequences: Mapping[str, Any]) -> None:
        self.root = root
        self.sequences = sequences
        """The named sequences that have bodies, in the module and its libraries."""
        self.symbols = Symbols()
        self._payloads: dict[Value, Payload] = {}
        self._consumers: dict[Value, Operation] = {}
        self._depth = 0

    def __getitem__(self, handle: Value) -> Payload:
        if consumer := self._consumers.get(handle):
            error = MLIRError("uses a handle that an earlier transform has invalidated")
            raise error.note("its payload was consumed here", consumer.site)
        if handle not in self._payloads:
            raise MLIRError("uses a handle that no transform has defined")
        return [each for each in self._payloads[handle] if not _is_gone(each)]

    def __setitem__(self, handle: Value, entries: Iterable[Any]) -> None:
        type, payload = handle.type, list(entries)
        kind = Operation if Ops.accepts(type) else Value if type is AnyValueType() else Attribute
        for each in payload:
            if not isinstance(each, kind):
                raise MLIRError(f"a handle of type '{type}' cannot hold {each!r}")
            name = getattr(each, "name", None)
            if isinstance(type, OpType) and name != type.op_name:
                raise Silenceable(f"incompatible payload operation name: '{name}' in '{type}'")
            if isinstance(type, ParamType) and getattr(each, "type", None) is not type.element:
                raise Silenceable(f"expected parameters of type '{type.element}', not {each}")
        self._payloads[handle] = payload
        self._consumers.pop(handle, None)

    def one(self, handle: Value, kind: Any = object) -> Any:
        """The only entry of a handle, which must be a `kind`."""
        if len(payload := self[handle]) != 1:
            raise Silenceable(f"expected a handle with one entry, not {len(payload)}")
        return require(payload[0], kind)

    def sizes(self, handles: Sequence[Value], static: Sequence[int], at: int = 0) -> list[Any]:
        """A list of sizes for the target at this position, each an integer or an index."""
        payloads = [self[each] for each in handles]
        if any(len(each) <= at for each in payloads):
            raise Silenceable("expected as many dynamic sizes as target ops")
        return merge_mixed([size_of(each[at]) for each in payloads], static)

    def replace(self, old: Operation, new: Operation) -> None:
        """Make the handles to `old` follow it."""
        for payload in self._payloads.values():
            payload[:] = [new if each is old else each for each in payload]

    def run(
        self, block: Block, arguments: Sequence[Payload], suppress: bool = False
    ) -> list[Payload]:
        """Apply the ops of a sequence. Gives what it yields."""
        if len(arguments) != len(block.arguments) or not block.terminator.is_terminator:
            raise MLIRError(f"expected a sequence that takes {len(arguments)} handles, and yields")
        if self._depth > _MAX_DEPTH:
            raise MLIRError("sequences are nested too deeply; recursion is not allowed")
        for handle, payload in zip(block.arguments, arguments, strict=True):
            self[handle] = payload
        self._depth += 1
        try:
            for op in block.ops[:-1]:
                self._step(op, suppress)
        finally:
            self._depth -= 1
        return [self[each] for each in block.terminator.operands]

    def _step(self, op: Operation, suppress: bool) -> None:
        stale: list[Value] = []
        try:
            for handle in op.consumed() if isinstance(op, TransformOp) else ():
                stale += self._handles_into(handle)
            outcome = list(apply(op, self) or ())
            if len(outcome) != len(op.results):
                raise Silenceable(f"has {len(op.results)} results, but gives {len(outcome)}")
            for handle, payload in zip(op.results, outcome, strict=True):
                self[handle] = payload
        except MLIRError as error:
            if not (suppress and isinstance(error, Silenceable)):
                raise error.at(op.site) from None
            for handle in op.results:
                self[handle] = ()
        self._consumers |= dict.fromkeys([each for each in stale if each.op is not op], op)

    def _handles_into(self, handle: Value) -> list[Value]:
        """The handles to the ops of this one, and to what is inside those."""
        ops = self[handle]
        doomed: set[Any] = {inner for op in ops for inner in op.walk()}
        doomed |= {result for op in doomed for result in op.results}
        return [each for each, payload in self._payloads.items() if not doomed.isdisjoint(payload)]


def _is_gone(entry: Any) -> bool:
    op = entry.op if isinstance(entry, Value) else entry
    return isinstance(op, Operation) and op.is_erased


def require(entry: Any, kind: Any) -> Any:
    if not isinstance(entry, kind):
        what = f"'{entry.name}'" if isinstance(entry, Operation) else repr(entry)
        error = Silenceable(f"does not apply to {what}")
        raise (
            error.note("the payload is here", entry.site) if isinstance(entry, Operation) else error
        )
    return entry


def size_of(entry: Any) -> Any:
    """A parameter as an integer, or an op as its index."""
    if isinstance(entry, IntegerAttr):
        return entry.value
    if isinstance(entry, Operation) and list(entry.result_types) == [index]:
        return entry.results[0]
    raise Silenceable("expected sizes to be integer parameters, or ops that give one index")


@singledispatch
def apply(op: Operation, state: State) -> Outcome:
    """Run one transform. `@applies` says how, for a class of them."""
    raise op.error("is not supported by the transform interpreter")


def applies(function: _Transform) -> _Transform:
    """Register `f(op, state)` for the classes in the annotation of `op`."""
    for kind in annotated_roots(function):
        apply.register(kind, function)
    return function


def applies_to(*names: str) -> Callable[[_Transform], _Transform]:
    """As `applies`, for the ops `transform.NAME`, which have no classes of their own to name."""

    def register(function: _Transform) -> _Transform:
        for name in names:
            apply.register(dialect.ops[f"transform.{name}"], function)
        return function

    return register


@contextmanager
def built_by(op: Operation) -> Iterator[list[Operation]]:
    """Afterwards, the list has the ops that are new in the block of `op`."""
    block, built = op.block, list[Operation]()
    old = set(block or ())
    yield built
    built += [each for each in block or () if each not in old]


def for_each(op: Any, state: State, kind: Any, function: Callable[[Any], Outcome]) -> Outcome:
    """Join what `function` gives for each op of the target. Its errors are silenceable."""
    joined: list[Payload] = [[] for _ in op.results]
    for target in [require(each, kind) for each in state[op.target]]:
        try:
            outcome = list(function(target) or ()) if not target.is_erased else [()] * len(joined)
        except MLIRError as error:
            failure = Silenceable(error.diagnostic.message, op.site)
            raise failure.note("when applied to this op", target.site) from None
        if len(outcome) != len(joined):
            raise Silenceable(f"has {len(joined)} results, but gives {len(outcome)}")
        for payload, more in zip(joined, outcome, strict=True):
            payload += more
    return joined
