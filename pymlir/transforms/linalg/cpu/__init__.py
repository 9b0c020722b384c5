"""Structured ops as vector loops on all of a CPU's cores."""

from __future__ import annotations

from pymlir.analysis.memory import Aliases
from pymlir.dialects import linalg
from pymlir.ir import MLIRError, Operation, Value, before
from pymlir.ods import effects_of
from pymlir.rewrite import Pass, option
from pymlir.transforms.linalg.cpu.contractions import Contraction
from pymlir.transforms.linalg.cpu.nest import Nest, is_vectorizable
from pymlir.transforms.linalg.cpu.splitting import build_in_parts
from pymlir.transforms.linalg.cpu.sweeps import Sweep
from pymlir.transforms.linalg.cpu.tasks import Processor
from pymlir.transforms.linalg.overlaps import is_host_op_on_memrefs


class LinalgVectorizeForCpu(Pass, name="linalg-vectorize-for-cpu"):
    """Turn structured ops on memrefs, whose operands do not overlap, into vector loops.

    Contractions are packed and tiled for registers. Work that pays for it becomes a `gpu.launch`,
    which the CPU target spreads over its cores. No result depends on the number of those.
    """

    vector_bytes: int = option(default=32, help="the size of a vector register")
    registers: int = option(default=16, help="how many of those there are")
    cores: int = option(default=1, help="how many threads run a launch")

    def run(self, root: Operation) -> None:
        if self.vector_bytes not in (16, 32, 64) or self.registers < 16 or self.cores < 1:
            raise MLIRError("needs 16 or more vector registers of 16, 32 or 64 bytes, and a core")
        processor = Processor(self.vector_bytes, self.registers, self.cores)
        ops = [op for op in root.walk(linalg.StructuredOp) if is_host_op_on_memrefs(op)]
        ops = list(filter(is_vectorizable, ops))
        fills = {op: _fills_before(op) for op in ops}
        absorbed = {fill for found in fills.values() for fill in found.values()}
        for op in ops:
            if op not in absorbed:
                with before(op):
                    nest = Nest(op, {output: fill.ins[0] for output, fill in fills[op].items()})
                    if 0 not in nest.sizes_of_parallel_loops:
                        _build(nest, processor)
                    nest.release()
        for op in ops:
            op.erase()


def _build(nest: Nest, processor: Processor) -> None:
    if contraction := Contraction.of(nest, processor):
        contraction.build()
    elif not build_in_parts(sweep := Sweep(nest, processor)):
        sweep.build()


def _fills_before(op: linalg.StructuredOp) -> dict[Value, linalg.StructuredOp]:
    """The fills whose value the op can start from, since nothing else sees it."""
    found: dict[Value, linalg.StructuredOp] = {}
    for output in () if isinstance(op, linalg.Fill) else op.outs:
        users = [each for each in output.users if each.block is op.block and each.is_before(op)]
        last = next((u for u in users if not any(map(u.is_before, users))), None)
        if isinstance(last, linalg.Fill) and op.operands.count(output) == 1:
            is_same_type = last.ins[0].type is linalg.base.element_of(output)
            if is_same_type and is_vectorizable(last) and _is_unseen_between(output, last, op):
                found[output] = last
    return found


def _is_unseen_between(buffer: Value, first: Operation, last: Operation) -> bool:
    aliases, op = Aliases(), first.next_op
    while op is not None:
        effects = effects_of(op)
        if effects is None:
            return False
        others = [each for _, each in effects if op is not last or each is not buffer]
        if any(aliases.may_alias(buffer, each) for each in others):
            return False
        op = None if op is last else op.next_op
    return True
