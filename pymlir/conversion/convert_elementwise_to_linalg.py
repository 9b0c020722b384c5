"""Lowers scalar ops that are applied to whole tensors to `linalg.generic`."""

from __future__ import annotations

from collections.abc import Sequence

from pymlir.dialects import linalg
from pymlir.dialects.linalg.base import element_of, is_tensor
from pymlir.dialects.linalg.generic import fill_body
from pymlir.dialects.tensor.base import type_of
from pymlir.dialects.tensor.casts import cast_to
from pymlir.ir import AffineMap, Operation, TensorType, Value, before, insert
from pymlir.ods import Elementwise, SelectLike
from pymlir.rewrite import Pass
from pymlir.transforms.linalg import shapes

__all__ = ["ConvertElementwiseToLinalg"]


class ConvertElementwiseToLinalg(Pass, name="convert-elementwise-to-linalg", thread_safe=True):
    """Make each elementwise op on ranked tensors, such as `arith.addf`, a `linalg.generic`."""

    def run(self, root: Operation) -> None:
        for op in root.walk():
            if op.has(Elementwise) and op.results and not op.regions:
                tensors = [each.type for each in (*op.operands, *op.results) if is_tensor(each)]
                is_choice = isinstance(op, SelectLike) and not is_tensor(op.operands[0])
                if tensors and not is_choice and all(isinstance(t, TensorType) for t in tensors):
                    with before(op):
                        op.replace_with(_mapped(op))


def _mapped(op: Operation) -> Sequence[Value]:
    first = next(filter(is_tensor, op.operands))
    outputs = [
        next((each for each in op.operands if each.type is result.type), None)
        or cast_to(shapes.empty(shapes.sizes_of(first), element_of(result)), result.type)
        for result in op.results
    ]
    rank = type_of(first).rank
    maps = [
        AffineMap.projection(rank, range(rank if is_tensor(each) else 0))
        for each in (*op.operands, *outputs)
    ]
    mapped = linalg.Generic(op.operands, outputs, maps, ["parallel"] * rank)

    def compute(*elements: Value) -> Sequence[Value]:
        types = map(element_of, op.results)
        return insert(
            op.create(elements[: len(op.operands)], types, op.attributes, site=op.site)
        ).results

    fill_body(mapped, compute)
    return mapped.results
