"""Writing AIR from Python."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from numbers import Integral
from typing import Any, TypeVar

from pymlir.dialects import memref
from pymlir.dialects._operators import as_index, error
from pymlir.dialects._views import Mixed, as_value
from pymlir.dialects.air.hierarchy import Herd, Hierarchy, Launch, Rank, Segment
from pymlir.dialects.air.tokens import token
from pymlir.dialects.air.transfers import (
    GLOBAL,
    PRIVATE,
    SHARED,
    Channel,
    ChannelGet,
    ChannelPut,
    DmaMemcpyNd,
    Window,
)
from pymlir.ir import (
    ArrayAttr,
    Attribute,
    InsertionPoint,
    IntegerAttr,
    MemRefType,
    Operation,
    Symbols,
    Type,
    Value,
    detached,
)
from pymlir.ir.builder import current_point, current_site
from pymlir.ir.symbols import nearest_symbol_table
from pymlir.ods import is_effect_free

_Entry = TypeVar("_Entry")
_Level = AbstractContextManager[Sequence[Value]]


def _surroundings() -> list[Operation]:
    """The ops around the insertion point, innermost first."""
    point = current_point.get()
    owner = point.block.parent_op if point is not None and point.block is not None else None
    if owner is None:
        raise error("AIR is built inside `with builtin.Module()` and `func.define`")
    return [owner, *owner.ancestors()]


def _listed(entries: Sequence[_Entry], what: str) -> Sequence[_Entry]:
    if isinstance(entries, Integral | Value):
        raise error(f"{what} is a list, even if it has one entry")
    return entries


def _indices(entries: Sequence[Mixed]) -> list[Value]:
    return [as_value(as_index(each)) for each in _listed(entries, "`at`")]


def _name_of(channel: object) -> str:
    if not isinstance(channel, Channel):
        raise error("the first argument is a channel, as `air.channel` gives it")
    return channel.sym_name


@contextmanager
def _level(
    kind: type[Hierarchy], sizes: Sequence[Mixed], name: str | None, wait: bool
) -> Iterator[Sequence[Value]]:
    _surroundings()
    level = kind.with_body(_indices(sizes), name=name, result_types=[] if wait else [token])
    body = level.body.entry
    with InsertionPoint(body, body.terminator):
        yield level.ids
    # Such as the slices that DMAs have taken in. Nothing can use them any more.
    for op in reversed(list(level.body.walk())):
        if op.results and op.is_unused and not op.regions and is_effect_free(op):
            op.erase()
    level.isolate()


def rank(*sizes: Mixed, name: str | None = None, wait: bool = True) -> _Level:
    """Build the body of an `air.rank`, as `launch` does."""
    return _level(Rank, sizes, name, wait)


def launch(*sizes: Mixed, name: str | None = None, wait: bool = True) -> _Level:
    """Build the body of an `air.launch`, which may use any value in scope; gives its coordinates.

    Without `wait`, what follows runs beside it.
    """
    return _level(Launch, sizes, name, wait)


def segment(*sizes: Mixed, name: str | None = None, wait: bool = True) -> _Level:
    """Build the body of an `air.segment`, as `launch` does."""
    return _level(Segment, sizes, name, wait)


def herd(*sizes: Mixed, name: str | None = None, wait: bool = True) -> _Level:
    """Build the body of an `air.herd`, as `launch` does."""
    return _level(Herd, sizes, name, wait)


def alloc(shape: Sequence[Mixed], element: Type, space: int | None = None) -> Value:
    """A buffer: by default `PRIVATE` in a herd, `SHARED` in a segment or launch, else `GLOBAL`."""
    if space is None:
        level = next((op for op in _surroundings() if isinstance(op, Hierarchy)), None)
        is_group = isinstance(level, Segment | Launch)
        space = PRIVATE if isinstance(level, Herd) else SHARED if is_group else GLOBAL
    sizes = [as_index(each) for each in _listed(shape, "a shape")]
    static = [size if isinstance(size, int) else None for size in sizes]
    if not isinstance(element, Type) or any(size is not None and size < 0 for size in static):
        raise error("a buffer needs sizes that are not negative, and a type such as `ir.f32`")
    type = MemRefType(static, element, None, IntegerAttr(space) if space else None)
    return memref.Alloc([size for size in sizes if isinstance(size, Value)], type=type)


def _window(buffer: Value) -> Window:
    """A slice as offsets, sizes and strides in what it is a slice of."""
    if not isinstance(getattr(buffer, "type", None), MemRefType):
        found = buffer.type if isinstance(buffer, Value) else buffer.__class__.__name__
        raise error(f"expected a memref or a slice of one, not {found}")
    if isinstance(buffer, memref.SubView):
        type = buffer.source.type
        own = type.strided.strides if isinstance(type, MemRefType) and type.strided else [None]
        pairs = zip(own, buffer.mixed_strides, strict=False)
        strides = [a * b for a, b in pairs if a is not None and isinstance(b, int)]
        if len(strides) == len(buffer.mixed_strides):
            return Window(buffer.source, buffer.mixed_offsets, buffer.mixed_sizes, strides)
    return Window(buffer)


def copy(destination: Value, source: Value, **fields: Any) -> DmaMemcpyNd:
    """A DMA between memrefs, or slices of them, that have as many elements."""
    return DmaMemcpyNd.between(_window(destination), _window(source), **fields)


def channel(
    name: str, shape: Sequence[int] = (), *, broadcast_shape: Sequence[int] = (), depth: int = 1
) -> Channel:
    """Declare an array of queues in the enclosing module, under a name that is free."""
    around = _surroundings()
    module = nearest_symbol_table(around[0])
    if module is None:
        raise error("a channel needs a module around it")
    attributes: dict[str, Attribute] = {} if depth == 1 else {"depth": IntegerAttr(depth)}
    if broadcast_shape:
        attributes["broadcast_shape"] = ArrayAttr([IntegerAttr(n) for n in broadcast_shape])
    with detached(current_site()):
        made = Channel(
            name, _listed(shape, "a shape") or [1] * len(broadcast_shape), attributes=attributes
        )
    Symbols().insert(module, made, next((op for op in around if op.parent_op is module), None))
    return made


def put(channel: Channel, source: Value, at: Sequence[Mixed] = (), **fields: Any) -> ChannelPut:
    """Send a memref, or a slice of one, to the queue `at` these indices."""
    return ChannelPut(_name_of(channel), _indices(at), **_window(source).fields("src"), **fields)


def get(
    channel: Channel, destination: Value, at: Sequence[Mixed] = (), **fields: Any
) -> ChannelGet:
    """Fill a memref, or a slice of one, from the queue `at` these indices."""
    window = _window(destination)
    return ChannelGet(_name_of(channel), _indices(at), **window.fields("dst"), **fields)
