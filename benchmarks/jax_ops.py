"""The ops of JAX programs that are neither products nor elementwise, checked and timed beside XLA.

usage: jax_ops.py [NAME...] [--target cpu|cuda|hip]
"""

import argparse
import os
import statistics
import time

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

import pymlir

RNG = np.random.default_rng(0)


def normal(*shape):
    return RNG.standard_normal(shape, np.float32)


def below(bound, *shape):
    return RNG.integers(0, bound, shape, np.int32)


def max_pool(x):
    return lax.reduce_window(x, -np.inf, lax.max, (1, 3, 3, 1), (1, 2, 2, 1), "SAME").sum()


CASES = {
    "sort": lambda: (jnp.sort, normal(1 << 17)),
    "argsort rows": lambda: (jnp.argsort, normal(256, 512)),
    "top k": lambda: (lambda x: lax.top_k(x, 40), normal(8, 32000)),
    "top 2": lambda: (lambda x: lax.top_k(x, 2), normal(4096, 64)),
    "argmax": lambda: (lambda x: x.argmax(1), normal(64, 32000)),
    "cumsum": lambda: (jnp.cumsum, below(9, 1 << 20)),
    "cumsum rows": lambda: (lambda x: x.cumsum(1), normal(1024, 1024)),
    "scatter rows": lambda: (
        lambda x, at: jnp.zeros((8000, 256)).at[at].add(x),
        normal(4096, 256),
        below(8000, 4096),
    ),
    "histogram": lambda: (lambda at: jnp.bincount(at, length=1000), below(1000, 1 << 17)),
    "pooling gradient": lambda: (jax.grad(max_pool), normal(4, 56, 56, 64)),
    "fft": lambda: (jnp.fft.rfft, normal(256, 1024)),
    "random normal": lambda: (
        lambda n: jax.random.normal(jax.random.key(n), (1 << 20,)),
        np.int32(1),
    ),
    "cholesky": lambda: (
        lambda x: jnp.linalg.cholesky(x @ x.T + 256 * jnp.eye(256)),
        normal(256, 256),
    ),
}


def seconds(function, arguments):
    def once():
        start = time.perf_counter()
        jax.block_until_ready(function(*arguments))
        return time.perf_counter() - start

    return min(once() for _ in range(7))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(CASES))
    parser.add_argument("--target", default="cpu")
    given = parser.parse_args()
    jax.config.update("jax_default_matmul_precision", "highest")
    device, shares = jax.devices("cpu" if given.target == "cpu" else "gpu")[0], []
    for name in given.names:
        function, *arrays = CASES[name]()
        arrays = jax.device_put(arrays, device)
        both = jax.jit(function), pymlir.jax.jit(function, target=given.target)
        for wanted, found in zip(*[jax.tree.leaves(each(*arrays)) for each in both], strict=True):
            np.testing.assert_allclose(found, wanted, rtol=1e-3, atol=1e-3)
        theirs, ours = [seconds(each, arrays) for each in both]
        shares.append(theirs / ours)
        print(
            f"{name:18} XLA {theirs * 1e3:8.3f} ms  pymlir {ours * 1e3:8.3f} ms  {shares[-1]:5.0%}"
        )
    print(f"{statistics.geometric_mean(shares):.0%} of XLA's speed; least {min(shares):.0%}")


if __name__ == "__main__":
    main()
