"""A compiled module, with its functions as attributes."""

from __future__ import annotations

import ctypes
from collections.abc import Container, Sequence
from functools import cache
from typing import Any

import numpy as np

from pymlir.analysis.arguments import Access
from pymlir.codegen.cpu.launches import SIZES
from pymlir.driver.artifact import Signature
from pymlir.driver.options import Options
from pymlir.ir import FunctionType, MLIRError, Operation, Source
from pymlir.ir.diagnostics import Diagnostic, did_you_mean
from pymlir.runtime import native
from pymlir.runtime.arrays import Array, Memory
from pymlir.runtime.binder import Binder, blame_by_position, check_count
from pymlir.runtime.builds import Build, Builds, Timed, timing
from pymlir.runtime.device import Device
from pymlir.runtime.fast_calls import DECLINED
from pymlir.runtime.parameters import Tensor, parameter_for
from pymlir.runtime.profiles import KernelTime, Profile
from pymlir.runtime.queues import Queue
from pymlir.runtime.results import Results
from pymlir.runtime.threads import launches_through_python
from pymlir.runtime.values import AnyMemRef, words_at
from pymlir.runtime.views import View, view_of


class Function:
    """Takes arrays and numbers; gives None, a result, or a tuple of results."""

    def __init__(self, signature: Signature, builds: Builds) -> None:
        self._signature, self._builds, self._device = signature, builds, builds.device
        self._results = Results(signature) if signature.outputs else None
        parameters = [
            Tensor(type, access, _gather)
            if at in signature.tensors and isinstance(type, AnyMemRef)
            else parameter_for(type, access)
            for at, (type, access) in enumerate(
                zip(signature.inputs, signature.accesses, strict=True)
            )
        ]
        # The CPU's code tests for overlap itself, except in DMAs.
        host_uses_some = any(each.reaches_host for each in signature.accesses)
        device_uses_some = any(Access.DEVICE in each for each in signature.accesses)
        minds = not self._device.record_of_chip().has_host_memory and device_uses_some
        self._binder = Binder(
            parameters,
            self._device,
            blame_by_position(signature.name),
            minds_overlap=builds.assumes_apart or (minds and (builds.has_linalg or host_uses_some)),
            unaliased=signature.unaliased,
        )

    def __repr__(self) -> str:
        type = FunctionType(tuple(self._signature.inputs), tuple(self._signature.outputs))
        return f"<compiled @{self._signature.name}: {type}>"

    def __deepcopy__(self, memo: object) -> Function:
        """As with Python's own functions: the code is loaded once."""
        return self

    def __call__(self, *values: Any, stream: object = None) -> Any:
        """With arrays on a GPU, the work is queued on `stream`, or else on the current one."""
        try:
            queue = self._device.queue(stream)
            result = self._binder.fast(values, queue, self._run)
            return self._bind_and_run(values, queue) if result is DECLINED else result
        except MLIRError as error:
            raise error.at(self._signature.site) from None

    def profile(self, *values: Any, stream: object = None) -> Profile:
        """Make one call, and wait for it. The profile has the call's `result` too."""
        launches = timing.launches = list[Timed]()
        try:
            with launches_through_python():
                result = self._bind_and_run(values, self._device.queue(stream), launches)
        except MLIRError as error:
            raise error.at(self._signature.site) from None
        finally:
            timing.launches = None
        return Profile(_kernel_times(launches, self._device), result)

    def _bind_and_run(
        self, values: Sequence[Any], queue: Queue, timed: list[Timed] | None = None
    ) -> Any:
        check_count(self._signature, values)
        with self._binder.bind(values, queue) as bound:
            build = self._builds.get(bound.is_aligned(), are_apart := bound.are_apart())
            entry = build.loaded.addresses[self._signature.name]
            runner = queue if timed is None else queue.observed(_observer(build, queue, timed))
            result = self._run(queue, entry, bound.pack(), bound.bases, bound.is_on_device, runner)
        if are_apart:
            self._binder.learn(values, bound, entry)
        return result

    def _run(
        self,
        queue: Queue,
        entry: int,
        arguments: int,
        given: Container[int],
        is_on_device: bool,
        runner: Queue | None = None,
    ) -> Any:
        results = self._results
        places = results.packet.address if results else 0
        if self._builds.prints:
            with native.ordered_output():
                left = (runner or queue).run(entry, arguments, places)
        else:
            left = (runner or queue).run(entry, arguments, places)
        try:
            return results and results.take(queue, left or {}, given, is_on_device)
        finally:
            if left:
                queue.free_all(left)


