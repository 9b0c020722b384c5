"""What the commands share: reading input, writing output, and turning errors into exit codes."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Callable
from typing import NoReturn

from pymlir._files import replace_file
from pymlir.ir import Diagnostic, MLIRError, Source
from pymlir.ir.diagnostics import show
from pymlir.ir.strings import to_bytes


class ArgumentParser(argparse.ArgumentParser):
    """Reports a bad command line as any other bad input."""

    def error(self, message: str) -> NoReturn:
        raise MLIRError(f"{message} (see {self.prog} --help)")


def read_source(path: str) -> Source:
    """A file, or standard input for `-`."""
    if path == "-":
        return Source.decode(sys.stdin.buffer.read(), "<stdin>")
    with open(path, "rb") as file:
        return Source.decode(file.read(), path)


def write_output(path: str, content: str | bytes) -> None:
    """Replace a file in one step, or write to standard output for `-`."""
    data = to_bytes(content) if isinstance(content, str) else content
    if path == "-":
        sys.stdout.buffer.write(data)
        sys.stdout.buffer.flush()
    else:
        replace_file(path, data)


def exit_code(command: Callable[[], int]) -> int:
    """Run a command. Bad input becomes a message and 1."""
    try:
        return command()
    except MLIRError as error:
        show(error.diagnostic)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        subject = f"{error.filename}: " if error.filename else ""
        show(Diagnostic("error", f"{subject}{error.strerror or error}"))
    except KeyboardInterrupt:
        return 130
    return 1
