"""Makes transfers address the tensors that their slices and pads are of."""

from __future__ import annotations

from collections.abc import Sequence

from pymlir.dialects import tensor, vector
from pymlir.dialects._views import as_value, dropped_dims, known_int, static_or_none
from pymlir.dialects.affine.builders import apply, s0, s1
from pymlir.dialects.linalg.base import shape_of
from pymlir.ir import AffineMap, Operation, Value, insert
from pymlir.rewrite import Pass, Pattern, pattern, rewrite
from pymlir.transforms.linalg.slicing import merge_slices
from pymlir.transforms.linalg.tileable import box_of
from pymlir.transforms.tensor.decomposition import outer_padding_value
from pymlir.transforms.vector.transfers import Transfer

__all__ = ["FoldTensorSubsetOps", "patterns"]


def _through(
    op: Transfer, slice: tensor.ExtractSlice | tensor.InsertSlice, whole: Value
) -> Sequence[Value] | None:
    """Build the transfer on `whole`, of which it moves this slice."""
    if (box := box_of(slice)) is None or not op.is_plain:
        return None
    dropped = dropped_dims(list(map(static_or_none, box.sizes)), shape_of(op.base)) or ()
    kept = [dim for dim in range(len(box.sizes)) if dim not in dropped]
    inner = dict(zip(kept, op.indices, strict=True))
    indices = [apply(s0 + s1, (), [at, inner.get(dim, 0)]) for dim, at in enumerate(box.offsets)]
    twin = op.clone()
    twin.base, twin.indices = whole, list(map(as_value, indices))
    twin.permutation_map = op.permutation_map.compose(AffineMap.projection(len(indices), kept))
    if isinstance(twin, vector.TransferWrite):
        twin.results[0].type = whole.type
    return insert(twin).results


@pattern
def read_before_slice(op: vector.TransferRead) -> Sequence[Value] | None:
    slice = op.base
    return _through(op, slice, slice.source) if isinstance(slice, tensor.ExtractSlice) else None


@pattern
def write_after_slice(op: tensor.InsertSlice) -> Sequence[Value] | None:
    """If the vector fills the slice."""
    write = op.source.op
    if not isinstance(write, vector.TransferWrite) or write.extents() != list(shape_of(op.source)):
        return None
    return _through(write, op, op.dest)


@pattern
def read_before_pad(op: vector.TransferRead) -> Value | None:
    """The padding becomes that of the transfer."""
    pad = op.base
    if not isinstance(pad, tensor.Pad) or pad.padding_value is None or not op.is_plain:
        return None
    if any(known_int(each) != 0 for each in (*pad.mixed_low, *op.indices)) or None in op.axes:
        return None
    unread = [size for axis, size in enumerate(shape_of(pad.source)) if axis not in op.axes]
    if not all(unread):
        return None
    twin = op.clone()
    twin.base, twin.padding = pad.source, outer_padding_value(pad)
    twin.in_bounds = [False] * len(op.in_bounds)
    return insert(twin)


def patterns() -> list[Pattern]:
    """For `rewrite`."""
    return [read_before_slice, write_after_slice, merge_slices]


class FoldTensorSubsetOps(Pass, name="fold-tensor-subset-ops"):
    """Fold slices of tensors into the transfers, and the slices, that use them."""

    def run(self, root: Operation) -> None:
        rewrite(root, patterns())
