"""Rewrites a structured op as transfers, and ops on vectors that span its iteration space."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

from pymlir.dialects import arith, cf, linalg, ub, vector
from pymlir.dialects._views import Mixed, as_value
from pymlir.dialects.linalg.base import element_of, is_buffer, is_tensor
from pymlir.ir import (
    AffineConstant,
    AffineDim,
    AffineMap,
    FloatType,
    IndexType,
    IntegerType,
    Operation,
    Type,
    Value,
    VectorType,
    before,
    i1,
    index,
    insert,
)
from pymlir.ods import Elementwise, Op
from pymlir.transforms.linalg.combiners import combiners
from pymlir.transforms.linalg.padding import static_bound
from pymlir.transforms.linalg.tileable import StructuredTiling
from pymlir.transforms.vector.building import arranged, part_of
from pymlir.transforms.vector.reductions import neutralized

__all__ = ["obstacle", "vectorize"]


def obstacle(op: linalg.StructuredOp, sizes: Sequence[int] = ()) -> str | None:
    """Why `vectorize` would refuse; None if it would not."""
    static, written = op.loop_sizes, op.maps[len(op.ins) :]
    if not static or (None in static and not sizes) or 0 in (*static, *sizes):
        return "it needs loops, and static sizes or vector sizes for them"
    if sizes and (
        len(sizes) != len(static) or any((n or 0) > k for n, k in zip(static, sizes, strict=True))
    ):
        return "it needs a vector size for each loop, and none less than the loop's"
    if not all(map.is_projected_permutation(allow_zeros=True) for map in op.maps):
        return "its subscripts must each be one loop"
    scalars = [each for inner in op.payload for each in (*inner.operands, *inner.results)]
    if not all(isinstance(each.type, IntegerType | IndexType | FloatType) for each in scalars):
        return "its body must work on numbers"
    for map, combiner in zip(written, combiners(op), strict=True):
        if map.positions is None or (combiner is None and len(map.results) < len(static)):
            return "it must reduce each output with one op of a known kind"
    is_masked = bool(sizes) and list(sizes) != static
    for inner in op.payload.ops[:-1]:
        if not (inner.is_constant or isinstance(inner, linalg.Index) or inner.has(Elementwise)):
            return f"'{inner.name}' does not work on vectors"
        if is_masked and not (isinstance(inner, Op) and inner.is_speculatable()):
            return f"'{inner.name}' might trap in the lanes that are masked off"
    return None


class _Vectorizer:
    def __init__(self, op: linalg.StructuredOp, shape: Sequence[int]) -> None:
        self.op, self.shape = op, shape
        self.loops = range(len(shape))
        self.vectors: dict[Value, Value] = {}

    @cached_property
    def domain(self) -> Sequence[Mixed]:
        return StructuredTiling(self.op).domain()

    def _type(self, loops: Sequence[int], element: Type) -> VectorType:
        return VectorType(tuple([self.shape[loop] for loop in loops]), element)

    def _mask(self, loops: Sequence[int]) -> Value | None:
        static = self.op.loop_sizes
        if all(static[loop] == self.shape[loop] for loop in loops):
            return None
        bounds = [as_value(self.domain[loop]) for loop in loops]
        return vector.CreateMask(bounds, type=self._type(loops, i1))

    def _transfer(
        self, map: AffineMap, loops: Sequence[int]
    ) -> tuple[list[Value], AffineMap, Value | None]:
        """The indices, permutation and mask for a vector along `loops` of an operand."""
        dims = {
            e.position: AffineDim(n) for n, e in enumerate(map.results) if isinstance(e, AffineDim)
        }
        axes = tuple([dims.get(loop, AffineConstant(0)) for loop in loops])
        indices = [as_value(0)] * len(map.results)
        return indices, AffineMap(len(map.results), 0, axes), self._mask(list(dims))

    def read(self, value: Value, map: AffineMap, loops: Sequence[int]) -> Value:
        if not (is_tensor(value) or is_buffer(value)):
            return vector.Broadcast(value, type=self._type(loops, value.type))
        indices, axes, mask = self._transfer(map, loops)
        element = element_of(value)
        padding, type = ub.Poison(type=element), self._type(loops, element)
        read = vector.TransferRead(
            value, indices, axes, padding, mask, [True] * len(loops), type=type
        )
        return read if loops else part_of(read, ())

    def write(
        self, data: Value, value: Value, map: AffineMap, loops: Sequence[int]
    ) -> Sequence[Value]:
        data = data if loops else vector.Broadcast(data, type=self._type((), data.type))
        indices, axes, mask = self._transfer(map, loops)
        return vector.TransferWrite(data, value, indices, axes, mask, [True] * len(loops)).results

    def widened(self, scalar: Value) -> Value:
        """The value at every point of the iteration space. The ops before its own are done."""
        if scalar not in self.vectors:
            if scalar in self.op.payload.arguments:
                number = scalar.number
                wide = self.read(self.op.operands[number], self.op.maps[number], self.loops)
            else:
                wide = vector.Broadcast(scalar, type=self._type(self.loops, scalar.type))
            self.vectors[scalar] = wide
        return self.vectors[scalar]

    def widen(self, op: Operation) -> None:
        types = [self._type(self.loops, each) for each in op.result_types]
        if op.is_constant:
            wide: Sequence[Value] = [self.widened(insert(op.clone()).results[0])]
        elif isinstance(op, linalg.Index):
            wide = [arranged(vector.Step(type=self._type([op.dim], index)), [op.dim], types[0])]
        else:
            operands = list(map(self.widened, op.operands))
            wide = insert(op.create(operands, types, op.attributes, site=op.site)).results
        self.vectors.update(zip(op.results, wide, strict=True))

    def by_elements(self) -> list[Value]:
        op, updates = self.op, []
        written = list(zip(op.outs, op.maps[len(op.ins) :], combiners(op), strict=True))
        reducing = [c.op for _, map, c in written if c and len(map.results) < len(self.loops)]
        for inner in op.payload.ops[:-1]:
            if inner not in reducing:
                self.widen(inner)
        for number, (out, map, combiner) in enumerate(written):
            kept = sorted(map.positions or ())
            if combiner is not None and combiner.op in reducing:
                kind, start = combiner.kind, self.read(out, map, kept)
                terms = neutralized(kind, self.widened(combiner.term), self._mask(self.loops))
                dropped = [loop for loop in self.loops if loop not in kept]
                data: Value = vector.MultiReduction(kind, terms, start, dropped, type=start.type)
            else:
                data = self.widened(op.payload.terminator.operands[number])
            updates.append((data, out, map, kept))
        return [result for update in updates for result in self.write(*update)]

    def as_contraction(self) -> Sequence[Value]:
        op = self.op
        orders = [map.positions or () for map in op.maps]
        lhs, rhs, start = map(self.read, op.operands, op.maps, orders)
        total = vector.Contract(lhs, rhs, start, op.maps, op.iterators, type=start.type)
        return self.write(total, op.outs[0], op.maps[2], orders[2])


def is_contraction(op: linalg.StructuredOp, names: Sequence[str] = ()) -> bool:
    """Whether it adds the products of two inputs' elements, or applies these two ops so."""
    if len(op.ins) != 2 or len(op.outs) != 1 or len(ops := op.payload.ops) != 3:
        return False
    product, total, _ = ops
    wanted = [tuple(names)] if names else [(f"arith.mul{t}", f"arith.add{t}") for t in "if"]
    loops = [set(map.positions or ()) for map in op.maps]
    return (
        (product.name, total.name) in wanted
        and set(product.operands) == set(op.payload.arguments[:2])
        and all(each and each.op is total for each in combiners(op))
        and product.results[0] in total.operands
        and all(map.is_projected_permutation() for map in op.maps)
        and loops[0] ^ loops[1] <= loops[2] <= loops[0] | loops[1] != loops[2]
    )


def vectorize(op: linalg.StructuredOp, sizes: Sequence[int] = (), contract: bool = False) -> None:
    """Replace the op. Where `sizes` are given, the loops must be no longer, and the rest is masked.

    With `contract`, a sum of products that needs no mask becomes a `vector.contract`.
    """
    if reason := obstacle(op, sizes):
        raise op.error(f"cannot be vectorized: {reason}")
    with before(op):
        vectorizer = _Vectorizer(op, sizes or [size or 0 for size in op.loop_sizes])
        for size, lanes in zip(vectorizer.domain if sizes else (), sizes, strict=False):
            if (static_bound(size) or lanes + 1) > lanes and not isinstance(size, int):
                fits = arith.CmpI("ule", size, as_value(lanes))
                cf.Assert(fits, "a loop is longer than its vector size")
        is_plain = contract and list(vectorizer.shape) == op.loop_sizes and is_contraction(op)
        results = vectorizer.as_contraction() if is_plain else vectorizer.by_elements()
    op.replace_with(results)
