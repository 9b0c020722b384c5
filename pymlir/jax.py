"""JAX functions, compiled by pymlir in place of XLA."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from functools import partial, update_wrapper
from types import MethodType
from typing import Any
from weakref import WeakKeyDictionary

import pymlir
from pymlir.codegen.toolchain import require

jax, np = require("jax", "jax"), require("numpy", "jax")
_lowering = require("jax.interpreters.mlir", "jax")

__all__ = ["jit"]

# For a platform that it does not know, JAX writes plain StableHLO and calls no library.
_PLATFORMS = ("pymlir",)


def _eigh(a: Any, *, lower: bool, subset_by_index: Any, **_: Any) -> Any:
    """The call that JAX writes for the CPU, which pymlir turns into loops."""
    name = {"f4": "ssyevd", "f8": "dsyevd", "c8": "cheevd", "c16": "zheevd"}[a.dtype.str[1:]]
    types = (a.shape, a.dtype), (a.shape[:-1], a.real.dtype), (a.shape[:-2], np.int32)
    by_columns = [*range(a.ndim - 2), a.ndim - 1, a.ndim - 2]
    vectors, values, _ = jax.ffi.ffi_call(
        f"lapack_{name}_ffi",
        [jax.ShapeDtypeStruct(*each) for each in types],
        input_layouts=[by_columns],
        output_layouts=[by_columns, None, None],
    )(a, mode=np.uint8(ord("V")), uplo=np.uint8(ord("L" if lower else "U")))
    subset = slice(*subset_by_index or [None])
    return vectors[..., subset], values[..., subset]


# JAX has a rule for each of its own platforms, which this leaves alone, and none for others.
_lowering.register_lowering(jax.lax.linalg.eigh_p, _lowering.lower_fun(_eigh))


class Jitted:
    """A function that is compiled once for each set of shapes, types and static arguments."""

    def __init__(
        self,
        function: Callable[..., Any],
        target: str,
        numbers: Sequence[int],
        names: Sequence[str],
    ) -> None:
        update_wrapper(self, function)
        parameters = list(inspect.signature(function).parameters) if numbers or names else []
        self._numbers = {
            *numbers,
            *[parameters.index(each) for each in names if each in parameters],
        }
        self._names = {*names, *[parameters[n] for n in numbers if n < len(parameters)]}
        self._tracing = jax.jit(
            function,
            static_argnums=numbers or None,
            static_argnames=names or None,
            keep_unused=True,
        )
        self._target = target
        # JAX remembers what it has traced, so calls that are alike give the same jaxpr.
        self._programs = WeakKeyDictionary[Any, Any]()

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def lower(self, *args: Any, **keywords: Any) -> str:
        """The StableHLO that these arguments give."""
        return _text(self._tracing.trace(*args, **keywords))

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        traced = self._tracing.trace(*args, **keywords)
        given = [a for n, a in enumerate(args) if not self._numbers & {n, n - len(args)}]
        leaves = jax.tree.leaves(
            (given, {k: v for k, v in keywords.items() if k not in self._names})
        )
        if any(isinstance(each, jax.core.Tracer) for each in (*leaves, *traced.jaxpr.consts)):
            return self._tracing(*args, **keywords)
        if (main := self._programs.get(traced.jaxpr)) is None:
            main = self._programs[traced.jaxpr] = pymlir.compile(_text(traced), self._target).main
        found = main(*map(_argument, leaves, traced.jaxpr.in_avals))
        types = traced.jaxpr.out_avals
        results = _results([found] if len(types) == 1 else found or (), types)
        return jax.tree.unflatten(traced.out_tree, results)


def _text(traced: Any) -> str:
    text: str = traced.lower(lowering_platforms=_PLATFORMS).as_text(debug_info=True)
    return text


def _is_key(type: Any) -> bool:
    return bool(jax.dtypes.issubdtype(type.dtype, jax.dtypes.prng_key))


def _argument(leaf: Any, type: Any) -> Any:
    if _is_key(type):
        leaf = jax.random.key_data(leaf)
    elif type.dtype == jax.dtypes.float0:
        return np.zeros(type.shape, bool)
    elif not isinstance(leaf, jax.Array):
        return np.asarray(leaf, type.dtype)
    return np.asarray(leaf) if leaf.device.platform == "cpu" else leaf


def _results(arrays: Sequence[Any], types: Sequence[Any]) -> list[Any]:
    """One `device_put` for all, which takes a third of the time of one for each."""
    found = jax.device_put(list(map(_shareable, arrays, types)))
    return list(map(_typed, found, types))


def _shareable(array: Any, type: Any) -> Any:
    if not isinstance(array, np.ndarray):
        return jax.numpy.from_dlpack(array)
    # A Python number stays weakly typed, so that it does not widen what it is combined with.
    is_number = type.weak_type and not type.shape and array.dtype.kind in "ifc"
    return array.item() if is_number and jax.typeof(array.item()) == type else array


def _typed(array: Any, type: Any) -> Any:
    if type.dtype == jax.dtypes.float0:
        return np.zeros(type.shape, type.dtype)
    return jax.random.wrap_key_data(array, dtype=type.dtype) if _is_key(type) else array


def jit(
    function: Callable[..., Any] | None = None,
    *,
    target: str = "cpu",
    static_argnums: int | Sequence[int] = (),
    static_argnames: str | Sequence[str] = (),
) -> Any:
    """As `jax.jit`, for "cpu", "hip" or "cuda". Without a function, a decorator."""
    numbers = (static_argnums,) if isinstance(static_argnums, int) else tuple(static_argnums)
    names = (static_argnames,) if isinstance(static_argnames, str) else tuple(static_argnames)
    decorate = partial(Jitted, target=target, numbers=numbers, names=names)
    return decorate if function is None else decorate(function)
