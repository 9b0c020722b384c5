"""The builtin attributes, types and locations."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from pymlir import ir
from pymlir.bytecode.codecs import (
    ATTRIBUTE,
    BOOL,
    NAME,
    SHAPE,
    STRING,
    TYPE,
    VARINT,
    Codec,
    Encoding,
    Record,
    attribute_of,
    bits,
    constant,
    fields,
    in_turn,
    list_of,
    only,
    type_of,
)
from pymlir.bytecode.encodings import later
from pymlir.ir import MLIRError
from pymlir.ir.attributes import Identity
from pymlir.ir.elements import pack, scalar_of, storage_bytes, unpack

if TYPE_CHECKING:
    from pymlir.bytecode.table_reader import Decoder
    from pymlir.bytecode.table_writer import Encoder

_SIGNS = ("", "s", "u")
_NUMBERS = ir.IntegerType | ir.IndexType | ir.FloatType

_TYPES, _SHAPED = list_of(TYPE), type_of(ir.ShapedType)
_LOCATION = attribute_of(ir.Location)
_BLOB = Codec(lambda given: given.blob(), lambda out, data: out.blob(data))
_RESOURCE = Codec(
    lambda given: given.tables.resource(given.varint()),
    lambda out, resource: out.varint(out.tables.resources[resource]),
)


def _built(kind: Any, codec: Codec, build: Any, split: Any) -> Record:
    """A record whose parts are not the parameters of `kind`."""
    return Record(kind, codec.seen_as(lambda parts: build(*parts), split))


def _number(kind: Any, types: Any) -> Record:
    typed = type_of(types)

    def read(given: Decoder) -> Any:
        type = typed.read(given)
        return kind(bits(type.width).read(given), type)

    def write(out: Encoder, number: Any) -> None:
        typed.write(out, number.type)
        bits(number.type.width).write(out, number.arguments[0])

    return Record(kind, Codec(read, write))


def _dictionary(*entries: tuple[str, ir.Attribute]) -> ir.Attribute:
    if len({name for name, _ in entries} - {""}) != len(entries):
        raise MLIRError("the bytecode is damaged: a dictionary has an empty or repeated key")
    return ir.DictionaryAttr(entries)


def _read_position(given: Decoder) -> ir.Location:
    return ir.FileLoc(NAME.read(given), given.varint(), given.varint(), None)


def _file_range(file: str, numbers: tuple[int, ...]) -> ir.Location:
    line, column = (*numbers, 0, 0)[:2]
    if len(numbers) <= 2:
        return ir.FileLoc(file, line, column)
    return ir.FileLoc(file, line, column, (numbers[2] if numbers[3:] else line, numbers[-1]))


def _dense_array(element: Any, count: int, data: memoryview) -> ir.Attribute:
    if len(data) != count * storage_bytes(element) or (element.width % 8 and element.width != 1):
        raise MLIRError("the bytecode is damaged: a dense array's data does not fit its type")
    return ir.DenseArrayAttr(element, tuple(unpack(bytes(data), element)))


def _dense(type: ir.ShapedType, data: memoryview) -> ir.Attribute:
    return ir.DenseElementsAttr.from_packed(type, bytes(data))


def _read_strings(given: Decoder) -> ir.Attribute:
    type, is_splat = _SHAPED.read(given), given.varint()
    if isinstance(scalar_of(type.element), _NUMBERS):
        raise given.damaged("strings stand for numbers")
    count = type.num_elements
    return ir.DenseStringsAttr(type, [STRING.read(given) for _ in range(1 if is_splat else count)])


def _write_strings(out: Encoder, dense: ir.DenseStringsAttr) -> None:
    _SHAPED.write(out, dense.type)
    out.varint(len(dense.values) == 1)
    for value in dense.values:
        STRING.write(out, value)


def _memref(*space: Codec) -> Record:
    def split(type: ir.MemRefType) -> tuple[Any, ...]:
        layout = type.layout or ir.AffineMap.identity(type.rank)
        return (type.memory_space, type.shape, type.element, layout)[not space :]

    codec = in_turn(*space, SHAPE, TYPE, attribute_of(ir.AffineMap | ir.StridedLayout))
    record = _built(ir.MemRefType, codec, lambda *p: ir.MemRefType(*p[-3:], *p[:-3]), split)
    return only(record, lambda type: (type.memory_space is not None) == bool(space))


_FLAT_SYMBOL = attribute_of(ir.SymbolRefAttr).seen_as(lambda ref: ref.root, ir.SymbolRefAttr)
_ENTRIES = list_of(in_turn(NAME, ATTRIBUTE))
_POSITION = fields(ir.FileLoc, file=NAME, line=VARINT, column=VARINT)
_FUSED = list_of(_LOCATION).seen_as(lambda parts: ir.FusedLoc(None, parts), lambda f: f.locations)
_INTEGER = VARINT.seen_as(
    lambda number: ir.IntegerType(number >> 2, _SIGNS[number & 3]),
    lambda type: type.width << 2 | _SIGNS.index(type.sign),
)
_VECTOR = _built(ir.VectorType, in_turn(SHAPE, TYPE), ir.VectorType, lambda v: v.arguments[:2])

_ATTRIBUTES = [
    fields(ir.ArrayAttr, elements=list_of(ATTRIBUTE)),
    _built(ir.DictionaryAttr, _ENTRIES, _dictionary, lambda each: each.entries),
    fields(ir.StringAttr, value=STRING),
    fields(ir.StringAttr, value=STRING, type=TYPE),
    fields(ir.SymbolRefAttr, root=NAME),
    fields(ir.SymbolRefAttr, root=NAME, nested=list_of(_FLAT_SYMBOL)),
    Record(ir.Type, TYPE),
    constant(ir.UNIT),
    _number(ir.IntegerAttr, ir.IntegerType | ir.IndexType),
    _number(ir.FloatAttr, ir.FloatType),
    fields(ir.CallSiteLoc, callee=_LOCATION, caller=_LOCATION),
    Record(ir.FileLoc, Codec(_read_position, _POSITION.codec.write)),
    only(Record(ir.FusedLoc, _FUSED), lambda fused: fused.metadata is None),
    fields(ir.FusedLoc, locations=list_of(_LOCATION), metadata=ATTRIBUTE),
    fields(ir.NameLoc, name=NAME, child=_LOCATION),
    constant(ir.UNKNOWN),
    fields(ir.DenseResourceAttr, type=_SHAPED, resource=_RESOURCE),
    _built(
        ir.DenseArrayAttr,
        in_turn(type_of(ir.IntegerType | ir.FloatType), VARINT, _BLOB),
        _dense_array,
        lambda array: (array.element, len(array.values), pack(array.values, array.element)),
    ),
    _built(ir.DenseElementsAttr, in_turn(_SHAPED, _BLOB), _dense, lambda d: (d.type, d.packed)),
    Record(ir.DenseStringsAttr, Codec(_read_strings, _write_strings)),
    fields(
        ir.SparseElementsAttr,
        type=_SHAPED,
        indices=attribute_of(ir.DenseElementsAttr),
        values=attribute_of(ir.DenseElementsAttr | ir.DenseStringsAttr),
    ),
    # Written as text, where its number ties it to its uses within other texts.
    Record(ir.DistinctAttr, Codec(lambda g: ir.DistinctAttr(Identity(), ATTRIBUTE.read(g)))),
    _built(
        ir.FileLoc,
        in_turn(NAME, list_of(VARINT)),
        _file_range,
        lambda at: (at.file, (at.line, at.column, *at.end)),
    ),
    *later.ATTRIBUTES,
]
_TYPE_RECORDS = [
    Record(ir.IntegerType, _INTEGER),
    constant(ir.index),
    fields(ir.FunctionType, inputs=_TYPES, results=_TYPES),
    *[constant(ir.FloatType(name)) for name in ("bf16", "f16", "f32", "f64", "f80", "f128")],
    fields(ir.ComplexType, element=TYPE),
    _memref(),
    _memref(ATTRIBUTE),
    constant(ir.none),
    fields(ir.TensorType, shape=SHAPE, element=TYPE),
    fields(ir.TensorType, encoding=ATTRIBUTE, shape=SHAPE, element=TYPE),
    fields(ir.TupleType, types=_TYPES),
    fields(ir.UnrankedMemRefType, element=TYPE),
    fields(ir.UnrankedMemRefType, memory_space=ATTRIBUTE, element=TYPE),
    fields(ir.UnrankedTensorType, element=TYPE),
    only(_VECTOR, lambda type: not type.is_scalable),
    fields(ir.VectorType, scalable=list_of(BOOL), shape=SHAPE, element=TYPE),
    *later.TYPES,
]

ENCODING = Encoding(dict(enumerate(_ATTRIBUTES)), dict(enumerate(_TYPE_RECORDS)))
