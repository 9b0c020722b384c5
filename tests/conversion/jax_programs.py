"""JAX programs, by name: each is a function and its arguments."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax, random
from jax.scipy import linalg, special

RNG = np.random.default_rng(0)
PROGRAMS = {}


def f(*shape, dtype="f4"):
    return RNG.standard_normal(shape).astype(dtype)


def c(*shape):
    return (f(*shape) + 1j * f(*shape)).astype("c8")


def i(low, high, *shape, dtype="i4"):
    return RNG.integers(low, high, shape, dtype)


def add(name, function, *arguments):
    PROGRAMS[name] = (function, *arguments)


def each(*functions):
    return lambda *arguments: [function(*arguments) for function in functions]


def gradient(function):
    """With weights that tell the result's elements apart."""

    def loss(arguments):
        found = function(*arguments)
        return (
            found * jnp.cos(jnp.arange(found.size, dtype=found.dtype)).reshape(found.shape)
        ).sum()

    return lambda *arguments: jax.value_and_grad(loss)(arguments)


EDGES = np.array(
    [0, -0.0, 1, -1, 0.5, -2.5, 3.5, 1e-20, 3e9, -3e9, 1e30, np.inf, -np.inf, np.nan], "f4"
)
WHOLE = np.array([0, 1, -1, 2, -7, 31, 32, 33, 2**31 - 1, -(2**31)], "i4")


def pairs(values):
    return values[:, None], values[None, :]


add(
    "rounding",
    each(jnp.floor, jnp.ceil, jnp.round, lax.round, jnp.sign, jnp.isfinite, jnp.isinf, jnp.signbit),
    EDGES,
)
add(
    "saturation",
    lambda x: [x.astype(t) for t in ("i1", "u1", "i4", "u4", "i8", "u8", bool, "f2", jnp.bfloat16)],
    EDGES,
)
add(
    "float pairs",
    each(jnp.maximum, jnp.minimum, jnp.nextafter, jnp.less, jnp.not_equal, jnp.copysign),
    *pairs(EDGES[[0, 1, 2, 5, 10, 11, 13]].clip(-np.inf, np.inf) + np.float32(2)),
)
add(
    "integer pairs",
    lambda a, b: each(
        lax.div,
        lax.rem,
        lax.shift_left,
        lax.shift_right_logical,
        lax.shift_right_arithmetic,
        jnp.floor_divide,
        jnp.mod,
        lax.max,
    )(*jnp.broadcast_arrays(a, b)),
    *pairs(WHOLE),
)
add(
    "unsigned pairs",
    lambda a, b: each(lax.div, lax.rem, lax.shift_right_logical, lax.lt, lax.min, lax.mul)(
        *jnp.broadcast_arrays(a, b)
    ),
    *pairs(WHOLE.astype("u4")),
)
add(
    "integer powers",
    lambda a, b: (a**b, lax.clz(a), lax.population_count(a), jnp.abs(a), jnp.sign(a), ~a),
    i(-3, 4, 30),
    i(0, 9, 30),
)
add(
    "booleans",
    lambda a, b: (a + b, a * b, a ^ b, a > b, jnp.maximum(a, b), a.sum(), a.any(0), a @ b.T),
    f(5, 6) > 0,
    f(5, 6) > 1,
)
add(
    "bit casts",
    lambda x: [lax.bitcast_convert_type(x, t) for t in ("u1", "i2", "u4", "u8")],
    f(3, 2),
)
add(
    "reduced precision",
    lambda x: [lax.reduce_precision(x, *bits) for bits in ((5, 10), (8, 7), (3, 2), (8, 0))],
    np.r_[EDGES, f(40) * 50],
)
add(
    "eight-bit floats",
    lambda x: [
        (x.astype(t) * x.astype(t)).astype("f4") for t in (jnp.float8_e4m3fn, jnp.float8_e5m2)
    ],
    f(40),
)
add(
    "four-bit integers",
    lambda x: (x.astype(jnp.int4).astype("i4"), x.astype(jnp.uint4).astype("f4")),
    i(0, 8, 40),
)
add(
    "arrays of fewer than eight bits",
    lambda a, x: (a.T, a[::-1].astype("f4"), a.astype(jnp.uint4), x.T, a.astype(x.dtype)),
    i(-6, 7, 9, 40).astype(jnp.int4),
    f(9, 40).astype(jnp.float4_e2m1fn),
)
add("scales", lambda x: x.astype(jnp.float8_e8m0fnu).view("u1"), np.r_[EDGES, f(30) * 9])
add(
    "branches in a reduction",
    lambda x: lax.reduce(x, np.float32(0), lambda a, b: lax.cond(a > b, lambda: a, lambda: b), [1]),
    f(4, 9),
)
add(
    "activations",
    each(
        jax.nn.gelu,
        jax.nn.silu,
        jax.nn.softplus,
        jax.nn.elu,
        jax.nn.log_sigmoid,
        lambda x: jax.nn.gelu(x, False),
        jnp.sinh,
        jnp.arcsinh,
        jnp.cbrt,
        jnp.exp2,
    ),
    f(70) * 4,
)
for t in ("f4", "f8"):
    add(
        f"gamma {t}",
        each(special.gammaln, special.digamma),
        np.r_[f(60) * 12, 1, 2, 1e-6, 1e8, 0, -3].astype(t),
    )
    add(
        f"error functions {t}",
        each(special.erf, special.erfc, special.erfinv),
        np.r_[np.tanh(f(60) * 2), 0, 1, -1, 2, 0.9999].astype(t),
    )
    add(f"bessel {t}", each(special.i1e, special.i0e), f(60, dtype=t) * 20)
