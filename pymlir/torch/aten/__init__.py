"""ATen's core ops as linalg, tensor and scf. Each module adds to `RULES`."""

from pymlir.torch.aten import (  # noqa: F401
    attention,
    indexing,
    moving,
    pointwise,
    products,
    reductions,
    windows,
)
from pymlir.torch.aten.common import ELEMENTS, RULES, Result, Tensor

__all__ = ["ELEMENTS", "RULES", "Result", "Tensor"]
