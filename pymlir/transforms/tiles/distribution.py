"""Rewrites each op on whole tiles as what one work-item does with its registers."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from math import prod
from operator import add

from pymlir.analysis.forms import Form
from pymlir.dialects import arith, ub, vector
from pymlir.dialects.vector.base import dense_of
from pymlir.dialects.vector.combining import combine, neutral
from pymlir.ir import (
    Block,
    DenseElementsAttr,
    MLIRError,
    Operation,
    Type,
    Value,
    VectorType,
    before,
    element_type,
    i1,
    index,
    insert,
)
from pymlir.ir.builder import current_point
from pymlir.layouts import Layout, images
from pymlir.ods import Elementwise
from pymlir.transforms.gpu.matrix_ops import retyped
from pymlir.transforms.tiles import rules, warpgroups
from pymlir.transforms.tiles.accesses import READS, WRITES, Access, mask_overhang
from pymlir.transforms.tiles.assignment import Assignment, can_wait
from pymlir.transforms.tiles.exchanges import MOST_EXCHANGED_BYTES, Exchanges
from pymlir.transforms.tiles.fragments import (
    CHUNK,
    Fragment,
    each_chunk,
    padded_shape,
    scalar,
    shape_of,
)
from pymlir.transforms.tiles.memory import Mover
from pymlir.transforms.tiles.points import REARRANGING, PointBuilder, Points
from pymlir.transforms.tiles.rules import Box, Foreign
from pymlir.transforms.tiles.team import Team

_SECTOR_BYTES = 32


def distribute(
    scope: Operation,
    tiles: Collection[Value],
    team: Team,
    given: Mapping[Value, Layout] = {},
    foreign: Callable[[Operation], Foreign | None] = lambda op: None,
    known: Mapping[Value, Form] = {},
    hints: Sequence[tuple[Value, Layout]] = (),
) -> None:
    """Spread `tiles`, vectors in `scope` on which all of the team agrees, over the team.

    `given` fixes layouts, `foreign` has the rules for other dialects' ops, and `known` has forms
    of integers that the analysis cannot find. Each of the `hints` holds where nothing earlier does.
    """
    ops, chosen, others = plan(scope, tiles, team, given, foreign, known, hints)
    _Distribution(chosen, Points(known), others).run(ops)


def plan(
    scope: Operation,
    tiles: Collection[Value],
    team: Team,
    given: Mapping[Value, Layout] = {},
    foreign: Callable[[Operation], Foreign | None] = lambda op: None,
    known: Mapping[Value, Form] = {},
    hints: Sequence[tuple[Value, Layout]] = (),
) -> tuple[list[Operation], Assignment, dict[Operation, Foreign]]:
    """The ops that `distribute` would rewrite, the layouts, and the foreign ops' rules."""
    spread = dict.fromkeys(tiles)

    def touches(op: Operation) -> bool:
        return any(each in spread for each in (*op.operands, *op.results))

    for op in list(filter(touches, scope.walk())):
        if isinstance(op, vector.TransferRead | vector.TransferWrite):
            mask_overhang(op)
            if op.mask is not None and op.mask not in spread:
                made = [*(op.mask.operands if isinstance(op.mask, arith.AndI) else ()), op.mask]
                spread |= dict.fromkeys(made)
    others = {op: rule for op in scope.walk() if (rule := foreign(op)) is not None}
    ops = [op for op in scope.walk() if op in others or touches(op)]
    for op in ops:
        if op not in others and (cause := rules.obstacle(op)):
            raise op.error(f"cannot be spread over lanes: {cause}")
    ordered = [
        value
        for op in ops
        for value in (*op.results, *[v for _, own in rules.carried_arguments(op) for v in own])
        if value in spread
    ]
    chosen = Assignment(ops, dict.fromkeys(ordered), team, Points(known), given, others, hints)
    return ops, chosen, others


