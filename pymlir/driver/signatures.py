"""What callers need to know of a module's functions and kernels."""

from __future__ import annotations

from collections.abc import Mapping

from pymlir.analysis.arguments import TENSOR, Access, BufferAccesses
from pymlir.analysis.memory import AnyMemRef
from pymlir.dialects import func, gpu, llvm
from pymlir.driver.artifact import Signature
from pymlir.ir import (
    Attribute,
    Context,
    Operation,
    Source,
    Symbols,
    TensorType,
    Type,
    UnrankedTensorType,
    with_element_type,
)
from pymlir.ir.symbols import symbol_visibility
from pymlir.syntax import parse_source
from pymlir.transforms.tensor import ELEMENT_TYPE

RANK_CALLS = (
    "mgpuSymmetric", "mgpuGetRank", "mgpuGetWorldSize", "mgpuGetHeapBase", "mgpuBarrier",
    "pymlir_rank_",
)  # fmt: skip
"""How the names of the runtime's functions for ranks start."""


def public_functions(module: Operation) -> list[func.Func | llvm.Func]:
    return [
        op
        for op in module.regions[0].entry
        if isinstance(op, func.Func | llvm.Func)
        and not op.is_external
        and not getattr(op.function_type, "is_variadic", False)
        and symbol_visibility(op) == "public"
    ]


def has_buffers(function: func.Func | llvm.Func) -> bool:
    types = *function.input_types, *function.output_types
    return any(isinstance(each, AnyMemRef | TensorType | UnrankedTensorType) for each in types)


def public_signatures(module: Operation) -> list[Signature]:
    functions = public_functions(module)
    accesses = BufferAccesses(module) if any(map(has_buffers, functions)) else None
    return [signature_of(each, accesses) for each in functions]


def signature_of(op: func.Func | llvm.Func, buffers: BufferAccesses | None = None) -> Signature:
    if buffers is None:
        unused = [Access.NONE] * len(op.input_types)
        return Signature(op.sym_name, op.site, op.input_types, unused, op.output_types)
    tensors = {at for at, given in enumerate(op.argument_attributes) if TENSOR in given}
    accesses = [
        access & ~Access.WRITE if at in tensors else access
        for at, access in enumerate(buffers.of_parameters(op))
    ]
    borrowed = {
        at
        for end in op.walk(func.Return)
        for at, value in enumerate(end.operands)
        if isinstance(value.type, AnyMemRef) and TENSOR not in op.result_attributes[at]
        if None in buffers.origins[value] or Access.ESCAPES in buffers[value]
    }
    inputs = list(map(_as_seen, op.input_types, op.argument_attributes))
    outputs = list(map(_as_seen, op.output_types, op.result_attributes))
    unaliased = {at for at, given in enumerate(op.argument_attributes) if "llvm.noalias" in given}
    return Signature(op.sym_name, op.site, inputs, accesses, outputs, tensors, borrowed, unaliased)


def _as_seen(type: Type, attributes: Mapping[str, Attribute]) -> Type:
    """With the sign that its integers had."""
    element = attributes.get(ELEMENT_TYPE)
    return with_element_type(type, element) if isinstance(element, Type) else type


def kernel_signatures(module: Operation) -> list[tuple[str, Signature]]:
    """Each with the name of its `gpu.module`."""
    accesses = BufferAccesses(module)
    return [
        (home.sym_name, Signature(op.sym_name, op.site, op.input_types, accesses.of_parameters(op)))
        for home in module.walk(gpu.Module)
        for op in home.kernels
    ]


def uses_ranks(module: Source | Operation) -> bool:
    if isinstance(module, Source):  # Most text is known not to, without being parsed.
        if not any(name in module.text for name in ("air.rank", *RANK_CALLS)):
            return False
        module = parse_source(module, Context())
    return any(name.startswith(RANK_CALLS) for name in Symbols().table(module)) or any(
        op.name == "air.rank" for op in module.walk()
    )


def may_print(module: Operation) -> bool:
    """Whether it has an op that prints, or declares a function that might."""
    return any(
        op.name in ("gpu.printf", "gpu.binary", "vector.print") or getattr(op, "is_external", False)
        for op in module.walk()
    )
