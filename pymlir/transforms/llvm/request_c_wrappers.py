"""Asks for the wrappers through which C calls functions that take memrefs."""

from __future__ import annotations

from pymlir.ir import UNIT, Operation
from pymlir.rewrite import Pass

__all__ = ["RequestCWrappers"]


class RequestCWrappers(Pass, name="llvm-request-c-wrappers"):
    """Mark every function with llvm.emit_c_interface."""

    anchor = "func.func"

    def run(self, root: Operation) -> None:
        root.set_attribute("llvm.emit_c_interface", UNIT)
