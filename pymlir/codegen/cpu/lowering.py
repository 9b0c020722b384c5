"""Lowering a module with no kernels to the llvm dialect, running only the passes that it needs."""

from __future__ import annotations

from pymlir.conversion import convert_math_to_llvm, convert_to_llvm
from pymlir.conversion.llvm_common import Declarations, LLVMTypeConverter
from pymlir.dialects import arith, gpu, llvm, memref
from pymlir.ir import FloatType, IndexType, IntegerType, Operation, Value, before, f64, i32, i64
from pymlir.rewrite import convert, run_passes

_VIEWS = (memref.SubView, memref.CollapseShape, memref.ExpandShape)
_NEEDS_LOOPS = {"vector.transfer_read", "vector.transfer_write", "vector.print"}
_DIRECT = ("arith", "cf", "func", "index", "memref", "ub", "vector")


def lower_to_llvm(module: Operation, fp_contract: bool) -> None:
    def run(*steps: str) -> None:
        run_passes(module, *steps, verify_each=False)

    ops = list(module.walk())
    for op in ops:
        if "llvm.bareptr" in op.attributes and op.regions and op.regions[0].blocks:
            op.set_attribute("llvm.bareptr", None)  # The entries pass whole descriptors.
        elif isinstance(op, memref.AllocaScope):
            _open_scope(op)
    lower_printfs([op for op in ops if isinstance(op, gpu.Printf)])
    if any(op.name in _NEEDS_LOOPS for op in ops):
        run("convert-vector-to-scf")
    if any(isinstance(op, _VIEWS) for op in ops):
        run("expand-strided-metadata")
    if any(op.dialect_name == "affine" for op in module.walk()):
        run("lower-affine")
    run(
        "fuse-multiply-add{everywhere}" if fp_contract else "fuse-multiply-add", "convert-scf-to-cf"
    )
    present = {op.dialect_name for op in module.walk()} | {"arith"}
    patterns = convert_to_llvm.patterns([name for name in _DIRECT if name in present])
    if "math" in present:
        patterns += convert_math_to_llvm.patterns(approximate=False)
    convert(module, patterns, legal=[llvm.dialect], types=LLVMTypeConverter())
    run("reconcile-unrealized-casts")
    left = [op for op in module.walk() if op.dialect_name != "llvm" and op is not module]
    for op in sorted(left, key=lambda op: op.dialect_name == "builtin")[:1]:
        tensors = any("tensor<" in str(each) for each in (*op.operand_types, *op.result_types))
        reason = ": it works on tensors, which need bufferizing first" if tensors else ""
        raise op.error(f"cannot be compiled for the CPU{reason}")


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
