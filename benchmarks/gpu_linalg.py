"""Everyday kernels as linalg ops on an NVIDIA GPU, beside PyTorch's (cuBLAS, cuDNN and its own).

    python -m benchmarks.gpu_linalg [--tune] [PART OF A NAME...]

Each result is checked against PyTorch's in float64. A time is that of a call's kernels, by the
profiler, as the mean of ten calls. A share is PyTorch's time over pymlir's. TF32 is off.
"""

import argparse
import statistics
from functools import partial

import numpy as np
import torch
from torch.nn import functional
from torch.profiler import ProfilerActivity, profile

import pymlir
from tests.linalg_writer import Writer

DTYPES = {"f16": torch.float16, "bf16": torch.bfloat16, "f32": torch.float32, "f64": torch.float64}
TOLERANCES = {"f16": 2e-3, "bf16": 2e-2, "f32": 1e-4, "f64": 1e-10}


def einsum(formula, element, dynamic=False, **sizes):
    p, sides = Writer(dynamic), formula.split("->")[0].split(",")
    inputs = [p.input(*map(sizes.get, side), element=element, scale=0.25) for side in sides]
    return p.output(p.sum(formula, *inputs)), partial(torch.einsum, formula)


def matmul(element, m, n, k, formula="mk,kn->mn", dynamic=False):
    return einsum(formula, element, dynamic, m=m, n=n, k=k)


def dense_layer(m, n, k):
    p = Writer()
    x, w, bias = [p.input(*shape, element="f16", scale=0.25) for shape in ((m, k), (n, k), (n,))]
    y = p.map("mn,n->mn", p.sum("mk,nk->mn", x, w), bias, body=lambda a, b: np.maximum(a + b, 0))
    return p.output(y), lambda *given: functional.linear(*given).relu()


def convolution(order, element, batch, side, inputs, outputs, window, stride=1):
    p, size = Writer(), (side - window) // stride + 1
    rows, columns = f"({stride}h+r)", f"({stride}w+s)"
    if order == "nhwc":
        shapes = (batch, side, side, inputs), (outputs, window, window, inputs)
        formula, to, back = f"n{rows}{columns}c,frsc->nhwf", (0, 3, 1, 2), (0, 2, 3, 1)
    else:
        shapes = (batch, inputs, side, side), (outputs, inputs, window, window)
        formula, to, back = f"nc{rows}{columns},fcrs->nfhw", range(4), range(4)
    y = p.sum(formula, *[p.input(*each, element=element) for each in shapes], h=size, w=size)

    def peer(x, w):
        return functional.conv2d(x.permute(*to), w.permute(*to), stride=stride).permute(*back)

    return p.output(y), peer


def depthwise(batch, side, channels):
    p = Writer()
    x, w = (
        p.input(batch, side, side, channels, element="f16"),
        p.input(3, 3, channels, element="f16"),
    )

    def peer(x, w):
        y = functional.conv2d(x.permute(0, 3, 1, 2), w.permute(2, 0, 1)[:, None], groups=channels)
        return y.permute(0, 2, 3, 1)

    return p.output(p.sum("n(h+r)(w+s)c,rsc->nhwc", x, w, h=side - 2, w=side - 2)), peer


def max_pool(batch, channels, side):
    p, size = Writer(), (side - 1) // 2
    x, window = p.input(batch, channels, side, side), p.input(3, 3)
    y = p.max("nc(2h+r)(2w+s),rs->nchw", x, window, body=lambda a, _: a, h=size, w=size)
    return p.output(y), lambda x, _: functional.max_pool2d(x, 3, 2)


def attention(element, heads, length, width):
    p = Writer()
    q, k, v = [p.input(heads, length, width, element=element, scale=0.4) for _ in range(3)]
    weights = p.softmax(p.sum("bmk,bnk->bmn", q, k, element="f32"), "bmn", element)

    def peer(*given):
        return functional.scaled_dot_product_attention(*[e[None] for e in given], scale=1.0)[0]

    return p.output(p.sum("bmn,bnd->bmd", weights, v)), peer


def softmax(element, *shape, axis=-1, dynamic=False):
    p = Writer(dynamic)
    x = p.map("ij->ij", p.input(*shape, element=element), element="f32")
    return p.output(p.softmax(x, "ij", element, axis)), lambda x: x.softmax(axis)


def layer_norm(element, rows, width):
    p = Writer()
    x, gain, bias = [
        p.input(*shape, element=element) for shape in ((rows, width), [width], [width])
    ]
    mean = p.sum("ij->i", x, body=lambda a: a * (1 / width), element="f32")
    gap = p.map("ij,i->ij", x, mean, body=np.subtract, element="f32")
    squares = p.sum("ij->i", gap, body=lambda a: a * a)
    scale = p.map("i->i", squares, body=lambda a: 1 / np.sqrt(a / width + 1e-5))
    parts = gap, scale, gain, bias
    y = p.map("ij,i,j,j->ij", *parts, body=lambda a, b, c, d: a * b * c + d, element=element)
    return p.output(y), lambda x, *rest: functional.layer_norm(x, (width,), *rest)


def elementwise(formula, element, body, peer, dynamic=False, **sizes):
    p, sides = Writer(dynamic), formula.split("->")[0].split(",")
    inputs = [p.input(*map(sizes.get, side), element=element) for side in sides]
    return p.output(p.map(formula, *inputs, body=body)), peer


def turned(formula, element, **sizes):
    return elementwise(
        formula, element, lambda a: a, lambda x: torch.einsum(formula, x).contiguous(), **sizes
    )