def _observer(build: Build, queue: Queue, timed: list[Timed]) -> Any:
    """For launches that host code makes itself: gives the two events to record around each."""
    pair = (ctypes.c_int64 * 2)()

    def observe(kernel: int, sizes: int) -> int:
        launcher = next(each for each in build.launchers if ctypes.addressof(each.kernel) == kernel)
        start, end = queue.new_event(), queue.new_event()
        timed.append(Timed(launcher, words_at(sizes, SIZES), start, end))
        pair[:] = [start.handle, end.handle]
        return ctypes.addressof(pair)

    return observe


def _kernel_times(launches: Sequence[Timed], device: Device) -> list[KernelTime]:
    groups: dict[tuple[Any, ...], list[float]] = {}
    for launcher, sizes, start, end in launches:
        groups.setdefault((launcher, *sizes), []).append(device.elapsed(start, end))
    found = []
    for (launcher, x, y, z, i, j, k, dynamic), times in groups.items():
        name, at = launcher.launch.kernel, Diagnostic("note", "", launcher.launch.site).position
        used = device.resources(launcher.kernel, name)
        found.append(
            KernelTime(
                name,
                f"{at.file}:{at.line}" if at else "",
                len(times),
                sum(times),
                (x, y, z),
                (i, j, k),
                used and used.registers,
                used and used.workgroup_bytes + dynamic,
                used and used.scratch_bytes,
            )
        )
    return found


def _gather(view: View, queue: Queue) -> View:
    """A contiguous copy on the device, made by a kernel."""
    memory = Memory(queue, queue.allocate(view.nbytes))
    made = Array(memory, memory.address, view.shape, view.dtype)
    found = view_of(made, queue)
    assert found is not None
    unit = np.dtype(f"i{min(view.dtype.alignment, 8)}")
    parts = view.dtype.itemsize // unit.itemsize
    source, target = [
        each._replace(
            shape=(*each.shape, parts), strides=(*each.strides, unit.itemsize), dtype=unit
        )
        for each in (view, found)
    ]
    _copier(queue.device, len(source.shape), 8 * unit.itemsize)(
        source, target, stream=queue.handle or None
    )
    return found


@cache
def _copier(device: Device, rank: int, bits: int) -> Function:
    dense = f"memref<{'?x' * rank}i{bits}>"
    spread = f"{dense[:-1]}, strided<[{', '.join('?' * rank)}], offset: ?>>"
    text = f"""func.func @gather(%from: {spread}, %to: {dense}) {{
      linalg.copy ins(%from : {spread}) outs(%to : {dense})
      return
    }}"""
    options = Options(device.record_of_chip(), "program")
    return compile_program(Source(text), device, options)["gather"]


class Program:
    """What `compile` gives. `program["name"]` reaches a function whose name Python cannot spell."""

    def __init__(self, functions: dict[str, Function]) -> None:
        self.__functions = functions

    def __getitem__(self, name: str) -> Function:
        return self.__functions[name]

    def __getattr__(self, name: str) -> Function:
        functions = self.__dict__.get("_Program__functions", {})
        if name not in functions:
            raise AttributeError(
                f"the module has no public function @{name}{did_you_mean(name, functions)}"
            )
        function = self.__dict__[name] = self[name]
        return function

    def __dir__(self) -> list[str]:
        return list(self.__functions)


def compile_program(
    module: Source | Operation,
    device: Device,
    options: Options,
    function: type[Function] = Function,
    tuner: object = None,
) -> Program:
    builds = Builds(module, device, options, tuner)
    return Program({each.name: function(each, builds) for each in builds.signatures})
