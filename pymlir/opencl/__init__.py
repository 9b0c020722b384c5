"""OpenCL programs on the arrays of NumPy and other frameworks, in the habits of PyOpenCL."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from pymlir.codegen.cpu.group import MAX_LANES
from pymlir.frontend.opencl.abi import IMAGE_ARGUMENTS, UNEVEN_ARGUMENTS, USUAL_OFFSETS
from pymlir.frontend.opencl.c_types import PointerTo
from pymlir.ir import MLIRError, Source
from pymlir.ir.diagnostics import did_you_mean
from pymlir.opencl.dtypes import dtype_of
from pymlir.opencl.images import Image, Sampler
from pymlir.opencl.parameters import Local, LocalMemory, SamplerBits, Texels, parameters_of
from pymlir.opencl.variants import Code, Variant
from pymlir.opencl.work_sizes import Sizes, as_part, plan
from pymlir.runtime.binder import Binder, Bound
from pymlir.runtime.device import open_device
from pymlir.runtime.fast_calls import DECLINED

if TYPE_CHECKING:
    from pymlir.frontend.opencl.kernels import Signature

__all__ = ["Image", "Kernel", "LocalMemory", "Program", "Sampler"]

_Range = tuple[Sizes, Sizes | None, Sizes | None]
"""A call's global size, local size and global offset."""
_Start = tuple[Callable[[int], None], Sequence[int]]
"""What starts a launch, and the kernel's last arguments."""
_Call = tuple[_Range, int, bool, tuple[int, ...], tuple[tuple[int, int], ...]]
"""A range, the bytes of local memory, whether the arrays are unusual, the arguments that describe
the images, and each sampler after its position."""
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
        code = Code(self._source, _words(options or ()), self._target, self._check)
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


class Kernel:
    """A kernel of a built program."""

    def __init__(self, signature: Signature, code: Code) -> None:
        self.function_name = signature.name
        self.num_args = len(signature.parameters)
        self._signature, self._code = signature, code
        self._known: dict[_Call, list[_Start]] = {}
        self._device = device = open_device(code.target)
        self._only_queue = device.queue() if device.has_host_memory else None
        self._extra = len(signature.inputs) - self.num_args
        self._extra += UNEVEN_ARGUMENTS * signature.allows_uneven_groups
        self._binder = Binder(
            parameters_of(signature),
            device,
            self._blame,
            extra=self._extra,
            minds_overlap=True,
            minds_alignment=not device.has_host_memory,
        )

    @property
    def arg_dtypes(self) -> list[Any]:
        """For each `global` or `constant` pointer, the dtype of its array; else None."""
        types = [each.declared.type for each in self._signature.parameters]
        return [
            dtype_of(each.target.type)
            if isinstance(each, PointerTo) and each.target.space != "local"
            else None
            for each in types
        ]

    def __call__(
        self,
        global_size: Sizes,
        local_size: Sizes | None,
        *arguments: Any,
        global_offset: Sizes | None = None,
    ) -> None:
        """Run the kernel. Arrays are written in place; with a GPU's arrays, it is only queued.

        A size is a number or up to three. Without a local size, one is chosen.
        """
        sizes = global_size, local_size, global_offset
        try:
            ((start, trailing),) = self._known[sizes, 0, False, (), ()]
        except (KeyError, TypeError, ValueError):  # A list cannot be a key.
            pass
        else:
            queue = self._only_queue or self._device.queue()
            if self._binder.fast(arguments, queue, start, *trailing) is not DECLINED:
                return
        try:
            self._bind_and_run(sizes, arguments)
        except MLIRError as error:
            if error.diagnostic.site is not None:
                raise
            cause = f"kernel '{self.function_name}': {error.diagnostic.message}"
            raise MLIRError(cause, self._signature.site) from None

    def _blame(self, at: int, cause: str) -> str:
        parameter = self._signature.parameters[at]
        spelt = f"{parameter.declared.type} {parameter.name}".replace("* ", "*")
        return f"argument {at + 1} ({spelt}) {cause}"

    def _bind_and_run(self, sizes: _Range, arguments: Sequence[Any]) -> None:
        if len(arguments) != (count := self.num_args):
            raise MLIRError(f"takes {count} argument{'s' * (count != 1)}, not {len(arguments)}")
        bound = self._binder.bind(arguments, self._device.queue())
        local_bytes = self._place_locals(bound)
        images, samplers = [], []
        for at, parameter in enumerate(self._binder.parameters):
            if isinstance(parameter, Texels):
                images += parameter.describe(arguments[at], bound.views[at])
            elif isinstance(parameter, SamplerBits):
                samplers.append((at, int(arguments[at])))
        with bound:
            is_unusual = not (bound.are_apart() and bound.is_aligned())
            call = sizes, local_bytes, is_unusual, tuple(images), tuple(samplers)
            for start, trailing in self._starts(call):
                start(bound.pack(*trailing))
        if not (is_unusual or images or samplers):
            self._binder.learn(arguments, bound)

    def _place_locals(self, bound: Bound) -> int:
        """Turn the size of each `LocalMemory` into its offset, and give the bytes of all."""
        total, limit = 0, self._code.chip.total_workgroup_bytes
        for at, (parameter, size) in enumerate(
            zip(self._binder.parameters, bound.checked, strict=True)
        ):
            if isinstance(parameter, Local) and isinstance(size, bytes):
                bound.checked[at] = min(total, limit).to_bytes(len(size), "little")
                total += int.from_bytes(size, "little")
        if (needed := total + self._signature.local_bytes) > limit:
            raise MLIRError(f"needs {needed} bytes of local memory, of {limit}")
        return total

    def _starts(self, call: _Call) -> list[_Start]:
        try:
            starts = self._known.get(call)
        except TypeError:
            return self._prepare(call)
        if starts is None:
            if len(self._known) >= _REMEMBERED_RANGES:
                self._known.clear()
            starts = self._known[call] = self._prepare(call)
        return starts

    def _prepare(self, call: _Call) -> list[_Start]:
        """One for each launch of a range."""
        code, name = self._code, self.function_name
        sizes, local_bytes, is_unusual, images, samplers = call
        starts: list[_Start] = []
        for launch in plan(self._signature, code.chip, *sizes):
            if code.only_variant and code.only_variant.has_uneven_groups:
                launch = as_part(launch)
            extra = [*launch.trailing, *launch.whole]
            described = enumerate(images, self.num_args + len(extra))
            formats = [each for at, each in enumerate(described) if at % IMAGE_ARGUMENTS >= 3]
            has_usual_offsets = (
                launch.trailing[0] % MAX_LANES == 0 and max(launch.trailing) < USUAL_OFFSETS
            )
            is_usual = has_usual_offsets and not is_unusual
            variant = Variant(is_usual, bool(launch.whole))
            if images:
                variant = variant._replace(kernel=name, constants=(*samplers, *formats))
            kernels = code.compiled(code.only_variant or variant)
            start = kernels.bind(name, launch.grid, launch.block, local_bytes)
            starts.append((start, [*extra, *images, *[0] * UNEVEN_ARGUMENTS][: self._extra]))
        return starts
