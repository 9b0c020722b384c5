"""The less common transforms, a row each. docs/transform.md lists those that only parse."""

from __future__ import annotations

from typing import Any

from pymlir.dialects.transform.base import (
    SIGNATURE,
    WITHOUT_RESULTS,
    AnyOpType,
    Anything,
    AnyValueType,
    OnOps,
    Ops,
    Params,
    Query,
    Sizes,
    shared_result_type,
)
from pymlir.dialects.transform.structured import numbers
from pymlir.ir import (
    ArrayAttr,
    SymbolRefAttr,
    i32,
)
from pymlir.ods import (
    AnyAttr,
    BoolAttr,
    DenseI32ArrayAttr,
    DynamicIndexList,  # noqa: F401  (formats name it)
    Effect,
    Enum,
    GraphRegions,
    I32Attr,
    I64Attr,
    IntegerEnumKind,
    NoTerminator,
    StrArrayAttr,
    StrAttr,
    attr,
    declare_op,
    flag,
    operand,
    optional,
    region,
    result,
    variadic,
    variadic_region,
)

TwoResults, ThreeResults = shared_result_type(2), shared_result_type(3)


class _Row(OnOps):
    pass


class _TileSizes(OnOps, Query):
    def effects(self) -> list[Effect] | None:
        """Sizes that are handles, and not parameters, are ops that it adds to the payload."""
        return super().effects() if all(map(Params.accepts, self.result_types)) else None


def _row(name: str, summary: str, middle: str = "", gives: str = "", **fields: Any) -> None:
    """An op written `$target middle : (types) -> types`, unless `fields` has a format."""
    members = {"format": f"$target {middle} {SIGNATURE}", **fields}
    members |= {f"{each}_result": result(Anything, name=each) for each in gives.split()}
    if "format" not in fields:
        members |= {} if gives else {"output": result(Anything)}
        members |= {} if name.startswith("match.") else {"consumes": ("target",)}
    declare_op(
        _TileSizes if name.endswith("tile_sizes") else _Row, f"transform.{name}", summary, **members
    )


def _number(default: int | None = None) -> Any:
    return attr(I64Attr) if default is None else attr(I64Attr, default=default)


def _flags(names: str) -> dict[str, Any]:
    return {name: flag(default=False) for name in names.split()}


for _name, _summary in {
    "structured.decompose": "Lowers the rank of convolutions and poolings.",
    "structured.decompose_interface": "Rewrites composite ops as structured ones.",
    "structured.decompose_winograd_op": "Rewrites Winograd transforms as loops.",
    "structured.specialize": "Rewrites generic ops as named ones.",
    "structured.convert_to_loops": "Rewrites structured ops as loops.",
    "structured.rewrite_in_destination_passing_style": "Gives tensor ops a destination.",
    "structured.hoist_redundant_vector_broadcasts": "Hoists broadcasts out of loops.",
    "structured.transpose_conv2d": "Transposes the filters of convolutions.",
    "bufferization.empty_tensor_to_alloc_tensor": "Makes empty tensors allocations.",
}.items():
    _row(_name, _summary)

for _name, _summary in {
    "structured.eliminate_empty_tensors": "Reuses unread inputs as destinations.",
    "loop.hoist_loop_invariant_subsets": "Hoists pairs of extractions and insertions.",
    "bufferization.buffer_loop_hoisting": "Hoists allocations out of loops.",
    "affine.simplify_min_max_affine_ops": "Resolves minima and maxima by their bounds.",
}.items():
    _row(_name, _summary, format=WITHOUT_RESULTS)

_row("memref.alloca_to_global", "Replaces stack buffers by globals.", gives="getGlobal global")
_row(
    "match.structured.classify_convolution_dims",
    "The loops of a convolution, by their roles.",
    gives="batch output_image output_channel filter_loop input_channel depth strides dilations",
)
for _dialect in ("memref", "tensor"):
    _row(
        f"{_dialect}.make_loop_independent",
        "Bounds sizes by values that some loops do not change.",
        num_loops=_number(),
    )
