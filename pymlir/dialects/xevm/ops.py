"""Prefetches, fences, the matrix product and the ids."""

from __future__ import annotations

from pymlir.dialects import llvm
from pymlir.dialects.xevm.attributes import (
    AddressSpace,
    LoadCacheControl,
    MemScope,
    MMAShape,
    MMATypes,
)
from pymlir.dialects.xevm.blocks import WITHOUT_RESULT, Share
from pymlir.ir import (
    Value,
    i32,
    i64,
)
from pymlir.ods import (
    Op,
    OpValue,
    any_of,
    attr,
    declare_op,
    operand,
    optional,
    result,
)
from pymlir.syntax import Printer


class Prefetch(Op, name="xevm.prefetch"):
    """Brings the cache line at an address into the caches."""

    format = WITHOUT_RESULT

    ptr: Value = operand(any_of(llvm.PointerType(1), llvm.PointerType(4)))
    cache_control: str | None = attr(LoadCacheControl, default=None)


class MemFence(Op, name="xevm.memfence"):
    """Orders the accesses to an address space, as seen within a scope."""

    format = "prop-dict attr-dict"

    scope: str = attr(MemScope)
    addrspace: str = attr(AddressSpace, default="generic")

    def print(self, printer: Printer) -> str:
        """Upstream shows even the default address space."""
        inherent = printer.attr_dict(self.attributes, self.discardable_attributes)
        return f" <{inherent[1:]}>{printer.attr_dict(self.discardable_attributes)}"


class MMA(OpValue, name="xevm.mma"):
    """The subgroup computes `a * b + c`, each lane holding its share of every matrix."""

    format = """
        $a `,` $b (`,` $c^)? ` ` `{` `shape` `=` $shape `,` `types` `=` $types `}` attr-dict
        `:` functional-type(operands, results)
    """

    a: Value = operand(Share)
    b: Value = operand(Share)
    c: Value | None = optional(Share)
    shape: MMAShape = attr(MMAShape)
    types: MMATypes = attr(MMATypes)
    d = result(Share)

    def verify_types(self) -> None:
        if self.c is not None and self.c.type is not self.type:
            raise self.error("type of C operand must match result type")


class Id(OpValue):
    """A work-item's place in the launch, or one of the launch's sizes."""

    format = "(`range` $range^)? attr-dict `:` type($res)"

    range: llvm.ConstantRangeAttr | None = attr(llvm.ConstantRangeAttr, default=None)
    res = result(any_of(i32, i64))

    @property
    def query(self) -> str:
        """What is asked for, such as "local_id"."""
        return self.name.split(".")[1]

    @property
    def axis(self) -> str | None:
        """One of "xyz"; None if the query is about subgroups."""
        return self.name.removeprefix(f"xevm.{self.query}")[1:] or None


for _name, _summary in {
    "local_id": "The work-item's index in its work-group",
    "local_size": "The size of a work-group",
    "group_id": "The work-group's index",
    "group_count": "The number of work-groups",
}.items():
    for _axis in "xyz":
        declare_op(Id, f"xevm.{_name}.{_axis}", f"{_summary}, along {_axis}.")
declare_op(Id, "xevm.lane_id", "The work-item's index in its subgroup.")
declare_op(Id, "xevm.subgroup_id", "The subgroup's index in its work-group.")
declare_op(Id, "xevm.subgroup_size", "The number of work-items in a subgroup.")
