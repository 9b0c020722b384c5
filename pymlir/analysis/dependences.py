"""Which runs of two memory accesses may touch one element."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import product
from typing import NamedTuple

from pymlir.analysis.forms import Form
from pymlir.analysis.iterations import Iteration
from pymlir.analysis.memory import Aliases, is_allocation, root_of, views_of
from pymlir.dialects import affine, memref
from pymlir.ir import MemRefType, Operation, Value
from pymlir.ir.dominance import Dominance
from pymlir.ods import FunctionOp, Op, RecursiveEffects
from pymlir.ods.interfaces import IndexedAccess, ViewLike

AffineAccess = affine.Load | affine.Store | affine.VectorLoad | affine.VectorStore


class Access(NamedTuple):
    """One effect of one op. Freeing counts as writing, and a `buffer` of None is any memory."""

    op: Operation
    buffer: Value | None
    is_write: bool

    def element(self, run: Iteration) -> list[Form] | None:
        """The subscripts of any one element that it touches; None if they cannot be told."""
        op, type = self.op, self.buffer.type if self.buffer else None
        if not isinstance(type, MemRefType) or (type.strided and 0 in type.strided.strides):
            return None
        if not isinstance(op, IndexedAccess) or (extents := op.extents()) is None:
            return None
        starts = (
            run.results(op.applied)
            if isinstance(op, AffineAccess)
            else [run[each] for each in op.indices]
        )
        return [at + run.system.unknown(0, n - 1) for at, n in zip(starts, extents, strict=True)]


def accesses_in(*roots: Operation) -> list[Access]:
    """Those of these ops, and of the ops inside them."""
    found, pending = [], list(roots)
    while pending:
        op = pending.pop()
        effects = op.effects() if isinstance(op, Op) else None
        if effects is not None:
            found += [Access(op, on, kind != "read") for kind, on in effects if kind != "allocate"]
        elif not op.is_terminator:
            found.append(Access(op, None, True))
        if effects is None or op.has(RecursiveEffects):
            pending += [inner for each in op.regions for block in each.blocks for inner in block]
    return found[::-1]


def is_private(buffer: Value) -> bool:
    """Whether it is an allocation that only the ops which name it, or a view of it, can touch."""
    views = views_of(root_of(buffer))
    return is_allocation(views[0]) and all(
        isinstance(user, ViewLike | memref.Dim)
        or (
            user.operands.count(view) == 1
            and not user.regions
            and any(each.buffer is view for each in accesses_in(user))
        )
        for view in views
        for user in view.users
    )


class Conflict(NamedTuple):
    """Runs of two accesses, one of them a write, constrained to touch the same element."""

    first: Access
    second: Access
    first_run: Iteration
    second_run: Iteration

    def distances(self, variables: Iterable[Value]) -> list[Form]:
        """How far each induction variable goes from the first run to the second."""
        return [self.second_run[each] - self.first_run[each] for each in variables]

    def is_possible(self, *naturals: Form, zeros: Iterable[Form] = ()) -> bool:
        return self.first_run.system.is_feasible(*naturals, zeros=zeros)

    def may_lead(self, *vectors: Sequence[Form]) -> bool:
        """Whether all these vectors may be lexicographically positive at once."""
        for levels in product(*[range(len(each)) for each in vectors]):
            pairs = list(zip(vectors, levels, strict=True))
            zeros = [form for vector, level in pairs for form in vector[:level]]
            if self.is_possible(*[vector[level] - 1 for vector, level in pairs], zeros=zeros):
                return True
        return False

    def may_differ(self, vector: Sequence[Form]) -> bool:
        """Whether some entry may be other than 0."""
        return any(self.is_possible(each * sign - 1) for each in vector for sign in (1, -1))


class Dependences:
    """Answers for the IR as it is when asked.

    Two arguments may be one array, unless one has `llvm.noalias` or `distinct_arguments` is set.
    """

    def __init__(self, distinct_arguments: bool = False) -> None:
        self._distinct_arguments = distinct_arguments
        self._aliases = Aliases()
        self._is_private = cache(is_private)

    def may_alias(self, first: Value | None, second: Value | None) -> bool:
        if first is None or second is None:
            named = first or second
            return named is None or not self._is_private(named)
        origins = self._aliases[first], self._aliases[second]
        if self._distinct_arguments and None not in origins[0] | origins[1]:
            return bool(origins[0] & origins[1])
        return self._aliases.may_alias(first, second)

    def may_clash(self, firsts: Iterable[Access], seconds: Iterable[Access]) -> bool:
        """Whether one of the lists writes a buffer that the other touches, anywhere."""
        return any(
            (a.is_write or b.is_write) and self.may_alias(a.buffer, b.buffer)
            for a, b in product(firsts, seconds)
        )

    def conflicts(
        self, firsts: Iterable[Access], seconds: Iterable[Access], scope: Operation | None = None
    ) -> Iterator[Conflict]:
        """The pairs that may conflict. Each run has its own values for those inside `scope`."""
        for first, second in product(firsts, seconds):
            if self.may_clash([first], [second]) and not _are_of_different_ages(first, second):
                shared = Iteration()
                found = Conflict(first, second, Iteration(shared, scope), Iteration(shared, scope))
                found.first_run.reach(first.op)
                found.second_run.reach(second.op)
                shared.system.zeros += _gaps(found, scope)
                if found.is_possible():
                    yield found

    def within(self, loop: Operation) -> Iterator[Conflict]:
        """The conflicts between runs of a loop's body, bar those on what the body allocates."""
        accesses = [each for each in accesses_in(loop) if not is_local(each.buffer, loop)]
        return self.conflicts(accesses, accesses, loop)

    def is_carried_by(self, loop: affine.For) -> bool:
        """Whether two iterations may conflict."""
        variable = [loop.induction_variable]
        return any(each.may_lead(each.distances(variable)) for each in self.within(loop))


