"""Which of a run of linalg ops share a kernel.

From the last op back, each op that is needed takes in as many of its producers as leave it a job
that some schedule runs well. A result that nothing then reads is never stored.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from itertools import combinations
from math import prod

from pymlir.analysis.forms import Form
from pymlir.analysis.memory import (
    ProgramAliases,
    own_accesses,
    root_of,
    viewed,
    views_of,
)
from pymlir.analysis.sizes import byte_size
from pymlir.chips import Chip
from pymlir.dialects import cf, gpu, linalg, memref
from pymlir.dialects.linalg.base import element_of, shape_of
from pymlir.dialects.memref.base import ranked
from pymlir.ir import AffineBinary, AffineDim, AffineExpr, Block, Operation, Value
from pymlir.ods import is_effect_free
from pymlir.transforms.air.tile_linalg.attention import Attention
from pymlir.transforms.air.tile_linalg.channels import loops_in
from pymlir.transforms.air.tile_linalg.contractions import Contraction, is_load
from pymlir.transforms.air.tile_linalg.kernel import Job
from pymlir.transforms.air.tile_linalg.rows import Map, Rows
from pymlir.transforms.air.tile_linalg.schedules import UNKNOWN_SIZE, points
from pymlir.transforms.tiles.expressions import (
    Apply,
    Axis,
    Coordinate,
    Graph,
    Inexpressible,
    Load,
    Node,
    Reduce,
    Size,
    size_of,
)

Plan = Map | Rows | Contraction | Attention
Op = linalg.StructuredOp

FREES = memref.Dealloc, gpu.Dealloc
_ALLOCATIONS = memref.Alloc, gpu.Alloc
_MOST_OPS, _MOST_NODES, _MOST_BUFFERS = 32, 400, 24
_FEW_TERMS, _MOST_TERMS, _LARGEST_WINDOW, _MOST_COMPONENTS = 4, 25, 49, 4
_SMALL = 2**18
"""So many elements take about as long to read as a kernel takes to start."""


def runs_in(block: Block, chosen: Collection[Operation]) -> Iterator[list[Op]]:
    """The chosen ops, in stretches between which nothing else touches memory."""
    run: list[Op] = []
    for op in block.ops:
        if isinstance(op, Op) and op in chosen:
            run.append(op)
        elif run and (op.is_terminator or not _is_idle(op)):
            yield run
            run = []
    yield from [run] * bool(run)


def _is_idle(op: Operation) -> bool:
    if isinstance(op, (*FREES, *_ALLOCATIONS)):
        return not getattr(op, "dependencies", ()) and not getattr(op, "async_token", None)
    return isinstance(op, cf.Assert) or is_effect_free(op)


def plan_of(job: Job, chip: Chip) -> Plan | None:
    return Map.of(job) or Contraction.of(job) or Attention.of(job, chip) or Rows.of(job)


def _unreshaped(view: Value) -> Value:
    """The first buffer whose elements it has, all of them and in the same order."""
    while isinstance(view, memref.CollapseShape | memref.ExpandShape | memref.Cast):
        source = view.operands[0]
        if not all(
            isinstance(e.type, type(view.type)) and ranked(e).is_static for e in (view, source)
        ):
            break
        view = source
    return view


def _terms(op: Op) -> int:
    """Of each of its results."""
    pairs = zip(op.iterators, op.loop_sizes, strict=True)
    return prod([size or UNKNOWN_SIZE for kind, size in pairs if kind == "reduction"])


def _is_short(op: Op) -> bool:
    """Whether a reduction does best as a map: a few terms, or a small window that is no matmul."""
    summed = {loop for loop, kind in enumerate(op.iterators) if kind == "reduction"}
    slides = any(
        each.kind == "+"
        for map in op.maps
        for each in map.results
        if isinstance(each, AffineBinary)
    )
    most = _LARGEST_WINDOW if slides else _MOST_TERMS
    terms = _terms(op)
    if terms * len(op.payload.ops) > 8 * most or terms > most:
        return False

    def kept(exprs: Sequence[AffineExpr]) -> set[int]:
        return loops_in(*exprs) - summed

    inputs = [map.results for map in op.maps[: len(op.ins)]]
    is_product = any(a - b and b - a for a, b in combinations(map(kept, inputs), 2))
    # Lanes are to read neighbouring elements of the largest input.
    is_across = bool(kept(max(inputs, key=lambda each: len(kept(each)), default=())[-1:]))
    return terms <= _FEW_TERMS or (is_across and not is_product)


def _is_long(op: Op) -> bool:
    return "reduction" in op.iterators and not _is_short(op)


def _is_repeated(place: Load) -> bool:
    """Whether the points of its axes are clearly more than the elements of its buffer."""
    type = ranked(place.buffer)
    return type.is_static and 4 * points(list(place.axes)) > 5 * type.num_elements


def _merged_sides(axes: Sequence[Axis], roots: Sequence[Node]) -> dict[Axis, int]:
    """Where a reshape has made one axis of two that a product's factors use differently."""
    sums = [each for root in roots for each in root.find(Reduce)]
    if len(sums) != 1 or (factors := sums[0].factors) is None:
        return {}
    left, right = [
        {atom for node in each.find(Coordinate) for atom in node.form.terms} for each in factors
    ]
    shared = {Form.of(each): each for each in factors[0].axes & factors[1].axes if each in axes}
    cuts = {}
    for atom in sorted(left ^ right, key=lambda each: (each.kind, each.high)):
        if atom.parts and (axis := shared.get(atom.parts[0])) and isinstance(size_of(axis), int):
            if (axis.high + 1) % atom.parts[1].constant == 0:
                cuts[axis] = atom.parts[1].constant
    return cuts


