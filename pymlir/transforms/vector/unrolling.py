"""Ops on n-D vectors that LLVM has only for one row, as one op for each row."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from pymlir.dialects import arith, vector
from pymlir.dialects._views import as_value
from pymlir.dialects.vector.base import dims_of, type_of, vector_with
from pymlir.ir import MemRefType, Value, VectorType, insert
from pymlir.rewrite import pattern
from pymlir.transforms.vector.building import (
    Position,
    assemble,
    both,
    part_of,
    positions,
    spread,
)
from pymlir.transforms.vector.transfers import (
    Transfer,
    extent,
    has_scalar_elements,
    is_in_order,
    row_mask_type,
    row_transfer,
    stepped,
)

Access = (
    vector.Load
    | vector.Store
    | vector.MaskedLoad
    | vector.MaskedStore
    | vector.Gather
    | vector.Scatter
)


def _each_row(
    op: Access | Transfer, type: VectorType, build: Callable[[Position], Any]
) -> Sequence[Value]:
    if op.results:
        return [assemble(type, -1, build)]
    for position in positions(type, -1):
        build(position)
    return []


@pattern
def unroll_access(op: Access) -> Sequence[Value] | None:
    type = type_of(op if isinstance(op, Value) else op.value)
    if type.rank < 2 or not isinstance(op.base.type, MemRefType) or op.base.type.element is type:
        return None
    types = [vector_with(dims_of(type)[-1:], type.element)] * len(op.results)

    def row(position: Position) -> Value | None:
        operands = [part_of(v, position) if dims_of(v.type) else v for v in op.operands]
        if not isinstance(op, vector.Gather | vector.Scatter):
            first = op.operands.index(op.base) + 1
            for axis, step in enumerate(position, len(op.indices) - type.rank):
                if step and axis < 0:
                    raise op.error("cannot be lowered: its vector has more rows than its memref")
                if step:
                    operands[first + axis] = arith.AddI(op.indices[axis], as_value(step))
        # What is promised of the first row's address says nothing of the others.
        is_first = not any(position) or isinstance(op, vector.Gather | vector.Scatter)
        attributes = {k: v for k, v in op.attributes.items() if k != "alignment" or is_first}
        made = insert(op.create(operands, types, attributes, site=op.site))
        return made if isinstance(made, Value) else None

    return _each_row(op, type, row)


@pattern
def unroll_transfer(op: Transfer) -> Sequence[Value] | None:
    """A row that is out of bounds is masked off as a whole, so there is no branch."""
    if not isinstance(op.base.type, MemRefType) or not is_in_order(op):
        return None
    if op.vector_type.rank < 2 or not has_scalar_elements(op):
        return None

    def row(position: Position) -> Transfer:
        indices, inside = stepped(op, position)
        mask = both(
            op.mask and part_of(op.mask, position), inside and spread(inside, row_mask_type(op))
        )
        written = part_of(op.value, position) if isinstance(op, vector.TransferWrite) else None
        return row_transfer(op, op.base, indices, mask, written)

    return _each_row(op, op.vector_type, row)


@pattern
def mask_out_of_bounds(op: Transfer) -> Transfer | None:
    if not isinstance(op.base.type, MemRefType) or not has_scalar_elements(op):
        return None
    if len(op.axes) != 1 or (axis := op.axes[0]) is None or op.in_bounds[0]:
        return None
    room = arith.SubI(extent(op.base, axis), op.indices[axis])
    mask, twin = both(op.mask, vector.CreateMask([room], type=row_mask_type(op))), op.clone()
    twin.mask, twin.in_bounds = mask, [True]
    return insert(twin)


@pattern
def select_among_rows(op: vector.Extract | vector.Insert) -> Value | None:
    """Only the last index may be a value in LLVM, so each choice for another one is tried."""
    whole, position = type_of(op.source if isinstance(op, vector.Extract) else op), op.position
    varying = [(n, e) for n, e in enumerate(position[: whole.rank - 1]) if isinstance(e, Value)]
    if not varying:
        return None
    axis, entry = varying[0]
    found: Value | None = None
    for (choice,) in positions(vector_with([dims_of(whole)[axis]], whole.element)):
        twin = op.clone()
        twin.position = [*position[:axis], choice, *position[axis + 1 :]]
        insert(twin)
        found = (
            arith.Select(arith.CmpI("eq", entry, as_value(choice)), twin, found) if found else twin
        )
    return found


def close_print(op: vector.Print) -> None:
    """Build what follows the last element."""
    vector.Print(None, "close")
    if op.punctuation == "newline":
        # Upstream would read the next op's result as the operand of a bare `vector.print`.
        vector.Print(string="\n")
    elif op.punctuation != "no_punctuation":
        vector.Print(None, op.punctuation)


@pattern
def unroll_print(op: vector.Print) -> list[Value] | None:
    source = op.source
    if source is None or not isinstance(source.type, VectorType) or any(source.type.scalable[:1]):
        return None
    vector.Print(None, "open")
    for position in positions(source.type, 1):
        if any(position):
            vector.Print(None, "comma")
        vector.Print(part_of(source, position), "no_punctuation")
    close_print(op)
    return []
