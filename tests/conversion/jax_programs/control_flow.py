"""Loops, branches and random numbers."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax, random

from tests.conversion.jax_programs.common import add, f, gradient

add(
    "scan",
    gradient(
        lambda xs, w: lax.scan(lambda h, x: (jnp.tanh(h @ w + x), h), xs[0], xs, reverse=True)[1]
    ),
    f(5, 2, 3),
    f(3, 3),
)
add(
    "loops",
    lambda x, n: (
        lax.fori_loop(0, n, lambda k, x: x.at[k].add(x[k - 1]), x),
        lax.fori_loop(n, 2, lambda k, x: -x, x),
        lax.while_loop(lambda s: s[0].sum() < 99, lambda s: (s[1] + 1, s[0] * 2), (abs(x), x * x)),
    ),
    f(6),
    np.int32(5),
)
add(
    "branches",
    lambda x, at: [
        (
            lax.cond(a > 0, jnp.sin, lambda x: x, x),
            lax.switch(a, [jnp.cos, jnp.abs, lambda x: x[::-1]], x),
        )
        for a in at
    ],
    f(4),
    np.array([-1, 1, 7], "i4"),
)
add(
    "checkpoints",
    gradient(jax.checkpoint(lambda x: lax.optimization_barrier(jnp.sin(x)) * x)),
    f(4),
)
add("composites", lax.composite(lambda x: x * 2 + 1, "my.affine"), f(4))

add(
    "random numbers",
    lambda k: (
        random.normal(k := random.key(k), (5, 7), "f4"),
        random.randint(k, (9,), 0, 100),
        random.permutation(k, 20),
        random.bernoulli(random.split(k)[1], 0.3, (8,)),
    ),
    np.int32(3),
)
add("gamma variates", lambda k: random.gamma(random.key(k), 2.0, (4,), "f4"), np.int32(3))
for algorithm in lax.RandomAlgorithm:
    add(
        f"random bits {algorithm.name}",
        lambda k, a=algorithm: [
            lax.rng_bit_generator(k, *each, a)
            for each in (((3, 5), "u4"), ((3, 4), "u4"), ((5,), "u8"), ((), "u4"), ((7,), "u2"))
        ],
        np.array([1, 2, 2**32 - 2, 2**32 - 1], "u4"),
    )
