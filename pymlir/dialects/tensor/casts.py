"""Ops that give the same elements another type or shape."""

from __future__ import annotations

from pymlir.dialects import _reshapes
from pymlir.dialects._views import known_int
from pymlir.dialects.tensor.base import AnyTensor, NamedResult, resized_splat, type_of
from pymlir.ir import (
    DenseElementsAttr,
    FloatType,
    Folded,
    IntegerType,
    Operation,
    TensorType,
    Type,
    Value,
    bit_width,
    constant_of,
    element_type,
)
from pymlir.ir.shaped import compatible_shapes
from pymlir.ods import (
    AllElementTypesMatch,
    OpValue,
    Pure,
    SignlessIntegerOrIndex,
    operand,
    result,
    tensor_of,
)

_CAST = "$source attr-dict `:` type($source) `to` type($output)"
_Numbers = tensor_of(IntegerType, FloatType, unranked=True)


def knows_all_of(precise: Type, vague: Type) -> bool:
    """Whether both are ranked, and `precise` has each static size that `vague` has."""
    return (
        isinstance(precise, TensorType)
        and isinstance(vague, TensorType)
        and (precise.rank, precise.element) == (vague.rank, vague.element)
        and precise.encoding is vague.encoding
        and all(a is not None or b is None for a, b in zip(precise.shape, vague.shape, strict=True))
    )


def before_cast(value: Value) -> Value:
    """The source of a cast that only forgets sizes; any other value itself."""
    if isinstance(value, Cast) and knows_all_of(value.source.type, value.type):
        return value.source
    return value


def absorb_casts(op: Operation) -> bool:
    """Make `op` use the sources of the casts that only forget sizes."""
    operands = tuple(map(before_cast, op.operands))
    if operands == op.operands:
        return False
    op.operands = operands
    return True


def cast_to(value: Value, type: Type) -> Value:
    """Build a cast, unless `value` has the type."""
    return value if value.type is type else Cast(value, type=type)


class Cast(NamedResult, name="tensor.cast"):
    """The same tensor, with more or less of its shape known."""

    traits = [Pure]
    format = _CAST

    source: Value = operand(AnyTensor)
    output = result(AnyTensor, name="cast")

    def verify_types(self) -> None:
        old, new = self.source.type, self.type
        if element_type(old) is not element_type(new) or not compatible_shapes(old, new):
            raise self.error(f"operand type '{old}' and result type '{new}' are cast incompatible")

    def fold(self) -> Folded:
        return self.source if self.source.type is self.type else None


class Bitcast(OpValue, name="tensor.bitcast"):
    """The bits of each element, read as another type of the same width."""

    traits = [Pure]
    format = _CAST

    source: Value = operand(_Numbers)
    output = result(_Numbers)

    def verify_types(self) -> None:
        old, new = self.source.type, self.type
        widths = {bit_width(element_type(type)) for type in (old, new)}
        if len(widths) > 1 or not compatible_shapes(old, new):
            raise self.error(f"operand type '{old}' and result type '{new}' are cast incompatible")

    def fold(self) -> Folded:
        return self.source if self.source.type is self.type else None


class Reshape(NamedResult, name="tensor.reshape"):
    """The same elements in row-major order, with the sizes that `shape` holds."""

    traits = [Pure, AllElementTypesMatch("source", "output")]
    format = "$source `(` $shape `)` attr-dict `:` functional-type(operands, results)"

    source: Value = operand(AnyTensor)
    shape: Value = operand(tensor_of(SignlessIntegerOrIndex, ranks=[1]))
    output = result(AnyTensor, name="reshape")

    def verify_types(self) -> None:
        old, new = self.source.type, self.type
        if not isinstance(new, TensorType):
            return
        if isinstance(old, TensorType) and old.is_static and new.is_static:
            if old.num_elements != new.num_elements:
                raise self.error("source and destination should have the same number of elements")
        if type_of(self.shape).shape[0] != new.rank:
            raise self.error("length of shape operand differs from the result's tensor rank")

    def fold(self) -> Folded:
        source, type = self.source, self.type
        if splat := resized_splat(source, type):
            return splat
        if isinstance(source, Reshape):
            self.source = source.source
            return True
        if source.type is not type or not isinstance(type, TensorType):
            return None
        if type.rank <= 1:
            return source
        sizes = self.shape.op
        if sizes is None or sizes.name != "tensor.from_elements":
            return None
        for dim, size in enumerate(sizes.operands):
            query = size.op.operands if size.op and size.op.name == "tensor.dim" else None
            asks = query is not None and (query[0], known_int(query[1])) == (source, dim)
            if not asks and (type.shape[dim] is None or known_int(size) != type.shape[dim]):
                return None
        return source


def _reshaped_constant(op: _reshapes.Reshape) -> DenseElementsAttr | None:
    dense, type = constant_of(op.source), type_of(op)
    is_known = isinstance(dense, DenseElementsAttr) and type.is_static
    return DenseElementsAttr(type, dense.data) if is_known else None  # type: ignore[union-attr]


class CollapseShape(_reshapes.Collapse, name="tensor.collapse_shape"):
    """Merges each group of neighbouring dimensions into one."""

    traits = [AllElementTypesMatch("source", "output")]

    source: Value = operand(TensorType)
    output = result(TensorType, name="collapsed")

    def cast(self, value: Value) -> Value:
        return Cast(value, type=self.type)

    def fold(self) -> Folded:
        return super().fold() or _reshaped_constant(self)


class ExpandShape(_reshapes.Expand, name="tensor.expand_shape"):
    """Splits each dimension into a group of them, whose sizes `output_shape` gives."""

    traits = [AllElementTypesMatch("source", "output")]

    source: Value = operand(TensorType)
    output = result(TensorType, name="expanded")

    def cast(self, value: Value) -> Value:
        return Cast(value, type=self.type)

    def fold(self) -> Folded:
        return super().fold() or _reshaped_constant(self)
