"""From program order to tokens: each op waits only for those whose memory it needs."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from pymlir.analysis.memory import Origins, is_memref, viewed
from pymlir.dialects import affine, air, func, gpu, linalg, memref, scf
from pymlir.ir import Block, IntegerAttr, Operation, Value, before, i32
from pymlir.ir.builder import insert
from pymlir.ods import CallOp, is_effect_free
from pymlir.rewrite import Pass
from pymlir.transforms.affine.unrolling import unroll
from pymlir.transforms.air.early_gets import early_gets, is_needed_by
from pymlir.transforms.air.fission import part_early_gets
from pymlir.transforms.air.hazards import ANYWHERE, Access, Hazards, shares_origin
from pymlir.transforms.air.tokens import Carrier, Passage, in_execute, token_of, with_token

__all__ = ["AirDependency"]

_RESHAPES = memref.Reshape, memref.ExpandShape, memref.CollapseShape


class AirDependency(Pass, name="air-dependency"):
    """Make transfers, levels and ops on memory asynchronous, with the tokens that order them."""

    def run(self, root: Operation) -> None:
        called = {call.callee for call in root.walk(func.Call)}
        part_early_gets(root, split=False)
        early = early_gets(root)
        starved = {get.chan_name for get in early}
        for waiter in dict.fromkeys(early.values()):
            level = waiter.enclosing(air.Hierarchy)
            for loop in list(waiter.walk(affine.For, post_order=True)):
                if loop.enclosing(air.Hierarchy) is level:
                    unroll(loop)  # It could not pass a token on.
        for function in root.walk(func.Func):
            tracer = _Tracer(function, Hazards(root), starved)
            # Its tasks must not outlive its stack, or the token of a call to it.
            must_wait = function.sym_name in called or any(function.walk(memref.Alloca))
            for block in function.body.blocks:
                tracer.trace_alone(block, must_wait or len(function.body.blocks) > 1)
        _number(root)


def unblock_early_gets(root: Operation) -> None:
    """Give the program tokens if, in the order of its text, it would be sure to deadlock."""
    if early_gets(root):
        part_early_gets(root, split=True)
        AirDependency().run(root)


def _number(root: Operation) -> None:
    counts: Counter[type] = Counter()
    kinds = air.Execute, air.DmaMemcpyNd, air.ChannelEnd, air.Hierarchy, air.WaitAll
    for op in root.walk(post_order=True):
        kind = next((each for each in kinds if isinstance(op, each)), None)
        if kind is not None and not isinstance(op.parent_op, scf.Reduce):
            counts[kind] += 1
            op.set_attribute("id", IntegerAttr(counts[kind], i32))


@dataclass(eq=False)
class _Node:
    """An op with a token."""

    token: Value
    scope: _Scope
    bit: int
    reach: int
    """The bits of this node, and of all that it waits for."""
    is_rooted: bool
    """Whether it waits for its scope's entry."""
    firm: list[Access]
    """The accesses that the input ordered before whatever follows."""
    loose: list[Access]
    """Those of ops that were asynchronous already."""


@dataclass(eq=False)
class _Scope:
    """A block. One with a `passage` waits for outer nodes through that."""

    parent: _Scope | None = None
    passage: Passage | None = None
    nodes: list[_Node] = field(default_factory=list)
    incoming: dict[_Node, None] = field(default_factory=dict)
    complete: int = 0
    """The bits of the nodes for which the block has blocked."""

    def earlier(self) -> Iterator[_Node]:
        """Latest first."""
        yield from reversed(self.nodes)
        yield from self.parent.earlier() if self.parent else ()


