"""Carrying out a plan: the inner half in the DMA's place, the outer in a copy of its loops."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from typing import Any

from pymlir.dialects import affine, air, memref, scf
from pymlir.ir import (
    ArrayAttr,
    Block,
    DenseElementsAttr,
    IntegerAttr,
    MemRefType,
    Operation,
    Region,
    Symbols,
    TensorType,
    Value,
    after,
    at_end,
    before,
    detached,
    i8,
    index,
)
from pymlir.ir.builder import insert
from pymlir.ods import ensure_terminator
from pymlir.transforms import indices as ix
from pymlir.transforms.air.dma_to_channel.planning import Plan, control_of
from pymlir.transforms.air.structure import loop_bounds, run_passes_for
from pymlir.transforms.air.tokens import Carrier, Passage, join, token_of, with_token
from pymlir.transforms.core.inlining import move_here

_SIGNAL = MemRefType([1], i8)


class Splitter:
    def __init__(self, module: Operation, symbols: Symbols, names: Iterator[str]) -> None:
        self.module, self.symbols, self.names = module, symbols, names
        self._signal: str | None = None
        self._finished: dict[Operation, air.WaitAll] = {}

    def _declare(self, name: str, shape: Sequence[int], is_broadcast: bool = False) -> str:
        reach = {"broadcast_shape": ArrayAttr([IntegerAttr(each) for each in shape])}
        with detached():
            channel = air.Channel(name, [1] * len(shape) if is_broadcast else shape)
        channel.attributes.update(reach if is_broadcast else {})
        first = next(op for op in self.module.regions[0].entry if not isinstance(op, air.Channel))
        return self.symbols.insert(self.module, channel, first)

    def _signal_window(self) -> air.Window:
        """One byte, always 0, for handshakes to send."""
        if self._signal is None:
            with detached():
                zero = DenseElementsAttr.of(TensorType([1], i8), [0])
                holder = memref.Global("signal", _SIGNAL, zero, sym_visibility="private")
            self._signal = self.symbols.insert(self.module, holder)
        return air.Window(memref.GetGlobal(self._signal, type=_SIGNAL))

    def split(self, plan: Plan) -> None:
        dma, level = plan.dma, plan.path[0]
        if plan.has_handshake and plan.first_receiver is not None:
            return
        with before(dma):
            name = self._declare(next(self.names), plan.shape, plan.first_receiver is not None)
            signals = self._declare(f"turn_{name[8:]}", plan.shape) if plan.has_handshake else None
        with before(level, dma.site):
            holder = air.Execute(result_types=[air.token])
        with at_end(holder.body.add_block(), dma.site):
            with ExitStack() as nest:
                mapping = _copy_control(plan, nest)
                self._build_half(plan, plan.outer, mapping, name, signals)
            air.ExecuteTerminator()
        if any(isinstance(op, affine.For | affine.If) for op in holder.walk()):
            run_passes_for(holder, affine="lower-affine")  # Ids are symbols no more.
        self._place(holder, plan)
        with before(dma):
            inner = "dst" if plan.outer == "src" else "src"
            ends = self._build_half(plan, inner, {}, name, signals)
        if dma.results:
            dma.replace_with(_chain(ends, dma.dependencies))
        else:
            ends[0].dependencies = dma.dependencies
            dma.erase()

    def _build_half(
        self, plan: Plan, side: str, mapping: dict[Any, Any], name: str, signals: str | None
    ) -> list[air.ChannelEnd]:
        """With a handshake, a read waits to be asked, and a write is acknowledged."""
        dma, is_outer = plan.dma, side == plan.outer
        buffer, *lists = dma.window(side)
        window = air.Window(
            mapping.get(buffer, buffer), *[[mapping.get(n, n) for n in each] for each in lists]
        )
        is_sender = is_outer and plan.first_receiver is not None
        at = [] if is_sender else [mapping.get(each, each) for each in plan.indices]

        def transfer(name: str, side: str, window: air.Window, **others: Any) -> air.ChannelEnd:
            kind = air.ChannelPut if side == "src" else air.ChannelGet
            return kind(name, at, **window.fields(side), **others)

        def signal() -> list[air.ChannelEnd]:
            other = "dst" if side == "src" else "src"
            return [transfer(signals, other, self._signal_window())] if signals else []

        pads = {"pad_before": dma.pad_before, "pad_after": dma.pad_after} if side == "src" else {}
        ends = signal() if plan.outer == "src" else []
        ends.append(transfer(name, side, window, **pads))
        if is_sender:
            ends[-1].set_attribute("broadcast_set", dma.attributes["broadcast_set"])
        return ends + (signal() if plan.outer == "dst" else [])

    def _place(self, holder: air.Execute, plan: Plan) -> None:
        """Let the outer half run beside its level; what follows the level waits for its writes."""
        level = plan.path[0]
        assert isinstance(level, air.Hierarchy)
        if level.results:
            buffer = getattr(plan.dma, plan.outer)
            last = _give_tokens(holder.body.entry, _start_of(level, holder, buffer))
            _dissolve(holder)
            if plan.outer == "dst":
                _also_wait_for(level, last)
        elif plan.outer == "src" and not plan.has_handshake:
            if level.dependencies:
                with before(holder):
                    air.WaitAll(dependencies=level.dependencies)
            _dissolve(holder)
        else:
            holder.dependencies = level.dependencies
            if level not in self._finished:
                with after(level):
                    self._finished[level] = air.WaitAll()
            wait = self._finished[level]
            wait.dependencies = [*wait.dependencies, *holder.results]


def _dissolve(holder: air.Execute) -> None:
    with before(holder):
        move_here(holder.body.entry)
    holder.erase()


def _start_of(level: air.Hierarchy, holder: air.Execute, buffer: Value) -> list[Value]:
    """The level's dependencies, after those that MLIR-AIR names though they are implied."""
    loop = level.parent_op
    carried = [t for t in loop.carried if t.type is air.token] if isinstance(loop, scf.For) else []
    makers = [each.op for each in holder.body.captured_values() if each.type is buffer.type]
    allocated = [op.results[0] for op in makers if isinstance(op, air.Execute)]
    implied = [each for each in (*carried, *allocated) if each not in level.dependencies]
    return [*implied, *level.dependencies]


