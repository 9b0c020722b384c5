"""The text of types."""

from __future__ import annotations

from pymlir.dialects import llvm
from pymlir.dialects.llvm.types import LLVMType, is_vector
from pymlir.ir import FloatType, IntegerType, MLIRError, Type, VectorType
from pymlir.ir.nesting import descend
from pymlir.ir.strings import quote

_FLOATS = {
    "f16": "half", "bf16": "bfloat", "f32": "float", "f64": "double", "f80": "x86_fp80",
    "f128": "fp128",
}  # fmt: skip


class TypeTexts(dict[Type, str]):
    """Each type's text, made when first asked for."""

    def __init__(self) -> None:
        self.definitions: dict[str, str] = {}
        self._depth = 0

    def __missing__(self, type: Type) -> str:
        self._depth += 1
        try:
            text = self[type] = descend(self._depth, self._text, type)
        finally:
            self._depth -= 1
        return text

    def _text(self, type: Type) -> str:
        match type:
            case IntegerType(width, "") if 0 < width <= 2**23:
                return f"i{width}"
            case FloatType(keyword) if keyword in _FLOATS:
                return _FLOATS[keyword]
            case VectorType(shape, element) if is_vector(type):
                return f"<{'vscale x ' * type.is_scalable}{shape[0]} x {self[element]}>"
            case llvm.PointerType(space):
                return f"ptr addrspace({space})" if space else "ptr"
            case llvm.ArrayType(count, element):
                return f"[{count} x {self[element]}]"
            case llvm.FuncType(output, inputs, is_variadic):
                texts = [self[each] for each in inputs] + ["..."] * is_variadic
                return f"{self[output]} ({', '.join(texts)})"
            case llvm.StructType():
                return self._struct(type)
            case llvm.TargetType(name, types, integers):
                parts = quote(name), *[self[each] for each in types], *map(str, integers)
                return f"target({', '.join(parts)})"
            case LLVMType():
                return type.full_name.removeprefix("llvm.")
        raise MLIRError(f"LLVM IR has no type '{type}'")

    def _struct(self, type: llvm.StructType) -> str:
        body = braced(type, [self[each] for each in type.body])
        if type.name is None:
            return body
        name = f"%{quote(type.name)}"
        if not type.is_reference:
            self.definitions[name] = f"{name} = type {'opaque' if type.is_opaque else body}"
        return name


def braced(type: llvm.StructType, members: list[str]) -> str:
    text = f"{{ {', '.join(members)} }}"
    return f"<{text}>" if type.is_packed else text