_row(
    "memref.multibuffer", "Rotates a buffer's copies.", factor=_number(), **_flags("skip_analysis")
)
_row(
    "loop.pipeline",
    "Pipelines loops in software.",
    iteration_interval=_number(1),
    read_latency=_number(10),
)
_row(
    "structured.hoist_redundant_vector_transfers",
    "Hoists pairs of transfers out of loops.",
    **_flags("verify_non_zero_trip"),
)
_row("structured.winograd_conv2d", "Rewrites convolutions by Winograd's method.", fmr=attr(I32Attr))
_row(
    "structured.lower_pack",
    "Rewrites packs as a pad, a reshape and a transpose.",
    lowerPadLikeWithInsertSlice=attr(BoolAttr, default=True),
    gives="pad_op expand_shape_op transpose_op",
)
_row(
    "structured.lower_unpack",
    "Rewrites unpacks as a transpose, a reshape and a slice.",
    lowerUnpadLikeWithExtractSlice=attr(BoolAttr, default=True),
    gives="empty_op transpose_op collapse_shape_op extract_slice_op",
)
_row(
    "structured.split_reduction",
    "Splits a reduction into a parallel loop and a shorter reduction.",
    split_factor=_number(0),
    insert_split_dimension=_number(0),
    **_flags("inner_parallel use_scaling_algorithm use_alloc"),
    gives="init_or_alloc_op fill_op split_linalg_op combining_linalg_op",
)
_row(
    "structured.transpose_matmul",
    "Transposes one input of matmuls.",
    "(`<` $inputToTranspose^ `>`)?",
    inputToTranspose=attr(IntegerEnumKind(Enum("lhs rhs"), i32), default="lhs"),
)
_TRANSPOSE = "(`,` `transpose` `by` $transpose^)?"
_row(
    "structured.hoist_pad",
    "Packs the tiles that a pad makes ahead of some loops.",
    f"`by` $num_loops `loops` {_TRANSPOSE}",
    num_loops=_number(),
    transpose=numbers(implied=False),
)
_row(
    "structured.hoist_pad.build_packing_loop_nest",
    "Builds the loops that pack the tiles of a pad.",
    f"`above` $loop {_TRANSPOSE}",
    loop=operand(Ops),
    transpose=numbers(implied=False),
)
_row(
    "structured.pad_tiling_interface",
    "Pads the loops of any op that can be tiled.",
    """`to` (`padding_sizes` custom<DynamicIndexList>($sizes, $static_padding_sizes)^)?
    (`pad_to_multiple_of` $pad_to_multiple_of^)?""",
    padding_values=attr(ArrayAttr, default=ArrayAttr(())),
    sizes=variadic(Sizes),
    static_padding_sizes=numbers(),
    **_flags("pad_to_multiple_of"),
    gives="padded pad",
)
_row(
    "structured.pack",
    "Packs the operands of structured ops into tiles.",
    "`packed_sizes` `=` custom<DynamicIndexList>($sizes, $static_packed_sizes)",
    sizes=variadic(Sizes),
    static_packed_sizes=numbers(implied=False),
)
_row(
    "structured.pack_greedily",
    "Packs the matmul that a structured op holds.",
    """`matmul_packed_sizes` `=` custom<DynamicIndexList>($sizes, $static_matmul_packed_sizes)
    (`matmul_padded_sizes_next_multiple_of` `=` $matmul_padded_sizes_next_multiple_of^)?
    `matmul_inner_dims_order` `=` $matmul_inner_dims_order""",
    sizes=variadic(Sizes),
    static_matmul_packed_sizes=numbers(implied=False),
    matmul_padded_sizes_next_multiple_of=numbers(implied=False),
    matmul_inner_dims_order=numbers(implied=False),
)
_row(
    "structured.pack_transpose",
    "Reorders the dimensions of a pack, and of the op that uses it.",
    """`with_compute_op` `(` $compute `)` (`outer_perm` `=` $outer_perm^)?
    (`inner_perm` `=` $inner_perm^)?""",
    compute=operand(Ops),
    outer_perm=numbers(),
    inner_perm=numbers(),
    gives="packed_op pack_op un_pack_op",
)
_row(
    "structured.multitile_sizes",
    "Two tile sizes that cover a loop exactly, and the point between them.",
    format="""$target attr-dict `:` custom<ThreeResults>(
        type($target), type($low_size), type($high_size), type($split_point))""",
    dimension=_number(),
    target_size=_number(),
    divisor=_number(1),
    low_size=result(Sizes),
    high_size=result(Sizes),
    split_point=result(Sizes),
)
_row(
    "structured.continuous_tile_sizes",
    "Ever smaller tile sizes that cover a loop exactly.",
    format="$target attr-dict `:` custom<TwoResults>(type($target), type($sizes), type($chunks))",
    dimension=_number(),
    target_size=_number(),
    sizes=result(Sizes, name="tile_sizes"),
    chunks=result(Sizes, name="chunk_sizes"),
)
_row(
    "structured.replace",
    "Replaces ops by copies of the one in its body.",
    format="$target attr-dict-with-keyword regions `:` functional-type(operands, results)",
    traits=[NoTerminator, GraphRegions],
    output=result(Ops),
    body=region(blocks=1),
)
_row(
    "structured.bufferize_to_allocation",
    "Gives the results of tensor ops new buffers.",
    format=WITHOUT_RESULTS,
    memory_space=attr(AnyAttr, default=None),
    memcpy_op=attr(StrAttr, default="bufferization.materialize_in_destination"),
    alloc_op=attr(StrAttr, default="memref.alloc"),
    allocated_buffer=result(AnyValueType()),
    new_ops=result(AnyOpType()),
    **_flags("bufferize_destination_only emit_dealloc"),
)
_row(
    "gpu.map_forall_to_blocks",
    "Maps an scf.forall to the work-groups of a launch.",
    "(`generate_gpu_launch` $generate_gpu_launch^)? (`grid_dims` `=` $grid_dims^)?",
    grid_dims=numbers(),
    **_flags("generate_gpu_launch"),
)
_row(
    "gpu.map_nested_forall_to_threads",
    "Maps the scf.forall ops of a launch to its work-items.",
    """`block_dims` `=` $block_dims (`sync_after_distribute` `=` $sync_after_distribute^)?
    (`warp_size` `=` $warp_size^)?""",
    block_dims=numbers(implied=False),
    sync_after_distribute=attr(BoolAttr, default=True),
    warp_size=_number(32),
)
_row(
    "apply_conversion_patterns",
    "Runs a dialect conversion.",
    format="""`to` $target $body (`with` `type_converter` $converters^)? attr-dict
        `:` type($target)""",
    traits=[NoTerminator, GraphRegions],
    body=region(),
    converters=variadic_region(),
    **{
        f"{verdict}_{what}": attr(StrArrayAttr, default=None)
        for verdict in ("legal", "illegal")
        for what in ("ops", "dialects")
    },
    **_flags("partial_conversion preserve_handles"),
)
_row(
    "func.replace_func_signature",
    "Reorders the arguments and results of a function.",
    format=f"""$function_name `args_interchange` `=` $args_interchange
        `results_interchange` `=` $results_interchange `at` $target {SIGNATURE}""",
    function_name=attr(SymbolRefAttr),
    args_interchange=attr(DenseI32ArrayAttr),
    results_interchange=attr(DenseI32ArrayAttr),
    **_flags("adjust_func_calls"),
    gives="transformed_module transformed_function",
)
_row(
    "func.deduplicate_func_args",
    "Drops the arguments of a function that repeat others.",
    format="$function_name `at` $target" + SIGNATURE,
    function_name=attr(SymbolRefAttr),
    gives="transformed_module transformed_function",
)
_row(
    "func.cast_and_call",
    "Calls a function beside an op, in place of some values.",
    format=f"""($function_name^)? ($function^)? (`(` $inputs^ `)`)? (`->` $replaced^)?
        (`after` $insert_after^):(`before`)? $target ($conversions^)? {SIGNATURE}""",
    traits=[NoTerminator, GraphRegions],
    inputs=optional(AnyValueType),
    replaced=optional(AnyValueType),
    function=optional(Ops),
    function_name=attr(SymbolRefAttr, default=None),
    output=result(Ops),
    conversions=region(),
    **_flags("insert_after"),
)
