"""What a function may do with the memrefs that it is given."""

from __future__ import annotations

from collections.abc import Iterator
from enum import Flag, auto

from pymlir.dialects import func, gpu, memref
from pymlir.ir import Operation, Symbols, Value
from pymlir.ods import Op
from pymlir.runtime.values import AnyMemRef


class Access(Flag):
    NONE = 0
    WRITE = auto()
    HOST = auto()
    DEVICE = auto()


def accesses_of(function: Operation, count: int, symbols: Symbols) -> list[Access]:
    """For each of the first `count` arguments."""
    side = Access.DEVICE if isinstance(function, gpu.Func) else Access.HOST
    arguments = function.regions[0].arguments[:count]
    return [
        _follow(each, side, symbols) if isinstance(each.type, AnyMemRef) else Access.NONE
        for each in arguments
    ]


def _follow(argument: Value, side: Access, symbols: Symbols) -> Access:
    found, seen, pending = Access.NONE, set(), [(argument, side)]
    while pending:
        value, side = item = pending.pop()
        if item in seen:
            continue
        seen.add(item)
        for user in value.users:
            if isinstance(user, func.Call | gpu.LaunchFunc):
                is_launch = isinstance(user, gpu.LaunchFunc)
                callee = symbols.lookup(
                    user, user.kernel if isinstance(user, gpu.LaunchFunc) else user.callee
                )
                inside = Access.DEVICE if is_launch else side
                if callee is None or not callee.regions or not callee.regions[0].blocks:
                    found |= Access.WRITE | inside
                    continue
                pairs = zip(user.arguments, callee.regions[0].arguments, strict=False)
                pending += [(inner, inside) for given, inner in pairs if given is value]
            else:
                found |= _direct(user, value, side)
            pending += [(each, side) for each in _aliases(user)]
    return found


def _direct(user: Operation, value: Value, side: Access) -> Access:
    effects = user.effects() if isinstance(user, Op) else None
    stored = isinstance(user, memref.Store) and user.value is value
    if (
        effects is None
        or stored
        or isinstance(user, memref.ExtractAlignedPointerAsIndex)
        or user.name == "builtin.unrealized_conversion_cast"
    ):
        return Access.WRITE | side
    kinds = {kind for kind, subject in effects if subject in (None, value)}
    where = side if kinds and not isinstance(user, gpu.Memcpy) else Access.NONE
    if isinstance(user, gpu.Memset):
        where = Access.DEVICE
    return where | (Access.WRITE if kinds - {"read"} else Access.NONE)


def _aliases(user: Operation) -> Iterator[Value]:
    """The memrefs that an op may make of its operands, or hand them on as."""
    parent = user.parent_op
    hands_back = user.is_terminator and not user.successors and not isinstance(user, func.Return)
    owner = parent if hands_back and parent is not None else user
    blocks = [*user.successors, *[each.entry for each in owner.regions if each.blocks]]
    for value in (*owner.results, *[each for block in blocks for each in block.arguments]):
        if isinstance(value.type, AnyMemRef):
            yield value
