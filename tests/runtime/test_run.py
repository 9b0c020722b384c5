"""pymlir-run, and the helpers that its programs call."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import pymlir
from tests.support import needs, run_tool, shared, upstream_opt


def pymlir_run(*arguments, text=None):
    command = [sys.executable, "-m", "pymlir.tools.run", "--target", "cpu", *map(str, arguments)]
    done = subprocess.run(command, input=text, capture_output=True, text=True)
    assert "Traceback" not in done.stderr
    return done


PRINTS = """
func.func private @printMemrefF32(memref<*xf32>) attributes {llvm.emit_c_interface}
func.func private @printMemrefI32(memref<*xi32>)
memref.global "private" @cube : memref<2x2x3xf32> = dense<[[[1.5, 2.0, 1.0e20], [4.0, 0x7FC00000, 6.0]], [[7.0, 8.0, 9.0], [0.1, -0.0, 0x7F800000]]]>
memref.global "private" @row : memref<4xi32> = dense<[1, -2, 3, 4]>
memref.global "private" @one : memref<i32> = dense<7>
func.func @main() {
  %cube = memref.get_global @cube : memref<2x2x3xf32>
  %part = memref.subview %cube[0, 0, 1] [2, 2, 2] [1, 1, 1] : memref<2x2x3xf32> to memref<2x2x2xf32, strided<[6, 3, 1], offset: 1>>
  %copy = memref.alloc() : memref<2x2x2xf32>
  memref.copy %part, %copy : memref<2x2x2xf32, strided<[6, 3, 1], offset: 1>> to memref<2x2x2xf32>
  %a = memref.cast %copy : memref<2x2x2xf32> to memref<*xf32>
  call @printMemrefF32(%a) : (memref<*xf32>) -> ()
  %row = memref.get_global @row : memref<4xi32>
  %b = memref.cast %row : memref<4xi32> to memref<*xi32>
  call @printMemrefI32(%b) : (memref<*xi32>) -> ()
  %one = memref.get_global @one : memref<i32>
  %c = memref.cast %one : memref<i32> to memref<*xi32>
  call @printMemrefI32(%c) : (memref<*xi32>) -> ()
  %v = arith.constant dense<[[0.5, 1.0e-7], [3.0, 123456789.0]]> : vector<2x2xf64>
  vector.print %v : vector<2x2xf64>
  %h = arith.constant dense<[0.1, -2.0]> : vector<2xf16>
  vector.print %h : vector<2xf16>
  %i = arith.constant -1 : index
  vector.print %i : index
  vector.print str "100% done\\n"
  return
}"""


def test_the_helpers_print_what_upstreams_do(capfd):
    folder = Path(needs("mlir-runner-22")).resolve().parent.parent / "lib"
    libraries = [next(folder.glob(f"libmlir_{kind}runner_utils.so*"), None) for kind in ("", "c_")]
    if None in libraries:
        pytest.skip("upstream's runner libraries are not installed")
    passes = "convert-vector-to-scf expand-strided-metadata lower-affine convert-scf-to-cf convert-vector-to-llvm convert-to-llvm reconcile-unrealized-casts"
    lowered = upstream_opt(PRINTS, *[f"--{each}" for each in passes.split()])
    wanted = run_tool(
        "mlir-runner-22",
        lowered,
        "--entry-point-result=void",
        *[f"--shared-libs={each}" for each in libraries],
    )
    pymlir.compile(PRINTS).main()
    assert re.sub("0x[0-9a-f]+", "", capfd.readouterr().out.strip()) == re.sub(
        "0x[0-9a-f]+", "", wanted
    )


def test_an_air_program_runs_and_the_device_is_named():
    done = pymlir_run(shared("corpus/air/gpu/dma_copy/air_dma_copy.mlir"))
    assert done.returncode == 0 and done.stdout.startswith("PASS") and "the CPU" in done.stderr


def test_the_air_runtime_calls(capfd):
    text = shared("corpus/air/gpu/4k_4k_mul/air_sync_pe_is_thread.mlir").read_text()
    small = text.replace("constant 4096", "constant 256").replace("4096x4096", "256x256")
    pymlir.compile(small.replace("constant 32 ", "constant 2 "), wave_size=1).main()
    assert re.fullmatch(r"Elapsed time: [\d.]+ ms\nOutput Matched!\n", capfd.readouterr().out)


WILD = """func.func private @wild() -> f32 {
  %m = memref.alloc() : memref<4xf32>
  %far = arith.constant 1000000000000000 : index
  %v = func.call @read(%m, %far) {no_inline} : (memref<4xf32>, index) -> f32
  return %v : f32
}
func.func @read(%m: memref<4xf32>, %at: index) -> f32 attributes {no_inline} {
  %v = memref.load %m[%at] : memref<4xf32>
  return %v : f32
}
func.func @seven() -> i32 {
  %r = arith.constant 7 : i32
  return %r : i32
}"""


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        (["-e", "seven"], 0, "7\n"),
        (["-e", "wild"], 1, "<stdin>:1:1: error: the program crashed"),
        (["-e", "wild", "--check"], 1, "<stdin>:8:8: error: this access is out of bounds"),
        (["-e", "read"], 1, "takes arguments"),
        ([], 1, "there is no function @main"),
    ],
)
def test_outcomes(flags, status, message):
    done = pymlir_run(*flags, text=WILD)
    assert done.returncode == status and message in done.stdout + done.stderr
