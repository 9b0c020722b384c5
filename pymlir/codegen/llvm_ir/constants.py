"""The text of constants, from attributes and from the regions that initialize globals."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import prod
from typing import Any

from pymlir.codegen.llvm_ir.images import stored_bytes
from pymlir.codegen.llvm_ir.types import TypeTexts, braced
from pymlir.dialects import llvm
from pymlir.ir import (
    ArrayAttr,
    Attribute,
    Block,
    ComplexType,
    DenseElementsAttr,
    DenseResourceAttr,
    ElementsAttr,
    FloatAttr,
    FloatType,
    IntegerAttr,
    IntegerType,
    MLIRError,
    Operation,
    SparseElementsAttr,
    StringAttr,
    SymbolRefAttr,
    Type,
    Value,
    VectorType,
    i8,
)
from pymlir.ir.integers import decimal_text, signed
from pymlir.ir.strings import from_bytes, quote

ZERO = "zeroinitializer"
SPECIAL: dict[Attribute, str] = {
    llvm.ZeroAttr(): ZERO,
    llvm.UndefAttr(): "undef",
    llvm.PoisonAttr(): "poison",
}
_EXPRESSIONS = frozenset("add sub xor trunc bitcast addrspacecast ptrtoint inttoptr".split())


def global_name(name: str) -> str:
    return f"@{quote(name)}"


def scalar_text(raw: int, type: Type) -> str:
    """An integer, or a float from its bits."""
    if isinstance(type, IntegerType):
        return decimal_text(signed(raw, type.width))
    if not isinstance(type, FloatType):
        raise MLIRError(f"a number cannot be a constant of type '{type}'")
    match type.keyword:
        case "f32":
            return f"0x{_as_double(raw, type):016X}"
        case "f128":
            return f"0xL{raw & 2**64 - 1:016X}{raw >> 64:016X}"
    letter = {"f16": "H", "bf16": "R", "f80": "K"}.get(type.keyword, "")
    return f"0x{letter}{raw:0{type.width // 4}X}"


def _as_double(bits: int, type: FloatType) -> int:
    """LLVM writes a float as the double of the same value, or of the same NaN payload."""
    if type.format.is_nan(bits):
        return bits >> 31 << 63 | 0x7FF << 52 | (bits & 2**23 - 1) << 29
    return type.format.convert(bits, FloatType("f64").format)


def _members(type: Type) -> Sequence[Type]:
    if isinstance(type, llvm.StructType):
        return type.body
    assert isinstance(type, llvm.ArrayType | VectorType)
    return [type.element] * (type.count if isinstance(type, llvm.ArrayType) else type.shape[0])


def _raw_elements(value: Attribute) -> Sequence[int]:
    """All the elements, or one for a splat."""
    if isinstance(value, DenseResourceAttr):
        value = DenseElementsAttr(value.type, bytes(stored_bytes(value)))
    if isinstance(value, DenseElementsAttr):
        return value.raw
    if not (isinstance(value, SparseElementsAttr) and isinstance(value.values, DenseElementsAttr)):
        raise MLIRError(f"'{value}' cannot be a constant of LLVM IR")
    shape, raw = value.type.static_shape, [0] * value.type.num_elements
    indices = iter(value.indices.elements())
    for each in value.values.elements():
        at = sum(int(next(indices).value) * prod(shape[dim + 1 :]) for dim in range(len(shape)))
        raw[at] = each.bits if isinstance(each, FloatAttr) else each.value
    return raw


class Constants:
    """Writes constants, without their own type."""

    def __init__(self, types: TypeTexts) -> None:
        self.types = types

    def aggregate(self, type: Type, texts: Sequence[str]) -> str:
        typed = [f"{self.types[t]} {text}" for t, text in zip(_members(type), texts, strict=True)]
        if isinstance(type, llvm.StructType):
            return braced(type, typed)
        return ("<{}>" if isinstance(type, VectorType) else "[{}]").format(", ".join(typed))

    def text(self, value: Attribute, type: Type) -> str:
        match value:
            case IntegerAttr(raw) | FloatAttr(raw):
                if isinstance(type, FloatType) and value.type is not type:
                    raise MLIRError(f"'{value}' cannot be a constant of type '{type}'")
                return scalar_text(raw, type)
            case StringAttr(text):
                return f"c{quote(text)}"
            case SymbolRefAttr(name):
                return global_name(name)
            case ArrayAttr(elements) if len(elements) == len(_members(type)):
                return self.aggregate(type, list(map(self.text, elements, _members(type))))
        is_complex = isinstance(value, ElementsAttr) and isinstance(value.type.element, ComplexType)
        return SPECIAL.get(value) or self._elements(_raw_elements(value), type, is_complex)

    def _elements(self, raw: Sequence[int], type: Type, is_complex: bool) -> str:
        if not any(raw):
            return ZERO
        if not isinstance(type, llvm.ArrayType | llvm.StructType | VectorType):
            return scalar_text(raw[0], type)
        if len(raw) == 1 and isinstance(type, VectorType):
            return f"splat ({self.types[type.element]} {scalar_text(raw[0], type.element)})"
        members = _members(type)
        if isinstance(type, llvm.ArrayType) and type.element is i8:
            data = bytes([each & 255 for each in raw]) * (type.count // len(raw))
            return f"c{quote(from_bytes(data))}"
        if len(raw) == (2 if is_complex and isinstance(type, llvm.ArrayType) else 1):
            return self.aggregate(
                type, [self._elements(raw, members[0], is_complex)] * len(members)
            )
        size, left = divmod(len(raw), len(members) or 1)
        if left or (size > 1 and isinstance(type, VectorType)):
            raise MLIRError(f"{len(raw)} elements cannot be a constant of type '{type}'")
        parts = [raw[start : start + size] for start in range(0, len(raw), size)]
        return self.aggregate(
            type, [self._elements(*each, is_complex) for each in zip(parts, members, strict=True)]
        )

    def initializer(self, block: Block, leaf: Callable[[Operation], str | None]) -> str:
        """What a region returns. `leaf` gives the text of the ops that are plain constants."""
        known: dict[Value, Any] = {}

        def typed(value: Value) -> str:
            return f"{self.types[value.type]} {self._joined(known[value], value.type)}"

        for op in block.ops[:-1]:
            mnemonic, found = op.name.removeprefix("llvm."), leaf(op)
            if isinstance(op, llvm.InsertValue):
                old = known[op.container]
                shared = not op.container.has_one_use
                known[op] = _inserted(old, op.type, op.position, known[op.value], shared)
                continue
            if isinstance(op, llvm.GetElementPtr):
                indices = [typed(i) if isinstance(i, Value) else f"i32 {i}" for i in op.indices]
                parts = ", ".join([self.types[op.elem_type], typed(op.base), *indices])
                found = f"getelementptr ({parts})"
            elif mnemonic in _EXPRESSIONS:
                target = f" to {self.types[op.result_types[0]]}" * (len(op.operands) == 1)
                found = f"{mnemonic} ({', '.join(map(typed, op.operands))}{target})"
            if found is None:
                raise op.error("cannot be part of a global's initializer in LLVM IR")
            known[op.results[0]] = found
        (returned,) = block.terminator.operands
        return self._joined(known[returned], returned.type)

    def _joined(self, parts: Any, type: Type) -> str:
        if isinstance(parts, str):
            return parts
        return self.aggregate(type, list(map(self._joined, parts, _members(type))))


def _inserted(whole: Any, type: Type, position: Sequence[int], part: Any, shared: bool) -> Any:
    """An aggregate is a list of its members, or the text that stands for each of them."""
    if not position:
        return part
    if isinstance(whole, str):
        if whole not in SPECIAL.values():
            raise MLIRError("an initializer can only insert into undef, poison or zero")
        whole = [whole] * len(_members(type))
    elif shared:
        whole = list(whole)
    step = position[0]
    inner = type.element if isinstance(type, llvm.ArrayType) else _members(type)[step]
    whole[step] = _inserted(whole[step], inner, position[1:], part, True)
    return whole
