"""Writing a file so that no reader, and no failure, finds it half written."""

from __future__ import annotations

import os
from contextlib import suppress

_MOST_LINKS = 40


def _descriptor(path: str) -> int | None:
    """The open file of this process that a path such as /dev/stdout or /dev/fd/3 names."""
    for _ in range(_MOST_LINKS):
        folder, name = os.path.split(os.path.abspath(path))
        if name.isdigit() and os.path.realpath(folder) == os.path.realpath("/dev/fd"):
            return int(name)
        if not os.path.islink(path):
            break
        path = os.path.join(folder, os.readlink(path))
    return None


def replace_file(path: str, data: bytes, mode: int | None = None) -> None:
    """Give `path` this content in one step. Streams, devices and pipes are simply written to.

    Without a `mode`, a file keeps the one that it has.
    """
    stream = _descriptor(path)
    try:
        if stream is not None or (os.path.exists(path) and not os.path.isfile(path)):
            with open(path if stream is None else os.dup(stream), "wb") as file:
                file.write(data)
        else:
            _replace(os.path.realpath(path), data, mode)
    except OSError as error:
        raise OSError(error.errno, error.strerror, path) from error


def _replace(target: str, data: bytes, mode: int | None) -> None:
    scratch = os.path.join(os.path.dirname(target), f".pymlir-{os.urandom(8).hex()}")
    try:
        with open(scratch, "xb") as file:
            file.write(data)
        with suppress(FileNotFoundError):
            os.chmod(scratch, mode or os.stat(target).st_mode)
        os.replace(scratch, target)
    finally:
        with suppress(OSError):
            os.unlink(scratch)
