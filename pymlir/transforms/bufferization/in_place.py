"""Which writes may reuse their operand's buffer. Each other one gets a copy of the tensor.

One walk in program order keeps tensors that may share memory in one `_Storage`, along with all
their reads. A write is in place unless one of those reads is still to come. A storage is written
only at the loop depth where it arose, so "to come" never means a later iteration.
"""

from __future__ import annotations

from bisect import insort
from collections import defaultdict
from collections.abc import Sequence
from heapq import merge
from operator import itemgetter
from typing import Any, NamedTuple

from pymlir.analysis.arguments import TENSOR
from pymlir.dialects import bufferization, scf, tensor
from pymlir.dialects._structured import Branching
from pymlir.dialects._views import as_value
from pymlir.dialects.linalg.base import is_tensor
from pymlir.dialects.tensor.base import type_of
from pymlir.dialects.tensor.slices import InsertingOp
from pymlir.ir import Block, MLIRError, Operation, Region, TensorType, Value, before
from pymlir.ir.dominance import reverse_post_order
from pymlir.ods import LoopOp, RegionBranchOp, RegionEdge, SelectLike
from pymlir.ods.interfaces import Bufferizable, TensorUse
from pymlir.transforms.bufferization.boundaries import Boundaries
from pymlir.transforms.bufferization.models import model_of


class _Read(NamedTuple):
    position: int
    user: Operation
    number: int
    value: Value


class _Storage:
    """A class of tensors that may share memory, as a node of a union-find forest."""

    def __init__(self, scope: object, is_writable: bool, is_local: bool) -> None:
        self.parent = self
        self.scope = scope
        """The loop, function or block in which it arose."""
        self.is_writable = is_writable
        self.is_local = is_local
        """Whether the function allocated it, and may hand it to its caller."""
        self.is_written = False
        self.reads: list[_Read] = []

    def find(self) -> _Storage:
        while self.parent is not self:
            self.parent, self = self.parent.parent, self.parent  # noqa: PLW0642
        return self

    def absorb(self, other: _Storage) -> None:
        if other is not self:
            other.parent = self
            self.is_writable &= other.is_writable and other.scope is self.scope
            self.is_local &= other.is_local
            self.is_written |= other.is_written
            self.reads = list(merge(self.reads, other.reads, key=itemgetter(0)))

    def freeze(self) -> None:
        """For memory that something out of sight may go on using."""
        self.is_writable = self.is_local = False


class _Place(NamedTuple):
    """Where a tensor lies."""

    storage: _Storage
    whole: Value
    """The first tensor with exactly this buffer."""
    slices: frozenset[tensor.ExtractSlice] = frozenset()
    """Those within which it lies."""


def blocks_in_order(region: Region) -> list[Block]:
    """Each after those that dominate it."""
    return list(dict.fromkeys([*reverse_post_order(region), *region.blocks]))


def edges_from(owner: Any, source: Operation) -> Sequence[RegionEdge]:
    edges: Sequence[RegionEdge] = owner.region_edges(source, [None] * len(source.operands))
    return edges


def exits_of(op: Operation) -> list[Operation]:
    """The terminators that leave its regions."""
    ends = [block.last_op for region in op.regions for block in region.blocks]
    return [end for end in ends if end is not None and not end.successors]


def is_choice(op: Operation) -> bool:
    """Whether its result is, as a whole, one of its tensor operands."""
    return isinstance(op, SelectLike) and is_tensor(op.results[0]) and not is_tensor(op.operands[0])


