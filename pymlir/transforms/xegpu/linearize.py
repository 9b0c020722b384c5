"""Flattens vectors of several dimensions, where an op does not care about their shape."""

from __future__ import annotations

from pymlir.dialects import vector
from pymlir.ir import Operation, Type, Value, VectorType, before, insert
from pymlir.ods import Elementwise
from pymlir.rewrite import Pass


def _flat(type: Type) -> Type:
    if not isinstance(type, VectorType) or type.is_scalable or type.rank < 2:
        return type
    return VectorType([type.num_elements], type.element)


def _as(value: Value, type: Type) -> Value:
    if isinstance(value, vector.ShapeCast) and value.source.type is type:
        return value.source
    return value if value.type is type else vector.ShapeCast(value, type=type)


class XeGPUVectorLinearize(Pass, name="xegpu-vector-linearize"):
    """Make elementwise ops work on 1-D vectors, as those that the distribution builds do."""

    def run(self, root: Operation) -> None:
        for op in list(root.walk()):
            types = tuple(map(_flat, op.result_types))
            if op.has(Elementwise) and types != op.result_types:
                with before(op):
                    olds = op.operands
                    operands = [_as(each, _flat(each.type)) for each in olds]
                    flat = insert(op.create(operands, types, op.attributes, site=op.site))
                    op.replace_with(list(map(_as, flat.results, op.result_types)))
                for cast in {e for e in olds if isinstance(e, vector.ShapeCast) and e.is_unused}:
                    cast.erase()
