"""The table of programs, and makers of their arguments."""

import jax
import jax.numpy as jnp
import numpy as np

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
