"""The ops inside kernels: ids, barriers, and exchanges between lanes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Self

from pymlir.dialects.gpu.attributes import WAVE_SIZE, AddressSpace, Dimension, bare_enum
from pymlir.ir import (
    UNIT,
    FloatType,
    Folded,
    IntegerAttr,
    IntegerType,
    MemRefType,
    Operation,
    Type,
    Value,
    VectorType,
    element_type,
    i1,
    i8,
    i32,
    i64,
    index,
)
from pymlir.ir.symbols import nearest_symbol_table
from pymlir.ods import (
    AllTypesMatch,
    AnyScalar,
    Elementwise,
    I32Attr,
    I64Attr,
    ImplicitTerminator,
    IndexAttr,
    IsolatedFromAbove,
    NoMemoryEffect,
    Op,
    OpValue,
    Pure,
    RecursiveEffects,
    ReturnLike,
    SameOperandsAndResultType,
    StrAttr,
    Writes,
    any_of,
    attr,
    ensure_terminator,
    flag,
    memref_of,
    operand,
    optional,
    region,
    result,
    variadic,
    variadic_result,
    vector_of,
)
from pymlir.ods.interfaces import Convergent, LaneVariance, SymbolAddress, Variance
from pymlir.rewrite.patterns import canonical
from pymlir.syntax import Parser, Printer

Reduction = bare_enum(
    "all_reduce_op",
    "add mul minui minsi minnumf maxui maxsi maxnumf and or xor minimumf maximumf",
    "How a reduction combines two values.",
)
ShuffleMode = bare_enum("shuffle_mode", "xor down up idx", "Which lane a shuffle reads.")
BroadcastKind = bare_enum(
    "broadcast", "first_active_lane specific_lane", "Which lane a broadcast reads."
)

Number = any_of(IntegerType, FloatType)
_Numbers = Number | vector_of(Number, ranks=[1]).where(
    "of fixed length", lambda type: isinstance(type, VectorType) and not type.is_scalable
)


def wave_size_of(op: Operation) -> int | None:
    """The subgroup size that the launch or kernel around `op` asks for, if it does."""
    for holder in (op, *op.ancestors()):
        if isinstance(size := holder.attributes.get(WAVE_SIZE), IntegerAttr):
            return size.value
    return None


class Collective(LaneVariance, Convergent):
    """An op through which work-items exchange values."""

    def lane_variance(self) -> Variance:
        return "lane"


class AxisQuery(OpValue, LaneVariance):
    """The base of the ops that give an id or a size along one axis."""

    traits = [Pure]
    format = "$dimension (`upper_bound` $upper_bound^)? attr-dict"

    dimension: str = attr(Dimension)
    upper_bound: int | None = attr(IndexAttr, default=None)
    output = result(index)

    @property
    def axis(self) -> int:
        return "xyz".index(self.dimension)

    def result_names(self) -> Sequence[str]:
        return [f"{self.name.removeprefix('gpu.')}_{self.dimension}"]


class ThreadId(AxisQuery, name="gpu.thread_id"):
    """The work-item's position in its work-group."""

    def lane_variance(self) -> Variance:
        return "lane"


class BlockDim(AxisQuery, name="gpu.block_dim"):
    """The number of work-items in a work-group."""


class BlockId(AxisQuery, name="gpu.block_id"):
    """The work-group's position in the grid."""


class GridDim(AxisQuery, name="gpu.grid_dim"):
    """The number of work-groups in the grid."""


class GlobalId(AxisQuery, name="gpu.global_id"):
    """The work-item's position in the whole launch."""

    def lane_variance(self) -> Variance:
        return "lane"


class ClusterId(AxisQuery, name="gpu.cluster_id"):
    """The cluster's position in the grid."""


class ClusterDim(AxisQuery, name="gpu.cluster_dim"):
    """The number of clusters in the grid."""


class ClusterBlockId(AxisQuery, name="gpu.cluster_block_id"):
    """The work-group's position in its cluster."""


