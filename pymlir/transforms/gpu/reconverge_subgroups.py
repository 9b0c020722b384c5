"""Subgroup ops that only some lanes reach, as ops that all reach and only those affect.

Hardware reads nothing from a lane that is off, and a wave of two warps would wait for ever.
"""

from __future__ import annotations

from collections.abc import Callable

from pymlir.analysis.forms import Atom, Form
from pymlir.analysis.integer_rules import width_of
from pymlir.analysis.integers import Integers
from pymlir.analysis.uniformity import Uniformity, Varies
from pymlir.dialects import arith, gpu, scf
from pymlir.dialects.vector.combining import neutral
from pymlir.ir import UNIT, Block, Operation, Value, before, i32
from pymlir.ods import CallOp
from pymlir.rewrite import Pass
from pymlir.transforms.core.inlining import inline_calls
from pymlir.transforms.gpu.convergence import make_uniform

PARTIAL = "gpu.partial"
"""Marks a reduction among branches, which cannot be moved and may lack some lanes."""

_Exchange = gpu.Shuffle | gpu.Rotate | gpu.SubgroupBroadcast | gpu.SubgroupReduce
_Structured = scf.If | scf.For | scf.While | scf.IndexSwitch


class WaveUniformity(Uniformity):
    """It also sees that a wave's lanes agree on `thread / wave_size`, and on `thread < 128`."""

    def __init__(self, kernel: gpu.Func) -> None:
        self._lane, given = None, {}
        size, block = gpu.wave_size_of(kernel), kernel.known_block_size
        if size and block and block[0] % size == 0:
            self._lane = Atom("lane", 0, size - 1)
            x = Form.of(Atom("wave", 0, block[0] // size - 1)) * size + Form.of(self._lane)
            given = {op.results[0]: x for op in kernel.walk(gpu.ThreadId) if op.axis == 0}
        self._integers = Integers(kernel, given)
        super().__init__(kernel)

    def refine(self, value: Value, level: Varies) -> Varies:
        if level is not Varies.BY_LANE or self._lane is None or not width_of(value.type):
            return level
        form = self._integers[value]
        if isinstance(value, arith.CmpI) and value.predicate[1:] in ("lt", "ge"):
            a, b = map(self._integers.exact, value.operands)
            if min(a.low, b.low) >= 0:
                size = self._lane.high + 1
                form = (a - b + b.high * size) // size
        for leaf in form.leaves:
            if leaf == self._lane or leaf.source is value:
                return level
            if leaf.kind == "value" and self.read(leaf.source) is Varies.BY_LANE:
                return level
        return Varies.BY_WAVE


class _Lanes:
    """The team of a subgroup op."""

    def __init__(self, kernel: gpu.Func) -> None:
        self._kernel = kernel

    def divergence(self) -> Callable[[Operation], bool]:
        uniformity = WaveUniformity(self._kernel)
        return lambda op: uniformity.of_inputs(op) is Varies.BY_LANE

    def maximum(self, number: Value) -> Value:
        return gpu.SubgroupReduce(number, "maxsi")

    def ignore_idle(self, op: Operation, active: Value) -> None:
        def agreed(number: Value) -> Value:
            if number.is_constant:
                return number
            return self.maximum(arith.Select(active, number, arith.Constant(0, i32)))

        with before(op):
            if isinstance(op, gpu.SubgroupReduce):
                idle = arith.Constant(neutral(op.kind, op.type), op.type)
                op.value = arith.Select(active, op.value, idle)
            elif isinstance(op, gpu.Shuffle):
                op.width = agreed(op.width)
            elif isinstance(op, gpu.SubgroupBroadcast) and op.lane is not None:
                op.lane = agreed(op.lane)


class GpuReconvergeSubgroups(Pass, name="gpu-reconverge-subgroups"):
    """Have all lanes of a wave reach each subgroup op; those that would not give it nothing."""

    def run(self, root: Operation) -> None:
        kernels = [each for each in root.walk(gpu.Func) if each.is_kernel]
        for kernel in kernels:
            inline_calls(kernel.walk(), wanted=lambda call, callee, can: can and _exchanges(callee))
            if any(isinstance(op, _Exchange) for op in kernel.walk()):
                _reconverge(kernel)


def _exchanges(function: Operation) -> bool:
    """Whether it may hold a subgroup op, itself or through a call."""
    return any(isinstance(op, _Exchange | CallOp) for op in function.walk())


def _reconverge(kernel: gpu.Func) -> None:
    uniformity, meetings = WaveUniformity(kernel), list[Operation]()
    for op in [each for each in kernel.walk() if isinstance(each, _Exchange)]:
        is_partial = uniformity.of_control(op) is Varies.BY_LANE
        if is_partial and _is_under_branches(op, kernel, uniformity):
            op.set_attribute(PARTIAL, UNIT)
            continue
        if isinstance(op, gpu.SubgroupBroadcast) and op.lane is None:
            with before(op):
                first: Value = arith.Constant(0, i32)
                if is_partial:
                    first = gpu.SubgroupReduce(arith.IndexCast(gpu.LaneId(), type=i32), "minui")
                    meetings += [first.op] if first.op else []
                named = gpu.SubgroupBroadcast(op.source, kind="specific_lane", lane=first)
            op.replace_with(named)
            op = named
        meetings += [op] * is_partial
    make_uniform(kernel, meetings, _Lanes(kernel))


def _is_under_branches(op: Operation, kernel: gpu.Func, uniformity: Uniformity) -> bool:
    """Whether lanes may part, on their way to `op`, at something other than an op of scf."""
    for inner in (op, *op.ancestors()):
        outer = inner.parent_op
        if inner is kernel or outer is None or inner.block is None:
            break
        if not isinstance(outer, _Structured) and uniformity.of_inputs(outer) is Varies.BY_LANE:
            if outer is not kernel or not _runs_once(inner.block):
                return True
    return False


def _runs_once(block: Block) -> bool:
    """Whether every path through its region passes the block, and passes it once."""
    assert block.parent_region is not None

    def reached_from(starts: list[Block]) -> list[Block]:
        for each in starts:
            following = () if each is block else each.terminator.successors
            starts += [other for other in following if other not in starts]
        return starts

    around = [each for each in reached_from([block.parent_region.entry]) if each is not block]
    repeats = block in reached_from(list(block.terminator.successors))
    return not repeats and all(each.terminator.successors for each in around)
