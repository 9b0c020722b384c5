"""On a real GPU, with the frameworks that are installed."""

import ctypes
import gc
import os
import subprocess
import sys

import numpy as np
import pytest

import pymlir
from pymlir.runtime.cuda import chip_for
from tests.codegen.processors import compiled, device, lld
from tests.runtime import c_program
from tests.runtime.gpu_checks import ADD, CHECKS, DOUBLED, REACHING, STEPS, T, X

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
BIG = "memref<?xf32>"
TWICE = f"""func.func @f(%a: {BIG} {T}) -> ({BIG} {T}) {{
  %zero = arith.constant 0 : index
  %n = memref.dim %a, %zero : {BIG}
  %b = memref.alloc(%n) : {BIG}
  linalg.add ins(%a, %a : {BIG}, {BIG}) outs(%b : {BIG})
  return %b : {BIG}
}}"""
LENGTH = 1 << 24


@pytest.fixture(scope="module", params=["cuda", "hip"])
def target(request):
    device(request.param)
    return request.param


@pytest.fixture
def torch(target):
    return pytest.importorskip("torch")


@pytest.mark.parametrize("check", CHECKS)
def test_a_gpu(target, check):
    check(target)


@pytest.mark.parametrize("kind", ["object", "shared"])
def test_a_c_program_with_no_python(target, kind, tmp_path):
    if kind == "shared":
        lld()
    program = c_program.build(tmp_path, device(target).chip, kind)
    assert subprocess.check_output([program], text=True) == c_program.PRINTS


def test_the_file_that_pymlir_cc_wrote(target):
    written = compiled(REACHING, device(target).chip, "mlir")[1]
    assert pymlir.compile(written, target).main() == 4


def test_torch_on_its_own_stream(target, torch):
    twice, stream = pymlir.compile(TWICE, target).f, torch.cuda.Stream()
    twice(torch.ones(8, device="cuda").add_(1))  # Loading a kernel waits for the device.
    gc.collect()  # So does unloading one.
    for turn in range(4):
        with torch.cuda.stream(stream):
            given = torch.zeros(LENGTH, device="cuda")
            torch.cuda._sleep(200_000_000)
            given.add_(turn)
            assert not stream.query()
            result = twice(given)
            assert not stream.query(), "the call has waited"
            del given
            torch.full((LENGTH,), -1.0, device="cuda")
        assert (torch.from_dlpack(result) == 2 * turn).all()
    with pytest.raises(pymlir.MLIRError, match="not on the host"):
        twice(torch.ones(8))
    with pytest.raises(pymlir.MLIRError, match="on the host, not on"):
        pymlir.compile(TWICE).f(torch.ones(8, device="cuda"))


def test_cupy_on_its_own_stream(target):
    cupy, twice = pytest.importorskip("cupy"), pymlir.compile(TWICE, target).f
    for turn in range(4):
        with cupy.cuda.Stream(non_blocking=True):
            given = cupy.zeros(LENGTH, "f4")
            for _ in range(200):
                given += turn
            result = twice(given)
            del given
            cupy.full(LENGTH, -1, "f4")
        with cupy.cuda.Stream(non_blocking=True):
            assert (cupy.from_dlpack(result) == 400 * turn).all()


def test_jax_beside_another_stream(target, torch):
    jax, twice = pytest.importorskip("jax"), pymlir.compile(TWICE, target).f
    slow = jax.jit(lambda x, by: jax.lax.fori_loop(0, 200, lambda _, x: x + by, x))
    for turn in range(4):
        with torch.cuda.stream(torch.cuda.Stream()):
            result = twice(slow(jax.numpy.zeros(LENGTH), turn))
        assert (jax.numpy.from_dlpack(result) == 400 * turn).all()
    with pytest.raises(pymlir.MLIRError, match="read-only"):
        pymlir.compile(ADD, target).f(X, jax.numpy.zeros(64))


def test_the_cuda_array_interface(target, torch):
    class Only:
        def __init__(self, array):
            self.array, self.__cuda_array_interface__ = array, array.__cuda_array_interface__

    if target == "cuda":
        out = pymlir.to_device(X, target)
        pymlir.compile(ADD, target).f(Only(torch.ones(64, device="cuda")), Only(out))
        assert (torch.as_tensor(Only(out), device="cuda").cpu().numpy() == X + 1).all()


