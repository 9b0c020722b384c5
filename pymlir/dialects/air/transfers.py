"""DMAs and channels."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple, Self

from pymlir.dialects.air.hierarchy import Rank
from pymlir.dialects.air.tokens import (
    AsyncOp,
    SymmetricHeap,
    WaitAll,
    parse_dependencies,
    print_dependencies,
)
from pymlir.ir import (
    ArrayAttr,
    IntegerAttr,
    MemRefType,
    Operation,
    Symbols,
    Type,
    Value,
    constant_int,
    index,
)
from pymlir.ods import (
    DenseI32ArrayAttr,
    DenseI64ArrayAttr,
    Directive,
    DynamicIndexList,  # noqa: F401  (formats name it)
    FlatSymbolRefAttr,
    I64ArrayAttr,
    I64Attr,
    Op,
    Reads,
    StrAttr,
    Symbol,
    SymbolNameAttr,
    Writes,
    attr,
    memref_of,
    merge_mixed,
    operand,
    optional,
    split_mixed,
    variadic,
    verify_mixed,
)
from pymlir.rewrite.patterns import canonical
from pymlir.syntax import Printer

GLOBAL, SHARED, PRIVATE = 0, 1, 2
"""The memory spaces L3, L2 and L1."""

_LISTS = "offsets", "sizes", "strides"
_CHANNEL_TYPES = (
    "npu_dma_stream", "npu_dma_packet", "npu_cascade", "npu_mmio", "gpu_symmetric_heap"
)  # fmt: skip
_MemRef = memref_of(unranked=True)


def memory_space(type: Type) -> int:
    """The number of a memref's memory space; `GLOBAL` for any that is not a number."""
    space = getattr(type, "memory_space", None)
    return space.value if isinstance(space, IntegerAttr) else GLOBAL


def is_symmetric(alloc: Operation) -> bool:
    """Whether every rank makes this allocation, for the others to reach."""
    space = getattr(alloc.results[0].type, "memory_space", None)
    return isinstance(space, SymmetricHeap) or "air.symmetric" in alloc.attributes


class Window(NamedTuple):
    """The elements of a memref that one side of a transfer walks. Empty lists mean all."""

    memref: Value
    offsets: Sequence[int | Value] = ()
    sizes: Sequence[int | Value] = ()
    strides: Sequence[int | Value] = ()

    def fields(self, side: str) -> dict[str, Any]:
        """Constructor arguments that make this the "src" or "dst" of a transfer."""
        found: dict[str, Any] = {side: self.memref}
        for name in _LISTS:
            halves = split_mixed(getattr(self, name))
            found[f"{side}_{name}"], found[f"static_{side}_{name}"] = halves
        return found

    def with_literals(self) -> Window:
        """The same window, with an integer for each constant."""

        def literal(entry: int | Value) -> int | Value:
            known = entry if isinstance(entry, int) else constant_int(entry)
            return entry if known is None else known

        return Window(self.memref, *[[literal(e) for e in getattr(self, n)] for n in _LISTS])

    def simplified(self) -> Window:
        """With empty lists if it walks its whole memref in order, as it can from offset 0 only."""
        type, (_, offsets, sizes, strides) = self.memref.type, self.with_literals()
        if not (sizes and isinstance(type, MemRefType) and type.is_static and type.layout is None):
            return self
        count = 1
        for size, stride in zip(reversed(sizes), reversed(strides), strict=True):
            if not isinstance(size, int) or size < 1 or (size > 1 and stride != count):
                return self
            count *= size
        is_shifted = any(isinstance(offset, int) and offset for offset in offsets)
        return Window(self.memref) if count == type.num_elements and not is_shifted else self


def _window_format(side: str) -> str:
    lists = [f"custom<DynamicIndexList>(${side}_{n}, $static_{side}_{n})" for n in _LISTS]
    return f"${side} `` {' '.join(lists)}"


def _print_head(printer: Printer, type: Type | None, tokens: Sequence[Value]) -> str:
    text = print_dependencies(printer, type, tokens)
    return text and f"{text} "


Head = Directive(parse_dependencies, _print_head)
_HEAD = "custom<Head>(type($async_token), $dependencies)"


