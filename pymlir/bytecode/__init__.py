"""MLIR's binary form. `pymlir.parse` reads it, and `write_bytecode` writes it."""

from pymlir.bytecode.writer import write_bytecode

__all__ = ["write_bytecode"]
