"""Lowers `bufferization.clone` and `bufferization.dealloc`."""

from __future__ import annotations

from collections.abc import Sequence

from pymlir.dialects import bufferization
from pymlir.ir import Operation, Value
from pymlir.rewrite import Pass, convert, pattern
from pymlir.transforms.bufferization import buffers

__all__ = ["ConvertBufferizationToMemRef", "LowerDeallocations"]


@pattern
def lower_clone(op: bufferization.Clone) -> Value:
    return buffers.copy_as(op.input, op.type)


@pattern
def lower_dealloc(op: bufferization.Dealloc) -> Sequence[Value]:
    owned = list(zip(op.memrefs, op.conditions, strict=True))
    keeps = [[buffers.is_same_memory(buffer, each) for each in op.retained] for buffer, _ in owned]
    frees = []
    for number, (buffer, condition) in enumerate(owned):
        earlier = [
            buffers.both(held, buffers.is_same_memory(buffer, each))
            for each, held in owned[:number]
        ]
        frees.append(
            buffers.both(condition, buffers.negation(buffers.any_holds([*earlier, *keeps[number]])))
        )
    for buffer, is_freed in zip(op.memrefs, frees, strict=True):
        buffers.free_if(buffer, is_freed)
    return [
        buffers.as_condition(
            buffers.any_holds(
                list(map(buffers.both, op.conditions, [row[number] for row in keeps]))
            )
        )
        for number in range(len(op.retained))
    ]


class ConvertBufferizationToMemRef(Pass, name="convert-bufferization-to-memref"):
    """Lower `bufferization.clone` and `bufferization.dealloc` to memref ops."""

    def run(self, root: Operation) -> None:
        convert(root, [lower_clone, lower_dealloc])


class LowerDeallocations(Pass, name="bufferization-lower-deallocations"):
    """Lower `bufferization.dealloc` to memref ops, and leave `bufferization.clone`."""

    def run(self, root: Operation) -> None:
        convert(root, [lower_dealloc])