class Transfer(AsyncOp):
    """An op that reads a "src" window, writes a "dst" window, or both."""

    sides: ClassVar[tuple[str, ...]] = ()

    pad_before: Sequence[int] | None = attr(DenseI32ArrayAttr, default=None, kw_only=True)
    pad_after: Sequence[int] | None = attr(DenseI32ArrayAttr, default=None, kw_only=True)

    def _halves(self, side: str, name: str) -> tuple[Sequence[Value], Sequence[int]]:
        return getattr(self, f"{side}_{name}"), getattr(self, f"static_{side}_{name}")

    def window(self, side: str) -> Window:
        return Window(getattr(self, side), *[merge_mixed(*self._halves(side, n)) for n in _LISTS])

    def set_window(self, side: str, window: Window) -> None:
        for name, value in window.fields(side).items():
            setattr(self, name, value)

    def verify_types(self) -> None:
        for side in self.sides:
            for name in _LISTS:
                verify_mixed(self, f"{side} {name}", *self._halves(side, name))
            sizes, strides = (len(self._halves(side, name)[1]) for name in _LISTS[1:])
            if sizes != strides:
                raise self.error(
                    f"{side} sizes and strides must have the same number of dimensions, "
                    f"but got {sizes} and {strides}"
                )
        before, after = self.pad_before, self.pad_after
        if (before is None) != (after is None) or len(before or ()) != len(after or ()):
            raise self.error("needs pad_before and pad_after together, and of one length")
        if any(amount < 0 for amount in [*(before or ()), *(after or ())]):
            raise self.error("padding cannot be negative")
        _verify_refeed_count(self)


class _Destination(AsyncOp):
    traits = [Writes("dst")]

    dst: Value = operand(_MemRef, kw_only=True)
    dst_offsets: Sequence[Value] = variadic(index, kw_only=True)
    dst_sizes: Sequence[Value] = variadic(index, kw_only=True)
    dst_strides: Sequence[Value] = variadic(index, kw_only=True)
    static_dst_offsets: Sequence[int] = attr(DenseI64ArrayAttr, kw_only=True)
    static_dst_sizes: Sequence[int] = attr(DenseI64ArrayAttr, kw_only=True)
    static_dst_strides: Sequence[int] = attr(DenseI64ArrayAttr, kw_only=True)


class _Source(AsyncOp):
    traits = [Reads("src")]

    src: Value = operand(_MemRef, kw_only=True)
    src_offsets: Sequence[Value] = variadic(index, kw_only=True)
    src_sizes: Sequence[Value] = variadic(index, kw_only=True)
    src_strides: Sequence[Value] = variadic(index, kw_only=True)
    static_src_offsets: Sequence[int] = attr(DenseI64ArrayAttr, kw_only=True)
    static_src_sizes: Sequence[int] = attr(DenseI64ArrayAttr, kw_only=True)
    static_src_strides: Sequence[int] = attr(DenseI64ArrayAttr, kw_only=True)


class DmaMemcpyNd(_Source, _Destination, Transfer, name="air.dma_memcpy_nd"):
    """Copies one strided window to another, walking both in row-major order.

    `pad_before` and `pad_after` put zeros around each dimension of the source.
    """

    sides = "dst", "src"
    format = f"""
        {_HEAD} `(` {_window_format("dst")} `,` {_window_format("src")} `)`
        attr-dict `:` `(` type($dst) `,` type($src) `)`
    """

    src_rank: int | None = attr(I64Attr, default=None)
    dst_rank: int | None = attr(I64Attr, default=None)

    @classmethod
    def between(cls, dst: Window, src: Window, **others: Any) -> Self:
        return cls(**dst.fields("dst"), **src.fields("src"), **others)

    @property
    def crosses_ranks(self) -> bool:
        return self.src_rank is not None or self.dst_rank is not None

    def verify(self) -> None:
        for side, rank in (("src", self.src_rank), ("dst", self.dst_rank)):
            if rank is None:
                continue
            if self.enclosing(Rank) is None:
                raise self.error("src_rank/dst_rank attributes require an enclosing air.rank scope")
            if rank < 0:
                raise self.error(f"{side}_rank must be >= 0, got {rank}")
            owner = getattr(self, side).op
            if owner and owner.name == "memref.alloc" and not is_symmetric(owner):
                raise self.error(f"{side} is on another rank, so its alloc must be air.symmetric")


