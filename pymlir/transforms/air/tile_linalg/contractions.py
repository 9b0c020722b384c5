"""Matmuls and their kin, convolutions among them: a work-group makes a tile of the result."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from pymlir.analysis.sizes import byte_size
from pymlir.chips import Chip
from pymlir.dialects import arith, memref, scf, vector
from pymlir.ir import IntegerAttr, Value
from pymlir.transforms import indices as ix
from pymlir.transforms.air.tile_linalg import schedules
from pymlir.transforms.air.tile_linalg.kernel import Job, Kernel, count, read_tile
from pymlir.transforms.air.tile_linalg.placement import access_bytes
from pymlir.transforms.air.tile_linalg.rows import fastest_axis
from pymlir.transforms.air.tile_linalg.schedules import Product, Schedule, points
from pymlir.transforms.air.tile_linalg.splitting import split
from pymlir.transforms.air.tile_linalg.staging import Factor
from pymlir.transforms.gpu.async_copies import STAGES
from pymlir.transforms.tiles.contractions import MFMA_ROWS
from pymlir.transforms.tiles.evaluation import Tiles, broadcast, contract
from pymlir.transforms.tiles.expressions import Axis, Load, Node, Reduce, is_op

_BAND = 8
_LEAST_REUSE, _FEW_ROWS = 6, 32


def is_load(node: Node) -> bool:
    while is_op(node, arith.ExtF, arith.ExtSI, arith.ExtUI):
        node = node.operands[0]
    return isinstance(node, Load) and node.forms is not None


def scheduled(results: Sequence[Value], schedule: Schedule) -> Sequence[Value]:
    """Tell later passes the stages and the instruction of the loop that gives these."""
    assert (loop := results[0].op) is not None
    loop.set_attribute(STAGES, IntegerAttr(schedule.stages))
    for op in loop.walk(vector.Contract) if schedule.mfma else ():
        op.set_attribute(MFMA_ROWS, IntegerAttr(schedule.mfma))
    return results


class Contraction(NamedTuple):
    """`result[b, m, n]` is some function of the sum over k of `left[b, m, k] * right[b, k, n]`."""

    job: Job
    reduction: Reduce
    left: Node
    right: Node
    b: Sequence[Axis]
    m: Sequence[Axis]
    n: Sequence[Axis]
    k: Sequence[Axis]

    @property
    def kind(self) -> str:
        return "contraction"

    @staticmethod
    def of(job: Job) -> Contraction | None:
        reductions = [node for node in job.nodes() if isinstance(node, Reduce)]
        if len(reductions) != 1 or (factors := reductions[0].factors) is None:
            return None
        (reduction,), (left, right) = reductions, factors
        k = reduction.bound
        if not left.axes & right.axes >= set(k) or (left.axes | right.axes) - set(k) != set(
            job.axes
        ):
            return None
        own = [axis for axis in job.axes if (axis in left.axes) != (axis in right.axes)]
        if own and own[-1] in left.axes:
            left, right = right, left
        m, n = ([axis for axis in own if axis in each.axes] for each in (left, right))
        if not (m and n):
            return None
        fastest = [fastest_axis(each) for each in (right, left)]
        order = sorted(k, key=lambda axis: [axis == each for each in fastest][::-1])
        b = [axis for axis in job.axes if axis not in own]
        return Contraction(job, reduction, left, right, b, m, n, order)

    @property
    def sizes(self) -> Product:
        b, m, n, k = map(points, (self.b, self.m, self.n, self.k))
        batches = b if schedules.is_known(self.b) else 8
        return Product(batches, m, n, k, self.left.type, self.reduction.type)

    def schedules(self, chip: Chip) -> list[Schedule]:
        found = schedules.for_product(chip, self.sizes)
        if self.is_skinny and self.sizes.family(chip) and not is_load(self.right):
            found.insert(0, schedules.for_computed_weights(chip, self.sizes))
        return found

    @property
    def is_skinny(self) -> bool:
        """Whether one tile alone needs each part of the right factor."""
        return points(self.m) <= _FEW_ROWS

    def _is_misaligned(self, node: Node) -> bool:
        if not isinstance(node, Load) or not node.plain_axes or byte_size(node.type) >= 4:
            return False
        return access_bytes(self.job.graph, node) < 8

    def _factors(self, schedule: Schedule) -> list[Factor]:
        """One whose rows are misaligned is first packed, if enough tiles of the result read it."""
        m, n, k = (self.m, schedule.rows), (self.n, schedule.columns), (self.k, schedule.depth)
        factors = []
        for node, sides, (others, size) in (
            (self.left, {"m": m, "k": k}, n),
            (self.right, {"k": k, "n": n}, m),
        ):
            factor = Factor(node, self.b, sides)
            is_reused = schedule.split == 1 and points(others) >= _LEAST_REUSE * size
            factors.append(
                factor.pack(self.job) if is_reused and self._is_misaligned(node) else factor
            )
        return factors

    def build(self, schedule: Schedule) -> Sequence[Job]:
        """Gives what is left for a second kernel."""
        job, reduction = self.job, self.reduction
        parts = split(job, [reduction], job.axes, schedule.split) if schedule.split > 1 else None
        tiling = [(self.b, 1), ([parts.axis] if parts else [], 1)]
        tiling += [(self.m, schedule.rows), (self.n, schedule.columns)]
        kernel = Kernel(parts.first(job) if parts else job, tiling, schedule.lanes)
        left, right = self._factors(schedule)
        with kernel.launch(_BAND) as (batch, part, rows, columns):
            tiles = Tiles(kernel.memory, [rows, columns], [batch, part])
            if parts:
                first, length = parts.share(kernel, part, self.k, schedule.depth)
                start: Value = arith.Constant(0, reduction.type)
            else:
                first, length = kernel.span(self.k, 0, schedule.depth), count(kernel.memory, self.k)
                start = tiles[reduction.init]

            def step(at: Value, total: Value) -> list[Value]:
                depth = first._replace(start=ix.add(first.start, at))
                a = left.stage(kernel, batch, m=rows, k=depth)
                b = right.stage(kernel, batch, k=depth, n=columns)
                spelling = left.spelling, right.spelling, "mn"
                return [contract(spelling, read_tile(a), read_tile(b), total)]

            totals = scf.for_(0, length, schedule.depth, [broadcast(start, tiles.shape)], step)
            (tiles.values[reduction],) = scheduled(totals, schedule)
            tiles.write(kernel.job.outputs)
        for buffer in filter(None, (left.packed, right.packed)):
            memref.Dealloc(buffer)
        return [parts.rest] if parts else []
