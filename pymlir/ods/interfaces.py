"""Interfaces for control flow and memory, through which passes work on any dialect."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple, Protocol

from pymlir.ir import Attribute, Block, Operation, Region, SymbolRefAttr, Type, Value
from pymlir.ir.traits import Terminator, Trait
from pymlir.ods.op import Interface


class _BranchTypes(Trait):
    def verify(self, op: Any) -> None:
        for number, block in enumerate(op.successors):
            given, wanted = op.successor_operands(number), block.arguments
            wanted = wanted[op.produced_operands(number) :]
            if len(given) != len(wanted):
                raise op.error(
                    f"branch has {len(given)} operands for successor #{number}, "
                    f"but target block has {len(wanted)}"
                )
            for value, argument in zip(given, wanted, strict=True):
                if value.type is not argument.type:
                    message = f"type mismatch for bb argument #{argument.number} of successor"
                    raise op.error(f"{message} #{number}")


class BranchOp(Interface):
    """A terminator that passes operands to its successors' arguments."""

    traits = [_BranchTypes("Branch", Terminator)]

    def successor_operands(self, number: int) -> Sequence[Value]:
        """What the op passes to this successor."""
        raise NotImplementedError

    def set_successor_operands(self, number: int, values: Sequence[Value]) -> None:
        """Change those. Without it, block arguments stay as they are."""
        raise NotImplementedError

    def produced_operands(self, number: int) -> int:
        """How many leading arguments of the successor the op supplies by itself."""
        return 0

    def successor_for(self, operands: Sequence[Attribute | None]) -> Block | None:
        """The successor taken, if the constants known for the operands decide it."""
        return None


class CallOp(Interface):
    """An op that calls a function."""

    branch_name: ClassVar[str] = "cf.br"
    """The unconditional branch that joins the caller to an inlined body of several blocks."""

    @property
    def call_target(self) -> SymbolRefAttr | Value:
        """The callee's name, or a value that is a function."""
        raise NotImplementedError

    @property
    def call_arguments(self) -> Sequence[Value]:
        """The operands that the callee gets."""
        raise NotImplementedError


class LoopOp(Interface):
    """An op that runs regions repeatedly, from which invariant code can be moved out."""

    def loop_regions(self) -> Sequence[Region]:
        """Those that repeat; by default all."""
        assert isinstance(self, Operation)
        return self.regions


class RegionEdge(NamedTuple):
    """One way that control can go on, with the values that it takes along."""

    target: Region | None
    """The region entered; None for leaving the op."""
    passed: Sequence[Value]
    receivers: Sequence[Value]
    """The region's arguments, or the op's results, that get `passed`. Others may hold anything."""


class RegionBranchOp(Interface):
    """An op that passes control, and values, to its regions and back."""

    def region_edges(
        self, source: Operation, operands: Sequence[Attribute | None]
    ) -> Sequence[RegionEdge]:
        """Where control may go from `source`: this op, or a terminator that leaves a region of it.

        `operands` has the constants known for those of `source`, which may rule edges out.
        """
        raise NotImplementedError


class InliningCasts(Interface):
    """A call that can be inlined though its types are not its callee's."""

    def cast(self, value: Value, type: Type) -> Value:
        """Build an argument as the type that the callee takes, or a result as the call's."""
        raise NotImplementedError


class InliningLimit(Interface):
    """An op that cannot be inlined just anywhere. Any other registered op can."""

    def can_inline_at(self, call: Operation) -> bool:
        """Whether this op, which is the callee or is inside it, stays valid in place of `call`."""
        raise NotImplementedError


class SlotAllocation(Interface):
    """An op whose first result is memory for one value, which `mem2reg` may do without."""

    def slot_type(self) -> Type | None:
        """The type of that value; None if this allocation cannot be promoted."""
        raise NotImplementedError

    def initial_value(self, type: Type) -> Value:
        """Build what a load gives before any store."""
        raise NotImplementedError


