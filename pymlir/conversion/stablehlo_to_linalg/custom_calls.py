"""The custom calls by which JAX writes what StableHLO has no op for."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import Any

from pymlir.conversion.stablehlo_to_linalg import lapack, sorting
from pymlir.conversion.stablehlo_to_linalg.common import (
    checked_size,
    indices_in,
    lowers_by_target,
    numbers,
    scalar_of,
)
from pymlir.conversion.stablehlo_to_linalg.random_bits import three_fry
from pymlir.conversion.stablehlo_to_linalg.reductions import Reducer, reduce_windows
from pymlir.conversion.stablehlo_to_linalg.top_k import in_order_of, top_k
from pymlir.dialects import cf, stablehlo
from pymlir.dialects.stablehlo import CustomCall
from pymlir.dialects.tensor.base import type_of
from pymlir.ir import Value
from pymlir.ir.diagnostics import MALFORMED
from pymlir.rewrite import Converted
from pymlir.transforms import indices as ix
from pymlir.transforms.arith.numbers import constant
from pymlir.transforms.linalg import shapes
from pymlir.transforms.linalg.builders import Window
from pymlir.transforms.linalg.scans import map_all


def _unchanged(op: CustomCall, new: Converted) -> Sequence[Value]:
    op.require_types(op.result_types, op.operand_types, "the result types")
    return new(op.inputs)


def _shape_assertion(op: CustomCall, new: Converted) -> Sequence[Value]:
    message: Any = op.attributes["error_message"]
    cf.Assert(scalar_of(new(op.inputs[0])), re.sub(r"\{\d+\}", "?", message.value))
    return []


def _dynamic_reduce_window(op: CustomCall, new: Converted, for_gpu: bool) -> Sequence[Value]:
    count = len(op.results)
    sizes, *steps, sides = [indices_in(each, new) for each in op.inputs[2 * count :]]
    strides, spreads, dilations = map(ix.integers, steps)
    if strides is None or spreads is None or dilations is None:
        raise op.error("needs constant strides and dilations")
    sizes = list(map(checked_size, sizes))
    windows = list(map(Window, sizes, strides, dilations, sides[::2], sides[1::2], spreads))
    reducer = Reducer(op.regions[0], op.inputs[count : 2 * count], new)
    return reduce_windows(new(op.inputs[:count]), reducer, windows, for_gpu)


def _dynamic_top_k(op: CustomCall, new: Converted, for_gpu: bool) -> Sequence[Value]:
    count = checked_size(indices_in(op.inputs[1], new)[0])
    return top_k(new(op.inputs[0]), count, in_order_of(op.inputs[0]), for_gpu)


def _approximate_top_k(op: CustomCall, new: Converted, for_gpu: bool) -> Sequence[Value]:
    """It is exact here."""
    config: Any = op.attributes["mhlo.backend_config"]
    inputs, dim = op.inputs[: len(op.results)], config.mapping["reduction_dim"].value
    precedes = sorting.comparison(op.regions[0], inputs, new)
    ordered = sorting.sort(new(inputs), dim, precedes, for_gpu)
    count = type_of(op.results[0]).shape[dim]
    return sorting.leading(ordered, dim, config.mapping["top_k"].value if count is None else count)


def _allocate(op: CustomCall, new: Converted) -> Sequence[Value]:
    """Zeros, as JAX has on the CPU, so that no result shows what memory held before."""
    type = type_of(op.results[0])
    return [shapes.filled(type.static_shape, constant(0, type.element).value)]


def _three_fry(op: CustomCall, new: Converted) -> Sequence[Value]:
    return map_all(
        new(op.inputs),
        lambda *words: [each.value for each in three_fry(*numbers(words, op.inputs))],
    )


_BY_TARGET = {
    "ApproxTopK": _approximate_top_k,
    "stablehlo.dynamic_reduce_window": _dynamic_reduce_window,
    "stablehlo.dynamic_top_k": _dynamic_top_k,
}
_ANYWHERE: dict[str, Callable[[CustomCall, Converted], Sequence[Value]]] = {
    **lapack.TARGETS,
    "AllocateBuffer": _allocate,
    "LayoutConstraint": _unchanged,
    "ProductOfElementaryHouseholderReflectors": lapack.orgqr,
    "Qr": lapack.geqrf,
    "SPMDFullToShardShape": _unchanged,
    "SPMDShardToFullShape": _unchanged,
    "Sharding": _unchanged,
    "annotate_device_placement": _unchanged,
    "cu_threefry2x32_ffi": _three_fry,
    "hip_threefry2x32_ffi": _three_fry,
    "shape_assertion": _shape_assertion,
    "xla.sdy.FuncResultSharding": _unchanged,
}
CALL_NAMES = {*_BY_TARGET, *_ANYWHERE}


@lowers_by_target
def lower_custom_call(op: stablehlo.CustomCall, new: Converted, for_gpu: bool) -> Sequence[Value]:
    name = op.call_target_name
    try:
        if name in _BY_TARGET:
            return _BY_TARGET[name](op, new, for_gpu)
        return _ANYWHERE[name](op, new)
    except MALFORMED as cause:
        raise op.error(f"has the wrong operands or attributes for '{name}'") from cause
