"""pymlir-opt: read MLIR, run passes on it, and print it."""

from __future__ import annotations

import argparse
import re
import sys
from collections.abc import Iterator, Sequence

from pymlir.ir import Context, MLIRError, Source, verify
from pymlir.ir.diagnostics import show
from pymlir.rewrite.manager import run_passes
from pymlir.rewrite.pipeline import Step, make_pass, parse_pipeline
from pymlir.syntax import parse_source, print_op
from pymlir.tools.command import ArgumentParser, exit_code, read_source, write_output

_MARKER = "// -----"


def _arguments(argv: Sequence[str]) -> tuple[argparse.Namespace, list[Step]]:
    parser = ArgumentParser(prog="pymlir-opt", allow_abbrev=False)
    parser.add_argument("input", nargs="?", default="-")
    parser.add_argument("-o", default="-")
    flags = "allow-unregistered-dialect split-input-file mlir-print-op-generic".split()
    flags += ["mlir-print-debuginfo", "mlir-print-local-scope"]
    for flag in flags:
        parser.add_argument(f"--{flag}", action="store_true")
    steps: list[Step] = []
    rest = []
    words = iter(argv)
    for word in words:
        name, equals, value = word.lstrip("-").partition("=")
        if not word.startswith("-") or name in ("", "o"):
            rest.append(word)
        elif name in flags:
            rest.append(f"--{name}")
        elif name == "pass-pipeline":
            steps += parse_pipeline(value if equals else next(words, ""))
        elif name == "pass":
            name, _, value = (value if equals else next(words, "")).partition("=")
            steps.append(make_pass(name, value))
        else:
            steps.append(make_pass(name, value))
    return parser.parse_args(rest), steps


def _chunks(source: Source) -> Iterator[Source]:
    line = 1
    for text in re.split(rf"{_MARKER}(?!-)", source.text):
        yield Source(text, source.name, line)
        line += text.count("\n")


def _run(argv: Sequence[str]) -> int:
    options, steps = _arguments(argv)
    source = read_source(options.input)
    context = Context(allow_unregistered=options.allow_unregistered_dialect)
    outputs, failed = [], False
    for chunk in _chunks(source) if options.split_input_file else [source]:
        try:
            module = parse_source(chunk, context)
            verify(module)
            run_passes(module, *steps)
            text = print_op(
                module,
                generic=options.mlir_print_op_generic,
                debuginfo=options.mlir_print_debuginfo,
                local_scope=options.mlir_print_local_scope,
            )
            outputs.append(text + "\n\n")
        except MLIRError as error:
            show(error.diagnostic)
            outputs.append("")
            failed = True
    if not failed or options.o == "-":
        write_output(options.o, f"{_MARKER}\n".join(outputs))
    return int(failed)


def main(argv: Sequence[str] | None = None) -> int:
    return exit_code(lambda: _run(sys.argv[1:] if argv is None else argv))


if __name__ == "__main__":
    sys.exit(main())
