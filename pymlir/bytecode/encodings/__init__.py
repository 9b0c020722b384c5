"""The dialects that have a binary encoding of their own. Other attributes are stored as text."""

from functools import cache
from importlib import import_module

from pymlir.bytecode.codecs import Encoding

READ = ("builtin", "llvm", "stablehlo", "chlo", "sdy")
WRITTEN = ("builtin", "llvm")
"""Every reader takes text, so an encoding is written only for its size, or to keep identities."""


@cache
def encoding_of(dialect: str) -> Encoding:
    found: Encoding = import_module(f"{__name__}.{dialect}").ENCODING
    return found
