"""CHLO's attributes."""

from pymlir.bytecode.codecs import Encoding
from pymlir.bytecode.encodings.stablehlo import enum_record
from pymlir.dialects import chlo

ENCODING = Encoding({0: enum_record(chlo.Direction), 1: enum_record(chlo.ComparisonType)})
