"""Structured ops whose output overlaps another operand get the plain loops' result.

Every later pass may then reorder the iterations of the ops that are left.
"""

from __future__ import annotations

from collections.abc import Hashable
from functools import reduce

from pymlir.analysis.arguments import TENSOR
from pymlir.analysis.memory import Aliases, ProgramAliases, function_of, is_memref, may_overlap
from pymlir.analysis.sizes import byte_size
from pymlir.dialects import arith, gpu, linalg, memref, scf
from pymlir.ir import MemRefType, MLIRError, Operation, Value, at_end, before, i1, insert
from pymlir.ods import Convergent, OwnsBuffers
from pymlir.rewrite import Pass, option, run_passes
from pymlir.transforms import indices as ix
from pymlir.transforms.memref.metadata import flat_view, strided_metadata
from pymlir.transforms.offload.launches import in_one_thread

ARGUMENTS = "apart", "same-or-apart", "any"


class LinalgSerializeOverlaps(Pass, name="linalg-serialize-overlaps"):
    """Run as plain loops each op, outside kernels, whose output may overlap another operand."""

    arguments: str = option(
        default="any", help="what callers promise of arrays: apart, same-or-apart or any"
    )
    on_device: bool = option(default=False, help="run the loops in a kernel; else test addresses")

    def run(self, root: Operation) -> None:
        if self.arguments not in ARGUMENTS:
            raise MLIRError(f"arguments must be one of {', '.join(ARGUMENTS)}")
        ops = [op for op in root.walk(linalg.StructuredOp) if is_host_op_on_memrefs(op)]
        ops = [op for op in ops if TENSOR not in op.attributes]
        aliases = ProgramAliases(root) if ops else Aliases()
        for op, pairs in [(op, self._doubtful_pairs(op, aliases)) for op in ops]:
            if pairs:
                with before(op):
                    in_one_thread([op]) if self.on_device else self._if_overlapping(op, pairs)

    def _doubtful_pairs(
        self, op: linalg.StructuredOp, aliases: Aliases
    ) -> list[tuple[Value, Value, bool]]:
        """An output, another operand, and whether they do no harm if they are the same."""
        found, accesses = [], list(zip(op.operands, op.maps, strict=True))
        for at in range(len(op.ins), len(accesses)):
            output, written = accesses[at]
            for other, map in accesses[:at]:
                in_place = map is written and written.is_permutation and other.type is output.type
                if is_memref(other) and not (in_place and other is output):
                    pairs = [(a, b) for a in aliases[output] for b in aliases[other]]
                    is_direct = in_place and all(function_of(each) for each in (output, other))
                    if any(self._may_meet(a, b, is_direct) for a, b in pairs):
                        found.append((output, other, in_place))
        return found

    def _may_meet(self, first: Hashable, second: Hashable, may_be_same: bool) -> bool:
        if not may_overlap(first, second):
            return False
        is_promised = self.arguments == "apart" or (self.arguments != "any" and may_be_same)
        return not is_promised or first == second or None in (first, second)

    @staticmethod
    def _if_overlapping(op: linalg.StructuredOp, pairs: list[tuple[Value, Value, bool]]) -> None:
        tests = [_overlap(*pair) for pair in pairs]
        branch = scf.If(reduce(arith.OrI, tests))
        with at_end(branch.then_region.add_block()):
            insert(op.clone())
            scf.Yield()
        _to_loops(branch)
        with at_end(branch.else_region.add_block()):
            insert(op)
            scf.Yield()


def is_host_op_on_memrefs(op: linalg.StructuredOp) -> bool:
    in_kernel = any(isinstance(each, OwnsBuffers | Convergent) for each in op.ancestors())
    return not op.is_on_tensors and not in_kernel and not op.enclosing(gpu.Module)


def _to_loops(holder: Operation) -> None:
    run_passes(holder, "convert-linalg-to-loops", verify_each=False)


def _extent(buffer: Value) -> tuple[ix.Index, ix.Index, list[ix.Index]] | None:
    """The address of its lowest byte, that past its highest, and its strides."""
    type = buffer.type
    if not isinstance(type, MemRefType) or type.strided is None:
        return None
    flat, size = flat_view(buffer)[0], byte_size(type.element)
    offset, (length,), _ = strided_metadata(flat)
    low = ix.dot([offset], [size], memref.ExtractAlignedPointerAsIndex(buffer))
    return low, ix.dot([length], [size], low), strided_metadata(buffer)[2]


def _overlap(first: Value, second: Value, may_be_same: bool) -> Value:
    a, b = _extent(first), _extent(second)
    if a is None or b is None:
        return ix.value(1, i1)
    meet = arith.AndI(ix.compare("ult", a[0], b[1]), ix.compare("ult", b[0], a[1]))
    if not may_be_same:
        return meet
    pairs = zip([a[0], *a[2]], [b[0], *b[2]], strict=True)
    return arith.AndI(meet, reduce(arith.OrI, [ix.compare("ne", x, y) for x, y in pairs]))
