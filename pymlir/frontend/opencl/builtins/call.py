"""A call of a built-in, and the checks on its arguments that all of them share."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce

from pymlir.frontend.opencl.c_types import BOOL, FLOAT, Numeric, Qualified, common_type
from pymlir.frontend.opencl.memory import Memory
from pymlir.frontend.opencl.numbers import Number, convert
from pymlir.frontend.opencl.pointers import Operand, Pointer
from pymlir.ir import MLIRError, Value

SUB_GROUP_SIZE = 32
"""On every target, unless the kernel requires another."""


def wrong_count(name: str, wanted: int, given: int) -> MLIRError:
    return MLIRError(f"'{name}' takes {wanted} argument{'s' * (wanted != 1)}, not {given}")


@dataclass
class Launch:
    """A kernel's last arguments, and whether it can tell how its work-items are grouped."""

    offsets: Sequence[Value]
    dimensions: Value
    whole: Sequence[Sequence[Value]] = ()
    """Where the launch is one part of a range with uneven groups, for each axis: the groups
    before this part, the global size, and the enqueued local size."""
    sub_group_size: int = SUB_GROUP_SIZE
    sees_groups: bool = False
    sees_sub_groups: bool = False
    most_items: int | None = None
    """In a work-group, where a built-in has room for no more."""


@dataclass
class Call:
    name: str
    arguments: Sequence[Operand]
    memory: Memory
    launch: Launch
    slot: Callable[[object, str, Qualified], Pointer]
    """Gives memory of the kernel's own, the same for the same key."""

    def mismatch(self) -> MLIRError:
        types = ", ".join(str(each.type) for each in self.arguments)
        return MLIRError(f"no overload of '{self.name}' takes ({types})")

    def expect(self, count: int) -> None:
        if len(self.arguments) != count:
            raise wrong_count(self.name, count, len(self.arguments))

    def number(self, position: int, type: Numeric | None = None) -> Number:
        """An argument, converted to `type` as by assignment if that is given."""
        number = self.arguments[position]
        if (
            not isinstance(number, Number)
            or number.type.is_vector
            and type not in (None, number.type)
        ):
            raise self.mismatch()
        return convert(number, type or number.type)

    def pointer(self, position: int, *, writes: bool) -> tuple[Pointer, Numeric]:
        """An argument that points to numbers, and their type."""
        pointer = self.arguments[position]
        if not isinstance(pointer, Pointer) or not isinstance(pointer.target.type, Numeric):
            raise self.mismatch()
        if writes and pointer.target.is_read_only:
            raise MLIRError(f"'{self.name}' cannot write through '{pointer.type}'")
        return pointer, pointer.target.type

    def shared_type(self, positions: Sequence[int], kinds: str) -> Numeric:
        """The `gentype` of some arguments, whose kind must be one of `kinds`."""
        types = [self.number(position).type for position in positions]
        vectors = {type for type in types if type.is_vector}
        if vectors:
            type = vectors.pop()
        elif len(set(types)) == 1 and types[0] != BOOL:
            type = types[0]
        else:
            type = reduce(common_type, types, types[0])
        if kinds == "f" and not type.is_float and not type.is_vector:
            type = FLOAT
        if vectors or type.kind not in kinds:
            raise self.mismatch()
        return type


Builtin = Callable[[Call], Operand]
