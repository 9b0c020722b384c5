"""Canonical forms of `linalg.pack` and `linalg.unpack`."""

from __future__ import annotations

from pymlir.dialects import tensor
from pymlir.dialects._views import known_int, sizes_agree
from pymlir.dialects.linalg.base import StructuredOp, shape_of
from pymlir.dialects.linalg.relayout import Pack, RelayoutOp, Unpack
from pymlir.dialects.tensor.canonical_casts import rebuilt, with_shape
from pymlir.dialects.tensor.casts import before_cast, cast_to
from pymlir.ir import MLIRError, Operation, Value, insert
from pymlir.ods import split_mixed
from pymlir.rewrite.patterns import canonical


@canonical
def undo_relayout(op: Pack | Unpack) -> Value | None:
    inner = op.source.op
    if not isinstance(inner, RelayoutOp) or inner.name == op.name:
        return None
    if any(isinstance(each, Pack) and each.padding_value for each in (op, inner)):
        return None
    return inner.source if inner.source.type is op.dest.type and op.same_tiling_as(inner) else None


@canonical
def drop_unused_padding(op: Pack) -> bool:
    sizes = [shape_of(op.source)[dim] for dim in op.inner_dims_pos]
    if op.padding_value is None or None in [*sizes, *shape_of(op.dest)[len(op.outer_order) :]]:
        return False
    if op.needs_padding:
        return False
    op.padding_value = None
    return True


@canonical
def infer_untiled_sizes(op: Pack | Unpack) -> list[Value] | None:
    if not op.results:
        return None
    plain, packed = [list(shape_of(side)) for side in op.sides]
    for position, dim in enumerate(op.outer_order):
        if dim not in op.inner_dims_pos:
            plain[dim] = packed[position] = packed[position] if plain[dim] is None else plain[dim]
    shapes = (plain, packed) if isinstance(op, Pack) else (packed, plain)
    sides = [
        cast_to(v, with_shape(v, shape)) for v, shape in zip(op.operands, shapes, strict=False)
    ]
    if sides == [op.source, op.dest]:
        return None
    return rebuilt(op, [*sides, *op.operands[2:]], [sides[1].type])


@canonical
def take_in_casts(op: Pack | Unpack) -> Value | None:
    source, dest = map(before_cast, (op.source, op.dest))
    if (source, dest) == (op.source, op.dest):
        return None
    packed = shape_of(dest if isinstance(op, Pack) else source)[len(op.outer_order) :]
    if not sizes_agree(packed, list(map(known_int, op.tiles))):
        return None
    twin = op.create([source, dest, *op.operands[2:]], [dest.type], op.attributes, site=op.site)
    tiles = [tile if size is None else size for tile, size in zip(op.tiles, packed, strict=True)]
    twin.inner_tiles, twin.static_inner_tiles = split_mixed(tiles)
    return cast_to(insert(twin).results[0], op.dest.type) if _is_kept(twin) else None


def _is_kept(twin: Pack | Unpack) -> bool:
    """Erase an op that is in no block unless it is valid; sharper types can show a mismatch."""
    try:
        twin.verify_types()
        twin.verify()
    except MLIRError:
        twin.erase()
        return False
    return True


@canonical
def unpack_into_original(op: Unpack) -> bool:
    """Every element of the destination is overwritten, so its contents do not matter."""
    producer = op.dest.op
    if not isinstance(producer, StructuredOp):
        return False
    op.dest = producer.outs[op.dest.number]
    return True


@canonical
def unpack_only_slice(op: tensor.ExtractSlice) -> Operation | None:
    """A slice that only cuts into the last tiles is a smaller destination."""
    unpack = op.source.op
    if not isinstance(unpack, Unpack) or not op.source.has_one_use or op.operands[1:]:
        return None
    if any(op.static_offsets) or set(op.static_strides) != {1} or shape_of(op) != op.static_sizes:
        return None
    tiles = dict(zip(unpack.inner_dims_pos, unpack.tiles, strict=True))
    for dim, count in zip(unpack.outer_order, shape_of(unpack.source), strict=False):
        tile = tiles.get(dim, 1)
        if count is None or not isinstance(tile, int) or count != -(-op.static_sizes[dim] // tile):
            return None
    dest = insert(op.clone({op.source: unpack.dest}))
    operands = [unpack.source, dest, *unpack.inner_tiles]
    return insert(Unpack.create(operands, [op.type], unpack.attributes, site=unpack.site))
