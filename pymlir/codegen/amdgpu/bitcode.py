"""Makes the bitcode of a later LLVM readable. ROCm 10's libraries have attributes that 22 lacks."""

from __future__ import annotations

from collections.abc import Iterator

_MAGIC = b"BC\xc0\xde"
_ENTER_BLOCK, _PLAIN_RECORD = 1, 3
_MODULE, _ATTRIBUTE_GROUPS = 8, 10
_FLAG, _NUMBER, _WORD, _PAIR_OF_WORDS, _NO_TYPE, _TYPE, _RANGE, _RANGES = 0, 1, 3, 4, 5, 6, 7, 8
_CHUNK = 6
"""The bits in each piece of a plain record's numbers."""
FIRST_UNKNOWN = 106
"""`denormal_fpenv`. Without it a function keeps denormals, as our kernels do."""


class _Bits:
    def __init__(self, data: bytes) -> None:
        self.data, self.at = bytearray(data), 8 * len(_MAGIC)

    def fixed(self, width: int) -> int:
        start, self.at = self.at, self.at + width
        if self.at > 8 * len(self.data):
            raise EOFError
        window = int.from_bytes(self.data[start // 8 : start // 8 + 8], "little")
        return (window >> start % 8) % (1 << width)

    def variable(self, width: int = _CHUNK) -> int:
        value, shift, more = 0, 0, 1 << width - 1
        while (chunk := self.fixed(width)) & more:
            value, shift = value | (chunk - more) << shift, shift + width - 1
        return value | chunk << shift

    def overwrite(self, start: int, chunks: list[int]) -> None:
        for number, chunk in enumerate(chunks):
            first, shift = divmod(start + _CHUNK * number, 8)
            window = int.from_bytes(self.data[first : first + 2], "little")
            window = window & ~((1 << _CHUNK) - 1 << shift) | chunk << shift
            self.data[first : first + 2] = window.to_bytes(2, "little")


def _groups(bits: _Bits) -> Iterator[list[tuple[int, int]]]:
    """The numbers of each attribute group, each with the bit where it ends."""
    block, width = None, 2
    while (code := bits.fixed(width)) in (_ENTER_BLOCK, _PLAIN_RECORD):
        if code == _PLAIN_RECORD:
            bits.variable()
            numbers = [(bits.variable(), bits.at) for _ in range(bits.variable())]
            if block == _ATTRIBUTE_GROUPS:
                yield numbers
            continue
        inner, inner_width = bits.variable(8), bits.variable(4)
        bits.at += -bits.at % 32
        words = bits.fixed(32)
        if inner in (_MODULE, _ATTRIBUTE_GROUPS):
            block, width = inner, inner_width
        else:
            bits.at += 32 * words


def _length(numbers: list[int]) -> int:
    """Of the attribute with which these start."""
    kind = numbers[0]
    if kind in (_WORD, _PAIR_OF_WORDS):
        end = numbers.index(0) + 1
        return end if kind == _WORD else numbers.index(0, end) + 1
    if kind not in (_RANGE, _RANGES):
        return {_FLAG: 2, _NUMBER: 3, _NO_TYPE: 2, _TYPE: 3}[kind]
    length, count = (3, 1) if kind == _RANGE else (4, numbers[2])
    is_wide = numbers[length - 1] > 64
    for _ in range(count):  # A wide range starts with the lengths of its two ends.
        length += 1 + sum(divmod(numbers[length], 2**32)) if is_wide else 2
    return length


def _filler(count: int, chunks: int) -> list[int]:
    """A string attribute of so many numbers, whose closing 0 is drawn out over the spare chunks."""
    more = 1 << _CHUNK - 1
    return [_WORD, *[1] * (count - 2), *[more] * (chunks - count), 0]


def without_new_attributes(bitcode: bytes, first_unknown: int = FIRST_UNKNOWN) -> bytes:
    """Each becomes a string of the same bits that means nothing, so that no offset changes."""
    bits = _Bits(bitcode)
    try:
        for group in _groups(bits) if bitcode.startswith(_MAGIC) else ():
            at = 2  # After the group's number, and what it applies to.
            while rest := [number for number, _ in group[at:]]:
                length = _length(rest)
                if rest[0] in (_FLAG, _NUMBER) and rest[1] >= first_unknown:
                    start, end = group[at - 1][1], group[at + length - 1][1]
                    bits.overwrite(start, _filler(length, (end - start) // _CHUNK))
                at += length
    except (EOFError, LookupError, ValueError):
        return bitcode  # LLVM says what is wrong with it.
    return bytes(bits.data)
