"""The options of clBuildProgram."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from pymlir.ir import MLIRError
from pymlir.ir.diagnostics import did_you_mean

_VERSIONS = {"-cl-std=CL1.0": 100, "-cl-std=CL1.1": 110, "-cl-std=CL1.2": 120}
# Each allows a liberty, and none demands it.
_WITHOUT_EFFECT = (
    "-cl-denorms-are-zero", "-cl-finite-math-only", "-cl-fp32-correctly-rounded-divide-sqrt",
    "-cl-kernel-arg-info", "-cl-mad-enable", "-cl-no-signed-zeros", "-cl-opt-disable",
    "-cl-strict-aliasing", "-cl-unsafe-math-optimizations", "-g", "-w", "-Werror",
)  # fmt: skip


@dataclass
class Options:
    """Macros, as the text that would follow `#define`, and where to look for headers."""

    macros: list[str] = field(default_factory=list)
    include_folders: list[str] = field(default_factory=list)
    single_precision_constants: bool = False


def read_options(words: Sequence[str]) -> Options:
    options, version = Options(), 120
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
        elif word in _VERSIONS:
            version = _VERSIONS[word]
        elif word.startswith("-cl-std="):
            raise MLIRError(f"'{word}' is not supported: the language is OpenCL C 1.2")
        elif word not in _WITHOUT_EFFECT:
            raise MLIRError(f"unknown build option '{word}'{did_you_mean(word, _WITHOUT_EFFECT)}")
    options.macros.append(f"__OPENCL_C_VERSION__ {version}")
    return options
