"""What pymlir-cc makes for the CPU, in a C program with no Python; and its LLVM IR."""

import signal
import subprocess

import numpy as np
import pytest

import pymlir
from pymlir.tools import cc, translate
from tests.codegen.processors import lld
from tests.support import needs, opt, run_tool

M = "memref<?x?xf32>"
PROGRAM = f"""
memref.global "private" constant @table : memref<2048xi32> = dense<"0x{np.arange(2048, dtype="<i4").tobytes().hex()}">
func.func @matmul(%a: {M}, %b: {M}, %c: {M}) {{
  linalg.matmul ins(%a, %b : {M}, {M}) outs(%c : {M})
  return
}}
func.func @number(%m: memref<?xindex>, %groups: index, %items: index) {{
  %c1 = arith.constant 1 : index
  gpu.launch blocks(%b, %by, %bz) in (%gx = %groups, %gy = %c1, %gz = %c1)
             threads(%t, %ty, %tz) in (%sx = %items, %sy = %c1, %sz = %c1) {{
    %i = gpu.global_id x
    memref.store %i, %m[%i] : memref<?xindex>
    gpu.terminator
  }}
  return
}}
func.func @tanh(%x: f32) -> (f32, i1) {{
  %y = math.tanh %x : f32
  %half = arith.truncf %y : f32 to bf16
  %z = arith.extf %half : bf16 to f32
  %less = arith.cmpf olt, %z, %x : f32
  vector.print %z : f32
  return %y, %less : f32, i1
}}
func.func @look.up(%i: index) -> i32 {{
  %table = memref.get_global @table : memref<2048xi32>
  %x = memref.load %table[%i] : memref<2048xi32> // 100%s
  return %x : i32
}}
func.func @twice(%t: tensor<3xf64>) -> tensor<3xf64> {{
  %r = arith.addf %t, %t : tensor<3xf64>
  return %r : tensor<3xf64>
}}
"""
MAIN = r"""
#include <stdio.h>
#include <stdlib.h>
#include "program.h"
enum { N = 200 };
static float a[N * N], b[N * N], c[N * N];
static int64_t numbers[96];
#define MATRIX(p) &(mlir_memref_2d_f32){p, p, 0, {N, N}, {N, 1}}
int main(int count, char **words) {
  for (int i = 0; i < N * N; i++) a[i] = i % 7, b[i] = i % 5;
  _mlir_ciface_matmul(MATRIX(a), MATRIX(b), MATRIX(c));
  double sum = 0;
  for (int i = 0; i < N * N; i++) sum += c[i] * (i % 3);
  printf("%.0f\n", sum);
  mlir_memref_1d_index list = {numbers, numbers, 0, {96}, {1}};
  _mlir_ciface_number(&list, 5, 3);
  printf("%d %d\n", (int)numbers[14], (int)numbers[15]);
  _mlir_ciface_number(&list, 3, 32);
  printf("%d\n", (int)numbers[95]);
  mlir_results_float_bool pair;
  _mlir_ciface_tanh(&pair, 1);
  printf("%.4f %d\n", pair.result0, pair.result1);
  double three[] = {1, 2, 3};
  mlir_memref_1d_f64 given = {three, three, 0, {3}, {1}}, made;
  _mlir_ciface_twice(&made, &given);
  printf("%g %g\n", made.aligned[made.offset + 2], three[2]);
  free(made.allocated);
  printf("%d\n", _mlir_ciface_look_up_3(atoi(words[1])));
}
"""


@pytest.mark.parametrize("kind", ["shared", "object"])
def test_a_c_program_gets_the_right_numbers(kind, tmp_path, monkeypatch):
    lld()
    monkeypatch.chdir(tmp_path)
    (tmp_path / "program.mlir").write_text(PROGRAM)
    (tmp_path / "main.c").write_text(MAIN)
    code = f"./program.{'so' if kind == 'shared' else 'o'}"
    for emit, output in ((kind, code), ("header", "program.h")):
        assert cc.main(["program.mlir", "--target", "cpu", "--emit", emit, "-o", output]) == 0
    math = ["-lm"] * (kind == "object")
    subprocess.run([needs("cc"), "-Wall", "-Werror", "main.c", code, *math], check=True)
    at = np.arange(200 * 200).reshape(200, 200)
    total = ((at % 7) @ (at % 5) * (at % 3)).sum()
    done = subprocess.run(["./a.out", "2047"], capture_output=True, text=True)
    assert done.stdout == f"{total}\n14 0\n95\n0.761719\n0.7616 1\n6 3\n2047\n"
    failed = subprocess.run(["./a.out", "2048"], capture_output=True, text=True)
    assert failed.returncode == -signal.SIGABRT
    assert failed.stdout == done.stdout.removesuffix("2047\n")
    assert (
        "program.mlir:27:8: error: this access is out of bounds: index 0 is 2048" in failed.stderr
    )
    assert "// 100%s" in failed.stderr


