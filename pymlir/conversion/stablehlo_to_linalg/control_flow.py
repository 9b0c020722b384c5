"""Branches, loops, functions, and the ops that only regroup values."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import islice

from pymlir.conversion.stablehlo_to_linalg import reductions
from pymlir.conversion.stablehlo_to_linalg.common import PATTERNS, lowers_by_target, scalar_of
from pymlir.dialects import arith, chlo, func, scf, stablehlo, tensor
from pymlir.dialects.stablehlo.attributes import Bounds
from pymlir.dialects.tensor.base import type_of
from pymlir.dialects.tensor.casts import cast_to
from pymlir.ir import (
    DenseElementsAttr,
    DictionaryAttr,
    FunctionType,
    IntegerType,
    Region,
    TensorType,
    TupleType,
    Type,
    Value,
    constant_of,
)
from pymlir.rewrite import Converted, lowering
from pymlir.transforms import indices as ix
from pymlir.transforms.arith.numbers import Number
from pymlir.transforms.core.inlining import splice
from pymlir.transforms.indices import Index
from pymlir.transforms.linalg import shapes


def _grouped(values: Sequence[Value], types: Sequence[Type], new: Converted) -> list[list[Value]]:
    """Lowered values, as a list for each of the types that they stand for."""
    rest = iter(values)
    return [list(islice(rest, len(new.types.expand(each)))) for each in types]


def _run(
    body: Region, arguments: Sequence[Value], types: Sequence[Type], new: Converted
) -> list[Value]:
    """Move a region's ops here, to be lowered later. Takes and gives lowered values."""
    wanted = body.entry.argument_types
    groups = _grouped(list(map(cast_to, arguments, new(wanted))), wanted, new)
    found = splice(body, list(map(new.cast, groups, wanted)), ())
    return list(map(cast_to, new(found), types))


@lowering
def lower_if(op: stablehlo.If, new: Converted) -> list[list[Value]]:
    types = new(op.result_types)
    found = scf.if_(
        scalar_of(new(op.pred)),
        lambda: _run(op.true_branch, (), types, new),
        lambda: _run(op.false_branch, (), types, new),
    )
    return _grouped(found, op.result_types, new)


@lowering
def lower_case(op: stablehlo.Case, new: Converted) -> list[list[Value]]:
    types, chosen = new(op.result_types), Number(scalar_of(new(op.index)))

    def among(numbers: range) -> Sequence[Value]:
        if len(numbers) == 1:
            return _run(op.branches[numbers[0]], (), types, new)
        half = len(numbers) // 2
        is_early = chosen.bits() < numbers[half]
        return scf.if_(is_early.value, lambda: among(numbers[:half]), lambda: among(numbers[half:]))

    return _grouped(among(range(len(op.branches))), op.result_types, new)


def _counter(op: stablehlo.While) -> int | None:
    """Which carried value counts up by 1 to a fixed bound, if that is all that `cond` tests."""
    test = op.cond.entry.terminator.operands[0]
    if not isinstance(test, stablehlo.Compare) or test.comparison_direction != "LT":
        return None
    element, others = type_of(test.lhs).element, set(op.cond.entry.ops[:-1]) - {test}
    if test.lhs not in op.cond.arguments or not all(each.is_constant for each in others):
        return None
    if element not in (IntegerType(32), IntegerType(64)):
        return None
    if op.cond.contains(test.rhs) and not test.rhs.is_constant:
        return None
    step = op.body.entry.terminator.operands[number := test.lhs.number].op
    if (
        step is None
        or step.name != "stablehlo.add"
        or step.operands[0] is not op.body.arguments[number]
    ):
        return None
    amount = constant_of(step.operands[1])
    return number if isinstance(amount, DenseElementsAttr) and amount.raw[0] == 1 else None


@lowering
def lower_while(op: stablehlo.While, new: Converted) -> list[list[Value]]:
    changing = []
    for init, before, after, last in zip(
        op.inits,
        op.cond.arguments,
        op.body.arguments,
        op.body.entry.terminator.operands,
        strict=True,
    ):
        if last is after and init.type is before.type is after.type:
            before.replace_all_uses_with(init)
            after.replace_all_uses_with(init)
        else:
            changing.append(after.number)
    counter = _counter(op)
    carried = [number for number in changing if number != counter]
    types = [op.result_types[number] for number in carried]
    inits = list(map(cast_to, new([op.inits[number] for number in carried]), new(types)))

    def merged(values: Sequence[Value], count: Index = 0) -> list[list[Value]]:
        groups = dict(zip(carried, _grouped(values, types, new), strict=True))
        if counter is not None:
            type = op.inits[counter].type
            scalar = arith.IndexCast(ix.value(count), type=type_of(op.inits[counter]).element)
            groups[counter] = [tensor.FromElements([scalar], type=type)]
        return [groups.get(n) or new([each]) for n, each in enumerate(op.inits)]

    def run(body: Region, groups: list[list[Value]], wanted: Sequence[Type]) -> list[Value]:
        return _run(body, [value for group in groups for value in group], wanted, new)

    def step(groups: list[list[Value]]) -> list[Value]:
        found = _grouped(run(op.body, groups, new(op.result_types)), op.result_types, new)
        return [value for number in carried for value in found[number]]

    if counter is None:
        test = op.cond.entry.terminator.operand_types
        return merged(
            scf.while_(
                inits,
                lambda *values: tensor.Extract(run(op.cond, merged(values), test)[0]),
                lambda *values: step(merged(values)),
            )
        )
    # With the counter on the host, a GPU's kernels are queued without waiting for any.
    bound = op.cond.entry.terminator.operands[0].op.operands[1]  # type: ignore[union-attr]
    lower, upper = [ix.as_index(scalar_of(each)) for each in (op.inits[counter], bound)]
    found = scf.for_(lower, upper, 1, inits, lambda n, *values: step(merged(values, n)))
    return merged(found, arith.MaxSI(lower, upper))


