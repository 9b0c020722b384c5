"""Packing tensors into tiles, and back."""

from __future__ import annotations

from collections.abc import Sequence

from pymlir.dialects._views import Mixed, known_int, same_entry, sizes_agree, static_or_none
from pymlir.dialects.linalg.base import element_of, is_tensor, shape_of
from pymlir.dialects.tensor.base import resized_splat
from pymlir.ir import Folded, TensorType, Type, Value, constant_of, index
from pymlir.ods import (
    DenseI64ArrayAttr,
    DynamicIndexList,  # noqa: F401  (formats name it)
    Effect,
    Op,
    attr,
    memref_of,
    merge_mixed,
    operand,
    optional,
    optional_result,
    tensor_of,
    variadic,
    verify_mixed,
)

_TILES = """
    (`outer_dims_perm` `=` $outer_dims_perm^)? `inner_dims_pos` `=` $inner_dims_pos
    `inner_tiles` `=` custom<DynamicIndexList>($inner_tiles, $static_inner_tiles)
    `into` $dest attr-dict `:` type($source) `->` type($dest)
"""


class RelayoutOp(Op):
    """What `pack` and `unpack` share. As in later MLIR, they take memrefs too."""

    source: Value = operand(tensor_of() | memref_of())
    dest: Value = operand(tensor_of() | memref_of())
    outer_dims_perm: Sequence[int] = attr(DenseI64ArrayAttr, default=(), implied=True, kw_only=True)
    inner_dims_pos: Sequence[int] = attr(DenseI64ArrayAttr, kw_only=True)
    static_inner_tiles: Sequence[int] = attr(DenseI64ArrayAttr, kw_only=True)
    output = optional_result(TensorType)

    def infer_result_types(self) -> Sequence[Type]:
        if is_tensor(self.source) != is_tensor(self.dest):
            raise self.error("expected to have pure tensor or buffer semantics")
        return [self.dest.type] * is_tensor(self.dest)

    def effects(self) -> list[Effect]:
        return [] if self.results else [Effect("read", self.source), Effect("write", self.dest)]

    @property
    def tiles(self) -> list[Mixed]:
        return merge_mixed(self.inner_tiles, self.static_inner_tiles)  # type: ignore[attr-defined]

    @property
    def sides(self) -> tuple[Value, Value]:
        """The plain operand, and the packed one."""
        return (self.source, self.dest) if isinstance(self, Pack) else (self.dest, self.source)

    @property
    def outer_order(self) -> list[int]:
        return list(self.outer_dims_perm or range(len(shape_of(self.sides[0]))))

    @property
    def is_static(self) -> bool:
        return None not in [
            *shape_of(self.source),
            *shape_of(self.dest),
            *map(known_int, self.tiles),
        ]

    def same_tiling_as(self, other: RelayoutOp) -> bool:
        mine, theirs = [(op.inner_dims_pos, op.outer_order) for op in (self, other)]
        return mine == theirs and all(map(same_entry, self.tiles, other.tiles))

    def result_names(self) -> Sequence[str]:
        return [self.name.partition(".")[2]] * len(self.results)

    def is_speculatable(self) -> bool:
        return bool(self.results) and self.is_static

    def verify_types(self) -> None:
        plain, packed = map(shape_of, self.sides)
        positions, rank = self.inner_dims_pos, len(plain)
        verify_mixed(self, "tile", self.inner_tiles, self.static_inner_tiles, len(positions))  # type: ignore[attr-defined]
        tiles = list(map(static_or_none, self.tiles))
        if any(tile is not None and tile <= 0 for tile in tiles):
            raise self.error("expected positive tile factors")
        if len(set(positions)) != len(positions) or not set(positions) <= set(range(rank)):
            raise self.error("invalid inner_dims_pos vector")
        if sorted(self.outer_order) != list(range(rank)):
            raise self.error("outer_dims_perm must be a permutation or empty")
        if len(packed) != rank + len(tiles):
            raise self.error("packed rank != (unpacked rank + num tiling factors)")
        if list(packed[rank:]) != tiles:
            raise self.error(
                "mismatch in inner tile sizes and the tiled dimensions of the packed type"
            )
        outer = list(plain)
        for dim, tile in zip(positions, tiles, strict=True):
            size = plain[dim]
            outer[dim] = None if size is None or tile is None else -(-size // tile)
        if not sizes_agree([outer[dim] for dim in self.outer_order], packed[:rank]):
            raise self.error("expected the packed type to have as many tiles as cover the other")


class Pack(RelayoutOp, name="linalg.pack"):
    """Cuts `inner_dims_pos` into tiles, which become the innermost dimensions.

    `outer_dims_perm` reorders the others, and `padding_value` fills incomplete tiles.
    """

    format = "$source (`padding_value` `(` $padding_value^ `:` type($padding_value) `)`)?" + _TILES

    padding_value: Value | None = optional(default=None)
    inner_tiles: Sequence[Value] = variadic(index, default=())

    def is_speculatable(self) -> bool:
        return bool(self.results) and (self.padding_value is not None or self.is_static)

    def verify_types(self) -> None:
        super().verify_types()
        if self.padding_value and self.padding_value.type is not element_of(self.source):
            raise self.error(f"expected padding_value to have type '{element_of(self.source)}'")

    def verify(self) -> None:
        if self.padding_value is None and self.needs_padding:
            raise self.error("only full tiles are supported when padding_value is not set")

    @property
    def needs_padding(self) -> bool:
        """Whether some tile is known to be incomplete."""
        for dim, tile in zip(self.inner_dims_pos, self.tiles, strict=True):
            size = shape_of(self.source)[dim]
            divisor = known_int(tile) or shape_of(self.dest)[self.outer_order.index(dim)]
            if size is not None and divisor and size % divisor:
                return True
        return False

    def fold(self) -> Folded:
        splat = resized_splat(self.source, self.dest.type)
        if splat and (
            self.padding_value is None or constant_of(self.padding_value) is splat.element()
        ):
            return splat
        return None


class Unpack(RelayoutOp, name="linalg.unpack"):
    """The inverse of `linalg.pack`. It drops the padding."""

    format = "$source" + _TILES

    inner_tiles: Sequence[Value] = variadic(index, default=())

    def fold(self) -> Folded:
        return resized_splat(self.source, self.dest.type)
