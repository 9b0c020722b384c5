"""Compiles each lowered `gpu.module` for its targets."""

from __future__ import annotations

from pymlir.codegen import targets
from pymlir.dialects import gpu
from pymlir.ir import MLIRError, Operation, before
from pymlir.ir.strings import from_bytes
from pymlir.rewrite import Pass, option

_FORMATS: dict[str, targets.Format] = {
    "offloading": "llvm", "llvm": "llvm", "assembly": "isa", "isa": "isa",
    "binary": "binary", "bin": "binary", "fatbinary": "binary", "fatbin": "binary",
}  # fmt: skip


class GpuModuleToBinary(Pass, name="gpu-module-to-binary"):
    """Replace each `gpu.module` by a `gpu.binary`, with an object for each of its targets."""

    format: str = option(default="bin", help="llvm, isa or bin")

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
                objects.append(gpu.Object(target, kind, content))
            with before(module):
                gpu.Binary(module.sym_name, objects, module.handler or gpu.SelectObject())
            module.erase()
