"""How many of the .cl files under some folders, of those that clang accepts, pymlir compiles.

    python benchmarks/opencl_corpus.py FOLDER... [--gpu-arch CHIP] [-D NAME]

A file is tried as OpenCL C 1.2 and then 3.0, with its own folder and the two above it as include
paths. Many need macros from their host program; clang refuses those too, and they do not count.
Without a chip, a file is compiled to verified MLIR; with one, on to LLVM IR for that chip.
"""

from __future__ import annotations

import argparse
import subprocess
from collections.abc import Sequence
from pathlib import Path

from pymlir.chips import find_chip
from pymlir.driver import flow
from pymlir.driver.options import Options
from pymlir.frontend.opencl import translate
from pymlir.ir import MLIRError, Source

CLANG = "clang-22 -x cl -target spir64 -fsyntax-only -w -Dcl_intel_required_subgroup_size".split()


def accepted_options(file: Path, macros: Sequence[str] = ()) -> list[str] | None:
    for version in ("CL1.2", "CL3.0"):
        options = [f"-cl-std={version}", *[f"-I{folder}" for folder in file.parents[:3]]]
        options += [f"-D{each}" for each in macros]
        if subprocess.run([*CLANG, *options, file], capture_output=True).returncode == 0:
            return options
    return None


def failure(file: Path, options: list[str], chip: str | None) -> str | None:
    try:
        module = translate(Source.decode(file.read_bytes(), str(file)), options)
        if chip:
            flow.compile(module, Options(find_chip(chip), "llvm"))
    except MLIRError as error:
        return str(error).partition("\n")[0]
    return None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--gpu-arch")
    parser.add_argument("-D", dest="macros", action="append", default=[])
    arguments = parser.parse_args()
    for folder in arguments.folders:
        files, accepted, compiled = sorted(folder.rglob("*.[cC][lL]")), 0, 0
        for file in files:
            if options := accepted_options(file, arguments.macros):
                accepted += 1
                if cause := failure(file, options, arguments.gpu_arch):
                    print(cause, flush=True)
                compiled += cause is None
        print(f"{folder}: {compiled} of {accepted} compile ({len(files)} files in all)", flush=True)


if __name__ == "__main__":
    main()
