"""The check at the end of a lowering."""

from __future__ import annotations

from pymlir.ir import Operation
from pymlir.rewrite import Pass, option


class LLVMRequireLowered(Pass, name="llvm-require-lowered"):
    """Refuse any op that is not of the llvm dialect."""

    allowed: tuple[str, ...] = option(default=(), help="the names of ops that may stay")

    def run(self, root: Operation) -> None:
        kept = "builtin.module", *self.allowed
        left = [op for op in root.walk() if op.dialect_name != "llvm" and op.name not in kept]
        # A cast that is left is only the trace of another op.
        for op in sorted(left, key=lambda op: op.dialect_name == "builtin")[:1]:
            raise op.error("cannot be lowered to the llvm dialect")
