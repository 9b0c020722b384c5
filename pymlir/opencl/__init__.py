"""OpenCL programs on NumPy arrays, in the habits of PyOpenCL."""

from __future__ import annotations

import os
import shlex
from collections.abc import Sequence
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from pymlir.frontend.opencl import read_program
from pymlir.ir import MLIRError, Source
from pymlir.ir.diagnostics import did_you_mean
from pymlir.opencl.arguments import Checker, LocalMemory
from pymlir.opencl.passing import Packet, as_memrefs
from pymlir.opencl.work_sizes import Sizes, plan
from pymlir.runtime.device import open_device
from pymlir.runtime.kernels import Kernels

if TYPE_CHECKING:
    from pymlir.frontend.opencl.kernels import Signature

__all__ = ["Kernel", "LocalMemory", "Program"]

_REMEMBERED_RANGES = 256


class Program:
    """OpenCL C, given as text or as the path of a file, for the target "cpu", "cuda" or "hip".

    After `build`, its kernels are its attributes.
    """

    def __init__(self, source: str | os.PathLike[str], target: str = "cpu") -> None:
        if isinstance(source, str):
            self._source = Source(source)
        else:
            self._source = Source.decode(Path(source).read_bytes(), os.fspath(source))
        self._target = target
        self._kernels: dict[str, Kernel] | None = None

    def build(self, options: str | Sequence[str] = ()) -> Self:
        """Compile with clBuildProgram's options. Bad input raises `MLIRError`."""
        try:
            words = shlex.split(options) if isinstance(options, str) else list(options)
        except ValueError as error:
            raise MLIRError(f"cannot read the build options: {error}") from None
        code = _Code(self._source, words, self._target)
        self._kernels = {each.name: Kernel(each, code) for each in code.signatures}
        return self

    def all_kernels(self) -> list[Kernel]:
        if self._kernels is None:
            raise MLIRError("the program is not built: call build() first")
        return list(self._kernels.values())

    def __getattr__(self, name: str) -> Kernel:
        kernels = vars(self).get("_kernels")
        if kernels is None:
            raise AttributeError(f"no kernel '{name}': the program is not built")
        if name not in kernels:
            raise AttributeError(f"the program has no kernel '{name}'{did_you_mean(name, kernels)}")
        kernel: Kernel = kernels[name]
        return kernel


class _Code:
    """A program's kernels, compiled for arrays that lie apart, and on demand for any arrays."""

    def __init__(self, source: Source, options: Sequence[str], target: str) -> None:
        from pymlir.frontend.opencl.kernels import promise_all_distinct

        self.target = target
        self._module, self.signatures = read_program(source, options)
        self.for_distinct = Kernels(
            promise_all_distinct(self._module.clone()), target, fp_contract=True
        )

    @cached_property
    def for_overlapping(self) -> Kernels:
        return Kernels(self._module, self.target, fp_contract=True)


class Kernel:
    """A kernel of a built program."""

    def __init__(self, signature: Signature, code: _Code) -> None:
        self.function_name = signature.name
        self.num_args = len(signature.parameters)
        self._signature, self._code = signature, code
        self._checker = Checker(signature, code.target)
        self._plan = lru_cache(_REMEMBERED_RANGES)(partial(plan, signature, code.target))
        self._packet = (
            Packet(signature.inputs) if open_device(code.target).has_host_memory else None
        )

    def __call__(
        self,
        global_size: Sizes,
        local_size: Sizes | None,
        *arguments: Any,
        global_offset: Sizes | None = None,
    ) -> None:
        """Run the kernel and wait for it. Arrays are written in place.

        A size is a number or up to three. Without a local size, one is chosen.
        """
        code, signature, name = self._code, self._signature, self.function_name
        try:
            try:
                launches = self._plan(global_size, local_size, global_offset)
            except TypeError:  # Lists cannot be remembered.
                launches = self._plan.__wrapped__(global_size, local_size, global_offset)
            checked = self._checker.check(arguments)
        except MLIRError as error:
            cause = f"kernel '{name}': {error.diagnostic.message}"
            raise MLIRError(cause, signature.site) from None
        kernels = code.for_overlapping if checked.overlap else code.for_distinct
        for grid, block, trailing in launches:
            if self._packet is None:
                values = [*as_memrefs(signature.inputs, checked.values), *trailing]
                kernels.launch(name, grid, block, values, checked.local_bytes)
            else:
                packed = self._packet.pack(checked, trailing)
                kernels.launch_packed(name, grid, block, packed, checked.local_bytes)
