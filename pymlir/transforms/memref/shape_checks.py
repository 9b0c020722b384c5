"""Tests, at run time, of the shapes that ops need and that their types leave open."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from pymlir.dialects import affine, linalg, memref
from pymlir.ir import (
    AffineBinary,
    AffineDim,
    AffineExpr,
    AffineMap,
    MemRefType,
    Operation,
    Value,
    before,
)
from pymlir.ods.effects import is_trivially_dead
from pymlir.rewrite import Pass
from pymlir.transforms import indices as ix
from pymlir.transforms.indices import Index
from pymlir.transforms.memref.accesses import (
    Bound,
    Extents,
    bounds_of_view,
    in_bounds,
    require,
    require_inside,
    sizes_of,
)

__all__ = ["CheckShapes"]

_COPIES = "memref.copy", "gpu.memcpy"
_DEVICE_CODE = "gpu.launch", "gpu.module", "air.launch", "air.segment", "air.herd"


class CheckShapes(Pass, name="check-shapes"):
    """Assert that the memrefs of each linalg op, copy, cast and expansion have shapes that fit it.

    Such an op cannot leave its operands, so it is marked as needing no bounds tests.
    """

    def run(self, root: Operation) -> None:
        extents = Extents()
        for op in root.walk():
            is_structured = isinstance(op, linalg.StructuredOp) and not op.is_on_tensors
            if (
                is_structured
                or op.name in _COPIES
                or isinstance(op, memref.Cast | memref.ExpandShape)
            ):
                previous = op.previous_op
                with before(op):
                    _Checks(op, extents).build()
                _erase_unused(previous, op)


def _erase_unused(start: Operation | None, end: Operation) -> None:
    op = end.previous_op
    while op is not None and op is not start:
        current, op = op, op.previous_op
        if is_trivially_dead(current):
            current.erase()


class _Checks:
    def __init__(self, op: Operation, extents: Extents) -> None:
        self._op, self._extents = op, extents
        self._buffers = [each for each in op.operands if isinstance(each.type, MemRefType)]

    def build(self) -> None:
        op = self._op
        if isinstance(op, memref.Cast):
            if self._buffers and isinstance(op.type, MemRefType):
                for dim, pair in enumerate(zip(sizes_of(op.source), op.type.shape, strict=True)):
                    if pair[1] is not None:
                        self._equal(pair[0], pair[1], f"dimension {dim}", "that of the result")
            return
        if isinstance(op, memref.ExpandShape):
            parts = op.mixed_output_shape
            for dim, (size, group) in enumerate(
                zip(sizes_of(op.source), op.reassociation, strict=True)
            ):
                split = ix.product([parts[each] for each in group])
                self._equal(size, split, f"dimension {dim}", "the product of its parts")
            return
        bounds = [bound for buffer in self._buffers for bound in bounds_of_view(buffer)]
        is_exact = True
        if isinstance(op, linalg.StructuredOp):
            bounds += self._structured(op)
            is_exact = all(_is_linear(expr) for map in op.maps for expr in map.results)
        elif len(self._buffers) == 2:
            for dim, (first, second) in enumerate(zip(*map(sizes_of, self._buffers), strict=True)):
                self._equal(first, second, f"dimension {dim} of one operand", "that of the other")
        doubtful = [bound for bound in bounds if not self._extents.holds(bound)]
        if doubtful and any(outer.name in _DEVICE_CODE for outer in op.ancestors()):
            return  # As any access in a kernel: tested on the CPU, and not on a GPU.
        for what, position, size, counts in doubtful:
            open_counts = [each for each in counts if self._extents.form(each).low <= 0]
            require_inside(what, position, size, [ix.compare("sle", n, 0) for n in open_counts])
        if is_exact:
            op.site = in_bounds(op.site)

    def _equal(self, first: Index, second: Index, one: str, other: str) -> None:
        if self._extents.form(first) != self._extents.form(second):
            message = f"'{self._op.name}' needs {one} to equal {other}"
            require(ix.compare("eq", first, second), message, ", but they are {} and {}")

    def _structured(self, op: linalg.StructuredOp) -> Iterator[Bound]:
        """Assert that each loop has one extent, and give the bounds of computed subscripts."""
        sizes: dict[Value, list[Index]] = {each: sizes_of(each) for each in self._buffers}
        homes = [home for _, home in sorted(op.loop_extents.items())]
        counts = [sizes[buffer][dim] for buffer, dim in homes]
        for number, (buffer, map) in enumerate(zip(op.operands, op.maps, strict=True)):
            for dim, expr in enumerate(map.results):
                if isinstance(expr, AffineDim):
                    home, home_dim = homes[expr.position]
                    one = f"dimension {dim} of operand {number}"
                    other = f"dimension {home_dim} of operand {op.operands.index(home)}"
                    self._equal(sizes[buffer][dim], counts[expr.position], one, other)
                    continue
                for end in _ends(expr, counts):
                    yield Bound(f"index {dim} of operand {number}", end, sizes[buffer][dim], counts)


def _is_linear(expr: AffineExpr) -> bool:
    return all(each.kind in "+*" for each in expr.walk() if isinstance(each, AffineBinary))


def _ends(expr: AffineExpr, counts: Sequence[Index]) -> list[Index]:
    """Subscripts that the op uses: the least and the greatest, if the expression is linear."""
    loops = len(counts)
    map, lasts = AffineMap(loops, 0, (expr,)), [ix.value(ix.add(count, -1)) for count in counts]
    if not _is_linear(expr):
        return [affine.Apply(map, point) for point in ([ix.value(0)] * loops, lasts)]
    points = [[int(n == loop) for n in range(loops)] for loop in range(-1, loops)]
    start, *stepped = [(map.evaluate(point) or [0])[0] for point in points]
    slopes = [each - start for each in stepped]
    return [ix.dot(lasts, [pick(slope, 0) for slope in slopes], start) for pick in (min, max)]