@pytest.mark.parametrize("element", ["f16", "f32"])
def test_views_that_are_not_aligned(target, torch, element):
    m, dtype = f"memref<256x256x{element}>", getattr(torch, f"float{element[1:]}")
    f = pymlir.compile(
        f"""func.func @f(%a: {m}, %b: {m}, %c: {m}) {{
      linalg.matmul ins(%a, %b : {m}, {m}) outs(%c : {m})
      linalg.add ins(%a, %c : {m}, {m}) outs(%c : {m})
      return
    }}""",
        target,
    ).f
    for skip in (0, 1, 0, 2):
        a, b, c = [torch.randint(-1, 2, (skip + 65536,), device="cuda").to(dtype)[skip:].view(256, 256) for _ in "abc"]  # fmt: skip
        wanted = a @ b + c + a
        f(a, b, c)
        assert (c == wanted).all()


@pytest.mark.parametrize(("element", "name"), [("f16", "float16"), ("bf16", "bfloat16")])
def test_every_quotient_of_16_bit_floats_is_correctly_rounded(target, torch, element, name):
    m = f"tensor<4096x65536x{element}>"
    text = (
        f"func.func @f(%a: {m}, %b: {m}) -> {m} {{ %c = arith.divf %a, %b : {m} return %c : {m} }}"
    )
    f, every = pymlir.compile(text, target).f, torch.arange(65536, device="cuda").short()
    every = every.view(getattr(torch, name))
    for some in every.view(16, 4096, 1):
        a, b = some.repeat(1, 65536), every.repeat(4096, 1)
        found, wanted = torch.from_dlpack(f(a, b)), (a.float() / b.float()).to(a.dtype)
        is_same = found.view(torch.int16) == wanted.view(torch.int16)
        assert (is_same | found.isnan() & wanted.isnan()).all()


def test_a_tensor_with_any_strides(target, torch):
    given = torch.arange(999.0, device="cuda")[1::3]
    assert (torch.from_dlpack(pymlir.compile(TWICE, target).f(given)) == 2 * given).all()


def test_calls_are_captured_in_a_graph(target, torch):
    doubled, add = pymlir.compile(DOUBLED, target).f, pymlir.compile(ADD, target).f
    given, out = torch.ones(64, device="cuda"), torch.zeros(64, device="cuda")
    earlier, graph = doubled(given), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        add(doubled(doubled(given)), out)
        del earlier
        kept = doubled(out)
    for turn in (1, 2, 3):
        given.fill_(turn)
        graph.replay()
    assert (out == 24).all() and (torch.from_dlpack(kept) == 48).all()


def test_repeated_launches_keep_their_order_and_their_arguments(target):
    def check(op, turns):
        f = pymlir.compile(STEPS.replace("addf", op), target).f
        for steps in turns:
            given = [pymlir.to_device(X, target) for _ in "ab"]
            for by in range(10):
                f(*given, steps, by)
            assert (given[0].numpy() == X + 45 * steps * (1 if op == "addf" else -1)).all()

    check("addf", [1000, *range(70)])
    for op in ("subf", "addf", "subf"):  # A new kernel may get the handle of one that is gone.
        gc.collect()
        check(op, [2])


def test_a_call_that_has_been_replayed_is_captured(target, torch):
    f, graph = pymlir.compile(STEPS, target).f, torch.cuda.CUDAGraph()
    given = [torch.zeros(64, device="cuda") for _ in "ab"]
    with torch.cuda.stream(stream := torch.cuda.Stream()):
        torch.cuda.synchronize()
        for _ in range(5):
            f(*given, 3, 1)
    with torch.cuda.graph(graph, stream=stream):
        f(*given, 3, 1)
    graph.replay()
    assert (given[0] == 18).all()


def test_many_calls_leak_nothing(target, torch):
    def in_use():
        torch.cuda.synchronize()
        heap = ctypes.CDLL(None).mallinfo2
        heap.restype = type(
            "Info", (ctypes.Structure,), {"_fields_": [("n", ctypes.c_size_t * 10)]}
        )
        return np.array([-torch.cuda.mem_get_info()[0], heap().n[7], sys.getallocatedblocks() * 64])

    twice, given = pymlir.compile(TWICE, target).f, torch.ones(1 << 18, device="cuda")
    for _ in range(2):
        before = in_use()
        for _ in range(10_000):
            torch.from_dlpack(twice(twice(given)))
    assert (in_use() - before < 100_000).all()


@pytest.mark.parametrize(
    ("capability", "driver", "chip"),
    [(90, 13_000, "sm_90a"), (90, 12_090, "sm_90"), (88, 13_000, "sm_87"), (130, 14_000, "sm_121")],
)
def test_the_chip_suits_the_device_and_its_driver(capability, driver, chip):
    assert chip_for(capability, driver) == chip
