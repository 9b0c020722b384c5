"""Fixed-width integers."""

_DIGITS_AT_ONCE = 4000  # Python refuses to convert more than 4,300 decimal digits in one go.


def unsigned(value: int, width: int) -> int:
    """The low `width` bits of `value`."""
    return value & (1 << width) - 1


def signed(value: int, width: int) -> int:
    """The low `width` bits of `value`, read as two's complement."""
    half = 1 << width >> 1
    return (value + half & (1 << width) - 1) - half


def decimal_text(value: int) -> str:
    """`str(value)`, for any size."""
    if value.bit_length() < 3 * _DIGITS_AT_ONCE:
        return str(value)
    from decimal import Decimal

    return str(Decimal(value))


def read_integer(text: str) -> int:
    """A decimal or 0x literal of any size."""
    if "x" in text:
        return int(text, 16)
    if len(text) < _DIGITS_AT_ONCE:
        return int(text)
    from decimal import Decimal

    return int(Decimal(text))
