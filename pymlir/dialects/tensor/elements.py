"""Ops that make tensors, and that read or write their elements and sizes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from pymlir.dialects._views import known_int, same_entry
from pymlir.dialects.tensor.base import (
    AnyTensor,
    NamedResult,
    resized_splat,
    type_of,
    verify_dynamic_sizes,
)
from pymlir.dialects.tensor.casts import absorb_casts
from pymlir.ir import (
    ComplexType,
    DenseElementsAttr,
    FloatAttr,
    Folded,
    IntegerAttr,
    Operation,
    Region,
    SparseElementsAttr,
    TensorType,
    Value,
    constant_of,
    element_type,
    index,
    number_attr,
)
from pymlir.ods import (
    AllTypesMatch,
    DenseI64ArrayAttr,
    HasParent,
    ImplicitTerminator,
    NoMemoryEffect,
    Op,
    OpValue,
    Pure,
    RecursiveEffects,
    ReturnLike,
    SignlessIntegerOrIndex,
    TypeFrom,
    attr,
    flag,
    operand,
    region,
    result,
    tensor_of,
    variadic,
)
from pymlir.ods.interfaces import IntegerRange

_Coordinates = tensor_of(SignlessIntegerOrIndex)


class Empty(OpValue, name="tensor.empty"):
    """A tensor of which only the shape is defined."""

    traits = [Pure]
    format = "`(` $dynamic_sizes `)` attr-dict `:` type($output)"

    dynamic_sizes: Sequence[Value] = variadic(index, default=())
    output = result(TensorType)

    def verify_types(self) -> None:
        verify_dynamic_sizes(self, self.dynamic_sizes)


def _numbers(values: Sequence[Value], type: TensorType) -> DenseElementsAttr | None:
    constants = [c for c in map(constant_of, values) if isinstance(c, IntegerAttr | FloatAttr)]
    is_known = len(constants) == len(values) and type.is_static
    return DenseElementsAttr.of(type, constants) if is_known else None


class Splat(NamedResult, name="tensor.splat"):
    """A tensor whose elements are all `input`."""

    traits = [Pure, TypeFrom("input", "output", element_type)]
    format = "$input (`[` $dynamic_sizes^ `]`)? attr-dict `:` type($output)"

    input: Value = operand()
    dynamic_sizes: Sequence[Value] = variadic(index, default=())
    output = result(TensorType, name="splat")

    def verify_types(self) -> None:
        verify_dynamic_sizes(self, self.dynamic_sizes)

    def fold(self) -> Folded:
        return _numbers([self.input], type_of(self))


class FromElements(NamedResult, name="tensor.from_elements"):
    """A tensor of the given scalars, in row-major order."""

    traits = [Pure, TypeFrom("elements", "output", element_type)]
    format = "$elements attr-dict `:` type($output)"

    elements: Sequence[Value] = variadic()
    output = result(TensorType, name="from_elements")

    def verify_types(self) -> None:
        if not type_of(self).is_static or len(self.elements) != type_of(self).num_elements:
            raise self.error(f"has {len(self.elements)} elements, which do not fill '{self.type}'")

    def fold(self) -> Folded:
        return _numbers(self.elements, type_of(self))


class Yield(Op, name="tensor.yield"):
    """Gives the element that a `tensor.generate` or `tensor.pad` asks for."""

    traits = [Pure, ReturnLike, HasParent("tensor.generate", "tensor.pad")]
    format = "$value attr-dict `:` type($value)"

    value: Value = operand()


def verify_element_region(op: OpValue, body: Region) -> None:
    type = type_of(op)
    if body.entry.argument_types != (index,) * type.rank:
        raise op.error(f"expected its block to have {type.rank} arguments of type index")
    if body.entry.terminator.operand_types != (type.element,):
        raise op.error("expected yield type to match the tensor's element type")


class Generate(NamedResult, name="tensor.generate"):
    """A tensor whose body gives the element at each index."""

    traits = [RecursiveEffects, ImplicitTerminator("tensor.yield")]
    format = "$dynamic_sizes $body attr-dict `:` type($output)"

    dynamic_sizes: Sequence[Value] = variadic(index, default=())
    output = result(TensorType, name="generated")
    body = region(blocks=1)

    def verify(self) -> None:
        verify_dynamic_sizes(self, self.dynamic_sizes)
        verify_element_region(self, self.body)


def _verify_indices(op: Operation, source: Value, indices: Sequence[Value]) -> None:
    if len(indices) != type_of(source).rank:
        raise op.error("incorrect number of indices")


def _sparse_element(sparse: SparseElementsAttr, position: Sequence[Any]) -> Folded:
    if not isinstance(sparse.values, DenseElementsAttr):
        return None
    stored, rank = [each.value for each in sparse.indices.elements()], len(position)
    for number in range(sparse.values.type.num_elements):
        if stored[number * rank : (number + 1) * rank] == position:
            return sparse.values.element(number)
    return number_attr(0, sparse.type.element)


class Extract(NamedResult, name="tensor.extract"):
    """The element at `indices`."""

    traits = [Pure, TypeFrom("output", "source", element_type)]
    format = "$source `[` $indices `]` attr-dict `:` type($source)"

    source: Value = operand(TensorType)
    indices: Sequence[Value] = variadic(index, default=())
    output = result(name="extracted")

    def verify_types(self) -> None:
        _verify_indices(self, self.source, self.indices)

    def fold(self) -> Folded:
        source = self.source
        constant = None if isinstance(self.type, ComplexType) else constant_of(source)
        if isinstance(constant, DenseElementsAttr) and constant.is_splat:
            return constant.element()
        number, position = 0, list(map(known_int, self.indices))
        if None in position:
            return None
        if isinstance(source, Insert) and all(map(same_entry, source.indices, self.indices)):
            return source.scalar
        for entry, size in zip(position, type_of(source).shape, strict=True):
            if entry is None or size is None or not 0 <= entry < size:
                return None
            number = number * size + entry
        if isinstance(source, FromElements):
            return source.elements[number]
        if isinstance(constant, SparseElementsAttr):
            return _sparse_element(constant, position)
        return constant.element(number) if isinstance(constant, DenseElementsAttr) else None


class Insert(NamedResult, name="tensor.insert"):
    """A tensor with the element at `indices` replaced."""

    traits = [Pure, AllTypesMatch("dest", "output"), TypeFrom("scalar", "dest", element_type)]
    format = "$scalar `into` $dest `[` $indices `]` attr-dict `:` type($dest)"

    scalar: Value = operand()
    dest: Value = operand(TensorType)
    indices: Sequence[Value] = variadic(index, default=())
    output = result(TensorType, name="inserted")

    def verify_types(self) -> None:
        _verify_indices(self, self.dest, self.indices)

    def fold(self) -> Folded:
        dest = constant_of(self.dest)
        return dest if dest and dest is _numbers([self.scalar], type_of(self)) else None


class Dim(NamedResult, IntegerRange, name="tensor.dim"):
    """The size of one dimension."""

    traits = [NoMemoryEffect]
    format = "attr-dict $source `,` $index `:` type($source)"

    source: Value = operand(
        AnyTensor.where("of rank 1 or more", lambda t: getattr(t, "rank", 1) > 0)
    )
    output = result(index, name="dim")
    index: Value = operand(index)

    @property
    def dimension(self) -> int | None:
        """The dimension, if it is known and the source has it."""
        dim, type = known_int(self.index), self.source.type
        return dim if isinstance(type, TensorType) and dim in range(type.rank) else None

    def integer_range(self, operands: Sequence[tuple[int, int]]) -> tuple[int, int]:
        return 0, 2**63 - 1

    def is_speculatable(self) -> bool:
        return self.dimension is not None

    def fold(self) -> Folded:
        dim, source = self.dimension, self.source
        if dim is None:
            return None
        shape = type_of(source).shape
        if (size := shape[dim]) is not None:
            return IntegerAttr(size, self.type)
        if isinstance(source, Generate):
            return source.dynamic_sizes[shape[:dim].count(None)]
        op: Any = source.op
        if op and op.name == "tensor.extract_slice" and len(shape) == type_of(op.source).rank:
            dynamic: Value = op.sizes[shape[:dim].count(None)]
            return dynamic
        return absorb_casts(self)


class Rank(NamedResult, name="tensor.rank"):
    """The number of dimensions."""

    traits = [Pure]
    format = "$source attr-dict `:` type($source)"

    source: Value = operand(AnyTensor)
    output = result(index, name="rank")

    def fold(self) -> Folded:
        type = self.source.type
        return IntegerAttr(type.rank, index) if isinstance(type, TensorType) else None


def _verify_slices(
    op: Operation, whole: Value, coordinates: Value, dims: Sequence[int], slices: Value
) -> None:
    """Check that `slices` holds a slice of `whole` for each tuple of `coordinates` in `dims`."""
    type, outer = type_of(whole), type_of(coordinates).shape
    if not dims or list(dims) != sorted(set(dims)) or not 0 <= dims[0] <= dims[-1] < type.rank:
        raise op.error("expected dimensions that are strictly increasing, and within the rank")
    if tuple(outer[-1:]) != (len(dims),):
        raise op.error("expected as many dimensions as the last dimension of the indices has")
    full = [1 if dim in dims else size for dim, size in enumerate(type.shape)]
    reduced = [size for dim, size in enumerate(type.shape) if dim not in dims]
    wanted = [type.with_(shape=(*outer[:-1], *shape)) for shape in (full, reduced)]
    if slices.type not in wanted:
        raise op.error(f"expected '{wanted[0]}' or its rank-reduced variant '{wanted[1]}'")


class Gather(NamedResult, name="tensor.gather"):
    """The slices of `source` at each tuple of coordinates in `gather_dims`."""

    traits = [Pure]
    format = """
        $source `[` $indices `]` `gather_dims` `(` $gather_dims `)` (`unique` $unique^)?
        attr-dict `:` functional-type(operands, results)
    """

    source: Value = operand(TensorType)
    indices: Value = operand(_Coordinates)
    gather_dims: Sequence[int] = attr(DenseI64ArrayAttr)
    unique: bool = flag(default=False)
    output = result(TensorType, name="gather")

    def verify_types(self) -> None:
        _verify_slices(self, self.source, self.indices, self.gather_dims, self)

    def fold(self) -> Folded:
        return resized_splat(self.source, self.type)


class Scatter(NamedResult, name="tensor.scatter"):
    """`dest`, with the slices at each tuple of coordinates in `scatter_dims` replaced."""

    traits = [Pure]
    format = """
        $source `into` $dest `[` $indices `]` `scatter_dims` `(` $scatter_dims `)`
        (`unique` $unique^)? attr-dict `:` functional-type(operands, results)
    """

    source: Value = operand(TensorType)
    dest: Value = operand(TensorType)
    indices: Value = operand(_Coordinates)
    scatter_dims: Sequence[int] = attr(DenseI64ArrayAttr)
    unique: bool = flag(default=False)
    output = result(TensorType, name="scatter")

    def verify_types(self) -> None:
        if not self.unique:
            raise self.error("requires 'unique' attribute to be set")
        _verify_slices(self, self.dest, self.indices, self.scatter_dims, self.source)
