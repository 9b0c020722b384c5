"""Slices, gathers and scatters."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from tests.conversion.jax_programs.common import add, f, gradient, i

add(
    "rearranging",
    lambda x: (
        x.T,
        x[::-1, 1:, ::2],
        x.reshape(6, 20),
        x.transpose(1, 0, 2).reshape(4, 30) + 1,
        jnp.roll(x, 2, 1),
        jnp.tile(x, (2, 1, 2)),
        jnp.repeat(x, 2, 1),
        jnp.stack([x, -x], 2),
    ),
    f(6, 4, 5),
)
add(
    "padding",
    lambda x: (
        jnp.pad(x, 2, "reflect"),
        jnp.pad(x, ((1, 0), (0, 2)), constant_values=3),
        lax.pad(x, np.float32(7), ((-1, 2, 1), (3, -4, 2))),
    ),
    f(4, 5),
)
add(
    "no elements",
    lambda x, y: (
        x.sum(0),
        x.T @ x,
        jnp.concatenate([x, y]),
        jnp.pad(x, 1),
        x + 1,
        jnp.cumsum(x, 1),
        jnp.sort(x, 0),
        y[:0],
    ),
    f(0, 3),
    f(2, 3),
)
add(
    "scalars",
    lambda x, n: (x * n, x[None] + jnp.arange(3), jnp.where(n > 0, x, -x), n + 1, x),
    np.float32(2),
    np.int32(3),
)
add(
    "slices out of range",
    lambda x, at: [
        (
            lax.dynamic_slice(x, (a, a), (2, 3), allow_negative_indices=False),
            lax.dynamic_update_slice(x, -x[:2, :2], (a, a), allow_negative_indices=False),
        )
        for a in at
    ],
    f(4, 5),
    np.array([-9, 1, 99], "i4"),
)
add(
    "gathers",
    lambda x, at: (
        x[at],
        x[:, at],
        x[at, at],
        x.at[at].get(mode="fill"),
        x.at[at.astype("u1")].get(mode="clip"),
        jnp.take_along_axis(x, at[:5] % 6, 1),
        jax.vmap(lambda r, a: lax.dynamic_slice(r, (a,), (2,)))(x, at[:5, 0]),
    ),
    f(5, 6),
    i(-9, 9, 7, 2),
)
add(
    "scatters",
    lambda x, at, u: (
        x.at[at].add(u),
        x.at[at].max(u),
        x.at[at].mul(u),
        x.at[at, at].min(u[:, 0]),
        x.at[:, at].add(1),
        x.at[at[0]].set(0),
        x.at[1:4:2, 2:].set(5),
        jax.vmap(lambda r, a: r.at[a].set(9))(x, at[:5]),
    ),
    f(5, 6),
    i(-9, 9, 30),
    f(30, 6),
)
add(
    "segments",
    lambda x, at: (
        jax.ops.segment_sum(x, at, 300),
        jnp.bincount(at, length=7),
        jnp.histogram(x, 5)[0],
        jax.nn.one_hot(at[:4], 3),
    ),
    f(1000),
    i(0, 310, 1000),
)
add(
    "sums scattered in a loop",
    lambda x, at, u: jax.lax.scan(lambda c, a: (c.at[a].add(u + c[a]), c.sum()), x, at),
    f(5, 6),
    i(-7, 7, 3, 20),
    f(20, 6) / 8,
)
add(
    "windows set",
    lambda x, at: (x.at[1:-1, ::2].multiply(3), jax.vmap(lambda r, a: r.at[a].add(1))(x, at)),
    f(5, 6),
    np.array([0, 5, 6, -7, 2], "i4"),
)
add(
    "disjoint updates",
    lambda x, at: (
        x.at[1:-1, 1:-1].add(x[2:, 1:-1] - x[:-2, 1:-1]),
        (-x).at[::-2, 1::3].multiply(x[:3, :2]),
        x.at[:, ::2].set(x[:, 3:]),
        x.at[:, at[1]].set(x[:, 0]),
        x.at[at[2]].set(7),
        x.at[jnp.arange(3) * 3 - 1].add(x[:3], wrap_negative_indices=False),
        jnp.zeros_like(x).at[jnp.arange(5), at].add(x[:, 1]),
        jnp.ones_like(x).at[jnp.arange(5), jnp.arange(5)].max(x[:, 1]),
        jax.grad(lambda x: (jnp.take_along_axis(x, at[:, None] % 6, 1) ** 2).sum())(x),
    ),
    f(5, 6),
    np.array([0, 5, 6, -7, 2], "i4"),
)
add("many updates", lambda x, at, u: x.at[at].set(u), f(20, 2), i(-23, 23, 33, 35), f(33, 35, 2))
add("gradient of a gather", gradient(lambda x: x[np.array([[1, 4], [1, 0]])] ** 2), f(5, 3))
