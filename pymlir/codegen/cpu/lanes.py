"""How each value differs between the lanes of a gang."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pymlir.codegen.cpu.group import Group
from pymlir.dialects import arith, gpu, scf
from pymlir.ir import IndexType, IntegerType, Operation, Value, bit_width, constant_int
from pymlir.ods.effects import effects_of

_ID_LIMIT = 2**31
_ANY_POWER = 2**62
_MAX_STRIDE = 2**16
Cast = arith.IndexCast | arith.IndexCastUI | arith.ExtSI | arith.ExtUI | arith.TruncI
Structured = scf.If | scf.For | scf.While


class Lanes(NamedTuple):
    """Lane `l` holds `first + l * stride`; a stride of None says that nothing is known."""

    stride: int | None
    multiple: int = 1
    """A power of two that divides `first`."""
    limit: int | None = None
    """If known, every lane lies between 0 and this."""


UNIFORM, VARYING = Lanes(0), Lanes(None)


def _power_in(number: int) -> int:
    return min(number & -number, _ANY_POWER) or _ANY_POWER


class LaneAnalysis:
    """Starts from the guess that what loops carry is uniform, and retreats until that holds."""

    def __init__(self, group: Group) -> None:
        self.width = group.lanes
        x, *others = group.thread_id
        self._facts = dict.fromkeys([*others, *group.block_id], Lanes(0, 1, _ID_LIMIT))
        self._facts[x] = Lanes(1, _power_in(self.width), _ID_LIMIT)
        ops = list(lane_wise_ops(group))
        earlier: dict[Value, Lanes] = {}
        while earlier != self._facts:
            earlier = dict(self._facts)
            for op in ops:
                self._visit(op)

    def __getitem__(self, value: Value) -> Lanes:
        if value not in self._facts:
            number = constant_int(value)
            if number is None:
                return UNIFORM
            self._facts[value] = Lanes(0, _power_in(number), number if number >= 0 else None)
        return self._facts[value]

    def is_uniform(self, *values: Value) -> bool:
        return all(self[value].stride == 0 for value in values)

    def diverges(self, op: Structured) -> bool:
        """Whether lanes may take different branches, or leave the loop at different times."""
        if isinstance(op, scf.While):
            return not self.is_uniform(op.condition_op.condition)
        return not self.is_uniform(*op.operands[:3])

    def runs_once(self, op: Operation) -> bool:
        """Whether one run of an op without regions can stand for the whole gang's."""
        if op.regions or not self.is_uniform(*op.operands):
            return False
        if isinstance(op, gpu.Barrier) or op.name in ("memref.store", "vector.store", "cf.assert"):
            return True
        effects = effects_of(op)
        return effects is not None and all(effect.kind == "read" for effect in effects)

    def _join(
        self, op: Structured, sources: Sequence[Sequence[Value]], *targets: Sequence[Value]
    ) -> None:
        diverges = self.diverges(op)
        for number, receivers in enumerate(zip(*targets, strict=True)):
            if diverges or not self.is_uniform(*[each[number] for each in sources]):
                self._facts.update(dict.fromkeys(receivers, VARYING))

    def _visit(self, op: Operation) -> None:
        if isinstance(op, scf.If):
            yields = [block.terminator.operands for each in op.regions for block in each.blocks]
            self._join(op, yields, op.results)
        elif isinstance(op, scf.For):
            lower, _, step = map(self.__getitem__, op.operands[:3])
            stride = lower.stride if step.stride == 0 else None
            self._facts[op.induction_variable] = Lanes(stride, min(lower.multiple, step.multiple))
            self._join(op, [op.operands[3:], op.yielded], op.carried, op.results)
        elif isinstance(op, scf.While):
            self._join(op, [op.inits, op.yielded], op.before.arguments)
            self._join(op, [op.condition_op.values], op.after.arguments, op.results)
        elif len(op.results) == 1 and (found := self._integer(op)) is not None:
            self._facts[op.results[0]] = found
        elif not self.runs_once(op):
            self._facts.update(dict.fromkeys(op.results, VARYING))

    def _integer(self, op: Operation) -> Lanes | None:
        type = op.results[0].type
        if op.dialect_name != "arith" or not isinstance(type, IntegerType | IndexType):
            return None
        if not op.operands or any(self[each].stride is None for each in op.operands):
            return None
        found = self._cast(op) if isinstance(op, Cast) else self._binary(op)
        if found is None:
            return UNIFORM if self.is_uniform(*op.operands) else None
        stride, multiple, limit = found
        if stride is None or abs(stride) > _MAX_STRIDE:
            return VARYING
        fits = limit is not None and limit < 2 ** (type.width - 1)
        return Lanes(stride, min(multiple, _ANY_POWER), limit if fits else None)

    def _cast(self, op: Operation) -> Lanes | None:
        (source,), (result,) = op.operands, op.results
        known = self[source]
        # Subscripts of 32 bits are taken not to wrap within a gang; narrower ones may well.
        return known if min(bit_width(source.type), bit_width(result.type)) >= 32 else None

    def _binary(self, op: Operation) -> Lanes | None:
        if len(op.operands) != 2:
            return None
        lhs, rhs = op.operands
        left, right = self[lhs], self[rhs]
        assert left.stride is not None and right.stride is not None
        multiple = min(left.multiple, right.multiple)
        limits = None if left.limit is None or right.limit is None else (left.limit, right.limit)
        if isinstance(op, arith.AddI):
            return Lanes(left.stride + right.stride, multiple, limits and sum(limits))
        if isinstance(op, arith.SubI):
            return Lanes(left.stride - right.stride, multiple)
        if isinstance(op, arith.MulI):
            terms = [
                stride and factor and stride * factor if factor is not None or not stride else None
                for stride, factor in (
                    (left.stride, constant_int(rhs)),
                    (right.stride, constant_int(lhs)),
                )
            ]
            stride = None if terms[0] is None or terms[1] is None else terms[0] + terms[1]
            return Lanes(stride, left.multiple * right.multiple, limits and limits[0] * limits[1])
        number = constant_int(rhs)
        if number is None or number <= 0:
            return None
        if isinstance(op, arith.ShLI) and number < 32:
            return Lanes(
                left.stride << number, left.multiple << number, left.limit and left.limit << number
            )
        return self._division(op, left, number)

    def _division(self, op: Operation, dividend: Lanes, divisor: int) -> Lanes | None:
        """All lanes have one quotient if they lie in one aligned span that divides the divisor."""
        assert dividend.stride is not None
        multiple = min(dividend.multiple, _power_in(divisor))
        if dividend.limit is None or not 0 <= dividend.stride * (self.width - 1) < multiple:
            return None
        if isinstance(op, arith.DivSI | arith.DivUI):
            return Lanes(0, 1, dividend.limit // divisor)
        if isinstance(op, arith.RemSI | arith.RemUI):
            return Lanes(dividend.stride, multiple, divisor - 1)
        return None


def lane_wise_ops(group: Group) -> Iterator[Operation]:
    """The item's ops in order, without those inside ops that run whole for one lane at a time."""
    pending = group.body.entry.ops[::-1]
    while pending:
        op = pending.pop()
        yield op
        if isinstance(op, Structured):
            pending += [each for region in op.regions for block in region.blocks for each in block][
                ::-1
            ]
