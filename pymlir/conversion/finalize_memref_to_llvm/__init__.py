"""Lowers the memref dialect to the llvm dialect, with upstream's descriptors.

Subviews and reshapes by groups are not lowered here: `expand-strided-metadata` removes them first.
"""

from __future__ import annotations

from pymlir.conversion.finalize_memref_to_llvm import access, allocation, views
from pymlir.conversion.to_llvm import LLVMTypeConverter
from pymlir.dialects import llvm
from pymlir.ir import Operation
from pymlir.rewrite import Pass, Pattern, convert, lowering, option

__all__ = ["FinalizeMemRefToLLVM", "patterns"]


def patterns(aligned_alloc: bool = False, generic_functions: bool = False) -> list[Pattern]:
    """For one conversion with an `LLVMTypeConverter`. The arguments are the pass's options."""
    library = allocation.Library(aligned_alloc, generic_functions)
    return [
        lowering(library.lower_alloc),
        lowering(library.lower_realloc),
        lowering(library.lower_dealloc),
        lowering(library.lower_copy),
        *[
            each
            for module in (access, allocation, views)
            for each in vars(module).values()
            if isinstance(each, Pattern)
        ],
    ]


class FinalizeMemRefToLLVM(Pass, name="finalize-memref-to-llvm"):
    """Lower the memref dialect to the llvm dialect. Run expand-strided-metadata first."""

    use_aligned_alloc: bool = option(default=False, help="call aligned_alloc in place of malloc")
    index_bitwidth: int = option(default=0, help="the width of index; 0 for 64")
    use_generic_functions: bool = option(
        default=False, help="call _mlir_memref_to_llvm_alloc and its kin, which the user defines"
    )

    def run(self, root: Operation) -> None:
        chosen = patterns(self.use_aligned_alloc, self.use_generic_functions)
        types = LLVMTypeConverter(self.index_bitwidth or 64)
        convert(root, chosen, legal=[llvm.dialect], types=types)
