"""The counter-based generators of Salmon et al. (2011), laid out so as to give XLA's bits."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from math import prod

from pymlir.conversion.stablehlo_to_linalg.common import lowers, width_of
from pymlir.dialects import stablehlo, tensor
from pymlir.dialects.tensor.base import type_of
from pymlir.ir import IntegerType, Value
from pymlir.rewrite import Converted
from pymlir.transforms import indices as ix
from pymlir.transforms.arith.numbers import Number, where
from pymlir.transforms.linalg import builders

_U32, _U64 = IntegerType(32, "u"), IntegerType(64, "u")
_ROTATIONS = (13, 15, 26, 6), (17, 29, 16, 24)


def _halves(word: Number) -> list[Number]:
    return [word.to(_U32), (word >> 32).to(_U32)]


def _joined(low: Number, high: Number) -> Number:
    return low.to(_U64) | (high.to(_U64) << 32)


def three_fry(*words: Number) -> list[Number]:
    """From two words of a key, and two of a counter."""
    keys = [*words[:2], words[0] ^ words[1] ^ 0x1BD11BDA]
    x, y = map(Number.__add__, words[2:], keys)
    for group in range(1, 6):
        for count in _ROTATIONS[(group - 1) % 2]:
            x += y
            y = ((y << count) | (y >> 32 - count)) ^ x
        x, y = x + keys[group % 3], y + keys[(group + 1) % 3] + group
    return [x, y]


def _philox(key: Number, low: Number, high: Number) -> list[Number]:
    (first, second), (a, b, c, d) = _halves(key), [*_halves(low), *_halves(high)]
    for _ in range(10):
        left, right = _halves(a.to(_U64) * 0xD2511F53), _halves(c.to(_U64) * 0xCD9E8D57)
        a, b, c, d = right[1] ^ b ^ first, right[0], left[1] ^ d ^ second, left[0]
        first, second = first + 0x9E3779B9, second + 0xBB67AE85
    return [a, b, c, d]


def _pick(words: Sequence[Number], position: Number) -> Number:
    return reduce(
        lambda rest, n: where(position.eq(n), words[n], rest), range(1, len(words)), words[0]
    )


def _paired_dimension(shape: Sequence[int]) -> int:
    """Where neighbours share a block of ThreeFry: the first even size, or else the largest."""
    even = [dim for dim, size in enumerate(shape) if size % 2 == 0]
    return even[0] if even else shape.index(max(shape))


@lowers
def lower_rng_bit_generator(op: stablehlo.RngBitGenerator, new: Converted) -> list[Value]:
    state, (length,) = new(op.initial_state), type_of(op.initial_state).static_shape
    is_philox, is_wide = op.rng_algorithm != "THREE_FRY", width_of(op.output) > 32
    if width_of(state) != 64 or length not in (2, 2 + is_philox):
        raise op.error("needs a state of two 64-bit integers or, for Philox, three")
    output = type_of(op.output)
    blocks = list(output.static_shape) or [1]
    paired, per_block = _paired_dimension(blocks), (2 if is_philox else 1) * (1 if is_wide else 2)
    if not is_philox:
        blocks[paired] = -(-blocks[paired] // per_block)

    def advanced(count: Number | int) -> list[Number]:
        """The key, and the two words of the counter."""
        key, low, high = [
            Number(tensor.Extract(state, [ix.value(n % length)]), _U64) for n in range(3)
        ]
        return [key, low + count, high + (low + count < low).to(_U64)]

    def element(point: list[Value]) -> Value:
        at = [Number(each) for each in point or [ix.value(0)]]
        if not is_philox:
            at[paired], position = at[paired] / per_block, at[paired] % per_block
        number = Number(ix.value(ix.dot([each.value for each in at], ix.row_major(blocks))))
        if is_philox:
            number, position = number / per_block, number % per_block
        key, low, high = advanced(number.to(_U64))
        words = _philox(key, low, high) if is_philox else three_fry(*_halves(key), *_halves(low))
        bits = _pick(list(map(_joined, words[::2], words[1::2])) if is_wide else words, position)
        return bits.to(IntegerType(width_of(op.output), "u")).bitcast(output.element).value

    used = -(-prod(blocks) // per_block) if is_philox else prod(blocks)
    following = builders.generate(
        [length], lambda at: _pick(advanced(used)[:length], Number(at[0])).value
    )
    return [following, builders.generate(output.static_shape, element)]
