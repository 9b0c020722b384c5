"""What one run of pymlir-opt does with its options."""

from __future__ import annotations

import sys
from argparse import Namespace
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial

from pymlir.ir import Context, Diagnostic, MLIRError, Operation, Source, handle_diagnostics, verify
from pymlir.ir.diagnostics import show
from pymlir.ir.registry import bundled_dialect_names
from pymlir.ir.strings import to_bytes
from pymlir.rewrite import run_passes
from pymlir.rewrite.debugging import Timing
from pymlir.rewrite.pipeline import Nested, Step, pipeline_text
from pymlir.syntax import parse_source, print_op
from pymlir.tools import debug_flags
from pymlir.tools.command import SPLIT_MARKER, read_source, split_source, write_output
from pymlir.tools.opt_arguments import help_text, parse_arguments, passes_text


class Job:
    """One run of the command."""

    def __init__(self, options: Namespace, steps: list[Step]) -> None:
        self.options = options
        self.steps = steps
        self.context = Context(
            allow_unregistered=options.allow_unregistered_dialect, keep_names=options.keep_names
        )
        self.text_of = debug_flags.printer(
            options,
            generic=options.mlir_print_op_generic,
            debuginfo=options.mlir_print_debuginfo,
            local_scope=options.mlir_print_local_scope,
        )
        self.timing = Timing()
        self.failed = False

    def read(self, source: Source) -> Operation:
        root = parse_source(
            source, self.context, implicit_module=not self.options.no_implicit_module
        )
        verify(root)
        return root

    def bytecode_of(self, root: Operation, verified: bool = True) -> bytes:
        from pymlir.bytecode import write_bytecode

        version = debug_flags.number(self.options, "emit-bytecode-version")
        settings = {} if version is None else {"version": version}
        return write_bytecode(root, assume_verified=verified, **settings)

    def check_round_trip(self, root: Operation) -> None:
        """Compare the generic texts, which show everything, before and after each form."""
        context = Context(allow_unregistered=self.context.allow_unregistered)
        whole = partial(print_op, generic=True, debuginfo=True)
        text = whole(root)
        for form, data in (("text", to_bytes(text)), ("bytecode", self.bytecode_of(root))):
            again = parse_source(Source.decode(data, f"<{form}>"), context, implicit_module=False)
            if whole(again) != text:
                raise root.error(f"does not read back the same from its {form}")

    def dump_pipeline(self, root: Operation) -> None:
        whole: Step = Nested(root.name, self.steps)
        if len(self.steps) == 1 and isinstance(only := self.steps[0], Nested):
            whole = only if only.anchor in (root.name, "any") else whole
        assert isinstance(whole, Nested)
        title = f"Pass Manager with {len(whole.steps)} passes:"
        print(title, pipeline_text(whole), sep="\n", file=sys.stderr)

    def transform(self, source: Source) -> str | bytes:
        options, timing = self.options, self.timing
        timing.start("Parser")
        root = self.read(source)
        timing.stop()
        if options.verify_roundtrip:
            self.check_round_trip(root)
        if options.dump_pass_pipeline:
            self.dump_pipeline(root)
        run_passes(root, *self.steps, verify_each=not options.no_verify_each)
        timing.start("Output")
        verified = not options.no_verify_each
        if options.emit_bytecode:
            return self.bytecode_of(root, verified)
        return self.text_of(root, assume_verified=verified) + "\n\n"

    def process(self, source: Source) -> str | bytes:
        """The output for one chunk; empty if it is refused."""
        checking = self.options.verify_diagnostics
        output: str | bytes = ""
        reported: list[Diagnostic] = []
        errors: list[Diagnostic] = []
        try:
            with handle_diagnostics(reported.append if checking else show):
                output = self.transform(source)
        except MLIRError as error:
            errors = error.diagnostics
        self.timing._stop_all()
        if checking:
            from pymlir.tools.expectations import mismatches

            errors = mismatches(source, reported + errors)
        for diagnostic in errors:
            show(diagnostic)
            self.failed = True
        return output


def run(argv: Sequence[str]) -> int:
    options, steps = parse_arguments(argv)
    if options.help or options.list_passes:
        write_output("-", help_text() if options.help else passes_text())
        return 0
    if options.show_dialects:
        write_output("-", f"Available Dialects: {','.join(bundled_dialect_names())}\n")
        return 0
    source, job = read_source(options.input), Job(options, steps)
    with ExitStack() as stack:
        debug_flags.watch(options, stack, job.timing, job.text_of)
        outputs = list(
            map(job.process, split_source(source) if options.split_input_file else [source])
        )
    if not job.failed or options.o == "-":
        parts = [to_bytes(each) if isinstance(each, str) else each for each in outputs]
        write_output(options.o, to_bytes(f"{SPLIT_MARKER}\n").join(parts))
    return int(job.failed)
