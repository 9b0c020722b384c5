"""Lowers the tosa dialect, in the passes and the shares that upstream has."""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar

from pymlir.conversion.tosa_to_linalg import control_flow, elementwise, moving, products, reductions
from pymlir.conversion.tosa_to_linalg.common import Lowering, as_pattern
from pymlir.dialects import tosa
from pymlir.ir import Operation
from pymlir.rewrite import Pass, convert, option

__all__ = [
    "TosaToArith",
    "TosaToLinalg",
    "TosaToLinalgNamed",
    "TosaToLinalgPipeline",
    "TosaToMLProgram",
    "TosaToSCF",
    "TosaToTensor",
]

_UPSTREAM = "accepted for upstream's sake"


class _TosaPass(Pass):
    lowerings: ClassVar[Sequence[Lowering]] = ()

    def run(self, root: Operation) -> None:
        convert(root, map(as_pattern, self.lowerings))
        for op in reversed(list(root.walk())):
            is_shape = bool(op.results) and isinstance(op.results[0].type, tosa.ShapeType)
            if op.dialect_name == "tosa" and (is_shape or op.is_constant) and op.is_unused:
                op.erase()


class TosaToLinalgNamed(_TosaPass, name="tosa-to-linalg-named"):
    """Lower products, convolutions, pools and transposes to linalg."""

    prefer_conv2d_kernel_layout_hwcf: bool = option(default=False, help=_UPSTREAM)
    lowerings = (*products.LOWERINGS, moving.lower_transpose)


class TosaToLinalg(_TosaPass, name="tosa-to-linalg"):
    """Lower elementwise ops, reductions, gathers and resizes to linalg."""

    aggressive_reduce_constant: bool = option(default=False, help=_UPSTREAM)
    disable_tosa_decompositions: bool = option(default=False, help=_UPSTREAM)
    lowerings = (elementwise.lower_elementwise, *reductions.LOWERINGS, *moving.TO_LINALG)


class TosaToTensor(_TosaPass, name="tosa-to-tensor"):
    """Lower reshapes, slices, pads and concatenations to the tensor dialect."""

    lowerings = moving.TO_TENSOR


class TosaToArith(_TosaPass, name="tosa-to-arith"):
    """Lower constants and `tosa.apply_scale` to arith."""

    include_apply_rescale: bool = option(default=False, help=f"{_UPSTREAM}; always so")
    use_32_bit: bool = option(default=False, help=_UPSTREAM)
    lowerings = (moving.lower_constant, elementwise.lower_apply_scale)


class TosaToSCF(_TosaPass, name="tosa-to-scf"):
    """Lower branches, loops and scatters to scf."""

    lowerings = control_flow.TO_SCF


class TosaToMLProgram(_TosaPass, name="tosa-to-mlprogram"):
    """Lower variables to the globals of ml_program."""

    lowerings = control_flow.TO_GLOBALS


class TosaToLinalgPipeline(_TosaPass, name="tosa-to-linalg-pipeline"):
    """Lower all of tosa, or name the op that has no lowering."""

    lowerings = [
        each
        for step in (
            TosaToLinalgNamed,
            TosaToLinalg,
            TosaToTensor,
            TosaToArith,
            TosaToSCF,
            TosaToMLProgram,
        )
        for each in step.lowerings
    ]

    def run(self, root: Operation) -> None:
        super().run(root)
        for op in root.walk():
            if isinstance(op, tosa.Custom):
                raise op.error(f"is the unknown operator '{op.operator_name}'")
            if op.dialect_name == "tosa" and not isinstance(op.results[0].type, tosa.ShapeType):
                raise op.error("has no lowering")
