"""The greedy rewriting with which upstream's passes end."""

from __future__ import annotations

from collections.abc import Iterable

from pymlir.dialects.memref.canonical import replace_known_metadata
from pymlir.ir import Operation
from pymlir.rewrite import Pattern, rewrite
from pymlir.rewrite.merging import merge_blocks


def simplify(root: Operation, patterns: Iterable[Pattern] = ()) -> None:
    """As `rewrite`, with what upstream's driver adds: it merges like blocks, and folds metadata."""
    patterns = [*patterns, replace_known_metadata]
    rewrite(root, patterns)
    while merge_blocks(root):
        rewrite(root, patterns)
