"""Products, convolutions and the layers of networks."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from tests.conversion.jax_programs.common import add, c, f, gradient, i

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
