"""Which memory a memref names, which memrefs may share some, and what an op does with them."""

from __future__ import annotations

from collections.abc import Hashable, Sequence

from pymlir.analysis.dataflow import ForwardAnalysis
from pymlir.dialects.builtin import UnrealizedConversionCast
from pymlir.ir import MemRefType, Operation, UnrankedMemRefType, Value
from pymlir.ods import FunctionOp, Op
from pymlir.ods.interfaces import Convergent, OwnsBuffers, SelectLike, SymbolAddress, ViewLike

AnyMemRef = MemRefType | UnrankedMemRefType
Origins = frozenset[Hashable]
"""Allocations and function arguments as values, the names of globals, and None for any memory."""

ASSUMES_APART = "pymlir.assumes_apart"
"""On a module with a DMA that is right only if callers pass arguments that are apart."""

_ANYWHERE: Origins = frozenset([None])


def is_memref(value: Value) -> bool:
    return isinstance(value.type, AnyMemRef)


def viewed(buffer: Value) -> Value | None:
    """The memref that this one is a view of."""
    op = buffer.op
    if isinstance(op, UnrealizedConversionCast) and len(op.operands) == len(op.results) == 1:
        return op.operands[0] if is_memref(op.operands[0]) and is_memref(buffer) else None
    return op.viewed(buffer) if isinstance(op, ViewLike) and is_memref(buffer) else None


def root_of(buffer: Value) -> Value:
    """The memref that `buffer` is a view of, or a view of a view of; else itself."""
    while (source := viewed(buffer)) is not None:
        buffer = source
    return buffer


def base_of(view: Value) -> Value:
    """The first ranked memref whose base pointer and element type `view` has."""
    while isinstance(view.op, ViewLike) and view.op.keeps_base:
        source = viewed(view)
        if source is None or not isinstance(source.type, MemRefType):
            break
        view = source
    return view


def views_of(root: Value) -> list[Value]:
    """`root`, and every view of it."""
    found = [root]
    for each in found:
        found += [view for user in each.users for view in user.results if viewed(view) is each]
    return found


def is_allocation(value: Value) -> bool:
    """Whether it is new memory: an op's, or one of a kernel's own buffers."""
    if value.op is None:
        owner = value.block.parent_op if value.block else None
        return isinstance(owner, OwnsBuffers) and value in owner.own_buffers()
    effects = value.op.effects() if isinstance(value.op, Op) else None
    return ("allocate", value) in (effects or ()) and not any(map(is_memref, value.op.operands))


def function_of(value: Value) -> FunctionOp | None:
    """The function whose parameter this is."""
    block = value.block if value.op is None else None
    owner = block.parent_op if block is not None and block.is_entry else None
    is_parameter = isinstance(owner, FunctionOp) and value.number < len(owner.input_types)
    return owner if is_parameter else None  # type: ignore[return-value]


def own_accesses(op: Operation) -> list[tuple[Value | None, bool]]:
    """(buffer, whether written) for an op without what it holds. None is any memory."""
    effects = op.effects() if isinstance(op, Op) else None
    if effects is not None:
        return [(each, kind == "write") for kind, each in effects if kind in ("read", "write")]
    if op.is_terminator or (isinstance(op, Convergent) and not any(map(is_memref, op.operands))):
        return []
    return [(each, True) for each in op.operands if is_memref(each)] or [(None, True)]


class Aliases(ForwardAnalysis[Origins]):
    """`aliases[memref]` is where its memory may come from.

    Two arguments may be one array, unless one has `llvm.noalias`.
    """

    def may_alias(self, first: Value | None, second: Value | None) -> bool:
        """Whether two memrefs may share an element. None stands for any memory."""
        if first is None or second is None:
            return True
        return any(may_overlap(a, b) for a in self[first] for b in self[second])

    def unknown(self, value: Value) -> Origins:
        return _ANYWHERE

    def join(self, first: Origins, second: Origins) -> Origins:
        return first | second

    def argument(self, value: Value) -> Origins:
        is_origin = is_memref(value) and (function_of(value) or is_allocation(value))
        return frozenset([value]) if is_origin else _ANYWHERE

    def transfer(self, op: Operation, operands: Sequence[Origins]) -> Sequence[Origins] | None:
        if not any(map(is_memref, op.results)):
            return None
        if isinstance(op, SelectLike):
            return [frozenset().union(*map(self.__getitem__, op.choices()))]
        if isinstance(op, SymbolAddress):
            return [frozenset([op.addressed_symbol()])]
        return [self._of_result(each) for each in op.results]

    def _of_result(self, result: Value) -> Origins:
        if (source := viewed(result)) is not None:
            return self[source]
        return frozenset([result]) if is_allocation(result) else _ANYWHERE


class ProgramAliases(Aliases):
    """As `Aliases`, through the calls of a module."""

    follows_calls = True

    def may_meet(self, first: Value, second: Value, arguments_are_apart: bool) -> bool:
        """As `may_alias`, if need be with the promise that callers from outside pass no overlap."""
        if not arguments_are_apart:
            return self.may_alias(first, second)
        return None in self[first] | self[second] or not self[first].isdisjoint(self[second])


def may_overlap(first: Hashable, second: Hashable) -> bool:
    """Of two origins."""
    if first is None or second is None or first == second:
        return True
    values = [each for each in (first, second) if isinstance(each, Value)]
    return bool(values) and all(map(_may_be_shared, values))


def _may_be_shared(origin: Value) -> bool:
    function = function_of(origin)
    return (
        function is not None and "llvm.noalias" not in function.argument_attributes[origin.number]
    )
