"""A strided copy as loads and stores, by one worker or shared among several."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from operator import mul

from pymlir.analysis.alignment import WIDEST_ACCESS, starts_aligned
from pymlir.analysis.integers import Integers, power_of_two_in
from pymlir.dialects import air, arith, memref, scf, vector
from pymlir.ir import FloatType, IntegerType, MLIRError, Value, VectorType, before, element_type
from pymlir.transforms import indices as ix
from pymlir.transforms.air.windows import Dim, Walk, padding, walk_of
from pymlir.transforms.indices import Index


def lower_dma(op: air.DmaMemcpyNd, worker: Index = 0, workers: int = 1, wide: bool = True) -> None:
    """Replace `op` by the part of it that falls to `worker`."""
    with before(op):
        try:
            dst, src = walk_of(op.window("dst")), walk_of(op.window("src"))
        except MLIRError as error:
            raise error.at(op.site) from None
        copy(dst, src, padding(op), worker, workers, wide)
    op.erase()


def copy(
    dst: Walk,
    src: Walk,
    pads: Sequence[tuple[int, int]] = (),
    worker: Index = 0,
    workers: int = 1,
    wide: bool = False,
) -> None:
    if 0 in dst.sizes or (0 in src.sizes and not pads):
        return
    dst = _merged(dst)
    src = src if pads else _merged(src)
    paired = None if pads else _paired(dst, src)

    def in_step() -> None:
        assert paired is not None
        if wide:
            _copy_widest(_coalesced(*paired), worker, workers)
        else:
            _copy_pieces(paired, (False, False), 1, worker, workers)

    def by_counters() -> None:
        _copy_by_counters(dst, src, pads, worker, workers)

    if paired is None:
        by_counters()
    elif (len(dst.dims) == 1) == (len(src.dims) == 1) or _have_one_count(dst, src):
        in_step()
    else:  # The line has taken the other's shape, which it may not have room for.
        scf.if_(
            ix.compare("eq", *[ix.product(each.sizes) for each in (dst, src)]), in_step, by_counters
        )


def _have_one_count(dst: Walk, src: Walk) -> bool:
    integers = Integers()
    first, second = [reduce(mul, map(integers.exact, each.sizes)) for each in (dst, src)]
    return bool(first == second)


def _merged(walk: Walk) -> Walk:
    """The same walk in as few dimensions as possible, and at least one."""
    dims: list[Dim] = []
    for dim in walk.dims:
        size, stride = dim
        is_static = isinstance(size, int) and isinstance(stride, int)
        if dims and is_static and dims[-1].stride == ix.multiply(size, stride):
            dims[-1] = Dim(ix.multiply(dims[-1].size, size), stride)
        elif size != 1:
            dims.append(dim)
    return walk._replace(dims=dims or [Dim(1, 1)])


def _reshaped(line: Walk, sizes: Sequence[Index]) -> Walk:
    strides = [ix.multiply(each, line.dims[0].stride) for each in ix.row_major(sizes)]
    return line._replace(dims=list(map(Dim, sizes, strides)))


def _paired(dst: Walk, src: Walk) -> tuple[Walk, Walk] | None:
    """Both walks over one list of sizes; None if there is no such list."""
    if len(dst.dims) == len(src.dims) == 1:
        sizes = [ix.minimum(dst.dims[0].size, src.dims[0].size)]
        return _reshaped(dst, sizes), _reshaped(src, sizes)
    if len(dst.dims) == 1:
        return _reshaped(dst, src.sizes), src
    if len(src.dims) == 1:
        return dst, _reshaped(src, dst.sizes)
    left = list(dst.dims), list(src.dims)
    done: tuple[list[Dim], list[Dim]] = [], []
    while left[0] and left[1]:
        pair = left[0].pop(), left[1].pop()
        size = pair[0].size
        if size != pair[1].size:
            known = ix.integers([dim.size for dim in pair])
            if known is None or max(known) % min(known):
                return None
            size = min(known)
        for dim, rest, kept in zip(pair, left, done, strict=True):
            kept.insert(0, Dim(size, dim.stride))
            if dim.size != size:
                rest.append(Dim(ix.divide(dim.size, size), ix.multiply(dim.stride, size)))
    return None if any(left) else (dst._replace(dims=done[0]), src._replace(dims=done[1]))


def _space(walk: Walk) -> int:
    return air.memory_space(walk.buffer.type)


def _coalesced(dst: Walk, src: Walk) -> tuple[Walk, Walk]:
    """The walks reordered so that the farther memory is contiguous in the last dimension."""
    far = min(src, dst, key=_space)
    order = sorted(range(len(far.dims)), key=lambda position: far.dims[position].stride == 1)
    return (
        dst._replace(dims=[dst.dims[position] for position in order]),
        src._replace(dims=[src.dims[position] for position in order]),
    )


def _starts(walk: Walk) -> list[Index]:
    """What decides where each row starts."""
    return [walk.base, *[dim.stride for dim in walk.dims[:-1]]]


def _may_be_wide(walk: Walk, width: int) -> bool:
    # Private buffers are accessed element by element, which lets them live in registers.
    return (
        _space(walk) != air.PRIVATE
        and walk.dims[-1].stride == 1
        and starts_aligned(walk.buffer, WIDEST_ACCESS)
        and not any(isinstance(n, int) and n % width for n in [*_starts(walk), walk.sizes[-1]])
    )


def _copy_widest(walks: tuple[Walk, Walk], worker: Index, workers: int) -> None:
    element = element_type(walks[0].buffer.type)
    is_plain = isinstance(element, IntegerType | FloatType) and element.width in (8, 16, 32, 64)
    width = WIDEST_ACCESS * 8 // getattr(element, "width") if is_plain else 1  # noqa: B009
    while width > 1 and not any(_may_be_wide(walk, width) for walk in walks):
        width //= 2
    wide = [width > 1 and _may_be_wide(walk, width) for walk in walks]
    entries = [
        n for walk, is_wide in zip(walks, wide, strict=True) if is_wide for n in _starts(walk)
    ]
    doubtful = [n for n in [*entries, walks[0].sizes[-1]] if power_of_two_in(n, width) < width]
    if not doubtful:
        _copy_pieces(walks, wide, width, worker, workers)
        return
    low_bits = arith.AndI(reduce(arith.OrI, map(ix.value, doubtful)), ix.value(width - 1))
    scf.if_(
        ix.compare("eq", low_bits, 0),
        lambda: _copy_pieces(walks, wide, width, worker, workers),
        lambda: _copy_pieces(walks, (False, False), 1, worker, workers),
    )


def _copy_pieces(
    walks: tuple[Walk, Walk], wide: Sequence[bool], width: int, worker: Index, workers: int
) -> None:
    """Copy `width` elements at a time: as one vector on each side that is `wide`."""
    dst, src = walks
    element = element_type(dst.buffer.type)
    piece = VectorType([width], element) if width > 1 else element
    alignment = width * getattr(element, "width", 0) // 8

    def places(walk: Walk, start: Index) -> list[list[Value]]:
        stride = walk.dims[-1].stride
        return [[ix.value(ix.add(start, ix.multiply(n, stride)))] for n in range(width)]

    sizes = [*dst.sizes[:-1], ix.divide(dst.sizes[-1], width)]
    with ix.shared_out(sizes, worker, workers) as point:
        point[-1] = ix.multiply(point[-1], width)
        source, target = src.address(point), dst.address(point)
        whole: Value
        parts: Sequence[Value]
        if wide[1]:
            whole = vector.Load(src.buffer, [ix.value(source)], alignment=alignment, type=piece)
            parts = [] if wide[0] else [vector.Extract.at(whole, n) for n in range(width)]
        else:
            parts = [memref.Load(src.buffer, place) for place in places(src, source)]
            whole = vector.FromElements(parts, type=piece) if wide[0] else parts[0]
        if wide[0]:
            vector.Store(whole, dst.buffer, [ix.value(target)], alignment=alignment)
        else:
            for part, place in zip(parts, places(dst, target), strict=True):
                memref.Store(part, dst.buffer, place)


def _coordinates(number: Index, sizes: Sequence[Index]) -> list[Index]:
    return ix.digits(number, sizes[::-1])[::-1]


def _advanced(point: Sequence[Value], step: Sequence[Index], sizes: Sequence[Index]) -> list[Value]:
    """The sum of two row-major positions, by carrying."""
    carry: Index = 0
    found: list[Value] = []
    for position in reversed(range(len(sizes))):
        total = ix.value(ix.add(ix.add(point[position], step[position]), carry))
        if position:
            wraps = ix.compare("uge", total, sizes[position])
            total = arith.Select(wraps, ix.value(ix.subtract(total, sizes[position])), total)
            carry = arith.Select(wraps, ix.value(1), ix.value(0))
        found.insert(0, total)
    return found


def _padded_load(src: Walk, pads: Sequence[tuple[int, int]], point: Sequence[Value]) -> Value:
    def load(at: Sequence[Index]) -> Value:
        return memref.Load(src.buffer, [ix.value(src.address(at))])

    if not pads:
        return load(point)
    inner = [ix.subtract(each, pad[0]) for each, pad in zip(point, pads, strict=True)]
    inside = [ix.compare("ult", each, size) for each, size in zip(inner, src.sizes, strict=True)]
    zero = arith.Constant(0, element_type(src.buffer.type))
    return scf.if_(ix.all_of(inside), lambda: [load(inner)], lambda: [zero])[0]


def _copy_by_counters(
    dst: Walk, src: Walk, pads: Sequence[tuple[int, int]], worker: Index, workers: int
) -> None:
    """Copy between any two shapes, each side counting its own coordinates."""
    outer = [ix.add(size, sum(pad)) for size, pad in zip(src.sizes, pads, strict=False)]
    shapes, rank = (dst.sizes, outer or src.sizes), len(dst.dims)
    count = ix.minimum(*map(ix.product, shapes))
    with scf.when(ix.compare("slt", worker, count)):
        steps = [_coordinates(workers, sizes) for sizes in shapes]

        def move(_: Value, *carried: Value) -> list[Value]:
            target, source = carried[:rank], carried[rank:]
            place = [ix.value(dst.address(target))]
            memref.Store(_padded_load(src, pads, source), dst.buffer, place)
            return _advanced(target, steps[0], shapes[0]) + _advanced(source, steps[1], shapes[1])

        starts = [ix.value(each) for sizes in shapes for each in _coordinates(worker, sizes)]
        scf.for_(worker, count, workers, starts, move)
