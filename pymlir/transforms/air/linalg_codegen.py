"""Tiling linalg ops for AIR's memories, as loops that `convert-to-air` makes launches and herds."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from itertools import groupby
from math import prod

from pymlir.analysis.sizes import byte_size
from pymlir.dialects import air, linalg, memref, scf
from pymlir.dialects.linalg.base import element_of, is_buffer, shape_of
from pymlir.ir import IntegerAttr, MLIRError, Operation, StringAttr, at_end, before, index
from pymlir.rewrite import Pass, option, rewrite
from pymlir.transforms import indices as ix
from pymlir.transforms.core.inlining import move_here
from pymlir.transforms.linalg.promotion import promote
from pymlir.transforms.linalg.tiling import tile, tiled_loops
from pymlir.transforms.memref.fold_alias_ops import merge_subviews

__all__ = ["AirLinalgCodegen"]

_MARKER = "__internal_linalg_transform__"
_USUAL_TILE = 32
_CONVOLUTION = "linalg.conv_2d_nchw_fchw"
_CONVOLUTION_TILE = 1, 32, 32, 32, 32, 3, 3


class AirLinalgCodegen(Pass, name="air-linalg-codegen"):
    """Tile matmuls, convolutions and generics on memrefs, and copy the tiles to spaces 1 and 2."""

    herd_size: tuple[int, ...] = option(default=(), help="PEs for a generic; 2 by 2 by default.")
    l1_tile_size: tuple[int, ...] = option(default=(), help="A PE's tile, along each loop.")
    l2_tile_size: tuple[int, ...] = option(default=(), help="A segment's tile; none by default.")
    l1_tile_permute: tuple[int, ...] = option(default=(), help="The loops' order in a PE.")
    l2_tile_permute: tuple[int, ...] = option(default=(), help="Their order in a segment.")
    l1_promote_operands: tuple[int, ...] = option(default=(), help="Copy only these to space 2.")
    l2_promote_operands: tuple[int, ...] = option(default=(), help="Copy only these to space 1.")
    l1_promote: bool = option(default=True, help="Copy tiles to space 2.")
    l2_promote: bool = option(default=True, help="Copy tiles to space 1.")
    l1_size: int = option(default=32768, help="The bytes from which a generic's L1 tile follows.")
    l2_size: int = option(default=0, help="The bytes from which its L2 tile follows; 0 for none.")
    input_filter: str = option(default="", help=f"Take only the ops whose {_MARKER} is this.")

    def run(self, root: Operation) -> None:
        sizes = [*self.l1_tile_size, *self.l2_tile_size, self.l1_size, self.l2_size]
        if min(sizes) < 0 or min(self.herd_size, default=1) < 1:
            raise MLIRError("air-linalg-codegen takes no negative size, and no empty herd")
        for op in root.walk(linalg.StructuredOp):
            marker = op.attributes.get(_MARKER, StringAttr(""))
            is_known = isinstance(op, linalg.Matmul | linalg.Generic) or op.name == _CONVOLUTION
            if is_known and marker is StringAttr(self.input_filter) and not op.is_on_tensors:
                op.set_attribute(_MARKER, None)
                self._tile(op)

    def _tile(self, op: linalg.StructuredOp) -> None:
        is_generic, count = isinstance(op, linalg.Generic), len(op.iterators)
        if self.l2_tile_size or (is_generic and self.l2_size):
            sizes = _sizes(self.l2_tile_size, [1 if is_generic else 2 * _USUAL_TILE] * count)
            op = _tile(
                op, sizes if self.l2_tile_size else _fitted(op, self.l2_size), self.l2_tile_permute
            )
            _promote(op, air.SHARED, self.l2_promote_operands, self.l2_promote)
        if is_generic:
            sizes = _sizes(self.l1_tile_size, [1] * count)
            sizes = sizes if self.l1_tile_size or not self.l1_size else _fitted(op, self.l1_size)
            op = _tile(op, _shares(op, sizes, _sizes(self.herd_size, [2, 2])))
            op = _tile(op, sizes, self.l1_tile_permute, parallel=0)
        elif op.name == _CONVOLUTION:
            sizes = _sizes(self.l1_tile_size, _CONVOLUTION_TILE)
            op = _tile(op, sizes, self.l1_tile_permute, parallel=len(self.herd_size) or 2)
        else:
            op = _tile(op, _sizes(self.l1_tile_size, [_USUAL_TILE] * count), self.l1_tile_permute)
        _promote(op, air.PRIVATE, self.l1_promote_operands, self.l1_promote)


def _sizes(given: Sequence[int], defaults: Sequence[int]) -> list[int]:
    return [*given, *defaults[len(given) :]][: len(defaults)]


def _fitted(op: linalg.StructuredOp, room: int) -> list[int]:
    """Tile sizes that divide the loops, each about as often, so that the operands about fit."""
    trips = ix.integers(op.loop_sizes)
    shapes = [ix.integers(shape_of(each)) for each in op.operands if is_buffer(each)]
    if not trips or 0 in trips or None in shapes:
        return [_USUAL_TILE] * len(op.iterators)
    elements = [byte_size(element_of(each)) for each in op.operands if is_buffer(each)]
    excess = -(
        -sum(prod(shape or ()) * n for shape, n in zip(shapes, elements, strict=True)) // room
    )
    if excess <= 1:
        return trips
    cuts = [min(int(excess ** (1 / len(trips))), trip) for trip in trips[:-1]]
    cuts.append(max(1, excess // prod(cuts)))
    limits = [max(1, trip // max(cut, 2)) for trip, cut in zip(trips, cuts, strict=True)]
    return [
        next(size for size in range(limit, 0, -1) if trip % size == 0)
        for trip, limit in zip(trips, limits, strict=True)
    ]


def _shares(op: linalg.StructuredOp, sizes: list[int], herd: Sequence[int]) -> list[int]:
    """Each PE's part of the first two loops. Where that is one tile, its size in `sizes` is 0."""
    shares = []
    for loop, (trip, pes) in enumerate(zip(op.loop_sizes, herd, strict=False)):
        if trip is not None and (pes > trip or pes < trip // (sizes[loop] or trip)):
            shares.append(trip // pes or trip)
        else:
            shares.append(sizes[loop])
            sizes[loop] = 0
    return shares


def _tile(
    op: linalg.StructuredOp, sizes: Sequence[int], order: Sequence[int] = (), parallel: int = 64
) -> linalg.StructuredOp:
    """Of the first `parallel` loops that this makes, those that are no reduction are parallel."""
    if sorted(order[: len(sizes)]) != [*range(len(order[: len(sizes)]))]:
        raise op.error(f"cannot have its loops in the order {list(order)}")
    sizes = [min(size, trip or size) for size, trip in zip(sizes, op.loop_sizes, strict=False)]
    kinds = [op.iterators[loop] for loop in tiled_loops(sizes, order)]
    tiled, loops = tile(op, sizes, order)
    is_parallel = {loop: n < parallel and kinds[n] == "parallel" for n, loop in enumerate(loops)}
    for run in [list(run) for is_so, run in groupby(loops, is_parallel.get) if is_so]:
        _as_parallel(run)
    assert isinstance(tiled, linalg.StructuredOp)
    return tiled


def _as_parallel(nest: Sequence[scf.For | scf.Forall]) -> None:
    with before(nest[0]):
        lower, upper, steps = zip(*[loop.operands for loop in nest], strict=True)
        merged = scf.Parallel(lower, upper, steps)
    with at_end(merged.body.add_block([index] * len(nest)), merged.site):
        for loop, variable in zip(nest, merged.body.arguments, strict=True):
            loop.body.arguments[0].replace_all_uses_with(variable)
        move_here(nest[-1].body.entry)
        scf.Reduce()
    nest[0].erase()


def _promote(op: linalg.StructuredOp, space: int, operands: Collection[int], wanted: bool) -> None:
    if op.parent_op is not None and op.parent_op.dialect_name == "scf":
        rewrite(op.parent_op, [merge_subviews])
    chosen = [
        number
        for number, each in enumerate(op.operands)
        if isinstance(each, memref.SubView) and air.memory_space(each.type) < space
        if not operands or number in operands
    ]
    if wanted and chosen:
        promote(op, chosen, memory_space=IntegerAttr(space), copy=memref.Copy, skips_unread=True)
