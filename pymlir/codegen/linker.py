"""lld, the one outside program."""

from __future__ import annotations

import os
import re
import subprocess
from collections.abc import Sequence
from functools import cache
from glob import escape, glob

from pymlir.codegen.toolchain import rocm_prefixes
from pymlir.ir import MLIRError

_OLDEST = 15
"""Earlier ones refuse version 5 of AMD's code objects."""
_ADVICE = "install ROCm 6 or later, Debian's lld-22 or conda-forge's lld"


def _named_version(path: str) -> int:
    numbers = re.findall(r"(?:lld|llvm)-(\d+)", path + os.path.realpath(path))
    return int(numbers[0]) if numbers else 0


@cache
def _version(path: str) -> int:
    """0 if it does not run."""
    try:
        said = subprocess.run([path, "--version"], capture_output=True).stdout
    except OSError:
        return 0
    return int(found[1]) if (found := re.search(rb"LLD (\d+)", said)) else 0


def find_lld() -> str:
    """ROCm's, else the newest on the path or in this environment; but none that is too old."""

    def within(folders: Sequence[str]) -> list[str]:
        return [path for each in folders for path in glob(os.path.join(escape(each), "ld.lld*"))]

    prefixes = rocm_prefixes()
    found = within([f"{prefix}/{home}/bin" for prefix in prefixes for home in ("llvm", "lib/llvm")])
    others = within([*os.get_exec_path(), *[f"{prefix}/bin" for prefix in prefixes]])
    found += sorted(others, key=_named_version, reverse=True)
    for path in found:
        if (_named_version(path) or _version(path)) >= _OLDEST:
            return path
    if found:
        raise MLIRError(
            f"linking needs ld.lld {_OLDEST} or later, which {found[0]} is not: {_ADVICE}"
        )
    raise MLIRError(f"linking needs ld.lld: {_ADVICE}")


def link_shared(relocatable: bytes, flags: Sequence[str]) -> bytes:
    """A shared library, which is also what HIP loads."""
    from tempfile import NamedTemporaryFile

    with NamedTemporaryFile(suffix=".o") as file:
        file.write(relocatable)
        file.flush()
        command = [find_lld(), "-shared", file.name, *flags, "-o", "-"]
        done = subprocess.run(command, capture_output=True)
    if done.returncode or not done.stdout:  # With SIGCHLD ignored, the status is always 0.
        cause = done.stderr.decode(errors="replace").partition("\n")[0]
        raise MLIRError(f"linking failed: {cause}")
    return done.stdout
