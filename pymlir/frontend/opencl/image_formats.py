"""Image formats and samplers, with the numbers that OpenCL gives them."""

from __future__ import annotations

from typing import NamedTuple

from pymlir.frontend.opencl.c_types import SCALARS, Numeric


class ChannelOrder(NamedTuple):
    code: int
    components: str
    """For red, green, blue and alpha: the channel that holds it as a letter from a, or 0 or 1."""

    @property
    def channels(self) -> int:
        return len(set(self.components) - set("01"))


class ChannelType(NamedTuple):
    code: int
    stored: Numeric
    suffix: str
    """That of the `read_image` and `write_image` that take it."""

    @property
    def is_normalized(self) -> bool:
        return self.suffix == "f" and not self.stored.is_float


CHANNEL_ORDERS = {
    name: ChannelOrder(0x10B0 + number, components)
    for name, number, components in (
        ("R", 0, "a001"), ("A", 1, "000a"), ("RG", 2, "ab01"), ("RA", 3, "a00b"),
        ("RGBA", 5, "abcd"), ("BGRA", 6, "cbad"), ("ARGB", 7, "bcda"), ("INTENSITY", 8, "aaaa"),
        ("LUMINANCE", 9, "aaa1"), ("DEPTH", 13, "a001"), ("sRGBA", 17, "abcd"),
        ("sBGRA", 18, "cbad"), ("ABGR", 19, "dcba"),
    )
}  # fmt: skip
CHANNEL_TYPES = {
    name: ChannelType(0x10D0 + number, SCALARS[stored], suffix)
    for name, number, stored, suffix in (
        ("SNORM_INT8", 0, "char", "f"), ("SNORM_INT16", 1, "short", "f"),
        ("UNORM_INT8", 2, "uchar", "f"), ("UNORM_INT16", 3, "ushort", "f"),
        ("SIGNED_INT8", 7, "char", "i"), ("SIGNED_INT16", 8, "short", "i"),
        ("SIGNED_INT32", 9, "int", "i"), ("UNSIGNED_INT8", 10, "uchar", "ui"),
        ("UNSIGNED_INT16", 11, "ushort", "ui"), ("UNSIGNED_INT32", 12, "uint", "ui"),
        ("HALF_FLOAT", 13, "half", "f"), ("FLOAT", 14, "float", "f"),
    )
}  # fmt: skip

# A sampler is one of each, or-ed together.
NORMALIZED_COORDS = {"FALSE": 0, "TRUE": 1}
ADDRESS_MODES = {"NONE": 0, "CLAMP_TO_EDGE": 2, "CLAMP": 4, "REPEAT": 6, "MIRRORED_REPEAT": 8}
FILTER_MODES = {"NEAREST": 0x10, "LINEAR": 0x20}


def macros() -> dict[str, int]:
    """The names of all these in OpenCL C, and of the formats that no image here has."""
    families = {
        "NORMALIZED_COORDS_": NORMALIZED_COORDS,
        "ADDRESS_": ADDRESS_MODES,
        "FILTER_": FILTER_MODES,
        "": {name: order.code for name, order in CHANNEL_ORDERS.items()}
        | {name: type.code for name, type in CHANNEL_TYPES.items()}
        | {"RGB": 0x10B4, "Rx": 0x10BA, "RGx": 0x10BB, "RGBx": 0x10BC, "sRGB": 0x10BF}
        | {"sRGBx": 0x10C0, "UNORM_SHORT_565": 0x10D4, "UNORM_SHORT_555": 0x10D5}
        | {"UNORM_INT_101010": 0x10D6},
    }
    return {f"CLK_{start}{name}": each[name] for start, each in families.items() for name in each}
