"""The assertions of a loop that becomes a kernel are tested first, by a loop on the host.

Those of shapes and bounds seldom depend on data, and the host then need not wait for the kernel.
"""

from __future__ import annotations

from pymlir.dialects import cf, scf
from pymlir.ir import Operation, before, insert
from pymlir.transforms.gpu.loop_slices import Slice


def _slice_of_assertions(loop: Operation) -> Slice | None:
    if not isinstance(loop, scf.For) or loop.unsigned:
        return None
    part = Slice(loop)
    return part if all(map(part.add, loop.walk(cf.Assert))) else None


def can_hoist_assertions(loop: Operation) -> bool:
    return not list(loop.walk(cf.Assert)) or _slice_of_assertions(loop) is not None


def hoist_assertions(loop: Operation) -> None:
    if (part := _slice_of_assertions(loop)) and part.ends:
        with before(loop), scf.loop(*loop.operands[:3]) as variable:
            part.build(variable, lambda op, values: insert(op.clone(values)))
        for op in part.ends:
            op.erase()
