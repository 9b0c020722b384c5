"""Transforms of linalg's structured ops."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from pymlir.dialects.transform.base import (  # noqa: F401
    SIGNATURE,
    WITHOUT_RESULTS,
    Anything,
    AnyValueType,
    OnFailure,
    OnOps,
    Ops,
    PackedList,
    Params,
    Replacing,
    ScalableList,
    Sizes,
    TransformOp,
    shared_result_type,
)
from pymlir.ir import (
    DYNAMIC,
    Attribute,
    Value,
)
from pymlir.ods import (
    AnyAttr,
    BoolArrayAttr,
    DenseBoolArrayAttr,
    DenseI64ArrayAttr,
    Directive,
    DynamicIndexList,  # noqa: F401  (formats name these three)
    I64ArrayAttr,
    I64Attr,
    StrAttr,
    TypeFrom,
    array_of,
    attr,
    flag,
    operand,
    optional,
    result,
    variadic,
    variadic_result,
    verify_mixed,
)
from pymlir.syntax import OperandRef, Parser


def numbers(name: str | None = None, implied: bool = True) -> Any:
    """An attribute that is a dense list of integers, by default an empty one."""
    return attr(DenseI64ArrayAttr, default=(), implied=implied, name=name)


class TileUsingFor(Replacing, name="transform.structured.tile_using_for"):
    """Tiles each op with a nest of `scf.for`. A size of 0 leaves a loop whole."""

    format = f"""
        $target `tile_sizes` custom<ScalableList>($sizes, $static_sizes, $scalable_sizes)
        (`interchange` `=` $interchange^)? {SIGNATURE}
    """

    sizes: Sequence[Value] = variadic(Sizes, default=())
    static_sizes: Sequence[int] = numbers()
    interchange: Sequence[int] = numbers()
    scalable_sizes: Sequence[bool] = attr(DenseBoolArrayAttr, default=(), implied=True)
    tiled_linalg_op = result(Ops)
    loops = variadic_result(Ops)

    def verify_types(self) -> None:
        verify_mixed(self, "size", self.sizes, self.static_sizes)
        if len(self.loops) != (wanted := len(self.static_sizes) - self.static_sizes.count(0)):
            raise self.error(f"expected {wanted} loop results, one for each size that is not 0")


class TileUsingForall(Replacing, name="transform.structured.tile_using_forall"):
    """Tiles each op with one `scf.forall`, by the number of threads or by the tiles' sizes."""

    format = f"""
        $target oilist(
            `num_threads` custom<PackedList>($packed_threads, $threads, $static_threads)
          | `tile_sizes` custom<PackedList>($packed_sizes, $sizes, $static_sizes)
        ) (`(` `mapping` `=` $mapping^ `)`)? {SIGNATURE}
    """

    threads: Sequence[Value] = variadic(Sizes, default=())
    sizes: Sequence[Value] = variadic(Sizes, default=())
    packed_threads: Value | None = optional(Sizes, default=None)
    packed_sizes: Value | None = optional(Sizes, default=None)
    static_threads: Sequence[int] = numbers("static_num_threads")
    static_sizes: Sequence[int] = numbers("static_tile_sizes")
    mapping: Sequence[Attribute] | None = attr(array_of(AnyAttr), default=None)
    tiled_op = result(Ops)
    forall_op = result(Ops)


class MapCopyToThreads(Replacing, name="transform.structured.gpu.map_copy_to_threads"):
    """Tiles each copy or pad so that neighbouring threads move neighbouring vectors."""

    format = f"""
        $target `total_num_threads` `=` $total_num_threads
        `desired_bit_alignment` `=` $desired_bit_alignment {SIGNATURE}
    """

    total_num_threads: int = attr(I64Attr)
    desired_bit_alignment: int = attr(I64Attr)
    forall_op = result(Ops)
    tiled_op = result(Ops)