class _Tracer:
    def __init__(self, function: func.Func, hazards: Hazards, starved: set[str]) -> None:
        """The gets of the `starved` channels stand before all their puts."""
        self.function, self.hazards, self.starved = function, hazards, starved
        self.nodes: dict[Value, _Node] = {}
        self.were_asynchronous: set[_Node] = set()
        for op in [op for op in function.walk() if _is_wrapped(op)]:
            if not op.results and op.enclosing(air.Execute) is None:
                _copy_reshapes_to(op)
        self.exchanged = _exchanged(function, hazards)

    def trace_alone(self, block: Block, must_wait: bool) -> None:
        scope = _Scope()
        self.trace(block, scope)
        if must_wait:
            waited = [each for each in scope.earlier() if each.firm or not each.loose]
            self.block_for(block.terminator, waited, scope)

    def trace(self, block: Block, scope: _Scope) -> None:
        for op in block.ops[:-1]:
            if isinstance(op, air.Hierarchy):
                self.trace_alone(op.body.entry, False)
            if token_of(op) is not None:
                self.add_asynchronous(op, scope)
            elif isinstance(op, air.Hierarchy | air.Transfer):
                if op.dependencies:  # What follows has been waiting for these too.
                    with before(op):
                        air.WaitAll(dependencies=op.dependencies)
                self.add(with_token(op), scope)
            elif _is_wrapped(op):
                self.add(_wrap(op), scope)
            elif is_effect_free(op) and not isinstance(op, memref.Reshape):
                continue
            elif _can_pass_token(op):
                self.add_compound(op, scope)
            elif not _is_used_only_in_tasks(op):
                self.keep_synchronous(op, scope)

    def accesses(self, op: Operation) -> list[Access]:
        found = self.hazards.accesses(op)
        if any(isinstance(each, gpu.Barrier) or "atomic" in each.name for each in op.walk()):
            found += [] if isinstance(op, air.Hierarchy) else [Access(op, ANYWHERE, True)]
        if self.exchanged and any(op.walk(air.ChannelEnd)):
            around = [self.exchanged.get(each.block) for each in (op, *op.ancestors())]
            found += [Access(op, origins, True) for origins in around if origins]
        return found

    def needs(self, op: Operation, accesses: Sequence[Access], scope: _Scope) -> list[_Node]:
        """The nodes that `op` must wait for, without those that others of them wait for."""
        inputs = [*op.operands, *[v for region in op.regions for v in region.captured_values()]]
        makers = {self.nodes.get(each) for each in map(_token_with, inputs) if each is not None}
        makers |= self.feeders(op, scope)
        found, reach = [], scope.complete
        for node in scope.earlier():
            if not reach & node.bit and (node in makers or self.conflict(node, op, accesses)):
                found.append(node)
                reach |= node.reach
        return found

    def conflict(self, node: _Node, op: Operation, accesses: Sequence[Access]) -> bool:
        conflict = self.hazards.conflict
        firm = [each for each in node.firm if not self.starves(each.op, op)]
        if any(conflict(first, second) for first in firm for second in accesses):
            return True
        pairs = [(a, b) for a in node.loose for b in accesses if shares_origin(a, b)]
        return any(conflict(*pair) for pair in pairs) and not may_converse(node.token.op, op)

    def starves(self, get: Operation, op: Operation) -> bool:
        """Whether `op` must not wait for an earlier `get`, which waits for it."""
        if not isinstance(get, air.ChannelGet) or get.chan_name not in self.starved:
            return False
        return any(op.walk(air.ChannelPut)) and is_needed_by(op, get.chan_name, self.function)

    def feeders(self, op: Operation, scope: _Scope) -> set[_Node]:
        """For a get, the levels before it that put what it takes, and want nothing back."""
        if not isinstance(op, air.ChannelGet):
            return set()
        levels = {n: n.token.op for n in scope.nodes if isinstance(n.token.op, air.Hierarchy)}
        return {
            node
            for node, level in levels.items()
            if any(put.chan_name == op.chan_name for put in level.walk(air.ChannelPut))
            and not (node in self.were_asynchronous and any(level.walk(air.ChannelGet)))
        }

    def tokens(self, needed: Sequence[_Node], scope: _Scope, is_exempt: bool) -> list[Value]:
        """What stands for these nodes in a scope, with its entry where that is wanted."""
        own = [node for node in needed if node.scope is scope]
        tokens = [node.token for node in own]
        if scope.passage is None:
            return tokens
        if len(own) < len(needed):
            scope.incoming.update({node: None for node in needed if node.scope is not scope})
            return [*tokens, scope.passage.entry]
        # MLIR-AIR's passes look for the token of an `scf.for` on each op of its body.
        is_implied = any(node.is_rooted for node in own) and not isinstance(
            scope.passage.op, scf.For
        )
        return tokens if is_exempt or is_implied else [scope.passage.entry, *tokens]

    def note(
        self, token: Value, needed: Sequence[_Node], tokens: Sequence[Value], scope: _Scope
    ) -> _Node:
        reach = bit = 1 << len(self.nodes)
        for each in needed:
            reach |= each.reach
        is_rooted = scope.passage is not None and scope.passage.entry in tokens
        is_rooted |= any(each.is_rooted for each in needed if each.scope is scope)
        node = self.nodes[token] = _Node(token, scope, bit, reach, is_rooted, [], [])
        scope.nodes.append(node)
        return node

    def add(self, op: air.AsyncOp | air.Execute, scope: _Scope) -> _Node:
        accesses = self.accesses(op)
        needed = self.needs(op, accesses, scope)
        tokens = self.tokens(needed, scope, _manages_own_buffer(op, scope))
        needed += [self.nodes[each] for each in op.dependencies if each in self.nodes]
        op.dependencies = [*[t for t in tokens if t not in op.dependencies], *op.dependencies]
        node = self.note(op.results[0], needed, tokens, scope)
        node.firm = accesses
        return node

    def add_asynchronous(self, op: Operation, scope: _Scope) -> None:
        if isinstance(op, air.AsyncOp | air.Execute):
            node = self.add(op, scope)
        else:
            self.block_for(op, self.needs(op, self.accesses(op), scope), scope)
            node = self.note(token_of(op) or op.results[0], [], [], scope)
        node.firm, node.loose = [], self.accesses(op)
        self.were_asynchronous.add(node)

    def add_compound(self, op: Operation, scope: _Scope) -> None:
        passage = Passage(op)
        incoming: dict[_Node, None] = {}
        parts = [_Scope(scope, passage, [], incoming, scope.complete) for _ in op.regions]
        for region, part in zip(op.regions, parts, strict=True):
            self.trace(region.entry, part)
        passage.start.dependencies = tokens = self.tokens(list(incoming), scope, False)
        token = passage.close([_last_tokens(part) for part in parts])
        node = self.note(token, list(incoming), tokens, scope)
        for inner in [inner for part in parts for inner in part.nodes]:
            node.firm += inner.firm
            node.loose += inner.loose

    def keep_synchronous(self, op: Operation, scope: _Scope) -> None:
        if accesses := self.accesses(op):
            self.block_for(op, self.needs(op, accesses, scope), scope)
        for region in op.regions if op.dialect_name in ("scf", "affine") else ():
            for block in region.blocks:
                self.trace_alone(block, True)

    def block_for(self, op: Operation, nodes: Sequence[_Node], scope: _Scope) -> None:
        needed = []
        for node in nodes:
            if not scope.complete & node.bit:
                needed.append(node)
                scope.complete |= node.reach
        if tokens := self.tokens(needed, scope, False):
            with before(op):
                air.WaitAll(dependencies=tokens)


