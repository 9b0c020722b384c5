"""Turns the matrix_core dialect's ops into the vendors' own."""

from __future__ import annotations

from pymlir.dialects import matrix_core
from pymlir.ir import Operation, Value, element_type
from pymlir.matrix_instructions import mfma_of, mma_sync
from pymlir.rewrite import Pass, convert, pattern
from pymlir.transforms.gpu.matrix_ops import multiply

__all__ = ["ConvertMatrixCore"]


@pattern
def lower_product(op: matrix_core.Mfma | matrix_core.MmaSync) -> Value:
    input = element_type(op.a.type)
    row = mfma_of(16, 16, input) if isinstance(op, matrix_core.Mfma) else mma_sync(16, input)
    return multiply(row, op.a, op.b, op.c)


class ConvertMatrixCore(Pass, name="convert-matrix-core"):
    """Rewrite the matrix_core dialect as `amdgpu.mfma` and `nvvm.mma.sync`."""

    def run(self, root: Operation) -> None:
        convert(root, [lower_product], illegal=[matrix_core.dialect])
