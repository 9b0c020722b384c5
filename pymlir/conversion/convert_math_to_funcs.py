"""Lowers the math ops that have no instruction and no function in the C library."""

from __future__ import annotations

from pymlir.conversion import convert_math_to_llvm
from pymlir.conversion.to_llvm import LLVMTypeConverter
from pymlir.dialects import llvm, math
from pymlir.ir import Operation
from pymlir.rewrite import Pass, convert, option

__all__ = ["ConvertMathToFuncs"]


class ConvertMathToFuncs(Pass, name="convert-math-to-funcs"):
    """Lower math.ipowi and math.fpowi: to the llvm dialect in place, where upstream calls."""

    convert_ctlz: bool = option(default=False, help="lower math.ctlz too")
    min_width_of_fpowi_exponent: int = option(default=1, help="no effect: all are lowered")

    def run(self, root: Operation) -> None:
        wanted = {math.IPowI, math.FPowI, *[math.CtLz] * self.convert_ctlz}
        others = [name for name, each in math.dialect.ops.items() if each not in wanted]
        chosen = convert_math_to_llvm.patterns()
        convert(root, chosen, legal=[llvm.dialect, *others], types=LLVMTypeConverter())