def test_text_for_another_cpu(tmp_path, capfd):
    (path := tmp_path / "f.mlir").write_text("func.func @f(%x: i32) -> i32 { return %x : i32 }")
    for emit, wanted in (("llvm", "i32 @_mlir_ciface_f("), ("isa", "_mlir_ciface_f:")):
        assert cc.main([str(path), "--target=cpu", "--emit", emit, "--cpu-arch=generic"]) == 0
        assert wanted in capfd.readouterr().out


def test_translated_ir_runs(tmp_path):
    text = "func.func @main() -> i32 { %x = arith.constant 0 : i32 return %x : i32 }"
    (path := tmp_path / "f.mlir").write_text(opt(text, "convert-to-llvm"))
    assert translate.main([str(path), "-mlir-to-llvmir", "-o", str(tmp_path / "f.ll")]) == 0
    assert run_tool("lli-22", (tmp_path / "f.ll").read_text()) == ""
    path.write_text(text)
    assert translate.main([str(path), "--mlir-to-llvmir"]) == 1


def test_each_program_calls_its_own_libraries(tmp_path):
    text = """func.func private @answer() -> i32
    func.func @f() -> i32 { %x = call @answer() : () -> i32 return %x : i32 }"""
    for n in (1, 2):
        library = tmp_path / f"lib{n}.so"
        run_tool("cc", f"int answer(void) {{ return {n}; }}", "-xc", "-shared", "-", "-o", library)
        assert pymlir.compile(text, libraries=[library]).f() == n
    with pytest.raises(pymlir.MLIRError, match="@answer is not defined"):
        pymlir.compile(text)
    with pytest.raises(pymlir.MLIRError, match="cannot load a library: absent.so"):
        pymlir.compile(text, libraries=["absent.so"])


def test_a_call_from_c_is_held_to_its_types(tmp_path, monkeypatch):
    lld()
    monkeypatch.chdir(tmp_path)
    rows = "memref<?x2xf32>"
    (tmp_path / "f.mlir").write_text(f"""func.func @f(%a: {rows} {{llvm.noalias}}, %b: {rows}) {{
      affine.for %i = 0 to 2 {{
        %x = affine.load %b[0, %i] : {rows}
        affine.store %x, %a[0, %i] : {rows}
      }}
      return
    }}""")
    (tmp_path / "main.c").write_text("""#include <stdlib.h>
    #include "f.h"
    int main(int count, char **words) {
      float m[32] = {[16] = 1, 7};
      int n[5];
      for (int i = 0; i < 5; i++) n[i] = atoi(words[i + 1]);
      mlir_memref_2d_f32 a = {m, m, 0, {2, 2}, {2, 1}}, b = {m, m + n[0], n[1], {n[2], n[3]}, {n[4], 1}};
      _mlir_ciface_f(&a, &b);
      return m[1] != 7;
    }""")
    for emit, output in (("object", "f.o"), ("header", "f.h")):
        assert cc.main(["f.mlir", "--target", "cpu", "--emit", emit, "-o", output]) == 0
    subprocess.run([needs("cc"), "main.c", "f.o", "-lm", "-o", "main"], check=True)
    misfit = f"f.mlir:1:1: error: the descriptor of argument 2 does not agree with '{rows}'"
    for given, message in {
        "16 0 2 2 2": "", "16 0 1 2 9": "", "16 0 2 2 4": misfit, "16 0 2 3 3": misfit,
        "14 2 2 2 2": misfit, "3 0 2 2 2": "arguments 1 and 2 overlap",
    }.items():  # fmt: skip
        done = subprocess.run(["./main", *given.split()], capture_output=True, text=True)
        assert message in done.stderr and done.returncode == -signal.SIGABRT * bool(message)
