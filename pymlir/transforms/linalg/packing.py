"""Makes a structured op work on operands that are laid out in tiles."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from pymlir.dialects import arith, linalg
from pymlir.dialects._views import Mixed, known_int
from pymlir.dialects.affine.builders import apply, s0, s1
from pymlir.dialects.linalg.base import element_of
from pymlir.ir import AffineDim, AffineMap, Value, before
from pymlir.ods import Op, split_mixed
from pymlir.transforms.linalg.combiners import combiners
from pymlir.transforms.linalg.generalize import generalize
from pymlir.transforms.linalg.loop_order import interchange
from pymlir.transforms.linalg.shapes import empty
from pymlir.transforms.linalg.tileable import StructuredTiling, dimensions

__all__ = ["contraction_loops", "pack", "pack_matmul", "transpose_pack"]


class _Layout(NamedTuple):
    """The tiled dimensions, their tiles, and the order of the outer dimensions if it changes."""

    dims: Sequence[int]
    tiles: Sequence[Mixed]
    outer: Sequence[int] = ()

    def pack(self, value: Value, padding: Value | bool) -> linalg.Pack:
        """With True, the padding is 0."""
        sizes = dimensions(value)
        for dim, tile in zip(self.dims, self.tiles, strict=True):
            sizes[dim] = apply(s0.ceildiv(s1), (), [sizes[dim], tile])
        sizes = [sizes[dim] for dim in self.outer] or sizes
        dest = empty([*sizes, *self.tiles], element_of(value))
        dynamic, static = split_mixed(self.tiles)
        padding = arith.Constant(0, element_of(value)) if padding is True else padding
        return linalg.Pack(
            value, dest, outer_dims_perm=self.outer, inner_dims_pos=self.dims,
            static_inner_tiles=static, padding_value=padding or None, inner_tiles=dynamic,
        )  # fmt: skip

    def unpack(self, value: Value, dest: Value) -> Value:
        dynamic, static = split_mixed(self.tiles)
        return linalg.Unpack(
            value, dest, outer_dims_perm=self.outer, inner_dims_pos=self.dims,
            static_inner_tiles=static, inner_tiles=dynamic,
        ).results[0]  # fmt: skip


def _divides(tile: Mixed, size: int | None) -> bool:
    known = known_int(tile)
    return bool(known) and size is not None and size % (known or 1) == 0


def _ignores_zeros(op: linalg.StructuredOp, loop: int) -> bool:
    """Whether iterations of `loop` that read only padding leave the results as they are."""
    if not all(isinstance(each, Op) and each.is_speculatable() for each in op.payload.ops[:-1]):
        return False
    if op.iterators[loop] == "parallel":
        return True

    def is_zero(value: Value) -> bool:
        if isinstance(value, arith.ExtF | arith.ExtSI | arith.ExtUI | arith.MulI | arith.MulF):
            return all(map(is_zero, value.operands))
        is_input = value in op.payload.arguments[: len(op.ins)]
        return is_input and AffineDim(loop) in op.maps[value.number].results

    return all(each and each.kind == "add" and is_zero(each.term) for each in combiners(op))


def pack(op: linalg.StructuredOp, sizes: Sequence[Mixed]) -> linalg.Generic:
    """Replace `op` by packs, a generic op with an inner loop for each size but 0, and unpacks."""
    rank, static = len(op.iterators), op.loop_sizes
    if len(sizes) != rank or not op.results or any(op.walk(linalg.Index)):
        raise op.error(f"must be on tensors, use no linalg.index, and be given {rank} sizes")
    loops = [loop for loop in range(rank) if known_int(sizes[loop]) != 0]
    for loop in loops:
        uses = [[e for e in map.results if AffineDim(loop) in e.walk()] for map in op.maps]
        if (known_int(sizes[loop]) or 0) < 0 or any(e not in ([], [AffineDim(loop)]) for e in uses):
            raise op.error(f"cannot be packed along loop {loop}")
        if not (_divides(sizes[loop], static[loop]) or _ignores_zeros(op, loop)):
            raise op.error(f"would compute something else if loop {loop} were padded with 0")
    operands, maps, layouts = [], [], []
    with before(op):
        for value, map in zip(op.operands, op.maps, strict=True):
            own = [loop for loop in loops if AffineDim(loop) in map.results]
            dims = [map.results.index(AffineDim(loop)) for loop in own]
            layouts.append(layout := _Layout(dims, [sizes[loop] for loop in own]))
            is_exact = all(_divides(sizes[loop], static[loop]) for loop in own)
            operands.append(layout.pack(value, not is_exact).results[0] if own else value)
            inner = [AffineDim(rank + loops.index(loop)) for loop in own]
            maps.append(AffineMap(rank + len(loops), 0, (*map.results, *inner)))
        count, kinds = len(op.ins), [op.iterators[loop] for loop in (*range(rank), *loops)]
        packed = linalg.Generic(operands[:count], operands[count:], maps, kinds, regions=op.regions)
        results = zip(layouts[count:], packed.results, op.outs, strict=True)
        op.replace_with([each.unpack(new, out) if each.dims else new for each, new, out in results])
    return packed


def contraction_loops(op: linalg.StructuredOp) -> list[list[int]]:
    """Of an op with two inputs and an output: its batch loops, and those of a matmul's m, n, k."""
    a, b, c = [{e.position for e in map.results if isinstance(e, AffineDim)} for map in op.maps]
    return [sorted(each) for each in (a & b & c, (a & c) - b, (b & c) - a, (a & b) - c)]


