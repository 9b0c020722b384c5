"""Passes within a level, filed by subject. A subject's `PASSES` gives each pass's module."""

SUBJECTS = (
    "core",
    "arith",
    "affine",
    "memref",
    "vector",
    "scf",
    "linalg",
    "tensor",
    "bufferization",
    "offload",
    "air",
    "gpu",
    "xegpu",
    "llvm",
    "interpreter",
)
