"""AMD's loads straight to LDS, in which a wave's lanes must write one after the other.

A swizzled buffer breaks that order, so each lane loads for the lane whose place it writes.
"""

from __future__ import annotations

from pymlir.analysis.forms import Form
from pymlir.analysis.integers import thread_id
from pymlir.analysis.uniformity import Uniformity, Varies
from pymlir.chips import Chip
from pymlir.dialects import gpu
from pymlir.ir import Operation, Value, insert
from pymlir.layouts import Bases, identity, images

AWAITED = "amdgpu.awaited"
"""On a copy to LDS: a wait and a barrier lie between it and any load of what it writes."""


def lane_order(kernel: gpu.Func, offset: Form, width: int, chip: Chip) -> Bases | None:
    """Maps each thread to the one whose `offset` it would write; None if a wave's are no run."""
    items, *others = kernel.known_block_size or (0, 1, 1)
    thread, lanes = thread_id(kernel, 0), chip.wave_size
    own = Form(0, {atom: factor for atom, factor in offset.terms.items() if thread in atom.leaves})
    if others != [1, 1] or items < lanes or items.bit_count() != 1 or own.leaves != {thread}:
        return None
    places, order = own.evaluate({thread: list(range(items))}, items), list[int]()
    for first in range(0, items, lanes):
        wave = sorted(range(first, first + lanes), key=places.__getitem__)
        if [places[each] - places[wave[0]] for each in wave] != [*range(0, lanes * width, width)]:
            return None
        order += wave
    bases = tuple([order[bit] for bit in identity(items)])
    return bases if images(bases) == tuple(order) else None


class OtherLanes:
    """Computes what another lane of the wave would, from its thread id."""

    def __init__(self, kernel: gpu.Func) -> None:
        self.varies, self._known = Uniformity(kernel), dict[Value, bool]()

    def can_compute(self, value: Value) -> bool:
        if self.varies[value] <= Varies.BY_WAVE or isinstance(value, gpu.ThreadId):
            return True
        if value not in self._known:
            op = value.op
            self._known[value] = (
                op is not None
                and op.dialect_name == "arith"
                and all(map(self.can_compute, op.operands))
            )
        return self._known[value]

    def can_copy(self, op: Operation, offset: Form, inputs: list[Value]) -> bool:
        """Whether whole waves run a copy, and it varies only with the thread id."""
        leaves = [each.source for each in offset.leaves if isinstance(each.source, Value)]
        levels = [self.varies.of_control(op), *[self.varies[each] for each in leaves]]
        return max(levels) <= Varies.BY_WAVE and all(map(self.can_compute, inputs))

    def compute(self, value: Value, thread: Value, built: dict[Value, Value]) -> Value:
        if isinstance(value, gpu.ThreadId) and value.axis == 0:
            return thread
        if self.varies[value] > Varies.BY_WAVE and value not in built:
            assert value.op is not None
            operands = {each: self.compute(each, thread, built) for each in value.op.operands}
            built[value] = insert(value.op.clone(operands)).results[value.number]
        return built.get(value, value)
