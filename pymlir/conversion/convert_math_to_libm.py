"""Lowers math ops to calls of the C library."""

from __future__ import annotations

from pymlir.dialects import arith, func, math, vector
from pymlir.ir import (
    FunctionType,
    Operation,
    Symbols,
    Value,
    VectorType,
    bf16,
    detached,
    element_type,
    f16,
    f32,
    f64,
)
from pymlir.ir.attributes import UNIT
from pymlir.ir.symbols import nearest_symbol_table
from pymlir.rewrite import Pass, Pattern, Rewritten, convert, pattern
from pymlir.transforms.arith.narrow_floats import promotion
from pymlir.transforms.unroll_limit import unrolled_positions

__all__ = ["ConvertMathToLibm", "patterns"]

_NAMES = {
    math.dialect.ops[f"math.{name}"]: {"absf": "fabs", "powf": "pow"}.get(name, name)
    for name in """
        absf acos acosh asin asinh atan atan2 atanh cbrt ceil cos cosh erf erfc exp exp2 expm1 floor
        fma log log10 log1p log2 powf round roundeven sin sinh sqrt tan tanh trunc
    """.split()
}


def patterns() -> list[Pattern]:
    """Vectors are done an element at a time, and 16-bit floats in f32."""
    symbols = Symbols()

    def call(op: Operation, operands: list[Value]) -> Value:
        scalar, module = operands[0].type, nearest_symbol_table(op)
        if module is None:
            raise op.error("must be inside a module, to call the C library")
        name = _NAMES[type(op)] + "f" * (scalar is f32)
        if name not in symbols.table(module):
            signature = FunctionType((scalar,) * len(operands), (scalar,))
            with detached():
                declared = func.Func(name, signature, "private", attributes={"llvm.readnone": UNIT})
            symbols.insert(module, declared, module.regions[0].entry.first_op)
        return func.Call(name, operands, result_types=[scalar]).results[0]

    @pattern(roots=_NAMES)
    def call_libm(op: Operation) -> Rewritten:
        type = op.results[0].type
        if type in (f32, f64):
            return call(op, list(op.operands))
        if not isinstance(type, VectorType) or type.is_scalable:
            return None
        if element_type(type) not in (f32, f64):
            return None
        whole: Value = arith.Constant(0.0, type)
        for position in unrolled_positions(type.shape):
            element = call(op, [vector.Extract.at(each, *position) for each in op.operands])
            whole = vector.Insert.at(element, whole, *position)
        return whole

    return [call_libm, promotion((f16, bf16).__contains__, list(_NAMES))]


class ConvertMathToLibm(Pass, name="convert-math-to-libm"):
    """Lower math ops on floats to calls of the C library."""

    def run(self, root: Operation) -> None:
        convert(root, patterns())
