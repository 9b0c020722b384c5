"""Patterns, the greedy and conversion drivers, and passes."""

from pymlir.rewrite.conversion import convert
from pymlir.rewrite.converted import Converted
from pymlir.rewrite.debugging import PrintIR, Timing
from pymlir.rewrite.folding import HoldsConstants, folded
from pymlir.rewrite.greedy import rewrite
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
from pymlir.rewrite.report import HtmlReport
from pymlir.rewrite.threads import single_threaded
from pymlir.rewrite.type_converter import TypeConverter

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
