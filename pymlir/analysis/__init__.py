"""Facts about IR, on one data-flow solver. docs/analysis.md explains them."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pymlir.analysis.calls import CallGraph
    from pymlir.analysis.dataflow import ForwardAnalysis, Solver
    from pymlir.analysis.forms import Form
    from pymlir.analysis.integers import Integers
    from pymlir.analysis.liveness import Liveness
    from pymlir.analysis.memory import Aliases, root_of, views_of
    from pymlir.analysis.sizes import buffer_bytes, byte_size
    from pymlir.analysis.uniformity import Uniformity, Varies

__all__ = [
    "Aliases", "CallGraph", "Form", "ForwardAnalysis", "Integers", "Liveness", "Solver",
    "Uniformity", "Varies", "buffer_bytes", "byte_size", "root_of", "views_of",
]  # fmt: skip

_MODULES = "dataflow", "forms", "calls", "liveness", "sizes", "memory", "integers", "uniformity"

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        """On first use, so that a pass pays only for the analyses that it needs."""
        for module in _MODULES if name in __all__ else ():
            if found := getattr(import_module(f"{__name__}.{module}"), name, None):
                return found
        raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
