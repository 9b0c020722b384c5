"""The transforms of linalg's structured ops."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from pymlir.dialects import arith, gpu, linalg, memref, scf, tensor, vector
from pymlir.dialects._views import Mixed, as_value
from pymlir.dialects.gpu.attributes import MemorySpaceMapping
from pymlir.dialects.linalg.base import element_of, shape_of
from pymlir.dialects.transform import structured
from pymlir.dialects.transform.base import ParamType
from pymlir.ir import (
    IntegerAttr,
    Operation,
    after,
    before,
)
from pymlir.rewrite import rewrite
from pymlir.transforms.indices import integers
from pymlir.transforms.interpreter.handles import entry_at
from pymlir.transforms.interpreter.state import (
    Outcome,
    Silenceable,
    State,
    applies,
    applies_to,
    for_each,
    require,
    size_of,
)
from pymlir.transforms.linalg import (
    copies,
    loop_order,
    padding,
    promotion,
    tile_and_fuse,
    tile_reduction,
    tiling,
    vectorization,
)
from pymlir.transforms.linalg.generalize import generalize
from pymlir.transforms.linalg.img2col import img2col
from pymlir.transforms.tensor import subset_folding

_Structured = linalg.StructuredOp


def _op_and_loops(tiled: tiling.Tiled) -> Outcome:
    return [[tiled.op], *[[loop] for loop in tiled.loops]]


def _constants(sizes: Sequence[Mixed]) -> list[int]:
    if (known := integers(sizes)) is None:
        raise Silenceable("expected sizes that are constants")
    return known


@applies
def tile_using_for(op: structured.TileUsingFor, state: State) -> Outcome:
    lists = {
        each: state.sizes(op.sizes, op.static_sizes, n) for n, each in enumerate(state[op.target])
    }

    def one(target: Operation) -> Outcome:
        sizes = lists[target]
        with before(target):
            for loop, is_scalable in enumerate(op.scalable_sizes[: len(sizes)]):
                if is_scalable:
                    sizes[loop] = arith.MulI(as_value(sizes[loop]), vector.VScale())
        return _op_and_loops(tiling.tile(target, sizes, op.interchange))

    return for_each(op, state, Operation, one)


@applies
def tile_using_forall(op: structured.TileUsingForall, state: State) -> Outcome:
    sizes, threads = [
        list(map(size_of, state[packed])) if packed else state.sizes(dynamic, static)
        for packed, dynamic, static in (
            (op.packed_sizes, op.sizes, op.static_sizes),
            (op.packed_threads, op.threads, op.static_threads),
        )
    ]

    def one(target: Operation) -> Outcome:
        tiled = tiling.tile_with_forall(target, sizes, threads, op.mapping)
        for loop in tiled.loops:
            tiling.normalize_forall(require(loop, scf.Forall))
        return [[tiled.op], tiled.loops]

    return for_each(op, state, Operation, one)


@applies
def map_copy_to_threads(op: structured.MapCopyToThreads, state: State) -> Outcome:
    def one(target: Operation) -> Outcome:
        tiled = copies.map_copy_to_threads(target, op.total_num_threads, op.desired_bit_alignment)
        return [tiled.loops, [tiled.op]]

    return for_each(op, state, linalg.Copy | tensor.Pad, one)


@applies
def tile_reduction_using(
    op: structured.TileReductionUsingFor | structured.TileReductionUsingForall, state: State
) -> Outcome:
    def one(target: Operation) -> Outcome:
        if isinstance(op, structured.TileReductionUsingFor):
            tiled = tile_reduction.tile_reduction(target, op.tile_sizes, op.reduction_dims)
        else:
            tiled = tile_reduction.tile_reduction_with_forall(target, op.tile_sizes, op.num_threads)
            require(tiled.loop, scf.Forall).mapping = op.mapping
        fills = [[each] for each in tiled.fills] + [[]] * len(op.fill_op)
        return [*fills[: len(op.fill_op)], [tiled.partial], tiled.merges, [tiled.loop]]

    return for_each(op, state, _Structured, one)


@applies
def scalarize(op: structured.Scalarize, state: State) -> Outcome:
    def one(target: linalg.StructuredOp) -> Outcome:
        return [[tiling.tile(target, [int(size is None) for size in target.loop_sizes]).op]]

    return for_each(op, state, _Structured, one)


@applies
def split(op: structured.Split, state: State) -> Outcome:
    dynamic, targets = [op.point] if op.point else [], state[op.target]
    if op.multiway:
        parts, rest = [], state.one(op.target)
        for size in map(size_of, state[op.point]) if op.point else [op.static_point]:
            if rest is not None:
                first, rest = tiling.split(rest, op.dimension, size)
                parts.append(first)
        return [[*parts, *filter(None, [rest])]]
    points = [state.sizes(dynamic, [op.static_point], n)[0] for n in range(len(targets))]
    pairs = list(map(tiling.split, targets, [op.dimension] * len(targets), points))
    return [[first for first, _ in pairs] + [second for _, second in pairs if second]]


def _loop_size(op: Any, target: linalg.StructuredOp) -> int:
    size = entry_at(target.loop_sizes, op.dimension)
    if not size or op.target_size < 1 or not isinstance(op.results[0].type, ParamType):
        raise Silenceable("expected a loop of static size, and results that are parameters")
    return int(size)


def _parameters(op: Operation, *lists: Sequence[int]) -> Outcome:
    element = op.results[0].type.element  # type: ignore[attr-defined]
    return [[IntegerAttr(number, element) for number in each] for each in lists]


@applies_to("structured.multitile_sizes")
def multitile_sizes(op: Any, state: State) -> Outcome:
    def one(target: linalg.StructuredOp) -> Outcome:
        units, spare = divmod(_loop_size(op, target), max(op.divisor, 1))
        if spare or op.divisor < 1:
            raise Silenceable(f"the loop's size is no multiple of {op.divisor}")
        tiles = -(-units // -(-op.target_size // op.divisor))
        low, larger = divmod(units, tiles)
        return _parameters(op, *[[n * op.divisor] for n in (low, low + 1, low * (tiles - larger))])

    return for_each(op, state, _Structured, one)


@applies_to("structured.continuous_tile_sizes")
def continuous_tile_sizes(op: Any, state: State) -> Outcome:
    """The target size, and then each power of two below it, for as much as is left."""
    left, chunks = _loop_size(op, state.one(op.target, _Structured)), {}
    powers = [1 << n for n in reversed(range((op.target_size - 1).bit_length()))]
    for size in (op.target_size, *powers):
        if left >= size:
            chunks[size], left = left - left % size, left % size
    return _parameters(op, list(chunks), list(chunks.values()))


@applies
def fuse(op: structured.Fuse, state: State) -> Outcome:
    sizes = state.sizes(op.sizes, op.static_sizes)
    order = _constants(state.sizes(op.interchange, op.static_interchange))

    def one(target: Operation) -> Outcome:
        options = {"use_forall": op.use_forall, "through_slices": op.apply_cleanup}
        return _op_and_loops(tile_and_fuse.tile_and_fuse(target, sizes, order, **options))

    return for_each(op, state, Operation, one)


@applies
def fuse_into_containing_op(op: structured.FuseIntoContainingOp, state: State) -> Outcome:
    container, pending, fused = state.one(op.container), [*dict.fromkeys(state[op.target])], []

    def is_used(producer: Operation) -> bool:
        users = [user for result in producer.results for user in result.users]
        return container in users or any(map(container.contains, users))

    # A producer's own producers are used in the container only once it is fused.
    while pending:
        if (producer := next(filter(is_used, pending), None)) is None:
            raise Silenceable("could not find next producer to fuse into container")
        pending.remove(producer)
        fused += tile_and_fuse.fuse_into(producer, container)
    return [fused, [container]]


@applies
def pad(op: structured.Pad, state: State) -> Outcome:
    if any(list(each) != sorted(each) for each in op.transpose_paddings):
        raise op.error("is not supported with 'transpose_paddings'")
    multiples = _constants(state.sizes(op.multiples, op.static_multiples))
    nofold = [number for number, is_set in enumerate(op.nofold_flags) if is_set]

    def one(target: linalg.StructuredOp) -> Outcome:
        loops = dict.fromkeys(op.padding_dimensions, 1)
        loops |= zip(op.padding_dimensions, multiples, strict=False)
        padded = padding.pad(target, loops, op.padding_values, nofold, op.copy_back_op)
        return [[padded.op], padded.pads, padded.copies]

    return for_each(op, state, _Structured, one)


@applies
def promote(op: structured.Promote, state: State) -> Outcome:
    space, on_stack = op.memory_space, op.use_alloca
    for each in op.mapping or ():
        if not isinstance(each, MemorySpaceMapping.definition):
            raise op.error(f"expects a #gpu.memory_space as its mapping, not {each}")
        name: str = each.value  # type: ignore[attr-defined]
        space, on_stack = gpu.AddressSpace.attribute(name), on_stack or name == "private"
    is_full = all(op.use_full_tile_buffers or [op.use_full_tiles_by_default])

    def one(target: linalg.StructuredOp) -> Outcome:
        promotion.promote(
            target, op.operands_to_promote, full_tiles=is_full and not op.use_original_subview_size,
            on_stack=on_stack, memory_space=space, alignment=op.alignment,
        )  # fmt: skip
        is_in_kernel = target.enclosing(gpu.Launch) or target.enclosing(gpu.Func)
        if is_in_kernel and space is gpu.AddressSpace.attribute("workgroup"):
            for place in (before, after):
                with place(target):
                    gpu.Barrier()
        return [[target]]

    return for_each(op, state, _Structured, one)


@applies
def vectorize(op: structured.Vectorize, state: State) -> Outcome:
    if any(op.scalable_sizes):
        raise op.error("is not supported with scalable sizes")
    sizes, contract = (
        _constants(state.sizes(op.sizes, op.static_sizes)),
        op.create_named_contraction,
    )
    return for_each(
        op, state, _Structured, lambda each: vectorization.vectorize(each, sizes, contract)
    )


@applies
def vectorize_children(op: structured.VectorizeChildren, state: State) -> Outcome:
    def one(target: Operation) -> Outcome:
        for each in target.walk(linalg.StructuredOp):
            if each is not target and vectorization.obstacle(each) is None:
                contract = not op.disable_multi_reduction_to_contract_patterns
                vectorization.vectorize(each, contract=contract)
        pads = [subset_folding.read_before_pad] * op.vectorize_padding
        rewrite(target, [subset_folding.read_before_slice, subset_folding.write_after_slice, *pads])
        return [[target]]

    return for_each(op, state, Operation, one)


@applies
def generalize_op(op: structured.Generalize, state: State) -> Outcome:
    return for_each(op, state, _Structured, lambda each: [[generalize(each)]])


@applies
def interchange(op: structured.Interchange, state: State) -> Outcome:
    def one(target: linalg.Generic) -> Outcome:
        if op.iterator_interchange:
            loop_order.interchange(target, op.iterator_interchange)
        return [[target]]

    return for_each(op, state, linalg.Generic, one)


@applies
def flatten_elementwise(op: structured.FlattenElementwise, state: State) -> Outcome:
    return for_each(op, state, _Structured, lambda each: [[loop_order.flatten(each)]])


@applies
def conv_to_img2col(op: structured.ConvToImg2Col, state: State) -> Outcome:
    return for_each(op, state, _Structured, lambda each: [[part] for part in img2col(each)])


@applies
def insert_slice_to_copy(op: structured.InsertSliceToCopy, state: State) -> Outcome:
    kinds = tensor.InsertSlice | tensor.ParallelInsertSlice
    return for_each(op, state, kinds, lambda each: [[copies.copy_before_insertion(each)]])


@applies
def copy_to_memref(op: structured.CopyToMemRef, state: State) -> Outcome:
    def one(copy: linalg.Copy) -> Outcome:
        source, target = copy.operands
        if copy.results or not shape_of(source) or element_of(source) is not element_of(target):
            raise Silenceable("expected a copy between memrefs of one element type")
        with before(copy):
            plain = memref.Copy(source, target)
        copy.erase()
        return [[plain]]

    return for_each(op, state, linalg.Copy, one)
