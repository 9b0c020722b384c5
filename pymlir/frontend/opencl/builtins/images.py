"""The image functions: samplers' addressing and filtering, in software on every target."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial, reduce

from pymlir.dialects import scf
from pymlir.frontend.opencl.builtins import elementwise
from pymlir.frontend.opencl.builtins.call import Builtin, Call
from pymlir.frontend.opencl.builtins.texels import Texels, branch, holds
from pymlir.frontend.opencl.c_types import FLOAT, HALF, INT, UINT, ULONG, Numeric
from pymlir.frontend.opencl.flow import NOTHING
from pymlir.frontend.opencl.image_formats import ADDRESS_MODES, FILTER_MODES
from pymlir.frontend.opencl.numbers import (
    FALSE,
    TRUE,
    Number,
    assemble,
    both,
    choose,
    convert,
    either,
    known,
    lanes,
    truth,
)
from pymlir.frontend.opencl.operators import binary
from pymlir.frontend.opencl.pointers import Image, Operand
from pymlir.ir import MLIRError

_ADDRESS_BITS = 0xE
_Index = tuple[Number, Number]
"""A texel's position along one axis, and whether that is inside the image."""


def _image(call: Call, refused_access: str = "") -> Image:
    if not call.arguments or not isinstance(image := call.arguments[0], Image):
        raise call.mismatch()
    if image.type.access == refused_access:
        raise MLIRError(f"'{call.name}' cannot take a {refused_access} image")
    return image


def _coordinates(call: Call, image: Image, position: int, may_be_float: bool) -> list[Number]:
    count, given = image.type.dimensions + image.type.is_array, call.number(position)
    scalar = FLOAT if given.type.is_float and may_be_float else INT
    return lanes(call.number(position, scalar.with_lanes(4 if count == 3 else count)))[:count]


def _is_within(index: Number, size: Number) -> Number:
    return holds("<", convert(index, UINT), convert(size, UINT))


class _Sampling:
    """One read through a sampler, by the specification's formulas."""

    def __init__(self, call: Call, image: Image, texels: Texels, sampler: Number) -> None:
        self._call, self._image, self._texels = call, image, texels
        self._is_normalized = truth(binary("&", sampler, known(1, UINT)))
        self.is_linear = truth(binary("&", sampler, known(FILTER_MODES["LINEAR"], UINT)))
        mode = binary("&", sampler, known(_ADDRESS_BITS, UINT))
        self._is = {name: holds("==", mode, code) for name, code in ADDRESS_MODES.items()}

    def _apply(self, name: str, *arguments: Number) -> Number:
        return elementwise.apply(self._call, name, *arguments)

    def _clamped(self, index: Number, size: Number) -> Number:
        last = binary("-", size, known(1, size.type))
        return self._apply("clamp", index, known(0, size.type), last)

    def _in_texels(self, coordinate: Number, size: Number) -> Number:
        """A float coordinate, kept near enough to the image that an int can hold it."""
        if self._is["REPEAT"] is not FALSE:
            fraction = binary("-", coordinate, self._apply("floor", coordinate))
            coordinate = choose(self._is["REPEAT"], fraction, coordinate)
        if self._is["MIRRORED_REPEAT"] is not FALSE:
            turns = self._apply("rint", binary("*", coordinate, known(0.5, FLOAT)))
            folded = self._apply("fabs", binary("-", coordinate, binary("+", turns, turns)))
            coordinate = choose(self._is["MIRRORED_REPEAT"], folded, coordinate)
        scaled = choose(self._is_normalized, binary("*", coordinate, size), coordinate)
        return self._apply("clamp", scaled, known(-2, FLOAT), known(2**31 - 128, FLOAT))

    def _addressed(self, index: Number, size: Number) -> _Index:
        if self._is["REPEAT"] is not FALSE:
            lowered = choose(holds(">=", index, size), binary("-", index, size), index)
            wrapped = choose(holds("<", index, 0), binary("+", index, size), lowered)
            index = choose(self._is["REPEAT"], wrapped, index)
        clamps = either(self._is["CLAMP_TO_EDGE"], self._is["MIRRORED_REPEAT"])
        index = choose(clamps, self._clamped(index, size), index)
        return index, either(clamps, _is_within(index, size))

    def _layers(self, coordinates: Sequence[Number]) -> list[_Index]:
        if not self._image.type.is_array:
            return []
        layer, count = coordinates[-1], self._image.sizes[self._image.type.dimensions]
        if layer.type.is_float:
            layer = convert(self._clamped(self._apply("rint", layer), convert(count, FLOAT)), INT)
        return [(self._clamped(layer, count), TRUE)]

    def _texel(self, indices: Sequence[_Index]) -> Sequence[Number]:
        position, insides = zip(*indices, strict=True)
        return self._texels.read(position, reduce(both, insides))

    def _axes(self, coordinates: Sequence[Number]) -> list[tuple[Number, Number]]:
        return list(
            zip(coordinates[: self._image.type.dimensions], self._image.sizes, strict=False)
        )

    def nearest(self, coordinates: Sequence[Number]) -> Sequence[Number]:
        indices = []
        for each, size in self._axes(coordinates):
            if each.type.is_float:
                each = convert(self._apply("floor", self._in_texels(each, size)), INT)
            indices.append(self._addressed(each, size))
        return self._texel([*indices, *self._layers(coordinates)])

    def linear(self, coordinates: Sequence[Number]) -> Sequence[Number]:
        axes = []
        for each, size in self._axes(coordinates):
            centred = binary("-", self._in_texels(each, size), known(0.5, FLOAT))
            below = self._apply("floor", centred)
            pair = [binary("+", convert(below, INT), known(step, INT)) for step in (0, 1)]
            axes.append((binary("-", centred, below), [self._addressed(e, size) for e in pair]))

        def blended(count: int, later: list[_Index]) -> Sequence[Number]:
            if not count:
                return self._texel(later)
            share, pair = axes[count - 1]
            lows, highs = (blended(count - 1, [index, *later]) for index in pair)
            rest = binary("-", known(1, FLOAT), share)
            return [
                binary("+", binary("*", rest, low), binary("*", share, high))
                for low, high in zip(lows, highs, strict=True)
            ]

        return blended(len(axes), self._layers(coordinates))


