"""Contractions by `wgmma`, which reads its factors from shared memory by itself."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from pymlir.analysis.forms import Form
from pymlir.analysis.memory import root_of, views_of
from pymlir.dialects import memref, vector, warp
from pymlir.dialects.memref.base import layout_of, ranked
from pymlir.ir import Value
from pymlir.layouts import Layout, images
from pymlir.transforms.tiles.accesses import READS, WRITES, Access
from pymlir.transforms.tiles.contractions import Contraction, Factor
from pymlir.transforms.tiles.fragments import Fragment, joined, registers_of
from pymlir.transforms.tiles.points import PointBuilder

_MOST_COLUMNS = 256
_REGISTER_FILE, _OTHER_REGISTERS = 65_536, 32
_PLAIN_USERS = (*READS, *WRITES, memref.Load, memref.Store, memref.SubView, memref.ReinterpretCast)


def can_describe(factor: Factor) -> bool:
    """Whether it is a block of a buffer that `gpu-choose-layouts` can lay out for `wgmma`."""
    access = factor.access
    if access is None or not access.is_shared or access.indices or len(access.shape) != 2:
        return False
    if access.fastest is None or access.width < 8 or access.guards(access.any_point()):
        return False
    root = root_of(access.base)
    *_, rows, columns = 1, *ranked(root).static_shape
    if ranked(root).element is not access.type.element or min(rows, columns) < 16:
        return False
    if (rows * columns).bit_count() != 1:
        return False
    for view in views_of(root):
        if None in layout_of(ranked(view)).strides:
            return False
        for user in view.users:
            is_masked = isinstance(user, vector.MaskedLoad | vector.MaskedStore)
            if is_masked or not isinstance(user, _PLAIN_USERS):
                return False
    start = access.offset((Form(), Form()))
    down = access.offset(tuple([Form(int(dim != access.fastest)) for dim in (0, 1)])) - start
    row, column = start.divmod(columns)
    extent = access.shape[access.fastest]
    is_aligned = row.divisor % 8 == 0 and column.divisor % extent == 0
    return down == Form(columns) and is_aligned and extent >= min(columns, warp.PANEL)


def fits(contraction: Contraction, factors: Sequence[Factor]) -> bool:
    is_plain = len(contraction.space.shape) == 3 and len(contraction.rows) >= 6
    waves = contraction.team.waves // 4
    # A warpgroup's columns must be whole panels, or all of them.
    splits = max(1, waves >> len(contraction.rows) - 6) if is_plain else 1
    columns = (1 << len(contraction.columns)) // splits
    is_whole = (splits == 1 or columns >= warp.PANEL) and columns <= _MOST_COLUMNS
    has_room = (columns // 2 + _OTHER_REGISTERS) * contraction.team.size <= _REGISTER_FILE
    return is_plain and is_whole and has_room and can_describe(factors[1 - contraction.first])


def build(
    plan: Contraction,
    sources: Sequence[Access | None],
    fetch: Callable[[int], Fragment],
    form: PointBuilder,
) -> Fragment:
    """`sources` has the factors that stay in memory; `fetch` gives an operand's registers."""
    columns = tuple([bit for bit in plan.repeats if bit in plan.columns])
    rows = tuple([bit for bit in plan.repeats if bit in plan.rows])
    deep = tuple([bit for bit in plan.repeats if bit in plan.depth])
    (k,) = set(plan.axes[0]) - set(plan.axes[2])
    held = {n: fetch(n) for n in range(3) if n == 2 or sources[n] is None}

    def factor(operand: int, start: int) -> Value:
        if (access := sources[operand]) is None:
            return joined(plan.registers(operand, held[operand], start))
        layout = plan.layouts[operand]
        group = Layout(layout.shape, (), (0,) * 5, (0, 0, *layout.waves[2:]))
        steps = layout.coordinates(plan.element_of(operand, start))
        point = tuple([at + n for at, n in zip(plan.team.origin(group), steps, strict=True)])
        shape = ranked(root_of(access.base)).static_shape[-2:]
        return warp.DescribeMatrix(access.base, list(map(form, access.subscripts(point))), *shape)

    order = plan.first, 1 - plan.first
    is_turned = [
        (access := sources[n]) is not None and plan.axes[n][access.fastest or 0] != k for n in order
    ]
    assert plan.instruction is not None
    pending = {}
    for row in images(rows):
        parts = [plan.registers(2, held[2], row ^ column) for column in images(columns)]
        a, b = ([factor(n, row ^ at) for at in images(deep)] for n in order)
        total = joined([register for part in parts for register in part])
        pending[row] = warp.GroupMma(total, a, b, plan.instruction.input, *is_turned)
    sums = {}
    for row, started in pending.items():
        done = registers_of(warp.GroupWait(started, 0))
        for number, column in enumerate(images(columns)):
            sums[row ^ column] = done[4 * number : 4 * number + 4]
    return plan.assembled(sums)
