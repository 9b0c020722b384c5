"""Transforms that find payload, and that reshape, show or check handles."""

from __future__ import annotations

from collections.abc import Sequence

from pymlir.dialects.transform.base import (
    SIGNATURE,
    WITHOUT_RESULTS,
    Anything,
    AnyValueType,
    OnOps,
    Ops,
    Params,
    Positions,  # noqa: F401  (formats name it)
    Query,
    TransformOp,
)
from pymlir.ir import (
    Attribute,
    DictionaryAttr,
    Type,
    Value,
    i32,
)
from pymlir.ods import (
    AnyAttr,
    BoolAttr,
    DenseI64ArrayAttr,
    Enum,
    I64Attr,
    IntegerEnumKind,
    SameOperandsAndResultType,
    StrArrayAttr,
    StrAttr,
    TypeAttr,
    TypeFrom,
    array_of,
    attr,
    flag,
    operand,
    optional,
    result,
    variadic,
    variadic_result,
)


class Match(OnOps, Query, name="transform.structured.match"):
    """The ops in `target` that meet every condition given, inner ones first."""

    format = f"""
        (`ops` `{{` $names^ `}}`)? (`interface` `{{` $interface^ `}}`)? (`attributes` $op_attrs^)?
        (`filter_result_type` `=` $filter_result_type^)?
        (`filter_operand_types` `=` $filter_operand_types^)? `in` $target {SIGNATURE}
    """

    names: Sequence[str] | None = attr(StrArrayAttr, default=None, name="ops")
    interface: str | None = attr(
        IntegerEnumKind(Enum("LinalgOp TilingInterface LoopLikeInterface"), i32), default=None
    )
    op_attrs: DictionaryAttr | None = attr(DictionaryAttr, default=None)
    filter_result_type: Type | None = attr(TypeAttr, default=None)
    filter_operand_types: Sequence[Type] | None = attr(array_of(TypeAttr), default=None)
    output = result(Ops)


class Select(OnOps, Query, name="transform.select"):
    """Those of the ops that have this name."""

    can_fail = False
    format = "$op_name `in` $target" + SIGNATURE

    op_name: str = attr(StrAttr)
    output = result(Ops)


class Cast(OnOps, Query, name="transform.cast"):
    """The same ops, under another type of handle."""

    format = "$target attr-dict `:` type($target) `to` type($output)"

    output = result(Ops)


class GetParentOp(OnOps, Query, name="transform.get_parent_op"):
    """For each op, the `nth_parent` around it of those that meet the conditions."""

    isolated_from_above: bool = flag(default=False)
    allow_empty_results: bool = flag(default=False)
    op_name: str | None = attr(StrAttr, default=None)
    deduplicate: bool = flag(default=False)
    nth_parent: int = attr(I64Attr.where("that is positive", lambda n: n > 0), default=1)
    output = result(Ops)


class GetProducerOfOperand(OnOps, Query, name="transform.get_producer_of_operand"):
    """For each op, the one that defines an operand."""

    format = "$target `[` $operand_number `]`" + SIGNATURE

    operand_number: int = attr(I64Attr)
    output = result(Ops)


class GetConsumersOfResult(OnOps, Query, name="transform.get_consumers_of_result"):
    """The ops that use a result of one op."""

    format = "$target `[` $result_number `]`" + SIGNATURE

    result_number: int = attr(I64Attr)
    output = result(Ops)


class AtPositions(OnOps):
    """An op that picks from a list of each payload op's. Negative positions count from the end."""

    format = "$target `[` custom<Positions>($listed, $is_inverted, $is_all) `]`" + SIGNATURE

    listed: Sequence[int] = attr(DenseI64ArrayAttr, name="raw_position_list")
    is_inverted: bool = flag(default=False)
    is_all: bool = flag(default=False)

    def verify_types(self) -> None:
        if self.is_all == bool(self.listed) or (self.is_all and self.is_inverted):
            raise self.error("takes either 'all', or a list of positions that may be inverted")


