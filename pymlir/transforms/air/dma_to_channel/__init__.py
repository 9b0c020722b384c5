"""Each DMA between two levels as a put and a get, with each at the level that owns its memory."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import count

from pymlir.dialects import air, func
from pymlir.ir import Operation, Symbols
from pymlir.rewrite import Pass, option
from pymlir.transforms.air.dma_to_channel.packets import choose_packet_channels
from pymlir.transforms.air.dma_to_channel.planning import Planner
from pymlir.transforms.air.dma_to_channel.splitting import Splitter

__all__ = ["AirDmaToChannel"]


class AirDmaToChannel(Pass, name="air-dma-to-channel"):
    """Split DMAs in herds and segments into puts and gets, and hoist the outer halves."""

    shim_dma_channels_per_col: int = option(
        default=2, help="More channels than this between a herd and global memory share packets."
    )
    force_shim_packet_flow: bool = option(default=False, help="All such channels do.")

    def run(self, root: Operation) -> None:
        planner, symbols = Planner(root), Symbols()
        plans = [plan for plan in map(planner.plan, root.walk(air.DmaMemcpyNd)) if plan]
        planner.promises.mark()
        splitter = Splitter(root, symbols, _free_names(root, symbols))
        for plan in plans:
            splitter.split(plan)
        limit = 0 if self.force_shim_packet_flow else self.shim_dma_channels_per_col
        for function in root.walk(func.Func):
            choose_packet_channels(function, symbols, limit)


def _free_names(root: Operation, symbols: Symbols) -> Iterator[str]:
    return (name for n in count() if (name := f"channel_{n}") not in symbols.table(root))