def _are_of_different_ages(first: Access, second: Access) -> bool:
    """Whether one's buffer is allocated after a branch has passed the other's to a block.

    In one visit of a block they then differ, though a later visit may be passed the allocation.
    """
    if first.buffer is None or second.buffer is None:
        return False
    passed, made = sorted(map(root_of, (first.buffer, second.buffer)), key=is_allocation)
    if passed.op is not None or passed.block is None or passed.block.is_entry or made.op is None:
        return False
    is_in_function = is_allocation(made) and isinstance(made.op.parent_op, FunctionOp)
    return is_in_function and Dominance().is_available(passed, made.op)


def is_local(buffer: Value | None, loop: Operation) -> bool:
    """Whether each iteration of `loop` allocates this buffer anew."""
    return buffer is not None and is_allocation(root := root_of(buffer)) and loop.contains(root)


def _gaps(conflict: Conflict, scope: Operation | None) -> list[Form]:
    """The differences of the subscripts, in the closest buffer that both accesses are of."""
    first, second = _places(conflict.first, conflict.first_run), _places(*conflict[1::2])
    for buffer in first:
        if buffer in second and not (scope and scope.contains(buffer)):
            return [a - b for a, b in zip(first[buffer], second[buffer], strict=True)]
    return []


def _places(access: Access, run: Iteration) -> dict[Value, list[Form]]:
    """The element in the access's buffer, and in each that it is a subview of."""
    buffer, element = access.buffer, access.element(run)
    if buffer is None or element is None:
        return {}
    places = {buffer: element}
    while isinstance(buffer, memref.SubView) and not buffer.strides:
        inner, dropped = iter(element), buffer.dropped_dims
        steps = enumerate(zip(buffer.mixed_offsets, buffer.static_strides, strict=True))
        element = [run[at] + (0 if dim in dropped else next(inner) * by) for dim, (at, by) in steps]
        places[buffer := buffer.source] = element
    return places