def _components(axes: Sequence[Axis], roots: Sequence[Node]) -> dict[Axis, int]:
    """A last axis of a few points, such as x, y and z, whose sums share most of their work."""
    sums = [each for root in roots for each in root.find(Reduce)]
    if len(sums) != 1 or len(axes) < 2 or axes[-1].high >= _MOST_COMPONENTS:
        return {}
    work = [each for each in sums[0].term.find(Apply) if each.axes >= {*sums[0].bound, *axes[:-1]}]
    return {axes[-1]: 0} if 2 * sum([axes[-1] in each.axes for each in work]) < len(work) else {}


def _stored_by(graph: Graph, op: Op) -> tuple[list[Axis], list[tuple[Load, Node]]]:
    """As `graph.outputs`, but over the axes by which later ops of the graph read it."""
    inlined = [(place, node) for maker, place, node in graph.inlined if maker is op]
    if len(inlined) == len(op.outs) == 1 and (axes := inlined[0][0].plain_axes):
        return axes, inlined
    axes, outputs = graph.outputs(op)
    if not set(inlined) <= set(outputs):
        raise Inexpressible("it would be computed twice")
    return axes, outputs


def _are_siblings(first: Plan, second: Plan) -> bool:
    """Whether two independent kernels do better as one: they are small, or read one large array."""
    if not isinstance(first, Map | Rows) or first.kind != second.kind:
        return False
    if first.job.axes != second.job.axes:
        return False
    large, others = [
        {place.buffer for place in each.job.places() if points(list(place.axes)) > _SMALL}
        for each in (first, second)
    ]
    return not (large or others) or not large.isdisjoint(others)


def _loses_nothing(both: Plan, first: Plan, second: Plan) -> bool:
    """Whether reductions that share a kernel still read along memory, and each input once."""
    if not isinstance(both, Rows):
        return True
    if any(isinstance(e, Rows) and e.is_across != both.is_across for e in (first, second)):
        return False
    return len(both.job.axes) == len(second.job.axes) or both.stays_in_registers


