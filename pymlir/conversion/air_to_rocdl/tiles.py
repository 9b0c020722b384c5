"""Which of a kernel's tiles are spread over the lanes of a PE, and over how many."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from math import prod

from pymlir.analysis.forms import Atom, Form
from pymlir.analysis.memory import Aliases, root_of, viewed, views_of
from pymlir.analysis.sizes import buffer_bytes
from pymlir.analysis.uniformity import Varies
from pymlir.chips import PORTABLE, Chip
from pymlir.conversion.air_to_rocdl import buffers
from pymlir.conversion.air_to_rocdl.lanes import HerdUniformity, asks_for_lane, is_private
from pymlir.conversion.air_to_rocdl.vectorization import MovingPart, vectorize
from pymlir.conversion.air_to_rocdl.workgroup import MAX_ITEMS, WorkGroup
from pymlir.dialects import air, gpu, linalg, memref, scf, vector
from pymlir.ir import (
    UNIT,
    IntegerAttr,
    MemRefType,
    Operation,
    Type,
    Value,
    VectorType,
    at_start,
    before,
)
from pymlir.ir.diagnostics import emit
from pymlir.layouts import power_of_two_above
from pymlir.ods import is_trivially_dead
from pymlir.transforms import indices as ix
from pymlir.transforms.air.levels import LANES
from pymlir.transforms.tiles import Team, distribute, obstacle
from pymlir.transforms.tiles.expressions import Inexpressible
from pymlir.transforms.tiles.fragments import padded_shape
from pymlir.transforms.tiles.promotion import promote

TILE = "air.tile"
"""Marks the ops on tiles, until they are distributed."""

_LEAST_ELEMENTS = 64
_USUAL_REGISTERS, _MOST_REGISTERS = 128, 512
_USUAL_PRODUCTS, _MOST_PRODUCTS = 2**13, 2**15
"""The multiplications that one lane's unrolled code may hold."""


def _vectors(op: Operation) -> list[Value]:
    """Those that an op uses, makes or carries."""
    owner = op.parent_op if op.is_terminator else op
    passed = [*owner.results, *[a for r in owner.regions for a in r.arguments]] if owner else []
    return [each for each in (*op.operands, *passed) if isinstance(each.type, VectorType)]


def _links(op: Operation) -> list[Value]:
    """What ties an op to others that must be spread if it is."""
    if op.is_constant or any(viewed(each) is not None for each in op.results):
        return []
    tiles = [each for each in _vectors(op) if not (each.op and each.op.is_constant)]
    return tiles + [root_of(each) for each in op.operands if is_private(each)]


def _groups(ops: Iterable[Operation]) -> Iterator[list[Operation]]:
    links = {op: _links(op) for op in ops if not op.is_constant}
    users: dict[Value, list[Operation]] = {}
    for op, values in links.items():
        for value in values:
            users.setdefault(value, []).append(op)
    order, seen = {op: number for number, op in enumerate(links)}, set()
    for start in links:
        if start not in seen and (
            links[start] or isinstance(start, linalg.StructuredOp) or _vectors(start)
        ):
            seen.add(start)
            group = [start]
            for op in group:
                found = {e for value in links[op] for e in users.pop(value, ()) if e not in seen}
                seen |= found
                group += found
            yield sorted(group, key=order.__getitem__)


def _elements(op: Operation) -> int:
    if isinstance(op, linalg.StructuredOp):
        return prod([size or _LEAST_ELEMENTS for size in op.loop_sizes])
    types = [each.type for each in (*op.operands, *op.results)]
    return max(
        [t.num_elements for t in types if isinstance(t, VectorType) and not t.is_scalable] or [0]
    )


def _new_ops(first: Operation | None, op: Operation) -> list[Operation]:
    """Those between `first`, or the block's start, and `op`."""
    found, previous = [], op.previous_op
    while previous is not None and previous is not first:
        found.append(previous)
        previous = previous.previous_op
    return found[::-1]


