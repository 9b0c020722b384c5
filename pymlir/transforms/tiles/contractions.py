"""A contraction's layouts and its code: on matrix cores if the chip's fit, and else by FMAs.

Everything is said in the bits of an iteration's number. An instruction does not care which rows,
columns or values of k it works on, so each of its bits may stand for any bit of the right kind.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

from pymlir.analysis.alignment import WIDEST_ACCESS
from pymlir.analysis.sizes import byte_size
from pymlir.dialects import arith, vector
from pymlir.dialects.vector.combining import combine
from pymlir.ir import IntegerAttr, Value, element_type
from pymlir.layouts import Bases, Layout, apply, images, log2, power_of_two_above
from pymlir.matrix_instructions import MatrixInstruction
from pymlir.transforms.gpu.matrix_ops import multiply
from pymlir.transforms.tiles.accesses import Access
from pymlir.transforms.tiles.fragments import CHUNK, Fragment, Register, joined, registers_of
from pymlir.transforms.tiles.team import Team
from pymlir.transforms.vector.reductions import converted

FASTMATH = "fastmath"
"""On a `vector.contract`: the flags of its multiplications and additions."""
MFMA_ROWS = "mfma_rows"
"""On one: 16 or 32, to prefer the matrix instruction that has so many rows."""

_LEAST_SIDE = 8
_FMA_RUN = 4


def _taken(bits: list[int], count: int) -> Bases:
    """Remove the first `count`. Zeros, which mean copies, make up for missing ones."""
    return tuple([bits.pop(0) if bits else 0 for _ in range(count)])


def _placed(local: Layout, rows: Bases, columns: Bases) -> Layout:
    """An instruction's operand, its rows and columns standing for these bits."""

    def moved(bases: Bases) -> Bases:
        return tuple([apply(columns + rows, basis) for basis in bases])

    return Layout(local.shape, *map(moved, local[1:]))


class Factor(NamedTuple):
    """What is known of an operand beforehand."""

    layout: Layout | None = None
    access: Access | None = None
    """If it comes straight from memory."""


