"""Holds each bf16 in an i16 and computes in f32, since plain SPIR-V has no such type."""

from __future__ import annotations

from pymlir.codegen.xevm.retyping import NestedTypes, retype
from pymlir.dialects import llvm
from pymlir.dialects.llvm.arithmetic import FloatBinary
from pymlir.dialects.llvm.casts import Cast
from pymlir.dialects.llvm.intrinsics import Intrinsic
from pymlir.ir import (
    Attribute,
    DenseElementsAttr,
    FloatAttr,
    FloatType,
    IntegerAttr,
    Operation,
    Type,
    Value,
    VectorType,
    bf16,
    element_type,
    f32,
    i16,
    i32,
    insert,
    with_element_type,
)
from pymlir.ods import Pure
from pymlir.rewrite import Converted

_ARITHMETIC = FloatBinary, llvm.FNeg, llvm.FCmp, Cast, Intrinsic
_QUIET_NAN = 0x7FC0


def _storage(type: FloatType | VectorType) -> Type:
    return with_element_type(type, i16) if element_type(type) is bf16 else type


def _bits(number: Attribute) -> Attribute:
    if isinstance(number, FloatAttr) and number.type is bf16:
        return IntegerAttr(number.bits, i16)
    if isinstance(number, DenseElementsAttr) and number.type.element is bf16:
        return DenseElementsAttr(number.type.with_element(i16), number.data)
    return number


def _widened(bits: Value) -> Value:
    word = llvm.ZExt(bits, type=with_element_type(bits.type, i32))
    shifted = llvm.Shl(word, llvm.Constant(16, word.type))
    return llvm.Bitcast(shifted, type=with_element_type(bits.type, f32))


def _rounded(wide: Value) -> Value:
    """To the nearest, and on a tie to the even one."""
    word = llvm.Bitcast(wide, type=with_element_type(wide.type, i32))

    def number(value: int) -> Value:
        return llvm.Constant(value, word.type)

    is_odd = llvm.And(llvm.LShr(word, number(16)), number(1))
    nearest = llvm.LShr(llvm.Add(llvm.Add(word, number(0x7FFF)), is_odd), number(16))
    bits = llvm.Select(llvm.FCmp("uno", wide, wide), number(_QUIET_NAN), nearest)
    return llvm.Trunc(bits, type=with_element_type(wide.type, i16))


def _in_f32(op: Operation, new: Converted) -> Value | None:
    if isinstance(op, llvm.Constant):
        return llvm.Constant(_bits(op.value), new(op.type))
    if isinstance(op, llvm.AtomicRMW) and op.bin_op != "xchg":
        raise op.error("needs another type than bf16 on Intel's GPUs")
    if isinstance(op, llvm.Bitcast) or not (isinstance(op, _ARITHMETIC) and op.has(Pure)):
        return None
    operands = [_widened(new(v)) if element_type(v.type) is bf16 else v for v in op.operands]
    (type,) = op.result_types
    is_narrow = element_type(type) is bf16
    wide = with_element_type(type, f32) if is_narrow else type
    if isinstance(op, Cast) and operands[0].type is wide:
        value = operands[0]
    else:
        value = insert(op.create(operands, [wide], op.attributes, site=op.site)).results[0]
    return _rounded(value) if is_narrow else value


def emulate_bfloat(module: Operation) -> None:
    types = NestedTypes()
    types.rule(_storage)
    retype(module, types, _in_f32)
    for variable in module.walk(llvm.Global):
        if variable.value is not None:
            variable.value = _bits(variable.value)
