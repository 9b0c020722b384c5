"""MLIR in pure Python."""

from __future__ import annotations

from typing import TYPE_CHECKING

from pymlir.ir import Context, MLIRError, Source, verify

if TYPE_CHECKING:
    from pymlir.dialects.builtin import Module

__all__ = ["Context", "MLIRError", "parse", "verify"]
__version__ = "0.1.0"


def parse(
    text: str | Source, *, allow_unregistered: bool = False, context: Context | None = None
) -> Module:
    """Read and verify a module; `str` prints it. Bad input raises `MLIRError`."""
    from pymlir.dialects.builtin import Module
    from pymlir.syntax import parse_source

    source = Source(text) if isinstance(text, str) else text
    module = parse_source(source, context or Context(allow_unregistered=allow_unregistered))
    verify(module)
    assert isinstance(module, Module)
    return module
