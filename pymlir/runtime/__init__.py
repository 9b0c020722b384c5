"""Loading and running compiled programs, on the CPU or on a GPU."""

from __future__ import annotations

from typing import TYPE_CHECKING

from pymlir.ir import Operation
from pymlir.runtime.device import Device, register_target

if TYPE_CHECKING:
    from pymlir.runtime.program import Program

__all__ = ["Device", "compile", "register_target"]


def compile(
    module: Operation,
    target: str = "cpu",
    wave_size: int = 64,
    fp_contract: bool = False,
    check: bool | None = None,
) -> Program:
    """As `pymlir.compile`, but the module is used up."""
    from pymlir.codegen.toolchain import require

    require("numpy", "codegen")
    from pymlir.runtime.program import compile_program

    return compile_program(module, target, wave_size, fp_contract, check)
