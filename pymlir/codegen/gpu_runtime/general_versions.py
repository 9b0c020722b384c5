"""Code for C cannot be compiled again for arguments that overlap, so it holds a second version."""

from __future__ import annotations

from typing import Self

from pymlir.codegen.cpu.symbols import rename_symbols
from pymlir.dialects import cf, func
from pymlir.ir import Operation, Symbols, at_end, insert
from pymlir.rewrite import Pass
from pymlir.transforms.linalg.overlaps import GUARD

_SUFFIX = ".general"


def guards_in(module: Operation) -> list[cf.Assert]:
    return [op for op in module.walk(cf.Assert) if GUARD in op.attributes]


class RenameFunctions(Pass):
    """Give a module's functions the names of their general versions."""

    def run(self, root: Operation) -> None:
        table = Symbols().table(root)
        defined = [n for n, op in table.items() if isinstance(op, func.Func) and not op.is_external]
        rename_symbols(root, {name: name + _SUFFIX for name in defined})


class CallGeneralVersions(Pass):
    """Take another module's functions and kernels, and call them where a guard would fail."""

    def of(self, general: Operation) -> Self:
        self._general = general
        return self

    def run(self, root: Operation) -> None:
        own = Symbols().table(root)
        with at_end(root.regions[0].entry):
            for name, op in list(Symbols().table(self._general).items()):
                if name not in own:  # Globals are shared.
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
                func.Return(func.Call(name, entry.arguments, result_types=types).results)
            guard.erase()