class Spreading:
    """Rewrites the ops that can be spread as vector ops, and marks them; else `lanes` is 0."""

    def __init__(self, kernel: gpu.Launch, wave_size: int, chip: Chip, explains: bool) -> None:
        self.kernel, self.chip, self.explains = kernel, chip, explains
        self.lanes, self.wave_size = 0, wave_size
        herds = list(kernel.walk(air.Herd))
        asked = [
            each.value
            for herd in herds
            if isinstance(each := herd.attributes.get(LANES), IntegerAttr)
        ]
        if any(lanes.bit_count() != 1 or not 0 < lanes <= MAX_ITEMS for lanes in asked):
            raise herds[0].error(f"needs '{LANES}' to be a power of two up to {MAX_ITEMS}")
        self.is_asked = bool(asked)
        self.is_fixed = any(map(asks_for_lane, kernel.walk()))
        """Whether the program can tell how many lanes a PE has."""
        counts = [prod(ix.integers(herd.sizes) or [4]) for herd in herds]
        self.most = 1 << (MAX_ITEMS // min(max([1, *counts]), MAX_ITEMS)).bit_length() - 1
        if self.is_fixed or (wave_size == 1 and not asked):
            self.most = wave_size
        elif asked:
            self.most = min(self.most, max(asked))
        if not herds or (self.most == 1 and not asked):
            return
        self.copies = max([1, *counts])
        self.room = PORTABLE.workgroup_bytes - sum(
            buffer_bytes(op.type) * (self.copies if op.enclosing(air.Herd) else 1)
            for op in kernel.walk(memref.Alloc)
            if air.memory_space(op.type) == air.SHARED and not op.operands
        )
        self.uniformity, self.aliases = HerdUniformity(kernel), Aliases(kernel)
        payloads = {e for op in kernel.walk(linalg.StructuredOp) for e in op.payload.ops}
        for group in list(_groups([op for op in kernel.body.walk() if op not in payloads])):
            self._consider(group)
        if self.lanes and (self.is_fixed or asked):
            self.lanes = self.most
        elif self.lanes:
            self.lanes = min(max(self.lanes, chip.wave_size), self.most)
        if self.lanes and not self.is_fixed:
            self.wave_size = min(self.lanes, chip.wave_size)

    def _consider(self, group: list[Operation], may_move: bool = True) -> None:
        is_wanted = self.is_asked or max(map(_elements, group)) >= _LEAST_ELEMENTS
        if not is_wanted or not any(op.enclosing(air.Herd) for op in group):
            return
        made: list[Operation] = []
        lanes = [self.lanes, 1]
        replaced: dict[Operation, Sequence[Value]] = {}
        try:
            for op in group:
                self._check_place(op)
                first = op.previous_op
                try:
                    if isinstance(op, linalg.StructuredOp) or any(map(is_private, op.operands)):
                        with before(op):
                            replaced[op] = vectorize(op, self.aliases)
                finally:
                    made += (new := _new_ops(first, op))
                lanes += [self._lanes_for(each) for each in (new if op in replaced else [op])]
        except Inexpressible as cause:
            for each in reversed(made):
                each.erase()
            if may_move and isinstance(cause, MovingPart) and self._move_to_shared_memory(group):
                for part in list(_groups(group)):
                    self._consider(part, False)
            elif self.explains and self.uniformity.of(op) < Varies.BY_LANE:
                emit(
                    "remark",
                    f"'{op.name}' is not spread over the lanes of its PE: {cause}",
                    op.site,
                )
            return
        self.lanes = max(lanes)
        for op, results in replaced.items():
            op.replace_with(results)
        for op in [*made, *group]:
            if not op.is_erased and _vectors(op):
                self._mark(op)

    def _mark(self, op: Operation) -> None:
        """A constant may serve code that stays as it is too, so each user gets its own."""
        for number, value in enumerate(op.operands):
            if isinstance(value.type, VectorType) and value.op and value.op.is_constant:
                assert op.block is not None
                op.block.insert(twin := value.op.clone(), op)
                twin.set_attribute(TILE, UNIT)
                op.set_operand(number, twin.results[0])
        op.set_attribute(TILE, UNIT)

    def _check_place(self, op: Operation) -> None:
        if max([self.uniformity.of(each) for each in op.walk()]) == Varies.BY_LANE:
            raise Inexpressible("it depends on its lane")
        written = op.outs if isinstance(op, linalg.StructuredOp) else [getattr(op, "dst", None)]
        is_own = all(map(is_private, written)) or not any(
            isinstance(t, MemRefType) for t in op.operand_types
        )
        if not (is_own or op.enclosing(air.Herd)):
            raise Inexpressible("it stands outside the herds")
        for outer in op.ancestors():
            if outer is self.kernel:
                return
            if not isinstance(outer, scf.For | scf.If | air.Herd):
                raise Inexpressible(f"it is inside '{outer.name}'")

    def _lanes_for(self, op: Operation) -> int:
        """How many a PE should have for this op's sake."""
        if not _vectors(op) or op.is_constant:
            return 1
        if cause := obstacle(op):
            raise Inexpressible(cause)
        size = max([prod(padded_shape(each)) for each in _vectors(op)])
        products, least = 0, 1
        if isinstance(op, vector.Contract):
            products = prod([power_of_two_above(length) for length, _ in op.iteration_dims])
            size, factor = prod(padded_shape(op)), op.lhs.type.element  # type: ignore[attr-defined]
            rows = [each for each in self.chip.matrix_instructions if each.input is factor]
            if rows and rows[0].output is op.type.element:  # type: ignore[attr-defined]
                products //= 64
                if size and padded_shape(op)[0] >= rows[0].m:
                    least = rows[0].lanes << len(rows[0].c.waves)
        if not self.is_asked and (
            size > self.most * _MOST_REGISTERS or products > self.most * _MOST_PRODUCTS
        ):
            raise Inexpressible(f"it is too large for the registers of {self.most} lanes")
        return max(least, size // _USUAL_REGISTERS, products // _USUAL_PRODUCTS)

    def _move_to_shared_memory(self, group: Sequence[Operation]) -> bool:
        """Lanes that agree on a buffer's contents may as well share one copy."""
        roots = {root_of(each) for op in group for each in op.operands if is_private(each)}
        if any(self.uniformity.of(op) == Varies.BY_LANE for op in group):
            return False
        for root in roots:
            if not isinstance(root, memref.Alloc) or root.operands or not root.enclosing(air.Herd):
                return False
        needed = sum([buffer_bytes(root.type) for root in roots]) * self.copies
        if needed > self.room or any(isinstance(op, memref.Load | memref.Store) for op in group):
            return False
        self.room -= needed
        for root in roots:
            for view in views_of(root):
                view.type = buffers.in_space(view.type, air.SHARED)
        return True


def spread_ops(kernel: gpu.Launch) -> set[Operation]:
    return {op for op in kernel.walk() if TILE in op.attributes}


def _tiles(kernel: gpu.Launch) -> list[Value]:
    """Those of the marked ops, and those that were added to carry them."""
    ops = [op for op in kernel.walk() if TILE in op.attributes]
    found = dict.fromkeys([each for op in ops for each in _vectors(op)])
    pending = list(found)
    for value in pending:
        owner = value.op or (value.block and value.block.parent_op)
        for op in (*value.users, *([owner] if owner else [])):
            ends = [b.terminator for region in op.regions for b in region.blocks]
            for each in [
                each for one in (op, *ends) for each in _vectors(one) if each not in found
            ]:
                found[each] = None
                pending.append(each)
    for op in ops:
        op.set_attribute(TILE, None)
    return pending


def distribute_tiles(group: WorkGroup, spreading: Spreading) -> list[Operation]:
    """With the herds gone, and memory spaces as the GPU's. Gives the barriers that it adds."""
    kernel, chip = group.kernel, spreading.chip
    held = [
        each
        for each in kernel.private_buffers
        if any(TILE in user.attributes for user in each.users)
    ]
    promote(kernel.body.entry, held)
    tiles = _tiles(kernel)
    for op in reversed(list(kernel.body.walk())):
        if not op.regions and is_trivially_dead(op) and not _vectors(op):
            op.erase()
    for buffer in held:
        for view in reversed(views_of(buffer)[1:]):
            assert view.op is not None
            view.op.erase()
        kernel.erase_buffer(buffer)
    lanes = min(group.lanes, chip.wave_size)
    with at_start(kernel.body.entry, kernel.site):
        lane, wave, pe = ix.digits(group.thread, [lanes, group.lanes // lanes, group.waves])

    @cache
    def pool_of(shape: tuple[int, ...], element: Type) -> Value:
        space = IntegerAttr(gpu.SPACE_NUMBERS["workgroup"])
        return kernel.add_workgroup_buffer(MemRefType([group.waves, *shape], element, None, space))

    def scratch(shape: Sequence[int], element: Type) -> Value:
        pool = pool_of(tuple(shape), element)
        if group.waves == 1:
            return pool
        return memref.subview(pool, [pe, *[0] * len(shape)], [1, *shape])

    known = {
        id: Form.of(Atom("value", 0, (size if isinstance(size, int) else 2**31) - 1, id))
        for id, size in zip(
            (*kernel.block_ids, *kernel.thread_ids),
            map(ix.literal, (*kernel.grid, *kernel.threads)),
            strict=True,
        )
    }
    barriers = set(kernel.walk(gpu.Barrier))
    team = Team(lane, lanes, wave, group.lanes // lanes, chip, scratch, spreading.wave_size)
    distribute(kernel, tiles, team, known=known)
    return [op for op in kernel.walk(gpu.Barrier) if op not in barriers]
