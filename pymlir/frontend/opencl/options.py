"""The options of clBuildProgram."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from pymlir.ir import MLIRError
from pymlir.ir.diagnostics import did_you_mean

_VERSIONS = {f"-cl-std=CL{each / 100}": each for each in (100, 110, 120, 200, 300)}
# Each allows a liberty, and none demands it.
_WITHOUT_EFFECT = (
    "-cl-denorms-are-zero", "-cl-finite-math-only", "-cl-fp32-correctly-rounded-divide-sqrt",
    "-cl-kernel-arg-info", "-cl-mad-enable", "-cl-no-signed-zeros", "-cl-opt-disable",
    "-cl-strict-aliasing", "-cl-unsafe-math-optimizations", "-g", "-w", "-Werror",
    "-cl-no-subgroup-ifp",
)  # fmt: skip


@dataclass
class Options:
    """Macros, as the text that would follow `#define`, and where to look for headers."""

    macros: list[str] = field(default_factory=list)
    include_folders: list[str] = field(default_factory=list)
    single_precision_constants: bool = False
    version: int = 120
    """That of OpenCL C, as `__OPENCL_C_VERSION__` gives it."""
    uniform_work_groups: bool = False

    @property
    def allows_uneven_groups(self) -> bool:
        return self.version >= 200 and not self.uniform_work_groups


def read_options(words: Sequence[str]) -> Options:
    options = Options()
    remaining = iter(words)
    for word in remaining:
        if word[:2] in ("-D", "-I"):
            value = word[2:] or next(remaining, "")
            name, equals, body = value.partition("=")
            if word[:2] == "-I" and value:
                options.include_folders.append(value)
            elif name.partition("(")[0].isidentifier():
                options.macros.append(f"{name} {body if equals else 1}")
            else:
                wanted = "a folder" if word[:2] == "-I" else f"NAME or NAME=VALUE, not '{value}'"
                raise MLIRError(f"build option '{word[:2]}' needs {wanted}")
        elif word == "-cl-single-precision-constant":
            options.single_precision_constants = True
        elif word == "-cl-fast-relaxed-math":
            options.macros.append("__FAST_RELAXED_MATH__ 1")
        elif word == "-cl-uniform-work-group-size":
            options.uniform_work_groups = True
        elif word in _VERSIONS:
            options.version = _VERSIONS[word]
        elif word.startswith("-cl-std="):
            versions = ", ".join(each.partition("=")[2] for each in _VERSIONS)
            raise MLIRError(f"'{word}' is not supported: the versions are {versions}")
        elif word not in _WITHOUT_EFFECT:
            raise MLIRError(f"unknown build option '{word}'{did_you_mean(word, _WITHOUT_EFFECT)}")
    return options
