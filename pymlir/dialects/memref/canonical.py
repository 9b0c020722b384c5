"""The canonical forms of memref ops."""

from __future__ import annotations

from collections.abc import Sequence

from pymlir.dialects._reshapes import collapsed_shape
from pymlir.dialects._structured import inline_body
from pymlir.dialects._views import (
    Mixed,
    as_value,
    fold_constants,
    has_identity_layout,
    in_bounds,
    known_int,
    slice_fields,
)
from pymlir.dialects.memref.access import Copy, Load, Store
from pymlir.dialects.memref.allocation import Alloc, Alloca, AllocaScope, Dealloc, Realloc
from pymlir.dialects.memref.base import layout_of, ranked
from pymlir.dialects.memref.casts import Cast, can_cast, uncast
from pymlir.dialects.memref.layouts import (
    collapsed_type,
    expanded_type,
    is_rank_reduced,
    subview_type,
    without_dims,
)
from pymlir.dialects.memref.metadata import Dim, ExtractStridedMetadata
from pymlir.dialects.memref.views import (
    CollapseShape,
    ExpandShape,
    ReinterpretCast,
    Reshape,
    SubView,
    View,
    reinterpret,
)
from pymlir.ir import MemRefType, Operation, Type, Value, after, constant_int, index
from pymlir.ods import AutomaticAllocationScope, Op, RecursiveEffects, split_mixed
from pymlir.rewrite.patterns import canonical


def _cast_to(type: Type, value: Value) -> Value:
    return value if value.type is type else Cast(value, type=type)


def _with_constant_sizes(
    type: MemRefType, dynamic: Sequence[Value]
) -> tuple[MemRefType, list[Value]] | None:
    """The type with those of its `dynamic` sizes that are constants, and the other sizes."""
    left = iter(dynamic)
    sizes = fold_constants([next(left) if n is None else n for n in type.shape], minimum=0)
    if sizes is None:
        return None
    shape = tuple([size if isinstance(size, int) else None for size in sizes])
    return type.with_(shape=shape), split_mixed(sizes)[0]


# Allocations.


@canonical
def allocate_constant_sizes(op: Alloc | Alloca) -> Value | None:
    if (found := _with_constant_sizes(ranked(op), op.dynamic_sizes)) is None:
        return None
    kept = op.discardable_attributes
    static = type(op)(found[1], op.symbols, op.alignment, attributes=kept, type=found[0])
    return Cast(static, type=op.type)


@canonical
def erase_unread_allocation(op: Alloc | Alloca | Realloc) -> bool:
    def only_fills(user: Operation) -> bool:
        return isinstance(user, Dealloc) or (isinstance(user, Store) and user.value is not op)

    if not all(map(only_fills, op.users)):
        return False
    for user in op.users:
        user.erase()
    op.erase()
    return True


def _may_use_stack(op: Operation) -> bool:
    """Whether the op itself, leaving aside those inside it, may allocate on the stack."""
    if op.has(RecursiveEffects):
        return False
    effects = op.effects() if isinstance(op, Op) else None
    if effects is None:
        return True
    return not isinstance(op, Alloc | Realloc) and any(kind == "allocate" for kind, _ in effects)


def _ops_in_scope(scope: AllocaScope) -> list[Operation]:
    """The ops inside, but not those inside a further allocation scope."""
    found, pending = [], scope.body.entry.ops[::-1]
    while pending:
        found.append(op := pending.pop())
        if not op.has(AutomaticAllocationScope):
            pending += reversed([e for region in op.regions for b in region.blocks for e in b])
    return found


def _ends_its_region(op: Operation) -> bool:
    region, following = op.parent_region, op.next_op
    is_last = following is not None and following.next_op is None
    return is_last and region is not None and len(region.blocks) == 1


@canonical
def inline_alloca_scope(op: AllocaScope) -> Sequence[Value] | None:
    if any(map(_may_use_stack, _ops_in_scope(op))):
        parent = op.parent_op
        if parent is None or not parent.has(AutomaticAllocationScope) or not _ends_its_region(op):
            return None
    return inline_body(op.body, op)


@canonical
def hoist_from_alloca_scope(op: AllocaScope) -> bool:
    """Move allocations to the enclosing scope, if that ends when this one does."""
    outermost: Operation = op
    for outer in op.ancestors():
        if outer.has(AutomaticAllocationScope):
            break
        if not _ends_its_region(outermost):
            return False
        outermost = outer
    else:
        return False
    if outermost is op or not _ends_its_region(outermost):
        return False
    allocations = [
        each
        for each in op.walk(Alloca)
        if not any(outermost.contains(operand) for operand in each.operands)
    ]
    for each in allocations:
        each.move_before(outermost)
    return bool(allocations)


# Copies and queries.


@canonical
def copy_without_casts(op: Copy) -> bool:
    operands = [
        each.source
        if isinstance(each, Cast)
        and isinstance(each.source.type, MemRefType)
        and isinstance(each.type, MemRefType)
        and each.source.type.shape == each.type.shape
        else each
        for each in op.operands
    ]
    if operands == list(op.operands):
        return False
    op.operands = operands
    return True


@canonical
def erase_idle_copy(op: Copy) -> Sequence[Value] | None:
    is_empty = any(isinstance(type, MemRefType) and 0 in type.shape for type in op.operand_types)
    return [] if is_empty or op.source is op.target else None


def _is_available_at(value: Value, op: Operation) -> bool:
    """A quick test, which may say no too often, of whether `op` could use `value`."""
    if value.block is op.block:
        return value.op is None or value.op.is_before(op)
    return value.block is not None and any(
        outer.block is value.block and (value.op is None or value.op.is_before(outer))
        for outer in op.ancestors()
    )


