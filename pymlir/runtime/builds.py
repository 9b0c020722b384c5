"""A module's compilations, loaded. Unusual arguments get one of their own, when they first come."""

from __future__ import annotations

import ctypes
import threading
import weakref
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from pymlir import chips
from pymlir.codegen.cpu.gpu_calls import KERNEL_RECORD
from pymlir.codegen.cpu.launches import SIZES, Launch
from pymlir.codegen.workers import side_by_side
from pymlir.driver import flow
from pymlir.driver.artifact import Artifact
from pymlir.driver.cache import Entry
from pymlir.driver.options import Options
from pymlir.driver.signatures import has_buffers, public_functions
from pymlir.ir import Context, MLIRError, Operation, Source, verify
from pymlir.ir.registry import is_bundled
from pymlir.runtime import cpu, kernels
from pymlir.runtime.device import Device
from pymlir.runtime.loading import Loaded, runtime_of
from pymlir.runtime.values import WORD, unpack_at, words_at
from pymlir.transforms.gpu.device_globals import RELEASE, UPLOAD


class Timed(NamedTuple):
    """One launch, between two of the device's events."""

    launcher: Launcher
    sizes: Sequence[int]
    start: Any
    end: Any


class _Timing(threading.local):
    launches: list[Timed] | None = None
    """Where this thread's launches are listed, if they are."""


timing = _Timing()


class Launcher:
    """Stands for one `gpu.launch_func`. Host code calls it, where it cannot launch by itself."""

    def __init__(self, launch: Launch, device: Device, module: Any) -> None:
        self.launch, self._device = launch, device
        self.kernel = device.kernel(module, launch.kernel)
        self._last: tuple[Sequence[int], Any] = (), None
        self.entry: int | None = None
        """Of a CPU's kernel, if host code may launch it without this object."""

    def prepare(self) -> None:
        """The CPU compiles a kernel for each block size: now, if that is a constant."""
        if isinstance(self.kernel, cpu.Kernel) and min(self.launch.block) > 0:
            x, y, z = self.launch.block
            try:
                code = self.kernel.source.compiled(self.launch.kernel, (x, y, z))
            except MLIRError as error:
                raise error.at(self.launch.site) from None
            if cpu.launches_itself(self._device):
                self.entry = code.addresses[self.launch.kernel]

    def __call__(self, arguments: int, results: int) -> None:
        """The arguments are the launch's sizes, then the kernel's."""
        sizes = tuple([unpack_at("q", each)[0] for each in words_at(arguments, SIZES)])
        known, start = self._last
        listed, parameters = timing.launches, arguments + SIZES * WORD
        try:
            if sizes != known:
                start = kernels.bind(self._device, self.kernel, sizes[:3], sizes[3:6], sizes[6])
                self._last = sizes, start
            before = None if listed is None else self._device.record()
            start(parameters)
            if listed is not None:
                listed.append(Timed(self, sizes, before, self._device.record()))
        except MLIRError as error:
            raise error.at(self.launch.site) from None


class Build:
    """One compilation."""

    def __init__(
        self,
        artifact: Artifact,
        device: Device,
        variables: dict[str, int] | None,
        libraries: Sequence[str],
    ) -> None:
        host, modules = artifact.host, dict[str, Any]()

        def launcher(launch: Launch) -> Launcher:
            try:
                if launch.binary not in modules:
                    modules[launch.binary] = kernels.load(
                        device, artifact.binaries[launch.binary], self
                    )
                return Launcher(launch, device, modules[launch.binary])
            except MLIRError as error:
                raise error.at(launch.site) from None

        self.launchers = list(map(launcher, artifact.launches))
        records = {
            f"{KERNEL_RECORD}{number}": ctypes.addressof(each.kernel)
            for number, each in enumerate(self.launchers if device.symbols else ())
        }
        handlers = {each.launch.symbol: each for each in self.launchers}

        def load_host() -> None:
            assert host is not None
            self.loaded = Loaded(host, device, handlers, variables, records, libraries)

        def prepare(binary: str) -> None:
            for each in self.launchers:
                if each.launch.binary == binary:
                    each.prepare()

        side_by_side(lambda name: load_host() if name is None else prepare(name), [None, *modules])
        for each in self.launchers:
            if each.entry and (helper := self.loaded.helpers.get(each.launch.symbol)) is not None:
                most_bytes = chips.CPU.total_workgroup_bytes
                self.loaded.library.add_shortcut(helper, each.entry, most_bytes, each.launch.site)


class Builds:
    """The first serves arrays that are aligned and apart. A module is used up."""

    def __init__(
        self, program: Source | Operation, device: Device, options: Options, tuner: object = None
    ) -> None:
        self._tuner = tuner
        self.device, self._options, self._program = device, options, program
        self._variables: dict[str, int] = {}
        self._builds: dict[tuple[bool, str], Build] = {}
        self._compiling = threading.Lock()
        artifact = self._add(options)
        self.prints, self.has_linalg = artifact.prints, artifact.has_linalg
        self.assumes_apart = artifact.assumes_apart
        self.signatures = artifact.functions
        weakref.finalize(self, _release, device, self._builds).atexit = False

    def get(self, is_aligned: bool, are_apart: bool) -> Build:
        if (key := (is_aligned, "apart" if are_apart else "any")) not in self._builds:
            with self._compiling:
                if key not in self._builds:
                    options = self._options._replace(aligned=is_aligned, arguments=key[1])
                    self._add(options._replace(schedules=(), tune=False))  # Its kernels differ.
        return self._builds[key]

    def _module(self) -> Operation:
        """One to use up. Only a program that takes arrays is ever compiled again."""
        if isinstance(program := self._program, Source):
            from pymlir.syntax import parse_source

            verify(module := parse_source(program, Context()))
            return module
        return program.clone() if any(map(has_buffers, public_functions(program))) else program

    def _build(self, options: Options) -> tuple[Artifact, Build]:
        device, variables = self.device, self._variables
        runtime = runtime_of(device, options.libraries)._replace(variables=variables)
        runtime = runtime._replace(tuner=self._tuner if options.tune else None)
        entry = Entry(self._program, (options, type(device), sorted(variables)), [device])
        if options.libraries or not is_bundled(type(device).__module__):
            entry.forgo()
        if (artifact := entry.read()) is not None:
            return artifact, Build(artifact, device, variables, options.libraries)
        with entry.compiling(module := self._module()):
            artifact = flow.compile(module, options, runtime)
            build = Build(artifact, device, variables, options.libraries)
        if not device.has_host_memory or all(min(each.block) > 0 for each in artifact.launches):
            entry.write(artifact)
        return artifact, build

    def _add(self, options: Options) -> Artifact:
        artifact, build = self._build(options)
        queue, addresses = self.device.queue(), build.loaded.addresses
        for entry in build.loaded.constructors if not self._builds else ():
            queue.run(entry, 0, 0)
        if UPLOAD in addresses:
            queue.run(addresses[UPLOAD], 0, 0)
        self._builds[options.aligned, options.arguments] = build
        return artifact


def _release(device: Device, builds: dict[tuple[bool, str], Build]) -> None:
    entries = [each.loaded.addresses.get(RELEASE) for each in builds.values()]
    with suppress(MLIRError):
        if any(entries) and not device.queue().is_capturing():
            device.synchronize()
            for entry in filter(None, entries):
                device.queue().run(entry, 0, 0)