def _exchanged(function: func.Func, hazards: Hazards) -> dict[Block | None, Origins]:
    """For a block, the buffers that its puts and gets may hand to, or take from, another task."""
    talkers = dict.fromkeys([op for end in function.walk(air.ChannelEnd) for op in end.ancestors()])
    used = {op: [a for a in hazards.accesses(op) if _is_shared(a)] for op in talkers}
    pairs: list[tuple[Operation, Operation]] = [
        (op, op) for op in function.walk(air.Herd) if op in used
    ]
    for first in [op for op in talkers if token_of(op)]:
        pairs += [(first, op) for op in talkers if op.block is first.block and first.is_before(op)]
    found: dict[Block | None, Origins] = defaultdict(frozenset)
    for first, second in pairs:
        rivals = [(a, b) for a in used[first] for b in used[second] if a is not b]
        origins = frozenset().union(
            *[a.origins & b.origins for a, b in rivals if a.writes or b.writes]
        )
        for region in (*first.regions, *second.regions):
            found.update({block: found[block] | origins for block in region.blocks})
    return dict(found)


def _is_shared(access: Access) -> bool:
    if access.buffer is None or isinstance(access.op, air.Hierarchy):
        return False
    return air.memory_space(access.buffer.type) != air.PRIVATE


def may_converse(earlier: Operation | None, later: Operation) -> bool:
    """Whether two ops that run side by side may order their accesses by puts and gets."""
    ops = [each for each in (earlier, later) if each and any(each.walk(air.ChannelEnd))]
    return len(ops) == 2 and any(op.regions for op in ops)