class Run:
    """`plans()` gives a plan for each op that stays, or None where no schedule fits it."""

    def __init__(
        self,
        ops: Sequence[Op],
        aliases: ProgramAliases,
        chip: Chip,
        are_apart: bool,
        stored: Collection[Operation],
    ) -> None:
        """The results of the `stored` ops go through memory in any case."""
        self.ops, self.aliases, self.chip, self.are_apart = ops, aliases, chip, are_apart
        self.position = {op: number for number, op in enumerate(ops)}
        self.same = dict(self._equal_sizes())
        self.groups: dict[Op, set[Op]] = {}
        self.reads = {op: self._read_by(op) for op in ops}
        self.sources = {
            (op, each): self._last_writer(op, each) for op in ops for each in self.reads[op]
        }
        self.readers: dict[Op, set[Op]] = {op: set() for op in ops}
        for op in ops:
            for buffer in self.reads[op]:
                for writer in self._writers_seen(op, buffer):
                    self.readers[writer].add(op)
        self.needed = {op for op in ops if not all(self._dies(op, each) for each in op.outs)}
        self.needed.update([op for op in ops if op in stored])

    def frees(self) -> list[memref.Dealloc | gpu.Dealloc]:
        """Those that stand among its ops."""
        found, op = [], self.ops[0].next_op
        while op is not None and op.is_before(self.ops[-1]):
            found += [op] if isinstance(op, FREES) else []
            op = op.next_op
        return found

    def _equal_sizes(self) -> Iterator[tuple[Op, dict[Size, Size]]]:
        """Of the dynamic dimensions that one loop runs over, as tested by the time of each op."""
        same: dict[Size, Size] = {}

        def first(size: Size) -> Size:
            while size in same:
                size = same[size]
            return size

        for op in self.ops:
            extents: dict[int, Size] = {}
            for value, map in zip(op.operands, op.maps, strict=True):
                for dim, (expr, known) in enumerate(zip(map.results, shape_of(value), strict=True)):
                    if isinstance(expr, AffineDim):
                        own = first((value, dim) if known is None else known)
                        other = first(extents.setdefault(expr.position, own))
                        old, new = sorted([own, other], key=self._seniority, reverse=True)
                        if old != new and not isinstance(old, int):
                            same[old] = new
            yield op, {size: first(size) for size in same}

    @staticmethod
    def _seniority(size: Size) -> int:
        """A number stands for its equals; else the size of a buffer that fusion will not remove."""
        return 0 if isinstance(size, int) else 1 + isinstance(root_of(size[0]).op, _ALLOCATIONS)

    @staticmethod
    def _read_by(op: Op) -> list[Value]:
        accesses = [each for inner in op.walk() for each in own_accesses(inner)]
        return [buffer for buffer, writes in accesses if buffer is not None and not writes]

    def _overlap(self, a: Value, b: Value) -> bool:
        return self.aliases.may_meet(a, b, self.are_apart)

    def _writes(self, op: Op, buffer: Value) -> bool:
        return any(self._overlap(each, buffer) for each in op.outs)

    def _covers(self, op: Op, buffer: Value) -> Value | None:
        """The output by which the op writes every element of the buffer."""
        for output, map in zip(op.outs, op.maps[len(op.ins) :], strict=True):
            if _unreshaped(output) is _unreshaped(buffer) and map.is_projected_permutation():
                return output
        return None

    def _writers_seen(self, op: Op, buffer: Value) -> Iterator[Op]:
        whole = root if isinstance((root := root_of(buffer)).op, _ALLOCATIONS) else buffer
        for writer in reversed(self.ops[: self.position[op]]):
            if self._writes(writer, buffer):
                yield writer
                if self._covers(writer, buffer) or self._covers(writer, whole):
                    return

    def _last_writer(self, op: Op, buffer: Value) -> tuple[Op, Value] | None:
        writer = next(self._writers_seen(op, buffer), None)
        output = writer and self._covers(writer, buffer)
        is_loaded = any(buffer in inner.operands for inner in op.regions[0].walk())
        return (writer, output) if writer and output and not is_loaded else None

    def _dies(self, op: Op, buffer: Value) -> bool:
        """Whether nothing outside the run can see what the op writes there."""
        if any(self._covers(later, buffer) for later in self.ops[self.position[op] + 1 :]):
            return True
        root = root_of(buffer)
        if not isinstance(root.op, _ALLOCATIONS) or root.block is not op.block:
            return False
        return all(
            isinstance(user, (*FREES, memref.Dim))
            or (user.enclosing(Op) or user) in self.position
            or (len(user.results) == 1 and viewed(user.results[0]) is view)
            for view in views_of(root)
            for user in view.users
        )

    def _is_cheap(self, op: Op) -> bool:
        """Whether it may as well be computed again wherever it is used, as a fill may."""
        return not self.reads[op] and len(op.payload.ops) <= 8 and "reduction" not in op.iterators

    def plans(self) -> list[tuple[Op, Plan | None]]:
        found = []
        for op in reversed(self.ops):
            if op in self.needed:
                plan = self._grow(op)
                pairs = self._loads(plan.job) if plan else [(op, each) for each in self.reads[op]]
                for reader, buffer in pairs:
                    self.needed.update(self._writers_seen(reader, buffer))
                found.append((op, plan))
        return self._merged(found[::-1])

    @staticmethod
    def _loads(job: Job) -> list[tuple[Op, Value]]:
        return [(reader, load.buffer) for reader, load in job.graph.reads]

    def _merged(self, plans: Sequence[tuple[Op, Plan | None]]) -> list[tuple[Op, Plan | None]]:
        """A kernel takes in the one before it, and stores that one's results on its way."""
        found: list[tuple[Op, Plan | None]] = []
        stored: list[Op] = []
        for op, plan in plans:
            if plan and stored and (first := found[-1][1]):
                is_fed = any(self.readers[each] & self.groups[op] for each in stored)
                group = self.groups[op] | self.groups[stored[-1]]
                if is_fed or _are_siblings(first, plan):
                    both = self._plan(op, group, plan, stored)
                    if both and _loses_nothing(both, first, plan):
                        found[-1], self.groups[op] = (op, both), group
                        stored.append(op)
                        continue
            found.append((op, plan))
            stored = [op] if plan else []
        return found

    def _candidates(self, root: Op, group: set[Op]) -> Iterator[Op]:
        """The producers that could join, latest first. The caller adds to `group` on the way."""
        for op in reversed(self.ops[: self.position[root]]):
            users = self.readers[op] & group
            if len(group) >= _MOST_OPS:
                return
            if not users or len(op.outs) != 1:
                continue
            if self._is_cheap(op) or (op not in self.needed and users == self.readers[op]):
                yield op

    def _grow(self, root: Op) -> Plan | None:
        group = {root}
        if (alone := self._plan(root, group)) is None:
            return None
        best, trial = alone, set(group)
        # Attention is a good job only once all of it is in, so go on past steps that are not.
        for op in self._candidates(root, trial):
            trial.add(op)
            if sum(["reduction" in each.iterators for each in trial]) > 5:
                break
            if plan := self._plan(root, trial, alone):
                best, group = plan, set(trial)
        for op in self._candidates(root, group):
            if op not in group and (plan := self._plan(root, group | {op}, alone)):
                best = plan
                group.add(op)
        self.groups[root] = group
        return best

    def _plan(
        self,
        root: Op,
        group: set[Op],
        alone: Plan | None = None,
        stored: Sequence[Op] = (),
        shared: frozenset[Op] = frozenset(),
    ) -> Plan | None:
        """For the root's results, and those of the `stored` members of its group.

        The `shared` reductions are not written out for each point, however short.
        """

        def unrolls(op: Op) -> bool:
            return op not in shared and _is_short(op)

        def producer(op: Op, buffer: Value) -> tuple[Op, Value] | None:
            source = self.sources.get((op, buffer))
            return source if source and source[0] in group else None

        graph = Graph(producer, self.same[root], unrolls)
        try:
            axes, outputs = graph.outputs(root)
            roots = [node for _, node in outputs]
            if cuts := _merged_sides(axes, roots) or _components(axes, roots):
                graph = Graph(producer, self.same[root], unrolls)
                axes, outputs = graph.outputs(root, cuts)
            parts = [(axes, outputs), *[_stored_by(graph, op) for op in reversed(stored)]]
        except Inexpressible:
            return None
        sums = [
            (op, place) for op, place, _ in graph.inlined if _terms(op) > _FEW_TERMS or _is_long(op)
        ]
        if any(_is_repeated(place) for op, place in sums if not unrolls(op)):
            return None
        if spread := {op for op, place in sums if unrolls(op) and not place.axes >= set(axes)}:
            return self._plan(root, group, alone, stored, shared | spread)
        if any(
            op not in (root, *stored) and self._rounds_sums(op, load) for op, load in graph.reads
        ):
            return None
        axes = max([each for each, _ in parts], key=len)
        job = Job(graph, axes, [output for _, each in parts for output in each])
        if any(ranked(place.buffer).strided is None for place in job.places()):
            return None
        plan = plan_of(job, self.chip)
        if plan is None or alone is None:
            return plan
        whole = [list(axes), list(plan.rows if isinstance(plan, Rows) else axes)]
        if any(each not in whole for each, _ in parts):
            return None
        return (
            plan if self._is_safe(root, group, stored, job) and self._is_good(plan, alone) else None
        )

    def _rounds_sums(self, op: Op, load: Load) -> bool:
        """Whether the op alone reads wide sums and narrows them. It belongs in their kernel."""
        maker, _ = self.sources.get((op, load.buffer)) or (None, None)
        return (
            maker is not None
            and _is_long(maker)
            and maker not in self.needed
            and self.readers[maker] == {op}
            and all(byte_size(element_of(each)) < byte_size(load.type) for each in op.outs)
            and [shape_of(each) for each in op.outs] == [shape_of(load.buffer)]
        )

    def _is_safe(self, root: Op, group: set[Op], stored: Sequence[Op], job: Job) -> bool:
        """Whether each load, made at the root's time, still sees what it saw."""
        gone = {op for op in group if op not in self.needed and self.readers[op] <= group}
        gone.update(stored)
        for reader, load in job.graph.reads:
            if any(writer in group for writer in self._writers_seen(reader, load.buffer)):
                return False
            between = self.ops[self.position[reader] : self.position[root]]
            if any(op not in gone and self._writes(op, load.buffer) for op in between):
                return False
        written = [place for place, _ in job.outputs]
        if len(set(written)) < len(written):
            return False
        touched = [load for _, load in job.graph.reads] + written * bool(stored)
        return not any(
            a is not b and self._overlap(a.buffer, b.buffer) for a in written for b in touched
        )

    def _is_good(self, plan: Plan, alone: Plan) -> bool:
        job = plan.job
        if len(job.nodes()) > max(_MOST_NODES, len(alone.job.nodes()) + 16):
            return False
        buffers = [len({place.buffer for place in each.job.places()}) for each in (plan, alone)]
        if buffers[0] > max(_MOST_BUFFERS, buffers[1]):
            return False
        if isinstance(plan, Rows):
            is_own = isinstance(alone, Rows) and len(plan.reductions) == len(alone.reductions)
            return is_own or not plan.repeats_work(self.chip)
        if isinstance(plan, Map):
            return True
        if isinstance(plan, Attention) and plan.leaves_idle(self.chip):
            return False
        # A factor is read once for each tile that needs it, so it should cost no more than that.
        factors: Sequence[Node] = (
            (plan.left, plan.right)
            if isinstance(plan, Contraction)
            else (plan.query, plan.key, plan.value)
        )
        if isinstance(plan, Contraction) and plan.is_skinny:
            factors = (plan.left,)  # The other may be weights that are to be scaled.
        allowed = 0
        if isinstance(alone, Contraction):
            allowed = sum([len(each.find(Apply)) for each in (alone.left, alone.right)])
        return sum([len(each.find(Apply)) for each in factors if not is_load(each)]) <= allowed