class ClusterDimBlocks(AxisQuery, name="gpu.cluster_dim_blocks"):
    """The number of work-groups in a cluster."""


class SubgroupQuery(OpValue, LaneVariance):
    """The base of the ops that give an id or a size of subgroups."""

    traits = [Pure]
    format = "(`upper_bound` $upper_bound^)? attr-dict `:` type($output)"

    upper_bound: int | None = attr(IndexAttr, default=None)
    output = result(index)


class LaneId(SubgroupQuery, name="gpu.lane_id"):
    """The work-item's position in its subgroup."""

    format = "(`upper_bound` $upper_bound^)? attr-dict"

    def lane_variance(self) -> Variance:
        return "lane"


class SubgroupId(SubgroupQuery, name="gpu.subgroup_id"):
    """The subgroup's position in its work-group."""

    def lane_variance(self) -> Variance:
        return "wave"


class NumSubgroups(SubgroupQuery, name="gpu.num_subgroups"):
    """The number of subgroups in a work-group."""


class SubgroupSize(SubgroupQuery, name="gpu.subgroup_size"):
    """The number of lanes in a subgroup."""


class Barrier(Op, Convergent, name="gpu.barrier"):
    """Waits for the whole work-group, whose earlier memory accesses are then visible."""

    format = "attr-dict"


@canonical
def drop_repeated_barrier(op: Barrier) -> list[Value] | None:
    return [] if isinstance(op.next_op, Barrier) else None


class DynamicSharedMemory(OpValue, SymbolAddress, name="gpu.dynamic_shared_memory"):
    """The work-group memory whose size the launch gives, as bytes."""

    traits = [Pure]
    format = "attr-dict `:` type($output)"

    output = result(memref_of(i8, ranks=[1]))

    def verify(self) -> None:
        assert isinstance(self.type, MemRefType)
        if nearest_symbol_table(self) is None:
            raise self.error("must be inside an op with symbol table")
        if self.type.memory_space is not AddressSpace.attribute("workgroup"):
            raise self.error("address space must be #gpu.address_space<workgroup>")
        if self.type.is_static:
            raise self.error(
                "result memref type must be memref<?xi8, #gpu.address_space<workgroup>>"
            )

    def addressed_symbol(self) -> str:
        return self.name


class Printf(Op, name="gpu.printf"):
    """Prints scalars from the device, by a C format."""

    traits = [Writes()]
    format = "$template attr-dict (`,` $arguments^ `:` type($arguments))?"

    template: str = attr(StrAttr, name="format")
    arguments: Sequence[Value] = variadic(AnyScalar, default=())


class Yield(Op, name="gpu.yield"):
    """Ends a region of a gpu op, with its values."""

    traits = [Pure, ReturnLike]
    format = "attr-dict ($values^ `:` type($values))?"

    values: Sequence[Value] = variadic(default=())


def _verify_reduction(op: Operation, kind: str, type: Type) -> None:
    needs = FloatType if kind.endswith("f") else IntegerType
    if kind not in ("add", "mul") and not isinstance(element_type(type), needs):
        raise op.error(f"`{kind}` reduction operation is not compatible with type '{type}'")


def _mark_uniform(op: AllReduce | SubgroupReduce) -> bool:
    """Every work-item reaches an op in the first block of a launch."""
    parent = op.parent_op
    if op.uniform or parent is None or parent.name != "gpu.launch":
        return False
    if op.block is not parent.regions[0].entry:
        return False
    op.set_attribute("uniform", UNIT)
    return True


