"""The reductions of an `scf.parallel`, across the PEs of the herd that it becomes."""

from __future__ import annotations

from collections.abc import Sequence

from pymlir.dialects import affine, air, arith, memref, scf
from pymlir.ir import (
    AffineExpr,
    AffineSymbol,
    Block,
    IntegerAttr,
    IntegerSet,
    MemRefType,
    Operation,
    Region,
    Symbols,
    Value,
    after,
    at_end,
    before,
    detached,
)
from pymlir.ir.builder import insert
from pymlir.ir.symbols import nearest_symbol_table
from pymlir.transforms import indices as ix


def reduce_across_herd(
    loop: scf.Parallel, herd: air.Herd, ids: Sequence[Value], counts: Sequence[ix.Index]
) -> None:
    """Give the loop's results other definitions. Its body has moved into `herd`."""
    sizes, end = ix.integers(counts), loop.body.entry.terminator
    if sizes is None or 0 in sizes:
        raise loop.error("with a reduction needs constant bounds, and at least one iteration")
    for part, combine, init, result in zip(
        end.operands, end.regions, loop.inits, loop.results, strict=True
    ):
        if result.type is air.token:
            with before(herd.body.entry.terminator):
                air.WaitAll(dependencies=[part])
            result.replace_all_uses_with(init)
        elif not isinstance(result.type, MemRefType):
            result.replace_all_uses_with(_gathered(herd, ids, sizes, part, combine, init))
        elif len(sizes) == 1 and result.type.is_static:
            _cascade(herd, ids[0], sizes[0], part, combine, init, result)
        else:
            raise loop.error("can reduce buffers only of static shape, and along one dimension")


def _combined(combine: Region, lhs: Value, rhs: Value) -> Value:
    values: dict[Value, Value] = dict(zip(combine.arguments, (lhs, rhs), strict=True))
    for op in combine.entry.ops[:-1]:
        insert(op.clone(values))
    result = combine.entry.terminator.operands[0]
    return values.get(result, result)


def _gathered(
    herd: air.Herd,
    ids: Sequence[Value],
    sizes: list[int],
    part: Value,
    combine: Region,
    init: Value,
) -> Value:
    """Each PE leaves its part in the segment's memory, where they are combined in order."""
    with before(herd):
        count = ix.product(sizes)
        assert isinstance(count, int)
        parts = memref.Alloc(type=MemRefType([count], part.type, None, IntegerAttr(air.SHARED)))
    with before(herd.body.entry.terminator):
        memref.Store(part, parts, [ix.value(ix.dot(ids, ix.row_major(sizes)))])
    with after(herd):
        [total] = scf.for_(
            0, count, 1, [init], lambda n, x: [_combined(combine, x, memref.Load(parts, [n]))]
        )
        memref.Dealloc(parts)
    return total


def _branch(pe: Value, *constraints: AffineExpr, is_equality: bool) -> tuple[Block, Block]:
    condition = IntegerSet(0, 1, constraints, (is_equality,) * len(constraints))
    op = affine.If(condition, [pe], result_types=[])
    for region in op.regions:
        with at_end(region.add_block()):
            affine.Yield()
    return op.then_region.entry, op.else_region.entry


def _initial(init: Value, result: Value, herd: Operation) -> Value:
    """A PE's own buffer that holds the initial value."""
    buffer = memref.Alloc(type=result.type)
    earlier = [user for user in init.users if user.block is not herd.block or user.is_before(herd)]
    if isinstance(init, memref.Alloc) and [user.name for user in earlier] == ["linalg.fill"]:
        if earlier[0].block is herd.block:
            insert(earlier[0].clone({init: buffer}))
            return buffer
    memref.Copy(init, buffer)
    return buffer


def _cascade(
    herd: air.Herd, pe: Value, count: int, part: Value, combine: Region, init: Value, result: Value
) -> None:
    """Each PE adds its part to what the next one sends, so that the first ends with the total."""
    module, symbols, name = nearest_symbol_table(herd), Symbols(), ""
    assert module is not None
    if count > 1:
        names = [f"channel_{number}" for number in range(len(symbols.table(module)) + 1)]
        with detached(herd.site):
            name = next(each for each in names if each not in symbols.table(module))
            channel = air.Channel(name, [count - 1], "npu_cascade")
        symbols.insert(module, channel, module.regions[0].entry.first_op)
    readers: list[Operation] = []
    op = result.op and result.op.next_op
    while isinstance(op, air.DmaMemcpyNd) and op.src is result and not op.results:
        readers.append(op)
        op = op.next_op

    def stage(block: Block, receives: bool, sends: bool) -> None:
        with before(block.terminator, herd.site):
            incoming = _initial(init, result, herd)
            if receives:
                air.ChannelGet(name, [pe], **air.Window(incoming).fields("dst"))
            total = _combined(combine, part, incoming)
            if sends:
                previous = arith.SubI(pe, ix.value(1))
                air.ChannelPut(name, [previous], **air.Window(total).fields("src"))
            else:
                memref.Copy(total, init)
                for reader in readers:
                    insert(reader)

    position = AffineSymbol(0)
    rest = herd.body.entry
    if count > 1:
        with before(rest.terminator, herd.site):
            last, rest = _branch(pe, position - (count - 1), is_equality=True)
        stage(last, receives=False, sends=True)
    if count > 2:
        with before(rest.terminator, herd.site):
            middle, rest = _branch(pe, position - 1, position * -1 + (count - 2), is_equality=False)
        stage(middle, receives=True, sends=True)
    stage(rest, receives=count > 1, sends=False)
    result.replace_all_uses_with(init)
