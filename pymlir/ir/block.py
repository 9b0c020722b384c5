"""Blocks and regions."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Self

from pymlir.ir.attribute import Type
from pymlir.ir.listener import current_listener
from pymlir.ir.locations import UNKNOWN, Site
from pymlir.ir.value import BlockArgument, Value

if TYPE_CHECKING:
    from pymlir.ir.operation import Operation


class Block:
    """A list of ops, with arguments. Iterating allows the current op to be moved or erased."""

    __slots__ = ("_numbered", "_users", "arguments", "first_op", "last_op", "parent_region")

    def __init__(self, types: Iterable[Type] = (), site: Site = UNKNOWN) -> None:
        self.arguments: list[BlockArgument] = [
            BlockArgument(self, number, type, site) for number, type in enumerate(types)
        ]
        """Change them only through the methods."""
        self.first_op: Operation | None = None
        self.last_op: Operation | None = None
        """Like `first_op`, it is None in an empty block."""
        self.parent_region: Region | None = None
        self._users: dict[Operation, None] = {}
        self._numbered = False

    def __iter__(self) -> Iterator[Operation]:
        op = self.first_op
        while op is not None:
            following = op.next_op
            yield op
            op = following

    @property
    def ops(self) -> list[Operation]:
        return list(self)

    @property
    def terminator(self) -> Operation:
        """The last op, of whatever kind. An empty block raises `ValueError`."""
        if self.last_op is None:
            raise ValueError("an empty block has no terminator")
        return self.last_op

    @property
    def parent_op(self) -> Operation | None:
        return self.parent_region.parent_op if self.parent_region is not None else None

    @property
    def is_entry(self) -> bool:
        return self.parent_region is not None and self.parent_region.blocks[0] is self

    @property
    def argument_types(self) -> tuple[Type, ...]:
        return tuple([argument.type for argument in self.arguments])

    @property
    def successors(self) -> Sequence[Block]:
        return self.last_op._successors if self.last_op is not None else ()

    @property
    def branches(self) -> list[Operation]:
        """Each op that branches here, once."""
        return list(self._users)

    @property
    def predecessors(self) -> list[Block]:
        """The source of each edge into the block; a block with two edges appears twice."""
        return [
            op.block
            for op in self._users
            for successor in op._successors
            if successor is self and op.block is not None
        ]

    def add_argument(
        self, type: Type, site: Site = UNKNOWN, at: int | None = None
    ) -> BlockArgument:
        """Add an argument, at the end unless `at` gives a position."""
        argument = BlockArgument(self, len(self.arguments), type, site)
        if at is None:
            self.arguments.append(argument)
        else:
            self.arguments.insert(at, argument)
            self._number_arguments()
        return argument

    def erase_arguments(self, positions: Iterable[int]) -> None:
        """Remove unused arguments."""
        doomed = {self.arguments[position] for position in positions}
        if any(argument._users for argument in doomed):
            raise ValueError("cannot erase a block argument that has uses")
        self.arguments = [argument for argument in self.arguments if argument not in doomed]
        self._number_arguments()

    def _number_arguments(self) -> None:
        for number, argument in enumerate(self.arguments):
            argument.number = number

    def insert(self, op: Operation, before: Operation | None = None) -> None:
        """Put `op` before another, or at the end. It leaves the block that it was in."""
        if op is before:
            return
        if before is not None and before.block is not self:
            raise ValueError(f"the insertion point, '{before.name}', was erased or moved away")
        if op.block is not None:
            op.block._unlink(op)
        elif op.is_erased:
            iter(op._operands)  # Raises.
        previous = self.last_op if before is None else before.previous_op
        op.block, op.previous_op, op.next_op = self, previous, before
        if previous is None:
            self.first_op = op
        else:
            previous.next_op = op
        if before is None:
            self.last_op = op
        else:
            before.previous_op = op
        if self._numbered:
            low = previous._order if previous is not None else -(2.0**20)
            high = before._order if before is not None else low + 2
            op._order = (low + high) / 2
            self._numbered = low < op._order < high
        if listener := current_listener.get():
            listener.inserted(op)

    def _unlink(self, op: Operation) -> None:
        previous, following = op.previous_op, op.next_op
        if previous is None:
            self.first_op = following
        else:
            previous.next_op = following
        if following is None:
            self.last_op = previous
        else:
            following.previous_op = previous
        op.block = op.previous_op = op.next_op = None

    def _number_ops(self) -> None:
        if not self._numbered:
            for order, op in enumerate(self):
                op._order = order
            self._numbered = True

    def split_before(self, op: Operation | None) -> Block:
        """Move `op` and all after it into a new block that follows this one."""
        tail = Block()
        if self.parent_region is not None:
            self.parent_region.insert(tail, after=self)
        if op is not None:
            tail.first_op, tail.last_op, self.last_op = op, self.last_op, op.previous_op
            if op.previous_op is None:
                self.first_op = None
            else:
                op.previous_op.next_op = None
            op.previous_op = None
            for moved in tail:
                moved.block = tail
        return tail

    def inline_into(
        self, block: Block, arguments: Sequence[Value] = (), before: Operation | None = None
    ) -> None:
        """Move all ops into `block`, with `arguments` for this one's, and remove this block."""
        for old, new in zip(self.arguments, arguments, strict=True):
            old.replace_all_uses_with(new)
        for op in self:
            block.insert(op, before)
        self.detach()

    def inline_before(self, anchor: Operation, arguments: Sequence[Value] = ()) -> None:
        """As `inline_into`, just before `anchor`. The terminator moves too."""
        self.inline_into(anchor._holder(), arguments, anchor)

    def detach(self) -> Self:
        if self.parent_region is not None:
            self.parent_region.blocks.remove(self)
            self.parent_region = None
        return self

    def erase(self) -> None:
        """Destroy the block and its ops. Nothing outside it may use them."""
        erase_blocks([self])


