"""Passes on arithmetic."""

PASSES = {
    "arith-expand": "expand",
    "fuse-multiply-add": "fuse_multiply_add",
    "int-range-optimizations": "int_range_optimizations",
}
