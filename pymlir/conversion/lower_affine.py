"""Lowers the affine dialect to arith, memref, scf and vector."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import reduce

from pymlir.dialects import affine, arith, memref, scf
from pymlir.dialects._views import Mixed, as_value
from pymlir.dialects.affine.composition import Applied
from pymlir.ir import (
    AffineBinary,
    AffineConstant,
    AffineExpr,
    IntegerType,
    MLIRError,
    Operation,
    Region,
    Type,
    Value,
    at_end,
    i1,
)
from pymlir.ods import LoopOp
from pymlir.rewrite import Pass, Pattern, convert, pattern, rewrite
from pymlir.rewrite.folding import try_fold

__all__ = ["ExpandIndexOps", "LowerAffine", "patterns"]


def _modulo(lhs: Value, rhs: Value, overflow: str = "none", zero: Value | None = None) -> Value:
    remainder = arith.RemSI(lhs, rhs)
    is_negative = arith.CmpI("slt", remainder, zero or as_value(0))
    return arith.Select(is_negative, arith.AddI(remainder, rhs, overflow), remainder)


def _floor_divide(lhs: Value, rhs: Value) -> Value:
    zero, minus_one = as_value(0), as_value(-1)
    is_negative = arith.CmpI("slt", lhs, zero)
    quotient = arith.DivSI(arith.Select(is_negative, arith.SubI(minus_one, lhs), lhs), rhs)
    return arith.Select(is_negative, arith.SubI(minus_one, quotient), quotient)


def _ceil_divide(lhs: Value, rhs: Value) -> Value:
    zero, one = as_value(0), as_value(1)
    at_most_zero = arith.CmpI("sle", lhs, zero)
    dividend = arith.Select(at_most_zero, arith.SubI(zero, lhs), arith.SubI(lhs, one))
    quotient = arith.DivSI(dividend, rhs)
    return arith.Select(at_most_zero, arith.SubI(zero, quotient), arith.AddI(quotient, one))


_OPERATORS: dict[str, Callable[[Value, Value], Value]] = {
    "+": arith.AddI,
    "*": lambda lhs, rhs: arith.MulI(lhs, rhs, "nsw"),
    "mod": _modulo,
    "floordiv": _floor_divide,
    "ceildiv": _ceil_divide,
}


def _expand(expr: AffineExpr, applied: Applied) -> Value:
    values: list[Value] = []
    pending: list[AffineExpr | str] = [expr]
    while pending:
        match item := pending.pop():
            case str():
                values[-2:] = [_OPERATORS[item](*values[-2:])]
            case AffineBinary(kind, _, AffineConstant(by)) if kind not in ("+", "*") and by < 1:
                raise MLIRError(f"{kind} by a non-positive value is not supported")
            case AffineBinary(kind, lhs, rhs):
                pending += [kind, rhs, lhs]
            case AffineConstant(value):
                values.append(as_value(value))
            case _:
                leaf = applied.input_for(item)
                assert leaf is not None
                values.append(leaf)
    return values[0]


def _results(applied: Applied) -> list[Value]:
    return [_expand(expr, applied) for expr in applied.map.results]


def _greatest(applied: Applied) -> Value:
    return reduce(arith.MaxSI, _results(applied))


def _least(applied: Applied) -> Value:
    return reduce(arith.MinSI, _results(applied))


@pattern
def lower_evaluation(op: affine.Apply | affine.Min | affine.Max) -> Value:
    return _greatest(op.applied) if isinstance(op, affine.Max) else _least(op.applied)


@pattern
def lower_yield(op: affine.Yield) -> Operation:
    return scf.Yield(op.values)


@pattern
def lower_for(op: affine.For) -> Operation:
    lower, upper = _greatest(op.lower_bound), _least(op.upper_bound)
    return scf.For(lower, upper, as_value(op.step), op.inits, regions=op.regions)


@pattern
def lower_if(op: affine.If) -> Operation:
    zero, constraints = as_value(0), op.constraints
    tests: Iterator[Value] = (
        arith.CmpI("eq" if is_equality else "sge", _expand(expr, constraints), zero)
        for expr, is_equality in zip(constraints.map.results, op.condition.is_equality, strict=True)
    )
    holds = reduce(arith.AndI, tests) if constraints.map.results else arith.Constant(1, i1)
    return scf.If(holds, result_types=op.result_types, regions=op.regions)


def _reduction(name: str, type: Type) -> tuple[Value, Region]:
    """The value to start from, and the region of an `scf.reduce`."""
    from pymlir.dialects.vector.combining import ATOMIC_KINDS, combine, neutral

    if not (kind := ATOMIC_KINDS.get(name)) or (isinstance(type, IntegerType) and type.sign):
        raise MLIRError(f"a reduction of '{type}' by '{name}' has no lowering")
    region = Region()
    with at_end(block := region.add_block([type, type])):
        scf.ReduceReturn(combine(kind, block.arguments[0], block.arguments[1]))
    return arith.Constant(0 if kind == "add" else neutral(kind, type), type), region


@pattern
def lower_parallel(op: affine.Parallel) -> Operation | Sequence[Value]:
    bounds = [
        (_greatest(lower), _least(upper))
        for lower, upper in zip(op.lower_bounds, op.upper_bounds, strict=True)
    ]
    steps = list(map(as_value, op.steps))
    reductions = list(map(_reduction, op.reductions, op.result_types))
    inits, last = [init for init, _ in reductions], op.body.entry.terminator
    values = last.operands
    last.erase()
    if not bounds:
        op.body.entry.inline_before(op)
        return values
    with at_end(op.body.entry):
        scf.Reduce(values, regions=tuple([region for _, region in reductions]))
    lowers, uppers = zip(*bounds, strict=True)
    return scf.Parallel(lowers, uppers, steps, inits, regions=op.regions)


@pattern
def lower_load(op: affine.Load) -> Value:
    return memref.Load(op.memref, _results(op.applied))


@pattern
def lower_store(op: affine.Store) -> Operation:
    return memref.Store(op.value, op.memref, _results(op.applied))


@pattern
def lower_vector_access(op: affine.VectorLoad | affine.VectorStore) -> Operation:
    from pymlir.dialects import vector

    if isinstance(op, affine.VectorLoad):
        return vector.Load(op.memref, _results(op.applied), type=op.type)
    return vector.Store(op.value, op.memref, _results(op.applied))


@pattern
def lower_prefetch(op: affine.Prefetch) -> Operation:
    return memref.Prefetch(op.memref, _results(op.applied), op.is_write, op.locality, op.is_data)


@pattern
def lower_dma(op: affine.DmaStart | affine.DmaWait) -> Operation:
    elements, (count, *stride) = op.parts()
    *ends, tag = [[buffer, *_results(subscripts)] for buffer, subscripts in elements]
    if isinstance(op, affine.DmaWait):
        return memref.DmaWait(tag[0], tag[1:], count)
    return memref.DmaStart([*ends[0], *ends[1], count, *tag, *stride])


def _strides(basis: Sequence[Mixed], overflow: str) -> list[Value]:
    """The product of each tail of `basis`."""
    strides: list[Value] = []
    dynamic, static = None, 1
    for size in reversed(basis):
        if isinstance(size, int):
            static *= size
        else:
            dynamic = arith.MulI(dynamic, size, overflow) if dynamic else size
        if dynamic is None:
            strides.append(as_value(static))
        else:
            strides.append(
                arith.MulI(dynamic, as_value(static), overflow) if static != 1 else dynamic
            )
    return strides[::-1]


@pattern
def lower_delinearize(op: affine.DelinearizeIndex) -> Sequence[Value]:
    whole, strides = op.linear_index, _strides(op.inner_basis, "nsw, nuw")
    if not strides:
        return [whole] * len(op.results)
    zero = as_value(0)
    digits: list[Value] = [arith.FloorDivSI(whole, strides[0])]
    for stride, following in zip(strides, strides[1:], strict=False):
        digits.append(arith.DivSI(_modulo(whole, stride, "nsw", zero), following))
    return [*digits, _modulo(whole, strides[-1], "nsw", zero)]


def _loop_depth(value: Value) -> int:
    owner = value.block.parent_op if value.block is not None else None
    return sum(isinstance(op, LoopOp) for op in (owner, *owner.ancestors())) if owner else 0


@pattern
def lower_linearize(op: affine.LinearizeIndex) -> Value:
    if not op.multi_index:
        return as_value(0)
    strides = _strides(op.inner_basis, "nsw, nuw" if op.disjoint else "nsw")
    *outer, last = op.multi_index
    terms = [(each, arith.MulI(each, by, "nsw")) for each, by in zip(outer, strides, strict=True)]
    # Adding the terms of outer loops first lets their sum move out of the inner ones.
    ordered = sorted([*terms, (last, last)], key=lambda term: _loop_depth(term[0]))
    return reduce(lambda a, b: arith.AddI(a, b, "nsw"), [term for _, term in ordered])


def patterns() -> list[Pattern]:
    """For a conversion, which lowers outer ops first."""
    return [
        lower_evaluation, lower_yield, lower_for, lower_if, lower_parallel, lower_load, lower_store,
        lower_vector_access, lower_prefetch, lower_dma, lower_delinearize, lower_linearize,
    ]  # fmt: skip


def _fold_fully(op: Operation) -> bool:
    """Gives whether the op is gone."""
    while (values := try_fold(op)) is True:
        pass
    if values is not False:
        op.replace_with(values)
    return values is not False


@pattern(benefit=2)
def fold_structure(op: affine.For | affine.If | affine.Parallel) -> bool:
    return _fold_fully(op)


class LowerAffine(Pass, name="lower-affine", thread_safe=True):
    """Lower the affine dialect to arith, memref, scf and vector."""

    def run(self, root: Operation) -> None:
        # Bounds and conditions go first, while their folds can still take in `affine.apply` ops.
        convert(root, [fold_structure, lower_for, lower_if, lower_parallel, lower_yield])
        for op in reversed(list(root.walk())):
            if op.dialect_name == "affine":
                _fold_fully(op)
        convert(root, patterns(), illegal=[affine.dialect])


class ExpandIndexOps(Pass, name="affine-expand-index-ops"):
    """Lower affine.delinearize_index and affine.linearize_index, unless affine ops use them."""

    def run(self, root: Operation) -> None:
        def stays(op: Operation) -> bool:
            users = [user for result in op.results for user in result.users]
            return any(
                e.dialect_name == "affine" and (type(e) not in kinds or stays(e)) for e in users
            )

        kinds = affine.DelinearizeIndex, affine.LinearizeIndex
        convert(root, [lower_delinearize, lower_linearize], legal_if=dict.fromkeys(kinds, stays))
        rewrite(root)
