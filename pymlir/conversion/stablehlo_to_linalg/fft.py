"""Fourier transforms in O(n log n): Stockham's passes, and Bluestein's method for large primes."""

from __future__ import annotations

from collections.abc import Sequence
from math import pi, prod

from pymlir.conversion.stablehlo_to_linalg.common import lowers, map_numbers
from pymlir.conversion.stablehlo_to_linalg.scalars import cos, sin
from pymlir.dialects import stablehlo, tensor
from pymlir.dialects.tensor.base import type_of
from pymlir.ir import ComplexType, Type, Value, f64
from pymlir.ir.elements import scalar_of
from pymlir.rewrite import Converted
from pymlir.transforms import indices as ix
from pymlir.transforms.arith.numbers import Number, constant, make_complex, where
from pymlir.transforms.linalg import builders, shapes

_RADICES = (4, *range(2, 64))


def _radices(length: int) -> list[int] | None:
    found = []
    for radix in _RADICES:
        while length % radix == 0:
            found.append(radix)
            length //= radix
    return found if length == 1 else None


def _root_of_unity(power: Number, order: int, sign: int, element: Type) -> Number:
    angle = (power % order).to(f64) * (sign * 2 * pi / order)
    return make_complex(cos(angle), sin(angle)).to(element)


def _product(a: Number, b: Number) -> Number:
    """Without the care for infinities that `complex.mul` takes."""
    return make_complex(a.real * b.real - a.imag * b.imag, a.real * b.imag + a.imag * b.real)


def _stockham(rows: Value, radices: Sequence[int], sign: int) -> Value:
    """Before each pass, `rows[b, k, j]` is term k of the transform of every `left`-th from j."""
    count, element = shapes.size_of(rows, 0), type_of(rows).element
    done, left = 1, prod(radices)
    for radix in radices:
        left //= radix

        def twiddle(at: list[Value], done: int = done, radix: int = radix) -> Value:
            s, k, q = map(Number, at)
            return _root_of_unity((s * done + k) * q, done * radix, sign, element).value

        rows = builders.contract(
            shapes.reshape(rows, [count, done, radix, left]),
            builders.generate([radix, done, radix], twiddle),
            ("bkqj", "skq", "bskj"),
            constant(0, element).value,
            lambda a, b, total: (Number(total) + _product(Number(a), Number(b))).value,
        )
        done *= radix
    return shapes.reshape(rows, [count, done])


def _times(rows: Value, factors: Value) -> Value:
    return map_numbers(builders.broadcast_together([rows, factors]), _product)


def _bluestein(rows: Value, length: int, sign: int) -> Value:
    """The transform as a convolution with a chirp, which transforms of a power of two make."""
    count, element = shapes.size_of(rows, 0), type_of(rows).element
    size = 1 << (2 * length - 2).bit_length()

    def chirp(n: Number, sign: int) -> Number:
        return _root_of_unity(n * n, 2 * length, sign, element)

    def wrapped(at: list[Value]) -> Value:
        distance = Number(at[1]).min(size - Number(at[1]))
        return where(distance < length, chirp(distance, -sign) * (1 / size), 0).value

    weights = builders.generate([1, length], lambda at: chirp(Number(at[1]), sign).value)
    padded = shapes.pad(
        _times(rows, weights), constant(0, element).value, [0, 0], [0, size - length]
    )
    spectra = [
        _transform_rows(each, size, -1) for each in (padded, builders.generate([1, size], wrapped))
    ]
    convolved = _transform_rows(_times(*spectra), size, 1)
    return _times(shapes.extract_slice(convolved, [0, 0], [count, length]), weights)


def _transform_rows(rows: Value, length: int, sign: int) -> Value:
    radices = _radices(length)
    return _bluestein(rows, length, sign) if radices is None else _stockham(rows, radices, sign)


def transform(value: Value, dim: int, length: int, sign: int) -> Value:
    order = list(range(type_of(value).rank))
    order[dim], order[-1] = order[-1], order[dim]
    value = builders.transpose(value, order)
    *batch, _ = shapes.sizes_of(value)
    rows = _transform_rows(shapes.reshape(value, [ix.product(batch), length]), length, sign)
    return builders.transpose(shapes.reshape(rows, [*batch, length]), order)


def _mirrored(half: Value, length: int) -> Value:
    """The whole spectrum of real rows, from its first half."""

    def element(at: list[Value]) -> Value:
        k = Number(at[-1])
        found = Number(tensor.Extract(half, [*at[:-1], k.min(length - k).value]))
        return where(k > length // 2, found.conj(), found).value

    return builders.generate([*shapes.sizes_of(half)[:-1], length], element)


@lowers
def lower_fft(op: stablehlo.Fft, new: Converted) -> Value:
    value, kind, lengths = new(op.input), op.fft_type, op.fft_length
    part, rank = scalar_of(type_of(op).element), type_of(op).rank
    sign, last = 1 if kind.startswith("I") else -1, lengths[-1]
    if 0 in lengths:
        raise op.error("cannot be lowered for a length of 0")
    batch = shapes.sizes_of(value)[: -len(lengths)]
    value = shapes.with_sizes(
        value, [*batch, *lengths[:-1], last // 2 + 1 if kind == "IRFFT" else last]
    )
    if kind == "RFFT":
        value = transform(
            map_numbers([value], lambda x: x.to(ComplexType(part))), rank - 1, last, sign
        )
        value = shapes.extract_slice(value, [0] * rank, [*batch, *lengths[:-1], last // 2 + 1])
    for dim, length in enumerate(lengths[:-1], len(batch)):
        value = transform(value, dim, length, sign)
    if kind != "RFFT":
        value = transform(
            _mirrored(value, last) if kind == "IRFFT" else value, rank - 1, last, sign
        )
    count = prod(lengths)
    if kind == "IFFT":
        return map_numbers([value], lambda z: make_complex(z.real / count, z.imag / count))
    return map_numbers([value], lambda z: z.real / count) if kind == "IRFFT" else value
