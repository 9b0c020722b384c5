"""A cache on disk. A checksum covers the key too, so a wrong or missing entry only costs time."""

from __future__ import annotations

import os
from _blake2 import blake2b  # What hashlib offers, without the time that it takes to load OpenSSL.
from collections.abc import Callable
from contextlib import suppress
from stat import S_IWGRP, S_IWOTH

_DIGEST_SIZE = 20
_MOST_BYTES = 1 << 30
"""For the entries of each kind."""


def _digest(data: bytes, key: bytes = b"") -> bytes:
    return blake2b(data, digest_size=_DIGEST_SIZE, key=key).digest()


def cache_folder() -> str:
    """`PYMLIR_CACHE_DIR`, else `pymlir` in the user's cache folder."""
    base = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return os.environ.get("PYMLIR_CACHE_DIR") or os.path.join(base, "pymlir")


def _is_trusted(file: str | int) -> bool:
    """Entries are code, so nobody but this user and root may have been able to write them."""
    status = os.stat(file)
    is_own = os.name != "posix" or status.st_uid in (0, os.geteuid())
    return is_own and (os.name != "posix" or not status.st_mode & (S_IWGRP | S_IWOTH))


def read(kind: str, key: bytes) -> bytes | None:
    """What was written under this key, which must hold all that the data depends on."""
    folder, name = os.path.join(cache_folder(), kind), _digest(key)
    with suppress(OSError), open(os.path.join(folder, name.hex()), "rb") as file:
        if _is_trusted(cache_folder()) and _is_trusted(folder) and _is_trusted(file.fileno()):
            checksum, data = file.read(_DIGEST_SIZE), file.read()
            if checksum == _digest(data, name):
                return data
    return None


def write(kind: str, key: bytes, data: bytes) -> None:
    from pymlir._files import replace_file

    folder, name = os.path.join(cache_folder(), kind), _digest(key)
    with suppress(OSError):
        for each in (folders := (cache_folder(), folder)):
            os.makedirs(each, mode=0o700, exist_ok=True)
        if all(map(_is_trusted, folders)):
            replace_file(os.path.join(folder, name.hex()), _digest(data, name) + data, mode=0o644)
            # By chance, about once for each sixteenth of the limit that is written.
            if int.from_bytes(name) % _MOST_BYTES < 16 * len(data):
                _drop_oldest(folder)


def _drop_oldest(folder: str) -> None:
    own = [each for each in os.scandir(folder) if len(each.name) == 2 * _DIGEST_SIZE]
    total = 0
    for entry in sorted(own, key=lambda each: -each.stat().st_mtime):
        if (total := total + entry.stat().st_size) > _MOST_BYTES:
            os.unlink(entry)


def cached(kind: str, key: bytes, make: Callable[[], bytes]) -> bytes:
    """What `make` gave when last called for this key."""
    if (data := read(kind, key)) is None:
        write(kind, key, data := make())
    return data
