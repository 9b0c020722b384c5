"""Cutting deep nests of loops into functions, since LLVM's time is cubic in the depth."""

from __future__ import annotations

from pymlir.dialects import func, scf
from pymlir.ir import FunctionType, Operation, Symbols, at_end, before, detached, insert
from pymlir.rewrite import Pass

_LOOPS = scf.For, scf.While, scf.Parallel, scf.Forall
_LEVELS = 12
"""The innermost so many stay together, which is all that matters to speed."""


class CpuOutlineDeepLoops(Pass, name="cpu-outline-deep-loops"):
    """Move each loop that holds too many levels of others into a function of its own."""

    def run(self, root: Operation) -> None:
        levels: dict[Operation | None, int] = {}
        symbols = Symbols()
        for op in root.walk(post_order=True):
            height, parent = levels.get(op, 0), op.parent_op
            if isinstance(op, _LOOPS):
                height += 1
                if height >= _LEVELS and any(isinstance(each, _LOOPS) for each in op.ancestors()):
                    _outline(op, root, symbols)
                    height = 0
            if height:
                levels[parent] = max(levels.get(parent, 0), height)


def _outline(loop: Operation, module: Operation, symbols: Symbols) -> None:
    inside = [each for region in loop.regions for each in region.captured_values()]
    used = [each for each in dict.fromkeys([*loop.operands, *inside]) if not loop.contains(each)]
    constants = [each.op for each in used if each.op is not None and each.op.is_constant]
    passed = [each for each in used if each.op not in constants]
    type = FunctionType(tuple([each.type for each in passed]), tuple(loop.result_types))
    with detached(loop.site):
        function = func.Func("pymlir.loops", type, "private")
    with at_end(function.body.add_block(type.inputs), loop.site):
        mapping = dict(zip(passed, function.body.arguments, strict=True))
        copies = [insert(op.clone(mapping)) for op in (*constants, loop)]
        func.Return(copies[-1].results)
    with before(loop):
        name = symbols.insert(module, function)
        loop.replace_with(
            func.Call(name, passed, no_inline=True, result_types=type.results).results
        )
