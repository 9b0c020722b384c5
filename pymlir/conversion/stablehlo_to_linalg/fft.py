"""Fourier transforms in O(n log n): Stockham's passes, and Bluestein's method for large primes.

Real and imaginary parts are kept in two tensors, and a pass works on many columns at once, so that
its innermost loop is contiguous.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate
from math import factorial, isqrt, pi, prod
from operator import mul

from pymlir.conversion.stablehlo_to_linalg.common import lowers_by_target
from pymlir.dialects import arith, math, stablehlo, tensor
from pymlir.dialects.tensor.base import type_of
from pymlir.ir import AffineDim, AffineExpr, Type, Value, f64
from pymlir.rewrite import Converted
from pymlir.transforms import indices as ix
from pymlir.transforms.arith.numbers import Number, constant, make_complex, where
from pymlir.transforms.indices import Index
from pymlir.transforms.linalg import boxes, builders, shapes

_RADICES = (4, *range(2, 64))
_SHORT = 64
"""Rows that are shorter do not make a square whose sides fill vectors."""
_MOST_UNROLLED = 7
_TERMS = 9
"""Of Taylor's series, for the precision of f64 up to an eighth of a turn."""

_Planes = Sequence[Value]
"""The real parts and the imaginary ones."""
_Pair = tuple[Number, Number]
_Subscripts = Sequence[int | AffineExpr]


def _radices(length: int) -> list[int] | None:
    found = []
    for radix in _RADICES:
        while length % radix == 0:
            found.append(radix)
            length //= radix
    return found if length == 1 else None


def _map(
    shape: Sequence[Index],
    inputs: Sequence[tuple[Sequence[Value], _Subscripts]],
    compute: Callable[..., Sequence[Number]],
) -> _Planes:
    """`compute` takes the elements of all the tensors, in order."""
    accesses = [(each, subscripts) for values, subscripts in inputs for each in values]
    return builders.parallel(
        shape, accesses, lambda *given: [each.value for each in compute(*map(Number, given))]
    )


def _reshaped(planes: _Planes, shape: Sequence[Index]) -> _Planes:
    return [shapes.reshape(each, shape) for each in planes]


def _product(a: Number, b: Number, c: Number, d: Number) -> _Pair:
    return a * c - b * d, a * d + b * c


def _root_of_unity(power: Number, order: int, sign: int, element: Type) -> _Pair:
    """By series, which vectorize. Whole quarters of a turn are taken out exactly."""
    fourfold = power.to(f64) * 4
    quarters = (fourfold * (1 / order)).apply(math.RoundEven)
    angle = (fourfold - quarters * order) * (pi / 2 / order)
    square = angle * angle

    def series(first: int) -> Number:
        total = angle.like(0)
        for term in reversed(range(_TERMS)):
            total = total * square + (-1) ** term / factorial(2 * term + first)
        return total

    cos, sin = series(0), series(1) * angle
    quadrant = quarters - (quarters * 0.25).apply(math.Floor) * 4
    is_odd, half = quadrant.eq(1) | quadrant.eq(3), where(quadrant < 2, angle.like(1), -1)
    turned = where(is_odd, -sin, cos) * half, where(is_odd, cos, sin) * half * sign
    return turned[0].to(element), turned[1].to(element)


def _roots(
    shape: Sequence[int], power: Callable[..., Number], order: int, sign: int, like: _Planes
) -> _Planes:
    def root() -> _Pair:
        at = map(Number, builders.point(len(shape)))
        return _root_of_unity(power(*at), order, sign, type_of(like[0]).element)

    return _map(shape, [], root)


def _multiply_add(*given: Value) -> list[Value]:
    a, b, c, d, real, imaginary = given
    real = builders.multiply_add(b, arith.NegF(d), builders.multiply_add(a, c, real))
    return [real, builders.multiply_add(b, c, builders.multiply_add(a, d, imaginary))]


def _fits_work_group(planes: _Planes, radices: Sequence[int]) -> bool:
    return boxes.run_length(planes, 1) == prod(radices) and max(radices) <= _MOST_UNROLLED


def _in_work_groups(planes: _Planes, radices: Sequence[int], sign: int) -> _Planes:
    """The passes of `_stockham` in one kernel, with their sums unrolled and one table of roots."""
    length = prod(radices)
    roots = _roots([length], lambda n: n, length, sign, planes)

    def term(planes: _Planes, radix: int, done: int) -> _Pair:
        (b, place, i), left = builders.point(3), length // done // radix
        own, j = ix.divide(place, left), ix.remainder(place, left)
        first = ix.dot([ix.remainder(own, done)], [radix * left], j)

        def read(q: int) -> list[Number]:
            at = [b, ix.value(ix.add(first, q * left)), i]
            return [Number(tensor.Extract(each, at)) for each in planes]

        real, imaginary = read(0)
        for q in range(1, radix):
            power = ix.value(ix.remainder(ix.multiply(own, q * left), length))
            given = [*read(q), *[Number(tensor.Extract(each, [power])) for each in roots]]
            sums = _multiply_add(*[each.value for each in (*given, real, imaginary)])
            real, imaginary = map(Number, sums)
        return real, imaginary

    def passes(planes: _Planes, _: Index) -> _Planes:
        for n, radix in enumerate(radices):
            compute = partial(term, planes, radix, prod(radices[:n]))
            planes = _map(shapes.sizes_of(planes[0]), [], compute)
        return planes

    return boxes.in_runs(planes, 1, length, passes)


