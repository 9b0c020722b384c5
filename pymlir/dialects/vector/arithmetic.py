"""Products and reductions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Self

from pymlir.dialects import arith
from pymlir.dialects.vector.base import (
    AnyVector,
    CombiningKind,
    Dim,
    IteratorType,
    MaskableOp,
    NonZeroRank,
    dims_of,
    shape_of,
    type_of,
    vector_or_scalar,
    vector_with,
    verify_kind,
)
from pymlir.ir import (
    AffineMap,
    ArrayAttr,
    DictionaryAttr,
    FloatType,
    IntegerType,
    StringAttr,
    Type,
    Value,
    VectorType,
    element_type,
    i1,
)
from pymlir.ods import (
    AllElementTypesMatch,
    AllTypesMatch,
    BoolAttr,
    DenseI64ArrayAttr,
    Elementwise,
    I64Attr,
    Op,
    OpValue,
    Pure,
    TypeFrom,
    array_of,
    attr,
    operand,
    optional,
    result,
    vector_of,
)
from pymlir.syntax import Parser, Printer

_Floats = vector_of(FloatType)


class FMA(OpValue, name="vector.fma"):
    """`lhs * rhs + acc` for each element, rounded once."""

    traits = [Pure, Elementwise, AllTypesMatch("lhs", "rhs", "acc", "output")]
    format = "$lhs `,` $rhs `,` $acc attr-dict `:` type($lhs)"

    lhs: Value = operand(_Floats)
    rhs: Value = operand(_Floats)
    acc: Value = operand(_Floats)
    output = result(_Floats)


class Reduction(OpValue, MaskableOp, name="vector.reduction"):
    """Combines all elements of a 0-D or 1-D vector, and `acc` if it is given."""

    traits = [
        Pure,
        TypeFrom("output", "source", element_type),
        TypeFrom("acc", "source", element_type),
    ]
    format = """
        $kind `,` $source (`,` $acc^)? (`fastmath` `` $fastmath^)?
        attr-dict `:` type($source) `into` type($output)
    """

    kind: str = attr(CombiningKind)
    source: Value = operand(AnyVector)
    acc: Value | None = optional(default=None)
    fastmath: frozenset[str] = attr(arith.FastMath, default="none")
    output = result()

    @property
    def expected_mask_type(self) -> VectorType:
        return type_of(self.source).with_element(i1)

    def verify_types(self) -> None:
        if (rank := type_of(self.source).rank) > 1:
            raise self.error(f"unsupported reduction rank: {rank}")
        verify_kind(self, self.kind, self.type)


class MultiReduction(OpValue, MaskableOp, name="vector.multi_reduction"):
    """Combines `acc` with the elements along each of `reduction_dims`."""

    traits = [Pure, AllTypesMatch("acc", "output")]
    format = """
        $kind `,` $source `,` $acc attr-dict $reduction_dims `:` type($source) `to` type($output)
    """

    kind: str = attr(CombiningKind)
    source: Value = operand(NonZeroRank)
    acc: Value = operand()
    reduction_dims: Sequence[int] = attr(DenseI64ArrayAttr)
    output = result()

    @property
    def expected_mask_type(self) -> VectorType:
        return type_of(self.source).with_element(i1)

    def verify_types(self) -> None:
        source = type_of(self.source)
        kept = [dim for axis, dim in enumerate(dims_of(source)) if axis not in self.reduction_dims]
        if self.type is not vector_or_scalar(kept, source.element):
            raise self.error(
                f"destination type '{self.type}' is incompatible with source type '{source}'"
            )


class Scan(Op, name="vector.scan"):
    """Running totals along one dimension, and the last of them."""

    traits = [Pure, AllTypesMatch("source", "dest"), AllTypesMatch("initial", "accumulated")]
    format = "$kind `,` $source `,` $initial attr-dict `:` type($source) `,` type($initial)"

    kind: str = attr(CombiningKind)
    source: Value = operand(NonZeroRank)
    initial: Value = operand(AnyVector)
    reduction_dim: int = attr(I64Attr)
    inclusive: bool = attr(BoolAttr)
    dest = result(NonZeroRank)
    accumulated = result(AnyVector, name="accumulated_value")

    def verify_types(self) -> None:
        shape, axis = shape_of(self.source.type), self.reduction_dim
        if not 0 <= axis < len(shape):
            raise self.error(f"reduction dimension {axis} has to be less than {len(shape)}")
        if shape_of(self.initial.type) != shape[:axis] + shape[axis + 1 :]:
            raise self.error("incompatible input/initial value shapes")
        verify_kind(self, self.kind, type_of(self.source).element)


class OuterProduct(OpValue, MaskableOp, name="vector.outerproduct"):
    """Each element of `lhs` times each of `rhs` (or a scalar), combined with `acc` if given."""

    traits = [Pure, AllElementTypesMatch("lhs", "rhs", "output"), AllTypesMatch("acc", "output")]

    lhs: Value = operand(vector_of(ranks=[1]))
    rhs: Value = operand()
    acc: Value | None = optional(NonZeroRank, default=None)
    kind: str = attr(CombiningKind, default="add")
    output = result(NonZeroRank)

    @property
    def expected_mask_type(self) -> VectorType:
        return type_of(self).with_element(i1)

    def infer_result_types(self) -> Sequence[Type]:
        return [_outer_type(self.lhs.type, self.rhs.type)]

    def verify_types(self) -> None:
        if isinstance(rhs := self.rhs.type, VectorType):
            if rhs.rank != 1:
                raise self.error("expected 1-d vector for operand #2")
            if type_of(self.lhs).is_scalable and not rhs.is_scalable:
                raise self.error("expected either both or only #2 operand dim to be scalable")
        verify_kind(self, self.kind, type_of(self).element)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        start, refs, attributes = parser.position, parser.operands(), parser.attr_dict()
        if len(refs) not in (2, 3):
            raise parser.error("expected 2 or 3 operands", start)
        parser.expect(":")
        lhs = parser.type_of(VectorType)
        parser.expect(",")
        rhs = parser.type()
        output = _outer_type(lhs, rhs)
        operands = parser.resolve_all(refs, [lhs, rhs, output][: len(refs)])
        return cls.create(operands, [output], attributes)

    def print(self, printer: Printer) -> str:
        attributes = printer.attr_dict(self.attributes) if self.acc else ""
        return (
            f" {printer.values(self.operands)}{attributes} : {printer.types_of(self.operands[:2])}"
        )


def _outer_type(lhs: Type, rhs: Type) -> VectorType:
    return vector_with(dims_of(lhs)[:1] + dims_of(rhs)[:1], element_type(lhs))


_CONTRACTION_TRAITS = ("indexing_maps", "iterator_types", "kind")


class Contract(OpValue, MaskableOp, name="vector.contract"):
    """Sums of products, such as a matrix product, combined with `acc`.

    The three maps take the iteration space to `lhs`, `rhs` and `acc`.
    """

    traits = [Pure, AllElementTypesMatch("lhs", "rhs"), AllTypesMatch("acc", "output")]

    lhs: Value = operand(NonZeroRank)
    rhs: Value = operand(NonZeroRank)
    acc: Value = operand()
    indexing_maps: Sequence[AffineMap] = attr(array_of(AffineMap))
    iterator_types: Sequence[str] = attr(array_of(IteratorType))
    kind: str = attr(CombiningKind, default="add")
    output = result()

    @property
    def axes(self) -> list[tuple[int, ...]]:
        """For each operand, the iterator that runs over each of its dimensions."""
        return [map.positions or () for map in self.indexing_maps]

    @property
    def iteration_dims(self) -> list[Dim]:
        found: dict[int, Dim] = {}
        for axes, value in zip(self.axes[:2], self.operands, strict=False):
            found.update(zip(axes, dims_of(value.type), strict=True))
        return [found[axis] for axis in sorted(found)]

    @property
    def expected_mask_type(self) -> VectorType:
        return vector_with(self.iteration_dims, i1)

    def verify_types(self) -> None:
        element, iterators = type_of(self.lhs).element, self.iterator_types
        if isinstance(element, IntegerType) and element.sign:
            raise self.error("only supports signless integer types")
        if len(self.indexing_maps) != 3:
            raise self.error("expected an indexing map for each vector operand")
        sizes: dict[int, int] = {}
        for number, (map, value) in enumerate(zip(self.indexing_maps, self.operands, strict=True)):
            shape = shape_of(value.type)
            fits = (map.num_dims, len(map.results)) == (len(iterators), len(shape))
            if not fits or not map.is_projected_permutation():
                raise self.error(
                    f"expected indexing map {number} to be a projected permutation "
                    f"with {len(iterators)} inputs and {len(shape)} results"
                )
            for axis, size in zip(map.positions or (), shape, strict=True):
                if sizes.setdefault(axis, size) != size:
                    raise self.error(f"has operands that disagree on the size of iterator {axis}")
        lhs, rhs, _ = self.axes
        summed = {axis for axis in lhs if axis in rhs and iterators[axis] == "reduction"}
        if not summed:
            raise self.error("expected at least one contracting dimension pair")
        if len({*lhs, *rhs}) != len(iterators):
            raise self.error("expected all dimensions to be either a LHS or a RHS dimension")
        if isinstance(self.type, VectorType) == (len(summed) == len(iterators)):
            raise self.error("invalid accumulator/result vector shape")
        verify_kind(self, self.kind, element_type(self.type))

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        start = parser.position
        attributes = dict(parser.attribute_of(DictionaryAttr).mapping)
        refs = parser.operands()
        attributes |= parser.attr_dict()
        parser.expect(":")
        types = parser.types()
        parser.expect("into")
        output = parser.type()
        iterators = attributes.get("iterator_types")
        if not isinstance(iterators, ArrayAttr):
            raise parser.error("expected 'iterator_types' array attribute", start)
        names = [e.value if isinstance(e, StringAttr) else e for e in iterators.elements]
        attributes["iterator_types"] = array_of(IteratorType).attribute(names)
        # Upstream's own tests write the accumulator's type too, which its parser passes over.
        return cls.create(parser.resolve_all(refs, [*types[:2], output]), [output], attributes)

    def print(self, printer: Printer) -> str:
        shown = {name: self.attributes[name] for name in _CONTRACTION_TRAITS}
        shown["iterator_types"] = ArrayAttr(tuple(map(StringAttr, self.iterator_types)))
        text = f"{printer.attr_dict(shown)} {printer.values(self.operands)}"
        text += printer.attr_dict(self.attributes, _CONTRACTION_TRAITS)
        return f"{text} : {printer.types_of(self.operands[:2])} into {printer.type(self.type)}"
