"""Private buffers whose subscripts are all constants, such as structs, as SSA values.

LLVM would do this too late: by then a buffer has a copy for each lane and each gang, its stores
are masked, and nothing is known of what its loads give.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache, reduce

from pymlir.analysis.sizes import byte_size
from pymlir.codegen.cpu.building import is_scalar
from pymlir.codegen.cpu.group import Group
from pymlir.codegen.cpu.lanes import Structured
from pymlir.dialects import arith, memref, scf
from pymlir.ir import (
    Block,
    IntegerType,
    MemRefType,
    Operation,
    Type,
    Value,
    at_end,
    before,
    bit_width,
    constant_int,
    index,
    insert,
)

_Slot = tuple[int, int, Type]
"""A buffer's position, an offset in bytes, and the type that is there."""
_Slots = frozenset[_Slot]
_MOST_NESTING = 24


def promote_private_scalars(group: Group, private: Sequence[Operation]) -> list[Operation]:
    """Gives the buffers that are left."""
    if len(group.body.blocks) > 1:
        return list(private)
    found = {buffer: _slots(buffer, at, group) for at, buffer in enumerate(private)}
    slots: dict[Operation, _Slot] = {}
    for own in filter(None, found.values()):
        slots |= _in_pieces(own) if _overlap(own) else own
    if slots:
        _Promotion(slots).rewrite(group.body.entry, {}, frozenset())
    for buffer in [buffer for buffer in private if found[buffer] is not None]:
        for view in list(buffer.results[0].users):
            view.erase()
        buffer.erase()
    return [buffer for buffer in private if found[buffer] is None]


def _slots(buffer: Operation, position: int, group: Group) -> dict[Operation, _Slot] | None:
    """The slot of each access; None unless all are known."""
    if not isinstance(buffer, memref.Alloca):
        return None
    slots: dict[Operation, _Slot] = {}
    views = [
        op
        for op in buffer.users
        if isinstance(op, memref.View) and constant_int(op.operands[1]) == 0
    ]
    for view in (buffer, *views):
        type = view.type
        if (
            not isinstance(type, MemRefType)
            or type.rank != 1
            or type.layout
            or not is_scalar(type.element)
        ):
            return None
        for op in set(view.users).difference(views):
            if not isinstance(op, memref.Load | memref.Store) or not _is_structured(op, group):
                return None
            if (subscript := constant_int(op.indices[0])) is None:
                return None
            slots[op] = position, subscript * byte_size(type.element), type.element
    has_whole_bytes = all(
        type is not index and bit_width(type) % 8 == 0 for _, _, type in slots.values()
    )
    return slots if has_whole_bytes or not _overlap(slots) else None


def _overlap(slots: dict[Operation, _Slot]) -> bool:
    taken = [at + n for _, at, type in set(slots.values()) for n in range(byte_size(type))]
    return len(taken) > len(set(taken))


def _in_pieces(slots: dict[Operation, _Slot]) -> dict[Operation, _Slot]:
    """Replace a union's accesses by those of its smallest type, which only `_Promotion` reads."""
    size = min(byte_size(type) for _, _, type in slots.values())
    piece, pieces = IntegerType(8 * size), dict[Operation, _Slot]()
    for op, (position, offset, type) in slots.items():
        whole, made = IntegerType(8 * byte_size(type)), list[Operation]()
        with before(op):
            shifts = [arith.Constant(8 * at, whole) for at in range(0, byte_size(type), size)]
            if isinstance(op, memref.Store):
                bits = arith.Bitcast(op.value, type=whole)
                for shift in shifts:
                    part = _resized(arith.ShRUI(bits, shift), piece)
                    made.append(memref.Store(part, op.memref, op.indices))
                op.erase()
            else:
                assert isinstance(op, memref.Load)
                loads = [memref.Load(op.memref, op.indices, type=piece) for _ in shifts]
                parts = map(arith.ShLI, [_resized(each, whole) for each in loads], shifts)
                op.replace_with(arith.Bitcast(reduce(arith.OrI, list[Value](parts)), type=type))
                made += loads
        pieces |= {each: (position, offset + n * size, piece) for n, each in enumerate(made)}
    return pieces


def _resized(bits: Value, type: IntegerType) -> Value:
    if bits.type is type:
        return bits
    return (arith.ExtUI if bit_width(bits.type) < type.width else arith.TruncI)(bits, type=type)


def _is_structured(op: Operation, group: Group) -> bool:
    around = list(op.ancestors())
    around = around[: around.index(group.item)]
    return len(around) < _MOST_NESTING and all(isinstance(each, Structured) for each in around)


class _Promotion:
    def __init__(self, slots: dict[Operation, _Slot]) -> None:
        self._slots = slots
        self._effects = cache(self._find_effects)

    def _find_effects(self, piece: Operation | Block) -> tuple[_Slots, _Slots, _Slots]:
        """The slots that it may read before it writes them, may write, and surely writes."""
        reads: _Slots = frozenset()
        writes = kills = reads
        if isinstance(piece, Block):
            for op in piece:
                if op.regions or op in self._slots:
                    own = self._effects(op)
                    reads, writes, kills = reads | (own[0] - kills), writes | own[1], kills | own[2]
        elif piece in self._slots:
            slot = frozenset([self._slots[piece]])
            return (slot, writes, kills) if isinstance(piece, memref.Load) else (reads, slot, slot)
        elif isinstance(piece, Structured):
            inner = [self._effects(block) for region in piece.regions for block in region.blocks]
            reads, writes = (reads.union(*[each[at] for each in inner]) for at in (0, 1))
            if isinstance(piece, scf.If) and len(inner) == 2:
                kills = inner[0][2] & inner[1][2]
        return reads, writes, kills

    def rewrite(self, block: Block, values: dict[_Slot, Value], live_out: _Slots) -> None:
        """`values` are those of the slots at the block's start, and then at its end."""
        ops = [op for op in block if op in self._slots or isinstance(op, Structured)]
        live_after, live = {}, live_out
        for op in reversed(ops):
            reads, _, kills = self._effects(op)
            live_after[op], live = live, (live - kills) | reads
        for op in ops:
            with before(op):
                if isinstance(op, memref.Store):
                    values[self._slots[op]] = op.value
                    op.erase()
                elif isinstance(op, memref.Load):
                    op.replace_with(_read(values, self._slots[op]))
                elif any(self._effects(op)):
                    self._carry(op, values, live_after[op])

    def _carry(self, op: Operation, values: dict[_Slot, Value], live: _Slots) -> None:
        reads, writes, _ = self._effects(op)
        is_loop = not isinstance(op, scf.If)
        carried = sorted(writes & (live | reads if is_loop else live), key=lambda slot: slot[:2])
        types = [slot[2] for slot in carried]
        inits = [_read(values, slot) for slot in carried if is_loop]
        for region in op.regions:
            if carried and not region.blocks:
                with at_end(region.add_block()):
                    scf.Yield()
            for block in region.blocks:
                inside = values | {slot: block.add_argument(slot[2]) for slot in carried if is_loop}
                self.rewrite(block, inside, frozenset(carried))
                with before(end := block.terminator):
                    end.operands = [*end.operands, *[_read(inside, slot) for slot in carried]]
        if carried:
            operands, count = [*op.operands, *inits], len(op.results)
            new = op.create(
                operands, [*op.result_types, *types], op.attributes, op.regions, site=op.site
            )
            op.replace_with(insert(new).results[:count])
            values.update(zip(carried, new.results[count:], strict=True))


def _read(values: dict[_Slot, Value], slot: _Slot) -> Value:
    return values.get(slot) or arith.Constant(0, slot[2])
