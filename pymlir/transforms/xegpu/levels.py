"""Whom a kernel's vectors belong to, and the layouts that it states for them."""

from __future__ import annotations

from collections.abc import Iterator
from math import prod
from typing import Literal

from pymlir.dialects import xegpu
from pymlir.dialects.xegpu.access import shape_of
from pymlir.dialects.xegpu.attributes import Distribution, Range
from pymlir.dialects.xegpu.blocks import descriptor_of, lane_elements
from pymlir.dialects.xevm.blocks import SUBGROUP_SIZE
from pymlir.ir import Operation, Value

Level = Literal["lane", "subgroup", "workgroup"]
LEVELS: tuple[Level, ...] = "lane", "subgroup", "workgroup"
RESULT_LAYOUT, OPERAND_LAYOUT = "layout_result_", "layout_operand_"


def layouts_on(op: Operation) -> Iterator[Distribution]:
    described = [each.layout for each in op.operand_types if isinstance(each, xegpu.TensorDesc)]
    return (
        each for each in (*op.attributes.values(), *described) if isinstance(each, Distribution)
    )


def subgroups_of(layout: Distribution) -> int:
    return prod(layout.base.sg_layout or ())


def subgroup_range(op: Operation) -> Range | None:
    """The subgroups that an `scf.if` is for, if it says so."""
    found = op.attributes.get("sg_id_range")
    return found if isinstance(found, Range) else None


def own_ops(scope: Operation) -> Iterator[Operation]:
    """Those within it, but for those that a narrower range of subgroups runs."""
    for op in [op for region in scope.regions for block in region.blocks for op in block]:
        yield op
        if subgroup_range(op) is None:
            yield from own_ops(op)


def moved_tile(op: Operation) -> Value | None:
    """What an access loads or stores."""
    if isinstance(op, xegpu.StoreNd | xegpu.Store | xegpu.StoreMatrix):
        return op.operands[0]
    is_load = isinstance(op, xegpu.LoadNd | xegpu.Load | xegpu.LoadMatrix | xegpu.AtomicRMW)
    return op.results[0] if is_load else None


def stated_layout(op: Operation) -> Distribution | None:
    """For the tile of an access or a product: on the op, or else on its descriptor."""
    names = "layout", "layout_cd", f"{RESULT_LAYOUT if op.results else OPERAND_LAYOUT}0"
    described = [each.layout for each in op.operand_types if isinstance(each, xegpu.TensorDesc)]
    found = [*map(op.attributes.get, names), *described]
    return next((each for each in found if isinstance(each, Distribution)), None)


def _takes_whole_tiles(op: Operation) -> bool:
    match op:
        case xegpu.LoadNd() | xegpu.StoreNd():
            return lane_elements(op.value, descriptor_of(op.tensor_desc)) is None
        case xegpu.Dpas():
            return len(shape_of(op)) > 1
        case xegpu.Load() | xegpu.Store():
            memory = op.operands[isinstance(op, xegpu.Store)]
            is_whole = op.offsets is not None or shape_of(op.value) == shape_of(memory)
            return is_whole and prod(shape_of(op.mask)) > 1
        case xegpu.AtomicRMW():
            type = descriptor_of(op.tensor_desc)
            return type.rank > 1 or (type.is_scattered and type.num_elements > 1)
        case xegpu.LoadMatrix() | xegpu.StoreMatrix():
            tile = moved_tile(op)
            return tile is not None and sum([size > 1 for size in shape_of(tile)]) > 1
    return isinstance(op, xegpu.ConvertLayout)


def level_of(function: Operation) -> Level:
    ops = list(function.walk())
    if any(layout.base.sg_layout for op in ops for layout in layouts_on(op)):
        return "workgroup"
    return "subgroup" if any(map(_takes_whole_tiles, ops)) else "lane"


def check_layouts(op: Operation) -> None:
    """Refuse layouts that do not divide their tile, or that contradict one another."""
    pairs = [(value, op.attributes.get(f"{RESULT_LAYOUT}{value.number}")) for value in op.results]
    if isinstance(op, xegpu.Dpas):
        pairs += [(op.lhs, op.layout_a), (op, op.layout_cd)]
        pairs += [(op.rhs, op.layout_b)] * (len(shape_of(op.rhs)) == 2)
        for name, factor, dim in (("a", op.layout_a, 0), ("b", op.layout_b, 1)):
            shares = [
                each.effective("sg_data")[dim:][:1] for each in (factor, op.layout_cd) if each
            ]
            if len(shares) == 2 and all(shares) and shares[0] != shares[1]:
                raise op.error(
                    f"gives a subgroup {shares[0][0]} {('rows', 'columns')[dim]} in layout_{name}, "
                    f"but {shares[1][0]} in layout_cd; they must agree"
                )
    elif isinstance(op, xegpu.LoadNd | xegpu.StoreNd):
        both = [each for each in (op.layout, descriptor_of(op.tensor_desc).layout) if each]
        if (
            len(
                {(*each.effective("sg_layout"), *each.effective("sg_data")) for each in both} - {()}
            )
            > 1
        ):
            raise op.error("must have the sg_layout and sg_data of its descriptor")
        pairs = [(op.tensor_desc, op.layout)]
    elif (tile := moved_tile(op)) is not None:
        pairs.append((tile, stated_layout(op)))
    for value, layout in pairs:
        if not isinstance(layout, Distribution):
            continue
        if prod(layout.base.lane_layout or ()) > SUBGROUP_SIZE:
            raise op.error(
                f"has a lane_layout of more than the {SUBGROUP_SIZE} lanes of a subgroup"
            )
        if len(layout.kept_dims) != len(shape_of(value)) or not layout.covers(shape_of(value)):
            raise op.error(
                f"cannot distribute {shape_of(value)} using {layout}: each size must be a multiple "
                "of sg_data, and that a multiple of inst_data"
            )
