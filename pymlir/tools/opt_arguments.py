"""The command line of pymlir-opt, which takes mlir-opt's spellings too."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from functools import partial

import pymlir
from pymlir.ir import MLIRError
from pymlir.ir.diagnostics import did_you_mean
from pymlir.rewrite.passes import all_passes, find_pass
from pymlir.rewrite.pipeline import Step, make_pass, parse_pipeline, setting_text
from pymlir.tools import debug_flags
from pymlir.tools.command import ArgumentParser, load_plugin

_SWITCHES = {
    "allow-unregistered-dialect": "accept ops, types and attributes of unknown dialects",
    "split-input-file": "treat each part between '// -----' lines on its own",
    "verify-diagnostics": "check diagnostics against expected-error, -note, ... comments",
    "no-verify-each": "do not verify the IR after each pass (also --verify-each=false)",
    "verify-roundtrip": "check that the input reads back the same from text and from bytecode",
    "no-implicit-module": "put no module around the input, which must be one op",
    "emit-bytecode": "write bytecode instead of text",
    "keep-names": "keep the names that the source gave its values",
    "mlir-print-op-generic": "print the generic form",
    "mlir-print-debuginfo": "print locations",
    "mlir-print-local-scope": "print no aliases",
    **debug_flags.SWITCHES,
    "dump-pass-pipeline": "print the pipeline to stderr before it runs",
    "list-passes": "list every pass with its options",
    "show-dialects": "list the bundled dialects",
    "help": "show this, and every pass with its options",
}
_VALUED = {
    "pass": ("NAME[=OPTIONS]", "run a pass; also written --NAME[=OPTIONS]"),
    "pass-pipeline": ("TEXT", "run a pipeline, such as 'builtin.module(func.func(cse))'"),
    "load-plugin": ("MODULE", "import a module or .py file that defines dialects or passes"),
    "emit-bytecode-version": ("N", "the version of the bytecode, from 0 to 6 (the default)"),
    **debug_flags.VALUED,
}


def _parser() -> ArgumentParser:
    parser = ArgumentParser(
        prog="pymlir-opt",
        usage="%(prog)s [FILE] [--PASS[=OPTIONS] ...] [options]",
        description="Read MLIR, run passes on it, and print it.",
        add_help=False,
        # Asking for the terminal's width would import shutil, and its compressors, on every run.
        formatter_class=partial(argparse.HelpFormatter, width=100),
    )
    parser.add_argument("input", nargs="?", default="-", metavar="FILE", help="default: stdin")
    parser.add_argument("-o", default="-", metavar="FILE", help="default: stdout")
    debug_flags.add_flags(parser, _SWITCHES, _VALUED)
    parser.add_argument("--version", action="version", version=f"pymlir {pymlir.__version__}")
    return parser


def help_text() -> str:
    return f"{_parser().format_help()}\n{passes_text()}"


def passes_text() -> str:
    lines = ["Passes:"]
    for kind in all_passes():
        lines.append(f"  --{kind.name}\n      {(kind.__doc__ or '').strip().partition(chr(10))[0]}")
        for option in kind.options.values():
            setting = f"{option.name}={setting_text(option.default)}"
            lines.append(f"        {setting}  {option.help}".rstrip())
    return "\n".join(lines) + "\n"


def _step(name: str, options: str) -> Step:
    try:
        find_pass(name)
    except MLIRError as error:
        from pymlir.ir.unsupported import FLAGS, why_unsupported

        if reason := why_unsupported(name, FLAGS):
            raise MLIRError(f"option '--{name}' is unsupported: {reason}") from None
        if hint := did_you_mean(f"--{name}", [f"--{each}" for each in (*_SWITCHES, *_VALUED)]):
            if error.diagnostic.message == f"unknown pass '{name}'":
                raise MLIRError(f"unknown option '--{name}'{hint}") from None
        raise
    return make_pass(name, options)


def parse_arguments(argv: Sequence[str]) -> tuple[argparse.Namespace, list[Step]]:
    """The options, and the passes in the order given. Plug-ins are loaded on the way."""
    plain: list[str] = []
    passes: list[tuple[str, str]] = []
    words = iter(argv)
    for word in words:
        name, equals, value = word.lstrip("-").partition("=")
        is_off = value.lower() in ("0", "false")
        if word == "--":
            plain += [word, *words]
        elif not word.startswith("-") or name in ("", "o", "version"):
            plain.append(word)
        elif name == "verify-each":
            plain += ["--no-verify-each"] * is_off
        elif name in _SWITCHES or name == "h":
            plain += [] if is_off else ["--help" if name == "h" else f"--{name}"]
        elif name not in _VALUED:
            passes.append((name, value))
        elif not equals and (value := next(words, "-")).startswith("-"):
            raise MLIRError(f"option '--{name}' needs a value: {_VALUED[name][0]}")
        elif name == "pass":
            passes.append(value.partition("=")[::2])
        elif name == "pass-pipeline":
            passes.append(("", value))
        else:
            plain.append(f"--{name}={value}")
    options = _parser().parse_args(plain)
    if options.emit_bytecode_version and not options.emit_bytecode:
        raise MLIRError("option '--emit-bytecode-version' needs --emit-bytecode")
    for plugin in options.load_plugin:
        load_plugin(plugin)
    steps = [[_step(name, text)] if name else parse_pipeline(text) for name, text in passes]
    return options, [step for group in steps for step in group]
