"""The HIP target: on a stand-in for its driver, and on an AMD GPU if there is one."""

import ctypes
import gc
import os
import re
import struct
import time
import weakref
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile

import numpy as np
import pytest

import pymlir
from pymlir.runtime.device import default_target, open_device
from pymlir.runtime.dlpack import read
from tests.codegen.processors import AIRCC_PIPELINES, compiled, device, emulator, launch
from tests.runtime import c_program
from tests.runtime.gpu_checks import ADD, CHECKS, DOUBLED, REACHING, SHIFTED, X
from tests.runtime.hip_stand_in import NO_DEVICE, on_stand_in
from tests.runtime.test_arrays import Shared
from tests.support import ROOT, shared

MATMUL = (ROOT / "examples/air_matmul.mlir").read_text()
DMA_COPY = "corpus/air/gpu/dma_copy/air_dma_copy.mlir"


def words(*numbers):
    return [struct.pack("<q", each) for each in numbers]


def printed_by(function):
    with TemporaryFile() as file:
        own = os.dup(1)
        os.dup2(file.fileno(), 1)
        function()
        os.dup2(own, 1)
        file.seek(0)
        return file.read().decode()


@on_stand_in
def test_arrays_reach_a_kernel_as_descriptors_of_device_memory(hip):
    assert (default_target(), open_device("hip").name) == ("hip", "Stand-in")
    a, b, c = np.random.default_rng(0).random((3, 128, 128), np.float32)
    hip.emulate = lambda *launch: launch[4][15].fill(0)  # The aligned pointer of c.
    program, given = pymlir.compile(MATMUL, "hip"), [each.copy() for each in (a, b, c)]
    program.matmul(*given)
    (launched,) = hip.launches
    assert launched[:4] == ("matmul_kernel", (4, 4, 1), (256, 1, 1), 0)
    for number, matrix in enumerate((a, b, c)):
        (address,) = [at for at, held in launched.buffers.items() if held == matrix.tobytes()]
        assert launched.arguments[7 * number :][:7] == words(address, address, 0, 128, 128, 128, 1)
    assert len(launched.arguments) == 21 and not hip.memory
    assert (given[0] == a).all() and not given[2].any()
    del program
    gc.collect()
    assert hip.calls.count("hipModuleUnload") == hip.calls.count("hipModuleLoadData") > 0


@on_stand_in
def test_scalars_and_strided_views_have_the_bytes_of_the_metadata(hip):
    hip.chip = "gfx1100"
    scalars = {"i1": True, "i8": -2, "i16": 300, "f16": 1.5, "i32": -7, "f64": 0.1, "f32": 2.5, "index": 2**40}  # fmt: skip
    view = "memref<?x?xi64, strided<[?, ?], offset: ?>>"
    signature = ", ".join([f"%{type}: {type}" for type in scalars] + [f"%view: {view}"])
    body = "".join(
        f"%n{n} = arith.{'fptosi' if type[0] == 'f' else 'index_cast' if type == 'index' else 'extsi'} %{type} : {type} to i64\n"
        f"%c{n} = arith.constant {n} : index\nmemref.store %n{n}, %view[%c{n}, %t] : {view}\n"
        for n, type in enumerate(reversed(scalars))
    )
    text = launch(signature, body, (2, 1, 1), 3, "dynamic_shared_memory_size %bytes")
    pymlir.compile(text, "hip").f(*scalars.values(), np.zeros((16, 6), np.int64)[::2, ::3])
    (launched,) = hip.launches
    packed = [
        struct.pack(f"<{c}", each) for c, each in zip("?bheidfq", scalars.values(), strict=True)
    ]
    (address,) = launched.buffers
    assert launched.arguments == packed + words(address, address, 0, 8, 2, 12, 3)
    assert launched[1:4] == ((3, 1, 1), (2, 1, 1), 1024)


