"""buffer-deallocation-pipeline: each buffer is freed once, just after its last use.

A block owns what it allocates and what its calls return. A memref that leaves a block takes along
a flag that says whether it owns its memory; for each allocation at most one flag is set.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

from pymlir.analysis.arguments import TENSOR
from pymlir.analysis.liveness import Liveness
from pymlir.analysis.memory import Aliases, Origins, is_memref, root_of, viewed
from pymlir.dialects import bufferization, cf, func, memref, scf
from pymlir.dialects.scf.canonical.passed_values import retyped
from pymlir.ir import (
    UNIT,
    Block,
    Operation,
    Region,
    Symbols,
    Type,
    Value,
    after,
    at_end,
    before,
    i1,
)
from pymlir.ods import BranchOp, FunctionOp, Op, RegionBranchOp
from pymlir.rewrite import Pass, option, rewrite, run_passes
from pymlir.transforms.bufferization import buffers
from pymlir.transforms.bufferization.buffers import Condition
from pymlir.transforms.bufferization.in_place import blocks_in_order, edges_from

__all__ = ["BufferDeallocationPipeline", "DeallocationSimplification", "OwnershipBasedDeallocation"]


class BufferDeallocationPipeline(Pass, name="buffer-deallocation-pipeline"):
    """Free each buffer after its last use. A function's results are new, and its caller's to free.

    Buffers that the program frees itself, or stores in memory, are left alone.
    """

    private_function_dynamic_ownership: bool = option(
        default=False, help="accepted for upstream's sake; private functions return copies too"
    )
    managed: bool = option(default=False, help="free only what one-shot-bufferize=managed marked")

    def run(self, root: Operation) -> None:
        _add_frees(root, self.managed)
        if not self.managed:
            run_passes(root, "convert-bufferization-to-memref", verify_each=False)


class OwnershipBasedDeallocation(
    BufferDeallocationPipeline, name="ownership-based-buffer-deallocation"
):
    """As buffer-deallocation-pipeline, but the ops of the bufferization dialect stay."""

    def run(self, root: Operation) -> None:
        _add_frees(root, self.managed)


class DeallocationSimplification(Pass, name="buffer-deallocation-simplification"):
    """Drop from each bufferization.dealloc the buffers that it is known not to free."""

    def run(self, root: Operation) -> None:
        rewrite(root, [bufferization.drop_what_is_never_freed])


def _add_frees(root: Operation, managed: bool) -> None:
    symbols = Symbols()
    for function in root.walk(FunctionOp):
        if not function.is_external:
            for op in function.walk():  # type: ignore[attr-defined]
                for region in op.regions:
                    if len(region.blocks) > 1:
                        _pass_live_memrefs(region)
            _Deallocation(function, symbols, managed).run()


def _pass_live_memrefs(region: Region) -> None:
    """Make each block take as arguments the memrefs of other blocks that must outlive its start."""
    assert region.parent_op is not None
    liveness, blocks = Liveness(region.parent_op), blocks_in_order(region)
    defined = [
        v for block in blocks for v in (*block.arguments, *[r for op in block for r in op.results])
    ]
    memrefs = list(filter(is_memref, defined))
    taken = {
        block: {
            each: block.add_argument(each.type)
            for each in memrefs
            if each in liveness.live_in(block)
        }
        for block in blocks[1:]
    }
    for block in blocks:
        end = block.terminator
        for number, target in enumerate(end.successors):
            if not isinstance(end, BranchOp):
                raise end.error("branches in a way that buffer deallocation cannot follow")
            end.set_successor_operands(number, [*end.successor_operands(number), *taken[target]])
        if renamed := taken.get(block):
            for op in [each for top in block for each in top.walk()]:
                op.operands = [renamed.get(each, each) for each in op.operands]


class _Origins(Aliases):
    """As `Aliases`, but a memref from elsewhere is its own origin, or else one of the op's."""

    def __init__(self, root: Operation, is_new: Any) -> None:
        self.is_new = is_new
        super().__init__(root)

    def unknown(self, value: Value) -> Origins:
        return frozenset([value] if is_memref(value) else ())

    argument = unknown

    def transfer(self, op: Operation, operands: Sequence[Origins]) -> Sequence[Origins] | None:
        if not any(map(is_memref, op.results)):
            return None
        given = frozenset[Hashable]().union(*operands)
        return [
            frozenset([each])
            if self.is_new(each)
            else self[source]
            if (source := viewed(each))
            else given
            for each in op.results
        ]


