"""The CPU's own steps from a module with no kernels to the llvm dialect."""

from __future__ import annotations

from pymlir.codegen.cpu.bfloats import expand_bfloat_vectors, has_bfloat_vector
from pymlir.conversion import convert_math_to_llvm, convert_to_llvm, gpu_to_llvm
from pymlir.conversion.to_llvm import Declarations, LLVMTypeConverter
from pymlir.dialects import arith, gpu, llvm, memref
from pymlir.ir import (
    UNIT,
    FloatType,
    IndexType,
    IntegerType,
    Operation,
    Value,
    before,
    f64,
    i32,
    i64,
)
from pymlir.rewrite import Pass, convert
from pymlir.transforms.structured import DIRECT, dialects_in


class CpuExpandOps(Pass, name="cpu-expand-ops"):
    """Lower what the CPU does in its own way: allocation scopes, `gpu.printf`, vectors of bf16."""

    def run(self, root: Operation) -> None:
        ops = list(root.walk())
        for op in ops:
            if "llvm.bareptr" in op.attributes and op.regions and op.regions[0].blocks:
                op.set_attribute("llvm.bareptr", None)  # The entries pass whole descriptors.
            elif isinstance(op, memref.Global) and op.initial_value is None:
                if op.sym_visibility == "private":  # No other module can define it.
                    op.initial_value = UNIT
            elif isinstance(op, memref.AllocaScope):
                _open_scope(op)
        lower_printfs([op for op in ops if isinstance(op, gpu.Printf)])
        if any(map(has_bfloat_vector, root.walk())):
            expand_bfloat_vectors(root)


class CpuConvertToLLVM(Pass, name="cpu-convert-to-llvm"):
    """As convert-to-llvm, with exact math, and importing only the patterns that are needed."""

    def run(self, root: Operation) -> None:
        present = dialects_in(root) | {"arith"}
        patterns = convert_to_llvm.patterns(sorted(present & DIRECT - {"math"}))
        if "math" in present:
            patterns += convert_math_to_llvm.patterns(approximate=False)
        types = LLVMTypeConverter()
        types.forwards_fields = True
        if "gpu" in present:
            patterns += gpu_to_llvm.patterns(root, types, queued=True)
        convert(root, patterns, legal=[llvm.dialect], types=types)


def _open_scope(op: memref.AllocaScope) -> None:
    """Ahead of the other memref ops, since loops cannot become branches inside it."""
    end = op.body.entry.terminator
    with before(op):
        stack = llvm.intrinsic("stacksave")(type=llvm.ptr)
        op.body.entry.inline_before(op)
        llvm.intrinsic("stackrestore")(stack)
    op.replace_with(end.operands)
    end.erase()


def lower_printfs(ops: list[gpu.Printf]) -> None:
    declarations = Declarations()
    type = llvm.FuncType(i32, [llvm.ptr], True)
    for op in ops:
        with before(op):
            arguments = [declarations.string(op.template), *map(_promoted, op.arguments)]
            name = declarations.function("printf", type)
            llvm.Call(name, arguments, var_callee_type=type, result_types=[i32])
        op.erase()


def _promoted(value: Value) -> Value:
    """As C passes it to a variadic function."""
    type = value.type
    if isinstance(type, IndexType):
        return arith.IndexCast(value, type=i64)
    if isinstance(type, FloatType) and type.width < 64:
        return arith.ExtF(value, type=f64)
    if isinstance(type, IntegerType) and type.width < 32:
        return (arith.ExtUI if type.width == 1 else arith.ExtSI)(value, type=i32)
    return value