class AllReduce(OpValue, Collective, name="gpu.all_reduce"):
    """Combines a value over the work-group, by a named operation or by its body."""

    traits = [SameOperandsAndResultType, IsolatedFromAbove]

    value: Value = operand(Number)
    kind: str | None = attr(Reduction, default=None, name="op")
    uniform: bool = flag(default=False)
    output = result(Number)
    body = region()

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        kind, value = parser.optional_keyword(Reduction.enum.cases), parser.operand()
        uniform, body, attributes = parser.accept("uniform"), parser.region(), parser.attr_dict()
        parser.expect(":")
        signature = parser.function_type()
        (operand,) = parser.resolve_all([value], signature.inputs)
        types = signature.results
        return cls(
            operand, kind, uniform, result_types=types, attributes=attributes, regions=(body,)
        )

    def print(self, printer: Printer) -> str:
        kind = f" {self.kind}" if self.kind else ""
        text = f" {kind} {printer.value(self.value)}{' uniform' * self.uniform}"
        text += (
            f" {printer.region(self.body)}{printer.attr_dict(self.attributes, ('op', 'uniform'))}"
        )
        return f"{text} : {printer.function_type([self.type], [self.type])}"

    def verify(self) -> None:
        if bool(self.body.blocks) == (self.kind is not None):
            raise self.error("expected either an op attribute or a non-empty body")
        if self.kind is not None:
            return _verify_reduction(self, self.kind, self.type)
        if len(self.body.arguments) != 2:
            raise self.error("expected two region arguments")
        if self.body.entry.argument_types != (self.type, self.type):
            raise self.error("incorrect region argument type")
        ends = [block.last_op for block in self.body.blocks if isinstance(block.last_op, Yield)]
        if not ends:
            raise self.error("expected gpu.yield op in region")
        if any(end.operand_types != (self.type,) for end in ends):
            raise self.error("expected one gpu.yield operand, of the result's type")

    def fold(self) -> Folded:
        return _mark_uniform(self) or None

    def lane_variance(self) -> Variance:
        return "group agreement"


def _is_power_of_two(value: int) -> bool:
    return value > 0 and value & (value - 1) == 0


class SubgroupReduce(OpValue, Collective, name="gpu.subgroup_reduce"):
    """Combines a value over the subgroup, or over clusters of its lanes."""

    traits = [SameOperandsAndResultType]
    format = """
        $kind $value (`uniform` $uniform^)?
        (`cluster` `(` `size` `=` $cluster_size^ (`,` `stride` `=` $cluster_stride^)? `)`)?
        attr-dict `:` functional-type(operands, results)
    """

    value: Value = operand(_Numbers)
    kind: str = attr(Reduction, name="op")
    uniform: bool = flag(default=False)
    cluster_size: int | None = attr(I32Attr, default=None)
    cluster_stride: int = attr(I32Attr, default=1)
    output = result(_Numbers)

    def verify_types(self) -> None:
        _verify_reduction(self, self.kind, self.type)
        if self.cluster_size is None and self.cluster_stride != 1:
            raise self.error("cluster stride can only be specified if cluster size is specified")
        for what, count in (("size", self.cluster_size), ("stride", self.cluster_stride)):
            if count is not None and not _is_power_of_two(count):
                raise self.error(f"cluster {what} {count} is not a power of two")

    def fold(self) -> Folded:
        return self.value if self.cluster_size == 1 else _mark_uniform(self) or None

    def lane_variance(self) -> Variance:
        return "wave agreement" if self.cluster_size is None else "lane"


class Shuffle(Op, Collective, name="gpu.shuffle"):
    """Reads `value` from another of the first `width` lanes; `valid` says that there is one."""

    traits = [Pure, AllTypesMatch("value", "output")]
    format = "$mode $value `,` $offset `,` $width attr-dict `:` type($value)"

    value: Value = operand(_Numbers)
    offset: Value = operand(i32)
    width: Value = operand(i32)
    mode: str = attr(ShuffleMode)
    output = result(_Numbers, name="shuffleResult")
    valid = result(i1)


