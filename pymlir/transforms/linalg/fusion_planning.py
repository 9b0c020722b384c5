"""The compiler's own fusion on tensors: what is worth fusing, and in what order."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from math import prod
from typing import Any

from pymlir.analysis import byte_size
from pymlir.dialects import arith, linalg, math, tensor
from pymlir.dialects.arith.casts import Cast
from pymlir.dialects.linalg.base import element_of, is_tensor, shape_of
from pymlir.ir import AffineDim, AffineMap, Operation, Value, before
from pymlir.ods import is_effect_free
from pymlir.rewrite import Pass, Rewritten, canonical_patterns, option, pattern, rewrite
from pymlir.transforms.core.cse import CSE
from pymlir.transforms.linalg import generics, reshapes, shapes, unit_dims
from pymlir.transforms.linalg.fusion import can_fuse, fuse

__all__ = ["FuseTensors"]

_DYNAMIC_SIZE = 256
"""What a dynamic size is taken to be."""
_MAX_OPERANDS = 24

# What a producer may cost, in simple ops, to be computed more than once for an element:
_REPEATED = 3
"""at each step of its consumer's innermost loop;"""
_DUPLICATED = 10
"""once for each of several consumers;"""
_DUPLICATED_ON_GPUS = 24
"""the same where arithmetic is cheap, and the result too large for the cache;"""
_HOISTED = 32
"""or outside that loop."""
_CACHED_BYTES = 2**24


def _cost(op: linalg.StructuredOp) -> int:
    def one(inner: Operation) -> int:
        if inner.regions:
            return 100
        if inner.is_constant or inner.is_terminator or isinstance(inner, Cast | linalg.Index):
            return 0
        if inner.dialect_name == "math" and not isinstance(inner, math.AbsF | math.AbsI):
            return 12
        return 4 if isinstance(inner, arith.DivF | arith.RemF | tensor.Extract) else 1

    return sum(map(one, op.payload))


def _count(shape: Any) -> int:
    return prod(_DYNAMIC_SIZE if size is None else size for size in shape)


def _bytes(value: Value) -> int:
    return _count(shape_of(value)) * byte_size(element_of(value))


def _is_reused(op: linalg.StructuredOp, number: int) -> bool:
    """Whether the op reads an element of this operand at several points."""
    map = op.maps[number]
    if map.positions is not None:
        return len(set(map.positions)) < map.num_dims
    return _count(op.loop_sizes) > _count(shape_of(op.operands[number]))


def _read_inputs(op: linalg.StructuredOp) -> list[int]:
    arguments = op.payload.arguments
    return [n for n, each in enumerate(op.ins) if is_tensor(each) and arguments[n].has_uses]


def _is_contraction(op: linalg.StructuredOp) -> bool:
    """A matmul or a convolution: a reduction that reuses all of its inputs."""
    read = _read_inputs(op)
    return not generics.is_parallel(op) and len(read) > 1 and all(_is_reused(op, n) for n in read)


def _is_epilogue(op: linalg.StructuredOp) -> bool:
    """Whether it alone reads a contraction's result, and so can join that one's kernel."""
    return generics.is_parallel(op) and any(
        isinstance(source := op.ins[n].op, linalg.StructuredOp)
        and _is_contraction(source)
        and op.ins[n].users == [op]
        and not _is_reused(op, n)
        for n in _read_inputs(op)
    )


def _wants_its_own_kernel(producer: linalg.StructuredOp, user: linalg.StructuredOp) -> bool:
    """Whether it narrows a contraction's sums, and its user cannot join that kernel as well."""
    if not (_is_epilogue(producer) and _narrows(producer)):
        return False
    others = [each.op for each in user.ins if each not in producer.ins]
    return not generics.is_parallel(user) or any(
        isinstance(op, linalg.StructuredOp) and _is_contraction(op) for op in others
    )


def _narrows(op: linalg.StructuredOp) -> bool:
    return any(_bytes(op.ins[n]) > _bytes(op.results[0]) for n in _read_inputs(op))


def _is_view(op: linalg.StructuredOp) -> bool:
    """Whether it only broadcasts, transposes or widens, or is an iota or a fill."""
    is_plain = all(
        each.is_terminator
        or isinstance(each, linalg.Index | arith.IndexCast | arith.ExtF | arith.ExtSI | arith.ExtUI)
        for each in op.payload
    )
    return is_plain and len(op.results) == 1


def _keeps_form(
    producer: linalg.StructuredOp, contraction: linalg.StructuredOp, number: int
) -> bool:
    """Whether the contraction would still multiply two operands with the same reuse."""
    if not _is_view(producer) or len(producer.ins) != 1 or any(producer.walk(linalg.Index)):
        return False
    if not is_tensor(producer.ins[0]) or not producer.maps[0].is_permutation:
        return False
    return contraction.maps[number].positions is not None or len(set(producer.maps)) == 1


