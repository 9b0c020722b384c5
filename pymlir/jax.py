"""JAX functions, compiled by pymlir in place of XLA."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Hashable, Sequence
from functools import partial, update_wrapper
from types import MethodType
from typing import Any

import pymlir
from pymlir.codegen.toolchain import require

jax, np = require("jax", "jax"), require("numpy", "jax")
_lowering = require("jax.interpreters.mlir", "jax")
_caching = require("jax.extend.linear_util", "jax")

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


@_caching.cache  # type: ignore[untyped-decorator]
def _slot(function: Any, signature: Hashable) -> list[_Program]:
    """Holds the program for such calls, until JAX's settings change or its caches are cleared."""
    return []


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
        # JAX's cache drops what it holds for this when the function goes.
        self._identity = _caching.wrap_init(
            lambda: None, debug_info=jax.api_util.debug_info("jit", function, (), {})
        )

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def lower(self, *args: Any, **keywords: Any) -> str:
        """The StableHLO that these arguments give."""
        return _text(self._tracing.trace(*args, **keywords))

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        given, named, static = args, keywords, list[tuple[int | str, Any]]()
        if self._numbers or self._names:
            fixed = [n for n in range(len(args)) if self._numbers & {n, n - len(args)}]
            given = tuple([a for n, a in enumerate(args) if n not in fixed])
            named = {k: v for k, v in keywords.items() if k not in self._names}
            static = [(n, args[n]) for n in fixed]
            static += [(k, keywords[k]) for k in sorted(keywords) if k in self._names]
        leaves, tree = jax.tree.flatten((given, named))
        if any(isinstance(each, jax.core.Tracer) for each in leaves):
            return self._tracing(*args, **keywords)
        signature = tree, *map(jax.typeof, leaves), *[(*each, type(each[1])) for each in static]
        if not (slot := _slot(self._identity, signature)):
            traced = self._tracing.trace(*args, **keywords)
            if any(isinstance(each, jax.core.Tracer) for each in traced.jaxpr.consts):
                return self._tracing(*args, **keywords)
            slot.append(_Program(traced, self._target))
        return slot[0](leaves)


class _Program:
    """A compiled function on the leaves of JAX's trees."""

    def __init__(self, traced: Any, target: str) -> None:
        self._main = pymlir.compile(_text(traced), target).main
        self._tree, self._types = traced.out_tree, traced.jaxpr.out_avals
        self._readers = list(map(_reader, traced.jaxpr.in_avals))
        self._is_plain = not any(_is_key(t) or t.dtype == jax.dtypes.float0 for t in self._types)

    def __call__(self, leaves: Sequence[Any]) -> Any:
        found = self._main(*[read(leaf) for read, leaf in zip(self._readers, leaves, strict=True)])
        arrays = [found] if len(self._types) == 1 else found or ()
        if any(isinstance(each, np.ndarray) for each in arrays):
            # One `device_put` for all takes a third of the time of one for each.
            arrays = jax.device_put(list(map(_shareable, arrays, self._types)))
        else:
            arrays = list(map(jax.dlpack.from_dlpack, arrays))
        return self._tree.unflatten(arrays if self._is_plain else map(_typed, arrays, self._types))


def _text(traced: Any) -> str:
    text: str = traced.lower(lowering_platforms=_PLATFORMS).as_text(debug_info=True)
    return text


def _is_key(type: Any) -> bool:
    return bool(jax.dtypes.issubdtype(type.dtype, jax.dtypes.prng_key))


def _reader(type: Any) -> Callable[[Any], Any]:
    """From a leaf of this type to what a compiled function takes."""

    def plain(leaf: Any) -> Any:
        if not isinstance(leaf, jax.Array):
            return np.asarray(leaf, type.dtype)
        return np.asarray(leaf) if leaf.device.platform == "cpu" else leaf

    if type.dtype == jax.dtypes.float0:
        return lambda _: np.zeros(type.shape, bool)
    return (lambda leaf: plain(jax.random.key_data(leaf))) if _is_key(type) else plain


def _shareable(array: Any, type: Any) -> Any:
    if not isinstance(array, np.ndarray):
        return jax.dlpack.from_dlpack(array)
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