@lowers_by_target
def lower_scan(op: chlo.Scan, new: Converted, for_gpu: bool) -> list[Value]:
    if reductions.is_parallel(op):
        return reductions.scan_in_parallel(op, new, for_gpu)
    inputs, dim, count = new(op.inputs), op.dimension, len(op.stacked)
    lengths = [shapes.size_of(each, dim) for each in inputs] or [
        type_of(op.stacked[0]).static_shape[dim]
    ]
    length, outputs = shapes.same_size(*lengths), []
    for each in op.stacked:
        type = type_of(each)
        rest = type.with_(shape=(*type.shape[:dim], *type.shape[dim + 1 :])).static_shape
        outputs.append(shapes.empty([*rest[:dim], length, *rest[dim:]], new(type).element))  # type: ignore[attr-defined]
    types = new(
        [*op.body.entry.terminator.operand_types[:count], *[each.type for each in op.inits]]
    )

    def step(n: Value, *carried: Value) -> list[Value]:
        position = ix.subtract(ix.subtract(length, 1), n) if op.is_reverse else n

        def box(whole: Value) -> tuple[list[Index], list[Index]]:
            sizes = shapes.sizes_of(whole)
            sizes[dim] = 1
            return [position if each == dim else 0 for each in range(len(sizes))], sizes

        slices = []
        for whole in inputs:
            offsets, sizes = box(whole)
            part = shapes.extract_slice(whole, offsets, sizes)
            slices.append(shapes.reshape(part, sizes[:dim] + sizes[dim + 1 :]))
        found = _run(op.body, [*slices, *carried[count:]], types, new)
        for number, whole in enumerate(carried[:count]):
            offsets, sizes = box(whole)
            found[number] = shapes.insert_slice(
                shapes.reshape(found[number], sizes), whole, offsets
            )
        return found

    return list(scf.for_(0, length, 1, [*outputs, *new(op.inits)], step))


@lowering
def lower_regrouping(
    op: stablehlo.Tuple
    | stablehlo.OptimizationBarrier
    | stablehlo.AfterAll
    | stablehlo.CreateToken,
    new: Converted,
) -> list[list[Value]]:
    return _grouped(new(op.operands), op.result_types, new)


@lowering
def lower_get_tuple_element(op: stablehlo.GetTupleElement, new: Converted) -> list[list[Value]]:
    assert isinstance(op.input.type, TupleType)
    return [_grouped(new([op.input]), op.input.type.types, new)[op.index]]


def _leaves(*types: Type) -> list[Type]:
    """What stands for these types in a signature, where integers keep their signs."""
    found: list[Type] = []
    for type in types:
        if isinstance(type, TupleType):
            found += _leaves(*type.types)
        elif not isinstance(type, stablehlo.TokenType):
            found.append(without_bounds(type))
    return found


def without_bounds(type: Type) -> Type:
    is_bounded = isinstance(type, TensorType) and isinstance(type.encoding, Bounds)
    return type.with_(encoding=None) if is_bounded else type


def with_sign_of(values: Sequence[Value], type: Type) -> Value | None:
    """A tensor as `type`, which may differ from its own in the sign of its integers."""
    if len(values) != 1 or not isinstance(type, TensorType):
        return None
    return values[0] if values[0].type is type else tensor.Bitcast(values[0], type=type)


def _passed(values: Sequence[Value], new: Converted) -> list[Value]:
    return list(map(new.cast, new(values), _leaves(*[each.type for each in values])))


def _received(values: Sequence[Value], new: Converted) -> list[Value]:
    return [new.cast(each, new(each.type)) for each in values]


def _spread(
    attributes: Sequence[DictionaryAttr] | None, types: Sequence[Type]
) -> list[DictionaryAttr] | None:
    if not attributes:
        return None
    return [own for own, type in zip(attributes, types, strict=True) for _ in _leaves(type)]


@lowering
def lower_function(op: func.Func, new: Converted) -> bool:
    old = op.function_type
    flat = FunctionType(tuple(_leaves(*old.inputs)), tuple(_leaves(*old.results)))
    if flat is old:
        return False
    op.arg_attrs, op.res_attrs = (
        _spread(op.arg_attrs, old.inputs),
        _spread(op.res_attrs, old.results),
    )
    op.function_type = flat
    for block in op.regions[0].blocks[:1]:
        new.convert_arguments(
            block, lambda each: _leaves(each.type), lambda _, v: _received(v, new)
        )
    return True


@lowering
def lower_return(op: func.Return, new: Converted) -> bool:
    if list(op.operand_types) == _leaves(*op.operand_types):
        return False
    op.operands = _passed(op.operands, new)
    return True


@lowering
def lower_call(op: func.Call, new: Converted) -> list[list[Value]] | None:
    types = [*op.operand_types, *op.result_types]
    if types == _leaves(*types):
        return None
    call = func.Call(op.callee, _passed(op.operands, new), result_types=_leaves(*op.result_types))
    return _grouped(_received(call.results, new), op.result_types, new)


PATTERNS += [
    lower_if, lower_case, lower_while, lower_regrouping, lower_get_tuple_element, lower_function,
    lower_return, lower_call,
]  # fmt: skip
