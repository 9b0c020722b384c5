"""How each value differs between the lanes of a gang: uniformity, sharpened by linear forms."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from pymlir.analysis.forms import Atom, Form
from pymlir.analysis.integer_rules import opaque, width_of
from pymlir.analysis.integers import Integers, counter_of
from pymlir.analysis.uniformity import Uniformity, Varies
from pymlir.chips import CPU
from pymlir.codegen.cpu.group import Group
from pymlir.dialects import gpu, scf
from pymlir.ir import Operation, Value
from pymlir.ods import IntegerFunction
from pymlir.ods.effects import effects_of

_MAX_STRIDE = 2**16

Structured = scf.If | scf.For | scf.While


class LaneAnalysis(Uniformity):
    """A value has a stride if lane `l` holds exactly `first + l * stride`."""

    def __init__(self, group: Group) -> None:
        self.width, (x, *others) = group.lanes, group.thread_id
        self._lane = Atom("lane", 0, self.width - 1)
        most = max(CPU.max_grid)
        given = {each: opaque(each, 0, most) for each in (*others, *group.block_id)}
        given |= {each: opaque(each, 1, most) for each in group.grid_size}
        for axis, size in enumerate(group.block_size):
            if isinstance(size, Value):
                given[size] = opaque(size, 1, CPU.max_items, 1 if axis else self.width)
        items = group.block_size[0] if isinstance(group.block_size[0], int) else CPU.max_items
        gang = Form.of(Atom("gang", 0, items // self.width - 1))
        given[x] = gang * self.width + Form.of(self._lane)
        self.integers = Integers(group.item, given)
        super().__init__(group.item, {x: Varies.LINEARLY})

    def by_itself(self, op: Operation) -> Varies:
        is_followed = isinstance(op, Structured) or op.is_terminator or _is_repeatable(op)
        return super().by_itself(op) if is_followed else Varies.BY_LANE

    def is_private(self, buffer: Value) -> bool:
        """The lanes' copies are interleaved by now, so that subscripts tell them apart."""
        return False

    def refine(self, value: Value, level: Varies) -> Varies:
        if level is Varies.NEVER or not width_of(value.type):
            return level
        if (counter := counter_of(value)) is not None:
            sources = [each for each in (counter.lower, counter.step) if isinstance(each, Value)]
        elif isinstance(value.op, IntegerFunction) and value.op.dialect_name == "arith":
            sources = list(value.op.operands)
        else:
            return level
        # The first lane's value is computed from those of the sources.
        if any(self.read(each) is Varies.BY_LANE for each in sources):
            return Varies.BY_LANE
        if all(self[each] is Varies.NEVER for each in sources):
            return Varies.NEVER
        form = self.integers[value]
        is_opaque = any(leaf.kind == "value" and leaf.source is value for leaf in form.leaves)
        stride = None if is_opaque else self._slope(form)
        return Varies.BY_LANE if stride is None else Varies.LINEARLY if stride else Varies.NEVER

    def _is_common(self, leaf: Atom) -> bool:
        """The lanes that are still in a loop have all made as many trips."""
        return leaf.kind != "value" or not self.read(leaf.source)

    def _slope(self, form: Form) -> int | None:
        stride = form.slope(self._lane, self._is_common)
        return None if stride is None or abs(stride) > _MAX_STRIDE else stride

    def stride(self, value: Value) -> int | None:
        level = self[value]
        if level is Varies.LINEARLY:
            return self._slope(self.integers[value])
        return None if level else 0

    def likely_stride(self, value: Value) -> int | None:
        """The stride, unless one narrower integer in it wraps around within the gang."""
        stride = self.stride(value)
        if stride is None:
            return _but_for_a_wrap(self.integers[value], self._slope, self.width)
        return stride

    def slope(self, value: Value, loop: scf.For, trips: int = 0) -> int | None:
        """How much a value grows, in each lane, with each trip of a loop.

        With `trips`: unless one narrower integer in it wraps around, once, in so many.
        """
        counter = self.integers.counter(loop.induction_variable)
        if counter is None:
            return None

        def slope(form: Form) -> int | None:
            return form.slope(counter, lambda a: a.source is None or not loop.contains(a.source))

        found = slope(form := self.integers[value])
        return _but_for_a_wrap(form, slope, trips) if found is None and trips else found

    def is_uniform(self, *values: Value) -> bool:
        return not any(map(self.__getitem__, values))

    def diverges(self, op: Structured) -> bool:
        """Whether lanes may take different branches, or leave the loop at different times."""
        return bool(self.of_inputs(op))

    def runs_once(self, op: Operation) -> bool:
        """Whether one run of an op without regions can stand for the whole gang's."""
        return not op.regions and not self.of_inputs(op)


def _but_for_a_wrap(form: Form, slope: Callable[[Form], int | None], steps: int) -> int | None:
    """The slope that a form has if it has it between the first and the last of so many steps."""
    wraps = [atom for atom in form.terms if atom.kind == "wrap" and slope(Form.of(atom)) is None]
    if len(wraps) != 1:
        return None
    inner, modulus = wraps[0].parts
    if (step := slope(inner)) is None or abs(step) * steps >= modulus.constant:
        return None
    return slope(form + (inner - Form.of(wraps[0])) * form.terms[wraps[0]])


def _is_repeatable(op: Operation) -> bool:
    """Whether running it again with the same operands changes nothing."""
    if isinstance(op, gpu.Barrier) or op.name in ("memref.store", "vector.store", "cf.assert"):
        return True
    effects = None if op.regions else effects_of(op)
    return effects is not None and all(effect.kind == "read" for effect in effects)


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
