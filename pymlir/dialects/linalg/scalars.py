"""The scalar functions from which the bodies of named ops are made."""

from __future__ import annotations

from pymlir.dialects import arith
from pymlir.ir import (
    ComplexType,
    FloatType,
    IntegerType,
    MLIRError,
    Type,
    Value,
    i1,
    index,
    insert,
)
from pymlir.ir.builder import current_site
from pymlir.ir.registry import op_class
from pymlir.ods import Enum, EnumKind

UNARY = "exp log abs ceil floor negf reciprocal round sqrt rsqrt square tanh erf".split()

# For floats, for integers and for i1.
BINARY: dict[str, tuple[str | None, str | None, str | None]] = {
    "add": ("arith.addf", "arith.addi", "arith.ori"),
    "sub": ("arith.subf", "arith.subi", None),
    "mul": ("arith.mulf", "arith.muli", "arith.andi"),
    "div": ("arith.divf", "arith.divsi", None),
    "div_unsigned": (None, "arith.divui", None),
    "max_signed": ("arith.maximumf", "arith.maxsi", "arith.maxsi"),
    "min_signed": ("arith.minimumf", "arith.minsi", "arith.minsi"),
    "max_unsigned": (None, "arith.maxui", None),
    "min_unsigned": (None, "arith.minui", None),
    "powf": ("math.powf", None, None),
}

UnaryFn = EnumKind("linalg.unary_fn", Enum(" ".join(UNARY)), "A function of one scalar.")
BinaryFn = EnumKind("linalg.binary_fn", Enum(" ".join(BINARY)), "A function of two scalars.")
TernaryFn = EnumKind("linalg.ternary_fn", Enum("select"), "A function of three scalars.")
TypeFn = EnumKind(
    "linalg.type_fn", Enum("cast_signed cast_unsigned"), "How an integer is converted."
)
ElementwiseKind = EnumKind(
    "linalg.elementwise_kind",
    Enum(" ".join([*UNARY, *BINARY, "select"])),
    "The function that `linalg.elementwise` applies.",
)


def arity(function: str) -> int:
    return 1 if function in UNARY else 2 if function in BINARY else 3


def _build(name: str, *operands: Value) -> Value:
    op = op_class(name).create(operands, [operands[0].type], site=current_site())
    return insert(op).results[0]


def _complex(function: str, type: Type, *operands: Value) -> Value:
    op = op_class(f"complex.{function}").create(operands, [type], site=current_site())
    return insert(op).results[0]


def _to_complex(value: Value, type: ComplexType, cast: str) -> Value:
    old, part = value.type, type.element
    if isinstance(old, ComplexType):
        parts = [_complex(name, old.element, value) for name in ("re", "im")]
        return _complex("create", type, *[convert(each, part) for each in parts])
    real = convert(value, part, cast)
    return _complex("create", type, real, arith.Constant(0, part)) if real.type is part else value


def apply(function: str, *operands: Value) -> Value:
    """Build a function of scalars that have one type, apart from the condition of `select`."""
    if function == "select":
        return arith.Select(*operands)
    first, type = operands[0], operands[0].type
    if any(each.type is not type for each in operands):
        raise MLIRError(f"'{function}' requires the same type for all operands")
    if function in UNARY and isinstance(type, FloatType):
        if function == "reciprocal":
            return arith.DivF(arith.Constant(1.0, type), first)
        if function == "square":
            return arith.MulF(first, first)
        name = {"abs": "math.absf", "negf": "arith.negf"}.get(function, f"math.{function}")
        return _build(name, first)
    if isinstance(type, ComplexType) and function in ("add", "sub", "mul", "div"):
        return _complex(function, type, *operands)
    if function in BINARY and isinstance(type, FloatType | IntegerType):
        if op := BINARY[function][0 if isinstance(type, FloatType) else 2 if type is i1 else 1]:
            return _build(op, *operands)
    raise MLIRError(f"'{function}' is not supported for '{type}'")


def convert(value: Value, type: Type, cast: str = "cast_signed") -> Value:
    """Build the conversion of a scalar. Where there is none, the value stays as it is."""
    old, unsigned = value.type, cast == "cast_unsigned"
    if isinstance(type, ComplexType) and isinstance(type.element, FloatType) and old is not type:
        return _to_complex(value, type, cast)
    if old is index and isinstance(type, IntegerType):
        return arith.IndexCast(value, type=type)
    if not isinstance(old, IntegerType | FloatType) or not isinstance(
        type, IntegerType | FloatType
    ):
        return value
    if isinstance(old, FloatType) and isinstance(type, IntegerType):
        return (arith.FPToUI if unsigned else arith.FPToSI)(value, type=type)
    if isinstance(old, IntegerType) and isinstance(type, FloatType):
        return (arith.UIToFP if unsigned else arith.SIToFP)(value, type=type)
    if old.width == type.width:
        return value
    if isinstance(type, FloatType):
        return (arith.ExtF if old.width < type.width else arith.TruncF)(value, type=type)
    if old.width > type.width:
        return arith.TruncI(value, type=type)
    return (arith.ExtUI if unsigned else arith.ExtSI)(value, type=type)
