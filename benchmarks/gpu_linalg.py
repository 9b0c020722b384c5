"""Single linalg ops on an NVIDIA GPU, beside cuBLAS and a device copy. Needs PyTorch for the peers.

    python benchmarks/gpu_linalg.py [NAME[:OPTIONS OF air-tile-linalg] ...]

Each result is first checked against NumPy. Times are the median of 20 runs of the kernel alone.
"""

import statistics
import sys
from functools import cache
from typing import NamedTuple

import numpy as np
import torch

import pymlir
from pymlir.runtime.device import open_device

RNG = np.random.default_rng(0)
ELEMENTS = {"float16": "f16", "float32": "f32"}
N = 8192
B_TRANSPOSED = ", ".join(f"affine_map<(m, n, k) -> ({each})>" for each in ("m, k", "n, k", "m, n"))


class Case(NamedTuple):
    op: str
    inputs: list
    expected: np.ndarray
    dynamic: bool = False


def random(*shape, dtype=np.float32):
    return RNG.standard_normal(shape, np.float32).astype(dtype)


def matmul(m, n, k, dtype=np.float32):
    a, b = random(m, k, dtype=dtype), random(k, n, dtype=dtype)
    expected = a.astype(np.float32) @ b.astype(np.float32)
    return Case("linalg.matmul {}", [a, b], expected.astype(dtype))


def with_b_transposed(product):
    a, b = product.inputs
    op = f"linalg.matmul indexing_maps = [{B_TRANSPOSED}] {{}}"
    return product._replace(op=op, inputs=[a, b.T.copy()])


def transpose():
    x = random(N, N)
    return Case("linalg.transpose {} permutation = [1, 0]", [x], x.T)


def row_sum():
    x = random(N, N)
    return Case("linalg.reduce {{ arith.addf }} {} dimensions = [1]", [x], x.sum(1))


def column_sum():
    x = random(N, N)
    return Case("linalg.reduce {{ arith.addf }} {} dimensions = [0]", [x], x.sum(0))


def add():
    x, y = random(N, N), random(N, N)
    return Case("linalg.add {}", [x, y], x + y)


CASES = {
    "matmul-f32-4096": lambda: matmul(4096, 4096, 4096),
    "matmul-f32-3000x5000x1000": lambda: matmul(3000, 5000, 1000),
    "matmul-f32-4095": lambda: matmul(4095, 4095, 4095),
    "matmul-f32-4096-dynamic": lambda: case("matmul-f32-4096")._replace(dynamic=True),
    "matmul-f16-4096": lambda: matmul(4096, 4096, 4096, np.float16),
    "matmul-f16-3000x5000x1000": lambda: matmul(3000, 5000, 1000, np.float16),
    "matmul-f16-4095": lambda: matmul(4095, 4095, 4095, np.float16),
    "matmul-f16-4096-dynamic": lambda: case("matmul-f16-4096")._replace(dynamic=True),
    "matmul-f16-4096-transposed": lambda: with_b_transposed(case("matmul-f16-4096")),
    "transpose": transpose,
    "row-sum": row_sum,
    "column-sum": column_sum,
    "add": add,
}


@cache
def case(name):
    return CASES[name]()


def module_of(op, arrays, dynamic, options):
    shapes = ["".join("?x" if dynamic else f"{n}x" for n in a.shape) for a in arrays]
    types = [f"memref<{shape}{ELEMENTS[arrays[0].dtype.name]}>" for shape in shapes]
    names = [f"%a{n}" for n in range(len(arrays))]
    ins = f"{', '.join(names[:-1])} : {', '.join(types[:-1])}"
    body = op.format(f"ins({ins}) outs({names[-1]} : {types[-1]})")
    signature = ", ".join(map(": ".join, zip(names, types, strict=True)))
    module = pymlir.parse(f"func.func @f({signature}) {{\n{body}\nreturn }}")
    return module.run(f"air-tile-linalg{{{options}}}") if options else module


def milliseconds(start, timer):
    """Launches are queued back to back, so the host's time is not counted."""
    for _ in range(5):
        start()
    events = []
    for _ in range(21):
        start()
        events.append(timer.record())
    return statistics.median(map(timer.elapsed, events, events[1:]))


def call_milliseconds(function, arrays):
    """The time of a call on the device's arrays. The given ones get the result of one call."""
    on_device = [pymlir.to_device(each, "cuda") for each in arrays]
    function(*arrays)
    return milliseconds(lambda: function(*on_device), open_device("cuda"))


class TorchTimer:
    def record(self):
        event = torch.cuda.Event(enable_timing=True)
        event.record()
        return event

    def elapsed(self, start, end):
        end.synchronize()
        return start.elapsed_time(end)


def measure(name, options):
    op, inputs, expected, dynamic = case(name)
    arrays = [*inputs, np.zeros(expected.shape, expected.dtype)]
    program = pymlir.compile(module_of(op, arrays, dynamic, options), "cuda", fp_contract=True)
    program.f(*arrays)
    tolerance = 2e-3 if expected.dtype == np.float16 else 1e-5
    assert np.abs(arrays[-1] - expected).max() <= tolerance * np.abs(expected).max(), name
    ours = call_milliseconds(program.f, arrays)
    tensors = [torch.from_numpy(array).cuda() for array in arrays]
    if name.startswith("matmul"):
        a, b, c = tensors
        b = b.T if B_TRANSPOSED in op else b
        peer = milliseconds(lambda: torch.mm(a, b, out=c), TorchTimer())
        return f"{ours:.3f} ms | cuBLAS, {peer:.3f} ms | {peer / ours:.0%}"
    target = torch.empty_like(tensors[0])
    copy = 2 * inputs[0].nbytes / milliseconds(lambda: target.copy_(tensors[0]), TorchTimer())
    rate = sum(array.nbytes for array in arrays) / ours
    return f"{rate / 1e6:.0f} GB/s | copy, {copy / 1e6:.0f} GB/s | {rate / copy:.0%}"


def main():
    torch.backends.cuda.matmul.allow_tf32 = False
    print(f"{torch.cuda.get_device_name()}\n| | pymlir | peer | share |\n|---|---|---|---|")
    for request in sys.argv[1:] or CASES:
        name, _, options = request.partition(":")
        print(f"| {request} | {measure(name, options)} |", flush=True)


if __name__ == "__main__":
    main()
