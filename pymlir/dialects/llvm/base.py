"""The dialect object, and what its op families share."""

from __future__ import annotations

from collections.abc import Sequence

from pymlir.ir import DictionaryAttr, Operation
from pymlir.ods import Dialect, array_of
from pymlir.syntax import Printer

dialect = Dialect(
    "llvm",
    "LLVM IR's instructions, types and metadata.",
    allows_unknown_ops=True,
    is_lane_wise=True,
)

Dictionaries = array_of(DictionaryAttr)


def other_attributes(printer: Printer, op: Operation, shown: Sequence[str]) -> str:
    """The dictionary of what a hand-written syntax has not `shown`, less empty fast-math flags."""
    flags = "fastmathFlags"
    plain = op.attributes.get(flags) is op.default_attributes.get(flags)
    return printer.attr_dict(op.attributes, [*shown, flags] if plain else shown)
