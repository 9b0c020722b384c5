"""Reading and replacing the parts of vectors, arrays and structs."""

from __future__ import annotations

from collections.abc import Sequence

from pymlir.dialects.llvm.attributes import PoisonAttr, UndefAttr, ZeroAttr
from pymlir.dialects.llvm.types import Aggregate, AnyLLVM, ArrayType, Primitive, StructType, Vector
from pymlir.ir import ArrayAttr, Folded, MLIRError, Type, Value, VectorType, constant_of
from pymlir.ods import (
    AllTypesMatch,
    DenseI32ArrayAttr,
    DenseI64ArrayAttr,
    Directive,
    OpValue,
    Pure,
    SignlessInteger,
    TypeFrom,
    attr,
    operand,
    result,
)


def member_type(type: Type, position: Sequence[int]) -> Type:
    """The type at a path through structs and arrays."""
    for step in position:
        if not isinstance(type, StructType | ArrayType):
            raise MLIRError(f"expected LLVM IR structure/array type, got: '{type}'")
        if not 0 <= step < (type.count if isinstance(type, ArrayType) else len(type.body)):
            raise MLIRError(f"position out of bounds: {step}")
        type = type.element if isinstance(type, ArrayType) else type.body[step]
    return type


MemberType = Directive(lambda parser, type, path: member_type(type, path), lambda *parts: "")


class ExtractValue(OpValue, name="llvm.extractvalue"):
    """A member of a struct or array."""

    traits = [Pure]
    format = "$container `` $position attr-dict `:` type($container) ` `"

    container: Value = operand(Aggregate)
    position: Sequence[int] = attr(DenseI64ArrayAttr)
    res = result(AnyLLVM)

    def infer_result_types(self) -> Sequence[Type]:
        try:
            return [member_type(self.container.type, self.position)]
        except MLIRError as error:
            raise error.at(self.site) from None

    def fold(self) -> Folded:
        container, position = self.container, tuple(self.position)
        if isinstance(container, ExtractValue):
            self.container, self.position = container.container, (*container.position, *position)
            return True
        while isinstance(container, InsertValue):
            written = tuple(container.position)
            if written == position:
                return container.value
            if written == position[: len(written)]:
                container, position = container.value, position[len(written) :]
            elif position == written[: len(position)]:
                break
            else:
                container = container.container
        if container is not self.container:
            self.container, self.position = container, position
            return True
        known = constant_of(container)
        for step in position:
            if isinstance(known, ArrayAttr):
                known = known.elements[step]
            elif not isinstance(known, ZeroAttr | UndefAttr | PoisonAttr):
                return None
        return known


class InsertValue(OpValue, name="llvm.insertvalue"):
    """A struct or array with one member replaced."""

    traits = [Pure, AllTypesMatch("container", "res")]
    format = """
        $value `,` $container `` $position attr-dict `:` type($container)
        custom<MemberType>(type($value), ref(type($container)), ref($position))
    """

    container: Value = operand(Aggregate)
    value: Value = operand(Primitive)
    position: Sequence[int] = attr(DenseI64ArrayAttr)
    res = result(Aggregate)

    def verify_types(self) -> None:
        try:
            wanted = member_type(self.type, self.position)
        except MLIRError as error:
            raise error.at(self.site) from None
        if wanted is not self.value.type:
            raise self.error(f"cannot insert '{self.value.type}' where '{wanted}' belongs")


class ExtractElement(OpValue, name="llvm.extractelement"):
    """An element of a vector."""

    traits = [Pure, TypeFrom("res", "vector", lambda type: type.element)]
    format = "$vector `[` $position `:` type($position) `]` attr-dict `:` type($vector)"

    vector: Value = operand(Vector)
    position: Value = operand(SignlessInteger)
    res = result(AnyLLVM)


class InsertElement(OpValue, name="llvm.insertelement"):
    """A vector with one element replaced."""

    traits = [
        Pure,
        AllTypesMatch("vector", "res"),
        TypeFrom("value", "vector", lambda type: type.element),
    ]
    format = "$value `,` $vector `[` $position `:` type($position) `]` attr-dict `:` type($vector)"

    vector: Value = operand(Vector)
    value: Value = operand(Primitive)
    position: Value = operand(SignlessInteger)
    res = result(Vector)


class ShuffleVector(OpValue, name="llvm.shufflevector"):
    """Elements picked from two vectors. In the mask, -1 gives poison."""

    traits = [Pure, AllTypesMatch("v1", "v2")]
    format = "$v1 `,` $v2 $mask attr-dict `:` type($v1) ` `"

    v1: Value = operand(Vector)
    v2: Value = operand(Vector)
    mask: Sequence[int] = attr(DenseI32ArrayAttr)
    res = result(Vector)

    def infer_result_types(self) -> Sequence[Type]:
        source = self.v1.type
        assert isinstance(source, VectorType)
        if source.is_scalable and any(self.mask):
            raise self.error("expected a splat operation for scalable vectors")
        return [VectorType((len(self.mask),), source.element, source.scalable)]

    def fold(self) -> Folded:
        is_single = isinstance(self.type, VectorType) and not self.type.is_scalable
        keeps = is_single and self.v1.type is self.type and tuple(self.mask) == (0,)
        return self.v1 if keeps else None
