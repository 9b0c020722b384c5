"""JAX programs, by name: each is a function and its arguments."""

from tests.conversion.jax_programs import (  # noqa: F401  (each adds to PROGRAMS)
    control_flow,
    elementwise,
    indexing,
    linear_algebra,
    products,
    reductions,
)
from tests.conversion.jax_programs.common import PROGRAMS, c, f, i
from tests.conversion.jax_programs.linear_algebra import eigh, svd

__all__ = ["PROGRAMS", "c", "eigh", "f", "i", "svd"]
