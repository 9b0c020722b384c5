"""The compiler: from a module and options to an artifact. flow.py has the order of the passes."""

from __future__ import annotations

PASSES = {
    "gpu-lower-to-nvvm-pipeline": "nvvm_pipeline",
    "gpu-lower-to-xevm-pipeline": "xevm_pipeline",
}
