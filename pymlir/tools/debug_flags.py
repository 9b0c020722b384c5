"""The flags that show a compilation pass by pass, which all three commands take."""

from __future__ import annotations

import sys
from argparse import ArgumentParser, Namespace
from contextlib import ExitStack

from pymlir.rewrite import HtmlReport, instrumented, trace_rewrites
from pymlir.rewrite.debugging import PrintIR, Timing, print_rewrite
from pymlir.rewrite.passes import find_pass
from pymlir.tools.command import write_output

SWITCHES = {
    "mlir-print-ir-before-all": "print the IR to stderr before each pass",
    "mlir-print-ir-after-all": "print the IR to stderr after each pass",
    "mlir-print-ir-after-change": "print it only after passes that changed it",
    "mlir-timing": "report each pass's time on stderr",
    "trace-rewrites": "report on stderr which pattern changed which op",
}
VALUED = {
    "mlir-print-ir-before": ("PASSES", "print the IR to stderr before these passes"),
    "mlir-print-ir-after": ("PASSES", "print the IR to stderr after these passes"),
    "ir-html": ("FILE", "write a page that shows the IR after each pass"),
}


def add_flags(
    parser: ArgumentParser,
    switches: dict[str, str] = SWITCHES,
    valued: dict[str, tuple[str, str]] = VALUED,
) -> None:
    for name, (metavar, help) in valued.items():
        parser.add_argument(f"--{name}", action="append", default=[], metavar=metavar, help=help)
    for name, help in switches.items():
        parser.add_argument(f"--{name}", action="store_true", help=help)


def watch(options: Namespace, stack: ExitStack, timing: Timing | None = None) -> None:
    """Set up what the flags ask for, until `stack` closes. Reports come even if a pass fails."""
    before, after = [
        [find_pass(name).name for listed in names for name in listed.split(",")] + ["*"] * for_all
        for names, for_all in (
            (options.mlir_print_ir_before, options.mlir_print_ir_before_all),
            (options.mlir_print_ir_after, options.mlir_print_ir_after_all),
        )
    ]
    only_changes, timing = options.mlir_print_ir_after_change, timing or Timing()
    printing = PrintIR(before, after or ["*"] * only_changes, only_changes)
    stack.enter_context(instrumented(printing, timing))
    if options.mlir_timing:
        stack.callback(print, timing, file=sys.stderr)
    if options.trace_rewrites:
        stack.enter_context(trace_rewrites(print_rewrite))
    if options.ir_html:
        report = HtmlReport(options.input)
        stack.enter_context(instrumented(report))
        stack.callback(lambda: write_output(options.ir_html[-1], report.html()))
