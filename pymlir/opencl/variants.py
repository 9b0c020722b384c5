"""A program's kernels, compiled for the usual call, and on demand for each other kind."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from pymlir.codegen.cpu.group import ANY_BLOCK, MAX_LANES
from pymlir.dialects import arith, gpu, memref
from pymlir.dialects.builtin import Module
from pymlir.frontend.opencl import read_program
from pymlir.ir import UNIT, Source, at_start
from pymlir.runtime.device import open_device
from pymlir.runtime.kernels import Kernels


class Variant(NamedTuple):
    is_usual: bool = True
    """Arrays are aligned and apart, and global offsets are small, and in x a multiple of 16."""
    has_uneven_groups: bool = False
    kernel: str = ""
    constants: tuple[tuple[int, int], ...] = ()
    """For that one kernel: its images' formats and its samplers, after their positions."""


class Code:
    def __init__(self, source: Source, options: Sequence[str], target: str, check: bool) -> None:
        self.target, self.chip = target, open_device(target).record_of_chip()
        self._source, self._options, self._check = source, options, None if check else False
        module, self.signatures = read_program(source, options)
        self._modules, self._compiled = {False: module}, dict[Variant, Kernels]()
        self.only_variant = None
        """The most general one, where each would have its own copy of the program's variables."""
        if not all(each.constant for each in module.walk(memref.Global)):
            self.only_variant = Variant(False, any(s.allows_uneven_groups for s in self.signatures))
        if self.only_variant or not all(each.image_uses for each in self.signatures):
            self.compiled(self.only_variant or Variant())

    def compiled(self, variant: Variant) -> Kernels:
        if variant not in self._compiled:
            module = self._specialized(variant)
            kernels = Kernels(module, self.target, check=self._check, aligned=variant.is_usual)
            self._compiled[variant] = kernels
        return self._compiled[variant]

    def _specialized(self, variant: Variant) -> Module:
        from pymlir.frontend.opencl.kernels import promise_usual_call

        if (uneven := variant.has_uneven_groups) not in self._modules:
            self._modules[uneven] = read_program(self._source, self._options, uneven)[0]
        module = self._modules[uneven].clone()
        for kernel, signature in zip(list(module.walk(gpu.Func)), self.signatures, strict=True):
            if self.chip.has_host_memory and not signature.sees_groups:
                kernel.set_attribute(ANY_BLOCK, UNIT)
            # A kernel with images waits for their formats.
            waits = signature.image_uses and not self.only_variant
            if kernel.sym_name != variant.kernel and (variant.kernel or waits):
                kernel.erase()
                continue
            with at_start(kernel.body.entry, kernel.site):
                for position, value in variant.constants:
                    argument = kernel.body.arguments[position]
                    argument.replace_all_uses_with(arith.Constant(value, argument.type))
        if variant.constants:
            module.run("canonicalize", "cse")
        return (
            promise_usual_call(module, self.signatures, MAX_LANES) if variant.is_usual else module
        )
