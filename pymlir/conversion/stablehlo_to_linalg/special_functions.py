"""The special functions of chlo, from elementary ones."""

from __future__ import annotations

from collections.abc import Sequence
from fractions import Fraction
from functools import reduce
from math import comb, factorial, inf, log, nan, pi, prod, sqrt

from pymlir.dialects import math
from pymlir.ir import f32, f64
from pymlir.transforms.arith.numbers import Number, computed_in, where

_SHIFT = 10
"""The asymptotic series of the gamma functions are used from here on."""


def _even_bernoulli_numbers(count: int) -> list[float]:
    found = [Fraction(1)]
    for m in range(1, 2 * count + 1):
        found.append(-sum(comb(m + 1, k) * found[k] for k in range(m)) / Fraction(m + 1))
    return list(map(float, found[2::2]))


_BERNOULLI = list(enumerate(_even_bernoulli_numbers(8), 1))


def _polynomial(x: Number, coefficients: Sequence[float]) -> Number:
    """The constant term comes first."""
    return reduce(lambda sum, each: sum * x + each, coefficients[-2::-1], x.like(coefficients[-1]))


def _log(x: Number) -> Number:
    return x.apply(math.Log)


def _is_whole(x: Number) -> Number:
    return x.eq(x.apply(math.Floor))


def _angle(x: Number) -> Number:
    """`pi * x`, less the nearest multiple of pi."""
    return (x - x.apply(math.RoundEven)) * pi


@computed_in(f64)
def lgamma(x: Number) -> Number:
    is_reflected = x < 0
    z = where(is_reflected, 1 - x, x)
    is_small = z < _SHIFT
    rising = reduce(lambda product, k: product * (z + k), range(1, _SHIFT), z)
    y = where(is_small, z + _SHIFT, z)
    tail = _polynomial(1 / (y * y), [b / (2 * k * (2 * k - 1)) for k, b in _BERNOULLI]) / y
    stirling = (y - 0.5) * (_log(y) - 1) + (log(2 * pi) - 1) / 2 + tail
    direct = where(z.eq(1) | z.eq(2), 0, stirling - _log(where(is_small, rising, 1)))
    reflected = log(pi) - _log(abs(_angle(x).apply(math.Sin))) - direct
    return where(abs(x).eq(inf), inf, where(is_reflected, reflected, direct))


@computed_in(f64)
def digamma(x: Number) -> Number:
    is_reflected = x < 0
    z = where(is_reflected, 1 - x, x)
    steps = reduce(lambda sum, k: sum + 1 / (z + k), range(1, _SHIFT), 1 / z)
    y = z + _SHIFT
    tail = _polynomial(1 / (y * y), [0, *[b / (2 * k) for k, b in _BERNOULLI]])
    direct = _log(y) - 0.5 / y - tail - steps
    found = where(is_reflected, direct - pi / _angle(x).apply(math.Tan), direct)
    return where((x < 0) & _is_whole(x), nan, found)


@computed_in(f64)
def zeta(x: Number, q: Number) -> Number:
    """By the Euler-Maclaurin formula."""
    terms = [(q + k).apply(math.PowF, -x) for k in range(_SHIFT + 1)]
    a, last = q + _SHIFT, terms.pop()
    tail, factor = a / (x - 1) + 0.5, x / a
    for k, b in _BERNOULLI:
        tail += factor * (b / factorial(2 * k))
        factor *= (x + (2 * k - 1)) * (x + 2 * k) / (a * a)
    found = reduce(Number.__add__, terms, where(last.eq(0), 0, last * tail))
    at_pole = where((x % 2).eq(0), inf, x.like(nan))
    found = where((q <= 0) & _is_whole(q), at_pole, found)
    found = where((x < 1) | ((q <= 0) & ~_is_whole(x)), nan, found)
    return where(x.eq(1), inf, found)


@computed_in(f64)
def polygamma(n: Number, x: Number) -> Number:
    sign = 2 * (n % 2) - 1
    found = where(n.eq(0), digamma(x), sign * lgamma(n + 1).apply(math.Exp) * zeta(n + 1, x))
    return where((n < 0) | ~_is_whole(n), nan, found)


# M. Giles, "Approximating the erfinv function" (2010): for single precision.
_CENTRE = (
    1.50140941, 0.246640727, -0.00417768164, -0.00125372503, 0.00021858087, -4.39150654e-06,
    -3.5233877e-06, 3.43273939e-07, 2.81022636e-08,
)  # fmt: skip
_TAILS = (
    2.83297682, 1.00167406, 0.00943887047, -0.0076224613, 0.00573950773, -0.00367342844,
    0.00134934322, 0.000100950558, -0.000200214257,
)  # fmt: skip


@computed_in(f32)
def erf_inv(x: Number) -> Number:
    size = abs(x)
    w = -(-(x * x)).apply(math.Log1p)
    root = w.apply(math.Sqrt)
    y = where(w < 5, _polynomial(w - 2.5, _CENTRE), _polynomial(root - 3, _TAILS)) * size
    if x.width > 32:
        # Start from the asymptote where only doubles reach, and refine by Halley's method.
        y = where(w > 16, (w - _log(root * (sqrt(pi) / 2))).apply(math.Sqrt), y)
        for _ in range(3):
            error = where(size < 0.5, y.apply(math.Erf) - size, (1 - size) - y.apply(math.Erfc))
            step = error * (y * y).apply(math.Exp) * (sqrt(pi) / 2)
            y -= step / (1 + y * step)
    return where(size.eq(1), inf, y).apply(math.CopySign, x)


@computed_in(f64)
def bessel_i1e(x: Number) -> Number:
    """By the power series up to 18, and the asymptotic one beyond."""
    size = abs(x)
    series = [1 / (factorial(k) * factorial(k + 1)) for k in range(34)]
    near = _polynomial(x * x * 0.25, series) * size * 0.5 * (-size).apply(math.Exp)
    asymptotic = [
        prod(((2 * j - 1) ** 2 - 4) / (8 * j) for j in range(1, k + 1)) for k in range(24)
    ]
    far = _polynomial(1 / size, asymptotic) * (size * (2 * pi)).apply(math.Rsqrt)
    return where(size <= 18, near, far).apply(math.CopySign, x)
