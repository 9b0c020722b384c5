"""What the back end takes from outside: the device libraries."""

from __future__ import annotations

import os
from collections.abc import Sequence
from glob import escape, glob

from pymlir.chips import find_chip
from pymlir.codegen.amdgpu.bitcode import without_new_attributes
from pymlir.codegen.toolchain import Library, rocm_prefixes
from pymlir.dialects import llvm, rocdl
from pymlir.ir import MLIRError, StringAttr

PROVIDED = {"ocml": ("__ocml_",), "ockl": ("__ockl_", "printf")}
"""How the names of each library's functions start."""
_FOLDERS = "", "lib", "lib/llvm", "lib/llvm/lib/clang/*/lib"
"""Where ROCm's packages, conda-forge's and the wheels have the libraries."""

# LLVM turns `printf` into a call of this, but only after the libraries are linked.
_PRINTF_NEEDS = """declare ptr addrspace(1) @__printf_alloc(i32)
@llvm.compiler.used = appending global [1 x ptr] [ptr @__printf_alloc], section "llvm.metadata"
"""


def _read(path: str) -> bytes:
    try:
        with open(path, "rb") as file:
            return without_new_attributes(file.read())
    except OSError as error:
        raise MLIRError(f"cannot read the library {path}: {error.strerror}") from None


def _bitcode(name: str, user: llvm.Call) -> bytes:
    for prefix in rocm_prefixes():
        for folder in _FOLDERS:
            for path in glob(os.path.join(escape(prefix), folder, "amdgcn/bitcode", f"{name}.bc")):
                return _read(path)
    advice = "install ROCm or conda-forge's rocm-device-libs, and set ROCM_PATH to its prefix"
    raise MLIRError(f"'{user.callee}' needs {name}.bc: {advice}", user.site)


def _settings(target: rocdl.TargetAttr, is_wave64: bool) -> str:
    """The constants by which the libraries choose their code."""
    flags = target.flags.mapping if target.flags else {}
    is_fast = "fast" in flags
    switches = {
        "finite_only_opt": is_fast or "finite_only" in flags,
        "unsafe_math_opt": is_fast or "unsafe_math" in flags,
        "daz_opt": is_fast or "daz" in flags,
        "correctly_rounded_sqrt32": "unsafe_sqrt" not in flags,
        "wavefrontsize64": is_wave64,
    }
    values = {name: f"i8 {int(is_on)}" for name, is_on in switches.items()}
    values["wavefrontsize_log2"] = f"i32 {5 + is_wave64}"
    values["ISA_version"] = f"i32 {find_chip(target.chip).version}"
    values["ABI_version"] = f"i32 {target.abi}"
    return "\n".join([f"@__oclc_{k} = addrspace(4) constant {v}" for k, v in values.items()])


def device_libraries(
    calls: Sequence[llvm.Call], target: rocdl.TargetAttr, is_wave64: bool
) -> list[Library]:
    """What to link for these calls, after the target's own files."""
    files = target.link.elements if target.link else ()
    libraries: list[Library] = [_read(each.value) for each in files if isinstance(each, StringAttr)]
    if any(call.callee == "printf" for call in calls):
        libraries.append(_PRINTF_NEEDS)
    for name, prefixes in PROVIDED.items():
        user = next((call for call in calls if f"{call.callee}".startswith(prefixes)), None)
        libraries += [_bitcode(name, user)] if user else []
    return [*libraries, _settings(target, is_wave64)] if libraries else []