class _Owned(NamedTuple):
    buffer: Value
    condition: Condition
    origins: Origins
    """The allocations that it may own."""


def _escapes(op: Operation) -> list[Value]:
    """The memrefs whose end the program sees to itself."""
    if isinstance(op, memref.Store):
        return [op.value]
    if isinstance(op, bufferization.Dealloc):
        return list(op.memrefs)
    effects = op.effects() if isinstance(op, Op) else None
    return [value for kind, value in effects or () if kind == "free" and value is not None]


def _may_use_later(op: Operation) -> bool:
    """Whether the op's memory may be in use after it: through an address, or asynchronously."""
    return isinstance(op, memref.ExtractAlignedPointerAsIndex) or op.dialect_name in (
        "air", "async", "builtin", "gpu",
    )  # fmt: skip


class _Deallocation:
    def __init__(self, function: Any, symbols: Symbols, managed: bool) -> None:
        self.function, self.symbols, self.managed = function, symbols, managed
        self.origins = _Origins(function, self._is_new)
        ops = list(function.walk())
        new = frozenset(each for op in ops for each in op.results if self._is_new(each))
        given = [each for op in ops if any(map(is_memref, op.operands)) for each in _escapes(op)]
        self.allocations = new.difference(*map(self.origins.__getitem__, given))
        # Later passes take a marked buffer to be one thread's, and to end with the call.
        is_concurrent = any(op.dialect_name == "async" for op in ops)
        self.unmarked = new if is_concurrent else new - self.allocations
        self.flags: dict[Value, Value] = {}

    def run(self) -> None:
        self._visit_regions(self.function)
        for each in self.unmarked:
            if isinstance(each, memref.Alloc):
                each.set_attribute(TENSOR, None)

    def _is_new(self, value: Value) -> bool:
        op = value.op
        if isinstance(op, func.Call) and is_memref(value):
            callee: Any = self.symbols.lookup(op, op.callee)
            return not self.managed or TENSOR in callee.result_attributes[value.number]
        if isinstance(op, memref.Alloc | bufferization.Clone):
            return not self.managed or TENSOR in op.attributes
        return False

    def _ownable(self, value: Value, owner: Operation) -> Origins:
        """The allocations inside `owner` that a value which it passes on may be."""
        found: Any = self.origins[value] & self.allocations if is_memref(value) else ()
        return frozenset(filter(owner.contains, found))

    def _visit_regions(self, op: Operation) -> None:
        for region in op.regions:
            for block in region.blocks[1:]:
                self._add_flags(block, op)
            for block in list(region.blocks):
                self._visit_block(block, op)

    def _add_flags(self, block: Block, owner: Operation) -> None:
        for each in [each for each in block.arguments if self._ownable(each, owner)]:
            self.flags[each] = block.add_argument(i1)

    def _widen(self, op: Any) -> Any:
        """Give an op with regions a flag for each memref that may own its memory."""
        for region in op.regions:
            if region.blocks:
                self._add_flags(region.entry, op)
        entered = [edge.target for edge in edges_from(op, op) if edge.target is not None]
        if count := sum(each in self.flags for region in entered for each in region.arguments):
            with before(op):
                op.inits = [*op.inits, *[buffers.as_condition(False)] * count]
        flagged = [each for each in op.results if self._ownable(each, op)]
        if not flagged:
            return op
        with before(op):
            wide = retyped(op, [*op.result_types, *[i1] * len(flagged)])
        for old, new in zip(op.results, wide.results, strict=False):
            self.origins.facts[new] = self.origins[old]
        for old, flag in zip(flagged, wide.results[len(op.results) :], strict=True):
            self.flags[wide.results[old.number]] = flag
        op.replace_with(wide.results[: len(op.results)])
        return wide

    def _visit_block(self, block: Block, owner: Operation) -> None:
        owned = [
            _Owned(each, self.flags[each], self._ownable(each, owner))
            for each in block.arguments
            if each in self.flags
        ]
        ops: list[Operation] = []
        last_use: dict[Hashable, int] = {}
        made: dict[Value, int] = {}
        count = len(block.ops)
        for position, op in enumerate(block.ops):
            for inner in op.walk():
                until = count - 1 if _may_use_later(inner) else position
                for each in filter(is_memref, inner.operands):
                    for origin in self.origins[each]:
                        last_use[origin] = max(until, last_use.get(origin, 0))
            if isinstance(op, RegionBranchOp):
                op = self._widen(op)
            ops.append(op)
            for each in op.results:
                if each in self.allocations:
                    owned.append(_Owned(each, True, frozenset([each])))
                elif each in self.flags:
                    owned.append(_Owned(each, self.flags[each], self._ownable(each, op)))
                made[each] = position
            if not isinstance(op, FunctionOp):
                self._visit_regions(op)
        kept = []
        for held in reversed(owned):
            uses = [last_use.get(origin, -1) for origin in held.origins]
            if (last := max(made.get(held.buffer, -1), *uses)) == count - 1:
                kept.append(held)
            else:
                with after(ops[last], held.buffer.site) if last >= 0 else before(ops[0]):
                    buffers.free_if(held.buffer, held.condition)
        if ops and ops[-1].is_terminator:
            self._leave(ops[-1], owner, kept)

    def _leave(self, end: Operation, owner: Operation, owned: list[_Owned]) -> None:
        if end.successors:
            return self._branch(end, owned)
        if owner is self.function:
            return self._return(end, owned)
        passing: list[Value] = []
        if isinstance(owner, RegionBranchOp):
            _, passed, receivers = edges_from(owner, end)[0]
            passing = [
                value for value, each in zip(passed, receivers, strict=False) if each in self.flags
            ]
        elif any(each.origins & self.origins[value] for each in owned for value in end.operands):
            raise end.error("passes on a buffer in a way that deallocation cannot follow")
        with before(end):
            flags = self._hand_over(passing, owned)
            end.operands = [*end.operands, *map(buffers.as_condition, flags)]

    def _branch(self, end: Any, owned: list[_Owned]) -> None:
        for number, target in enumerate(end.successors):
            passed = end.successor_operands(number)
            pairs = zip(passed, target.arguments, strict=False)
            passing = [value for value, each in pairs if each in self.flags]
            branch, slot = end, number
            if len(end.successors) > 1 and owned:  # What is freed depends on the edge.
                edge = end.parent_region.add_block()
                end.set_successor_operands(number, [])
                end.successors = [
                    edge if n == number else old for n, old in enumerate(end.successors)
                ]
                with at_end(edge, end.site):
                    branch, slot = cf.Br(target, passed), 0
            with before(branch):
                flags = map(buffers.as_condition, self._hand_over(passing, owned))
                branch.set_successor_operands(slot, [*passed, *flags])

    def _return(self, end: Operation, owned: list[_Owned]) -> None:
        marks = self.function.result_attributes
        numbers = [number for number, each in enumerate(end.operands) if is_memref(each)]
        with before(end):
            flags = self._hand_over([end.operands[number] for number in numbers], owned)
            for number, flag in zip(numbers, flags, strict=True):
                if flag is not True and (not self.managed or TENSOR in marks[number]):
                    end.set_operand(number, self._owned_copy(end.operands[number], flag))

    def _owned_copy(self, buffer: Value, is_owned: Condition) -> Value:
        def allocate(type: Type, dynamic_sizes: Sequence[Value] = ()) -> Value:
            marks = {TENSOR: UNIT} if self.managed else {}
            return memref.Alloc(dynamic_sizes, attributes=marks, type=type)

        def copy() -> list[Value]:
            return [buffers.copy_as(buffer, buffer.type, allocate)]

        return (
            copy() if isinstance(is_owned, bool) else scf.if_(is_owned, lambda: [buffer], copy)
        )[0]

    def _hand_over(self, passing: Sequence[Value], owned: list[_Owned]) -> list[Condition]:
        """Free what is not passed on. Gives whether each of the others now owns its memory."""
        claims: list[list[Condition]] = [[] for _ in passing]
        unclaimed = []
        roots = list(map(root_of, passing))
        for buffer, condition, origins in owned:
            for number, root in enumerate(roots):
                if condition is False or not origins & self.origins[root]:
                    continue
                if root is not buffer and root in self.allocations:
                    continue
                is_same = root is buffer or buffers.is_same_memory(root, buffer)
                claims[number].append(buffers.both(condition, is_same))
                condition = buffers.both(condition, buffers.negation(is_same))
            unclaimed.append((buffer, condition))
        for each in unclaimed:
            buffers.free_if(*each)
        return list(map(buffers.any_holds, claims))
