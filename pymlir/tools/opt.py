"""pymlir-opt: read MLIR, run passes on it, and print it."""

from __future__ import annotations

import sys
from argparse import Namespace
from collections.abc import Sequence
from contextlib import ExitStack

from pymlir.ir import Context, Diagnostic, MLIRError, Source, handle_diagnostics, verify
from pymlir.ir.diagnostics import show
from pymlir.ir.registry import bundled_dialect_names
from pymlir.rewrite import run_passes
from pymlir.rewrite.debugging import Timing
from pymlir.rewrite.pipeline import Step
from pymlir.syntax import parse_source, print_op
from pymlir.tools import debug_flags
from pymlir.tools.command import SPLIT_MARKER, exit_code, read_source, split_source, write_output
from pymlir.tools.opt_arguments import help_text, parse_arguments


class Job:
    """One run of the command."""

    def __init__(self, options: Namespace, steps: list[Step]) -> None:
        self.options = options
        self.steps = steps
        self.context = Context(
            allow_unregistered=options.allow_unregistered_dialect, keep_names=options.keep_names
        )
        self.timing = Timing()
        self.failed = False

    def transform(self, source: Source) -> str:
        options, timing = self.options, self.timing
        timing.start("Parser")
        module = parse_source(source, self.context)
        verify(module)
        timing.stop()
        run_passes(module, *self.steps, verify_each=not options.no_verify_each)
        timing.start("Output")
        return print_op(
            module,
            generic=options.mlir_print_op_generic,
            debuginfo=options.mlir_print_debuginfo,
            local_scope=options.mlir_print_local_scope,
            assume_verified=not options.no_verify_each,
        )

    def process(self, source: Source) -> str:
        """The output for one chunk; empty if it is refused."""
        checking, text = self.options.verify_diagnostics, ""
        reported: list[Diagnostic] = []
        errors: list[Diagnostic] = []
        try:
            with handle_diagnostics(reported.append if checking else show):
                text = self.transform(source) + "\n\n"
        except MLIRError as error:
            errors = error.diagnostics
        self.timing._stop_all()
        if checking:
            from pymlir.tools.expectations import mismatches

            errors = mismatches(source, reported + errors)
        for diagnostic in errors:
            show(diagnostic)
            self.failed = True
        return text


def _run(argv: Sequence[str]) -> int:
    options, steps = parse_arguments(argv)
    if options.help or options.show_dialects:
        dialects = f"Available Dialects: {','.join(bundled_dialect_names())}\n"
        write_output("-", help_text() if options.help else dialects)
        return 0
    source, job = read_source(options.input), Job(options, steps)
    with ExitStack() as stack:
        debug_flags.watch(options, stack, job.timing)
        outputs = list(
            map(job.process, split_source(source) if options.split_input_file else [source])
        )
    if not job.failed or options.o == "-":
        write_output(options.o, f"{SPLIT_MARKER}\n".join(outputs))
    return int(job.failed)


def main(argv: Sequence[str] | None = None) -> int:
    return exit_code(lambda: _run(sys.argv[1:] if argv is None else argv))


if __name__ == "__main__":
    sys.exit(main())