def _stockham(planes: _Planes, radices: Sequence[int], sign: int, for_gpu: bool) -> _Planes:
    """Before each pass, `[b, k, j, i]` is term k of the transform of every `left`-th from j."""
    if for_gpu and _fits_work_group(planes, radices):
        return _in_work_groups(planes, radices, sign)
    outer, length, inner = shapes.sizes_of(planes[0])
    done, left, zero = 1, prod(radices), constant(0, type_of(planes[0]).element).value
    b, k, s, j, i, q = range(6)
    for radix in radices:
        left //= radix

        def power(s: Number, k: Number, q: Number, done: int = done) -> Number:
            return (s * done + k) * q

        twiddles = _roots([radix, done, radix], power, done * radix, sign, planes)
        planes = _reshaped(planes, [outer, done, radix, left, inner])
        inputs = [(each, [b, k, q, j, i]) for each in planes]
        inputs += [(each, [s, k, q]) for each in twiddles]
        zeros = [shapes.filled([outer, radix, done, left, inner], zero) for _ in planes]
        planes = builders.reduction(6, inputs, zeros, _multiply_add, [b, s, k, j, i])
        done *= radix
    return _reshaped(planes, [outer, length, inner])


def _in_four_steps(rows: _Planes, radices: Sequence[int], sign: int, for_gpu: bool) -> _Planes:
    """A row is a square: transform its columns, scale and transpose it, and do so again."""
    count, length = shapes.size_of(rows[0], 0), prod(radices)
    heights = list(accumulate(radices, mul))
    height = min(heights, key=lambda each: abs(each - isqrt(length)))
    width, first = length // height, heights.index(height) + 1
    square = _stockham(_reshaped(rows, [count, height, width]), radices[:first], sign, for_gpu)
    twiddles = _roots([width, height], mul, length, sign, rows)
    turned = _map([count, width, height], [(square, [0, 2, 1]), (twiddles, [1, 2])], _product)
    return _reshaped(_stockham(turned, radices[first:], sign, for_gpu), [count, length, 1])


def _bluestein(planes: _Planes, length: int, sign: int, for_gpu: bool) -> _Planes:
    """The transform as a convolution with a chirp, which transforms of a power of two make."""
    size, element = 1 << (2 * length - 2).bit_length(), type_of(planes[0]).element

    def wrapped() -> list[Number]:
        at = Number(builders.point(2)[1])
        distance = at.min(size - at)
        chirp = _root_of_unity(distance * distance % (2 * length), 2 * length, -sign, element)
        return [where(distance < length, each * (1 / size), 0) for each in chirp]

    def times(values: _Planes, factors: _Planes) -> _Planes:
        inputs = [(values, [0, 1, 2]), (factors, [1])]
        return _map(shapes.sizes_of(values[0]), inputs, _product)

    weights = _roots([length], lambda n: n * n % (2 * length), 2 * length, sign, planes)
    zero, added = constant(0, element).value, [0, size - length, 0]
    padded = [shapes.pad(each, zero, [0] * 3, added) for each in times(planes, weights)]
    response = _reshaped(transform(_map([1, size], [], wrapped), 1, -1, for_gpu), [size])
    convolved = transform(times(transform(padded, 1, -1, for_gpu), response), 1, 1, for_gpu)
    shape = shapes.sizes_of(planes[0])
    return times([shapes.extract_slice(each, [0] * 3, shape) for each in convolved], weights)


def transform(planes: _Planes, dim: int, sign: int, for_gpu: bool = False) -> _Planes:
    """Along one dimension, whose size is static. `sign` is that of the exponent."""
    shape = shapes.sizes_of(planes[0])
    outer, length, inner = ix.product(shape[:dim]), shape[dim], ix.product(shape[dim + 1 :])
    assert isinstance(length, int)
    planes, radices = _reshaped(planes, [outer, length, inner]), _radices(length)
    if radices is None:
        planes = _bluestein(planes, length, sign, for_gpu)
    elif inner != 1 or length == 1 or (for_gpu and _fits_work_group(planes, radices)):
        planes = _stockham(planes, radices, sign, for_gpu)
    elif length >= _SHORT:
        planes = _in_four_steps(planes, radices, sign, for_gpu)
    else:
        columns = _stockham(
            [builders.transpose(each, [2, 1, 0]) for each in planes], radices, sign, for_gpu
        )
        planes = [builders.transpose(each, [2, 1, 0]) for each in columns]
    return _reshaped(planes, shape)


