"""Loads through AMD's buffer descriptors, which take 32-bit offsets and give zeros out of bounds.

So an address needs one register and not two, and a load at the edge of an array needs no branch.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

from pymlir.analysis.forms import Form
from pymlir.analysis.integers import Integers, thread_id
from pymlir.analysis.memory import root_of
from pymlir.analysis.sizes import byte_size
from pymlir.chips import Chip, find_chip
from pymlir.dialects import arith, gpu, memref, scf, vector, warp
from pymlir.dialects.memref.base import ranked
from pymlir.ir import UNIT, Operation, Value, VectorType, at_start, before, i32
from pymlir.layouts import apply
from pymlir.rewrite import Pass
from pymlir.transforms import indices as ix
from pymlir.transforms.gpu.buffers import (
    access_of,
    has_descriptor,
    is_whole_load,
    kernels_in,
    load_or_zeros,
)
from pymlir.transforms.gpu.direct_copies import AWAITED, OtherLanes, lane_order
from pymlir.transforms.memref.metadata import strided_metadata


class _Buffers:
    def __init__(self, kernel: gpu.Func, chip: Chip) -> None:
        self.kernel, self.chip = kernel, chip
        self._flat: dict[Value, Value] = {}

    @cached_property
    def integers(self) -> Integers:
        return Integers(self.kernel)

    @cached_property
    def lanes(self) -> OtherLanes:
        return OtherLanes(self.kernel)

    def flat(self, view: Value) -> Value:
        root = root_of(view)
        if root not in self._flat:
            with at_start(self.kernel.body.entry, self.kernel.site):
                self._flat[root] = memref.reinterpret(root, 0, [ranked(root).num_elements], [1])
        return self._flat[root]

    def position(self, view: Value, indices: Sequence[Value], condition: Value | None) -> Value:
        """In the view's whole buffer; just past its end, where the condition fails."""
        offset, _, strides = strided_metadata(view)
        inside = ix.value(ix.dot(indices, strides, offset))
        end = ix.value(ranked(root_of(view)).num_elements)
        return inside if condition is None else arith.Select(condition, inside, end)

    def _only_grows(self, load: memref.Load | vector.Load) -> bool:
        """LLVM moves a constant term into the instruction, and the rest must not be negative."""
        access = access_of(load, self.integers)
        terms = access.offset.terms.items() if access else ()
        return bool(terms) and all(factor > 0 and atom.low >= 0 for atom, factor in terms)

    def load(self, value: Value) -> None:
        """If that spares a branch, or 64-bit arithmetic in a loop that feeds matrix cores."""
        load, condition = load_or_zeros(value)
        if load is None or not has_descriptor(load.operands[0]) or not is_whole_load(load):
            return
        loop = load.enclosing(scf.For)
        feeds_cores = loop is not None and any(loop.walk("amdgpu.mfma"))
        if condition is None and not (feeds_cores and self._only_grows(load)):
            return
        from pymlir.dialects import amdgpu  # Most kernels do without it.

        assert value.op is not None
        with before(value.op):
            position = self.position(load.operands[0], load.indices, condition)
            place = self.flat(load.operands[0]), [arith.IndexCast(position, type=i32)]
            value.op.replace_with(amdgpu.BufferLoad(*place, type=value.type))

    def copy(self, op: warp.CopyAsync) -> None:
        """Straight to LDS where the lanes' places allow it, and else through registers."""
        from pymlir.dialects import amdgpu

        access, type = access_of(op, self.integers), VectorType([op.count], ranked(op.base).element)
        inputs = [*op.source_indices, *([op.condition] if op.condition else [])]
        order = access and lane_order(self.kernel, access.offset, op.count, self.chip)
        is_direct = has_descriptor(op.source) and byte_size(type) == self.chip.direct_copy_bytes
        if not (access and order and is_direct and self.lanes.can_copy(op, access.offset, inputs)):
            load = lambda: [vector.Load(op.source, op.source_indices, type=type)]  # noqa: E731
            is_inside = op.condition or ix.compare("eq", 0, 0)
            (value,) = scf.if_(is_inside, load, lambda: [arith.Constant(0, type)])
            vector.Store(value, op.base, op.indices)
            return
        build, own = ix.FormBuilder(), thread_id(self.kernel, 0)
        thread, built = build(apply(order, Form.of(own))), dict[Value, Value]()
        inputs = [self.lanes.compute(each, thread, built) for each in inputs]
        condition = inputs.pop() if op.condition else None
        first = apply(order, Form.of(own) // self.chip.wave_size * self.chip.wave_size)
        amdgpu.GatherToLds(
            amdgpu.FatRawBufferCast(self.flat(op.source)),
            [self.position(op.source, inputs, condition)],
            self.flat(op.base),
            [build(access.offset.substitute(own, first))],
            type,
            attributes={AWAITED: UNIT},
        )

    def run(self) -> None:
        for op in self.kernel.walk():
            if isinstance(op, warp.CopyAsync | warp.CommitCopies | warp.WaitCopies):
                from pymlir.dialects import amdgpu

                with before(op):
                    if isinstance(op, warp.CopyAsync):
                        self.copy(op)
                    elif isinstance(op, warp.WaitCopies):
                        amdgpu.MemoryCounterWait(load=0)
                op.erase()
        for op in self.kernel.walk():
            if len(op.results) == 1:
                self.load(op.results[0])


class AMDGPUUseBufferLoads(Pass, name="amdgpu-use-buffer-loads"):
    """Turn guarded loads, and those that feed matrix cores, into buffer loads."""

    chip: Chip = find_chip("gfx942")

    def run(self, root: Operation) -> None:
        for kernel in kernels_in(root):
            _Buffers(kernel, self.chip).run()
