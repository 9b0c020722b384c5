"""Loading and running compiled programs, on the CPU or on a GPU."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

from pymlir.ir import Operation, Source, verify
from pymlir.ir.collector import collector_paused
from pymlir.ir.source import Bytecode
from pymlir.runtime.device import Device, open_device, register_target
from pymlir.syntax import parse_source

if TYPE_CHECKING:
    from pymlir.runtime.program import Program

__all__ = ["Device", "compile", "register_target"]


def compile(
    module: Source | Operation,
    target: str = "cpu",
    wave_size: int | None = None,
    fp_contract: bool = False,
    check: bool | None = None,
    libraries: Sequence[str | os.PathLike[str]] = (),
    verbose: bool = False,
    schedules: Sequence[str] = (),
    tune: bool = False,
) -> Program:
    """As `pymlir.compile`, but the module is used up."""
    from pymlir.codegen.toolchain import require
    from pymlir.driver.options import Options

    require("numpy", "codegen")
    with collector_paused():  # For a program from the cache, imports are most of the time.
        from pymlir.driver.signatures import uses_ranks
        from pymlir.runtime.program import Function, compile_program

    if isinstance(module, Bytecode):  # What follows takes a source for its text.
        verify(module := parse_source(module))
    given = [libraries] if isinstance(libraries, str | os.PathLike) else libraries
    paths = [os.path.abspath(each) if os.path.exists(each) else os.fspath(each) for each in given]
    function: type[Function] = Function
    if uses_ranks(module):
        from pymlir.runtime.ranks.program import RankFunction, own_target

        target, function = own_target(target), RankFunction
    device = open_device(target)
    options = Options(device.record_of_chip(), "program", wave_size, fp_contract, check)
    tuner = None
    if tune:
        from pymlir.runtime.tuning import Tuner

        tuner = Tuner(target, options)
    texts = tuple([schedules] if isinstance(schedules, str) else schedules)
    options = options._replace(libraries=tuple(paths), verbose=verbose, schedules=texts, tune=tune)
    return compile_program(module, device, options, function, tuner)
