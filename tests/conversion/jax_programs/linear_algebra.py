"""Factorizations, solves and Fourier transforms."""

import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.scipy import linalg

from tests.conversion.jax_programs.common import add, c, f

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
