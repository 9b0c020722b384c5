"""A cache on disk. Entries are named by content, so a damaged or missing one only costs time."""

from __future__ import annotations

import os
from collections.abc import Callable
from contextlib import suppress
from hashlib import blake2b

_DIGEST_SIZE = 20


def _digest(data: bytes) -> bytes:
    return blake2b(data, digest_size=_DIGEST_SIZE).digest()


def cache_folder() -> str:
    """`PYMLIR_CACHE_DIR`, else `pymlir` in the user's cache folder."""
    base = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return os.environ.get("PYMLIR_CACHE_DIR") or os.path.join(base, "pymlir")


def cached(kind: str, key: bytes, make: Callable[[], bytes]) -> bytes:
    """What `make` gave when last called for this key. The key must hold all that it depends on."""
    folder = os.path.join(cache_folder(), kind)
    path = os.path.join(folder, _digest(key).hex())
    with suppress(OSError), open(path, "rb") as file:
        checksum, data = file.read(_DIGEST_SIZE), file.read()
        if checksum == _digest(data):
            return data
    data = make()
    from pymlir._files import replace_file

    with suppress(OSError):
        os.makedirs(folder, mode=0o700, exist_ok=True)
        replace_file(path, _digest(data) + data)
    return data
