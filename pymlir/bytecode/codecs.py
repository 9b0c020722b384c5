"""Declaring how attributes and types are encoded: one `Record` serves to read and to write."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from pymlir.ir import DYNAMIC, Attribute, MLIRError, StringAttr, Type
from pymlir.ir.integers import unsigned

if TYPE_CHECKING:
    from pymlir.bytecode.table_reader import Decoder
    from pymlir.bytecode.table_writer import Encoder
    from pymlir.ods import Enum


class NotEncodableError(Exception):
    """A record cannot hold this value. The writer tries the next, and in the end writes text."""


def _read_only(out: Encoder, value: Any) -> None:
    raise NotEncodableError


class Codec(NamedTuple):
    """How one value is read and written."""

    read: Callable[[Decoder], Any]
    write: Callable[[Encoder, Any], None] = _read_only

    def seen_as(self, view: Callable[[Any], Any], store: Callable[[Any], Any]) -> Codec:
        """The codec of the values that `view` makes of this one's, and `store` turns back."""
        read, write = self
        return Codec(lambda given: view(read(given)), lambda out, value: write(out, store(value)))


class Record(NamedTuple):
    """An encoding of the attributes or types of one class."""

    kind: type[Attribute]
    codec: Codec


class Encoding(NamedTuple):
    """A dialect's records, by the code that opens each."""

    attributes: Mapping[int, Record]
    types: Mapping[int, Record] = {}


def fields(kind: Any, /, **codecs: Codec) -> Record:
    """These parameters of `kind`, in this order. The others must have their defaults."""
    omitted = {name: each.default for name, each in kind.parameters.items() if name not in codecs}

    def read(given: Decoder) -> Any:
        return kind(**{name: codec.read(given) for name, codec in codecs.items()})

    def write(out: Encoder, attribute: Attribute) -> None:
        if any(getattr(attribute, name) != default for name, default in omitted.items()):
            raise NotEncodableError
        for name, codec in codecs.items():
            codec.write(out, getattr(attribute, name))

    return Record(kind, Codec(read, write))


def only(record: Record, applies: Callable[[Any], bool]) -> Record:
    """The same record, written just where it `applies`."""

    def write(out: Encoder, attribute: Attribute) -> None:
        if not applies(attribute):
            raise NotEncodableError
        record.codec.write(out, attribute)

    return Record(record.kind, Codec(record.codec.read, write))


def constant(attribute: Attribute) -> Record:
    """An attribute that its code alone stands for."""
    nothing = Codec(lambda given: attribute, lambda out, _: None)
    return only(Record(type(attribute), nothing), lambda each: each is attribute)


def list_of(item: Codec) -> Codec:
    def write(out: Encoder, values: Any) -> None:
        out.varint(len(values))
        for value in values:
            item.write(out, value)

    return Codec(lambda given: tuple([item.read(given) for _ in range(given.count())]), write)


def in_turn(*codecs: Codec) -> Codec:
    """A tuple, with a codec for each position."""

    def write(out: Encoder, values: Any) -> None:
        for codec, value in zip(codecs, values, strict=True):
            codec.write(out, value)

    return Codec(lambda given: tuple([codec.read(given) for codec in codecs]), write)


def _checked(found: Attribute, kind: Any) -> Any:
    if not isinstance(found, kind):
        raise MLIRError(f"the bytecode is damaged: {type(found).__name__} is out of place")
    return found


def attribute_of(kind: Any = Attribute) -> Codec:
    """An entry of the table of attributes, which must be a `kind`."""
    return Codec(
        lambda given: _checked(given.tables.attributes[given.varint()], kind),
        lambda out, value: out.varint(out.tables.attributes[value]),
    )


def optional_attribute_of(kind: Any = Attribute) -> Codec:
    def read(given: Decoder) -> Any:
        number, is_there = given.flagged()
        return _checked(given.tables.attributes[number], kind) if is_there else None

    def write(out: Encoder, value: Attribute | None) -> None:
        out.flagged(0 if value is None else out.tables.attributes[value], value is not None)

    return Codec(read, write)


def type_of(kind: Any = Type) -> Codec:
    """An entry of the table of types, which must be a `kind`."""
    return Codec(
        lambda given: _checked(given.tables.types[given.varint()], kind),
        lambda out, value: out.varint(out.tables.types[value]),
    )


def optional(codec: Codec, view: Callable[[Any], Any], store: Callable[[Any], Any]) -> Codec:
    """As `seen_as`, with None left as it is."""
    return codec.seen_as(
        lambda stored: None if stored is None else view(stored),
        lambda value: None if value is None else store(value),
    )


def bits(width: int) -> Codec:
    """An unsigned number of a known width: a byte, a word, or a list of words."""
    if width <= 64:
        codec = BYTE if width <= 8 else SIGNED
    else:
        codec = list_of(SIGNED).seen_as(_from_words, _to_words)
    return codec.seen_as(lambda raw: unsigned(raw, width), lambda value: unsigned(value, width))


def _from_words(words: tuple[int, ...]) -> int:
    return int.from_bytes(b"".join([w.to_bytes(8, "little", signed=True) for w in words]), "little")


def _to_words(value: int) -> list[int]:
    return [value >> shift for shift in range(0, value.bit_length() or 1, 64)]


def case_of(enum: Enum) -> Codec:
    """An enum, as its number."""

    def view(number: int) -> Any:
        if (case := enum.from_number(number)) is None:
            raise MLIRError(f"the bytecode has the number {number} for {enum.description}")
        return case

    return VARINT.seen_as(view, enum.to_number)


def _write_optional_varint(out: Encoder, value: int | None) -> None:
    out.flagged(value or 0, value is not None)


BYTE = Codec(lambda given: given.byte(), lambda out, value: out.byte(value))
BOOL = BYTE.seen_as(bool, int)
VARINT = Codec(lambda given: given.varint(), lambda out, value: out.varint(unsigned(value, 64)))
OPTIONAL_VARINT = Codec(
    lambda given: number >> 1 if (number := given.varint()) & 1 else None, _write_optional_varint
)
SIGNED = Codec(lambda given: given.signed(), lambda out, value: out.signed(value))
SIZE = SIGNED.seen_as(
    lambda size: None if size == DYNAMIC else size, lambda size: DYNAMIC if size is None else size
)
SHAPE = list_of(SIZE)
STRING = Codec(
    lambda given: given.tables.strings[given.varint()],
    lambda out, value: out.varint(out.tables.strings[value]),
)
ATTRIBUTE, TYPE = attribute_of(), type_of()
NAME = attribute_of(StringAttr).seen_as(lambda string: string.value, StringAttr)
"""A string that is stored as an attribute."""
