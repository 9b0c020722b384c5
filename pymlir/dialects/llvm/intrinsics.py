"""Declares the ops that stand for LLVM intrinsics, a family to a table row."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from pymlir.dialects.llvm import types
from pymlir.dialects.llvm.base import Dictionaries, dialect
from pymlir.ir import IntegerAttr, UnitAttr, i1, i8, i16, i32, i64
from pymlir.ir.registry import declaring_dialect
from pymlir.ods import (
    AnyFloat,
    AnyType,
    AttrKind,
    BoolAttr,
    Op,
    OpValue,
    SignlessInteger,
    Trait,
    as_kind,
    attr,
    declare_op,
    fields,
    integer_attr,
)

CALL = "`(` operands `)` attr-dict `:` functional-type(operands, results)"
BARE_CALL = "operands attr-dict `:` functional-type(operands, results)"

KINDS: Mapping[str, Any] = {
    "any": types.AnyLLVM, "anything": AnyType, "int": SignlessInteger, "float": AnyFloat,
    "ints": types.Integers, "floats": types.Floats, "ptr": types.Pointer, "ptrs": types.Pointers,
    "vector": types.Vector, "mask": types.vector(i1), "intv": types.vector(SignlessInteger),
    "floatv": types.vector(AnyFloat), "ptrv": types.vector(types.Pointer),
    "token": types.TokenType(), "#bool": BoolAttr, "#integer": as_kind(IntegerAttr),
    "#flag": UnitAttr,
    **{str(each): each for each in (i1, i8, i16, i32, i64)},
    **{f"#{each}": integer_attr(each) for each in (i8, i16, i32, i64)},
}  # fmt: skip


class Intrinsic(Op):
    """An op that is one call of an LLVM intrinsic."""


class WithParameterAttributes(Op):
    """An intrinsic whose arguments and result may have LLVM's parameter attributes."""

    arg_attrs: Any = attr(Dictionaries, default=None, kw_only=True)
    res_attrs: Any = attr(Dictionaries, default=None, kw_only=True)


def _field(kind: Any, mark: str) -> Any:
    if kind is UnitAttr:
        return fields.flag(default=False)
    if isinstance(kind, AttrKind):
        if default := mark[1:]:
            return attr(kind, default=int(default) if default.isdigit() else default)
        return attr(kind, default=None) if mark else attr(kind)
    if mark == "*":
        return fields.variadic(kind, default=())
    return fields.optional(kind, default=None) if mark else fields.operand(kind)


def family(
    prefix: str,
    names: str,
    summary: str,
    signature: str,
    format: str | None = None,
    traits: Sequence[Trait] = (),
    bases: Sequence[type] = (),
    kinds: Mapping[str, Any] = KINDS,
    **members: Any,
) -> None:
    """Declare an op for each of `names`, all with one `signature`: `name:kind ... -> kind`.

    The fields stand in the order of the intrinsic's arguments. A kind that starts with `#` is an
    attribute. After a kind, `?` makes it optional, `*` variadic, and `=x` gives a default.
    """

    def declare() -> None:
        inputs, _, output = signature.partition("->")
        namespace: dict[str, Any] = {"traits": list(traits), "format": format}
        for field in inputs.split():
            name, _, marked = field.partition(":")
            word = marked.partition("=")[0].rstrip("?*")
            namespace[name] = _field(kinds[word], marked[len(word) :])
        if format and "type(operands" not in format:
            operands = [
                f"${k}" for k, v in namespace.items() if getattr(v, "role", "") == "operand"
            ]
            namespace["format"] = format.replace("operands", " `,` ".join(operands))
        is_optional = output.endswith("?")
        if output:
            result = fields.optional_result if is_optional else fields.result
            namespace["res"] = result(kinds[output.strip(" ?")])
        parents = (*bases, Intrinsic, *[OpValue] * (bool(output) and not is_optional))
        metaclass: Any = type(Op)
        base = metaclass("Family", parents, {**namespace, **members, "__module__": __name__})
        for name in names.split():
            declare_op(base, prefix + name, summary.format(name))

    declaring_dialect(prefix).ops.defer([prefix + name for name in names.split()], declare)


def intrinsic(name: str) -> Any:
    """The class of `llvm.intr.NAME`, to build as in `intrinsic("fma")(a, b, c)`."""
    return dialect.ops[f"llvm.intr.{name}"]
