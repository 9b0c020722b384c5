"""Lowers matrix instructions to LLVM's intrinsics."""

from __future__ import annotations

from pymlir.dialects import llvm, matrix_core
from pymlir.ir import Operation, Type, Value, VectorType, element_type, f16, f32, i16, i32
from pymlir.rewrite import Pass, Pattern, convert, pattern

__all__ = ["ConvertMatrixCoreToLlvm", "patterns"]


def _call(name: str, arguments: list[Value], type: Type) -> Value:
    return llvm.CallIntrinsic(name, arguments, result_types=[type]).results[0]


def _elements(vector: Value, count: int) -> list[Value]:
    return [llvm.ExtractElement(vector, llvm.Constant(n, i32)) for n in range(count)]


@pattern
def lower_mfma(op: matrix_core.Mfma) -> Value:
    factors, suffix = [op.a, op.b], "f16"
    if element_type(op.a.type) is not f16:
        factors = [llvm.Bitcast(each, type=VectorType([4], i16)) for each in factors]
        suffix = "bf16.1k"
    modifiers = [llvm.Constant(0, i32)] * 3
    return _call(f"llvm.amdgcn.mfma.f32.16x16x16{suffix}", [*factors, op.c, *modifiers], op.type)


@pattern
def lower_mma_sync(op: matrix_core.MmaSync) -> Value:
    is_f16 = element_type(op.a.type) is f16
    words = [
        word
        for factor, count in ((op.a, 4), (op.b, 2))
        for word in _elements(llvm.Bitcast(factor, type=VectorType([count], i32)), count)
    ]
    if is_f16:
        words = [llvm.Bitcast(word, type=VectorType([2], f16)) for word in words]
    name = f"llvm.nvvm.mma.m16n8k16.row.col.{'f32.f32' if is_f16 else 'bf16'}"
    sums = _call(name, [*words, *_elements(op.c, 4)], llvm.StructType([f32] * 4))
    whole: Value = llvm.Poison(type=op.type)
    for n in range(4):
        whole = llvm.InsertElement(whole, llvm.ExtractValue(sums, [n]), llvm.Constant(n, i32))
    return whole


def patterns() -> list[Pattern]:
    return [lower_mfma, lower_mma_sync]


class ConvertMatrixCoreToLlvm(Pass, name="convert-matrix-core-to-llvm"):
    """Lower the matrix_core dialect to AMDGPU and NVVM intrinsics."""

    def run(self, root: Operation) -> None:
        convert(root, patterns(), illegal=[matrix_core.dialect])
