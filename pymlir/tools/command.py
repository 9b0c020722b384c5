"""What the commands share: reading input, writing output, and turning errors into exit codes."""

from __future__ import annotations

import argparse
import atexit
import gc
import os
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from importlib import import_module
from typing import NoReturn

from pymlir._files import replace_file
from pymlir.ir import Diagnostic, FileLoc, MLIRError, Source
from pymlir.ir.diagnostics import show
from pymlir.ir.source import Bytecode
from pymlir.ir.strings import to_bytes

SPLIT_MARKER = "// -----"


class ArgumentParser(argparse.ArgumentParser):
    """Reports a bad command line as any other bad input."""

    def error(self, message: str) -> NoReturn:
        raise MLIRError(f"{message} (see {self.prog} --help)")

    def with_two_dashes(self, words: Sequence[str]) -> list[str]:
        """LLVM's tools take `-name` for `--name`."""
        known = self._option_string_actions
        return [f"-{word}" if f"-{word.partition('=')[0]}" in known else word for word in words]


def read_source(path: str) -> Source:
    """A file, or standard input for `-`."""
    if path == "-":
        return Source.decode(sys.stdin.buffer.read(), "<stdin>")
    with open(path, "rb") as file:
        return Source.decode(file.read(), path)


def split_source(source: Source) -> Iterator[Source]:
    """The parts of a file, for `--split-input-file`."""
    if isinstance(source, Bytecode):
        yield source
        return
    line = 1
    for text in re.split(rf"{SPLIT_MARKER}(?![-/])", source.text):
        yield Source(text, source.name, line)
        line += text.count("\n")


def write_output(path: str, content: str | bytes) -> None:
    """Replace a file in one step, or write to standard output for `-`."""
    data = to_bytes(content) if isinstance(content, str) else content
    if path == "-":
        sys.stdout.buffer.write(data)
        sys.stdout.buffer.flush()
    else:
        replace_file(path, data)


def add_schedules(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--schedules",
        type=lambda text: tuple(text.split(",")),
        default=(),
        metavar="LIST",
        help="for a GPU's linalg kernels, in order, as -v prints them; 'auto' is the default one",
    )


def load_plugin(name: str) -> None:
    """Import a module, or a .py file, for the dialects, passes and targets that it defines."""
    folder, module = os.path.split(name.removesuffix(".py"))
    is_file = name.endswith(".py")
    if is_file and not os.path.isfile(name):
        raise MLIRError(f"cannot load the plug-in '{name}': no such file")
    if is_file and module in sys.modules:
        raise MLIRError(f"cannot load the plug-in '{name}': a module '{module}' is already loaded")
    sys.path.insert(0, os.path.abspath(folder))
    try:
        import_module(module)
    except Exception as error:
        from traceback import extract_tb

        frames = [f for f in extract_tb(error.__traceback__) if f"{module}.py" in f.filename]
        site = FileLoc(frames[-1].filename, frames[-1].lineno or 1, 1) if frames else None
        cause = f"{type(error).__name__}: {error}"
        raise MLIRError(f"cannot load the plug-in '{name}': {cause}", site) from error
    finally:
        sys.path.remove(os.path.abspath(folder))


def exit_code(command: Callable[[], int]) -> int:
    """Run a command. Bad input becomes a message and 1."""
    # Most of a command's objects live to its end, so the collector would only rescan them.
    thresholds = gc.get_threshold()
    gc.set_threshold(200_000, 20, 20)
    atexit.register(gc.freeze)
    try:
        return command()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        subject = f"{error.filename}: " if error.filename else ""
        show(Diagnostic("error", f"{subject}{error.strerror or error}"))
    except Exception as error:
        from pymlir.tools.faults import as_diagnosed

        for diagnostic in as_diagnosed(error).diagnostics:
            show(diagnostic)
    except KeyboardInterrupt:
        return 130
    finally:
        # This makes them old without a scan, which the usual thresholds would start at once.
        gc.freeze()
        gc.unfreeze()
        gc.set_threshold(*thresholds)
    return 1
