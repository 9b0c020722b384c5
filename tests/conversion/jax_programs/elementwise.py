"""Ops on the elements at one place."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.scipy import special

from tests.conversion.jax_programs.common import EDGES, add, c, each, f, i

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
        np.r_[f(60) * 12, 1, 2, 1e-6, 1e8, -3].astype(t),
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
