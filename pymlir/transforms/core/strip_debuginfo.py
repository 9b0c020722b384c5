"""Drops all locations."""

from __future__ import annotations

from pymlir.ir import UNKNOWN, Operation
from pymlir.rewrite import Pass

__all__ = ["StripDebugInfo"]


class StripDebugInfo(Pass, name="strip-debuginfo", thread_safe=True):
    """Give every op and block argument the unknown location."""

    def run(self, root: Operation) -> None:
        for op in root.walk():
            op.site = UNKNOWN
            for block in [block for region in op.regions for block in region.blocks]:
                for argument in block.arguments:
                    argument.site = UNKNOWN
