"""MLIR in pure Python."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

from pymlir._forks import delaying_forks
from pymlir._version import __version__ as __version__
from pymlir.ir import Context, MLIRError, Operation, Source, verify

if TYPE_CHECKING:
    from collections.abc import Sequence
    from os import PathLike

    from pymlir.dialects.builtin import Module
    from pymlir.ir.source import Bytes
    from pymlir.runtime.arrays import Array
    from pymlir.runtime.transfers import empty, to_device
else:

    def __getattr__(name: str) -> Any:
        """`pymlir.opencl` and the other public packages are imported on first use."""
        if name in ("Array", "empty", "to_device"):
            import_module("pymlir.codegen.toolchain").require("numpy", "codegen")
            home = "arrays" if name == "Array" else "transfers"
            return getattr(import_module(f"pymlir.runtime.{home}"), name)
        if name not in (
            "bytecode",
            "dialects",
            "jax",
            "ods",
            "opencl",
            "rewrite",
            "runtime",
            "syntax",
            "testing",
            "torch",
        ):
            raise AttributeError(f"module 'pymlir' has no attribute '{name}'")
        return import_module(f"pymlir.{name}")


__all__ = ["Array", "Context", "MLIRError", "compile", "empty", "parse", "to_device", "verify"]


@delaying_forks()
def parse(
    text: str | Bytes | Source, *, allow_unregistered: bool = False, context: Context | None = None
) -> Module:
    """Read and verify a module, from text or bytecode; `str` prints it.

    Bad input raises `MLIRError`.
    """
    from pymlir.dialects.builtin import Module
    from pymlir.syntax import parse_source

    source = Source(text) if isinstance(text, str) else text
    if not isinstance(source, Source):
        try:
            source = Source.decode(source, "<bytes>")
        except TypeError:
            kind = type(text).__name__
            raise TypeError(f"expected MLIR as a str, bytes or a Source, not {kind}") from None
    module = parse_source(source, context or Context(allow_unregistered=allow_unregistered))
    verify(module)
    assert isinstance(module, Module)
    return module


@delaying_forks()
def compile(
    program: str | Bytes | Source | Module,
    target: str = "cpu",
    wave_size: int | None = None,
    fp_contract: bool = False,
    *,
    check: bool | None = None,
    libraries: Sequence[str | PathLike[str]] = (),
    verbose: bool = False,
    schedules: Sequence[str] = (),
    tune: bool = False,
) -> Any:
    """Compile a module for "cpu", "hip" or "cuda". Its functions are the result's attributes.

    They take arrays and scalars, and write in place. A module that is given stays as it is.
    On the CPU an access out of bounds raises, unless `check` is False. True is slower, and also
    reports divisions by zero and barriers that only some work-items reach. The module may call
    the functions of the shared `libraries`.

    On a GPU, `verbose` prints each linalg kernel's schedule, `schedules` gives them, and `tune`
    chooses them by timing a few.
    """
    from pymlir import runtime

    if isinstance(program, Operation):
        verify(program)
        program = program.clone()
    elif not isinstance(program, Source):  # Text is parsed only if the cache lacks it.
        program = Source(program) if isinstance(program, str) else parse(program)
    return runtime.compile(
        program, target, wave_size, fp_contract, check, libraries, verbose, schedules, tune
    )
