"""What can be assigned to: variables, memory, and lanes of vectors."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from pymlir.dialects import vector
from pymlir.frontend.opencl.c_types import VECTOR_LENGTHS, Numeric, Qualified
from pymlir.frontend.opencl.flow import Flow, Variable
from pymlir.frontend.opencl.memory import Memory
from pymlir.frontend.opencl.numbers import Number, lanes, swizzle
from pymlir.frontend.opencl.pointers import Operand, Pointer
from pymlir.ir import MLIRError, Value


@dataclass
class InVariable:
    flow: Flow
    variable: Variable

    @property
    def declared(self) -> Qualified:
        return self.variable.declared

    def load(self) -> Operand:
        return self.flow.read(self.variable)

    def store(self, operand: Operand) -> None:
        self.flow.values[self.variable] = operand


@dataclass
class InMemory:
    memory: Memory
    pointer: Pointer
    constant: Operand | None = None

    @property
    def declared(self) -> Qualified:
        return self.pointer.target

    def load(self) -> Operand:
        return self.constant or self.memory.load(self.pointer)

    def store(self, operand: Operand) -> None:
        self.memory.store(self.pointer, operand)


@dataclass
class InLanes:
    """Lanes of a vector: some known ones, or the one that an index value gives."""

    whole: Place
    positions: Sequence[int] | Value

    @property
    def declared(self) -> Qualified:
        type = self.whole.declared.type
        assert isinstance(type, Numeric)
        count = 1 if isinstance(self.positions, Value) else len(self.positions)
        return self.whole.declared.holding(type.with_lanes(count))

    def _vector(self) -> Number:
        whole = self.whole.load()
        assert isinstance(whole, Number)
        return whole

    def load(self) -> Operand:
        return read_lanes(self._vector(), self.positions)

    def store(self, operand: Operand) -> None:
        assert isinstance(operand, Number)
        positions: Sequence[int | Value]
        positions = [self.positions] if isinstance(self.positions, Value) else self.positions
        if len(set(positions)) < len(positions):
            raise MLIRError("cannot assign to a swizzle that repeats a component")
        type = self.whole.declared.type
        assert isinstance(type, Numeric)
        parts: Iterable[tuple[int | Value, Number]] = zip(positions, lanes(operand), strict=True)
        written = [(at, part) for at, part in parts if isinstance(at, Value) or at < type.lanes]
        if isinstance(self.whole, InMemory):  # Other work-items may be writing the other lanes.
            first = self.whole.pointer.retyped(type.scalar)
            for at, part in written:
                assert isinstance(at, int)
                self.whole.memory.store(first.retyped(type.scalar, at * type.scalar.size), part)
            return
        value = self._vector().emit()
        for at, part in written:
            value = vector.Insert.at(part.emit(), value, at)
        self.whole.store(Number(type, value))


Place = InVariable | InMemory | InLanes


def read_lanes(whole: Number, positions: Sequence[int] | Value) -> Number:
    if isinstance(positions, Value):
        return Number(whole.type.scalar, vector.Extract.at(whole.emit(), positions))
    return swizzle(whole, [min(position, whole.type.lanes - 1) for position in positions])


def components(name: str, type: Numeric) -> Sequence[int]:
    """The lanes that a swizzle names. Halves of three lanes name a fourth, which has no value."""
    room = range(type.size // type.scalar.size)
    halves = {
        "lo": room[: len(room) // 2], "hi": room[len(room) // 2 :], "even": room[::2],
        "odd": room[1::2],
    }  # fmt: skip
    if name in halves:
        return halves[name]
    if name[0] in "sS":
        positions = ["0123456789abcdef".find(digit) for digit in name[1:].lower()]
    else:
        positions = [("rgba" if name[0] in "rgba" else "xyzw").find(letter) for letter in name]
    if len(positions) not in (1, *VECTOR_LENGTHS) or not all(
        0 <= p < type.lanes for p in positions
    ):
        raise MLIRError(f"'{type}' has no component '{name}'")
    return positions
