"""What names stand for, and the state that all kernels of a program share."""

from __future__ import annotations

from collections import ChainMap
from dataclasses import dataclass, field
from itertools import count

from pymlir.frontend.opencl.c_types import (
    CHAR,
    NAMED_TYPES,
    Array,
    CType,
    Numeric,
    PointerTo,
    Qualified,
    Record,
)
from pymlir.frontend.opencl.flow import Variable
from pymlir.frontend.opencl.numbers import Number
from pymlir.frontend.opencl.parser import Attributes, Node
from pymlir.frontend.opencl.pointers import Buffer, Pointer
from pymlir.frontend.opencl.usage import Usage


@dataclass
class Parameter:
    name: str | None
    declared: Qualified
    node: Node


@dataclass(eq=False)
class Function:
    name: str
    result: CType
    parameters: list[Parameter]
    node: Node
    is_kernel: bool = False
    attributes: Attributes = field(default_factory=dict)
    body: Node | None = None
    usage: Usage = field(default_factory=Usage)
    is_checked: bool = False

    @property
    def parameter_types(self) -> list[CType]:
        return [parameter.declared.type for parameter in self.parameters]


Meaning = Variable | Qualified | Number | list[Function]
"""A variable, a typedef, an enumerator, or the overloads of a function."""
Scope = ChainMap[str, Meaning]
"""Tags are in it too, as `struct name`."""


class Unit:
    """A translation unit."""

    def __init__(
        self, attributes: dict[Node, Attributes], plain_float: Numeric, may_fuse: bool
    ) -> None:
        self.attributes = attributes
        self.plain_float, self.may_fuse = plain_float, may_fuse
        self.scope: Scope = ChainMap({}, {n: Qualified(type) for n, type in NAMED_TYPES.items()})
        self.functions: list[Function] = []
        self.records: dict[Node, Record] = {}
        self.buffers: list[Buffer] = []
        self.buffer_numbers = count(1)
        self._strings: dict[bytes, Pointer] = {}

    def add_buffer(self, name: str, declared: Qualified, contents: bytes) -> Pointer:
        """Make room at program scope."""
        buffer = Buffer(next(self.buffer_numbers), name, declared, len(contents), contents)
        self.buffers.append(buffer)
        return Pointer(PointerTo(declared), buffer)

    def string(self, text: bytes) -> Pointer:
        if text not in self._strings:
            declared = Qualified(Array(CHAR, len(text) + 1), "constant")
            self._strings[text] = self.add_buffer("string", declared, text + b"\0")
        return self._strings[text]
