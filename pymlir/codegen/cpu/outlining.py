"""Moving loops into functions: LLVM's time is cubic in a nest's depth, and grows with the square of
a function's length."""

from __future__ import annotations

from collections.abc import Iterator

from pymlir.analysis.memory import is_memref, root_of
from pymlir.dialects import func, memref, scf
from pymlir.ir import Operation
from pymlir.rewrite import Pass
from pymlir.transforms.core.outlining import Outliner, likeness, used_by

_LOOPS = scf.For, scf.While, scf.Parallel, scf.Forall
_NAME = "pymlir.loops"
_LEVELS = 12
"""The innermost so many stay together, which is all that matters to speed."""
_LONG_FUNCTION = 600
_NEST = range(16, 3000)
"""The ops of a nest that is worth a call, and that is not cut further."""


class CpuOutlineDeepLoops(Pass, name="cpu-outline-deep-loops"):
    """Move each loop that holds too many levels of others into a function of its own."""

    def run(self, root: Operation) -> None:
        levels: dict[Operation | None, int] = {}
        outliner = Outliner(root, _NAME)
        for op in root.walk(post_order=True):
            height, parent = levels.get(op, 0), op.parent_op
            if isinstance(op, _LOOPS):
                height += 1
                if height >= _LEVELS and any(isinstance(each, _LOOPS) for each in op.ancestors()):
                    outliner.outline([op], likeness([op]))
                    height = 0
            if height:
                levels[parent] = max(levels.get(parent, 0), height)


class CpuOutlineLoopNests(Pass, name="cpu-outline-loop-nests"):
    """Move the nests of loops in a long function into functions. Equal nests share one."""

    def run(self, root: Operation) -> None:
        outliner = Outliner(root, _NAME)
        for function in root.regions[0].entry.ops:
            is_long = isinstance(function, func.Func) and _length(function) > _LONG_FUNCTION
            for loop in list(_nests_in(function)) if is_long else ():
                # LLVM keeps an array on the stack in registers, if no call sees it.
                roots = map(root_of, filter(is_memref, used_by([loop])))
                if not any(isinstance(each, memref.Alloca) for each in roots):
                    outliner.outline([loop], likeness([loop]))


def _nests_in(root: Operation) -> Iterator[Operation]:
    for op in [op for region in root.regions for block in region.blocks for op in block]:
        if isinstance(op, _LOOPS) and _length(op) in _NEST:
            yield op
        elif op.dialect_name == "scf":
            yield from _nests_in(op)


def _length(op: Operation) -> int:
    return len(list(op.walk()))
