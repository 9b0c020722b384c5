"""Spreads a kernel's tiles over its subgroups and lanes, by the one distribution of tiles."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import partial
from math import prod
from typing import Any, ClassVar

from pymlir.analysis.memory import is_memref
from pymlir.analysis.uniformity import Uniformity, Varies
from pymlir.dialects import gpu, xegpu
from pymlir.dialects.xegpu.access import shape_of
from pymlir.dialects.xegpu.attributes import Distribution, describing
from pymlir.ir import MLIRError, Operation, Value, VectorType, after, at_start, before, insert
from pymlir.layouts import Layout
from pymlir.rewrite import Pass, option
from pymlir.transforms.core.inlining import inline_and_erase
from pymlir.transforms.tiles import Foreign, distribute, plan
from pymlir.transforms.tiles.accesses import WRITES
from pymlir.transforms.tiles.fragments import padded_shape
from pymlir.transforms.xegpu import blocks, irregular, products, scattered
from pymlir.transforms.xegpu.launches import VECTOR_COMPUTE, give_lanes, subgroups_for
from pymlir.transforms.xegpu.levels import (
    OPERAND_LAYOUT,
    RESULT_LAYOUT,
    Level,
    check_layouts,
    layouts_on,
    level_of,
    moved_tile,
    own_ops,
    stated_layout,
    subgroup_range,
)
from pymlir.transforms.xegpu.normalization import normalize, remove_unused_descriptors
from pymlir.transforms.xegpu.scalars import update_once
from pymlir.transforms.xegpu.sharing import Subgroups

_SHARED = VectorType, xegpu.TensorDesc, xegpu.MemDesc
_ACCESSES: dict[type, Callable[..., Any]] = {
    xegpu.LoadNd: blocks.load,
    xegpu.StoreNd: blocks.store,
    xegpu.PrefetchNd: blocks.prefetch,
    xegpu.Load: scattered.gather,
    xegpu.Store: scattered.scatter,
    xegpu.Prefetch: scattered.prefetch,
    xegpu.AtomicRMW: scattered.update,
    xegpu.LoadMatrix: scattered.load_matrix,
    xegpu.StoreMatrix: scattered.store_matrix,
}


def _values(ops: Iterable[Operation]) -> Iterator[Value]:
    for op in ops:
        yield from op.results
        for block in [block for region in op.regions for block in region.blocks]:
            yield from block.arguments


def _rule(subgroups: Subgroups, ops: Collection[Operation], op: Operation) -> Foreign | None:
    if op not in ops:
        return None
    if isinstance(op, xegpu.Dpas):
        return products.rule(op, subgroups)
    if isinstance(op, xegpu.CreateDesc):  # The atomic that uses it makes one for each lane.
        return Foreign({}, {}, lambda item: op.results)
    is_tiled = any(isinstance(each, VectorType) for each in (*op.operand_types, *op.result_types))
    if type(op) in _ACCESSES and (is_tiled or isinstance(op, xegpu.PrefetchNd)):
        return Foreign({}, {}, partial(_ACCESSES[type(op)], op, subgroups))
    return irregular.rule(op)


def _hints(ops: Collection[Operation], subgroups: Subgroups) -> list[tuple[Value, Layout]]:
    """What the program states, for the tiles that no product decides; the largest first."""
    stated: list[tuple[Value | None, Any]] = [(moved_tile(op), stated_layout(op)) for op in ops]
    stated += [
        (each, op.attributes.get(f"{RESULT_LAYOUT}{each.number}"))
        for op in ops
        for each in op.results
    ]
    found = [
        (value, subgroups.linear(layout, padded_shape(value)))
        for value, layout in stated
        if value is not None
        and isinstance(value.type, VectorType)
        and isinstance(layout, Distribution)
    ]
    return sorted(found, key=lambda pair: -prod(pair[1].shape))


def _shared_values(kernel: gpu.Func) -> list[Value]:
    return [each for each in _values(kernel.body.walk()) if isinstance(each.type, _SHARED)]


def _update_scalars_once(kernel: gpu.Func, level: Level, portable: bool) -> None:
    given = dict.fromkeys(_shared_values(kernel), Varies.NEVER)
    if VECTOR_COMPUTE in kernel.attributes:
        ids = [op for op in kernel.walk() if isinstance(op, gpu.ThreadId | gpu.GlobalId)]
        given |= dict.fromkeys(ids, Varies.BY_WAVE)
    update_once(kernel, level, given, portable)


def _check_uniformity(kernel: gpu.Func, level: Level) -> None:
    """All who share a tile must agree on how it is made."""
    agreed = _shared_values(kernel)
    agreed += [op.operands[0] for op in kernel.walk() if subgroup_range(op)]
    varies = Uniformity(kernel, dict.fromkeys(agreed, Varies.NEVER))
    most, who = (Varies.NEVER, "work-items") if level == "workgroup" else (Varies.BY_WAVE, "lanes")
    for op in kernel.walk():
        if any(isinstance(each, _SHARED) for each in (*op.operand_types, *op.result_types)):
            levels = [varies[each] for each in op.operands if not op.is_terminator]
            if max(varies.of_control(op), *levels, Varies.NEVER) > most:
                raise op.error(f"is for a whole {level}, but its {who} may disagree on it")


def _isolate(scope: Operation) -> None:
    """A range of subgroups can share no tile with the rest, but may have its own constants."""
    cause = "has a sg_id_range, so no tile but a constant can go into it, and none come out"
    if any(isinstance(each, VectorType) for each in scope.result_types):
        raise scope.error(cause)
    for region in scope.regions:
        for tile in [
            each for each in region.captured_values() if isinstance(each.type, VectorType)
        ]:
            if tile.op is None or not tile.op.is_constant:
                raise scope.error(cause)
            with at_start(region.entry):
                tile.replace_all_uses_with(
                    insert(tile.op.clone()).results[0], where=region.contains
                )


def _prepare(kernel: gpu.Func, level: Level, portable: bool = False) -> list[dict[str, Any]]:
    """The arguments of a distribution for the kernel, and for each range of its subgroups."""
    for op in kernel.walk():
        check_layouts(op)
        if op.dialect_name == "xegpu" and not isinstance(op, xegpu.CreateMemDesc):
            if any(map(irregular.is_private, filter(is_memref, op.operands))):
                raise op.error("needs memory that its lanes share: global, or shared local memory")
    _update_scalars_once(kernel, level, portable)
    if VECTOR_COMPUTE not in kernel.attributes:
        _check_uniformity(kernel, level)
    give_lanes(kernel)
    ranges = list(filter(subgroup_range, kernel.walk(post_order=True)))
    teams = {scope: subgroups_for(kernel, scope) for scope in (*ranges, kernel)}
    normalize(kernel)
    for scope in ranges:
        _isolate(scope)
    found = []
    for scope, subgroups in teams.items():
        ops = dict.fromkeys(own_ops(scope))
        tiles = [each for each in _values(ops) if isinstance(each.type, VectorType)]
        found.append(
            {"scope": scope, "tiles": tiles, "team": subgroups.team}
            | {"foreign": partial(_rule, subgroups, ops), "hints": _hints(ops, subgroups)}
        )
    return found


def _kernels(root: Operation) -> Iterator[tuple[gpu.Func, Level]]:
    homes = defaultdict(list)
    for kernel in [each for each in root.walk(gpu.Func) if each.is_kernel]:
        homes[kernel.parent_op or kernel].append(kernel)
    for home, kernels in homes.items():
        if level_of(home) != "lane":
            inline_and_erase(kernels)  # A tile's layout is the choice of a helper's caller.
            yield from [(each, level) for each in kernels if (level := level_of(each)) != "lane"]


def _fence_stores(kernel: gpu.Func) -> None:
    """One lane may store an element of a tile that another loads, earlier or later."""
    for op in list(kernel.walk()):
        writes = isinstance(op, (*WRITES, xegpu.StoreNd, xegpu.Store, xegpu.StoreMatrix))
        for side in (before, after) if writes or isinstance(op, xegpu.AtomicRMW) else ():
            with side(op):
                xegpu.Fence("global", "workgroup")


class _Distribute(Pass):
    level: ClassVar[Level]
    portable: bool = option(default=False, help="do not assume that a subgroup's lanes run as one")

    def run(self, root: Operation) -> None:
        for kernel, level in _kernels(root):
            if level == self.level:
                distributions = _prepare(kernel, level, self.portable)
                if self.portable:
                    _fence_stores(kernel)
                for arguments in distributions:
                    distribute(**arguments)
                remove_unused_descriptors(kernel)
                _forget_layouts(kernel)


def _forget_layouts(kernel: gpu.Func) -> None:
    for op in kernel.walk():
        for name in [
            each for each in op.attributes if each.startswith((RESULT_LAYOUT, OPERAND_LAYOUT))
        ]:
            op.set_attribute(name, None)
    for value in _values(kernel.walk()):
        if isinstance(value.type, xegpu.TensorDesc):
            value.type = value.type.with_(layout=None)


class XeGPUPropagateLayout(Pass, name="xegpu-propagate-layout"):
    """State, on each op that makes a tile, the layout in which the distribution will hold it."""

    layout_kind: str = option(default="lane", help="subgroup, inst or lane; all give every level")

    def run(self, root: Operation) -> None:
        if self.layout_kind not in ("subgroup", "inst", "lane"):
            raise MLIRError("layout-kind must be subgroup, inst or lane")
        for kernel, level in _kernels(root):
            trial = kernel.clone()
            twins = list(zip(_values(kernel.walk()), _values(trial.walk()), strict=True))
            layouts: dict[Value, Layout] = {}
            for arguments in _prepare(trial, level):
                layouts |= plan(**arguments)[1]
            for value, twin in twins:
                if value.op is None or twin not in layouts or list(layouts_on(value.op)):
                    continue
                found = describing(layouts[twin])
                if found and found.covers(shape_of(value)):
                    value.op.set_attribute(f"{RESULT_LAYOUT}{value.number}", found)


class XeGPUWgToSgDistribute(_Distribute, name="xegpu-wg-to-sg-distribute"):
    """Spread each work-group's tiles over its subgroups and, in the same step, their lanes."""

    level = "workgroup"


class XeGPUSubgroupDistribute(_Distribute, name="xegpu-subgroup-distribute"):
    """Split each subgroup's tiles into the hardware's blocks, and spread those over its lanes."""

    level = "subgroup"


class XeGPUBlocking(_Distribute, name="xegpu-blocking"):
    """Another name for xegpu-subgroup-distribute, which picks the blocks as it distributes."""

    level = "subgroup"
