"""Rewriting the code of one work-item as that of a gang, with a SIMD lane for each work-item."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from pymlir.codegen.cpu.addresses import is_lane_addressable, linearize
from pymlir.codegen.cpu.building import (
    DIVISIONS,
    is_harmless,
    is_scalar,
    lanes_off,
    remove_dead_ops,
)
from pymlir.codegen.cpu.costs import require_profit
from pymlir.codegen.cpu.group import Group
from pymlir.codegen.cpu.guesses import Guesses
from pymlir.codegen.cpu.interleaving import MOST_STRIDE, Interleaving
from pymlir.codegen.cpu.lanes import LaneAnalysis
from pymlir.codegen.cpu.rows import STEPS_AHEAD, RowWalks, find_row_walks, read_ahead
from pymlir.codegen.cpu.serial_runs import NotVectorizable, fence_serial_runs, has_barrier
from pymlir.codegen.cpu.short_vectors import part_of
from pymlir.dialects import arith, cf, llvm, math, memref, scf, vector
from pymlir.ir import (
    Block,
    DenseElementsAttr,
    InsertionPoint,
    Operation,
    Region,
    Type,
    Value,
    VectorType,
    after,
    at_end,
    at_start,
    bit_width,
    constant_int,
    f32,
    i1,
    i64,
    index,
    insert,
)
from pymlir.ir.builder import current_point
from pymlir.ods import IntegerFunction
from pymlir.transforms import indices as ix
from pymlir.transforms.arith.approximations import APPROXIMATIONS
from pymlir.transforms.scf.annotations import keep_rolled

Values = Sequence[Value]
Mask = Value | None
"""The lanes that run; None for all. Code is only reached with at least one."""

_MAX_NESTING = 24
_MAX_VERSIONS = 2
_SCALAR_ONLY = ("math.fpowi", "math.ipowi")


def vectorize(
    group: Group, private: Sequence[Operation], has_cheap_masks: bool
) -> Sequence[Operation]:
    """Turn the item into a gang, and give the private buffers that replace the given ones.

    After `NotVectorizable`, the group is unusable.
    """
    if len(group.body.blocks) > 1:
        raise NotVectorizable
    buffers = linearize(group, private)
    group.hoist_invariants()
    scalar = group.body.entry
    lanes = fence_serial_runs(group)
    require_profit(group, lanes, guesses := Guesses(lanes))
    vectorizer = _Vectorizer(lanes, guesses, group, has_cheap_masks)
    with at_end(group.body.add_block()):
        vectorizer.seed(group.thread_id[0])
        scf.Yield(vectorizer.block(scalar, None))
    scalar.erase()
    remove_dead_ops(group.item)
    # Unrolling a loop of known length can put private buffers in registers.
    loops = [op for op in group.item.walk(scf.For) if constant_int(op.upper_bound) is None]
    keep_rolled([*loops, *[op for op in group.item.ancestors() if isinstance(op, scf.For)]])
    return buffers


def _from_index(number: Value, type: Type) -> Value:
    return number if type is index else arith.IndexCast(number, type=type)


def _narrows(op: Operation) -> bool:
    is_cast = isinstance(op, arith.TruncI | arith.IndexCast | arith.IndexCastUI)
    return is_cast and bit_width(op.result_types[0]) < bit_width(op.operands[0].type)


class _Vectorizer:
    """Builds a vector for each value that is not uniform, and a scalar for each with a stride.

    The scalar is the first lane's. Of a strided value it serves only to address memory.
    """

    def __init__(
        self, lanes: LaneAnalysis, guesses: Guesses, group: Group, has_cheap_masks: bool
    ) -> None:
        self.lanes, self.group, self.width = lanes, group, group.lanes
        self._has_cheap_masks = has_cheap_masks
        self._guesses = guesses
        self._parts: list[memref.Store] = []
        self._ahead: dict[Operation, tuple[Value, Values]] = {}
        self._scalars: dict[Value, Value] = {}
        self._vectors: dict[Value, Value] = {}
        self._splats: dict[Value, Value] = {}
        self._depth = self._versions = 0

    # Values.

    def seed(self, first: Value) -> None:
        self._vectors[first] = self._ramp(first, 1)

    def _ramp(self, first: Value, stride: int) -> Value:
        steps = [stride * lane for lane in range(self.width)]
        return self._splat(first) + arith.Constant(
            DenseElementsAttr.of(self._wide(first.type), steps)
        )

    def _wide(self, type: Type) -> VectorType:
        return VectorType([self.width], type)

    def _filled(self, number: int, type: Type) -> Value:
        return arith.Constant(number, self._wide(type))

    def _splat(self, scalar: Value) -> Value:
        if scalar not in self._splats:
            assert scalar.block is not None
            with at_start(scalar.block) if scalar.op is None else after(scalar.op):
                self._splats[scalar] = vector.Broadcast(scalar, type=self._wide(scalar.type))
        return self._splats[scalar]

    def scalar(self, value: Value) -> Value:
        return self._scalars.get(value, value)

    def vector(self, value: Value) -> Value:
        uniform = self.lanes.is_uniform(value)
        return self._splat(self.scalar(value)) if uniform else self._vectors[value]

    def _like(self, targets: Values, sources: Values) -> list[Value]:
        """Each source, as a scalar if its target is uniform and else as a vector."""
        return [
            self.scalar(source) if self.lanes.is_uniform(target) else self.vector(source)
            for target, source in zip(targets, sources, strict=True)
        ]

    def _bind(self, olds: Values, news: Values) -> None:
        for old, new in zip(olds, news, strict=True):
            (self._scalars if self.lanes.is_uniform(old) else self._vectors)[old] = new

    def _both(self, mask: Mask, condition: Value) -> Value:
        # Not `and`: the condition may be poison in a lane that is off.
        return condition if mask is None else arith.Select(mask, condition, self._filled(0, i1))

    # Control flow.

    def block(self, block: Block, mask: Mask) -> Values:
        """Emit all but the terminator, and give that one's old operands."""
        self._depth += 1
        if self._depth > _MAX_NESTING:
            raise NotVectorizable
        point = current_point.get()
        assert point is not None
        for op in block.ops[:-1]:
            with InsertionPoint(point.block, point.anchor, op.site):
                self._op(op, mask)
        self._depth -= 1
        return block.terminator.operands

    def _region(self, region: Region, targets: Values, mask: Mask, *arguments: Value) -> Values:
        if not region.blocks:
            return ()
        self._bind(region.arguments[len(region.arguments) - len(arguments) :], arguments)
        return self._like(targets, self.block(region.entry, mask))

    def _under(
        self, region: Region, outer: Mask, mask: Value, body: Callable[[Mask], Values]
    ) -> Values:
        """Emit `body` for the lanes of `mask`, with a faster version for when that is all."""
        assert region.parent_op is not None
        if (
            outer is not None
            or self._versions >= _MAX_VERSIONS
            or not self._suffers_from_masks(region)
            or has_barrier(region.parent_op)
        ):
            return body(mask)
        self._versions += 1
        results = scf.if_(vector.Reduction("and", mask), lambda: body(None), lambda: body(mask))
        self._versions -= 1
        return results

    def _suffers_from_masks(self, region: Region) -> bool:
        """Even where masks are cheap, they slow stores down. That is lost in a loop of loads."""
        loops = {op for op in region.walk() if isinstance(op, scf.For | scf.While)}
        if self._has_cheap_masks and loops:
            return any(isinstance(op, memref.Store) for loop in loops for op in loop.walk())
        return any(isinstance(op, memref.Load | memref.Store) for op in region.walk())

    def _if(self, op: scf.If, mask: Mask) -> Values:
        branches = [partial(self._region, region, op.results) for region in op.regions]
        if not self.lanes.diverges(op):
            then, otherwise = (partial(branch, mask) for branch in branches)
            return scf.if_(self.scalar(op.condition), then, otherwise)
        taken = self.vector(op.condition)
        conditions = taken, arith.XOrI(taken, self._filled(1, i1))
        outcomes = []
        for region, branch, condition in zip(op.regions, branches, conditions, strict=True):
            active = self._both(mask, condition)
            if all(is_harmless(each) for block in region.blocks for each in block.ops[:-1]):
                outcomes.append(branch(active))
            else:
                run = partial(self._under, region, mask, active, branch)
                outcomes.append(
                    scf.if_(vector.Reduction("or", active), run, partial(self._zeros, op))
                )
        return [arith.Select(taken, *pair) for pair in zip(*outcomes, strict=True)]

    def _zeros(self, op: Operation) -> Values:
        return [self._filled(0, type) for type in op.result_types]

    def _for(self, op: scf.For, mask: Mask) -> Values:
        inits = self._like(op.carried, op.operands[3:])
        if self.lanes.diverges(op):
            return self._divergent_for(op, mask, inits)
        lower, upper, step = map(self.scalar, op.operands[:3])
        walks = find_row_walks(op, self.lanes, self.group)
        if walks.loads:
            return self._for_reading_ahead(op, walks, mask, inits)
        loop = scf.For(lower, upper, step, inits, attributes=op.attributes)
        with at_end(loop.body.add_block([lower.type, *loop.result_types])):
            scf.Yield(self._region(op.body, op.carried, mask, *loop.body.arguments))
        return loop.results

    def _for_reading_ahead(self, op: scf.For, walks: RowWalks, mask: Mask, inits: Values) -> Values:
        lower, upper = map(self.scalar, op.operands[:2])
        type = lower.type

        def subscripts(loads: Sequence[memref.Load], counter: Value) -> dict[memref.Load, Value]:
            self._scalars[op.induction_variable] = counter
            for each in walks.subscript_ops if loads else ():
                self._op(each, mask)
            return {load: self._subscripts(load.indices[0], mask) for load in loads}

        def stretch(done: Value, *carried: Value) -> Values:
            first = arith.AddI(lower, _from_index(done, type))
            count = arith.MinSI(arith.SubI(total, done), ix.value(STEPS_AHEAD))
            doubtful = [each for each in walks.loads if not self.lanes.slope(each.indices[0], op)]
            reach = arith.SubI(count, ix.value(1))
            lasts = subscripts(doubtful, arith.AddI(first, _from_index(reach, type)))
            starts = subscripts(walks.loads, first)

            def loop(reads_ahead: bool) -> Values:
                tiles = {
                    load: read_ahead(self.group, self.scalar(load.memref), start, count, load.site)
                    for load, start in starts.items()
                    if reads_ahead
                }

                def step(number: Value, *carried: Value) -> Values:
                    position = [ix.value(ix.multiply(number, self.width))]
                    self._ahead |= {load: (tile, position) for load, tile in tiles.items()}
                    counter = arith.AddI(first, _from_index(number, type))
                    results = self._region(op.body, op.carried, mask, counter, *carried)
                    for load in tiles:
                        del self._ahead[load]
                    return results

                return scf.for_(0, count, 1, carried, step)

            if not doubtful:
                return loop(True)
            spans = [arith.SubI(lasts[each], starts[each]) for each in doubtful]
            whole = [arith.CmpI("eq", span, self._splat(reach)) for span in spans]
            none_wraps = vector.Reduction("and", ix.all_of(whole))
            return scf.if_(none_wraps, lambda: loop(True), lambda: loop(False))

        total = arith.SubI(ix.as_index(upper), ix.as_index(lower))
        return scf.for_(0, total, STEPS_AHEAD, inits, stretch)

    def _divergent_for(self, op: scf.For, mask: Mask, inits: Values) -> Values:
        lower, upper, step = op.operands[:3]
        strided = self.lanes.stride(op.induction_variable) is not None
        predicate = "ult" if "unsignedCmp" in op.attributes else "slt"

        def test(active: Value, first: Value, counter: Value, *carried: Value) -> Any:
            active = self._both(active, arith.CmpI(predicate, counter, self.vector(upper)))
            return vector.Reduction("or", active), [active, first, counter, *carried]

        def iterate(active: Value, first: Value, counter: Value, *carried: Value) -> Values:
            self._scalars[op.induction_variable] = first
            self._vectors[op.induction_variable] = counter
            results = self._under(
                op.body, mask, active, lambda on: self._region(op.body, op.carried, on, *carried)
            )
            kept = [arith.Select(active, *pair) for pair in zip(results, carried, strict=True)]
            first = arith.AddI(first, self.scalar(step)) if strided else first
            return [active, first, arith.AddI(counter, self.vector(step)), *kept]

        first = self.scalar(lower) if strided else ix.value(0)
        state = [mask or self._filled(1, i1), first, self.vector(lower), *inits]
        return scf.while_(state, test, iterate)[3:]

    def _while(self, op: scf.While, mask: Mask) -> Values:
        carried = op.before.arguments
        inits = self._like(carried, op.inits)
        test = partial(self._region, op.before, [op.condition_op.condition, *op.results])
        iterate = partial(self._region, op.after, carried)
        if not self.lanes.diverges(op):

            def uniform_test(*arguments: Value) -> tuple[Value, Values]:
                condition, *passed = test(mask, *arguments)
                return condition, passed

            return scf.while_(inits, uniform_test, partial(iterate, mask))

        def masked_test(active: Value, *state: Value) -> tuple[Value, Values]:
            arguments, left = state[: len(carried)], state[len(carried) :]
            condition, *passed = self._under(
                op.before, mask, active, lambda on: test(on, *arguments)
            )
            kept = [arith.Select(active, *pair) for pair in zip(passed, left, strict=True)]
            active = self._both(active, condition)
            return vector.Reduction("or", active), [active, *kept]

        def masked_iterate(active: Value, *passed: Value) -> Values:
            following = self._under(op.after, mask, active, lambda on: iterate(on, *passed))
            return [active, *following, *passed]

        state = [mask or self._filled(1, i1), *inits, *self._zeros(op)]
        return scf.while_(state, masked_test, masked_iterate)[1:]

    # Other ops.

    def _op(self, op: Operation, mask: Mask) -> None:
        if isinstance(op, scf.If):
            self._bind(op.results, self._if(op, mask))
        elif isinstance(op, scf.For):
            self._bind(op.results, self._for(op, mask))
        elif isinstance(op, scf.While):
            self._bind(op.results, self._while(op, mask))
        elif self.lanes.runs_once(op):
            insert(op.clone(self._scalars))
        elif isinstance(op, memref.Load) and is_lane_addressable(op.operands[0]):
            self._vectors[op] = self._load(op, mask)
        elif isinstance(op, memref.Store) and is_lane_addressable(op.operands[1]):
            self._store(op, mask)
        elif isinstance(op, cf.Assert):
            self._assert(op, mask)
        elif (
            op.dialect_name in ("arith", "math")
            and op.name not in _SCALAR_ONLY
            and all(map(is_scalar, [*op.operand_types, *op.result_types]))
        ):
            self._elementwise(op, mask)
        else:
            self._bind(op.results, self._lane_by_lane(op, mask))

    def _elementwise(self, op: Operation, mask: Mask) -> None:
        stride = self.lanes.stride(op.results[0])
        if stride is not None:
            self._scalars[op.results[0]] = self._first_lane(op, stride, mask)
        if stride and mask is None and _narrows(op):
            # Else the wide vector is built and packed, wherever a cold path has a use for it.
            self._vectors[op.results[0]] = self._ramp(self.scalar(op.results[0]), stride)
        elif stride != 0:
            operands = [self.vector(each) for each in op.operands]
            if mask is not None and isinstance(op, DIVISIONS):
                if (constant_int(op.operands[1]) or 0) <= 0:
                    operands[1] = arith.Select(mask, operands[1], self._filled(1, op.type))
            if op.name in APPROXIMATIONS and op.result_types[0] is f32:
                self._vectors[op.results[0]] = APPROXIMATIONS[op.name](*operands)
                return
            types = [self._wide(each) for each in op.result_types]
            wide = insert(op.create(operands, types, op.attributes, site=op.site))
            self._vectors.update(zip(op.results, wide.results, strict=True))

    def _first_lane(self, op: Operation, stride: int, mask: Mask) -> Value:
        """That lane may be off, and out of the range that the op's flags promise."""
        operands, (result,) = [self.scalar(each) for each in op.operands], op.results

        def build(*given: Value) -> Value:
            kept = {k: v for k, v in op.attributes.items() if k == "predicate"}
            return insert(op.create(given, [result.type], kept, site=op.site)).results[0]

        narrow, wide = operands[0].type, result.type
        if mask is None or not stride or bit_width(narrow) >= bit_width(wide):
            return build(*operands)
        half = 1 << bit_width(narrow) - 1
        if self.lanes.integers[op.operands[0]].is_within(-half, half):
            return build(*operands)
        # So widen the value of a lane that is on, which has not overflowed.
        distance = ix.value(ix.multiply(lanes_off(mask, math.CtTz), stride))
        moved = arith.AddI(operands[0], _from_index(distance, narrow))
        return arith.SubI(build(moved), _from_index(distance, wide))

    def _by_stride(
        self,
        subscript: Value,
        adjacent: Callable[[Value], Values],
        scattered: Callable[[], Values],
        mask: Mask,
        stride: int = 1,
    ) -> Values:
        """Emit the access that suits a subscript; both, if only the run can tell."""
        if self.lanes.stride(subscript) == stride:
            return adjacent(self.scalar(subscript))
        if stride != 1 or self.lanes.likely_stride(subscript) != 1:
            if self._guesses.stride(subscript) != stride:
                return scattered()
            first, is_right = self._test_guess(subscript, stride, mask)
            return scf.if_(is_right, lambda: adjacent(first), scattered)
        first, last = [self._in_lane(subscript, lane, {}) for lane in (0, self.width - 1)]
        is_adjacent = arith.CmpI("eq", arith.SubI(last, first), ix.value(self.width - 1))
        return scf.if_(is_adjacent, lambda: adjacent(first), scattered)

    def _test_guess(self, subscript: Value, stride: int, mask: Mask) -> tuple[Value, Value]:
        """The first lane's subscript, and whether those of the lanes that are on step from it."""
        found = llvm.Freeze(arith.IndexCast(self.vector(subscript), type=self._wide(i64)))
        first = vector.Extract.at(found, 0)
        expected = self._ramp(first, stride)
        is_wrong = vector.Reduction("or", self._both(mask, arith.CmpI("ne", found, expected)))
        return arith.IndexCast(first, type=index), arith.XOrI(is_wrong, ix.value(1, i1))

    def _in_lane(self, value: Value, lane: int, built: dict[Value, Value]) -> Value:
        """One lane's value, by scalar arithmetic that gives no poison where the lane is off."""
        if value not in built:
            op, stride = value.op, self.lanes.stride(value)
            if stride is not None:
                first, step = self.scalar(value), stride * lane
                built[value] = arith.AddI(first, ix.value(step, value.type)) if step else first
            elif isinstance(op, IntegerFunction) and is_harmless(op) and len(built) < _MAX_NESTING:
                given = [self._in_lane(each, lane, built) for each in op.operands]
                kept = {k: v for k, v in op.attributes.items() if k == "predicate"}
                built[value] = insert(op.create(given, [value.type], kept, site=op.site)).results[0]
            else:
                built[value] = vector.Extract.at(self.vector(value), lane)
        return built[value]

    def _subscripts(self, subscript: Value, mask: Mask) -> Value:
        """Lanes that are off get the subscript of one that is on, so a gather needs no mask."""
        subscripts = self.vector(subscript)
        if mask is None:
            return subscripts
        some = vector.Reduction("maxui", arith.Select(mask, subscripts, self._filled(0, index)))
        return arith.Select(mask, subscripts, self._splat(some))

    def _load(self, op: memref.Load, mask: Mask) -> Value:
        buffer, (subscript,) = self.scalar(op.memref), op.indices
        type, zeros = self._wide(op.type), self._filled(0, op.type)
        if op in self._ahead:
            return vector.Load(*self._ahead[op], type=type)

        def gather() -> Values:
            on = mask if self._has_cheap_masks else None
            subscripts = self._subscripts(subscript, None if on else mask)
            on = on or self._filled(1, i1)
            return [vector.Gather(buffer, [ix.value(0)], subscripts, on, zeros, type=type)]

        def load(first: Value) -> Values:
            return [layout.load(buffer, ix.value(ix.add(first, -part)), part, op.type, mask)]

        def broadcast(first: Value) -> Values:
            return [vector.Broadcast(memref.Load(buffer, [first]), type=type)]

        if self._guesses.stride(subscript) == 0:
            return self._by_stride(subscript, broadcast, gather, mask, 0)[0]
        part, layout = self._layout(op)
        return self._by_stride(subscript, load, gather, mask, layout.stride)[0]

    def _layout(self, op: memref.Load | memref.Store) -> tuple[int, Interleaving]:
        """Which of its lane's neighbouring elements an access is for, and how those may lie."""
        (part, count), stride = part_of(op), self._guesses.stride(op.indices[0])
        if count > 1 and stride == count:
            return part, Interleaving(self.width, count, count)
        has_gaps = isinstance(op, memref.Load) or self._has_cheap_masks
        is_small = has_gaps and stride is not None and 1 < stride <= MOST_STRIDE
        return 0, Interleaving(self.width, stride if stride and is_small else 1)

    def _store(self, op: memref.Store, mask: Mask) -> None:
        """The parts of a short vector are stored together, at the last."""
        (part, layout), buffer = self._layout(op), self.scalar(op.memref)
        self._parts[part:] = [op]
        if part < layout.parts - 1:
            return
        values = [self.vector(each.value) for each in self._parts]

        def scatter() -> Values:
            for each, value in zip(self._parts, values, strict=True):
                where = [ix.value(0)], self.vector(each.indices[0]), mask or self._filled(1, i1)
                vector.Scatter(buffer, *where, value, result_types=())
            return ()

        def store(first: Value) -> Values:
            layout.store(buffer, first, values, mask)
            return ()

        self._by_stride(self._parts[0].indices[0], store, scatter, mask, layout.stride)

    def _assert(self, op: cf.Assert, mask: Mask) -> None:
        def in_each_lane() -> None:
            fails = self._both(mask, arith.XOrI(self.vector(test), self._filled(1, i1)))
            cf.Assert(arith.XOrI(vector.Reduction("or", fails), ix.value(1, i1)), op.msg)

        test = op.condition
        if not (
            isinstance(test, arith.CmpI)
            and test.predicate == "ult"
            and self.lanes.stride(test.lhs)
            and self.lanes.is_uniform(test.rhs)
        ):
            return in_each_lane()
        ends = [self._in_lane(test.lhs, lane, {}) for lane in (0, self.width - 1)]
        with scf.when(arith.CmpI("uge", arith.MaxUI(*ends), self.scalar(test.rhs))):
            in_each_lane()

    def _lane_by_lane(self, op: Operation, mask: Mask) -> Values:
        inputs = [
            *op.operands,
            *[each for region in op.regions for each in region.captured_values()],
        ]

        def run(lane: Value, *results: Value) -> Values:
            mapping = {
                each: self.scalar(each)
                if self.lanes.is_uniform(each)
                else vector.Extract.at(self.vector(each), lane)
                for each in dict.fromkeys(inputs)
            }
            pairs = zip(insert(op.clone(mapping)).results, results, strict=True)
            return [vector.Insert.at(scalar, result, lane) for scalar, result in pairs]

        def run_if_on(lane: Value, *results: Value) -> Values:
            assert mask is not None
            return scf.if_(
                vector.Extract.at(mask, lane), lambda: run(lane, *results), lambda: results
            )

        return scf.for_(0, self.width, 1, self._zeros(op), run if mask is None else run_if_on)
