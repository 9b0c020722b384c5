"""The layout algebra, and the matrix instructions against the formulas of their manuals."""

import random
from itertools import product

import pytest

from pymlir import matrix_instructions as matrices
from pymlir.ir import f16
from pymlir.layouts import Layout, apply, images, solve


def test_apply_and_solve_agree_with_the_definition():
    rng = random.Random(0)
    for _ in range(200):
        bases = tuple(rng.choice([0, 1 << rng.randrange(6), rng.randrange(64)]) for _ in range(5))
        assert [apply(bases, n) for n in range(32)] == list(images(bases))
        for image in range(64):
            source = solve(bases, image)
            assert image not in images(bases) if source is None else apply(bases, source) == image


@pytest.mark.parametrize("instruction", matrices.ALL, ids=str)
def test_every_element_of_every_operand_is_held(instruction):
    for layout in (instruction.a, instruction.b, instruction.c):
        for point in list(product(*map(range, layout.shape)))[::7]:
            assert layout.at(*layout.holder(*point)) == point


@pytest.mark.parametrize(
    "layout, formula",
    [
        (matrices.mfma(16, f16)[1].c, lambda r, n: (r // 4 * 8 + n // 32 * 4 + r % 4, n % 32)),
        (matrices.mfma(16, f16)[0].b, lambda r, n: (n // 16 * 4 + r, n % 16)),
        (matrices.wmma_gfx11(f16).c, lambda r, n: (2 * r + n // 16, n % 16)),
        (matrices.mma_sync(16, f16).a, lambda r, n: (n // 4 + r // 2 % 2 * 8, n % 4 * 2 + r % 2 + r // 4 * 8)),
        (matrices.dpas(f16).b, lambda r, n: (r, n)),
    ],
)  # fmt: skip
def test_layouts_follow_the_manuals(layout, formula):
    for register, lane in product(range(layout.register_count), range(1 << len(layout.lanes))):
        assert layout.at(register, lane) == formula(register, lane)


def test_a_reduction_leaves_copies_and_a_transpose_swaps_coordinates():
    layout = Layout.of((8, 32), ("register", 1, 4), ("lane", 1, 8), ("lane", 0, 2))
    assert layout.without([1]) == Layout((8,), (2, 4), (0, 0, 0, 1))
    assert layout.transposed().at(5, 9) == layout.at(5, 9)[::-1]
    assert (layout.run(1), layout.run(0)) == (4, 1)
