"""StableHLO's attributes and types, as jaxlib and torch-mlir write them."""

from __future__ import annotations

from typing import TYPE_CHECKING

from pymlir.bytecode.codecs import (
    BOOL,
    SHAPE,
    SIGNED,
    TYPE,
    Codec,
    Encoding,
    Record,
    attribute_of,
    bits,
    case_of,
    fields,
    list_of,
)
from pymlir.dialects.stablehlo import attributes as hlo
from pymlir.dialects.stablehlo.base import TokenType
from pymlir.ir import f64
from pymlir.ods import AttrDef, EnumKind

if TYPE_CHECKING:
    from pymlir.bytecode.table_reader import Decoder

_DIMS = list_of(SIGNED)
_DOUBLE = bits(64).seen_as(f64.format.decode, f64.format.encode)


def enum_record(kind: EnumKind) -> Record:
    return fields(kind.definition, value=case_of(kind.enum))


def _in_order(kind: type[AttrDef], **others: Codec) -> Record:
    """All the parameters as declared: lists of dimensions, numbers, and the `others`."""
    usual = {name: _DIMS if p.syntax is hlo.DIMS else SIGNED for name, p in kind.parameters.items()}
    return fields(kind, **usual | others)


def _read_convolution(given: Decoder) -> hlo.ConvDimensions:
    """The file says where each dimension is, and the attribute what is in each place."""
    layouts = []
    for letters in ("bf", "io", "bf"):
        places: dict[int, int | str] = {given.signed(): letter for letter in letters}
        places |= {place: number for number, place in enumerate(_DIMS.read(given))}
        layouts.append(tuple([places[place] for place in range(len(places))]))
    return hlo.ConvDimensions(*layouts)


ENCODING = Encoding(
    {
        1: _in_order(hlo.ChannelHandle),
        2: enum_record(hlo.Direction),
        3: enum_record(hlo.ComparisonType),
        4: Record(hlo.ConvDimensions, Codec(_read_convolution)),
        5: _in_order(hlo.DotDimensions),
        6: enum_record(hlo.FftType),
        7: _in_order(hlo.GatherDimensions),
        8: enum_record(hlo.Precision),
        9: enum_record(hlo.RngAlgorithm),
        10: enum_record(hlo.RngDistribution),
        11: _in_order(hlo.ScatterDimensions),
        12: enum_record(hlo.TransposeKind),
        13: fields(hlo.Bounds, bounds=SHAPE),
        14: _in_order(hlo.OutputOperandAlias),
        15: _in_order(
            hlo.DotAlgorithm,
            lhs_precision_type=TYPE,
            rhs_precision_type=TYPE,
            accumulation_type=TYPE,
            allow_imprecise_accumulation=BOOL,
        ),
        16: enum_record(hlo.AccuracyMode),
        17: _in_order(
            hlo.ResultAccuracy,
            atol=_DOUBLE,
            rtol=_DOUBLE,
            mode=attribute_of(hlo.AccuracyMode.definition),
        ),
    },
    {0: fields(TokenType)},
)
