"""Compiles each lowered `gpu.module` for its targets."""

from __future__ import annotations

from pymlir.codegen import targets
from pymlir.dialects import gpu, nvvm
from pymlir.ir import Attribute, DictionaryAttr, IntegerAttr, MLIRError, Operation, before, i32
from pymlir.ir.strings import from_bytes
from pymlir.rewrite import Pass, option

_FORMATS: dict[str, targets.Format] = {
    "offloading": "llvm", "llvm": "llvm", "assembly": "isa", "isa": "isa",
    "binary": "binary", "bin": "binary", "fatbinary": "binary", "fatbin": "binary",
}  # fmt: skip


def _properties(target: Attribute, kind: str) -> DictionaryAttr | None:
    """Upstream's runner has the driver compile PTX at the level given here, or else at 0."""
    if kind != "assembly" or not isinstance(target, nvvm.TargetAttr):
        return None
    return DictionaryAttr.of({"O": IntegerAttr(target.O, i32)})


class GpuModuleToBinary(Pass, name="gpu-module-to-binary"):
    """Replace each `gpu.module` by a `gpu.binary`, with an object for each of its targets."""

    format: str = option(default="bin", help="llvm, isa or bin")
    toolkit: str = option(default="", help="no effect: ROCM_PATH or CUDA_HOME names it")
    opts: str = option(default="", help="no effect: no vendor's compiler is run")

    def run(self, root: Operation) -> None:
        if self.format not in _FORMATS:
            raise MLIRError(f"unknown format '{self.format}'; the formats are llvm, isa and bin")
        format = _FORMATS[self.format]
        for module in root.walk(gpu.Module):
            if not module.targets:
                raise module.error("has no target attributes")
            objects = []
            for target in module.targets:
                kinds = {"llvm": "offload", "isa": "assembly"}
                kind = kinds.get(format) or targets.for_target(target).OBJECT_KIND
                content = from_bytes(targets.serialize(module, target, format))
                objects.append(gpu.Object(target, kind, content, _properties(target, kind)))
            with before(module):
                gpu.Binary(module.sym_name, objects, module.handler or gpu.SelectObject())
            module.erase()
