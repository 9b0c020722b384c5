"""Lowers stablehlo and chlo to linalg, tensor and scf, by StableHLO's specification."""

from __future__ import annotations

from pymlir.conversion.stablehlo_to_linalg import (  # noqa: F401  (each adds to PATTERNS)
    control_flow,
    elementwise,
    fft,
    indexing,
    moving,
    products,
    random_bits,
    scatter,
    triangular,
)
from pymlir.conversion.stablehlo_to_linalg.common import BY_TARGET, PATTERNS, as_pattern
from pymlir.conversion.stablehlo_to_linalg.preparation import prepare, refuse_unsupported
from pymlir.dialects import stablehlo
from pymlir.ir import Operation, TensorType, TupleType, Type
from pymlir.ods import SymbolTable
from pymlir.rewrite import Pass, TypeConverter, convert, option
from pymlir.transforms.arith.numbers import signless
from pymlir.transforms.core.symbol_dce import SymbolDCE

__all__ = ["LegalizeToLinalg"]


def _type_converter() -> TypeConverter:
    types = TypeConverter()

    @types.rule
    def without_sign(type: TensorType) -> Type:
        return control_flow.without_bounds(type.with_element(signless(type.element)))

    @types.rule
    def flattened(type: TupleType) -> list[Type]:
        return types.expand_all(type.types)

    @types.rule
    def dropped(type: stablehlo.TokenType) -> list[Type]:
        return []

    types.materializer(control_flow.with_sign_of)
    return types


class LegalizeToLinalg(Pass, name="stablehlo-legalize-to-linalg"):
    """Lower stablehlo and chlo to linalg, tensor and scf. Integers lose their signs."""

    for_gpu: bool = option(default=False, help="prefer many threads, few kernels and no waits")

    def run(self, root: Operation) -> None:
        prepare(root)
        if root.has(SymbolTable):
            SymbolDCE().run(root)
        refuse_unsupported(root)
        patterns = [*[as_pattern(each, self.for_gpu) for each in BY_TARGET], *PATTERNS]
        convert(root, patterns, illegal=["stablehlo", "chlo"], types=_type_converter())
