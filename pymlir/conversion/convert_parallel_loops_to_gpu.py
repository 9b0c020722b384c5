"""Turns nests of `scf.parallel` that carry a `mapping` into `gpu.launch`."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

from pymlir.analysis.dependences import accesses_in
from pymlir.analysis.integers import upper_bound
from pymlir.dialects import affine, gpu, scf
from pymlir.dialects.affine.builders import d0, s0, s1
from pymlir.dialects.gpu.attributes import LoopDimMap
from pymlir.ir import UNIT, AffineMap, ArrayAttr, Operation, Value, at_end, before, insert
from pymlir.rewrite import Pass
from pymlir.transforms import indices as ix

__all__ = ["ConvertParallelLoopsToGpu"]

_PROCESSORS = [f"{level}_{axis}" for level in ("block", "thread") for axis in "xyz"]


def _mapping(op: Operation) -> Sequence[LoopDimMap]:
    """Empty for any op but a parallel loop that is mapped and has no reduction."""
    found = op.attributes.get("mapping")
    if not isinstance(op, scf.Parallel) or op.results or not isinstance(found, ArrayAttr):
        return ()
    dims = [each for each in found.elements if isinstance(each, LoopDimMap)]
    return dims if len(dims) == len(op.steps) else ()


class _Launcher:
    def __init__(self, root: scf.Parallel) -> None:
        self.root = root
        self.values: dict[Any, Any] = {}
        self.taken: set[str] = set()
        with before(root):
            one = ix.value(1)
            self.launch = gpu.Launch.over([one] * 3, [one] * 3)
        with at_end(self.launch.body.entry, root.site):
            self._copy(root)
            gpu.Terminator()
        self.launch.set_attribute("SCFToGPU_visited", UNIT)  # Upstream's mark.

    def _outside(self, value: Value) -> Value | None:
        """The value as the launch's operands can have it."""
        if not self.root.contains(value):
            return value
        return insert(value.op.clone()).results[0] if value.op and value.is_constant else None

    def _size_launch(self, loop: scf.Parallel, dim: int, mapping: LoopDimMap) -> bool:
        """Gives whether the size is exact, rather than enough for the longest loop."""
        if mapping.processor in self.taken:
            raise loop.error(f"maps a second dimension to {mapping.processor}")
        self.taken.add(mapping.processor)
        with before(self.launch):
            lower, step = self._outside(loop.lower_bounds[dim]), self._outside(loop.steps[dim])
            exact = upper = self._outside(loop.upper_bounds[dim])
            if exact is None and (most := upper_bound(loop.upper_bounds[dim])) is not None:
                upper = ix.value(most)
            if lower is None or step is None or upper is None:
                raise loop.error("has bounds that are not known at the launch")
            count = mapping.bound.compose(AffineMap(1, 2, ((d0 - s0).ceildiv(s1),)))
            size = affine.Apply(count, [upper, lower, step])
        self.launch.set_operand(_PROCESSORS.index(mapping.processor), size)
        return exact is not None

    def _copy(self, loop: scf.Parallel) -> None:
        bounds = loop.lower_bounds, loop.upper_bounds, loop.steps
        for name, value in loop.discardable_attributes.items():
            self.launch.set_attribute(name, None if name == "mapping" else value)
        with ExitStack() as nest:
            for dim, mapping in enumerate(_mapping(loop)):
                variable = loop.induction_variables[dim]
                lower, upper, step = [self.values.get(each[dim], each[dim]) for each in bounds]
                if mapping.processor == "sequential":
                    self.values[variable] = nest.enter_context(scf.loop(lower, upper, step))
                    continue
                is_exact = self._size_launch(loop, dim, mapping)
                worker = self.launch.body.arguments[_PROCESSORS.index(mapping.processor)]
                position = mapping.map.compose(AffineMap(1, 2, (d0 * s0 + s1,)))
                self.values[variable] = at = affine.Apply(position, [worker, step, lower])
                if not is_exact:
                    nest.enter_context(scf.when(ix.compare("slt", at, upper)))
            self._copy_body(loop.body.entry.ops[:-1])

    def _copy_body(self, ops: Sequence[Operation]) -> None:
        spread = [op for op in ops if any(e.processor != "sequential" for e in _mapping(op))]
        # Every work-item runs what stands beside such a loop, with no barrier in between.
        for access in accesses_in(*[op for op in ops if op not in spread[:1]]) if spread else ():
            raise access.op.error("has effects, so it cannot stand beside a mapped parallel loop")
        for op in ops:
            if isinstance(op, scf.Parallel) and _mapping(op):
                self._copy(op)
            else:
                insert(op.clone(self.values))


class ConvertParallelLoopsToGpu(Pass, name="convert-parallel-loops-to-gpu"):
    """Turn the scf.parallel nests that gpu-map-parallel-loops has mapped into gpu.launch."""

    def run(self, root: Operation) -> None:
        for loop in root.walk(scf.Parallel):
            if _mapping(loop) and not (loop.enclosing(scf.Parallel) or loop.enclosing(gpu.Launch)):
                _Launcher(loop)
                loop.erase()
