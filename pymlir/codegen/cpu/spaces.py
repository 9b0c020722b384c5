"""The CPU has one kind of memory."""

from __future__ import annotations

from pymlir.dialects import func, memref
from pymlir.ir import MemRefType, Operation, Type, UnrankedMemRefType
from pymlir.rewrite import Pass


def _plain(type: Type) -> Type:
    if isinstance(type, MemRefType | UnrankedMemRefType):
        if type.memory_space is not None or isinstance(type.element, MemRefType):
            plain: Type = type.with_(memory_space=None, element=_plain(type.element))
            return plain
    return type


class CpuRemoveMemorySpaces(Pass, name="cpu-remove-memory-spaces"):
    """Put every memref in the default memory space."""

    def run(self, root: Operation) -> None:
        remove_memory_spaces(root)


def remove_memory_spaces(root: Operation) -> None:
    for op in root.walk():
        blocks = [block for region in op.regions for block in region.blocks]
        for value in (*op.results, *[each for block in blocks for each in block.arguments]):
            value.type = _plain(value.type)
        if isinstance(op, func.Func):
            op.set_signature([*map(_plain, op.input_types)], [*map(_plain, op.output_types)])
        elif isinstance(op, memref.Global):
            op.memref_type = op.memref_type.with_(memory_space=None)
        elif isinstance(op, memref.MemorySpaceCast):
            op.replace_with(op.source)
