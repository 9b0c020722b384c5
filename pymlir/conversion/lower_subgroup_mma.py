"""Lowers `gpu.subgroup_mma_*` as ops on tiles, which reach the chip's matrix instructions."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from itertools import product
from math import prod
from typing import Any

from pymlir.analysis.uniformity import Uniformity, Varies
from pymlir.chips import Chip, find_chip
from pymlir.dialects import arith, gpu, memref, vector
from pymlir.dialects.gpu.attributes import MMAMatrix
from pymlir.ir import (
    AffineMap,
    IntegerAttr,
    MemRefType,
    Operation,
    Type,
    Value,
    VectorType,
    at_start,
    before,
    element_type,
    f16,
    f32,
    i32,
    with_element_type,
)
from pymlir.rewrite import Pass
from pymlir.transforms import indices as ix
from pymlir.transforms.core.inlining import inline_and_erase
from pymlir.transforms.gpu.matrix_ops import signless
from pymlir.transforms.memref.metadata import strided_metadata
from pymlir.transforms.tiles import Foreign, Team, WorkItem, distribute
from pymlir.transforms.tiles.fragments import Fragment

_WARP = 32
_PREFIX = "gpu.subgroup_mma_"
_ELEMENTWISE: dict[str, Any] = {
    "addf": arith.AddF, "mulf": arith.MulF, "subf": arith.SubF, "divf": arith.DivF,
    "maxf": arith.MaximumF, "minf": arith.MinimumF, "negatef": arith.NegF,
    "addi": arith.AddI, "muli": arith.MulI, "subi": arith.SubI, "divs": arith.DivSI,
    "divu": arith.DivUI, "negates": lambda tile: arith.SubI(arith.Constant(0, tile.type), tile),
}  # fmt: skip


def _tile_type(type: Type) -> Type:
    return VectorType(type.shape, signless(type.element)) if isinstance(type, MMAMatrix) else type


def _window(op: Any, buffer: Value, tile: Type) -> tuple[Value, list[Value]]:
    """The rows that an access covers, and the indices of their start."""
    assert isinstance(buffer.type, MemRefType) and isinstance(tile, VectorType)
    if buffer.type.element is not tile.element:
        raise op.error(f"needs a memref of '{tile.element}' to be lowered")
    offset, _, strides = strided_metadata(buffer)
    shape = tile.static_shape[:: -1 if op.transpose else 1]
    start = ix.dot(op.indices, strides, offset)
    return memref.reinterpret(buffer, start, shape, [op.lead_dimension, 1]), [ix.value(0)] * 2


def _signed_terms(factor: Value, is_unsigned: bool) -> list[tuple[Value, int]]:
    """Tiles of signed bytes, with signs, whose sum it is: u = (u xor 128) - (-128)."""
    if not is_unsigned:
        return [(factor, 1)]
    least = arith.Constant(-128, factor.type)
    return [(arith.XOrI(factor, least), 1), (least, -1)]


def _product(op: gpu.SubgroupMmaCompute, unsigned: set[Value]) -> Value:
    maps = [AffineMap.projection(3, dims) for dims in ([0, 2], [2, 1], [0, 1])]
    kinds, total = ["parallel", "parallel", "reduction"], op.operands[2]
    if element_type(total.type) is f16:
        total = arith.ExtF(total, type=with_element_type(total.type, f32))
    terms = [_signed_terms(each, each in unsigned) for each in op.operands[:2]]
    for (a, first), (b, second) in product(*terms):
        if first == second:
            total = vector.Contract(a, b, total, maps, kinds)
        else:
            total = arith.SubI(
                total, vector.Contract(a, b, arith.Constant(0, op.type), maps, kinds)
            )
    return total if total.type is op.type else arith.TruncF(total, type=op.type)


def _on_tiles(op: Any, unsigned: set[Value]) -> Sequence[Value] | None:
    match op:
        case gpu.SubgroupMmaLoadMatrix(transpose=is_transposed):
            window, start = _window(op, op.source, op.type)
            type = VectorType(window.type.shape, element_type(op.type))  # type: ignore[attr-defined]
            tile = vector.Load(window, start, type=type)
            return [vector.Transpose(tile, [1, 0]) if is_transposed else tile]
        case gpu.SubgroupMmaStoreMatrix():
            stored = vector.Transpose(op.source, [1, 0]) if op.transpose else op.source
            return vector.Store(stored, *_window(op, op.destination, op.source.type)).results
        case gpu.SubgroupMmaCompute():
            return [_product(op, unsigned)]
        case gpu.SubgroupMmaConstantMatrix():
            return [vector.Broadcast(op.value, type=op.type)]
        case gpu.SubgroupMmaElementwise(kind="extf"):
            return [arith.ExtF(op.arguments[0], type=op.type)]
        case gpu.SubgroupMmaElementwise():
            return [_ELEMENTWISE[op.kind](*op.arguments)]
    return None


def _own_element(op: Any, item: WorkItem) -> Sequence[Fragment | Value]:
    """Which of a matrix's elements a lane holds is the compiler's choice."""
    held = item.fetch(op.matrix, item.layout_of(op.matrix))
    if len(op.indices) != 1:
        raise op.error("needs one index to be lowered")
    if isinstance(op, gpu.SubgroupMmaExtractThreadLocal):
        return [vector.Extract.at(held.whole(), *op.indices)]
    return [Fragment.of(held.layout, [vector.Insert.at(op.value, held.whole(), *op.indices)])]


def _foreign(op: Operation) -> Foreign | None:
    return Foreign({}, {}, partial(_own_element, op)) if op.name.startswith(_PREFIX) else None


def _lanes(kernel: gpu.Func, chip: Chip, ops: Sequence[Operation]) -> int:
    """These ops come from NVIDIA's warps; another size is taken only where it cannot be told."""
    items = prod(kernel.known_block_size or (_WARP,))
    # Narrower subgroups that do not ask which they are would each repeat the work.
    would_repeat = chip.wave_size < min(items, _WARP) and not any(kernel.walk(gpu.SubgroupId))
    if items % chip.wave_size or would_repeat:
        return _WARP
    varies = Uniformity(kernel, {each: Varies.NEVER for op in ops for each in op.results})
    levels = [(varies.of_control(op), *[varies[each] for each in op.operands]) for op in ops]
    return _WARP if Varies.BY_LANE in map(max, levels) else chip.wave_size


