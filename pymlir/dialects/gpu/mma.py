"""Matrix products that a subgroup computes together."""

from __future__ import annotations

from collections.abc import Sequence

from pymlir.dialects.gpu.attributes import MMA_INPUTS, MMAMatrix, bare_enum
from pymlir.dialects.gpu.device import Collective, Number
from pymlir.ir import MemRefType, Operation, Type, Value, f16, f32, f64, i8, i32, index
from pymlir.ods import (
    AllTypesMatch,
    IndexAttr,
    Op,
    OpValue,
    Pure,
    Reads,
    TypeConstraint,
    TypeFrom,
    Writes,
    any_of,
    attr,
    flag,
    memref_of,
    operand,
    result,
    variadic,
    vector_of,
)

ElementwiseKind = bare_enum(
    "mma_element_wise",
    "addf mulf subf maxf minf divf addi muli subi divs divu negatef negates extf",
    "An operation on each element of subgroup matrices.",
)


def _matrix_of(*elements: Type) -> TypeConstraint:
    return TypeConstraint(
        f"gpu.mma_matrix of {' or '.join(map(str, elements))} values",
        lambda type: isinstance(type, MMAMatrix) and type.element in elements,
    )


_Matrix = TypeConstraint("MMAMatrix type", lambda type: isinstance(type, MMAMatrix))
_Stored = any_of(i8, i32, f16, f32, f64)
_Memory = memref_of(_Stored, vector_of(_Stored, ranks=[1]))


def _element(matrix: Type) -> Type:
    return matrix.element if isinstance(matrix, MMAMatrix) else matrix


def _verify_unit_stride(op: Operation, type: Type, role: str) -> None:
    assert isinstance(type, MemRefType)
    if type.strided is None or (type.rank and type.strided.strides[-1] != 1):
        raise op.error(f"expected {role} memref most minor dim must have unit stride")


class SubgroupMmaLoadMatrix(OpValue, Collective, name="gpu.subgroup_mma_load_matrix"):
    """Loads a matrix whose rows lie `lead_dimension` elements apart."""

    traits = [Reads("source")]
    format = "$source `[` $indices `]` attr-dict `:` type($source) `->` type($output)"

    source: Value = operand(_Memory)
    indices: Sequence[Value] = variadic(index)
    lead_dimension: int = attr(IndexAttr, name="leadDimension")
    transpose: bool = flag(default=False)
    output = result(_Matrix)

    def verify_types(self) -> None:
        _verify_unit_stride(self, self.source.type, "source")


class SubgroupMmaStoreMatrix(Op, Collective, name="gpu.subgroup_mma_store_matrix"):
    """Stores an accumulator, with its rows `lead_dimension` elements apart."""

    traits = [Writes("destination")]
    format = """
        $source `,` $destination `[` $indices `]` attr-dict `:` type($source) `,` type($destination)
    """

    source: Value = operand(_matrix_of(*MMA_INPUTS, i32))
    destination: Value = operand(_Memory)
    indices: Sequence[Value] = variadic(index)
    lead_dimension: int = attr(IndexAttr, name="leadDimension")
    transpose: bool = flag(default=False)

    def verify_types(self) -> None:
        _verify_unit_stride(self, self.destination.type, "destination")
        assert isinstance(self.source.type, MMAMatrix)
        if self.source.type.operand != "COp":
            raise self.error("expected the operand matrix being stored to have 'COp' operand type")


class SubgroupMmaCompute(OpValue, Collective, name="gpu.subgroup_mma_compute"):
    """`a * b + c`."""

    traits = [Pure, AllTypesMatch("c", "output")]
    format = "$a `,` $b `,` $c attr-dict `:` type($a) `,` type($b) `->` type($output)"

    a: Value = operand(_matrix_of(*MMA_INPUTS))
    b: Value = operand(_matrix_of(*MMA_INPUTS))
    c: Value = operand(_matrix_of(i32, f16, f32, f64))
    a_transpose: bool = flag(default=False)
    b_transpose: bool = flag(default=False)
    output = result(_Matrix)

    def verify_types(self) -> None:
        a, b, c = [type for type in self.operand_types if isinstance(type, MMAMatrix)]
        if (a.operand, b.operand, c.operand) != ("AOp", "BOp", "COp"):
            raise self.error("operands must be in the order AOp, BOp, COp")
        if (a.shape[1], a.shape[0], b.shape[1]) != (b.shape[0], *c.shape):
            raise self.error("operand shapes do not satisfy matmul constraints")


class SubgroupMmaConstantMatrix(OpValue, Collective, name="gpu.subgroup_mma_constant_matrix"):
    """A matrix with one value in every element."""

    traits = [Pure, TypeFrom("value", "output", _element)]
    format = "$value attr-dict `:` type($output)"

    value: Value = operand(any_of(*MMA_INPUTS, i32))
    output = result(_Matrix)


class SubgroupMmaElementwise(OpValue, Collective, name="gpu.subgroup_mma_elementwise"):
    """Applies an operation to each element."""

    traits = [Pure]
    format = "$kind $arguments attr-dict `:` functional-type($arguments, $output)"

    arguments: Sequence[Value] = variadic(_Matrix)
    kind: str = attr(ElementwiseKind, name="opType")
    output = result(_Matrix)


class SubgroupMmaExtractThreadLocal(
    OpValue, Collective, name="gpu.subgroup_mma_extract_thread_local"
):
    """One of the elements that this lane holds."""

    traits = [Pure, TypeFrom("output", "matrix", _element)]
    format = "$matrix `[` $indices `]` attr-dict `:` type($matrix) `->` type($output)"

    matrix: Value = operand(_Matrix)
    indices: Sequence[Value] = variadic(index)
    output = result(Number)


class SubgroupMmaInsertThreadLocal(
    OpValue, Collective, name="gpu.subgroup_mma_insert_thread_local"
):
    """The matrix, with one of the elements that this lane holds replaced."""

    traits = [Pure, TypeFrom("value", "matrix", _element)]
    format = """
        $value `,` $matrix `[` $indices `]` attr-dict
        `:` type($value) `,` type($matrix) `->` type($output)
    """

    value: Value = operand(Number)
    matrix: Value = operand(_Matrix)
    indices: Sequence[Value] = variadic(index)
    output = result(_Matrix)
