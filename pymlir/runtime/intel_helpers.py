"""The helpers that the test programs of Intel's MLIR extensions call."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from pymlir.ir import MLIRError
from pymlir.runtime.runner_utils import write
from pymlir.runtime.values import array_at, words_at

_STORAGE = {"F16": "f2", "BF16": "u2", "F32": "f4", "I8": "i1", "I16": "i2", "I32": "i4"}
_PRODUCTS = ("F16", "F16"), ("F16", "F32"), ("BF16", "BF16"), ("BF16", "F32")
_ABSOLUTE, _RELATIVE = 1e-4, 1e-3
_random = np.random.default_rng(0)


def _view(kind: str, memref: int) -> Any:
    rank, descriptor = words_at(memref, 2)
    return array_at(descriptor, rank, np.dtype(_STORAGE[kind]))


def _decoded(kind: str, stored: Any) -> Any:
    return (stored.astype("u4") << 16).view("f4") if kind == "BF16" else stored


def _encoded(kind: str, values: Any) -> Any:
    if kind != "BF16":
        return np.asarray(values).astype(_STORAGE[kind])
    bits = np.asarray(values, "f4").view("u4").astype("u8")
    nearest_even = (bits + 0x7FFF + (bits >> 16 & 1)) >> 16
    return np.where(np.isnan(values), 0x7FC0, nearest_even).astype("u2")


def _read(kind: str, memref: int) -> Any:
    return _decoded(kind, _view(kind, memref))


def _fill(kind: str, memref: int, value: float) -> None:
    _view(kind, memref)[...] = _encoded(kind, value)


def _fill_randomly(kind: str, memref: int, lower: float, upper: float, integers: bool) -> None:
    target = _view(kind, memref)
    values = lower + (upper - lower) * _random.random(target.shape, "f4")
    target[...] = _encoded(kind, np.trunc(values) if integers else values)


def _paired(found: Any, wanted: Any) -> tuple[Any, Any]:
    """As far as the shorter one goes."""
    count = min(found.size, wanted.size)
    return found.ravel()[:count], wanted.ravel()[:count]


def _all_close(kind: str, actual: int, expected: int) -> bool:
    """Floats are compared with f32 ones, and integers exactly with their own kind."""
    if kind.startswith("I"):
        return np.array_equal(*_paired(_read(kind, actual), _read(kind, expected)))
    found, wanted = _paired(_read(kind, actual).astype("f4"), _read("F32", expected))
    return bool(np.allclose(found, wanted, _RELATIVE, _ABSOLUTE, equal_nan=True))


def _print_all_close(kind: str, actual: int, expected: int) -> None:
    write(f"[ALLCLOSE: {str(_all_close(kind, actual, expected)).upper()}]\n")


def _print_max_error(kind: str, first: int, second: int) -> None:
    a, b = _paired(_read(kind, first).astype("f8"), _read(kind, second).astype("f8"))
    absolute = abs(a - b)
    relative = absolute / np.maximum(np.maximum(abs(a), abs(b)), np.finfo("f8").tiny)
    for name, errors in (("absolute", absolute), ("relative", relative)) if a.size else ():
        at = errors.argmax()
        write(f"Max {name} error {errors[at]:g} at idx={at} (i={a[at]:g}, j={b[at]:g})\n")


def _multiply(kind: str, rounded: str, first: int, second: int, total: int) -> None:
    """Adds the product to the f32 matrix `total`, and rounds that as if it were `rounded`."""
    a, b = [_read(kind, each).astype("f4") for each in (first, second)]
    c = _view("F32", total)
    if not (a.ndim == b.ndim == 2 and a.shape[1] == len(b) and c.shape == (len(a), b.shape[1])):
        raise MLIRError(f"cannot multiply shapes {a.shape} and {b.shape} into {c.shape}")
    c[...] = _decoded(rounded, _encoded(rounded, c + a @ b))


def _table() -> dict[str, Callable[..., Any]]:
    families: dict[str, Callable[..., Any]] = {
        "fillResource1D": _fill,
        "fillResource1DRandom": _fill_randomly,
        "allclose": _all_close,
        "printAllclose": _print_all_close,
        "printMaxError": _print_max_error,
    }
    table = {
        name + kind: partial(families[name], kind) for name, kind in product(families, _STORAGE)
    }
    for kind, rounded in _PRODUCTS:
        table[f"gemm{kind}{kind}{rounded}"] = partial(_multiply, kind, rounded)
    return {f"_mlir_ciface_{name}": helper for name, helper in table.items()}


HELPERS = _table()
