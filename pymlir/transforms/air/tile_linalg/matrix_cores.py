"""Products of f16 or bf16 matrices on matrix cores, summed in f32.

An instruction does not care which rows, or which values of k, a lane stands for, so long as its
operands and result agree. So each lane takes those that it can read 16 bytes at a time, whichever
way an operand lies, and nothing is transposed in memory.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

from pymlir.dialects import arith, matrix_core, scf
from pymlir.ir import Type, Value, bf16, f16, f32
from pymlir.transforms import indices as ix
from pymlir.transforms.air.tile_linalg.contractions import Contraction, Products, Run
from pymlir.transforms.air.tile_linalg.kernel import Kernel, coordinates
from pymlir.transforms.air.tile_linalg.nest import Operand, Point, join, load, split, store
from pymlir.transforms.air.tile_linalg.staging import for_each_piece
from pymlir.transforms.indices import Index

RUN = 8
"""The elements in 16 bytes, and the values of k that a lane holds."""
QUARTERS = 4
DEPTH = QUARTERS * RUN


class Instruction(NamedTuple):
    """A wave's lanes form `groups`, one for each row of a factor, of four `quarters` of k."""

    op: type[matrix_core.Mfma | matrix_core.MmaSync]
    groups: int
    quarter_is_fastest: bool
    left: Sequence[tuple[int, int]]
    """For each element of the first operand: which of the lane's rows, and of its four k."""
    totals: Sequence[tuple[int, int]]
    """For each element of the result: its row and column, in the lane's block of them."""
    row_spread: int
    column_spread: int
    """A lane's totals have the rows, or columns, of this many groups; its own if 1."""


INSTRUCTIONS = {
    "mfma": Instruction(
        matrix_core.Mfma, 16, False, [(0, k) for k in range(4)], [(e, 0) for e in range(4)], 4, 1
    ),
    "mma-sync": Instruction(
        matrix_core.MmaSync,
        8,
        True,
        [(row, pair + k) for pair in (0, 2) for row in (0, 1) for k in (0, 1)],
        [(row, e) for row in (0, 1) for e in (0, 1)],
        1,
        2,
    ),
}


def _unwidened(value: Value) -> Value:
    return value.operands[0] if isinstance(value, arith.ExtF) else value


