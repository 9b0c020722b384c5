"""LLVM, through llvmlite: optimising and emitting, kept apart from the interpreter and cached."""

from __future__ import annotations

import os
import pickle
import sys
import warnings
from collections.abc import Callable, Sequence
from importlib import import_module
from types import ModuleType
from typing import Any, Literal, NamedTuple, TypeVar

from pymlir._cache import cached
from pymlir._version import __version__
from pymlir.ir import MLIRError

T = TypeVar("T")
Output = Literal["llvm", "isa", "object"]
Library = bytes | str
"""LLVM bitcode, or LLVM IR as text."""


def require(module: str, extra: str) -> ModuleType:
    """Import a module that comes with an extra; without it, say what to install."""
    try:
        return import_module(module)
    except ImportError as error:
        advice = f"install pymlir with its '{extra}' extra"
        raise MLIRError(f"this needs the module {module} ({error}): {advice}") from None


def install_prefixes(variables: Sequence[str], *usual: str) -> list[str]:
    """Where a vendor's files may be: as these variables say, in this environment, or as `usual`."""
    named = [os.environ.get(variable) for variable in (*variables, "CONDA_PREFIX")]
    return [prefix for prefix in (*named, sys.prefix, *usual) if prefix]


def llvm() -> Any:
    """`llvmlite.binding`, with every target ready."""
    binding = require("llvmlite.binding", "codegen")
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    return binding


def isolated(work: Callable[[], T]) -> T:
    """Call `work` in a child process, since LLVM ends the process on a fatal error.

    Its result is pickled. Its failure, of any kind, is an `MLIRError` here.
    """
    # No other thread may be inside llvmlite at the fork, or the child would wait for it.
    quiet = warnings.catch_warnings(action="ignore", category=DeprecationWarning)
    with llvm().ffi.lib._lock, quiet:
        reading, writing = os.pipe()
        if (child := os.fork()) == 0:
            _report(work, writing)
        os.close(writing)
    with open(reading, "rb") as pipe:
        received = pipe.read()
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if status != 0:
        lines = received.decode(errors="replace").strip().splitlines() or [f"status {status}"]
        cause = next((line for line in lines if "error" in line.lower()), lines[0])
        raise MLIRError(f"LLVM failed: {cause.removeprefix('LLVM ERROR: ')}")
    size = int.from_bytes(received[-8:], "little")
    failure, result = pickle.loads(received[-8 - size : -8])
    if failure is not None:
        raise MLIRError(failure)
    outcome: T = result
    return outcome


def _report(work: Callable[[], object], pipe: int) -> None:
    """In the child: send what LLVM prints, then the outcome, then the outcome's length."""
    status = 1
    try:
        import faulthandler

        faulthandler.disable()
        os.dup2(pipe, 2)
        try:
            outcome = pickle.dumps((None, work()))
        except MLIRError as error:
            outcome = pickle.dumps((error.diagnostic.message, None))
        except Exception as error:
            outcome = pickle.dumps((f"LLVM failed: {str(error).strip()}", None))
        with open(pipe, "wb") as file:
            file.write(outcome + len(outcome).to_bytes(8, "little"))
        status = 0
    finally:
        os._exit(status)


class Machine(NamedTuple):
    """What to compile for. `options` are LLVM's own command-line flags."""

    triple: str
    chip: str
    features: str = ""
    level: int = 3
    options: tuple[str, ...] = ()
    slp: bool = False
    """Whether to vectorise straight-line code."""


def emit(source: str, machine: Machine, output: Output, libraries: Sequence[Library] = ()) -> bytes:
    """Optimise LLVM IR, with what it uses of the `libraries`, and give the `output`."""
    binding = llvm()
    return isolated(lambda: _emit(binding, source, machine, output, libraries))


def remembered(key: Sequence[object], make: Callable[[], bytes]) -> bytes:
    """What `make` gives, kept on disk under `key` and the versions of pymlir and llvmlite."""
    versions = __version__, require("llvmlite", "codegen").__version__
    parts = [each if isinstance(each, bytes) else ascii(each).encode() for each in (versions, *key)]
    return cached("kernels", b"".join([b"%d:%b" % (len(part), part) for part in parts]), make)


def _emit(
    binding: Any, source: str, machine: Machine, output: Output, libraries: Sequence[Library]
) -> bytes:
    for option in machine.options:
        binding.set_option("", option)
    target = binding.Target.from_triple(machine.triple).create_target_machine(
        machine.chip, machine.features, opt=machine.level, reloc="pic", codemodel="small"
    )
    target.set_asm_verbosity(True)
    module = binding.parse_assembly(source)
    module.triple, module.data_layout = machine.triple, str(target.target_data)
    if libraries:
        _link(binding, module, libraries)
    module.verify()
    tuning = binding.create_pipeline_tuning_options(speed_level=machine.level)
    tuning.slp_vectorization = machine.slp
    builder = binding.create_pass_builder(target, tuning)
    builder.getModulePassManager().run(module, builder)
    if output == "object":
        return bytes(target.emit_object(module))
    return str(module if output == "llvm" else target.emit_assembly(module)).encode()


def _link(binding: Any, module: Any, libraries: Sequence[Library]) -> None:
    """Link in the libraries, privately, so that what is not used goes away."""

    def definitions() -> list[Any]:
        return [v for v in (*module.functions, *module.global_variables) if not v.is_declaration]

    own = {value.name for value in definitions()}
    for given in libraries:
        parse = binding.parse_assembly if isinstance(given, str) else binding.parse_bitcode
        library = parse(given)
        library.triple, library.data_layout = module.triple, module.data_layout
        module.link_in(library)
    for value in definitions():
        if value.name not in own and not value.name.startswith("llvm."):
            value.visibility, value.linkage = "default", "internal"