class Channel(Op, name="air.channel"):
    """Declares an array of queues, each a stream of elements.

    With a `broadcast_shape`, a put reaches every get whose indices match along the dimensions that
    are not 1.
    """

    traits = [Symbol]
    format = "$sym_name $size attr-dict"

    sym_name: str = attr(SymbolNameAttr)
    size: Sequence[int] = attr(I64ArrayAttr, default=())
    channel_type: str = attr(StrAttr, default=_CHANNEL_TYPES[0])

    def _integers(self, name: str) -> list[int] | None:
        array = self.attributes.get(name)
        if array is None:
            return None
        items = array.elements if isinstance(array, ArrayAttr) else [array]
        found = [each.value for each in items if isinstance(each, IntegerAttr)]
        if len(found) != len(items):
            raise self.error(f"{name} must be made of integers")
        return found

    @property
    def receivers(self) -> Sequence[int]:
        """The shape of the array that gets index."""
        return self._integers("broadcast_shape") or self.size

    @property
    def depth(self) -> int:
        return (self._integers("depth") or self._integers("buffer_resources") or [1])[0]

    def verify_types(self) -> None:
        if self.channel_type not in _CHANNEL_TYPES:
            known = ", ".join(_CHANNEL_TYPES)
            raise self.error(f'unsupported channel_type "{self.channel_type}"; expected {known}')
        if len(self.receivers) != len(self.size):
            raise self.error("bundle rank should match broadcast_shape rank")
        for size, reached in zip(self.size, self.receivers, strict=True):
            if min(size, reached) < 1:
                raise self.error("sizes must be at least 1")
            if size not in (1, reached):
                raise self.error(f"cannot broadcast a size of {size} to {reached}")
        if self.depth < 1:
            raise self.error("depth must be at least 1")
        if (ids := self._integers("packet_ids")) is not None:
            if self.channel_type != "npu_dma_packet":
                raise self.error('"packet_ids" is only valid on a "npu_dma_packet" channel')
            if len(set(ids)) != len(ids) or not all(0 <= each < 32 for each in ids):
                raise self.error("packet_ids must be distinct, and from 0 to 31")
        _verify_refeed_count(self)


def _verify_refeed_count(op: Operation) -> None:
    count = op.attributes.get("air.refeed_count", IntegerAttr(1))
    if not (isinstance(count, IntegerAttr) and 0 < count.value < 2**31):
        raise op.error("air.refeed_count must be a positive 32-bit integer")


class ChannelEnd(Transfer):
    """A put or a get."""

    chan_name: str = attr(FlatSymbolRefAttr)
    indices: Sequence[Value] = variadic(index, default=())

    def verify(self) -> None:
        for number, each in enumerate(self.indices):
            loop = each.block.parent_op if each.op is None and each.block else None
            if loop is not None and loop.name == "scf.for" and each.number == 0:
                raise self.error(f"channel index {number} is an scf.for induction variable")

    def verify_symbol_uses(self, symbols: Symbols) -> None:
        channel = symbols.lookup(self, self.chan_name)
        if not isinstance(channel, Channel):
            return
        if channel.channel_type == "gpu_symmetric_heap" and self.enclosing(Rank) is None:
            raise self.error("on a gpu_symmetric_heap channel requires an enclosing air.rank scope")
        wanted = GLOBAL if isinstance(self, ChannelPut) else PRIVATE
        space = memory_space(getattr(self, self.sides[0]).type)
        if channel.channel_type == "npu_mmio" and space != wanted:
            raise self.error(f"on an npu_mmio channel needs memory space {wanted}, not {space}")

    def effects(self) -> None:
        """Unknown: the queue changes too."""


class ChannelPut(_Source, ChannelEnd, name="air.channel.put"):
    """Adds a window's elements to a channel.

    `dest` sends them to one coordinate of the broadcast dimension, instead of to all.
    """

    sides = ("src",)
    format = f"""
        {_HEAD} $chan_name `[` ($indices^)? `]` `(` {_window_format("src")} `)`
        (`dest` `(` $dest^ `)`)? attr-dict `:` `(` type($src) `)`
    """

    dest: Value | None = optional(index, default=None)


class ChannelGet(_Destination, ChannelEnd, name="air.channel.get"):
    """Fills a window with a channel's oldest elements, waiting while there are too few."""

    sides = ("dst",)
    format = f"""
        {_HEAD} $chan_name `[` ($indices^)? `]` `(` {_window_format("dst")} `)`
        attr-dict `:` `(` type($dst) `)`
    """


@canonical
def write_constants_as_literals(op: Transfer) -> bool:
    count = len(op.operands)
    for side in op.sides:
        window = op.window(side)
        if (folded := window.with_literals()) != window:
            op.set_window(side, folded)
    return len(op.operands) != count


@canonical
def write_whole_memrefs_as_empty_lists(op: Transfer) -> bool:
    for side in op.sides if op.pad_before is None else ():
        window = op.window(side)
        if (simple := window.simplified()) is not window:
            op.set_window(side, simple)
            return True
    return False


@canonical
def drop_copy_onto_itself(op: DmaMemcpyNd) -> Operation | None:
    if op.pad_before is not None or op.crosses_ranks or op.window("dst") != op.window("src"):
        return None
    return WaitAll(dependencies=op.dependencies, result_types=op.result_types)
