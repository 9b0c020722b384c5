"""Lowers torch-mlir's attention, scans, scatters and sorts to linalg and scf on tensors."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from pymlir.conversion.stablehlo_to_linalg.scatter import Scatter
from pymlir.conversion.stablehlo_to_linalg.sorting import Precedes, leading, sort
from pymlir.dialects import arith, cf, linalg, tensor, tm_tensor
from pymlir.dialects.stablehlo import GatherDimensions
from pymlir.dialects.tensor.base import type_of
from pymlir.dialects.tensor.casts import cast_to
from pymlir.ir import Operation, Region, Value, clone_region
from pymlir.rewrite import Pass, convert, option, pattern
from pymlir.transforms import indices as ix
from pymlir.transforms.arith.numbers import Number, where
from pymlir.transforms.core.inlining import splice
from pymlir.transforms.linalg import builders, shapes
from pymlir.transforms.linalg.attention import attention
from pymlir.transforms.linalg.scans import running_totals

__all__ = ["TmTensorToLinalg"]


def _applied(body: Region, *arguments: Value) -> Value:
    return splice(clone_region(body), arguments, ())[0]


def _as_results(op: Operation, values: Sequence[Value]) -> list[Value]:
    return list(map(cast_to, values, op.result_types))


def lower_attention(op: tm_tensor.Attention, for_gpu: bool) -> list[Value]:
    query, key, value, *mask = op.inputs
    return _as_results(op, [attention(query, key, value, mask[0] if mask else None)])


def lower_scan(op: tm_tensor.Scan, for_gpu: bool) -> list[Value]:
    (source,), dim = op.inputs, op.dimension
    sizes = shapes.sizes_of(source)
    last = ix.subtract(sizes[dim], 1)
    if not op.inclusive:
        first = shapes.reshape(op.inits[1], [*sizes[:dim], 1, *sizes[dim + 1 :]])
        source = shapes.extract_slice(
            shapes.concatenate([first, source], dim), [0] * len(sizes), sizes
        )
    (totals,) = running_totals(
        [source], lambda a, b: [_applied(op.body, a, b)], dim, for_gpu=for_gpu
    )
    if not op.results[1].has_uses:
        return _as_results(op, [totals, op.inits[1]])
    ends = builders.generate(
        [*sizes[:dim], *sizes[dim + 1 :]],
        lambda at: tensor.Extract(totals, [*at[:dim], ix.value(last), *at[dim:]]),
    )
    return _as_results(op, [totals, ends])


def _scatter(op: tm_tensor.Scatter) -> Scatter:
    (updates, indices), (whole,) = op.inputs, op.inits
    rank, limits = type_of(updates).rank, shapes.sizes_of(whole)
    window, dropped = tuple(range(1, rank)), len(limits) + 1 - rank

    def checked(entry: Value) -> Value:
        column, start = linalg.Index(1), ix.as_index(entry)
        for number, dim in enumerate(op.dimension_map):
            holds = arith.OrI(
                ix.compare("ne", column, number), ix.compare("ult", start, limits[dim])
            )
            cf.Assert(holds, "an index of a scatter is out of range")
        return entry

    dims = GatherDimensions(window, tuple(range(dropped)), (), (), tuple(op.dimension_map), 1)
    indices = builders.elementwise([indices], checked)
    return Scatter(
        [whole], indices, [updates], dims, lambda old, new: [_applied(op.body, new, old)]
    )


def lower_scatter(op: tm_tensor.Scatter, for_gpu: bool) -> list[Value]:
    return _as_results(op, _scatter(op).build(for_gpu))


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


def lower_sort(op: tm_tensor.Sort, for_gpu: bool) -> list[Value]:
    return _as_results(op, sort(op.inits, op.dimension, _strict_order(op.body), for_gpu))


def lower_top_k(op: tm_tensor.TopK, for_gpu: bool) -> list[Value]:
    inputs, dim, position = list(op.inputs), op.dimension, type_of(op.inits[1]).element
    if len(inputs) == 1:
        inputs.append(
            builders.generate(
                shapes.sizes_of(inputs[0]), lambda at: Number(at[dim]).to(position).value
            )
        )
    return _as_results(
        op,
        leading(
            sort(inputs, dim, _strict_order(op.body), for_gpu),
            dim,
            shapes.size_of(op.inits[0], dim),
        ),
    )


_LOWERINGS: dict[type, Callable[..., list[Value]]] = {
    tm_tensor.Attention: lower_attention,
    tm_tensor.Scan: lower_scan,
    tm_tensor.Scatter: lower_scatter,
    tm_tensor.Sort: lower_sort,
    tm_tensor.TopK: lower_top_k,
}


class TmTensorToLinalg(Pass, name="tm-tensor-to-linalg"):
    """Lower the tm_tensor dialect to linalg and scf, on tensors."""

    for_gpu: bool = option(default=False, help="prefer many threads and few kernels")

    def run(self, root: Operation) -> None:
        @pattern
        def lower(
            op: tm_tensor.Attention
            | tm_tensor.Scan
            | tm_tensor.Scatter
            | tm_tensor.Sort
            | tm_tensor.TopK,
        ) -> list[Value]:
            return _LOWERINGS[type(op)](op, self.for_gpu)

        convert(root, [lower], illegal=[tm_tensor])
