"""A structured op's body for several neighbouring points at once."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from pymlir.analysis.forms import Atom, Form
from pymlir.analysis.integers import Integers
from pymlir.dialects import affine, arith, linalg, memref, scf, vector
from pymlir.dialects.arith.integer import width_of
from pymlir.dialects.memref.base import ranked
from pymlir.ir import (
    FloatType,
    IndexType,
    InsertionPoint,
    IntegerType,
    Operation,
    Type,
    Value,
    VectorType,
    bf16,
    element_type,
    f32,
    f64,
    i1,
    i8,
    i16,
    index,
    insert,
)
from pymlir.ir.builder import current_point
from pymlir.ods import Elementwise
from pymlir.transforms import indices as ix
from pymlir.transforms.arith.approximations import APPROXIMATIONS, OF_DOUBLES
from pymlir.transforms.arith.narrow_floats import bits_of, to_float
from pymlir.transforms.indices import Index
from pymlir.transforms.linalg.cpu.nest import Nest
from pymlir.transforms.memref.metadata import flat_view, retyped, strided_metadata

_WIDEST_STRIDE = 4
"""Up to this, loading all and shuffling is faster than a gather."""


def _as_bytes(booleans: Value) -> Value:
    """A vector of i1 packs its bits, and a memref gives each a byte."""
    return retyped(booleans, i8)


def is_lane_type(type: Type) -> bool:
    is_integer = isinstance(type, IntegerType | IndexType) and not type.sign
    return (is_integer or isinstance(type, FloatType)) and width_of(type) in (1, 8, 16, 32, 64)


def has_vector_form(nest: Nest) -> bool:
    def is_simple(op: Operation) -> bool:
        if isinstance(op, memref.Load):
            return ranked(op.memref).strided is not None and is_lane_type(op.type)
        is_known = (
            op.has(Elementwise) or op.is_constant or isinstance(op, linalg.Index | affine.Apply)
        )
        return is_known and all(map(is_lane_type, (*op.operand_types, *op.result_types)))

    return all(map(is_simple, nest.body.ops[:-1])) and all(
        is_lane_type(v.type) for v in nest.streams
    )


class Lanes:
    """Builds vectors of `count` lanes, of which only the first `on` exist if that is given.

    A value that is the same in each lane stays a scalar.
    """

    def __init__(self, count: int, on: Index | None = None) -> None:
        self.count, self.on = count, count if on is None else on
        self.mask: Value | None = None
        if on is not None and not (isinstance(on := ix.literal(on), int) and on >= count):
            self.mask = vector.CreateMask([ix.value(on)], type=self.type(i1))

    def type(self, element: Type) -> Type:
        return VectorType([self.count], element) if self.count > 1 else element

    def wide(self, value: Value) -> Value:
        if self.count == 1 or isinstance(value.type, VectorType):
            return value
        return vector.Broadcast(value, type=self.type(value.type))

    def ramp(self, first: Index, stride: Index) -> Value:
        if self.count == 1 or stride == 0:
            return ix.value(first)
        steps: Value = vector.Step(type=self.type(index))
        steps = steps if stride == 1 else arith.MulI(steps, self.wide(ix.value(stride)))
        return steps if first == 0 else arith.AddI(steps, self.wide(ix.value(first)))

    def _on(self) -> Value:
        return self.mask or arith.Constant(1, self.type(i1))

    def gather(self, buffer: Value, first: Index, offsets: Value) -> Value:
        type = self.type(ranked(buffer).element)
        zeros = arith.Constant(0, type)
        return vector.Gather(buffer, [ix.value(first)], offsets, self._on(), zeros, type=type)

    def load(self, buffer: Value, first: Index, stride: Index = 1) -> Value:
        element = ranked(buffer).element
        if self.count == 1 or stride == 0:
            return memref.Load(buffer, [ix.value(first)])
        if element is i1:
            return arith.TruncI(self.load(_as_bytes(buffer), first, stride), type=self.type(i1))
        if element is bf16:  # LLVM rounds each lane that it moves by itself.
            return arith.Bitcast(
                self.load(retyped(buffer, i16), first, stride), type=self.type(bf16)
            )
        if isinstance(stride, int) and 1 < stride <= _WIDEST_STRIDE:
            used = ix.dot([ix.subtract(self.on, 1)], [stride], 1)
            whole = Lanes(self.count * stride, used).load(buffer, first)
            return vector.Shuffle(whole, whole, range(0, self.count * stride, stride))
        if stride == -1 and self.mask is None:
            whole = self.load(buffer, ix.subtract(first, self.count - 1))
            return vector.Shuffle(whole, whole, range(self.count)[::-1])
        if stride != 1:
            return self.gather(buffer, first, self.ramp(0, stride))
        type, place = self.type(element), [ix.value(first)]
        if self.mask is None:
            return vector.Load(buffer, place, type=type)
        return vector.MaskedLoad(buffer, place, self.mask, arith.Constant(0, type), type=type)

    def store(self, value: Value, buffer: Value, first: Index, stride: Index = 1) -> None:
        value, place = self.wide(value), [ix.value(first)]
        if self.count == 1:
            memref.Store(value, buffer, place)
        elif element_type(value.type) is i1:
            self.store(arith.ExtUI(value, type=self.type(i8)), _as_bytes(buffer), first, stride)
        elif element_type(value.type) is bf16:
            self.store(bits_of(value), retyped(buffer, i16), first, stride)
        elif stride != 1:
            offsets = self.wide(self.ramp(0, stride))
            vector.Scatter(buffer, place, offsets, self._on(), value, result_types=())
        elif self.mask is None:
            vector.Store(value, buffer, place)
        else:
            vector.MaskedStore(buffer, place, self.mask, value)

    def _doubled(self) -> Lanes:
        return Lanes(2 * self.count, None if self.mask is None else ix.multiply(self.on, 2))

    def load_part(self, buffer: Value, first: Index, part: int) -> Value:
        """Of neighbouring complex numbers. `first` is the place of that part in the first."""
        both = self._doubled().load(buffer, ix.subtract(first, part))
        return vector.Shuffle(both, both, range(part, 2 * self.count, 2))

    def store_parts(self, real: Value, imaginary: Value, buffer: Value, first: Index) -> None:
        order = [lane + half for lane in range(self.count) for half in (0, self.count)]
        both = vector.Shuffle(self.wide(real), self.wide(imaginary), order)
        self._doubled().store(both, buffer, first)

    def run(
        self, ops: Iterable[Operation], values: dict[Any, Any], ramps: Mapping[Value, int] = {}
    ) -> None:
        """Build the ops, adding their results to `values`. `ramps` has the strides of indices."""
        for op in ops:
            if isinstance(op, linalg.Index):
                continue
            operands = [values.get(each, each) for each in op.operands]
            if self.count == 1 or not any(isinstance(each.type, VectorType) for each in operands):
                insert(op.clone(values))
            elif isinstance(op, memref.Load):
                point = current_point.get()
                assert point is not None
                with InsertionPoint(point.block, point.anchor, op.site):  # So that it is checked.
                    values[op] = self._load_in_body(op, values, ramps)
            elif isinstance(op, affine.Apply):
                values[op] = self._apply(op, [*map(self.wide, operands)])
            else:
                values.update(zip(op.results, self._widened(op, operands), strict=True))

    def _widened(self, op: Operation, operands: list[Value]) -> Sequence[Value]:
        operands = list(map(self.wide, operands))
        element = op.results[0].type
        if op.name in OF_DOUBLES and element is f64:
            return [APPROXIMATIONS[op.name](*operands)]
        if op.name in APPROXIMATIONS and width_of(element) <= 32:
            singles = [to_float(each, f32) for each in operands]
            return [to_float(APPROXIMATIONS[op.name](*singles), element)]
        if self.mask is not None and op.name.startswith(_DIVISIONS):
            operands[1] = arith.Select(self.mask, operands[1], arith.Constant(1, operands[1].type))
        types = list(map(self.type, op.result_types))
        return insert(op.create(operands, types, op.attributes, site=op.site)).results

    def _apply(self, op: affine.Apply, operands: Sequence[Value]) -> Value:
        def leaf(expr: Any) -> Value:
            if hasattr(expr, "value"):
                return arith.Constant(expr.value, self.type(index))
            return operands[expr.position + op.map.num_dims * expr.is_symbolic]  # type: ignore[no-any-return]

        def combine(kind: str, a: Value, b: Value) -> Value:
            if kind == "mod":
                return arith.SubI(a, arith.MulI(arith.FloorDivSI(a, b), b))
            return _AFFINE[kind](a, b)  # type: ignore[no-any-return]

        return op.map.results[0].reduce(leaf, combine)

    def _load_in_body(
        self, op: memref.Load, values: Mapping[Any, Any], ramps: Mapping[Value, int]
    ) -> Value:
        """A load whose subscripts differ between the lanes."""
        (buffer, offset), strides = flat_view(op.memref), strided_metadata(op.memref)[2]
        subscripts = [values.get(each, each) for each in op.indices]
        slopes = [
            _slope(old, values, ramps) if isinstance(new.type, VectorType) else 0
            for old, new in zip(op.indices, subscripts, strict=True)
        ]
        if (known := ix.integers(slopes)) is not None:
            firsts = [
                vector.Extract.at(v, 0) if isinstance(v.type, VectorType) else v for v in subscripts
            ]
            return self.load(buffer, ix.dot(firsts, strides, offset), ix.dot(known, strides))
        total = self.wide(ix.value(offset))
        for subscript, stride in zip(subscripts, strides, strict=True):
            total = arith.AddI(total, arith.MulI(self.wide(subscript), self.wide(ix.value(stride))))
        if self.mask is not None or not _may_be_neighbours(op, slopes, values):
            return self.gather(buffer, 0, total)
        # Subscripts that are clamped or wrapped are neighbours in most vectors.
        first = vector.Extract.at(total, 0)
        are_neighbours = vector.Reduction("and", arith.CmpI("eq", total, self.ramp(first, 1)))
        return scf.if_(
            are_neighbours,
            lambda: [self.load(buffer, first)],
            lambda: [self.gather(buffer, 0, total)],
        )[0]


_DIVISIONS = (
    "arith.divsi",
    "arith.divui",
    "arith.remsi",
    "arith.remui",
    "arith.ceildiv",
    "arith.floordiv",
)
_AFFINE: dict[str, Any] = {
    "+": arith.AddI, "*": arith.MulI, "floordiv": arith.FloorDivSI, "ceildiv": arith.CeilDivSI,
}  # fmt: skip


def _may_be_neighbours(
    op: memref.Load, slopes: Sequence[int | None], values: Mapping[Any, Any]
) -> bool:
    """Whether just the last subscript differs between the lanes, and not by what they have read."""
    sources = [op.indices[-1]]
    for each in sources:
        if isinstance(values.get(each, each).type, VectorType):
            if each.op is None or isinstance(each, memref.Load):
                return False
            sources += [operand for operand in each.op.operands if operand not in sources]
    return all(each == 0 for each in slopes[:-1])


def _slope(subscript: Value, values: Mapping[Any, Any], ramps: Mapping[Value, int]) -> int | None:
    """How much it grows from one lane to the next."""
    lane = Atom("lane", 0, 2**31)
    given = {
        each: Form.of(Atom("start", 0, 2**48, each)) + Form.of(lane) * n
        for each, n in ramps.items()
    }

    def is_common(leaf: Atom) -> bool:
        return leaf.kind != "value" or not isinstance(
            values.get(leaf.source, leaf.source).type, VectorType
        )

    return Integers(None, given)[subscript].slope(lane, is_common)
