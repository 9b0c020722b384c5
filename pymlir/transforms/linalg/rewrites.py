"""Small rewrites of linalg ops that only a transform script asks for."""

from __future__ import annotations

from collections.abc import Sequence

from pymlir.dialects import linalg, tensor
from pymlir.dialects.linalg.base import element_of
from pymlir.ir import Operation, Value, before, constant_of, insert
from pymlir.rewrite import pattern
from pymlir.transforms.linalg.combiners import combiners
from pymlir.transforms.linalg.shapes import empty
from pymlir.transforms.linalg.tileable import dimensions


def _is_zero(value: Value) -> bool:
    filler = value.op.ins[0] if isinstance(value.op, linalg.Fill) else None
    return filler is not None and getattr(constant_of(filler), "value", None) == 0


@pattern(roots=[linalg.dialect.ops["linalg.add"]])
def fold_add_into_dest(op: linalg.StructuredOp) -> Sequence[Value] | None:
    """A sum that starts from 0, and is then added to a tensor, starts from that tensor."""
    for total, other in (op.ins[::-1], op.ins) if op.results else ():
        source = total.op
        if not isinstance(source, linalg.StructuredOp) or not total.has_one_use:
            continue
        (combiner, *more), out = combiners(source), source.outs[0]
        is_sum = not more and combiner and combiner.kind == "add" and _is_zero(out)
        is_alike = other.type is out.type is op.results[0].type
        if is_sum and is_alike and source.maps[-1].is_projected_permutation():
            twin = insert(source.clone())
            twin.set_operand(len(source.ins), other)
            return twin.results
    return None


@pattern
def fold_relayout_of_empty(op: linalg.Pack | linalg.Unpack) -> Value | None:
    is_padded = getattr(op, "padding_value", None) is not None
    return op.dest if isinstance(op.source, tensor.Empty) and not is_padded else None


def transpose_filter(op: linalg.StructuredOp) -> Operation:
    """Replace a convolution whose filter is FHWC by a transpose, and one whose filter is HWCF."""
    if not op.name.startswith("linalg.conv_2d_nhwc_fhwc") or not op.results:
        raise op.error("must be a linalg.conv_2d_nhwc_fhwc on tensors")
    (image, weights, *rest), order = op.ins, [1, 2, 3, 0]
    with before(op):
        sizes = dimensions(weights)
        dest = empty([sizes[dim] for dim in order], element_of(weights))
        moved = linalg.Transpose(weights, dest, order).results[0]
        kind = linalg.dialect.ops[op.name.replace("fhwc", "hwcf")]
        operands = image, moved, *rest, *op.outs
        twin = insert(
            kind.create(operands, op.result_types, op.attributes, op.regions, site=op.site)
        )
    op.replace_with(twin.results)
    return twin