def _colour_type(image: Image, texels: Texels, suffix: str) -> Numeric:
    return (HALF if suffix == "h" else texels.type).with_lanes(1 if image.type.is_depth else 4)


def _read(suffix: str, call: Call) -> Number:
    image, has_sampler = _image(call, "write_only"), len(call.arguments) > 2
    call.expect(2 + has_sampler)
    texels = Texels(call, image, suffix.replace("h", "f"))
    sampling = _Sampling(
        call, image, texels, call.number(1, UINT) if has_sampler else known(0, UINT)
    )
    coordinates = _coordinates(call, image, -1, may_be_float=has_sampler)
    filters = sampling.is_linear if coordinates[0].type.is_float and texels.type.is_float else FALSE
    colour = branch(
        filters, *[partial(each, coordinates) for each in (sampling.linear, sampling.nearest)]
    )
    type = _colour_type(image, texels, suffix)
    return assemble([convert(each, type.scalar) for each in colour[: type.lanes]])


def _write(suffix: str, call: Call) -> Operand:
    """Outside the image it does nothing, as on GPUs."""
    image = _image(call, "read_only")
    call.expect(3)
    texels, position = (
        Texels(call, image, suffix.replace("h", "f")),
        _coordinates(call, image, 1, False),
    )
    given = lanes(call.number(2, _colour_type(image, texels, suffix)))
    colour = [convert(each, texels.type) for each in given * (4 // len(given))]
    with scf.when(reduce(both, map(_is_within, position, image.sizes)).emit()):
        texels.write(position, colour)
    return NOTHING


def _query(name: str, call: Call) -> Number:
    call.expect(1)
    image = _image(call)
    count, sizes = image.type.dimensions, image.sizes
    answers = dict(zip(("width", "height", "depth"), sizes[:count], strict=False))
    answers |= {"channel_order": image.order, "channel_data_type": image.channel_type}
    if name == "dim" and count > 1:
        return assemble([*sizes[:count], *[known(0, INT)] * (count == 3)])
    if name == "array_size" and image.type.is_array:
        return convert(sizes[count], ULONG)
    if name not in answers:
        raise call.mismatch()
    if name == "channel_data_type":
        image.uses.add("any")
    return answers[name]


_QUERIES = "width height depth dim array_size channel_order channel_data_type".split()
BUILTINS: dict[str, Builtin] = {
    **{f"read_image{suffix}": partial(_read, suffix) for suffix in ("f", "h", "i", "ui")},
    **{f"write_image{suffix}": partial(_write, suffix) for suffix in ("f", "h", "i", "ui")},
    **{f"get_image_{name}": partial(_query, name) for name in _QUERIES},
}