class _TileReduction(Replacing):
    reduction_dims: Sequence[int] = attr(I64ArrayAttr, default=())
    fill_op = variadic_result(Ops)
    split_op = result(Ops)
    combining_op = result(Ops)


_REDUCTION = "$target (`reduction_dims` `=` $reduction_dims^)? `by`"


class TileReductionUsingFor(_TileReduction, name="transform.structured.tile_reduction_using_for"):
    """Accumulates a tile of partial results in a loop, and then combines them."""

    format = f"{_REDUCTION} `tile_sizes` `=` $tile_sizes {SIGNATURE}"

    tile_sizes: Sequence[int] = attr(I64ArrayAttr, default=())
    for_op = result(Ops)


class TileReductionUsingForall(
    _TileReduction, name="transform.structured.tile_reduction_using_forall"
):
    """Gives each thread a part of a reduction, and then combines their results."""

    format = f"""
        {_REDUCTION} (`num_threads` `=` $num_threads^)? (`tile_sizes` `=` $tile_sizes^)?
        (`mapping` `=` $mapping^)? {SIGNATURE}
    """

    num_threads: Sequence[int] = numbers(implied=False)
    tile_sizes: Sequence[int] = numbers(implied=False)
    mapping: Sequence[Attribute] | None = attr(array_of(AnyAttr), default=None)
    forall_op = result(Ops)


class Scalarize(Replacing, name="transform.structured.scalarize"):
    """Tiles the loops of dynamic size by 1."""

    output = result(Ops)


def _parse_point(parser: Parser) -> tuple[OperandRef | None, int]:
    ref = parser.optional_operand()
    return ref, DYNAMIC if ref else parser.integer()


Point = Directive(_parse_point, lambda printer, at, n: f"{printer.value(at) if at else n} ")


class Split(Replacing, name="transform.structured.split"):
    """Splits one loop of each op in two. Gives the first parts, and then the second."""

    traits = [TypeFrom("output", "target", lambda type: type)]
    format = """
        $target `after` custom<Point>($point, $static_point) attr-dict
        `:` type($target) (`,` type($point)^)?
    """

    dimension: int = attr(I64Attr)
    point: Value | None = optional(Sizes)
    static_point: int = attr(I64Attr, name="static_chunk_sizes")
    multiway: bool = flag(default=False)
    output = result(Ops)


class Fuse(Replacing, name="transform.structured.fuse"):
    """Tiles each op, and computes within the loops the tiles of its producers that it needs."""

    format = f"""
        $target oilist(
            `tile_sizes` custom<DynamicIndexList>($sizes, $static_sizes)
          | `interchange` custom<DynamicIndexList>($interchange, $static_interchange)
        ) {SIGNATURE}
    """

    sizes: Sequence[Value] = variadic(Sizes, default=())
    interchange: Sequence[Value] = variadic(Sizes, default=())
    static_sizes: Sequence[int] = numbers("static_tile_sizes")
    static_interchange: Sequence[int] = numbers("static_tile_interchange")
    apply_cleanup: bool = flag(default=False)
    use_forall: bool = flag(default=False)
    transformed = result(Ops)
    loops = variadic_result(Ops)


class FuseIntoContainingOp(Replacing, name="transform.structured.fuse_into_containing_op"):
    """Computes within `container` what it uses of each producer: a tile, or else the whole."""

    format = "$target `into` $container" + SIGNATURE

    container: Value = operand(Ops)
    fused_op = result(Ops)
    new_containing_op = result(Ops)


