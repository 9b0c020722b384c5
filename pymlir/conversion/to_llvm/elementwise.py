"""Lowering ops that work element by element. LLVM's vectors have one dimension."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from pymlir.conversion.to_llvm.type_converter import llvm_types
from pymlir.dialects import llvm
from pymlir.ir import Operation, Type, Value
from pymlir.rewrite import Converted, Pattern
from pymlir.transforms.unroll_limit import unrolled_positions


def unrolled(build: Callable[..., Value], operands: Sequence[Value], type: Type) -> Value:
    """A value of the lowered `type`, from `build(part_type, *parts)` of lowered operands.

    For an n-D vector, which is nested arrays, that is called for each 1-D part. Operands that are
    not arrays go to every call whole.
    """
    shape, part = [], type
    while isinstance(part, llvm.ArrayType):
        shape.append(part.count)
        part = part.element
    if not shape:
        return build(type, *operands)
    whole: Value = llvm.Poison(type=type)
    for position in unrolled_positions(shape):
        parts = [
            llvm.ExtractValue(each, position) if isinstance(each.type, llvm.ArrayType) else each
            for each in operands
        ]
        whole = llvm.InsertValue(whole, build(part, *parts), position)
    return whole


def one_to_one(
    source: type[Operation], target: Any, settings: Callable[[Any], dict[str, Any]] | None = None
) -> Pattern:
    """Lower `source` to `target(*operands, type=..., **settings(op))`, unrolling n-D vectors."""

    def lower(op: Operation, new: Converted) -> Value | None:
        if not llvm_types(new).can_convert(*op.operand_types, *op.result_types):
            return None
        keywords = {"attributes": op.discardable_attributes, **(settings(op) if settings else {})}
        return unrolled(
            lambda type, *parts: target(*parts, type=type, **keywords),
            new(op.operands),
            new(op.results[0].type),
        )

    lower.__name__ = f"lower_{source.name.replace('.', '_')}"
    return Pattern(lower, [source], converts=True)
