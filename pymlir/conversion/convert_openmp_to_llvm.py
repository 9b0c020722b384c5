"""The OpenMP lowering, for the pipelines that name it though their modules have no OpenMP op."""

from __future__ import annotations

from pymlir.conversion import convert_to_llvm
from pymlir.conversion.to_llvm import LLVMTypeConverter
from pymlir.dialects import llvm
from pymlir.ir import Operation
from pymlir.rewrite import Pass, convert

__all__ = ["ConvertOpenMPToLLVM"]


class ConvertOpenMPToLLVM(Pass, name="convert-openmp-to-llvm"):
    """Lower arith, cf, func and memref to the llvm dialect, as upstream's does. Refuses omp ops."""

    def run(self, root: Operation) -> None:
        for op in root.walk():
            if op.dialect_name == "omp":
                raise op.error("cannot be lowered: the omp dialect is not supported")
        chosen = convert_to_llvm.patterns(["arith", "cf", "func", "memref"])
        convert(root, chosen, legal=[llvm.dialect], types=LLVMTypeConverter(), fold=True)
