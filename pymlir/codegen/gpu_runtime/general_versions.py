"""Code for C cannot be compiled again for odd arguments, so it holds a version that takes any."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import Self

from pymlir.analysis.alignment import ARGUMENT_ALIGNMENT, UNALIGNED
from pymlir.analysis.arguments import Access, BufferAccesses
from pymlir.analysis.memory import is_memref
from pymlir.codegen.cpu.symbols import rename_symbols
from pymlir.dialects import arith, cf, func, gpu, llvm, memref
from pymlir.ir import UNIT, Operation, Symbols, Value, at_end, at_start, insert
from pymlir.rewrite import Pass
from pymlir.transforms import indices as ix
from pymlir.transforms.linalg.overlaps import GUARD

_SUFFIX = ".general"


def guards_in(module: Operation) -> list[cf.Assert]:
    return [op for op in module.walk(cf.Assert) if GUARD in op.attributes]


class GuardAlignment(Pass):
    """Guard functions against arguments that their kernels cannot load 16 bytes from."""

    def of(self, functions: Sequence[Operation]) -> Self:
        self._functions = [each for each in functions if isinstance(each, func.Func)]
        return self

    def run(self, root: Operation) -> None:
        accesses = BufferAccesses(root)
        for function in self._functions:
            given = filter(is_memref, function.body.arguments)
            if used := [each for each in given if Access.DEVICE in accesses[each]]:
                with at_start(function.body.entry, function.site):
                    starts: list[Value] = list(map(memref.ExtractAlignedPointerAsIndex, used))
                    bits = reduce(arith.OrI, starts)
                    is_aligned = ix.compare("eq", ix.remainder(bits, ARGUMENT_ALIGNMENT), 0)
                    cf.Assert(is_aligned, "an argument is unaligned").set_attribute(GUARD, UNIT)


class RenameFunctions(Pass):
    """Give a module's functions and kernels the names of their general versions."""

    def run(self, root: Operation) -> None:
        table = Symbols().table(root)
        defined = [n for n, op in table.items() if isinstance(op, func.Func) and not op.is_external]
        defined += [n for n, op in table.items() if isinstance(op, gpu.Module) and _can_copy(op)]
        rename_symbols(root, {name: name + _SUFFIX for name in defined})


def _can_copy(kernels: gpu.Module) -> bool:
    variables = [op for op in kernels.walk() if isinstance(op, memref.Global | llvm.Global)]
    return all(each.constant for each in variables)


class CallGeneralVersions(Pass):
    """Take another module's functions and kernels, and call them where a guard would fail."""

    def of(self, general: Operation) -> Self:
        self._general = general
        return self

    def run(self, root: Operation) -> None:
        own = Symbols().table(root)
        with at_end(root.regions[0].entry):
            for name, op in list(Symbols().table(self._general).items()):
                if isinstance(own.get(name), gpu.Module):  # Its variables exist once.
                    own[name].set_attribute(UNALIGNED, UNIT)
                elif name not in own:  # Globals are shared.
                    insert(op)
                    if isinstance(op, func.Func):
                        op.sym_visibility = "private"
        for guard in guards_in(root):
            function, entry = guard.parent_op, guard.block
            assert isinstance(function, func.Func) and entry is not None
            usual, general = entry.split_before(guard), function.body.add_block()
            with at_end(entry, guard.site):
                cf.CondBr(guard.condition, usual, (), general, ())
            with at_end(general, guard.site):
                name, types = function.sym_name + _SUFFIX, function.output_types
                func.Return(func.Call(name, function.body.arguments, result_types=types).results)
            guard.erase()
