"""The calls for the ops that are intrinsics. LLVM's parser declares them, with their suffixes."""

from __future__ import annotations

from typing import Any

from pymlir.codegen.llvm_ir.attributes import range_text
from pymlir.codegen.llvm_ir.body import Body
from pymlir.codegen.llvm_ir.instructions import called, float_flags, passed, rule
from pymlir.dialects.llvm.intrinsics import Intrinsic
from pymlir.ir import FloatAttr, IntegerAttr, IntegerType, i32

_RENAMED = {"vastart": "va_start", "vaend": "va_end", "vacopy": "va_copy"}
_MODES = {"roundingmode": "round", "fpExceptionBehavior": "fpexcept"}
_SIZES = {"grid": (0, "i32", 4), "workgroup": (12, "i16", 2)}
"""Where the hidden kernel arguments of code object 5 hold the launch's sizes: start, type, step."""


def _arguments(body: Body, op: Any) -> list[str]:
    """The operands, and the attributes that are immediates, in the order declared."""
    operands, arguments = iter(passed(body, op, op.operands)), []
    for field in op.declaration.arguments:
        value = op.attributes.get(field.ir_name)
        if field.role == "operand" and not field.sizes:
            given = getattr(op, field.name)
            arguments += [
                next(operands) for _ in range(len(given) if field.is_many else bool(given))
            ]
        elif field.name in _MODES:
            arguments.append(f'metadata !"{_MODES[field.name]}.{getattr(op, field.name)}"')
        elif field.name == "scope" and not isinstance(value, IntegerAttr):
            metadata = body.module.metadata
            arguments.append(f"metadata {metadata.node(metadata.of(value))}")
        elif isinstance(value, IntegerAttr | FloatAttr):
            arguments.append(
                f"{body.types[value.type]} {body.module.constants.text(value, value.type)}"
            )
    return arguments


def _masked_arguments(body: Body, op: Any) -> list[str]:
    """The alignment is an attribute of the pointer, and a load always has a fallback."""
    arguments = _arguments(body, op)[:-1]
    aligned = f" align {op.alignment}" if op.alignment else ""
    arguments[not op.results] = f"{body.types[op.data.type]}{aligned} {body.names[op.data]}"
    return (
        arguments + [f"{body.types[each]} poison" for each in op.result_types][len(arguments) - 2 :]
    )


def _resized(body: Body, op: Any, type: str, instruction: str) -> str:
    """An id or a size of this `type`, as the op's own."""
    if not isinstance(op.type, IntegerType):
        raise op.error("must give an integer to be translated to LLVM IR")
    if body.types[op.type] == type:
        return instruction
    cast = "zext" if op.type.width > int(type[1:]) else "trunc"
    return f"{cast} {type} {body.step(instruction)} to {body.types[op.type]}"


def _amdgpu(body: Body, op: Any, name: str) -> str:
    whole, _, rest = name.partition(".")
    if name == "barrier":
        body.lines += [
            '  fence syncscope("workgroup") release',
            "  call void @llvm.amdgcn.s.barrier()",
        ]
        return 'fence syncscope("workgroup") acquire'
    if rest.startswith("dim."):
        start, type, step = _SIZES[whole]
        base = body.step("call ptr addrspace(4) @llvm.amdgcn.implicitarg.ptr()")
        offset = start + step * "xyz".index(name[-1])
        address = body.step(f"getelementptr i8, ptr addrspace(4) {base}, i32 {offset}")
        return _resized(body, op, type, f"load {type}, ptr addrspace(4) {address}")
    callee = f"@llvm.amdgcn.{name.replace('_', '.')}"
    if "range" in op.inherent_names:
        bounds = range_text(op.range) if op.range and op.range.width == i32.width else ""
        return _resized(body, op, "i32", f"call{bounds} i32 {callee}()")
    if ".buffer.atomic." in name and not op.results:  # The op drops the old value.
        return f"call {body.types[op.data.type]} {callee}({', '.join(_arguments(body, op))})"
    return f"call{called(body, op, callee, _arguments(body, op))}"


@rule
def _intrinsic(body: Body, op: Intrinsic) -> str | None:
    if op.name.startswith("rocdl."):
        return _amdgpu(body, op, op.name.removeprefix("rocdl."))
    if op.name.startswith("nvvm."):
        from pymlir.codegen.llvm_ir.nvvm import instruction

        return instruction(body, op)
    name = op.name.removeprefix("llvm.intr.")
    if name.startswith("dbg."):
        return None
    is_masked = name.startswith("masked.") and "alignment" in op.attributes
    arguments = (_masked_arguments if is_masked else _arguments)(body, op)
    return (
        f"call{float_flags(op)}{called(body, op, f'@llvm.{_RENAMED.get(name, name)}', arguments)}"
    )
