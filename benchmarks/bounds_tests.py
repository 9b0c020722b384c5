"""What the CPU's bounds tests cost: each program's time with them, over its time with none.

    python benchmarks/bounds_tests.py [--polybench CHECKOUT]

CHECKOUT is sgrauerg/polybenchGpu. Everything runs on one core, in processor time. The two sides
take turns, and each keeps its best run.
"""

from __future__ import annotations

import argparse
import os
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import numpy as np
from polybench_programs import PROGRAMS, inputs, launches

import pymlir
from pymlir.dialects import func
from pymlir.opencl import Program

Run = Callable[[], object]
Case = tuple[str, Callable[[bool], Run]]
"""A name, and what makes its run, with tests or without."""

M, AT = "memref<?x?xf32>", "memref<?xi32>"
_SIZES = f"""%c0 = arith.constant 0 : index  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index  %c8 = arith.constant 8 : index  %zero = arith.constant 0.0 : f32
  %n = memref.dim %a, %c0 : {M}"""
LOOPS = {
    "matmul, i-k-j": f"""affine.for %i = 0 to %n {{ affine.for %k = 0 to 64 {{
      affine.for %j = 0 to %n {{
        %x = affine.load %a[%i, %k] : {M}  %y = affine.load %b[%k, %j] : {M}
        %z = affine.load %c[%i, %j] : {M}  %p = arith.mulf %x, %y : f32
        %s = arith.addf %z, %p : f32  affine.store %s, %c[%i, %j] : {M} }} }} }}""",
    "stencil": f"""affine.for %t = 0 to 20 {{ affine.for %i = 2 to %n {{ affine.for %j = 2 to %n {{
        %u = affine.load %a[%i - 2, %j - 1] : {M}  %d = affine.load %a[%i, %j - 1] : {M}
        %l = affine.load %a[%i - 1, %j - 2] : {M}  %r = affine.load %a[%i - 1, %j] : {M}
        %p = arith.addf %u, %d : f32  %q = arith.addf %l, %r : f32  %s = arith.addf %p, %q : f32
        affine.store %s, %c[%i - 1, %j - 1] : {M} }} }} }}""",
    "triangle": f"""affine.for %t = 0 to 50 {{ scf.for %i = %c0 to %n step %c1 {{
      scf.for %j = %c0 to %i step %c1 {{
        %x = memref.load %a[%i, %j] : {M}  %y = memref.load %c[%i, %j] : {M}
        %s = arith.addf %x, %y : f32  memref.store %s, %c[%i, %j] : {M} }} }} }}""",
    "padded shift": f"""affine.for %t = 0 to 20 {{ scf.for %i = %c0 to %n step %c1 {{
      scf.for %j = %c0 to %n step %c1 {{
        %k = arith.subi %j, %c1 : index  %in = arith.cmpi sge, %k, %c0 : index
        %x = scf.if %in -> f32 {{ %y = memref.load %b[%i, %k] : {M}  scf.yield %y : f32 }}
             else {{ scf.yield %zero : f32 }}
        memref.store %x, %c[%i, %j] : {M} }} }} }}""",
    "masked vectors": f"""affine.for %t = 0 to 20 {{ scf.for %i = %c0 to %n step %c1 {{
      scf.for %j = %c0 to %n step %c8 {{
        %left = arith.subi %n, %j : index  %on = vector.create_mask %left : vector<8xi1>
        %o = arith.constant dense<0.0> : vector<8xf32>
        %x = vector.maskedload %a[%i, %j], %on, %o
            : {M}, vector<8xi1>, vector<8xf32> into vector<8xf32>
        vector.maskedstore %c[%i, %j], %on, %x : {M}, vector<8xi1>, vector<8xf32> }} }} }}""",
    "gather": f"""affine.for %t = 0 to 10 {{ scf.for %i = %c0 to %n step %c1 {{
      %sum = scf.for %j = %c0 to %n step %c1 iter_args(%z = %zero) -> f32 {{
        %k = memref.load %at[%j] : {AT}  %l = arith.index_cast %k : i32 to index
        %x = memref.load %a[%i, %l] : {M}  %s = arith.addf %z, %x : f32  scf.yield %s : f32 }}
      memref.store %sum, %c[%i, %c0] : {M} }} }}""",
    "linalg.matmul": f"linalg.matmul ins(%a, %b : {M}, {M}) outs(%c : {M})",
}


def compiled(text: str, name: str, arguments: list[Any], is_tested: bool) -> Run:
    program = pymlir.compile(text, check=None if is_tested else False)
    return partial(program[name], *arguments)


def mlir_cases() -> Iterator[Case]:
    random = np.random.default_rng(0)
    arrays = [*random.random((3, 500, 500), np.float32), random.permutation(500).astype(np.int32)]
    for name, body in LOOPS.items():
        text = f"func.func @f(%a: {M}, %b: {M}, %c: {M}, %at: {AT}) {{ {_SIZES} {body} return }}"
        yield name, partial(compiled, text, "f", arrays)
    text = (Path(__file__).parent.parent / "examples/air_matmul.mlir").read_text()
    matmul = next(pymlir.parse(text).walk(func.Func))
    arrays = [random.random(each.shape, np.float32) for each in matmul.input_types]
    yield "air_matmul.mlir", partial(compiled, text, matmul.sym_name, arrays)


def opencl_cases(checkout: Path) -> Iterator[Case]:
    def build(name: str, is_tested: bool) -> Run:
        file, size = PROGRAMS[name][:2]
        text = (checkout / "OpenCL" / file).read_text()
        program = Program(text, check=is_tested).build([f"-DN={size}"] * (name == "adi"))

        def run() -> None:
            for kernel, whole, local, arguments in launches(name, size):
                getattr(program, kernel)(whole, local, *[arrays.get(x, x) for x in arguments])

        return run

    for name in PROGRAMS:
        arrays = inputs(name, PROGRAMS[name][1])
        yield name, partial(build, name)


def seconds(run: Run) -> float:
    start = time.process_time()
    run()
    return time.process_time() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--polybench", type=Path)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--only", nargs="+")
    options = parser.parse_args()
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    ratios = {}
    for cases in (mlir_cases(), opencl_cases(options.polybench) if options.polybench else ()):
        for name, build in cases:
            if name in (options.only or [name]):
                runs = build(True), build(False)
                times = [[seconds(run) for run in runs] for _ in range(options.repeats + 1)]
                tested, bare = np.min(times[1:], axis=0)
                ratios[name] = tested / bare
                print(f"{name:16} {bare * 1e3:8.1f} ms  {ratios[name]:5.2f}", flush=True)
    worst = max(ratios, key=ratios.__getitem__)
    print(f"mean {geometric_mean(ratios.values()):.2f}; most {ratios[worst]:.2f} ({worst})")


if __name__ == "__main__":
    main()
