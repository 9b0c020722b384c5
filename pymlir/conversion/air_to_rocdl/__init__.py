"""AIR as `gpu.launch`. specs/air-on-gpu.md gives the rules that this keeps."""

from __future__ import annotations

from math import prod

from pymlir.analysis.uniformity import Varies
from pymlir.chips import PORTABLE, Chip
from pymlir.conversion import convert_linalg_to_loops
from pymlir.conversion.air_to_rocdl import buffers, gathering, kernels, tiles, tokens
from pymlir.conversion.air_to_rocdl.barriers import place_barriers
from pymlir.conversion.air_to_rocdl.channels import pair_channels
from pymlir.conversion.air_to_rocdl.lane_stores import refuse_lane_races
from pymlir.conversion.air_to_rocdl.lanes import HerdUniformity, WholeGroup
from pymlir.conversion.air_to_rocdl.repeats import Repeats
from pymlir.conversion.air_to_rocdl.roles import Role, Roles
from pymlir.conversion.air_to_rocdl.staging import stage_overlapping_dmas
from pymlir.conversion.air_to_rocdl.workgroup import MAX_ITEMS, WorkGroup
from pymlir.dialects import air, func, gpu, linalg, memref, scf
from pymlir.ir import MLIRError, Operation, Value, before
from pymlir.rewrite import Pass, convert, option, rewrite
from pymlir.transforms import indices as ix
from pymlir.transforms.air import structure
from pymlir.transforms.air.copies import lower_dma
from pymlir.transforms.air.dependency import unblock_early_gets
from pymlir.transforms.air.overlaps import RARE
from pymlir.transforms.air.traffic import check_balance, wrap_broadcast_indices
from pymlir.transforms.air.windows import check_transfer
from pymlir.transforms.core.inlining import move_here
from pymlir.transforms.gpu.convergence import make_uniform
from pymlir.transforms.gpu.sink_index_computations import sink_into

__all__ = ["AirToRocdl"]


class AirToRocdl(Pass, name="air-to-rocdl"):
    """Lower launches, segments, herds, DMAs and channels to `gpu.launch`, for any GPU."""

    wave_size: int = option(default=64, help="The lanes of a PE; with 1, a PE is a thread.")
    chip: Chip = option(
        default=PORTABLE, help="Whose waves and matrix cores tiles are spread over."
    )
    explain: bool = option(default=False, help="Say why an op on tiles is not spread over lanes.")
    copy_repeats: bool = option(
        default=False, help="Lower equal kernels once; the copies' ops get the first's locations."
    )
    arguments: str = option(
        default="any",
        help="Arrays may overlap, or callers keep them 'apart'; if 'bare', with no host code too.",
    )

    def run(self, root: Operation) -> None:
        if not 1 <= self.wave_size <= MAX_ITEMS or self.wave_size.bit_count() != 1:
            raise MLIRError(f"wave-size must be a power of two from 1 to {MAX_ITEMS}")
        if self.arguments not in ("any", "apart", "bare"):
            raise MLIRError("arguments must be any, apart or bare")
        structure.refuse_unrunnable(root)
        structure.inline_device_calls(root)
        unblock_early_gets(root)
        structure.open_hierarchy(root)
        buffers.place_globals(root)
        wrap_broadcast_indices(root)
        check_balance(root)
        tokens.start_producers_first(root)
        tokens.remove_tokens(root)
        for function in root.walk(func.Func):
            gathering.gather_into_launches(function)
        lower = Repeats(self._lower).lower if self.copy_repeats else self._lower
        for launch in root.walk(air.Launch):
            if gathering.outermost_launch(launch) is launch:
                _simplify(launch)
                for version in stage_overlapping_dmas(launch, root, self.arguments):
                    lower(kernels.start_kernel(version))
        for channel in root.walk(air.Channel):
            channel.erase()

    def _lower(self, kernel: gpu.Launch) -> None:
        handovers = _flatten(kernel, self.wave_size)
        spreading = tiles.Spreading(kernel, self.wave_size, self.chip, self.explain)
        _lower_kernel(kernel, spreading, handovers)


