"""Host code as a file: LLVM IR, assembly, an object or a shared library."""

from __future__ import annotations

from collections.abc import Sequence
from importlib.resources import files

from pymlir.codegen import linker, toolchain
from pymlir.codegen.cpu.failures import FAIL, Failure
from pymlir.codegen.cpu.machine import affordable, support_source
from pymlir.codegen.cpu.symbols import c_library_files
from pymlir.ir import Diagnostic
from pymlir.ir.strings import quote, to_bytes

_OUTPUTS: dict[str, toolchain.Output] = {"llvm": "llvm", "isa": "isa"}


def host_file(
    source: str,
    kind: str,
    failures: Sequence[Failure],
    cpu: str = "",
    libraries: Sequence[str] = (),
) -> bytes:
    """From LLVM IR, with what it uses of other `libraries` of IR; for this CPU or a named one."""
    source, machine = affordable(source)
    if cpu:
        machine = machine._replace(chip=cpu, features="")
    launching = files(__package__).joinpath("standalone.ll").read_text()
    linked = [*libraries, support_source() + launching, _reporter(failures)]
    output = _OUTPUTS.get(kind, "object")
    code = toolchain.remembered(
        [source, machine, output, *linked], lambda: toolchain.emit(source, machine, output, linked)
    )
    if kind != "shared":
        return code
    # The pool's threads outlive a dlclose. Calls within the library must stay in it.
    flags = ["--eh-frame-hdr", "-z", "nodelete", "-Bsymbolic-functions", "--as-needed"]
    return linker.link_shared(code, [*flags, *c_library_files()])


def _format(failure: Failure) -> str:
    """For printf."""
    start, *rest = Diagnostic("error", "", failure.site).render().replace("%", "%%").split("\n")
    message = failure.message.replace("%", "%%").format("%lld", "%lld")
    return "\n".join([start + message, *rest, "\0"])


def _reporter(failures: Sequence[Failure]) -> str:
    """With no exception to raise, a failure prints its message and aborts, as `assert` in C."""
    lines = [
        f"@pymlir.message.{n} = private constant [{len(to_bytes(text))} x i8] c{quote(text)}"
        for n, text in enumerate(map(_format, failures))
    ]
    table = ", ".join([f"ptr @pymlir.message.{n}" for n in range(len(failures))])
    return (
        "\n".join(lines)
        + f"""
@pymlir.messages = private constant [{len(failures)} x ptr] [{table}]
declare i32 @fflush(ptr)
declare i32 @dprintf(i32, ptr, ...)
declare void @abort()
define void @{FAIL}(i64 %number, i64 %first, i64 %second) cold noinline noreturn {{
  %place = getelementptr ptr, ptr @pymlir.messages, i64 %number
  %format = load ptr, ptr %place
  %flushed = call i32 @fflush(ptr null)
  %count = call i32 (i32, ptr, ...) @dprintf(i32 2, ptr %format, i64 %first, i64 %second)
  call void @abort()
  unreachable
}}
"""
    )
