"""Numbers and element lists, once their type is known."""

from __future__ import annotations

import re
import struct
from binascii import a2b_hex
from collections.abc import Sequence
from contextlib import suppress
from io import BytesIO

from pymlir.ir.attribute import Attribute, Type
from pymlir.ir.attributes import FloatAttr, IntegerAttr, wrap_integer
from pymlir.ir.diagnostics import MLIRError
from pymlir.ir.elements import (
    DenseElementsAttr,
    DenseStringsAttr,
    Resource,
    SparseElementsAttr,
    is_bit,
    pack,
    scalar_of,
)
from pymlir.ir.integers import read_integer
from pymlir.ir.shaped import ShapedType, TensorType
from pymlir.ir.strings import unquote
from pymlir.ir.types import FloatType, IndexType, IntegerType, f64, i64
from pymlir.syntax.tables import TABLES

_STRING = TABLES.patterns["STRING"]
_ELEMENT = rf"(-?(?:{TABLES.patterns['NUMBER']})|true|false|{_STRING})"
_HEX_OPENING = re.compile(r'dense\s*<\s*(?="0x)')
_HEX_CHUNK = 1 << 20


def raw_number(text: str, type: Type) -> int:
    """The integer, or the bits of the float, that a literal stands for."""
    if text in ("true", "false"):
        if not is_bit(type):
            raise MLIRError("expected i1 type for 'true' or 'false' values")
        return wrap_integer(text == "true", type)
    if isinstance(type, FloatType):
        if "." in text:
            return type.format.encode(float(text))
        if not text.startswith("0x"):
            if "x" in text:
                raise MLIRError("hexadecimal float literal should not have a leading minus")
            error = MLIRError("unexpected decimal integer literal for a floating point value")
            raise error.note("add a trailing dot to make the literal a float")
        if int(text, 16) >> type.width:
            raise MLIRError("hexadecimal float constant out of range for type")
        return int(text, 16)
    if "." in text:
        raise MLIRError(f"floating point value not valid for type '{type}'")
    if not isinstance(type, IntegerType | IndexType):
        raise MLIRError(f"integer literal not valid for type '{type}'")
    value = read_integer(text)
    if text[0] == "-" and type.sign == "u":
        raise MLIRError("negative integer literal not valid for unsigned integer type")
    magnitude_bits = type.width - (value < 0 or type.sign == "s" or isinstance(type, IndexType))
    if (value if value >= 0 else ~value).bit_length() > max(magnitude_bits, 0):
        raise MLIRError(f"integer constant out of range for type '{type}'")
    return wrap_integer(value, type)


def number_attribute(text: str, type: Type | None) -> Attribute:
    type = type or (f64 if "." in text else i64)
    raw = raw_number(text, type)
    return FloatAttr(raw, type) if isinstance(type, FloatType) else IntegerAttr(raw, type)


def elements_attribute(token: str, type: Type | None) -> Attribute:
    """A whole `dense<...>` or `sparse<...>` token."""
    if not isinstance(type, ShapedType) or not type.is_static:
        raise MLIRError("elements literal needs a ranked type with a static shape")
    opening = _HEX_OPENING.match(token)
    if opening and isinstance(scalar_of(type.element), IntegerType | IndexType | FloatType):
        end = token.index('"', opening.end() + 1) + 1
        if not token[end:-1].strip():  # Weights come so, and may be too large to copy.
            return DenseElementsAttr.from_packed(type, hex_bytes(token, opening.end(), end))
    body = token[token.index("<") + 1 : -1]
    if "//" in body:
        body = re.sub(rf"({_STRING})|//.*", lambda match: match[1] or "", body)
    pieces = re.split(_ELEMENT, body)
    # What is left between the elements tells the shape: "[[e,e],[e,e]]".
    items, outline = pieces[1::2], "".join("\0".join(pieces[::2]).split())
    if token.startswith("dense"):
        return _dense(items, outline, type)
    return _sparse(items, outline, type)


