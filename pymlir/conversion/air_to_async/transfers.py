"""DMAs, puts and gets as calls. Each op gets a function, named as MLIR-AIR's runtime would."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from pymlir.analysis.sizes import byte_size
from pymlir.conversion.air_to_async.claims import EndCall, handle_type
from pymlir.dialects import air, arith, cf, func, memref
from pymlir.ir import (
    DenseElementsAttr,
    FunctionType,
    IntegerAttr,
    MemRefType,
    Operation,
    StridedLayout,
    Symbols,
    TensorType,
    Type,
    Value,
    at_end,
    before,
    detached,
    element_type,
    i8,
    index,
)
from pymlir.ir.builder import insert
from pymlir.transforms import indices as ix
from pymlir.transforms.air.copies import lower_dma
from pymlir.transforms.air.descriptions import describe_end
from pymlir.transforms.air.overlaps import overlapping_dmas, stage
from pymlir.transforms.air.structure import call_runtime, loop_nest
from pymlir.transforms.air.traffic import channel_of
from pymlir.transforms.air.windows import moved_count, padding


def _mangled(type: Type) -> str:
    if isinstance(type, MemRefType):
        return f"M0D{type.rank}{_mangled(type.element)}"
    return "I64" if type is index else "".join(filter(str.isalnum, str(type))).upper()


def _of_any_size(buffer: Value) -> Value:
    type = buffer.type
    if not isinstance(type, MemRefType) or not type.rank:
        return buffer
    layout = type.layout and StridedLayout([None] * type.rank, None)
    return memref.Cast(buffer, type=type.with_(shape=[None] * type.rank, layout=layout))


def _constant_global(name: str, values: Sequence[int], type: MemRefType) -> memref.Global:
    contents = DenseElementsAttr.of(TensorType(type.shape, type.element), values)
    return memref.Global(name, type, contents, sym_visibility="private")


def lower_channel(channel: air.Channel) -> None:
    """A channel becomes a global, whose address tells the runtime's queues apart."""
    with before(channel):
        _constant_global(channel.sym_name, [0], handle_type(channel))
    channel.erase()


class Outliner:
    def __init__(self, module: Operation) -> None:
        self.module, self.symbols = module, Symbols()
        self.ends: list[EndCall] = []
        self._overlapping = set(overlapping_dmas(module))

    def prepare(self, op: air.Transfer) -> Callable[[], object]:
        """Build the op's function and the call's arguments. Gives what builds the call."""
        leading: list[ix.Index] = []
        if isinstance(op, air.ChannelEnd):
            channel = channel_of(op, self.symbols)
            type = handle_type(channel)
            leading = [_of_any_size(memref.GetGlobal(op.chan_name, type=type))]
            if isinstance(op, air.ChannelPut):
                leading += [*type.static_shape, *[*channel.receivers, 1, 1][: type.rank]]
            leading += op.indices
        elif isinstance(number := op.attributes.get("id"), IntegerAttr):
            leading = [arith.Constant(number)]
        given = list(leading)
        for window in map(op.window, op.sides):
            given += [window.memref, *window.offsets, *window.sizes, *window.strides]
        given += filter(None, [getattr(op, "dest", None)])
        arguments = [v if v in leading else _of_any_size(v) for v in map(ix.value, given)]
        types = tuple([each.type for each in arguments])
        stem = op.name.replace("dma_", "").replace(".", "_")
        with detached():
            function = func.Func(
                "_".join([stem, *map(_mangled, types)]), FunctionType(types, ()), "private"
            )
        name = self.symbols.insert(self.module, function)
        with at_end(function.body.add_block(types)):
            inner: dict[Value, Value] = {}
            for outer, argument in zip(given, function.body.arguments, strict=True):
                if isinstance(outer, Value):
                    known = ix.literal(outer) if outer.type is index else outer
                    inner[outer] = ix.value(known) if isinstance(known, int) else argument
                    if inner[outer].type is not outer.type:
                        inner[outer] = memref.Cast(argument, type=outer.type)
            self._fill(op, inner, function.body.arguments[0])
            func.Return()

        def call() -> None:
            made = func.Call(name, arguments, result_types=())
            if isinstance(op, air.ChannelEnd):
                indices = slice(len(leading) - len(op.indices), len(leading))
                self.ends.append(EndCall(made, channel, isinstance(op, air.ChannelPut), indices))

        return call

    def _fill(self, op: air.Transfer, inner: dict[Value, Value], handle: Value) -> None:
        op.dependencies = ()
        twin = insert(op.clone(dict(inner)))
        if isinstance(twin, air.DmaMemcpyNd):
            for each in stage(twin)[1] if op in self._overlapping else [twin]:
                lower_dma(each, wide=False)
            return
        assert isinstance(twin, air.ChannelEnd)
        channel, window = channel_of(twin, self.symbols), twin.window(twin.sides[0])
        element, count = element_type(window.memref.type), ix.value(moved_count(twin))
        packed = memref.Alloc([count], type=MemRefType([None], element))
        address = memref.ExtractAlignedPointerAsIndex
        data = address(packed), ix.multiply(count, byte_size(element))
        key, about = address(handle), address(self._description(twin, channel))
        is_put = isinstance(twin, air.ChannelPut)
        if is_put:
            pads = {"pad_before": twin.pad_before, "pad_after": twin.pad_after}
            dma = air.DmaMemcpyNd.between(air.Window(packed), window, **pads if padding(op) else {})
            lower_dma(dma, wide=False)

        def transfer(point: list[Value], _: Sequence[Value]) -> list[Value]:
            queue = ix.dot(point, ix.row_major(channel.receivers))
            arguments = [key, queue, *data, about, *[channel.depth] * is_put]
            call_runtime(self.module, self.symbols, "put" if is_put else "get", arguments)
            return []

        loop_nest(receivers(twin, channel), (), transfer)
        if not is_put:
            lower_dma(air.DmaMemcpyNd.between(window, air.Window(packed)), wide=False)
        memref.Dealloc(packed)
        twin.erase()

    def _description(self, end: air.ChannelEnd, channel: air.Channel) -> Value:
        """Text from which the runtime can name this op in an error."""
        text = describe_end(end, channel).encode() + b"\0"
        type = MemRefType([len(text)], i8)
        with detached():
            holder = _constant_global(f"air.end.{len(self.symbols.table(self.module))}", text, type)
        return memref.GetGlobal(self.symbols.insert(self.module, holder), type=type)


def receivers(end: air.ChannelEnd, channel: air.Channel) -> list[tuple[ix.Index, ix.Index, int]]:
    """The range of queues that an end uses along each dimension, with its indices checked."""
    dest = getattr(end, "dest", None)
    shape = channel.size if isinstance(end, air.ChannelPut) else channel.receivers
    given: list[ix.Index] = [*end.indices, *[0] * len(shape)]
    ranges: list[tuple[ix.Index, ix.Index, int]] = []
    for at, size, reached in zip(given, shape, channel.receivers, strict=False):
        if size != reached and dest is None:
            ranges.append((0, reached, 1))
            continue
        at = at if size == reached else dest or 0
        cf.Assert(ix.compare("ult", at, reached), f"an index of @{end.chan_name} is out of bounds")
        ranges.append((at, ix.add(at, 1), 1))
    return ranges
