"""The calls of LAPACK, cuSOLVER and hipSOLVER that JAX writes. They become loops like any op."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from pymlir.conversion.stablehlo_to_linalg import householder, jacobi, lu
from pymlir.conversion.stablehlo_to_linalg.common import map_numbers
from pymlir.conversion.stablehlo_to_linalg.matrices import adjoint, fold_last
from pymlir.dialects import stablehlo
from pymlir.dialects.stablehlo import CustomCall
from pymlir.dialects.tensor.base import type_of
from pymlir.ir import Value, i32
from pymlir.rewrite import Converted
from pymlir.transforms import indices as ix
from pymlir.transforms.arith.numbers import Number
from pymlir.transforms.linalg import shapes

_TRANSPOSES = {"N": "NO_TRANSPOSE", "T": "TRANSPOSE", "C": "ADJOINT"}


def _settings(op: CustomCall) -> dict[str, Any]:
    config: Any = op.attributes["mhlo.backend_config"]
    return {name: each.value for name, each in config.mapping.items()}


def _letter(op: CustomCall, name: str) -> str:
    return chr(_settings(op)[name])


def _is_lower(op: CustomCall) -> bool:
    """LAPACK takes a letter, and the libraries for GPUs a flag."""
    return _letter(op, "uplo") == "L" if "uplo" in _settings(op) else bool(_settings(op)["lower"])


def _success(matrix: Value) -> Value:
    """LAPACK's `info`, for each matrix."""
    return shapes.filled(shapes.sizes_of(matrix)[:-2], ix.value(0, i32))


def _getrf(op: CustomCall, new: Converted) -> Sequence[Value]:
    a = new(op.inputs[0])
    return [*lu.factor(a), _success(a)]


def _potrf(op: CustomCall, new: Converted) -> Sequence[Value]:
    a = new(op.inputs[0])
    factor = stablehlo.Cholesky(a, lower=_is_lower(op), type=a.type)
    failures = map_numbers([factor], lambda x: x.ne(x).to(i32))
    return [factor, fold_last(failures, 2, Number.max)]


def _trsm(op: CustomCall, new: Converted) -> Sequence[Value]:
    a, b = new(op.inputs[:2])
    solution = stablehlo.TriangularSolve(
        a,
        b,
        left_side=_letter(op, "side") == "L",
        lower=_is_lower(op),
        unit_diagonal=_letter(op, "diag") == "U",
        transpose_a=_TRANSPOSES[_letter(op, "trans_x")],
        type=b.type,
    )
    return [solution]


def _syevd(op: CustomCall, new: Converted) -> Sequence[Value]:
    a = new(op.inputs[0])
    return [*jacobi.eigh(a, _is_lower(op)), _success(a)]


def _svd(op: CustomCall, a: Value, is_full: bool) -> list[Value]:
    """The singular values, U and the adjoint of V."""
    rows, columns = type_of(a).shape[-2:]
    if rows is None or columns is None:
        raise op.error("needs matrices of a static size for singular values")
    if rows <= columns:
        return jacobi.svd(a, is_full)
    values, v, u = jacobi.svd(adjoint(a), is_full)
    return [values, adjoint(u), adjoint(v)]


def _gesvd(op: CustomCall, new: Converted) -> Sequence[Value]:
    a = new(op.inputs[0])
    return [a, *_svd(op, a, _letter(op, "mode") != "S"), _success(a)]


def _gpu_gesvd(op: CustomCall, new: Converted) -> Sequence[Value]:
    a, settings = new(op.inputs[0]), _settings(op)
    values, *vectors = _svd(op, a, settings["full_matrices"])
    if not type_of(op.results[2]).rank:  # They were not asked for.
        vectors = [shapes.empty([], type_of(a).element)] * 2
    return [a, values, *vectors[:: -1 if settings["transposed"] else 1], _success(a)]


def _gesvdj(op: CustomCall, new: Converted) -> Sequence[Value]:
    a = new(op.inputs[0])
    values, u, v = _svd(op, a, _settings(op)["full_matrices"])
    return [a, values, u, adjoint(v), _success(a)]


def _pivots_to_permutation(op: CustomCall, new: Converted) -> Sequence[Value]:
    if (size := type_of(op.results[0]).shape[-1]) is None:
        raise op.error("needs a permutation of a static size")
    return [lu.permutation(new(op.inputs[0]), size)]


def geqrf(op: CustomCall, new: Converted) -> Sequence[Value]:
    return householder.factor(new(op.inputs[0]))


def orgqr(op: CustomCall, new: Converted) -> Sequence[Value]:
    return [householder.product(*new(op.inputs[:2]))]


def _ormqr(op: CustomCall, new: Converted) -> Sequence[Value]:
    (packed, taus, matrix), settings = new(op.inputs), _settings(op)
    if settings["left"]:
        return [householder.multiplied(packed, taus, matrix, settings["transpose"])]
    turned = householder.multiplied(packed, taus, adjoint(matrix), not settings["transpose"])
    return [adjoint(turned)]


_EVERYWHERE = {"geqrf": geqrf, "getrf": _getrf, "potrf": _potrf}
_ANY = {**_EVERYWHERE, "gesdd": _gesvd, "gesvd": _gesvd, "trsm": _trsm}
_REAL = {**_ANY, "orgqr": orgqr, "ormqr": _ormqr, "syevd": _syevd}
_COMPLEX = {**_ANY, "ungqr": orgqr, "unmqr": _ormqr, "heevd": _syevd}
_SOLVER = {
    **_EVERYWHERE,
    "gesdd": _gpu_gesvd,
    "gesvd": _gpu_gesvd,
    "gesvdj": _gesvdj,
    "gesvdp": _gesvdj,
    "orgqr": orgqr,
    "ormqr": _ormqr,
    "syevd": _syevd,
}
_LIBRARIES = {
    "lapack_s": _REAL,
    "lapack_d": _REAL,
    "lapack_c": _COMPLEX,
    "lapack_z": _COMPLEX,
    "cusolver_": _SOLVER,
    "hipsolver_": _SOLVER,
}

TARGETS = {
    f"{prefix}{name}_ffi": routine
    for prefix, routines in _LIBRARIES.items()
    for name, routine in routines.items()
} | {f"{prefix}_lu_pivots_to_permutation": _pivots_to_permutation for prefix in ("cu", "hip")}
