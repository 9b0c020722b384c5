"""Ranks as a loop on one device."""

from __future__ import annotations

from pymlir.dialects import affine, air
from pymlir.ir import Operation, Symbols, before
from pymlir.rewrite import Pass
from pymlir.transforms.air import structure
from pymlir.transforms.air.tokens import join, token_of

__all__ = ["AirRankToLaunch"]


class AirRankToLaunch(Pass, name="air-rank-to-launch"):
    """Run the instances of each `air.rank` one after another, in `scf.for` loops."""

    def run(self, root: Operation) -> None:
        for rank in root.walk(air.Rank):
            _refuse_peers(rank)
            _to_loops(rank)
        for pool in [op for op in root.walk(air.UniverseAlloc) if op.is_unused]:
            pool.erase()


def _refuse_peers(rank: air.Rank) -> None:
    symbols = Symbols()
    for op in rank.walk():
        channel = symbols.lookup(op, op.chan_name) if isinstance(op, air.ChannelEnd) else None
        is_remote = bool({"src_rank", "dst_rank"} & op.attributes.keys())
        is_remote |= getattr(channel, "channel_type", None) == "gpu_symmetric_heap"
        if is_remote or isinstance(op, air.Translate):
            raise op.error("uses another rank's memory, so the ranks cannot run one after another")


def _to_loops(rank: air.Rank) -> None:
    own = [op for op in rank.walk() if op.enclosing(air.Hierarchy) is rank]
    if any(op.dialect_name == "affine" and not isinstance(op, affine.Apply) for op in own):
        structure.run_passes_for(rank, affine="lower-affine")  # Its ids are symbols no more.
    body = rank.body.entry
    for end in [op for op in own if not op.is_erased and isinstance(op, air.ChannelEnd)]:
        with before(end):  # A loop's variable may not index a channel directly.
            end.indices = [each + 0 if each in rank.ids else each for each in end.indices]
    if tokens := [token for token in map(token_of, body) if token and not token.has_uses]:
        with before(body.terminator):
            air.WaitAll(dependencies=tokens)
    for inner, outer in zip(
        [*rank.inner_sizes, *rank.inner_arguments], [*rank.sizes, *rank.arguments], strict=True
    ):
        inner.replace_all_uses_with(outer)
    with before(rank):
        if rank.dependencies:
            air.WaitAll(dependencies=rank.dependencies)
    if rank.results:
        assert rank.next_op is not None
        with before(rank.next_op, rank.site):
            rank.results[0].replace_all_uses_with(*join([]).results)
    structure.run_in_order(rank)