def _can_pass_token(op: Operation) -> bool:
    """Tasks would outlive the iteration whose stack they use."""
    has_reduction = isinstance(op, scf.Parallel) and bool(op.results)
    own = [
        each
        for each in op.walk(memref.Alloca)
        if each.enclosing(air.Hierarchy) is op.enclosing(air.Hierarchy)
    ]
    return isinstance(op, Carrier) and not has_reduction and not own


def _is_wrapped(op: Operation) -> bool:
    """Whether it is an ordinary op that gets an `air.execute`."""
    if isinstance(op, memref.Alloc | CallOp):
        return token_of(op) is None
    is_plain = not op.regions or isinstance(op, linalg.StructuredOp)
    is_plain &= op.dialect_name not in ("air", "gpu") and not op.is_terminator
    return is_plain and any(map(is_memref, op.operands)) and not is_effect_free(op)


def _copy_reshapes_to(op: Operation) -> None:
    """Give `op` its own copy of each reshape that it uses, for its `air.execute` to take in."""
    for old in dict.fromkeys([each for each in op.operands if isinstance(each, _RESHAPES)]):
        with before(op):
            old.replace_all_uses_with(insert(old.clone()), where=lambda user: user is op)
        if old.is_unused:
            old.erase()


def _is_used_only_in_tasks(op: Operation) -> bool:
    """Whether it is a reshape that `_wrap` will move."""
    users = op.users if isinstance(op, _RESHAPES) else []
    return len(users) == 1 and _is_wrapped(users[0]) and not users[0].results


def _wrap(op: Operation) -> air.Execute:
    reshapes = [each for each in op.operands if each.op and _is_used_only_in_tasks(each.op)]
    execute = in_execute(op)
    for each in dict.fromkeys(reshapes):
        assert each.op is not None
        each.op.move_before(op)
    return execute


def _token_with(value: Value) -> Value | None:
    """That of the `air.execute` which gives `value`, or what it is a view of."""
    while value.op is not None and len(value.op.results) == 1 and (source := viewed(value)):
        value = source
    return value.op.results[0] if isinstance(value.op, air.Execute) and value.number else None


def _manages_own_buffer(op: Operation | None, scope: _Scope) -> bool:
    """Whether it allocates or frees a buffer of this scope, for which no iteration waits."""
    inner = op.body.entry.first_op if isinstance(op, air.Execute) else None
    if op is None or inner is None or not inner.next_op or not inner.next_op.is_terminator:
        return False
    if isinstance(inner, memref.Alloc):
        return scope.passage is None or not isinstance(scope.passage.op, scf.Parallel)
    return isinstance(inner, memref.Dealloc) and inner.memref.block is op.block


def _last_tokens(scope: _Scope) -> list[Value]:
    """Those that imply all the work of a scope: of plain ops first, then of loops and branches."""

    def is_work(op: Operation | None) -> bool:
        inner = op.body.entry.first_op if isinstance(op, air.Execute) else None
        is_upkeep = isinstance(inner, memref.Alloc) or _manages_own_buffer(op, scope)
        return isinstance(op, air.AsyncOp | air.Execute) and bool(op.results) and not is_upkeep

    tokens = [node.token for node in scope.nodes]
    last = [t for t in tokens if not any(is_work(u) and u.block is t.block for u in t.users)]
    compound = [each for each in last if not isinstance(each.op, air.AsyncOp | air.Execute)]
    plain = [each for each in last if is_work(each.op)]
    is_rooted = any(node.is_rooted for node in scope.nodes if node.token in (*plain, *compound))
    return [*plain, *compound, *([] if is_rooted or not scope.passage else [scope.passage.entry])]