class Contraction:
    """`layouts` are those of the operands. `local` has, for each, the registers of one step."""

    instruction: MatrixInstruction | None = None
    local: list[Bases]
    described: Sequence[bool] = ()
    """With `wgmma`: whether each factor stays in shared memory."""

    def __init__(self, op: vector.Contract, team: Team) -> None:
        self.op, self.team, self.axes = op, team, op.axes
        self.space = Layout(tuple([power_of_two_above(size) for size, _ in op.iteration_dims]))
        lhs, rhs, kept = self.axes
        self.first = int(bool(kept) and kept[-1] in lhs and kept[-1] not in rhs)
        """The operand whose own dimensions are the rows. The result's last is a column."""
        left, right = self.axes[self.first], self.axes[1 - self.first]
        self.rows = self._bits([dim for dim in kept if dim not in right])
        self.columns = self._bits([dim for dim in kept if dim not in left])
        self.batches = self._bits([dim for dim in kept if dim in left and dim in right])
        self.depth = self._bits([dim for dim in dict.fromkeys(lhs + rhs) if dim not in kept])
        self.layouts: list[Layout] = []

    def _bits(self, dims: Sequence[int]) -> list[int]:
        return [bit for dim in reversed(dims) for bit in self.space.bits_of(dim)]

    def seen_by(self, operand: int, work: Layout) -> Layout:
        dims = self.axes[operand]
        return work.projected([self.space.shape[dim] for dim in dims], dims)

    def element_of(self, operand: int, iteration: int) -> int:
        shape = tuple([self.space.shape[dim] for dim in self.axes[operand]])
        point = self.space.coordinates(iteration)
        return Layout(shape).element([point[dim] for dim in self.axes[operand]])

    def _spread_waves(self, count: int, rows: list[int], columns: list[int], bias: int) -> Bases:
        """Take the top bits, of whichever side has more left."""
        batches, found = list(self.batches), []
        for _ in range(count):
            side = batches or (rows if rows and len(rows) + bias >= len(columns) else columns)
            found.append(side.pop() if side else 0)
        return tuple(found[::-1])

    def _finish(self, operands: Sequence[Layout], waves: Bases) -> None:
        """From one step's rows, columns and result. The registers get all the bits left over."""
        order = [self.first, 1 - self.first, 2]
        ordered = [operands[order.index(n)] for n in range(3)]
        self.local = [each.registers for each in ordered]
        every = (*self.depth, *self.columns, *self.rows, *self.batches)
        used = {*waves, *[basis for each in operands for bases in each[1:] for basis in bases]}
        self.repeats = tuple([bit for bit in every if bit not in used])
        self.layouts = []
        for number, each in enumerate(ordered):
            registers = (*each.registers, *self.repeats)
            work = Layout(self.space.shape, registers, each.lanes, each.waves + waves)
            self.layouts.append(self.seen_by(number, work))

    def candidates(self) -> list[MatrixInstruction]:
        """The chip's instructions that suit the types and the sizes, the best first."""
        op, team = self.op, self.team
        rows, columns, depth = (1 << len(each) for each in (self.rows, self.columns, self.depth))
        lhs, rhs, kept = self.axes
        is_product = op.kind == "add" and set(lhs) ^ set(rhs) <= set(kept)
        if not is_product or min(rows, columns) < _LEAST_SIDE:
            return []
        found = [
            each
            for each in team.chip.matrix_instructions
            if (each.input, each.output) == (element_type(op.lhs.type), element_type(op.type))
            if each.lanes == team.lanes and each.k <= depth and 1 << len(each.c.waves) <= team.waves
        ]

        if isinstance(asked := op.attributes.get(MFMA_ROWS), IntegerAttr):
            found.sort(key=lambda each: each.m != asked.value)

        def is_too_large(each: MatrixInstruction) -> bool:
            has_copies = each.m > rows or each.n > columns
            waves = team.waves >> len(each.c.waves)
            return has_copies or each.m * each.n * waves > rows * columns << len(self.batches)

        small = sorted(filter(is_too_large, found), key=lambda each: each.m * each.n)
        return [each for each in found if each not in small] + small

    def plan_on_cores(
        self, instruction: MatrixInstruction, factors: Sequence[Factor], keeps_rows: bool
    ) -> None:
        """With `keeps_rows`, a wave has whole rows if it can, as a row's reduction likes."""
        self.instruction = instruction
        # Where a lane's results run down a column, the transposed product makes them adjacent.
        is_turned = instruction.c.registers[0] >= instruction.n and instruction.m == instruction.n
        rows, columns = list(self.rows), list(self.columns)
        sides = (instruction.n, instruction.m) if is_turned else (instruction.m, instruction.n)
        spare = [bits[log2(size) :] for bits, size in zip((rows, columns), sides, strict=True)]
        count = log2(self.team.waves) - len(instruction.c.waves)
        bias = (
            99 if keeps_rows or instruction.family == "wgmma" else log2(sides[0]) - log2(sides[1])
        )
        waves = self._spread_waves(count, spare[0], spare[1], bias)
        own = []
        for bits, size, left, operand in zip(
            (rows, columns), sides, spare, (self.first, 1 - self.first), strict=True
        ):
            if self._is_read_along(operand, factors[operand], bits[0]):
                del bits[: min(len(left), 3)]  # The repeats get these, for wider loads.
            own.append(_taken(bits, log2(size)))
        if is_turned:
            self.first, own = 1 - self.first, own[::-1]
        depth = self._depth_order(instruction, factors)
        a, b = _placed(instruction.a, own[0], depth), _placed(instruction.b, depth, own[1])
        self._finish([a, b, _placed(instruction.c, own[0], own[1])], waves)

    def _is_read_along(self, operand: int, factor: Factor, bit: int) -> bool:
        access = factor.access
        if access is None or access.fastest is None or access.width == 1:
            return False
        if self.team.chip.has_matrix_loads and access.is_shared:
            return False
        return self.space.bits_of(self.axes[operand][access.fastest])[:1] == (bit,)

    def _depth_order(self, instruction: MatrixInstruction, factors: Sequence[Factor]) -> Bases:
        """The bit of k that each of the instruction's stands for."""
        local, count, depth = instruction.a, log2(instruction.k), list(self.depth)
        for operand, (layout, _) in enumerate(factors):
            if layout is None or instruction.family == "wgmma":
                continue
            # Follow an operand that is in registers already, so that it need not move.
            held = {self.element_of(operand, bit): bit for bit in depth}
            pairs = zip(local.along(1, local.lanes), layout.lanes, strict=True)
            fixed = {own: held[basis] for own, basis in pairs if own and basis in held}
            rest = [bit for bit in depth if bit not in fixed.values()]
            return tuple([fixed.get(1 << n) or rest.pop(0) for n in range(count)])
        in_memory = [each.access for each in factors if each.access is not None]
        if not (self.team.chip.has_matrix_loads and any(each.is_shared for each in in_memory)):
            run = log2(local.run(1))
            wanted = log2(WIDEST_ACCESS // byte_size(instruction.input)) - run
            del depth[run : run + max(0, min(wanted, len(depth) - count))]
        return tuple(depth[:count])

    def plan_on_lanes(self) -> None:
        """Each lane has blocks of 4 x 4 results, which it updates for one k after another."""
        rows, columns, batches = list(self.rows), list(self.columns), list(self.batches)
        threads = log2(self.team.size)
        each = max(len(rows) + len(columns) + len(batches) - threads, 0)
        wide = min(len(columns), max((each + 1) // 2, each - len(rows)))
        tall = min(len(rows), each - wide)
        run = log2(_FMA_RUN)
        block = _taken(columns, min(wide, run)) + _taken(rows, min(tall, run))
        spare = [max(tall - run, 0), max(wide - run, 0)]
        free = [len(rows) - spare[0], len(columns) - spare[1]]
        lanes = log2(self.team.lanes)
        across = min(free[1], max((lanes + 1) // 2, lanes - free[0]))
        down = min(free[0], lanes - across)
        lane_bits = _taken(columns, across) + _taken(rows, down)
        lane_bits += _taken(batches, lanes - len(lane_bits))
        block += _taken(columns, spare[1]) + _taken(rows, spare[0])
        waves = _taken([*columns, *rows, *batches], threads - lanes)
        step = Layout(self.space.shape, block, lane_bits)
        self._finish([step] * 3, waves)

    def steps(self) -> list[tuple[int, int]]:
        """Where each step starts, along k and in the result, in the order of k."""
        deep = tuple([bit for bit in self.repeats if bit in self.depth])
        others = tuple([bit for bit in self.repeats if bit not in deep])
        return list(product(images(deep), images(others)))

    def registers(self, operand: int, fragment: Fragment, start: int) -> list[Register]:
        bases = [self.element_of(operand, basis) for basis in self.local[operand]]
        return fragment.picked(bases, self.element_of(operand, start))

    def assembled(self, sums: dict[int, list[Register]]) -> Fragment:
        """The result, from the registers of the step that starts at each place."""
        layout, found = self.layouts[2], {}
        for start, registers in sums.items():
            for step, register in zip(images(self.local[2]), registers, strict=True):
                found[self.element_of(2, start ^ step)] = register
        ordered = [found[element] for element in images(layout.registers)]
        return Fragment(layout, element_type(self.op.type), ordered)

    def _is_padding(self, iteration: int) -> bool:
        pairs = zip(self.space.coordinates(iteration), self.op.iteration_dims, strict=True)
        return any(at >= size for at, (size, _) in pairs)

    def build(self, operands: Sequence[Fragment]) -> Fragment:
        sums: dict[int, list[Register]] = {}
        given = self.op.attributes.get(FASTMATH)
        flags = (
            arith.FastMath.view(given) if given and arith.FastMath.accepts(given) else frozenset()
        )
        built: dict[tuple[Register, ...], Value] = {}

        def vector_of(registers: Sequence[Register]) -> Value:
            if (key := tuple(registers)) not in built:
                built[key] = joined(registers)
            return built[key]

        for deep, start in self.steps():
            total = sums.get(start) or self.registers(2, operands[2], start)
            sums[start] = total
            if self._is_padding(deep):
                continue
            a, b = [self.registers(n, operands[n], start ^ deep) for n in (0, 1)]
            if self.instruction is not None:
                first, second = (b, a) if self.first else (a, b)
                pair = vector_of(first), vector_of(second)
                sums[start] = registers_of(multiply(self.instruction, *pair, joined(total)))
                continue
            sums[start] = []
            for at in range(0, len(total), CHUNK):
                x, y, old = [vector_of(each[at : at + CHUNK]) for each in (a, b, total)]
                x, y = [converted(each, operands[2].element) for each in (x, y)]
                term = combine("mul", x, y, flags)
                sums[start] += registers_of(combine(self.op.kind, old, term, flags))
        return self.assembled(sums)

    @property
    def chunk(self) -> int:
        """The registers of the result that one op makes."""
        count = 1 << len(self.local[2])
        if self.described:
            return count << len([bit for bit in self.repeats if bit in self.columns])
        return count if self.instruction else min(count, CHUNK)