def pack_matmul(
    op: linalg.StructuredOp,
    sizes: Sequence[Mixed],
    order: Sequence[int] = (0, 1, 2),
    multiples: Sequence[int] = (),
) -> linalg.Generic:
    """Pack the m, n and k of a contraction, which become its last loops at the places in `order`.

    A loop with a number in `multiples` gets one tile: its size, rounded up to that.
    """
    roles = contraction_loops(op)[1:] if (len(op.ins), len(op.outs)) == (2, 1) else [[]]
    if not all(roles) or len(sizes) != 3 or sorted(order) != [0, 1, 2]:
        raise op.error("must hold a matmul, and be given three sizes and their order")
    generic, loops = generalize(op), [each[-1] for each in roles]
    by_place = [order.index(place) for place in range(3)]
    others = [loop for loop in range(len(generic.iterators)) if loop not in loops]
    interchange(generic, [*others, *[loops[role] for role in by_place]])
    with before(generic):
        extents, tiles = StructuredTiling(generic).domain()[-3:], list(sizes)
        for role, multiple in enumerate(multiples[:3]):
            if multiple:
                tiles[role] = apply(s0.ceildiv(multiple) * multiple, (), [extents[order[role]]])
    return pack(generic, [*[0] * len(others), *[tiles[role] for role in by_place]])


def transpose_pack(
    op: linalg.Generic, number: int, outer: Sequence[int] = (), inner: Sequence[int] = ()
) -> None:
    """Reorder the outer and inner dimensions of an operand that is a pack, and of its unpack."""
    old, written = op.operands[number].op, number - len(op.ins)
    users = op.results[written].users if written >= 0 else []
    if not isinstance(old, linalg.Pack) or not all(
        isinstance(each, linalg.Unpack) and each.same_tiling_as(old) for each in users
    ):
        raise op.error("must have a pack as that operand, and only its unpack may use the result")
    rank, count = len(old.outer_order), len(old.tiles)
    order, inner = list(outer or range(rank)), list(inner or range(count))
    if sorted(order) != list(range(rank)) or sorted(inner) != list(range(count)):
        raise op.error(f"needs permutations of {rank} outer and {count} inner dimensions")
    layout = _Layout(
        [old.inner_dims_pos[n] for n in inner],
        [old.tiles[n] for n in inner],
        [old.outer_order[n] for n in order] if outer else old.outer_dims_perm,
    )
    with before(old):
        op.set_operand(number, layout.pack(old.source, old.padding_value or False).results[0])
    maps = list(op.maps)
    moved = [maps[number].results[n] for n in (*order, *[rank + n for n in inner])]
    maps[number] = AffineMap(len(op.iterators), 0, tuple(moved))
    op.indexing_maps = maps
    if written >= 0:
        op.results[written].type = op.operands[number].type
    for each in users:
        with before(each):
            each.replace_with(layout.unpack(op.results[written], each.operands[1]))
    if old.is_unused:
        old.erase()
