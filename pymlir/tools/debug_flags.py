"""The flags that show a compilation pass by pass, which all three commands take."""

from __future__ import annotations

import re
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any

from pymlir.ir import MLIRError, Operation
from pymlir.rewrite import instrumented, single_threaded, trace_rewrites
from pymlir.rewrite.debugging import PrintIR, Timing, print_rewrite
from pymlir.rewrite.passes import find_pass
from pymlir.syntax import print_op
from pymlir.tools.command import write_output

SWITCHES = {
    "mlir-print-ir-before-all": "print the IR to stderr before each pass",
    "mlir-print-ir-after-all": "print the IR to stderr after each pass",
    "mlir-print-ir-after-change": "print it only after passes that changed it",
    "mlir-print-ir-after-failure": "print it only after a pass that failed",
    "mlir-print-ir-module-scope": "print the whole module, not just the op that a pass runs on",
    "mlir-timing": "report each pass's time on stderr",
    "mlir-disable-threading": "compile on one thread",
    "trace-rewrites": "report on stderr which pattern changed which op",
}
VALUED = {
    "mlir-print-ir-before": ("PASSES", "print the IR to stderr before these passes"),
    "mlir-print-ir-after": ("PASSES", "print the IR to stderr after these passes"),
    "mlir-print-ir-tree-dir": ("FOLDER", "print it to files there, instead of stderr"),
    "mlir-elide-elementsattrs-if-larger": ("N", "print no data for constants of over N elements"),
    "mlir-elide-resource-strings-if-larger": ("N", "print no resources of over N characters"),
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


def number(options: Namespace, flag: str) -> int | None:
    """The last value of a flag, if it was given."""
    given = getattr(options, flag.replace("-", "_"))
    if given and not re.fullmatch("[0-9]{1,18}", given[-1]):
        raise MLIRError(f"option '--{flag}' needs a number, not '{given[-1]}'")
    return int(given[-1]) if given else None


def printer(options: Namespace, **settings: Any) -> Callable[..., str]:
    """`print_op`, with the elisions that the flags ask for."""
    return partial(
        print_op,
        elide_elements_over=number(options, "mlir-elide-elementsattrs-if-larger"),
        elide_resources_over=number(options, "mlir-elide-resource-strings-if-larger"),
        **settings,
    )


def watch(
    options: Namespace,
    stack: ExitStack,
    timing: Timing | None = None,
    text_of: Callable[[Operation], str] | None = None,
) -> None:
    """Set up what the flags ask for, until `stack` closes. Reports come even if a pass fails."""
    before, after = [
        [find_pass(name).name for listed in names for name in listed.split(",")] + ["*"] * for_all
        for names, for_all in (
            (options.mlir_print_ir_before, options.mlir_print_ir_before_all),
            (options.mlir_print_ir_after, options.mlir_print_ir_after_all),
        )
    ]
    changes, failures = options.mlir_print_ir_after_change, options.mlir_print_ir_after_failure
    if before or after or changes or failures:
        printing = PrintIR(
            before,
            after or ["*"] * (changes or failures),
            changes,
            only_failures=failures,
            module_scope=options.mlir_print_ir_module_scope,
            folder=(options.mlir_print_ir_tree_dir or [None])[-1],
            text_of=text_of or printer(options),
        )
        stack.enter_context(instrumented(printing))
    if options.mlir_timing:
        stack.enter_context(instrumented(timing := timing or Timing()))
        stack.callback(print, timing, file=sys.stderr)
    if options.mlir_disable_threading:
        stack.enter_context(single_threaded())
    if options.trace_rewrites:
        stack.enter_context(trace_rewrites(print_rewrite))
    if options.ir_html:
        from pymlir.rewrite import HtmlReport

        report = HtmlReport(options.input)
        stack.enter_context(instrumented(report))
        stack.callback(lambda: write_output(options.ir_html[-1], report.html()))
