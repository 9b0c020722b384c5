"""The HIP target: through the real hip-python to a stand-in, and on an AMD GPU if there is one."""

import gc
import os
import struct
import subprocess
from pathlib import Path
from tempfile import TemporaryFile

import numpy as np
import pytest

import pymlir
from pymlir.runtime.device import default_target, open_device
from tests.codegen.processors import AIRCC_PIPELINES, device, emulator, launch, lld
from tests.runtime.hip_stand_in import NO_DEVICE, on_stand_in
from tests.support import ROOT, needs, shared

MATMUL = (ROOT / "examples/air_matmul.mlir").read_text()
DMA_COPY = "corpus/air/gpu/dma_copy/air_dma_copy.mlir"


@pytest.fixture(scope="module")
def hip(tmp_path_factory):
    """A ROCm prefix with the stand-in. In the test's own process, `hip` is the `StandIn`."""
    pytest.importorskip("rocm.bindings.hip")
    pytest.importorskip("msgpack")
    lld()
    (library := tmp_path_factory.mktemp("rocm") / "lib").mkdir()
    source = Path(__file__).with_name("hip_stand_in.c")
    command = [needs("gcc"), "-shared", "-fPIC", source, "-o", library / "libamdhip64.so"]
    subprocess.run(command, check=True)
    return library.parent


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
    greedy = "func.func @f(%n: index) {\n  %m = gpu.alloc (%n) : memref<?xi8>\n  gpu.dealloc %m : memref<?xi8>\n  return\n}"
    with pytest.raises(pymlir.MLIRError, match=r"2:8: error: .*hipErrorOutOfMemory"):
        pymlir.compile(greedy, "hip").f(2**40)


@on_stand_in
def _emulated_programs(hip):
    hip.emulate = emulator().run
    text = shared(DMA_COPY).read_text()
    lowered = pymlir.parse(text).run("air-to-rocdl", "air-gpu-outlining", *AIRCC_PIPELINES)
    for module in (text, lowered):
        assert printed_by(pymlir.compile(module, "hip").main).startswith("PASS")
    assert len(hip.launches) == 2


def test_a_whole_program_passes_with_its_kernel_emulated(hip):
    emulator(), shared(DMA_COPY)
    _emulated_programs(hip)


def test_on_an_amd_gpu():
    device("hip")
    a, b, c = np.random.default_rng(0).standard_normal((3, 128, 128), np.float32)
    pymlir.compile(MATMUL, "hip").matmul(a, b, c)
    np.testing.assert_allclose(c, a.astype(np.float64) @ b, atol=1e-4)
