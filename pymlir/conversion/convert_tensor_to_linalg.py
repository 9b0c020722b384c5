"""Lowers `tensor.pad` to a fill and an insertion."""

from __future__ import annotations

from pymlir.dialects import tensor
from pymlir.dialects.tensor.casts import cast_to
from pymlir.ir import Operation, before
from pymlir.rewrite import Pass
from pymlir.transforms.tensor.decomposition import decomposed_pad

__all__ = ["ConvertTensorToLinalg"]


class ConvertTensorToLinalg(Pass, name="convert-tensor-to-linalg"):
    """Lower `tensor.pad` to linalg, as upstream does. `tensor-decompose-ops` lowers more."""

    def run(self, root: Operation) -> None:
        for op in root.walk(tensor.Pad):
            with before(op):
                op.replace_with(cast_to(decomposed_pad(op), op.type))
