"""JAX programs through `pymlir.jax.jit`, checked against XLA and timed beside it.

usage: jax_suite.py models|ops [NAME...] [--target cpu|cuda|hip]
"""

import argparse
import os
import statistics
import time

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

import jax
import numpy as np
from jax_programs import OPS, models

import pymlir


def seconds(function, arguments):
    """Of one call among ten that are queued back to back."""

    def once():
        start = time.perf_counter()
        for _ in range(10):
            results = function(*arguments)
        jax.block_until_ready(results)
        return (time.perf_counter() - start) / 10

    return min(once() for _ in range(5))


def check(found, wanted):
    for ours, theirs in zip(jax.tree.leaves(found), jax.tree.leaves(wanted), strict=True):
        limit = {"f": 1e-2 if theirs.itemsize == 2 else 1e-4, "c": 1e-4}.get(theirs.dtype.kind, 0)
        ours, theirs = np.asarray(ours, complex), np.asarray(theirs, complex)
        assert np.linalg.norm(ours - theirs) <= limit * np.linalg.norm(theirs)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", choices=["models", "ops"])
    parser.add_argument("names", nargs="*")
    parser.add_argument("--target", default="cpu")
    given = parser.parse_args()
    jax.config.update("jax_default_matmul_precision", "highest")  # No TF32 on either side.
    on_gpu = given.target != "cpu"
    cases = OPS if given.suite == "ops" else models(on_gpu)
    device, shares = jax.devices("gpu" if on_gpu else "cpu")[0], []
    for name in given.names or cases:
        function, *arrays = cases[name]()
        arrays = jax.device_put(arrays, device)
        both = pymlir.jax.jit(function, target=given.target), jax.jit(function)
        check(*[each(*arrays) for each in both])
        ours, theirs = [seconds(each, arrays) * 1e3 for each in both]
        shares.append(theirs / ours)
        print(f"{name:18} XLA {theirs:8.3f} ms  pymlir {ours:8.3f} ms  {shares[-1]:5.0%}")
    print(f"{statistics.geometric_mean(shares):.0%} of XLA's speed; least {min(shares):.0%}")


if __name__ == "__main__":
    main()