def _outline_of(shape: Sequence[int], element: str) -> str:
    for size in reversed(shape):
        element = f"[{','.join([element] * size)}]"
    return element


def _dense(
    items: list[str], outline: str, type: ShapedType
) -> DenseElementsAttr | DenseStringsAttr:
    scalar = scalar_of(type.element)
    numeric = isinstance(scalar, IntegerType | IndexType | FloatType)
    if numeric and outline == "\0" and items[0].startswith('"'):
        return DenseElementsAttr.from_packed(type, hex_bytes(items[0]))
    element = "\0" if scalar is type.element else "(\0,\0)"
    if outline != element and (items or type.num_elements or outline.strip("[],")):
        counted = len(items) == type.num_elements * element.count("\0") > 0
        if not counted or outline != _outline_of(type.static_shape, element):
            raise MLIRError(f"the shape of the elements literal does not match type '{type}'")
    strings = [item for item in items if item[0] == '"'] if '"' in "".join(items) else []
    if len(strings) != (0 if numeric else len(items)):
        raise MLIRError(f"expected {'numbers' if numeric else 'strings'} for '{type.element}'")
    if not numeric:
        return DenseStringsAttr(type, tuple(map(unquote, strings)))
    return DenseElementsAttr(type, _packed(items, scalar))


def _packed(items: list[str], scalar: Type) -> bytes:
    packing = scalar.format.packing if isinstance(scalar, FloatType) else ""
    if packing and "".join(items).count(".") == len(items):
        numbers = list(map(float, items))
        if max(map(abs, numbers), default=0) < 65504:
            return struct.pack(f"<{len(items)}{packing[1]}", *numbers)
    raw = {text: raw_number(text, scalar) for text in dict.fromkeys(items)}
    return pack([raw[text] for text in items], scalar)


def hex_bytes(text: str, start: int = 0, end: int | None = None) -> bytes:
    """The bytes of the `"0x..."` string that is `text[start:end]`."""
    last, decoded = (end or len(text)) - 1, BytesIO()
    with suppress(ValueError):
        if text.startswith('"0x', start):
            for at in range(start + 3, last, _HEX_CHUNK):
                decoded.write(a2b_hex(text[at : min(at + _HEX_CHUNK, last)]))
            return decoded.getvalue()
    raise MLIRError("expected string containing hex digits starting with `0x`")


def read_blob(literal: str) -> tuple[memoryview, int]:
    """A resource's data and alignment. Its text has the alignment first, in four bytes."""
    blob = hex_bytes(literal)
    alignment = int.from_bytes(blob[:4], "little")
    if len(blob) < 4 or alignment.bit_count() > 1:
        raise MLIRError("a blob must start with 4 bytes that give its alignment")
    return memoryview(blob)[4:], alignment


def blob_literal(resource: Resource) -> str:
    """The inverse of `read_blob`."""
    digits = (resource.data or b"").hex().upper()
    return f'"0x{resource.alignment.to_bytes(4, "little").hex().upper()}{digits}"'


def _sparse(items: list[str], outline: str, type: ShapedType) -> SparseElementsAttr:
    split = re.fullmatch(r"(\[\[.*?\]\]|\[[^][]*\]|\0),(.+)|", outline)
    if split is None:
        raise MLIRError("expected sparse indices, a comma, and values")
    indices, values = split[1] or "", split[2] or ""
    given = indices.count("\0")
    count = max(indices.count("[") - 1, 0) if indices.startswith("[[") else given
    flat = indices.startswith("[\0")
    index_type = TensorType([count] if flat else [count, type.rank], i64)
    index_attribute = _dense(items[:given], indices, index_type)
    assert isinstance(index_attribute, DenseElementsAttr)
    value_attribute = _dense(items[given:], values, TensorType([count], type.element))
    return SparseElementsAttr(type, index_attribute, value_attribute)
