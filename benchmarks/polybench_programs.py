"""The host side of PolybenchGPU's 20 OpenCL programs: their arrays and their launches.

Local sizes are those of the suite's own host code: 32 x 8, or 256 in one dimension.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

Launch = tuple[str, tuple[int, ...], list[Any]]
"""A kernel, the work-items that it needs, and its arguments. A string names an array."""

STEPS = 10
ALPHA, BETA = 1.5, 0.75


class Program(NamedTuple):
    file: str
    size: int
    arrays: dict[str, int]
    """The rank of each array; every side is the size."""
    launches: Callable[[int], Iterator[Launch] | list[Launch]]
    dominant: str = ""
    """An array that is divided by, and so gets a heavy diagonal, or else large elements."""


def _arrays(matrices: str = "", vectors: str = "", cubes: str = "") -> dict[str, int]:
    groups = (vectors, matrices, cubes)
    return {name: rank for rank, names in enumerate(groups, 1) for name in names.split()}


def _adi(n: int) -> Iterator[Launch]:
    arrays = ["A", "B", "X"]
    for kernel in (1, 2, 3):
        yield f"adi_kernel{kernel}", (n,), arrays
    for row in range(1, n):
        yield "adi_kernel4", (n,), [*arrays, row]
    yield "adi_kernel5", (n,), arrays
    for row in range(n - 2):
        yield "adi_kernel6", (n,), [*arrays, row]


def _fdtd(n: int) -> Iterator[Launch]:
    for step in range(STEPS):
        yield "fdtd_kernel1", (n, n), ["fict", "ex", "ey", "hz", step, n, n]
        yield "fdtd_kernel2", (n, n), ["ex", "ey", "hz", n, n]
        yield "fdtd_kernel3", (n, n), ["ex", "ey", "hz", n, n]


def _gram_schmidt(n: int) -> Iterator[Launch]:
    for k in range(n):
        for kernel, items in ((1, 1), (2, n), (3, n - k - 1)):
            if items:
                yield f"gramschmidt_kernel{kernel}", (items,), ["a", "r", "q", k, n, n]


def _lu(n: int) -> Iterator[Launch]:
    for k in range(n - 1):
        yield "lu_kernel1", (n - k - 1,), ["A", k, n]
        yield "lu_kernel2", (n - k - 1, n - k - 1), ["A", k, n]


def _jacobi(rank: int) -> Callable[[int], list[Launch]]:
    names = [f"runJacobi{rank}D_kernel{kernel}" for kernel in (1, 2)] * STEPS
    return lambda n: [(name, (n,) * rank, ["A", "B", n]) for name in names]


# fmt: off
PROGRAMS = {
    "2dconv": Program("2DCONV/2DConvolution.cl", 2048, _arrays("A B"), lambda n: [
        ("Convolution2D_kernel", (n, n), ["A", "B", n, n])]),
    "2mm": Program("2MM/2mm.cl", 384, _arrays("tmp A B C D"), lambda n: [
        ("mm2_kernel1", (n, n), ["tmp", "A", "B", n, n, n, n, ALPHA, BETA]),
        ("mm2_kernel2", (n, n), ["tmp", "C", "D", n, n, n, n, ALPHA, BETA])]),
    "3dconv": Program("3DCONV/3DConvolution.cl", 192, _arrays(cubes="A B"), lambda n: [
        ("Convolution3D_kernel", (n, n), ["A", "B", n, n, n, i]) for i in range(1, n - 1)]),
    "3mm": Program("3MM/3mm.cl", 384, _arrays("A B C D E F G"), lambda n: [
        (f"mm3_kernel{kernel}", (n, n), [*arrays, n, n, n])
        for kernel, arrays in enumerate(["ABE", "CDF", "EFG"], 1)]),
    "adi": Program("ADI/adi.cl", 1024, _arrays("A B X"), _adi, "B"),
    "atax": Program("ATAX/atax.cl", 2048, _arrays("A", "x y tmp"), lambda n: [
        ("atax_kernel1", (n,), ["A", "x", "tmp", n, n]),
        ("atax_kernel2", (n,), ["A", "y", "tmp", n, n])]),
    "bicg": Program("BICG/bicg.cl", 2048, _arrays("A", "p q r s"), lambda n: [
        ("bicgKernel1", (n,), ["A", "p", "q", n, n]),
        ("bicgKernel2", (n,), ["A", "r", "s", n, n])]),
    "corr": Program("CORR/correlation.cl", 512, _arrays("data symmat", "mean std"), lambda n: [
        ("mean_kernel", (n,), ["mean", "data", float(n), n, n]),
        ("std_kernel", (n,), ["mean", "std", "data", float(n), 0.005, n, n]),
        ("reduce_kernel", (n, n), ["mean", "std", "data", float(n), n, n]),
        ("corr_kernel", (n,), ["symmat", "data", n, n])]),
    "covar": Program("COVAR/covariance.cl", 512, _arrays("data symmat", "mean"), lambda n: [
        ("mean_kernel", (n,), ["mean", "data", float(n), n, n]),
        ("reduce_kernel", (n, n), ["mean", "data", n, n]),
        ("covar_kernel", (n,), ["symmat", "data", n, n])]),
    "fdtd-2d": Program("FDTD-2D/fdtd2d.cl", 1024, _arrays("ex ey hz", "fict"), _fdtd),
    "gemm": Program("GEMM/gemm.cl", 512, _arrays("a b c"), lambda n: [
        ("gemm", (n, n), ["a", "b", "c", ALPHA, BETA, n, n, n])]),
    "gemver": Program("GEMVER/gemver.cl", 2048, _arrays("A", "u1 u2 v1 v2 w x y z"), lambda n: [
        ("gemver_kernel1", (n, n), ["A", "v1", "v2", "u1", "u2", n]),
        ("gemver_kernel2", (n,), ["A", "x", "y", "z", BETA, n]),
        ("gemver_kernel3", (n,), ["A", "x", "w", ALPHA, n])]),
    "gesummv": Program("GESUMMV/gesummv.cl", 2048, _arrays("a b", "x y tmp"), lambda n: [
        ("gesummv_kernel", (n,), ["a", "b", "x", "y", "tmp", ALPHA, BETA, n])]),
    "gramschmidt": Program("GRAMSCHM/gramschmidt.cl", 512, _arrays("a r q"), _gram_schmidt, "a"),
    "jacobi-1d": Program("JACOBI1D/jacobi1D.cl", 1 << 20, _arrays(vectors="A B"), _jacobi(1)),
    "jacobi-2d": Program("JACOBI2D/jacobi2D.cl", 1024, _arrays("A B"), _jacobi(2)),
    "lu": Program("LU/lu.cl", 768, _arrays("A"), _lu, "A"),
    "mvt": Program("MVT/mvt.cl", 2048, _arrays("a", "x1 x2 y1 y2"), lambda n: [
        ("mvt_kernel1", (n,), ["a", "x1", "y1", n]),
        ("mvt_kernel2", (n,), ["a", "x2", "y2", n])]),
    "syr2k": Program("SYR2K/syr2k.cl", 384, _arrays("a b c"), lambda n: [
        ("syr2k_kernel", (n, n), ["a", "b", "c", ALPHA, BETA, n, n])]),
    "syrk": Program("SYRK/syrk.cl", 384, _arrays("a c"), lambda n: [
        ("syrk_kernel", (n, n), ["a", "c", ALPHA, BETA, n, n])]),
}
# fmt: on


def inputs(name: str, size: int) -> dict[str, Any]:
    """Seeded random arrays."""
    program, random = PROGRAMS[name], np.random.default_rng(0)
    arrays = {k: random.random((size,) * rank, np.float32) for k, rank in program.arrays.items()}
    if program.dominant:
        arrays[program.dominant] += 3 if name == "adi" else size * np.eye(size, dtype=np.float32)
    return arrays


def launches(name: str, size: int) -> list[tuple[str, tuple[int, ...], tuple[int, ...], list[Any]]]:
    """Each launch's kernel, global size, local size and arguments."""
    found = []
    for kernel, items, arguments in PROGRAMS[name].launches(size):
        local = (256,) if len(items) == 1 else (32, 8)
        whole = tuple(-(-count // part) * part for count, part in zip(items, local, strict=True))
        typed = [{int: np.int32, float: np.float32, str: str}[type(a)](a) for a in arguments]
        found.append((kernel, whole, local, typed))
    return found
