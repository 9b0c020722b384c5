"""Passes on arithmetic."""

PASSES = {
    "arith-expand": "expand",
    "fuse-multiply-add": "fuse_multiply_add",
}
