"""The patterns that each op in the body of `transform.apply_patterns` names."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from pymlir.dialects import linalg, tensor
from pymlir.dialects.tensor.casts import cast_to
from pymlir.ir import Operation, Value, emit
from pymlir.rewrite import Pattern, canonical_patterns, pattern
from pymlir.transforms.linalg import generics, rewrites, shapes, slicing, unit_dims
from pymlir.transforms.memref import expand, expand_strided_metadata, fold_alias_ops
from pymlir.transforms.scf.peeling import resolve_bounded_extremum
from pymlir.transforms.tensor import constants, decomposition, subset_folding
from pymlir.transforms.vector import masking, reductions, rows, transfers, unrolling
from pymlir.transforms.vector.partial_transfers import split_partial_transfer


@pattern
def decompose_concat(op: tensor.Concat) -> Value:
    return cast_to(shapes.concatenate(op.inputs, op.dim), op.type)


@pattern
def decompose_pad(op: tensor.Pad) -> Value:
    return cast_to(decomposition.decomposed_pad(op), op.type)


def _transposes(op: Any) -> list[Pattern]:
    by_shuffles = op.lowering_strategy.startswith("shuffle")
    return [rows.unroll_transpose, *[rows.transpose_by_shuffle] * by_shuffles]


_UNIT_DIMS = (
    Pattern(unit_dims.drop_unit_loops, [linalg.Generic]),
    unit_dims.extract_without_unit_dims,
    unit_dims.insert_without_unit_dims,
    *unit_dims.SIZE_FORMS,
)

_SETS: dict[str, Iterable[Pattern] | Callable[[Any], Iterable[Pattern]]] = {
    "canonicalization": lambda _: canonical_patterns(),
    "linalg.decompose_pad": [decompose_pad],
    "linalg.erase_unnecessary_inputs": [generics.drop_unused_operands],
    "linalg.fold_add_into_dest": [rewrites.fold_add_into_dest],
    "linalg.fold_pack_unpack_into_empty": [rewrites.fold_relayout_of_empty],
    "linalg.fold_unit_extent_dims_via_reshapes": _UNIT_DIMS,
    "linalg.fold_unit_extent_dims_via_slices": _UNIT_DIMS,
    "linalg.pad_vectorization": [subset_folding.read_before_pad],
    "linalg.tiling_canonicalization": lambda _: canonical_patterns(),
    "memref.expand_ops": [expand.expand_reshape],
    "memref.expand_strided_metadata": lambda _: expand_strided_metadata.patterns(),
    "memref.fold_memref_alias_ops": lambda _: fold_alias_ops.patterns(),
    "memref.resolve_ranked_shaped_type_result_dims": [unit_dims.size_from_operands],
    "scf.for_loop_canonicalization": [resolve_bounded_extremum],
    "tensor.bubble_up_extract_slice": [slicing.slice_before_reshape],
    "tensor.decompose_concat": [decompose_concat],
    "tensor.fold_tensor_empty": [unit_dims.smaller_empty],
    "tensor.fold_tensor_subset_ops": subset_folding.patterns(),
    "tensor.fold_tensor_subset_ops_into_vector_transfers": subset_folding.patterns()[:2],
    "tensor.merge_consecutive_insert_extract_slice": [slicing.merge_slices],
    "tensor.rewrite_as_constant": lambda op: constants.patterns(op.aggressive),
    "vector.lower_bitcast": [rows.unroll_rows],
    "vector.lower_broadcast": [rows.unroll_broadcast],
    "vector.lower_contraction": masking.with_masks(reductions.unroll_contraction),
    "vector.lower_interleave": [rows.unroll_rows],
    "vector.lower_masked_transfers": [masking.dissolve_mask],
    "vector.lower_multi_reduction": masking.with_masks(reductions.unroll_multi_reduction),
    "vector.lower_outerproduct": masking.with_masks(reductions.expand_outer_product),
    "vector.lower_scan": [reductions.unroll_scan],
    "vector.lower_transfer": masking.with_masks(
        transfers.reorder_transfer, unrolling.unroll_transfer
    ),
    "vector.lower_transpose": _transposes,
    "vector.split_transfer_full_partial": lambda op: (
        [split_partial_transfer] * (op.split_transfer_strategy != "none")
    ),
    "vector.transfer_permutation_patterns": masking.with_masks(transfers.reorder_transfer),
    "vector.transfer_to_scf": masking.with_masks(
        transfers.reorder_transfer, unrolling.unroll_transfer
    ),
}


def named_patterns(op: Operation) -> list[Pattern]:
    """A set that pymlir lacks is left out, with a warning: the payload means the same without."""
    found: list[Pattern] = []
    for each in op.regions[0].walk():
        listed = _SETS.get(each.name.removeprefix("transform.apply_patterns."))
        if listed is None:
            emit("warning", f"'{each.name}' is unsupported, and is left out", each.site)
        else:
            found += listed(each) if callable(listed) else listed
    return list(dict.fromkeys(found))
