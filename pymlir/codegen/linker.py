"""lld, the one outside program."""

from __future__ import annotations

import os
import re
import subprocess
from collections.abc import Sequence
from glob import escape, glob

from pymlir.codegen.toolchain import rocm_prefixes
from pymlir.ir import MLIRError


def find_lld() -> str:
    """ROCm's, else the newest on the path or in this environment."""
    for prefix in rocm_prefixes():
        if os.access(path := os.path.join(prefix, "llvm/bin/ld.lld"), os.X_OK):
            return path
    folders = [*os.get_exec_path(), *[os.path.join(prefix, "bin") for prefix in rocm_prefixes()]]
    found = [path for folder in folders for path in glob(os.path.join(escape(folder), "ld.lld*"))]

    def version(path: str) -> int:
        numbers = re.findall(r"(?:lld|llvm)-(\d+)", path + os.path.realpath(path))
        return int(numbers[0]) if numbers else 0

    if not found:
        raise MLIRError("linking needs ld.lld: install ROCm, Debian's lld-22 or conda-forge's lld")
    return max(found, key=version)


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
