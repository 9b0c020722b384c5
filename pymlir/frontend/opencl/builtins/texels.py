"""Reading and writing one texel, in whatever format its image has.

The format is an argument of the kernel. Once that is a constant, all but one branch folds away.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from pymlir.dialects import scf
from pymlir.frontend.opencl.builtins import elementwise
from pymlir.frontend.opencl.builtins.call import Call
from pymlir.frontend.opencl.builtins.conversions import saturated
from pymlir.frontend.opencl.c_types import FLOAT, INT, LONG, UINT, ULONG
from pymlir.frontend.opencl.image_formats import CHANNEL_ORDERS, CHANNEL_TYPES, ChannelType
from pymlir.frontend.opencl.numbers import Number, choose, convert, either, known, truth
from pymlir.frontend.opencl.operators import binary
from pymlir.frontend.opencl.pointers import Image, Pointer
from pymlir.ir import Value

COMPONENT_TYPES = {"f": FLOAT, "i": INT, "ui": UINT}
_SOURCES = "abcd01"
_ENTRY_BITS = 3
_Numbers = Sequence[Number]


def holds(symbol: str, left: Number, right: Number | float) -> Number:
    """A comparison, as a bool."""
    return truth(
        binary(symbol, left, right if isinstance(right, Number) else known(right, left.type))
    )


def branch(
    test: Number, then: Callable[[], _Numbers], otherwise: Callable[[], _Numbers]
) -> _Numbers:
    """Some scalars from one side or the other. As a vector they would keep lanes from SIMD."""
    if test.is_known:
        return then() if test.data else otherwise()
    built: list[Number] = []

    def side(build: Callable[[], _Numbers]) -> list[Value]:
        built[:] = build()
        return [each.emit() for each in built]

    results = scf.if_(test.data, partial(side, then), partial(side, otherwise))
    return [Number(like.type, result) for like, result in zip(built, results, strict=True)]


class Texels:
    """The accesses of one call. `suffix` is a key of `COMPONENT_TYPES`."""

    def __init__(self, call: Call, image: Image, suffix: str) -> None:
        self._call, self._image, self.type = call, image, COMPONENT_TYPES[suffix]
        self._formats = [each for each in CHANNEL_TYPES.values() if each.suffix == suffix]
        orders = list(CHANNEL_ORDERS.values())
        self._channels = self._by_order([each.channels for each in orders])
        self._sources = [
            self._by_order([_SOURCES.index(each.components[at]) for each in orders])
            for at in range(4)
        ]
        image.uses.add(suffix)

    def _by_order(self, entries: Sequence[int]) -> Number:
        """The entry for the image's channel order, from a table in one word."""
        first = CHANNEL_ORDERS["R"].code
        pairs = zip(CHANNEL_ORDERS.values(), entries, strict=True)
        table = sum(entry << _ENTRY_BITS * (order.code - first) for order, entry in pairs)
        shift = binary(
            "*", binary("-", self._image.order, known(first, INT)), known(_ENTRY_BITS, INT)
        )
        entry = binary("&", binary(">>", known(table, ULONG), shift), known(7, ULONG))
        return convert(entry, LONG)

    def _by_format(self, build: Callable[[ChannelType], _Numbers], start: int = 0) -> _Numbers:
        format = self._formats[start]
        if format is self._formats[-1]:
            return build(format)
        matches = holds("==", self._image.channel_type, format.code)
        return branch(matches, partial(build, format), partial(self._by_format, build, start + 1))

    def _first_channel(self, position: _Numbers) -> Number:
        found = known(0, LONG)
        for coordinate, size in reversed(list(zip(position, self._image.sizes, strict=False))):
            found = binary("+", binary("*", found, convert(size, LONG)), coordinate)
        return binary("*", found, self._channels)

    def _place(self, format: ChannelType, first: Number, source: Number) -> Pointer:
        channel = choose(holds("<", source, 4), source, known(0, LONG))
        return self._image.texels.retyped(format.stored).moved(first).moved(channel)

    def _is_srgb(self) -> Number:
        codes = [order.code for name, order in CHANNEL_ORDERS.items() if name.startswith("s")]
        return either(*[holds("==", self._image.order, code) for code in codes])

    def _gamma(self, convert_one: Callable[[Number], Number], colour: _Numbers) -> _Numbers:
        return branch(
            self._is_srgb(), lambda: [*map(convert_one, colour[:3]), colour[3]], lambda: colour
        )

    def _to_linear(self, value: Number) -> Number:
        base = binary("/", binary("+", value, known(0.055, FLOAT)), known(1.055, FLOAT))
        curve = elementwise.apply(self._call, "pow", base, known(2.4, FLOAT))
        return choose(holds("<=", value, 0.04045), binary("/", value, known(12.92, FLOAT)), curve)

    def _to_srgb(self, value: Number) -> Number:
        power = elementwise.apply(self._call, "pow", value, known(1 / 2.4, FLOAT))
        curve = binary("-", binary("*", power, known(1.055, FLOAT)), known(0.055, FLOAT))
        return choose(holds("<", value, 0.0031308), binary("*", value, known(12.92, FLOAT)), curve)

    def read(self, position: _Numbers, is_inside: Number) -> _Numbers:
        """Red, green, blue and alpha. Outside the image they are the border's."""

        def load(first: Number, format: ChannelType) -> _Numbers:
            places = [self._place(format, first, source) for source in self._sources]
            stored = [self._call.memory.load_number(each, format.stored) for each in places]
            colour = [convert(each, self.type) for each in stored]
            if format.is_normalized:
                colour = [
                    binary("/", each, known(format.stored.limits[1], FLOAT)) for each in colour
                ]
            if format.is_normalized and format.stored.kind == "s":
                return [elementwise.apply(self._call, "max", e, known(-1, FLOAT)) for e in colour]
            is_gamma_coded = format is CHANNEL_TYPES["UNORM_INT8"]
            return self._gamma(self._to_linear, colour) if is_gamma_coded else colour

        colour = branch(
            is_inside,
            lambda: self._by_format(partial(load, self._first_channel(position))),
            lambda: [known(0, self.type)] * 4,
        )
        return [
            choose(holds("<", source, 4), each, convert(holds("==", source, 5), self.type))
            for each, source in zip(colour, self._sources, strict=True)
        ]

    def write(self, position: _Numbers, colour: _Numbers) -> None:
        first = self._first_channel(position)

        def store(format: ChannelType) -> _Numbers:
            is_gamma_coded = format is CHANNEL_TYPES["UNORM_INT8"]
            values = self._gamma(self._to_srgb, colour) if is_gamma_coded else colour
            # Red last: where one channel holds several components, it is the one that counts.
            for value, source in reversed(list(zip(values, self._sources, strict=True))):
                with scf.when(holds("<", source, 4).emit()):
                    place = self._place(format, first, source)
                    self._call.memory.store(place, self._encoded(value, format))
            return ()

        self._by_format(store)

    def _encoded(self, value: Number, format: ChannelType) -> Number:
        if format.stored.is_float:
            return convert(value, format.stored)
        if format.is_normalized:
            scaled = binary("*", value, known(format.stored.limits[1], FLOAT))
            value = elementwise.apply(self._call, "rint", scaled)
        return saturated(value, format.stored)