class CoreProducts(Products):
    total_type = f32
    least_side = 64

    def __init__(
        self, contraction: Contraction, kernel: Kernel, how: Instruction, tile: Sequence[int]
    ) -> None:
        super().__init__(contraction, kernel, tile[0], tile[1])
        self.how = how
        self.wave_tile = {self.m: tile[2], self.n: tile[3]}
        self.slots = {loop: size // how.groups for loop, size in self.wave_tile.items()}
        """How many rows of each factor a lane holds."""
        # The first operand's registers alternate between two rows. That costs no moves if it is
        # the factor whose elements have to be regrouped anyway.
        self.operands = (self.m, self.n) if self._lies_along_k(self.n) else (self.n, self.m)
        self.spread = dict(zip(self.operands, (how.row_spread, how.column_spread), strict=True))
        rows, columns = (self.slots[loop] * self.spread[loop] for loop in self.sides)
        self.shape = rows, columns

    @staticmethod
    def fits(contraction: Contraction) -> bool:
        """Whether the body is `total + a * b`, on types that the instructions take."""
        nest, element = contraction.nest, contraction.left.element
        if element not in (f16, bf16) or contraction.right.element is not element:
            return False
        a, b, total = nest.body.arguments
        match nest.body.terminator.operands[0]:
            case arith.AddF(x, arith.MulF(p, q)) | arith.AddF(arith.MulF(p, q), x):
                is_product = {_unwidened(p), _unwidened(q)} == {a, b}
                return is_product and x is total and total.type in (f32, element)
        return False

    def as_type(self, value: Value, type: Type) -> Value:
        if value.type is type:
            return value
        return arith.ExtF(value, type=type) if type is f32 else arith.TruncF(value, type=type)

    def _lane(self, item: Value) -> tuple[dict[int, Index], Index, Index]:
        """The first row and column of the lane's wave, the lane's group, and its quarter."""
        inner = [self.how.groups, QUARTERS][:: 1 if self.how.quarter_is_fastest else -1]
        waves = [self.tile[loop] // size for loop, size in self.wave_tile.items()]
        *wave, slow, fast = coordinates(item, [*waves, *inner])
        corner = {
            n: ix.multiply(at, self.wave_tile[n]) for n, at in zip(self.tile, wave, strict=True)
        }
        return (corner, slow, fast) if self.how.quarter_is_fastest else (corner, fast, slow)

    def _lies_along_k(self, loop: int) -> bool:
        return self.sides[loop].fastest != loop

    def _order(self, loop: int) -> list[tuple[int, int]]:
        """A lane's rows or columns of totals, as (slot, group within the spread), by address."""
        pairs = list(product(range(self.slots[loop]), range(self.spread[loop])))
        return pairs if self._lies_along_k(loop) else sorted(pairs, key=lambda pair: pair[1])

    def owned(self, item: Value) -> tuple[Sequence[Run], Sequence[Run]]:
        corner, group, quarter = self._lane(item)

        def runs(loop: int) -> list[Run]:
            slots, spread = self.slots[loop], self.spread[loop]
            first = group if spread == 1 else ix.multiply(quarter, spread)
            if not self._lies_along_k(loop):
                return [Run(ix.dot([first], [slots], corner[loop]), slots * spread)]
            start = ix.add(corner[loop], first)
            return [Run(ix.add(start, n * self.how.groups), spread) for n in range(slots)]

        return runs(self.m), runs(self.n)

    def _subscripts(self, loop: int, row: Index, k: Index) -> list[Index]:
        """Where an element lies in its factor's buffer."""
        if self._lies_along_k(loop):
            return [row, k]
        # Quarters read rows whose banks are the same, so each has its runs in another order.
        twist = ix.multiply(ix.divide(k, RUN), 2)
        run = arith.XOrI(ix.value(ix.divide(row, RUN)), ix.value(twist))
        return [k, ix.dot([run], [RUN], ix.remainder(row, RUN))]

    def _stage(self, item: Value, origin: Point, loop: int, each: Operand, buffer: Value) -> None:
        def put(piece: Value, width: int, place: Point) -> None:
            for inside in self.nest.within(self.k, ix.add(origin[self.k], place[self.k]), DEPTH):
                # -0 * 0 is -0, which changes no sum.
                zero = arith.Constant(-0.0 if each is self.left else 0.0, piece.type)
                piece = arith.Select(inside, piece, zero)
            store(piece, buffer, self._subscripts(loop, place[loop], place[self.k]))

        tile = {loop: self.tile[loop], self.k: DEPTH}
        for_each_piece(self.nest, self.kernel, item, each, origin, tile, put)

    def _factors(self, item: Value, loop: int, buffer: Value) -> Sequence[Sequence[Value]]:
        """The lane's elements of one factor, by slot and k."""
        corner, group, quarter = self._lane(item)
        k, slots = ix.multiply(quarter, RUN), self.slots[loop]
        if self._lies_along_k(loop):
            first = ix.add(corner[loop], group)
            rows = [ix.add(first, n * self.how.groups) for n in range(slots)]
            return [split(load(buffer, [row, k], RUN), RUN) for row in rows]
        column = self._subscripts(loop, ix.dot([group], [slots], corner[loop]), k)[1]
        pieces = [load(buffer, [ix.add(k, n), column], slots) for n in range(RUN)]
        return list(zip(*[split(piece, slots) for piece in pieces], strict=True))

    def accumulate(self, origin: dict[int, Index], totals: Value) -> None:
        kernel = self.kernel
        buffers = {
            loop: kernel.shared(
                [self.tile[loop], DEPTH][:: 1 if self._lies_along_k(loop) else -1], e.element
            )
            for loop, e in self.sides.items()
        }
        with scf.loop(0, self.nest.sizes[self.k], DEPTH) as start:
            with kernel.herd() as item:
                for loop, each in self.sides.items():
                    self._stage(item, origin | {self.k: start}, loop, each, buffers[loop])
            with kernel.herd() as item:
                self._multiply(totals, *[self._factors(item, n, buffers[n]) for n in self.operands])

    def _places(self, first_slot: int, second_slot: int) -> list[list[int]]:
        """Where, among the lane's totals, the elements of one instruction's result are."""
        places = []
        for offsets in self.how.totals:
            place = {}
            for loop, slot, n in zip(
                self.operands, (first_slot, second_slot), offsets, strict=True
            ):
                more, group = divmod(n, self.spread[loop])
                place[loop] = self._order(loop).index((slot + more, group))
            places.append([place[self.m], place[self.n]])
        return places

    def _multiply(
        self, totals: Value, left: Sequence[Sequence[Value]], right: Sequence[Sequence[Value]]
    ) -> None:
        how = self.how
        together = len(how.left) // 4
        if together > 1 and self._lies_along_k(self.operands[0]):
            # Regroup it all the same, or ptxas repeats the moves before every instruction.
            left, right = ([[*row[::2], *row[1::2]] for row in each] for each in (left, right))
        steps = range(0, RUN, 4)
        firsts = range(0, len(left), together)
        a = {(i, k): join([left[i + n][k + e] for n, e in how.left]) for i in firsts for k in steps}
        b = {(j, k): join(right[j][k : k + 4]) for j in range(len(right)) for k in steps}
        places = {(i, j): self._places(i, j) for i, j in product(firsts, range(len(right)))}
        sums = {key: join([load(totals, each) for each in place]) for key, place in places.items()}
        for k, (i, j) in product(steps, places):
            sums[i, j] = how.op(a[i, k], b[j, k], sums[i, j])
        for key, place in places.items():
            for part, each in zip(split(sums[key], 4), place, strict=True):
                store(part, totals, each)
