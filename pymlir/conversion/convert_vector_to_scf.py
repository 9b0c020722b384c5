"""Lowers n-D transfers to loops over 1-D ones, and the printing of vectors to that of scalars."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from pymlir.dialects import arith, memref, scf, vector
from pymlir.dialects._views import as_value
from pymlir.dialects.vector.base import dims_of, type_of, vector_with
from pymlir.ir import MemRefType, Operation, Value, VectorType, at_start
from pymlir.ods import AutomaticAllocationScope
from pymlir.rewrite import Pass, Pattern, option, pattern, rewrite
from pymlir.transforms.vector import transfers
from pymlir.transforms.vector.building import both, part_of, positions, spread
from pymlir.transforms.vector.transfers import Transfer, row_transfer, row_type, stepped
from pymlir.transforms.vector.unrolling import close_print, unroll_print

__all__ = ["ConvertVectorToSCF", "patterns"]

Position = Sequence[int | Value]


def _lane_count(type: VectorType) -> Value:
    size = as_value(type.shape[0])
    return arith.MulI(size, vector.VScale()) if type.scalable[0] else size


def _guarded(
    inside: Value | None, move: Callable[[], Sequence[Value]], old: Sequence[Value]
) -> Sequence[Value]:
    return move() if inside is None else scf.if_(inside, move, lambda: old)


def _move_row(
    op: Transfer, position: Position, state: Sequence[Value], mask: Value | None, row: Value | None
) -> Sequence[Value]:
    """Gives the row read or the tensor written; `state` is that for a row out of bounds."""
    indices, inside = stepped(op, position)
    base = state[0] if state and row else op.base
    return _guarded(inside, lambda: row_transfer(op, base, indices, mask, row).results, state)


def _padding_row(op: Transfer) -> list[Value]:
    return [spread(op.padding, row_type(op))] if isinstance(op, vector.TransferRead) else []


def _unrolled(op: Transfer) -> Sequence[Value]:
    padding = _padding_row(op)
    state: Sequence[Value] = (
        [spread(padding[0], op.vector_type)] if padding else [op.base] * len(op.results)
    )
    for position in positions(op.vector_type, -1):
        mask = op.mask and part_of(op.mask, position)
        if isinstance(op, vector.TransferWrite):
            state = _move_row(op, position, state, mask, part_of(op.value, position))
        else:
            (row,) = _move_row(op, position, padding, mask, None)
            state = [vector.Insert.at(row, state[0], *position)]
    return state


def _buffer(
    scope: Operation, op: Operation, type: VectorType, value: Value | None
) -> tuple[Value, Value]:
    """Stack memory for a vector, holding `value`: as a whole, and as a memref of its rows."""
    region = next(each for each in scope.regions if each.contains(op))
    with at_start(region.entry):
        whole = memref.Alloca(type=MemRefType((), type))
    if value is not None:
        memref.Store(value, whole, [])
    rows = MemRefType(type.shape[:-1], vector_with(dims_of(type)[-1:], type.element))
    return whole, vector.TypeCast(whole, type=rows)


def _looped(op: Transfer, scope: Operation) -> Sequence[Value]:
    written = op.value if isinstance(op, vector.TransferWrite) else None
    whole, rows = _buffer(scope, op, op.vector_type, written)
    masks = op.mask and _buffer(scope, op, type_of(op.mask), op.mask)[1]
    padding, shape = _padding_row(op), op.vector_type.shape

    def loops(position: list[Value], state: Sequence[Value]) -> Sequence[Value]:
        if len(position) < len(shape) - 1:
            size = shape[len(position)]
            return scf.for_(0, size, 1, state, lambda i, *carried: loops([*position, i], carried))
        mask = masks and memref.Load(masks, position)
        if written:
            return _move_row(op, position, state, mask, memref.Load(rows, position))
        memref.Store(_move_row(op, position, padding, mask, None)[0], rows, position)
        return []

    state = loops([], [op.base] * len(op.results) if written else [])
    return state if written else [memref.Load(whole, [])]


def _by_elements(op: Transfer) -> Sequence[Value]:
    """A 1-D transfer whose elements are not next to one another."""

    def element(lane: Value, *state: Value) -> Sequence[Value]:
        indices, inside = stepped(op, [lane])

        def move() -> Sequence[Value]:
            if isinstance(op, vector.TransferRead):
                return [vector.Insert.at(memref.Load(op.base, indices), state[0], lane)]
            return memref.Store(vector.Extract.at(op.value, lane), op.base, indices).results

        return _guarded(both(inside, op.mask and vector.Extract.at(op.mask, lane)), move, state)

    return scf.for_(0, _lane_count(op.vector_type), 1, _padding_row(op), element)


@pattern
def print_in_a_loop(op: vector.Print) -> list[Value] | None:
    source = op.source
    if source is None or len(dims_of(source.type)) != 1:
        return None
    vector.Print(None, "open")
    with scf.loop(0, _lane_count(type_of(source))) as lane:
        with scf.when(arith.CmpI("ne", lane, as_value(0))):
            vector.Print(None, "comma")
        vector.Print(vector.Extract.at(source, lane), "no_punctuation")
    close_print(op)
    return []


def patterns(
    full_unroll: bool = False, lower_tensors: bool = False, target_rank: int = 1
) -> list[Pattern]:
    """With `full_unroll` there is a transfer for each row, and no loop or buffer."""

    @pattern
    def lower_transfer(op: Transfer) -> Sequence[Value] | None:
        type, base = op.vector_type, op.base.type
        if op.enclosing_mask or any(type.scalable[:-1]) or not transfers.has_scalar_elements(op):
            return None
        if not (lower_tensors or isinstance(base, MemRefType)):
            return None
        if not transfers.is_in_order(op):
            return transfers.reordered(op)
        if 1 < type.rank <= target_rank:
            return None
        if type.rank > 1:
            scope = next((up for up in op.ancestors() if up.has(AutomaticAllocationScope)), None)
            return _unrolled(op) if full_unroll or scope is None else _looped(op, scope)
        if type.rank and isinstance(base, MemRefType):
            is_dense = base.strided is not None and base.strided.strides[-1] == 1
            return None if is_dense and op.is_minor_identity else _by_elements(op)
        return None

    return [lower_transfer, print_in_a_loop, unroll_print]


class ConvertVectorToSCF(Pass, name="convert-vector-to-scf"):
    """Lower n-D and strided transfers, and the printing of vectors, to loops."""

    full_unroll: bool = option(default=False, help="repeat the 1-D transfers, with no loop")
    lower_tensors: bool = option(default=False, help="lower transfers on tensors too")
    target_rank: int = option(default=1, help="leave the transfers of at most this rank")
    lower_scalable: bool = option(default=False, help="no effect: only the last axis may scale")

    def run(self, root: Operation) -> None:
        rewrite(root, patterns(self.full_unroll, self.lower_tensors, self.target_rank))
