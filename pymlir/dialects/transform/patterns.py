"""Transforms that run patterns and passes, and the ops that name sets of patterns."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from pymlir.dialects.transform.base import (
    SIGNATURE,
    WITHOUT_RESULTS,
    OnOps,
    Ops,
    Params,
    Replacing,
)
from pymlir.ir import (
    ArrayAttr,
    Attribute,
    DictionaryAttr,
    IntegerAttr,
    Value,
    i32,
)
from pymlir.ir.strings import quote
from pymlir.ods import (
    AttrDef,
    BoolAttr,
    Directive,
    Enum,
    GraphRegions,
    I64Attr,
    IntegerEnumKind,
    NoTerminator,
    Op,
    StrAttr,
    attr,
    declare_op,
    flag,
    region,
    result,
    variadic,
)
from pymlir.syntax import OperandRef, Parser, Printer

_TO = "`to` $target attr-dict `:` type($target)"


class ApplyPatterns(OnOps, name="transform.apply_patterns"):
    """Rewrites what is inside each op, to a fixed point, with the patterns that its body names."""

    traits = [NoTerminator, GraphRegions]
    format = "`to` $target $body attr-dict `:` type($target)"

    apply_cse: bool = flag(default=False)
    max_iterations: int = attr(I64Attr, default=-1)
    max_num_rewrites: int = attr(I64Attr, default=-1)
    body = region()


class ApplyCSE(OnOps, name="transform.apply_cse"):
    """Eliminates common subexpressions inside each op."""

    format = _TO


class ApplyDCE(OnOps, name="transform.apply_dce"):
    """Erases the dead ops inside each op."""

    format = _TO


class ApplyLICM(OnOps, name="transform.apply_licm"):
    """Hoists the invariant code out of each loop."""

    format = _TO


class ParamOperand(AttrDef, name="transform.param_operand", format="`<` `index` `=` $position `>`"):
    """Among a pass's options, stands for an operand."""

    position: Attribute


def _parse_options(parser: Parser) -> tuple[DictionaryAttr, list[OperandRef]]:
    refs: list[OperandRef] = []

    def setting() -> Attribute:
        if parser.peek("["):
            return ArrayAttr(tuple(parser.delimited("[", setting)))
        if (ref := parser.optional_operand()) is None:
            return parser.attribute()
        refs.append(ref)
        return ParamOperand(IntegerAttr(len(refs) - 1))

    def entry() -> tuple[str, Attribute]:
        key = parser.optional_string() or parser.keyword()
        parser.expect("=")
        return key, setting()

    return DictionaryAttr.of(dict(parser.delimited("{", entry))), refs


def _print_options(printer: Printer, options: DictionaryAttr, values: Sequence[Value]) -> str:
    def text(setting: Any) -> str:
        if isinstance(setting, ArrayAttr):
            return f"[{', '.join(map(text, setting.elements))}]"
        if isinstance(setting, ParamOperand):
            return printer.value(values[setting.position.value])  # type: ignore[attr-defined]
        return printer.attribute(setting)

    return f"{{{', '.join(f'{quote(k)} = {text(v)}' for k, v in options.mapping.items())}}}"


Options = Directive(_parse_options, _print_options)


class ApplyRegisteredPass(Replacing, name="transform.apply_registered_pass"):
    """Runs a pass on each op."""

    format = f"""
        $pass_name (`with` `options` `=` custom<Options>($options, $params)^)?
        `to` $target {SIGNATURE}
    """

    pass_name: str = attr(StrAttr)
    options: DictionaryAttr = attr(DictionaryAttr, default=DictionaryAttr.of({}))
    params: Sequence[Value] = variadic(Params, default=())
    output = result(Ops)


class OneShotBufferize(Replacing, name="transform.bufferization.one_shot_bufferize"):
    """Runs one-shot-bufferize on each module or function."""

    format = "(`layout` `{` $layout^ `}`)? $target" + SIGNATURE

    layout: str | None = attr(
        IntegerEnumKind(Enum("InferLayoutMap IdentityLayoutMap FullyDynamicLayoutMap"), i32),
        default=None,
        name="function_boundary_type_conversion",
    )
    allow_return_allocs_from_loops: bool = attr(BoolAttr, default=False)
    allow_unknown_ops: bool = attr(BoolAttr, default=False)
    bufferize_function_boundaries: bool = attr(BoolAttr, default=False)
    dump_alias_sets: bool = attr(BoolAttr, default=False)
    test_analysis_only: bool = attr(BoolAttr, default=False)
    print_conflicts: bool = attr(BoolAttr, default=False)
    check_parallel_regions: bool = attr(BoolAttr, default=True)
    memcpy_op: str = attr(StrAttr, default="memref.copy")
    output = result(Ops)


class EliminateEmptyTensors(OnOps, name="transform.bufferization.eliminate_empty_tensors"):
    """Runs eliminate-empty-tensors on each op."""

    format = WITHOUT_RESULTS


class EraseDeadAllocAndStores(OnOps, name="transform.memref.erase_dead_alloc_and_stores"):
    """Forwards stores to loads inside each op, and erases the buffers that are never read."""


class PatternSet(Op):
    """Names some patterns, in the body of an op that applies them."""

    format = "attr-dict"


