"""Every vendor's matrix instruction, from the layouts in its row of the table.

Each lane puts its parts of A, B and C where they belong in the wave's matrices. The last to arrive
multiplies those. After a barrier, each takes its part of D.
"""

from __future__ import annotations

from functools import cached_property
from itertools import accumulate
from typing import Any

from pymlir.codegen.cpu.barriers import wave_barrier
from pymlir.codegen.cpu.group import Group
from pymlir.conversion.to_llvm.descriptors import pack
from pymlir.dialects import arith, cf, func, llvm, memref, scf, vector
from pymlir.dialects.xevm.hardware import check_product
from pymlir.ir import (
    UNIT,
    FloatType,
    FunctionType,
    MemRefType,
    Operation,
    Symbols,
    Type,
    Value,
    VectorType,
    at_end,
    bit_width,
    detached,
    element_type,
    f32,
    i1,
    i32,
    i64,
    index,
)
from pymlir.layouts import Layout, apply
from pymlir.matrix_instructions import TF32
from pymlir.transforms import indices as ix
from pymlir.transforms.gpu.matrix_ops import (
    Product,
    from_registers,
    permutes_lanes,
    retyped,
    signless,
    to_registers,
)

_TF32_BITS = ~0x1FFF


class MatrixUnit:
    """Runs the ops of one group that compute the same `product`."""

    def __init__(self, group: Group, product: Product) -> None:
        self.group, self.product, self.row = group, product, product.instruction
        self.wide: Type = i64 if product.saturates else self.row.output
        self.layouts = self.row.a, self.row.b, self.row.c, self.row.c
        *self.starts, self.size = accumulate(
            [r * c for r, c in [e.shape for e in self.layouts]], initial=0
        )
        with group.prologue():
            self.waves = ix.divide_up(group.items, self.row.lanes)
            count = ix.value(ix.multiply(self.waves, self.size))
        self.matrices = group.allocate(MemRefType([None], self.wide), [count])

    def run(self, op: Any) -> Value:
        """Build what stands for the op."""
        lanes, group = self.row.lanes, self.group
        if op.dialect_name == "xevm":
            check_product(op)
        if permutes_lanes(op):
            raise op.error("cannot run on the CPU with cbsz or blgp")
        if isinstance(group.items, int) and group.items % lanes:
            raise op.error(f"needs whole subgroups of {lanes}, not {group.items} work-items")
        arrivals = group.array(self.waves, index)
        with group.prologue(), scf.loop(0, self.waves) as each:
            memref.Store(ix.value(0), arrivals, [each])
        item = group.linear_id()
        wave = ix.value(ix.divide(item, lanes))
        ticket = memref.Load(arrivals, [wave])
        memref.Store(ix.value(ix.add(ticket, 1)), arrivals, [wave])
        last = arith.OrI(ticket, ix.value(lanes - 1))
        parts = _parts(op, self.product)
        _call(self._give, self.matrices, item, ix.compare("eq", ticket, last), *parts)
        wave_barrier()
        have_met = ix.compare("ugt", memref.Load(arrivals, [wave]), last)
        cf.Assert(have_met, f"only some of the {lanes} lanes reach this matrix instruction")
        return _as_result(op, _call(self._take, self.matrices, item).results[0])

    def _share(self, layout: Layout, element: Type) -> VectorType:
        return VectorType((layout.register_count,), _held_as(element))

    def _function(self, name: str, inputs: list[Type], outputs: list[Type]) -> func.Func:
        type = FunctionType((self.matrices.type, index, *inputs), tuple(outputs))
        with detached(self.group.function.site):
            made = func.Func(name, type, attributes={"no_inline": UNIT})
        made.sym_visibility = "private"
        made.body.add_block(type.inputs)
        assert self.group.function.parent_op is not None
        Symbols().insert(self.group.function.parent_op, made)
        return made

    def _places(self, item: Value, matrix: int) -> list[list[Value]]:
        """Where each register of this lane lies."""
        layout, lanes = self.layouts[matrix], self.row.lanes
        start = ix.dot([ix.divide(item, lanes)], [self.size], self.starts[matrix])
        bits = [ix.remainder(ix.divide(item, 1 << bit), 2) for bit in range(len(layout.lanes))]
        first = ix.dot(bits, layout.lanes, start)
        offsets = [apply(layout.registers, number) for number in range(layout.register_count)]
        return [[ix.value(ix.add(first, offset))] for offset in offsets]

    @cached_property
    def _give(self) -> func.Func:
        elements = self.product.a, self.product.b, self.product.sum
        shares = [self._share(*pair) for pair in zip(self.layouts, elements, strict=False)]
        function = self._function("matrix.give", [i1, *shares], [])
        matrices, item, is_last, *parts = function.body.entry.arguments
        with at_end(function.body.entry):
            for matrix, (part, element) in enumerate(zip(parts, elements, strict=True)):
                # Of the lanes that hold copies, the hardware reads the first.
                copies = sum([1 << n for n, b in enumerate(self.layouts[matrix].lanes) if not b])
                wide = _widened(part, element, self.wide)
                with scf.when(ix.compare("eq", arith.AndI(item, ix.value(copies)), 0)):
                    for number, place in enumerate(self._places(item, matrix)):
                        memref.Store(vector.Extract.at(wide, number), matrices, place)
            with scf.when(is_last):
                self._multiply(matrices, ix.multiply(ix.divide(item, self.row.lanes), self.size))
            func.Return()
        return function

    def _multiply(self, matrices: Value, start: ix.Index) -> None:
        m, n, k = self.row[1:4]
        type = VectorType((n,), self.wide)

        def at(matrix: int, row: ix.Index, column: ix.Index = 0) -> list[Value]:
            width = self.layouts[matrix].shape[1]
            return [ix.value(ix.dot([row, column], [width, 1], ix.add(start, self.starts[matrix])))]

        with scf.loop(0, self.row.blocks * m) as row:

            def add(step: Value, total: Value) -> list[Value]:
                left = vector.Broadcast(memref.Load(matrices, at(0, row, step)), type=type)
                below = ix.dot([ix.divide(row, m)], [k], step)
                right = vector.Load(matrices, at(1, below), type=type)
                if isinstance(self.wide, FloatType):
                    return [vector.FMA(left, right, total)]
                return [arith.AddI(arith.MulI(left, right), total)]

            (total,) = scf.for_(0, k, 1, [vector.Load(matrices, at(2, row), type=type)], add)
            vector.Store(total, matrices, at(3, row))

    @cached_property
    def _take(self) -> func.Func:
        type = self._share(self.row.c, self.product.sum)
        function = self._function("matrix.take", [], [type])
        matrices, item = function.body.entry.arguments
        with at_end(function.body.entry):
            sums = [memref.Load(matrices, place) for place in self._places(item, 3)]
            total: Value = vector.FromElements(sums, type=type.with_element(self.wide))
            if self.product.saturates:
                total = arith.MinSI(total, arith.Constant(2**31 - 1, total.type))
                total = arith.MaxSI(total, arith.Constant(-(2**31), total.type))
                total = arith.TruncI(total, type=type)
            func.Return([total if total.type is type else arith.TruncF(total, type=type)])
        return function