def _is_producer(op: Operation) -> bool:
    return (
        isinstance(op, linalg.StructuredOp)
        and len(op.results) == 1
        and generics.is_parallel(op)
        and not op.payload.arguments[-1].has_uses
        and is_effect_free(op)
    )


Use = tuple[linalg.StructuredOp, int]


def _fusible_uses(producer: linalg.StructuredOp) -> Iterator[Use]:
    for user, number in producer.results[0].uses():
        if not isinstance(user, linalg.StructuredOp) or not can_fuse(user, number):
            continue
        if _is_contraction(user):
            if _keeps_form(producer, user, number):
                yield user, number
        elif _wants_its_own_kernel(producer, user):
            continue
        elif _is_view(producer) or (
            user.block is producer.block and len(user.operands) + len(producer.ins) <= _MAX_OPERANDS
        ):
            yield user, number


def _free_uses(producer: linalg.StructuredOp) -> list[Use]:
    """Those that it can be fused into with nothing computed twice."""
    uses = list(_fusible_uses(producer))
    if _is_view(producer) and not (_is_epilogue(producer) and len(uses) > 1):
        return uses
    return uses if uses and producer.results[0].has_one_use and not _is_reused(*uses[0]) else []


def _cheap_uses(for_gpu: bool, producer: linalg.StructuredOp) -> list[Use]:
    """All of its uses, if computing it again in each costs less than storing it."""
    uses, result = list(_fusible_uses(producer)), producer.results[0]
    if free := _free_uses(producer):
        return free
    if len(uses) != len(list(result.uses())) or _is_epilogue(producer):
        return []
    read = [producer.ins[n] for n in _read_inputs(producer)]
    reused = [use for use in uses if _is_reused(*use)]
    if len(reused) == len(uses) and not any(_varies_innermost(*use) for use in uses):
        limit = _HOISTED
    elif read and any(_varies_innermost(*use) for use in reused):
        limit = _REPEATED if len(read) == 1 else -1
    elif 2 * sum(map(_bytes, read)) <= 3 * _bytes(result):
        limit = _DUPLICATED_ON_GPUS if for_gpu and _bytes(result) > _CACHED_BYTES else _DUPLICATED
    else:
        limit = -1
    return uses if _cost(producer) <= limit else []


def _varies_innermost(op: linalg.StructuredOp, number: int) -> bool:
    last = AffineDim(len(op.iterators) - 1)
    return any(last in each.walk() for each in op.maps[number].results)


def _tidy(op: linalg.Generic) -> None:
    with before(op):
        generics.use_filler(op)
        results: Any = generics.drop_unused_operands(op)
    if results is not None:
        op.replace_with(results)


def _fuse_all(root: Operation, choose: Callable[[linalg.StructuredOp], list[Use]]) -> bool:
    """Last producers first, so that a chain or a diamond falls into its end one op at a time."""
    changed = False
    for producer in reversed(list(root.walk(linalg.StructuredOp))):
        if producer.is_erased or not _is_producer(producer):
            continue
        for _ in range(len(choose(producer))):
            if uses := choose(producer):
                _tidy(fuse(*uses[0]))
                changed = True
        if producer.is_unused:
            producer.erase()
    return changed


def _fuse_siblings(root: Operation) -> None:
    """Let the first of several elementwise users compute a producer, and store it for the rest."""
    for producer in reversed(list(root.walk(linalg.StructuredOp))):
        if producer.is_erased or not _is_producer(producer):
            continue
        result = producer.results[0]
        if uses := _free_uses(producer):
            _tidy(fuse(*uses[0]))
        elif all(each.block is producer.block for each in result.users):
            for user, number in _fusible_uses(producer):
                is_first = not any(each.is_before(user) for each in result.users)
                is_alone = user.operands.count(result) == 1
                if (
                    is_first
                    and is_alone
                    and generics.is_parallel(user)
                    and user.maps[number].is_identity
                ):
                    made = fuse(user, number, kept=[0])
                    result.replace_all_uses_with(made.results[0])
                    _tidy(made)
                    break
        if producer.is_unused:
            producer.erase()


def _fuse_into_gathers(root: Operation) -> None:
    """Let gathers compute the few elements that they take, if nothing else needs those stored."""

    def is_sparse(load: Operation, producer: linalg.StructuredOp) -> bool:
        user = load.enclosing(linalg.StructuredOp)
        if not isinstance(load, tensor.Extract) or not user or user.block is not producer.block:
            return False
        return 2 * _count(user.loop_sizes) <= _count(producer.loop_sizes)

    for producer in reversed(list(root.walk(linalg.StructuredOp))):
        if not _is_producer(producer) or not producer.maps[-1].is_identity:
            continue
        users = producer.results[0].users
        loads: list[Any] = [each for each in users if is_sparse(each, producer)]
        if loads and not _is_epilogue(producer):
            if len(users) == len(loads) + len(list(_fusible_uses(producer))):
                for load in loads:
                    with before(load):
                        load.replace_with(generics.compute_element(producer, load.indices))
                if producer.is_unused:
                    producer.erase()


