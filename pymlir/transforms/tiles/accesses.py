"""Where each element of a tile lies in memory, whichever op reads or writes it."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from math import gcd, prod

from pymlir.analysis.alignment import WIDEST_ACCESS, suits_wide_access
from pymlir.analysis.forms import Atom, Form
from pymlir.analysis.memory import viewed
from pymlir.analysis.sizes import byte_size
from pymlir.dialects import arith, gpu, memref, vector
from pymlir.dialects.memref.base import layout_of, ranked
from pymlir.ir import Operation, Value, before, bit_width
from pymlir.layouts import Layout, power_of_two_above
from pymlir.ods import merge_mixed
from pymlir.transforms import indices as ix
from pymlir.transforms.tiles.fragments import shape_of
from pymlir.transforms.tiles.points import Guard, Point, Points, guards
from pymlir.transforms.tiles.team import Team

READS = vector.TransferRead, vector.Load, vector.Gather, vector.MaskedLoad
WRITES = vector.TransferWrite, vector.Store, vector.Scatter, vector.MaskedStore


def _unknown(*source: object) -> Form:
    return Form.of(Atom("value", 0, 2**40, source))


def strides_of(view: Value) -> list[Form]:
    strides = layout_of(ranked(view)).strides
    return [_unknown(view, n) if each is None else Form(each) for n, each in enumerate(strides)]


def offset_of(view: Value, points: Points) -> Form:
    """In elements, from where the view's root starts. Only its linear part can be built."""
    if (known := layout_of(ranked(view)).offset) is not None:
        return Form(known)
    if isinstance(view, memref.SubView | memref.ReinterpretCast):
        starts = [points.form(each) for each in merge_mixed(view.offsets, view.static_offsets)]
        if isinstance(view, memref.ReinterpretCast):
            return starts[0]
        pairs = zip(starts, strides_of(view.source), strict=True)
        return sum([at * stride for at, stride in pairs], offset_of(view.source, points))
    if isinstance(view, memref.CollapseShape | memref.ExpandShape) and (source := viewed(view)):
        return offset_of(source, points)
    return _unknown(view)


