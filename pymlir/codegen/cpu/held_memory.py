"""The buffers of tensors are the call's to free, even when it fails."""

from __future__ import annotations

from pymlir.analysis.arguments import TENSOR
from pymlir.dialects import llvm
from pymlir.ir import Operation, Symbols
from pymlir.rewrite import Pass


class CpuHoldTensors(Pass, name="cpu-hold-tensors"):
    """Allocate tensors through the runtime's support code, which frees them after a failure."""

    def run(self, root: Operation) -> None:
        calls, symbols = list(root.walk(llvm.Call)), Symbols()
        held = [call for call in calls if call.callee == "malloc" and TENSOR in call.attributes]
        for call in [*held, *[call for call in calls if held and call.callee == "free"]]:
            name, table = f"pymlir.{call.callee}", symbols.table(root)
            if name not in table:
                declaration = table[call.callee or ""].clone()
                declaration.sym_name = name  # type: ignore[attr-defined]
                symbols.insert(root, declaration)
            call.callee = name
