"""Lowers torch-mlir's scans, scatters and sorts to linalg and scf on tensors."""

from __future__ import annotations

from collections.abc import Sequence

from pymlir.conversion.stablehlo_to_linalg.sorting import Precedes, leading, sort
from pymlir.dialects import scf, tensor, tm_tensor
from pymlir.dialects._views import slice_fields
from pymlir.dialects.tensor.base import type_of
from pymlir.dialects.tensor.casts import cast_to
from pymlir.ir import Operation, Region, Value, at_end, clone_region, index
from pymlir.rewrite import Pass, convert, pattern
from pymlir.transforms import indices as ix
from pymlir.transforms.arith.numbers import Number, where
from pymlir.transforms.core.inlining import splice
from pymlir.transforms.linalg import builders, shapes

__all__ = ["TmTensorToLinalg"]


def _applied(body: Region, *arguments: Value) -> Value:
    return splice(clone_region(body), arguments, ())[0]


def _as_results(op: Operation, values: Sequence[Value]) -> list[Value]:
    return list(map(cast_to, values, op.result_types))


@pattern
def lower_scan(op: tm_tensor.Scan) -> list[Value]:
    source, dim = op.inputs[0], op.dimension
    sizes, element = shapes.sizes_of(source), type_of(source).element
    others = [*sizes[:dim], *sizes[dim + 1 :]]
    whole = shapes.empty(sizes, element)
    rows = scf.Forall.of([0] * (len(others) or 1), others or [1], [1] * (len(others) or 1), [whole])
    with at_end(rows.body.add_block([*[index] * (len(others) or 1), whole.type])):
        at = rows.induction_variables[: len(others)]

        def along(position: ix.Index, others: Sequence[ix.Index]) -> list[ix.Index]:
            return [*others[:dim], position, *others[dim:]]

        def read(value: Value, position: ix.Index, others: Sequence[ix.Index]) -> Value:
            return tensor.Extract(value, list(map(ix.value, along(position, others))))

        def step(position: Value, row: Value) -> list[Value]:
            origin, previous = [0] * len(others), ix.subtract(position, 1)
            (total,) = scf.if_(
                ix.compare("eq", position, 0),
                lambda: [read(source, 0, at) if op.inclusive else tensor.Extract(op.inits[1], at)],
                lambda: [
                    _applied(
                        op.body,
                        read(row, previous, origin),
                        read(source, position if op.inclusive else previous, at),
                    )
                ],
            )
            return [tensor.Insert(total, row, list(map(ix.value, along(position, origin))))]

        offsets, box = along(0, at), along(sizes[dim], [1] * len(others))
        (shared,) = rows.shared_arguments
        (row,) = scf.for_(0, sizes[dim], 1, [shapes.extract_slice(shared, offsets, box)], step)
        with at_end(scf.InParallel().body.add_block()):
            tensor.ParallelInsertSlice(row, shared, *slice_fields(offsets, box, [1] * len(box)))
    found: list[Value] = [rows.results[0], op.inits[1]]
    if op.results[1].has_uses:
        found[1] = builders.generate(
            others, lambda point: read(found[0], ix.subtract(sizes[dim], 1), point)
        )
    return _as_results(op, found)


@pattern
def lower_scatter(op: tm_tensor.Scatter) -> Value:
    updates, indices = op.inputs
    sizes, rank = shapes.sizes_of(updates), type_of(op.inits[0]).rank

    def update(whole: Value, point: list[Value]) -> Value:
        if len(point) < len(sizes):
            return scf.for_(
                0, sizes[len(point)], 1, [whole], lambda at, rest: [update(rest, [*point, at])]
            )[0]
        place: list[ix.Index] = [*[0] * (rank + 1 - len(point)), *point[1:]]
        for number, dim in enumerate(op.dimension_map):
            start = tensor.Extract(indices, [point[0], ix.value(number)])
            place[dim] = ix.add(place[dim], ix.as_index(start))
        subscripts = list(map(ix.value, place))
        new = _applied(op.body, tensor.Extract(updates, point), tensor.Extract(whole, subscripts))
        return tensor.Insert(new, whole, subscripts)

    return update(op.inits[0], [])


def _strict_order(body: Region) -> Precedes:
    """From a region that compares by < or <=. As in PyTorch, a NaN is the greatest."""

    def precedes(first: Sequence[Value], second: Sequence[Value]) -> Number:
        pairs = []
        for a, b in zip(
            map(Number, first[: len(body.arguments) // 2]), map(Number, second), strict=False
        ):
            if a.is_float:
                has_nan = a.ne(a) | b.ne(b)
                a, b = [where(has_nan, each.ne(each).to(each.type), each) for each in (a, b)]
            pairs.append((a.value, b.value))
        forward = _applied(body, *[each for pair in pairs for each in pair])
        return Number(forward) & ~Number(
            _applied(body, *[each for pair in pairs for each in pair[::-1]])
        )

    return precedes


@pattern
def lower_sort(op: tm_tensor.Sort) -> list[Value]:
    return _as_results(op, sort(op.inits, op.dimension, _strict_order(op.body)))


@pattern
def lower_top_k(op: tm_tensor.TopK) -> list[Value]:
    inputs, dim, position = list(op.inputs), op.dimension, type_of(op.inits[1]).element
    if len(inputs) == 1:
        inputs.append(
            builders.generate(
                shapes.sizes_of(inputs[0]), lambda at: Number(at[dim]).to(position).value
            )
        )
    return _as_results(
        op,
        leading(sort(inputs, dim, _strict_order(op.body)), dim, shapes.size_of(op.inits[0], dim)),
    )


class TmTensorToLinalg(Pass, name="tm-tensor-to-linalg"):
    """Lower the tm_tensor dialect to linalg and scf, on tensors."""

    def run(self, root: Operation) -> None:
        convert(root, [lower_scan, lower_scatter, lower_sort, lower_top_k], illegal=[tm_tensor])