@canonical
def dim_of_reshape(op: Dim) -> Value | None:
    from pymlir.dialects import arith

    reshape = op.source
    if not isinstance(reshape, Reshape) or not _is_available_at(op.index, reshape):
        return None
    # The shape may be overwritten between the two ops.
    with after(reshape, op.site):
        size = Load(reshape.shape, [op.index])
        return size if size.type is index else arith.IndexCast(size, type=index)


@canonical
def replace_known_metadata(op: ExtractStridedMetadata) -> bool:
    known = [each for each in op.results[1:] if not op.is_unknown_or_unused(each)]
    for each in known:
        each.replace_all_uses_with(as_value(op.static_value(each) or 0))
    return bool(known)


# Views.


def _comparable(claims: Sequence[int | None], entries: Sequence[Mixed]) -> list[Mixed]:
    """Each entry as an integer, if a type or a constant fixes it."""
    known = [
        known_int(e) if claim is None else claim for claim, e in zip(claims, entries, strict=True)
    ]
    return [
        entry if number is None else number for number, entry in zip(known, entries, strict=True)
    ]


def _described(type: MemRefType, *entries: Sequence[Mixed]) -> list[list[Mixed]]:
    layout = layout_of(type)
    return list(map(_comparable, ([layout.offset], type.shape, layout.strides), entries))


@canonical
def reinterpret_own_metadata(op: ReinterpretCast) -> Value | None:
    query = op.source.op
    if not isinstance(query, ExtractStridedMetadata):
        return None
    before = _described(ranked(query.source), [query.offset], query.sizes, query.strides)
    if before == _described(ranked(op), op.mixed_offsets, op.mixed_sizes, op.mixed_strides):
        return _cast_to(op.type, query.source)
    op.source = query.source
    return op


def _constant_entries(
    op: ReinterpretCast | SubView,
) -> tuple[list[Mixed], list[Mixed], list[Mixed]] | None:
    """The offsets, sizes and strides with constants written in place; None if there are none."""
    old = op.mixed_offsets, op.mixed_sizes, op.mixed_strides
    # A subview keeps a stride of zero dynamic.
    strides = None if isinstance(op, SubView) and 0 in map(known_int, op.strides) else old[2]
    new = fold_constants(old[0], 0), fold_constants(old[1], 0), fold_constants(strides or ())
    return (new[0] or old[0], new[1] or old[1], new[2] or old[2]) if any(new) else None


@canonical
def reinterpret_with_constants(op: ReinterpretCast) -> Value | None:
    if (entries := _constant_entries(op)) is None:
        return None
    (offset,), sizes, strides = entries
    return Cast(reinterpret(op.source, offset, sizes, strides), type=op.type)


def _resliced(
    op: SubView, source: Value, entries: tuple[list[Mixed], list[Mixed], list[Mixed]]
) -> Value | None:
    """The same view from another source or other entries, if a subview can say that."""
    full = subview_type(ranked(source), *entries)
    type = without_dims(full, op.dropped_dims)
    is_valid = in_bounds(ranked(source).shape, *entries) and is_rank_reduced(full, type)
    if not is_valid or not can_cast(type, op.type):
        return None
    return Cast(SubView(source, *slice_fields(*entries), type=type), type=op.type)


@canonical
def subview_with_constants(op: SubView) -> Value | None:
    entries = _constant_entries(op)
    return entries and _resliced(op, op.source, entries)


@canonical
def subview_of_cast(op: SubView) -> Value | None:
    source = uncast(op.source)
    if source is op.source or any(constant_int(each) is not None for each in op.operands[1:]):
        return None
    return _resliced(op, source, (op.mixed_offsets, op.mixed_sizes, op.mixed_strides))


@canonical
def subview_of_everything(op: SubView) -> Value | None:
    source = ranked(op.source)
    if source.rank != ranked(op).rank or not op.is_dense_from_origin or not source.is_static:
        return None
    is_whole = tuple(map(known_int, op.mixed_sizes)) == source.shape
    return _cast_to(op.type, op.source) if is_whole else None


@canonical
def collapse_of_cast(op: CollapseShape) -> Value | None:
    source = uncast(op.source)
    type = None if source is op.source else collapsed_type(ranked(source), op.reassociation)
    if type is None:
        return None
    if type is op.type:
        op.source = source
        return op
    return Cast(CollapseShape(source, op.reassociation, type=type), type=op.type)


@canonical
def expansion_of_cast(op: ExpandShape) -> Value | None:
    source = uncast(op.source)
    if source is op.source:
        return None
    sizes = fold_constants(op.mixed_output_shape, 0) or op.mixed_output_shape
    shape = [size if isinstance(size, int) else None for size in sizes]
    if tuple(collapsed_shape(shape, op.reassociation)) != ranked(source).shape:
        return None
    type = expanded_type(ranked(source), shape, op.reassociation)
    return _cast_to(op.type, ExpandShape(source, op.reassociation, *split_mixed(sizes), type=type))


@canonical
def view_with_constant_sizes(op: View) -> Value | None:
    if (found := _with_constant_sizes(ranked(op), op.sizes)) is None:
        return None
    return Cast(View(op.source, op.byte_shift, found[1], type=found[0]), type=op.type)


@canonical
def view_of_cast(op: View) -> bool:
    cast = op.source
    if not isinstance(cast, Cast) or not isinstance(cast.source.type, MemRefType):
        return False
    if not has_identity_layout(cast.source.type):
        return False
    op.source = cast.source
    return True
