"""Shardy's meshes and shardings. The dialect keeps a sharding as text, which is made here."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from pymlir.bytecode.codecs import (
    BOOL,
    NAME,
    OPTIONAL_VARINT,
    SIGNED,
    STRING,
    Codec,
    Encoding,
    Record,
    attribute_of,
    fields,
    in_turn,
    list_of,
    optional_attribute_of,
)
from pymlir.dialects import sdy
from pymlir.ir import Attribute, SymbolRefAttr
from pymlir.ir.strings import quote
from pymlir.syntax import AttributePrinter


class _Part(Attribute):
    """What has an entry in the file, but in the dialect is only part of an attribute."""

    def text(self, printer: AttributePrinter) -> str:
        return f"#sdy<{self.spelling}>"

    @property
    def spelling(self) -> str:
        raise NotImplementedError


class _MeshAxis(_Part):
    name: str
    size: int

    @property
    def spelling(self) -> str:
        return f"{quote(self.name)}={self.size}"


class _SubAxis(_Part):
    pre_size: int
    size: int

    @property
    def spelling(self) -> str:
        return f":({self.pre_size}){self.size}"


class _Axis(_Part):
    name: str
    part: _SubAxis | None

    @property
    def spelling(self) -> str:
        return quote(self.name) + (self.part.spelling if self.part else "")


class _Dimension(_Part):
    axes: tuple[_Axis, ...]
    is_closed: bool
    priority: int | None

    @property
    def spelling(self) -> str:
        priority = "" if self.priority is None else f"p{self.priority}"
        return f"{{{_listed(self.axes, *['?'] * (not self.is_closed))}}}{priority}"


def _listed(parts: Iterable[_Part], *more: str) -> str:
    return ", ".join([*[part.spelling for part in parts], *more])


def _sharding(mesh: Attribute, dimensions: Iterable[_Part], *axes: Iterable[_Part]) -> Attribute:
    named = zip(("replicated", "unreduced"), axes, strict=False)
    rest = "".join([f", {name}={{{_listed(listed)}}}" for name, listed in named if listed])
    return sdy.Sharding(f"<{str(mesh).removeprefix('#sdy.')}, [{_listed(dimensions)}]{rest}>")


def _made(kind: type[Attribute], build: Callable[..., Attribute], *parts: Codec) -> Record:
    return Record(kind, Codec(lambda given: build(*in_turn(*parts).read(given))))


_AXES = list_of(attribute_of(_Axis))
_SHARDING = attribute_of(SymbolRefAttr | sdy.MeshShape), list_of(attribute_of(_Dimension)), _AXES
_MESH_AXIS = Codec(lambda given: attribute_of(_MeshAxis).read(given).arguments)
_PER_VALUE = _made(
    sdy.Shardings,
    lambda shardings: sdy.Shardings(f"<[{', '.join([each.body for each in shardings])}]>"),
    list_of(attribute_of(sdy.Sharding)),
)

ENCODING = Encoding(
    {
        0: fields(sdy.ManualAxes, axes=list_of(NAME)),
        1: fields(_MeshAxis, name=STRING, size=SIGNED),
        2: fields(sdy.MeshShape, axes=list_of(_MESH_AXIS), device_ids=list_of(SIGNED)),
        3: fields(_SubAxis, pre_size=SIGNED, size=SIGNED),
        4: fields(_Axis, name=STRING, part=optional_attribute_of(_SubAxis)),
        5: fields(_Dimension, axes=_AXES, is_closed=BOOL, priority=OPTIONAL_VARINT),
        6: _made(sdy.Sharding, _sharding, *_SHARDING),
        7: _PER_VALUE,
        15: _made(sdy.Sharding, _sharding, *_SHARDING, _AXES),
        16: _PER_VALUE,
    }
)