def _at(planes: _Planes, last: Number) -> list[Number]:
    """In a body: the parts at this place in the current row."""
    place = [*builders.point(type_of(planes[0]).rank - 1), last.value]
    return [Number(tensor.Extract(each, place)) for each in planes]


def _untangled(planes: _Planes, half: int, count: int, sign: int) -> _Planes:
    """Between the spectrum of a real row, and that of its pairs taken as complex numbers.

    `planes` have the terms from 0 to `half`. Gives twice the first `count` of the other kind.
    """
    *batch, _ = shapes.sizes_of(planes[0])

    def term(cos: Number, sin: Number) -> _Pair:
        k = Number(builders.point(len(batch) + 1)[-1])
        (a, b), (c, d) = _at(planes, k), _at(planes, half - k)
        if sign > 0:  # A real row's first and last terms are real.
            b, d = where(k.eq(0), 0, b), where(k.eq(0), 0, d)
        real, imaginary = _product(a - c, b + d, cos, sin)
        return a + c - imaginary * sign, b - d + real * sign

    twiddles = _roots([count], lambda k: k, 2 * half, sign, planes)
    return _map([*batch, count], [(twiddles, [len(batch)])], term)


def _of_real_rows(rows: Value, length: int, for_gpu: bool) -> tuple[_Planes, int]:
    """The first half of each row's spectrum, and what that is to be divided by."""
    *batch, _ = shape = shapes.sizes_of(rows)
    last, half = len(batch), length // 2
    if length % 2:
        zeros = shapes.filled(shape, constant(0, type_of(rows).element).value)
        whole = transform([rows, zeros], last, -1, for_gpu)
        return [shapes.extract_slice(v, [0] * len(shape), [*batch, half + 1]) for v in whole], 1
    inputs = [([rows], [*range(last), AffineDim(last) * 2 + part]) for part in (0, 1)]
    pairs = transform(_map([*batch, half], inputs, lambda *parts: parts), last, -1, for_gpu)
    firsts = [shapes.extract_slice(each, [0] * len(shape), [*batch, 1]) for each in pairs]
    closed = [shapes.concatenate(both, last) for both in zip(pairs, firsts, strict=True)]
    return _untangled(closed, half, half + 1, -1), 2


def _to_real_rows(spectra: _Planes, length: int, for_gpu: bool) -> Value:
    """From the first half of each row's spectrum."""
    *batch, _ = shapes.sizes_of(spectra[0])
    last, half = len(batch), length // 2

    def mirrored() -> _Pair:
        k = Number(builders.point(last + 1)[-1])
        real, imaginary = _at(spectra, k.min(length - k))
        return real, where(k > half, -imaginary, imaginary)

    if length % 2:
        return transform(_map([*batch, length], [], mirrored), last, 1, for_gpu)[0]
    pairs = _reshaped(
        transform(_untangled(spectra, half, half, 1), last, 1, for_gpu), [*batch, half, 1]
    )
    return shapes.reshape(shapes.concatenate(pairs, last + 1), [*batch, length])


@lowers_by_target
def lower_fft(op: stablehlo.Fft, new: Converted, for_gpu: bool) -> Value:
    value, kind, lengths = new(op.input), op.fft_type, op.fft_length
    sign, last, dims = 1 if kind.startswith("I") else -1, lengths[-1], range(type_of(op).rank)
    if 0 in lengths:
        raise op.error("cannot be lowered for a length of 0")
    batch = shapes.sizes_of(value)[: -len(lengths)]
    shape = [*batch, *lengths[:-1], last // 2 + 1 if kind == "IRFFT" else last]
    value, divisor = shapes.with_sizes(value, shape), prod(lengths) if sign > 0 else 1
    if kind == "RFFT":
        planes, divisor = _of_real_rows(value, last, for_gpu)
    else:
        planes = _map(shape, [([value], dims)], lambda z: (z.real, z.imag))
    for dim in dims[len(batch) : -1 if "R" in kind else None]:
        planes = transform(planes, dim, sign, for_gpu)
    if kind == "IRFFT":
        planes = [_to_real_rows(planes, last, for_gpu)]

    def finished(*parts: Number) -> list[Number]:
        scaled = [each if divisor == 1 else each / divisor for each in parts]
        return scaled if kind == "IRFFT" else [make_complex(*scaled)]

    return _map(shapes.sizes_of(planes[0]), [(planes, dims)], finished)[0]