class InPlace:
    """Analyses one function, or other isolated op, and inserts the copies that it needs."""

    def __init__(self, root: Operation, boundaries: Boundaries, always_copy: bool = False) -> None:
        self.boundaries, self.always_copy = boundaries, always_copy
        self.places: dict[Value, _Place] = {}
        self.fixed: set[Value] = set()
        """The loop-carried tensors that stay in the buffer in which they start."""
        self._starts: dict[Operation, int] = {}
        self._ends: dict[Operation | Region, int] = {}
        self._other_branches: list[range] = []
        self._scope: object = root
        self._number(root)
        for value in filter(is_tensor, root.regions[0].arguments):
            self._define(value, _Storage(root, boundaries.is_writable(value), False))
        self._visit_regions(root)
        if boundaries.converts(root):
            self._hand_over(root)

    def _number(self, op: Operation) -> None:
        self._starts[op] = len(self._starts)
        for region in op.regions:
            for block in blocks_in_order(region):
                for inner in block:
                    self._number(inner)
            self._ends[region] = self._ends[op] = len(self._starts)

    def _model(self, op: Operation) -> Bufferizable | None:
        return self.boundaries.call_model(op) or model_of(op)

    def _storage(self, value: Value) -> _Storage:
        if value not in self.places:  # From a graph region, or from outside the root.
            self._define(value, _Storage(None, False, False))
        return self.places[value].storage.find()

    def _place(self, value: Value) -> _Place:
        storage = self._storage(value)
        return self.places[value]._replace(storage=storage)

    def _define(self, value: Value, where: _Place | _Storage | None = None) -> None:
        """By default in new memory."""
        if not isinstance(where, _Place):
            where = _Place(where or _Storage(self._scope, True, True), value)
        self.places[value] = where
        for user, number in value.uses():
            # What a callee reads may not be known yet.
            model = model_of(user)
            if user in self._starts and (model is None or model.tensor_use(number).reads):
                read = _Read(self._starts[user], user, number, value)
                insort(where.storage.find().reads, read, key=itemgetter(0))

    def _join(self, values: Sequence[Value], result: Value) -> _Place:
        places = [self._place(each) for each in values]
        for each in places[1:]:
            places[0].storage.find().absorb(each.storage.find())
        wholes = {each.whole for each in places}
        slices = frozenset.intersection(*[each.slices for each in places])
        return _Place(places[0].storage, wholes.pop() if len(wholes) == 1 else result, slices)

    # Writes.

    def _is_restored(self, read: _Read, written: _Place) -> bool:
        """Whether the read is of a tensor into which a slice is put, over all that is written."""
        if not isinstance(read.user, InsertingOp) or read.number != 1:
            return False
        return any(self._is_slice_of(each, read.user) for each in written.slices)

    def _is_slice_of(self, part: Value, insertion: InsertingOp) -> bool:
        return (
            isinstance(part, tensor.ExtractSlice)
            and insertion.dest in self.places
            and self.places[part.source].whole is self.places[insertion.dest].whole
            and part.same_slice_as(insertion)
        )

    def _can_write(self, op: Operation, number: int, model: Bufferizable | None) -> bool:
        written, here = self._place(op.operands[number]), self._starts[op]
        storage = written.storage
        if self.always_copy or not storage.is_writable or storage.scope is not self._scope:
            return False
        for read in reversed(storage.reads):
            if read.position < here:
                break
            if read.user.operands[read.number] is not read.value:
                continue
            if read.user is op:
                is_same = self.places[read.value].whole is written.whole
                if read.number != number and not (
                    is_same and model and model.is_elementwise(read.number, number)
                ):
                    return False
            elif not any(read.position in each for each in self._other_branches):
                if not self._is_restored(read, written):
                    return False
        return True

    def _replace(self, op: Operation, number: int, keeps_elements: bool = True) -> None:
        """Give the op a tensor in new memory."""
        old = op.operands[number]
        with before(op.parent_op if isinstance(op, tensor.ParallelInsertSlice) else op):  # type: ignore[arg-type]
            new = _copy(old, keeps_elements)
        op.set_operand(number, new)
        self.places[new] = _Place(_Storage(self._scope, True, True), new)

    def _claim(self, op: Operation, uses: dict[int, TensorUse], model: Bufferizable | None) -> None:
        """See to it that the op may write those of these operands that it wants to."""
        claimed = set()
        for number, use in uses.items():
            if use.writes:
                is_taken = self._storage(op.operands[number]) in claimed
                if is_taken or not self._can_write(op, number, model):
                    self._replace(op, number, use.reads)
                storage = self._storage(op.operands[number])
                storage.is_written = True
                claimed.add(storage)

    # Ops.

    def _visit_regions(self, op: Operation) -> None:
        for region in op.regions:
            self._visit_region(region)

    def _visit_region(self, region: Region) -> None:
        outer = self._scope
        for block in blocks_in_order(region):
            self._scope = block if len(region.blocks) > 1 else outer
            for op in block.ops:
                self._visit(op)
        self._scope = outer

    def _visit(self, op: Operation) -> None:
        numbers = [number for number, each in enumerate(op.operands) if is_tensor(each)]
        results = list(filter(is_tensor, op.results))
        if isinstance(op, RegionBranchOp):
            return self._visit_control_flow(op)
        if isinstance(op, scf.Forall):
            return self._visit_forall(op)
        if op.is_terminator and not op.regions:
            for number in numbers if op.successors else ():
                self._storage(op.operands[number]).freeze()
        elif is_choice(op):
            self._define(results[0], self._join(op.choices(), results[0]))  # type: ignore[attr-defined]
        elif isinstance(op, bufferization.ToTensor):
            maker = op.operands[0].op  # A lowering may work on a buffer of its own.
            is_new = maker is not None and TENSOR in maker.attributes and maker.block is op.block
            self._define(op, _Storage(self._scope, op.writable, op.writable and is_new))
        elif numbers or results:
            if (model := self._model(op)) is not None:
                self._visit_model(op, model, numbers)
            else:
                self._visit_unknown([op.operands[number] for number in numbers], results)
        if op.regions and not self.boundaries.is_root(op):
            outer = self._scope
            self._scope = outer if isinstance(op, scf.InParallel) else op
            self._visit_regions(op)
            self._scope = outer

    def _visit_unknown(self, operands: list[Value], results: list[Value]) -> None:
        storage = _Storage(self._scope, False, False)
        for each in operands if results else ():
            storage.absorb(self._storage(each))
        for each in results:
            self._define(each, storage)

    def _visit_model(self, op: Operation, model: Bufferizable, numbers: list[int]) -> None:
        uses = {number: model.tensor_use(number) for number in numbers}
        if isinstance(op, InsertingOp):
            if self._is_slice_of(self._place(op.source).whole, op):
                uses[1] = uses[1]._replace(writes=False)
            elif self._storage(op.source) is self._storage(op.dest):
                self._replace(op, 0)
        self._claim(op, uses, model)
        if isinstance(op, bufferization.ToBuffer):
            self._storage(op.tensor).freeze()
        homes = {use.result: (op.operands[number], use) for number, use in uses.items()}
        for result in filter(is_tensor, op.results):
            if result.number not in homes:
                self._define(result)
                continue
            operand, use = homes[result.number]
            place = self._place(operand)
            if isinstance(op, tensor.ExtractSlice):
                place = place._replace(slices=place.slices | {op})
            self._define(result, place._replace(whole=result) if use.is_view else place)

    def _visit_forall(self, op: scf.Forall) -> None:
        first = len(op.operands) - len(op.shared)
        self._claim(op, dict.fromkeys(range(first, len(op.operands)), TensorUse(writes=True)), None)
        outer, self._scope = self._scope, op
        for each in op.shared_arguments:
            is_filled = any(isinstance(user, tensor.ParallelInsertSlice) for user in each.users)
            self._define(each, _Storage(op, is_filled, False))
        self._visit_regions(op)
        self._scope = outer
        for result, init in zip(op.results, op.shared, strict=True):
            self._define(result, self._place(init))

    def _visit_control_flow(self, op: Any) -> None:
        is_loop, is_branching = isinstance(op, LoopOp), isinstance(op, Branching)
        outer = self._scope
        inits: dict[Value, int] = {}
        arriving: dict[Value, list[Value]] = defaultdict(list)
        for target, passed, receivers in edges_from(op, op):
            for number, each in enumerate(receivers, len(op.operands) - len(passed)):
                if is_tensor(each) and not is_loop:
                    arriving[each].append(op.operands[number])
                elif is_tensor(each) and target is not None:
                    inits[each] = number
        self._claim(op, dict.fromkeys(inits.values(), TensorUse(writes=True)), None)
        self._scope = outer if is_branching else op
        for each in inits:
            self._define(each)
        self.fixed.update(inits)
        for region in op.regions:
            for each in region.arguments:
                if each in arriving:
                    self._define(each, self._join(arriving[each], each))
            later = range(self._ends[region], self._ends[op] if is_branching else 0)
            self._other_branches.append(later)
            self._visit_region(region)
            self._other_branches.pop()
            for end in [each for each in exits_of(op) if each.parent_region is region]:
                for edge in edges_from(op, end):
                    if any(each in inits for each in edge.receivers):
                        self._carry(end, edge, list(inits))
                for _, passed, receivers in edges_from(op, end):
                    for value, each in zip(passed, receivers, strict=True):
                        if is_tensor(each) and each not in inits:
                            arriving[each].append(value)
        self._scope = outer
        for result in filter(is_tensor, op.results):
            self._leave(op, result, arriving[result], inits)

    def _leave(
        self, op: Operation, result: Value, arriving: list[Value], inits: dict[Value, int]
    ) -> None:
        if not arriving:  # No path gets here.
            return self._define(result)
        place = self._join(arriving, result)
        if place.whole in self.fixed and place.whole in inits:
            return self._define(result, self._place(op.operands[inits[place.whole]]))
        storage = place.storage.find()
        for carried, number in inits.items():
            # The result may be the buffer that the loop started with.
            if carried not in self.fixed or self._storage(carried) is storage:
                start = self._storage(op.operands[number])
                storage.scope = self._scope if storage.scope is op else storage.scope
                storage.absorb(start)
        self._define(result, _Place(storage, result) if inits else place)

    def _carry(self, end: Operation, edge: RegionEdge, carried: list[Value]) -> None:
        """Leave what the next iteration gets in buffers that nothing else uses.

        Where the size cannot change, that is the buffer of this iteration.
        """
        assert end.block is not None
        slots = list(enumerate(edge.receivers, len(end.operands) - len(edge.passed)))
        slots = [(number, each) for number, each in slots if is_tensor(each)]
        moving = [(n, each) for n, each in slots if self._place(end.operands[n]).whole is not each]
        homes = {self._place(each).whole: each for each in filter(is_tensor, end.block.arguments)}
        taken = set(map(self._storage, carried))
        for number, each in moving:
            storage = self._storage(end.operands[number])
            stays = each in homes and getattr(each.type, "is_static", False)
            is_free = storage.is_writable and storage.scope is self._scope
            if storage in taken or not (stays or is_free):
                self._replace(end, number)
            if not stays:
                self.fixed.discard(each)
                taken.add(self._storage(end.operands[number]))
        for number, each in moving:
            if each in self.fixed:
                with before(end):
                    (new,) = bufferization.MaterializeInDestination(
                        end.operands[number], homes[each]
                    ).results
                end.set_operand(number, new)
                self.places[new] = self._place(homes[each])

    def _hand_over(self, function: Operation) -> None:
        """Make each result an argument's buffer, or new memory that is the caller's alone."""
        arguments, exits = function.regions[0].arguments, exits_of(function)
        may_alias = len(exits) == 1 and not self.boundaries.is_sealed(function)
        returned: dict[int, int] = {}
        for end in exits:
            given = set()
            for number, value in enumerate(end.operands):
                if not is_tensor(value):
                    continue
                place = self._place(value)
                if may_alias and place.whole in arguments and place.whole.number not in returned:
                    returned[place.whole.number] = number
                elif not place.storage.is_local or place.storage in given:
                    self._replace(end, number)
                given.add(place.storage)
        written = {
            n
            for n, each in enumerate(arguments)
            if is_tensor(each) and self._storage(each).is_written
        }
        self.boundaries.record(function, written, returned)


def _copy(value: Value, keeps_elements: bool) -> Value:
    if isinstance(value, tensor.Cast) and not isinstance(value.type, TensorType):
        return tensor.Cast(_copy(value.source, keeps_elements), type=value.type)
    if not isinstance(value.type, TensorType):
        raise MLIRError(f"cannot copy '{value.type}', whose rank is unknown", value.site)
    if keeps_elements and not isinstance(value, tensor.Empty):
        return bufferization.AllocTensor(copy=value, type=value.type)
    sizes = [
        tensor.Dim(value, as_value(n)) for n, size in enumerate(value.type.shape) if size is None
    ]
    return bufferization.AllocTensor(sizes, type=type_of(value))