def _also_wait_for(level: air.Hierarchy, tokens: Sequence[Value]) -> None:
    (token,) = level.results
    waiters = [op for op in token.users if isinstance(op, air.AsyncOp | air.Execute)]
    waiters = [op for op in waiters if token in op.dependencies]
    for op in waiters:
        op.dependencies = [*tokens, *op.dependencies]
    if others := [op for op in token.users if op not in waiters]:
        with after(level):
            token.replace_all_uses_with(*join([*tokens, token]).results, where=others.__contains__)


def _chain(ends: Sequence[air.ChannelEnd], tokens: Sequence[Value]) -> Sequence[Value]:
    for end in ends:
        end.dependencies = tokens
        tokens = with_token(end).results
    return tokens


def _give_tokens(block: Block, tokens: Sequence[Value]) -> Sequence[Value]:
    """Make a nest asynchronous, and still in order. Gives the tokens with which it ends."""
    for op in block.ops:
        if isinstance(op, air.Execute):
            tokens = [*tokens, op.results[0]]
        elif isinstance(op, air.ChannelEnd):
            tokens = _chain([op], tokens)
        elif isinstance(op, Carrier) and token_of(op) is None and any(op.walk(air.ChannelEnd)):
            passage = Passage(op)
            passage.start.dependencies = tokens
            last = [_give_tokens(region.entry, [passage.entry]) for region in op.regions]
            tokens = [passage.close(last)]
    return tokens


def _copy_control(plan: Plan, nest: ExitStack) -> dict[Any, Any]:
    """Build the loops and branches around the DMA, and enter them. Gives the values' copies."""
    mapping: dict[Any, Any] = {}
    for op, inner in zip(plan.path, [*plan.path[1:], plan.dma], strict=True):
        block = inner.block
        assert block is not None
        control = [mapping.get(each, each) for each in control_of(op)]
        if isinstance(op, air.Hierarchy):
            outer = [mapping.get(each, each) for each in (*op.sizes, *op.arguments)]
            mapping.update(zip(block.arguments[len(op.sizes) :], outer, strict=True))
        if plan.first_receiver is not None and plan.indices[0].block is block:
            mapping.update(zip(plan.indices, map(ix.value, plan.first_receiver), strict=True))
        elif (twin := _empty_twin(op, control, mapping, plan)) is not None:
            body = twin.regions[op.regions.index(block.parent_region)].entry
            mapping.update(zip(block.arguments, body.arguments, strict=False))
            nest.enter_context(before(body.terminator, plan.dma.site))
        for each in [each for each in block if each in plan.inputs]:
            copy = insert(each.clone(mapping))
            if isinstance(copy, air.Execute):
                copy.dependencies = ()
    return mapping


def _empty_twin(
    op: Operation, control: list[Value], mapping: dict[Any, Any], plan: Plan
) -> Operation | None:
    """Build an op that runs its regions when `op` does; None if there is no need."""
    twin: Operation
    if isinstance(op, air.Hierarchy | scf.Parallel | scf.Forall):
        bounds = [[mapping.get(n, n) for n in each] for each in loop_bounds(op)]
        if not bounds:
            return None
        lower, upper, steps = (
            [ix.value(n) for n in column] for column in zip(*bounds, strict=True)
        )
        twin = scf.Parallel(lower, upper, steps)
        with at_end(twin.body.add_block([index] * len(bounds))):
            scf.Reduce()
        return twin
    if isinstance(op, air.Execute):
        return None
    if isinstance(op, affine.If) and plan.first_receiver is not None:
        if set(op.inputs) <= set(plan.indices):  # It only picks the receivers.
            return None
    if isinstance(op, affine.For):
        count = len(op.lower_inputs)
        twin = affine.For(op.lower_map, control[:count], op.upper_map, control[count:], op.step)
        twin.body.add_block([index])
    else:
        types = op.regions[0].entry.argument_types[:1]
        regions = [Region(Block(types)) if each.blocks else Region() for each in op.regions]
        inherent = {k: v for k, v in op.attributes.items() if k in op.inherent_names}
        twin = insert(op.create(control, [], inherent, regions, site=op.site))
    for region in [region for region in twin.regions if region.blocks]:
        ensure_terminator(region, f"{twin.dialect_name}.yield")
    return twin
