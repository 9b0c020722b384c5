"""Calls of OpenCL's built-in functions, whose names are mangled as in C++."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from pymlir.conversion.to_llvm.functions import Declarations
from pymlir.dialects import llvm
from pymlir.ir import MLIRError, Type, Value, VectorType

_SIGNED = {"i8": "c", "i16": "s", "i32": "i", "i64": "l", "f16": "Dh", "f32": "f", "f64": "d"}
_UNSIGNED = {"i8": "h", "i16": "t", "i32": "j", "i64": "m"}


def type_code(type: Type, unsigned: bool = False) -> str:
    if isinstance(type, VectorType):
        return f"Dv{type.num_elements}_{type_code(type.element, unsigned)}"
    if str(type) not in _SIGNED:
        raise MLIRError(f"OpenCL has no type '{type}'")
    return (_SIGNED | _UNSIGNED if unsigned else _SIGNED)[str(type)]


def pointer_code(pointer: Type, element: Type) -> str:
    """For a pointer to unsigned elements."""
    assert isinstance(pointer, llvm.PointerType)
    space = f"U3AS{pointer.address_space}" if pointer.address_space else ""
    return f"P{space}{type_code(element, unsigned=True)}"


def mangled(name: str, codes: Sequence[str]) -> str:
    """A vector type that comes again is a reference to its first use."""
    seen: list[str] = []
    text = f"_Z{len(name)}{name}"
    for code in codes:
        if code in seen:
            code = f"S{place - 1}_" if (place := seen.index(code)) else "S_"
        elif code.startswith("Dv"):
            seen.append(code)
        text += code
    return text if codes else f"{text}v"


def call_builtin(
    declarations: Declarations,
    name: str,
    arguments: Sequence[Value],
    output: Type = llvm.void,
    codes: Sequence[str] | None = None,
    pure: bool = False,
) -> llvm.Call:
    """`codes` has the mangled type of each parameter, where the arguments' own will not do."""
    codes = [type_code(each.type) for each in arguments] if codes is None else codes
    settings: dict[str, Any] = {"convergent": True, "no_unwind": True, "will_return": True}
    if pure:
        settings["memory_effects"] = llvm.MemoryEffectsAttr(*["none"] * 6)
    return declarations.call(
        mangled(name, codes), arguments, output, cconv="spir_funccc", **settings
    )
