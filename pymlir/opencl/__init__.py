"""OpenCL programs on NumPy arrays, in the habits of PyOpenCL."""

from __future__ import annotations

import os
import shlex
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from pymlir.frontend.opencl import read_program
from pymlir.ir import MLIRError, Source
from pymlir.ir.diagnostics import did_you_mean
from pymlir.opencl.arguments import LocalMemory, Marshaller
from pymlir.opencl.work_sizes import Sizes, plan
from pymlir.runtime.kernels import Kernels

if TYPE_CHECKING:
    from pymlir.frontend.opencl.kernels import Signature

__all__ = ["Kernel", "LocalMemory", "Program"]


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
        self._marshaller = Marshaller(signature, code.target)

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
        code, signature = self._code, self._signature
        try:
            launches = plan(signature, code.target, global_size, local_size, global_offset)
            values, local_bytes, overlap = self._marshaller.marshal(arguments)
        except MLIRError as error:
            raise MLIRError(
                f"kernel '{signature.name}': {error.diagnostic.message}", signature.site
            ) from None
        kernels = code.for_overlapping if overlap else code.for_distinct
        for grid, block, trailing in launches:
            kernels.launch(signature.name, grid, block, [*values, *trailing], local_bytes)
