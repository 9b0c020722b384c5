"""Compile a Toy program, and run it or show one of its stages."""

import argparse
import sys
from pathlib import Path

from irgen import Generator
from lowering import LowerPrint, LowerToAffine
from shapes import InferShapes
from syntax import parse

import pymlir
from pymlir import ir
from pymlir.codegen.llvm_ir import translate
from pymlir.rewrite import Pass

# Each stage's passes start from the stage before it.
STAGES: dict[str, list[Pass | str]] = {
    "mlir": [],
    "shaped": ["inline", InferShapes(), "canonicalize,cse"],
    "affine": [
        LowerToAffine(),
        "affine-loop-fusion,affine-scalrep,canonicalize,cse,buffer-deallocation-pipeline",
    ],
    "mlir-llvm": [
        LowerPrint(),
        "lower-affine,convert-scf-to-cf,convert-to-llvm,reconcile-unrealized-casts",
    ],
}


def toyc(source: ir.Source, emit: str) -> None:
    tree = parse(source)
    if emit == "ast":
        print(tree.pretty(), end="")
        return
    module = Generator(source).module(tree)
    for stage, passes in STAGES.items():
        module.run(*passes)
        if emit == stage:
            print(module)
            return
    if emit == "llvm":
        print(translate(module), end="")
    else:
        pymlir.compile(module).main()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path)
    parser.add_argument("--emit", choices=["ast", *STAGES, "llvm", "run"], default="run")
    options = parser.parse_args()
    try:
        toyc(ir.Source.decode(options.program.read_bytes(), str(options.program)), options.emit)
    except OSError as error:
        sys.exit(f"{options.program}: error: {error.strerror}")
    except pymlir.MLIRError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