class Access:
    """A tile of `shape` in `base`: its dimension `n` walks `axes[n]`, from `starts`."""

    def __init__(
        self,
        points: Points,
        base: Value,
        shape: Sequence[int],
        starts: Sequence[Value | int] = (),
        axes: Sequence[int | None] | None = None,
    ) -> None:
        self.points, self.base, self.shape = points, base, tuple(shape)
        self.type = ranked(base)
        self.starts = starts or [0] * self.type.rank
        self.axes = range(self.type.rank - len(shape), self.type.rank) if axes is None else axes
        self.padded = tuple(map(power_of_two_above, shape))
        self.indices: Value | None = None
        self.mask: Value | None = None
        self.mask_dims: Sequence[int] = range(len(shape))
        self.padding: Value | None = None

    @staticmethod
    def of(op: Operation, points: Points) -> Access:
        assert isinstance(op, (*READS, *WRITES))
        shape = shape_of(op.results[0] if isinstance(op, READS) else op.value)
        if isinstance(op, vector.Gather | vector.Scatter):
            access = Access(points, op.base, shape, op.offsets, [None] * len(shape))
            access.indices = op.indices
        elif isinstance(op, vector.TransferRead | vector.TransferWrite):
            access = Access(points, op.base, shape, op.indices, op.axes)
            walked = sorted([(axis, dim) for dim, axis in enumerate(op.axes) if axis is not None])
            access.mask_dims = [dim for _, dim in walked]
        else:
            access = Access(points, op.base, shape, op.indices)
        access.mask = getattr(op, "mask", None)
        access.padding = getattr(op, "padding", None) or getattr(op, "pass_thru", None)
        return access

    @property
    def is_shared(self) -> bool:
        return gpu.space_of(self.type) == "workgroup"

    @property
    def element_bytes(self) -> int:
        return byte_size(self.type.element)

    @cached_property
    def loose_indices(self) -> Value | None:
        """Indices that only the lanes' registers tell."""
        return None if self.indices is None or self.points.knows(self.indices) else self.indices

    @cached_property
    def loose_mask(self) -> Value | None:
        return None if self.mask is None or self.points.knows_mask(self.mask) else self.mask

    def subscripts(self, point: Point) -> list[Form]:
        found = [self.points.form(start) for start in self.starts]
        for at, axis in zip(point, self.axes, strict=True):
            if axis is not None:
                found[axis] += at
        if self.indices is not None and self.loose_indices is None and found:
            found[-1] += self.points.form(self.indices, point)
        return found

    def guards(self, point: Point) -> list[Guard]:
        found = [
            each
            for at, size, whole in zip(point, self.shape, self.padded, strict=True)
            if size < whole
            for each in guards("slt", at, Form(size))
        ]
        if self.mask is not None and self.loose_mask is None:
            at = tuple([point[dim] for dim in self.mask_dims]) or (Form(),)
            found += self.points.guards(self.mask, at[: len(shape_of(self.mask))])
        return found

    def offset(self, point: Point) -> Form:
        """With loose indices, it serves only to compare points."""
        found = self.subscripts(point)
        if self.loose_indices is not None and found:
            found[-1] += self.points.form(self.loose_indices, point)
        pairs = zip(found, strides_of(self.base), strict=True)
        return sum([at * stride for at, stride in pairs], offset_of(self.base, self.points))

    def any_point(self, dim: int | None = None, width: int = 1, number: int = 0) -> Point:
        """The `number`th element of any aligned run of `width` along `dim`."""
        sizes = [size // width if n == dim else size for n, size in enumerate(self.padded)]
        point = [Form.of(Atom("value", 0, size - 1, ("any", n))) for n, size in enumerate(sizes)]
        return tuple([at * width + number if n == dim else at for n, at in enumerate(point)])

    @cached_property
    def fastest(self) -> int | None:
        """The dimension along which neighbours are adjacent in memory, at least at its start."""
        dims = [dim for dim, size in enumerate(self.padded) if size > 1]
        for dim in reversed(dims):
            first, second = [self.offset(self.any_point(dim, 2, number)) for number in (0, 1)]
            origin = [Form(int(n == dim)) for n in range(len(self.shape))]
            at_start = self.offset(tuple(origin)) - self.offset((Form(),) * len(origin))
            if Form(1) in (second - first, at_start):
                return dim
        return None

    @cached_property
    def width(self) -> int:
        """How many elements along `fastest` one aligned load or store can move."""
        dim = self.fastest
        is_dense = layout_of(self.type).strides[-1:] == (1,)
        if dim is None or self.loose_mask or bit_width(self.type.element) != 8 * self.element_bytes:
            return 1
        if not (is_dense and suits_wide_access(self.base)):
            return 1
        width = gcd(WIDEST_ACCESS // self.element_bytes, self.padded[dim])
        while width > 1 and not self._is_run(dim, width):
            width //= 2
        return max(width, 1)

    def _is_run(self, dim: int, width: int) -> bool:
        first = self.any_point(dim, width)
        offset, conditions = self.offset(first), self.guards(first)
        return offset.divisor % width == 0 and all(
            self.offset(point) == offset + number and self.guards(point) == conditions
            for number in reversed(range(1, width))
            if (point := self.any_point(dim, width, number))
        )

    def coalesced(self, team: Team) -> Layout:
        run = min(self.width, max(1, prod(self.padded) // team.size))
        return team.blocked(self.padded, self.fastest, run)

    def burst_bytes(self, layout: Layout) -> int:
        """The adjacent bytes that one instruction of a wave moves, in this layout."""
        if self.fastest is None:
            return 0
        count = min(self.width, layout.run(self.fastest))
        for bit in layout.bits_of(self.fastest)[count.bit_length() - 1 :]:
            if bit not in layout.lanes:
                break
            count *= 2
        return count * self.element_bytes


def mask_overhang(op: vector.TransferRead | vector.TransferWrite) -> None:
    """Say by a mask which elements are out of bounds."""
    walked = sorted([(axis, dim) for dim, axis in enumerate(op.axes) if axis is not None])
    if all(op.in_bounds[dim] for _, dim in walked):
        return
    with before(op):
        bounds = []
        for axis, dim in walked:
            size = ranked(op.base).shape[axis]
            extent = memref.Dim(op.base, ix.value(axis)) if size is None else size
            inside = op.vector_type.shape[dim] or 0
            bounds.append(inside if op.in_bounds[dim] else ix.subtract(extent, op.indices[axis]))
        mask: Value = vector.CreateMask(list(map(ix.value, bounds)), type=op.expected_mask_type)
        op.mask = mask if op.mask is None else arith.AndI(op.mask, mask)
    op.in_bounds = [True] * len(op.in_bounds)
