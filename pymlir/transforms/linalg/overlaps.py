"""Structured ops whose output overlaps another operand get the plain loops' result.

Every later pass may then reorder the iterations of the ops that are left.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from functools import reduce
from itertools import combinations
from typing import Any

from pymlir.analysis.arguments import TENSOR
from pymlir.analysis.memory import (
    ProgramAliases,
    function_of,
    is_memref,
    may_overlap,
    own_accesses,
)
from pymlir.dialects import arith, cf, func, gpu, linalg, memref, scf
from pymlir.ir import (
    UNIT,
    MemRefType,
    MLIRError,
    Operation,
    Value,
    at_end,
    at_start,
    before,
    i1,
    insert,
)
from pymlir.ods import Convergent, OwnsBuffers
from pymlir.rewrite import Pass, option, run_passes
from pymlir.transforms import indices as ix
from pymlir.transforms.memref.metadata import AddressRange, flat_view, strided_metadata

GUARD = "pymlir.guard"
"""On the assertion that a function's arguments are apart."""
SERIAL = "pymlir.serial"
"""On an op whose iterations must keep their order."""
_REFUSAL = "a written argument overlaps another: compile with `--arguments any`"

_Pair = tuple[Value, Value, bool]
"""Two buffers, and whether they do no harm if they are the very same."""


class LinalgSerializeOverlaps(Pass, name="linalg-serialize-overlaps"):
    """Test whether an op's output overlaps another operand, and if so run it as plain loops."""

    arguments: str = option(default="any", help="what callers promise of arrays: apart or any")
    on_device: bool = option(default=False, help="leave the loops to gpu-place-ops")

    def run(self, root: Operation) -> None:
        if self.arguments not in ("apart", "any"):
            raise MLIRError("arguments must be apart or any")
        if not (ops := list(_host_ops(root, linalg.StructuredOp))):
            return
        aliases, are_apart = ProgramAliases(root), self.arguments == "apart"
        doubts = [[p for p in _pairs(op) if aliases.may_meet(*p[:2], are_apart)] for op in ops]
        for op, pairs in zip(ops, doubts, strict=True):
            if pairs:
                with before(op):
                    self._serialize_if(_any_overlap(pairs), op)

    def _serialize_if(self, condition: Value, op: Operation) -> None:
        branch = scf.If(condition)
        with at_end(branch.then_region.add_block()):
            serial = insert(op.clone())
            scf.Yield()
        if self.on_device:
            serial.set_attribute(SERIAL, UNIT)
        else:
            run_passes(branch, "convert-linalg-to-loops", verify_each=False)
        with at_end(branch.else_region.add_block()):
            insert(op)
            scf.Yield()


class LinalgGuardArguments(Pass, name="linalg-guard-arguments"):
    """Assert, as a function starts, that the arguments of its linalg ops and copies are apart."""

    def run(self, root: Operation) -> None:
        self.is_complete = True
        """False, with no assertion, if one cannot be made or the module's calls may fail it."""
        if not (ops := list(_host_ops(root, linalg.StructuredOp | memref.Copy))):
            return
        aliases = ProgramAliases(root)
        uses: dict[Hashable, list[tuple[Operation, bool]]] = {}
        for op in ops:
            for buffer, writes in [each for inner in op.walk() for each in own_accesses(inner)]:
                for origin in aliases[buffer] if buffer is not None and is_memref(buffer) else ():
                    uses.setdefault(origin, []).append((op, writes))
        guarded = {each: _argument_pairs(each, uses) for each in root.walk(func.Func)}
        self.is_complete = all(
            has_extent(a) and has_extent(b) and not aliases.may_meet(a, b, True)
            for pairs in guarded.values()
            for a, b, _ in pairs
        )
        for function, pairs in guarded.items():
            if pairs and self.is_complete:
                with at_start(function.body.entry, function.site):
                    are_apart = arith.XOrI(_any_overlap(pairs), ix.value(1, i1))
                    cf.Assert(are_apart, _REFUSAL).set_attribute(GUARD, UNIT)


def _host_ops(root: Operation, kind: Any) -> Iterator[Any]:
    for op in root.walk(kind):
        if TENSOR not in op.attributes and not op.results and _is_on_host(op):
            yield op


def _pairs(op: linalg.StructuredOp) -> Iterator[_Pair]:
    """Each output with each other operand."""
    accesses = list(zip(op.operands, op.maps, strict=True))
    for at in range(len(op.ins), len(accesses)):
        output, written = accesses[at]
        for other, map in accesses[:at]:
            in_place = map is written and written.is_permutation and other.type is output.type
            if is_memref(other) and not (in_place and other is output):
                yield output, other, in_place


def _argument_pairs(
    function: func.Func, uses: dict[Hashable, list[tuple[Operation, bool]]]
) -> list[_Pair]:
    given = [] if function.is_external else function.body.arguments
    pairs: list[_Pair] = []
    for a, b in combinations([each for each in given if each in uses], 2):
        users, writes = zip(*uses[a], *uses[b], strict=True)
        if any(writes) and may_overlap(a, b):
            op, *others = set(users)  # Fusion may reorder what two ops do to one element.
            own = list(_pairs(op)) if isinstance(op, linalg.StructuredOp) and not others else []
            verdicts = [in_place for *both, in_place in own if set(both) == {a, b}]
            is_direct = all(function_of(each) for each in op.operands if is_memref(each))
            pairs.append((a, b, is_direct and bool(verdicts) and all(verdicts)))
    return pairs


def is_host_op_on_memrefs(op: linalg.StructuredOp) -> bool:
    return not op.is_on_tensors and _is_on_host(op)


def _is_on_host(op: Operation) -> bool:
    return not any(
        isinstance(each, OwnsBuffers | Convergent | gpu.Module) for each in op.ancestors()
    )


def has_extent(buffer: Value) -> bool:
    return isinstance(buffer.type, MemRefType) and buffer.type.strided is not None


def _addresses_of(buffer: Value) -> AddressRange:
    lowest, (length,), _ = strided_metadata(flat_view(buffer)[0])
    return AddressRange.of(buffer, lowest, length)


def _any_overlap(pairs: Sequence[_Pair]) -> Value:
    return reduce(arith.OrI, [overlap(*pair) for pair in pairs])


def overlap(first: Value, second: Value, may_be_same: bool) -> Value:
    if not (has_extent(first) and has_extent(second)):
        return ix.value(1, i1)
    a, b = _addresses_of(first), _addresses_of(second)
    if not may_be_same:
        return a.meets(b)
    strides = zip(strided_metadata(first)[2], strided_metadata(second)[2], strict=True)
    differences = [ix.compare("ne", *pair) for pair in [(a.start, b.start), *strides]]
    return a.meets(b) & reduce(arith.OrI, differences)
