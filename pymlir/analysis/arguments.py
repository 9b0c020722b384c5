"""What a function may do with the memrefs that it is given."""

from __future__ import annotations

from collections.abc import Hashable
from enum import Flag, auto
from functools import reduce
from operator import or_

from pymlir.analysis.memory import Aliases, is_memref
from pymlir.dialects import func, gpu, memref
from pymlir.ir import Operation, Symbols, Value, i1
from pymlir.ods import IntegerFunction, Op
from pymlir.ods.interfaces import SelectLike, ViewLike


class Access(Flag):
    NONE = 0
    WRITE = auto()
    HOST = auto()
    DEVICE = auto()


class ArgumentAccesses:
    """`accesses[function]` has an entry for each parameter. Calls and launches are followed."""

    def __init__(self) -> None:
        self._symbols = Symbols()
        self._known: dict[Operation, list[Access]] = {}

    def __getitem__(self, function: Operation) -> list[Access]:
        if function not in self._known:
            parameters = function.regions[0].arguments[: len(function.input_types)]  # type: ignore[attr-defined]
            side = Access.DEVICE if function.enclosing(gpu.Module) else Access.HOST
            # What a recursive call is taken to do.
            self._known[function] = [Access.WRITE | side] * len(parameters)
            found = self._by_origin(function, side) if any(map(is_memref, parameters)) else {}
            self._known[function] = [found.get(each, Access.NONE) for each in parameters]
        return self._known[function]

    def _by_origin(self, function: Operation, side: Access) -> dict[Hashable, Access]:
        aliases, found = Aliases(function), dict[Hashable, Access]()
        lost: set[Hashable] = set()
        for op in function.walk():
            for value in filter(is_memref, op.operands):
                access = self._of_use(op, value, side)
                for origin in aliases[value]:
                    found[origin] = found.get(origin, Access.NONE) | access
                if _hands_on_unseen(op, aliases):
                    lost |= aliases[value]
        return found | {each: found[each] | found.get(None, Access.NONE) for each in lost}

    def _of_use(self, user: Operation, value: Value, side: Access) -> Access:
        if isinstance(user, func.Call | gpu.LaunchFunc):
            name = user.kernel if isinstance(user, gpu.LaunchFunc) else user.callee
            callee = self._symbols.lookup(user, name)
            if callee is None or not callee.regions or not callee.regions[0].blocks:
                return Access.WRITE | (Access.DEVICE if isinstance(user, gpu.LaunchFunc) else side)
            pairs = zip(user.arguments, self[callee], strict=False)
            return reduce(or_, [access for given, access in pairs if given is value], Access.NONE)
        if isinstance(user, ViewLike | SelectLike) or user.is_terminator:
            return Access.NONE
        effects = user.effects() if isinstance(user, Op) else None
        if effects is None or _lets_escape(user, value):
            return Access.WRITE | side
        kinds = {kind for kind, subject in effects if subject in (None, value)}
        where = side if kinds and not isinstance(user, gpu.Memcpy) else Access.NONE
        if isinstance(user, gpu.Memset):
            where = Access.DEVICE
        return where | (Access.WRITE if kinds - {"read"} else Access.NONE)


def _hands_on_unseen(user: Operation, aliases: Aliases) -> bool:
    """Whether an operand may come back as a memref of unknown origin."""
    owner = user.parent_op if user.is_terminator and not user.successors else user
    assert owner is not None
    blocks = [*user.successors, *[each.entry for each in owner.regions if each.blocks]]
    values = *owner.results, *[each for block in blocks for each in block.arguments]
    return any(is_memref(each) and None in aliases[each] for each in values)


def _is_only_compared(address: Value) -> bool:
    derived = [address]
    for value in derived:
        for user in value.users:
            if not isinstance(user, IntegerFunction):
                return False
            derived += [
                each for each in user.results if each.type is not i1 and each not in derived
            ]
    return True


def _lets_escape(user: Operation, value: Value) -> bool:
    """Whether the address goes where no analysis of memrefs can follow it."""
    return (
        (isinstance(user, memref.Store) and user.value is value)
        or (isinstance(user, memref.ExtractAlignedPointerAsIndex) and not _is_only_compared(user))
        or user.name == "builtin.unrealized_conversion_cast"
    )