def _simplify(launch: air.Launch) -> None:
    """Leave no copies and no affine ops between the AIR ops."""
    for op in launch.walk(memref.Copy):
        with before(op):
            air.DmaMemcpyNd.between(air.Window(op.operands[1]), air.Window(op.operands[0]))
        op.erase()
    structure.run_passes_for(launch, affine="lower-affine")
    rewrite(launch)
    for transfer in launch.walk(air.Transfer):
        check_transfer(transfer)


def _flatten(kernel: gpu.Launch, wave_size: int) -> list[Operation]:
    """Leave one level of herds, DMAs, and buffers with a space. Gives the channels' barriers."""
    for level in kernel.walk(air.Hierarchy):
        if not isinstance(level, air.Herd) or level.enclosing(air.Herd):
            structure.run_in_order(level)
    for loop in kernel.walk():
        if isinstance(loop, scf.Forall | scf.Parallel) and _holds_team_work(loop):
            structure.run_in_order(loop)
    sink_into(kernel)
    rewrite(kernel)
    refuse_lane_races(kernel, wave_size)
    handovers = pair_channels(kernel)
    buffers.drop_unused_buffers(kernel)
    buffers.place_temporaries(kernel, wave_size)
    return handovers


def _lower_kernel(
    kernel: gpu.Launch, spreading: tiles.Spreading, handovers: list[Operation]
) -> None:
    if any(kernel.walk(linalg.StructuredOp)):
        # Not the whole pass, whose folding would merge the tiles' constants with others.
        convert(kernel, convert_linalg_to_loops.patterns()[:1])
        structure.run_passes_for(kernel, affine="lower-affine")
    group = WorkGroup(kernel, spreading.wave_size, spreading.lanes)
    buffers.hoist_buffers(group)
    given = {group.wave: Varies.BY_WAVE} if isinstance(group.wave, Value) else {}
    roles = Roles(group, HerdUniformity(kernel, given), tiles.spread_ops(kernel))
    barriers = place_barriers(group, HerdUniformity(kernel, given), roles)
    for op in kernel.walk():
        team = group.team(op) if roles.get(op) is Role.SHARED else (0, 1)
        if isinstance(op, air.DmaMemcpyNd):
            lower_dma(op, *team, wide=RARE not in op.attributes)
        elif isinstance(op, scf.Parallel) and team[1] > 1:
            _share_iterations(op, *team)
    group.lower_queries()
    for herd in group.herds:
        own = [each for each in herd.walk(gpu.Barrier) if each not in barriers]
        if own and group.takes_turns(herd):
            limit = f"a constant size, and at most {MAX_ITEMS} work-items"
            raise own[0].error(f"needs its herd to have {limit}")
        if prod(ix.integers(herd.sizes) or [0]) != group.waves:
            for op in herd.walk(gpu.AllReduce):
                raise op.error("needs its herd to be the whole work-group")
        if group.lower_herd(herd):
            barriers += own
    buffers.use_gpu_spaces(kernel)
    if spreading.lanes:
        barriers += tiles.distribute_tiles(group, spreading)
    make_uniform(kernel, barriers + handovers, WholeGroup(kernel))
    rewrite(kernel)


def _holds_team_work(loop: Operation) -> bool:
    kinds = air.Herd, air.Transfer, gpu.Barrier, memref.Alloc, memref.Alloca
    return any(isinstance(op, kinds) for op in loop.walk())


def _share_iterations(loop: scf.Parallel, worker: ix.Index, workers: int) -> None:
    bounds = structure.loop_bounds(loop)
    with before(loop), ix.shared_out([ix.trip_count(*b) for b in bounds], worker, workers) as point:
        pairs = zip(point, bounds, strict=True)
        move_here(loop.body.entry, [ix.dot([n], [b[2]], b[0]) for n, b in pairs])
    loop.erase()
