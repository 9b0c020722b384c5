"""gpu-merge-identical-kernels: the layers of a model share their kernels."""

from __future__ import annotations

from collections.abc import Hashable

from pymlir.dialects import cf, gpu
from pymlir.dialects.builtin import Module
from pymlir.ir import Operation, SymbolRefAttr
from pymlir.ir.equivalence import structure
from pymlir.rewrite import Pass

__all__ = ["GpuMergeIdenticalKernels"]


def _identity(home: gpu.Module, kernel: gpu.Func) -> Hashable:
    settings = [
        frozenset([entry for entry in op.attributes.items() if entry[0] != "sym_name"])
        for op in (home, kernel)
    ]
    # A failure must still point at its own line.
    places = [each.site for each in kernel.walk(cf.Assert)]
    return structure(kernel.body.entry.ops, kernel.body.arguments), *settings, *places


class GpuMergeIdenticalKernels(Pass, name="gpu-merge-identical-kernels"):
    """Of the launched modules that hold just one kernel, and the same one, keep the first."""

    def run(self, root: Operation) -> None:
        launches = [op for op in root.walk(gpu.LaunchFunc) if op.enclosing(Module) is root]
        launched = {each.kernel for each in launches}
        firsts: dict[Hashable, SymbolRefAttr] = {}
        kept: dict[SymbolRefAttr, SymbolRefAttr] = {}
        for home in root.regions[0].entry.ops:
            match home.body.entry.ops if isinstance(home, gpu.Module) else None:
                case [gpu.Func() as kernel] if len(kernel.body.blocks) == 1:
                    assert isinstance(home, gpu.Module)
                    if (name := SymbolRefAttr(home.sym_name, (kernel.sym_name,))) in launched:
                        kept[name] = firsts.setdefault(_identity(home, kernel), name)
                        if kept[name] is not name:
                            home.erase()
        for launch in launches:
            launch.kernel = kept.get(launch.kernel, launch.kernel)
