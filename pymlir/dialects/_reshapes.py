"""What collapsing and expanding tensors and memrefs share: fields, checks, folds and patterns."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import TypeAlias

from pymlir.dialects._views import Mixed, Shape, as_value, has_identity_layout, known_int, product
from pymlir.ir import Folded, MemRefType, ShapedType, Type, Value, index
from pymlir.ods import (
    DenseI64ArrayAttr,
    DynamicIndexList,  # noqa: F401  (a format below names it)
    I64ArrayAttr,
    OpValue,
    Pure,
    array_of,
    attr,
    merge_mixed,
    operand,
    result,
    split_mixed,
    variadic,
    verify_mixed,
)
from pymlir.rewrite.patterns import canonical

Groups: TypeAlias = Sequence[Sequence[int]]
"""For each collapsed dimension, the expanded dimensions that it stands for."""

Reassociation = array_of(I64ArrayAttr)


def collapsed_shape(shape: Shape, groups: Groups) -> list[int | None]:
    parts = [[shape[dim] for dim in group] for group in groups]
    return [None if None in part else reduce(product, [1, *part]) for part in parts]


def compose_groups(coarse: Groups, fine: Groups) -> list[list[int]]:
    """The groups of two collapses in a row: by `fine`, and then by `coarse`."""
    return [[dim for middle in group for dim in fine[middle]] for group in coarse]


def groups_for_reshape(expanded: Shape, collapsed: Shape) -> list[list[int]] | None:
    """The groups that collapse one shape to the other; None if there are none, or a choice."""
    if len(expanded) <= len(collapsed):
        return None
    if not collapsed:
        return [] if all(size in (1, None) for size in expanded) else None
    forward = _earliest_groups(expanded, collapsed)
    backward = _earliest_groups(expanded[::-1], collapsed[::-1])
    if forward is None or backward is None:
        return None
    for ours, theirs in zip(forward, reversed(backward), strict=True):
        disputed = set(ours) ^ {len(expanded) - 1 - dim for dim in theirs}
        if any(expanded[dim] != 1 for dim in disputed):
            return None
    return forward


def _earliest_groups(expanded: Shape, collapsed: Shape) -> list[list[int]] | None:
    groups: list[list[int]] = []
    start = 0
    for position, wanted in enumerate(collapsed):
        # A dynamic group before this one can take any dimensions that this one skips.
        may_skip = position > 0 and collapsed[position - 1] is None and wanted is not None
        for first in range(start, len(expanded) if may_skip else start + 1):
            ends = range(first + 1, len(expanded) + 1)
            matching = (e for e in ends if collapsed_shape(expanded, [range(first, e)]) == [wanted])
            if (end := next(matching, None)) is not None:
                break
        else:
            return None
        if first > start:
            groups[-1] += range(start, first)
        groups.append(list(range(first, end)))
        start = end
    groups[-1] += range(start, len(expanded))
    return groups if collapsed_shape(expanded, groups) == list(collapsed) else None


def _shaped(type: Type) -> ShapedType:
    assert isinstance(type, ShapedType)
    return type


class Reshape(OpValue):
    """The base of a dialect's two reshapes, which narrow `source` and `output` to its types."""

    traits = [Pure]

    source: Value = operand()
    reassociation: Groups = attr(Reassociation)
    output = result()

    def result_names(self) -> Sequence[str | None]:
        return [self.declaration.fields["output"].ir_name]

    def cast(self, value: Value) -> Value:
        """Build the dialect's cast of `value` to this op's type."""
        raise NotImplementedError

    def verify_groups(self, collapsed: ShapedType, expanded: ShapedType) -> None:
        groups = self.reassociation
        if expanded.rank < collapsed.rank:
            raise self.error(f"expected '{expanded}' to have at least the rank of '{collapsed}'")
        if len(groups) != collapsed.rank:
            raise self.error(
                f"invalid number of reassociation groups: found {len(groups)}, "
                f"expected {collapsed.rank}"
            )
        if not groups:
            units = (1,) if isinstance(expanded, MemRefType) else (1, None)
            if any(size not in units for size in expanded.shape):
                raise self.error("only dimensions of size 1 can be collapsed to rank 0")
            return
        if [dim for group in groups for dim in group] != list(range(expanded.rank)):
            raise self.error(f"reassociation indices must be contiguous and cover '{expanded}'")
        wanted = collapsed_shape(expanded.shape, groups)
        for dim, (size, found) in enumerate(zip(wanted, collapsed.shape, strict=True)):
            if size != found:
                shown = "dynamic" if size is None else size
                raise self.error(f"expected collapsed dimension {dim} to be {shown}, as its group")

    def fold(self) -> Folded:
        inner, type = self.source.op, _shaped(self.type)
        if self.source.type is type:
            return self.source
        if not isinstance(inner, Reshape) or inner.name == self.name:
            return None
        if inner.source.type is not type:
            return None
        if type.num_dynamic < 2:
            return inner.source
        if inner.reassociation != self.reassociation:
            return None
        # Two dynamic sizes in one group may be split differently on the way back.
        if isinstance(inner, Expand) or all(
            [type.shape[dim] for dim in group].count(None) < 2 for group in self.reassociation
        ):
            return inner.source
        return None