class GetOperand(AtPositions, Query, name="transform.get_operand"):
    """Operands of each op."""

    output = result(AnyValueType)


class GetResult(AtPositions, Query, name="transform.get_result"):
    """Results of each op."""

    output = result(AnyValueType)


class GetDefiningOp(Query, name="transform.get_defining_op"):
    """The op that defines each value."""

    format = "$values" + SIGNATURE

    values: Value = operand(AnyValueType)
    output = result(Ops)


class GetType(Query, name="transform.get_type"):
    """The type of each value, or that of its elements."""

    can_fail = False
    format = "(`elemental` $elemental^)? $values" + SIGNATURE

    values: Value = operand(AnyValueType)
    elemental: bool = flag(default=False)
    output = result(Params)


class MergeHandles(Query, name="transform.merge_handles"):
    """All that its operands hold, in order."""

    can_fail = False
    traits = [SameOperandsAndResultType]
    format = "(`deduplicate` $deduplicate^)? $handles attr-dict `:` type($output)"

    handles: Sequence[Value] = variadic(Anything)
    deduplicate: bool = flag(default=False)
    output = result(Anything)


class SplitHandle(Query, name="transform.split_handle"):
    """A handle for each entry of one. Any that are left go to the `overflow_result`."""

    format = "$handle" + SIGNATURE

    handle: Value = operand(Anything)
    pass_through_empty_handle: bool = attr(BoolAttr, default=True)
    fail_on_payload_too_small: bool = attr(BoolAttr, default=True)
    overflow_result: int | None = attr(I64Attr, default=None)
    outputs = variadic_result(Anything)


class Replicate(OnOps, Query, name="transform.replicate"):
    """Each of `handles`, repeated once for each op of `target`."""

    can_fail = False
    traits = [TypeFrom("outputs", "handles", list)]
    format = "`num` `(` $target `)` $handles attr-dict `:` type($target) `,` type($handles)"

    handles: Sequence[Value] = variadic(Anything)
    outputs = variadic_result(Anything)


class NumAssociations(Query, name="transform.num_associations"):
    """How many entries a handle has."""

    can_fail = False
    format = "$handle" + SIGNATURE

    handle: Value = operand(Anything)
    output = result(Params)


class ParamConstant(Query, name="transform.param.constant"):
    """An attribute, as a parameter."""

    can_fail = False
    format = "$value attr-dict `->` type($output)"

    value: Attribute = attr(AnyAttr)
    output = result(Params)


class Annotate(OnOps, name="transform.annotate"):
    """Gives each op an attribute: its own parameter, the one parameter, or the unit."""

    format = "$target $key attr-dict (`=` $param^)? `:` type($target) (`,` type($param)^)?"

    key: str = attr(StrAttr, name="name")
    param: Value | None = optional(Params, default=None)


class Verify(OnOps, name="transform.verify"):
    """Runs the verifier on each op."""

    format = WITHOUT_RESULTS


class Print(TransformOp, name="transform.print"):
    """Writes the ops, or all the payload, to the standard output."""

    format = "$target attr-dict (`:` type($target)^)?"

    target: Value | None = optional(Ops, default=None)
    title: str | None = attr(StrAttr, default=None, name="name")
    assume_verified: bool = flag(default=False)
    use_local_scope: bool = flag(default=False)
    skip_regions: bool = flag(default=False)


class EmitRemarkAt(Query, name="transform.debug.emit_remark_at"):
    """A remark at each op or value."""

    can_fail = False
    format = "$at `,` $message attr-dict `:` type($at)"

    at: Value = operand(Anything)
    message: str = attr(StrAttr)


class EmitParamAsRemark(Query, name="transform.debug.emit_param_as_remark"):
    """A remark that shows parameters: here, or at each op of `anchor`."""

    can_fail = False
    format = """
        $param (`,` $message^)? (`at` $anchor^)? attr-dict `:` type($param) (`,` type($anchor)^)?
    """

    param: Value = operand(Params)
    anchor: Value | None = optional(Ops, default=None)
    message: str | None = attr(StrAttr, default=None)
