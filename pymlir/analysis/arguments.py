"""What the host and the kernels may do with each buffer of a module."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Sequence
from enum import Flag, auto
from functools import reduce
from operator import or_

from pymlir.analysis.memory import Aliases, Origins, is_memref, viewed
from pymlir.dialects import func, gpu, memref
from pymlir.ir import Operation, Symbols, Value, i1
from pymlir.ods import FunctionOp, IntegerFunction, Op
from pymlir.ods.interfaces import SelectLike, SymbolAddress, ViewLike

TENSOR = "pymlir.tensor"
"""Marks what stands for a tensor. Such an argument is never written, and such a result is a new
buffer. Such an allocation is the compiler's, and the operands of such an op do not overlap."""


class Access(Flag):
    NONE = 0
    WRITE = auto()
    HOST = auto()
    DEVICE = auto()
    ESCAPES = auto()
    """Its address goes where no analysis can follow it, and may outlive the call."""
    FREE = auto()

    @property
    def reaches_host(self) -> bool:
        return bool(self & (Access.HOST | Access.ESCAPES))


class _Origins(Aliases):
    """Follows calls, and tells the uses of one global apart."""

    follows_calls = True

    def transfer(self, op: Operation, operands: Sequence[Origins]) -> Sequence[Origins] | None:
        if isinstance(op, SymbolAddress) and any(map(is_memref, op.results)):
            return [frozenset(op.results)]
        return super().transfer(op, operands)


class BufferAccesses:
    """`accesses[memref]` is what may be done to its memory, through any view and in any function.

    An origin is an allocation, a `memref.get_global`, a parameter of a kernel or of a function
    that can be called from outside, or None for memory of unknown origin.
    """

    def __init__(self, module: Operation) -> None:
        self._symbols, self.origins = Symbols(), _Origins(module)
        self.of_origin: defaultdict[Hashable, Access] = defaultdict(lambda: Access.NONE)
        self.lost: set[Hashable] = set()
        """The origins that may come back as memory of unknown origin."""
        on_device = [op for home in module.walk(gpu.Module) for op in home.walk()]
        self._add(on_device, Access.DEVICE)
        seen = set(on_device)
        self._add([op for op in module.walk() if op not in seen], Access.HOST)

    def __getitem__(self, buffer: Value) -> Access:
        origins = self.origins[buffer] if is_memref(buffer) else ()
        return reduce(or_, [self.of_origin[each] for each in origins], Access.NONE)

    def of_parameters(self, function: FunctionOp) -> list[Access]:
        assert isinstance(function, Operation)
        parameters = function.regions[0].arguments[: len(function.input_types)]
        return [self.of_origin[each] for each in parameters]

    def _add(self, ops: Sequence[Operation], side: Access) -> None:
        unknown, lost = Access.NONE, set[Hashable]()
        for op in ops:
            for value in filter(is_memref, op.operands):
                access, origins = self._of_use(op, value, side), self.origins[value]
                for origin in origins:
                    self.of_origin[origin] |= access
                unknown |= access if None in origins else Access.NONE
                if _is_stored(op, value) or self._hands_on_unseen(op):
                    lost |= origins
        for origin in lost:
            self.of_origin[origin] |= unknown
        self.of_origin[None] = unknown
        self.lost |= lost

    def _of_use(self, user: Operation, value: Value, side: Access) -> Access:
        if isinstance(user, func.Call | gpu.LaunchFunc):
            name = user.kernel if isinstance(user, gpu.LaunchFunc) else user.callee
            callee = self._symbols.lookup(user, name)
            if not isinstance(callee, FunctionOp) or callee.is_external:
                return Access.WRITE | (Access.DEVICE if isinstance(user, gpu.LaunchFunc) else side)
            if isinstance(user, func.Call):
                return Access.NONE  # The callee's own ops count.
            if not isinstance(callee, gpu.Func):
                return Access.WRITE | Access.DEVICE
            pairs = zip(user.arguments, self.of_parameters(callee), strict=False)
            found = reduce(or_, [access for given, access in pairs if given is value], Access.NONE)
            return (found & Access.WRITE) | Access.DEVICE if found else found
        if isinstance(user, memref.Dealloc | gpu.Dealloc):
            return Access.FREE
        if isinstance(user, memref.Prefetch):
            return side
        if isinstance(user, memref.Realloc):
            return Access.FREE | Access.WRITE | side
        if isinstance(user, ViewLike | SelectLike) or value in map(viewed, user.results):
            return Access.NONE
        if user.is_terminator or isinstance(user, gpu.HostRegister | gpu.HostUnregister):
            return Access.NONE
        if _is_stored(user, value) or _takes_address(user):
            return Access.WRITE | Access.ESCAPES
        effects = user.effects() if isinstance(user, Op) else None
        if effects is None:
            return Access.WRITE | side
        kinds = {kind for kind, subject in effects if subject in (None, value)}
        where = side if kinds and not isinstance(user, gpu.Memcpy) else Access.NONE
        if isinstance(user, gpu.Memset):
            where = Access.DEVICE
        return where | (Access.WRITE if kinds - {"read"} else Access.NONE)

    def _hands_on_unseen(self, user: Operation) -> bool:
        """Whether an operand may come back as a memref of unknown origin."""
        owner = user.parent_op if user.is_terminator and not user.successors else user
        assert owner is not None
        blocks = [*user.successors, *[each.entry for each in owner.regions if each.blocks]]
        values = *owner.results, *[each for block in blocks for each in block.arguments]
        return any(is_memref(each) and None in self.origins[each] for each in values)


def _is_stored(user: Operation, value: Value) -> bool:
    return user.name in ("memref.store", "affine.store") and user.operands[0] is value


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


def _takes_address(user: Operation) -> bool:
    """Whether the program can go on to use the memory through a pointer."""
    if isinstance(user, memref.ExtractAlignedPointerAsIndex):
        return not _is_only_compared(user)
    return user.name == "builtin.unrealized_conversion_cast"