class _Distribution:
    def __init__(
        self, layouts: Assignment, points: Points, foreign: Mapping[Operation, Foreign]
    ) -> None:
        self.layouts, self.points, self.foreign = layouts, points, foreign
        self.team, self.tiles = layouts.team, layouts.tiles
        self.fragments: dict[Value, Fragment] = {}
        self._fetched: dict[tuple[Value, Layout, Block | None], Fragment] = {}
        self._exchanges: dict[Block | None, Exchanges] = {}
        self._carriers: dict[Operation, Sequence[Value]] = {}
        self._replaced: dict[Block, Sequence[Value]] = {}
        self._chunks = {plan.layouts[2]: plan.chunk for plan in layouts.contractions.values()}

    def run(self, ops: Sequence[Operation]) -> None:
        for op in ops:
            if op.results and self.layouts.free.issuperset(op.results):
                continue
            with before(op):
                try:
                    results = self._rewrite(op)
                except MLIRError as error:
                    raise error.at(op.site) from None
                for old, new in zip(op.results, results, strict=True):
                    if old in self.tiles:
                        assert isinstance(new, Fragment)
                        self.fragments[old] = new
                    else:
                        is_held = isinstance(new, Fragment)
                        old.replace_all_uses_with(scalar(new.registers[0]) if is_held else new)  # type: ignore[union-attr,arg-type]
        for op in reversed(ops):
            op.erase()
        for block, olds in self._replaced.items():
            block.erase_arguments([each.number for each in olds])

    @property
    def here(self) -> Exchanges:
        point = current_point.get()
        block = point.block if point else None
        if block not in self._exchanges:
            self._exchanges[block] = Exchanges(self.team, self.points, PointBuilder())
        return self._exchanges[block]

    def fetch(self, value: Value, layout: Layout) -> Fragment:
        """A tile, or a scalar in each element, in this layout."""
        if value not in self.tiles:
            return Fragment.splat(layout, value)
        point = current_point.get()
        key = value, layout, point.block if point else None
        if key not in self._fetched:
            if value in self.fragments:
                self._fetched[key] = self.here.convert(self.fragments[value], layout)
            else:
                assert value.op is not None
                self._fetched[key] = self._compute(value.op, layout)[value.number]
        return self._fetched[key]

    def layout_of(self, tile: Value) -> Layout:
        if tile in self.fragments:
            return self.fragments[tile].layout
        return self.layouts.get(tile) or self.team.blocked(padded_shape(tile))

    def _held(self, value: Value) -> Fragment:
        """A tile, in whichever layout costs nothing."""
        return self.fetch(value, self.layout_of(value))

    def _rewrite(self, op: Operation) -> Sequence[Fragment | Value]:
        if op in self.foreign:
            return self.foreign[op].build(self)
        if isinstance(op, (*rules.CONTROL, *rules.EXITS)):
            return self._control(op)
        if isinstance(op, READS):
            return [self._read(op)]
        if isinstance(op, WRITES):
            self._write(op, op.value)
            return []
        if isinstance(op, vector.Contract):
            return [self._contract(op)]
        if isinstance(op, vector.BitCast):
            return [self._bit_cast(op)]
        if isinstance(op, rules.REDUCTIONS):
            return [self._reduce(op)]
        if isinstance(op, (*rules.EXTRACTS, *rules.INSERTS)):
            return [self._slice(op)]
        return self._compute(op, self.layouts[op.results[0]])

    def _bit_cast(self, op: vector.BitCast) -> Fragment:
        own = rules.bit_cast_layout(self.layouts[op], op.source)
        layout = rules.bit_cast_layout(own, op)
        source = self.fetch(op.source, rules.bit_cast_layout(layout, op.source))
        size = max(CHUNK, source.layout.register_count // layout.register_count)
        return Fragment.of(layout, [retyped(e, element_type(op.type)) for e in source.chunks(size)])

    def _compute(self, op: Operation, layout: Layout) -> Sequence[Fragment]:
        """An op that can give any layout."""
        element = element_type(op.results[0].type)
        if isinstance(op, arith.DivUI | arith.RemUI) and element is index and self.points.knows(op):
            if (divisor := dense_of(op.rhs)) and divisor.is_splat and divisor.element().value > 0:
                return [self._by_forms(op, layout)]
        if op.has(Elementwise):
            return self._elementwise(op, layout)
        if isinstance(op, REARRANGING):
            own = rules.source_layout(op, layout)
            source = self.fetch(op.source, own)
            if isinstance(op, vector.Broadcast):
                moved = [
                    rules.source_layout(op, Layout(layout.shape, (), (basis,))).lanes[0]
                    for basis in layout.registers
                ]
                return [Fragment(layout, element, source.picked(moved))]
            return [source._replace(layout=layout)]
        if isinstance(op, vector.Step):
            return [self.here.coordinates(layout, 0)]
        if isinstance(op, vector.CreateMask | vector.ConstantMask):
            bounds = op.bounds if isinstance(op, vector.CreateMask) else op.mask_dim_sizes
            mask = self.here.within(layout.reshaped(layout.shape or (1,)), bounds)
            mask = mask or Fragment.splat(layout, arith.Constant(1, i1))
            return [mask._replace(layout=layout)]
        if isinstance(op, ub.Poison):
            return [Fragment.splat(layout, ub.Poison(type=element))]
        return [self._constant(op.results[0], layout)]

    def _by_forms(self, tile: Value, layout: Layout) -> Fragment:
        """A lane's neighbouring coordinates mostly have one quotient, which is then made once."""
        origin = self.team.origin(layout)
        points = [map(add, origin, layout.coordinates(each)) for each in images(layout.registers)]
        forms = [self.points.form(tile, tuple(point)) for point in points]
        return Fragment.of(layout, list(map(self.here.build, forms)))

    def _constant(self, value: Value, layout: Layout) -> Fragment:
        dense, shape = dense_of(value), shape_of(value)
        if dense is None:
            raise MLIRError("a constant tile needs dense elements")
        if dense.is_splat:
            return Fragment.splat(layout, arith.Constant(dense.element()))
        flat = VectorType([prod(shape)], element_type(value.type))
        table, origin = (
            arith.Constant(DenseElementsAttr(flat, dense.data)),
            self.team.origin(layout),
        )
        parts = []
        for element in images(layout.registers):
            number = Form()
            for at, step, size in zip(origin, layout.coordinates(element), shape, strict=True):
                number = number * size + (at + step) % size
            parts.append(vector.Extract.at(table, self.here.build(number)))
        return Fragment.of(layout, parts)

    def _elementwise(self, op: Operation, layout: Layout) -> Sequence[Fragment]:
        operands = [self.fetch(each, layout) for each in op.operands]
        if isinstance(op, rules.DIVISIONS):
            operands[1] = self.here.padded_with(operands[1], shape_of(op), 1)
        made: dict[tuple[object, ...], Operation] = {}
        parts = []
        for start in range(0, layout.register_count, CHUNK):
            chunks = [each._replace(registers=each.registers[start:][:CHUNK]) for each in operands]
            if (key := tuple([tuple(each.registers) for each in chunks])) not in made:
                count = len(chunks[0].registers)
                types = [VectorType([count], element_type(type)) for type in op.result_types]
                inputs = [each.whole() for each in chunks]
                made[key] = insert(op.create(inputs, types, op.attributes, site=op.site))
            parts.append(made[key].results)
        return [Fragment.of(layout, pieces) for pieces in zip(*parts, strict=True)]

    def _access(self, op: Operation) -> Access:
        access, planned = Access.of(op, self.points), self.layouts.accesses[op]
        access.fastest, access.width = planned.fastest, planned.width
        return access

    def _mover(self, access: Access, layout: Layout) -> Mover:
        return Mover(access, layout, self.team, self.here.build, self.fetch)

    def _better_layout(self, access: Access, layout: Layout) -> Layout:
        """One that is worth converting for, where this one would waste most of each sector."""
        if access.is_shared or access.fastest is None or self.team.scratch is None:
            return layout
        # A large tile moves in pieces, which both layouts tell apart by their registers.
        shape = list(access.padded)
        for dim in sorted(range(len(shape)), key=lambda dim: dim == access.fastest):
            for bit in reversed(layout.bits_of(dim)):
                if (
                    prod(shape) * access.element_bytes <= MOST_EXCHANGED_BYTES
                    or bit not in layout.registers
                ):
                    break
                shape[dim] //= 2
        if prod(shape) * access.element_bytes > MOST_EXCHANGED_BYTES:
            return layout
        run = min(access.width, max(1, prod(shape) // self.team.size))
        best = self.team.blocked(shape, access.fastest, run).repeated(layout.shape)
        burst = access.burst_bytes(layout)
        is_poor = burst < _SECTOR_BYTES // 2 and access.burst_bytes(best) >= 8 * burst
        return best if is_poor else layout

    def _read(self, op: Operation) -> Fragment:
        access, layout = self._access(op), self.layouts[op.results[0]]
        is_lazy = can_wait(op)
        chosen = layout if is_lazy else self._better_layout(access, layout)
        return self._mover(access, chosen).read(is_lazy)

    def _write(self, op: Operation, value: Value) -> None:
        access = self._access(op)
        if value in self.layouts.free:
            layout = access.coalesced(self.team)
        else:
            layout = self._better_layout(access, self._widened(access, self._held(value).layout))
        self._mover(access, layout).write(self.fetch(value, layout))

    def _widened(self, access: Access, layout: Layout) -> Layout:
        """Lanes that write less than a sector together trade elements, to write more each."""
        if access.is_shared or access.fastest is None:
            return layout
        if not access.element_bytes < access.burst_bytes(layout) < _SECTOR_BYTES:
            return layout
        bits = layout.bits_of(access.fastest)
        wanted = [bit for bit in bits[: access.width.bit_length() - 1] if bit in layout.lanes]
        spare = [bit for bit in bits[access.width.bit_length() - 1 :] if bit in layout.registers]
        trade = dict(zip(wanted, spare, strict=False))
        trade |= {new: old for old, new in trade.items()}
        registers, lanes = (tuple([trade.get(b, b) for b in bases]) for bases in layout[1:3])
        return layout._replace(registers=registers, lanes=lanes)

    def _contract(self, op: vector.Contract) -> Fragment:
        plan = self.layouts.contractions[op]

        def operand(number: int) -> Fragment:
            value, layout = op.operands[number], plan.layouts[number]
            fragment = self.fetch(value, layout)
            if number == 2 or plan.instruction is None:
                return fragment
            pairs = zip(plan.axes[number], shape_of(value), layout.shape, strict=True)
            bounds = [whole if axis in plan.axes[2] else size for axis, size, whole in pairs]
            return self.here.padded_with(fragment, bounds, 0)

        if not plan.described:
            return plan.build([operand(number) for number in range(3)])
        sources = [
            self._access(each.op) if is_described and each.op else None
            for each, is_described in zip(op.operands, plan.described, strict=False)
        ]
        return warpgroups.build(plan, sources, operand, self.here.build)

    def _reduce(self, op: vector.Reduction | vector.MultiReduction) -> Fragment:
        source, dims = self._held(op.source), rules.reduced_dims(op)
        if op.source in self.fragments and op.source.op in self.layouts.accesses:
            source = self.fetch(op.source, self.layouts[op.source])
        pairs = enumerate(zip(shape_of(op.source), source.layout.shape, strict=True))
        bounds = [size if dim in dims else whole for dim, (size, whole) in pairs]
        source = self.here.padded_with(source, bounds, neutral(op.kind, source.element))
        total = self.here.reduce(op.kind, source, dims)
        if op.acc is None:
            return total
        return each_chunk(partial(combine, op.kind), self.fetch(op.acc, total.layout), total)

    def _slice(self, op: Operation) -> Fragment:
        box = Box.of(op)
        assert box is not None
        part = self.layouts.get(box.part) or box.inner(self._held(box.whole).layout)
        if box.part not in self.tiles:
            part = self.team.blocked(())
        whole = self.fetch(box.whole, box.outer(part))
        count = part.register_count
        first = images(whole.layout.registers).index(whole.layout.element(box.start))
        if isinstance(op, rules.EXTRACTS):
            return Fragment(part, whole.element, whole.registers[first : first + count])
        registers = list(whole.registers)
        registers[first : first + count] = self.fetch(box.part, part).registers
        return whole._replace(registers=registers)

    def _pieces(self, value: Value, carrier: Value) -> list[Value]:
        """What stands for `value` where it is passed on as `carrier`."""
        if carrier not in self.tiles:
            return [value]
        layout = self.layouts[carrier]
        return self.fetch(value, layout).chunks(self._chunks.get(layout, CHUNK))

    def _piece_types(self, carrier: Value) -> list[Type]:
        if carrier not in self.tiles:
            return [carrier.type]
        layout = self.layouts[carrier]
        size = min(self._chunks.get(layout, CHUNK), layout.register_count)
        return [VectorType([size], element_type(carrier.type))] * (layout.register_count // size)

    def _regrouped(self, olds: Sequence[Value], news: Sequence[Value]) -> list[Fragment | Value]:
        left = iter(news)
        groups = [[next(left) for _ in self._piece_types(old)] for old in olds]
        return [
            Fragment.of(self.layouts[old], group) if old in self.tiles else group[0]
            for old, group in zip(olds, groups, strict=True)
        ]

    def _passed(self, values: Sequence[Value], carriers: Sequence[Value]) -> list[Value]:
        """The last of the values go to the carriers; any before them steer the control flow."""
        count = len(values) - len(carriers)
        pairs = zip(values[count:], carriers, strict=True)
        return [*values[:count], *[piece for pair in pairs for piece in self._pieces(*pair)]]

    def _control(self, op: Operation) -> Sequence[Fragment | Value]:
        if op.is_terminator:
            insert(op.create(self._passed(op.operands, self._carriers[op]), (), site=op.site))
            return []
        self._carriers |= rules.carriers(op)
        for _, olds in rules.carried_arguments(op)[-1:]:  # These get what the results get.
            pairs = zip(olds, op.results, strict=True)
            self.layouts |= {old: self.layouts[last] for old, last in pairs if old in self.tiles}
        operands = self._passed(op.operands, self._carriers[op])
        for block, olds in rules.carried_arguments(op):
            types = [type for each in olds for type in self._piece_types(each)]
            news = self._regrouped(olds, [block.add_argument(type, op.site) for type in types])
            for old, new in zip(olds, news, strict=True):
                if isinstance(new, Fragment):
                    self.fragments[old] = new
                else:
                    old.replace_all_uses_with(new)
            self._replaced[block] = olds
        types = [type for each in op.results for type in self._piece_types(each)]
        twin = insert(op.create(operands, types, op.attributes, site=op.site))
        for region in op.regions:
            twin.add_region().take_blocks(region)
        return self._regrouped(op.results, twin.results)