@on_stand_in
def test_a_lowered_module_runs_with_its_own_binary(hip):
    text = """module attributes {gpu.container_module} {
      func.func @main() {
        %one = arith.constant 1 : index
        %host = memref.alloc() : memref<5xf32>
        %buffer = gpu.alloc () : memref<5xf32>
        %x = arith.constant 2.0 : f32
        gpu.memset %buffer, %x : memref<5xf32>, f32
        gpu.launch_func @kernels::@k blocks in (%one, %one, %one) threads in (%one, %one, %one) args(%x : f32, %buffer : memref<5xf32>)
        gpu.memcpy %host, %buffer : memref<5xf32>, memref<5xf32>
        gpu.dealloc %buffer : memref<5xf32>
        return
      }
      gpu.module @kernels { gpu.func @k(%x: f32, %m: memref<5xf32>) kernel { gpu.return } }
    }"""
    for module in (text, pymlir.parse(text).run(*AIRCC_PIPELINES)):
        pymlir.compile(module, "hip").main()
        launched = hip.launches.pop()
        ((address, held),) = launched.buffers.items()
        assert launched.arguments == [struct.pack("<f", 2), *words(address, address, 0, 5, 1)]
        assert held == struct.pack("<f", 2) * 5 and not hip.memory


@on_stand_in
def test_events_time_what_lies_between_them(hip):
    gpu, program = open_device("hip"), pymlir.compile(launch("", ""), "hip")
    start = gpu.record()
    program.f(), program.f()
    assert gpu.elapsed(start, gpu.record()) == 3


@on_stand_in
def test_failures_are_exceptions(hip):
    hip.init_status = NO_DEVICE
    with pytest.raises(pymlir.MLIRError, match="no AMD GPU: hipInit failed with hipErrorNoDevice"):
        pymlir.compile(MATMUL, "hip")
    hip.init_status, hip.chip = 0, "gfx803"
    with pytest.raises(pymlir.MLIRError, match="unknown chip 'gfx803'"):
        pymlir.compile(MATMUL, "hip")
    assert default_target() != "hip"
    greedy = "func.func @f(%n: index) {\n  %m = gpu.alloc (%n) : memref<?xi8>\n  gpu.dealloc %m : memref<?xi8>\n  return\n}"
    with pytest.raises(pymlir.MLIRError, match=r"2:8: error: .*hipErrorOutOfMemory"):
        pymlir.compile(greedy, "hip").f(2**40)


def adding(binary, name, grid, block, arguments, dynamic):
    """What the kernels of `add` do."""
    first, second = [each[:256].view(np.float32) for each in arguments[1::5]]
    second += first


@on_stand_in
def test_calls_on_device_arrays_are_queued_in_order(hip):
    hip.emulate, f = adding, pymlir.compile(ADD, "hip").f
    a, b = pymlir.to_device(X, "hip"), pymlir.to_device(X, "hip")
    for stream in (5, 5, 6, None, 5):
        f(a, b, stream=stream)
    assert not hip.launches and (b.numpy() == 6 * X).all()
    assert [each.stream for each in hip.launches] == [5, 5, 6, 0, 5]

    # Another framework's array is ordered by DLPack, and kept until the work is done.
    kept = weakref.ref(foreign := Shared(a))
    f(a, a, stream=7), f(Shared(a), b, stream=8), f(foreign, b, stream=8)
    del foreign
    time.sleep(0.05)
    assert kept() is not None and (b.numpy() == 10 * X).all()
    assert any(time.sleep(0.01) or kept() is None for _ in range(1000))

    doubled, given = pymlir.compile(DOUBLED, "hip").f, pymlir.to_device(X, "hip", stream=9)
    hip.graphs[9], count = [], len(hip.launches)
    result = doubled(given, stream=9)
    with pytest.raises(pymlir.MLIRError, match="cannot be captured"):
        f(X, X.copy(), stream=9)
    graph = hip.graphs.pop(9)
    assert len(hip.launches) == count
    hip.emulate = None
    hip.pending[9] += graph
    assert result.numpy().shape == (64,) and len(hip.launches) >= count + 3

    ((name, _, launches, milliseconds, _, block, registers, *_),) = f.profile(a, b)
    assert (name, launches, milliseconds, block) == ("f_kernel", 1, 1.5, (64, 1, 1)) and int(
        registers
    )


