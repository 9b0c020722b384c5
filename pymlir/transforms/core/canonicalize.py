"""The canonicalize pass."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import count

from pymlir.ir import MLIRError, Operation
from pymlir.rewrite import Pass, Pattern, canonical_patterns, option
from pymlir.rewrite.greedy import Driver
from pymlir.rewrite.merging import merge_blocks

__all__ = ["Canonicalize"]

_LEVELS = "disabled", "normal", "aggressive"


class Canonicalize(Pass, name="canonicalize", thread_safe=True):
    """Fold ops, erase dead ones, and apply each dialect's canonical patterns."""

    top_down: bool = option(default=True, help="visit outer and earlier ops first")
    region_simplify: str = option(
        default="normal",
        help="disabled; normal erases dead block arguments; aggressive also merges like blocks",
    )
    max_iterations: int = option(default=-1, help="stop after so many sweeps")
    max_num_rewrites: int = option(default=-1, help="end a sweep after so many rewrites")
    test_convergence: bool = option(default=False, help="fail if max-iterations is too few")
    disable_patterns: tuple[str, ...] = option(default=(), help="leave out these patterns")
    enable_patterns: tuple[str, ...] = option(default=(), help="use only these patterns")

    def _patterns(self) -> Iterable[Pattern]:
        if not self.enable_patterns and not self.disable_patterns:
            return canonical_patterns()
        return [
            each
            for each in canonical_patterns()
            if each.name not in self.disable_patterns
            and (not self.enable_patterns or each.name in self.enable_patterns)
        ]

    def run(self, root: Operation) -> None:
        if self.region_simplify not in _LEVELS:
            wanted = ", ".join(_LEVELS)
            raise MLIRError(f"region-simplify is one of {wanted}, not '{self.region_simplify}'")
        driver = Driver(root, self._patterns(), simplify_regions=self.region_simplify != "disabled")
        rewrites = self.max_num_rewrites if self.max_num_rewrites >= 0 else None
        # As upstream's does, a run with short sweeps ends after ten.
        sweeps = 10 if self.max_iterations < 0 and rewrites is not None else self.max_iterations
        for _ in count() if sweeps < 0 else range(sweeps):
            unsettled = driver.sweep(self.top_down, rewrites)
            if self.region_simplify == "aggressive" and merge_blocks(root):
                driver.unsettled = None
            elif not unsettled:
                return
        if self.test_convergence:
            raise driver.divergence(root)
