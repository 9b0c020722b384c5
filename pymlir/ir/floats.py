"""Binary floating-point formats: exact conversion between bit patterns, numbers and text."""

from __future__ import annotations

import math
import struct
from typing import NamedTuple


class FloatFormat(NamedTuple):
    """How a float type lays out its bits."""

    exponent_bits: int
    fraction_bits: int
    bias: int
    # "ieee": infinities and NaNs. "ones": only NaN, all ones. "zero": only NaN, in place of -0.
    # "none": every pattern is finite.
    specials: str = "ieee"
    signed: bool = True
    explicit_one: bool = False
    packing: str = ""  # The `struct` code, where there is one.

    @property
    def width(self) -> int:
        return self.signed + self.exponent_bits + self.explicit_one + self.fraction_bits

    @property
    def sign_bit(self) -> int:
        return self.signed << self.width - 1

    @property
    def _top_exponent(self) -> int:
        """The all-ones exponent, in place; with x87's integer bit."""
        ones = (1 << self.exponent_bits + self.explicit_one) - 1
        return ones << self.fraction_bits

    @property
    def largest(self) -> int:
        """The bits of the largest finite value."""
        if self.specials == "ieee":
            return self._top_exponent - 1 - (self.explicit_one << self.fraction_bits)
        return (1 << self.width - self.signed) - 1 - (self.specials == "ones")

    @property
    def nan(self) -> int:
        """The bits of the default quiet NaN; of the largest value, where there is no NaN."""
        if self.specials == "ieee":
            return self._top_exponent | 1 << self.fraction_bits - 1
        if self.specials == "zero":
            return self.sign_bit
        return (1 << self.width - self.signed) - 1

    def infinity(self, negative: bool = False) -> int:
        """The bits of what overflow gives."""
        bits = self._top_exponent if self.specials == "ieee" else self.nan
        return bits | (self.sign_bit if negative else 0)

    def is_finite(self, bits: int) -> bool:
        if self.specials == "zero":
            return bits != self.sign_bit
        if self.explicit_one and bits >> 64 & 0x7FFF and not bits >> 63 & 1:
            return False
        return bits & ~self.sign_bit <= self.largest

    def is_nan(self, bits: int) -> bool:
        infinite = self.specials == "ieee" and bits & ~self.sign_bit == self._top_exponent
        return not (infinite or self.is_finite(bits))

    def decompose(self, bits: int) -> tuple[bool, int, int]:
        """A finite value as (negative, significand, exponent): significand * 2**exponent."""
        fraction = bits & (1 << self.fraction_bits) - 1
        biased = (bits & ~self.sign_bit) >> self.fraction_bits + self.explicit_one
        if biased or not self.fraction_bits:
            fraction |= 1 << self.fraction_bits
        else:
            biased = 1
        return bool(bits & self.sign_bit), fraction, biased - self.bias - self.fraction_bits

    def round(self, negative: bool, numerator: int, denominator: int = 1) -> int:
        """The bits nearest to a non-negative ratio with the given sign, ties to even."""
        sign = self.sign_bit if negative else 0
        if not numerator:
            return 0 if self.specials == "zero" else sign
        power = numerator.bit_length() - denominator.bit_length()
        power -= numerator << max(-power, 0) < denominator << max(power, 0)
        biased = max(power + self.bias, 1 if self.fraction_bits else 0)
        shift = self.fraction_bits - (biased - self.bias)
        numerator, denominator = numerator << max(shift, 0), denominator << max(-shift, 0)
        significand, rest = divmod(numerator, denominator)
        significand += 2 * rest + (significand & 1) > denominator
        bits = max((biased - 1 << self.fraction_bits) + significand, 0)
        if self.explicit_one:
            biased, fraction = divmod(bits, 1 << self.fraction_bits)
            bits = (biased << 1 | bool(biased)) << self.fraction_bits | fraction
        if bits > self.largest:
            return self.infinity(negative)
        return 0 if not bits and self.specials == "zero" else sign | bits

    def encode(self, value: float) -> int:
        """The bits nearest to `value`."""
        if self.packing and abs(value) < 65504:
            return int.from_bytes(struct.pack(self.packing, value), "little")
        negative = math.copysign(1, value) < 0
        if math.isnan(value):
            return self.nan | (self.sign_bit if negative else 0)
        if math.isinf(value):
            return self.infinity(negative)
        return self.round(negative, *abs(value).as_integer_ratio())

    def decode(self, bits: int) -> float:
        """The double nearest to `bits`."""
        if self.packing:
            return float(struct.unpack(self.packing, bits.to_bytes(self.width // 8, "little"))[0])
        return DOUBLE.decode(self.convert(bits, DOUBLE))

    def convert(self, bits: int, target: FloatFormat) -> int:
        """The bits of `target` nearest to `bits`."""
        if self.is_nan(bits):
            return target.nan | (target.sign_bit if bits & self.sign_bit else 0)
        if not self.is_finite(bits):
            return target.infinity(bool(bits & self.sign_bit))
        negative, significand, exponent = self.decompose(bits)
        return target.round(negative, significand << max(exponent, 0), 1 << max(-exponent, 0))

    def text(self, bits: int) -> str:
        """As upstream prints it: six digits if they read back, else all digits, else hex."""
        if not self.is_finite(bits):
            return f"0x{bits:X}"
        if self.width > DOUBLE.width and self.encode(self.decode(bits)) != bits:
            return f"0x{bits:X}"  # Decimals are read through a double, which would lose bits.
        negative, significand, exponent = self.decompose(bits)
        sign = "-" if negative else ""
        if not significand:
            return f"{sign}0.000000e+00"
        digits, power = _decimal(significand, exponent, 6)
        short = f"{sign}{digits[0]}.{digits[1:]:0<6}e{power + len(digits) - 1:+03d}"
        if self.packing == "<d":
            reread = self.encode(float(short))
        else:
            reread = self.round(negative, int(digits) * 10 ** max(power, 0), 10 ** max(-power, 0))
        if reread == bits:
            return short
        precision = 2 + (self.fraction_bits + 1) * 59 // 196
        digits, power = _decimal(significand, exponent, precision)
        leading = power + len(digits) - 1
        if power >= 0 and power <= 3 and leading < precision:
            return f"0x{bits:X}"  # It would print with no point, and read back as an integer.
        if power >= 0 or leading < -3:
            return f"{sign}{digits[0]}.{digits[1:] or '0'}E{leading:+d}"
        if leading >= 0:
            return f"{sign}{digits[:power]}.{digits[power:]}"
        return f"{sign}0.{'0' * (-leading - 1)}{digits}"


def _decimal(significand: int, exponent: int, precision: int) -> tuple[str, int]:
    """At most `precision` digits, and their power of ten.

    Upstream cuts the number short before it rounds, which is why 0.7 in f32 prints as 0.699999988.
    """
    zeros = (significand & -significand).bit_length() - 1
    significand, exponent = significand >> zeros, exponent + zeros
    whole, power = (
        (significand << exponent, 0) if exponent >= 0 else (significand * 5**-exponent, exponent)
    )
    cut = max(whole.bit_length() - (precision * 196 + 58) // 59, 0) * 59 // 196
    digits = str(whole // 10**cut)
    power += cut
    if len(digits) > precision:
        power += len(digits) - precision
        digits = str(int(digits[:precision]) + (digits[precision] >= "5"))
    stripped = digits.rstrip("0")
    return stripped, power + len(digits) - len(stripped)


DOUBLE = FloatFormat(11, 52, 1023, packing="<d")

FORMATS = {
    "f4E2M1FN": FloatFormat(2, 1, 1, "none"),
    "f6E2M3FN": FloatFormat(2, 3, 1, "none"),
    "f6E3M2FN": FloatFormat(3, 2, 3, "none"),
    "f8E5M2": FloatFormat(5, 2, 15),
    "f8E4M3": FloatFormat(4, 3, 7),
    "f8E3M4": FloatFormat(3, 4, 3),
    "f8E4M3FN": FloatFormat(4, 3, 7, "ones"),
    "f8E5M2FNUZ": FloatFormat(5, 2, 16, "zero"),
    "f8E4M3FNUZ": FloatFormat(4, 3, 8, "zero"),
    "f8E4M3B11FNUZ": FloatFormat(4, 3, 11, "zero"),
    "f8E8M0FNU": FloatFormat(8, 0, 127, "ones", signed=False),
    "bf16": FloatFormat(8, 7, 127),
    "f16": FloatFormat(5, 10, 15, packing="<e"),
    "tf32": FloatFormat(8, 10, 127),
    "f32": FloatFormat(8, 23, 127, packing="<f"),
    "f64": DOUBLE,
    "f80": FloatFormat(15, 63, 16383, explicit_one=True),
    "f128": FloatFormat(15, 112, 16383),
}
