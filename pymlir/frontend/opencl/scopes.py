"""What names stand for, and the state that all kernels of a program share."""

from __future__ import annotations

from collections import ChainMap
from dataclasses import dataclass, field
from itertools import count

from pymlir.frontend.opencl.attributes import Attributes
from pymlir.frontend.opencl.c_types import (
    CHAR,
    DOUBLE,
    FLOAT,
    NAMED_TYPES,
    OPAQUE_TYPES,
    Array,
    CType,
    PointerTo,
    Qualified,
    Record,
)
from pymlir.frontend.opencl.flow import Variable
from pymlir.frontend.opencl.numbers import Number
from pymlir.frontend.opencl.options import Options
from pymlir.frontend.opencl.parser import Node
from pymlir.frontend.opencl.pointers import SPACES, Buffer, Pointer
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
    usage: Usage | None = None
    """Found at the first call, when the jumps in the body are rewritten."""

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
        self, attributes: dict[Node, Attributes], options: Options, may_fuse: bool
    ) -> None:
        self.attributes, self.options, self.may_fuse = attributes, options, may_fuse
        self.plain_float = FLOAT if options.single_precision_constants else DOUBLE
        numbers = {name: Qualified(type) for name, type in NAMED_TYPES.items()}
        self.scope: Scope = ChainMap({}, {**numbers, **OPAQUE_TYPES})
        self.functions: list[Function] = []
        self.records: dict[Node, Record] = {}
        self.buffers: list[Buffer] = []
        self.statics: dict[Node, Variable] = {}
        """The variables that outlast a kernel, by their declarations."""
        self._numbers = count(len(SPACES), len(SPACES))
        self._strings: dict[bytes, Pointer] = {}

    def new_buffer(self, name: str, declared: Qualified, size: int | None) -> Buffer:
        return Buffer(next(self._numbers) + SPACES.index(declared.space), name, declared, size)

    def add_buffer(self, name: str, declared: Qualified, contents: bytes) -> Pointer:
        """Make room at program scope."""
        buffer = self.new_buffer(name, declared, len(contents))
        buffer.contents = contents
        self.buffers.append(buffer)
        return Pointer(PointerTo(declared), buffer)

    def string(self, text: bytes) -> Pointer:
        if text not in self._strings:
            declared = Qualified(Array(CHAR, len(text) + 1), "constant")
            self._strings[text] = self.add_buffer("string", declared, text + b"\0")
        return self._strings[text]
