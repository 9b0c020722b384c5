"""The calls of LAPACK that JAX writes for the CPU. They become loops like any other op."""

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


def _letter(op: CustomCall, name: str) -> str:
    config: Any = op.attributes["mhlo.backend_config"]
    return chr(config.mapping[name].value)


def _success(matrix: Value) -> Value:
    """LAPACK's `info`, for each matrix."""
    return shapes.filled(shapes.sizes_of(matrix)[:-2], ix.value(0, i32))


def _getrf(op: CustomCall, new: Converted) -> Sequence[Value]:
    a = new(op.inputs[0])
    return [*lu.factor(a), _success(a)]


def _potrf(op: CustomCall, new: Converted) -> Sequence[Value]:
    a = new(op.inputs[0])
    factor = stablehlo.Cholesky(a, lower=_letter(op, "uplo") == "L", type=a.type)
    failures = map_numbers([factor], lambda x: x.ne(x).to(i32))
    return [factor, fold_last(failures, 2, Number.max)]


def _trsm(op: CustomCall, new: Converted) -> Sequence[Value]:
    a, b = new(op.inputs[:2])
    solution = stablehlo.TriangularSolve(
        a,
        b,
        left_side=_letter(op, "side") == "L",
        lower=_letter(op, "uplo") == "L",
        unit_diagonal=_letter(op, "diag") == "U",
        transpose_a=_TRANSPOSES[_letter(op, "trans_x")],
        type=b.type,
    )
    return [solution]


def _syevd(op: CustomCall, new: Converted) -> Sequence[Value]:
    a = new(op.inputs[0])
    return [*jacobi.eigh(a, _letter(op, "uplo") == "L"), _success(a)]


def _gesdd(op: CustomCall, new: Converted) -> Sequence[Value]:
    a, is_full = new(op.inputs[0]), _letter(op, "mode") != "S"
    rows, columns = type_of(a).shape[-2:]
    if rows is None or columns is None:
        raise op.error("needs matrices of a static size for singular values")
    if rows <= columns:
        return [a, *jacobi.svd(a, is_full), _success(a)]
    values, v, u = jacobi.svd(adjoint(a), is_full)
    return [a, values, adjoint(u), adjoint(v), _success(a)]


def geqrf(op: CustomCall, new: Converted) -> Sequence[Value]:
    return householder.factor(new(op.inputs[0]))


def orgqr(op: CustomCall, new: Converted) -> Sequence[Value]:
    return [householder.product(*new(op.inputs[:2]))]


_ANY = {"geqrf": geqrf, "gesdd": _gesdd, "getrf": _getrf, "potrf": _potrf, "trsm": _trsm}
_REAL = {**_ANY, "orgqr": orgqr, "syevd": _syevd}
_COMPLEX = {**_ANY, "ungqr": orgqr, "heevd": _syevd}

TARGETS = {
    f"lapack_{letter}{name}_ffi": routine
    for letter, routines in {"s": _REAL, "d": _REAL, "c": _COMPLEX, "z": _COMPLEX}.items()
    for name, routine in routines.items()
}