add("inverse error function near 1", special.erfinv, 1 - 2.0 ** -np.arange(1.0, 27))
add(
    "zeta",
    lambda x, q, n: (lax.zeta(x, q), special.polygamma(n, q)),
    1.1 + abs(f(30)) * 3,
    0.2 + abs(f(30)) * 4,
    i(0, 4, 30),
)
add("incomplete gamma", special.gammainc, abs(f(20)) * 3 + 0.1, abs(f(20)) * 3)
add(
    "complex functions",
    each(
        jnp.exp,
        jnp.log,
        jnp.sqrt,
        jnp.tanh,
        jnp.sin,
        jnp.arcsin,
        jnp.arccos,
        jnp.arctan,
        jnp.arcsinh,
        jnp.arccosh,
        jnp.arctanh,
        jnp.cosh,
        jnp.sign,
        jnp.angle,
        jnp.conj,
        lambda z: z**z,
        jnp.prod,
    ),
    c(20),
)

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
    "windows set",
    lambda x, at: (x.at[1:-1, ::2].multiply(3), jax.vmap(lambda r, a: r.at[a].add(1))(x, at)),
    f(5, 6),
    np.array([0, 5, 6, -7, 2], "i4"),
)
add("many updates", lambda x, at, u: x.at[at].set(u), f(20, 2), i(-23, 23, 33, 35), f(33, 35, 2))
add("gradient of a gather", gradient(lambda x: x[np.array([[1, 4], [1, 0]])] ** 2), f(5, 3))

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
add("approximate top k", lambda x: lax.approx_max_k(x, 3), f(4, 20))

add(
    "products",
    lambda a, b: (
        a @ b,
        jnp.einsum("bij,bjk->kbi", a, b),
        jnp.einsum("bij,bjk->jik", a, b),
        jnp.einsum("bij,cjk->bick", a, b),
        a[0, 0] @ b[0],
        jnp.outer(a[0, 0], b[0, 0]),
        jnp.vdot(a, a),
        jnp.trace(a[0]),
    ),
    f(3, 4, 5),
    f(3, 5, 6),
)
add(
    "integer products",
    lambda a, b: (
        lax.dot(a, a.T, preferred_element_type="i4"),
        lax.dot(b, b.T, preferred_element_type="u4"),
        a @ a.T,
    ),
    i(-128, 128, 5, 40, dtype="i1"),
    i(0, 256, 5, 40, dtype="u1"),
)
add("complex products", lambda a: a @ a.conj().T, c(4, 5))
add(
    "half products",
    lambda a, b: (a @ b, (a @ b).T * 2),
    f(20, 300, dtype="f2"),
    f(300, 24, dtype="f2"),
)
add("ragged products", lax.ragged_dot, f(6, 4), f(3, 4, 2), np.array([1, 3, 2], "i4"))
for name, image, kernel, options in [
    ("strided", (2, 3, 9, 8), (4, 3, 3, 2), {"window_strides": (2, 3), "padding": "SAME"}),
    (
        "dilated",
        (1, 2, 6, 7),
        (3, 2, 2, 3),
        {"padding": ((1, -1), (2, 0)), "lhs_dilation": (2, 1), "rhs_dilation": (1, 2)},
    ),
    ("grouped", (2, 6, 5, 5), (4, 3, 3, 3), {"feature_group_count": 2}),
    ("depthwise", (1, 4, 6, 6), (4, 1, 3, 3), {"feature_group_count": 4, "padding": "SAME"}),
    ("pointwise", (2, 3, 5, 5), (4, 3, 1, 1), {"window_strides": (2, 2)}),
    ("one position", (2, 3, 4, 4), (4, 3, 3, 3), {"window_strides": (2, 2)}),
]:
    options = {"window_strides": (1, 1), "padding": "VALID", **options}
    add(
        f"{name} convolution",
        gradient(lambda x, w, options=options: lax.conv_general_dilated(x, w, **options)),
        f(*image),
        f(*kernel),
    )