class Region:
    """A list of blocks. Change `blocks` only through the methods."""

    __slots__ = ("blocks", "parent_op")

    def __init__(self, *blocks: Block) -> None:
        self.blocks: list[Block] = []
        self.parent_op: Operation | None = None
        for block in blocks:
            self.insert(block)

    @property
    def entry(self) -> Block:
        return self.blocks[0]

    @property
    def arguments(self) -> list[BlockArgument]:
        """Those of the entry block; none if the region is empty."""
        return self.blocks[0].arguments if self.blocks else []

    def add_block(self, types: Iterable[Type] = ()) -> Block:
        """Append a new block with arguments of these types."""
        block = Block(types, UNKNOWN if self.parent_op is None else self.parent_op.site)
        self.insert(block)
        return block

    def _position(self, before: Block | None, after: Block | None) -> int:
        if before is not None:
            return self.blocks.index(before)
        if after is None or after is self.blocks[-1]:
            return len(self.blocks)
        return self.blocks.index(after) + 1

    def insert(self, block: Block, before: Block | None = None, after: Block | None = None) -> None:
        """Put `block` beside another, or at the end. It leaves the region that it was in."""
        block.detach().parent_region = self
        self.blocks.insert(self._position(before, after), block)

    def take_blocks(
        self, source: Region, before: Block | None = None, after: Block | None = None
    ) -> Self:
        """Move every block of `source` beside one of this region's, or to the end."""
        position = self._position(before, after)
        moved, source.blocks = source.blocks, []
        self.blocks[position:position] = moved
        for block in moved:
            block.parent_region = self
        return self

    def walk(self) -> Iterator[Operation]:
        """Every op in the region, outer ones first."""
        for op in [op for block in self.blocks for op in block]:
            if not op.is_erased:
                yield from op.walk()

    def contains(self, inner: Operation | Value) -> bool:
        """Whether an op or value is defined in this region, at any depth."""
        region = inner.block.parent_region if inner.block is not None else None
        while region is not None and region is not self:
            region = region.parent_op.parent_region if region.parent_op is not None else None
        return region is self

    def captured_values(self) -> list[Value]:
        """The values used inside and defined outside, in order of first use."""
        ops = list(self.walk())
        inside = {op.block for op in ops}
        return list({v: None for op in ops for v in op._operands if v.block not in inside})


def erase_blocks(blocks: Sequence[Block]) -> None:
    """Destroy blocks that may use one another, but that nothing else uses."""
    from pymlir.ir.operation import destroy

    destroy([each for block in blocks for op in block for each in op.walk(post_order=True)])
    doomed = set(blocks)
    for region in {block.parent_region for block in blocks}:
        if region is not None:
            region.blocks = [block for block in region.blocks if block not in doomed]
    for block in blocks:
        block.parent_region = None
