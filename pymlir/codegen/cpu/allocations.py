"""Allocations that fail say so."""

from __future__ import annotations

from functools import reduce
from math import prod

from pymlir.analysis.sizes import byte_size
from pymlir.dialects import arith, cf, gpu, memref
from pymlir.ir import MemRefType, Operation, Value, after, before, f64, i1, i64
from pymlir.rewrite import Pass
from pymlir.transforms import indices as ix

_MOST_BYTES = 2**62


class CpuCheckAllocations(Pass, name="cpu-check-allocations"):
    """Assert that each allocation's size does not wrap around, and that the heap gave it."""

    def run(self, root: Operation) -> None:
        for op in root.walk():
            if isinstance(op, memref.Alloc | memref.Realloc | gpu.Alloc):
                type = op.results[0].type
                assert isinstance(type, MemRefType)
                resized = [op.size] if isinstance(op, memref.Realloc) and op.size else []
                sizes = getattr(op, "dynamic_sizes", resized)
                fixed = byte_size(type.element) * prod([n for n in type.shape if n is not None])
                if sizes or fixed >= _MOST_BYTES:
                    with before(op):
                        cause = f"cannot allocate '{type}': a size is negative or too large"
                        cf.Assert(_is_sound(fixed, sizes), cause)
                if not isinstance(op, gpu.Alloc):
                    with after(op):
                        address = memref.ExtractAlignedPointerAsIndex(op.results[0])
                        cause = f"cannot allocate '{type}': out of memory"
                        cf.Assert(ix.compare("ne", address, 0), cause)


def _is_sound(fixed: int, sizes: list[Value]) -> Value:
    """A product of floats cannot wrap around, and a negative size is huge as an unsigned one."""
    if not sizes:
        return arith.Constant(0, i1)
    factors = [arith.UIToFP(arith.IndexCast(each, type=i64), type=f64) for each in sizes]
    total: Value = reduce(arith.MulF, factors, arith.Constant(float(fixed), f64))  # type: ignore[arg-type]
    return arith.CmpF("olt", total, arith.Constant(float(_MOST_BYTES), f64))
