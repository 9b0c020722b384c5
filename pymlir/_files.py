"""Writing a file so that no reader, and no failure, finds it half written."""

from __future__ import annotations

import os
from contextlib import suppress


def replace_file(path: str, data: bytes) -> None:
    """Give `path` this content in one step. Devices and pipes are simply written to."""
    if os.path.exists(path) and not os.path.isfile(path):
        with open(path, "wb") as file:
            file.write(data)
        return
    target = os.path.realpath(path)
    scratch = os.path.join(os.path.dirname(target), f".pymlir-{os.urandom(8).hex()}")
    try:
        with open(scratch, "xb") as file:
            file.write(data)
        with suppress(FileNotFoundError):
            os.chmod(scratch, os.stat(target).st_mode)
        os.replace(scratch, target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, path) from error
    finally:
        with suppress(OSError):
            os.unlink(scratch)
