"""Lowers every dialect that has a direct lowering to the llvm dialect, in one conversion."""

from __future__ import annotations

from collections.abc import Iterable
from importlib import import_module

from pymlir.conversion.to_llvm import LLVMTypeConverter
from pymlir.dialects import llvm
from pymlir.ir import MLIRError, Operation
from pymlir.rewrite import Pass, Pattern, convert, option
from pymlir.rewrite.manager import Steps

__all__ = ["ConvertToLLVM", "patterns"]

_MODULES = {
    name: f"convert_{name}_to_llvm"
    for name in ("arith", "cf", "complex", "func", "index", "math", "ub", "vector")
} | {"memref": "finalize_memref_to_llvm"}


def patterns(dialects: Iterable[str] = _MODULES) -> list[Pattern]:
    """Those of these dialects, or of all, for one conversion with an `LLVMTypeConverter`."""
    modules = [import_module(f"pymlir.conversion.{_MODULES[name]}") for name in dialects]
    return [each for module in modules for each in module.patterns()]


class ConvertToLLVM(Pass, name="convert-to-llvm"):
    """Lower arith, cf, complex, func, index, math, memref, ub and vector to the llvm dialect."""

    filter_dialects: tuple[str, ...] = option(default=(), help="lower only these dialects")
    dynamic: bool = option(default=False, help="no effect: one conversion lowers them all")
    allow_pattern_rollback: bool = option(default=True, help="no effect: nothing is rolled back")

    def run(self, root: Operation) -> None:
        if unknown := set(self.filter_dialects) - _MODULES.keys():
            known = ", ".join(sorted(_MODULES))
            raise MLIRError(f"'{min(unknown)}' has no lowering to llvm; these have: {known}")
        if "complex" in (self.filter_dialects or _MODULES):
            Steps(root).run_if("complex.", "convert-complex-to-standard")
        chosen = patterns(self.filter_dialects or _MODULES)
        convert(root, chosen, legal=[llvm.dialect], types=LLVMTypeConverter())
