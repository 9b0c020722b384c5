"""Has LLVM unroll the loops that index private buffers, which can then live in registers."""

from __future__ import annotations

from functools import cache

from pymlir.analysis.integers import Integers
from pymlir.analysis.memory import root_of
from pymlir.analysis.sizes import buffer_bytes
from pymlir.dialects import gpu, memref, scf
from pymlir.ir import Attribute, Context, MemRefType, Operation, Source, index
from pymlir.rewrite import Pass
from pymlir.syntax import AttributeParser
from pymlir.transforms.gpu.buffers import kernels_in, memory_of

_MAX_REGISTER_BYTES = 1024
_MAX_UNROLLED_OPS = 6144


@cache
def _unroll_fully() -> Attribute:
    text = "#llvm.loop_annotation<unroll = <full = true>>"
    return AttributeParser(Source(text), Context()).attribute()


def _indexing_loops(kernel: gpu.Func) -> set[Operation]:
    integers, loops = Integers(kernel), set()
    for op in kernel.body.walk():
        buffers = [each for each in op.operands if isinstance(each.type, MemRefType)]
        for type in [root_of(each).type for each in buffers if memory_of(each) == "private"]:
            assert isinstance(type, MemRefType)
            if type.is_static and buffer_bytes(type) <= _MAX_REGISTER_BYTES:
                leaves = [leaf for each in op.operands for leaf in integers[each].leaves]
                loops.update(
                    [leaf.source.block.parent_op for leaf in leaves if leaf.kind == "counter"]
                )
    return loops


class GpuUnrollPrivateLoops(Pass, name="gpu-unroll-private-loops"):
    """Mark for full unrolling the short loops that index private buffers, and those around them."""

    def run(self, root: Operation) -> None:
        for kernel in kernels_in(root):
            if not kernel.private_buffers and not any(kernel.walk(memref.Alloca)):
                continue
            wanted = _indexing_loops(kernel)
            sizes: dict[Operation | None, int] = {}
            for op in kernel.walk(post_order=True):
                # Index arithmetic folds away once the loops are unrolled.
                size = sizes.get(op, 0) + (not op.is_constant and index not in op.result_types)
                if isinstance(op, gpu.Barrier):
                    size = _MAX_UNROLLED_OPS
                elif op in wanted and isinstance(op, scf.For) and (trips := op.trip_count):
                    if size * trips <= _MAX_UNROLLED_OPS and "loop_annotation" not in op.attributes:
                        op.set_attribute("loop_annotation", _unroll_fully())
                        size *= trips
                        wanted.add(op.parent_op or op)
                sizes[op.parent_op] = sizes.get(op.parent_op, 0) + size
