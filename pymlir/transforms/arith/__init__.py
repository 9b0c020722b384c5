"""Passes on arithmetic."""

PASSES = {
    "arith-emulate-unsupported-floats": "emulation",
    "arith-expand": "expand",
    "arith-unsigned-when-equivalent": "unsigned_when_equivalent",
    "fuse-multiply-add": "fuse_multiply_add",
    "int-range-optimizations": "int_range_optimizations",
    "math-extend-to-supported-types": "emulation",
    "math-uplift-to-fma": "fuse_multiply_add",
}
