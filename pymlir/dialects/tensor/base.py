"""The dialect itself, and what its ops share."""

from __future__ import annotations

from collections.abc import Sequence

from pymlir.dialects.arith import materialize
from pymlir.ir import DenseElementsAttr, Operation, TensorType, Type, Value, constant_of
from pymlir.ods import Dialect, OpValue, tensor_of

dialect = Dialect(
    "tensor",
    "Making and taking apart immutable n-D arrays.",
    constant=materialize,
    is_lane_wise=True,
)

AnyTensor = tensor_of(unranked=True)


class NamedResult(OpValue):
    """An op whose result is printed under the IR name of its field."""

    def result_names(self) -> Sequence[str]:
        return [self.declaration.results.fields[0].ir_name]


def type_of(value: Value) -> TensorType:
    """The type of a value that is known to be a ranked tensor."""
    assert isinstance(value.type, TensorType)
    return value.type


def resized_splat(source: Value, type: Type) -> DenseElementsAttr | None:
    """A splat constant, in another static shape."""
    dense = constant_of(source)
    if isinstance(dense, DenseElementsAttr) and dense.is_splat and isinstance(type, TensorType):
        if type.is_static and type.element is dense.type.element:
            return DenseElementsAttr(type, dense.data)
    return None


def verify_dynamic_sizes(op: Operation, sizes: Sequence[Value]) -> None:
    wanted = type_of(op.results[0]).num_dynamic
    if len(sizes) != wanted:
        raise op.error(f"incorrect number of dynamic sizes, has {len(sizes)}, expected {wanted}")