CASES = {
    "matmul f16 4096": matmul("f16", 4096, 4096, 4096),
    "matmul f16 4096, dynamic": matmul("f16", 4096, 4096, 4096, dynamic=True),
    "matmul f16 4095": matmul("f16", 4095, 4095, 4095),
    "matmul f16 3000x5000x1000": matmul("f16", 3000, 5000, 1000),
    "matmul bf16 2048, B transposed": matmul("bf16", 2048, 2048, 2048, "mk,nk->mn"),
    "matmul f16 1024, A transposed": matmul("f16", 1024, 1024, 1024, "km,kn->mn"),
    "matmul f16 256": matmul("f16", 256, 256, 256),
    "matmul f16 8x11008x4096": matmul("f16", 8, 11008, 4096, "mk,nk->mn"),
    "matmul f16 16384x64x1024": matmul("f16", 16384, 64, 1024),
    "matmul f16 256x256x32768": matmul("f16", 256, 256, 32768),
    "matmul f16 64 of 512x512x64": einsum("bmk,bnk->bmn", "f16", b=64, m=512, n=512, k=64),
    "matmul f32 4096": matmul("f32", 4096, 4096, 4096),
    "matmul f32 2047": matmul("f32", 2047, 2047, 2047),
    "matmul f32 2048, dynamic": matmul("f32", 2048, 2048, 2048, dynamic=True),
    "matmul f32 1000, B transposed": matmul("f32", 1000, 1000, 1000, "mk,nk->mn"),
    "matmul f32 64x96x100000": matmul("f32", 64, 96, 100_000),
    "matmul f64 1024": matmul("f64", 1024, 1024, 1024),
    "matvec f16 11008x4096": einsum("mk,k->m", "f16", m=11008, k=4096),
    "vecmat f32 4096x8192": einsum("k,kn->n", "f32", n=8192, k=4096),
    "dense layer f16": dense_layer(8192, 3072, 768),
    "conv f16 nhwc 3x3": convolution("nhwc", "f16", 64, 30, 128, 128, 3),
    "conv f16 nhwc 7x7 stride 2": convolution("nhwc", "f16", 32, 229, 3, 64, 7, 2),
    "conv f32 nchw 3x3": convolution("nchw", "f32", 16, 58, 64, 64, 3),
    "conv f16 depthwise": depthwise(64, 58, 96),
    "max pool f32 nchw": max_pool(32, 64, 113),
    "attention f16 d64": attention("f16", 48, 1024, 64),
    "attention bf16 d128": attention("bf16", 16, 4096, 128),
    "attention f16 d80, odd length": attention("f16", 32, 1500, 80),
    "softmax f32 4096x1000": softmax("f32", 4096, 1000),
    "softmax f16 256x50257": softmax("f16", 256, 50257),
    "softmax f32 4096x4096, dynamic": softmax("f32", 4096, 4096, dynamic=True),
    "softmax f32 4096x4096, columns": softmax("f32", 4096, 4096, axis=0),
    "layer norm f16 16384x768": layer_norm("f16", 16384, 768),
    "layer norm f32 2048x5120": layer_norm("f32", 2048, 5120),
    "sum f32 10^7": einsum("i->", "f32", i=10**7),
    "row sums f32 100000x63": einsum("ij->i", "f32", i=100_000, j=63),
    "column sums f32 8192x4096": einsum("ij->j", "f32", i=8192, j=4096),
    "transpose f32 8192": turned("ij->ji", "f32", i=8192, j=8192),
    "nchw to nhwc f16": turned("nchw->nhwc", "f16", n=64, c=64, h=56, w=56),
    "add f16 4095x4097": elementwise("ij,ij->ij", "f16", np.add, torch.add, i=4095, j=4097),
    "bias f32 4096x4096, dynamic": elementwise(
        "ij,j->ij", "f32", np.add, torch.add, True, i=4096, j=4096
    ),
    "tanh f32 2^24": elementwise("i->i", "f32", np.tanh, torch.tanh, i=2**24),
}


def microseconds(call):
    call()
    with profile(activities=[ProfilerActivity.CUDA]) as seen:
        for _ in range(10):
            call()
        torch.cuda.synchronize()
    return sum([e.device_time for e in seen.events() if e.device_type.name == "CUDA"]) / 10


def tensors_for(writer):
    inputs = [torch.randn(each.shape, device="cuda") * each.scale for each in writer.inputs]
    (output,) = writer.outputs
    inputs.append(torch.full(output.shape, torch.nan, device="cuda"))
    pairs = zip(inputs, [*writer.inputs, output], strict=True)
    return [tensor.to(DTYPES[each.element]) for tensor, each in pairs]


def error_of(peer, *tensors):
    exact = peer(*[each.double() for each in tensors[:-1]])
    return float((tensors[-1] - exact).norm() / exact.norm())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=[""])
    parser.add_argument("--tune", action="store_true")
    arguments, shares = parser.parse_args(), {}
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
    print(f"| {torch.cuda.get_device_name()} | pymlir, µs | PyTorch, µs | Share |")
    print("|---|---|---|---|")
    for name, (writer, peer) in CASES.items():
        if any(part in name for part in arguments.names):
            ours = pymlir.compile(str(writer), "cuda", fp_contract=True, tune=arguments.tune).f
            tensors = tensors_for(writer)
            own = microseconds(partial(ours, *tensors))
            assert error_of(peer, *tensors) < TOLERANCES[writer.outputs[0].element], name
            shares[name] = (theirs := microseconds(partial(peer, *tensors[:-1]))) / own
            print(f"| {name} | {own:.1f} | {theirs:.1f} | {shares[name]:.0%} |", flush=True)
    mean, worst = statistics.geometric_mean(shares.values()), min(shares, key=shares.get)
    print(f"{mean:.0%} in the geometric mean; the least is {shares[worst]:.0%}, for {worst}")


if __name__ == "__main__":
    main()
