"""OpenCL programs on NumPy arrays, in the habits of PyOpenCL."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from pymlir.codegen.cpu.group import ANY_BLOCK, MAX_LANES
from pymlir.dialects import gpu
from pymlir.frontend.opencl import read_program
from pymlir.ir import UNIT, MLIRError, Source
from pymlir.ir.diagnostics import did_you_mean
from pymlir.opencl.arguments import Checker, LocalMemory
from pymlir.opencl.passing import Packet, as_memrefs
from pymlir.opencl.quick_calls import QuickPack, quick_pack
from pymlir.opencl.work_sizes import Sizes, plan
from pymlir.runtime.device import open_device
from pymlir.runtime.kernels import Kernels

if TYPE_CHECKING:
    from pymlir.frontend.opencl.kernels import Signature

__all__ = ["Kernel", "LocalMemory", "Program"]

_Range = tuple[Sizes, Sizes | None, Sizes | None]
"""A call's global size, local size and global offset."""
_Start = tuple[Callable[[Any], None], Sequence[int]]
"""What starts a launch, and the kernel's last arguments."""
_REMEMBERED_RANGES = 4096
_SEVERAL_WORDS = re.compile(r"\s*(-[DI]\s|-\S+\s+-[A-Za-z])")


class Program:
    """OpenCL C, given as text or as the path of a file, for the target "cpu", "cuda" or "hip".

    After `build`, its kernels are its attributes. With `check`, an access out of bounds on the
    CPU raises `MLIRError`.
    """

    def __init__(
        self, source: str | os.PathLike[str], target: str = "cpu", *, check: bool = True
    ) -> None:
        if isinstance(source, str):
            self._source = Source(source)
        else:
            self._source = Source.decode(Path(source).read_bytes(), os.fspath(source))
        self._target, self._check = target, check
        self._kernels: dict[str, Kernel] | None = None

    def build(self, options: str | Sequence[str] | None = None) -> Self:
        """Compile with clBuildProgram's options. Bad input raises `MLIRError`."""
        code = _Code(self._source, _words(options or ()), self._target, self._check)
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


def _words(options: str | Sequence[str]) -> list[str]:
    """An item of a list is one word, unless it has options with spaces between, as "-D N=4" has."""
    try:
        if isinstance(options, str):
            return shlex.split(options)
        split = [shlex.split(each) if _SEVERAL_WORDS.match(each) else [each] for each in options]
    except ValueError as error:
        raise MLIRError(f"cannot read the build options: {error}") from None
    return [word for words in split for word in words]


class _Code:
    """A program's kernels, compiled for the usual call, and on demand for any."""

    def __init__(self, source: Source, options: Sequence[str], target: str, check: bool) -> None:
        from pymlir.frontend.opencl.kernels import promise_usual_call

        self.target, self.chip = target, open_device(target).record_of_chip()
        self._module, self.signatures = read_program(source, options)
        if open_device(target).has_host_memory:
            for kernel, signature in zip(self._module.walk(gpu.Func), self.signatures, strict=True):
                kernel.set_attribute(ANY_BLOCK, None if signature.sees_groups else UNIT)
        self._check = None if check else False
        usual = promise_usual_call(self._module.clone(), self.signatures, MAX_LANES)
        self.for_usual = Kernels(usual, target, check=self._check)

    @cached_property
    def for_any(self) -> Kernels:
        return Kernels(self._module, self.target, check=self._check)


class Kernel:
    """A kernel of a built program."""

    def __init__(self, signature: Signature, code: _Code) -> None:
        self.function_name = signature.name
        self.num_args = len(signature.parameters)
        self._signature, self._code = signature, code
        self._checker = Checker(signature, code.chip)
        self._known: dict[tuple[_Range, int, bool], list[_Start]] = {}
        is_on_host = open_device(code.target).has_host_memory
        self._packet = Packet(signature.inputs) if is_on_host else None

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
        sizes = global_size, local_size, global_offset
        try:
            starts = self._known[sizes, 0, False]
        except (KeyError, TypeError):  # A list cannot be a key.
            starts = []
        if len(starts) == 1 and (packed := self._quick_pack(arguments, starts[0][1])):
            starts[0][0](packed)
        else:
            self._check_and_run(sizes, arguments)

    @cached_property
    def _quick_pack(self) -> QuickPack:
        return quick_pack(self._signature, self._packet)

    def _check_and_run(self, sizes: _Range, arguments: Sequence[Any]) -> None:
        try:
            values, spans, local_bytes, overlap = self._checker.check(arguments)
            starts = self._starts(sizes, local_bytes, overlap)
        except MLIRError as error:
            if error.diagnostic.site is not None:
                raise
            cause = f"kernel '{self.function_name}': {error.diagnostic.message}"
            raise MLIRError(cause, self._signature.site) from None
        for start, trailing in starts:
            if self._packet is None:
                start([*as_memrefs(self._signature.inputs, values), *trailing])
            else:
                start(self._packet.pack(values, spans, trailing))

    def _starts(self, sizes: _Range, local_bytes: int, overlap: bool) -> list[_Start]:
        key = sizes, local_bytes, overlap
        try:
            starts = self._known.get(key)
        except TypeError:
            return self._prepare(*key)
        if starts is None:
            if len(self._known) >= _REMEMBERED_RANGES:
                self._known.clear()
            starts = self._known[key] = self._prepare(*key)
        return starts

    def _prepare(self, sizes: _Range, local_bytes: int, overlap: bool) -> list[_Start]:
        """One for each launch of a range."""
        code, name = self._code, self.function_name
        launches = plan(self._signature, code.chip, *sizes)
        is_usual = not overlap and all(each.trailing[0] % MAX_LANES == 0 for each in launches)
        kernels = code.for_usual if is_usual else code.for_any
        return [
            (
                partial(kernels.launch, name, grid, block, shared_bytes=local_bytes)
                if self._packet is None
                else kernels.bind(name, grid, block, local_bytes),
                trailing,
            )
            for grid, block, trailing in launches
        ]
