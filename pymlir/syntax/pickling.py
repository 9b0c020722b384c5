"""Ops are pickled as generic text, which has no depth to recurse over and outlasts releases."""

from __future__ import annotations

from collections.abc import Sequence
from importlib import import_module
from typing import Any

from pymlir.ir import Context, Operation, Source
from pymlir.ir.registry import defining_modules
from pymlir.syntax.file_parser import parse_source
from pymlir.syntax.printer import print_op


def reduce_op(op: Operation) -> tuple[Any, ...]:
    if op.operands or op.successors or any(region.captured_values() for region in op.regions):
        raise TypeError(f"cannot pickle '{op.name}': it uses values or blocks from outside")
    whole = op if op.block is None else op.clone()
    text = print_op(whole, generic=True, debuginfo=True)
    return load_op, (text, op.name, defining_modules(text))


def load_op(text: str, name: str, modules: Sequence[str]) -> Operation:
    """Stored pickles name this function: keep its place and its parameters."""
    for module in modules:
        import_module(module)
    top = parse_source(Source(text, "<pickle>"), Context(allow_unregistered=True))
    return top if top.name == name else top.regions[0].entry.ops[0].detach()
