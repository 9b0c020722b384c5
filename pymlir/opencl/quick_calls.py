"""The usual call on the CPU, checked and packed by straight-line Python written for the kernel.

Some programs launch a small kernel thousands of times. Whatever is unusual about a call, wrong or
not, sends it to the general `Checker`.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from ctypes import addressof, c_char
from struct import error as PackingError
from typing import TYPE_CHECKING, Any

import numpy as np

from pymlir.frontend.opencl.c_types import Numeric, PointerTo
from pymlir.opencl.arguments import dtype_of
from pymlir.opencl.passing import Packet

if TYPE_CHECKING:
    from pymlir.frontend.opencl.kernels import Signature

QuickPack = Callable[[Sequence[Any], Sequence[int]], int | None]
"""From a call's arguments and its last ones to what `Packet.pack` gives, or None."""


def _never(arguments: Sequence[Any], trailing: Sequence[int]) -> None:
    return None


def quick_pack(signature: Signature, packet: Packet | None) -> QuickPack:
    """For kernels whose parameters are scalars, or point to global or constant numbers."""
    if packet is None:
        return _never
    names: dict[str, Any] = {
        "ndarray": np.ndarray, "addressof": addressof, "from_buffer": c_char.from_buffer,
        "packet": packet, "pack_into": packet.layout.pack_into,
        "Unusual": (TypeError, ValueError, OverflowError, PackingError),
    }  # fmt: skip
    usual, spans, arrays, fields = ["True"], [], [], []
    for at, parameter in enumerate(signature.parameters):
        type = parameter.declared.type
        if isinstance(type, Numeric) and not type.is_vector:
            names[f"types{at}"] = dtype_of(type).type, float if type.is_float else int
            usual.append(f"type(a{at}) in types{at}")
            if not type.is_float:
                usual.append("{} <= a{at} <= {}".format(*type.limits, at=at))
            fields.append(f"a{at}")
        elif isinstance(type, PointerTo) and type.target.space != "local":
            if not isinstance(type.target.type, Numeric):
                return _never
            dtype = names[f"dtype{at}"] = dtype_of(type.target.type)
            usual.append(f"type(a{at}) is ndarray and a{at}.dtype is dtype{at}")
            # This refuses an array that is read-only, empty or not C-contiguous.
            spans.append(f"s{at} = addressof(from_buffer(a{at})); n{at} = a{at}.nbytes")
            arrays.append((at, dtype.alignment))
            fields.append(f"s{at}, s{at}, 0, n{at} // {packet.element_sizes[at]}, 1")
        else:
            return _never
    clashes = [f"s{at} % {alignment}" for at, alignment in arrays] + [
        f"-n{one} < s{one} - s{other} < n{other}" for one, other in signature.rivals
    ]
    source = f"""
def pack(arguments, trailing):
    try:
        [{", ".join(f"a{at}" for at in range(len(signature.parameters)))}] = arguments
        if {" and ".join(usual)}:
            {"; ".join(spans)}
            if not ({" or ".join(clashes)}):
                pack_into(packet.words, 0, {", ".join([*fields, "*trailing"])})
                return packet.address
    except Unusual:
        pass
"""
    exec(source, names)
    pack: QuickPack = names["pack"]
    return pack