def _set(name: str, syntax: str = "", **fields: Any) -> None:
    summary = f"Names the patterns `{name.partition('.')[2]}`."
    declare_op(PatternSet, f"transform.{name}", summary, format=f"{syntax} attr-dict", **fields)


def _keyed(name: str, **fields: Any) -> None:
    """A set whose attributes are each written `key = value`."""
    _set(name, f"oilist({' | '.join(f'`{key}` `=` ${key}' for key in fields)})", **fields)


def _choice(cases: str, default: str) -> Any:
    return attr(IntegerEnumKind(Enum(cases), i32), default=default)


def _switch(default: bool = False, implied: bool = False) -> Any:
    return attr(BoolAttr, default=default, implied=implied)


_PLAIN = {
    "apply_patterns": "canonicalization scf.for_loop_canonicalization",
    "apply_patterns.gpu": "eliminate_barriers gpu_rewrite_patterns",
    "apply_patterns.linalg": """
        decompose_pack_unpack decompose_pad erase_unnecessary_inputs fold_add_into_dest
        fold_unit_extent_dims_via_reshapes fold_unit_extent_dims_via_slices pad_vectorization
        tiling_canonicalization""",
    "apply_patterns.memref": """
        expand_ops expand_strided_metadata extract_address_computations fold_memref_alias_ops
        resolve_ranked_shaped_type_result_dims""",
    "apply_patterns.tensor": """
        bubble_up_extract_slice decompose_concat drop_redundant_insert_slice_rank_expansion
        fold_into_pack_and_unpack fold_tensor_subset_ops
        fold_tensor_subset_ops_into_vector_transfers
        merge_consecutive_insert_extract_slice reassociative_reshape_folding""",
    "apply_patterns.vector": """
        cast_away_vector_leading_one_dim drop_inner_most_unit_dims_from_xfer_ops
        drop_unit_dims_with_shape_cast elementwise_to_vector fold_arith_extension
        interleave_to_shuffle lower_bitcast lower_broadcast lower_create_mask lower_gather
        lower_interleave lower_masked_transfers lower_masks lower_outerproduct lower_scan
        lower_shape_cast materialize_masks rank_reducing_subview_patterns reduction_to_contract
        rewrite_narrow_types sink_mem_ops sink_ops transfer_permutation_patterns
        unroll_from_elements unroll_to_elements""",
    "apply_conversion_patterns": """
        func.func_to_llvm scf.scf_to_control_flow scf.structural_conversions""",
}
for _prefix, _names in _PLAIN.items():
    for _name in _names.split():
        _set(f"{_prefix}.{_name}")

_set("apply_patterns.linalg.fold_pack_unpack_into_empty", fold_single_use_only=_switch())
_set("apply_patterns.tensor.fold_tensor_empty", fold_single_use_only=_switch())
_set(
    "apply_patterns.tensor.rewrite_as_constant",
    "(`aggressive` $aggressive^)?",
    aggressive=flag(default=False),
)
_set(
    "apply_patterns.memref.alloc_to_alloca",
    "(`size_limit` `(` $size_limit^ `)`)?",
    size_limit=attr(I64Attr, default=None),
)
_keyed(
    "apply_patterns.vector.lower_contraction",
    lowering_strategy=_choice("dot llvmintr outerproduct parallelarith", "outerproduct"),
)
_keyed(
    "apply_patterns.vector.lower_multi_reduction",
    lowering_strategy=_choice("innerparallel innerreduction", "innerparallel"),
)
_keyed("apply_patterns.vector.lower_transfer", max_transfer_rank=attr(I64Attr, default=1))
_keyed(
    "apply_patterns.vector.lower_transpose",
    lowering_strategy=_choice("eltwise llvmintr shuffle_1d shuffle_16x16", "eltwise"),
    avx2_lowering_strategy=_switch(),
)
_keyed(
    "apply_patterns.vector.split_transfer_full_partial",
    split_transfer_strategy=_choice(
        "none vector-transfer linalg-copy force-in-bounds", "linalg-copy"
    ),
)
_keyed(
    "apply_patterns.vector.transfer_to_scf",
    max_transfer_rank=attr(I64Attr, default=1),
    full_unroll=_switch(),
)
_set(
    "apply_conversion_patterns.dialect_to_llvm",
    "$source",
    source=attr(StrAttr, name="dialect_name"),
)
_set(
    "apply_conversion_patterns.vector.vector_to_llvm",
    reassociate_fp_reductions=_switch(),
    force_32bit_vector_indices=_switch(True),
    use_vector_alignment=_switch(),
)
_set(
    "apply_conversion_patterns.memref.memref_to_llvm_type_converter",
    use_aligned_alloc=_switch(implied=True),
    index_bitwidth=attr(I64Attr, default=64, implied=True),
    use_generic_functions=_switch(implied=True),
    use_bare_ptr_call_conv=_switch(implied=True),
    data_layout=attr(StrAttr, default=None),
)
_set(
    "type_conversion.tensor.cast_shape_dynamic_dims",
    "(`ignore_dynamic_info` $ignore_dynamic_info^)?",
    ignore_dynamic_info=flag(default=False),
)
