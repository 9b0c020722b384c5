"""Vectors of bf16 as bits, with their arithmetic in f32.

To round, LLVM would call a function for each lane, or use an instruction that flushes denormals.
"""

from __future__ import annotations

from pymlir.dialects import arith, math
from pymlir.ir import (
    Operation,
    Type,
    Value,
    VectorType,
    bf16,
    element_type,
    f32,
    i32,
    with_element_type,
)
from pymlir.rewrite import Pattern, convert
from pymlir.transforms.arith.emulation import arithmetic_ops
from pymlir.transforms.arith.narrow_floats import bits_of, cast_patterns, promotion, to_float


def has_bfloat_vector(op: Operation) -> bool:
    types = *op.operand_types, *op.result_types
    return any(isinstance(each, VectorType) and each.element is bf16 for each in types)


def _is_bfloat(type: Type) -> bool:
    return type is bf16


def _select(op: arith.Select) -> Value:
    condition, *choices = op.operands
    return arith.Bitcast(arith.Select(condition, *map(bits_of, choices)), type=op.type)


def _extend(op: arith.ExtF) -> Value:
    """By a shift, or LLVM would narrow the comparisons that follow."""
    word = arith.ExtUI(bits_of(op.input), type=with_element_type(op.type, i32))
    high = arith.ShLI(word, arith.Constant(16, word.type))
    return to_float(
        arith.Bitcast(high, type=with_element_type(op.type, f32)), element_type(op.type)
    )


def expand_bfloat_vectors(root: Operation) -> None:
    def on_vectors(rule: Pattern) -> Pattern:
        return Pattern(lambda op: rule(op) if has_bfloat_vector(op) else None, rule.roots)

    computing = promotion(_is_bfloat, [*arithmetic_ops(), *math.dialect.ops.values()])
    _, rounding = cast_patterns(_is_bfloat)
    convert(root, list(map(on_vectors, [computing, rounding, Pattern(_select), Pattern(_extend)])))