def _lower(kernel: gpu.Func, chip: Chip, ops: Sequence[Operation]) -> None:
    lanes = gpu.wave_size_of(kernel) or _lanes(kernel, chip, ops)
    if lanes.bit_count() != 1 or prod(kernel.known_block_size or (lanes,)) % lanes:
        raise ops[0].error(f"needs a work-group of whole subgroups, of {lanes} lanes each")
    kernel.set_attribute(gpu.WAVE_SIZE, IntegerAttr(lanes, i32))
    blocks = [block for op in kernel.walk() for region in op.regions for block in region.blocks]
    values = [
        v for block in blocks for v in (*block.arguments, *[r for op in block for r in op.results])
    ]
    matrices = [each for each in values if isinstance(each.type, MMAMatrix)]
    unsigned = {each for each in matrices if getattr(each.type.element, "sign", "") == "u"}  # type: ignore[attr-defined]
    for each in matrices:
        each.type = _tile_type(each.type)
    for op in ops:
        with before(op):
            if (results := _on_tiles(op, unsigned)) is not None:
                unsigned.update(results if unsigned.intersection(op.results) else ())
                op.replace_with(results)
    old = set(values).difference(matrices)
    made = [
        each for op in kernel.walk() for each in op.results if isinstance(each.type, VectorType)
    ]
    with at_start(kernel.body.entry, kernel.site):
        team = Team(gpu.LaneId(), lanes, chip=chip)
    tiles = [*matrices, *[each for each in made if each not in old]]
    distribute(kernel, tiles, team, foreign=_foreign)


def _matrix_ops(scope: Operation) -> list[Operation]:
    return [op for op in scope.walk() if op.name.startswith(_PREFIX)]


class GpuLowerSubgroupMma(Pass, name="gpu-lower-subgroup-mma"):
    """Spread each `!gpu.mma_matrix` over a subgroup's lanes, for the chip's matrix cores."""

    chip: Chip = find_chip("gfx942")

    def run(self, root: Operation) -> None:
        for module in list(filter(_matrix_ops, root.walk(gpu.Module))):
            kernels = [each for each in module.walk(gpu.Func) if each.is_kernel]
            inline_and_erase(kernels)
            for kernel in filter(_matrix_ops, kernels):
                _lower(kernel, self.chip, _matrix_ops(kernel))
