"""JAX programs to time. Each entry gives a function and its arguments.

`OPS` are neither products nor elementwise. `models` are blocks of networks and simulations.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

RNG = np.random.default_rng(0)


def normal(*shape):
    return RNG.standard_normal(shape, np.float32)


def below(bound, *shape):
    return RNG.integers(0, bound, shape, np.int32)


def max_pool(x):
    return lax.reduce_window(x, -np.inf, lax.max, (1, 3, 3, 1), (1, 2, 2, 1), "SAME").sum()


OPS = {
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


def rms_norm(x, gain):
    wide = x.astype(jnp.float32)
    return (wide * lax.rsqrt((wide * wide).mean(-1, keepdims=True) + 1e-6)).astype(x.dtype) * gain


def rotary(x):
    tokens, _, width = x.shape
    angle = jnp.arange(tokens)[:, None, None] * 1e4 ** (-jnp.arange(0, width, 2) / width)
    (a, b), cos, sin = jnp.split(x, 2, -1), jnp.cos(angle), jnp.sin(angle)
    return jnp.concatenate([a * cos - b * sin, a * sin + b * cos], -1).astype(x.dtype)


def llama_block(x, gain, query, key, value, out, gate, up, down):
    q, k, v = [(rms_norm(x, gain) @ w).reshape(len(x), -1, 64) for w in (query, key, value)]
    mixed = jax.nn.dot_product_attention(rotary(q), rotary(k), v, is_causal=True)
    x = x + mixed.reshape(x.shape) @ out
    return x + (jax.nn.silu(rms_norm(x, gain) @ gate) * (rms_norm(x, gain) @ up)) @ down


def decode_step(query, keys, values, position):
    scores = jnp.einsum("hd,htd->ht", query, keys).astype(jnp.float32) / 8
    scores = jnp.where(jnp.arange(keys.shape[1]) <= position, scores, -jnp.inf)
    return jnp.einsum("ht,htd->hd", jax.nn.softmax(scores).astype(values.dtype), values)


def lstm(xs, weights, bias):
    def step(state, x):
        i, f, o, u = jnp.split(jnp.concatenate([x, state[0]], -1) @ weights + bias, 4, -1)
        cell = jax.nn.sigmoid(f) * state[1] + jax.nn.sigmoid(i) * jnp.tanh(u)
        hidden = jax.nn.sigmoid(o) * jnp.tanh(cell)
        return (hidden, cell), hidden

    return lax.scan(step, (jnp.zeros_like(xs[0]),) * 2, xs)[1]


def convolve(x, kernel, stride=1, groups=1):
    layout = "NHWC", "HWIO", "NHWC"
    return lax.conv_general_dilated(
        x, kernel, (stride,) * 2, "SAME", dimension_numbers=layout, feature_group_count=groups
    )


def inverted_residual(x, widen, depthwise, narrow):
    wide = jax.nn.relu6(convolve(x, widen))
    return x + convolve(jax.nn.hard_swish(convolve(wide, depthwise, groups=wide.shape[-1])), narrow)


def conv_net_loss(weights, images, labels):
    x = convolve(images, weights[0])
    x = jax.nn.silu((x - x.mean((0, 1, 2))) * lax.rsqrt(x.var((0, 1, 2)) + 1e-5))
    logits = jax.nn.silu(convolve(x, weights[1], 2)).mean((1, 2)) @ weights[2]
    return -(jax.nn.log_softmax(logits) * jax.nn.one_hot(labels, 10)).mean()


def message_passing(nodes, senders, receivers, weights):
    return jax.nn.relu(jax.ops.segment_sum(nodes[senders], receivers, len(nodes)) @ weights)


def gravity(places, masses):
    apart = places[None] - places[:, None]
    return (apart * (masses * lax.rsqrt((apart**2).sum(-1) + 0.01) ** 3)[..., None]).sum(1)


def diffusion(grid):
    def step(_, u):
        return u.at[1:-1, 1:-1].set((u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2]) / 4)

    return lax.fori_loop(0, 20, step, grid)


def models(on_gpu):
    """On a GPU they are larger, and the networks that only infer are in f16."""
    n, d, narrow = (8, 1024, np.float16) if on_gpu else (1, 256, np.float32)

    def values(*shape):
        return normal(*shape).astype(narrow)

    def weights(*shape, type=narrow):
        return (normal(*shape) / np.sqrt(np.prod(shape[:-1]))).astype(type)

    sides = [(d, d)] * 4 + [(d, 11 * d // 4)] * 2 + [(11 * d // 4, d)]
    layers = (3, 3, 3, 32), (3, 3, 32, 64), (64, 10)
    return {
        "llama block": lambda: (
            llama_block,
            values(128 * n, d),
            values(d),
            *[weights(*each) for each in sides],
        ),
        "decode step": lambda: (
            decode_step,
            values(12 * n, 64),
            *values(2, 12 * n, 1024, 64),
            np.int32(700),
        ),
        "lstm": lambda: (lstm, values(50, 16 * n, d // 2), weights(d, 2 * d), values(2 * d)),
        "inverted residual": lambda: (
            inverted_residual,
            values(2 * n * n, 56, 56, 24),
            weights(1, 1, 24, 96),
            weights(3, 3, 1, 96),
            weights(1, 1, 96, 24),
        ),
        "conv net gradient": lambda: (
            jax.grad(conv_net_loss),
            [weights(*each, type=np.float32) for each in layers],
            normal(16 * n, 32, 32, 3),
            below(10, 16 * n),
        ),
        "message passing": lambda: (
            message_passing,
            normal(2000 * n, 64),
            *below(2000 * n, 2, 20000 * n),
            normal(64, 64),
        ),
        "gravity": lambda: (gravity, normal(1024 * n, 3), abs(normal(1024 * n))),
        "diffusion": lambda: (diffusion, normal(512 * n, 512 * n)),
    }
