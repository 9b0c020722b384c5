"""Transforms of loops and branches."""

from __future__ import annotations

from pymlir.dialects.transform.base import (
    SIGNATURE,
    WITHOUT_RESULTS,
    OnOps,
    Ops,
    Replacing,
)
from pymlir.ir import (
    Value,
)
from pymlir.ods import (
    BoolAttr,
    I64Attr,
    StrAttr,
    attr,
    flag,
    operand,
    result,
    variadic_result,
)

_Positive = I64Attr.where("that is positive", lambda n: n > 0)


class Unroll(Replacing, name="transform.loop.unroll"):
    """Unrolls each `scf.for` or `affine.for`."""

    format = WITHOUT_RESULTS

    factor: int = attr(_Positive)


class UnrollAndJam(Replacing, name="transform.loop.unroll_and_jam"):
    """Unrolls each loop, and fuses the copies of its inner loops."""

    format = WITHOUT_RESULTS

    factor: int = attr(_Positive)


class PromoteIfOneIteration(Replacing, name="transform.loop.promote_if_one_iteration"):
    """Replaces each loop that runs once by its body."""

    format = WITHOUT_RESULTS


class Peel(Replacing, name="transform.loop.peel"):
    """Splits the last and partial iteration off each `scf.for`, or the first."""

    peel_front: bool = attr(BoolAttr, default=False)
    fail_if_already_divisible: bool = attr(BoolAttr, default=False)
    peeled_loop = result(Ops)
    remainder_loop = result(Ops)


class Coalesce(Replacing, name="transform.loop.coalesce"):
    """Makes one loop of each perfect nest."""

    output = result(Ops)


class Outline(Replacing, name="transform.loop.outline"):
    """Moves each op into a function of its own."""

    func_name: str = attr(StrAttr)
    function = result(Ops)
    call = result(Ops)


class FuseSibling(OnOps, name="transform.loop.fuse_sibling"):
    """Fuses two loops that have the same iterations, in place of `source`."""

    consumes = ("target", "source")
    format = "$target `into` $source" + SIGNATURE

    source: Value = operand(Ops)
    output = result(Ops)


class ForallToFor(Replacing, name="transform.loop.forall_to_for"):
    """Rewrites an `scf.forall` as a nest of `scf.for`, and gives each of those."""

    outputs = variadic_result(Ops)


class ForallToParallel(Replacing, name="transform.loop.forall_to_parallel"):
    """Rewrites an `scf.forall` as an `scf.parallel`."""

    outputs = variadic_result(Ops)


class ParallelToFor(Replacing, name="transform.loop.parallel_for_to_nested_fors"):
    """Rewrites an `scf.parallel` as a nest of `scf.for`, and gives the outermost."""

    outputs = variadic_result(Ops)


class TakeAssumedBranch(OnOps, name="transform.scf.take_assumed_branch"):
    """Replaces each `scf.if` by one of its branches, which the script's author vouches for."""

    format = "$target (`take_else_branch` $take_else_branch^)?" + SIGNATURE

    take_else_branch: bool = flag(default=False)
