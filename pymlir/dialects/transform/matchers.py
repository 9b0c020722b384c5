"""Transforms that change nothing, and fail unless the payload has some property."""

from __future__ import annotations

from collections.abc import Sequence

from pymlir.dialects.transform.base import (  # noqa: F401
    SIGNATURE,
    WITHOUT_RESULTS,
    Anything,
    AnyValueType,
    OnFailure,
    OnOps,
    Ops,
    OptionalResult,
    Params,
    Positions,
    Replacing,
    Signature,
    Sizes,
    TransformOp,
    shared_result_type,
)
from pymlir.dialects.transform.handles import AtPositions
from pymlir.ir import (
    Value,
    i32,
)
from pymlir.ods import (
    AllTypesMatch,
    DenseI64ArrayAttr,
    Enum,
    I64Attr,
    ImplicitTerminator,
    IntegerEnumKind,
    Op,
    StrArrayAttr,
    Terminator,
    attr,
    flag,
    operand,
    optional_result,
    region,
    result,
    variadic,
    variadic_result,
)

_MAYBE_RESULT = " attr-dict `:` custom<OptionalResult>(type($target), type($output))"
_POSITIONS = "$target `[` custom<Positions>($listed, $is_inverted, $is_all) `]`"


class OperationName(OnOps, name="transform.match.operation_name"):
    """Succeeds if the op has one of these names."""

    format = "$target $op_names attr-dict `:` type($target)"

    op_names: Sequence[str] = attr(StrArrayAttr)


class OperationEmpty(OnOps, name="transform.match.operation_empty"):
    """Succeeds if the handle has no op."""

    format = WITHOUT_RESULTS


class CompareParams(TransformOp, name="transform.match.param.cmpi"):
    """Succeeds if each integer compares so with its reference."""

    traits = [AllTypesMatch("param", "reference")]
    format = "$predicate $param `,` $reference attr-dict `:` type($param)"

    param: Value = operand(Params)
    reference: Value = operand(Params)
    predicate: str = attr(IntegerEnumKind(Enum("eq ne lt le gt ge"), i32))


class Structured(OnOps, name="transform.match.structured"):
    """Succeeds if the op is one of linalg's structured ops, and the matchers inside succeed."""

    traits = [ImplicitTerminator("transform.match.structured.yield")]
    format = """
        (`failures` `(` $on_failure^ `)`)? $target `:`
        custom<Signature>(type($target), type($outputs)) attr-dict-with-keyword regions
    """

    on_failure: str | None = attr(OnFailure, default=None, name="failure_propagation_mode")
    outputs = variadic_result(Anything)
    body = region(blocks=1)


class StructuredYield(Op, name="transform.match.structured.yield"):
    """Ends a `match.structured`, with its results."""

    traits = [Terminator]
    format = "$values attr-dict (`:` type($values)^)?"

    values: Sequence[Value] = variadic(Anything, default=())


class Body(OnOps, name="transform.match.structured.body"):
    """Succeeds if the op's body is of the kind that the one attribute names."""

    format = WITHOUT_RESULTS

    reduction_position: int | None = attr(I64Attr, default=None)
    passthrough: bool = flag(default=False)
    elementwise: bool = flag(default=False)
    contraction: Sequence[str] | None = attr(StrArrayAttr, default=None)


class Dim(AtPositions, name="transform.match.structured.dim"):
    """The sizes of some loops, which may have to be of one kind."""

    format = _POSITIONS + _MAYBE_RESULT

    listed: Sequence[int] = attr(DenseI64ArrayAttr, name="raw_dim_list")
    parallel: bool = flag(default=False)
    reduction: bool = flag(default=False)
    output = optional_result(Params)


class _Operands(AtPositions):
    format = _POSITIONS + _MAYBE_RESULT

    permutation: bool = flag(default=False)
    projected_permutation: bool = flag(default=False)
    output = optional_result(Anything)


class Input(_Operands, name="transform.match.structured.input"):
    """Some inputs, their producers or their maps, as the result's type asks."""


class Init(_Operands, name="transform.match.structured.init"):
    """Some outputs' first values, their producers or their maps, as the result's type asks."""


class Result(OnOps, name="transform.match.structured.result"):
    """A result; or its `single` user, or `any` user."""

    format = "$target `[` $position `]` (`any` $any_user^)? (`single` $single^)?" + SIGNATURE

    position: int = attr(I64Attr)
    any_user: bool = flag(default=False, name="any")
    single: bool = flag(default=False)
    output = result(Anything)


class Rank(OnOps, name="transform.match.structured.rank"):
    """The number of loops."""

    output = result(Params)


class NumInputs(OnOps, name="transform.match.structured.num_inputs"):
    """The number of inputs."""

    output = result(Params)


class NumInits(OnOps, name="transform.match.structured.num_inits"):
    """The number of outputs."""

    output = result(Params)


class ElementalBitwidth(TransformOp, name="transform.match.structured.elemental_bitwidth"):
    """The width of a value's elements."""

    format = "$value" + SIGNATURE

    value: Value = operand(AnyValueType)
    output = result(Params)


class ContractionDims(OnOps, name="transform.match.structured.classify_contraction_dims"):
    """The loops of a contraction, by their roles in a batched matmul."""

    batch = result(Params)
    m = result(Params)
    n = result(Params)
    k = result(Params)
