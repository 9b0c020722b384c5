"""air-tile-linalg: structured ops on memrefs become AIR launches, whose herds work on tiles."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any, Self

from pymlir.analysis.memory import ProgramAliases, root_of, views_of
from pymlir.chips import PORTABLE, Chip, find_chip
from pymlir.dialects import gpu, linalg, memref, scf
from pymlir.ir import MLIRError, Operation, Value, before
from pymlir.ir.diagnostics import emit
from pymlir.rewrite import Pass, option
from pymlir.transforms import indices as ix
from pymlir.transforms.air.tile_linalg import elements, placement
from pymlir.transforms.air.tile_linalg.channels import put_channels_last
from pymlir.transforms.air.tile_linalg.contractions import Contraction
from pymlir.transforms.air.tile_linalg.fusion import FREES, Plan, Run, runs_in
from pymlir.transforms.air.tile_linalg.kernel import Job
from pymlir.transforms.air.tile_linalg.rows import Rows
from pymlir.transforms.air.tile_linalg.schedules import Schedule
from pymlir.transforms.air.tile_linalg.trials import Tuner, can_try, trial
from pymlir.transforms.tiles.evaluation import Memory

__all__ = ["AirTileLinalg", "Schedule"]

_CHIPS = {"none": PORTABLE, "mfma": find_chip("gfx942"), "mma-sync": find_chip("sm_80")}
_RANGES = {
    "wave_size": [(1, 1024)],
    "matmul_tile": [(16, 256), (16, 256), (4, 64)],
    "matrix_core_tile": [(64, 256), (64, 256), (32, 64), (32, 64)],
    "transpose_tile": [(16, 64)],
    "reduction_tile": [(1, 256), (16, 1024)],
}


class AirTileLinalg(Pass, name="air-tile-linalg"):
    """Fuse and tile linalg ops on memrefs into AIR launches, for any sizes."""

    chip: Chip = option(default=PORTABLE, help="What the schedules are chosen for.")
    schedules: tuple[str, ...] = option(
        default=(), help="One for each kernel, in order; 'auto' leaves the choice to the pass."
    )
    explain: bool = option(default=False, help="Remark on each kernel's schedule.")
    arguments: str = option(default="apart", help="Unless 'apart', arguments may overlap.")
    wave_size: int = option(default=64, help="Has no effect: the launches suit any wave size.")
    matmul_tile: tuple[int, ...] = option(
        default=(), help="A work-group's rows, columns and depth in a contraction on FMA units."
    )
    matrix_cores: str = option(default="none", help="In place of a chip: none, mfma or mma-sync.")
    matrix_core_tile: tuple[int, ...] = option(
        default=(), help="A work-group's rows and columns on matrix cores, then a wave's."
    )
    transpose_tile: int = option(default=0, help="The side of a tile that changes direction.")
    reduction_tile: tuple[int, ...] = option(
        default=(), help="A work-group's rows and depth in a reduction."
    )

    _tuner: Tuner | None = None

    def tuned_by(self, tuner: Tuner | None) -> Self:
        self._tuner = tuner
        return self

    def run(self, root: Operation) -> None:
        self._kernels = 0
        chosen = placement.move_to_device(root)
        if not chosen:
            return
        self._check_options()
        self._chip = self.chip if self.chip is not PORTABLE else _CHIPS[self.matrix_cores]
        for op in [
            op for op in chosen if isinstance(op, linalg.StructuredOp) and 0 in op.loop_sizes
        ]:
            op.erase()
        turned = put_channels_last(chosen)
        aliases = ProgramAliases(root)
        for block in dict.fromkeys([op.block for op in root.walk() if op in chosen]):
            assert block is not None
            for ops in list(runs_in(block, chosen)):
                self._tile(Run(ops, aliases, self._chip, self.arguments == "apart", turned))
        if len(self.schedules) > self._kernels:
            raise MLIRError(
                f"{len(self.schedules)} schedules were given, for {self._kernels} kernels"
            )

    def _check_options(self) -> None:
        for name, bounds in _RANGES.items():
            given = getattr(self, name)
            sizes = given if isinstance(given, tuple) else (given,)
            if (given or name == "wave_size") and not (
                len(sizes) == len(bounds)
                and all(
                    a <= n <= b and n.bit_count() == 1
                    for n, (a, b) in zip(sizes, bounds, strict=True)
                )
            ):
                ranges = ", ".join(f"{low} to {high}" for low, high in bounds)
                raise MLIRError(
                    f"{name.replace('_', '-')} needs powers of two, in these ranges: {ranges}"
                )
        if self.matrix_cores not in _CHIPS:
            raise MLIRError(f"matrix-cores must be one of {', '.join(_CHIPS)}")

    def _tile(self, run: Run) -> None:
        buffers = dict.fromkeys([root_of(each) for op in run.ops for each in op.outs])
        frees = run.frees()
        for op, plan in run.plans():
            with before(op):
                if plan is None:
                    elements.build(op)
                    continue
                self._build(plan, self._choose(plan, op))
            # A fused kernel reads its producers' inputs later than they did.
            used = {place.buffer for place in plan.job.places()}
            for free in frees:
                if free.is_before(op) and any(run.aliases.may_alias(free.memref, e) for e in used):
                    free.move_after(op)
        for op in run.ops:
            op.erase()
        for buffer in buffers:
            _erase_if_unused(buffer)

    def _choose(self, plan: Plan, op: Operation) -> Schedule:
        likely, number = plan.schedules(self._chip), self._kernels
        self._kernels += 1
        if number < len(self.schedules) and self.schedules[number] != "auto":
            schedule = Schedule.named(self.schedules[number])
        elif self._tuner and len(likely) > 1 and can_try(plan.job):
            schedule = self._tuner(likely, lambda each: trial(partial(self._build, plan, each)))
        else:
            schedule = self._by_options(plan, likely[0])
        if self.explain:
            said = f"kernel {number} is this {plan.kind}, on the schedule {schedule}"
            emit("remark", said, op.site)
        return schedule

    def _by_options(self, plan: Plan, schedule: Schedule) -> Schedule:
        has_cores = isinstance(plan, Contraction) and plan.sizes.family(self._chip)
        if has_cores and self.matrix_core_tile:
            rows, columns, tall, wide = self.matrix_core_tile
            lanes = min(rows * columns // (tall * wide) * self._chip.wave_size, 1024)
            return Schedule(rows, columns, 32, lanes, 2)
        if plan.kind == "contraction" and self.matmul_tile and not has_cores:
            rows, columns, depth = self.matmul_tile
            return Schedule(rows, columns, depth, rows * columns // 64, 2)
        if plan.kind == "transpose" and self.transpose_tile:
            return Schedule(self.transpose_tile, self.transpose_tile)
        if plan.kind == "reduction" and self.reduction_tile:
            rows, columns = self.reduction_tile
            return Schedule(rows, columns, 1, min(max(rows * columns // 8, 64), 1024))
        return schedule

    def _build(self, plan: Plan, schedule: Schedule) -> None:
        """Dynamic sizes get two kernels: one with wide accesses, and one for any lengths."""
        graph = plan.job.graph

        def build(multiples: dict[Any, int]) -> None:
            graph.multiples = multiples
            self._finish(plan.build(schedule) or ())

        if multiples := placement.wanted_multiples(plan.job):
            memory = Memory(graph)
            rests = [ix.remainder(memory.raw(size), unit) for size, unit in multiples.items()]
            is_wide = ix.all_of([ix.compare("eq", rest, 0) for rest in rests])
            scf.if_(is_wide, partial(build, multiples), partial(build, {}))
        else:
            build({})

    def _finish(self, jobs: Sequence[Job]) -> None:
        for job in jobs:
            plan = Rows.of(job)
            assert plan is not None
            self._finish(plan.build(plan.schedules(self._chip)[0]))
            for buffer in job.temporaries:
                memref.Dealloc(buffer)


def _erase_if_unused(buffer: Value) -> None:
    if not isinstance(buffer.op, memref.Alloc | gpu.Alloc):
        return
    for user in buffer.users:
        if isinstance(user, memref.Dim) and (size := user.fold()) and isinstance(size, Value):
            user.replace_with(size)
    views = views_of(buffer)
    makers = [view.op for view in reversed(views) if view.op]
    users = [user for view in views for user in view.users if user not in makers]
    if all(isinstance(user, FREES) for user in users):
        for op in (*users, *makers):
            op.erase()
