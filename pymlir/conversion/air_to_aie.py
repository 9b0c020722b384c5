"""The place of MLIR-AIR's NPU back end."""

from __future__ import annotations

from pymlir.ir import MLIRError, Operation
from pymlir.rewrite import Pass

__all__ = ["AirToAie"]


class AirToAie(Pass, name="air-to-aie"):
    """Fail: AI Engine (NPU) targets are not supported."""

    def run(self, root: Operation) -> None:
        first = next((op for op in root.walk() if op.dialect_name == "air"), root)
        raise MLIRError("AIE is not supported; use air-to-rocdl, for a GPU or the CPU", first.site)