class Pad(Replacing, name="transform.structured.pad"):
    """Pads the operands of each op on tensors, so that some loops have static sizes."""

    format = f"""
        $target (`pad_to_multiple_of` custom<DynamicIndexList>($multiples, $static_multiples)^)?
        (`use_prescribed_tensor_shapes` $use_prescribed_tensor_shapes^)? {SIGNATURE}
    """

    multiples: Sequence[Value] = variadic(Sizes, default=())
    static_multiples: Sequence[int] = numbers("static_pad_to_multiple_of")
    padding_values: Sequence[Attribute] = attr(array_of(AnyAttr), default=())
    padding_dimensions: Sequence[int] = attr(I64ArrayAttr, default=())
    nofold_flags: Sequence[int] = attr(I64ArrayAttr, default=())
    transpose_paddings: Sequence[Sequence[int]] = attr(array_of(I64ArrayAttr), default=())
    copy_back_op: str = attr(StrAttr, default="bufferization.materialize_in_destination")
    use_prescribed_tensor_shapes: bool = flag(default=False)
    padded = result(Ops)
    pad = result(Ops)
    copy = result(Ops)


class Promote(Replacing, name="transform.structured.promote"):
    """Gives the subviews that each op works on dense buffers of their own."""

    operands_to_promote: Sequence[int] = attr(I64ArrayAttr, default=())
    use_full_tile_buffers: Sequence[bool] = attr(BoolArrayAttr, default=())
    use_full_tiles_by_default: bool = flag(default=False)
    use_original_subview_size: bool = flag(default=False)
    use_alloca: bool = flag(default=False)
    memory_space: Attribute | None = attr(AnyAttr, default=None)
    mapping: Sequence[Attribute] | None = attr(array_of(AnyAttr), default=None)
    alignment: int | None = attr(I64Attr, default=None)
    output = result(Ops)


class Vectorize(Replacing, name="transform.structured.vectorize"):
    """Rewrites each op on vectors: of its static sizes, or of these, with masks."""

    format = """
        $target oilist(`vector_sizes` custom<ScalableList>($sizes, $static_sizes, $scalable_sizes))
        attr-dict `:` type($target) (`,` type($sizes)^)?
    """

    sizes: Sequence[Value] = variadic(Sizes, default=())
    static_sizes: Sequence[int] = numbers("static_vector_sizes")
    scalable_sizes: Sequence[bool] = attr(DenseBoolArrayAttr, default=(), implied=True)
    vectorize_nd_extract: bool = flag(default=False)
    assume_dynamic_dims_match_vec_sizes: bool = flag(default=False)
    create_named_contraction: bool = flag(default=False)


class VectorizeChildren(
    Replacing, name="transform.structured.vectorize_children_and_apply_patterns"
):
    """Vectorizes the ops of static size that are inside each op."""

    fold_type_extensions_into_contract: bool = flag(default=False)
    vectorize_padding: bool = flag(default=False)
    vectorize_nd_extract: bool = flag(default=False)
    flatten_1d_depthwise_conv: bool = flag(default=False)
    disable_multi_reduction_to_contract_patterns: bool = flag(default=False)
    disable_transfer_permutation_map_lowering_patterns: bool = flag(default=False)
    output = result(Ops)


class Generalize(Replacing, name="transform.structured.generalize"):
    """Rewrites each op as a `linalg.generic`."""

    output = result(Ops)


class Interchange(Replacing, name="transform.structured.interchange"):
    """Reorders the loops of each `linalg.generic`."""

    format = "$target (`iterator_interchange` `=` $iterator_interchange^)?" + SIGNATURE

    iterator_interchange: Sequence[int] = numbers()
    output = result(Ops)


class FlattenElementwise(Replacing, name="transform.structured.flatten_elementwise"):
    """Gives each elementwise op one loop, over collapsed operands."""

    output = result(Ops)


class ConvToImg2Col(Replacing, name="transform.structured.convert_conv2d_to_img2col"):
    """Rewrites each convolution as a gathering of its windows, and a matmul."""

    img2col_tensor = result(Ops)
    transformed = result(Ops)


class InsertSliceToCopy(Replacing, name="transform.structured.insert_slice_to_copy"):
    """Makes the copy that each insertion of a slice implies a `linalg.copy`."""

    output = result(Ops)


class CopyToMemRef(Replacing, name="transform.structured.linalg_copy_to_memref"):
    """Rewrites each `linalg.copy` on memrefs as a `memref.copy`."""

    output = result(Ops)
