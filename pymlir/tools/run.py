"""pymlir-run: compile a program, and run one of its functions."""

from __future__ import annotations

import argparse
import ctypes
import os
import re
import signal
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from os.path import basename

import pymlir
from pymlir import runtime
from pymlir.codegen.toolchain import require, warm_up
from pymlir.driver.signatures import uses_ranks
from pymlir.ir import Diagnostic, MLIRError, Symbols
from pymlir.ir.diagnostics import did_you_mean, show
from pymlir.ods import FunctionOp
from pymlir.runtime import ranks
from pymlir.runtime.device import default_target, open_device
from pymlir.tools import debug_flags
from pymlir.tools.command import ArgumentParser, add_schedules, exit_code, load_plugin, read_source

_SET_PARENT_DEATH_SIGNAL = 1
_RESULTS = {"i32": "{}", "i64": "{}", "f32": "{:e}"}
_BUILT_IN = re.compile(r"lib(mlir_((c_)?runner|float16)_utils|mlir_(cuda|rocm)_runtime|airgpu)\.")
"""Upstream's and MLIR-AIR's libraries, whose functions the runtime has."""


def _arguments(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = ArgumentParser(prog="pymlir-run", description=__doc__, allow_abbrev=False)
    parser.add_argument("input", nargs="?", default="-", help="an MLIR file; - is standard input")
    parser.add_argument(
        "-e", "--e", dest="entry", default="main", help="the function to run (main)"
    )
    parser.add_argument("--target", help="cpu, hip, cuda, cuda:1...; a GPU if there is one")
    parser.add_argument("--wave-size", type=int, help="the lanes of a wave (usually 64)")
    parser.add_argument("--fp-contract", action="store_true", help="fuse multiplies and adds")
    parser.add_argument("--tune", action="store_true", help="time schedules, and keep the best")
    add_schedules(parser)
    parser.add_argument("-v", "--verbose", action="store_true", help="say where work goes, and why")
    parser.add_argument(
        "--check",
        action=argparse.BooleanOptionalAction,
        help="on the CPU, also watch barriers and divisors; or drop even the bounds tests",
    )
    parser.add_argument(
        "--entry-point-result",
        choices=("void", *_RESULTS),
        help="as for mlir-runner: the type of the result, which is printed as it prints it",
    )
    parser.add_argument(
        "--shared-libs",
        action="extend",
        type=lambda paths: paths.split(","),
        default=[],
        metavar="FILES",
        help="libraries whose functions the program calls; pymlir stands in for upstream's own",
    )
    parser.add_argument(
        *[f"--O{n}" for n in range(4)],
        action="store_true",
        help="accepted; the code is always optimised",
    )
    parser.add_argument(
        "--load-plugin",
        action="append",
        default=[],
        metavar="MODULE",
        help="import a module or .py file that defines a target",
    )
    debug_flags.add_flags(parser)
    parser.add_argument("--version", action="version", version=pymlir.__version__)
    return parser.parse_args(parser.with_two_dashes(sys.argv[1:] if argv is None else argv))


def _run(options: argparse.Namespace) -> int:
    warm_up()
    for plugin in options.load_plugin:
        load_plugin(plugin)
    module = pymlir.parse(read_source(options.input))
    table = Symbols().table(module)
    functions = {
        name: op for name, op in table.items() if isinstance(op, FunctionOp) and not op.is_external
    }
    entry = functions.get(options.entry)
    if entry is None:
        hint = did_you_mean(options.entry, functions) or "; -e names another"
        raise MLIRError(f"there is no function @{options.entry} to run{hint}", module.site)
    if entry.input_types:
        raise entry.error("takes arguments, so it cannot be run from the command line")
    wanted = options.entry_point_result
    if wanted in _RESULTS and list(map(str, entry.output_types)) != [wanted]:
        raise entry.error(f"does not give the one {wanted} that --entry-point-result asks for")
    entry.set_attribute("sym_visibility", None)
    require("numpy", "codegen")
    target = options.target or ("cpu" if options.check else default_target())
    if uses_ranks(module):
        from pymlir.runtime.ranks.program import own_target

        target = own_target(target)
    sys.stderr.write(f"pymlir-run: running on {open_device(target).name}\n")
    with ExitStack() as stack:
        debug_flags.watch(options, stack)
        settings = options.wave_size, options.fp_contract, options.check
        libraries = [path for path in options.shared_libs if not _BUILT_IN.match(basename(path))]
        program = runtime.compile(
            module, target, *settings, libraries, options.verbose, options.schedules, options.tune
        )
    from pymlir.runtime.runner_utils import ProgramExit

    try:
        results = program[options.entry]()
    except ProgramExit as end:
        return end.status % 256
    for result in results if isinstance(results, tuple) else () if results is None else (results,):
        if wanted != "void":
            print(_RESULTS.get(wanted, "{}").format(result))
    return 0


def _flushed(status: int) -> int:
    """Output that was lost is an error."""
    from pymlir.runtime.native import libc

    sys.stdout.flush()
    stream = ctypes.c_void_p.in_dll(libc, "stdout" if sys.platform == "linux" else "__stdoutp")
    if libc.fflush(stream) or libc.ferror(stream):
        raise MLIRError("the program's output could not be written")
    return status


def _supervise(options: argparse.Namespace) -> int:
    """The program runs in a child process, so that its crash can be reported."""
    sys.stdout.flush()
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    if (child := os.fork()) == 0:
        status = 1
        try:
            if sys.platform == "linux":
                ctypes.CDLL(None).prctl(_SET_PARENT_DEATH_SIGNAL, signal.SIGKILL)
            signal.signal(signal.SIGINT, signal.SIG_DFL)
            status = exit_code(lambda: _flushed(_run(options)))
            ranks.leave(status)
        except BaseException as error:
            sys.excepthook(type(error), error, error.__traceback__)
        finally:
            os._exit(status)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda received, _: os.kill(child, received))
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if status < 0 and ranks.has_launcher():
        # mpiexec ends the other ranks for a signal, even if they have yet to meet this one.
        cause = f"{options.input}: this rank was ended ({signal.strsignal(-status)})"
        show(Diagnostic("error", cause))
        signal.raise_signal(signal.SIGKILL)
    if -status in (signal.SIGINT, signal.SIGTERM):
        return 128 - status
    if status < 0:
        advice = "" if options.check else "; --check may find the cause"
        raise MLIRError(
            f"{options.input}: the program crashed ({signal.strsignal(-status)}){advice}"
        )
    return status


def main(argv: Sequence[str] | None = None) -> int:
    return exit_code(lambda: _supervise(_arguments(argv)))


if __name__ == "__main__":
    sys.exit(main())
