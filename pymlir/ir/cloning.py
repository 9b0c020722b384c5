"""Deep copies of ops and regions."""

from __future__ import annotations

from typing import Any, TypeVar

from pymlir.ir.block import Block, Region
from pymlir.ir.collector import collector_paused
from pymlir.ir.listener import listening
from pymlir.ir.operation import Operation

OpT = TypeVar("OpT", bound=Operation)


def _shell(op: OpT, mapping: dict[Any, Any]) -> OpT:
    """A copy with no operands, successors or regions yet."""
    copy = object.__new__(type(op))
    copy._initialize((), op.result_types, op._attributes, op.site)
    copy._copy_extras(op)
    mapping.update(zip(op.results, copy.results, strict=True))
    return copy


def _fill(
    pairs: list[tuple[Operation, Operation]],
    regions: list[tuple[Region, Region]],
    mapping: dict[Any, Any],
) -> None:
    with listening(None), collector_paused():
        while regions:
            source, target = regions.pop()
            for block in source.blocks:
                mapping[block] = twin = Block()
                target.insert(twin)
                for argument in block.arguments:
                    mapping[argument] = twin.add_argument(argument.type, argument.site)
                for op in block:
                    copy = _shell(op, mapping)
                    twin.insert(copy)
                    pairs.append((op, copy))
                    regions += [(region, copy.add_region()) for region in op.regions]
        # Only now, since an op may use a value that is defined after it.
        for op, copy in pairs:
            copy.operands = [mapping.get(operand, operand) for operand in op._operands]
            copy._attach((), [mapping.get(block, block) for block in op._successors])


def clone_op(op: OpT, mapping: dict[Any, Any]) -> OpT:
    """See `Operation.clone`."""
    copy = _shell(op, mapping)
    _fill([(op, copy)], [(region, copy.add_region()) for region in op.regions], mapping)
    return copy


def clone_region(region: Region, mapping: dict[Any, Any] | None = None) -> Region:
    """A deep copy that belongs to no op. `mapping` is as for `Operation.clone`."""
    copy = Region()
    _fill([], [(region, copy)], {} if mapping is None else mapping)
    return copy