class SlotAccess(Interface):
    """A use of a slot that `mem2reg` can erase. Its result, if it has one, is the slot's value."""

    def can_promote(self, slot: Value, type: Type) -> bool:
        """Whether the op only loads or stores the whole `slot` as `type`, or only marks it."""
        raise NotImplementedError

    def stored_value(self) -> Value | None:
        """What the op stores, if it does."""
        return None


class Counter(NamedTuple):
    """An induction variable. A bound that is no single number or value is None."""

    variable: Value
    lower: int | Value | None
    upper: int | Value | None
    step: int | Value
    is_unsigned: bool = False


class CountedLoop(Interface):
    """An op whose body runs once for each value of some induction variables."""

    def counters(self) -> Sequence[Counter]:
        """One for each induction variable, the outermost first."""
        raise NotImplementedError


class IntegerFunction(Interface):
    """An op whose result is a function of its operands that the arith dialect has."""

    @property
    def integer_function(self) -> str:
        """That op's name without the dialect's, such as "addi"."""
        assert isinstance(self, Operation)
        return self.name.partition(".")[2]


class IntegerRange(Interface):
    """An op that can bound its one integer result."""

    def integer_range(self, operands: Sequence[tuple[int, int]]) -> tuple[int, int] | None:
        """The lowest and the highest result, given those of the operands; all are signed."""
        raise NotImplementedError


class ViewLike(Interface):
    """An op whose memref results are views of an operand's memory."""

    keeps_base: ClassVar[bool] = False
    """Whether a view has its source's base pointer and element type."""

    def viewed(self, result: Value) -> Value:
        """The operand that `result` is a view of."""
        assert isinstance(self, Operation)
        return self.operands[0]


class IndexedAccess(Interface):
    """An op that reads or writes a box of one buffer, which starts at `indices`."""

    if TYPE_CHECKING:
        indices: Sequence[Value]

    def extents(self) -> Sequence[int] | None:
        """The box's size in each dimension of the buffer; None if that is not known."""
        return [1] * len(self.indices)


class SelectLike(Interface):
    """An op whose one result is one of some operands."""

    def choices(self) -> Sequence[Value]:
        """Those operands."""
        raise NotImplementedError


class SymbolAddress(Interface):
    """An op whose one result is memory that has a name, and no other name."""

    def addressed_symbol(self) -> str:
        """That name."""
        raise NotImplementedError


class OwnsBuffers(Interface):
    """An op, such as a kernel, that gives its body new memory as arguments."""

    def own_buffers(self) -> Sequence[Value]:
        """Those arguments."""
        raise NotImplementedError


class TensorUse(NamedTuple):
    """What an op does with the buffer of a tensor operand, once it works on buffers."""

    reads: bool = True
    """Whether the elements that the buffer has on entry matter."""
    writes: bool = False
    result: int | None = None
    """The result that lies in this buffer. Any other tensor result gets new memory."""
    is_view: bool = False
    """Whether that result is a part of the buffer, or has its elements in another shape."""


class Allocator(Protocol):
    def __call__(self, type: Type, dynamic_sizes: Sequence[Value] = (), /) -> Value:
        """Build a new buffer for a tensor of this type."""


class Bufferizable(Interface):
    """An op on tensors that `one-shot-bufferize` can rewrite to work on memrefs."""

    def tensor_use(self, number: int) -> TensorUse:
        """Of the operand at this position. By default it is only read."""
        return TensorUse()

    def is_elementwise(self, read: int, written: int) -> bool:
        """Whether these two operands may be one buffer: no element is read after its write."""
        return False

    def bufferize(self, operands: Sequence[Value], allocate: Allocator) -> Sequence[Value]:
        """Build the op on `operands`, which have memrefs for tensors, and give its results so."""
        raise NotImplementedError


Variance = Literal["operands", "wave", "lane", "wave agreement", "group agreement"]


class LaneVariance(Interface):
    """An op that says how its results differ between the work-items that run it together."""

    def lane_variance(self) -> Variance:
        """As its "operands" and the memory that it reads do; also by "wave" or by "lane".

        With "wave agreement" or "group agreement" they get one result, whatever their operands.
        """
        return "operands"


class Convergent(Interface):
    """An op at which work-items meet. It accesses no memory but that of its operands."""