@on_stand_in
def test_the_threads_device_and_last_error_stay_the_callers(hip):
    greedy = "func.func @g(%n: index) {\n  %m = gpu.alloc (%n) : memref<?xi8>\n  return\n}"
    for own, callers in ((0, 1), (1, 0)):
        hip.thread.device = callers
        program = pymlir.compile(ADD + greedy, f"hip:{own}")
        program.f(X, X.copy())
        with pytest.raises(pymlir.MLIRError, match="out of memory"):
            program.g(2**40)
        assert (hip.launches[-1].device, hip.thread.device, hip.thread.last_error) == (
            own,
            callers,
            0,
        )
    with pytest.raises(pymlir.MLIRError, match="argument 2 .* on hip:1, not on hip:0"):
        program.f(X, pymlir.to_device(X, "hip"))
    with pytest.raises(pymlir.MLIRError, match="there is no device 2"):
        pymlir.compile(ADD, "hip:2")


SIZED = """func.func @f(%x: index, %y: index, %bytes: i32) {
  %one = arith.constant 1 : index
  %n = arith.constant 256 : index
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %x, %gy = %y, %gz = %one) threads(%t, %ty, %tz) in (%sx = %n, %sy = %one, %sz = %one)
      dynamic_shared_memory_size %bytes workgroup(%own: memref<8192xi32, 3>) {
    %v = memref.load %own[%bx] : memref<8192xi32, 3>
    %old = memref.atomic_rmw addi %v, %own[%t] : (i32, memref<8192xi32, 3>) -> i32
    gpu.terminator
  }
  return
}"""


@on_stand_in
def test_launches_beyond_hips_limits_never_reach_it(hip):
    f = pymlir.compile(SIZED, "hip").f
    for sizes in ((1, 65537, 0), (2**24, 1, 0), (2**32 + 1, 1, 0), (-1, 1, 0)):
        with pytest.raises(pymlir.MLIRError, match=":4:3: error: .*beyond the device's limits"):
            f(*sizes)
    with pytest.raises(pymlir.MLIRError, match="more work-group memory than the device has"):
        f(1, 1, 32769)
    f(0, 1, 0)
    assert "hipModuleLaunchKernel" not in hip.calls
    f(2**24 - 1, 65535, 32768)
    assert len(hip.launches) == 1
    fixed = SIZED.replace("%gx = %x", "%gx = %many").replace(
        "  %one =", "%many = arith.constant 16777216 : index %one ="
    )
    with pytest.raises(pymlir.MLIRError, match="4294967296 work-items along x"):
        pymlir.compile(fixed, "hip")


@on_stand_in
def test_the_stand_in_refuses_what_hip_does_and_objects_to_what_it_lets_pass(hip):
    gpu, host = open_device("hip"), np.zeros(64, np.float32)
    sized, add = [compiled(each, "gfx942")[1] for each in (SIZED, ADD)]

    def start(binary, grid, block, dynamic=0):
        """As a caller of HIP would, without pymlir's own tests."""
        kernel, fields = gpu.kernel(gpu.load(binary), "f_kernel"), np.full(10, host.ctypes.data)
        pointers = fields.ctypes.data + 8 * np.arange(10)
        sizes = *grid, block, 1, 1, dynamic
        return hip.hipModuleLaunchKernel(kernel[0], *sizes, 0, pointers.ctypes.data, 0)

    assert not start(sized, (2**24 - 1, 65536, 65536), 256, 32768)
    for grid, dynamic in ((1, 65537, 1), 0), ((1, 1, 65537), 0), ((2**24, 1, 1), 0), ((1, 1, 1), 65537):  # fmt: skip
        assert start(sized, grid, 256, dynamic)
    with pytest.raises(AssertionError, match="the sum"):
        start(sized, (1, 1, 1), 256, 32769)
    assert not start(add, (1, 1, 1), 64)
    with pytest.raises(AssertionError, match="in the host's memory"):
        hip.hipDeviceSynchronize()
    trapping = compiled(launch("%ok: i1", 'cf.assert %ok, "no"'), "gfx942")[1]
    with pytest.raises(AssertionError, match="s_trap"):
        hip.hipModuleLoadData(0, np.frombuffer(trapping, np.uint8).ctypes.data)


