"""Images and samplers as arguments, and the checks on them before a launch."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from pymlir.frontend.opencl.c_types import ImageType
from pymlir.frontend.opencl.image_formats import (
    ADDRESS_MODES,
    CHANNEL_ORDERS,
    CHANNEL_TYPES,
    FILTER_MODES,
)
from pymlir.ir import MLIRError
from pymlir.opencl.dtypes import dtype_of

T = TypeVar("T")
_USUAL_ORDERS = {1: "R", 2: "RG", 4: "RGBA"}
_MOST_TEXELS = 2**31 - 256
"""Along one axis: coordinates are ints."""


def _named(what: str, name: str, known: Mapping[str, T]) -> T:
    if name not in known:
        raise MLIRError(f"there is no {what} {name!r}; there are {', '.join(known)}")
    return known[name]


@dataclass(frozen=True)
class Sampler:
    """The argument for a `sampler_t`. Modes have OpenCL's names, without their prefixes."""

    normalized_coords: bool = False
    addressing: str = "CLAMP_TO_EDGE"
    filter: str = "NEAREST"

    def __post_init__(self) -> None:
        if self.addressing.endswith("REPEAT") and not self.normalized_coords:
            raise MLIRError(f"the addressing mode {self.addressing} needs normalized coordinates")
        int(self)

    def __int__(self) -> int:
        addressing = _named("addressing mode", self.addressing, ADDRESS_MODES)
        return (
            bool(self.normalized_coords) | addressing | _named("filter", self.filter, FILTER_MODES)
        )


@dataclass(frozen=True, eq=False)
class Image:
    """An array as an image: its layers or depth, its rows, its columns, then its channels.

    With one channel, that last axis may be left out. Without an order, it is R, RG or RGBA.
    Without a channel type, it is the one of the array's dtype that suits the kernel.
    """

    array: Any
    channel_order: str | None = None
    channel_type: str | None = None

    def __post_init__(self) -> None:
        _named("channel order", self.channel_order or "R", CHANNEL_ORDERS)
        _named("channel type", self.channel_type or "FLOAT", CHANNEL_TYPES)


def describe(
    image: Image,
    shape: tuple[int, ...],
    dtype: np.dtype[Any],
    type: ImageType,
    uses: Collection[str],
) -> list[int]:
    """The arguments that specs/kernel-abi.md gives an image, whose array has this shape."""
    rank = type.dimensions + type.is_array
    sizes, channels = shape[:rank], shape[rank:] or (1,)
    if len(sizes) < rank or len(channels) > 1 or not all(0 < n <= _MOST_TEXELS for n in sizes):
        raise MLIRError(
            f"needs {rank} axes with texels, and then the channels, not the shape {shape}"
        )
    order = image.channel_order or ("DEPTH" if type.is_depth else _USUAL_ORDERS.get(channels[0]))
    if order is None or CHANNEL_ORDERS[order].channels != channels[0]:
        raise MLIRError(f"has {channels[0]} channels, which do not suit {order or 'R, RG or RGBA'}")
    if type.is_depth != (order == "DEPTH"):
        raise MLIRError(f"cannot have the channel order {order}")
    name = _channel_type(image, dtype, uses)
    if order.startswith("s") and name != "UNORM_INT8":
        raise MLIRError(f"has the order {order}, which needs UNORM_INT8, not {name}")
    return [*[*reversed(sizes), 1, 1][:3], CHANNEL_ORDERS[order].code, CHANNEL_TYPES[name].code]


def _channel_type(image: Image, dtype: np.dtype[Any], uses: Collection[str]) -> str:
    names = [image.channel_type] if image.channel_type else list(CHANNEL_TYPES)
    names = [name for name in names if dtype_of(CHANNEL_TYPES[name].stored) == dtype]
    if not names:
        raise MLIRError(f"holds {dtype}, which is not {image.channel_type or 'a channel type'}")
    for name in names:
        if set(uses) <= {suffix := CHANNEL_TYPES[name].suffix} or {"any", suffix} <= set(uses):
            return name
    functions = " and ".join(f"*_image{each}" for each in sorted(uses) if each != "any")
    if not functions:
        return names[0]
    raise MLIRError(f"is {' or '.join(names)}, but the kernel accesses it with {functions}")
