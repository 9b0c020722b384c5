"""The llvm and rocdl dialects as the text of LLVM IR. It needs no LLVM."""

from pymlir.codegen.llvm_ir.module import translate

__all__ = ["translate"]
