"""Structured ops as vector loops on all of a CPU's cores."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from math import prod
from typing import Any

from pymlir.analysis.memory import Aliases
from pymlir.dialects import linalg, scf
from pymlir.dialects.builtin import Module
from pymlir.ir import MLIRError, Operation, Value, before
from pymlir.ods import Pure, effects_of
from pymlir.rewrite import Pass, option
from pymlir.transforms import indices as ix
from pymlir.transforms.core.outlining import Outliner, likeness
from pymlir.transforms.linalg.cpu.contractions import Contraction
from pymlir.transforms.linalg.cpu.nest import Nest, is_vectorizable
from pymlir.transforms.linalg.cpu.splitting import build_in_parts
from pymlir.transforms.linalg.cpu.sweeps import Sweep
from pymlir.transforms.linalg.cpu.tasks import Processor
from pymlir.transforms.linalg.overlaps import is_host_op_on_memrefs

_LARGE, _FEWEST_REPEATS = 4096, 3
"""The points of an op that is worth a call, and how many of it are worth a function."""

_Group = Sequence[linalg.StructuredOp]
"""An op, after the fills that it starts from."""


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
        groups = [[*fills[op].values(), op] for op in ops if op not in absorbed]
        for *own_fills, op in _share_functions(root, groups):
            with before(op):
                nest = Nest(op, {fill.outs[0]: fill.ins[0] for fill in own_fills})
                if 0 not in nest.sizes_of_parallel_loops:
                    _build(nest, processor)
                nest.release()
            for each in (*own_fills, op):
                each.erase()


def _share_functions(module: Operation, groups: Sequence[_Group]) -> list[_Group]:
    """Let the layers of a model call one function, which is built once. Gives what is to build."""
    alike: dict[Hashable, list[_Group]] = {}
    for group in groups:
        op = group[-1]
        is_large = prod(_LARGE if size is None else size for size in op.loop_sizes) >= _LARGE
        # A failure must still point at its own line.
        places = [each.site for each in op.payload.ops[:-1] if not each.has(Pure)]
        is_shared = is_large and op.enclosing(Module) is module
        alike.setdefault((likeness(group), *places) if is_shared else op, []).append(group)
    outliner, left = Outliner(module, "pymlir.linalg"), list[Any]()
    for key, found in alike.items():
        is_repeated = len(found) >= _FEWEST_REPEATS
        left += (
            filter(None, [outliner.outline(each, key) for each in found]) if is_repeated else found
        )
    return left


def _build(nest: Nest, processor: Processor) -> None:
    if (contraction := Contraction.of(nest, processor)) is None:
        if not build_in_parts(sweep := Sweep(nest, processor)):
            sweep.build()
    elif contraction.may_pack_for_one_row():
        scf.if_(
            ix.compare("eq", nest.count(contraction.rows), 1),
            lambda: Sweep(nest.with_one_trip(contraction.rows), processor).build(),
            contraction.build,
        )
    else:
        contraction.build()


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
