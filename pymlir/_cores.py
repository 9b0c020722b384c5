"""How many cores there are to work with."""

import os

_sharers = 1


def own_cores() -> set[int]:
    """Those that this process may run on."""
    has_affinity = hasattr(os, "sched_getaffinity")
    return os.sched_getaffinity(0) if has_affinity else set(range(os.cpu_count() or 1))


def core_count() -> int:
    """How many threads to keep busy."""
    return max(len(own_cores()) // _sharers, 1)


def share_cores(processes: int) -> None:
    """From now on, leave the others of so many processes their part of the cores."""
    global _sharers
    _sharers = processes
