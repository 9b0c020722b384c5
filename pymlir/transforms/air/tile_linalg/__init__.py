"""air-tile-linalg: each structured op on memrefs becomes an AIR launch."""

from __future__ import annotations

from pymlir.dialects import linalg, scf
from pymlir.ir import MLIRError, Operation
from pymlir.rewrite import Pass, Pattern, convert, option
from pymlir.transforms import indices as ix
from pymlir.transforms.air.tile_linalg import maps, placement, reductions
from pymlir.transforms.air.tile_linalg.contractions import Contraction, LaneProducts
from pymlir.transforms.air.tile_linalg.kernel import Kernel
from pymlir.transforms.air.tile_linalg.matrix_cores import INSTRUCTIONS, CoreProducts
from pymlir.transforms.air.tile_linalg.nest import Nest

__all__ = ["AirTileLinalg"]


class AirTileLinalg(Pass, name="air-tile-linalg"):
    """Tile linalg ops on memrefs into AIR launches, for any sizes.

    Each element is computed in the op's own order, so results keep their bits, unless matrix
    cores are asked for.
    """

    wave_size: int = option(default=64, help="The lanes of a PE, as for air-to-rocdl.")
    matmul_tile: tuple[int, ...] = option(
        default=(64, 128, 16), help="A work-group's rows, columns and depth in a contraction."
    )
    matrix_cores: str = option(default="none", help="For f16 and bf16: none, mfma or mma-sync.")
    matrix_core_tile: tuple[int, ...] = option(
        default=(128, 128, 64, 64), help="A work-group's rows and columns, then a wave's."
    )
    transpose_tile: int = option(default=64, help="The side of a tile that changes direction.")
    reduction_tile: tuple[int, ...] = option(
        default=(8, 256), help="A work-group's rows and depth when reducing along rows."
    )
    on_host: bool = option(
        default=False, help="For the CPU: tile only large contractions, wherever their data lies."
    )

    def run(self, root: Operation) -> None:
        chosen = placement.large_products(root) if self.on_host else placement.move_to_device(root)
        if chosen:
            self._check_options()

        def tile_structured_op(op: linalg.StructuredOp) -> list[object] | None:
            if op not in chosen:
                return None
            if 0 in op.loop_sizes:
                return []
            nest = Nest(op)
            operands = [] if self.on_host else nest.operands
            if is_wide := [condition for each in operands for condition in each.assume_widest()]:
                scf.if_(ix.all_of(is_wide), lambda: self._tile(nest), lambda: self._tile(Nest(op)))
            else:
                self._tile(nest)
            return []

        convert(root, [Pattern(tile_structured_op)])

    def _check_options(self) -> None:
        def check(name: str, given: tuple[int, ...], *bounds: tuple[int, int]) -> None:
            pairs = zip(given, bounds, strict=False)
            if len(given) != len(bounds) or not all(
                low <= size <= high and size.bit_count() == 1 for size, (low, high) in pairs
            ):
                ranges = ", ".join(f"{low} to {high}" for low, high in bounds)
                raise MLIRError(f"{name} needs powers of two, in these ranges: {ranges}")

        check("wave-size", (self.wave_size,), (1, 1024))
        check("matmul-tile", self.matmul_tile, (16, 256), (16, 256), (4, 64))
        check("matrix-core-tile", self.matrix_core_tile, (64, 256), (64, 256), (32, 64), (32, 64))
        check("transpose-tile", (self.transpose_tile,), (16, 64))
        check("reduction-tile", self.reduction_tile, (1, 256), (16, 1024))
        if self.matrix_cores not in ("none", *INSTRUCTIONS):
            raise MLIRError(f"matrix-cores must be one of none, {', '.join(INSTRUCTIONS)}")

    def _tile(self, nest: Nest) -> None:
        kernel, contraction = Kernel(self.wave_size), Contraction.of(nest)
        instruction = INSTRUCTIONS.get(self.matrix_cores)
        if contraction and instruction and CoreProducts.fits(contraction):
            CoreProducts(contraction, kernel, instruction, self.matrix_core_tile).build()
        elif contraction:
            LaneProducts(contraction, kernel, *self.matmul_tile).build()
        elif nest.reduced:
            reductions.tile(nest, kernel, *self.reduction_tile)
        else:
            maps.tile(nest, kernel, self.transpose_tile)
