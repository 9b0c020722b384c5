"""Single linalg ops on an NVIDIA GPU, beside cuBLAS and a device copy. Needs PyTorch for the peers.

    python benchmarks/gpu_linalg.py [NAME[:OPTIONS OF air-tile-linalg] ...]

Each result is first checked against NumPy. Times are the median of 20 runs of the kernel alone.
"""

import ctypes
import statistics
import sys

import numpy as np
import torch

import pymlir
from pymlir.codegen import gpu_pipeline
from pymlir.dialects import gpu
from pymlir.ir import constant_int
from pymlir.runtime.device import open_device

RNG = np.random.default_rng(0)
ELEMENTS = {"float16": "f16", "float32": "f32"}
N = 8192


def random(*shape, dtype=np.float32):
    return RNG.standard_normal(shape, np.float32).astype(dtype)


def matmul(m, n, k, dtype=np.float32):
    a, b = random(m, k, dtype=dtype), random(k, n, dtype=dtype)
    expected = a.astype(np.float32) @ b.astype(np.float32)
    return "linalg.matmul {}", [a, b], expected.astype(dtype)


def transpose():
    x = random(N, N)
    return "linalg.transpose {} permutation = [1, 0]", [x], x.T


def row_sum():
    x = random(N, N)
    return "linalg.reduce {{ arith.addf }} {} dimensions = [1]", [x], x.sum(1)


def add():
    x, y = random(N, N), random(N, N)
    return "linalg.add {}", [x, y], x + y


CASES = {
    "matmul-f32-4096": lambda: matmul(4096, 4096, 4096),
    "matmul-f32-3000x5000x1000": lambda: matmul(3000, 5000, 1000),
    "matmul-f16-4096": lambda: matmul(4096, 4096, 4096, np.float16),
    "transpose": transpose,
    "row-sum": row_sum,
    "add": add,
}


def module_of(op, arrays, options):
    types = [f"memref<{'x'.join(map(str, a.shape))}x{ELEMENTS[a.dtype.name]}>" for a in arrays]
    names = [f"%a{n}" for n in range(len(arrays))]
    ins = f"{', '.join(names[:-1])} : {', '.join(types[:-1])}"
    body = op.format(f"ins({ins}) outs({names[-1]} : {types[-1]})")
    signature = ", ".join(map(": ".join, zip(names, types, strict=True)))
    module = pymlir.parse(f"func.func @f({signature}) {{\n{body}\nreturn }}")
    return module.run(f"air-tile-linalg{{{options}}}") if options else module


def launcher(module, tensors):
    """A function that starts the module's one kernel, and does not wait for it."""
    device = open_device("cuda")
    options = gpu_pipeline.Options(device.chip, fp_contract=True)
    gpu_pipeline.prepare(module, options)
    (launch,), (kernels,) = module.walk(gpu.LaunchFunc), module.walk(gpu.Module)
    words = []
    for tensor in [tensors[each.number] for each in launch.arguments]:
        words += [tensor.data_ptr(), tensor.data_ptr(), 0, *tensor.shape, *tensor.stride()]
    words = [ctypes.c_int64(word) for word in words]
    pointers = (ctypes.c_void_p * len(words))(*map(ctypes.addressof, words))
    grid, block = (tuple(map(constant_int, sizes)) for sizes in (launch.grid, launch.threads))
    loaded = device.load(gpu_pipeline.compile_kernels(kernels, options))
    kernel = device.kernel(loaded, launch.kernel.leaf)
    return lambda keep=words: device.launch(kernel, grid, block, 0, ctypes.addressof(pointers))


def milliseconds(start, timer):
    """Launches are queued back to back, so the host's time is not counted."""
    for _ in range(5):
        start()
    events = []
    for _ in range(21):
        start()
        events.append(timer.record())
    return statistics.median(map(timer.elapsed, events, events[1:]))


class TorchTimer:
    def record(self):
        event = torch.cuda.Event(enable_timing=True)
        event.record()
        return event

    def elapsed(self, start, end):
        end.synchronize()
        return start.elapsed_time(end)


def measure(name, options, op, inputs, expected):
    arrays = [*inputs, np.zeros(expected.shape, expected.dtype)]
    module = module_of(op, arrays, options)
    pymlir.compile(module, target="cuda", fp_contract=True).f(*arrays)
    tolerance = 2e-3 if expected.dtype == np.float16 else 1e-5
    assert np.abs(arrays[-1] - expected).max() <= tolerance * np.abs(expected).max(), name
    tensors = [torch.from_numpy(array).cuda() for array in arrays]
    torch.cuda.synchronize()
    ours = milliseconds(launcher(module, tensors), open_device("cuda"))
    if name.startswith("matmul"):
        peer = milliseconds(lambda: torch.mm(*tensors[:2], out=tensors[2]), TorchTimer())
        return f"{ours:.3f} ms | cuBLAS, {peer:.3f} ms | {peer / ours:.0%}"
    target = torch.empty_like(tensors[0])
    copy = 2 * inputs[0].nbytes / milliseconds(lambda: target.copy_(tensors[0]), TorchTimer())
    rate = sum(array.nbytes for array in arrays) / ours
    return f"{rate / 1e6:.0f} GB/s | copy, {copy / 1e6:.0f} GB/s | {rate / copy:.0%}"


def main():
    torch.backends.cuda.matmul.allow_tf32 = False
    print(f"{torch.cuda.get_device_name()}\n| | pymlir | peer | share |\n|---|---|---|---|")
    made = {}
    for request in sys.argv[1:] or CASES:
        name, _, options = request.partition(":")
        made[name] = made.get(name) or CASES[name]()
        print(f"| {request} | {measure(name, options, *made[name])} |", flush=True)


if __name__ == "__main__":
    main()
