"""LLVM, through llvmlite: optimising and emitting, kept apart from the interpreter and cached."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import Any, Literal, NamedTuple

from pymlir._cache import cached
from pymlir._forks import held_at_fork
from pymlir._version import __version__
from pymlir.codegen import workers
from pymlir.ir import MLIRError

Output = Literal["llvm", "isa", "object"]
Library = bytes | str
"""LLVM bitcode, or LLVM IR as text."""


def require(module: str, extra: str) -> ModuleType:
    """Import a module that comes with an extra; without it, say what to install."""
    try:
        return import_module(module)
    except ImportError as error:
        advice = f"install pymlir with its '{extra}' extra"
        raise MLIRError(f"this needs the module {module} ({error}): {advice}") from None


def install_prefixes(variables: Sequence[str], *usual: str) -> list[str]:
    """Where a vendor's files may be: as these variables say, in this environment, or as `usual`."""
    named = [os.environ.get(variable) for variable in (*variables, "CONDA_PREFIX")]
    return [prefix for prefix in (*named, sys.prefix, *usual) if prefix]


def rocm_prefixes() -> list[str]:
    wheel = find_spec("_rocm_sdk_core")
    return install_prefixes(
        ["ROCM_PATH"], *(wheel and wheel.submodule_search_locations or ()), "/opt/rocm"
    )


@cache
def llvm() -> Any:
    """`llvmlite.binding` in this process: only to describe the CPU, and to load finished code."""
    binding = require("llvmlite.binding", "codegen")
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    held_at_fork.append(binding.ffi.lib._lock._lock)
    return binding


class Machine(NamedTuple):
    """What to compile for. `options` are LLVM's own command-line flags."""

    triple: str
    chip: str
    features: str = ""
    level: int = 3
    options: tuple[str, ...] = ()
    slp: bool = False
    """Whether to vectorise straight-line code."""


def _llvmlite_folder() -> str:
    return os.path.dirname(require("llvmlite", "codegen").__path__[0])


def warm_up() -> None:
    """Start a helper process now, for an `emit` that is to follow."""
    with suppress(MLIRError):  # `emit` says what is missing, if it comes to that.
        workers.start(_llvmlite_folder())


def emit(source: str, machine: Machine, output: Output, libraries: Sequence[Library] = ()) -> bytes:
    """Optimise LLVM IR, with what it uses of the `libraries`, and give the `output`."""
    job = source, tuple(machine), output, tuple(libraries)
    # LLVM's SPIR-V back end keeps the ids of one module's blocks, and may give them to the next.
    is_last = machine.triple.startswith("spirv")
    return workers.run(machine.options, job, _llvmlite_folder(), is_last)


def versions() -> tuple[str, str]:
    return __version__, require("llvmlite", "codegen").__version__


def remembered(key: Sequence[object], make: Callable[[], bytes]) -> bytes:
    """What `make` gives, kept on disk under `key` and the versions of pymlir and llvmlite."""
    parts = [k if isinstance(k, bytes) else ascii(k).encode() for k in (versions(), *key)]
    return cached("kernels", b"".join([b"%d:%b" % (len(part), part) for part in parts]), make)
