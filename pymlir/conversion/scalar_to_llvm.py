"""What the lowerings of arith, math, index, ub and cf to the llvm dialect share."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from pymlir.conversion.to_llvm import LLVMTypeConverter, llvm_types, unrolled
from pymlir.dialects import llvm
from pymlir.dialects.arith.integer import width_of
from pymlir.dialects.llvm.types import is_float
from pymlir.ir import FloatType, Operation, Type, Value
from pymlir.rewrite import Converted, Pass, Pattern, Rewritten, convert, option


class ToLLVM(Pass):
    """A pass that applies `patterns` with upstream's mapping of types."""

    index_bitwidth: int = option(default=0, help="the width of index; 0 for 64")

    def patterns(self) -> list[Pattern]:
        raise NotImplementedError

    def run(self, root: Operation) -> None:
        types = LLVMTypeConverter(self.index_bitwidth or 64)
        convert(root, self.patterns(), legal=[llvm.dialect], types=types)


def by_rows(*roots: type) -> Callable[[Callable[..., Value]], Pattern]:
    """Make a lowering of `build(op, type, *operands)`, which sees only 1-D vectors."""

    def make(build: Callable[..., Value]) -> Pattern:
        def lower(op: Operation, new: Converted) -> Rewritten:
            if not llvm_types(new).can_convert(*op.operand_types, *op.result_types):
                return None
            operands, type = new(op.operands), new(op.results[0].type)
            return unrolled(lambda *parts: build(op, *parts), operands, type)

        lower.__name__ = build.__name__
        return Pattern(lower, roots, converts=True)

    return make


def fast_math(op: Any) -> dict[str, Any]:
    return {"fastmath": op.fastmath} if op.fastmath else {}


def resized(value: Value, type: Type, is_signed: bool) -> Value:
    """An integer, truncated or extended to `type`."""
    if value.type is type:
        return value
    if width_of(value.type) > width_of(type):
        return llvm.Trunc(value, type=type)
    return (llvm.SExt if is_signed else llvm.ZExt)(value, type=type)


def is_foreign_float(type: Type) -> bool:
    """Whether LLVM holds this float as an integer, and has no arithmetic for it."""
    return isinstance(type, FloatType) and not is_float(type) and type.keyword != "tf32"
