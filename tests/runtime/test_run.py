"""pymlir-run, and the helpers that its programs call."""

import platform
import re
import signal
import subprocess
import sys

import pytest

import pymlir
from tests.support import opt, shared, upstream_opt, upstream_run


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
    passes = "convert-vector-to-scf expand-strided-metadata lower-affine convert-scf-to-cf convert-vector-to-llvm convert-to-llvm reconcile-unrealized-casts"
    lowered = upstream_opt(PRINTS, *[f"--{each}" for each in passes.split()])
    wanted = upstream_run(lowered, "void", "runner_utils", "c_runner_utils")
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
        (["-e", "wild", "--no-check"], 1, "<stdin>:1:1: error: the program crashed"),
        (["-e", "wild"], 1, "<stdin>:8:8: error: this access is out of bounds"),
        (["-e", "read"], 1, "takes arguments"),
        ([], 1, "there is no function @main"),
    ],
)
def test_outcomes(flags, status, message):
    done = pymlir_run(*flags, text=WILD)
    assert done.returncode == status and message in done.stdout + done.stderr


CRASHES = """
import sys, threading, numpy as np, pymlir
program, m = pymlir.compile(sys.stdin.read(), check=False), np.zeros(640, np.int32)
def calls():
    for function, arguments in [(program.divide, (1, 0)), (program.endless, (m,)), (program.spread, (m, 1 << 45))]:
        try:
            function(*arguments)
        except pymlir.MLIRError as error:
            print(str(error).partition(" (")[0])
    program.spread(m, 1)
    print(m.sum(), flush=True)
calls()
thread = threading.Thread(target=calls)
thread.start(), thread.join()
__import__("ctypes").string_at(8)
"""
FRAGILE = """func.func @divide(%a: i32, %b: i32) -> i32 {
  %r = arith.divsi %a, %b : i32
  return %r : i32 }
func.func @endless(%m: memref<?xi32>) -> index {
  %i = call @endless(%m) : (memref<?xi32>) -> index
  %v = memref.load %m[%i] : memref<?xi32>
  %r = arith.index_cast %v : i32 to index
  memref.store %v, %m[%r] : memref<?xi32>
  return %r : index }
func.func @spread(%m: memref<?xi32>, %step: index) {
  %c1 = arith.constant 1 : index
  %n = arith.constant 640 : index
  gpu.launch blocks(%b, %by, %bz) in (%gx = %n, %gy = %c1, %gz = %c1) threads(%t, %ty, %tz) in (%sx = %c1, %sy = %c1, %sz = %c1) {
    %i = arith.muli %b, %step : index
    %v = arith.constant 1 : i32
    memref.store %v, %m[%i] : memref<?xi32>
    gpu.terminator }
  return }"""


@pytest.mark.skipif(platform.machine() != "x86_64", reason="only there does a division trap")
def test_a_crash_of_compiled_code_is_an_exception_and_other_crashes_are_left_alone():
    command = [sys.executable, "-c", CRASHES]
    done = subprocess.run(command, input=FRAGILE, capture_output=True, text=True)
    errors = [f"<string>:{at}: error: the program crashed" for at in ("1:1", "4:1", "13:3")]
    assert done.stdout.splitlines() == [*errors, "640"] * 2
    assert done.returncode == -signal.SIGSEGV


AIR = """func.func @main() {
  %c1 = arith.constant 1 : index
  %a = memref.alloc() : memref<64xf32>
  air.launch (%x) in (%n = %c1) args(%la = %a) : memref<64xf32> {
    air.segment args(%sa = %la) : memref<64xf32> {
      %one = arith.constant 1 : index
      air.herd tile (%tx, %ty) in (%nx = %one, %ny = %one) args(%m = %sa) : memref<64xf32> {
        %lane = gpu.lane_id
        %c2 = arith.constant 2 : index
        %few = arith.cmpi ult, %lane, %c2 : index
        %own = memref.alloc() : memref<2xf32, 2>
        %v = arith.constant dense<1.0> : vector<2xf32>
        %at = arith.constant dense<[0, 1]> : vector<2xi32>
        %first = vector.constant_mask [1] : vector<2xi1>
        %both = vector.constant_mask [2] : vector<2xi1>
        GOOD
        BAD
      }
    }
  }
  return
}"""
MASKED = "vector.maskedstore %m[%lane], %{}, %v : memref<64xf32>, vector<2xi1>, vector<2xf32>"
SCATTER = "vector.scatter %m[%lane] [%at], %{}, %v : memref<64xf32>, vector<2xi32>, vector<2xi1>, vector<2xf32>"
TRANSFER = (
    "vector.transfer_write %v, %m[%lane] {{in_bounds = [{}]}} : vector<2xf32>, memref<64xf32>"
)
DMA = "air.dma_memcpy_nd (%m[%lane] [{0}] [1], %own[0] [{0}] [1]) : (memref<64xf32>, memref<2xf32, 2>)"
BEYOND = "this access is out of bounds: index 0 is 64, and the size is 64"


@pytest.mark.parametrize(
    ("good", "bad", "cause"),
    [
        (MASKED.format("first"), MASKED.format("both"), BEYOND),
        (SCATTER.format("first"), SCATTER.format("both"), BEYOND),
        (TRANSFER.format("false"), TRANSFER.format("true"), BEYOND),
        (DMA.format(1), DMA.format(2), BEYOND),
        ("gpu.barrier", "scf.if %few { gpu.barrier }", "only some work-items of the group reach"),
    ],
    ids=["masked", "scatter", "transfer", "dma", "barrier"],
)
def test_check_gives_the_line_in_a_herd(good, bad, cause):
    program = pymlir.compile(AIR.replace("GOOD", good).replace("BAD", bad), check=True)
    with pytest.raises(pymlir.MLIRError, match=rf"<string>:17:\d+: error: {cause}"):
        program.main()


@pytest.mark.parametrize(("type", "number"), [("f32", "420.5"), ("i32", "-3"), ("i64", "9")])
def test_mlir_runners_flags_print_what_it_prints(type, number):
    body = f"%x = arith.constant {number} : {type} vector.print %x : {type} return %x : {type}"
    text = opt(
        f"func.func @main() -> {type} {{ {body} }}", "convert-vector-to-llvm", "convert-to-llvm"
    )
    libraries = "-shared-libs=/absent/libmlir_runner_utils.so,libmlir_c_runner_utils.so"
    done = pymlir_run("-e", "main", f"-entry-point-result={type}", "-O3", libraries, text=text)
    theirs = upstream_run(text, type, "c_runner_utils")  # In the order of its buffers.
    assert sorted(done.stdout.split()) == sorted(theirs.split())
