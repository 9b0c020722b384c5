"""What the binder tests of a call from Python, for a call from C."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from itertools import combinations
from typing import Self

from pymlir.analysis.arguments import Access
from pymlir.dialects import arith, cf, func
from pymlir.dialects.builtin import UnrealizedConversionCast
from pymlir.ir import MemRefType, Operation, StridedLayout, Symbols, Value, at_start
from pymlir.rewrite import Pass
from pymlir.transforms import indices as ix
from pymlir.transforms.linalg.overlaps import has_extent, overlap
from pymlir.transforms.memref.metadata import strided_metadata


class CheckArguments(Pass):
    """Assert that each descriptor agrees with its type, and that `llvm.noalias` holds."""

    def of(self, accesses: dict[str, Sequence[Access]]) -> Self:
        """By the name of each public function."""
        self._accesses = accesses
        return self

    def run(self, root: Operation) -> None:
        table = Symbols().table(root)
        for name, accesses in self._accesses.items():
            if isinstance(function := table[name], func.Func):
                with at_start(function.body.entry, function.site):
                    _check(function, accesses)


def _check(function: func.Func, accesses: Sequence[Access]) -> None:
    buffers = list(filter(has_extent, function.body.arguments))
    for each in buffers:
        cause = f"the descriptor of argument {each.number + 1} does not agree with '{each.type}'"
        if (agrees := _agrees(each)) is not None:
            cf.Assert(agrees, cause)
    promised = ["llvm.noalias" in each for each in function.argument_attributes]
    for first, second in combinations(buffers, 2):
        a, b = first.number, second.number
        if (promised[a] or promised[b]) and Access.WRITE in accesses[a] | accesses[b]:
            cause = f"arguments {a + 1} and {b + 1} overlap, and one is llvm.noalias"
            cf.Assert(~overlap(first, second, False), cause)


def _agrees(buffer: Value) -> Value | None:
    """None if the type fixes nothing. Where no step is taken, a stride may be anything."""
    type = buffer.type
    assert isinstance(type, MemRefType) and type.strided is not None
    unknown = (None,) * type.rank
    open_type = MemRefType(unknown, type.element, StridedLayout(unknown, None), type.memory_space)
    if type is open_type:
        return None
    (given,) = UnrealizedConversionCast([buffer], result_types=[open_type]).results
    offset, sizes, strides = strided_metadata(given)
    wanted = ix.row_major(sizes) if type.layout is None else type.strided.strides
    places = [ix.compare("eq", offset, n) for n in [type.strided.offset] if n is not None]
    for size, stride, fixed in zip(sizes, strides, wanted, strict=True):
        if fixed is not None:
            places.append(ix.compare("eq", stride, fixed) | ix.compare("eq", size, 1))
    tests = [
        ix.compare("eq", a, b) for a, b in zip(sizes, type.shape, strict=True) if b is not None
    ]
    if places:
        are_empty = [ix.compare("eq", size, 0) for size in sizes]
        tests.append(reduce(arith.OrI, are_empty, ix.all_of(places)))
    return ix.all_of(tests)
