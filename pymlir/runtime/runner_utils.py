"""The helpers that upstream's test programs call, with the output that they have there."""

from __future__ import annotations

import ctypes
import sys
import time
from collections.abc import Callable
from functools import partial
from math import copysign, isnan
from typing import Any

import numpy as np

from pymlir.ir import MLIRError, bf16
from pymlir.runtime.native import libc
from pymlir.runtime.values import array_at, words_at

_DTYPES = {
    "I8": "i1", "I16": "i2", "I32": "i4", "I64": "i8", "Ind": "u8", "F16": "f2", "BF16": "u2",
    "F32": "f4", "F64": "f8", "C32": "c8", "C64": "c16",
}  # fmt: skip
_C_INTERFACE = "_mlir_ciface_"
_SHOWN_MISMATCHES = 10
_TOLERANCE = 1e-6
_ALIGNMENT = 16


class ProgramExit(MLIRError):
    """The program called `exit`, which must not end the interpreter."""

    def __init__(self, status: int) -> None:
        super().__init__(f"the program called exit({status})")
        self.status = status


def _exit(status: int) -> None:
    raise ProgramExit(status)


def _abort() -> None:
    raise MLIRError("the program called abort()")


def write(text: str) -> None:
    """Through C's stdout, so that it keeps its place among what `printf` writes."""
    libc.printf(b"%s", text.encode("latin-1"))


def _float(number: float) -> str:
    return "-nan" if isnan(number) and copysign(1, number) < 0 else f"{number:g}"


def _element(kind: str, value: Any) -> str:
    if kind == "I8":
        return chr(value % 256)
    if kind[0] == "C":
        return f"({_float(value.real)},{_float(value.imag)})"
    return (
        str(value)
        if kind[0] == "I"
        else _float(bf16.format.decode(value) if kind == "BF16" else value)
    )


def _nested(kind: str, rows: Any, rank: int, depth: int = 1) -> str:
    if depth > rank:
        return _element(kind, rows)
    gap = ", " + " " * rank if depth == rank else ", \n" + " " * depth
    return f"[{gap.join([_nested(kind, row, rank, depth + 1) for row in rows])}]"


def _header(title: str, rank: int, descriptor: int) -> str:
    _, aligned, offset, *rest = words_at(descriptor, 3 + 2 * rank)
    layout = f"offset = {offset} sizes = {rest[:rank]} strides = {rest[rank:]}"
    return f"{title} base@ = {aligned:#x} rank = {rank} {layout}"


def _print_memref(kind: str, rank: int, descriptor: int, title: str = "Unranked Memref") -> None:
    data = _nested(kind, array_at(descriptor, rank, np.dtype(_DTYPES[kind])).tolist(), rank)
    write(f"{_header(title, rank, descriptor)} data = \n{data if rank else f'[{data}]'}\n")


def _print_shape(rank: int, descriptor: int) -> None:
    write(_header("Unranked Memref", rank, descriptor) + "\n")


def _verify(kind: str, rank: int, actual: int, expected_rank: int, expected: int) -> int:
    """The number of elements that differ, or -1 if the shapes do."""
    dtype = np.dtype(_DTYPES[kind])
    found, wanted = array_at(actual, rank, dtype), array_at(expected, expected_rank, dtype)
    if found.shape != wanted.shape:
        print(f"Shapes differ: {found.shape} and {wanted.shape}", file=sys.stderr)
        return -1
    same = np.isclose(found, wanted, _TOLERANCE, 0) if dtype.kind in "fc" else found == wanted
    wrong = np.argwhere(~same)
    for position in map(tuple, wrong[:_SHOWN_MISMATCHES].tolist()):
        print(f"{found[position]} != {wanted[position]} at {position}", file=sys.stderr)
    return len(wrong)


def _copy(size: int, source: int, target: int) -> None:
    memrefs = [words_at(each, 2) for each in (source, target)]
    origin, destination = (array_at(place, rank, np.dtype(f"V{size}")) for rank, place in memrefs)
    if origin.shape != destination.shape:
        raise MLIRError(f"cannot copy a memref of shape {origin.shape} to {destination.shape}")
    destination[...] = origin


def _aligned_alloc(alignment: int, size: int) -> int | None:
    address = ctypes.c_void_p()
    libc.posix_memalign(ctypes.byref(address), max(alignment, _ALIGNMENT), ctypes.c_size_t(size))
    return address.value


def _free(address: int) -> None:
    libc.free(ctypes.c_void_p(address))


def _sort(kind: str, count: int, descriptor: int) -> None:
    array_at(descriptor, 1, np.dtype(_DTYPES[kind]))[:count].sort()


def _by_pointers(helper: Callable[..., Any]) -> Callable[..., Any]:
    """The C interface of a helper of unranked memrefs."""
    return lambda *memrefs: helper(*[field for each in memrefs for field in words_at(each, 2)])


def _spread(helper: Callable[[int], None], *fields: int) -> None:
    descriptor = (ctypes.c_int64 * len(fields))(*fields)
    helper(ctypes.addressof(descriptor))


def _table() -> dict[str, Callable[..., Any]]:
    table: dict[str, Callable[..., Any]] = {
        "printFlops": lambda flops: print(f"{flops / 1e9:f} GFLOPS", file=sys.stderr),
        "rtclock": lambda: time.time(),
        "memrefCopy": _copy,
        "mlirAlloc": lambda size: _aligned_alloc(_ALIGNMENT, size),
        "mlirAlignedAlloc": lambda alignment, size: _aligned_alloc(alignment, size),
        "mlirFree": _free,
        "mlirAlignedFree": _free,
        "exit": _exit,
        "abort": _abort,
    }
    table |= dict.fromkeys(["nanoTime", f"{_C_INTERFACE}nanoTime"], lambda: time.monotonic_ns())
    for kind in _DTYPES:
        unranked: dict[str, Callable[..., Any]] = {
            "printMemref": partial(_print_memref, kind),
            "printMemrefShape": _print_shape,
            "verifyMemRef": partial(_verify, kind),
        }
        for name, helper in unranked.items():
            table |= {name + kind: helper, _C_INTERFACE + name + kind: _by_pointers(helper)}
        table[f"{_C_INTERFACE}stdSort{kind}"] = partial(_sort, kind)
        for rank in range(5):
            ranked = partial(_print_memref, kind, rank, title="Memref")
            table[f"{_C_INTERFACE}printMemref{rank}d{kind}"] = ranked
            table[f"printMemref{rank}d{kind}"] = partial(_spread, ranked)
    return table


HELPERS = _table()