class Rotate(Op, Collective, name="gpu.rotate"):
    """Reads `value` from the lane `offset` further on, wrapping at `width`."""

    traits = [Pure, AllTypesMatch("value", "output")]
    format = "$value `,` $offset `,` $width attr-dict `:` type($value)"

    value: Value = operand(_Numbers)
    offset: int = attr(I32Attr.where("whose minimum value is 0", lambda value: value >= 0))
    width: int = attr(I32Attr.where("whose value is a power of two > 0", _is_power_of_two))
    output = result(_Numbers, name="rotateResult")
    valid = result(i1)

    def verify_types(self) -> None:
        if self.offset >= self.width:
            raise self.error(f"offset must be in the range [0, {self.width})")


class SubgroupBroadcast(OpValue, Collective, name="gpu.subgroup_broadcast"):
    """Gives every lane the value of one lane."""

    traits = [NoMemoryEffect, AllTypesMatch("output", "source"), Elementwise]
    format = "$source `,` $kind ($lane^)? attr-dict `:` type($output)"

    source: Value = operand()
    lane: Value | None = optional(i32)
    kind: str = attr(BroadcastKind, name="broadcast_type")
    output = result()

    def is_speculatable(self) -> bool:
        return self.kind == "specific_lane"

    def verify_types(self) -> None:
        if (self.lane is None) == (self.kind == "specific_lane"):
            raise self.error("lane must be specified for `specific_lane` broadcast, and only then")

    def fold(self) -> Folded:
        return self.source if isinstance(self.source, SubgroupBroadcast) else None

    def lane_variance(self) -> Variance:
        return "wave agreement"


class WarpExecuteOnLane0(Op, Collective, name="gpu.warp_execute_on_lane_0"):
    """Runs its body on lane 0. Vectors that cross its edge are shared out between the lanes."""

    traits = [ImplicitTerminator("gpu.yield"), RecursiveEffects]

    lane_id: Value = operand(index)
    warp_size: int = attr(I64Attr)
    arguments: Sequence[Value] = variadic(default=())
    outputs = variadic_result()
    body = region(blocks=1)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        parser.expect("(")
        lane = parser.resolve(parser.operand(), index)
        parser.expect(")", "[")
        size = IntegerAttr(parser.integer(), i64)
        parser.expect("]")
        arguments: list[Value] = []
        if parser.accept("args"):
            parser.expect("(")
            arguments = parser.typed_operands()
            parser.expect(")")
        types, body = parser.optional_arrow_types(), ensure_terminator(parser.region(), "gpu.yield")
        attributes = parser.attr_dict()
        return cls(
            lane, size.value, arguments, result_types=types, regions=(body,), attributes=attributes
        )

    def print(self, printer: Printer) -> str:
        text = f"({printer.value(self.lane_id)})[{self.warp_size}]"
        if self.arguments:
            text += f" args({printer.typed_values(self.arguments)})"
        if self.results:
            text += f" -> ({printer.types_of(self.results)})"
        text += f" {printer.region(self.body, terminator=bool(self.results))}"
        return text + printer.attr_dict(self.attributes, ("warp_size",))

    def verify(self) -> None:
        yielded = self.body.entry.terminator.operands
        if len(self.arguments) != len(self.body.arguments):
            raise self.error("expected same number op arguments and block arguments.")
        if len(yielded) != len(self.results):
            raise self.error("expected same number of yield operands and return values.")
        inner, outer = [*self.body.arguments, *yielded], [*self.arguments, *self.results]
        for whole, share in zip(inner, outer, strict=True):
            if whole.type is not share.type:
                self._verify_share(whole.type, share.type)

    def _verify_share(self, whole: Type, share: Type) -> None:
        if not (isinstance(whole, VectorType) and isinstance(share, VectorType)):
            raise self.error("expected vector type for distributed operands.")
        if whole.rank != share.rank or whole.element is not share.element:
            raise self.error("expected distributed vectors to have same rank and element type.")
        if any(big % small for big, small in zip(whole.shape, share.shape, strict=True)):
            raise self.error("expected each expanded dimension to be a multiple of the distributed")
        if whole.num_elements != share.num_elements * self.warp_size:
            raise self.error(
                f"incompatible distribution dimensions from '{whole}' to '{share}' "
                f"with warp size = {self.warp_size}"
            )
