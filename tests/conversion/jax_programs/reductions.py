"""Reductions, running totals, windows and sorts."""

import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.scipy import special

from tests.conversion.jax_programs.common import EDGES, add, f, gradient, i

add(
    "reductions",
    lambda x: (
        x.sum(),
        x.max((0, 2)),
        x.prod(1),
        x.argmax(1),
        x.argmin(),
        x.var(2),
        special.logsumexp(x, 0),
        jnp.linalg.norm(x),
    ),
    f(3, 7, 5),
)
add(
    "reduction by a region",
    lambda x, n: lax.reduce(
        (x, n), (np.float32(0), np.int32(1)), lambda a, b: (a[0] + b[0], a[1] * b[1]), (0,)
    ),
    f(4, 3),
    i(1, 4, 4, 3),
)
add(
    "running totals",
    lambda x: (
        jnp.cumsum(x, 1),
        lax.cummax(x, 0),
        lax.cumsum(x, 1, reverse=True),
        jnp.cumprod(x[:, :9], 1),
        lax.cumlogsumexp(x, 1),
        lax.associative_scan(jnp.add, x, axis=1),
    ),
    f(3, 37),
)
add(
    "windows",
    lambda x: (
        lax.reduce_window(x, -np.inf, lax.max, (3, 2), (2, 1), "SAME"),
        lax.reduce_window(x, 0.0, lax.add, (2, 3), (1, 2), ((1, 0), (2, 2)), (2, 1), (1, 2)),
        lax.reduce_window(x, 0.0, lax.add, (6, 1), (3, 2), "VALID"),
    ),
    f(7, 9),
)
add(
    "gradient of pooling",
    gradient(
        lambda x: (
            lax.reduce_window(x, -np.inf, lax.max, (1, 3, 3), (1, 2, 2), "SAME")
            + lax.reduce_window(x, 0.0, lax.add, (1, 2, 2), (1, 2, 2), "SAME")
        )
    ),
    f(2, 7, 8),
)
add(
    "sorting",
    lambda x, n: (
        jnp.sort(x),
        jnp.argsort(n, 0),
        jnp.argsort(n, descending=True),
        lax.sort((n, x), num_keys=2),
        lax.top_k(n, 5),
        jnp.median(x, 1),
        jnp.searchsorted(jnp.sort(x[0]), x[1]),
    ),
    f(6, 45),
    i(0, 5, 6, 45),
)
add(
    "sorting edges",
    lambda x: (jnp.sort(x), jnp.sort(x[:1]), lax.top_k(x[:-1], 3), jnp.unique(x[:6], size=8)),
    EDGES,
)
add(
    "top k",
    lambda x: (
        lax.top_k(x, 130),
        lax.top_k(x.astype("f8"), 2),
        lax.top_k((x * 1e9).astype("u4"), 9),
        lax.top_k(x.astype("f2"), 4),
    ),
    f(2, 140),
)
add(
    "rows longer than a work-group takes",
    lambda n: (
        lax.sort((n, jnp.arange(n.size, dtype="f8")), num_keys=1),
        lax.cumsum(n, reverse=True),
        lax.top_k(n, 7),
    ),
    i(0, 900, 4101),
)
add(
    "columns in work-groups",
    lambda x: (jnp.argsort(x, 0), x.cumsum(0), lax.top_k(x, 2)),
    f(45, 12).round(1),
)
add("approximate top k", lambda x: lax.approx_max_k(x, 3), f(4, 20))
