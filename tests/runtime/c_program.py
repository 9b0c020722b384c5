"""A C program that calls what `pymlir-cc --emit object` or `shared` makes for a GPU."""

import subprocess

from pymlir.tools import cc
from tests.runtime.gpu_checks import SHIFTED, M, add
from tests.support import needs

PROGRAM = f"""
memref.global "private" constant @table : {M} = dense<2.0>
func.func @add(%a: {M}, %b: {M}) {{ {add("%a", "%b")} return }}
func.func @alone(%a: {M}, %b: {M}) {{ {add("%a", "%b")} return }}
func.func @more(%a: {M}) -> (f32, {M}) {{
  %new = gpu.alloc () : {M}
  %table = memref.get_global @table : {M}
  call @add(%a, %new) : ({M}, {M}) -> ()
  call @add(%table, %new) : ({M}, {M}) -> ()
  %one = arith.constant 1 : index
  %second = memref.load %a[%one] : {M}
  return %second, %new : f32, {M}
}}
{SHIFTED}
"""
_MAIN = r"""
#include <stdio.h>
#include <stdlib.h>
#include "program.h"
#define ROW(p) &(mlir_memref_1d_f32){p, p, 0, {64}, {1}}
int main(void) {
  static float a[65], b[64];
  for (int i = 0; i < 64; i++) a[i + 1] = i, b[i] = 100;
  _mlir_ciface_add(ROW(a + 1), ROW(b));
  _mlir_ciface_add(ROW(b), ROW(b));
  mlir_results_float_memref_1d_f32 pair;
  _mlir_ciface_more(&pair, ROW(b));
  printf("%g %g %g %d\n", b[63], pair.result0, pair.result1.aligned[63], !pymlir_stream);
  free(pair.result1.allocated);
  static float c[64], ones[68] = {1, 1, 1, 1};
  _mlir_ciface_shift(ROW(a), ROW(b), ROW(c));
  printf("%g ", c[63]);
  _mlir_ciface_shift(ROW(ones), ROW(ones + 4), ROW(c));
  printf("%g %g\n", ones[67], c[63]);
  return fflush(stdout);
}
"""
PRINTS = "326 202 328 1\n248 65536 131072\n"


def build(folder, chip, kind, *flags):
    """Gives the path of the program; with the flag -shared, of a library that has its `main`."""
    (folder / "program.mlir").write_text(PROGRAM)
    (folder / "main.c").write_text(_MAIN)
    code = folder / f"program.{'so' if kind == 'shared' else 'o'}"
    for emit, output in ((kind, code), ("header", folder / "program.h")):
        arguments = folder / "program.mlir", "--gpu-arch", chip, "--emit", emit, "-o", output
        assert cc.main(list(map(str, arguments))) == 0
    command = [needs("cc"), "-Wall", "-Werror", "-fPIC", folder / "main.c", code, *flags]
    subprocess.run([*command, "-o", folder / "main"], check=True)
    return folder / "main"
