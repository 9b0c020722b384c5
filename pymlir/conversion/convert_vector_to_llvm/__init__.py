"""Lowers the vector dialect to the llvm dialect, by way of simpler vector and arith ops."""

from __future__ import annotations

from pymlir.conversion import convert_ub_to_llvm, finalize_memref_to_llvm
from pymlir.conversion.convert_vector_to_llvm import computing, memory, moving
from pymlir.conversion.convert_vector_to_llvm.printing import Printing
from pymlir.conversion.to_llvm import LLVMTypeConverter
from pymlir.dialects import llvm, memref, ub
from pymlir.ir import Operation
from pymlir.rewrite import Pass, Pattern, convert, lowering, option
from pymlir.transforms.vector import masking, reductions, transfers, unrolling

__all__ = ["ConvertVectorToLLVM", "patterns"]

_ONE_WAY = "no effect: each op has one lowering"
_NO_DIALECT = "no effect: LLVM selects the instructions"


def patterns() -> list[Pattern]:
    """For one conversion with an `LLVMTypeConverter`. They also build arith ops."""
    modules = masking, reductions, transfers, unrolling, computing, memory, moving
    found = [each for m in modules for each in vars(m).values() if isinstance(each, Pattern)]
    # The expansions ask for poison and for the sizes of memrefs.
    others = [*convert_ub_to_llvm.patterns(), *finalize_memref_to_llvm.patterns()]
    found += [each for each in others if {ub.Poison, memref.Dim} & set(each.roots)]
    return [*found, lowering(Printing().lower_print)]


class ConvertVectorToLLVM(Pass, name="convert-vector-to-llvm"):
    """Lower vector ops to the llvm dialect. Some leave arith ops behind."""

    reassociate_fp_reductions: bool = option(
        default=False, help="let sums and products of floats be reordered"
    )
    force_32bit_vector_indices: bool = option(default=True, help=_ONE_WAY)
    use_vector_alignment: bool = option(default=False, help=_ONE_WAY)
    vector_contract_lowering: str = option(default="dot", help=_ONE_WAY)
    vector_transpose_lowering: str = option(default="eltwise", help=_ONE_WAY)
    enable_amx: bool = option(default=False, help=_NO_DIALECT)
    enable_arm_bf16: bool = option(default=False, help=_NO_DIALECT)
    enable_arm_i8mm: bool = option(default=False, help=_NO_DIALECT)
    enable_arm_neon: bool = option(default=False, help=_NO_DIALECT)
    enable_arm_sve: bool = option(default=False, help=_NO_DIALECT)
    enable_x86vector: bool = option(default=False, help=_NO_DIALECT)

    def run(self, root: Operation) -> None:
        lowerings = patterns()
        if self.reassociate_fp_reductions:
            lowerings.append(computing.reassociating())
        convert(root, lowerings, legal=[llvm.dialect], types=LLVMTypeConverter())
