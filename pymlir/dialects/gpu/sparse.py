"""Calls into a vendor's sparse library. They are read, verified and printed, but not lowered."""

from __future__ import annotations

from typing import Any

from pymlir.dialects.gpu.attributes import (
    DenseTensorHandle,
    SparseMatrixHandle,
    SpGEMMHandle,
    bare_enum,
)
from pymlir.dialects.gpu.host import (
    ASYNC,
    AnyMemRef,
    AsyncDependencies,  # noqa: F401  (the formats name it)
    AsyncOp,
    token_result,
)
from pymlir.ir import index
from pymlir.ods import TypeAttr, attr, declare_op, operand, result, variadic, variadic_result

Transpose = bare_enum(
    "mat_transpose_mode", "NON_TRANSPOSE TRANSPOSE CONJUGATE_TRANSPOSE", "How a matrix is read."
)
Pruning = bare_enum(
    "prune_2to4_spmat_flag", "NONE PRUNE_ONLY PRUNE_AND_CHECK", "How 2:4 sparsity is imposed."
)
Phase = bare_enum(
    "spgemm_work_estimation_or_compute_kind", "WORK_ESTIMATION COMPUTE", "A phase of SpGEMM."
)

_TYPES: dict[str, Any] = {
    "index": index,
    "memref": AnyMemRef,
    "dense": DenseTensorHandle(),
    "sparse": SparseMatrixHandle(),
    "state": SpGEMMHandle(),
}


def _op(name: str, summary: str, operands: str, results: str, format: str, **own: Any) -> None:
    """Fields are written `name:type`, with a `*` after the variadic ones."""
    for fields, one, many in ((operands, operand, variadic), (results, result, variadic_result)):
        for field in fields.split():
            title, _, kind = field.partition(":")
            own[title] = (many if kind[-1] == "*" else one)(_TYPES[kind.rstrip("*")])
    for mode in "AB":
        if f"$mode{mode}" in format:
            own[f"mode{mode}"] = attr(Transpose, default="NON_TRANSPOSE")
    if "$computeType" in format:
        own["computeType"] = attr(TypeAttr)
    own |= {"async_token": token_result(), "format": ASYNC + format, "__module__": __name__}
    declare_op(AsyncOp, f"gpu.{name}", summary, **own)


def _create(name: str, layout: str, sizes: str, buffers: str) -> None:
    fields = [f"{size}:index" for size in sizes.split()] + [f"{b}:memref" for b in buffers.split()]
    values = " `,` ".join([f"${each}" for each in f"{sizes} {buffers}".split()])
    types = " `,` ".join([f"type(${each})" for each in buffers.split()])
    summary = f"Describes a sparse matrix in {layout} form."
    _op(name, summary, " ".join(fields), "spmat:sparse", f"{values} attr-dict `:` {types}")


_create("create_coo", "coordinate", "rows cols nnz", "row_ids col_ids values")
_create("create_coo_aos", "interleaved coordinate", "rows cols nnz", "ids values")
_create("create_csr", "compressed row", "rows cols nnz", "starts col_ids values")
_create("create_csc", "compressed column", "rows cols nnz", "starts row_ids values")
_create("create_bsr", "block row", "rows cols nnz height width", "starts col_ids values")

_A, _B = "$a (`{` $modeA^ `}`)? `,` ", "$b (`{` $modeB^ `}`)? `,` "
_SIZE = "$c attr-dict `into` $computeType"
_RUN = "$c `,` $buffer attr-dict `:` type($buffer) `into` $computeType"
_SPMM, _SDDMM = "a:sparse b:dense c:dense", "a:dense b:dense c:sparse"
_SPGEMM = "state:state a:sparse b:sparse c:sparse"

# fmt: off
_op("create_dn_tensor", "Describes a dense tensor.", "memref:memref dims:index*", "dnTensor:dense",
    "$memref `,` $dims attr-dict `:` type($dims) `into` type($memref)")
_op("destroy_dn_tensor", "Frees a dense tensor's handle.", "handle:dense", "", "$handle attr-dict")
_op("create_2to4_spmat", "Describes a matrix with 2 of each 4 elements zero.",
    "rows:index cols:index memref:memref", "spMat:sparse",
    "`{` $pruneFlag `}` $rows `,` $cols `,` $memref attr-dict `:` type($memref)",
    pruneFlag=attr(Pruning, default="PRUNE_AND_CHECK"))
_op("destroy_sp_mat", "Frees a sparse matrix's handle.", "handle:sparse", "", "$handle attr-dict")
_op("spmat_get_size", "A sparse matrix's rows, columns and stored elements.", "handle:sparse",
    "rows:index cols:index nnz:index", "$handle attr-dict")
_op("set_csr_pointers", "Gives a compressed row matrix its buffers.",
    "handle:sparse starts:memref col_ids:memref values:memref", "",
    "$handle `,` $starts `,` $col_ids `,` $values attr-dict"
    " `:` type($starts) `,` type($col_ids) `,` type($values)")
_op("spmv_buffer_size", "The work space that `gpu.spmv` needs.", _SPMM, "bufferSz:index",
    f"{_A} $b `,` {_SIZE}")
_op("spmv", "A sparse matrix times a vector.", f"{_SPMM} buffer:memref", "", f"{_A} $b `,` {_RUN}")
_op("spmm_buffer_size", "The work space that `gpu.spmm` needs.", _SPMM, "bufferSzs:index*",
    f"{_A} {_B} $c attr-dict `:` type($bufferSzs) `into` $computeType")
_op("spmm", "A sparse matrix times a dense one.", f"{_SPMM} buffer:memref*", "", _A + _B + _RUN)
_op("sddmm_buffer_size", "The work space that `gpu.sddmm` needs.", _SDDMM, "bufferSz:index",
    _A + _B + _SIZE)
_op("sddmm", "A dense product, at the places that a sparse matrix stores.",
    f"{_SDDMM} buffer:memref", "", _A + _B + _RUN)
_op("spgemm_create_descr", "Starts a product of sparse matrices.", "", "desc:state", "attr-dict")
_op("spgemm_destroy_descr", "Ends a product of sparse matrices.", "state:state", "",
    "$state attr-dict")
_op("spgemm_work_estimation_or_compute", "Runs one phase of a product of sparse matrices.",
    f"{_SPGEMM} size:index buffer:memref", "bufferSzNew:index",
    f"`{{` $kind `}}` {_A} {_B} $c `,` $state `,` $size `,` $buffer attr-dict"
    " `:` $computeType `into` type($buffer)", kind=attr(Phase))
_op("spgemm_copy", "Copies out a product of sparse matrices.", _SPGEMM, "",
    f"{_A} {_B} $c `,` $state attr-dict `:` $computeType")
# fmt: on
