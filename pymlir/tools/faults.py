"""Telling pymlir's own faults, which a command reports as errors, from those of a user's code."""

from __future__ import annotations

import sys
from traceback import walk_tb

from pymlir.ir import MLIRError, Operation

_OWN_PACKAGES = {
    "pymlir", "lark", "numpy", "llvmlite", "pycparser", "pcpp", "cuda", "rocm",
    *sys.stdlib_module_names,
}  # fmt: skip


def as_diagnosed(error: Exception) -> MLIRError:
    """An error to show for `error`. One that passed through a plug-in is raised, to be debugged."""
    if isinstance(error, MLIRError):
        return error
    frames = [frame for frame, _ in walk_tb(error.__traceback__)]
    specs = [frame.f_globals.get("__spec__") for frame in frames]
    modules = [spec.name for spec in specs if spec is not None]
    if any(name.partition(".")[0] not in _OWN_PACKAGES for name in modules):
        raise error
    held = [frame.f_locals.get(name) for frame in frames for name in ("root", "self", "op")]
    sites = [each.site for each in held if isinstance(each, Operation) and hasattr(each, "site")]
    if isinstance(error, MemoryError):
        return MLIRError("out of memory", sites[-1] if sites else None)
    place = [name for name in modules if name.startswith("pymlir")][-1]
    cause = f"{type(error).__name__} in {place}: {error}"
    return MLIRError(f"pymlir cannot handle this input ({cause})", sites[-1] if sites else None)