add(
    "other convolutions",
    lambda x, w: (
        jnp.convolve(x[0, :, 0], w[:, 0, 0]),
        lax.conv_transpose(x, w, (2,), "SAME"),
        jax.image.resize(x, (2, 11, 3), "linear"),
    ),
    f(2, 7, 3),
    f(3, 3, 4),
)
add(
    "attention",
    gradient(lambda q, k, v: jax.nn.dot_product_attention(q, k, v, is_causal=True)),
    f(2, 5, 4, 8),
    f(2, 5, 2, 8),
    f(2, 5, 2, 8),
)
add(
    "group norm",
    gradient(lambda x: jax.nn.standardize(jnp.tanh(x).reshape(2, 3, -1)).reshape(x.shape) * x),
    f(2, 6, 4),
)
add(
    "adam",
    lambda p, g, m, v: (
        m := 0.9 * m + 0.1 * g,
        v := 0.99 * v * v + 0.01 * g * g,
        p - m / (jnp.sqrt(v) + 1e-3),
    ),
    *f(4, 5, 9),
)

add(
    "cholesky",
    lambda a: (
        jnp.linalg.cholesky(m := a @ a.mT.conj() + 3 * jnp.eye(5, dtype="f4")),
        linalg.cholesky(m[0]),
    ),
    c(2, 5, 5),
)
add(
    "triangular solves",
    lambda a, b: [
        lax.linalg.triangular_solve(
            a + 4 * jnp.eye(4, dtype="f4"),
            b,
            left_side=bool(n & 1),
            lower=bool(n & 2),
            transpose_a=bool(n & 4),
            conjugate_a=n > 5,
            unit_diagonal=n == 3,
        )
        for n in range(8)
    ],
    c(2, 4, 4),
    c(2, 4, 4),
)
add(
    "linear systems",
    lambda a, b: (jnp.linalg.solve(a, b), jnp.linalg.det(a), jnp.linalg.inv(a)),
    f(5, 5) + 3 * np.eye(5, dtype="f4"),
    f(5, 2),
)
add(
    "qr",
    lambda a, z: (jnp.linalg.qr(a), jnp.linalg.qr(z, "complete"), jnp.linalg.qr(jnp.triu(a[0].T))),
    f(2, 5, 3),
    c(4, 3),
)


def eigh(a, **options):
    """Signs and phases are arbitrary, so these are the values, the matrix and an identity."""
    v, w = lax.linalg.eigh(a, **options)
    return w, v * w[..., None, :] @ v.mT.conj(), v.mT.conj() @ v


def svd(a, **options):
    u, s, v = lax.linalg.svd(a, **options)
    whole = u[..., : s.shape[-1]] * s[..., None, :] @ v[..., : s.shape[-1], :]
    return s, whole, u.mT.conj() @ u, v @ v.mT.conj()


add("eigenvalues", eigh, f(2, 7, 7))
add("complex eigenvalues", lambda a: eigh(a, lower=False, symmetrize_input=False), c(6, 6))
add("singular values", svd, f(5, 3, dtype="f8"))
add(
    "transforms",
    lambda z: (
        jnp.fft.fft(z),
        jnp.fft.ifft(z, axis=0),
        jnp.fft.fftn(z),
        jnp.fft.fft(z, 67),
        jnp.fft.fft(z, 1),
    ),
    c(6, 2, 40),
)
add(
    "real transforms",
    lambda x: (
        jnp.fft.rfft(x),
        jnp.fft.rfft2(x),
        jnp.fft.irfft2(jnp.fft.rfft2(x) * 2, x.shape),
        jnp.fft.irfft(jnp.fft.rfft(x[:, :8])),
    ),
    f(4, 15),
)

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
