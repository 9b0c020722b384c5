"""pymlir-translate: write a module of the llvm dialect as LLVM IR."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Sequence

import pymlir
from pymlir.codegen.llvm_ir import translate
from pymlir.tools.command import (
    SPLIT_MARKER,
    ArgumentParser,
    exit_code,
    load_plugin,
    read_source,
    split_source,
    write_output,
)


def _arguments(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = ArgumentParser(prog="pymlir-translate", description=__doc__, allow_abbrev=False)
    add = parser.add_argument
    add("input", nargs="?", default="-", help="an MLIR file; - is standard input")
    add("-o", dest="output", default="-", metavar="FILE", help="standard output by default")
    add("--mlir-to-llvmir", action="store_true", required=True, help="the translation to make")
    add("--allow-unregistered-dialect", action="store_true", help="let unknown attributes through")
    add("--split-input-file", action="store_true", help="treat each part between // ----- alone")
    add("--load-plugin", action="append", default=[], metavar="MODULE", help="import it first")
    add("--version", action="version", version=f"pymlir {pymlir.__version__}")
    return parser.parse_args(parser.with_two_dashes(sys.argv[1:] if argv is None else argv))


def _run(options: argparse.Namespace) -> int:
    for plugin in options.load_plugin:
        load_plugin(plugin)
    source = read_source(options.input)
    parts = split_source(source) if options.split_input_file else [source]
    allow = options.allow_unregistered_dialect
    texts = [translate(pymlir.parse(part, allow_unregistered=allow)) for part in parts]
    write_output(options.output, f"{SPLIT_MARKER}\n".join(texts))
    return 0


def main(argv: Sequence[str] | None = None) -> int:
    return exit_code(lambda: _run(_arguments(argv)))


if __name__ == "__main__":
    sys.exit(main())
