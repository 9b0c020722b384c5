"""The format's constants, and its primitives: varints, blobs and sections."""

from __future__ import annotations

from collections.abc import Sequence
from enum import IntEnum

from pymlir._version import __version__
from pymlir.ir import MLIRError
from pymlir.ir.source import Bytecode

PRODUCER = f"pymlir {__version__}"

# The version that brought each feature.
DIALECT_VERSIONS, REGION_SECTIONS, USE_LIST_ORDERS, OPTIONAL_ARGUMENT_LOCATIONS = 1, 2, 3, 4
PROPERTIES, NATIVE_SEGMENT_SIZES = 5, 6
LATEST = 6

# The bits that say which parts an op has.
HAS_ATTRIBUTES, HAS_RESULTS, HAS_OPERANDS, HAS_SUCCESSORS = 1, 2, 4, 8
HAS_REGIONS, HAS_USE_LIST_ORDERS, HAS_PROPERTIES = 16, 32, 64

_IS_ALIGNED = 0x80
_PADDING = b"\xcb"


class Section(IntEnum):
    STRINGS = 0
    DIALECTS = 1
    ATTRIBUTES = 2
    ATTRIBUTE_OFFSETS = 3
    IR = 4
    RESOURCES = 5
    RESOURCE_OFFSETS = 6
    DIALECT_VERSIONS = 7
    PROPERTIES = 8


class Input:
    """Reads a part of a file. Positions count from the start of the file."""

    def __init__(self, source: Bytecode, start: int, end: int) -> None:
        self.source = source
        self.data = source.data
        self.position = start
        self.end = end

    @property
    def at_end(self) -> bool:
        return self.position == self.end

    def damaged(self, cause: str) -> MLIRError:
        return MLIRError(f"the bytecode is damaged: {cause}", (self.source, self.position))

    def finish(self, what: str) -> None:
        if not self.at_end:
            raise self.damaged(f"{self.end - self.position} bytes are left over after {what}")

    def take(self, size: int) -> memoryview:
        start = self.position
        if size > self.end - start:
            if self.end < len(self.data):
                raise self.damaged(f"{size} bytes are expected where {self.end - start} are left")
            raise MLIRError("the bytecode is cut short", (self.source, self.end))
        self.position = start + size
        return self.data[start : start + size]

    def byte(self) -> int:
        return self.take(1)[0]

    def varint(self) -> int:
        """The zeros at the low end of the first byte count the bytes that follow it."""
        position = self.position
        first = self.data[position] if position < self.end else 0
        if first & 1:
            self.position = position + 1
            return first >> 1
        if first & 2 and position + 1 < self.end:
            self.position = position + 2
            return first >> 2 | self.data[position + 1] << 6
        size = (first & -first).bit_length() or 9
        return int.from_bytes(self.take(size), "little") >> min(size, 8)

    def signed(self) -> int:
        zigzag = self.varint()
        return zigzag >> 1 ^ -(zigzag & 1)

    def flagged(self) -> tuple[int, int]:
        """A number, and the flag that is packed below it."""
        return divmod(self.varint(), 2)

    def count(self) -> int:
        """How many items follow. Each takes a byte at least, which bounds time and memory."""
        count = self.varint()
        if count > self.end - self.position:
            raise self.damaged(f"there is no room for a list of {count} items")
        return count

    def blob(self) -> memoryview:
        return self.take(self.varint())

    def part(self, size: int) -> Input:
        """The next `size` bytes, to be read on their own."""
        self.take(size)
        return Input(self.source, self.position - size, self.position)

    def align(self, alignment: int) -> None:
        if alignment.bit_count() != 1 or alignment >> 32:
            raise self.damaged(f"{alignment} is not an alignment")
        if bytes(self.take(-self.position % alignment)).strip(_PADDING):
            raise self.damaged("the padding holds other bytes")

    def section(self) -> tuple[int, Input]:
        head, size = self.byte(), self.varint()
        if head & _IS_ALIGNED:
            self.align(self.varint())
        return head & ~_IS_ALIGNED, self.part(size)


class Output:
    """Collects bytes. Blobs are kept by reference, so that weights are copied only once."""

    def __init__(self) -> None:
        self._done: list[bytes | bytearray | memoryview] = []
        self._done_size = 0
        self._tail = bytearray()
        self._alignment = 1

    def __len__(self) -> int:
        return self._done_size + len(self._tail)

    def __bytes__(self) -> bytes:
        return b"".join([*self._done, self._tail])

    def byte(self, value: int) -> None:
        self._tail.append(value)

    def varint(self, value: int) -> None:
        if value < 128:
            self._tail.append(value << 1 | 1)
        elif (size := (value.bit_length() + 6) // 7) <= 8:
            self._tail += ((value << 1 | 1) << size - 1).to_bytes(size, "little")
        else:
            self._tail += b"\0" + value.to_bytes(8, "little")

    def varints(self, values: Sequence[int]) -> None:
        """A list, after its length."""
        self.varint(len(values))
        for value in values:
            self.varint(value)

    def signed(self, value: int) -> None:
        """The low 64 bits of `value`, as a signed number."""
        self.varint((value << 1 ^ -(value >> 63 & 1)) & (1 << 64) - 1)

    def flagged(self, value: int, flag: bool) -> None:
        self.varint(value << 1 | flag)

    def raw(self, data: bytes | bytearray | memoryview) -> None:
        if len(data) < 4096:
            self._tail += data
        else:
            self._done += [self._tail, data]
            self._done_size += len(self._tail) + len(data)
            self._tail = bytearray()

    def blob(self, data: bytes | memoryview) -> None:
        self.varint(len(data))
        self.raw(data)

    def extend(self, other: Output) -> None:
        for piece in (*other._done, other._tail):
            self.raw(piece)

    def align(self, alignment: int) -> None:
        self._alignment = max(self._alignment, alignment)
        self.raw(_PADDING * (-len(self) % alignment))

    def section(self, id: Section, content: Output) -> None:
        is_aligned = content._alignment > 1
        self.byte(id | _IS_ALIGNED * is_aligned)
        self.varint(len(content))
        if is_aligned:
            self.varint(content._alignment)
            self.align(content._alignment)
        self.extend(content)
