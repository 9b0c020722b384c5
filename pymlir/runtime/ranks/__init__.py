"""Programs of several ranks, on MPI. docs/ranks.md describes them."""

from __future__ import annotations

import os
import signal
import sys
from contextlib import suppress
from importlib import import_module

_LAUNCHER_VARIABLES = "PMI_RANK", "PMI_ID", "PMIX_RANK", "OMPI_COMM_WORLD_RANK"
_PATIENCE_SECONDS = 10


def has_launcher() -> bool:
    """Whether mpiexec, or a batch system in its place, started this process."""
    return any(name in os.environ for name in _LAUNCHER_VARIABLES)


def leave(status: int) -> None:
    """For a command that is about to end without `atexit`.

    mpiexec ends all ranks when one exits between MPI_Init and MPI_Finalize.
    """
    if not status:
        if joined := sys.modules.get(f"{__name__}.world"):
            joined.finalize()
    elif has_launcher():
        signal.alarm(_PATIENCE_SECONDS)  # The others may never call MPI_Init.
        with suppress(ImportError, RuntimeError):
            import_module("mpi4py.MPI")