@on_stand_in
def test_the_file_that_pymlir_cc_wrote_uses_the_devices_pointer(hip):
    hip.emulate, written = adding, compiled(REACHING, "gfx942", "mlir")[1]
    assert pymlir.compile(written, "hip").main() == 4 and "hipHostRegister" in hip.calls
    with pytest.raises(pymlir.MLIRError, match="host memory, which it cannot reach"):
        pymlir.compile(re.sub(r"llvm.call @mgpuMemHostRegister.*", "", written), "hip").main()
    asserting = compiled(launch("%ok: i1", 'cf.assert %ok, "no"'), "gfx942", "mlir")[1]
    hip.emulate = lambda *launch: launch[4][2].fill(0)
    f = pymlir.compile(asserting, "hip").f
    f(True)
    hip.emulate = lambda *launch: launch[4][2].view(np.int32).fill(1)  # As a failure does.
    with pytest.raises(pymlir.MLIRError, match="called abort"):
        f(False)
    shift = pymlir.compile(compiled(SHIFTED, "gfx942", "mlir")[1], "hip").shift
    with pytest.raises(pymlir.MLIRError, match="called abort"):  # The first two overlap.
        shift(*[field for at in (1024, 1040, 2048) for field in (at, at, 0, 64, 1)])


@on_stand_in
def _c_program(hip):
    hip.emulate = emulator().run
    with TemporaryDirectory() as folder:
        library = ctypes.CDLL(c_program.build(Path(folder), "gfx942", "shared", "-shared"))
        assert printed_by(library.main) == c_program.PRINTS
    hip.hipDeviceSynchronize()
    assert len(hip.memory) == 1 and not hip.managed  # The constant stays.

    # The device's own pointers are used in place, and the call does not wait.
    given = pymlir.to_device(X, "hip")
    descriptor = (ctypes.c_int64 * 5)(*[read(given.__dlpack__()).address] * 2, 0, 64, 1)
    ctypes.c_void_p.in_dll(library, "pymlir_stream").value = 5
    library._mlir_ciface_alone(descriptor, descriptor)
    assert len(hip.pending[5]) == 1 and hip.hipStreamSynchronize(5) is None
    assert (given.numpy() == 2 * X).all()

    # A pointer that is no multiple of 16 bytes gets the general version.
    given = pymlir.to_device(np.append(X, X), "hip")
    descriptor[:2] = [read(given.__dlpack__()).address + 4] * 2
    library._mlir_ciface_alone(descriptor, descriptor)
    assert hip.hipStreamSynchronize(5) is None and "general" in hip.launches[-1][0]
    assert (given.numpy() == np.append(X, X) * ([1] + [2] * 64 + [1] * 63)).all()


def test_a_c_program_needs_only_the_driver(hip):
    emulator()
    _c_program(hip)


@on_stand_in
def _emulated_programs(hip):
    hip.emulate = emulator().run
    text = shared(DMA_COPY).read_text()
    lowered = pymlir.parse(text).run("air-to-rocdl", "air-gpu-outlining", *AIRCC_PIPELINES)
    for module in (text, lowered):
        assert printed_by(pymlir.compile(module, "hip").main).startswith("PASS")
    assert len(hip.launches) == 2
    hip.memory.clear()  # That program frees nothing.
    for check in CHECKS:
        check("hip")
        gc.collect()
        hip.hipDeviceSynchronize()
        assert not hip.memory and not hip.managed, check


def test_whole_programs_pass_with_their_kernels_emulated(hip):
    emulator(), shared(DMA_COPY)
    _emulated_programs(hip)


def test_on_an_amd_gpu():
    device("hip")
    a, b, c = np.random.default_rng(0).standard_normal((3, 128, 128), np.float32)
    pymlir.compile(MATMUL, "hip").matmul(a, b, c)
    np.testing.assert_allclose(c, a.astype(np.float64) @ b, atol=1e-4)
