"""What a call costs beside its work: a small add, against NumPy's, and on a GPU against PyTorch's.

usage: calls.py [cpu|cuda|hip]
"""

import sys
from collections.abc import Callable
from timeit import repeat

import numpy as np

import pymlir
from pymlir.opencl import Program

ADD = """func.func @add(%a: {0}, %b: {0}, %c: {0}) {{
  linalg.add ins(%a, %b : {0}, {0}) outs(%c : {0})
  return
}}
func.func @sum(%a: {1}, %b: {1}) -> {1} {{
  %c = arith.addf %a, %b : {1}
  return %c : {1}
}}"""
IN_OPENCL = """kernel void add(global float *a, global float *b, global float *c) {
  int i = get_global_id(0);
  c[i] = a[i] + b[i];
}"""


def report(calls: dict[str, Callable[[], object]]) -> None:
    """The first is the peer. Each figure is the best of many rounds, which take turns."""
    best = dict.fromkeys(calls, float("inf"))
    for _ in range(20):
        for name, call in calls.items():
            best[name] = min(best[name], *repeat(call, number=200, repeat=2))
    for name, seconds in best.items():
        print(
            f"{name:32} {seconds / 200 * 1e6:6.2f} us {seconds / next(iter(best.values())):5.1f}x"
        )


def main(target: str = "cpu") -> None:
    size = 16 if target == "cpu" else 1024
    text = ADD.format(f"memref<{size}xf32>", f"tensor<{size}xf32>")
    program, kernel = pymlir.compile(text, target), Program(IN_OPENCL, target).build().add
    if target == "cpu":
        a, b, c = [np.ones(size, np.float32) for _ in range(3)]
        calls = {"numpy.add": lambda: np.add(a, b, c)}
    else:
        import torch

        a, b, c = [torch.ones(size, device="cuda") for _ in range(3)]
        calls = {"torch.add": lambda: torch.add(a, b)}
    own = [pymlir.to_device(each, target) for each in (a, b, c)]
    calls |= {
        "memrefs": lambda: program.add(a, b, c),
        "memrefs, on pymlir.Array": lambda: program.add(*own),
        "tensors, with a new result": lambda: program.sum(a, b),
        "OpenCL": lambda: kernel(size, None, a, b, c),
    }
    report(calls)
    if target != "cpu":
        print("With a wait after each call:")
        report({name: lambda f=f: (f(), torch.cuda.synchronize()) for name, f in calls.items()})


if __name__ == "__main__":
    main(*sys.argv[1:])
