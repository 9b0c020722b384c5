"""What callers need to know of a module's functions and kernels."""

from __future__ import annotations

from pymlir.analysis.arguments import ArgumentAccesses
from pymlir.dialects import func, gpu, llvm
from pymlir.driver.artifact import Signature
from pymlir.ir import Operation
from pymlir.ir.symbols import symbol_visibility


def public_signatures(module: Operation) -> list[Signature]:
    accesses = ArgumentAccesses()
    return [
        Signature(op.sym_name, op.site, op.input_types, accesses[op], op.output_types)
        for op in module.regions[0].entry
        if isinstance(op, func.Func | llvm.Func)
        and not op.is_external
        and not getattr(op.function_type, "is_variadic", False)
        and symbol_visibility(op) == "public"
    ]


def kernel_signatures(module: Operation) -> list[tuple[str, Signature]]:
    """Each with the name of its `gpu.module`."""
    accesses = ArgumentAccesses()
    return [
        (home.sym_name, Signature(op.sym_name, op.site, op.input_types, accesses[op]))
        for home in module.walk(gpu.Module)
        for op in home.kernels
    ]