class Collapse(Reshape):
    """The base of `collapse_shape`."""

    format = "$source $reassociation attr-dict `:` type($source) `into` type($output)"

    def verify_types(self) -> None:
        self.verify_groups(_shaped(self.type), _shaped(self.source.type))


class Expand(Reshape):
    """The base of `expand_shape`."""

    format = """
        $source $reassociation `output_shape`
        custom<DynamicIndexList>($output_shape, $static_output_shape)
        attr-dict `:` type($source) `into` type($output)
    """

    output_shape: Sequence[Value] = variadic(index)
    static_output_shape: Sequence[int] = attr(DenseI64ArrayAttr)

    @property
    def mixed_output_shape(self) -> list[Mixed]:
        return merge_mixed(self.output_shape, self.static_output_shape)

    def verify_types(self) -> None:
        expanded, given = _shaped(self.type), self.static_output_shape
        verify_mixed(self, "output shape", self.output_shape, given, expanded.rank)
        self.verify_groups(_shaped(self.source.type), expanded)


def _have_no_layout(*values: Value) -> bool:
    return all(has_identity_layout(each.type) for each in values)


@canonical
def merge_collapses(op: Collapse) -> Value | None:
    inner = op.source.op
    if not isinstance(inner, Collapse) or not _have_no_layout(inner.source, inner, op):
        return None
    groups = compose_groups(op.reassociation, inner.reassociation)
    return type(op)(inner.source, groups, type=op.type)


@canonical
def merge_expansions(op: Expand) -> Value | None:
    inner = op.source.op
    if not isinstance(inner, Expand) or not _have_no_layout(inner.source, inner, op):
        return None
    groups = compose_groups(inner.reassociation, op.reassociation)
    return type(op)(inner.source, groups, op.output_shape, op.static_output_shape, type=op.type)


def _nest(coarse: Groups, fine: Groups) -> list[list[int]] | None:
    """Which of the `fine` groups make up each `coarse` one; None if one straddles two."""
    owner = {dim: number for number, group in enumerate(coarse) for dim in group}
    nested: list[list[int]] = [[] for _ in coarse]
    for number, group in enumerate(fine if coarse else ()):
        if owner[group[0]] != owner[group[-1]]:
            return None
        nested[owner[group[0]]].append(number)
    return nested


def _size_of_group(sizes: Sequence[Mixed]) -> Mixed:
    from pymlir.dialects import arith

    factor, values = 1, []
    for size in sizes:
        if (known := known_int(size)) is None:
            values.append(as_value(size))
        else:
            factor *= known
    if not values:
        return factor
    found = reduce(arith.MulI, values)
    return found if factor == 1 else arith.MulI(found, as_value(factor))


@canonical
def collapse_of_expansion(op: Collapse) -> Value | None:
    inner = op.source.op
    if not isinstance(inner, Expand) or not _have_no_layout(inner.source, inner):
        return None
    source, target = _shaped(inner.source.type), _shaped(op.type)
    if source is target:
        return None
    if source.rank > target.rank:
        groups = _nest(op.reassociation, inner.reassociation)
        return None if groups is None else type(op)(inner.source, groups, type=target)
    groups = _nest(inner.reassociation, op.reassociation)
    if groups is None:
        return None
    if source.rank == target.rank:
        return op.cast(inner.source)
    sizes = inner.mixed_output_shape
    shape = [_size_of_group([sizes[dim] for dim in group]) for group in op.reassociation]
    return type(inner)(inner.source, groups, *split_mixed(shape), type=target)


def _groups_between(
    big: Shape, big_groups: Groups, small: Shape, small_groups: Groups
) -> list[list[int]] | None:
    """The groups from `big` to `small`, which both collapse to one shape by their own groups."""
    if not big_groups:
        return groups_for_reshape(big, small)
    found: list[list[int]] = []
    for wide, narrow in zip(big_groups, small_groups, strict=True):
        have, want = [big[dim] for dim in wide], [small[dim] for dim in narrow]
        if have.count(None) > 1 and want.count(None) > 1:
            return None
        groups = [[n] for n in range(len(have))] if have == want else groups_for_reshape(have, want)
        if groups is None:
            return None
        found += [[wide[0] + dim for dim in group] for group in groups]
    return found


@canonical
def expansion_of_collapse(op: Expand) -> Value | None:
    inner = op.source.op
    if not isinstance(inner, Collapse) or not _have_no_layout(inner.source, inner):
        return None
    source, target = _shaped(inner.source.type).shape, _shaped(op.type).shape
    if len(source) > len(target):
        groups = _groups_between(source, inner.reassociation, target, op.reassociation)
        return None if groups is None else type(inner)(inner.source, groups, type=op.type)
    groups = _groups_between(target, op.reassociation, source, inner.reassociation)
    if groups is None or len(source) == len(target):
        return None
    return type(op)(inner.source, groups, op.output_shape, op.static_output_shape, type=op.type)