def _call(function: func.Func, *arguments: Value) -> Operation:
    return func.Call(function.sym_name, arguments, result_types=function.output_types)


def _held_as(element: Type) -> Type:
    return i32 if element is TF32 else signless(element)


def _widened(part: Value, element: Type, wide: Type) -> Value:
    assert isinstance(part.type, VectorType)
    if element is TF32:
        return retyped(arith.AndI(part, arith.Constant(_TF32_BITS, part.type)), f32)
    if element is wide:
        return part
    is_unsigned = getattr(element, "sign", "") == "u"
    extend = (
        arith.ExtF if isinstance(wide, FloatType) else arith.ExtUI if is_unsigned else arith.ExtSI
    )
    return extend(part, type=part.type.with_element(wide))


def _halves(op: Any, count: int) -> range | None:
    """RDNA 3 gives each 16-bit sum a whole register: the elements that are used."""
    if (
        not isinstance(op.type, VectorType)
        or op.type.num_elements != 2 * count
        or "wmma" not in op.name
    ):
        return None
    return range(getattr(op, "subword_offset", 0) or getattr(op, "opsel", 0), 2 * count, 2)


def _parts(op: Any, product: Product) -> list[Value]:
    """This lane's parts of A, B and C, as vectors of their elements."""
    elements = [_held_as(each) for each in (product.a, product.b, product.sum)]
    if op.dialect_name == "nvvm":
        return list(map(from_registers, (op.a, op.b, op.c), elements))
    given = [*op.operands[:3], arith.Constant(0, op.type)][:3]
    if getattr(element_type(given[0].type), "sign", ""):
        raise op.error("cannot run on the CPU with signed types; use i8, and unsignedA or B")
    parts = list(map(retyped, given, elements))
    if used := _halves(op, product.instruction.c.register_count):
        parts[2] = vector.Shuffle(parts[2], parts[2], used)
    negated = [getattr(op, f"negate_{name}", False) for name in "abc"]
    return [arith.NegF(part) if flag else part for part, flag in zip(parts, negated, strict=True)]


def _as_result(op: Any, sums: Value) -> Value:
    assert isinstance(sums.type, VectorType)
    if isinstance(op.type, llvm.StructType):
        registers = to_registers(sums, op.type.body[0])
        return pack(op.type, [([number], each) for number, each in enumerate(registers)])
    count, element = sums.type.num_elements, element_type(op.type)
    if bit_width(element) == bit_width(sums.type.element) and (used := _halves(op, count)):
        picks = [2 * count + n // 2 if n in used else n for n in range(2 * count)]
        return vector.Shuffle(op.c, retyped(sums, element), picks)
    return retyped(sums, element)
