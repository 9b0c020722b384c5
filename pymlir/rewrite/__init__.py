"""Patterns, the greedy and conversion drivers, and passes."""

from importlib import import_module
from typing import TYPE_CHECKING

from pymlir.rewrite.debugging import PrintIR, Timing
from pymlir.rewrite.folding import HoldsConstants, folded
from pymlir.rewrite.manager import Instrument, instrumented, run_passes
from pymlir.rewrite.passes import Pass, option
from pymlir.rewrite.patterns import (
    Pattern,
    Rewritten,
    canonical,
    canonical_patterns,
    lowering,
    pattern,
    trace_rewrites,
)
from pymlir.rewrite.pipeline import Nested
from pymlir.rewrite.threads import single_threaded

if TYPE_CHECKING:
    from pymlir.rewrite.conversion import convert
    from pymlir.rewrite.converted import Converted
    from pymlir.rewrite.greedy import rewrite
    from pymlir.rewrite.report import HtmlReport
    from pymlir.rewrite.type_converter import TypeConverter
else:
    # A command that runs no pass starts sooner without these.
    _ON_FIRST_USE = {
        "convert": "conversion",
        "Converted": "converted",
        "rewrite": "greedy",
        "HtmlReport": "report",
        "TypeConverter": "type_converter",
    }

    def __getattr__(name):
        if name not in _ON_FIRST_USE:
            raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
        return getattr(import_module(f"{__name__}.{_ON_FIRST_USE[name]}"), name)


__all__ = [
    "Converted",
    "HoldsConstants",
    "HtmlReport",
    "Instrument",
    "Nested",
    "Pass",
    "Pattern",
    "PrintIR",
    "Rewritten",
    "Timing",
    "TypeConverter",
    "canonical",
    "canonical_patterns",
    "convert",
    "folded",
    "instrumented",
    "lowering",
    "option",
    "pattern",
    "rewrite",
    "run_passes",
    "single_threaded",
    "trace_rewrites",
]
