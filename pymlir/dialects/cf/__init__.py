"""The cf dialect: branches between blocks."""

from pymlir.dialects.cf import canonical as _canonical  # noqa: F401  (registers the patterns)
from pymlir.dialects.cf.ops import Assert, Br, CondBr, Switch, dialect

__all__ = ["Assert", "Br", "CondBr", "Switch", "dialect"]