def _move_reshapes(root: Operation) -> bool:
    """Take a reshape out from between two ops that could then fuse."""
    changed = False
    for reshape in root.walk():
        if not isinstance(reshape, tensor.CollapseShape | tensor.ExpandShape):
            continue
        producer: Any = reshape.source.op
        if not _is_producer(producer) or not reshape.source.has_one_use or _is_epilogue(producer):
            continue
        users = [each for each in reshape.users if isinstance(each, linalg.StructuredOp)]
        if not users or len(users) < len(reshape.users) or producer.block is not reshape.block:
            continue
        if isinstance(reshape, tensor.ExpandShape):
            if reshapes.can_expand(producer, len(producer.ins)) and not any(
                map(_is_contraction, users)
            ):
                reshapes.expand_producer(reshape)
                changed = True
        elif reshape.has_one_use and reshape in users[0].ins:
            user, number = users[0], users[0].operands.index(reshape)
            is_busy = _is_contraction(user) or _is_epilogue(user) or _is_reused(user, number)
            if not is_busy and reshapes.can_expand(user, number):
                reshapes.expand_consumer(user, number)
                changed = True
    return changed


def _transpose_results(root: Operation) -> None:
    """Let a contraction write its result in the order in which the one user reads it."""
    for user in root.walk(linalg.Generic):
        for number in _read_inputs(user) if generics.is_parallel(user) else ():
            value, order = user.ins[number], user.maps[number]
            source = value.op
            if not isinstance(source, linalg.StructuredOp) or not _is_contraction(source):
                continue
            if order.is_permutation and not order.is_identity and user.maps[-1].is_identity:
                if value.has_one_use and (transposed := _transposed(source, order)) is not None:
                    maps = list(user.maps)
                    maps[number] = user.maps[-1]
                    user.set_operand(number, transposed)
                    user.indexing_maps = maps
                    source.erase()


def _transposed(op: linalg.StructuredOp, order: AffineMap) -> Value | None:
    """Build `op` with dimension `n` of its result at `order[n]`, and its loops in that order."""
    (ins, (out, *others)), places = generics.operands_of(op), order.positions or ()
    fill, written = out.value.op, out.map.positions
    if others or written is None or not isinstance(fill, linalg.Fill) or any(op.walk(linalg.Index)):
        return None
    dims = list(map(places.index, range(len(places))))
    loops = [written[dim] for dim in dims]
    # A batch dimension makes a poor innermost one.
    if all(AffineDim(loops[-1]) in each.map.results for each in ins):
        return None
    loops += [loop for loop in range(len(op.iterators)) if loop not in loops]
    renumbered = AffineMap.projection(len(loops), list(map(loops.index, range(len(loops)))))
    with before(op):
        start = shapes.empty(
            [shapes.size_of(out.value, dim) for dim in dims], element_of(out.value)
        )
        start = linalg.Fill(fill.inputs, [start]).results[0]
        ins = [each._replace(map=each.map.compose(renumbered)) for each in ins]
        out = out._replace(value=start, map=AffineMap.projection(len(loops), range(len(dims))))
        return generics.remake(op, ins, [out], [op.iterators[loop] for loop in loops]).results[0]


@pattern
def _detach_outputs(op: linalg.Generic) -> Rewritten:
    """Writing over a producer's result would keep the two apart. Other destinations stay."""
    if not any(each.op and _is_producer(each.op) for each in op.outs):
        return None
    return generics.write_to_empty(op) or generics.read_outputs_as_inputs(op)


class FuseTensors(Pass, name="linalg-fuse-tensors"):
    """Fuse fills, broadcasts, transposes, reshapes and elementwise ops into their consumers."""

    for_gpu: bool = option(default=False, help="recompute more, to store less")

    def run(self, root: Operation) -> None:
        if not any(op.is_on_tensors for op in root.walk(linalg.StructuredOp)):
            return
        for op in root.walk(linalg.StructuredOp):
            if op.is_on_tensors and not isinstance(op, linalg.Fill):
                with before(op):
                    if (results := unit_dims.drop_unit_loops(op)) is not None:
                        op.replace_with(results)
        self._simplify(root)
        _fuse_all(root, _free_uses)
        while _move_reshapes(root):
            self._simplify(root)
            _fuse_all(root, _free_uses)
        CSE().run(root)
        _fuse_into_gathers(root)
        _fuse_all(root, partial(_cheap_uses, self.for_gpu))
        _fuse_siblings(root)
        _transpose_results(root)
        self._simplify(root)

    @staticmethod
    def _simplify(root: Operation) -> None:
        patterns = [
            _detach_outputs,
            generics.use_filler,
            generics.use_constant,
            generics.drop_unused_operands,
            generics.drop_unused_accumulation,
            *unit_dims.SIZE_FORMS,
        ]
        rewrite(root, [*canonical_patterns(), *patterns])
        CSE().run(root)
